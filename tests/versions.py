"""What the tests need that differs between versions of scikit-learn."""

from importlib.metadata import version

import pytest
from sklearn.linear_model import LogisticRegression

from skspw._utils.compat import SKLEARN_VERSION

CAN_IMPORT_SKL2ONNX = SKLEARN_VERSION < (1, 10) or version("skl2onnx") != "1.20.0"
"""skl2onnx 1.20.0 imports a class that scikit-learn 1.10 has removed."""

needs_skl2onnx = pytest.mark.skipif(
    not CAN_IMPORT_SKL2ONNX, reason="this skl2onnx needs an older scikit-learn"
)
needs_sklearn_1_10 = pytest.mark.skipif(
    SKLEARN_VERSION < (1, 10), reason="needs scikit-learn 1.10"
)


def logistic_regression(decay, **params):
    """Return scikit-learn's model for a weight decay, and any `l1_ratio`."""
    if SKLEARN_VERSION >= (1, 10):
        return LogisticRegression(alpha=decay, **params)
    if SKLEARN_VERSION < (1, 8) and "l1_ratio" in params:
        params["penalty"] = "elasticnet"
    return LogisticRegression(C=1 / decay, **params)


def scoring_monitor(scoring):
    """Return a callback that scores the training data, or skip the test."""
    callback = pytest.importorskip("sklearn.callback")
    name = "scoring_train" if SKLEARN_VERSION >= (1, 10) else "scoring"
    return callback.ScoringMonitor(**{name: scoring})


def training_scores(monitor):
    """Return the rows that a `scoring_monitor` has logged in the last fit."""
    logs = monitor.get_logs()
    return logs.train_scores if SKLEARN_VERSION >= (1, 10) else logs.data
