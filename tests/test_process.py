"""A fit neither depends on the state of its process, nor changes it."""

import shutil
import sys
import threading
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
        assert len(set(threading.enumerate()) - before) == expected * (expected > 1)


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
    assert run_code(code, OMP_NUM_THREADS="2", MKL_NUM_THREADS="2") == "True 2 True\n"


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


@pytest.mark.parametrize("is_warm", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_fits_in_a_background_thread_outlive_the_main_one(is_warm):
    """If it is not warm, torch and numba are first imported after that has ended."""
    code = f"""
        import atexit, sys, threading
        import numpy as np
        from scipy import sparse
        from skspw import LinearClassifierCV, SurrogateLinearClassifier, WeightDecayCV

        y = np.arange(60) % 3
        X, model = np.eye(3)[y], SurrogateLinearClassifier()
        wide = sparse.csr_array((np.ones(60), (range(60), y)), (60, 5000))
        options = dict(weight_decays=[0.1, 1], cv=2, n_jobs=2)

        def fit_all():
            threading.main_thread().join()
            stream = SurrogateLinearClassifier(solver="adamw")
            stream.partial_fit(X, y, [0, 1, 2])
            print(model.fit(X, y).score(X, y), model.fit(wide, y).score(wide, y))
            print(WeightDecayCV(model, **options).fit(X, y).score(X, y))
            print(LinearClassifierCV([model], **options).fit(X, y).score(X, y))

        def fit_at_exit():
            print(model.fit(np.float32(X), y).score(X, y))

        sys.stderr = sys.stdout  # An error in a thread leaves the exit status alone.
        if {is_warm}:
            model.fit(X, y)
        atexit.register(fit_at_exit)
        threading.Thread(target=fit_all).start()
    """
    assert run_code(code, PYTHONWARNINGS="ignore") == "1.0 1.0\n1.0\n1.0\n1.0\n"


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
