"""One classifier for each label of the panel's multi-label sets, beside scikit-learn's.

python examples/benchmarks/multi_label.py --data DIR
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from timing import header, row

from skspw import LinearClassifierCV, SurrogateLinearClassifier, WeightDecayCV

MODELS = {
    "LogisticRegressionCV": LogisticRegressionCV(scoring="neg_log_loss"),
    "WeightDecayCV": WeightDecayCV(SurrogateLinearClassifier(), scoring="neg_log_loss"),
    "LinearClassifierCV": LinearClassifierCV(),
}
MIN_POSITIVES = 5


def measure(model, X, Y, seed):
    X, X_test, Y, Y_test = train_test_split(X, Y, test_size=0.4, random_state=seed)
    # A label needs a positive row in each fold, and in the test part.
    kept = (Y.sum(0) >= MIN_POSITIVES) & Y_test.any(0)
    Y, Y_test, scaler = Y[:, kept], Y_test[:, kept], StandardScaler().fit(X)
    start = time.perf_counter()
    model = OneVsRestClassifier(model).fit(scaler.transform(X), Y)
    seconds = time.perf_counter() - start
    probabilities = model.predict_proba(scaler.transform(X_test))
    return (
        100 * np.mean((probabilities > 0.5) == Y_test),
        100 * f1_score(Y_test, probabilities > 0.5, average="macro"),
        100 * roc_auc_score(Y_test, probabilities),
        100 * log_loss(Y_test.ravel(), probabilities.ravel()),
        seconds,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[40, 41])
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    columns = "Accuracy", "Macro F1", "Macro AUC", "100 × log-loss", "Seconds"
    header("Multi-label y", "Set", "For each label", *columns)
    for model in MODELS.values():  # It compiles.
        model.fit(np.random.default_rng(0).random((40, 200)), np.arange(40) % 2)
    for path in sorted((args.data / "panel").glob("ml_*.npz")):
        X, Y = np.load(path)["X"].astype(float), np.load(path)["y"]
        for name, model in MODELS.items():
            with threadpool_limits(1):
                means = np.mean([measure(model, X, Y, s) for s in args.seeds], axis=0)
            row(path.stem, f"`{name}`", *(f"{mean:.1f}" for mean in means))


if __name__ == "__main__":
    main()
