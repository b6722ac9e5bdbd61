"""The engine that runs the numba kernels on the CPU."""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .._losses import Loss
from .._rows.base import Block, read_only
from .kernel_table import loss_routine
from .kernels.csr import Csr, gram_product
from .kernels.dense import Dense
from .kernels.driver import fused_pass

_BLOCK_BYTES = 2**17
"""With the weights and their gradient, a block this size stays in L2 cache."""


class FusedEngine:
    """Raises `NoKernelError` or `NumbaUnusableError` where it cannot run."""

    def loss_and_gradient(
        self, block: Block, loss: Loss, weights: Tensor, center: ndarray
    ) -> tuple[float, Tensor]:
        array = weights.numpy()
        gradient = np.zeros(array.shape, array.dtype)
        value = _run(block, loss, array, center, gradient, gradient[:0])
        return value, torch.from_numpy(gradient)

    def loss(
        self, block: Block, loss: Loss, weights: Tensor, center: ndarray
    ) -> tuple[float]:
        array = weights.numpy()
        return (_run(block, loss, array, center, array[:0], array[:0]),)

    def slopes(
        self, block: Block, loss: Loss, weights: Tensor, center: ndarray
    ) -> ndarray:
        array = weights.numpy()
        slopes = np.empty((array.shape[1], len(block.index)), array.dtype)
        _run(block, loss, array, center, array[:0], slopes)
        return slopes

    def gram_product(self, block: Block, vectors: Tensor) -> tuple[Tensor]:
        _require_one_row_a_column(vectors, block.X)
        product = np.empty(vectors.shape)
        gram_product(_csr(block.X), block.index, vectors.numpy(), product)
        return (torch.from_numpy(product),)


def _run(
    block: Block,
    loss: Loss,
    weights: ndarray,
    center: ndarray,
    gradient: ndarray,
    slopes: ndarray,
) -> float:
    X, labels, sample_weight, index = block
    _require_one_row_a_column(weights[:-1], X)
    row_values = 2 * weights.shape[1]
    if isinstance(X, ndarray):
        if not (X.dtype == weights.dtype and X.flags.c_contiguous):
            return _run_on_copies(block, loss, weights, center, gradient, slopes)
        row_values += X.shape[1]
    X = kernel_format(X, center)
    block_rows = 64 if 64 * row_values * weights.itemsize <= _BLOCK_BYTES else 32
    routine = loss_routine(loss, weights.dtype)
    return fused_pass(
        X, labels, sample_weight, index, routine, weights, block_rows, gradient, slopes
    )


def _run_on_copies(
    block: Block,
    loss: Loss,
    weights: ndarray,
    center: ndarray,
    gradient: ndarray,
    slopes: ndarray,
) -> float:
    """Stream an array of another dtype or order, such as a memmap of bytes."""
    value, start = 0.0, 0
    for rows in block.chunks(min_values=8 * weights.size):
        labels, sample_weight = block.labels[rows], block.sample_weight[rows]
        X = block.read(rows, weights.dtype)
        copy = Block(X, labels, sample_weight, np.arange(len(rows)))
        part = np.empty((len(slopes), len(rows)), slopes.dtype)
        value += _run(copy, loss, weights, center, gradient, part)
        if len(slopes):
            slopes[:, start : start + len(rows)] = part
        start += len(rows)
    return value


def _require_one_row_a_column(matrix: Any, X: Any) -> None:
    """The kernels check no bounds."""
    if len(matrix) != X.shape[1]:
        raise ValueError(f"X has {X.shape[1]} columns, and weights for {len(matrix)}.")


def kernel_format(X: Any, center: ndarray) -> Dense | Csr:
    """A CSR matrix, or an array in C order, as the kernels take it."""
    # Loads need no alignment, which arrays that Dask has moved can lack.
    return Dense(read_only(X), center) if isinstance(X, ndarray) else _csr(X)


def _csr(X: Any) -> Csr:
    return Csr(read_only(X.data), read_only(X.indices), read_only(X.indptr))
