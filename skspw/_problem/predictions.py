"""Which classes a model never predicts on its training rows."""

import numpy as np
from numpy import ndarray

from .._rows.base import Block, Rows
from .._scores import predict_indices

_ROWS_PER_CLASS = 40
"""So many of each class's own rows show most models to predict every class."""


def unpredicted_shares(rows: Rows, weights: ndarray) -> ndarray:
    """Each class's part of the total weight if no row is given to it, and else 0."""
    n_classes = max(2, weights.shape[1])
    n_sampled = _ROWS_PER_CLASS * n_classes
    if rows.n_rows > 4 * n_sampled:
        _, predicted = rows.sum(_count_in_sample, weights, n_sampled / rows.n_rows)
        if predicted.all():
            return np.zeros(n_classes)
    labelled, predicted = rows.sum(_count_classes, weights)
    return (predicted == 0) * labelled / labelled.sum()


def _count_in_sample(
    block: Block, weights: ndarray, share: float
) -> tuple[ndarray, ndarray]:
    """In a `share` of the rows, with about as many of a rare class as of any other."""
    labels = block.labels[block.index]
    counts = np.bincount(labels, minlength=max(2, weights.shape[1]))
    strides = 1 + (counts / max(1, share * counts.mean())).astype(np.intp)
    is_drawn = np.arange(len(labels)) % strides[labels] == 0
    return _count_classes(block.take(block.index[is_drawn]), weights)


def _count_classes(block: Block, weights: ndarray) -> tuple[ndarray, ndarray]:
    n_classes = max(2, weights.shape[1])
    labelled, predicted = np.zeros((2, n_classes))
    for rows in block.chunks(n_classes, weights.size):
        labelled += np.bincount(
            block.labels[rows], block.sample_weight[rows], n_classes
        )
        guesses = predict_indices(block.X[rows], weights[:-1].T, weights[-1])
        predicted += np.bincount(guesses, minlength=n_classes)
    return labelled, predicted
