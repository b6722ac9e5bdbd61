"""Features without a penalty, which the dual solver fits as it does the intercept.

Each adds the constraint Σ s_i x_ij a_i = 0, whose multiplier is its weight. A sweep
penalises that weight's distance from an *anchor*, which is then moved to the weight.
"""

import numpy as np
from numpy import ndarray

from ..._problem.linalg import reciprocal
from ..._problem.whitening import FreeColumns
from ..certificate import allowance
from ..protocol import Task

_GROWTH, _MAX_MOVE = 1.3, 0.5
"""The factor by which a drifting weight's step grows per sweep, and the largest change
in a score that it may grow to."""


class FreeWeights:
    """The rows of a coef for the unpenalised features, if there are any."""

    def __init__(self, task: Task, coef: ndarray) -> None:
        """Keep a reference to `coef`, which is updated in place."""
        self._problem, self._coef = task.problem, coef
        factors = task.penalty.factors
        self._free = (
            None if factors is None else FreeColumns(task.problem, factors == 0)
        )
        self.features = np.flatnonzero([] if factors is None else factors == 0)
        self.anchor = np.zeros((len(self.features), coef.shape[1]))
        self._last_residual, self._gains = self.anchor.copy(), np.ones_like(self.anchor)
        if len(self.features):
            block = task.problem.block
            values = block.read(block.index, np.float64, self.features)
            self._max_moves = _MAX_MOVE * reciprocal(np.ptp(values, axis=0))[:, None]

    @property
    def weights(self) -> ndarray:
        return self._coef[self.features].astype(np.float64)

    @property
    def residual(self) -> ndarray:
        """-Σ s_i x_ij a_i / λ, which is zero when the constraints hold."""
        return self.weights - self.anchor

    def set(self, weights: ndarray, residual: ndarray) -> None:
        """Write the weights to the coef, and set the anchor to give this residual."""
        self._coef[self.features] = weights
        self.anchor = self.weights - residual

    def move_anchor(self) -> None:
        """Move the anchor by the residual, or further for a weight that keeps drifting.

        If a feature never occurs in a class, that class's weight tends to minus
        infinity, and plain steps shrink as fast as the gap does. So a step grows for as
        long as its sign is unchanged, as in Rprop (Riedmiller and Braun, 1993).
        """
        if not len(self.features):
            return
        residual, last = self.residual, self._last_residual
        gains = np.where(residual * last > last**2 / 2, _GROWTH * self._gains, 1.0)
        self._gains = np.minimum(gains, np.fmax(1, self._max_moves / abs(residual)))
        self._last_residual = residual
        self.set(self.weights + self._gains * residual, residual)

    def allowance(self, in_b: ndarray, mean_squared_norm: float) -> float:
        """Bound how far changing these weights can lower the minorants, divided by λ.

        `in_b` is the intercept's residual.
        """
        if self._free is None:
            return 0.0
        free, residual = self._free, self.residual
        if self._problem.rows.is_sparse:
            residual -= np.outer(self._problem.stats.center[self.features], in_b)
        norms = free.norms(residual[np.isin(self.features, free.columns)])
        radii = np.maximum(1, free.spreads(self._coef[free.columns]))
        return allowance(norms, radii, mean_squared_norm)
