"""Test accuracy against the number of features that L1 and group lasso keep.

python examples/select_features.py [--data DIR] [--set NAME]
"""

import argparse
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from real_data import SOURCES, TITLES, load

from skspw import SurrogateLinearClassifier

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--data", type=Path, help="a folder of NAME.npz files")
parser.add_argument("--set", choices=SOURCES, default="usps")
args = parser.parse_args()
train, _, test = load(args.set, args.data, standardise=True)
warnings.filterwarnings("ignore", "The model has abandoned")  # At the strongest decays.

figure, axes = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
for name, group_lasso in ("L1", False), ("group lasso", True):
    model = SurrogateLinearClassifier(
        l1_ratio=1, group_lasso=group_lasso, warm_start=True
    )
    n_kept, accuracies = [], []
    for decay in len(train.y) * np.geomspace(0.2, 3e-4, 28):
        model.set_params(weight_decay=decay).fit(*train)
        n_kept.append(int(model.coef_.any(axis=0).sum()))
        accuracies.append(100 * model.score(*test))
        print(
            f"{name}, decay {decay:.3g}: {n_kept[-1]} features, {accuracies[-1]:.1f}%"
        )
    axes.plot(n_kept, accuracies, ".-", label=name)

full = 100 * SurrogateLinearClassifier(weight_decay=10).fit(*train).score(*test)
print(f"L2: {train.X.shape[1]} features, {full:.1f}%")
axes.axhline(full, color="grey", linestyle=":", label="L2, all features")
axes.set(xlabel="Features kept", ylabel="Test accuracy (%)", title=TITLES[args.set])
axes.set(xlim=(0, train.X.shape[1]), ylim=(full - 25, full + 2))
axes.legend(loc="lower right")
figure.savefig("select_features.png", dpi=100)
