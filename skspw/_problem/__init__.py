"""The training data as the solvers see them, whatever the loss and the penalty."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .._engines import Engine
from .._losses import Loss
from .._rows.base import Rows, torch_dtype
from .gram import FullGram, LowRankGram, estimate_gram
from .moments import Moments, column_moments
from .row_basis import RowBasis
from .row_span import RowSpan
from .slopes import Slopes


@dataclass(frozen=True)
class Problem:
    """Rows, an engine, and what is worth knowing about X, computed once if at all.

    *Weights* are a NumPy matrix with a column per score: W, with a row per feature,
    and then the intercept. A *point* is a float64 tensor like that, whose last row
    holds the scores at the centre of the data. Centring leaves the optimum alone, and
    decouples the intercept from W.
    """

    rows: Rows
    engine: Engine
    n_scores: int
    fit_intercept: bool
    model_dtype: np.dtype

    @cached_property
    def moments(self) -> Moments:
        return column_moments(self.rows, self.fit_intercept)

    @cached_property
    def gram(self) -> FullGram | LowRankGram:
        return estimate_gram(self.rows, self.moments)

    @cached_property
    def row_span(self) -> RowSpan:
        return RowSpan.of(self.rows, self.moments)

    @cached_property
    def row_basis(self) -> RowBasis:
        return RowBasis(self.rows, self.moments)

    @cached_property
    def in_row_basis(self) -> "Problem":
        return replace(self, rows=self.row_basis.rows)

    @cached_property
    def center(self) -> Tensor:
        return torch.from_numpy(self.moments.center).double()

    def in_double(self) -> "Problem":
        """The same values of X, multiplied in float64."""
        return self if self.rows.dtype == np.float64 else self._double

    def subset(self, index: ndarray) -> "Problem":
        """The problem of those of its rows that `index` names. X is not copied."""
        return replace(self, rows=self.rows.subset(index))

    def loss_and_gradient(
        self, loss: Loss, point: Tensor, rows: Rows
    ) -> tuple[float, Tensor]:
        """Σ s_i loss(y_i, scores_i) over `rows`, which are some or all of its own."""
        value, gradient = rows.sum(
            self.engine.loss_and_gradient, loss, *self._for_engine(point)
        )
        gradient = gradient.double()
        if rows.is_sparse:
            gradient[:-1].addr_(self.center, gradient[-1], alpha=-1)
        return value, gradient

    def slopes(self, loss: Loss, point: Tensor) -> Slopes:
        return Slopes(self.engine, loss, *self._for_engine(point))

    def to_point(self, weights: ndarray) -> Tensor:
        point = torch.from_numpy(np.array(weights, np.float64, order="C"))
        point[-1] = (point[-1] + self.center @ point[:-1]) * self.fit_intercept
        return point

    def to_weights(self, point: Tensor, dtype: np.dtype) -> ndarray:
        # The intercept makes up for the rounding of W, which the centre magnifies.
        weights = point.to(torch_dtype(dtype), copy=True)
        weights[-1] = point[-1] - self.center @ weights[:-1].double()
        return weights.numpy()

    @cached_property
    def _double(self) -> "Problem":
        return replace(self, rows=self.rows.in_double(), engine=self.engine.in_double())

    def _for_engine(self, point: Tensor) -> tuple[Tensor, ndarray]:
        if self.rows.is_sparse:  # Centring them would fill in the zeros.
            point = point.clone()
            point[-1] -= self.center @ point[:-1]
        return point.to(torch_dtype(self.rows.dtype)), self.moments.center
