"""Drop the all-zero columns of a sparse X. With feature hashing, most columns are."""

from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

_MIN_EMPTY_FRACTION = 0.1
_MAX_VALUES_PER_EMPTY_COLUMN = 1000
"""Limits on when columns are dropped. With fewer empty columns, or more non-zeros for
each, the saving in weights does not pay for a copy of the indices."""
_MAX_SORTED_FRACTION = 1 / 64
"""The ratio of indices to columns below which sorting is faster than a lookup table."""


def drop_empty_columns(
    X: Any, counted_rows: ndarray | None = None
) -> tuple[Any, ndarray | None]:
    """Return a CSR matrix without its empty columns, and the indices of those kept.

    If too few columns are empty, return X and None. A column is empty if it is zero in
    the rows selected by the mask `counted_rows`. The other rows may be set to zero. At
    least one column is kept.
    """
    width = X.shape[1]
    if X.nnz > _MAX_VALUES_PER_EMPTY_COLUMN * width:
        return X, None
    data, indices, indptr = X.data[: X.nnz], X.indices[: X.nnz], X.indptr
    counts = data != 0
    if counted_rows is not None and not counted_rows.all():
        counts &= np.repeat(counted_rows, np.diff(indptr))
    if not counts.all():
        indices = indices[counts]

    columns = _distinct(indices, width) if len(indices) else np.zeros(1, np.intp)
    if width - len(columns) < max(
        _MIN_EMPTY_FRACTION * width, len(indices) / _MAX_VALUES_PER_EMPTY_COLUMN
    ):
        return X, None

    if len(indices) < len(data):
        data, indptr = data[counts], np.searchsorted(np.flatnonzero(counts), indptr)
    elif not X.has_canonical_format:
        # SciPy may sort such a matrix in place, which would scramble shared arrays.
        data, indptr = data.copy(), indptr.copy()
    positions = _positions(indices, columns, width)
    arrays = data, positions, indptr.astype(positions.dtype, copy=False)
    return sparse.csr_array(arrays, (X.shape[0], len(columns))), columns


def _distinct(indices: ndarray, width: int) -> ndarray:
    if len(indices) < _MAX_SORTED_FRACTION * width:
        return np.unique(indices).astype(np.intp)
    is_used = np.zeros(width, bool)
    is_used[indices] = True
    return np.flatnonzero(is_used)


def _positions(indices: ndarray, columns: ndarray, width: int) -> ndarray:
    """Return the position of each index in `columns`."""
    if len(indices) < _MAX_SORTED_FRACTION * width:
        return np.searchsorted(columns, indices).astype(indices.dtype)
    table = np.empty(width, np.min_scalar_type(len(columns)))
    table[columns] = np.arange(len(columns))
    return table[indices].astype(indices.dtype, copy=False)
