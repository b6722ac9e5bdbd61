"""A sweep of SDCA: one step on each of a set of rows, in random order.

The constraint r = -Σ s_i a_i / λ = 0 is met by the method of multipliers, and its
multiplier is the intercept b₀. A sweep maximises the augmented Lagrangian, under which
the scores have the intercept b = b₀ + B² r. That is liblinear's bias feature of value
B, with its penalty on b - b₀. Between sweeps, b₀ ← b. Each Q_ii includes s_i B² / λ.

Up to 16 rows step at once, as in mini-batch SDCA (Takáč, Bijral, Richtárik and Srebro,
2013). Their steps are not damped. Instead, the batch is halved if they overshoot.
"""

from collections.abc import Iterable

import numpy as np
from numpy import ndarray

from ..._engines.auto import fused_engine
from ..._engines.kernels.layout import MAX_BATCH, OFFSET, Q_II
from ..._losses import Loss
from ..._problem import Problem
from .variables import DualVariables, RowStates

_MIN_Q_II = 1e-12
"""The floor on Q_ii. The steps divide by it, and a row may be all zeros."""
_MIN_BATCHES = 32
"""The minimum number of batches in a sweep, so that interacting rows seldom share
one."""
_DENSE_LANES = 8
"""The smallest efficient batch of dense rows. A smaller one takes just as long."""
_SLOT_COST = 4
"""The relative cost per class when a row keeps its own subset of the classes."""


class Sweeper:
    """Takes steps on the dual variables, and counts their cost."""

    bias_squared: float
    """B², which `set_bias_squared` must set before the first sweep."""

    def __init__(self, problem: Problem, duals: DualVariables) -> None:
        self.duals, self._squared_norms = duals, problem.squared_norms
        self._values_per_row = problem.rows.n_values / problem.rows.n_rows
        self._least_lanes = 1 if problem.rows.is_sparse else _DENSE_LANES
        self._generator, self._batch_size = np.random.default_rng(0), MAX_BATCH
        self.work = 0.0
        """The cost so far, in sweeps over all the rows at the full batch size."""

    def set_bias_squared(self, size: float) -> None:
        duals, self.bias_squared = self.duals, size
        q_ii = duals.sample_weight / duals.decay * (self._squared_norms + size)
        duals.states[:, Q_II] = np.maximum(q_ii, _MIN_Q_II)

    def halve_batch(self) -> None:
        self._batch_size = max(1, self._batch_size // 2)

    def update_intercept(self) -> None:
        """Move the multiplier b₀ to the current intercept b."""
        self.duals.coef[-1] += self.bias_squared * self.duals.residual

    def sweep(
        self, loss: Loss, rows: RowStates, positions: ndarray | None = None
    ) -> ndarray:
        """Take a step on the rows at `positions`, or on all the rows.

        The constraints' multipliers are updated first, unless `rows` is a working set.

        Return the predicted and the actual rise of D, the latter without the penalty.
        """
        duals = self.duals
        positions = np.arange(len(rows.states)) if positions is None else positions
        if rows is duals.rows:
            self.update_intercept()
            duals.free.move_anchor()
        before = self.linear_part([rows])
        self.steps(loss, rows, positions)
        expected = rows.ascents()[positions].sum()
        return np.array([expected, self.linear_part([rows]) - before])

    def steps(
        self, loss: Loss, rows: RowStates, positions: ndarray, n_repeats: int = 1
    ) -> None:
        """Take `n_repeats` steps on each of the rows at `positions`."""
        duals = self.duals
        batch_size = min(self._batch_size, 1 + len(positions) // _MIN_BATCHES)
        # No batch may hold a row twice, so all but the last visit take whole batches.
        orders = self._generator.permuted(np.tile(positions, (n_repeats, 1)), axis=1)
        n_whole = len(positions) - len(positions) % batch_size
        order = np.append(orders[:-1, :n_whole], orders[-1])
        cuts = duals.multipliers.cuts(len(order), self._values_per_row, batch_size)
        for part in np.split(order, cuts):
            fused_engine().dual_sweep(
                rows.block,
                duals.center,
                loss,
                part,
                batch_size,
                rows.states,
                duals.padded_coef,
                self.bias_squared,
                duals.residual,
                rows.classes,
            )
            duals.multipliers.update()

        width = min(1, _SLOT_COST * rows.values.shape[2] / len(duals.residual))
        slowdown = max(1, self._least_lanes / self._batch_size)
        self.work += len(order) / len(duals.states) * width * slowdown

    def linear_part(self, groups: Iterable[RowStates]) -> float:
        """Return the terms of the augmented Lagrangian that sweeps of `groups` change.

        The penalty on W is left out, because it takes a pass over the weights.
        """
        duals = self.duals
        squares = self.bias_squared * float(duals.residual @ duals.residual)
        squares += float(np.square(duals.free.residual).sum())
        offsets = sum(rows.total(OFFSET) for rows in groups)
        return offsets - duals.constraint_terms() + duals.decay / 2 * squares
