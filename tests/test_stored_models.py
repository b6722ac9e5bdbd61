"""A stored model loads whole in every later release."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import skops.io
import torch
from models import blobs, make
from numpy.testing import assert_allclose, assert_array_equal
from processes import run_code
from reference import pairwise_definition
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_iris

from skspw import WeightDecayCV
from skspw._persistence import FORMAT_VERSION

FOLDER = Path(__file__).parent / "pickles"
FIXTURES = sorted(FOLDER.glob("*/*.pickle"))
MODELS = [
    make("hinge"),
    make("multinomial", solver="adamw", max_iter=2),
    WeightDecayCV(make("logistic"), [1], cv=2),
]


@pytest.mark.filterwarnings("error::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", FIXTURES, ids=lambda p: f"{p.parent.name}-{p.stem}")
def test_released_pickles(path):
    model = pickle.loads(path.read_bytes())
    with np.load(path.with_suffix(".npz")) as file:
        expected = dict(file)
    X = expected.pop("X")
    assert all(hasattr(model, name) for name in expected.pop("attributes"))
    assert_array_equal(model.predict(X), expected.pop("predict"))
    for method, output in expected.items():
        assert_allclose(getattr(model, method)(X), output, rtol=1e-9, atol=1e-12)
    assert_array_equal(model.to_linear_().predict(X), model.predict(X))
    assert clone(model).fit(*load_iris(return_X_y=True)).n_features_in_ == 4


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/adamw.pickle")))
def test_released_moments_carry_on(path):
    stored = pickle.loads(path.read_bytes())
    X, y = load_iris(return_X_y=True)
    y, fresh = stored.classes_[y], clone(stored)
    fresh.partial_fit(X, y, stored.classes_).partial_fit(X, y)
    assert_allclose(stored.partial_fit(X, y).coef_, fresh.coef_, atol=1e-8)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/nn/modules.pickle")))
def test_released_torch_modules(path):
    stored = pickle.loads(path.read_bytes())
    with np.load(path.with_suffix(".npz")) as file:
        scores, target = torch.tensor(file["scores"]), torch.tensor(file["target"])
        values = [criterion(scores, target) for criterion in stored["criteria"]]
        assert_allclose(values, file["values"], rtol=1e-12)
    assert_allclose(stored["layer"](scores), pairwise_definition(scores.T).T)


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


def test_loading_and_predicting_need_neither_torch_nor_numba():
    code = """
        import pickle, sys
        import skspw.datasets
        for path in sys.argv[1:]:
            model, row = pickle.load(open(path, "rb")), [[1, 2, 3, 4]]
            model.predict(row), model.decision_function(row), model.to_linear_()
        print(sorted({"torch", "numba", "dask"} & sys.modules.keys()))
    """
    assert run_code(code, *FIXTURES) == "[]\n"
