"""The Hessian of the loss on a working set."""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray

from ..._losses import Loss
from ..._losses.curvature import Curvature
from ..._problem.derivatives import ScoreDerivatives
from ..._problem.linalg import reciprocal
from ..._rows.base import Block
from ..._utils import CHUNK_VALUES
from ..sampling import CenteredFeatures, sample_rows
from .working_set import WorkingSet

_ROWS_PER_WEIGHT, _MIN_ROWS = 16, 4000
"""Under a sample of this size, a step still leaves only about a tenth of the way."""


class _Layout(NamedTuple):
    """The entries of a vector, in the order of their classes."""

    features: CenteredFeatures
    places: ndarray
    """The position of each entry's feature among those, with the intercept last."""
    classes: ndarray


def n_sampled(n_rows: int, size: int) -> int:
    """Count the rows that a Hessian of `size` weights is estimated from."""
    return min(n_rows, max(_MIN_ROWS, _ROWS_PER_WEIGHT * size))


def hessian(
    working_set: WorkingSet,
    loss: Loss,
    vector: ndarray,
    damping: float,
    oversampling: int,
) -> ndarray:
    """Estimate the Hessian, with `damping` added to every row's in every score.

    The sample has `oversampling` times the usual number of rows.
    """
    problem, stats = working_set.problem, working_set.problem.stats
    features, classes = np.divmod(working_set.local_positions, problem.n_scores)
    order = np.argsort(classes, kind="stable")
    columns = np.unique(features[: working_set.n_coef])
    scatter = stats.scatter[columns]
    precisions = stats.total_weight / (len(columns) + 1) * reciprocal(scatter)
    centered = CenteredFeatures(stats.center, columns, precisions)
    layout = _Layout(centered, columns.searchsorted(features[order]), classes[order])

    derivatives = problem.derivatives(loss, working_set.to_local_point(vector))
    n_rows = problem.rows.n_rows
    share = min(1, oversampling * n_sampled(n_rows, len(vector)) / n_rows)
    (lower,) = problem.rows.sum(_lower_triangle, derivatives, layout, damping, share)
    lower = np.tril(lower)
    lower += np.tril(lower, -1).T
    back = np.argsort(order)
    return lower.take(back, 0).take(back, 1)


def _lower_triangle(
    block: Block,
    derivatives: ScoreDerivatives,
    layout: _Layout,
    damping: float,
    share: float,
) -> tuple[ndarray]:
    size, n_scores = len(layout.places), derivatives.n_scores
    total, features = np.zeros((size, size)), layout.features
    n_outputs = 8 * n_scores + int(layout.places.max(initial=0) + 2 * share * size)
    chunks = block.chunks(n_outputs, 2 * CHUNK_VALUES)
    for sample in sample_rows(
        block, chunks, features, derivatives, 1, share, damping=damping
    ):
        (picks,), (factors,) = sample.picks, sample.factors
        rows, X = sample.rows[picks], sample.X[picks]
        X *= np.sqrt(block.sample_weight[rows] * factors)[:, None]
        curvature = derivatives.hessians(block, rows)
        _add_rows(
            total, X.take(layout.places, axis=1), layout.classes, curvature, damping
        )
    return (total,)


def _add_rows(
    total: ndarray, X: ndarray, classes: ndarray, curvature: Curvature, damping: float
) -> None:
    """Add the rows' terms, a class at a time. X has a column for each entry."""
    diagonal = curvature.diagonal().numpy()
    bounds = classes.searchsorted(np.arange(diagonal.shape[1] + 1))
    for k in np.flatnonzero(np.diff(bounds)).tolist():
        own, later = slice(*bounds[k : k + 2]), slice(bounds[k + 1], None)
        part = X[:, own] * np.sqrt(diagonal[:, k, None] + damping)
        total[own, own] += part.T @ part
        if curvature.pairs and bounds[k + 1] < len(total):
            curved = np.flatnonzero(diagonal[:, k])
            coupling = curvature.column(k, torch.from_numpy(curved)).numpy()
            others = X[curved, later] * coupling.take(classes[later], axis=1)
            total[later, own] += others.T @ X[curved, own]
