"""Column scales that make an L2 penalty weaker on the relevant features.

Each function takes the training data and the coef of an unscaled fit. The scales depend
on y, so each fold needs its own. They preserve the total variance of X, and so roughly
the best weight decay.
"""

import numpy as np
from numpy import ndarray

from .._problem.linalg import reciprocal
from .._problem.statistics import class_sums
from .data import TrainingData


def fisher_scales(data: TrainingData, coef: ndarray) -> ndarray:
    """Return the square root of each column's between- over within-class variance."""
    stats = data.stats
    with data.computing():
        totals, sums = class_sums(data.rows, len(data.classes), stats.center)
    between = np.square(sums) @ reciprocal(totals) * reciprocal(stats.scatter)
    # Noise alone explains about this fraction. Adding it keeps the ratio finite.
    noise = len(totals) / data.rows.n_rows
    return _normalised(data, np.sqrt(between / (np.maximum(1 - between, 0) + noise)))


def divergence_scales(data: TrainingData, coef: ndarray) -> ndarray:
    """Scale each sparse column by how much its presence changes the class frequencies.

    The scale is the fourth root of their Kullback-Leibler divergence from the prior.
    One pseudo-row, distributed as the prior, smooths the frequencies of rare columns.
    """
    origin = np.zeros(data.rows.n_features)
    with data.computing():
        totals, sums = class_sums(
            data.rows, len(data.classes), origin, of_presence=True
        )
    priors = totals[totals > 0] / totals.sum()
    frequencies = sums[:, totals > 0] * (data.rows.n_rows / totals.sum()) + priors
    frequencies /= frequencies.sum(1, keepdims=True)
    divergences = np.einsum("ij,ij->i", frequencies, np.log(frequencies / priors))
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
