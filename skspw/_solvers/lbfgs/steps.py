"""Preconditioned L-BFGS, which can be pointed at one objective after another."""

import math
from collections.abc import Callable

from torch import Tensor

from ..._losses import Loss
from ..solution import Status
from .line_search import Iterate, dot, line_search
from .objective import Objective
from .quasi_newton import InverseHessian

WINDOW = 5
_ROUNDING = 1e-14
_STALL = 1e-3
"""A failed line search is no fault if it was to gain less than this share."""


class Lbfgs:
    """The state of a descent. What it has learnt of curvature outlives an objective."""

    def __init__(
        self,
        objective: Objective,
        start: Tensor,
        memory: int,
        max_iter: int,
        report: Callable[[float], object],
    ) -> None:
        self.history: list[float] = []
        self._max_iter, self._report = max_iter, report
        self._inverse = InverseHessian(start, memory)
        self.aim(objective, start)

    @property
    def n_iter(self) -> int:
        return len(self.history)

    def aim(self, objective: Objective, point: Tensor) -> None:
        """Go on from `point`, on an objective much like the last."""
        value, gradient = objective(point)
        self.objective, self.current = objective, Iterate(point, value, gradient)
        self._values = [value]
        self._inverse.move_to(gradient, objective.precondition(gradient))

    def change_loss(self, loss: Loss) -> None:
        self.aim(self.objective.with_loss(loss), self.current.point)

    def restart(self, objective: Objective) -> None:
        """Go on with an objective that has another preconditioner."""
        self._inverse.forget(scale_too=True)
        self.aim(objective, self.current.point)

    def descend(
        self, tol: Callable[[], float], n_steps: float, window: int = WINDOW
    ) -> Status | None:
        """Step until the mean relative decrease over `window` steps is under `tol()`.

        Returns None if `n_steps` were not enough.
        """
        last = self.n_iter + n_steps
        while self.n_iter < self._max_iter:
            if self.current.value <= self.objective.negligible:
                return Status.FINISHED
            if self.n_iter >= last:
                return None
            if not self._step():
                if len(self._inverse) == 0:
                    return self._verdict_without_a_step()
                self._inverse.forget()
            elif len(self._values) > window:
                decrease = self._values[-1 - window] - self.current.value
                if decrease < window * tol() * self.current.value:
                    return Status.FINISHED
        return Status.OUT_OF_ITERATIONS

    def _step(self) -> bool:
        start, direction = self.current, self._inverse.direction()
        end = line_search(self.objective, start, direction, _ROUNDING * start.value)
        if end is None:
            return False
        preconditioned = self.objective.precondition(end.gradient)
        self._inverse.update(end.point - start.point, end.gradient, preconditioned)
        self.current = end
        self._values.append(end.value)
        self.history.append(end.value)
        self._report(end.value)
        return True

    def _verdict_without_a_step(self) -> Status:
        _, value, gradient = self.current
        promised = -dot(gradient, self._inverse.direction()) / 2
        is_minimum = math.isfinite(value) and promised <= _STALL * value
        return Status.FINISHED if is_minimum else Status.STALLED
