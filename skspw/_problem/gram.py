"""Estimates of the Gram matrix, which make the scale of the features irrelevant.

With G the centred Gram matrix and κ a typical second derivative of the loss, the
inverse of κ G + weight_decay · I is a guess at the inverse Hessian.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from .._rows.base import Rows
from .moments import Moments, gram_matrix

Preconditioner: TypeAlias = Callable[[Tensor], Tensor]

CURVATURE = 0.05
"""κ, until a fit has measured it."""
_MAX_FULL_WIDTH = 1024
"""Beyond it, building and inverting the matrix costs more than a typical fit."""
_RANK = 256
"""Of the estimate for wider data. It takes in their strong correlations."""
_RARE_COLUMN_FLOOR = 100
"""In multiples of a rare column's scatter. Text needs 40% more steps without it."""
_ROWS_PER_DIMENSION = 8
"""A sample of this size gets each eigenvalue within a factor of 2."""


@dataclass(frozen=True)
class FullGram:
    matrix: Tensor
    ridge: float
    """The share of the diagonal that is lost in rounding."""

    def inverse(self, curvature: float, weight_decay: float) -> Preconditioner:
        hessian = curvature * self.matrix
        hessian.diagonal().add_(weight_decay)
        return invert(hessian, self.ridge).matmul


@dataclass(frozen=True)
class LowRankGram:
    """diag(`diagonal`) + `factor` @ `factor`.T, where `factor` may have no columns."""

    diagonal: Tensor
    factor: Tensor

    def inverse(self, curvature: float, weight_decay: float) -> Preconditioner:
        base = reciprocal(curvature * self.diagonal + weight_decay)[:, None]
        if self.factor.shape[1] == 0:
            return base.mul
        # Woodbury's identity.
        scaled = base * self.factor
        core = self.factor.T @ scaled
        core.diagonal().add_(1 / curvature)
        root = torch.linalg.solve_triangular(
            torch.linalg.cholesky(core), scaled.T, upper=False
        )
        return lambda g: torch.addmm(base * g, root.T, root @ g, alpha=-1)


def estimate_gram(rows: Rows, moments: Moments) -> FullGram | LowRankGram:
    """The best estimate that costs no more than a few passes over the rows."""
    if has_full_gram(rows):
        return _full(rows, moments)
    if rows.is_sparse:
        return _diagonal(rows, moments)
    return _low_rank(rows, moments)


def has_full_gram(rows: Rows) -> bool:
    width = rows.n_features
    is_dense_enough = not rows.is_sparse or width**2 <= max(rows.n_values, 2**12)
    return width <= _MAX_FULL_WIDTH and is_dense_enough


def invert(hessians: Tensor, ridge: float) -> Tensor:
    """The inverses of positive semi-definite matrices, which are overwritten."""
    diagonals = hessians.diagonal(dim1=-2, dim2=-1)
    scale = reciprocal(diagonals).sqrt_()[..., None]
    # A unit diagonal makes the ridge, and so the factorisation, scale-free.
    hessians.mul_(scale).mul_(scale.mT)
    diagonals.fill_(1 + ridge)
    inverses = torch.cholesky_inverse(torch.linalg.cholesky(hessians))
    return inverses.mul_(scale).mul_(scale.mT)


def _full(rows: Rows, moments: Moments) -> FullGram:
    n_sampled = max(4096, _ROWS_PER_DIMENSION * rows.n_features)
    matrix = gram_matrix(rows, moments, n_sampled)
    varies = moments.scatter > 0  # The rest of a constant column is rounding.
    matrix *= varies & varies[:, None]
    # A sample can miss the few rows in which a column varies. To mend its ordinary
    # errors too would hide how alike two columns are.
    diagonal = matrix.diagonal()
    diagonal.copy_(diagonal.where(diagonal > moments.scatter / 2, moments.scatter))
    return FullGram(matrix, ridge=float(np.finfo(rows.dtype).eps) ** 0.67)


def _diagonal(rows: Rows, moments: Moments) -> LowRankGram:
    diagonal = moments.scatter
    used = diagonal[diagonal > 0]
    if len(used) > rows.n_rows:
        # Scaling up the rare columns would lead out of the span of the rows, where
        # nothing but the decay acts.
        floor = _RARE_COLUMN_FLOOR * len(used) / rows.n_rows * float(used.median())
        diagonal = diagonal.clamp(min=floor)
    return LowRankGram(diagonal, diagonal.new_empty(len(diagonal), 0))


def _low_rank(rows: Rows, moments: Moments) -> LowRankGram:
    """Nyström's approximation from a random sketch, with the rest on the diagonal."""
    rank = max(1, min(_RANK, rows.n_rows // 32))
    spread = moments.scatter.sqrt()[:, None]
    random = np.random.default_rng(0).standard_normal((rows.n_features, rank))
    sketch = torch.from_numpy(random).mul_(reciprocal(spread))
    product = gram_matrix(rows, moments, _ROWS_PER_DIMENSION * _RANK * 2, sketch)
    values, vectors = torch.linalg.eigh(sketch.T @ product)
    kept = values > 1e-10 * values[-1]
    factor = product @ (vectors[:, kept] / values[kept].sqrt())
    rest = moments.scatter - factor.square().sum(1)
    return LowRankGram(rest.clamp_(min=0.02 * moments.scatter), factor)


def reciprocal(values: Tensor) -> Tensor:
    """1 / values, and 0 for a constant column without decay: it keeps no weight."""
    return values.reciprocal().nan_to_num_(posinf=0.0)
