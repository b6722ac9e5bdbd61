"""A fit outlives an interrupted numba, and does without one that does not work."""

import pickle
import sys
import textwrap
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock
from processes import run_code

from skspw._engines import auto, make_engine
from skspw._engines.guard import NumbaUnusableError
from skspw._engines.kernels.jit import kernel

FITS = """
import sys, warnings
import numpy as np
from skspw import SurrogateLinearClassifier

def fit(engine="auto"):
    X, y = np.array([[0.0], [1], [5], [3]]), [0, 1, 1, 0]
    return SurrogateLinearClassifier(engine=engine).fit(X, y).objective_

expected = fit("torch")
assert "numba" not in sys.modules
"""


def run_after_a_torch_fit(*pieces, **environment):
    return run_code(FITS + "\n".join(map(textwrap.dedent, pieces)), **environment)


@pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill")
@pytest.mark.parametrize(
    ("caller", "function", "n_calls"),
    [
        pytest.param("numba", "register", 30, id="import"),
        pytest.param("polynomial_core", "register", 3, id="registries"),
        pytest.param("numba", "lower_inst", 100, id="compile", marks=pytest.mark.slow),
    ],
)
@pytest.mark.sampled(3)
def test_ctrl_c_while_numba_loads(caller, function, n_calls, tmp_path):
    code = f"""
        import itertools, signal, threading

        calls = itertools.count(1)

        def press_ctrl_c(frame, event, arg):
            is_function = frame.f_code.co_name == {function!r}
            if is_function and {caller!r} in frame.f_back.f_code.co_filename:
                if next(calls) == {n_calls}:
                    sys.settrace(None)
                    threading.settrace(None)
                    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        warnings.simplefilter("error", RuntimeWarning)
        threading.settrace(press_ctrl_c)
        sys.settrace(press_ctrl_c)
        try:
            fit()
        except KeyboardInterrupt:
            print(np.isclose(fit(), expected))
    """
    cold = {"NUMBA_CACHE_DIR": str(tmp_path)} if function == "lower_inst" else {}
    assert run_after_a_torch_fit(code, **cold) == "True\n"


BREAKAGES = {
    "NUMBA_DISABLE_JIT": "import os; os.environ['NUMBA_DISABLE_JIT'] = '1'",
    "ModuleNotFoundError": "sys.modules['numba'] = None",
    "ImportError": "import numba.extending; del numba.extending.lower_builtin",
    "AttributeError": "import numba; del numba.core.cgutils.get_item_pointer",
}


@pytest.mark.parametrize(
    "cause",
    [
        "NUMBA_DISABLE_JIT",
        "AttributeError",
        pytest.param("ModuleNotFoundError", marks=pytest.mark.slow),
        pytest.param("ImportError", marks=pytest.mark.slow),
    ],
)
def test_auto_falls_back_to_torch_and_says_so_once(cause, tmp_path):
    code = """
        from concurrent.futures import ThreadPoolExecutor

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RuntimeWarning)
            with ThreadPoolExecutor(2) as pool:
                objectives = [*pool.map(fit, ["auto"] * 2), fit()]
        print(objectives == [expected] * 3)
        print(*(w.message for w in caught if w.category is RuntimeWarning), sep="\\n")
    """
    output = run_after_a_torch_fit(
        BREAKAGES[cause], code, NUMBA_CACHE_DIR=str(tmp_path)
    )
    is_right, warning = output.splitlines()
    assert is_right == "True"
    assert cause in warning
    assert "falls back to torch" in warning


def test_an_engine_can_be_sent_to_a_worker_without_numba():
    code = """
        import pickle, sys
        import numpy as np

        sys.modules["numba"] = None
        from skspw._losses import multinomial
        from skspw._rows.base import Block

        engine = pickle.loads(bytes.fromhex(sys.argv[1]))
        block = Block(np.ones((1, 2)), np.zeros(1, int), np.ones(1), np.arange(1))
        print(engine.loss(block, multinomial(), np.zeros((3, 4)), np.zeros(2))[0])
    """
    sent = pickle.dumps(make_engine("auto", "cpu", np.eye(2)))
    assert float(run_code(code, sent.hex())) == pytest.approx(np.log(4))


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_real_errors_in_a_compile_get_through(error, monkeypatch):
    def fail(signature):
        raise error

    first = kernel(lambda array: array[0])
    monkeypatch.setattr(first, "compile", fail)
    with pytest.raises(error):
        first(np.ones(1))


def test_a_failed_compile_turns_auto_to_lbfgs_and_is_an_error_for_dual(tmp_path):
    code = """
        X, y = np.eye(200), np.arange(200) % 3
        with warnings.catch_warnings(action="ignore"):
            print(SurrogateLinearClassifier().fit(X, y).solver_)
        try:
            SurrogateLinearClassifier(solver="dual").fit(X, y)
        except ValueError as error:
            print(error)
    """
    breakage, cache = BREAKAGES["AttributeError"], str(tmp_path)
    output = run_after_a_torch_fit(breakage, code, NUMBA_CACHE_DIR=cache)
    assert output.startswith("lbfgs\nsolver='dual' needs numba")


def test_the_warning_outlasts_a_compile_on_another_thread(monkeypatch):
    monkeypatch.setattr(auto, "_numba_failed", threading.Lock())
    is_compiling, has_warned = threading.Event(), threading.Event()

    def compile_as_numba_does():
        with global_compiler_lock, warnings.catch_warnings(record=True):
            is_compiling.set()
            has_warned.wait(0.2)

    def fail_meanwhile():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(compile_as_numba_does)
            is_compiling.wait()
            auto.give_up_kernels(NumbaUnusableError("broken"))
            has_warned.set()

    with pytest.warns(RuntimeWarning, match="falls back to torch"):
        fail_meanwhile()
