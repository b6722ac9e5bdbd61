"""The engine that uses the numba kernels if possible, and otherwise torch."""

import functools
import importlib
import sys
import threading
import warnings
from contextlib import nullcontext
from typing import Any

from numpy import ndarray

from .._losses import Loss
from .._rows.base import Block
from .autograd import AutogradEngine
from .guard import NoKernelError, NumbaUnusableError, guarded

_numba_failed = threading.Lock()
"""Marks that numba has failed. It is never released, so only one thread warns."""


class AutoEngine:
    """A stateless engine, so that each process chooses between numba and torch."""

    def __init__(self) -> None:
        kernels_are_usable()  # Load numba before free memory is measured.

    def loss_and_gradient(
        self, block: Block, loss: Loss, coef: ndarray, center: ndarray
    ) -> tuple[float, ndarray]:
        return _delegate("loss_and_gradient", block, loss, coef, center)

    def loss(
        self, block: Block, loss: Loss, coef: ndarray, center: ndarray
    ) -> tuple[float]:
        return _delegate("loss", block, loss, coef, center)

    def score_grad(
        self, block: Block, loss: Loss, coef: ndarray, center: ndarray
    ) -> ndarray:
        return _delegate("score_grad", block, loss, coef, center)

    def in_double(self) -> "AutoEngine":
        return self


def kernels_are_usable() -> bool:
    """Import the kernels, and return whether numba has worked in this process."""
    if not _numba_failed.locked():
        try:
            fused_engine()
        except NumbaUnusableError as error:
            give_up_kernels(error)
    return not _numba_failed.locked()


def give_up_kernels(error: NumbaUnusableError) -> None:
    """Use torch for the rest of this process, and warn once."""
    if not _numba_failed.acquire(blocking=False):
        return
    # While it compiles on any thread, numba records all warnings, and may drop them.
    locks = sys.modules.get("numba.core.compiler_lock")
    with getattr(locks, "global_compiler_lock", nullcontext()):
        warnings.warn(
            f"numba cannot run skspw's kernels ({error}), so engine='auto' falls back "
            "to torch, which is slower. Pass engine='torch' to silence this warning.",
            RuntimeWarning,
            stacklevel=2,
        )


def _delegate(method: str, *args: Any) -> Any:
    if kernels_are_usable():
        try:
            return getattr(fused_engine(), method)(*args)
        except NoKernelError:
            pass
        except NumbaUnusableError as error:
            give_up_kernels(error)
    return getattr(AutogradEngine(), method)(*args)


@functools.cache
def fused_engine() -> Any:
    """Import numba and the kernels, or raise `NumbaUnusableError`."""
    return guarded(importlib.import_module, f"{__package__}.fused").FusedEngine()
