"""Bounds on the weights, as one more block of dual variables.

With a multiplier ν for each bounded weight, the weights are W(a) + ν, and D gains the
term λ ν · W. For given a, the best ν is that which clips W(a) to the bounds. So the
weights are clipped a few times per sweep, and the rows' steps can ignore the bounds.
"""

import math

import numpy as np
from numpy import ndarray

from ..._penalties import Bounds

_VALUES_PER_WEIGHT, _OVERHEAD = 2, 100_000
"""The number of values of X swept between clippings: per bounded weight, and fixed.
This keeps clipping to a fraction of the cost of a sweep."""


class BoundMultipliers:
    """The multipliers ν of the features that have a bound, if there are any."""

    def __init__(self, bounds: Bounds | None, coef: ndarray) -> None:
        """Keep a reference to `coef`, which is updated in place."""
        bounds = bounds or Bounds(coef[:0], coef[:0])
        self._coef, self._features = coef, np.flatnonzero(bounds.are_finite.any(1))
        self._bounds = Bounds(*(b[self._features].astype(coef.dtype) for b in bounds))
        self.values = np.zeros_like(self._bounds.lower)
        self.linear_part = 0.0
        """ν · W, which is zero if the bounds only constrain signs."""

    def update(self) -> None:
        """Maximise D over ν, which brings the weights within their bounds."""
        unbounded = self._coef[self._features]
        unbounded -= self.values
        self._coef[self._features] = weights = self._bounds.clip(unbounded)
        np.subtract(weights, unbounded, out=self.values)
        self.linear_part = float(np.vdot(self.values, weights))

    def cuts(self, n_rows: int, values_per_row: float, batch_size: int) -> range:
        """Return the batch boundaries in a sweep at which to call `update`."""
        n_values = _OVERHEAD + _VALUES_PER_WEIGHT * self.values.size
        interval = batch_size * math.ceil(n_values / values_per_row / batch_size)
        return range(interval, n_rows if self.values.size else 0, interval)
