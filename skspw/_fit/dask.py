"""Turn a Dask array or DataFrame into `TrainingData` that stays on its workers."""

from typing import Any

import dask
import numpy as np
from dask.delayed import delayed
from numpy import ndarray
from scipy import sparse

from .._rows.base import Block
from .._rows.distributed import DaskRows
from .._validation.axes import column_labels
from .._validation.dask import checked_blocks, precision_of, with_targets
from .._validation.dask_blocks import as_array, bounds_of
from .._validation.y import check_classes, check_labels, class_factors, encode_labels
from .data import TrainingData
from .features import FeatureMap


def check_dask_data(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    class_weight: Any,
    reset: bool,
    classes: ndarray | None,
) -> TrainingData:
    """Check and encode each block on its worker, and keep it there."""
    matrices = checked_blocks(estimator, X, reset=reset, to_fit=True)
    sizes, parts = with_targets(matrices, y, sample_weight)
    labels, weights, n_values, are_sparse = zip(
        *dask.compute(*(delayed(_summarise)(*part) for part in parts)), strict=True
    )
    if len(set(are_sparse)) > 1:
        raise ValueError("The blocks of X must be all dense or all sparse.")
    present = check_labels(np.concatenate(labels), may_be_distinct=True)
    if classes is None:
        classes = np.unique(present)
        if 2 * len(classes) > sum(sizes):
            check_labels(np.resize(classes, sum(sizes)))  # Warns if y looks continuous.
    positions = encode_labels(present, classes)
    totals = np.bincount(positions, np.concatenate(weights), len(classes))
    factors = class_factors(class_weight, check_classes(classes), totals)
    blocks = dask.persist(*(delayed(_encode)(*p, classes, factors) for p in parts))

    width, dtype = X.shape[1], precision_of(X)
    rows = DaskRows(
        blocks,
        bounds_of(sizes).tolist(),
        width,
        sum(n_values) / sum(sizes),
        are_sparse[0],
        np.dtype(np.float64) if are_sparse[0] else dtype,
    ).take([block.index for block in blocks])
    features = FeatureMap.of(estimator, column_labels(X))
    X = as_array([block.X for block in blocks], sizes, [width], np.empty((0, 0), dtype))
    return TrainingData(X, rows, classes, float(totals @ factors), features)


def _summarise(X: Any, y: ndarray, weights: ndarray) -> tuple:
    labels, positions = np.unique(y, return_inverse=True)
    return labels, np.bincount(positions, weights), X.size, sparse.issparse(X)


def _encode(
    X: Any, y: ndarray, weights: ndarray, classes: ndarray, factors: ndarray
) -> Block:
    labels = encode_labels(y, classes)
    weights = weights * factors[labels]
    return Block(X, labels, weights, np.flatnonzero(weights))
