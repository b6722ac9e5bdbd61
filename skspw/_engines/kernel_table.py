"""The mapping from each loss to its kernel and its dual step."""

import dataclasses
import functools
from functools import lru_cache
from typing import Any

import numpy as np

from .._losses import Loss, Margin, margins, multiclass
from .guard import NoKernelError
from .kernels import dual_steps, leader_steps
from .kernels import margins as margin_kernels
from .kernels import multiclass as multiclass_kernels
from .kernels.routines import Routine

_MAX_ROUTINES = 256
"""The number of cached routines. Each level of smoothing has its own, and looking one
up without the cache takes longer than a pass over a small data set."""
_HINGE_STRICTNESS, _SMOOTH_STRICTNESS = 10.0, 0.3
"""The `strictness` of `leader_steps`, for hinges and for smooth losses. An error in the
leader's score enters a hinge loss once for every class on the margin. A smooth loss
only grows by its square, and the per-class steps are inexact anyway."""

KERNELS: dict[type, type] = {
    margins.Logistic: margin_kernels.LogisticKernel,
    margins.GeneralizedLogistic: margin_kernels.GeneralizedLogisticKernel,
    margins.Hinge: margin_kernels.HingeKernel,
    margins.SquaredHinge: margin_kernels.SquaredHingeKernel,
    margins.Exponential: margin_kernels.ExponentialKernel,
    margins.Squared: margin_kernels.SquaredKernel,
    multiclass.OneVsAll: multiclass_kernels.OneVsAllKernel,
    multiclass.AgainstEach: multiclass_kernels.AgainstEachKernel,
    multiclass.AgainstRival: multiclass_kernels.AgainstRivalKernel,
    multiclass.SharedPiecewise: multiclass_kernels.SharedPiecewiseKernel,
}
"""The kernel of each loss. Subclasses do not inherit it, as they may differ."""


def loss_routine(loss: Loss, dtype: np.dtype) -> Routine:
    if type(loss) not in KERNELS:  # Such a loss need not be hashable.
        raise NoKernelError(f"{type(loss).__name__} has no kernel.")
    return _loss_routine(loss, dtype)


@lru_cache(64)
def _loss_routine(loss: Loss, dtype: np.dtype) -> Routine:
    kernel, bind = kernel_for(loss), multiclass_kernels.differentiate_block
    return _bound(bind, kernel, kernel.margin, dtype)


def step_routine(loss: Loss, dtype: np.dtype) -> Routine:
    step = step_for(loss)
    return _bound(dual_steps.step_block, step, step.margin, dtype)


def kernel_for(loss: Loss | Margin) -> Any:
    """Create the kernel of `loss`, with the same parameter values."""
    kernel = KERNELS.get(type(loss))
    if kernel is None:
        raise NoKernelError(f"{type(loss).__name__} has no kernel.")
    values = [getattr(loss, name) for name in _shared_fields(type(loss), kernel)]
    return kernel(
        *[kernel_for(v) if isinstance(v, Margin) else float(v) for v in values]
    )


def step_for(loss: Loss) -> Any:
    """Make the dual step of `loss`, which must not be smoothed."""
    margin = kernel_for(loss).margin
    strictness = _HINGE_STRICTNESS if loss.margin.kinked else _SMOOTH_STRICTNESS
    match loss:
        case multiclass.SharedPiecewise(share=1, temperature=0):
            return leader_steps.SharedPiecewiseStep(margin, strictness)
        case multiclass.SharedPiecewise() if loss.share:
            pass
        case multiclass.AgainstRival(temperature=0):
            return dual_steps.TopRivalStep(margin)
        case multiclass.AgainstRival(temperature=1):
            return dual_steps.SoftRivalStep(margin)
        case multiclass.AgainstEach():
            return leader_steps.AgainstEachStep(margin, strictness)
        case multiclass.OneVsAll():
            return dual_steps.OneVsAllStep(margin)
    raise NoKernelError(f"{loss} has no dual step.")


@functools.lru_cache(_MAX_ROUTINES, typed=True)
def _bound(bind: Any, kernel: Any, margin: Any, dtype: np.dtype) -> Routine:
    """Compile a routine, or return it from the cache.

    `margin` is only part of the cache key: tuples of different types can compare equal.
    """
    return bind(kernel, dtype)


@functools.cache
def _shared_fields(loss: type, kernel: Any) -> tuple[str, ...]:
    names = {field.name for field in dataclasses.fields(loss)}
    if names != set(kernel._fields):
        raise TypeError(
            f"{kernel.__name__} must have the fields of {loss.__name__}, "
            f"{sorted(names)}; it has {sorted(kernel._fields)}."
        )
    return kernel._fields
