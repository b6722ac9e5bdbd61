"""How many more training mistakes each surrogate makes than the best line."""

import matplotlib.pyplot as plt
import numpy as np

from skspw import SurrogateLinearClassifier
from skspw.theory import zero_one_erm

LOSSES = {
    name: f"ova_{name}" for name in ("logistic", "hinge", "squared", "exponential")
} | {"GCE": "generalized_cross_entropy"}
N_ROWS, N_FLIPPED, N_SAMPLES = 30, 4, 12

random = np.random.default_rng(0)
fewest, extra = [], {name: [] for name in LOSSES}
for _ in range(N_SAMPLES):
    X = random.standard_normal((N_ROWS, 2))
    y = (X.sum(1) > 0) ^ (np.arange(N_ROWS) < N_FLIPPED)
    best = zero_one_erm(X, y, time_limit=60)
    assert best.optimal
    fewest.append(best.n_errors)
    lines = {"fewest mistakes": (best.coef, best.intercept)}
    for name, loss in LOSSES.items():
        model = SurrogateLinearClassifier(loss, weight_decay=0.01).fit(X, y)
        extra[name].append(np.sum(model.predict(X) != y) - best.n_errors)
        lines[name] = model.coef_[0], model.intercept_[0]
means = {name: round(float(np.mean(counts)), 1) for name, counts in extra.items()}
print(f"Fewest mistakes {np.mean(fewest):.1f}; extra ones", means)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.scatter(*X.T, c=y, cmap="binary", edgecolors="black")
colours = ["black", *(f"C{k}" for k in range(len(LOSSES)))]
for (name, (w, b)), colour in zip(lines.items(), colours, strict=True):
    on_line = -b * w / (w @ w)
    left.axline(on_line, slope=-w[0] / w[1], color=colour, label=name)
left.set_title("The last sample")
left.legend(fontsize=8)
right.bar_label(right.bar(list(means), list(means.values()), color=colours[1:]))
right.set_title(f"Mistakes beyond the fewest, mean of {N_SAMPLES} samples")
figure.savefig("surrogate_gap.png", dpi=100)
