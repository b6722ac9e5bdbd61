"""`to_linear`, and the tools that its result is for."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from models import LOSSES, blobs, make
from numpy.testing import assert_allclose, assert_array_equal
from processes import run_code
from scipy.special import softmax
from skl2onnx import to_onnx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from skspw import WeightDecayCV, to_linear
from skspw.datasets import load_letter


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("loss", LOSSES)
def test_same_predictions_from_copies(loss, n_classes):
    X, y = blobs(n_classes=n_classes)
    X, y = pd.DataFrame(X, columns=list("abcd")), np.array(list("xyz"))[y]
    model = make(loss).fit(X, y)
    before = pickle.dumps(model)
    export = model.to_linear_()

    assert_array_equal(export.predict(X), model.predict(X))
    has_softmax = loss in ("logistic", "multinomial")
    has_softmax |= loss == "ova_logistic" and n_classes == 2
    assert type(export) is (LogisticRegression if has_softmax else LinearSVC)
    if has_softmax:
        assert_allclose(export.predict_proba(X), model.predict_proba(X), atol=1e-12)
    assert b"skspw" not in pickle.dumps(export)
    export.coef_ += 1
    export.intercept_ += 1
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("search", [GridSearchCV, WeightDecayCV])
def test_searches_and_nested_pipelines(search):
    X, y = blobs()
    pipeline = make_pipeline(StandardScaler(), make_pipeline(make("hinge")))
    model = search(pipeline, {} if search is GridSearchCV else [1], cv=2)
    with pytest.raises(NotFittedError):
        to_linear(model)
    export = to_linear(model.fit(X, y))
    assert_array_equal(export.predict(X), model.predict(X))
    assert b"skspw" not in pickle.dumps(export)
    assert export[0] is not model.best_estimator_[0]


def test_other_models_are_refused():
    with pytest.raises(ValueError, match="got LogisticRegression"):
        to_linear(make_pipeline(LogisticRegression()).fit(*blobs()))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_onnx_gives_the_same_labels(loss, scaled, n_classes):
    X, y = blobs(n_classes=n_classes)
    model = make_pipeline(StandardScaler(), make(loss)) if scaled else make(loss)
    model.fit(X, y)
    rows = X.astype(np.float32)
    # Without an entry, skl2onnx 1.20 fails on any Pipeline that ends in LinearSVC.
    options = {LinearSVC: {}} if scaled and loss == "hinge" else None
    graph = to_onnx(to_linear(model), rows[:1], options=options).SerializeToString()
    labels = onnxruntime.InferenceSession(graph).run(None, {"X": rows})[0]
    assert_array_equal(labels, model.predict(X))


@pytest.mark.skipif(
    "temperature" not in CalibratedClassifierCV.__doc__, reason="scikit-learn < 1.8"
)
def test_calibrated_hinge_loads_without_skspw(tmp_path):
    X, y = load_letter(return_X_y=True)
    train, held_out, test = np.split(np.arange(len(y)), [10_500, 15_000])
    model = make("hinge").fit(X[train], y[train])
    frozen = FrozenEstimator(model.to_linear_())
    calibrated = CalibratedClassifierCV(frozen, method="temperature")
    calibrated.fit(X[held_out], y[held_out])
    assert_array_equal(calibrated.predict(X[test]), model.predict(X[test]))
    raw = softmax(frozen.decision_function(X[test]), axis=1)
    loss = log_loss(y[test], calibrated.predict_proba(X[test]))
    assert loss < min(1, log_loss(y[test], raw))

    (tmp_path / "model").write_bytes(pickle.dumps((calibrated, X[:1])))
    code = """
        import pickle, sys
        sys.modules["skspw"] = None
        model, row = pickle.load(open("model", "rb"))
        print(model.predict_proba(row).max(), "torch" in sys.modules)
    """
    confidence, has_torch = run_code(code, cwd=tmp_path).split()
    assert float(confidence) == pytest.approx(calibrated.predict_proba(X[:1]).max())
    assert has_torch == "False"
