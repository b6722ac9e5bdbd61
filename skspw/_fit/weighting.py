"""Combine sample weights, class weights and repeated rows into one weight per row."""

import hashlib
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

from .._validation.y import class_factors

_MAX_CANONICAL_ROWS = 1000
"""The most rows to sort by content. Sorting more would slow the fit noticeably."""
_MAX_UNHASHED_COLUMNS = 100
"""The most columns for which sorting the rows is faster than hashing them."""


def weigh_rows(
    X: Any,
    labels: ndarray,
    sample_weight: ndarray,
    classes: ndarray,
    class_weight: Any,
    canonical: bool,
) -> ndarray:
    """Compute the final `sample_weight` in place, and return its non-zero rows.

    If `canonical`, small data sets become identical if they differ only in row order,
    or in using weights instead of repeated rows. With a non-smooth loss, rounding
    differences would otherwise grow during the fit and give different models.
    """
    index = np.flatnonzero(sample_weight)
    if canonical and 0 < len(index) <= _MAX_CANONICAL_ROWS:
        index = _merge_repeats(X, labels, sample_weight, index)
    if class_weight is not None:
        totals = np.bincount(labels[index], sample_weight[index], len(classes))
        sample_weight *= class_factors(class_weight, classes, totals)[labels]
        index = index[sample_weight[index] > 0]
    return index


def _merge_repeats(
    X: Any, labels: ndarray, sample_weight: ndarray, index: ndarray
) -> ndarray:
    """Merge the weights of duplicate rows, and return the rest sorted by content."""
    if sparse.issparse(X) or X.shape[1] > _MAX_UNHASHED_COLUMNS:
        digests = b"".join(_digest(X, row) for row in index.tolist())
        contents = np.frombuffer(digests, np.uint8).reshape(len(index), -1)
    else:
        contents = np.ascontiguousarray(X[index]).view(np.uint8)
    keys = np.hstack([contents, labels[index, None].view(np.uint8)])
    _, first, group = np.unique(
        keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_inverse=True
    )
    totals = np.bincount(group, sample_weight[index])
    sample_weight[index] = 0
    sample_weight[index[first]] = totals
    return index[first]


def _digest(X: Any, row: int) -> bytes:
    if sparse.issparse(X):
        stored = slice(X.indptr[row], X.indptr[row + 1])
        content = (
            X.indices[stored].astype(np.int64).tobytes() + X.data[stored].tobytes()
        )
    else:
        content = X[row].tobytes()
    return hashlib.sha256(content).digest()
