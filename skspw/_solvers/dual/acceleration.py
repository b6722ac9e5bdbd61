"""Repeated sweeps over the working set, with momentum.

With weak regularisation the dual problem is ill-conditioned, and plain sweeps take
hundreds of similar steps. So each round starts by extrapolating the previous one, with
Nesterov's momentum and the adaptive restart of O'Donoghue and Candès (2015).
The extrapolated dual variables may be infeasible. The sweep that follows replaces them
with feasible ones, so D remains a lower bound.
"""

import numpy as np
from numpy import ndarray

from ..._engines.kernels.layout import OFFSET
from ..._losses import Loss
from .sweeps import Sweeper
from .variables import RowStates
from .working_set import working_set

_MAX_MOMENTUM = 0.9
"""The cap on the momentum. More amplifies the random order's noise, and is no
faster."""
_SOLVED = 0.03
"""The rounds end when the ascent has fallen to this fraction of the first round's."""
ROUNDING = 1e-5
"""The relative change in D that may be rounding error in float32."""


def accelerate(sweeper: Sweeper, loss: Loss, ascents: ndarray, max_rounds: int) -> None:
    """Maximise D over the rows that moved in the last full sweep.

    `ascents`, of shape (n_rows,), holds the rise of D that each step of that sweep
    predicted. A round that loses more than their sum has diverged, and is undone.
    """
    duals, moving = sweeper.duals, np.flatnonzero(ascents)
    if not len(moving):
        return
    with working_set(duals.rows, moving, loss.margin.vanishes) as groups:
        # The weights and the residuals are linear in the dual variables.
        momentum = _Momentum(
            [duals.padded_coef, duals.residual, duals.multipliers.values]
            + [rows.values for rows in groups]
            + [rows.states[:, OFFSET] for rows in groups]
        )
        value, expected = sweeper.linear_part(groups) - duals.penalty, []
        max_fall = ascents.sum() + ROUNDING * abs(duals.linear_part())
        for _ in range(max_rounds):
            momentum.extrapolate()
            expected.append(_sweep_groups(sweeper, loss, groups))
            duals.update_penalty()
            previous, value = value, sweeper.linear_part(groups) - duals.penalty
            if not previous - value <= max_fall:
                momentum.undo()
                duals.multipliers.update()
                duals.update_penalty()
                sweeper.halve_batch()
                break
            if expected[-1] <= _SOLVED * expected[0]:
                break
            if value < previous:
                momentum.restart()
            sweeper.update_intercept()  # Once per sweep would diverge under momentum.


def _sweep_groups(sweeper: Sweeper, loss: Loss, groups: list[RowStates]) -> float:
    """Sweep all rows, then those that moved most. Return the first sweep's ascent."""
    expected = sum(sweeper.sweep(loss, rows)[0] for rows in groups)
    mean = expected / sum(len(rows.states) for rows in groups)
    for rows in groups:
        sweeper.sweep(loss, rows, np.flatnonzero(rows.ascents() > mean))
    return float(expected)


class _Momentum:
    """Extrapolates arrays in place, along their change since the last extrapolation."""

    def __init__(self, arrays: list[ndarray]) -> None:
        self._pairs = [(array, array.copy()) for array in arrays]
        self._n_steps = 0

    def extrapolate(self) -> None:
        factor = min(_MAX_MOMENTUM, self._n_steps / (self._n_steps + 2))
        self._n_steps += 1
        for array, previous in self._pairs:
            step = array - previous
            previous[:] = array
            step *= factor
            array += step

    def restart(self) -> None:
        self._n_steps = 0

    def undo(self) -> None:
        """Restore the arrays to their values before the last extrapolation."""
        for array, previous in self._pairs:
            array[:] = previous
