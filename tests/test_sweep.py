"""Seeded problems of every hard kind, against optima computed without skspw."""

import pytest
from sweep.check import check
from sweep.problems import FAMILIES

# A leader that is kept for too long, and an intercept that is thrown far out.
TRAPS = 180, 30702


@pytest.mark.parametrize(
    ("solver", "seed"),
    [("lbfgs", seed) for seed in range(8 * len(FAMILIES))]
    + [("dual", seed) for seed in [*range(3 * len(FAMILIES)), *TRAPS]],
)
def test_reaches_the_optimum_without_a_warning(solver, seed):
    record = check(seed, solver=solver)
    assert record.outcome == "ok", str(record)
    assert not record.has_weak_reference, str(record)


@pytest.mark.slow
@pytest.mark.parametrize("first", [10_000, 10_500])
@pytest.mark.parametrize("solver", ["lbfgs", "dual"])
def test_no_silent_miss_and_few_warnings(solver, first):
    records = [check(seed, solver=solver) for seed in range(first, first + 500)]
    assert [str(r) for r in records if r.outcome not in ("ok", "warned")] == []
    assert sum(r.outcome == "warned" for r in records) < 0.02 * len(records)


# The last has classes that tie, with no weights.
@pytest.mark.parametrize("seed", [*range(len(FAMILIES)), 41292])
def test_reaches_the_optimum_under_l1(seed):
    record = check(seed, l1=True)
    assert record.outcome == "ok", str(record)
    assert not record.has_weak_reference, str(record)


@pytest.mark.slow
@pytest.mark.parametrize("first", [10_000, 10_150])
def test_no_silent_miss_and_few_warnings_under_l1(first):
    records = [check(seed, l1=True) for seed in range(first, first + 150)]
    assert [str(r) for r in records if r.outcome not in ("ok", "warned")] == []
    assert sum(r.outcome == "warned" for r in records) < 0.03 * len(records)
