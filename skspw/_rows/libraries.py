"""How torch and NumPy behave inside a fit: serially, and quietly.

A fit uses one pool of threads, its own. Two pools would fight for the cores, theirs
would let the rounding depend on the thread count, and OpenMP's would hang in a
process forked later.
"""

import ctypes
import functools
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress

import numpy as np
import torch
from threadpoolctl import LibController, ThreadpoolController


def prepare_thread() -> ExitStack:
    """Make the settings that each thread has of its own.

    They hold from the call on, until the context that it returns is left.
    """
    torch.get_num_threads()  # torch resets the limits on its first use in a thread.
    # `torch.set_num_threads` would affect all threads.
    undo = _make_serial("openmp")
    # Once MKL has been given a count of its own, it ignores OpenMP's.
    if set_mkl_threads := _mkl_thread_setter():
        previous = set_mkl_threads(1)
        undo.callback(set_mkl_threads, previous)
    # A trial step may overflow. The solvers test for that, as they must with torch.
    undo.enter_context(np.errstate(all="ignore"))
    return undo


class _SerialBlas:
    """NumPy's BLAS has one limit for the process, so the last to leave restores it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock, self._n_inside = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if self._n_inside == 0:
                self._limit = _make_serial("blas")
            self._n_inside += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if self._n_inside == 0:
                self._limit.close()


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.reset)


def _make_serial(user_api: str) -> ExitStack:
    """As threadpoolctl's `limit`, which spends most of its time on a description."""
    undo = ExitStack()
    for pool in _pools(user_api):
        if (count := pool.get_num_threads()) is not None:
            undo.callback(pool.set_num_threads, count)
            pool.set_num_threads(1)
    return undo


@functools.cache
def _pools(user_api: str) -> list[LibController]:
    return ThreadpoolController().select(user_api=user_api).lib_controllers


@functools.cache
def _mkl_thread_setter() -> Callable[[int], int] | None:
    """MKL's limit for one thread. It is linked into torch, unseen by threadpoolctl."""
    with suppress(OSError, AttributeError):
        return ctypes.CDLL(torch._C.__file__).MKL_Set_Num_Threads_Local
    return None
