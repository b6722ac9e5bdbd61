"""Penalties on the weights W, which have a row per feature and no intercept."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray


class Bounds(NamedTuple):
    """Lower and upper bounds on some weights, as arrays with the weights' shape."""

    lower: ndarray
    upper: ndarray

    @property
    def exclude_zero(self) -> ndarray:
        return (self.lower > 0) | (self.upper < 0)

    @property
    def are_finite(self) -> ndarray:
        """Whether each weight has a finite bound on at least one side."""
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    @property
    def are_signs(self) -> bool:
        """Whether the bounds constrain only signs, that is, each is 0 or infinite."""
        return all(((side == 0) | np.isinf(side)).all() for side in self)

    def clip(self, weights: ndarray) -> ndarray:
        return np.minimum(np.maximum(weights, self.lower), self.upper)

    def clip_coef(self, coef: ndarray) -> ndarray:
        """Clip the weights of an array whose last row is the intercept."""
        return np.vstack([self.clip(coef[:-1]), coef[-1]])

    def rounded(self, coef: ndarray, dtype: np.dtype) -> ndarray:
        """Clip `coef`, and cast it to `dtype` unless rounding would violate a bound."""
        clipped = self.clip_coef(coef)
        rounded = clipped.astype(dtype)
        is_held = np.array_equal(self.clip(rounded[:-1]), rounded[:-1])
        return rounded if is_held else clipped


class FeatureRules(NamedTuple):
    """The features' penalty factors, bounds and groups. None means the default."""

    factors: ndarray | None = None
    bounds: Bounds | None = None
    groups: ndarray | None = None
    """The index of each feature's group."""
    group_sizes: ndarray | None = None
    """The size of each feature's group, counted before any columns are dropped."""

    def pinning(self, is_pinned: ndarray, n_scores: int) -> Bounds:
        """Return the bounds, with the marked features fixed as near 0 as allowed."""
        zeros = np.zeros((len(is_pinned), n_scores))
        bounds = self.bounds or Bounds(zeros - np.inf, zeros + np.inf)
        nearest = bounds.clip(zeros)
        return Bounds(*(np.where(is_pinned[:, None], nearest, side) for side in bounds))

    def of_columns(self, columns: ndarray) -> Self:
        factors, bounds, *groups = self
        return type(self)(
            None if factors is None else factors[columns],
            bounds and Bounds(bounds.lower[columns], bounds.upper[columns]),
            *(None if each is None else each[columns] for each in groups),
        )


@dataclass(frozen=True)
class Penalty:
    """An elastic-net penalty, with optional bounds on the weights.

    Its value is Σ_g factor_g (l2 / 2 · ‖W_g‖² + l1 · √size_g ‖W_g‖). A *group* g is a
    set of weights that become zero together: a single weight, or if `by_feature`, the
    rows of `size_g` features (Yuan and Lin, 2006). By default it is the ridge penalty,
    weight_decay / 2 · ‖W‖².
    """

    weight_decay: float
    rules: FeatureRules = field(default_factory=FeatureRules)
    l1_ratio: float = 0.0
    by_feature: bool = False

    @property
    def l1(self) -> float:
        return self.weight_decay * self.l1_ratio

    @property
    def l2(self) -> float:
        return self.weight_decay * (1 - self.l1_ratio)

    @property
    def is_smooth(self) -> bool:
        """Whether the penalty has a gradient everywhere."""
        return not self.l1_ratio and self.rules.bounds is None

    @cached_property
    def decays(self) -> ndarray:
        """The L2 strength of each feature, or a single one for all, as a column."""
        factors = np.ones(1) if self.factors is None else self.factors
        return self.l2 * factors[:, None]

    @property
    def factors(self) -> ndarray | None:
        return self.rules.factors

    def at(self, weight_decay: float) -> Self:
        """Return the same penalty with another `weight_decay`."""
        return replace(self, weight_decay=weight_decay)

    def forced_weights(self) -> ndarray | None:
        """Return the feasible weights nearest to zero, or None if zero is feasible."""
        bounds = self.rules.bounds
        return (
            bounds.clip(np.zeros(1)) if bounds and bounds.exclude_zero.any() else None
        )

    def are_free(self, n_features: int) -> ndarray:
        """Return a mask of the *free* features, which are those without a penalty."""
        factors = np.ones(n_features) if self.factors is None else self.factors
        return self.weight_decay * factors == 0

    def over_factors(self, values: ndarray) -> float:
        """Return the sum of value / factor over the features with a non-zero factor."""
        if self.factors is None:
            return float(values.sum())
        return float((values[self.factors > 0] / self.factors[self.factors > 0]).sum())

    def value(self, W: ndarray) -> float:
        if self.factors is None:
            squares = float(np.vdot(W, W))
        else:
            squares = float(self.factors @ np.einsum("ij,ij->i", W, W))
        return self.l2 / 2 * squares + (self.l1 and self.l1 * self._norms(W))

    def add_gradient(self, W: ndarray, gradient: ndarray) -> None:
        """Add the gradient of the L2 part to `gradient`, in place."""
        gradient += (self.l2 if self.factors is None else self.decays) * W

    def _norms(self, W: ndarray) -> float:
        norms = np.abs(W if self.factors is None else self.factors[:, None] * W)
        if self.by_feature:
            squares, rules = np.einsum("ij,ij->i", norms, norms), self.rules
            if rules.groups is not None:
                squares = np.bincount(rules.groups, rules.group_sizes * squares)
            norms = np.sqrt(squares)
        return float(norms.sum())


def make_penalty(
    weight_decay: float, l1_ratio: float, group_lasso: bool, rules: FeatureRules
) -> Penalty:
    """Return the penalty defined by the estimator parameters of the same names."""
    if weight_decay * l1_ratio:
        return Penalty(weight_decay, rules, float(l1_ratio), group_lasso)
    return Penalty(weight_decay, FeatureRules(rules.factors, rules.bounds))
