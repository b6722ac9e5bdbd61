"""Keep interrupts out of numba, and tell its failures from those of a fit."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .errors import NumbaUnusableError


def guarded(step: Callable[..., Any], *args: Any) -> Any:
    """Run `step(*args)`, which imports numba or compiles with it, to its end.

    numba fills global registries as it goes, and never recovers if it is stopped half
    way. Only the main thread is interrupted, so the step gets a thread of its own.
    Ctrl-C is raised when the step is done, or at once if it is pressed again.
    """
    with ThreadPoolExecutor(1, "skspw-numba") as pool:
        outcome = pool.submit(step, *args)
        error = outcome.exception()
    if isinstance(error, Exception) and not isinstance(error, MemoryError):
        summary = str(error).strip().partition("\n")[0]
        raise NumbaUnusableError(f"{type(error).__name__}: {summary}") from error
    return outcome.result()
