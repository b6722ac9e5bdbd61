"""The weights that may move: those in use, and those that are nearest to it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy import ndarray

from ..._losses import Loss
from ..._penalties import ElasticNet
from ..._problem import Problem
from ..._problem.columns import can_copy_columns

_NEAR = 0.7
"""A group whose gradient has this share of what it takes to enter may soon do so."""
_MAX_COPIED_SHARE = 0.5
"""Of the columns. A copy of more takes longer than the shorter passes make up for."""


def choose_groups(
    problem: Problem, penalty: ElasticNet, point: ndarray, gradient: ndarray, room: int
) -> ndarray:
    """The groups in use and up to `room` others, in order."""
    pulls, in_use = penalty.norms(gradient[:-1]), penalty.norms(point[:-1]) > 0
    others = np.flatnonzero((pulls > _NEAR * penalty.l1) & ~in_use)
    if len(others) > room:
        # By what each would gain alone, so that the scale of a column does not count.
        scatter = problem.moments.scatter.numpy()
        features = others // (len(pulls) // len(scatter))
        promise = (pulls[others] - penalty.l1) / np.sqrt(scatter[features])
        others = others[np.argpartition(-promise, room)[:room]]
    in_use[others] = True
    return np.flatnonzero(in_use)


@dataclass(frozen=True)
class WorkingSet:
    """A *vector* holds the weights, group by group, and then the intercept."""

    whole: Problem
    positions: ndarray
    """Of a vector's entries in a flattened point of `whole`."""
    shape: tuple[int, int]
    """The number of groups, and their size."""
    problem: Problem
    """`whole`, or a copy of a few of its columns."""
    copied: ndarray | None
    """Those columns."""

    @classmethod
    def of(
        cls, whole: Problem, groups: ndarray, size: int, last: Self | None = None
    ) -> Self:
        """It keeps the columns that the `last` one copied, if they still serve."""
        n_scores, width = whole.n_scores, whole.rows.n_features
        weights = (size * groups[:, None] + np.arange(size)).ravel()
        intercept = width * n_scores + np.arange(n_scores * whole.fit_intercept)
        known = whole, np.concatenate([weights, intercept]), (len(groups), size)
        columns = np.unique(weights // n_scores)
        if last and last.copied is not None and np.isin(columns, last.copied).all():
            return cls(*known, last.problem, last.copied)
        is_few = 0 < len(columns) <= _MAX_COPIED_SHARE * width
        if is_few and can_copy_columns(whole.rows) and _pass_is_dear(whole):
            return cls(*known, whole.narrowed(columns), columns)
        return cls(*known, whole, None)

    @property
    def n_weights(self) -> int:
        return self.shape[0] * self.shape[1]

    @cached_property
    def local_positions(self) -> ndarray:
        """As `positions`, in a point of `problem`."""
        if self.copied is None:
            return self.positions
        features, classes = np.divmod(self.positions, self.whole.n_scores)
        return self.copied.searchsorted(features) * self.whole.n_scores + classes

    def groups(self, vector: ndarray) -> ndarray:
        """A view with a row for each."""
        return vector[: self.n_weights].reshape(self.shape)

    def to_point(self, vector: ndarray) -> ndarray:
        """Of `whole`."""
        return _spread(vector, self.positions, self.whole)

    def to_local_point(self, vector: ndarray) -> ndarray:
        """Of `problem`."""
        return _spread(vector, self.local_positions, self.problem)

    def loss_and_gradient(self, loss: Loss, vector: ndarray) -> tuple[float, ndarray]:
        """The gradient is in all of a point of `problem`."""
        problem, point = self.problem, self.to_local_point(vector)
        value, gradient = problem.loss_and_gradient(loss, point, problem.rows)
        return value, gradient.numpy()

    def loss(self, loss: Loss, vector: ndarray) -> float:
        return self.problem.loss(loss, self.to_local_point(vector), self.problem.rows)


def _pass_is_dear(problem: Problem) -> bool:
    return problem.rows.n_values > 2**18


def _spread(vector: ndarray, positions: ndarray, problem: Problem) -> ndarray:
    point = np.zeros((problem.rows.n_features + 1, problem.n_scores))
    point.ravel()[positions] = vector
    return point
