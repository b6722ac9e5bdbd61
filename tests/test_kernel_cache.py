"""A cache entry serves only what it was compiled for, and can never break a fit."""

import errno
import os
import runpy
import sys
from pathlib import Path

import numba
import pytest
from numba.core.codegen import JITCPUCodegen
from processes import run, run_code

from skspw._engines.kernels.jit import kernel

# The two classes have one layout, so either's machine code would run on the other.
TOY = """
from typing import NamedTuple
from skspw._engines.kernels.jit import dispatched

class Add(NamedTuple):
    by: float
    def apply(self, x):
        return x + self.by

class Multiply(NamedTuple):
    by: float
    def apply(self, x):
        return x * self.by

apply = dispatched("apply")

def on_ten(operation):
    return apply(operation, 10.0)
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def call(tmp_path, cache):
    """Double x as a new process would, and say whether that took a compile."""
    source = tmp_path / "double.py"
    source.write_text("def double(x):\n    return 2 * x\n")

    def call(x):
        double = kernel(runpy.run_path(str(source), run_name=__name__)["double"])
        return double(x), "loaded" if double.stats.cache_hits else "compiled"

    return call


def files_in(cache):
    return [path for path in cache.rglob("*") if path.is_file()]


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_two_processes_fill_a_cold_cache(tmp_path):
    (tmp_path / "toy.py").write_text(TOY)
    # Both get ready to write. The first writes one file, the second all of its files,
    # and the first the rest.
    code = """
        import multiprocessing, os
        import toy
        from skspw._engines.kernels.jit import kernel

        on_ten, replace = kernel(toy.on_ten), os.replace
        fork = multiprocessing.get_context("fork")
        second_is_ready, first_wrote, second_is_done = (fork.Event() for _ in range(3))

        def write_first(*paths):
            assert second_is_ready.wait(100)
            replace(*paths)
            first_wrote.set()
            assert second_is_done.wait(100)

        def write_second(*paths):
            second_is_ready.set()
            assert first_wrote.wait(100)
            replace(*paths)

        def save(operation, write):
            os.replace = write
            on_ten(operation)
            second_is_done.set()

        add, multiply = toy.Add(3.0), toy.Multiply(3.0)
        jobs = [(add, write_first), (multiply, write_second)]
        processes = [fork.Process(target=save, args=job) for job in jobs]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        print(first_wrote.is_set(), on_ten(multiply), on_ten(add))
        print(len(on_ten.stats.cache_hits))
    """
    output = run_code(code, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert output == "True 30.0 13.0\n2\n"


def test_an_entry_under_another_name_is_not_served(call, cache):
    call(1), call(1.5)
    a, b = cache.rglob("*.nbc")
    of_a, of_b = a.read_bytes(), b.read_bytes()
    a.write_bytes(of_b)
    b.write_bytes(of_a)
    assert [call(1), call(1.5)] == [(2, "compiled"), (3.0, "compiled")]


@pytest.mark.parametrize("change", ["callee", "cpu", "numba"])
def test_an_entry_serves_only_its_own_build(change, call, tmp_path, monkeypatch):
    assert [call(1), call(1)] == [(2, "compiled"), (2, "loaded")]
    if change == "callee":
        (tmp_path / "callee.py").write_text("FACTOR = 3\n")
    elif change == "cpu":
        monkeypatch.setattr(JITCPUCodegen, "magic_tuple", lambda self: ("another",))
    else:
        monkeypatch.setattr(numba, "__version__", "99.0")
    assert [call(1), call(1)] == [(2, "compiled"), (2, "loaded")]


DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "garbled": lambda data: data[::-1],
    "still_a_pickle": lambda data: data.replace(b"# File:", b"# Pile:"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_costs_one_compile(damage, call, cache):
    call(1)
    for path in files_in(cache):
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert [call(1), call(1)] == [(2, "compiled"), (2, "loaded")]


def test_an_entry_that_can_be_neither_read_nor_written(call, cache):
    call(1)
    # Permissions do not stop root, but a directory in the place of a file does.
    for path in files_in(cache):
        path.unlink()
        path.mkdir()
    assert call(1) == (2, "compiled")
    assert not files_in(cache)


def test_a_full_disk(call, cache, monkeypatch):
    def refuse(path, *args):
        if Path(path).is_relative_to(cache):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(path, *args)

    replace = os.replace
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse)
        assert call(1) == (2, "compiled")
    assert not files_in(cache)
    assert [call(1), call(1)] == [(2, "compiled"), (2, "loaded")]


@pytest.mark.parametrize("place", ["chosen", "beside the source", "home"])
def test_a_read_only_cache_is_read(place, call, tmp_path, monkeypatch):
    """As in an image that one user has built and another runs."""

    def refuse(*args, **kwargs):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))

    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(name, str(tmp_path / "home"))
    if place != "chosen":
        monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    if place == "home":
        (tmp_path / "__pycache__").touch()
    assert call(1) == (2, "compiled")
    # Permissions do not stop root, so both ways to make a file fail instead.
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refuse)
        patch.setattr(Path, "write_bytes", refuse)
        found = [call(1), call(1.5), call(1.5)]
    assert found == [(2, "loaded"), (3.0, "compiled"), (3.0, "compiled")]


def test_precompiling_leaves_nothing_to_compile_and_changes_no_model(tmp_path):
    code = """
        import sys
        import numpy as np
        from skspw import SurrogateLinearClassifier
        X = np.random.default_rng(0).normal(size=(90, 120))
        for width in map(int, sys.argv[1:]):
            model = SurrogateLinearClassifier().fit(X[:, :width], X[:, 0] > 0)
            print(model.solver_, model.coef_.tobytes().hex())
    """

    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    cold = run_code(code, 5, **cache)
    part = "--losses", "multinomial", "--dtypes", "float64", "--formats", "dense"
    run("-m", "skspw.precompile", *part, **cache)
    stored = set(tmp_path.rglob("*"))
    warm = run_code(code, 120, 5, **cache)
    assert set(tmp_path.rglob("*")) == stored
    assert warm.startswith("dual ")
    assert warm.splitlines()[-1] == cold.splitlines()[-1]
