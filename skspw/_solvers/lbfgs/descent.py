"""Two ways to bring L-BFGS to the minimum of its current loss with less work."""

import math

from ..solution import Status
from .objective import Objective
from .steps import WINDOW, Lbfgs

_CHEAP_ADAPTATION = 16
_SHORT_WINDOW = 2
_MAX_NEAR_SHARE = 0.7


def kink_allowance(tol: float) -> float:
    """The share of the objective that smoothing, or an early stop, may each cost.

    It is 0.5% by default. Only with kinks is it dear to get closer.
    """
    return 1.5 * math.sqrt(tol)


class AdaptingStages:
    """For smooth margins: rebuilds the preconditioner at growing intervals."""

    def __init__(
        self, lbfgs: Lbfgs, objective: Objective, tol: float, warm: bool
    ) -> None:
        self._lbfgs, self._tol = lbfgs, tol
        self._cost = objective.adaptation_cost(lbfgs.current.point.shape[1])
        self._due = max(8, self._cost / 2)
        # Slow progress can mean a poor preconditioner, so a stop gets a second look.
        self._doubtful = self._cost <= _CHEAP_ADAPTATION
        self._window = WINDOW
        if warm and self._doubtful:
            # Near the minimum the Hessian is worth having at once, and can be trusted.
            self._due, self._window = 0, _SHORT_WINDOW

    def solve(self) -> Status:
        lbfgs = self._lbfgs
        while True:
            n_steps = self._due - lbfgs.n_iter
            status = lbfgs.descend(lambda: self._tol, n_steps, self._window)
            if status is Status.OUT_OF_ITERATIONS or (status and not self._doubtful):
                return status
            adapted = lbfgs.objective.adapted(lbfgs.current.point)
            if adapted is not lbfgs.objective:
                lbfgs.restart(adapted)
            self._due = max(lbfgs.n_iter + 32 + self._cost, 3 * lbfgs.n_iter)
            self._doubtful = False


class ScreenedStages:
    """For hinges: between checks, leaves out the rows that are far from the margin."""

    def __init__(
        self, lbfgs: Lbfgs, objective: Objective, tol: float, warm: bool
    ) -> None:
        self._lbfgs, self._tol, self._warm = lbfgs, tol, warm
        self._whole, self._true_decay = objective, objective.weight_decay

    def solve(self) -> Status:
        lbfgs = self._lbfgs
        while True:
            whole = self._whole.with_loss(lbfgs.objective.loss)
            before, is_whole = lbfgs.current, lbfgs.objective.rows is whole.rows
            status = lbfgs.descend(self._current_tol, max(20, lbfgs.n_iter // 8))
            if status is Status.OUT_OF_ITERATIONS:
                return status
            if (decay := self._easier_decay()) != whole.weight_decay:
                self._whole = whole.with_decay(decay)
                lbfgs.restart(self._whole)
                continue
            if status and is_whole:
                return status
            after = lbfgs.current
            near = whole.near(after.point)
            if is_whole and near.rows.n_rows > _MAX_NEAR_SHARE * whole.rows.n_rows:
                continue
            lbfgs.aim(near, after.point)
            # Any rise is the loss of rows that had been left out.
            rise = lbfgs.current.value - after.value
            if status and rise <= 5 * self._current_tol() * after.value:
                return status
            if lbfgs.current.value > before.value:
                lbfgs.aim(whole, before.point)

    def _easier_decay(self) -> float:
        """A decay with the same minimiser, where the problem is well conditioned.

        While no row violates the margin, all decays give the classifier with the widest
        one, and the slopes at its support vectors are in proportion to the decay.
        """
        objective, (point, value, _) = self._lbfgs.objective, self._lbfgs.current
        decay = objective.weight_decay
        is_raised = decay > self._true_decay
        if not is_raised and (
            decay == 0 or value > 0.1 * objective.moments.total_weight
        ):
            return decay
        # A smoothed hinge has the slope 1/2 on the margin.
        slope = objective.steepest_slope(point)
        if 0.05 < slope < 0.5:
            return decay
        return max(self._true_decay, decay * 0.2 / max(slope, 0.002))

    def _current_tol(self) -> float:
        """A descent from zero has about as many steps' gain to come as it has taken."""
        if self._warm:
            return self._tol
        return max(self._tol, kink_allowance(self._tol) / max(1, self._lbfgs.n_iter))
