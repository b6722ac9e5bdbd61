"""L1, elastic net and group lasso, against answers that owe nothing to skspw."""

import numpy as np
import pytest
import torch
from models import (
    CONVEX_HINGES,
    LOSSES,
    SMOOTH_CONVEX,
    accuracy_of,
    blobs,
    documents,
    make,
)
from numpy.testing import assert_allclose, assert_array_equal
from reference import by_cvxpy, losses, objective
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sweep.check import excess
from sweep.optima import optimum
from sweep.problems import Problem
from versions import logistic_regression

pytestmark = pytest.mark.filterwarnings("ignore:The model has abandoned")

PENALTIES = {
    "l1": {"l1_ratio": 1},
    "elastic net": {"l1_ratio": 0.6},
    "group lasso": {"l1_ratio": 1, "group_lasso": True},
    "group elastic net": {"l1_ratio": 0.6, "group_lasso": True},
}
CONVEX = SMOOTH_CONVEX + CONVEX_HINGES


def table(n_classes=3):
    """Four features that tell the classes apart and six that do not, in any units."""
    X, y = blobs(n_classes=n_classes, spread=1)
    noise = np.random.default_rng(1).standard_normal((len(y), 6))
    return (np.c_[X, noise] + 3) * [1, 100, 2, 1, 0.01, 0.1, 0.1, 1, 1, 20], y


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", CONVEX)
@pytest.mark.sampled(3)
def test_convex_losses_reach_the_optimum_of_cvxpy(loss, penalty):
    X, y = table()
    params = {"weight_decay": 8, **PENALTIES[penalty]}
    least, coef = by_cvxpy(loss, X, y, **params)
    for engine, rows in ("auto", X), ("torch", sparse.csr_array(X)):
        model = make(loss, engine=engine, **params).fit(rows, y)
        assert model.objective_ == pytest.approx(objective(model, X, y))
        assert -1e-6 < model.objective_ / least - 1 < accuracy_of(loss)
        assert not model.coef_[:, 4:7].any()
        if loss in SMOOTH_CONVEX:  # A hinge's 1% leaves room for another feature.
            assert_array_equal(model.coef_.any(0), abs(coef).max(0) > 1e-6)
    # The sweep's own method is held to the same answer.
    problem = Problem("", X, y, None, loss, 8, PENALTIES[penalty])
    assert optimum(problem).value == pytest.approx(least, rel=1e-5)


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_is_the_model_of_saga(n_classes, l1_ratio):
    X, y = blobs(n_features=12, n_classes=n_classes, spread=0.5)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    shared = {"l1_ratio": l1_ratio, "class_weight": {0: 2}}
    saga = logistic_regression(5, solver="saga", tol=1e-9, max_iter=10**4, **shared)
    saga.fit(X, y, weights)
    model = make("multinomial", weight_decay=5, tol=1e-10, **shared).fit(X, y, weights)
    assert_array_equal(model.coef_ != 0, saga.coef_ != 0)
    assert_allclose(model.coef_, saga.coef_, atol=1e-4)
    assert_allclose(model.predict_proba(X), saga.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("engine", ["auto", "torch"])
@pytest.mark.parametrize("penalty", ["elastic net", "group lasso"])
@pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss not in CONVEX])
def test_other_losses_end_at_a_local_optimum(loss, penalty, engine):
    X, y = table()
    model = make(loss, weight_decay=4, engine=engine, **PENALTIES[penalty]).fit(X, y)
    assert model.objective_ == pytest.approx(objective(model, X, y))
    assert excess(model, X, y) < accuracy_of(loss)
    assert model.coef_[:, :4].any()
    assert not model.coef_[:, 4].any()


