"""The threads of a fit."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Sequence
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

    def __init__(self) -> None:
        self._stacks: list[ExitStack] = []
        """The cleanup actions of each nested entry into the context."""

    def __enter__(self) -> Self:
        stack = ExitStack()
        if not self._stacks:
            # torch's count reflects OMP_NUM_THREADS, which joblib sets in its workers.
            self._budget = min(torch.get_num_threads(), _n_cores())
            stack.enter_context(serial_blas)
            stack.enter_context(prepare_thread())
            self._pool: ThreadPoolExecutor | None = None
            _running.add(self)
            stack.callback(_running.discard, self)
        self._stacks.append(stack)
        return self

    def __exit__(self, *exception: object) -> None:
        self._stacks.pop().close()

    def sum(self, function: Callable[[Any], tuple], items: Sequence[Any]) -> tuple:
        """Add up the tuples `function(item)` in order, whichever thread ran them."""
        parts = self._map(function, items)
        return functools.reduce(lambda a, b: tuple(map(iadd, a, b)), parts)

    def _map(self, function: Callable[[Any], tuple], items: Sequence[Any]) -> Iterable:
        # Concurrent fits, as in a threaded search, share the thread budget.
        n_threads = self._budget // max(1, len(_running))
        if n_threads < 2:
            return map(function, items)
        if self._pool is None:
            self._pool = ThreadPoolExecutor(n_threads, "skspw", _prepare_worker)
            self._stacks[0].callback(self._pool.shutdown, cancel_futures=True)
        try:
            return self._pool.map(function, items)
        except RuntimeError:  # Python refuses new work once the main thread has ended.
            return map(function, items)


def _prepare_worker() -> None:
    """Apply the thread-local settings for the lifetime of a worker thread."""
    _settings.undo = prepare_thread()


_settings = threading.local()


@functools.cache
def _n_cores() -> int:
    return joblib.cpu_count()
