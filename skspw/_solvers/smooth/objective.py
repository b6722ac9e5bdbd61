"""The function that L-BFGS and Newton's method minimise."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..._losses import Loss
from ..._penalties import Penalty
from ..._problem import Problem
from ..._problem.gram import Preconditioner
from ..._problem.linalg import reciprocal
from ..._rows.base import Rows
from ..curvature.ladder import pass_cost
from ..protocol import Solution, Task

_MIN_SHIFT_DECAY = 1e-9
"""The minimum curvature of a shift, in multiples of the feature's variance times the
objective. With less, H would lose the digits of the loss's curvature. A weaker penalty
is only about this fraction of the objective."""


@dataclass(frozen=True)
class Objective:
    """Σ s_i loss(y_i, scores_i) + penalty(W), as a function of a point."""

    problem: Problem
    loss: Loss
    penalty: Penalty
    rows: Rows
    """The problem's rows, or those that shrinking has kept."""

    def __call__(self, point: ndarray) -> tuple[float, ndarray]:
        """Compute the value and the gradient."""
        value, gradient = self.problem.loss_and_gradient(self.loss, point, self.rows)
        if self.has_shifts:  # This mean is rounding error, which would drive shifts.
            gradient -= gradient.mean(1, keepdims=True)
        self.penalty.add_gradient(point[:-1], gradient[:-1])
        return value + self.penalty.value(point[:-1]), gradient

    def value(self, point: ndarray) -> float:
        value = self.problem.loss(self.loss, point, self.rows)
        return value + self.penalty.value(point[:-1])

    @property
    def pass_cost(self) -> float:
        return pass_cost(self.rows, self.problem.n_scores)

    @property
    def has_shifts(self) -> bool:
        """Whether bounds may cause *shifts*, to which the loss is invariant.

        A shift adds the same amount to a feature's weights for all the classes.
        """
        return self.loss.shift_invariant and not self.penalty.is_smooth

    def with_shifts(self, precondition: Preconditioner, value: float) -> Preconditioner:
        """Extend an H₀ for zero-sum weights to shifts, using the penalty's curvature.

        `value` is the objective at the point where H₀ was built.
        """
        bounds, stats = self.penalty.rules.bounds, self.problem.stats
        if not (bounds and self.has_shifts):
            return precondition
        least = _MIN_SHIFT_DECAY * value / stats.total_weight * stats.scatter[:, None]
        rates = reciprocal(np.maximum(self.penalty.decays, least))
        rates = np.vstack([rates * bounds.are_finite.any(1, keepdims=True), 0])
        averaging = np.full((self.shape[1], 1), 1 / self.shape[1])

        def with_shifts(gradient: ndarray) -> ndarray:
            means = gradient @ averaging
            return precondition(gradient - means) + rates * means

        return with_shifts

    def clipped(self, point: ndarray) -> ndarray:
        """Project a point onto the bounds, if there are any."""
        bounds = self.penalty.rules.bounds
        return bounds.clip_coef(point) if bounds else point

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of a point."""
        return self.rows.n_features + 1, self.problem.n_scores

    def origin(self) -> ndarray:
        """Return the point whose weights are as close to zero as the bounds allow."""
        return self.clipped(np.zeros(self.shape))

    def to_point(self, coef: ndarray) -> ndarray:
        """Convert a coef to a starting point."""
        point = self.problem.to_point(coef)
        if self.loss.shift_invariant:
            bounds, means = self.penalty.rules.bounds, point.mean(1, keepdims=True)
            if bounds:
                means[:-1][bounds.are_finite.any(1)] = 0
            point -= means
        return self.clipped(point)

    def to_coef(self, point: ndarray, dtype: np.dtype | None) -> ndarray:
        return self.problem.to_coef(point, dtype, self.penalty.rules.bounds)

    def solution(self, task: Task, point: ndarray, dtype: np.dtype | None) -> Solution:
        """Round a point to a model, and evaluate the task's objective for that."""
        problem, coef = self.problem, self.to_coef(point, dtype)
        rounded = problem.to_point(coef)
        value = problem.loss(task.loss, rounded, problem.rows)
        return Solution(coef, value + task.penalty.value(rounded[:-1]))
