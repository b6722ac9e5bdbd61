"""The objective in the span of the rows, for sparse data with far more columns.

By the representer theorem the optimal W is XᵀA, for an A of shape (n_rows, n_scores).
Working with A takes the steps that L-BFGS would take in W, on far shorter vectors.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy import ndarray

from ..._problem import Problem
from ..._problem.derivatives import ScoreDerivatives
from ..._problem.linalg import subtract_outer
from ..._rows.base import Rows
from ..._rows.memory import MemoryRows
from ..line_search import dot
from ..protocol import Solution, Task
from .objective import Objective, Preconditioner

_MIN_WIDTH_RATIO = 4
"""A point here has two rows a sample, and Xᵀ has to be made."""
_MIN_EFFECTIVE_COLUMNS = 100
"""Columns cannot be rescaled here, so no few of them may dominate. Beside a few raw
numbers, text takes four times the steps."""
_SPREAD = 10
"""The eigenvalues of X Xᵀ that slow L-BFGS are about so many times their mean."""


def suits_row_span(problem: Problem) -> bool:
    """Say whether the span of the rows is the cheaper place to work."""
    rows = problem.rows
    if not (isinstance(rows, MemoryRows) and rows.is_sparse):
        return False
    parts = problem.stats.scatter / problem.stats.scatter.sum()
    is_even = float(np.square(parts).sum()) < 1 / _MIN_EFFECTIVE_COLUMNS
    return is_even and rows.n_features >= _MIN_WIDTH_RATIO * rows.n_rows


@dataclass(frozen=True)
class SpanObjective(Objective):
    """A point holds A, and then the centred scores Z = X XᵀA.

    The gradient in W is XᵀR, and its product with a step Xᵀ dA is R · dZ. So R in
    the place of Z, with zeros in the place of A, acts as the gradient of a point.
    """

    def __call__(self, point: ndarray) -> tuple[float, ndarray]:
        n = self.rows.n_rows
        value, score_grad = self._loss_and_score_grad(point)
        gradient = np.zeros_like(point)
        gradient[n:] = score_grad
        self.penalty.add_gradient(point[:n], gradient[n:-1])
        return value + self.penalty_at(point), gradient

    def value(self, point: ndarray) -> float:
        return self._loss_and_score_grad(point)[0] + self.penalty_at(point)

    def gram_preconditioner(self, curvatures: ndarray) -> Preconditioner:
        problem, span, n = self.problem, self.problem.row_span, self.rows.n_rows
        rates = self._rates(curvatures)
        in_b = problem.fit_intercept / (curvatures * problem.stats.total_weight)
        is_tied = self.loss.shift_invariant and len(rates) > 1

        def precondition(gradient: ndarray) -> ndarray:
            product = np.empty_like(gradient)
            a, z = product[:n], product[n:-1]
            np.multiply(gradient[n:-1], rates, out=a)
            if is_tied:  # So that the classes' weights still add up to zero.
                subtract_outer(a, gradient[n:-1] @ rates, rates / rates.sum())
            if problem.fit_intercept:  # Centring X centres both sides of X Xᵀ.
                subtract_outer(a, span.shares, np.ones(n) @ a)
            (scores,) = span.columns.sum(problem.engine.gram_product, a)
            np.subtract(scores, problem.fit_intercept * (span.shares @ scores), out=z)
            product[-1] = in_b * gradient[-1]
            product[-1] -= is_tied * product[-1].mean()
            return product

        return precondition

    def squared_norm(
        self, gradient: ndarray, preconditioned: ndarray, curvatures: ndarray
    ) -> float:
        n = self.rows.n_rows
        by_class = np.einsum("ij,ij->j", gradient[n:-1], preconditioned[n:-1])
        return abs(float((by_class / self._rates(curvatures)).sum()))

    def penalty_at(self, point: ndarray) -> float:
        n = self.rows.n_rows
        return self.weight_decay / 2 * dot(point[:n], point[n:-1])

    @property
    def shape(self) -> tuple[int, int]:
        return 2 * self.rows.n_rows + 1, self.problem.n_scores

    def to_coef(self, point: ndarray, dtype: np.dtype | None) -> ndarray:
        W = self.problem.row_span.columns.block.X @ point[: self.rows.n_rows]
        return self.problem.to_coef(np.vstack([W, point[-1]]), dtype)

    def solution(self, task: Task, point: ndarray, dtype: np.dtype | None) -> Solution:
        return replace(super().solution(task, point, dtype), state={"point": point})

    def shrunk(self, point: ndarray, factor: float) -> Self:
        return self

    def _rates(self, curvatures: ndarray) -> ndarray:
        """Give each class's H₀. Only a multiple of I keeps its weights in the span."""
        eigenvalue = self.problem.stats.total_scatter / self.rows.n_rows
        return 1 / (_SPREAD * curvatures * eigenvalue + self.weight_decay)

    def _derivatives_on(self, point: ndarray) -> tuple[ScoreDerivatives, Rows]:
        problem, scores = self.problem, point[self.rows.n_rows :]
        at = problem.engine, self.loss, scores, problem.stats.center
        return ScoreDerivatives(*at), problem.row_span.identity

    def _loss_and_score_grad(self, point: ndarray) -> tuple[float, ndarray]:
        problem, scores = self.problem, point[self.rows.n_rows :]
        return problem.row_span.identity.sum(
            problem.engine.loss_and_gradient, self.loss, scores, problem.stats.center
        )
