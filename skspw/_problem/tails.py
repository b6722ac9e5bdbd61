"""How far outliers dominate the scatter of a column."""

import numpy as np
from numpy import ndarray

from .._rows.base import Block, Rows
from .moments import Moments

_N_SAMPLED = 128


def outlier_ratio(rows: Rows, moments: Moments, columns: ndarray) -> float:
    """The largest ratio of a column's standard deviation to the spread of its bulk.

    That spread is the median distance from the median, among the values that differ
    from it. So a rare category does not count as an outlier.
    """
    (parts,) = rows.sum(_sample, max(1, rows.n_rows // _N_SAMPLED), columns)
    values = np.sort(np.concatenate(parts).T)
    distances = np.sort(np.abs(values - values[:, values.shape[1] // 2, None]))
    n_zeros = (distances == 0).sum(1, keepdims=True)
    middle = np.minimum((n_zeros + distances.shape[1]) // 2, distances.shape[1] - 1)
    spreads = np.take_along_axis(distances, middle, 1)[:, 0]
    deviations = np.sqrt(moments.scatter.numpy()[columns] / moments.total_weight)
    return float((deviations[spreads > 0] / spreads[spreads > 0]).max(initial=0))


def _sample(block: Block, stride: int, columns: ndarray) -> tuple[list[ndarray]]:
    return ([block.read(block.index[::stride], np.float64, columns)],)
