"""The weights that may move: the non-zero ones, and the worst KKT violators."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy import ndarray

from ..._losses import Loss
from ..._problem import Problem
from ..._problem.null_model import NullModel
from ..protocol import Solution, Task
from .grouping import Grouping
from .terms import Terms

_NEAR = 0.7
"""A zero group is a candidate for the working set if its gradient norm exceeds this
fraction of its L1 threshold, as it may soon become non-zero."""
_MAX_COPIED_SHARE = 0.2
"""The largest fraction of X's columns to copy. More takes longer than it saves."""
_MIN_VALUES_TO_COPY = 2**18
"""The smallest size of X for a copy. Below it, a pass is the minor part of a step."""
_TIE_BREAK = 1e-30
"""A tiny offset between the classes' scores when no intercept is fitted. Classes
without weights would otherwise tie exactly, on a ridge of the shared losses."""
_NEARLY_NULL = 1.01
"""The intercept-only model is tried if its objective is within this factor of the
fit's. Weights that help so little may be left over from earlier iterations."""
_NULL_SMOOTHINGS = 1e-3, 1e-5
"""The smoothings μ used in turn to find a hinge's best intercept, which is at a
kink."""


@dataclass(frozen=True)
class WorkingSet:
    """Some groups of weights. A *vector* holds them, and then the intercept."""

    grouping: Grouping
    members: ndarray
    """The sorted indices of the groups in the set."""
    problem: Problem
    """The problem that passes run on: `full`, or a copy of a few of its columns."""
    copied: ndarray | None = None
    """The columns of that copy."""

    @classmethod
    def of_support(cls, grouping: Grouping, point: ndarray) -> Self:
        """Return the set of a point's non-zero groups and those without an L1 part."""
        is_member = grouping.norms(point[:-1]) > 0
        is_member[grouping.kinkless] = True
        return cls(grouping, np.flatnonzero(is_member), grouping.problem)

    def renewed(
        self, weight_decay: float, vector: ndarray, gradient: ndarray, n_entering: int
    ) -> Self:
        """Return the set of a vector's support and about `n_entering` other weights."""
        grouping, support = self.grouping, self.members[self.are_in_use(vector)]
        others, (norms, l1, _) = grouping.candidates(
            gradient, weight_decay, _NEAR, support
        )
        if not len(others) and len(support) == len(self.members):
            return self._on_few_columns()
        if (n_weights := grouping.sizes(others).sum()) > n_entering:
            # Rank by the decrease that each would bring alone, which is scale-free.
            priorities = (norms - l1) / np.sqrt(grouping.scatters(others))
            n_groups = max(1, n_entering * len(others) // n_weights)
            others = others[np.argpartition(-priorities, n_groups - 1)[:n_groups]]
        members = np.sort(np.concatenate([support, others]))
        return replace(self, members=members)._on_few_columns()

    @property
    def full(self) -> Problem:
        return self.grouping.problem

    @cached_property
    def terms(self) -> Terms:
        """The members' penalty at a decay of 1."""
        n_weights = len(self.positions) - self.full.n_scores * self.full.fit_intercept
        return self.grouping.terms(self.members, self.positions[:n_weights])

    @property
    def n_coef(self) -> int:
        return len(self.terms)

    @cached_property
    def positions(self) -> ndarray:
        """The indices of a vector's entries in a flattened point of `full`."""
        full = self.full
        intercept = np.arange(full.n_scores * full.fit_intercept)
        return np.append(
            self.grouping.positions(self.members),
            full.rows.n_features * full.n_scores + intercept,
        )

    @cached_property
    def columns(self) -> ndarray:
        """The sorted columns of `full` that the members lie in."""
        return np.unique(self.positions[: self.n_coef] // self.full.n_scores)

    @cached_property
    def local_positions(self) -> ndarray:
        """The indices of a vector's entries in a flattened point of `problem`."""
        if self.copied is None:
            return self.positions
        features, classes = np.divmod(self.positions, self.full.n_scores)
        return self.copied.searchsorted(features) * self.full.n_scores + classes

    def are_in_use(self, vector: ndarray) -> ndarray:
        """Return a mask of the members that are non-zero or have no L1 part."""
        return (self.terms.norms(vector) > 0) | (self.terms.l1 == 0)

    def of_free_columns(self, values: ndarray) -> ndarray:
        """Gather a vector's entries for the `FreeColumns`, with 0 for fixed weights."""
        entries, places = self._free_entries
        rows = np.zeros((len(self.grouping.free.columns), self.full.n_scores))
        rows.ravel()[places] = values[entries]
        return rows

    def centered(self, vector: ndarray) -> ndarray:
        """Centre each feature's weights across the classes, as far as bounds allow.

        This leaves a shift-invariant loss unchanged, and lowers every penalty except L1
        on single weights. Weights with that penalty are not moved.
        """
        entries, terms = self._shiftable, self.terms
        if not entries.size:
            return vector
        vector, W = vector.copy(), vector[entries]
        shifts = W.mean(1)
        if terms.bounds is not None:
            lower, upper = (side[entries] for side in terms.bounds)
            shifts = shifts.clip((W - upper).max(1), (W - lower).min(1))
        vector[entries] = W - shifts[:, None]
        return terms.clip(vector)

    def intercept(self, vector: ndarray) -> ndarray:
        """Return a vector's intercept, or zeros if none is fitted."""
        full = self.full
        return vector[self.n_coef :] if full.fit_intercept else np.zeros(full.n_scores)

    def to_point(self, vector: ndarray) -> ndarray:
        """Convert a vector to a point of `full`."""
        return _spread(vector, self.positions, self.full)

    def to_local_point(self, vector: ndarray) -> ndarray:
        """Convert a vector to a point of `problem`."""
        return _spread(vector, self.local_positions, self.problem)

    def loss_and_gradient(self, loss: Loss, vector: ndarray) -> tuple[float, ndarray]:
        """Compute the loss at a vector, and its gradient in a point of `problem`."""
        problem, point = self.problem, self.to_local_point(vector)
        value, gradient = problem.loss_and_gradient(loss, point, problem.rows)
        return value, gradient

    def loss(self, loss: Loss, vector: ndarray) -> float:
        return self.problem.loss(loss, self.to_local_point(vector), self.problem.rows)

    def without_weights(
        self, loss: Loss, vector: ndarray, objective: float
    ) -> ndarray | None:
        """Return the best intercept-only vector, or None if far above `objective`."""
        full, null = self.full, NullModel(self.full.rows, self.full.n_scores)
        is_close = null.value(loss, self.intercept(vector)) <= _NEARLY_NULL * objective
        if not (is_close and self.terms.may_vanish.all()):
            return None
        intercept = vector[self.n_coef :]
        losses = map(loss.smoothed, _NULL_SMOOTHINGS) if loss.kinked else [loss]
        for each in losses if full.fit_intercept else []:
            intercept = null.best_intercept(each, intercept)
        return np.append(np.zeros(self.n_coef), intercept)

    def solution(self, task: Task, point: ndarray, dtype: np.dtype | None) -> Solution:
        """Round a vector to a model, and evaluate the task's objective for that."""
        problem, terms = self.problem, self.terms.times(task.penalty.weight_decay)
        vector = self.centered(point) if task.loss.shift_invariant else point
        coef = problem.to_coef(self.to_local_point(vector), dtype)
        weights = coef.take(self.local_positions).astype(np.float64)
        if not np.array_equal(terms.clip(weights.copy()), weights):
            # float32 has rounded a weight past its bound.
            coef = problem.to_coef(self.to_local_point(vector), weights.dtype)
            weights = vector
        if task.loss.shift_invariant:
            coef[-1] -= coef[-1].mean()
        coef += 0  # Turn -0.0 into 0.0, which a pickle need not store.
        value = problem.loss(task.loss, problem.to_point(coef), problem.rows)
        value += terms.value(weights)
        if self.copied is None:
            return Solution(coef, value)
        wide = np.zeros(
            (task.problem.rows.n_features + 1, problem.n_scores), coef.dtype
        )
        wide[np.append(self.copied, -1)] = coef
        return Solution(wide, value)

    @cached_property
    def _free_entries(self) -> tuple[ndarray, ndarray]:
        """The vector's entries in unpenalised columns, and their flat indices there."""
        columns, n = self.grouping.free.columns, self.full.n_scores
        features, classes = np.divmod(self.positions[: self.n_coef], n)
        entries = np.flatnonzero(np.isin(features, columns))
        return entries, n * columns.searchsorted(features[entries]) + classes[entries]

    @cached_property
    def _shiftable(self) -> ndarray:
        """The entries that `centered` moves, with a row for each feature."""
        groups, n = self.terms.groups, self.full.n_scores
        entries = np.flatnonzero(
            groups.spread((groups.sizes > 1) | (self.terms.l1 == 0))
        )
        features = self.positions[entries] // n
        return entries[np.bincount(features)[features] == n].reshape(-1, n)

    def _on_few_columns(self) -> Self:
        """Return a set whose passes read a copy of its columns, if there are few."""
        full, width = self.full, self.full.rows.n_features
        if full.rows.n_values < _MIN_VALUES_TO_COPY or not (
            full.is_in_memory and full.is_on_host
        ):
            return self
        columns = self.columns
        if self.copied is not None and np.isin(columns, self.copied).all():
            return self
        if not 0 < len(columns) <= _MAX_COPIED_SHARE * width:
            return replace(self, problem=full, copied=None)
        return replace(self, problem=full.with_columns(columns), copied=columns)


def _spread(vector: ndarray, positions: ndarray, problem: Problem) -> ndarray:
    point = np.zeros((problem.rows.n_features + 1, problem.n_scores))
    point[-1] = _TIE_BREAK * np.arange(problem.n_scores)
    point.ravel()[positions] = vector
    return point
