"""Which kernel computes which loss."""

import dataclasses
import functools
from typing import Any

from .._losses import Loss, Margin, margins, multiclass
from .errors import NoKernelError
from .kernels import margins as margin_kernels
from .kernels import multiclass as multiclass_kernels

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
"""A subclass does not inherit a kernel, as it may compute something else."""


def kernel_for(loss: Loss | Margin) -> Any:
    """The kernel of `loss`, holding the values of its fields."""
    kernel = KERNELS.get(type(loss))
    if kernel is None:
        raise NoKernelError(f"{type(loss).__name__} has no kernel.")
    values = [getattr(loss, name) for name in _shared_fields(type(loss), kernel)]
    return kernel(
        *[kernel_for(v) if isinstance(v, Margin) else float(v) for v in values]
    )


@functools.cache
def _shared_fields(loss: type, kernel: Any) -> tuple[str, ...]:
    names = {field.name for field in dataclasses.fields(loss)}
    if names != set(kernel._fields):
        raise TypeError(
            f"{kernel.__name__} must have the fields of {loss.__name__}, "
            f"{sorted(names)}; it has {sorted(kernel._fields)}."
        )
    return kernel._fields
