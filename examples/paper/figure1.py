"""Figure 1 of Zhang and Agarwal (2020): one-vs-all needs piecewise linear scores."""

import matplotlib.pyplot as plt
import numpy as np
from algorithms import ALGORITHMS
from matplotlib.colors import CenteredNorm, ListedColormap
from sklearn.base import clone

from skspw.datasets import make_linear_disk

X, y, coef, intercept = make_linear_disk(20_000, return_coef=True)
u, v = np.meshgrid(np.linspace(-0.2, 0.8, 500), np.linspace(-0.6, 0.4, 500))
points = np.column_stack([u.ravel(), v.ravel()])
outside = np.hypot(u - 0.3, v + 0.1) > 0.5

rows = {"True linear model": points @ coef.T + intercept}
accuracies = {}
for name, scores in {"OvA logistic": "linear", "shared logistic": "shared"}.items():
    model = clone(ALGORITHMS[name]).set_params(weight_decay=1e-3)
    accuracies[name] = model.fit(X[:10_000], y[:10_000]).score(X[10_000:], y[10_000:])
    title = f"One-vs-all, {scores} scores\ntest accuracy {accuracies[name]:.3f}"
    rows[title] = model.decision_function(points)
print(accuracies)


def on_disk(values):
    return np.ma.array(values.reshape(u.shape), mask=outside)


figure, axes = plt.subplots(3, 5, figsize=(10, 6.2), layout="constrained")
truth = on_disk(rows["True linear model"].argmax(1))
colours = ListedColormap(plt.get_cmap("Set2").colors[:4])
for (title, scores), row in zip(rows.items(), axes, strict=True):
    for k in range(4):
        score = on_disk(scores[:, k])
        row[k].contourf(u, v, score, 14, cmap="RdBu_r", norm=CenteredNorm())
        row[k].contour(u, v, score, [0], colors="black", linewidths=1)
    row[4].pcolormesh(u, v, on_disk(scores.argmax(1)), cmap=colours, vmin=0, vmax=3)
    for k in range(4):
        row[4].contour(u, v, truth == k, [0.5], colors="black", linewidths=0.6)
    row[0].set_ylabel(title)
titles = [f"Score of class {k}" for k in range(4)] + ["Predictions, true borders"]
for axis, title in zip(axes[0], titles, strict=True):
    axis.set_title(title, fontsize=10)
plt.setp(axes, xticks=[], yticks=[], aspect="equal", frame_on=False)
figure.savefig("figure1.png", dpi=100)
