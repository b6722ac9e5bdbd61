"""Preconditioned L-BFGS, which can be pointed at one objective after another."""

import math
from collections.abc import Callable

from torch import Tensor

from .._objective.base import Objective
from .line_search import Iterate, dot, line_search
from .quasi_newton import InverseHessian
from .solution import Status

_WINDOW = 5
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

    def aim(self, objective: Objective, point: Tensor) -> None:
        """Go on from `point`, on an objective much like the last."""
        self.objective = objective
        self._move_to(Iterate(point, *objective(point)))

    def adapt(self, objective: Objective) -> None:
        """Go on with the same function under a new preconditioner."""
        self.objective = objective
        self._inverse.forget(scale_too=True)
        self._move_to(self.current)

    def descend(self, tol: Callable[[], float], n_steps: float) -> Status | None:
        """Step until the mean relative decrease is under `tol()`.

        Returns None if `n_steps` were not enough.
        """
        last = len(self.history) + n_steps
        while len(self.history) < self._max_iter:
            if self.current.value <= self._negligible():
                return Status.FINISHED
            if len(self.history) >= last:
                return None
            if not self._step():
                if len(self._inverse) == 0:
                    return self._verdict_without_a_step()
                self._inverse.forget()
            elif len(self._values) > _WINDOW:
                decrease = self._values[-1 - _WINDOW] - self.current.value
                if decrease < _WINDOW * tol() * self.current.value:
                    return Status.FINISHED
        return Status.OUT_OF_ITERATIONS

    def _move_to(self, iterate: Iterate) -> None:
        self.current, self._values = iterate, [iterate.value]
        gradient = iterate.gradient
        self._inverse.move_to(gradient, self.objective.precondition(gradient))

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

    def _negligible(self) -> float:
        """Separable data without decay have no minimum, only an infimum of zero."""
        share = 1e-16 if self.objective.weight_decay else 1e-6
        return share * self.objective.moments.typical_weight
