"""A fit neither depends on the state of its process, nor changes it."""

import random
import shutil
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
from models import SOLVERS, blobs, make
from numpy.testing import assert_allclose, assert_array_equal
from processes import run_code
from sklearn.model_selection import GridSearchCV

import skspw
from skspw._rows import threads

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and rlimits")


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def global_state():
    return (
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.get_default_dtype(),
        torch.get_num_threads(),
        torch.__config__.parallel_info(),
        torch.get_rng_state().tolist(),
        np.random.get_bit_generator().state["state"]["pos"],
        random.getstate(),
    )


@pytest.mark.parametrize("engine", ["auto", "torch"])
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    "mode",
    [
        torch.no_grad,
        torch.inference_mode,
        lambda: default_dtype(torch.float64),
        lambda: default_dtype(torch.bfloat16),
        lambda: torch.autocast("cpu"),
    ],
)
def test_torch_modes(mode, solver, engine):
    X, y = blobs()
    X = X.astype(np.float32)
    params = {"solver": solver, "engine": engine}
    expected = make("logistic", **params).fit(X, y).coef_
    with mode():
        before = global_state()
        assert_array_equal(make("logistic", **params).fit(X, y).coef_, expected)
        make("logistic", random_state=None, **params).fit(X, y)
        assert global_state() == before


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_parallel_searches_equal_a_serial_one(backend):
    X, y = blobs(6000, 20, 10, spread=0.5)
    grid = {"weight_decay": [0.1, 10], "solver": SOLVERS}
    search = GridSearchCV(make("hinge", batch_size=2000), grid, cv=2, refit=False)
    expected = search.fit(X, y).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend):
        results = search.set_params(n_jobs=2).fit(X, y).cv_results_
    assert_array_equal(results["mean_test_score"], expected)


@pytest.mark.parametrize(("allowed", "cores"), [(1, 8), (3, 8), (8, 3)])
def test_work_is_spread_over_the_threads_allowed(allowed, cores, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: allowed)
    monkeypatch.setattr(threads, "_n_cores", lambda: cores)
    expected, before = min(allowed, cores), set(threading.enumerate())
    # Too few threads never pass the barrier. One that waits there is not idle, so a
    # pool that may start too many does.
    barrier = threading.Barrier(expected, timeout=100)

    def meet(item):
        if item < expected:
            barrier.wait()
        return (item,)

    with threads.Threads() as pool:
        assert pool.sum(meet, range(16)) == (120,)
        assert len(set(threading.enumerate()) - before) == expected - 1


@on_linux
def test_thread_limits_and_a_fork_after_a_fit():
    code = """
        import multiprocessing, sys, threading
        import joblib, numpy as np, torch
        from skspw import SurrogateLinearClassifier

        joblib.cpu_count = lambda: 64  # Or a small machine would hide the limit.
        X = np.random.default_rng(0).normal(size=(40_000, 50))  # Eight shards.

        def fit():
            started = []

            def note(*_):
                sys.setprofile(None)
                started.append(threading.current_thread().name)

            threading.setprofile(note)
            model = SurrogateLinearClassifier().fit(X, np.arange(len(X)) % 20)
            return model.objective_, sum("numba" not in name for name in started)

        objective, n_helpers = fit()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            forked, _ = pool.apply_async(fit).get(100)
        torch.set_num_threads(1)
        print(forked == objective, n_helpers, fit() == (objective, 0))
    """
    assert run_code(code, OMP_NUM_THREADS="2", MKL_NUM_THREADS="2") == "True 1 True\n"


@on_linux
@pytest.mark.parametrize(
    ("setting", "environment"),
    [
        ("torch.set_num_threads(2)", {}),
        pytest.param("", {"MKL_NUM_THREADS": "2"}, marks=pytest.mark.slow),
    ],
)
def test_a_fork_after_a_fit_that_factorises(setting, environment):
    code = f"""
        import multiprocessing
        import numpy as np, torch
        from skspw import SurrogateLinearClassifier

        {setting}
        X = np.random.default_rng(0).normal(size=(3000, 300))

        def fit():
            return SurrogateLinearClassifier().fit(X, X[:, 0] > 0).objective_

        objective = fit()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(fit).get(60) == objective)
    """
    assert run_code(code, **environment) == "True\n"


@on_linux
def test_linear_algebra_is_serial_in_overlapping_fits_and_only_there():
    code = """
        import os, threading
        from concurrent.futures import ThreadPoolExecutor
        import joblib, torch
        from skspw._rows.threads import Threads

        joblib.cpu_count = lambda: 64
        torch.set_num_threads(2)
        settings = torch.__config__.parallel_info
        before, native = settings(), set(os.listdir("/proc/self/task"))
        both = threading.Barrier(2, timeout=100)

        def factorise(_):
            both.wait()
            a = torch.eye(600, dtype=torch.float64) + 1
            torch.linalg.cholesky(a), torch.linalg.eigh(a), torch.linalg.qr(a)
            torch.bmm(*a.expand(2, 2, -1, -1))
            python = {str(thread.native_id) for thread in threading.enumerate()}
            return (len(set(os.listdir("/proc/self/task")) - native - python),)

        with ThreadPoolExecutor(1) as other:
            with Threads():
                overlapping = other.submit(Threads().__enter__).result()
            print(settings() == before)
            with Threads() as threads:
                other.submit(overlapping.__exit__).result()
                print(other.submit(settings).result() == before)
                print(*threads.sum(factorise, range(2)))
        print(settings() == before)
    """
    assert run_code(code) == "True\nTrue\n0\nTrue\n"


def test_read_only_install_and_home(tmp_path):
    package = shutil.copytree(
        Path(skspw.__file__).parent,
        tmp_path / "skspw",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    # Permissions do not stop root, but a file in the place of a directory does.
    blocked = package / "_engines" / "kernels" / "__pycache__"
    blocked.touch()
    code = """
        import skspw
        model = skspw.SurrogateLinearClassifier().fit([[0], [1], [5]], [0, 0, 1])
        print(skspw.__path__[0], model.predict([[6]]))
    """
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert run_code(code, cwd=tmp_path, **homes) == f"{package} [1]\n"
    assert not list(tmp_path.rglob("*.nbc"))


@on_linux
def test_memmap_four_times_the_heap_limit(tmp_path):
    X, y = blobs(600_000, 100, 4, spread=0.2)
    X = X.astype(np.float32)
    np.save(tmp_path / "y.npy", y.astype(np.int8))
    np.save(tmp_path / "X.npy", X)
    # The limit is on top of what Python, torch and the kernels hold before the fit.
    code = r"""
        import re, resource
        import numpy as np
        from skspw import SurrogateLinearClassifier

        X, y = np.load("X.npy", mmap_mode="r"), np.load("y.npy")
        SurrogateLinearClassifier().fit(X[:5000], y[:5000])
        held = re.search(r"VmData:\s*(\d+)", open("/proc/self/status").read())[1]
        resource.setrlimit(resource.RLIMIT_DATA, (1024 * int(held) + X.nbytes // 4, -1))
        try:
            np.array(X[: len(X) // 3])
        except MemoryError:
            np.save("coef.npy", SurrogateLinearClassifier().fit(X, y).coef_)
    """
    run_code(code, cwd=tmp_path, OMP_NUM_THREADS="1")
    expected = make("multinomial").fit(X, y).coef_
    assert_allclose(np.load(tmp_path / "coef.npy"), expected, rtol=1e-5)
