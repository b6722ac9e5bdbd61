"""What can be done with a sparse model, whether `coef_` is stored sparse or not."""

import copy
import pickle

import numpy as np
import pytest
from models import blobs, make, spread_out
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, SelectFromModel
from versions import CAN_IMPORT_SKL2ONNX, SKLEARN_VERSION

from skspw import to_linear

pytestmark = pytest.mark.filterwarnings("ignore:The model has abandoned")


def fitted(n_classes=3, dtype=np.float64, **params):
    """On four features that matter, in unlike units, and six that do not."""
    X, y = blobs(n_classes=n_classes, spread=1)
    noise = np.random.default_rng(1).standard_normal((len(y), 6)) / 10
    X = np.c_[noise, X * [1, 100, 1, 1]].astype(dtype)
    params = {"l1_ratio": 1, "weight_decay": 3} | params
    return make("logistic", **params).fit(X, y), X, y


@pytest.mark.parametrize("weight_decay", [3, 1e6])
@pytest.mark.parametrize(("n_classes", "dtype"), [(2, "f8"), (3, "f8"), (3, "f4")])
def test_predictions_stay(n_classes, dtype, weight_decay):
    dense, X, _ = fitted(n_classes, dtype, weight_decay=weight_decay)
    model = copy.copy(dense)
    assert model.sparsify() is model
    assert model.sparsify().coef_.nnz == np.count_nonzero(dense.coef_)
    for rows in X, X.tolist(), sparse.csr_array(X), sparse.csc_matrix(X):
        assert_array_equal(model.predict(rows), dense.predict(rows))
        for method in "decision_function", "predict_proba":
            found, expected = (getattr(m, method)(rows) for m in (model, dense))
            assert found.dtype == expected.dtype
            assert_allclose(found, expected, atol=1e-5)
    assert model.densify() is model
    assert_array_equal(model.densify().coef_, dense.coef_, strict=True)


def test_many_rows_and_dask_rows():
    model, X, _ = fitted()
    X = np.tile(X, (3000, 1))
    expected = model.predict(X)
    assert_array_equal(model.sparsify().predict(X), expected)
    da = pytest.importorskip("dask.array")
    assert_array_equal(model.predict(da.from_array(X, (10**5, -1))).compute(), expected)


@pytest.mark.parametrize("method", ["sparsify", "densify"])
def test_it_needs_a_fit(method):
    with pytest.raises(NotFittedError):
        getattr(make("hinge"), method)()


def test_a_wide_model_pickles_small():
    X, y = blobs()
    X, _ = spread_out(X, 2**18)
    model = make("multinomial", l1_ratio=1).fit(X, y)
    expected, stored = model.predict(X), pickle.dumps(model.sparsify())
    assert len(stored) < 3000
    loaded = pickle.loads(stored)
    assert sparse.issparse(loaded.coef_)
    assert_array_equal(loaded.predict(X), expected)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_exports(n_classes):
    model, X, _ = fitted(n_classes, np.float32)
    coef, plain = model.coef_, to_linear(model.sparsify())
    assert_array_equal(plain.coef_, coef, strict=True)
    if not CAN_IMPORT_SKL2ONNX:
        pytest.skip("this skl2onnx needs an older scikit-learn")
    skl2onnx, runtime = map(pytest.importorskip, ["skl2onnx", "onnxruntime"])
    session = runtime.InferenceSession(skl2onnx.to_onnx(plain, X).SerializeToString())
    assert_array_equal(session.run(None, {"X": X})[0], model.predict(X))


def test_warm_start():
    model, X, y = fitted(2, warm_start=True)
    cold_steps, before = model.n_iter_, model.objective_
    model.sparsify().fit(X, y)
    assert isinstance(model.coef_, np.ndarray)
    assert model.n_iter_ < cold_steps
    assert model.objective_ <= before


@pytest.mark.parametrize("store", ["sparsify", "densify"])
@pytest.mark.parametrize("group_lasso", [False, True])
def test_select_from_model_keeps_the_features_in_use(group_lasso, store):
    """A threshold at the mean would drop the one in large units."""
    if store == "sparsify" and SKLEARN_VERSION < (1, 9):
        pytest.skip("An older SelectFromModel may read no model's sparse coef_.")
    model, _, _ = fitted(group_lasso=group_lasso)
    in_use = model.coef_.any(0)
    selector = SelectFromModel(getattr(model, store)(), prefit=True)
    assert_array_equal(selector.get_support(), in_use)
    assert_array_equal(np.flatnonzero(in_use), [6, 7, 8, 9])


def test_recursive_elimination():
    model, X, y = fitted(l1_ratio=0.5)
    selector = RFE(model, n_features_to_select=4, step=3).fit(X, y)
    assert_array_equal(selector.get_support(indices=True), [6, 7, 8, 9])


def test_the_penalty_has_its_name_in_scikit_learn():
    names = [make("hinge", l1_ratio=ratio).penalty for ratio in (0, 0.3, 1.0)]
    assert names == ["l2", "elasticnet", "l1"]
