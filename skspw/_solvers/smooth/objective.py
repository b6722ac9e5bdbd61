"""The function that L-BFGS and Newton's method minimise."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy import ndarray
from sklearn.utils.extmath import row_norms

from ..._losses import Loss
from ..._penalties import L2
from ..._problem import Problem
from ..._problem.derivatives import ScoreDerivatives
from ..._problem.gram import Preconditioner
from ..._problem.linalg import reciprocal
from ..._rows.base import Rows
from ..costs import pass_cost
from ..line_search import dot
from ..protocol import Solution, Task

_LEAST_DECAY = 1e-9
"""Times a feature's variance and the value. Shifts get no less curvature, as H must
keep digits for the loss too. A weaker penalty is about that share of the value."""


@dataclass(frozen=True)
class Objective:
    """Σ s_i loss(y_i, scores_i) + penalty(W), as a function of a point."""

    problem: Problem
    loss: Loss
    penalty: L2
    rows: Rows
    """The problem's rows, or those that shrinking has kept."""

    def __call__(self, point: ndarray) -> tuple[float, ndarray]:
        """Compute the value and the gradient."""
        value, gradient = self.problem.loss_and_gradient(self.loss, point, self.rows)
        if self.has_shifts:  # They would follow the rounding in this mean.
            gradient -= gradient.mean(1, keepdims=True)
        self.penalty.add_gradient(point[:-1], gradient[:-1])
        return value + self.penalty_at(point), gradient

    def value(self, point: ndarray) -> float:
        value = self.problem.loss(self.loss, point, self.rows)
        return value + self.penalty_at(point)

    @property
    def weight_decay(self) -> float:
        return self.penalty.weight_decay

    @property
    def pass_cost(self) -> float:
        return pass_cost(self.rows, self.problem.n_scores)

    def gram_preconditioner(self, curvatures: ndarray) -> Preconditioner:
        """Invert the Hessian of a loss with these constant second derivatives.

        There is one for each score, or one for all.
        """
        problem = self.problem
        inverse = problem.gram.inverse(curvatures, self.penalty.decays)
        rates = problem.fit_intercept / (curvatures * problem.stats.total_weight)

        def precondition(gradient: ndarray) -> ndarray:
            in_W, in_b = gradient[..., :-1, :], gradient[..., -1:, :]
            product = np.concatenate([inverse(in_W), rates * in_b], axis=-2)
            if self.loss.shift_invariant and len(curvatures) > 1:
                product -= product.mean(-1, keepdims=True)
            return product

        return precondition

    @property
    def has_shifts(self) -> bool:
        """Whether bounds may shift a feature's weights alike, unseen by the loss."""
        return self.loss.shift_invariant and not self.penalty.is_smooth

    def with_shifts(self, precondition: Preconditioner, value: float) -> Preconditioner:
        """Extend an H₀ for weights that add up to 0 to shifts, which the decay resists.

        `value` is that of the point at which H₀ was made.
        """
        bounds, stats = self.penalty.rules.bounds, self.problem.stats
        if not (bounds and self.has_shifts):
            return precondition
        least = _LEAST_DECAY * value / stats.total_weight * stats.scatter[:, None]
        rates = reciprocal(np.maximum(self.penalty.decays, least))
        rates = np.vstack([rates * bounds.are_finite.any(1, keepdims=True), 0])
        shares = np.full((self.shape[1], 1), 1 / self.shape[1])

        def with_shifts(gradient: ndarray) -> ndarray:
            means = gradient @ shares
            return precondition(gradient - means) + rates * means

        return with_shifts

    def clipped(self, point: ndarray) -> ndarray:
        """Move a point into the bounds, if there are any."""
        bounds = self.penalty.rules.bounds
        return bounds.clip_coef(point) if bounds else point

    def squared_norm(
        self, gradient: ndarray, preconditioned: ndarray, curvatures: ndarray
    ) -> float:
        """Compute Σ ‖∇F_j‖² / factor_j over W. The product with H₀ may save work."""
        if self.penalty.factors is None:
            return dot(gradient[:-1], gradient[:-1])
        return self.penalty.over_factors(row_norms(gradient[:-1], squared=True))

    def penalty_at(self, point: ndarray) -> float:
        return self.penalty.value(point[:-1])

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of a point."""
        return self.rows.n_features + 1, self.problem.n_scores

    def origin(self) -> ndarray:
        """Give the point at which all weights are as near zero as they may be."""
        return self.clipped(np.zeros(self.shape))

    def to_point(self, coef: ndarray) -> ndarray:
        """Turn a coef into a point to start from."""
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
        problem, coef = self._in_all_features(), self.to_coef(point, dtype)
        rounded = problem.to_point(coef)
        value = problem.loss(task.loss, rounded, problem.rows)
        return Solution(coef, value + task.penalty.value(rounded[:-1]))

    def derivatives(self, point: ndarray) -> ScoreDerivatives:
        return self.problem.derivatives(self.loss, point)

    def max_slope(self, point: ndarray) -> float:
        """Find the largest derivative of any row's unweighted loss in any score."""
        derivatives, rows = self._derivatives_on(point)
        return derivatives.max_slope(rows)

    def class_curvatures(self, point: ndarray) -> ndarray:
        """Guess the mean second derivative of the rows' losses in each score."""
        derivatives, rows = self._derivatives_on(point)
        return derivatives.class_curvatures(rows) / self.problem.stats.total_weight

    def shrunk(self, point: ndarray, factor: float) -> Self:
        """Keep only the rows that have a loss at `factor` times the point.

        The result is a cheaper lower bound, which is exact near the point.
        """
        return replace(self, rows=self.derivatives(factor * point).nonzero(self.rows))

    def _derivatives_on(self, point: ndarray) -> tuple[ScoreDerivatives, Rows]:
        return self.derivatives(point), self.rows

    def _in_all_features(self) -> Problem:
        return self.problem


@dataclass(frozen=True)
class BasisObjective(Objective):
    """The objective of `original`, with X written in a basis of its rows."""

    original: Problem

    @classmethod
    def of(cls, original: Problem, loss: Loss, penalty: L2) -> Self:
        problem = original.in_row_basis
        return cls(problem, loss, penalty, problem.rows, original)

    def to_point(self, coef: ndarray) -> ndarray:
        return super().to_point(self.original.row_basis.reduce(coef))

    def to_coef(self, point: ndarray, dtype: np.dtype | None) -> ndarray:
        reduced = super().to_coef(point, np.dtype(np.float64))
        coef = self.original.row_basis.expand(reduced)
        return self.original.to_coef(self.original.to_point(coef), dtype)

    def _in_all_features(self) -> Problem:
        return self.original
