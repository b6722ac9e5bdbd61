"""Errors for kernels that cannot run, and a guard around numba's compiler."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class NoKernelError(LookupError):
    """A loss has no numba kernel, or no dual step."""


class NumbaUnusableError(RuntimeError):
    """numba is missing or disabled, or cannot compile the kernels."""


def guarded(step: Callable[..., Any], *args: Any) -> Any:
    """Run `step(*args)`, which imports numba or compiles, without interruption.

    numba fills global registries as it runs, and cannot recover if it is interrupted.
    Ctrl-C only interrupts the main thread, so a call from there runs the step in a new
    thread. KeyboardInterrupt is raised after the step, or on a second Ctrl-C.
    """
    outcome: Future = Future()

    def run() -> None:
        try:
            outcome.set_result(step(*args))
        except BaseException as error:
            outcome.set_exception(error)

    main = threading.main_thread()
    # In an `atexit` hook the main thread is dead, and Python 3.12 cannot start others.
    if threading.current_thread() is main and main.is_alive():
        thread = threading.Thread(target=run, name="skspw-numba")
        thread.start()
        try:
            outcome.exception()
        finally:
            thread.join()
    else:
        run()
    error = outcome.exception()
    if isinstance(error, Exception) and not isinstance(error, MemoryError):
        summary = str(error).strip().partition("\n")[0]
        raise NumbaUnusableError(f"{type(error).__name__}: {summary}") from error
    return outcome.result()
