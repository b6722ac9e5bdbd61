"""Only the kernel model approaches the Bayes error as the training rows grow."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

from skspw import AdditiveClassifierCV, KernelClassifierCV, LinearClassifierCV

SIZES = [50, 200, 800, 3200, 12_800]
KINDS = LinearClassifierCV, AdditiveClassifierCV, KernelClassifierCV
N_DRAWS = 5


def eta(X):
    """P(y = 1 | x), for x uniform on a square. It has a curve and an interaction."""
    u, v = X.T
    return expit(4 * (0.6 * np.sin(4 * u) - v) + 3 * np.sin(3 * u * v))


ticks = np.linspace(-0.99, 0.99, 100)
grid = np.dstack(np.meshgrid(ticks, ticks)).reshape(-1, 2)
bayes_labels, stakes = eta(grid) > 0.5, np.abs(2 * eta(grid) - 1)
bayes_error = np.mean((1 - stakes) / 2)


def regret(model):
    """The error less the Bayes error, integrated over the grid."""
    return np.mean(stakes * (model.predict(grid) != bayes_labels))


random = np.random.default_rng(0)
regrets = np.empty((len(SIZES), N_DRAWS, len(KINDS)))
for n_rows, draws in zip(SIZES, regrets, strict=True):
    for draw in draws:
        X = random.uniform(-1, 1, (n_rows, 2))
        y = random.random(n_rows) < eta(X)
        draw[:] = [regret(kind().fit(X, y)) for kind in KINDS]
    print(f"{n_rows:6} rows:", draws.mean(0).round(4))

figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
ax.loglog(SIZES, regrets.mean(1), "o-", label=[kind.__name__ for kind in KINDS])
ax.set(
    xlabel="Training rows", ylabel=f"Error less the Bayes error of {bayes_error:.3f}"
)
ax.legend()
figure.savefig("kernel_regret.png", dpi=100)
