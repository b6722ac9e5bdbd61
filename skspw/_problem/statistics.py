"""Weighted moments of the columns of X, accumulated block by block."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import sparse

from .._rows.base import CACHED_VALUES, Block, Rows
from .linalg import reciprocal

_CONSTANT = 1e-9
"""The relative variance of a column's deviations below which it counts as constant."""
_N_SAMPLED, _MIN_DIFFERENT = 512, 8
"""The number of rows sampled by `outlier_ratios`, and how many of them must differ from
a column's median for its spread to be estimated."""
_N_IN_SPECTRUM, _FEW = 96, 8
"""The number of rows sampled by `bulk_share`, and how many per main direction."""


class ColumnStats(NamedTuple):
    total_weight: float
    typical_weight: float
    """The geometric mean of the sample weights, which is robust to a few large ones."""
    center: ndarray
    """The weighted mean in the working precision, or zero without an intercept."""
    scatter: ndarray
    """Σ s_i (x_i - center)² for each column, where s_i are the sample weights."""
    total_scatter: float


def column_stats(rows: Rows, centered: bool) -> ColumnStats:
    """Compute the weighted mean and scatter of each column, usually in one pass."""
    # Subtracting one of the rows avoids cancellation in columns with a large offset.
    origin = np.zeros(rows.n_features, rows.dtype)
    if centered and not rows.is_sparse:
        origin = rows.first_row()
    total, log_total, sums, squares = rows.sum(_power_sums, origin)
    if not np.isfinite(squares).all():
        raise ValueError(
            f"X or the weights are too large: their squares overflow {rows.dtype}. "
            "Scale them down."
        )
    shift = sums / total if centered else 0 * sums
    center, scatter = origin + shift, squares - shift * sums
    # If the origin is far from most rows, that difference is imprecise: recompute it.
    lost = np.flatnonzero(scatter < np.sqrt(np.finfo(rows.dtype).eps) * squares)
    if len(lost):
        sums, squares = rows.sum(_deviations, lost, center[lost])
        center[lost] += sums / total
        spread = squares - sums * (sums / total)
        scatter[lost] = spread * (spread > _CONSTANT * squares)
    typical_weight = float(np.exp(log_total / rows.n_rows))
    center, total_scatter = center.astype(rows.dtype), float(scatter.sum())
    return ColumnStats(total, typical_weight, center, scatter, total_scatter)


def gram_matrix(
    rows: Rows,
    stats: ColumnStats,
    n_sampled: int,
    sketch: ndarray | None = None,
    columns: ndarray | None = None,
) -> ndarray:
    """Compute Σ s_i (x_i - center)(x_i - center)ᵀ, times `sketch` if it is given.

    `columns` restricts it to those columns. With more than `n_sampled` rows, it is
    estimated from a sample of about that size.
    """
    rate = np.inf if rows.n_rows <= n_sampled else n_sampled / stats.total_weight
    center = stats.center if columns is None else stats.center[columns]
    return rows.sum(_gram_product, center, rate, sketch, columns)[0]


def class_sums(
    rows: Rows, n_classes: int, center: ndarray, *, of_presence: bool = False
) -> tuple[ndarray, ndarray]:
    """Compute each class's total weight, and its Σ s_i (x_i - center) as a column.

    If `of_presence`, a sparse x_i counts as 1 wherever it is not zero.
    """
    totals, sums = rows.sum(_class_sums, n_classes, center, of_presence)
    return totals, sums.T - np.outer(center, totals) if rows.is_sparse else sums.T


def outlier_ratio(
    rows: Rows, stats: ColumnStats, columns: ndarray | None = None
) -> float:
    """Return the largest of the columns' `outlier_ratios`."""
    return float(outlier_ratios(rows, stats, columns).max(initial=0))


