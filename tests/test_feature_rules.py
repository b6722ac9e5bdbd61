"""Penalty factors, bounds and groups, against cvxpy, glum and the KKT conditions."""

import dask.array as da
import numpy as np
import pandas as pd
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
    spread_out,
)
from numpy.testing import assert_allclose, assert_array_equal
from reference import by_cvxpy, losses
from scipy import sparse
from sweep.check import excess
from sweep.optima import optimum
from sweep.problems import Problem
from versions import logistic_regression

pytestmark = pytest.mark.filterwarnings(
    "ignore:The model has abandoned", "ignore:The bounds on the feature"
)

CONVEX, INF = SMOOTH_CONVEX + CONVEX_HINGES, np.inf
FACTORS = [2, 2, 0.3, 1, 0, 0, 5, 5]
GROUPS = {"l1_ratio": 1, "group_lasso": True, "feature_groups": list("aabcddee")}
SIGNS = {"lower_bounds": [0, -INF, 0, -INF] * 2, "upper_bounds": [INF, 0, INF, INF] * 2}
BOX = {"lower_bounds": [-0.1, -1, -INF, 0.2, 0, -1, -1, -1], "upper_bounds": 0.3}
RULES = {
    "factors": {"penalty_factor": [2, 2, 0.3, 1, 0.01, 1, 5, 5]},
    "free": {"penalty_factor": FACTORS},
    "signs": SIGNS,
    "signs, free": SIGNS | {"penalty_factor": FACTORS},
    "box": BOX,
    "box, no decay": BOX | {"weight_decay": 0},
    "lasso": {"l1_ratio": 1, "penalty_factor": FACTORS} | SIGNS,
    "elastic net": {"l1_ratio": 0.5, "penalty_factor": FACTORS} | BOX,
    "groups": GROUPS,
    "groups, signs": GROUPS | SIGNS | {"penalty_factor": FACTORS},
    "groups, box": GROUPS | BOX | {"l1_ratio": 0.7},
}
every_rule = pytest.mark.parametrize("rule", RULES)


def table(n_classes=3):
    """Four features that tell the classes apart and four that do not, in any units."""
    X, y = blobs(150, n_classes=n_classes, spread=0.7)
    noise = np.random.default_rng(1).standard_normal((len(y), 4))
    return (np.c_[X, noise] + 3) * [1, 10, 2, 1, 0.01, 30, 0.1, 0.2], y


def fit(loss, rule, X, y, **params):
    model = make(loss, **{"weight_decay": 6} | RULES[rule] | params).fit(X, y)
    limits = model.lower_bounds or -INF, model.upper_bounds or INF
    assert_array_equal(model.coef_, model.coef_.clip(*limits))
    return model


@every_rule
@pytest.mark.parametrize("loss", CONVEX)
@pytest.mark.sampled(3)
def test_convex_losses_reach_the_optimum_of_cvxpy(loss, rule):
    X, y = table()
    params = {"weight_decay": 6, "l1_ratio": 0} | RULES[rule]
    least, _ = by_cvxpy(loss, X, y, **params)
    for engine, rows in ("auto", X), ("torch", sparse.csr_array(X)):
        model = fit(loss, rule, rows, y, engine=engine)
        assert -1e-6 < model.objective_ / least - 1 < accuracy_of(loss)
    if decay := params.pop("weight_decay"):  # The sweep's method is held to it too.
        problem = Problem("", X, y, None, loss, decay, params)
        assert optimum(problem).value == pytest.approx(least, rel=1e-5)


@pytest.mark.parametrize("rule", [rule for rule in RULES if "no decay" not in rule])
@pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss not in CONVEX])
@pytest.mark.sampled(3)
def test_other_losses_end_at_a_local_optimum(loss, rule):
    X, y = table()
    assert excess(fit(loss, rule, X, y), X, y) < accuracy_of(loss)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_two_classes_give_the_model_of_glum(l1_ratio):
    glum = pytest.importorskip("glum")
    X, y = table(2)
    factors, bounds = (
        np.array(FACTORS, float),
        {k: np.array(v) for k, v in SIGNS.items()},
    )
    bounds["upper_bounds"][3] = 0.1
    peer = glum.GeneralizedLinearRegressor(
        family="binomial",
        alpha=3 / len(y),
        l1_ratio=l1_ratio,
        P1=factors,
        P2=factors,
        gradient_tol=1e-9,
        solver="irls-cd",
        **bounds,
    ).fit(X, y)
    params = {"weight_decay": 3, "l1_ratio": l1_ratio, "penalty_factor": factors}
    model = make("multinomial", tol=1e-12, **params, **bounds).fit(X, y)
    assert_array_equal(model.coef_[0] == 0, peer.coef_ == 0)
    assert_allclose(model.coef_[0], peer.coef_, atol=1e-4, rtol=1e-4)


