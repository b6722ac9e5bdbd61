"""One iteration of SDCA: a sweep over all rows, then further sweeps over a subset."""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..._engines.kernels.layout import GAP, LOSS, Q_II
from ..._losses import AgainstEach, Loss, SharedPiecewise
from ..accuracy import SMALL_Q_II, Accuracy, DualNoise
from ..protocol import Task
from .acceleration import ROUNDING, accelerate
from .conflicts import LARGE_Q_II, settle_conflicts
from .sweeps import Sweeper
from .variables import DualVariables

_INTERCEPT_FRACTION = 0.07
"""The squared bias feature B² (see `sweeps`), as a fraction of the median ‖x‖². A
larger value slows the convergence of W, and a smaller one that of the intercept."""
_ROW_Q, _CLASS_Q = 0.1, 30
"""Lower limits on s B² / λ, for one row or summed over a class, whichever is weaker.
They keep the intercept moving under strong regularisation."""
_CONVEX_GROWTH, _NON_CONVEX_GROWTH = 16, 4
"""The largest factors by which B² may grow. Beyond them a batch overshoots, which is
detected in time only for a convex loss."""
_MIN_SINGLE_ACCURACY, _MAX_SINGLE_Q_II, _SINGLE_RANGE = 1e-4, 1e5, 1e12
"""Limits for float32: on the tolerance, on Q_ii, and on the scale of s / λ and ‖x‖².
Beyond them it has too few digits, or comes close to overflow or underflow."""
_WESTON_WATKINS_NOISE = 1.5e-3
"""The relative gap at which the Weston-Watkins steps stall, as they are inexact."""
_OVERSHOOT = 0.5
"""The batch is halved if D rises by less than this fraction of the predicted rise."""
_MAX_SETBACKS = 4
"""For a non-convex loss, it is halved after this many iterations without a lower
gap."""
_PATIENCE = 4
"""The number of iterations before any extrapolation. An easy problem is solved by
then."""
_ROUND_OVERHEAD, _COST_OF_A_WEIGHT = 500_000, 4
"""The cost of a round with momentum, fixed and per weight, in values of X. If it
exceeds that of a sweep, as on small data or wide text, momentum starts proportionally
later."""
_ROUNDS_PER_ITERATION, _MAX_ROUNDS = 2, 30
"""The number of rounds with momentum added per iteration, and their limit. Later
iterations take more, as their working set is stable."""
_SCALES = 1 + np.append(0, np.geomspace(1e-5, 1, 34))
"""The factors on a hinge's coef that `_best_scale` tries, from 1 to 2."""


class Phase(NamedTuple):
    """The loss that the steps are taken on."""

    loss: Loss
    is_convex: bool
    """Whether the steps of an iteration all maximise one D. They do for a shared loss,
    whose majoriser changes only between iterations."""


