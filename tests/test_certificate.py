"""No lower bound is above the optimum, which is computed without skspw."""

import cvxpy as cp
import numpy as np
import pytest
from models import documents, fit_with, make
from sweep.check import fit, starting_model
from sweep.optima import optimum
from sweep.problems import draw

from skspw._penalties import FeatureRules, Penalty
from skspw._solvers import minimize
from skspw._solvers.certificate import certificate, group_gap, ridge_gap


@pytest.mark.parametrize("l1_ratio", [0, 0.3, 1])
def test_the_duality_gap_bounds_least_squares_at_any_point(l1_ratio):
    random = np.random.default_rng(0)
    A, b, factors = (
        random.normal(size=(30, 8)),
        random.normal(size=30),
        random.random(8),
    )
    l1, l2, w = 4 * l1_ratio * factors, 4 * (1 - l1_ratio) * factors, cp.Variable(8)
    goal = cp.sum_squares(A @ w - b) + l1 @ cp.abs(w) + l2 @ w**2 / 2
    least = cp.Problem(cp.Minimize(goal)).solve(cp.CLARABEL)
    best, gaps = w.value, []
    for distance in 1, 0.1, 1e-3, 0:
        w.value = best + distance * random.normal(size=8)
        loss, gradient = np.sum((A @ w.value - b) ** 2), 2 * A.T @ (A @ w.value - b)
        gaps.append(
            group_gap(goal.value, loss - gradient @ w.value, abs(gradient), l1, l2)
        )
        assert gaps[-1] >= goal.value - least - 1e-7
        if not l1_ratio:
            residual = (gradient + l2 * w.value)[:, None]
            assert (
                ridge_gap(residual, Penalty(4, FeatureRules(factors)))
                >= gaps[-1] - 1e-9
            )
    assert gaps[-1] < 1e-3 * least


@pytest.mark.parametrize(
    ("seed", "l1", "rules"),
    [(seed, False, False) for seed in range(200, 226) if draw(seed).is_convex]
    + [(0, True, False), (7, True, False), (100_004, False, True)],
)
def test_every_bound_of_a_fit_is_below_the_optimum(seed, l1, rules, monkeypatch):
    problem, gaps = draw(seed, l1, rules), []
    model = starting_model(problem, "lbfgs")

    def recorded(*args):
        gaps.append(certificate(*args))
        return gaps[-1]

    monkeypatch.setattr(minimize, "certificate", recorded)
    assert fit(model, problem.X, problem.y, problem.sample_weight) is None
    least = optimum(problem).value
    # The smoothing's bias is a finite difference, and X may be float32.
    assert max(gap.lower_bound for gap in gaps) <= least * (1 + 1e-4)
    assert max(gap.lower_bound for gap in gaps) >= least * (1 - 0.01)


@pytest.mark.parametrize("weight_decay", [1, 1e-4, 1e-7])
def test_a_group_lasso_beside_free_columns_reaches_a_tiny_optimum(weight_decay):
    random = np.random.default_rng(0)
    X, y = (
        random.normal(size=(40, 120)) * 10 ** random.uniform(-1, 3, 120),
        np.arange(40) % 2,
    )
    factors = 1.0 * (np.arange(120) >= 6)
    model = make(
        "ova_squared",
        weight_decay=weight_decay,
        l1_ratio=0.5,
        group_lasso=True,
        feature_groups=np.arange(120) // 3,
        penalty_factor=factors,
        fit_intercept=False,
    )
    assert fit(model, X, y) is None
    # The scores are written as the signs plus a small error, to keep cvxpy's digits.
    w, error = cp.Variable(120), cp.Variable(40)
    groups = cp.norm(cp.reshape(w[6:], (38, 3), order="C"), 2, axis=1)
    goal = (
        weight_decay * cp.sum_squares(error)
        + np.sqrt(3) / 2 * cp.sum(groups)
        + cp.sum_squares(w[6:]) / 4
    )
    problem = cp.Problem(cp.Minimize(goal), [X @ w == 2 * y - 1 + weight_decay * error])
    assert model.objective_ == pytest.approx(
        weight_decay * problem.solve(cp.CLARABEL), rel=1e-3
    )


@pytest.mark.parametrize("loss", ["multinomial", "ova_logistic"])
@pytest.mark.parametrize("lower_bounds", [None, 0])
@pytest.mark.filterwarnings("ignore:The bounds on")
def test_free_words_that_some_classes_lack_take_few_sweeps(loss, lower_bounds):
    X, y = documents(n_rows=400, n_words=600, n_classes=8)
    n_classes = np.array([X[y == k].sum(0) > 0 for k in range(8)]).sum(0)
    factors = np.ones(600)
    factors[np.flatnonzero(n_classes == 4)[:3]] = 0
    model = make(loss, solver="dual", penalty_factor=factors, lower_bounds=lower_bounds)
    model, result = fit_with(model, X, y)
    assert (result.methods, result.message) == (("sdca",), "")
    assert model.n_iter_ < 100
    assert lower_bounds is None or model.coef_.min() == 0
    rival = make(
        loss, solver="lbfgs", penalty_factor=factors, lower_bounds=lower_bounds
    )
    assert model.objective_ < 1.001 * rival.fit(X, y).objective_
