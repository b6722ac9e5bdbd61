"""Check that a device computes the same gradient as the CPU before a fit uses it."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy import ndarray
from scipy.linalg import norm
from sklearn.utils.extmath import row_norms

from ..._losses import Loss
from ..._rows.base import Block
from ..autograd import AutogradEngine, centered_rows

_N_ROWS = 64
"""The number of rows compared: cheap next to a pass, and enough to expose a bug."""
_TOLERANCE = 0.01
"""The largest relative error: far above rounding, and below a faulty kernel's."""
_FLOOR = 1e-3
"""The smallest denominator of a relative error, as a fraction of the summed terms.

Terms can cancel to zero in one order of summation, and leave rounding error in another.
"""
_N_POINTS = 3
"""The number of points tried, as rounding may move a row across a kink at any one."""


def require_cpus_gradient(
    device: torch.device,
    on_device: Callable[[Block, Loss, ndarray, ndarray], tuple[float, ndarray]],
    block: Block,
    loss: Loss,
    like: ndarray,
    center: ndarray,
) -> None:
    """Raise if the device's gradient on a sample of the block differs from the CPU's.

    The weights are random, because the zeros that start a fit would hide wrong
    products.
    """
    sample = block.take(block.index[:: math.ceil(len(block.index) / _N_ROWS)])
    X = centered_rows(sample, sample.index, center, np.dtype(np.float64))
    norm_of_row, generator = row_norms(X).max() or 1.0, np.random.default_rng(0)
    # Near scores of 1, a row's loss and its derivative are of the order of its weight.
    floor = _FLOOR * sample.sample_weight[sample.index].sum()
    floors = floor, floor * norm_of_row, floor
    for _ in range(_N_POINTS):
        coef = generator.standard_normal(like.shape)
        coef[:-1] /= norm_of_row  # The losses are curved at scores near 1.
        args = sample, loss, coef.astype(like.dtype), center
        expected = AutogradEngine().loss_and_gradient(*args)
        error = _error(on_device(*args), expected, floors)
        if error <= _TOLERANCE:
            return
    raise ValueError(
        f"device='{device}' computes wrong results with torch {torch.__version__}: on "
        f"{len(sample.index)} rows of X, its loss or gradient differs from the CPU's "
        f"by {error:.0%}. Use device='cpu', or another version of torch or the driver."
    )


def _error(
    found: tuple[float, ndarray],
    expected: tuple[float, ndarray],
    floors: tuple[float, ...],
) -> float:
    """Return the largest relative error of the value and the gradient's two parts."""
    errors = [0.0]
    parts = zip(_parts(*found), _parts(*expected), floors, strict=True)
    for part, exact, floor in parts:
        # If the CPU overflows too, the data are the cause, and the solver reports it.
        if np.isfinite(exact).all() and (part != exact).any():
            errors.append(np.divide(_norm(part - exact), max(_norm(exact), floor)))
    return float(np.max(errors))


def _parts(value: float, gradient: ndarray) -> tuple[ndarray, ...]:
    array = gradient.astype(np.float64)
    return np.array([value]), array[:-1], array[-1]


def _norm(array: ndarray) -> float:
    """Compute the Euclidean norm. Unlike NumPy's, SciPy's avoids overflow."""
    return norm(array.ravel(), check_finite=False)
