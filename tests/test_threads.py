"""A fit's own threads, and what it does to those of NumPy."""

import threading

import numpy as np
import pytest
import torch
from models import blobs, make
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from skspw._rows import threads


def blas_counts():
    pools = threadpool_info()
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


def test_the_error_of_a_helper_is_raised_and_no_thread_is_left(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(threads, "_n_cores", lambda: 3)
    caller, before = threading.current_thread(), set(threading.enumerate())
    everyone = threading.Barrier(3, timeout=100)

    def fail_in_a_helper(item):
        everyone.wait()
        return (1 / (threading.current_thread() is caller),)

    with threads.Threads() as pool:
        with pytest.raises(ZeroDivisionError):
            pool.sum(fail_in_a_helper, range(3))
        assert pool.sum(lambda item: (item,), range(5)) == (10,)
    assert set(threading.enumerate()) <= before


def test_blas_is_serial_until_the_last_of_overlapping_fits_ends():
    with threadpool_limits(2, "blas"):
        before = blas_counts()
        threads.serial_blas.__enter__()
        with threads.Threads():
            threads.serial_blas.__exit__()
            assert blas_counts() <= {1}
        assert blas_counts() == before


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
