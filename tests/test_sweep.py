"""Seeded problems of every hard kind, against optima computed without skspw."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sweep.check import check, fit, starting_model
from sweep.objective import objective
from sweep.optima import refined_optimum, without_weights
from sweep.predictions import UNDECIDED, best_classes, disagreement
from sweep.problems import (
    FAINT,
    FIRST_OF_ALL_FAMILIES,
    ILL_CONDITIONED,
    draw,
    family_of,
)

# A leader that is kept for too long, an intercept that is thrown far out, a gain that
# dual steps in float32 cannot resolve, a hinge with ties, and a class whose intercept
# has no curvature.
TRAPS = 180, 30702, 120_094, 100_049, 920_168


def faint_seeds(n_each):
    seeds = (s for s in itertools.count(FIRST_OF_ALL_FAMILIES) if family_of(s) in FAINT)
    return list(itertools.islice(seeds, n_each * len(FAINT)))


@pytest.fixture(scope="module")
def optima(tmp_path_factory):
    return tmp_path_factory.mktemp("optima")


# In the order of the seeds, so that the second solver finds the optimum in the cache.
@pytest.mark.parametrize(
    ("seed", "solver"),
    sorted(
        [(seed, "lbfgs") for seed in range(5 * len(ILL_CONDITIONED))]
        + [(seed, "dual") for seed in range(3 * len(ILL_CONDITIONED))]
        + list(itertools.product(faint_seeds(4), ["lbfgs", "dual"]))
    ),
)
@pytest.mark.sampled(3)
def test_reaches_the_optimum_without_a_warning(seed, solver, optima):
    record = check(seed, optima, solver)
    assert record.outcome == "ok", str(record)
    assert not record.has_weak_reference, str(record)


@pytest.mark.parametrize("seed", TRAPS)
def test_the_dual_solver_avoids_known_traps(seed, optima):
    test_reaches_the_optimum_without_a_warning(seed, "dual", optima)


def assert_no_silent_miss(records):
    """No objective is missed. A few fits may predict otherwise than the reference.

    That happens where the minimiser is not unique, as for the intercept of a hinge on
    balanced classes, or where the classes nearly tie on many rows.
    """
    silent = [r for r in records if r.outcome not in ("ok", "warned")]
    assert [str(r) for r in silent if r.error or r.excess > r.allowed] == []
    assert len(silent) <= 0.01 * len(records), [str(r) for r in silent]


@pytest.mark.slow
@pytest.mark.parametrize("first", [10_000, 110_000])
@pytest.mark.parametrize("solver", ["lbfgs", "dual"])
def test_no_silent_miss_and_few_warnings(solver, first):
    records = [check(seed, solver=solver) for seed in range(first, first + 500)]
    assert_no_silent_miss(records)
    assert sum(r.outcome == "warned" for r in records) < 0.02 * len(records)


# The last two have classes that tie with no weights, and a warm start on a plateau.
@pytest.mark.parametrize(
    "seed",
    [
        # The barrier method takes long to find these optima.
        pytest.param(
            seed, marks=[pytest.mark.slow] * (seed in (1, 3, 4, 5, 6, 10, 100_012))
        )
        for seed in [*range(len(ILL_CONDITIONED)), *faint_seeds(1), 41292, 42093]
    ],
)
def test_reaches_the_optimum_under_l1(seed):
    record = check(seed, l1=True)
    assert record.outcome == "ok", str(record)
    assert not record.has_weak_reference, str(record)


@pytest.mark.slow
@pytest.mark.parametrize("first", [10_000, 110_000])
def test_no_silent_miss_and_few_warnings_under_l1(first):
    records = [check(seed, l1=True) for seed in range(first, first + 150)]
    assert_no_silent_miss(records)
    assert sum(r.outcome == "warned" for r in records) < 0.03 * len(records)


@pytest.mark.parametrize("seed", [100_004, 100_006, 100_010, 100_012, 100_015])
def test_reaches_the_optimum_under_factors_bounds_and_groups(seed):
    record = check(seed, rules=True)
    assert record.outcome == "ok", str(record)
    assert not record.has_weak_reference, str(record)


@pytest.mark.slow
def test_no_objective_is_missed_under_factors_bounds_and_groups():
    records = [check(seed, rules=True) for seed in range(110_000, 110_100)]
    assert [str(r) for r in records if r.error or r.excess > r.allowed] == []


@pytest.mark.parametrize("seed", [800_087, 800_408])
def test_a_hinge_whose_optimum_has_no_weights_keeps_none(seed):
    problem = draw(seed, l1=True)
    model = starting_model(problem, "auto")
    fit(model, problem.X, problem.y, problem.sample_weight)
    assert model.objective_ == pytest.approx(without_weights(problem), rel=1e-4)
    assert not model.coef_.any()


def faint_problem(**changes):
    """Four even classes, whose features gain a few millionths of the objective."""
    problem = draw(100_072)
    return replace(problem, **{"weight_decay": 1e5, **changes})


@pytest.mark.parametrize(
    ("loss", "peer"),
    [
        ("multinomial", LogisticRegression(C=1e-5, solver="newton-cg", tol=1e-13)),
        ("ova_squared", RidgeClassifier(1e5 / 2, solver="svd")),
    ],
)
def test_the_optimum_predicts_as_scikit_learn_does(loss, peer):
    problem = faint_problem(loss=loss)
    reference, rougher = refined_optimum(problem)
    assert 0 < without_weights(problem) / reference.value - 1 < 1e-5
    expected = peer.fit(problem.dense_X, problem.y).predict(problem.unseen)
    assert len(set(expected)) == problem.n_classes
    assert (best_classes(problem.unseen, reference, rougher) == expected).all()


def test_predictions_tell_a_wrong_model_whose_objective_is_close():
    problem = faint_problem()
    reference, rougher = refined_optimum(problem)
    intercept = reference.intercept + np.array([1e-4, 0, 0, 0])
    assert objective(problem, reference.coef, intercept) < (1 + 1e-8) * reference.value
    predicted = (problem.unseen @ reference.coef.T + intercept).argmax(1)
    best = best_classes(problem.unseen, reference, rougher)
    assert disagreement(predicted, best) > 0.5


def test_no_row_counts_where_the_optimum_has_no_weights_and_the_classes_tie():
    problem = faint_problem(params={"l1_ratio": 1}, weight_decay=10.0)
    assert (best_classes(problem.unseen, *refined_optimum(problem)) == UNDECIDED).all()
