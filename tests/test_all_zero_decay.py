"""The decay at which a search starts leaves no weight, and a lower one does."""

import math

import numpy as np
import pytest
from models import CONVEX_HINGES, LOSSES, SHARED, SMOOTH_CONVEX, blobs, make

from skspw._fit import all_zero_decay, loss_of, rules_of
from skspw._options import SolverOptions
from skspw._penalties import make_penalty

pytestmark = pytest.mark.filterwarnings("ignore:The model has abandoned")


def threshold(model, X, y, sample_weight=None):
    data, options = model._training_data(X, y, sample_weight), SolverOptions.of(model)
    penalty = make_penalty(
        1.0, model.l1_ratio, model.group_lasso, rules_of(model, data)
    )
    return all_zero_decay(data, loss_of(model), penalty, options)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("n_classes", "params"),
    [
        (2, {"l1_ratio": 0.5}),
        (4, {"l1_ratio": 1}),
        (4, {"l1_ratio": 1, "group_lasso": True}),
        (3, {"l1_ratio": 1, "fit_intercept": False}),
    ],
)
def test_it_is_where_the_first_weight_enters(loss, n_classes, params):
    X, y = blobs(n_classes=n_classes)
    X, weights = (X + 1) * [1, 30, 0.1, 5], 1.0 + y
    model = make(loss, **params)
    decay = threshold(model, X, y, weights)
    if loss in SHARED and not model.fit_intercept:
        decay *= 2  # All classes tie, and it pays to break the tie in any direction.
    assert not model.set_params(weight_decay=decay).fit(X, y, weights).coef_.any()
    if loss in SMOOTH_CONVEX + CONVEX_HINGES:
        model.weight_decay = decay * (0.98 if loss in SMOOTH_CONVEX else 0.2)
        assert model.fit(X, y, weights).coef_.any()


def test_l2_has_none():
    assert threshold(make("multinomial"), *blobs()) == math.inf


def test_dask_agrees():
    da = pytest.importorskip("dask.array")
    X, y = blobs()
    model = make("ova_exponential", l1_ratio=1)
    lazy = threshold(model, da.from_array(X, (50, -1)), y)
    assert np.isclose(lazy, threshold(model, X, y))
