"""Forecast the duality gap: when to compute it exactly, and when to give up."""

import math
from typing import NamedTuple

import numpy as np

from ..costs import lbfgs_sweeps
from ..protocol import Task
from .sdca import Sdca

_OPTIMISM = 0.7
"""An iteration is taken to close the gap at this power of the last one's rate."""
_NEAR = 10
"""In multiples of the accuracy. D settles well before the weights do."""
_FIRST_VERDICT, _HOPELESS, _SPENT = 0.25, 3, 4
"""In multiples of L-BFGS's cost: the sweeps made, those still needed, and all told."""
_MAX_ITERATIONS = 1500
"""L-BFGS must get its turn well before the default `max_iter`."""


class _Mark(NamedTuple):
    work: float
    gap: float
    """The least gap so far, relative to the objective."""


class Progress:
    """Extrapolates SDCA's estimates of the gap. It never declares convergence."""

    def __init__(self, task: Task, wanted: float) -> None:
        self.wanted, self._marks = wanted, [_Mark(0.0, 1.0)]
        self._last_gap, self._expected = math.nan, math.inf
        self._cost = lbfgs_sweeps(task.problem.rows, task.loss.kinked)
        if task.options.method == "sdca":
            self._cost = math.inf

    def record(self, sdca: Sdca) -> None:
        """Note an iteration. The gap that it estimates is that of the one before."""
        gaps = np.array([sdca.gap, sdca.duals.allowance()])
        gap, allowance = gaps / sdca.value
        rate = gap / self._last_gap if gap < self._last_gap else 1.0
        self._last_gap, self._expected = gap, gap * rate**_OPTIMISM + allowance
        least = min(self._marks[-1].gap, self._expected)
        self._marks.append(_Mark(sdca.work, least))

    def is_near(self) -> bool:
        """Say whether the steps have come far enough to judge a warm start."""
        return self._expected <= _NEAR * self.wanted

    def is_due(self) -> bool:
        """Say whether the exact gap is likely to be small enough now."""
        return self._expected <= self.wanted

    def correct(self, gap: float) -> None:
        """Replace the last estimate by an exact gap that was still too large."""
        self._marks[-1] = self._marks[-1]._replace(gap=gap)

    def has_stalled(self) -> bool:
        """Say whether L-BFGS would be done sooner, by the rate of the latter half."""
        then, now = self._marks[len(self._marks) // 2], self._marks[-1]
        if now.work > _SPENT * self._cost or len(self._marks) > _MAX_ITERATIONS:
            return True
        if now.work < _FIRST_VERDICT * self._cost:
            return False
        if not 0 < now.gap < then.gap:
            return True
        n_halves = _HOPELESS * self._cost / (now.work - then.work)
        return now.gap * (now.gap / then.gap) ** n_halves > self.wanted
