"""Check a Dask array where its blocks live."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from numpy import ndarray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .features import check_matrix
from .targets import (
    check_classes,
    check_labels,
    check_sample_weight,
    class_factors,
    encode_labels,
)

if TYPE_CHECKING:
    from .._rows.base import Block
    from .dataset import Dataset


def map_rows(
    estimator: BaseEstimator, X: da.Array, function: Callable[[Any], ndarray]
) -> da.Array:
    """`function` of each checked block of X, lazily."""
    X = _by_rows(estimator, X, reset=False)
    meta = function(np.zeros((1, X.shape[1]), X.dtype))[:0]
    return X.map_blocks(
        partial(_apply, function, meta),
        chunks=(X.chunks[0], *meta.shape[1:]),
        drop_axis=1 if meta.ndim == 1 else None,
        meta=meta,
    )


def make_dask_dataset(
    estimator: BaseEstimator,
    X: da.Array,
    y: Any,
    sample_weight: Any,
    *,
    reset: bool,
    classes: ndarray | None = None,
) -> "Dataset":
    """Check and encode each block on its worker, and keep it there.

    `classes` may name more than y has.
    """
    from .._rows.base import working_dtype
    from .._rows.distributed import DaskRows
    from .dataset import Dataset

    X = _with_known_chunks(_by_rows(estimator, X, reset=reset))
    if y is None or X.shape[0] == 0:
        raise ValueError("fit needs at least one row, and the labels y.")
    if sample_weight is None or isinstance(sample_weight, Real):
        weight = 1.0 if sample_weight is None else sample_weight
        sample_weight = da.full(X.shape[0], weight, chunks=X.chunks[:1])
    pieces = zip(
        X.chunks[0],
        _blocks(X),
        _split_like(X, y, "y"),
        _split_like(X, sample_weight, "sample_weight"),
        strict=True,
    )
    parts = dask.persist(
        *(delayed(_check)(*piece, X.dtype) for size, *piece in pieces if size)
    )
    labels, weights, n_values, are_sparse = zip(
        *dask.compute(*map(delayed(_summarise), parts)), strict=True
    )
    if len(set(are_sparse)) > 1:
        raise ValueError("The blocks of X must be all dense or all sparse.")
    present = np.concatenate(labels)
    classes = np.unique(present) if classes is None else classes
    positions = encode_labels(present, classes)
    totals = np.bincount(positions, np.concatenate(weights), len(classes))
    factors = class_factors(estimator.class_weight, check_classes(classes), totals)
    blocks = dask.persist(*(delayed(_encode)(p, classes, factors) for p in parts))

    dtype = np.dtype(np.float64) if are_sparse[0] else working_dtype(X)
    bounds = np.unique(np.cumsum([0, *X.chunks[0]])).tolist()
    rows = DaskRows(
        blocks, bounds, X.shape[1], sum(n_values) / X.shape[0], are_sparse[0], dtype
    )
    rows = rows.take([block.index for block in blocks])
    return Dataset(X, classes, float(totals @ factors), lambda n_scores, threads: rows)


def persist_rows(X: da.Array) -> da.Array:
    """X with known chunks, computed once for all the fits that need it."""
    return _with_known_chunks(X.persist())


def _by_rows(estimator: BaseEstimator, X: da.Array, *, reset: bool) -> da.Array:
    if X.ndim != 2 or not X.shape[1] > 0:
        raise ValueError(f"X must be 2D, with a known width; got shape {X.shape}.")
    validate_data(
        estimator, np.empty((1, X.shape[1])), reset=reset, skip_check_array=True
    )
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def _with_known_chunks(array: da.Array) -> da.Array:
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array


def _split_like(X: da.Array, vector: Any, name: str) -> list[Delayed]:
    vector = _with_known_chunks(da.asarray(vector))
    if vector.shape != X.shape[:1]:
        raise ValueError(f"{name} must have shape {X.shape[:1]}; got {vector.shape}.")
    return _blocks(vector.rechunk(X.chunks[:1]))


def _blocks(array: da.Array) -> list[Delayed]:
    # Optimising loses the blocks of a persisted array in Dask 2025.1.
    return list(array.to_delayed(optimize_graph=False).ravel())


def _apply(function: Callable[[Any], ndarray], empty: ndarray, X: Any) -> ndarray:
    return function(check_matrix(X, to_fit=False)) if X.shape[0] else empty


def _check(X: Any, y: Any, sample_weight: Any, dtype: np.dtype) -> tuple:
    X = check_matrix(X.astype(dtype, copy=False), to_fit=True)
    n_rows = X.shape[0]
    return X, check_labels(y, n_rows), check_sample_weight(sample_weight, n_rows)


def _summarise(part: tuple) -> tuple[ndarray, ndarray, int, bool]:
    X, y, sample_weight = part
    labels, positions = np.unique(y, return_inverse=True)
    return labels, np.bincount(positions, sample_weight), X.size, sparse.issparse(X)


def _encode(part: tuple, classes: ndarray, factors: ndarray) -> "Block":
    from .._rows.base import Block

    X, y, sample_weight = part
    labels = encode_labels(y, classes)
    sample_weight = sample_weight * factors[labels]
    return Block(X, labels, sample_weight, np.flatnonzero(sample_weight))
