"""Rewrite a penalty as an equivalent one that is simpler to optimise."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy import ndarray

from .._losses import Loss
from .._penalties import Bounds, FeatureRules, Penalty
from .data import TrainingData
from .features import FeatureMap

_FACTOR_RANGE = 1e12
"""The largest factor or reciprocal to rescale by, so that squares fit in float32."""
_FREE_FRACTION = 0.1
"""The fraction of a typical ‖x‖² that the unpenalised columns are scaled to, together.
More slows the dual solver on the other weights, and less slows it on these."""


def without_idle_bounds(
    loss: Loss, penalty: Penalty
) -> tuple[Penalty, Callable[[ndarray], ndarray]]:
    """Drop bounds that shifting W can satisfy, and return a function for that shift.

    If the loss depends only on differences of scores, adding a constant to all weights
    of an unpenalised feature changes nothing. A one-sided bound on them then has no
    effect on predictions, but would slow the solvers.
    """
    bounds = penalty.rules.bounds
    if not (bounds and loss.shift_invariant and penalty.factors is not None):
        return penalty, np.asarray
    is_open = np.isinf(bounds.lower).all(1) | np.isinf(bounds.upper).all(1)
    is_idle = (is_open & (penalty.factors == 0))[:, None]
    kept = Bounds(
        *(
            np.where(is_idle, *pair)
            for pair in zip((-np.inf, np.inf), bounds, strict=True)
        )
    )

    def shifted(W: ndarray) -> ndarray:
        least, most = (bounds.lower - W).max(1), (bounds.upper - W).min(1)
        moved = W + is_idle * np.clip(0, least, most)[:, None]
        return bounds.rounded(np.vstack([moved, moved[0]]), W.dtype)[:-1]

    rules = penalty.rules._replace(bounds=kept if kept.are_finite.any() else None)
    return replace(penalty, rules=rules), shifted


def without_factors(
    data: TrainingData, penalty: Penalty
) -> tuple[TrainingData, Penalty, FeatureMap]:
    """Replace an L2 penalty's factors by scaling a copy of X, if X is in memory.

    Afterwards, unpenalised features have a factor of 0, and all others a factor of 1.
    """
    unchanged = data, penalty, FeatureMap(data.rows.n_features)
    factors, bounds, *_ = penalty.rules
    if (
        factors is None
        or penalty.l1_ratio
        or not data.is_in_memory
        or (bounds and not bounds.are_signs)  # Rescaling makes other bounds inexact.
    ):
        return unchanged
    rules = FeatureRules(bounds=bounds)
    if (is_free := factors == 0).any():
        factors = np.where(is_free, _stand_in_factors(data, penalty), factors)
        rules = FeatureRules(1.0 * ~is_free, bounds)
    if not 1 / _FACTOR_RANGE < factors.min() <= factors.max() < _FACTOR_RANGE:
        return unchanged
    scaled = data.rescaled(1 / np.sqrt(factors))
    return scaled, Penalty(penalty.weight_decay, rules), scaled.features


def _stand_in_factors(data: TrainingData, penalty: Penalty) -> ndarray:
    """Return factors that scale the unpenalised columns to `_FREE_FRACTION`."""
    # The dual solver centres only dense rows.
    means = data.rows.is_sparse * data.stats.center.astype(np.float64)
    squares = data.column_variances() + np.square(means)
    n_free = np.count_nonzero(penalty.factors == 0)
    size = _FREE_FRACTION * penalty.over_factors(squares) / n_free
    ratios = np.divide(squares, size, where=squares * size > 0, out=np.ones(len(means)))
    # Scaling by powers of 2 is exact. Unpenalised weights could fit rounding error.
    return 4 ** np.round(np.log2(ratios) / 2)
