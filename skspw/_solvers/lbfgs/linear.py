"""The objective in the weights of a linear model."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..._problem.gram import CURVATURE, FullGram, LowRankGram, invert
from ..._problem.slopes import Slopes
from ..._rows.base import torch_dtype
from .hessians import class_hessians
from .objective import Objective

_MAX_HESSIAN_ENTRIES = 2**20
_RESCALING_COST = 20
_REACH = 0.7
"""A row is near if it has a loss once all scores are shrunk by this factor."""


@dataclass(frozen=True)
class LinearObjective(Objective):
    """A point holds W, with a row per feature."""

    gram: FullGram | LowRankGram
    inverse_gram: Callable[[Tensor], Tensor]
    curvature: float = CURVATURE
    inverse_hessians: Tensor | None = None

    def __call__(self, point: Tensor) -> tuple[float, Tensor]:
        value, gradient = self.rows.sum(
            self.engine.loss_and_gradient, self.loss, *self._for_engine(point)
        )
        gradient, weights = gradient.double(), point[:-1]
        if self.rows.is_sparse:
            gradient[:-1].addr_(self._center, gradient[-1], alpha=-1)
        gradient[:-1].add_(weights, alpha=self.weight_decay)
        flat = weights.view(-1)
        return value + self.weight_decay / 2 * float(flat @ flat), gradient

    def precondition(self, gradient: Tensor) -> Tensor:
        if self.inverse_hessians is None:
            rate = self.fit_intercept / (self.curvature * self.moments.total_weight)
            return torch.cat([self.inverse_gram(gradient[:-1]), rate * gradient[-1:]])
        by_class = gradient.T.contiguous()[:, None]
        product = torch.bmm(by_class, self.inverse_hessians.mT)[:, 0].T.contiguous()
        if self.loss.shift_invariant:
            # The blocks would move all classes together, which only the decay resists.
            product -= product.mean(1, keepdim=True)
        return product

    def origin(self, n_scores: int) -> Tensor:
        return self._center.new_zeros(self.rows.n_features + 1, n_scores)

    def to_point(self, weights: ndarray) -> Tensor:
        """The inverse of `to_weights`, as a start."""
        point = torch.from_numpy(np.array(weights, np.float64, order="C"))
        point[-1] = (point[-1] + self._center @ point[:-1]) * self.fit_intercept
        if self.loss.shift_invariant:
            point -= point.mean(1, keepdim=True)
        return point

    def to_weights(self, point: Tensor, dtype: np.dtype) -> ndarray:
        # The intercept makes up for the rounding of W, which the centre magnifies.
        weights = point.to(torch_dtype(dtype), copy=True)
        weights[-1] = point[-1] - self._center @ weights[:-1].double()
        return weights.numpy()

    def with_decay(self, weight_decay: float) -> Self:
        inverse = self.gram.inverse(self.curvature, weight_decay)
        return replace(self, weight_decay=weight_decay, inverse_gram=inverse)

    def steepest_slope(self, point: Tensor) -> float:
        return self._slopes(point).steepest(self.rows)

    def adaptation_cost(self, n_scores: int) -> float:
        width = self.rows.n_features
        if self._has_room_for_hessians(n_scores):
            return 4 + width**2 / max(self.rows.n_rows, 1000)
        return _RESCALING_COST

    def adapted(self, point: Tensor) -> Self:
        slopes = self._slopes(point)
        if self._has_room_for_hessians(point.shape[1]):
            assert isinstance(self.gram, FullGram)
            hessians = class_hessians(self, slopes, self.gram)
            return replace(self, inverse_hessians=invert(hessians, self.gram.ridge))
        curvature = slopes.total_curvature(self.rows) / self.moments.total_weight
        if not 0 < curvature < self.curvature / 4:
            return self
        return replace(self, curvature=curvature).with_decay(self.weight_decay)

    def near(self, point: Tensor) -> Self:
        return replace(self, rows=self._slopes(_REACH * point).nonzero(self.rows))

    def _has_room_for_hessians(self, n_scores: int) -> bool:
        n_entries = n_scores * (self.rows.n_features + 1) ** 2
        return isinstance(self.gram, FullGram) and n_entries <= _MAX_HESSIAN_ENTRIES

    @functools.cached_property
    def _center(self) -> Tensor:
        return torch.from_numpy(self.moments.center).double()

    def _slopes(self, point: Tensor) -> Slopes:
        return Slopes(self.engine, self.loss, *self._for_engine(point))

    def _for_engine(self, point: Tensor) -> tuple[Tensor, ndarray]:
        if self.rows.is_sparse:  # Centring them would fill in the zeros.
            point = point.clone()
            point[-1] -= self._center @ point[:-1]
        return point.to(torch_dtype(self.rows.dtype)), self.moments.center