def outlier_ratios(
    rows: Rows, stats: ColumnStats, columns: ndarray | None = None
) -> ndarray:
    """Return each column's standard deviation over a robust estimate of its spread.

    The robust spread is the median of the distinct distances from the column's median,
    so that rare categories and frequent zeros do not make other values look like
    outliers. The ratio is 0 for a column that varies in too few rows.
    """
    (parts,) = rows.sum(_strided, max(1, rows.n_rows // _N_SAMPLED), columns)
    values = np.concatenate(parts).T.copy()
    values.sort()
    distances = np.sort(np.abs(values - values[:, values.shape[1] // 2, None]))
    ranks = np.cumsum(np.diff(distances, prepend=0) > 0, 1)
    middle = (2 * ranks >= ranks[:, -1:]).argmax(1)
    spreads = distances[np.arange(len(values)), middle]
    scatter = stats.scatter[slice(None) if columns is None else columns]
    deviations = np.sqrt(scatter / stats.total_weight)
    has_bulk = np.count_nonzero(distances, 1) >= _MIN_DIFFERENT
    return np.divide(deviations, spreads, np.zeros(len(spreads)), where=has_bulk)


def bulk_share(block: Block, center: ndarray) -> float:
    """Estimate the fraction of the rows' squared norms outside a few main directions.

    Dense rows are centred and sparse ones are not, as in the dual solver. Rows are
    scaled to unit norm, so that one long row does not count as a main direction.
    """
    rows = block.index[:: -(-len(block.index) // _N_IN_SPECTRUM)]
    if sparse.issparse(block.X):
        X = block.X[rows].astype(np.float64)
        kernel = (X @ X.T).toarray()
    else:
        X = block.read(rows, np.float64) - center
        kernel = X @ X.T
    scales = reciprocal(np.sqrt(kernel.diagonal()))
    values = np.linalg.eigvalsh(kernel * np.outer(scales, scales))
    return values[: len(rows) - len(rows) // _FEW].sum() / (values.sum() or 1.0)


def _strided(
    block: Block, stride: int, columns: ndarray | None
) -> tuple[list[ndarray]]:
    return ([block.read(block.index[::stride], np.float64, columns)],)


def _power_sums(block: Block, origin: ndarray) -> tuple[float, float, ndarray, ndarray]:
    total = log_total = 0.0
    sums, squares = np.zeros((2, len(origin)))
    for rows in block.chunks(min_values=len(origin)):
        sample_weight = block.sample_weight[rows]
        total += float(sample_weight.sum())
        log_total += float(np.log(sample_weight).sum())
        if sparse.issparse(block.X):
            X = block.X[rows].astype(np.float64, copy=False)
            sums += X.T @ sample_weight
            squares += X.power(2).T @ sample_weight
        else:
            X = block.read(rows, origin.dtype)
            X -= origin
            factors = sample_weight.astype(X.dtype, copy=False)
            sums += factors @ X
            squares += factors @ np.square(X, out=X)
    return total, log_total, sums, squares


def _class_sums(
    block: Block, n_classes: int, center: ndarray, of_presence: bool
) -> tuple[ndarray, ndarray]:
    totals, sums = np.zeros(n_classes), np.zeros((n_classes, len(center)))
    for rows in block.chunks(min_values=sums.size):
        labels, sample_weight = block.labels[rows], block.sample_weight[rows]
        totals += np.bincount(labels, sample_weight, n_classes)
        one_hot = sample_weight, labels, np.arange(len(rows) + 1)
        members = sparse.csc_array(one_hot, (n_classes, len(rows)))
        if sparse.issparse(block.X):
            X = block.X[rows]
            sums += (members.tocsr() @ (X != 0 if of_presence else X)).toarray()
        else:
            sums += members @ (block.read(rows, center.dtype) - center)
    return totals, sums


def _deviations(
    block: Block, columns: ndarray, center: ndarray
) -> tuple[ndarray, ndarray]:
    sums, squares = np.zeros((2, len(columns)))
    for rows in block.chunks(len(columns)):
        X = block.read(rows, np.float64, columns) - center
        sums += block.sample_weight[rows] @ X
        squares += block.sample_weight[rows] @ X**2
    return sums, squares


def _gram_product(
    block: Block,
    center: ndarray,
    rate: float,
    sketch: ndarray | None,
    columns: ndarray | None,
) -> tuple[ndarray]:
    width = len(center) if sketch is None else sketch.shape[1]
    product = np.zeros((len(center), width))
    for X in _sample(block, center, rate, columns):
        product += X.T @ (X if sketch is None else X @ sketch)
    return (product,)


def _sample(
    block: Block, center: ndarray, rate: float, columns: ndarray | None
) -> Iterator[ndarray]:
    """Sample centred rows with probability `rate` × weight, scaled to be unbiased."""
    drawn = block.index if rate == np.inf else _draw(block, rate)
    size = max(128, CACHED_VALUES // len(center))
    for start in range(0, len(drawn), size):
        rows = drawn[start : start + size]
        X = block.read(rows, center.dtype, columns)
        X -= center
        X = X.astype(np.float64, copy=False)
        X *= np.sqrt(np.maximum(block.sample_weight[rows], 1 / rate))[:, None]
        yield X


def _draw(block: Block, rate: float) -> ndarray:
    generator, drawn = np.random.default_rng(len(block.index)), [block.index[:0]]
    for start in range(0, len(block.index), 2**14):
        rows = block.index[start : start + 2**14]
        chances = rate * block.sample_weight[rows]
        drawn.append(rows[generator.random(len(rows)) < chances])
    return np.concatenate(drawn)
