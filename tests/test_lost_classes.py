"""No class is lost by the route, or in silence."""

import warnings

import numpy as np
import pytest
from models import blobs, make, problem_of
from numpy.testing import assert_array_equal

from skspw import WeightDecayCV
from skspw._fit.diagnostics import abandonment_message
from skspw._solvers.protocol import Solution

GCE = "generalized_cross_entropy"


@pytest.fixture
def one_small_class():
    """The last of four classes has 4% of the rows, and overlaps the first."""
    random = np.random.default_rng(0)
    y = random.choice(4, 3000, p=[0.32, 0.32, 0.32, 0.04])
    centers = np.array([[0, 0], [6, 0], [0, 6], [-1.1, -1.1]])
    names = np.array(["a", "b", "c", "small"])
    return centers[y] + random.standard_normal((3000, 2)), names[y]


@pytest.mark.parametrize(("loss", "params"), [(GCE, {"q": 1}), ("hinge", {})])
def test_one_class_given_up_is_named(loss, params, one_small_class):
    X, y = one_small_class
    assert "small" in make("multinomial").fit(X, y).predict(X)
    with pytest.warns(
        UserWarning, match=r"1 of 4 classes, \['small'\].*Lower weight_d"
    ):
        model = make(loss, weight_decay=10, **params).fit(X, y)
    assert "small" not in model.predict(X)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("loss", [GCE, "hinge", "logistic", "multinomial"])
def test_a_class_that_no_loss_predicts_is_no_cause_to_warn(loss):
    X, y = blobs(2000, spread=3)
    y[:5] = 3
    assert 3 not in make(loss).fit(X, y).predict(X)


@pytest.mark.parametrize("is_found", [True, False])
def test_a_class_that_the_convex_start_had_yet_to_find(is_found):
    X, y = np.eye(3).repeat([50, 50, 5], 0), np.repeat([0, 1, 2], [50, 50, 5])
    right, lacking = np.eye(4, 3), np.eye(4, 3) * [1, 1, -1]
    solution = Solution(lacking, 1.0, convex_start=lambda: lacking)
    with problem_of(make(GCE), X, y) as problem:
        message = abandonment_message(
            problem.rows,
            np.arange(3),
            solution,
            lambda _: right if is_found else lacking,
        )
    assert ("abandoned 1 of 3 classes, [2]" in message) == is_found


def test_many_classes_given_up():
    X, y = blobs(3000, 5, 50, spread=0.5)
    with pytest.warns(UserWarning, match=r"abandoned \d+ of 50 classes.*multinomial"):
        make("hinge").fit(X, y)


def test_the_loss_in_use_is_not_advised():
    X, y = blobs(100, n_classes=5)
    with pytest.warns(UserWarning, match="abandoned 4 of 5") as caught:
        make("multinomial", weight_decay=1e9).fit(X, y, 1 + (y == 0))
    assert "multinomial" not in str(caught[0].message)


@pytest.mark.parametrize("loss", ["hinge", "crammer_singer"])
def test_a_search_fits_a_hard_margin_once(loss):
    warnings.simplefilter("ignore", UserWarning)
    X, y = blobs(60, 20, spread=3)
    scored = []

    def scoring(model, X, y):
        scored.append(model)
        return -model.weight_decay_

    split = [(np.arange(40), np.arange(40, 60))]
    WeightDecayCV(make(loss), [1, 0.1, 1e-3], cv=split, scoring=scoring).fit(X, y)
    assert_array_equal(scored[0].coef_, scored[2].coef_)
    for model in scored:
        plain = make(loss, weight_decay=model.weight_decay_).fit(X[:40], y[:40])
        assert model.objective_ == pytest.approx(plain.objective_, rel=0.01)


@pytest.mark.parametrize("loss", [GCE, "hinge", "multinomial", "crammer_singer"])
def test_a_search_scores_and_returns_the_models_of_plain_fits(loss, one_small_class):
    warnings.simplefilter("ignore", UserWarning)
    X, y = one_small_class
    train, params = np.arange(2000), {"q": 0.9} if loss == GCE else {}
    scored = []

    def scoring(model, X, y):
        scored.append(model)
        return -model.weight_decay_

    split = [(train, np.arange(2000, 3000))]
    search = WeightDecayCV(
        make(loss, **params), [1e3, 30, 0.01], cv=split, scoring=scoring
    )
    search.fit(X, y)
    models = [(model, train) for model in scored] + [(search.best_estimator_, ...)]
    for model, rows in models:
        plain = make(loss, weight_decay=model.weight_decay_, **params)
        plain.fit(X[rows], y[rows])
        within = 1e-3 if loss == "multinomial" else 1e-2
        assert model.objective_ == pytest.approx(plain.objective_, rel=within)
        assert_array_equal(*(np.unique(m.predict(X[rows])) for m in (model, plain)))
