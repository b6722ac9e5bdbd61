"""Warnings about a fit that did not converge, or that never predicts some classes."""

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
"""The fractions of the classes and of the total weight that must both be unpredicted
for a warning. Good models often leave a few rare classes unpredicted."""


def convergence_message(task: Task, status: Status, solution: Solution) -> str:
    """Return a warning with advice if the fit may not have converged, or else ""."""
    solver = f"solver={task.options.solver!r}"
    if status is Status.RUNNING:
        return (
            f"{solver} reached max_iter={task.options.max_iter} before it converged. "
            "Raise max_iter, weight_decay or tol, or standardise X."
        )
    if task.options.info.minimises and is_lost_in_rounding(task, solution):
        return (
            "The values of X are so small relative to weight_decay that their effect "
            "on the scores is lost in rounding. Standardise X, or lower weight_decay."
        )
    if status is Status.STALLED:
        return (
            f"The line search of {solver} failed, so the fit may not have converged. "
            "Raise weight_decay, or rescale extreme features and sample weights."
        )
    if not solution.is_accepted:
        return (
            "The optimum was found, but coef_ and intercept_ cannot represent it "
            "accurately, even in float64. Standardise X."
        )
    return ""


def abandoned_by(data: TrainingData, coef: ndarray) -> str:
    """Return a warning if the linear model `coef` leaves many classes unpredicted."""
    with data.computing():
        solution = Solution(coef, math.nan)
        return abandonment_message(data.rows, data.classes, solution, np.asarray)


def abandonment_message(
    rows: Rows,
    classes: ndarray,
    solution: Solution,
    fit_multinomial: Callable[[ndarray], ndarray],
) -> str:
    """Return a warning that names the classes a model never predicts, or else "".

    It warns if there are many such classes, or if a non-convex loss has abandoned one
    that a convex loss predicts. Checking that may need a second fit, `fit_multinomial`.
    """
    fractions = unpredicted_shares(rows, solution.coef)
    is_lost = fractions > 0

    def predicts_a_lost_class(coef: ndarray) -> bool:
        return not unpredicted_shares(rows, coef)[is_lost].all()

    is_many = is_lost.sum() >= max(2, _MANY_CLASSES * len(fractions))
    if not (is_many and fractions.sum() >= _MUCH_WEIGHT):
        if solution.convex_start is None or not is_lost.any():
            return ""
        start = solution.convex_start()
        # A convex start of only a few steps may not predict the rarest classes yet.
        if not (
            predicts_a_lost_class(start)
            or predicts_a_lost_class(fit_multinomial(start))
        ):
            return ""
    names = ", ".join(map(repr, classes[is_lost].tolist()))
    return (
        f"The model has abandoned {is_lost.sum()} of {len(classes)} classes, "
        f"[{names}]: it does not predict them on the training data, of which they "
        f"make up {fractions.sum():.1%}."
    )
