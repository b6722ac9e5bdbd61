"""`to_linear`, and the tools that its result is for."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from models import LOSSES, blobs, make
from numpy.testing import assert_allclose, assert_array_equal
from processes import run_code
from scipy import sparse
from scipy.special import softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from versions import needs_skl2onnx

from skspw import LinearClassifierCV, WeightDecayCV, to_linear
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


def far_from_zero(n_classes):
    X, y = blobs(3000, 8, n_classes, spread=0.3)
    return (X + 1e5).astype(np.float32), y


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", ["plain", "sparsified", "searched", "chosen"])
def test_float32_weights_for_rows_with_large_offsets(kind, n_classes):
    X, y = far_from_zero(n_classes)
    model = {
        "searched": WeightDecayCV(make("multinomial"), [1], cv=2),
        "chosen": LinearClassifierCV([make("multinomial")], [1], cv=2),
    }.get(kind, make("multinomial"))
    model.fit(X, y)
    # As a stored model may have them, whatever a fit gives.
    model.coef_ = model.coef_.astype(np.float32)
    model.intercept_ = model.intercept_.astype(np.float32)
    g = X.astype(np.float64) @ model.coef_.T + model.intercept_
    export = to_linear(model.sparsify() if kind == "sparsified" else model)

    temperature, smoothing = (
        (model.temperature_, model.smoothing_) if kind == "chosen" else (1, 0)
    )
    assert_allclose(export.decision_function(X), g.squeeze() / temperature, atol=1e-8)
    assert_array_equal(export.predict(X), model.predict(X))
    smoothed = (1 - smoothing) * export.predict_proba(X) + smoothing / n_classes
    assert_allclose(smoothed, model.predict_proba(X), atol=1e-6)


def test_ordinary_float32_weights_stay_so():
    X, y = blobs()
    export = to_linear(make("multinomial").fit(X.astype(np.float32), y))
    assert export.coef_.dtype == export.intercept_.dtype == np.float32


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("sparsified", [False, True])
def test_float64_weights_multiply_float32_rows_in_float64(sparsified, form):
    X, _ = far_from_zero(3)
    model, coef = make("multinomial"), np.random.default_rng(0).normal(size=(3, 8))
    coef -= coef.mean(1, keepdims=True)  # The offsets cancel, with no intercept.
    model.coef_, model.intercept_, model.classes_ = coef, np.zeros(3), np.arange(3)
    model = model.sparsify() if sparsified else model
    for each in (model, to_linear(model)):
        scores = each.decision_function(form(X))
        assert_allclose(scores, X.astype(np.float64) @ coef.T, atol=1e-8)


def test_other_models_are_refused():
    with pytest.raises(ValueError, match="got LogisticRegression"):
        to_linear(make_pipeline(LogisticRegression()).fit(*blobs()))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@needs_skl2onnx
def test_onnx_gives_the_same_labels(loss, scaled, n_classes):
    from skl2onnx import to_onnx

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