def test_generalised_cross_entropy_meets_the_optimality_conditions():
    X, y = table()
    model = fit("generalized_cross_entropy", "elastic net", X, y, tol=1e-12)
    g = torch.tensor(model.decision_function(X), requires_grad=True)
    losses(model.loss, g, torch.tensor(y)).sum().backward()
    W, half = model.coef_, 3 * np.array(FACTORS)
    pulls = -g.grad.numpy().T @ (X - X.mean(0)) - half * W
    may_rise, may_fall = W < 0.3, BOX["lower_bounds"] < W
    assert not may_rise.all()
    assert not may_fall.all()
    slack = 0.01 * X.std(0)
    assert (pulls < np.where(W < 0, -half, half) + slack)[may_rise].all()
    assert (pulls > np.where(W > 0, half, -half) - slack)[may_fall].all()


@pytest.mark.parametrize("params", [{}, {"l1_ratio": 1}, {"lower_bounds": -1e6}])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_free_features_are_fitted_however_strong_the_decay_and_alike_they_are(
    n_classes, params
):
    X, y = table(n_classes)
    free = np.c_[X[:, 7], X[:, 7] + 1e-4 * X[:, 0]]  # Their difference is the signal.
    factors = {"weight_decay": 1e12, "penalty_factor": {8: 0, 9: 0}}
    model = make("multinomial", **factors, **params).fit(np.c_[X, free], y)
    peer = logistic_regression(1e-12, solver="newton-cg", tol=1e-10).fit(
        X[:, [0, 7]], y
    )
    expected = peer.predict_proba(X[:, [0, 7]])
    assert_allclose(model.predict_proba(np.c_[X, free]), expected, atol=0.005)


@pytest.mark.parametrize("loss", ["multinomial", "hinge"])
def test_factors_on_text_keep_the_dual_solver(loss):
    X, y = documents(300, 3000)
    factors = np.random.default_rng(0).uniform(0.2, 5, X.shape[1])
    model = make(loss, weight_decay=0.1, penalty_factor=factors).fit(X, y)
    scaled = make(loss, weight_decay=0.1, solver="lbfgs").fit(X * factors**-0.5, y)
    assert model.solver_ == "dual"
    assert model.objective_ == pytest.approx(scaled.objective_, rel=accuracy_of(loss))
    assert_allclose(model.coef_, scaled.coef_ * factors**-0.5, atol=0.15)


@every_rule
@pytest.mark.parametrize("loss", ["multinomial", "hinge"])
@pytest.mark.sampled(2)
def test_a_memmap_and_dask_give_the_same(loss, rule, tmp_path):
    X, y = table()
    np.save(tmp_path / "X.npy", X)
    expected = fit(loss, rule, X, y).objective_
    for rows in np.load(tmp_path / "X.npy", "r"), da.from_array(X, (75, -1)):
        found = fit(loss, rule, rows, y).objective_
        assert found == pytest.approx(expected, rel=accuracy_of(loss))


def test_a_group_goes_or_stays_as_one():
    X, y = table()
    X[:, 7] = 1  # A level that no row has.
    coef = fit("multinomial", "groups", X / (1e-9 + X.std(0)), y, weight_decay=12).coef_
    assert_array_equal(coef != 0, np.tile(np.arange(8) < 4, (3, 1)))


@pytest.mark.parametrize("bound", [0.1, 0.7, 0.25])
def test_float32_does_not_round_a_weight_past_its_bound(bound):
    X, y = blobs(n_classes=2)
    model = make("multinomial", lower_bounds=-bound, upper_bounds=bound)
    largest = abs(model.fit(X.astype(np.float32), y).coef_).max()
    assert bound - 1e-7 < float(largest) <= bound


@pytest.mark.parametrize("rule", ["factors", "free", "signs", "groups, signs"])
def test_empty_columns_change_nothing(rule):
    X, y = table()
    wide, columns = spread_out(X, 500)
    params = {
        name: dict(zip(columns, value, strict=True))
        if isinstance(value, list)
        else value
        for name, value in RULES[rule].items()
    }
    model = make("multinomial", weight_decay=6, **params).fit(wide, y)
    assert_allclose(
        model.coef_[:, columns], fit(model.loss, rule, X, y).coef_, atol=0.02
    )
    assert np.count_nonzero(model.coef_.any(0)) <= 8


@pytest.mark.parametrize("params", [{}, {"l1_ratio": 1, "group_lasso": True}])
def test_a_bound_holds_for_a_column_that_is_empty_or_constant(params):
    X, y = blobs(n_classes=2)
    wide = sparse.csr_array(np.c_[X, np.zeros((len(y), 50)), np.full(len(y), 3)])
    bounds = {"lower_bounds": {10: 2}, "upper_bounds": {54: -1}}
    model = make("multinomial", **bounds, **params).fit(wide, y)
    assert_array_equal(model.coef_[0, 4:], 2 * np.eye(51)[6] - np.eye(51)[50])
    expected = make("multinomial", **params).fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(wide), expected, atol=0.005)