class Sdca:
    """Sweeps over the rows, and estimates the objective and the gap as it goes."""

    def __init__(self, task: Task) -> None:
        problem, block = task.problem, task.problem.block
        self._squared_norms = problem.squared_norms
        sample_weight = block.sample_weight[block.index]
        self._rates = sample_weight / task.penalty.weight_decay
        # Q_ii of the rows as the steps use them: sparse rows are not centred.
        self.mean_q_ii = float((self._rates * self._squared_norms).mean())
        noise = _WESTON_WATKINS_NOISE * isinstance(task.loss, AgainstEach)
        self.accuracy = Accuracy(task, DualNoise(noise, self.mean_q_ii))
        mean_squared_norm = float(
            np.average(self._squared_norms, weights=sample_weight)
        )
        self.duals = DualVariables(task, self._precision(task), mean_squared_norm)
        self.sweeper = Sweeper(problem, self.duals)
        sweep_size = problem.rows.n_values + len(block.index) * problem.n_scores
        round_size = _ROUND_OVERHEAD + _COST_OF_A_WEIGHT * self.duals.coef.size
        self._plain_iterations = _PATIENCE * max(1, round_size / sweep_size)
        if not task.loss.margin.kinked and self.mean_q_ii < LARGE_Q_II:
            self._plain_iterations = math.inf

        rows_a_class = len(block.index) / max(2, problem.n_scores)
        least = min(_ROW_Q, _CLASS_Q / rows_a_class) / self._rates.mean()
        size = max(_INTERCEPT_FRACTION * np.median(self._squared_norms), least)
        bias_squared = problem.fit_intercept * float(size)
        self.sweeper.set_bias_squared(bias_squared)
        growth = _CONVEX_GROWTH if task.loss.convex else _NON_CONVEX_GROWTH
        self._max_bias_squared = growth * bias_squared
        if task.state is not None and "offsets" in task.state:
            self.duals.resume(task.state)
        elif task.start is not None and task.loss.convex:
            self.duals.start_from(task.start, bias_squared)

        self._gaps: list[float] = []
        self._n_iterations = 0
        bounds = task.penalty.rules.bounds
        self._may_scale = bounds is None or bounds.are_signs
        self.value = self.gap = math.inf
        """The objective and the duality gap, as of each row's last visit."""
        self.ascent = math.inf
        """The rise of D that the steps of the last full sweep predicted."""
        self.primal_scale = 1.0
        """The factor on the coef at which `value` and `gap` hold; see `_best_scale`."""

    @property
    def is_in_range(self) -> bool:
        """Whether the steps fit the dtype's range, and Q_ii is not too small."""
        limits = np.finfo(self.duals.states.dtype)
        is_moderate = limits.tiny**0.5 < self._rates.max() < limits.max**0.5
        is_seen = self.duals.states[:, Q_II].max() < 1 / limits.eps
        return bool(is_moderate and is_seen and self.mean_q_ii >= SMALL_Q_II)

    def iterate(self, phase: Phase, is_new_majoriser: bool = False) -> None:
        """Sweep all the rows, then those that moved most, and then a working set."""
        duals, rows, sweeper, loss = (
            self.duals,
            self.duals.rows,
            self.sweeper,
            phase.loss,
        )
        self._n_iterations += 1
        rises = sweeper.sweep(loss, rows)
        ascents = rows.ascents()
        self._estimate(loss)
        self.ascent = float(ascents.sum())
        if is_new_majoriser:  # That lowers D, but does not mean an overshoot.
            rises[:] = 0
            duals.update_penalty()
        # With a hinge, a few rows keep moving long after the others have settled.
        for _ in range(2 if loss.margin.kinked else 1):
            latest = rows.ascents()
            rises += sweeper.sweep(loss, rows, np.flatnonzero(latest > latest.mean()))
        expected, actual = rises[0], rises[1] + duals.penalty
        duals.update_penalty()

        if self._overshoots(phase, expected, actual - duals.penalty):
            sweeper.halve_batch()
            if not duals.penalty < duals.linear_part() < math.inf:
                duals.clear()
            return
        if self._n_iterations > _PATIENCE:
            settle_conflicts(sweeper, loss, ascents)
        if phase.is_convex and self._n_iterations > self._plain_iterations:
            n_rounds = min(_MAX_ROUNDS, _ROUNDS_PER_ITERATION * self._n_iterations)
            accelerate(sweeper, loss, ascents, n_rounds)
        if duals.intercept_term() > 2 * self.gap:
            size = min(2 * sweeper.bias_squared, self._max_bias_squared)
            sweeper.set_bias_squared(size)

    def _estimate(self, loss: Loss) -> None:
        duals = self.duals
        losses, gaps = duals.states[:, LOSS], duals.states[:, GAP]
        self.primal_scale, decrease = 1.0, 0.0
        if loss.margin.kinked and self._may_scale:
            # A shared loss counts the margin against the top rival in two terms.
            n_terms = 1 + loss.share if isinstance(loss, SharedPiecewise) else 1
            self.primal_scale, decrease = _best_scale(
                losses / n_terms, n_terms * duals.sample_weight, duals.penalty
            )
        self.value = duals.total(losses) + duals.penalty - decrease
        self.gap = abs(duals.total(np.abs(gaps)) - decrease)

    def _overshoots(self, phase: Phase, expected: float, actual: float) -> bool:
        """Return whether a batch overshoots, because its rows' steps are correlated."""
        if not math.isfinite(actual):
            return True
        if phase.is_convex:
            rounding = ROUNDING * abs(self.duals.linear_part())
            return actual < _OVERSHOOT * expected - rounding
        # Otherwise the majorisers change at each step, so use the gap instead of D.
        self._gaps.append(self.gap)
        if len(self._gaps) - np.argmin(self._gaps) <= _MAX_SETBACKS:
            return False
        self._gaps.clear()
        return True

    def _precision(self, task: Task) -> np.dtype:
        """Return float32 for sparse rows if it is safe, as they are memory-bound."""
        extremes = np.array([self._rates.max(), self._squared_norms.max()])
        bounds = task.penalty.rules.bounds
        suits_single = (
            task.problem.rows.is_sparse
            and (bounds is None or bounds.are_signs)
            and self.accuracy.target_tol >= _MIN_SINGLE_ACCURACY
            and (self._rates * self._squared_norms).max() < _MAX_SINGLE_Q_II
            and ((extremes > 1 / _SINGLE_RANGE) & (extremes < _SINGLE_RANGE)).all()
        )
        return np.dtype(np.float32) if suits_single else task.problem.rows.dtype


def _best_scale(
    losses: ndarray, sample_weight: ndarray, penalty: float
) -> tuple[float, float]:
    """Return the factor on a hinge's coef with the lowest objective, and the decrease.

    With weak regularisation, the noise of the steps leaves many rows just inside the
    margin. Their loss can be many times the optimal objective, and slightly larger
    weights remove it. Each row's loss is treated as that of a single margin, which
    underestimates the decrease.
    """
    short = np.flatnonzero(losses > 0)
    short = short[:: 1 + len(short) // 2000]  # The scale need not be exact.
    margins = 1 - losses[short].astype(np.float64)
    totals = np.maximum(0, 1 - np.outer(_SCALES, margins)) @ sample_weight[short]
    if not totals[0] > 0:
        return 1.0, 0.0
    totals *= (sample_weight @ losses) / totals[0]
    values = totals + _SCALES**2 * penalty
    best = np.argmin(values)
    return float(_SCALES[best]), float(values[0] - values[best])
