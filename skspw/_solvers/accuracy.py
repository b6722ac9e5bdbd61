"""How close to its minimum a solver must bring the objective.

A gap is measured against the smaller of the objective and the *gain*: what the weights
take off the objective of the intercept alone. Under a strong decay or a weak signal the
gain is a sliver of the objective, and yet all the predictions rest on it.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from .._losses import Loss
from .._problem.null_model import NullModel
from .protocol import Solution, Task

_DEFAULT_TOL = 1e-5
"""The estimators' default. The gaps below scale with the root of `tol` over it."""
_SMOOTH_ACCURACY, _KINKED_ACCURACY = 1e-3, 1e-2
"""What the default `tol` promises. Only with kinks is it dear to get closer."""
AIM = 0.95
"""The rest of the accuracy is left for rounding the weights."""
SMOOTHING_SHARE = 0.5
"""Smoothing may use up this part of the accuracy, and suboptimality gets the rest."""
_FEW_ROWS, _MANY_ROWS = 300, 10_000
"""Between these a fit aims ever closer as the rows get fewer. Its steps are then
cheap, and one prediction is a large part of a test set."""
_SEPARATED = 100
"""Beyond this gain the classes are apart. Kinks then make that aim up to 20 times as
dear, and it changes no prediction."""
_EXACT_GAP_CAUTION = 10
"""The gaps of L-BFGS overstate its distance from the minimum about this many times."""
_LEAST_SPARSE_GAIN = 1e-3
"""As a share of the objective. The gain falls to zero as the last weight vanishes."""
_HINGE_GAIN = 5
"""A hinge gains about this multiple of a typical Q_ii on classes that are apart."""
_SINGLE_NOISE = 5e-5
"""About the gap at which steps in float32 stall."""
_SOUND_DIGITS = 0.8
"""The share of its digits that rounding leaves in a gap."""
_LOST = 1e-14
"""A gain of this share of the objective is within its rounding."""
SMALL_Q_II = 0.03
"""Under this Q_ii, float32 and the noise of dual steps both hide the gain."""


class DualNoise(NamedTuple):
    """The limits of dual steps, which end about as far off as their gap allows."""

    least_gap: float
    """They cannot close a smaller gap, so no mere aim is lower."""
    q_ii: float
    """Where a typical Q_ii is under 1, their error in the intercept weighs more."""


