"""Check a Dask array or DataFrame, with its labels and weights, on the workers."""

import copy
from collections.abc import Callable
from numbers import Real
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from numpy import ndarray
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score
from sklearn.utils import column_or_1d
from sklearn.utils.validation import validate_data

from .._utils.pipelines import final_step, with_final_step
from .dask_blocks import (
    apply_to_rows,
    as_array,
    bounds_of,
    persist_columns,
    persist_together,
    row_blocks,
)
from .X import check_matrix, is_dask
from .y import (
    check_labels,
    check_sample_weight,
    gathered,
    refuse_several_labels,
)


def map_rows(
    estimator: BaseEstimator, X: Any, function: Callable[[Any], ndarray]
) -> da.Array:
    """Apply `function` lazily to each checked block of X."""
    blocks = checked_blocks(estimator, X, reset=False, to_fit=False)
    empty = function(np.zeros((1, X.shape[1]), precision_of(X)))[:0]
    once = delayed(function, traverse=False)  # It holds the weights.
    results = [delayed(apply_to_rows)(once, empty, block) for block in blocks]
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(blocks)
    return as_array(results, sizes, empty.shape[1:], empty)


def with_known_lengths(model: Any) -> Any:
    """Copy a model so that its lazy results have a `len`, as the metrics need."""
    classifier = final_step(model)[1]
    twin = copy.copy(classifier)
    twin._map_scores = lambda *args: persist_together(classifier._map_scores(*args))[0]
    return with_final_step(model, twin)


def accuracy(predictions: Any, y: Any, sample_weight: Any) -> float:
    """Compute the `accuracy_score` of lazy `predictions` on the workers."""
    _, parts = with_targets(row_blocks(predictions), y, sample_weight)
    counts = dask.compute(*(delayed(_count_right)(*part) for part in parts))
    right, total = np.sum(counts, axis=0)
    if total == 0:
        raise ValueError("Every sample has a weight of zero.")
    return float(right / total)


def checked_blocks(
    estimator: BaseEstimator, X: Any, *, reset: bool, to_fit: bool
) -> list[Delayed]:
    """Check the names and width of X now, and each block when it is computed."""
    if X.ndim != 2 or not X.shape[1] > 0:
        raise ValueError(f"X must be 2D, with a known width; got shape {X.shape}.")
    header = np.empty((0, X.shape[1])) if isinstance(X, da.Array) else X._meta
    validate_data(estimator, header, reset=reset, skip_check_array=True)
    header, dtype = delayed(header, traverse=False), precision_of(X)
    return [delayed(_as_matrix)(b, header, dtype, to_fit) for b in row_blocks(X)]


def precision_of(X: Any) -> np.dtype:
    """Choose float32 if that holds the values of X exactly, otherwise float64."""
    dtypes = [X.dtype] if isinstance(X, da.Array) else list(X.dtypes)
    is_plain = all(isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes)
    is_single = is_plain and np.result_type(*dtypes) in (np.float16, np.float32)
    return np.dtype(np.float32 if is_single else np.float64)


def with_targets(
    blocks: list[Delayed], y: Any, sample_weight: Any
) -> tuple[list[int], list[tuple]]:
    """Return the sizes of the non-empty blocks, and their (X, y, weights) tuples."""
    lazy = {}
    if is_dask(y):
        refuse_several_labels(y)
        column_or_1d(np.empty((0, *y.shape[1:])), warn=True)
        lazy["y"] = list(map(delayed(_as_labels), row_blocks(y)))
    if is_dask(sample_weight):
        lazy["sample_weight"] = list(
            map(delayed(_as_weights), row_blocks(sample_weight))
        )
    first, *others = persist_columns(blocks, *lazy.values())
    n_rows, columns = sum(first.sizes), dict(zip(lazy, others, strict=True))
    if n_rows == 0:
        raise ValueError("X has no rows.")

    def split(name: str, vector: Any, check: Callable[[Any], ndarray]) -> list[Any]:
        if name in columns:
            _require_length(name, sum(columns[name].sizes), n_rows)
            return columns[name].split(first.sizes)
        vector = check(gathered(vector))
        _require_length(name, len(vector), n_rows)
        return np.split(vector, bounds_of(first.sizes)[1:-1])

    labels = split("y", y, lambda y: check_labels(y, may_be_distinct=True))
    if sample_weight is None or isinstance(sample_weight, Real):
        weights = [delayed(check_sample_weight)(sample_weight, n) for n in first.sizes]
    else:
        weights = split("sample_weight", sample_weight, _as_weights)
    parts = zip(first.sizes, first.blocks, labels, weights, strict=True)
    return [n for n in first.sizes if n], [tuple(part) for n, *part in parts if n]


def _require_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise ValueError(f"{name} must have shape ({n_rows},); got ({length},).")


def _as_matrix(X: Any, header: Any, dtype: np.dtype, to_fit: bool) -> Any:
    """Check a block, because Dask does not verify that blocks match their metadata."""
    if X.shape[0] == 0:
        return np.empty(header.shape, dtype)
    if X.shape[1:] != header.shape[1:]:
        raise ValueError(
            f"X claims {header.shape[1]} columns in its Dask metadata, but has a block "
            f"of shape {X.shape}."
        )
    if hasattr(header, "columns") and not header.columns.equals(X.columns):
        raise ValueError(
            f"X claims the columns {list(header)} in its Dask metadata, but a "
            f"partition has {list(X)}."
        )
    if hasattr(type(X), "to_scipy_sparse"):  # From the package `sparse`.
        # SciPy has no float16.
        X = (X.astype(dtype) if X.dtype == np.float16 else X).to_scipy_sparse()
    return check_matrix(X, to_fit=to_fit).astype(dtype, copy=False)


def _as_labels(y: Any) -> ndarray:
    if y.shape[0] == 0:
        return np.empty(0)
    if y.ndim == 2:
        y = y.squeeze(axis=1)
    return check_labels(y, may_be_distinct=True)


def _as_weights(weights: Any) -> ndarray:
    return check_sample_weight(weights, len(weights)) if len(weights) else np.empty(0)


def _count_right(predictions: ndarray, y: ndarray, weights: ndarray) -> tuple:
    if not weights.any():
        return 0.0, 0.0
    right = accuracy_score(y, predictions, normalize=False, sample_weight=weights)
    return right, weights.sum()
