"""A stored model loads whole in every later release."""

import copy
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
import torch
from models import blobs, make, spread_out
from numpy.testing import assert_allclose, assert_array_equal
from processes import run_code
from reference import pairwise_definition
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss

from skspw import (
    AdditiveClassifierCV,
    KernelClassifierCV,
    LinearClassifierCV,
    WeightDecayCV,
)
from skspw._persistence import FORMAT_VERSION

FOLDER = Path(__file__).parent / "pickles"
FIXTURES = sorted(FOLDER.glob("*/*.pickle"))
MODELS = [
    make("hinge"),
    make("multinomial", solver="adamw", max_iter=2),
    WeightDecayCV(make("logistic"), [1], cv=2),
    LinearClassifierCV([make("hinge")], [1], cv=2),
    LinearClassifierCV(cv=2),
    AdditiveClassifierCV(cv=2, interactions=[[0, 1]]),
    KernelClassifierCV(cv=2),
]


@pytest.mark.filterwarnings("error::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", FIXTURES, ids=lambda p: f"{p.parent.name}-{p.stem}")
def test_released_pickles(path):
    model = pickle.loads(path.read_bytes())
    with np.load(path.with_suffix(".npz")) as file:
        expected = dict(file)
    X = expected.pop("X")
    assert all(hasattr(model, name) for name in expected.pop("attributes"))
    if "predict" in expected:
        assert_array_equal(model.predict(X), expected.pop("predict"))
    for method, output in expected.items():
        assert_allclose(getattr(model, method)(X), output, rtol=1e-9, atol=1e-12)
    if hasattr(model, "predict") and path.stem != "kernel":
        assert_array_equal(model.to_linear_().predict(X), model.predict(X))
    assert clone(model).fit(*load_iris(return_X_y=True)).n_features_in_ == 4


@pytest.mark.parametrize("name", ["adamw", "linear", "search"])
def test_format_1_gains_the_solver_that_was_used(name):
    model = pickle.loads((FOLDER / "format1" / f"{name}.pickle").read_bytes())
    used = getattr(model, "best_estimator_", model).solver_
    assert used == ("adamw" if name == "adamw" else "lbfgs")


@pytest.mark.parametrize("folder", ["format1", "format2"])
def test_old_formats_gain_the_default_penalty_and_selection(folder):
    search = pickle.loads((FOLDER / folder / "search.pickle").read_bytes())
    assert search.selection == "best"
    for model in search.estimator, search.best_estimator_:
        assert (model.l1_ratio, model.group_lasso) == (0, False)
        assert model.penalty_factor is model.feature_groups is None
        assert model.lower_bounds is model.upper_bounds is None


def test_a_search_of_format_2_keeps_its_calibration_and_can_be_refitted():
    search = pickle.loads((FOLDER / "format2" / "chosen.pickle").read_bytes())
    X, y = load_iris(return_X_y=True)
    assert search.blend == "auto"
    assert list(search.blend_weights_.values()) == [1]
    assert_array_equal(search.coef_, search.best_estimator_.coef_)
    assert search.smoothing_ > 0
    expected, exported = search.predict_proba(X), search.to_linear_().predict_proba(X)
    assert_allclose(
        (1 - search.smoothing_) * exported + search.smoothing_ / 3, expected
    )
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(X), expected)
    search.fit(X, y)
    assert (search.temperature_, search.smoothing_) == (1, 0)


@pytest.mark.parametrize(
    "path",
    [path for path in FIXTURES if path.stem in ("adamw", "lazy")],
    ids=lambda p: f"{p.parent.name}-{p.stem}",
)
def test_released_streams_carry_on(path):
    stored = pickle.loads(path.read_bytes())
    X, y = load_iris(return_X_y=True)
    if path.stem == "lazy":
        X = sparse.csr_array(X) @ sparse.eye_array(4, 1024, k=9, format="csr")
    y, twin = stored.classes_[y], clone(stored)
    before = log_loss(y, stored.predict_proba(X))
    if path.parent.name in ("format1", "format2"):  # They go on from their weights.
        twin.coef_, twin.intercept_ = stored.coef_.copy(), stored.intercept_.copy()
    else:
        twin.partial_fit(X, y, stored.classes_)
    for _ in range(10):
        for model in stored, twin:
            model.partial_fit(X, y, stored.classes_)
    assert_allclose(stored.coef_, twin.coef_, atol=1e-6)
    assert stored.n_iter_ == 11
    assert log_loss(y, stored.predict_proba(X)) < before


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/nn/modules.pickle")))
def test_released_torch_modules(path):
    stored = pickle.loads(path.read_bytes())
    with np.load(path.with_suffix(".npz")) as file:
        scores, target = torch.tensor(file["scores"]), torch.tensor(file["target"])
        values = [criterion(scores, target) for criterion in stored["criteria"]]
        assert_allclose(values, file["values"], rtol=1e-12)
    one_hot = torch.eye(scores.shape[1], dtype=scores.dtype)[0].expand_as(scores)
    for criterion in stored["criteria"]:
        assert criterion.label_smoothing == criterion.warmup_steps == 0
        assert criterion.state_dict()["warmup_count"] == 0
        criterion.reduction, criterion.ignore_index = "sum", -100
        first_class = torch.zeros_like(target)
        assert_allclose(criterion(scores, one_hot), criterion(scores, first_class))
    assert_allclose(stored["layer"](scores), pairwise_definition(scores.T).T)


def test_a_stored_loss_goes_on_with_its_warm_up():
    path = FOLDER / "format4" / "nn" / "modules.pickle"
    criterion = pickle.loads(path.read_bytes())["warming"]
    assert (criterion.warmup_count, criterion.warmup_steps) == (3, 5)
    with np.load(path.with_suffix(".npz")) as file:
        scores, target = torch.tensor(file["scores"]), torch.tensor(file["target"])
        values = [criterion(scores, target) for _ in file["rest"]]
        assert_allclose(values, file["rest"], rtol=1e-12)


