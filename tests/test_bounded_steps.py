"""Bounds and free features under L2, in each method that takes them."""

import cvxpy as cp
import numpy as np
import pytest
from models import accuracy_of, blobs, documents, fit_with, make
from numpy.testing import assert_allclose, assert_array_equal
from reference import by_cvxpy
from scipy import sparse

from skspw._penalties import Bounds
from skspw._solvers.smooth.bounds import _Model, _Submatrix
from skspw._solvers.smooth.quasi_newton import InverseHessian

pytestmark = pytest.mark.filterwarnings("ignore:The model has abandoned")

WIDTH = 120
EVERY_THIRD = np.arange(WIDTH) % 3 == 0
RULES = {
    "signs": {"lower_bounds": np.where(EVERY_THIRD, 0, -np.inf)},
    "box": {
        "lower_bounds": np.where(np.arange(WIDTH) == 5, 0.1, -0.3),
        "upper_bounds": np.where(EVERY_THIRD, 0.3, np.inf),
    },
    "free": {"penalty_factor": np.r_[0, 0, np.full(WIDTH - 2, 0.7)]},
}
RULES["free, signs"] = RULES["free"] | RULES["signs"]


def words(n_classes=3):
    """Sparse rows, whose first two columns are full, alike and in other units."""
    random = np.random.default_rng(0)
    y = np.arange(90) % n_classes
    X = random.random((90, WIDTH)) * (random.random((90, WIDTH)) < 0.1)
    X *= 1 + (np.arange(WIDTH) % n_classes == y[:, None])
    X[:, 0] = random.standard_normal(90) + y / 2
    X[:, 1] = 1e3 * (random.standard_normal(90) - X[:, 0] / 2)
    return X, y


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    "loss", ["multinomial", "crammer_singer", "ova_logistic", "ova_hinge"]
)
@pytest.mark.sampled(2)
def test_each_method_reaches_the_optimum_of_cvxpy(loss, rule):
    X, y = words()
    X[:, 1] /= 1 if "free" in rule else 1e3
    params = {"weight_decay": 1} | RULES[rule]
    least, _ = by_cvxpy(loss, X, y, l1_ratio=0, **params)
    limits = params.get("lower_bounds", -np.inf), params.get("upper_bounds", np.inf)
    for solver, method in ("dual", "sdca"), ("lbfgs", "lbfgs"), ("lbfgs", "newton"):
        for rows in X, sparse.csr_array(X):
            model = make(loss, solver=solver, **params)
            _, result = fit_with(model, rows, y, method=method)
            assert result.methods == (method,)
            assert -1e-6 < result.objective / least - 1 < accuracy_of(loss)
            assert_array_equal(result.coef[:-1].T, result.coef[:-1].T.clip(*limits))


@pytest.mark.parametrize("rule", RULES)
def test_the_dual_solver_goes_on_from_a_model_or_a_state(rule):
    X, y = words()
    X[:, 1] /= 1e3
    least, _ = by_cvxpy("multinomial", X, y, 1, l1_ratio=0, **RULES[rule])
    model = make("multinomial", solver="dual", weight_decay=3, **RULES[rule])
    data = model._training_data(sparse.csr_array(X), y, None)
    start = model._solve(data)
    model.set_params(warm_start=True).fit(X, y).set_params(weight_decay=1)
    for value in model._solve(data, start).objective, model.fit(X, y).objective_:
        assert value == pytest.approx(least, rel=1e-3)


@pytest.mark.parametrize("rule", [{"lower_bounds": 0}, {"penalty_factor": {0: 0}}])
def test_text_keeps_the_dual_solver(rule):
    X, y = documents(300, 3000)
    X = sparse.hstack([np.random.default_rng(0).random((300, 1)), X], format="csr")
    _, result = fit_with(make("multinomial", weight_decay=0.1, **rule), X, y)
    _, primal = fit_with(
        make("multinomial", weight_decay=0.1, solver="lbfgs", **rule), X, y
    )
    assert result.methods == ("sdca",)
    assert result.objective == pytest.approx(primal.objective, rel=1e-3)


@pytest.mark.parametrize(
    ("log_condition", "unit"), [(1, 1), (8, 1), (8, 2.0**-60), (8, 2.0**60)]
)
@pytest.mark.parametrize("seed", range(4))
def test_a_direction_is_the_minimum_of_the_model(seed, log_condition, unit):
    """Pivoting alone cycles on the ill-conditioned ones.

    The model is solved in other units, which SciPy 1.13's `nnls` is sensitive to.
    """
    random, n = np.random.default_rng(seed), 30
    basis = np.linalg.qr(random.standard_normal((n, n)))[0]
    factor = basis * np.logspace(-log_condition / 4, log_condition / 4, n)
    P, gradient = factor @ factor.T, random.standard_normal((n, 1))
    inverse = InverseHessian(gradient, memory=5)
    inverse.move_to(unit * gradient, unit * P @ gradient)
    step = random.standard_normal((n, 1))
    change = np.linalg.solve(P, step) + step
    gradient = gradient + change / np.linalg.norm(change)
    inverse.update(unit * step, unit * gradient, unit * P @ gradient)
    H = -np.hstack([inverse.direction(e, P @ e) for e in np.eye(n)[:, :, None]])

    room = Bounds(-random.random(24), random.random(24))
    room.upper[:4], room.lower[4], room.upper[4] = np.inf, 0, 0
    initial = _Submatrix(lambda stack: P @ stack, (n, 1), np.arange(24))
    scaled = _Model(inverse, initial, Bounds(*(unit * side for side in room)))
    multipliers, moves = (part / unit for part in scaled.minimise(np.zeros(24)))
    direction = -H @ (gradient[:, 0] + np.pad(multipliers, (0, 6)))
    assert_allclose(direction[:24], moves, atol=1e-6)

    d, root = cp.Variable(n), np.linalg.inv(np.linalg.cholesky((H + H.T) / 2))
    model = gradient[:, 0] @ d + cp.sum_squares(root @ d) / 2
    within = [d[:24] >= room.lower, d[4:24] <= room.upper[4:]]
    least = cp.Problem(cp.Minimize(model), within).solve(cp.CLARABEL)
    d.value = direction
    assert_array_equal(moves, room.clip(moves))
    assert model.value == pytest.approx(least, rel=1e-5)


@pytest.mark.parametrize(
    ("rule", "penalty"), [({"lower_bounds": {1: 0.5}}, 400 / 2 * 0.5**2), ({}, 0)]
)
def test_a_hinge_whose_rows_a_free_feature_separates(rule, penalty):
    X, y = blobs(n_classes=2)
    X[:, 0] = 10 * y + X[:, 0] / 100
    model = make("ova_hinge", weight_decay=400, penalty_factor={0: 0}, **rule).fit(X, y)
    assert model.objective_ == pytest.approx(penalty, rel=1e-2, abs=1e-5)
    assert model.n_iter_ < 100


@pytest.mark.parametrize("scale", [1e-12, 1e6, 1e12])
def test_signs_in_any_units(scale):
    """With three classes a shift meets these bounds, at no cost under a faint decay."""
    X, y = blobs(spread=0.7)
    decay = min(1, 1e-12 * scale**2)
    model = make("multinomial", weight_decay=decay, lower_bounds=0).fit(scale * X, y)
    assert model.coef_.min() >= 0
    unbounded = make("multinomial", weight_decay=0).fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(scale * X), unbounded, atol=0.01)
