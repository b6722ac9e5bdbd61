"""What L-BFGS may ask of an objective."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy import ndarray
from torch import Tensor

from ..._engines import Engine
from ..._losses import Loss
from ..._problem.moments import Moments
from ..._rows.base import Rows


@dataclass(frozen=True)
class Objective(ABC):
    """Σ s_i loss(y_i, scores_i) + weight_decay / 2 · ‖W‖², as a function of a point.

    A point is a float64 matrix with a column per score. Its last row holds the
    scores at the centre of the data: centring leaves the optimum alone, and
    decouples the intercept from W.
    """

    rows: Rows
    engine: Engine
    loss: Loss
    weight_decay: float
    fit_intercept: bool
    moments: Moments

    @abstractmethod
    def __call__(self, point: Tensor) -> tuple[float, Tensor]:
        """The value and the gradient."""

    @abstractmethod
    def precondition(self, gradient: Tensor) -> Tensor:
        """The product of a guess at the inverse Hessian with the gradient."""

    @abstractmethod
    def steepest_slope(self, point: Tensor) -> float:
        """The largest derivative of any row's unweighted loss in any of its scores."""

    @abstractmethod
    def origin(self, n_scores: int) -> Tensor:
        """The point at which all weights are zero."""

    @abstractmethod
    def to_weights(self, point: Tensor, dtype: np.dtype) -> ndarray:
        """W with a row per feature, and then the intercept."""

    @property
    def negligible(self) -> float:
        """A value as good as zero, which separable data approach without decay."""
        return (1e-16 if self.weight_decay else 1e-6) * self.moments.typical_weight

    def with_loss(self, loss: Loss) -> Self:
        return replace(self, loss=loss)

    def with_decay(self, weight_decay: float) -> Self:
        return replace(self, weight_decay=weight_decay)

    def adaptation_cost(self, n_scores: int) -> float:
        """About how many evaluations `adapted` costs."""
        return np.inf

    def adapted(self, point: Tensor) -> Self:
        """The same function, preconditioned for the neighbourhood of `point`.

        It is `self` if there is little to gain.
        """
        return self

    def near(self, point: Tensor) -> Self:
        """A cheaper lower bound, which is exact in the neighbourhood of `point`."""
        return self
