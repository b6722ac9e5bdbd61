"""The route that L-BFGS takes to a loss: easy versions first, kinks last."""

import math
from collections.abc import Callable
from functools import partial

from torch import Tensor

from .._objective.base import Objective
from .lbfgs import Lbfgs
from .solution import Solution, Status

_WARM_UP_TOL = 1e-2
_COOLING = 0.3
_MIN_SMOOTHING = 1e-6
_WARM_SMOOTHING = 0.1
_SMOOTHING_ERROR = 1.5
"""Times √tol, the share of the objective that smoothing may cost."""
_PATIENCE = 500
"""Times tol, the share of the objective that a stage of a hinge may leave."""
_SCREENING_PERIOD = 20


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
    loss = objective.loss
    smoothing = _WARM_SMOOTHING if warm or not loss.margin.kinked else 1.0
    stages = [*([] if warm else loss.warm_ups()), loss.smoothed(smoothing)]
    memory = history_length(start.numel(), objective.rows.n_values)
    lbfgs = Lbfgs(objective.with_loss(stages[0]), start, memory, max_iter, report)
    route = _Route(objective, lbfgs, tol)

    for stage in stages[1:]:
        lbfgs.descend(lambda: _WARM_UP_TOL, WU)
        lbfgs.aim(objective.with_loss(stage), lbfgs.current.point)
    status = route.solve_stage()
    while loss.kinked and status is Status.FINISHED:
        if route.smoothing_error(smoothing) <= _SMOOTHING_ERROR * math.sqrt(tol):
            break
        if (smoothing := smoothing * _COOLING) < _MIN_SMOOTHING:
            break
        lbfgs.aim(lbfgs.objective.with_loss(loss.smoothed(smoothing)), lbfgs.current.point)
        status = route.solve_stage()
    return Solution(lbfgs.current.point, lbfgs.history or [lbfgs.current.value], status)

WU=8
class _Route:
    def __init__(self, objective: Objective, lbfgs: Lbfgs, tol: float) -> None:
        self.full, self.lbfgs = objective, lbfgs
        # Heavy rows fill the objective long before light ones are fitted.
        moments = objective.moments
        self.tol = tol * moments.typical_weight * objective.rows.n_rows / moments.total_weight
        self.cost = objective.adaptation_cost(lbfgs.current.point.shape[1])
        self.next_adaptation = max(8, self.cost / 2)
        self.unverified = self.cost <= 16

    def solve_stage(self) -> Status:
        if self.full.loss.margin.kinked:
            return self._descend_screened()
        return self._descend_adapting()

    def _descend_adapting(self):
        lbfgs = self.lbfgs
        while True:
            status = lbfgs.descend(lambda: self.tol, self.next_adaptation - len(lbfgs.history))
            if status is Status.OUT_OF_ITERATIONS or (status and not self.unverified):
                return status
            lbfgs.adapt(lbfgs.objective.adapted(lbfgs.current.point))
            n = len(lbfgs.history)
            self.next_adaptation, self.unverified = n + max(32 + self.cost, 2 * n), False

    def _descend_screened(self):
        lbfgs = self.lbfgs
        full = self.full.with_loss(lbfgs.objective.loss)
        tol = lambda: _PATIENCE * self.tol / len(lbfgs.history)
        while True:
            before, is_full = lbfgs.current, lbfgs.objective.rows is full.rows
            status = lbfgs.descend(tol, max(_SCREENING_PERIOD, len(lbfgs.history) // 8))
            if status is Status.OUT_OF_ITERATIONS or (status and is_full):
                return status
            after = lbfgs.current
            near = full.near(after.point)
            if is_full and near.rows.n_rows > 0.7 * full.rows.n_rows:
                continue
            lbfgs.aim(near, after.point)
            if status and lbfgs.current.value <= after.value * (1 + 50 * self.tol):
                return status
            if lbfgs.current.value > before.value:
                lbfgs.aim(full, before.point)

    def smoothing_error(self, smoothing: float) -> float:
        point, smooth, _ = self.lbfgs.current
        loss, objective = self.full.loss, self.lbfgs.objective
        exact, _ = objective.with_loss(loss)(point)
        if exact <= self.lbfgs._negligible(): return 0
        sharper, _ = objective.with_loss(loss.smoothed(0.9 * smoothing))(point)
        return 1 - (smooth - 10 * (smooth - sharper)) / exact
