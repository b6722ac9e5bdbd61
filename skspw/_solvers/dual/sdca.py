"""One iteration of SDCA: sweeps over the rows, and an update of the multipliers.

The constraint r = -Σ s_i a_i / λ = 0 is met by the method of multipliers, and its
multiplier is the intercept b₀. A sweep maximises the augmented Lagrangian, under which
the scores have the intercept b = b₀ + B² r. That is liblinear's bias feature of value
B, with its penalty on b - b₀. Between sweeps, b₀ ← b. Each Q_ii includes s_i B² / λ.

Up to 16 rows step at once, as in mini-batch SDCA (Takáč, Bijral, Richtárik and Srebro,
2013). Their steps are not shortened. The batch is halved if they overshoot.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..._engines.auto import fused_engine
from ..._engines.kernels.layout import ASCENT, GAP, LOSS, MAX_BATCH, Q_II
from ..._losses import AgainstEach, Loss
from ..accuracy import SMALL_Q_II, Accuracy, DualNoise
from ..protocol import Task
from .variables import DualVariables

_INTERCEPT_SHARE = 0.07
"""B² as a share of a typical ‖x‖². More slows W, and less the intercept."""
_ROW_Q, _CLASS_Q = 0.1, 30
"""Under a strong decay a row, or a whole class, must still move b so far."""
_CONVEX_GROWTH, _NON_CONVEX_GROWTH = 16, 4
"""How far B² may grow. With more a batch overshoots, which only a convex loss shows in
time."""
_MIN_Q_II = 1e-12
"""The steps divide by Q_ii, and a row may be empty."""
_MIN_SINGLE_ACCURACY, _MAX_SINGLE_Q_II, _SINGLE_RANGE = 1e-4, 1e5, 1e12
"""Beyond these float32 has too few digits, or comes near the end of its range."""
_WESTON_WATKINS_NOISE = 1.5e-3
"""The gap at which the Weston-Watkins steps stall, as they are not exact."""
_OVERSHOOT = 0.5
"""A batch that raises D by under this share of what its rows expect is too large."""
_MAX_SETBACKS = 4
"""So is one under which the gap has not fallen for this many iterations."""
_MIN_BATCHES = 32
"""Rows that keep each other moving must seldom share a batch, however few."""
_DENSE_LANES = 8
"""A smaller batch of dense rows takes as long to multiply as one of this size."""
_PATIENCE, _REVISITED_SHARE = 6, 0.5
"""After so many sweeps, a few rows get this share of a sweep to themselves."""
_OF_MEAN_GAP, _OF_LARGEST_GAP, _FEW = 10, 0.03, 0.01
"""Those are the rows above both of these gaps, if they are under this share of all.
More of them are an overlap of classes, whose leaders revisits would keep changing."""
_WEAK_Q_II = 30
"""Below this, ordinary sweeps soon settle equal rows."""
_SCALES = 1 + np.append(0, np.geomspace(1e-5, 1, 18))
"""The multiples of a hinge's coef that are tried, ever further from 1."""


class Phase(NamedTuple):
    """The loss that the steps are taken on."""

    loss: Loss
    is_convex: bool
    hysteresis: float = 0.0
    """How far a leading class may fall behind before the majoriser changes."""


