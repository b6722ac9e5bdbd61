"""The groups of a problem's weights: their positions, and when they leave zero."""

from functools import cached_property

import numpy as np
from numpy import ndarray

from ..._penalties import Bounds, Penalty
from ..._problem import Problem
from ..._problem.whitening import FreeColumns
from .terms import Segments, Terms


class Grouping:
    """Indexes the groups, and holds their penalties at a decay of 1."""

    def __init__(self, problem: Problem, penalty: Penalty) -> None:
        self.problem, self._penalty, rules = problem, penalty, penalty.rules
        self.free = FreeColumns(problem, penalty.are_free(problem.rows.n_features))
        self._is_constant, width = problem.stats.scatter == 0, problem.rows.n_features
        self._order, sizes = np.arange(width), np.ones(width, np.intp)
        """The features, sorted by group."""
        if rules.groups is not None:
            self._order = np.argsort(rules.groups, kind="stable")
            sizes = np.unique(rules.groups, return_counts=True)[1]
        self._features = Segments(sizes)
        self._per_segment = 1 if penalty.by_feature else problem.n_scores
        """How many groups fraction the same features."""

        firsts = self._order[self._features.starts]
        factors = np.ones(width) if rules.factors is None else rules.factors
        factors = factors[firsts] * (penalty.weight_decay > 0)
        roots = 1 if rules.group_sizes is None else np.sqrt(rules.group_sizes[firsts])
        self._l1 = penalty.l1_ratio * roots * factors
        self._l2 = (1 - penalty.l1_ratio) * factors
        self._scatter = self._features.sums(problem.stats.scatter[self._order]) / sizes

    @cached_property
    def bounds(self) -> Bounds | None:
        """The penalty's bounds, with any constant column of a group fixed near 0."""
        rules = self._penalty.rules
        if self._is_constant.any() and (rules.bounds or rules.groups is not None):
            return rules.pinning(self._is_constant, self.problem.n_scores)
        return rules.bounds

    @cached_property
    def kinkless(self) -> ndarray:
        """The groups that can move, and have no L1 part to hold them at zero."""
        is_kinkless = ((self._l1 == 0) & (self._scatter > 0)).repeat(self._per_segment)
        if self.bounds is not None:
            is_kinkless &= self.norms(1.0 * (self.bounds.lower < self.bounds.upper)) > 0
        return np.flatnonzero(is_kinkless)

    def allowed(self, point: ndarray) -> ndarray:
        """Project a point onto the bounds, with constant columns' weights nearest 0."""
        W = np.where(self._is_constant[:, None], 0, point[:-1])
        return np.vstack([self.bounds.clip(W) if self.bounds else W, point[-1]])

    def norms(self, W: ndarray) -> ndarray:
        if not self._penalty.by_feature:
            return np.abs(W).ravel()
        return np.sqrt(self._features.sums(np.einsum("ij,ij->i", W, W)[self._order]))

    def candidates(
        self, gradient: ndarray, weight_decay: float, fraction: float, besides: ndarray
    ) -> tuple[ndarray, ndarray]:
        """Find the zero groups whose gradient norm exceeds `fraction` times their l1.

        `gradient` is the loss's gradient, shaped like a point. The groups in `besides`
        are skipped. Return the indices of the groups found, and an array of shape (3,
        n_found) with their gradient norms, l1 and l2.
        """
        G = gradient[:-1]
        if self.bounds is not None:
            lower, upper = self.bounds
            G = np.where((lower >= 0) & (G > 0) | (upper <= 0) & (G < 0), 0, G)
        norms = self.norms(G)
        norms[besides] = 0
        limits = np.where(self._scatter > 0, fraction * weight_decay * self._l1, np.inf)
        found = np.flatnonzero(norms.reshape(len(limits), -1) > limits[:, None])
        at = found // self._per_segment
        l1, l2 = weight_decay * self._l1[at], weight_decay * self._l2[at]
        return found, np.array([norms[found], l1, l2])

    def entry_decay(self, gradient: ndarray) -> float:
        """Return the decay below which the first group with an L1 part leaves zero."""
        norms, l1, _ = self.candidates(gradient, 1.0, 0.0, np.empty(0, np.intp))[1]
        return float((norms[l1 > 0] / l1[l1 > 0]).max(initial=0))

    def scatters(self, groups: ndarray) -> ndarray:
        """Return the mean scatter of the columns of each of these groups."""
        return self._scatter[groups // self._per_segment]

    def sizes(self, groups: ndarray) -> ndarray:
        """Count the weights in each of these groups."""
        n_features = self._features.sizes[groups // self._per_segment]
        return n_features * (self.problem.n_scores // self._per_segment)

    def positions(self, groups: ndarray) -> ndarray:
        """Return the indices of these groups' weights in a flattened W."""
        if not self._penalty.by_feature:
            return groups
        is_chosen = np.zeros(len(self._l1), bool)
        is_chosen[groups] = True
        features, n = (
            self._order[self._features.spread(is_chosen)],
            self.problem.n_scores,
        )
        return (n * features[:, None] + np.arange(n)).ravel()

    def terms(self, groups: ndarray, positions: ndarray) -> Terms:
        """Return the penalty of sorted groups, whose weights are at `positions`."""
        at, bounds = groups // self._per_segment, self.bounds
        bounds = bounds and Bounds(*(side.take(positions) for side in bounds))
        is_simple = self._features.are_single and (not bounds or bounds.are_signs)
        segments = Segments(self.sizes(groups))
        return Terms(segments, self._l1[at], self._l2[at], bounds, is_simple)
