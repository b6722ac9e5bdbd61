"""Which classes a model never predicts on its training rows."""

import numpy as np
from numpy import ndarray

from .._rows.base import Block, Rows
from .._utils.scores import predict_indices

_ROWS_PER_CLASS = 3, 40
"""The rows per class in the samples that are tried before a full pass. The first size
shows that a good model predicts every class, and the second does for most models."""


def unpredicted_shares(rows: Rows, coef: ndarray) -> ndarray:
    """Return each unpredicted class's fraction of the total weight, else 0."""
    n_classes = max(2, coef.shape[1])
    is_missing = np.ones(n_classes, bool)
    for n_sampled in _ROWS_PER_CLASS:
        if rows.n_rows > 2 * n_sampled * is_missing.sum():
            _, predicted = rows.sum(_count_in_sample, coef, is_missing, n_sampled)
            is_missing &= predicted == 0
        if not is_missing.any():
            return np.zeros(n_classes)
    labelled, predicted = rows.sum(_count_classes, coef)
    return (predicted == 0) * labelled / labelled.sum()


def _count_in_sample(
    block: Block, coef: ndarray, classes: ndarray, n_rows: int
) -> tuple[ndarray, ndarray]:
    """Apply `_count_classes` to the first `n_rows` rows of each class in the mask."""
    labels = block.labels[block.index]
    order = np.argsort(labels.astype(np.min_scalar_type(len(classes))), kind="stable")
    starts = np.searchsorted(labels, np.flatnonzero(classes), sorter=order)
    picks = (starts[:, None] + np.arange(n_rows)).ravel()
    sample = block.index[order[picks[picks < len(order)]]]
    return _count_classes(block.take(sample), coef)


def _count_classes(block: Block, coef: ndarray) -> tuple[ndarray, ndarray]:
    n_classes = max(2, coef.shape[1])
    labelled, predicted = np.zeros((2, n_classes))
    for rows in block.chunks(n_classes, coef.size):
        labelled += np.bincount(
            block.labels[rows], block.sample_weight[rows], n_classes
        )
        guesses = predict_indices(block.X[rows], coef[:-1].T, coef[-1])
        predicted += np.bincount(guesses, minlength=n_classes)
    return labelled, predicted
