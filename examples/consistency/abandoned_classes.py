"""Where classes overlap, the shared losses give some of them up."""

import warnings

import matplotlib.pyplot as plt
import numpy as np

from skspw import OvASharedPiecewiseClassifier, SurrogateLinearClassifier

N_CLASSES, N_FEATURES, N_ROWS = 50, 10, 5000
SPREADS = [0.2, 0.3, 0.45, 0.6, 0.9, 1.3]
MODELS = {
    "multinomial": SurrogateLinearClassifier(),
    "shared logistic": OvASharedPiecewiseClassifier("logistic"),
    "shared hinge": OvASharedPiecewiseClassifier("hinge"),
}
warnings.filterwarnings("ignore", "The model has abandoned")

random = np.random.default_rng(0)
centres = random.standard_normal((N_CLASSES, N_FEATURES))
y = np.arange(2 * N_ROWS) % N_CLASSES
noise = random.standard_normal((2 * N_ROWS, N_FEATURES))

figure, axes = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained")
counts = {}
for name, model in MODELS.items():
    counts[name], accuracies = [], []
    for spread in SPREADS:
        X = spread * centres[y] + noise
        predictions = model.fit(X[:N_ROWS], y[:N_ROWS]).predict(X[N_ROWS:])
        counts[name].append(len(set(predictions)))
        accuracies.append(np.mean(predictions == y[N_ROWS:]))
    print(f"{name:17}classes {counts[name]}, accuracy", np.round(accuracies, 3))
    axes[0].plot(SPREADS, counts[name], "o-", label=name)
    axes[1].plot(SPREADS, accuracies, "o-")
for axis, label in zip(axes, ["Classes predicted", "Test accuracy"], strict=True):
    axis.set(xlabel="Spread of the centres, in units of the noise", ylabel=label)
axes[0].legend()
figure.savefig("abandoned_classes.png", dpi=100)