def test_every_format_has_fixtures():
    formats = {path.parent.name for path in FIXTURES}
    assert formats == {f"format{n + 1}" for n in range(FORMAT_VERSION)}


@pytest.mark.parametrize("model", MODELS)
def test_a_newer_format_is_refused(model, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr("skspw._persistence.FORMAT_VERSION", FORMAT_VERSION + 1)
        stored = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"newer skspw.*Upgrade"):
        pickle.loads(stored)


def is_plain(value):
    if isinstance(value, BaseEstimator):
        return is_plain(value.__getstate__())
    if isinstance(value, dict | list):
        return all(map(is_plain, value.values() if isinstance(value, dict) else value))
    return type(value) in (np.ndarray, str, bool, int, float, type(None))


@pytest.mark.parametrize("model", MODELS)
def test_state_is_plain_and_skops_keeps_it(model):
    X, y = blobs()
    model = clone(model).fit(X, y)
    assert is_plain(model)
    stored = skops.io.dumps(model)
    ours = skops.io.get_untrusted_types(data=stored)
    assert all(name.startswith("skspw.") for name in ours)
    loaded = skops.io.loads(stored, trusted=ours)
    assert vars(loaded).keys() == vars(model).keys()
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))


def test_the_state_of_a_stream_is_plain():
    assert is_plain(make("hinge", solver="adamw").partial_fit(*blobs(), [0, 1, 2]))


def through_joblib(model, folder, mmap_mode=None):
    joblib.dump(model, folder / "model")
    return joblib.load(folder / "model", mmap_mode)


def through_skops(model, folder):
    trusted = ["skspw._classifiers.SurrogateLinearClassifier"]
    return skops.io.loads(skops.io.dumps(model), trusted=trusted)


ROUND_TRIPS = {
    "pickle": lambda model, folder: pickle.loads(pickle.dumps(model)),
    "deepcopy": lambda model, folder: copy.deepcopy(model),
    "joblib": through_joblib,
    "mmap": lambda model, folder: through_joblib(model, folder, "r"),
    "skops": through_skops,
}


def wide_model(n_classes=3, dtype=np.float64):
    X, y = blobs(n_classes=n_classes)
    return make("multinomial").fit(spread_out(X.astype(dtype), 2**18)[0], y)


def assert_same_array(loaded, original):
    assert type(loaded) is np.ndarray
    assert (loaded.dtype, loaded.shape) == (original.dtype, original.shape)
    assert loaded.tobytes() == original.tobytes()
    for flag in "C_CONTIGUOUS", "F_CONTIGUOUS", "WRITEABLE":
        assert loaded.flags[flag] == original.flags[flag]


@pytest.mark.parametrize("trip", ROUND_TRIPS)
@pytest.mark.parametrize(("n_classes", "dtype"), [(2, "f8"), (5, "f8"), (5, "f4")])
def test_only_the_columns_in_use_are_stored(n_classes, dtype, trip, tmp_path):
    model = wide_model(n_classes, dtype)
    coef = model.coef_
    assert len(pickle.dumps(model)) < 3000
    assert is_plain(model)
    loaded = ROUND_TRIPS[trip](model, tmp_path)
    assert model.coef_ is coef
    assert_same_array(loaded.coef_, coef)
    assert not np.shares_memory(loaded.coef_, coef)


@pytest.mark.parametrize("order", "CF")
def test_an_edited_coef_is_stored_bit_for_bit(order):
    model = wide_model()
    model.coef_ = np.asarray(model.coef_, order=order)
    model.coef_[1, [0, 70, 800, -1]] = -0.0, np.nan, 5e-324, 3
    assert len(pickle.dumps(model)) < 3000
    assert_same_array(pickle.loads(pickle.dumps(model)).coef_, model.coef_)


@pytest.mark.parametrize(
    "coef",
    [
        np.zeros((3, 40)),
        np.eye(3, 80)[:, ::2],
        np.eye(3, 40, dtype=int),
        np.eye(3, 40).tolist(),
        np.ma.masked_equal(np.eye(3, 40), 1),
        np.zeros(40),
        None,
    ],
    ids=["zeros", "strided", "integers", "list", "masked", "vector", "none"],
)
def test_a_replaced_coef_is_stored(coef):
    model = wide_model()
    model.coef_ = coef
    loaded = pickle.loads(pickle.dumps(model)).coef_
    assert type(loaded) is type(coef)
    assert_array_equal(loaded, coef, strict=True)


def test_a_full_coef_is_still_mapped_from_its_file(tmp_path):
    model = make("multinomial").fit(*blobs())
    assert isinstance(through_joblib(model, tmp_path, "r").coef_, np.memmap)


def test_a_shallow_copy_shares_the_weights():
    model = wide_model()
    twin = copy.copy(model)
    assert twin.coef_ is model.coef_
    assert vars(twin) is not vars(model)


def test_loading_and_predicting_need_neither_torch_nor_numba():
    code = """
        import pickle, sys
        import skspw.datasets
        for path in sys.argv[1:]:
            model = pickle.load(open(path, "rb"))
            row = [list(range(model.n_features_in_))]
            for method in "predict", "decision_function", "transform":
                getattr(model, method, len)(row)
            if "kernel" not in path and hasattr(model, "to_linear_"):
                model.to_linear_()
        print(sorted({"torch", "numba", "dask"} & sys.modules.keys()))
    """
    assert run_code(code, *FIXTURES) == "[]\n"
