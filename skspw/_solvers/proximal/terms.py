"""The penalty on a flat vector of weights, in which each group is contiguous."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from ..._penalties import Bounds
from ..._problem.linalg import reciprocal

_MAX_ROOT_STEPS, _ROOT_ACCURACY = 30, 1e-10
"""The step limit and relative tolerance of `_prox_by_newton`. It needs a few steps, or
only one if a group's step lengths are equal."""


class Evaluation(NamedTuple):
    """A vector, with the objective and the gradient there."""

    vector: ndarray
    value: float
    """The loss plus the penalty."""
    loss: float
    gradient: ndarray
    """The gradient of the loss alone, in the entries of the vector."""


class Segments:
    """Splits the first axis of an array into consecutive, non-empty parts."""

    def __init__(self, sizes: ndarray) -> None:
        self.sizes, self.total = sizes, int(sizes.sum())
        self.are_single = self.total == len(sizes)

    @cached_property
    def starts(self) -> ndarray:
        return np.cumsum(self.sizes) - self.sizes

    def sums(self, values: ndarray) -> ndarray:
        return values if self.are_single else np.add.reduceat(values, self.starts)

    def norms(self, values: ndarray) -> ndarray:
        return abs(values) if self.are_single else np.sqrt(self.sums(values * values))

    def spread(self, by_part: ndarray) -> ndarray:
        """Repeat each part's value for all of its entries."""
        return by_part if self.are_single else by_part.repeat(self.sizes, 0)


@dataclass(frozen=True)
class Terms:
    """Σ_g l1_g ‖w_g‖ + l2_g / 2 · ‖w_g‖², within any `bounds`.

    The methods take a vector that starts with these weights, and ignore the rest.
    """

    groups: Segments
    l1: ndarray
    l2: ndarray
    bounds: Bounds | None
    has_closed_prox: bool
    """Whether the prox has a closed form: each group lies in one feature, and so has
    one step length, and any bounds only constrain signs."""

    def __len__(self) -> int:
        return self.groups.total

    def times(self, factor: float) -> Self:
        return replace(self, l1=factor * self.l1, l2=factor * self.l2)

    @cached_property
    def may_vanish(self) -> ndarray:
        """A mask of the groups whose bounds allow them to be zero."""
        if self.bounds is None:
            return np.ones(len(self.l1), bool)
        return self.groups.norms(1.0 * self.bounds.exclude_zero) == 0

    @cached_property
    def is_penalised(self) -> ndarray:
        """A mask of the weights that have any penalty."""
        return self.groups.spread(self.l1 + self.l2 > 0)

    def norms(self, vector: ndarray) -> ndarray:
        return self.groups.norms(vector[: len(self)])

    def value(self, vector: ndarray) -> float:
        norms = self.norms(vector)
        return float(self.l1 @ norms + (self.l2 * norms) @ norms / 2)

    def gradient(self, vector: ndarray) -> ndarray:
        """Compute the penalty's gradient, with zero for a group that is zero."""
        rates = self.l1 * reciprocal(self.norms(vector)) + self.l2
        return self.groups.spread(rates) * vector[: len(self)]

    def clip(self, vector: ndarray) -> ndarray:
        """Clip the weights of a vector to their bounds in place, and return it."""
        if self.bounds is not None:
            vector[: len(self)] = self.bounds.clip(vector[: len(self)])
        return vector

    def are_held(self, vector: ndarray, gradient: ndarray) -> ndarray:
        """Return a mask of the weights at a bound that the gradient pushes against."""
        if self.bounds is None:
            return np.zeros(len(self), bool)
        (lower, upper), weights = self.bounds, vector[: len(self)]
        slopes = gradient[: len(self)] + self.gradient(vector)
        return (weights <= lower) & (slopes >= 0) | (weights >= upper) & (slopes <= 0)

    def unresisted(self, vector: ndarray, gradient: ndarray) -> ndarray:
        """Return the loss's gradient in the weights, plus the bounds' multipliers.

        Within the bounds, the loss still lies above the tangent with this gradient. So
        a lower bound that is computed from it can ignore the bounds.
        """
        own = gradient[: len(self)]
        if self.bounds is None:
            return own
        return np.where(self.are_held(vector, gradient), -self.gradient(vector), own)

    def prox(self, weights: ndarray, steps: ndarray) -> ndarray:
        """Return the v that minimises value(v) + Σ (v_i - weights_i)² / (2 steps_i)."""
        groups = self.groups
        if groups.are_single:
            kept = np.maximum(abs(weights) - self.l1 * steps, 0) / (1 + self.l2 * steps)
            return self.clip(np.copysign(kept, weights))
        if self.bounds is not None:
            lower, upper = self.bounds
            is_barred = (lower == 0) & (weights < 0) | (upper == 0) & (weights > 0)
            weights = np.where(is_barred, 0, weights)
        if not self.has_closed_prox:
            return self._prox_by_newton(weights, steps)
        norms, steps = groups.norms(weights), steps[groups.starts]
        kept = np.maximum(norms - self.l1 * steps, 0) / (1 + self.l2 * steps)
        return weights * groups.spread(np.divide(kept, norms, kept, where=kept > 0))

    def _prox_by_newton(self, weights: ndarray, steps: ndarray) -> ndarray:
        """Solve r = ‖v(r)‖ for each group, where v(r) is the prox if its norm is r.

        As in Moré and Sorensen's (1983) trust-region step, r / ‖v(r)‖ is nearly linear.
        """
        groups = self.groups
        vanishes = self.may_vanish & (groups.norms(weights / steps) <= self.l1)
        weights = weights * groups.spread(~vanishes)
        a, b = 1 + steps * groups.spread(self.l2), steps * groups.spread(self.l1)
        radii = groups.norms(self.clip(weights / a))
        is_zero = radii == 0
        radii += is_zero
        for _ in range(_MAX_ROOT_STEPS):
            scales = 1 / (a + b / groups.spread(radii))
            wanted = scales * weights
            allowed = self.clip(wanted.copy())
            norms = groups.norms(allowed) + is_zero
            if (abs(radii - norms) <= _ROOT_ACCURACY * radii).all():
                break
            rates = groups.sums(allowed**2 * np.where(allowed == wanted, a * scales, 1))
            moves = (radii - norms) * norms**2 * reciprocal(rates)
            radii = np.maximum(radii - moves, radii / 100)
        return allowed