class Sdca:
    """Sweeps over the rows, and estimates the objective and the gap as it goes."""

    def __init__(self, task: Task) -> None:
        problem, block = task.problem, task.problem.block
        self._index, self._squared_norms = block.index, problem.squared_norms
        sample_weight = block.sample_weight[block.index]
        self._rates = sample_weight / task.penalty.weight_decay
        # Of the rows as the steps see them: sparse ones are not centred.
        self._mean_q_ii = float((self._rates * self._squared_norms).mean())
        noise = _WESTON_WATKINS_NOISE * isinstance(task.loss, AgainstEach)
        self.accuracy = Accuracy(task, DualNoise(noise, self._mean_q_ii))
        mean_squared_norm = float(
            np.average(self._squared_norms, weights=sample_weight)
        )
        self.duals = DualVariables(task, self._precision(task), mean_squared_norm)
        self._block = block
        self._values_per_row = problem.rows.n_values / problem.rows.n_rows
        self._least_lanes = 1 if problem.rows.is_sparse else _DENSE_LANES
        self._generator, self._batch_size = np.random.default_rng(0), MAX_BATCH

        rows_a_class = len(self._index) / max(2, problem.n_scores)
        least = min(_ROW_Q, _CLASS_Q / rows_a_class) / self._rates.mean()
        size = max(_INTERCEPT_SHARE * np.median(self._squared_norms), least)
        self._set_bias_squared(problem.fit_intercept * float(size))
        growth = _CONVEX_GROWTH if task.loss.convex else _NON_CONVEX_GROWTH
        self._max_bias_squared = growth * self._bias_squared
        if task.state is not None and "offsets" in task.state:
            self.duals.resume(task.state)
        elif task.start is not None and task.loss.convex:
            self.duals.start_from(task.start, self._bias_squared)

        self._gaps: list[float] = []
        self.n_sweeps = 0.0
        """The rows that have been stepped on, over all rows. Revisits count once."""
        self.work = 0.0
        """The same, with those of halved batches counted at what they cost."""
        self.value = self.gap = math.inf
        """The objective and the duality gap, as of each row's last visit."""
        self.primal_scale = 1.0
        """The multiple of the coef for which those two hold; see `_best_scale`."""
        self.majoriser_error = 0.0
        """How far the majorisers were above the losses, if those are not convex."""

    @property
    def is_in_range(self) -> bool:
        """Whether the rows' steps suit the precision, and outweigh the intercept's."""
        limits = np.finfo(self.duals.states.dtype)
        is_moderate = limits.tiny**0.5 < self._rates.max() < limits.max**0.5
        is_seen = self.duals.states[:, Q_II].max() < 1 / limits.eps
        return bool(is_moderate and is_seen and self._mean_q_ii >= SMALL_Q_II)

    def iterate(self, phase: Phase) -> None:
        """Sweep all the rows, and then again those that moved most."""
        duals, states = self.duals, self.duals.states
        ascents = self._sweep(phase, np.arange(len(states)))
        self._estimate(phase)
        # With a hinge, a few rows keep moving long after the others have settled.
        for _ in range(2 if phase.loss.margin.kinked else 1):
            by_row = duals.sample_weight * states[:, ASCENT]
            ascents += self._sweep(phase, np.flatnonzero(by_row > by_row.mean()))
        if self.n_sweeps > _PATIENCE and self._mean_q_ii > _WEAK_Q_II:
            ascents += self._revisit(phase)
        expected, actual = ascents[0], ascents[1] + duals.penalty
        duals.update_penalty()

        if self._overshoots(phase, expected, actual - duals.penalty):
            self._batch_size = max(1, self._batch_size // 2)
            if not duals.penalty < duals.linear_part() < math.inf:
                duals.clear()
        elif duals.intercept_term() > 2 * self.gap:
            size = min(2 * self._bias_squared, self._max_bias_squared)
            self._set_bias_squared(size)

    def _revisit(self, phase: Phase) -> ndarray:
        """Spend part of a sweep on the rows that hold most of the gap, if they are few.

        Equal rows with different labels undo each other's steps, and need Q_ii of them.
        """
        gaps = self.duals.sample_weight * abs(self.duals.states[:, GAP])
        large = max(_OF_MEAN_GAP * gaps.mean(), _OF_LARGEST_GAP * gaps.max())
        positions = np.flatnonzero(gaps > large)
        if not 0 < len(positions) < max(_FEW * len(gaps), MAX_BATCH):
            return np.zeros(2)
        n_repeats = int(_REVISITED_SHARE * len(gaps) / len(positions))
        return self._sweep(phase, positions, n_repeats)

    def _estimate(self, phase: Phase) -> None:
        duals = self.duals
        losses, gaps = duals.states[:, LOSS], duals.states[:, GAP]
        self.primal_scale, decrease = 1.0, 0.0
        if phase.loss.margin.kinked:
            self.primal_scale, decrease = _best_scale(
                losses, duals.sample_weight, duals.penalty
            )
        self.value = duals.total(losses) + duals.penalty - decrease
        self.gap = abs(duals.total(np.abs(gaps)) - decrease)
        self.majoriser_error = -duals.total(np.minimum(gaps, 0))

    def _overshoots(self, phase: Phase, expected: float, actual: float) -> bool:
        """Say whether the rows of a batch overshoot, as they push the same way."""
        if not math.isfinite(actual):
            return True
        if phase.is_convex:
            rounding = 1e-5 * abs(self.duals.linear_part())
            return actual < _OVERSHOOT * expected - rounding
        # Other losses lower their majorisers as they go, so D says nothing.
        self._gaps.append(self.gap)
        if len(self._gaps) - np.argmin(self._gaps) <= _MAX_SETBACKS:
            return False
        self._gaps.clear()
        return True

    def _sweep(self, phase: Phase, positions: ndarray, n_repeats: int = 1) -> ndarray:
        """Step on these rows, and give the expected and the actual rise of D.

        The first counts a row's last visit, and the second leaves out the penalty.
        """
        duals = self.duals
        duals.coef[-1] += self._bias_squared * duals.residual
        duals.free.move_anchor()
        before = self._linear_part()
        batch_size = min(self._batch_size, 1 + len(positions) // _MIN_BATCHES)
        # No batch may hold a row twice, so all but the last visit take whole batches.
        orders = self._generator.permuted(np.tile(positions, (n_repeats, 1)), axis=1)
        n_whole = len(positions) - len(positions) % batch_size
        order = np.append(orders[:-1, :n_whole], orders[-1])
        cuts = duals.multipliers.cuts(len(order), self._values_per_row, batch_size)
        for part in np.split(order, cuts):
            fused_engine().dual_sweep(
                self._block,
                duals.center,
                phase.loss,
                phase.hysteresis,
                part,
                batch_size,
                duals.states,
                duals.padded_coef,
                self._bias_squared,
                duals.residual,
            )
            duals.multipliers.update()
        share = len(positions) / len(self._index)
        self.n_sweeps += share
        self.work += share * max(1, self._least_lanes / self._batch_size)
        expected = duals.sample_weight[positions] @ duals.states[positions, ASCENT]
        return np.array([expected, self._linear_part() - before])

    def _linear_part(self) -> float:
        """Give `DualVariables.linear_part`, with the penalties of the multipliers."""
        duals = self.duals
        squares = self._bias_squared * float(duals.residual @ duals.residual)
        squares += float(np.square(duals.free.residual).sum())
        return duals.linear_part() + duals.decay / 2 * squares

    def _set_bias_squared(self, size: float) -> None:
        self._bias_squared = size
        q_ii = self._rates * (self._squared_norms + size)
        self.duals.states[:, Q_II] = np.maximum(q_ii, _MIN_Q_II)

    def _precision(self, task: Task) -> np.dtype:
        """Choose float32 for sparse rows if it is safe, as they wait on memory."""
        extremes = np.array([self._rates.max(), self._squared_norms.max()])
        bounds = task.penalty.rules.bounds
        suits_single = (
            task.problem.rows.is_sparse
            and (bounds is None or bounds.are_signs)
            and self.accuracy.wanted >= _MIN_SINGLE_ACCURACY
            and (self._rates * self._squared_norms).max() < _MAX_SINGLE_Q_II
            and ((extremes > 1 / _SINGLE_RANGE) & (extremes < _SINGLE_RANGE)).all()
        )
        return np.dtype(np.float32) if suits_single else task.problem.rows.dtype


def _best_scale(
    losses: ndarray, sample_weight: ndarray, penalty: float
) -> tuple[float, float]:
    """Find the multiple of a hinge's coef with the least objective, and the decrease.

    Under a weak decay, the noise of the steps leaves many rows just short of the
    margin. Their loss can be many times the minimum, and slightly larger weights are
    rid of it. Each row's loss is taken for that of a single margin, which understates
    the decrease.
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
