"""Scaling up the weights, to lift rows over the margin of a hinge.

Under a weak decay, the noise of the steps leaves many rows just short of it. Their loss
can be many times the minimum, while a slightly higher penalty would be rid of it.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..._losses import Margin

_FACTORS = 1 + np.append(0, np.geomspace(1e-5, 1, 18))
_MAX_ROWS = 2000
"""The factor need not be exact, so a sample of the rows with a loss will do."""


class Inflation(NamedTuple):
    factor: float = 1.0
    gain: float = 0.0


def best_inflation(
    margin: Margin, losses: ndarray, sample_weight: ndarray, penalty: float
) -> Inflation:
    """As if each row's loss were that of a single lead, which understates the gain."""
    if not margin.kinked:
        return Inflation()
    short = np.flatnonzero(losses > 0)
    short = short[:: 1 + len(short) // _MAX_ROWS]
    leads = 1 - losses[short].astype(np.float64)
    totals = np.maximum(0, 1 - np.outer(_FACTORS, leads)) @ sample_weight[short]
    if not totals[0] > 0:
        return Inflation()
    totals *= (sample_weight @ losses) / totals[0]
    values = totals + _FACTORS**2 * penalty
    best = np.argmin(values)
    return Inflation(float(_FACTORS[best]), float(values[0] - values[best]))
