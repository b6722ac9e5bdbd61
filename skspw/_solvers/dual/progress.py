"""Forecast the duality gap: when to compute it exactly, and when to give up."""

import math
from typing import NamedTuple

import numpy as np

from ..._rows.base import Rows
from ..protocol import Task
from .sdca import Sdca

_OPTIMISM = 0.7
"""The next iteration is assumed to shrink the gap by the last ratio to this power."""
_NEAR = 10
"""The forecast gap for `is_near`, in tolerances. D converges well before W does."""
_FIRST_VERDICT, _HORIZON = 0.25, 3
"""Two numbers of sweeps, in multiples of the cost of an L-BFGS fit: those made before
the convergence rate is judged, and the most that may be forecast to remain."""
_MAX_ITERATIONS = 1500
"""SDCA's iteration limit, which leaves most of the default `max_iter` to L-BFGS."""


def lbfgs_sweeps(rows: Rows, is_kinked: bool) -> float:
    """Estimate the cost of a whole fit by L-BFGS, in sweeps of the dual solver."""
    # On sparse rows, its vector operations cost more than its data passes.
    return (200 if is_kinked else 40) * (3 if rows.is_sparse else 1)


class _Mark(NamedTuple):
    work: float
    gap: float
    """The smallest gap so far, relative to D. With weak regularisation, the gap
    relative to the primal objective would stay near 1 for a long time and hide the
    progress."""
    residual: float
    """The smallest size of a sweep's steps so far, relative to D. It falls at about the
    same rate as the gap, but is less noisy."""


class Progress:
    """Extrapolates SDCA's estimates of the gap. It never declares convergence."""

    def __init__(self, task: Task, sdca: Sdca, wanted: float) -> None:
        """Start tracking `sdca`, which may have worked on another loss so far."""
        self._sdca, self.wanted = sdca, wanted
        self._marks = [_Mark(sdca.sweeper.work, math.inf, math.inf)]
        # The ascent is quadratic in the error of the scores, and a hinge's gap linear.
        self._power = 0.5 if task.loss.margin.kinked else 1.0
        self._last_gap, self._expected = math.nan, math.inf
        self._cost = lbfgs_sweeps(task.problem.rows, task.loss.kinked)
        # L-BFGS also slows down with weak regularisation, roughly as log Q_ii.
        self._horizon = _HORIZON * self._cost * max(1.0, math.log10(sdca.mean_q_ii))

    def record(self) -> None:
        """Record an iteration. Its estimate of the gap lags by one iteration."""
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
        """Return whether D is accurate enough to certify a model, even a warm start."""
        return self._expected <= _NEAR * self.wanted

    def is_due(self) -> bool:
        """Return whether the exact gap is likely to be small enough now."""
        return self._expected <= self.wanted

    def correct(self, gap: float) -> None:
        """Replace the last estimate by an exact gap that was still too large."""
        self._marks[-1] = self._marks[-1]._replace(gap=gap)

    def has_stalled(self) -> bool:
        """Return whether L-BFGS would finish sooner, judging by the recent progress."""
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
