"""Which classes a model never predicts on its training rows."""

import numpy as np
from numpy import ndarray

from .._rows.base import Block, Rows
from .._scores import predict_indices

_ROWS_PER_CLASS = 100
"""A sample of this size shows most models to predict every class."""


def unpredicted_shares(rows: Rows, weights: ndarray) -> ndarray:
    """Each class's part of the total weight if no row is given to it, and else 0."""
    n_classes = max(2, weights.shape[1])
    stride = rows.n_rows // (_ROWS_PER_CLASS * n_classes)
    if stride > 1 and rows.sum(_count_classes, weights, stride)[1].all():
        return np.zeros(n_classes)
    labelled, predicted = rows.sum(_count_classes, weights, 1)
    return (predicted == 0) * labelled / labelled.sum()


def _count_classes(
    block: Block, weights: ndarray, stride: int
) -> tuple[ndarray, ndarray]:
    n_classes = max(2, weights.shape[1])
    labelled, predicted = np.zeros((2, n_classes))
    for rows in block.take(block.index[::stride]).chunks(n_classes, weights.size):
        labelled += np.bincount(
            block.labels[rows], block.sample_weight[rows], n_classes
        )
        guesses = predict_indices(block.X[rows], weights[:-1].T, weights[-1])
        predicted += np.bincount(guesses, minlength=n_classes)
    return labelled, predicted
