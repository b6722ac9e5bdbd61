"""Figure 3 of Zhang and Agarwal (2020): test accuracy against the sample size."""

import matplotlib.pyplot as plt
import numpy as np
from algorithms import ALGORITHMS
from sklearn.base import clone

from skspw.datasets import make_linear_cube, make_linear_disk

N_TEST = 10_000
PROBLEMS = {
    "2 features, 4 classes": (make_linear_disk, [100, 300, 1000, 3000, 10_000, 30_000]),
    "100 features, 10 classes": (make_linear_cube, [1000, 3000, 10_000, 40_000]),
}

figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
curves = {}
for axis, (title, (generate, sizes)) in zip(axes, PROBLEMS.items(), strict=True):
    X, y = generate(sizes[-1] + N_TEST)
    for (name, model), marker in zip(ALGORITHMS.items(), "o^s+vx", strict=True):
        model = clone(model).set_params(weight_decay=1e-3)
        curves[title, name] = curve = [
            model.fit(X[:n], y[:n]).score(X[-N_TEST:], y[-N_TEST:]) for n in sizes
        ]
        line = "--" if name.startswith("OvA") else "-"
        axis.plot(sizes, curve, marker + line, fillstyle="none", label=name)
        print(f"{title:26}{name:17}", np.round(curve, 4))
    axis.set(title=title, xscale="log", xlabel="Training rows", ylabel="Test accuracy")
    axis.grid(alpha=0.3)
axes[1].legend()
figure.savefig("figure3.png", dpi=100)
