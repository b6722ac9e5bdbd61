"""A fit's own threads, and what it does to those of NumPy."""

import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest
import torch
from models import blobs, make
from numpy.testing import assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from skspw._rows import threads
from skspw._rows.base import Block
from skspw._rows.memory import MemoryRows


def blas_counts():
    pools = threadpool_info()
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


def test_the_error_of_a_helper_is_raised_and_no_thread_is_left(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(threads, "_n_cores", lambda: 3)
    before = set(threading.enumerate())
    with threads.Threads() as pool:
        with pytest.raises(ZeroDivisionError):
            pool.sum(lambda item: (1 / item,), range(3))
        (workers,) = pool.sum(lambda item: ([threading.current_thread()],), range(5))
    assert threading.current_thread() not in workers
    assert set(threading.enumerate()) <= before


def test_a_fit_does_without_helpers_that_cannot_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(threads, "_n_cores", lambda: 3)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    with threads.Threads() as pool:
        assert pool.sum(lambda item: (item,), range(5)) == (10,)


@pytest.fixture
def callers():
    """Three threads that stay alive, while BLAS has three and none is in a limit."""
    found = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    if {pool.get("threading_layer") for pool in found} != {"pthreads"}:
        pytest.skip("needs a BLAS with one count for the process")
    counts_under_a_limit()  # This thread lets go, if an earlier test took control.
    with ExitStack() as stack:
        set_for_good(3)
        stack.callback(set_for_good, found)
        yield [stack.enter_context(ThreadPoolExecutor(1)) for _ in range(3)]


def set_for_good(limits):
    """From a thread that then ends, so that threadpoolctl obeys the next one."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(threadpool_limits, limits, "blas").result()


def all_counts(callers):
    return [blas_counts(), *(each.submit(blas_counts).result() for each in callers)]


def counts_under_a_limit():
    with threadpool_limits(2, "blas"):
        return blas_counts()


@pytest.mark.parametrize("order", ["0011", "0101", "0110", "012012", "010212"])
def test_overlapping_fits_leave_blas_as_it_was(order, callers):
    """Each digit starts the fit of that thread, and ends it when it comes again."""
    running = {}
    for number in map(int, order):
        if number in running:
            callers[number].submit(running.pop(number).__exit__).result()
        else:
            fit = callers[number].submit(threads.Threads().__enter__)
            running[number] = fit.result()
        assert blas_counts() == {1 if running else 3}
    for caller in callers:
        assert caller.submit(counts_under_a_limit).result() == {2}
    assert counts_under_a_limit() == {2}
    assert all_counts(callers) == [{3}] * 4


def test_a_nested_context_leaves_blas_as_it_was(callers):
    pool = threads.Threads()
    with pool:
        with pool:
            assert blas_counts() == {1}
        assert blas_counts() == {1}
    assert blas_counts() == {3}


def test_blas_is_serial_in_a_fit_under_the_limit_of_another_thread(callers):
    with threadpool_limits(2, "blas"):
        fit = callers[0].submit(threads.Threads().__enter__).result()
        assert blas_counts() == {1}
        callers[0].submit(fit.__exit__).result()
        assert blas_counts() == {2}
    assert blas_counts() == {3}


@pytest.mark.parametrize("limit", [1, 2])
def test_a_limit_that_ends_during_a_fit_does_not_come_back(limit, callers):
    with threadpool_limits(limit, "blas"):
        fit = callers[0].submit(threads.Threads().__enter__).result()
    callers[0].submit(fit.__exit__).result()
    assert blas_counts() == {3}


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_child_forked_during_a_fit_gets_its_threads_back(callers):
    fit = callers[0].submit(threads.Threads().__enter__).result()
    try:
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(blas_counts).get(100) == {3}
    finally:
        callers[0].submit(fit.__exit__).result()


def test_shards_hold_each_row_once_where_numpy_counts_in_int32(monkeypatch):
    """As NumPy 1 does on Windows. X has 400 million values, which are all one."""
    n_rows, width = 40_000, 10_000
    X = sparse.csr_array((n_rows, width))
    X.indptr = np.arange(n_rows + 1, dtype=np.int32) * width
    X.data = X.indices = np.broadcast_to(np.int32(1), n_rows * width)
    block = Block(X, None, None, np.arange(n_rows))
    for name in "arange", "cumsum":
        monkeypatch.setattr(np, name, partial(getattr(np, name), dtype=np.int32))
    rows = MemoryRows(block, 1, threads.Threads())
    monkeypatch.undo()
    with rows.threads:
        (shards,) = rows.sum(lambda shard: ([shard.index],))
    assert_array_equal(np.concatenate(shards), block.index)
    assert len(shards) == 16


def test_the_threads_of_blas_do_not_change_the_model():
    X, y = blobs(600, 300, 40, spread=0.2)
    models = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads, "blas"):
            models.append(make("multinomial").fit(X, y))
    assert_array_equal(models[0].coef_, models[1].coef_)


def test_a_fit_that_overflows_ignores_numpys_error_settings_and_keeps_them():
    X, y = np.random.default_rng(0).lognormal(0, 3, (200, 5)), np.arange(200) % 3
    model = make("ova_exponential", warm_start=True).fit(X[:10], y[:10])
    with np.errstate(all="raise"):
        model.fit(X, y)
        assert set(np.geterr().values()) == {"raise"}
