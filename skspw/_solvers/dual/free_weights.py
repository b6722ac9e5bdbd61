"""Features without a penalty, which the dual solver fits as it does the intercept.

Each adds the constraint Σ s_i x_ij a_i = 0, whose multiplier is its weight. A sweep
penalises that weight's distance from an *anchor*, which then moves to it.
"""

import numpy as np
from numpy import ndarray

from ..free_columns import FreeColumns
from ..protocol import Task


class FreeWeights:
    """The rows of a coef for the free features, which may be none."""

    def __init__(self, task: Task, coef: ndarray) -> None:
        """Go with `coef`, which is changed in place."""
        self._problem, self._coef = task.problem, coef
        factors = task.penalty.factors
        self._free = (
            None if factors is None else FreeColumns(task.problem, task.penalty)
        )
        self.features = np.flatnonzero([] if factors is None else factors == 0)
        self.anchor = np.zeros((len(self.features), coef.shape[1]))

    @property
    def weights(self) -> ndarray:
        return self._coef[self.features].astype(np.float64)

    @property
    def residual(self) -> ndarray:
        """-Σ s_i x_ij a_i / λ, which the constraints want to be zero."""
        return self.weights - self.anchor

    def set(self, weights: ndarray, residual: ndarray) -> None:
        """Put the weights in the coef, and the anchor where it leaves this residual."""
        self._coef[self.features] = weights
        self.anchor = self.weights - residual

    def move_anchor(self) -> None:
        residual = self.residual
        self.set(self.weights + residual, residual)

    def allowance(self, in_b: ndarray, mean_squared_norm: float) -> float:
        """Bound how far other free weights can lower the minorants, over λ.

        `in_b` is the intercept's residual.
        """
        if self._free is None:
            return 0.0
        free, residual = self._free, self.residual
        if self._problem.rows.is_sparse:
            residual -= np.outer(self._problem.stats.center[self.features], in_b)
        slopes = free.slopes(residual[np.isin(self.features, free.columns)])
        sizes = np.linalg.norm(slopes, axis=0)
        distances = np.maximum(1, free.spreads(self._coef[free.columns]))
        return float(sizes @ (mean_squared_norm * sizes / 2 + distances))
