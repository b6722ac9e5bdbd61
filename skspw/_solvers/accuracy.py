"""The tolerance: how close to its minimum a solver must bring the objective.

With strong regularisation or a weak signal, a model is barely better than the intercept
alone, and yet all its predictions rest on that small improvement. So a gap is measured
against the smaller of the objective and the improvement, which is called the *gain*.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from .._losses import Loss
from .._problem.null_model import NullModel
from .protocol import Solution, Task

_DEFAULT_TOL = 1e-5
"""The estimators' default `tol`. The tolerances scale with √(tol / _DEFAULT_TOL)."""
ROUNDING_MARGIN = 0.95
"""A solver uses this fraction of the tolerance, and leaves the rest for rounding."""
_FEW_ROWS, _MANY_ROWS = 300, 10_000
"""The range of n_rows over which a smaller problem gets a tighter target. Its steps are
cheap, and a single prediction is a large fraction of its test set."""
_SEPARATED = 100
"""The relative gain above which the classes count as separated. For a loss with kinks,
a tighter target then costs up to 20 times as much and changes no prediction."""
_DUAL_CAUTION = 10
"""Factor that tightens SDCA's tolerance when the gain is small. The gap of L-BFGS
overstates its error by about this much, whereas SDCA's is tight."""
_MIN_SPARSE_GAIN = 1e-3
"""Floor on the relative gain with L1 or bounds, as it tends to 0 with the weights."""
_HINGE_GAIN = 5
"""The approximate relative gain of a hinge on well-separated classes, divided by
Q_ii."""
_SINGLE_NOISE = 5e-5
"""About the relative gap at which steps in float32 stall."""
_RELIABLE_DIGITS = 0.8
"""The fraction of a dtype's digits that remain reliable in a computed gap."""
_LOST = 1e-14
"""The relative rounding error of the objective in float64."""
SMALL_Q_II = 0.03
"""The Q_ii below which the gain is lost in float32 rounding, or in SDCA's noise."""


class _Kind(NamedTuple):
    tolerance: float
    """The relative gap that the default `tol` promises."""
    exponent: float
    """On small data, the target tolerance is proportional to n_rows ** exponent."""


_SMOOTH, _NONSMOOTH, _SHARED_HINGE = _Kind(1e-3, 2), _Kind(1e-2, 1), _Kind(1e-2, 0)
"""Kinks get a looser tolerance, as their cost grows as a power of 1 / gap, not a
log."""


class DualNoise(NamedTuple):
    """The accuracy limits of SDCA, whose true error is about as large as its gap."""

    least_gap: float
    """The smallest relative gap that its steps can reach."""
    q_ii: float
    """A typical Q_ii. Below 1, its error in the intercept matters more."""


class Accuracy:
    """The tolerances of a fit, each as a gap relative to the objective."""

    target_tol: float
    """The gap at which a solver stops."""
    asked_tol: float
    """The gap that `tol` asks for. It is accepted when no step makes progress."""
    warn_tol: float
    """The gap above which a fit warns that it has not converged."""
    scale: float
    """The fraction of the objective that the gaps are measured against."""
    gain = math.inf
    """The relative gain (the gain divided by the objective), as last measured."""

    def __init__(self, task: Task, dual: DualNoise | None = None) -> None:
        rows, kind = task.problem.rows, _kind_of(task.loss)
        self._task, self._null = task, NullModel(rows, task.problem.n_scores)
        looseness = math.sqrt(task.options.tol / _DEFAULT_TOL)
        self._promised = kind.tolerance * max(1, looseness)
        self._asked = kind.tolerance * looseness
        if dual and kind is _SMOOTH:
            # A tight tol asks for accurate weights, whose error scales as √gap.
            self._asked *= min(1, looseness) * min(1, dual.q_ii)
        size = min(max(rows.n_rows, _FEW_ROWS) / _MANY_ROWS, 1.0)
        self._preferred = self._asked * size**kind.exponent
        if task.options.max_gap is not None:
            self._promised = self._asked = self._preferred = task.options.max_gap
        self._caution = _DUAL_CAUTION ** (kind.exponent / 2) if dual else 1.0
        rounding = _SINGLE_NOISE * (rows.dtype == np.float32)
        self._noise = max(rounding, dual.least_gap if dual else 0.0)
        forced = task.penalty.forced_weights()
        self._forced = 0.0 if forced is None else task.penalty.value(forced)
        self._scale_to(math.inf)

    def measure(self, value: float, penalty: float, intercept: ndarray) -> None:
        """Scale the tolerances to the gain of an iterate whose objective is `value`."""
        # Bounds that exclude zero force some penalty, which does not count as gain.
        task, penalty = self._task, penalty - self._forced
        is_null = penalty <= _LOST * self._forced and not task.penalty.is_smooth
        if not value > 0 or is_null:
            self._scale_to(math.inf)
            return
        if not 1 < self.gain < math.inf:  # Above 1, the earlier null value will do.
            self._null_value = self._null.value(task.loss, intercept)
            if task.loss.kinked:  # Zero is often the best intercept, at a steep kink.
                self._null_value = min(self._null_value, self._null_value_at_zero)
        # At a minimum, the gain is at least the L2 penalty. The penalty stays accurate
        # where the difference of two objectives suffers from cancellation.
        self.gain = gain = max(penalty, self._null_value - value) / value
        self._scale_to(gain if gain > 1 else max(gain, _min_gain(task)))

    @cached_property
    def _null_value_at_zero(self) -> float:
        return self._null.value(self._task.loss, np.zeros(self._task.problem.n_scores))

    def _scale_to(self, gain: float) -> None:
        self.scale, finest = min(1.0, gain), finest_gap(np.dtype(np.float64))
        factor = min(1.0, gain / self._caution)
        asked = max(factor * self._asked, min(self._asked, finest))
        is_separated = gain > _SEPARATED and self._task.loss.kinked
        preferred = asked if is_separated else factor * self._preferred
        # A target that is tighter than `tol` asks for is not worth a move to float64.
        self.target_tol = max(preferred, min(asked, max(self._noise, finest)))
        self.asked_tol = asked
        self.warn_tol = max(self.scale * self._promised, finest)


