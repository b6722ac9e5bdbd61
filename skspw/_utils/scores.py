"""Compute the scores of a fitted model, without torch or numba."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

from . import CHUNK_VALUES
from .empty_columns import drop_empty_columns

_MAX_SINGLE_INTERCEPT = 100
"""The largest absolute intercept for which scores are computed in float32. A larger one
cancels against the products, which loses the significant digits of the scores."""


def map_scores(
    X: Any, coef: ndarray, intercept: ndarray, function: Callable[[ndarray], ndarray]
) -> ndarray:
    """Apply `function` to the linear scores g, in chunks to limit memory use."""
    is_single = (
        X.dtype.kind == "f" and X.dtype.itemsize <= 4 and coef.dtype == np.float32
    )
    dtype = np.dtype(np.float32 if is_single else np.float64)
    precision = least_precision(coef, intercept) if is_single else dtype
    if sparse.issparse(X):
        X, weights = _sparse_factors(X, coef.T, precision)
    else:
        weights = coef.T.astype(precision, copy=False)

    def apply(rows: Any) -> ndarray:
        scores = rows.astype(precision, copy=False) @ weights
        scores += intercept
        return function(scores.astype(dtype, copy=False))

    row_values = X.nnz // max(1, X.shape[0]) if sparse.issparse(X) else X.shape[1]
    copied = 0 if X.dtype == precision else row_values
    size = max(64, CHUNK_VALUES // (len(coef) + copied))
    if X.shape[0] <= size or (sparse.issparse(X) and X.format != "csr"):
        return apply(X)
    return np.concatenate(
        [apply(X[at : at + size]) for at in range(0, X.shape[0], size)]
    )


def least_precision(coef: Any, intercept: ndarray) -> np.dtype:
    """Return the dtype in which to multiply float32 rows by these weights."""
    if np.abs(intercept).max() > _MAX_SINGLE_INTERCEPT:
        return np.dtype(np.float64)
    return coef.dtype


def _sparse_factors(
    X: Any, weights: ndarray, precision: np.dtype
) -> tuple[Any, ndarray]:
    """Return X and C-ordered weights for SciPy, dropping empty columns if useful."""
    is_ready = weights.dtype == precision and weights.flags.c_contiguous
    if not is_ready and weights.size > X.nnz:
        X, columns = drop_empty_columns(X.tocsr())
        weights = weights if columns is None else weights[columns]
    return X, np.ascontiguousarray(weights, precision)


def predict_indices(X: Any, coef: ndarray, intercept: ndarray) -> ndarray:
    """Predict the position of each row's class."""
    return map_scores(X, coef, intercept, best_class)


def best_class(g: ndarray) -> ndarray:
    """Return the argmax of each row. A single score selects class 1 if positive."""
    return (g[:, 0] > 0).astype(np.intp) if g.shape[1] == 1 else g.argmax(1)


def shared_piecewise(g: ndarray) -> ndarray:
    """Overwrite g with each class's margin over the best other (the paper's Eq. 14)."""
    leaders = np.arange(len(g)), g.argmax(1)
    g -= g[leaders][:, None]
    g[leaders] = -np.inf
    g[leaders] = 0 - g.max(1)
    return g
