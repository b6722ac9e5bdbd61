"""Rows that undo each other's steps, such as equal rows with different labels.

Their dual variables must grow together, which leaves the weights unchanged. A step
moves one of them by about 1 / Q_ii, so that would take about Q_ii sweeps. Here their
common drift is doubled between short sweeps for as long as D rises, which takes about
log₂ Q_ii rounds.
"""

import math

import numpy as np
from numpy import ndarray

from ..._engines.kernels.layout import MAX_BATCH, Q_II
from ..._losses import Loss
from .sweeps import Sweeper
from .variables import RowStates
from .working_set import working_set

_OF_MEAN_ASCENT, _OF_LARGEST_ASCENT = 10, 0.03
"""A row may be in a conflict if its ascent exceeds both these multiples: of the mean
ascent, and of the largest."""
_FEW_ROWS, _OF_TOTAL_ASCENT = 0.05, 0.3
"""Such rows are handled here if they are under this fraction of the rows, and have over
this fraction of the total ascent. More such rows indicate overlapping classes."""
LARGE_Q_II = 30
"""The Q_ii below which plain sweeps soon resolve a conflict or minimise a smooth
loss."""
_SPARE_ROUNDS, _N_SWEEPS = 6, 3
"""The number of rounds beyond log₂ Q_ii, and of sweeps after each extrapolation."""
_MIN_GROWTH = 6
"""The minimum number of successful rounds for a drift to count as a conflict."""


def settle_conflicts(sweeper: Sweeper, loss: Loss, ascents: ndarray) -> None:
    """Maximise D over a few rows, if they make up much of the last full sweep's ascent.

    `ascents`, of shape (n_rows,), holds the rise of D that each step predicted.
    """
    duals = sweeper.duals
    large = max(_OF_MEAN_ASCENT * ascents.mean(), _OF_LARGEST_ASCENT * ascents.max())
    positions = np.flatnonzero(ascents > large)
    q_ii = duals.states[positions, Q_II].max(initial=0)
    if (
        q_ii > LARGE_Q_II
        and len(positions) < max(_FEW_ROWS * len(ascents), MAX_BATCH)
        and ascents[positions].sum() > _OF_TOTAL_ASCENT * ascents.sum()
    ):
        with working_set(duals.rows, positions, has_sparse_duals=False) as (rows,):
            _follow_drift(sweeper, loss, rows, _SPARE_ROUNDS + int(math.log2(q_ii)))


def _follow_drift(sweeper: Sweeper, loss: Loss, rows: RowStates, n_rounds: int) -> None:
    """Double the change of the last round, and restart whenever that lowers D."""
    duals, every = sweeper.duals, np.arange(len(rows.states))
    value = sweeper.linear_part([rows]) - duals.penalty
    drift, n_accepted = np.zeros_like(rows.values), 0
    for _ in range(n_rounds):
        states, values = rows.states.copy(), rows.values.copy()
        # The first round after a start only finds the balance between the rows.
        extrapolates = n_accepted > 1
        if extrapolates:
            _move(sweeper, rows, _within_bounds(values, 2 * drift))
        sweeper.steps(loss, rows, every, _N_SWEEPS)
        duals.update_penalty()
        new_value = sweeper.linear_part([rows]) - duals.penalty
        if extrapolates and not new_value >= value:
            _move(sweeper, rows, values)
            rows.states[:] = states
            if n_accepted < _MIN_GROWTH:
                break
            n_accepted = 0
        else:
            value, drift, n_accepted = new_value, rows.values - values, n_accepted + 1
    duals.update_penalty()


def _within_bounds(values: ndarray, step: ndarray) -> ndarray:
    """Add the `step`, shortened in each row so that no dual variable crosses ±1."""
    room = np.where((abs(values) <= 1) & (values * step > 0), 1 - abs(values), np.inf)
    lengths = np.divide(room, abs(step)).min(axis=(1, 2), initial=1, keepdims=True)
    return values + lengths * step


def _move(sweeper: Sweeper, rows: RowStates, values: ndarray) -> None:
    """Set the dual variables of some rows, and update the weights to match."""
    duals, block = sweeper.duals, rows.block
    change = rows.values[:, 0].astype(np.float64) - values[:, 0]
    change *= rows.sample_weight[:, None] / duals.decay
    rows.values[:] = values
    # In float64, as the rows' terms are large and cancel.
    if len(duals.center):
        duals.coef[:-1] += (block.read(block.index) - duals.center).T @ change
    else:
        X = block.X[block.index]
        columns = np.unique(X.indices)
        duals.coef[columns] += X[:, columns].T @ change
    duals.residual += change.sum(axis=0)
    duals.coef[-1] += sweeper.bias_squared * change.sum(axis=0)
    duals.multipliers.update()
