"""The threads of a fit.

A fit uses one pool, its own, and torch is serial inside it. Two pools would
fight for the cores, and OpenMP's would hang in a process forked later.
"""

import ctypes
import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from operator import iadd
from typing import Any, Self

import joblib
import torch
from threadpoolctl import ThreadpoolController

_running: set["Threads"] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)


class Threads:
    """A context in which work can be spread over the cores that torch may use."""

    def __enter__(self) -> Self:
        # torch's count reflects OMP_NUM_THREADS, which joblib sets in its workers.
        self._budget = min(torch.get_num_threads(), _n_cores())
        self._stack = ExitStack()
        self._stack.enter_context(make_torch_serial())
        self._pool = self._stack.enter_context(
            ThreadPoolExecutor(self._budget, "skspw", make_torch_serial)
        )
        _running.add(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _running.discard(self)
        self._stack.close()

    def sum(self, function: Callable[[Any], tuple], items: Sequence[Any]) -> tuple:
        """Add up the tuples `function(item)` in order, whichever thread ran them."""
        if len(items) == 1:
            return function(items[0])
        waiting = iter(list(enumerate(items)))
        total = _OrderedSum()

        def work() -> None:
            try:
                for position, item in waiting:
                    total.add(position, function(item))
            finally:
                list(waiting)  # After an error or an interrupt, leave no more work.

        # Fits that run side by side, as in a threaded search, share the budget.
        n_threads = min(len(items), self._budget // max(1, len(_running)))
        helpers = [self._pool.submit(work) for _ in range(n_threads - 1)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return total.value


class _OrderedSum:
    """Adds parts by position as soon as it can, so that few are held at a time."""

    def __init__(self) -> None:
        self.value: tuple = ()
        self._early: dict[int, tuple] = {}
        self._next = 0
        self._lock = threading.Lock()

    def add(self, position: int, part: tuple) -> None:
        with self._lock:
            self._early[position] = part
            while self._next in self._early:
                part = self._early.pop(self._next)
                self.value = tuple(map(iadd, self.value, part)) if self._next else part
                self._next += 1


def make_torch_serial() -> ExitStack:
    """Limit torch in this thread alone; `torch.set_num_threads` affects them all.

    The limit holds from the call on, until the context that it returns is left.
    """
    torch.get_num_threads()  # torch resets the limits on its first use in a thread.
    undo = ExitStack()
    undo.callback(_openmp().limit(limits=1).restore_original_limits)
    # Once MKL has been given a count of its own, it ignores OpenMP's.
    if set_mkl_threads := _mkl_thread_setter():
        previous = set_mkl_threads(1)
        undo.callback(set_mkl_threads, previous)
    return undo


@functools.cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


@functools.cache
def _mkl_thread_setter() -> Callable[[int], int] | None:
    """MKL's limit for one thread. It is linked into torch, unseen by threadpoolctl."""
    with suppress(OSError, AttributeError):
        return ctypes.CDLL(torch._C.__file__).MKL_Set_Num_Threads_Local
    return None


@functools.cache
def _n_cores() -> int:
    return joblib.cpu_count()
