"""What a user must be told of a fit: that it may be short, or has abandoned classes."""

import math
from collections.abc import Callable

import numpy as np
from numpy import ndarray

from .._problem.predictions import unpredicted_shares
from .._rows.base import Rows
from .._solvers.accuracy import is_lost_in_rounding
from .._solvers.protocol import Solution, Status, Task
from .data import TrainingData

_MANY_CLASSES, _MUCH_WEIGHT = 0.25, 0.2
"""Rare classes go unpredicted in many a good model, so it takes these shares of all."""


def convergence_message(task: Task, status: Status, solution: Solution) -> str:
    """Say what to change if the model may be short of the optimum, or else nothing."""
    solver = f"solver={task.options.solver!r}"
    if status is Status.RUNNING:
        return (
            f"{solver} reached max_iter={task.options.max_iter} before it converged. "
            "Raise max_iter, weight_decay or tol, or standardise X."
        )
    if task.options.info.minimises and is_lost_in_rounding(task, solution):
        return (
            "X is so small beside weight_decay that its part of the scores is lost in "
            "rounding. Standardise X, or lower weight_decay."
        )
    if status is Status.STALLED:
        return (
            f"The line search of {solver} failed, perhaps short of the optimum. "
            "Raise weight_decay, or rescale extreme features and weights."
        )
    if not solution.is_accepted:
        return (
            "The optimum was found, but coef_ and intercept_ have too few digits to "
            "hold it, even in float64. Standardise X."
        )
    return ""


def abandoned_by(data: TrainingData, coef: ndarray) -> str:
    """Name the classes that any linear model never predicts, if they are many."""
    with data.computing():
        solution = Solution(coef, math.nan)
        return abandonment_message(data.rows, data.classes, solution, np.asarray)


def abandonment_message(
    rows: Rows,
    classes: ndarray,
    solution: Solution,
    fit_multinomial: Callable[[ndarray], ndarray],
) -> str:
    """Name the classes that a model never predicts, if there is cause to warn.

    There is if they are many, or if a non-convex loss has given up one that a convex
    loss predicts. To find that out may take `fit_multinomial`, a second fit.
    """
    shares = unpredicted_shares(rows, solution.coef)
    is_lost = shares > 0

    def predicts_a_lost_class(coef: ndarray) -> bool:
        return not unpredicted_shares(rows, coef)[is_lost].all()

    is_many = is_lost.sum() >= max(2, _MANY_CLASSES * len(shares))
    if not (is_many and shares.sum() >= _MUCH_WEIGHT):
        if solution.convex_start is None or not is_lost.any():
            return ""
        start = solution.convex_start()
        # A start of a few steps can lack the rarest classes.
        if not (
            predicts_a_lost_class(start)
            or predicts_a_lost_class(fit_multinomial(start))
        ):
            return ""
    names = ", ".join(map(repr, classes[is_lost].tolist()))
    return (
        f"The model has abandoned {is_lost.sum()} of {len(classes)} classes, "
        f"[{names}]: it does not predict them on the training data, of which they "
        f"are {shares.sum():.1%}."
    )
