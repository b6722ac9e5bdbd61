"""Turn points into the models that a fit returns."""

import math
from collections.abc import Iterable

from numpy import ndarray

from ..._problem import Problem
from ..._problem.null_model import NullModel
from ..protocol import Solution, Task

_NEARLY_NULL = 1.01
"""Weights that lower the objective by less may be left over from the way."""
_NULL_SMOOTHINGS = 1e-3, 1e-5
"""The best intercept lies on a hinge's kink, and must beat those weights."""


def solution_at(task: Task, problem: Problem, point: ndarray) -> Solution:
    """`problem` is the task's, or that in float64."""
    weights = problem.to_weights(point, problem.model_dtype)
    if task.loss.shift_invariant:
        weights[-1] -= weights[-1].mean()
    weights += 0  # No -0.0, which a pickle would have to keep.
    rounded = problem.to_point(weights).numpy()
    loss = problem.loss(task.loss, rounded, problem.rows)
    return Solution(weights, loss + task.penalty.value(rounded[:-1]))


def final_solution(task: Task, problem: Problem, point: ndarray) -> Solution:
    """That at `point`, or the model without weights if it is no worse."""
    solution, loss = solution_at(task, problem, point), task.loss
    null = NullModel(problem.rows, problem.n_scores)
    if null.value(loss, point[-1]) > _NEARLY_NULL * solution.objective:
        return solution
    point = point.copy()
    point[:-1] = 0
    for smoothing in _NULL_SMOOTHINGS if problem.fit_intercept else ():
        smooth = loss.smoothed(smoothing) if loss.kinked else loss
        point[-1] = null.best_intercept(smooth, point[-1])
    return best_of([solution_at(task, problem, point), solution])


def best_of(solutions: Iterable[Solution]) -> Solution:
    """The first of those that tie."""
    return min(
        solutions, key=lambda s: math.inf if math.isnan(s.objective) else s.objective
    )
