"""Proximal steps on a working set, whatever the model of the loss."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..._losses import Loss
from ..._penalties import ElasticNet
from ..._problem import Problem
from ..lbfgs.line_search import parabola_minimum
from .working_set import WorkingSet, choose_groups

_DECREASE = 1e-4
_MAX_TRIALS = 30
_ROUNDING = 1e-15
"""A smaller share of the value cannot be seen to be gained."""


class Probe(NamedTuple):
    vector: ndarray
    value: float
    """Of loss and penalty."""
    loss: float
    gradient: ndarray
    """Of the loss alone."""


class Descent(ABC):
    """Takes steps, and tells the stopping rule what it needs to know."""

    loss: Loss
    penalty: ElasticNet
    current: Probe
    working_set: WorkingSet

    def __init__(self, problem: Problem, start: ndarray, by_feature: bool) -> None:
        self.problem, self.n_steps, self.is_stuck = problem, 0, False
        self._group_size = problem.n_scores if by_feature else 1
        # Such a column does nothing that the intercept cannot do for free.
        self._constant = np.flatnonzero(problem.moments.scatter.numpy() == 0)
        self._start: ndarray | None = start.copy()
        self._start[self._constant] = 0
        self._whole_gradient: ndarray | None = None

    @property
    def point(self) -> ndarray:
        if self._start is not None:
            return self._start
        return self.working_set.to_point(self.current.vector)

    @property
    def value(self) -> float:
        return self.current.value

    def begin(self, loss: Loss, penalty: ElasticNet, point: ndarray) -> None:
        """Turn to another objective, at `point`."""
        problem = self.problem
        self.loss, self.penalty, self.is_stuck = loss, penalty, False
        value, gradient = problem.loss_and_gradient(loss, point, problem.rows)
        self._whole_gradient = gradient.numpy()
        self._whole_gradient[self._constant] = 0
        self._work_on(point, value)

    def regroup(self) -> None:
        """Choose the working set anew."""
        self.whole_gradient()
        self._work_on(self.point, self.current.loss)

    def whole_gradient(self) -> ndarray:
        """Of the loss, in all the weights."""
        if self._whole_gradient is None:
            problem = self.problem
            _, gradient = problem.loss_and_gradient(self.loss, self.point, problem.rows)
            self._whole_gradient = gradient.numpy()
        self._whole_gradient[self._constant] = 0
        return self._whole_gradient

    def floor(self, *, whole: bool, lowering: float = 0.0) -> float:
        """A lower bound on the objective, from the loss's tangent plane.

        It is for the `whole` problem, or for the working set. The plane may be lowered.
        """
        vector, _, loss, gradient = self.current
        n = self.working_set.n_weights
        height = loss - lowering - gradient[:n] @ vector[:n]
        # The intercept has no penalty to hold it. Its optimum is taken to be no further
        # away than its own size, and one margin.
        height -= np.abs(gradient[n:]) @ (1 + np.abs(vector[n:]))
        if whole:
            return self.penalty.floor(height, self.whole_gradient()[:-1])
        return self.penalty.floor(height, self.working_set.groups(gradient))

    @abstractmethod
    def step(self) -> None: ...

    @abstractmethod
    def likely_gain(self) -> float:
        """A guess at how far the value is above the minimum of the working set."""

    def greatest_gain(self) -> float:
        """A bound on that for the whole problem, if there is any beside the floor."""
        return math.inf

    @abstractmethod
    def is_due_to_regroup(self) -> bool: ...

    @abstractmethod
    def _room(self, n_in_use: int) -> int:
        """For how many groups that are not in use."""

    def _work_on(self, point: ndarray, loss: float) -> None:
        problem, gradient = self.problem, self.whole_gradient()
        room = self._room(int(np.count_nonzero(self.penalty.norms(point[:-1]))))
        groups = choose_groups(problem, self.penalty, point, gradient, room)
        last = None if self._start is not None else self.working_set
        self.working_set = WorkingSet.of(problem, groups, self._group_size, last)
        self._start, positions = None, self.working_set.positions
        self.current = self._probe(
            point.take(positions), loss, gradient.take(positions)
        )

    def _probe(self, vector: ndarray, loss: float, gradient: ndarray) -> Probe:
        penalty = self.penalty.value(self.working_set.groups(vector))
        return Probe(vector, loss + penalty, loss, gradient)

    def _move_towards(self, target: ndarray) -> float:
        """Backtrack until the value falls. Returns the share of the way, or 0."""
        working_set, start = self.working_set, self.current
        direction = target - start.vector
        slope = self._probe(target, start.loss, start.gradient).value - start.value
        slope += start.gradient @ direction
        # No loss is negative, which bounds the step of a quadratic model.
        length = min(1.0, 4 * start.value / -slope) if slope < 0 else 0.0
        for _ in range(_MAX_TRIALS):
            if not -length * slope > _ROUNDING * start.value:
                break
            vector = target if length == 1 else start.vector + length * direction
            loss, gradient = working_set.loss_and_gradient(self.loss, vector)
            trial = self._probe(
                vector, loss, gradient.take(working_set.local_positions)
            )
            rise = trial.value - start.value
            if rise < _DECREASE * length * slope and np.isfinite(trial.gradient).all():
                self.current = trial
                self._whole_gradient = gradient if working_set.copied is None else None
                return length
            length *= parabola_minimum(length * slope, rise)
        return 0.0