class Accuracy:
    """The relative duality gaps that a fit may leave."""

    wanted: float
    """The gap that a solver aims for."""
    promised: float
    """A fit that may be further off warns. Anything closer is only an aim."""
    share: float
    """The part of the objective that the gaps are measured against."""
    gain = math.inf
    """The gain as a multiple of the objective, where it was last measured."""

    def __init__(self, task: Task, dual: DualNoise | None = None) -> None:
        loss, rows = task.loss, task.problem.rows
        self._task, self._null = task, NullModel(rows, task.problem.n_scores)
        is_smooth = loss.convex and not loss.kinked
        default = _SMOOTH_ACCURACY if is_smooth else _KINKED_ACCURACY
        looseness = math.sqrt(task.options.tol / _DEFAULT_TOL)
        self._promised, self._asked = default * max(1, looseness), default * looseness
        if dual and is_smooth:
            # A tight tol asks for exact weights, whose error is the root of the gap.
            self._asked *= min(1, looseness) * min(1, dual.q_ii)
        # With kinks the work grows as a power of the accuracy, not as its logarithm.
        power = 1.0 if is_smooth else 0.5 * (not _is_shared_hinge(loss))
        size = min(max(rows.n_rows, _FEW_ROWS) / _MANY_ROWS, 1.0)
        self._aim = self._asked * size ** (2 * power)
        if task.options.max_gap is not None:
            self._promised = self._asked = self._aim = task.options.max_gap
        self._caution = _EXACT_GAP_CAUTION**power if dual else 1.0
        rounding = _SINGLE_NOISE * (rows.dtype == np.float32)
        self._noise = max(rounding, dual.least_gap if dual else 0.0)
        forced = task.penalty.forced_weights()
        self._forced = 0.0 if forced is None else task.penalty.value(forced)
        self._scale_to(math.inf)

    def measure(self, value: float, penalty: float, intercept: ndarray) -> None:
        """Scale the gaps to the gain of an iterate whose objective is `value`."""
        # What bounds force on the weights is no gain.
        task, penalty = self._task, penalty - self._forced
        is_null = penalty <= _LOST * self._forced and not task.penalty.is_smooth
        if not value > 0 or is_null:
            self._scale_to(math.inf)
            return
        null = self._null.value(task.loss, intercept)
        if task.loss.kinked:  # Zero is often the best intercept, and a kink is steep.
            null = min(null, self._null.value(task.loss, np.zeros_like(intercept)))
        # At a minimum the gain is at least an L2 penalty, which keeps its digits where
        # the difference of two objectives does not.
        self.gain = max(penalty, null - value) / value
        self._scale_to(
            self.gain if self.gain > 1 else max(self.gain, _least_gain(task))
        )

    def _scale_to(self, gain: float) -> None:
        self.share, finest = min(1.0, gain), finest_gap(np.dtype(np.float64))
        scale = min(1.0, gain / self._caution)
        asked = max(scale * self._asked, min(self._asked, finest))
        # What is only an aim is not worth a change of solver, or to float64.
        aim = (
            asked if gain > _SEPARATED and self._task.loss.kinked else scale * self._aim
        )
        self.wanted = max(aim, min(asked, max(self._noise, finest)))
        self.promised = max(self.share * self._promised, finest)


def _least_gain(task: Task) -> float:
    """Give the least gain that counts. At a kink the best weights can be zero."""
    if not task.loss.kinked:
        return (
            _LEAST_SPARSE_GAIN
            * min(1.0, typical_q_ii(task))
            * (not task.penalty.is_smooth)
        )
    if _is_shared_hinge(task.loss) and task.problem.fit_intercept:
        return 1.0  # Where it gains little, its intercept alone picks the class.
    # A hinge also gains little where classes overlap. Its minimum then has ties, and
    # predicts worse than the smoothed ones near it. So only the decay counts.
    return min(1.0, _HINGE_GAIN * typical_q_ii(task))


def _is_shared_hinge(loss: Loss) -> bool:
    return loss.margin.kinked and not loss.convex


def finest_gap(dtype: np.dtype) -> float:
    """Give the least share of an objective that this precision can show in a gap."""
    return float(np.finfo(dtype).eps) ** _SOUND_DIGITS


def in_enough_precision(task: Task) -> Task:
    """Move a task to float64 if the decay may hold its scores near the intercept."""
    is_small = typical_q_ii(task) < SMALL_Q_II
    return replace(task, problem=task.problem.in_double()) if is_small else task


def is_lost_in_rounding(task: Task, solution: Solution) -> bool:
    """Say whether the decay leaves the weights less to gain than float64 can show."""
    if not task.penalty.is_smooth or not task.penalty.weight_decay:
        return False
    # The first test spares most fits the pass that the second takes.
    is_faint = task.penalty.value(solution.coef[:-1]) < _LOST * solution.objective
    return is_faint and typical_q_ii(task) < _LOST


def typical_q_ii(task: Task) -> float:
    """Give Q_ii = s ‖x‖² / λ of a typical centred row.

    That is C s times liblinear's xᵀx: how far a row's dual variable moves its own
    score. Below 1, it is about the share of the objective that pure noise would gain.
    """
    problem, decay = task.problem, task.penalty.l2
    scatter = problem.stats.scatter
    if scatter[task.penalty.are_free(len(scatter))].any():
        return math.inf
    size = task.penalty.over_factors(scatter) / problem.rows.n_rows
    return size / decay if decay and size else math.inf
