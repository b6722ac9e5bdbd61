"""Calibrated losses over Gaussian-kernel features approach the Bayes error."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit
from sklearn.kernel_approximation import Nystroem

from skspw import SurrogateLinearClassifier

LOSSES = ["logistic", "hinge", "squared", "exponential"]
COMPONENTS = {50: 4, 200: 7, 800: 12, 3200: 20, 12_800: 35}
"""The class grows with the sample."""
N_DRAWS = 8


def eta(X):
    """P(y = 1 | x), for x uniform on a square."""
    return expit(4 * (0.6 * np.sin(4 * X[:, 0]) - X[:, 1]))


ticks = np.linspace(-0.99, 0.99, 100)
grid = np.dstack(np.meshgrid(ticks, ticks)).reshape(-1, 2)
bayes_labels, stakes = eta(grid) > 0.5, np.abs(2 * eta(grid) - 1)
bayes_error = np.mean((1 - stakes) / 2)


def regret(model, features):
    """The error less the Bayes error, integrated over the grid."""
    return np.mean(stakes * (model.predict(features) != bayes_labels))


random = np.random.default_rng(0)
regrets, approximation = {loss: [] for loss in LOSSES}, []
for n, n_components in COMPONENTS.items():
    kernel = Nystroem(gamma=2, n_components=n_components, random_state=0).fit(grid)
    features, found = kernel.transform(grid), np.empty((N_DRAWS, len(LOSSES)))
    for draw in found:
        X = random.uniform(-1, 1, (n, 2))
        X, y = kernel.transform(X), random.random(n) < eta(X)
        for k, loss in enumerate(LOSSES):
            model = SurrogateLinearClassifier(f"ova_{loss}", weight_decay=0.1)
            draw[k] = regret(model.fit(X, y), features)
    # The best of the class is unknown. A fit to the Bayes labels bounds its regret.
    oracle = SurrogateLinearClassifier("generalized_cross_entropy", q=1)
    oracle.set_params(weight_decay=1e-3).fit(features, bayes_labels, stakes)
    approximation.append(min(regret(oracle, features), found.min()))
    for loss, mean in zip(LOSSES, found.mean(0), strict=True):
        regrets[loss].append(mean)
    print(f"{n:6} rows: approximation {approximation[-1]:.4f}", found.mean(0).round(4))

figure, axes = plt.subplots(1, 4, figsize=(10, 3.2), sharey=True, layout="constrained")
for axis, (loss, total) in zip(axes, regrets.items(), strict=True):
    parts = approximation, np.subtract(total, approximation)
    labels = "approximation", "estimation"
    axis.stackplot(list(COMPONENTS), *parts, labels=labels, alpha=0.8)
    axis.set(title=loss, xscale="log", xlabel="Training rows")
axes[0].set_ylabel(f"Error less the Bayes error, {bayes_error:.3f}")
axes[-1].legend()
figure.savefig("kernel_regret.png", dpi=100)
