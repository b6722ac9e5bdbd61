"""Forecast the duality gap: when to compute it exactly, and when to give up."""

import math
from typing import NamedTuple

import numpy as np

from ..._rows.base import Rows
from ..protocol import Task
from .sdca import Sdca

_OPTIMISM = 0.7
"""An iteration is taken to close the gap at this power of the last one's rate."""
_NEAR = 10
"""In multiples of the accuracy. D settles well before the weights do."""
_FIRST_VERDICT, _HORIZON = 0.25, 3
"""In multiples of L-BFGS's cost: the sweeps that are made before their rate is judged,
and the most that the forecast may still need."""
_MAX_ITERATIONS = 1500
"""L-BFGS must get its turn well before the default `max_iter`."""


def lbfgs_sweeps(rows: Rows, is_kinked: bool) -> float:
    """Estimate the cost of a whole fit by L-BFGS, in sweeps of the dual solver."""
    # On sparse rows its vectors cost more than its passes.
    return (200 if is_kinked else 40) * (3 if rows.is_sparse else 1)


class _Mark(NamedTuple):
    work: float
    gap: float
    """The least gap so far, relative to D. Relative to the objective it would stay near
    1 for long under a weak decay, and hide the progress."""
    residual: float
    """The least size of a sweep's steps so far, relative to D. It falls at about the
    rate of the gap, and without the gap's noise."""


class Progress:
    """Extrapolates SDCA's estimates of the gap. It never declares convergence."""

    def __init__(self, task: Task, sdca: Sdca, wanted: float) -> None:
        """Start to follow `sdca`, which may have worked on another loss so far."""
        self._sdca, self.wanted = sdca, wanted
        self._marks = [_Mark(sdca.sweeper.work, math.inf, math.inf)]
        # The ascent is quadratic in the error of the scores, and a hinge's gap linear.
        self._power = 0.5 if task.loss.margin.kinked else 1.0
        self._last_gap, self._expected = math.nan, math.inf
        self._cost = lbfgs_sweeps(task.problem.rows, task.loss.kinked)
        # L-BFGS also slows down under a weak decay, about as log Q_ii.
        self._horizon = _HORIZON * self._cost * max(1.0, math.log10(sdca.mean_q_ii))

    def record(self) -> None:
        """Note an iteration. The gap that it estimates is that of the one before."""
        sdca, duals = self._sdca, self._sdca.duals
        dual_value = max(0.0, duals.linear_part() - duals.penalty)
        sizes = sdca.gap, duals.allowance(), sdca.ascent
        gap, allowance, ascent = np.divide(sizes, dual_value)
        rate = gap / self._last_gap if gap < self._last_gap else 1.0
        self._last_gap, self._expected = gap, gap * rate**_OPTIMISM + allowance
        least = min(self._marks[-1].gap, self._expected)
        residual = min(self._marks[-1].residual, ascent**self._power)
        self._marks.append(_Mark(sdca.sweeper.work, least, residual))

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
        if len(self._marks) > _MAX_ITERATIONS:
            return True
        earlier = self._marks[0].work
        if now.work - earlier < max(_FIRST_VERDICT * self._cost, earlier):
            return False
        rate = np.fmin(*np.divide([now.gap, now.residual], [then.gap, then.residual]))
        if not 0 < rate < 1:
            return True
        n_halves = self._horizon / (now.work - then.work)
        return now.gap * rate**n_halves > self.wanted
