"""Scales for the columns of X, under which an L2 penalty spares the relevant ones.

Each function takes the training rows, and the coef of a plain fit to them. They use y,
so each fold needs its own. All keep the total variance of X, and with it roughly the
best weight decay.
"""

import numpy as np
from numpy import ndarray

from .._problem.linalg import reciprocal
from .._problem.statistics import class_sums
from .data import TrainingData


def fisher_scales(data: TrainingData, coef: ndarray) -> ndarray:
    """Scale each column by the root of its between-class over within-class variance."""
    stats = data.stats
    with data.computing():
        totals, sums = class_sums(data.rows, len(data.classes), stats.center)
    between = np.square(sums) @ reciprocal(totals) * reciprocal(stats.scatter)
    # Noise alone explains about this share, which keeps a chance fit from an infinity.
    noise = len(totals) / data.rows.n_rows
    return _normalised(data, np.sqrt(between / (np.maximum(1 - between, 0) + noise)))


def divergence_scales(data: TrainingData, coef: ndarray) -> ndarray:
    """Scale each column of a sparse X by how far its presence moves the class shares.

    That is the fourth root of their Kullback-Leibler divergence from the prior. One
    more row, spread as the prior is, keeps a rare column from looking certain.
    """
    origin = np.zeros(data.rows.n_features)
    with data.computing():
        totals, sums = class_sums(
            data.rows, len(data.classes), origin, of_presence=True
        )
    priors = totals[totals > 0] / totals.sum()
    shares = sums[:, totals > 0] * (data.rows.n_rows / totals.sum()) + priors
    shares /= shares.sum(1, keepdims=True)
    divergences = np.einsum("ij,ij->i", shares, np.log(shares / priors))
    return _normalised(data, np.maximum(divergences, 0) ** 0.25)


def adaptive_scales(data: TrainingData, coef: ndarray) -> ndarray:
    """Scale each column by its effect on the scores of an earlier fit.

    This is a step of iteratively reweighted L2, which leads towards a sparse model.
    """
    sizes = np.linalg.norm(coef[:-1].astype(np.float64), axis=1)
    return _normalised(data, sizes * np.sqrt(data.column_variances()))


def _normalised(data: TrainingData, scales: ndarray) -> ndarray:
    scatter = data.stats.scatter
    after = scatter @ np.square(scales)
    return scales * np.sqrt(scatter.sum() / after) if after else np.ones(len(scales))
