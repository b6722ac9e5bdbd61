"""Margin losses, and the ψ-transforms that turn their regret into 0-1 regret."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

from skspw.theory import conditional_risk, is_calibrated, psi_transform

LOSSES = {name: name for name in ("logistic", "hinge", "squared", "exponential")} | {
    "sigmoid": lambda z: expit(-z),
    "perceptron": lambda z: np.maximum(0, -z),
}

z, t = np.linspace(-2, 2.5, 181), np.linspace(0, 1, 101)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
verdicts = {name: is_calibrated(phi) for name, phi in LOSSES.items()}
for name, phi in LOSSES.items():
    label = name if verdicts[name] else f"{name} (not calibrated)"
    left.plot(z, conditional_risk(phi, 1, z))
    right.plot(t, psi_transform(phi, t), label=label)
left.set(xlabel="Margin z", ylabel="φ(z)", ylim=(-0.1, 3))
right.set(xlabel="0-1 regret t", ylabel="ψ(t): the least φ-regret")
right.legend()
figure.savefig("psi.png", dpi=100)
