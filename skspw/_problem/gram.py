"""Estimates of the Gram matrix, which make the scale of the features irrelevant.

With G the centred Gram matrix and κ a typical second derivative of the loss, the
inverse of κ G + diag(decays) is a guess at the inverse Hessian. `curvatures` holds
one κ for all classes, or one for each. Only a diagonal estimate tells those apart.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy import ndarray

from .._rows.base import Rows
from .linalg import cholesky, diagonals, invert, invert_lower, reciprocal
from .statistics import ColumnStats, gram_matrix

Preconditioner: TypeAlias = Callable[[ndarray], ndarray]
"""The product of a guess at the inverse Hessian with a gradient, or with a stack."""
Product: TypeAlias = Callable[[ndarray], ndarray]

CURVATURE = 0.05
"""κ, until a fit has measured it."""
_MAX_FULL_WIDTH = 1024
"""Beyond it, building and inverting the matrix costs more than a typical fit."""
_RANK = 256
"""Of the estimate for wider data. It takes in their strong correlations."""
_RARE_COLUMN_FLOOR = 100
"""In multiples of a rare column's scatter. Large texts take a fifth fewer steps."""
_ROWS_PER_DIMENSION = 8
"""A sample of this size gets each eigenvalue within a factor of 2."""


@dataclass(frozen=True)
class FullGram:
    matrix: ndarray
    ridge: float
    """The share of the diagonal that is lost in rounding."""

    def inverse(self, curvatures: ndarray, decays: ndarray) -> Preconditioner:
        hessian = curvatures.mean() * self.matrix
        diagonals(hessian)[:] += decays[:, 0]
        return partial(np.matmul, invert(hessian, self.ridge))

    def correlations(self, columns: ndarray) -> Product | None:
        """Give the product with the correlation matrix of some columns."""
        matrix = self.matrix[np.ix_(columns, columns)]
        scale = np.sqrt(reciprocal(matrix.diagonal()))
        return (matrix * scale * scale[:, None]).dot


@dataclass(frozen=True)
class LowRankGram:
    """diag(`diagonal`) + `factor` @ `factor`.T, where `factor` may have no columns."""

    diagonal: ndarray
    factor: ndarray

    def inverse(self, curvatures: ndarray, decays: ndarray) -> Preconditioner:
        if self.factor.shape[1] == 0:
            rates = reciprocal(np.outer(self.diagonal, curvatures) + decays)
            return lambda g: rates * g
        # Woodbury's identity.
        curvature = curvatures.mean()
        base = reciprocal(curvature * self.diagonal[:, None] + decays)
        scaled = base * self.factor
        core = self.factor.T @ scaled
        diagonals(core)[:] += 1 / curvature
        root = invert_lower(cholesky(core, ridge=0)) @ scaled.T
        return lambda g: base * g - root.T @ (root @ g)

    def correlations(self, columns: ndarray) -> Product | None:
        """Give the product with some columns' correlations, or None if unknown."""
        if self.factor.shape[1] == 0:
            return None
        factor, own = self.factor[columns], self.diagonal[columns, None]
        variances = own + np.square(factor).sum(1, keepdims=True)
        precisions = reciprocal(variances)
        factor, own = factor * np.sqrt(precisions), own * precisions
        return lambda v: own * v + factor @ (factor.T @ v)


def estimate_gram(rows: Rows, stats: ColumnStats) -> FullGram | LowRankGram:
    """Make the best estimate that costs no more than a few passes over the rows."""
    if has_full_gram(rows):
        return _full(rows, stats)
    if is_diagonal(rows):
        return _diagonal(rows, stats)
    return _low_rank(rows, stats)


def has_full_gram(rows: Rows) -> bool:
    width = rows.n_features
    is_dense_enough = not rows.is_sparse or width**2 <= max(rows.n_values, 2**12)
    return width <= _MAX_FULL_WIDTH and is_dense_enough


def is_diagonal(rows: Rows) -> bool:
    """Say whether the estimate is diagonal, so that each class can have its own κ."""
    return rows.is_sparse and not has_full_gram(rows)


def _full(rows: Rows, stats: ColumnStats) -> FullGram:
    n_sampled = max(4096, _ROWS_PER_DIMENSION * rows.n_features)
    matrix = gram_matrix(rows, stats, n_sampled)
    scatter = stats.scatter
    varies = scatter > 0  # The rest of a constant column is rounding.
    matrix *= varies & varies[:, None]
    # A sample can miss the few rows in which a column varies. To mend its ordinary
    # errors too would hide how alike two columns are.
    diagonal = diagonals(matrix)
    np.copyto(diagonal, scatter, where=diagonal <= scatter / 2)
    return FullGram(matrix, ridge=float(np.finfo(rows.dtype).eps) ** 0.67)


def _diagonal(rows: Rows, stats: ColumnStats) -> LowRankGram:
    diagonal = stats.scatter
    used = diagonal[diagonal > 0]
    if len(used) > rows.n_rows:
        # Scaling up the rare columns would lead out of the span of the rows, where
        # nothing but the decay acts.
        floor = _RARE_COLUMN_FLOOR * len(used) / rows.n_rows * float(np.median(used))
        diagonal = np.maximum(diagonal, floor)
    return LowRankGram(diagonal, np.empty((len(diagonal), 0)))


def _low_rank(rows: Rows, stats: ColumnStats) -> LowRankGram:
    """Make Nyström's approximation from a sketch, with the rest on the diagonal."""
    rank = max(1, min(_RANK, rows.n_rows // 32))
    scatter = stats.scatter
    sketch = np.random.default_rng(0).standard_normal((rows.n_features, rank))
    sketch *= reciprocal(np.sqrt(scatter))[:, None]
    product = gram_matrix(rows, stats, _ROWS_PER_DIMENSION * _RANK * 2, sketch)
    values, vectors = np.linalg.eigh(sketch.T @ product)
    kept = values > 1e-10 * values[-1]
    factor = product @ (vectors[:, kept] / np.sqrt(values[kept]))
    rest = scatter - np.square(factor).sum(1)
    return LowRankGram(np.maximum(rest, 0.02 * scatter), factor)
