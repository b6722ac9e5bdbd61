"""Estimates of the Gram matrix, for preconditioners that undo the features' scales.

With G the centred Gram matrix and κ a typical second derivative of the loss, the
inverse of κ G + diag(decays) approximates the inverse Hessian. `curvatures` holds one κ
for all classes, or one per class. Non-diagonal estimates use only their mean.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy import ndarray

from .._rows.base import Rows
from .linalg import (
    cholesky,
    diagonals,
    invert,
    invert_lower,
    reciprocal,
    rounding_ridge,
)
from .statistics import ColumnStats, gram_matrix

Preconditioner: TypeAlias = Callable[[ndarray], ndarray]
"""Multiplies a gradient, or a stack of them, by an approximate inverse Hessian."""
Product: TypeAlias = Callable[[ndarray], ndarray]

_MAX_FULL_WIDTH = 1024
"""The most features for a full Gram matrix. A larger one costs more than most fits."""
_RANK = 256
"""The rank of the estimate for wider data, enough to capture strong correlations."""
_DOMINANT, _MAX_DOMINANT = 1000, 64
"""A column is dominant if its scatter is over 1000 times the 65th largest scatter."""
_RARE_COLUMN_FLOOR = 10
"""A lower bound on the diagonal, in multiples of a rare column's scatter. It saves a
fifth of the iterations on large text data sets."""
_ROWS_PER_DIMENSION = 8
"""The rows sampled per feature, enough to get each eigenvalue within a factor of 2."""


@dataclass(frozen=True)
class FullGram:
    matrix: ndarray
    ridge: float
    """The fraction of the diagonal that is lost in rounding."""

    is_diagonal = False

    def of_columns(self, columns: ndarray) -> "FullGram":
        return FullGram(self.dense(columns), self.ridge)

    def dense(self, columns: ndarray) -> ndarray:
        """Return the submatrix for these sorted columns."""
        is_all = len(columns) == len(self.matrix)
        return self.matrix if is_all else self.matrix[np.ix_(columns, columns)]

    def inverse(self, curvatures: ndarray, decays: ndarray) -> Preconditioner:
        hessian = curvatures.mean() * self.matrix
        diagonals(hessian)[:] += decays[:, 0]
        return partial(np.matmul, invert(hessian, self.ridge))

    def correlations(self, columns: ndarray) -> Product:
        """Return a function that multiplies by these columns' correlation matrix."""
        matrix = self.dense(columns)
        scale = np.sqrt(reciprocal(matrix.diagonal()))
        return (matrix * scale * scale[:, None]).dot


@dataclass(frozen=True)
class LowRankGram:
    """diag(`diagonal`) + `factor` @ `factor`.T, where `factor` may have no columns.

    The `dominant` columns have an exact `block` instead, and zero rows in `factor`.
    """

    diagonal: ndarray
    factor: ndarray
    dominant: ndarray
    block: FullGram

    @property
    def is_diagonal(self) -> bool:
        return self.factor.shape[1] == 0

    def of_columns(self, columns: ndarray) -> "LowRankGram":
        _, dominant, kept = np.intersect1d(columns, self.dominant, True, True)
        parts = self.diagonal[columns], self.factor[columns]
        return LowRankGram(*parts, dominant, self.block.of_columns(kept))

    def dense(self, columns: ndarray) -> ndarray:
        own = self.of_columns(columns)
        matrix = np.diag(own.diagonal) + own.factor @ own.factor.T
        matrix[np.ix_(own.dominant, own.dominant)] = own.block.matrix
        return matrix

    def inverse(self, curvatures: ndarray, decays: ndarray) -> Preconditioner:
        if self.is_diagonal:
            rates = reciprocal(np.outer(self.diagonal, curvatures) + decays)
            return self._with_block(partial(np.multiply, rates), curvatures, decays)
        # Woodbury's identity.
        curvature = curvatures.mean()
        base = reciprocal(curvature * self.diagonal[:, None] + decays)
        scaled = base * self.factor
        core = self.factor.T @ scaled
        diagonals(core)[:] += 1 / curvature
        root = invert_lower(cholesky(core, ridge=0)) @ scaled.T
        return self._with_block(
            lambda g: base * g - root.T @ (root @ g), curvatures, decays
        )

    def correlations(self, columns: ndarray) -> Product | None:
        """Return a function that multiplies by the correlations, or None if unknown."""
        own = self.of_columns(columns)
        if own.is_diagonal and len(own.dominant) < 2:
            return None
        precisions = reciprocal(own.diagonal + np.square(own.factor).sum(1))[:, None]
        factor, diagonal = (
            own.factor * np.sqrt(precisions),
            own.diagonal[:, None] * precisions,
        )
        in_block = own.block.correlations(np.arange(len(own.dominant)))

        def times(vectors: ndarray) -> ndarray:
            product = diagonal * vectors + factor @ (factor.T @ vectors)
            product[own.dominant] = in_block(vectors[own.dominant])
            return product

        return times

    def _with_block(
        self, others: Preconditioner, curvatures: ndarray, decays: ndarray
    ) -> Preconditioner:
        if not len(at := self.dominant):
            return others
        in_block = self.block.inverse(curvatures, decays[at % len(decays)])

        def solve(gradient: ndarray) -> ndarray:
            product = others(gradient)
            product[..., at, :] = in_block(gradient[..., at, :])
            return product

        return solve


