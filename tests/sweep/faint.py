"""Problems in which the features gain little over a model without weights.

Any model is then close in objective, so only its predictions can tell a wrong one. Each
family gives a `Draw`. The classes mostly weigh the same, as otherwise the optimum would
predict the heaviest for every row.
"""

from typing import NamedTuple

import numpy as np

from .families import (
    correlated,
    even_labels,
    few_classes,
    log_uniform,
    tfidf,
    word_counts,
)

N_UNSEEN = 2000


class Draw(NamedTuple):
    """X has the training rows, and then `N_UNSEEN` more from the same source."""

    X: np.ndarray
    labels: np.ndarray
    """Of all those rows."""
    weight_decay: float
    sample_weight: np.ndarray | None = None
    is_balanced: bool = False


def strong_decay(random):
    y = even_classes(random)
    return Draw(*text_or_embeddings(random, y), log_uniform(random, 10, 1e4))


def weak_signal(random):
    """Many rows of a few columns, whose classes all but coincide."""
    n_classes = few_classes(random, 4)
    y = even_labels(random, n_classes * random.integers(200, 1500), n_classes)
    X, y = gaussians(random, y, random.integers(2, 12), log_uniform(random, 3e-3, 0.1))
    return Draw(X, y, log_uniform(random, 1e-3, 1e4))


def balanced_weights(random):
    """A long tail of classes."""
    ranks = np.arange(1, 2 * few_classes(random, 5))
    sizes = np.ceil(random.integers(30, 100) / ranks ** random.uniform(0.5, 1.5))
    y = random.permutation(np.repeat(ranks - 1, sizes.astype(int)))
    decay = log_uniform(random, 0.1, 1e4)
    return Draw(*text_or_embeddings(random, y), decay, is_balanced=True)


def weights_that_sum_to_1(random):
    y = even_classes(random)
    is_uneven = random.random() < 0.5
    weights = random.lognormal(0, float(is_uneven), len(y))
    (X, y), decay = text_or_embeddings(random, y), log_uniform(random, 0.1, 100)
    return Draw(X, y, decay, weights / weights.sum(), is_balanced=is_uneven)


def tiny_units(random):
    y = even_classes(random)
    X, y = gaussians(random, y, random.integers(5, 100), random.uniform(0.1, 0.5))
    X += random.choice([0, 5])
    return Draw(X * log_uniform(random, 1e-5, 1e-2), y, log_uniform(random, 0.1, 10))


def rows_of_l1_norm_1(random):
    """The share of each word in a document."""
    y = even_classes(random)
    y = with_unseen(random, y)
    counts = word_counts(random, y, random.integers(100, 600))
    return Draw(counts / counts.sum(1, keepdims=True), y, log_uniform(random, 0.1, 1e3))


def even_classes(random):
    n_classes = few_classes(random, 8)
    return even_labels(random, n_classes * random.integers(5, 30), n_classes)


def with_unseen(random, y):
    return np.r_[y, random.choice(y, N_UNSEEN)]


def gaussians(random, y, n_features, spread):
    y = with_unseen(random, y)
    centers = spread * random.standard_normal((y.max() + 1, n_features))
    return centers[y] + correlated(random, len(y), n_features), y


def text_or_embeddings(random, y):
    """Rows of length 1. Embeddings share a direction, as those of sentences do."""
    if random.random() < 0.5:
        n_words = random.integers(100, 600)
        y = with_unseen(random, y)
        return tfidf(word_counts(random, y, n_words)), y
    X, y = gaussians(random, y, random.integers(16, 100), random.uniform(0.2, 0.8))
    X += random.standard_normal(X.shape[1])
    return X / np.linalg.norm(X, axis=1, keepdims=True), y
