"""Seeded problems of every hard kind, against optima computed without skspw."""

import pytest
from sweep.check import check
from sweep.problems import FAMILIES


@pytest.mark.parametrize("seed", range(8 * len(FAMILIES)))
def test_reaches_the_optimum_without_a_warning(seed):
    record = check(seed)
    assert record.outcome == "ok", str(record)
    assert not record.has_weak_reference, str(record)


@pytest.mark.slow
@pytest.mark.parametrize("first", [10_000, 10_500])
def test_no_silent_miss_and_few_warnings(first):
    records = [check(seed) for seed in range(first, first + 500)]
    assert [str(r) for r in records if r.outcome not in ("ok", "warned")] == []
    assert sum(r.outcome == "warned" for r in records) < 0.02 * len(records)