def test_a_warm_start_from_outside_the_bounds():
    X, y = table()
    model = make("multinomial", warm_start=True, weight_decay=6).fit(X, y)
    expected = fit("multinomial", "groups, box", X, y).objective_
    model.set_params(**RULES["groups, box"]).fit(X, y)
    assert model.objective_ == pytest.approx(expected, rel=1e-3)


def frame():
    X, y = blobs()
    return pd.DataFrame(X, columns=["age", "debt", "job_a", "job_b"]), y


def test_names_positions_and_arrays_say_the_same():
    X, y = frame()
    ways = [
        {
            "penalty_factor": [0, 1, 1, 1],
            "lower_bounds": [[-INF, 0, -INF, -INF], [-INF] * 4, [-INF, 1, -INF, -INF]],
            "feature_groups": [None, np.nan, "job", "job"],
        },
        {
            "penalty_factor": {"age": 0},
            "lower_bounds": {"debt": [0, -INF, 1]},
            "feature_groups": {"job_b": 7, "job_a": 7},
        },
        {
            "penalty_factor": pd.Series({"debt": 1, "age": 0}),
            "lower_bounds": {1: [0, -INF, 1], 0: None},
            "feature_groups": pd.Series([5, 4, 3, 3]),
        },
    ]
    first, *others = (
        make("multinomial", l1_ratio=1, group_lasso=True, **way).fit(X, y)
        for way in ways
    )
    assert first.coef_[2, 1] >= 1
    for other in others:
        assert_array_equal(other.coef_, first.coef_)


LASSO = {"l1_ratio": 1, "group_lasso": True}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"penalty_factor": {"agee": 0}}, "penalty_factor has the key 'agee'.*'age'"),
        (
            {"lower_bounds": {"job": 0}},
            r"lower_bounds has the key 'job'.*'job_a', 'job_b'",
        ),
        ({"upper_bounds": {4: 0}}, "key 4, which is no position among the 4"),
        ({"upper_bounds": {0: 0, "age": 1}}, "names 'age' twice"),
        ({"penalty_factor": [1, 1]}, r"each of the 4 feature.*shape \(2,\)"),
        ({"lower_bounds": np.zeros((4, 3))}, r"shape \(3, 4\) of coef_"),
        ({"lower_bounds": {"age": [0, 0]}}, "one for each of 3 classes"),
        (
            {"penalty_factor": {"debt": -1}},
            "not negative; got -1 for the feature 'debt'",
        ),
        ({"penalty_factor": [1, 1, INF, 1]}, "must be finite"),
        ({"penalty_factor": "age"}, "penalty_factor must hold numbers"),
        ({"upper_bounds": [0, np.nan, 0, 0]}, "Use an infinity for no bound"),
        (
            {"lower_bounds": 0, "upper_bounds": {"debt": -1}},
            "above upper_bounds.*'debt'",
        ),
        ({"lower_bounds": INF}, "a finite weight"),
        ({"feature_groups": [0, 0, 1, 1], "l1_ratio": 1}, "needs group_lasso=True"),
        (LASSO | {"feature_groups": [0, 0, 1]}, "a label for each of the 4"),
        (LASSO | {"feature_groups": {"age": ["debt"]}}, "the label of its group"),
        (
            LASSO | {"feature_groups": [0, 1, 2, 2], "penalty_factor": {"job_a": 2}},
            "the same within each.*2 for 'job_a' and 1 for 'job_b'",
        ),
        (
            {"solver": "adamw", "penalty_factor": 2},
            "'adamw' cannot honour penalty_factor",
        ),
        ({"solver": "adamw", "upper_bounds": 0}, "'adamw' cannot honour upper_bounds"),
        (
            {"solver": "dual", "penalty_factor": {"age": 2}, "lower_bounds": -1},
            "'dual' takes a penalty_factor only .* no bounds but signs",
        ),
    ],
)
def test_a_bad_rule_is_named(params, message):
    with pytest.raises(ValueError, match=message):
        make("hinge", **params).fit(*frame())


def test_names_need_named_columns():
    with pytest.raises(ValueError, match=r"X has no column names.*set_output"):
        make("hinge", penalty_factor={"age": 0}).fit(*blobs())


def test_groups_without_an_l1_part_warn():
    model = make("hinge", feature_groups=[0, 0, 1, 1], group_lasso=True)
    with pytest.warns(UserWarning, match="changes nothing at l1_ratio=0"):
        model.fit(*blobs())