def _kind_of(loss: Loss) -> _Kind:
    if loss.convex:
        return _NONSMOOTH if loss.kinked else _SMOOTH
    return _SHARED_HINGE if loss.margin.kinked else _NONSMOOTH


def _min_gain(task: Task) -> float:
    """Return the smallest gain that the tolerance is measured against."""
    if not task.loss.kinked:
        is_sparse = not task.penalty.is_smooth
        return _MIN_SPARSE_GAIN * min(1.0, typical_q_ii(task)) if is_sparse else 0.0
    if _kind_of(task.loss) is _SHARED_HINGE and task.problem.fit_intercept:
        return 1.0  # With a small gain, the intercept alone decides the class.
    # A hinge also has a small gain where classes overlap. Its minimiser then has tied
    # scores, and predicts worse than the nearby smoothed minimisers. So the tolerance
    # is tightened only as far as strong regularisation explains the small gain.
    return min(1.0, _HINGE_GAIN * typical_q_ii(task))


def finest_gap(dtype: np.dtype) -> float:
    """Return the smallest relative gap that this dtype can resolve."""
    return float(np.finfo(dtype).eps) ** _RELIABLE_DIGITS


def negligible_objective(task: Task) -> float:
    """Return the value below which an objective without a minimum counts as zero.

    The objective tends to zero without reaching it if one class has all the sample
    weight, or if unpenalised features separate the classes.
    """
    stats, penalty = task.problem.stats, task.penalty
    if not penalty.weight_decay:
        return 1e-6 * stats.typical_weight
    # Stay far below the smallest penalty of any model that separates two classes.
    scatter = penalty.over_factors(stats.scatter)
    least_penalty = penalty.weight_decay / scatter if scatter else 1.0
    return stats.typical_weight * min(1e-16, 1e-4 * least_penalty)


def in_enough_precision(task: Task) -> Task:
    """Switch to float64 if strong regularisation may keep all scores nearly equal."""
    is_small = typical_q_ii(task) < SMALL_Q_II
    return replace(task, problem=task.problem.in_double()) if is_small else task


def is_lost_in_rounding(task: Task, solution: Solution) -> bool:
    """Return whether regularisation makes the gain too small to resolve in float64."""
    if not task.penalty.is_smooth or not task.penalty.weight_decay:
        return False
    # The first test is cheap, and saves most fits the data pass of the second.
    is_tiny = task.penalty.value(solution.coef[:-1]) < _LOST * solution.objective
    return is_tiny and typical_q_ii(task) < _LOST


def typical_q_ii(task: Task) -> float:
    """Return Q_ii = s ‖x‖² / λ for a typical centred row.

    This is C s times liblinear's xᵀx: how far a row's dual variable moves its own
    score. Below 1, it is about the relative gain from fitting pure noise.
    """
    problem, decay = task.problem, task.penalty.l2
    scatter = problem.stats.scatter
    if scatter[task.penalty.are_free(len(scatter))].any():
        return math.inf
    size = task.penalty.over_factors(scatter) / problem.rows.n_rows
    return size / decay if decay and size else math.inf
