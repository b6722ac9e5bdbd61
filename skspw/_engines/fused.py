"""The engine that runs the numba kernels on the CPU."""

from typing import Any

import numpy as np
from numpy import ndarray

from .._losses import Loss
from .._rows.base import Block, read_only
from .guard import NoKernelError
from .kernel_table import loss_routine, step_for, step_routine
from .kernels.active_classes import ActiveClasses
from .kernels.csr import Csr
from .kernels.dense import Dense
from .kernels.driver import fused_pass
from .kernels.dual_driver import dual_sweep
from .kernels.vectors import VECTOR_BYTES

_BLOCK_BYTES = 2**17
"""The target size of a block. It fits in L2 cache with the weights and gradient."""


class FusedEngine:
    """Runs the kernels, or raises `NoKernelError` or `NumbaUnusableError`."""

    vector_bytes = VECTOR_BYTES

    def loss_and_gradient(
        self, block: Block, loss: Loss, coef: ndarray, center: ndarray
    ) -> tuple[float, ndarray]:
        gradient = np.zeros(coef.shape, coef.dtype)
        value = _run(block, loss, coef, center, gradient, gradient[:0])
        return value, gradient

    def loss(
        self, block: Block, loss: Loss, coef: ndarray, center: ndarray
    ) -> tuple[float]:
        return (_run(block, loss, coef, center, coef[:0], coef[:0]),)

    def score_grad(
        self, block: Block, loss: Loss, coef: ndarray, center: ndarray
    ) -> ndarray:
        score_grad = np.empty((coef.shape[1], len(block.index)), coef.dtype)
        _run(block, loss, coef, center, coef[:0], score_grad)
        return score_grad

    def has_dual_step(self, loss: Loss) -> bool:
        try:
            step_for(loss)
        except NoKernelError:
            return False
        return True

    def dual_sweep(
        self,
        block: Block,
        center: ndarray,
        loss: Loss,
        order: ndarray,
        batch_size: int,
        states: ndarray,
        coef: ndarray,
        bias_squared: float,
        residual: ndarray,
        classes: ndarray | None = None,
    ) -> None:
        """Take dual steps on the block's rows at `order`. See `kernels.dual_driver`.

        `classes`, of shape (n_rows, n_slots), restricts each row's step to its classes.
        """
        X: Any = _kernel_format(block.X, center)
        index = block.index
        if classes is not None:
            X = ActiveClasses(X, index, classes, coef, bias_squared, residual)
            n_rows, n_slots = classes.shape
            index, bias_squared = np.arange(n_rows, dtype=index.dtype), 0.0
            coef, residual = np.zeros((1, n_slots), coef.dtype), np.zeros(n_slots)
        dual_sweep(
            X,
            index,
            order,
            batch_size,
            loss_routine(loss, states.dtype),
            step_routine(loss, states.dtype),
            states,
            coef,
            bias_squared,
            residual,
        )


def _run(
    block: Block,
    loss: Loss,
    coef: ndarray,
    center: ndarray,
    gradient: ndarray,
    score_grad: ndarray,
) -> float:
    X, labels, sample_weight, index = block
    _check_n_features(coef[:-1], X)
    row_values = 2 * coef.shape[1]
    if isinstance(X, ndarray):
        if not (X.dtype == coef.dtype and X.flags.c_contiguous):
            return _run_on_copies(block, loss, coef, center, gradient, score_grad)
        row_values += X.shape[1]
    X = _kernel_format(X, center)
    block_rows = 64 if 64 * row_values * coef.itemsize <= _BLOCK_BYTES else 32
    routine = loss_routine(loss, coef.dtype)
    return fused_pass(
        X, labels, sample_weight, index, routine, coef, block_rows, gradient, score_grad
    )


def _run_on_copies(
    block: Block,
    loss: Loss,
    coef: ndarray,
    center: ndarray,
    gradient: ndarray,
    score_grad: ndarray,
) -> float:
    """Convert and process X in chunks, if it has another dtype or memory order."""
    value, start = 0.0, 0
    for rows in block.chunks(min_values=8 * coef.size):
        labels, sample_weight = block.labels[rows], block.sample_weight[rows]
        X = block.read(rows, coef.dtype)
        copy = Block(X, labels, sample_weight, np.arange(len(rows)))
        part = np.empty((len(score_grad), len(rows)), score_grad.dtype)
        value += _run(copy, loss, coef, center, gradient, part)
        if len(score_grad):
            score_grad[:, start : start + len(rows)] = part
        start += len(rows)
    return value


def _check_n_features(matrix: Any, X: Any) -> None:
    """Raise if the weights do not match X, as the kernels do not check bounds."""
    if len(matrix) != X.shape[1]:
        raise ValueError(f"X has {X.shape[1]} columns, and weights for {len(matrix)}.")


def _kernel_format(X: Any, center: ndarray) -> Dense | Csr:
    """Wrap a CSR matrix or a C-ordered array in the format that the kernels take."""
    # Arrays transferred by Dask can be unaligned, which the kernels' loads allow.
    return Dense(read_only(X), center) if isinstance(X, ndarray) else _csr(X)


def _csr(X: Any) -> Csr:
    return Csr(read_only(X.data), read_only(X.indices), read_only(X.indptr))
