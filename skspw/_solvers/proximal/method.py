"""What the proximal methods share: the working set, the line search and the result."""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
from numpy import ndarray

from ..._losses import Loss
from ..._penalties import ElasticNet
from ..._problem import Problem
from ..._problem.null_model import NullModel
from ..continuation import Stage, hard_margin_decay
from ..driver import Method, Snapshot
from ..line_search import armijo_search
from ..protocol import Solution, Task, best_of
from .grouping import Grouping, Pulls
from .path import path_state
from .terms import Terms
from .working_set import WorkingSet

M = TypeVar("M", bound="ProximalMethod")

_TIE_BREAK = 1e-3
"""Classes of one size without weights tie exactly. That is a ridge of the shared
losses, on which the gradient is zero."""
_NEARLY_NULL = 1.01
"""Weights that lower the objective by less may be left over from the way."""
_NULL_SMOOTHINGS = 1e-3, 1e-5
"""The best intercept lies on a hinge's kink, and must beat those weights."""


class Evaluation(NamedTuple):
    """A vector, with what is known of the objective there."""

    vector: ndarray
    value: float
    """The loss plus the penalty."""
    loss: float
    gradient: ndarray
    """The gradient of the loss alone, in the entries of the vector."""


class ProximalMethod(Method):
    """Steps on a working set. A subclass supplies B, and solves the subproblem."""

    current: Evaluation
    terms: Terms

    def __init__(
        self,
        task: Task,
        problem: Problem,
        loss: Loss,
        penalty: ElasticNet,
        start: ndarray,
    ) -> None:
        self.task, self.problem, self.loss, self.penalty = task, problem, loss, penalty
        self.n_steps, self.is_stuck, self.has_raised_decay = 0, False, False
        grouping = Grouping(problem, penalty)
        start = grouping.allowed(start)
        self.working_set = WorkingSet.of_support(grouping, start)
        self.terms = self.working_set.terms.times(penalty.weight_decay)
        """The penalty on the working set."""
        self._evaluate(start.take(self.working_set.positions))

    @property
    def point(self) -> ndarray:
        return self.working_set.to_point(self.current.vector)

    @property
    def value(self) -> float:
        return self.current.value

    @property
    def n_in_use(self) -> int:
        """How many weights are not zero, or have no L1 part to keep them so."""
        is_in_use = self.working_set.are_in_use(self.current.vector)
        return int(self.terms.groups.sizes @ is_in_use)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.working_set, self.current.vector)

    def begin(self, stage: Stage) -> None:
        if not self.has_raised_decay:
            self.penalty = self.penalty.at(stage.weight_decay)
        if stage.loss != self.loss:
            self.loss = stage.loss
            vector = self.current.vector.copy()
            if not stage.loss.convex:
                intercept = vector[self.working_set.n_coef :]
                intercept += _TIE_BREAK * np.linspace(0, 1, len(intercept))
            self._evaluate(vector)
        self._renew_working_set()
        self.is_stuck = False

    def after_failed_check(self) -> None:
        self._renew_working_set()

    def in_double(self, kind: type[M]) -> M:
        """Give a method of this kind that goes on from the present point in float64."""
        double = self.problem.in_double()
        point = double.to_point(self.problem.to_coef(self.point, np.dtype(np.float64)))
        following = kind(self.task, double, self.loss, self.penalty, point)
        following.has_raised_decay = self.has_raised_decay
        return following

    def final_solution(self, dtype: np.dtype | None) -> Solution:
        """Give the present model, or the one without weights if that is no worse."""
        task, working_set, vector = self.task, self.working_set, self.current.vector
        problem, loss, n = task.problem, task.loss, working_set.n_coef
        state = path_state(task, working_set, vector) | self._state()
        solution = working_set.solution(task, vector, dtype)
        null = NullModel(problem.rows, problem.n_scores)
        if self.terms.may_vanish.all() and (
            null.value(loss, working_set.intercept(vector))
            <= _NEARLY_NULL * solution.objective
        ):
            vector = np.append(np.zeros(n), vector[n:])
            losses = map(loss.smoothed, _NULL_SMOOTHINGS) if loss.kinked else [loss]
            for each in losses if problem.fit_intercept else []:
                vector[n:] = null.best_intercept(each, vector[n:])
            solution = best_of([working_set.solution(task, vector, dtype), solution])
        return replace(solution, state=state)

    def adjust_decay(self, stage: Stage) -> bool:
        """Move a hinge to its `hard_margin_decay`, and say whether that is a change."""
        problem, last = self.working_set.problem, self.penalty.weight_decay
        point = self.working_set.to_local_point(self.current.vector)
        decay = hard_margin_decay(
            last,
            stage.weight_decay,
            self.value / problem.stats.total_weight,
            lambda: problem.derivatives(self.loss, point).max_slope(problem.rows),
        )
        if decay != last:
            self.penalty = self.penalty.at(decay)
            self.has_raised_decay = decay > stage.weight_decay
            self.begin(stage)
        return decay != last

    def full_gradient(self) -> ndarray:
        """Give the gradient of the loss in all the weights, which may take a pass."""
        if self._full_gradient is None:
            self._evaluate(self.current.vector)
        assert self._full_gradient is not None
        return self._full_gradient

    def violators(self) -> Pulls:
        """Give the groups outside the working set whose gradient would let them in."""
        working_set, decay = self.working_set, self.penalty.weight_decay
        at = self.full_gradient(), decay, 1.0, working_set.members
        return working_set.grouping.candidates(*at)[1]

    @abstractmethod
    def likely_suboptimality(self) -> float:
        """Guess how far the value is above the stage's minimum."""

    def suboptimality(self) -> float:
        """Bound how far the value is above the working set's minimum, if B can."""
        return math.inf

    @abstractmethod
    def is_due_for_renewal(self) -> bool:
        """Say whether the working set should be renewed after this step."""

    @abstractmethod
    def _n_entering(self) -> int:
        """Give the number of zero weights that the working set has room for."""

    def _state(self) -> dict[str, ndarray]:
        """Give what would help the fit at the next decay of a path."""
        return {}

    def _renew_working_set(self) -> None:
        last, gradient, point = self.working_set, self.full_gradient(), self.point
        decay, vector = self.penalty.weight_decay, self.current.vector
        self.working_set = last.renewed(decay, vector, gradient, self._n_entering())
        self.terms = self.working_set.terms.times(decay)
        at = self.working_set.positions
        self.current = self._with_penalty(
            point.take(at), self.current.loss, gradient.take(at)
        )
        # New weights may open a way down.
        self.is_stuck = self.is_stuck and bool(np.isin(at, last.positions).all())

    def _evaluate(self, vector: ndarray) -> None:
        problem, point = self.problem, self.working_set.to_point(vector)
        loss, gradient = problem.loss_and_gradient(self.loss, point, problem.rows)
        self._full_gradient: ndarray | None = gradient
        own = gradient.take(self.working_set.positions)
        self.current = self._with_penalty(vector, loss, own)

    def _with_penalty(
        self, vector: ndarray, loss: float, gradient: ndarray
    ) -> Evaluation:
        return Evaluation(vector, loss + self.terms.value(vector), loss, gradient)

    def _move_towards(self, target: ndarray) -> float:
        """Search the line to `target`, and give the share of the way gone, or 0."""
        working_set, start = self.working_set, self.current
        direction = target - start.vector
        slope = (
            self._with_penalty(target, start.loss, start.gradient).value - start.value
        )
        slope += start.gradient @ direction

        def try_length(length: float) -> tuple[tuple[Evaluation, ndarray], float]:
            vector = target if length == 1 else start.vector + length * direction
            self.terms.clip(vector)  # Against rounding.
            loss, gradient = working_set.loss_and_gradient(self.loss, vector)
            own = gradient.take(working_set.local_positions)
            trial = self._with_penalty(vector, loss, own)
            return (trial, gradient), trial.value if np.isfinite(
                own
            ).all() else math.inf

        found = armijo_search(try_length, start.value, slope)
        if found is None:
            return 0.0
        (self.current, gradient), length = found
        self._full_gradient = gradient if working_set.copied is None else None
        return length
