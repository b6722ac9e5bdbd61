"""A fit neither depends on the state of its process, nor changes it."""

import random
import shutil
import sys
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


@on_linux
def test_thread_limits_and_a_fork_after_a_fit():
    code = """
        import multiprocessing, threading
        import torch
        from skspw import OvASharedPiecewiseClassifier
        from skspw.datasets import make_linear_cube

        def fit():
            started = set()
            threading.setprofile(lambda *_: started.add(threading.get_ident()))
            model = OvASharedPiecewiseClassifier().fit(*make_linear_cube(8000))
            return model.objective_, len(started)

        first = fit()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            forked = pool.apply(fit)
        torch.set_num_threads(1)
        print(first[0] == forked[0], first[1] <= 2, fit() == (first[0], 0))
    """
    assert run_code(code, OMP_NUM_THREADS="2") == "True True True\n"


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
    assert not list(tmp_path.rglob("*.nbi"))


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
