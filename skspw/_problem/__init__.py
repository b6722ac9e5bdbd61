"""The training data as the solvers see them, whatever the loss and the penalty."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy import ndarray
from scipy import sparse
from sklearn.utils.extmath import row_norms

from .._engines import Engine, on_host
from .._losses import Loss
from .._penalties import Bounds
from .._rows.base import Block, Rows
from .._rows.memory import MemoryRows
from .._validation.X import is_memmap
from .derivatives import ScoreDerivatives
from .gram import FullGram, LowRankGram, estimate_gram
from .linalg import subtract_outer
from .statistics import ColumnStats, bulk_share, column_stats, outlier_ratio

_MAX_CANCELLATION = 1e3
"""The largest ratio of a score's terms to the resolution needed, for a float32 model.
It leaves the score four of float32's seven digits."""


@dataclass(frozen=True)
class Problem:
    """The rows, an engine, and statistics of X that are computed lazily and cached.

    A *coef* has shape (n_features + 1, n_scores): the weights W, then the intercept. A
    *point* is a float64 array of that shape whose last row holds the scores at the
    centre of the data. Centring decouples the intercept from W, and keeps the optimum.
    """

    rows: Rows
    engine: Engine
    n_scores: int
    fit_intercept: bool
    model_dtype: np.dtype

    @property
    def block(self) -> Block:
        """All the rows, for a solver that needs them in this process."""
        assert isinstance(self.rows, MemoryRows)
        return self.rows.block

    @cached_property
    def stats(self) -> ColumnStats:
        return column_stats(self.rows, self.fit_intercept)

    @cached_property
    def gram(self) -> FullGram | LowRankGram:
        return estimate_gram(self.rows, self.stats)

    @cached_property
    def outlier_ratio(self) -> float:
        return outlier_ratio(self.rows, self.stats)

    @cached_property
    def squared_norms(self) -> ndarray:
        """‖x‖² of each in-memory row, after centring if X is dense."""
        block = self.block
        if self.rows.is_sparse:
            return row_norms(block.X, squared=True)[block.index].astype(np.float64)
        centered = (block.read(rows) - self.stats.center for rows in block.chunks())
        return np.concatenate([row_norms(X, True) for X in centered], dtype=np.float64)

    @cached_property
    def bulk_share(self) -> float:
        return bulk_share(self.block, self.stats.center)

    @cached_property
    def merged(self) -> tuple["Problem", sparse.csr_array] | None:
        """The problem with merged columns and the matrix that maps W back, or None."""
        if not (
            isinstance(self.rows, MemoryRows)
            and self.rows.is_sparse
            and self.is_on_host
        ):
            return None
        if (merged := self.rows.with_merged_columns()) is None:
            return None
        return replace(self, rows=merged[0]), merged[1]

    def in_double(self) -> "Problem":
        """Return the same problem, with matrix products in float64."""
        is_double = self.rows.dtype == np.float64
        return (
            self
            if is_double and self.engine.in_double() is self.engine
            else self._double
        )

    @property
    def is_in_memory(self) -> bool:
        """Whether X is in this process's memory. A memmap is not, as it may be huge."""
        return isinstance(self.rows, MemoryRows) and not is_memmap(self.block.X)

    @property
    def is_on_host(self) -> bool:
        """Whether passes run on the CPU. A device holds only the problem's own rows."""
        return on_host(self.engine) is self.engine

    def with_columns(self, columns: ndarray) -> "Problem":
        """Return the problem on a copy of these columns. Requires `is_in_memory`."""
        assert isinstance(self.rows, MemoryRows)
        problem = replace(self, rows=self.rows.with_columns(columns))
        scatter = self.stats.scatter[columns]
        vars(problem)["stats"] = self.stats._replace(
            center=self.stats.center[columns],
            scatter=scatter,
            total_scatter=float(scatter.sum()),
        )
        vars(problem)["gram"] = self.gram.of_columns(columns)
        return problem

    def loss_and_gradient(
        self, loss: Loss, point: ndarray, rows: Rows
    ) -> tuple[float, ndarray]:
        """Compute Σ s_i loss(y_i, scores_i) and its gradient, over some or all rows."""
        value, gradient = rows.sum(
            self.engine.loss_and_gradient, loss, *self._for_engine(point)
        )
        gradient = gradient.astype(np.float64, copy=False)
        if rows.is_sparse:
            subtract_outer(gradient[:-1], self.stats.center, gradient[-1])
        return value, gradient

    def loss(self, loss: Loss, point: ndarray, rows: Rows) -> float:
        """Compute only the summed loss, which saves one matrix product."""
        return rows.sum(self.engine.loss, loss, *self._for_engine(point))[0]

    def derivatives(self, loss: Loss, point: ndarray) -> ScoreDerivatives:
        return ScoreDerivatives(self.engine, loss, *self._for_engine(point))

    def to_point(self, coef: ndarray) -> ndarray:
        point = np.array(coef, np.float64, order="C")
        point[-1] = (point[-1] + self.stats.center @ point[:-1]) * self.fit_intercept
        return point

    def to_coef(
        self,
        point: ndarray,
        dtype: np.dtype | None = None,
        bounds: Bounds | None = None,
    ) -> ndarray:
        """Convert a point to a coef, by default in X's dtype if precise enough."""
        if dtype is None:
            is_held = self.model_dtype == np.float64 or self._fits_single(point)
            dtype = self.model_dtype if is_held else np.dtype(np.float64)
        coef = bounds.rounded(point, dtype) if bounds else point.astype(dtype)
        center = self.stats.center.astype(np.float64)
        # The intercept compensates for the rounding of W, which the centre amplifies.
        coef[-1] = point[-1] - center @ coef[:-1] if self.fit_intercept else 0
        return coef

    def _fits_single(self, point: ndarray) -> bool:
        """Return whether float32 scores would be precise enough despite cancellation.

        They must resolve a margin of 1, or the spread of the scores if that is smaller.
        """
        stats, squares = self.stats, np.square(point[:-1])
        variances = (stats.scatter / stats.total_weight) @ squares
        terms = variances + np.square(stats.center, dtype=float) @ squares
        size = math.sqrt((terms + np.square(point[-1])).max())
        spread = math.sqrt(variances.max())
        return not spread or size <= _MAX_CANCELLATION * min(1.0, spread)

    @cached_property
    def _double(self) -> "Problem":
        return replace(self, rows=self.rows.in_double(), engine=self.engine.in_double())

    def _for_engine(self, point: ndarray) -> tuple[ndarray, ndarray]:
        center, is_sparse = self.stats.center, self.rows.is_sparse
        coef = point.astype(self.rows.dtype, copy=is_sparse)
        if is_sparse:  # Centring them would fill in the zeros.
            coef[-1] -= center @ coef[:-1]
        return coef, center
