"""How close to its minimum a solver must bring the objective."""

import math
from typing import NamedTuple

from .._losses import Loss

_DEFAULT_TOL = 1e-5
_SMOOTH_ACCURACY, _KINKED_ACCURACY = 1e-3, 1e-2
"""What the default `tol` promises. Only with kinks is it dear to get closer."""
AIM = 0.95
"""The rest of the accuracy is left for rounding the weights."""


class Accuracy(NamedTuple):
    """Shares of the minimum."""

    wanted: float
    promised: float
    """A fit that may be further off warns. A tighter `tol` is only an aim."""

    @classmethod
    def of(cls, loss: Loss, tol: float) -> "Accuracy":
        is_smooth = loss.convex and not loss.kinked
        default = _SMOOTH_ACCURACY if is_smooth else _KINKED_ACCURACY
        wanted = default * math.sqrt(tol / _DEFAULT_TOL)
        return cls(wanted, max(default, wanted))
