"""Make torch and NumPy single-threaded during a fit, without floating-point warnings.

A fit uses only its own thread pool. The libraries' pools would compete with it for
cores and make rounding depend on the number of threads, and OpenMP's would hang in a
process that is forked later.
"""

import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from typing import NamedTuple

import numpy as np
import torch
from threadpoolctl import LibController, ThreadpoolController


def prepare_thread() -> ExitStack:
    """Apply the thread-local settings, and return a context that restores them.

    They take effect immediately, not when the context is entered.
    """
    torch.get_num_threads()  # torch resets the limits on its first use in a thread.
    # `torch.set_num_threads` would affect all threads.
    undo = _make_serial(_limits().of_a_thread)
    # Once MKL has been given a count of its own, it ignores OpenMP's.
    for swap_count in _limits().of_mkl:
        undo.callback(swap_count, swap_count(1))
    # A trial step may overflow. The solvers check for that, as torch does not warn.
    undo.enter_context(np.errstate(all="ignore"))
    return undo


class _SerialBlas:
    """Sets process-wide thread limits to 1, until the last fit exits the context."""

    def __init__(self) -> None:
        self._lock, self._n_inside, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._n_inside == 0:
                self._undo = _make_serial(_limits().of_the_process)
            self._n_inside += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._n_inside = max(0, self._n_inside - 1)  # A fork has set it to zero.
            if self._n_inside == 0:
                self._undo.close()

    def after_fork(self) -> None:
        """Forget the fits of other threads, which do not exist in the child."""
        self._lock, self._n_inside = threading.Lock(), 0
        self._undo.close()


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.after_fork)


class _Limit(NamedTuple):
    get: Callable[[], int | None]
    set: Callable[[int], object]

    def restore(self, count: int) -> None:
        if self.get() == 1:  # Any other count was set meanwhile, by someone else.
            self.set(count)


class _Limits(NamedTuple):
    of_a_thread: list[_Limit]
    of_the_process: list[_Limit]
    of_mkl: list[Callable[[int], int]]
    """Each sets the calling thread's limit, and returns the previous one."""


def _make_serial(limits: Iterable[_Limit]) -> ExitStack:
    undo = ExitStack()
    for limit in limits:
        if (count := limit.get() or 1) > 1:
            undo.callback(limit.restore, count)
            limit.set(1)
    return undo


@functools.cache
def _limits() -> _Limits:
    limits = _Limits([], [], [])
    with suppress(OSError, AttributeError):  # threadpoolctl misses torch's MKL.
        limits.of_mkl.append(ctypes.CDLL(torch._C.__file__).MKL_Set_Num_Threads_Local)
    for pool in ThreadpoolController().lib_controllers:
        limit = _Limit(pool.get_num_threads, pool.set_num_threads)
        if pool.internal_api == "mkl":
            limits.of_mkl.append(pool.dynlib.MKL_Set_Num_Threads_Local)
        elif pool.internal_api == "openblas":
            if pool.threading_layer != "openmp":  # Else it follows OpenMP's count.
                limits.of_the_process.append(limit._replace(set=_own_setter(pool)))
        elif pool.user_api == "openmp" and pool.prefix != "vcomp":
            limits.of_a_thread.append(limit)
        elif pool.user_api in ("blas", "openmp"):
            limits.of_the_process.append(limit)
    return limits


def _own_setter(openblas: LibController) -> Callable[[int], object]:
    """Find OpenBLAS's own function for setting its thread count.

    From version 3.8, threadpoolctl's setter only works in the first thread that calls
    it. The last fit to finish could then not restore the limit, nor the user set one.
    """
    names = (name.replace("_get_", "_set_") for name in openblas.check_symbols)
    library = openblas.dynlib
    return next(getattr(library, name) for name in names if hasattr(library, name))
