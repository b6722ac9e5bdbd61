"""The threads of a fit."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from operator import iadd
from typing import Any, Self

import joblib
import torch

from .libraries import prepare_thread, serial_blas

_running: set["Threads"] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)


class Threads:
    """A context in which work can be spread over the cores that torch may use."""

    def __enter__(self) -> Self:
        # torch's count reflects OMP_NUM_THREADS, which joblib sets in its workers.
        self._budget = min(torch.get_num_threads(), _n_cores())
        self._stack = ExitStack()
        self._stack.enter_context(serial_blas)
        self._stack.enter_context(prepare_thread())
        self._pool = self._stack.enter_context(
            ThreadPoolExecutor(self._budget, "skspw", prepare_thread)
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


@functools.cache
def _n_cores() -> int:
    return joblib.cpu_count()
