"""Basis functions of one column, as arrays of shape (n_slots, n_features).

See `encoding` for slots. The features of a column have a total variance of about 1.
One-hot categories and the missing-value indicator are not standardised, so that a ridge
penalty shrinks the rare ones most.
"""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray
from scipy import sparse

from .encoding import Column, mixed_ranks

_CLIP = 4
"""The soft clipping limit of `line`, in standard deviations from the median."""
_FLAG = 1.5
"""The value of the indicator feature for a missing number."""
_DURATION = 6
"""The time span over which Brownian motion has a variance of 1 around its mean."""


def line(column: Column) -> ndarray:
    """Return the standardised value, softly clipped to resist outliers."""
    if column.n_points < 3 or column.levels is not None:
        return ramps(column)
    fractions = column.weights[:-2] / column.weights[:-2].sum()
    z = column.knots - column.knots[_median(column)]
    z /= abs(z).max()
    z /= _deviation(z, fractions)
    z /= np.sqrt(1 + np.square(z / _CLIP))
    return _completed(
        column, (z - fractions @ z)[:, None] / max(_deviation(z, fractions), 0.3)
    )


def unit_range(column: Column) -> ndarray:
    """Return the value scaled by its range, which keeps pixels on a common scale."""
    if column.n_points < 2 or column.levels is not None:
        return ramps(column)
    z = column.knots - column.knots[0]
    return _completed(column, _CLIP * z[:, None] / z[-1])


def ramps(column: Column) -> ndarray:
    """Return a ramp for each interval between knots, or one-hot categories.

    Each ramp is scaled by the square root of its width in rank. A ridge penalty on
    their weights is then a first-difference penalty on the curve, which corresponds to
    a Brownian motion prior. Non-negative weights make the curve non-decreasing.
    """
    size = column.n_points
    if column.levels is not None:
        # A column with only one distinct value carries no information.
        is_used = column.is_seen & (column.is_seen.sum() > 1)
        return np.eye(size + 2)[:, is_used]
    widths = np.diff(_times(column)) if size > 1 else np.empty(0)
    return _completed(column, np.tri(size, len(widths), -1) * np.sqrt(widths))


def multiscale(column: Column, depth: int) -> ndarray:
    """Return hat functions on `depth` ever finer scales: the Faber-Schauder basis.

    At full depth, a ridge penalty gives the same curves as on `ramps`. But a row has
    only one non-zero feature on each scale, so that many knots cost little.
    """
    if column.n_points < 2 or column.levels is not None:
        return ramps(column)
    t = _times(column)
    slope = (t - np.average(t, weights=column.weights[:-2])) / np.sqrt(t[-1])
    parts, ends = [slope[:, None]], np.array([0, len(t) - 1])
    for _ in range(depth - 1):
        is_split = np.diff(ends) > 1
        if not is_split.any():
            break
        left, right = ends[:-1][is_split], ends[1:][is_split]
        middle = (left + right) // 2
        a, b, c = t[left], t[middle], t[right]
        hats = np.minimum((t[:, None] - a) / (b - a), (c - t[:, None]) / (c - b))
        heights = np.sqrt((b - a) * (c - b) / (c - a))
        parts.append(np.maximum(hats, 0) * heights)
        ends = np.union1d(ends, middle)
    return _completed(column, np.hstack(parts))


def centred(column: Column, basis: ndarray) -> ndarray:
    """Centre a basis. Slots that were not seen in training get the mean, zero."""
    weights = column.weights * column.is_seen
    return (basis - weights @ basis / (weights.sum() or 1.0)) * column.is_seen[:, None]


def joined(bases: Sequence[ndarray]) -> sparse.csr_array:
    """Join the columns' bases in a block-diagonal matrix of (n_slots, n_features)."""
    corners = np.cumsum([(0, 0), *(basis.shape for basis in bases)], axis=0)
    entries = [np.nonzero(basis) for basis in bases]
    values = np.concatenate([b[at] for b, at in zip(bases, entries, strict=True)])
    where = np.hstack([np.add(at, corners[j, :, None]) for j, at in enumerate(entries)])
    # A model needs at least one feature, even if it is empty.
    shape = corners[-1, 0], max(1, corners[-1, 1])
    return sparse.csr_array((values, tuple(where.astype(np.int32))), shape)


def _times(column: Column) -> ndarray:
    """Return the knots on the time axis of the Brownian motion."""
    return mixed_ranks(column.weights[:-2]) * min(_DURATION, 1.5 * column.n_points)


def _completed(column: Column, at_points: ndarray) -> ndarray:
    """Add a numeric column's last two slots, and a missing-value indicator if needed.

    The indicator exists only if training had missing values. In all the other features,
    a missing value is treated as the median.
    """
    basis = np.vstack([at_points, np.zeros((2, at_points.shape[1]))])
    if not column.n_points:
        return basis
    basis[-2:] = at_points[_median(column)]
    is_missing = np.arange(len(basis)) == column.n_points
    return np.c_[basis, _FLAG * is_missing] if column.is_seen[-2] else basis


def _median(column: Column) -> int:
    totals = column.weights[:-2].cumsum()
    # Just under a half, so that rounding error does not decide an even split.
    return int(totals.searchsorted(0.499999 * totals[-1]))


def _deviation(z: ndarray, fractions: ndarray) -> float:
    return float(np.sqrt(fractions @ np.square(z - fractions @ z)))