@pytest.mark.parametrize("penalty", PENALTIES)
def test_generalised_cross_entropy_meets_the_optimality_conditions(penalty):
    X, y = table()
    params = {"weight_decay": 3, "tol": 1e-12, **PENALTIES[penalty]}
    model = make("generalized_cross_entropy", **params).fit(X, y)
    g = torch.tensor(model.decision_function(X), requires_grad=True)
    losses(model.loss, g, torch.tensor(y)).sum().backward()
    slopes, l1 = g.grad.numpy(), 3 * model.l1_ratio
    size = 3 if model.group_lasso else 1
    W = model.coef_.T.reshape(-1, size)
    pulls = -((X - X.mean(0)).T @ slopes).reshape(-1, size) - (3 - l1) * W
    norms = np.linalg.norm(W, axis=1)
    used = norms > 0
    assert_allclose(slopes.sum(0), 0, atol=1e-3)
    assert_allclose(pulls[used], l1 * W[used] / norms[used, None], atol=0.01 * l1)
    assert np.linalg.norm(pulls[~used], axis=1).max() <= l1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zeros_are_exact_and_go_by_feature_under_group_lasso(dtype):
    X, y = load_digits(return_X_y=True)
    X, y = (X[:400] + 100).astype(dtype), y[:400]
    single = make("multinomial", weight_decay=20, l1_ratio=1).fit(X, y).coef_
    model = make("multinomial", weight_decay=60, l1_ratio=1, group_lasso=True)
    grouped = model.fit(X, y).coef_
    assert single.dtype == grouped.dtype == dtype
    assert 0.05 < np.mean(single != 0) < 0.3 < np.mean(single.any(0))
    assert_array_equal(grouped.any(0), grouped.all(0))
    assert 10 < grouped.any(0).sum() < 50
    assert not np.signbit(single[single == 0]).any()


def test_the_intercept_is_not_penalised():
    X, y = blobs()
    model = make("multinomial", weight_decay=1e6, l1_ratio=1, tol=1e-10)
    model.fit(X, y, sample_weight=np.array([1, 10, 89])[y])
    assert not model.coef_.any()
    assert_allclose(model.predict_proba(X[:1])[0], [0.01, 0.1, 0.89], rtol=1e-3)


def test_options_that_change_nothing():
    X, y = table()

    def coef(y, **params):
        return make("multinomial", **params).fit(X, y).coef_

    assert_array_equal(coef(y, group_lasso=True), coef(y))
    assert_array_equal(coef(y, l1_ratio=1, weight_decay=0), coef(y, weight_decay=0))
    two = y % 2
    assert_array_equal(coef(two, l1_ratio=1, group_lasso=True), coef(two, l1_ratio=1))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"l1_ratio": -0.1}, r"l1_ratio must be in \[0, 1\]"),
        ({"l1_ratio": 1.5}, r"l1_ratio must be in \[0, 1\]"),
        ({"l1_ratio": np.nan}, r"l1_ratio must be in \[0, 1\]"),
        ({"l1_ratio": None}, r"l1_ratio must be in \[0, 1\]"),
        ({"group_lasso": "yes"}, "group_lasso must be True or False"),
        ({"l1_ratio": 0.5, "solver": "adamw"}, "'adamw' needs l1_ratio=0.*'auto'"),
        ({"l1_ratio": 0.5, "solver": "dual"}, "'dual' needs l1_ratio=0.*'auto'"),
    ],
)
def test_bad_parameters(params, message):
    X, y = blobs()
    model = make("hinge", **params)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    if model.solver == "adamw":
        with pytest.raises(ValueError, match=message):
            model.partial_fit(X, y, [0, 1, 2])


def test_auto_leaves_the_dual_solver_to_l2():
    X, y = documents(2000, 5000)
    assert make("multinomial").fit(X, y).solver_ == "dual"
    assert make("multinomial", l1_ratio=0.1).fit(X, y).solver_ == "lbfgs"


@pytest.mark.parametrize("loss", ["multinomial", "hinge"])
def test_max_iter_warns_and_keeps_the_best_model(loss, capsys):
    X, y = table()
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        model = make(loss, l1_ratio=1, max_iter=3, verbose=1).fit(X, y)
    assert model.n_iter_ == len(model.loss_curve_) == 3
    assert model.objective_ == pytest.approx(objective(model, X, y))
    assert "lbfgs: 3it" in capsys.readouterr().err


@pytest.mark.parametrize("loss", ["multinomial", "crammer_singer"])
def test_a_tighter_tol_gets_closer(loss):
    X, y = table()
    model = make(loss, l1_ratio=1, tol=1e-9).fit(X, y)
    assert excess(model, X, y) < accuracy_of(loss) / 100
    assert make(loss, l1_ratio=1, tol=0).fit(X, y).objective_ <= model.objective_


def test_a_warm_start_saves_steps_and_drops_what_it_must():
    X, y = table()
    model = make("multinomial", warm_start=True).fit(X, y)
    model.set_params(l1_ratio=1, weight_decay=8).fit(X, y)
    assert not model.coef_[:, 4:7].any()
    assert excess(model, X, y) < 1e-3
    assert model.fit(X, y).n_iter_ <= 2
    assert model.set_params(l1_ratio=0).fit(X, y).coef_.all()