def estimate_gram(rows: Rows, stats: ColumnStats) -> FullGram | LowRankGram:
    """Make the best estimate that costs no more than a few passes over the rows."""
    width = rows.n_features
    is_dense_enough = not rows.is_sparse or width**2 <= max(rows.n_values, 2**12)
    if width <= _MAX_FULL_WIDTH and is_dense_enough:
        return _full(rows, stats)
    diagonal, factor = (_diagonal if rows.is_sparse else _low_rank)(rows, stats)
    dominant = dominant_columns(stats)
    diagonal[dominant], factor[dominant] = stats.scatter[dominant], 0
    matrix = (
        gram_matrix(rows, stats, rows.n_rows, columns=dominant)
        if len(dominant)
        else np.empty((0, 0))
    )
    return LowRankGram(
        diagonal, factor, dominant, FullGram(matrix, rounding_ridge(rows.dtype))
    )


def dominant_columns(stats: ColumnStats) -> ndarray:
    """Return the few columns of much larger scale, such as raw numbers next to text."""
    scatter = stats.scatter
    if len(scatter) <= _MAX_DOMINANT:
        return np.empty(0, np.intp)
    bulk = np.partition(scatter, -_MAX_DOMINANT - 1)[-_MAX_DOMINANT - 1]
    return np.flatnonzero(scatter > _DOMINANT * bulk)


def _full(rows: Rows, stats: ColumnStats) -> FullGram:
    n_sampled = max(4096, _ROWS_PER_DIMENSION * rows.n_features)
    matrix = gram_matrix(rows, stats, n_sampled)
    scatter = stats.scatter
    varies = scatter > 0  # A constant column's entries are rounding error.
    matrix *= varies & varies[:, None]
    # A sample can miss the few rows in which a column varies. Only such large errors
    # are corrected, as correcting small ones would hide near-duplicate columns.
    diagonal = diagonals(matrix)
    np.copyto(diagonal, scatter, where=diagonal <= scatter / 2)
    return FullGram(matrix, rounding_ridge(rows.dtype))


def _diagonal(rows: Rows, stats: ColumnStats) -> tuple[ndarray, ndarray]:
    diagonal = stats.scatter.copy()
    used = diagonal[diagonal > 0]
    if len(used) > rows.n_rows:
        # Scaling up rare columns would move the weights out of the span of the rows, in
        # directions where only the penalty has curvature.
        floor = _RARE_COLUMN_FLOOR * len(used) / rows.n_rows * float(np.median(used))
        diagonal = np.maximum(diagonal, floor)
    return diagonal, np.empty((len(diagonal), 0))


def _low_rank(rows: Rows, stats: ColumnStats) -> tuple[ndarray, ndarray]:
    """Compute a Nyström approximation, and a diagonal for the remaining scatter."""
    rank = max(1, min(_RANK, rows.n_rows // 32))
    scatter = stats.scatter
    sketch = np.random.default_rng(0).standard_normal((rows.n_features, rank))
    sketch *= reciprocal(np.sqrt(scatter))[:, None]
    product = gram_matrix(rows, stats, _ROWS_PER_DIMENSION * _RANK * 2, sketch)
    values, vectors = np.linalg.eigh(sketch.T @ product)
    kept = values > 1e-10 * values[-1]
    factor = product @ (vectors[:, kept] / np.sqrt(values[kept]))
    rest = scatter - np.square(factor).sum(1)
    return np.maximum(rest, 0.02 * scatter), factor
