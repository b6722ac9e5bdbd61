"""The route that L-BFGS takes to a loss: easy versions first, kinks last."""

from collections.abc import Callable
from dataclasses import replace

from torch import Tensor

from ..solution import Solution, Status
from .descent import AdaptingStages, ScreenedStages, kink_allowance
from .objective import Objective
from .steps import Lbfgs

_WARM_UP_STEPS, _HINGE_WARM_UP_STEPS = 10, 25
_COLD_SMOOTHING, _WARM_SMOOTHING, _MILD_SMOOTHING = 0.5, 0.17, 0.1
_MIN_SMOOTHING = 1e-6
_COOLING = 0.3


def history_length(n_parameters: int, n_values: float) -> int:
    """As many steps as L-BFGS can remember at a small part of the cost of a pass."""
    return int(min(60, max(5, max(2**18, n_values / 8) / (2 * n_parameters))))


def minimize(
    objective: Objective,
    start: Tensor,
    *,
    warm: bool,
    tol: float,
    max_iter: int,
    report: Callable[[float], object],
) -> Solution:
    """Minimise `objective`. A `warm` start is trusted to be near a good minimum."""
    loss, moments = objective.loss, objective.moments
    warm_ups = [] if warm else loss.warm_ups()
    smoothing = _WARM_SMOOTHING if warm else _COLD_SMOOTHING
    easier, n_steps = objective, _WARM_UP_STEPS
    if not loss.margin.kinked:  # The only kinks are between rivals.
        smoothing = _MILD_SMOOTHING
    elif warm_ups:
        # A non-convex hinge gives up for good on the rows that start out wrong. So its
        # convex half runs longer, under half the decay, and hands over a sharper fit.
        easier = replace(objective, weight_decay=objective.weight_decay / 2)
        smoothing, n_steps = smoothing / 2, _HINGE_WARM_UP_STEPS
    first, *others = (
        *map(easier.with_loss, warm_ups),
        objective.with_loss(loss.smoothed(smoothing)),
    )
    memory = history_length(start.numel(), objective.rows.n_values)
    lbfgs = Lbfgs(first, start, memory, max_iter, report)
    for stage in others:
        lbfgs.descend(lambda: tol, n_steps)
        lbfgs.aim(stage, lbfgs.current.point)

    # Heavy rows fill the objective long before the light ones are fitted.
    evenness = moments.typical_weight * objective.rows.n_rows / moments.total_weight
    kind = ScreenedStages if loss.margin.kinked else AdaptingStages
    stages = kind(lbfgs, objective, tol * evenness, warm)
    while (
        (status := stages.solve()) is Status.FINISHED
        and loss.kinked
        and smoothing > _MIN_SMOOTHING
        and _smoothing_error(lbfgs, objective, smoothing) > kink_allowance(tol)
    ):
        smoothing *= _COOLING
        lbfgs.change_loss(loss.smoothed(smoothing))
    return Solution(lbfgs.current.point, lbfgs.history or [lbfgs.current.value], status)


def _smoothing_error(lbfgs: Lbfgs, objective: Objective, smoothing: float) -> float:
    """A bound on the share of the exact value that less smoothing could still gain.

    The smoothed value is convex in `smoothing`, and at a minimiser its tangent there
    meets zero smoothing at a lower bound on the exact minimum (the dual value).
    """
    point, smooth, _ = lbfgs.current
    exact, _ = lbfgs.objective.with_loss(objective.loss)(point)
    if exact <= objective.negligible:
        return 0.0
    smoother, _ = lbfgs.objective.with_loss(objective.loss.smoothed(1.01 * smoothing))(
        point
    )
    return 1 - (smooth - 100 * (smoother - smooth)) / exact
