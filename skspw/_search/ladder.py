"""The decays that a race may try, and where it sets out."""

import math
from typing import NamedTuple, Self

import numpy as np

from .._training import Training
from .grid import default_grid, positive_variances

_FIRST = 1e-4
"""Of the total scatter of X. Most data sets' best decay is one or two steps weaker."""
_FAINT = 1e-8
"""Of the scatter of the narrowest column. `LogisticRegressionCV` reaches as far."""
_N_BEYOND_FAINT = 8


class Ladder(NamedTuple):
    decays: list[float]
    """Falling. A *rung* is a position here."""
    first: int = 0
    stride: int = 1
    """The rungs in a step."""
    faint: int | None = None
    """A rung so weak that it hides no direction of X."""

    @classmethod
    def of(cls, training: Training) -> Self:
        if not training.solver.minimises:
            decays = default_grid(training).tolist()
            return cls(decays, first=len(decays) // 2)
        scatters = training.data.total_weight * positive_variances(training)
        # A few wide columns set the sum, so the start follows the geometric mean.
        typical = len(scatters) * np.exp(np.log(scatters).mean())
        top, first, faint = map(
            _half_decades, (scatters.sum(), _FIRST * typical, _FAINT * scatters.min())
        )
        powers = range(top, faint - _N_BEYOND_FAINT - 1, -1)
        decays = [float(f"{1 + 2 * (n % 2)}e{n // 2}") for n in powers]
        return cls(decays, top - first, stride=2, faint=top - faint)

    def clip(self, rung: int) -> int:
        return min(max(rung, 0), len(self.decays) - 1)


def _half_decades(value: float) -> int:
    return round(2 * math.log10(value))
