"""Sum the Hessian of the loss, Σ_i s_i H_i ⊗ x_i x_iᵀ, over a sample of the rows.

H_i is the Hessian of a row's loss in its scores. A row is drawn in proportion to its
curvature times its leverage, as in Xu, Yang, Roosta-Khorasani, Ré and Mahoney (2016),
Sub-sampled Newton methods with non-uniform sampling. Outliers and rows with rare
features are then certain to be drawn.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..._losses.hessians import RowHessians
from ..._problem.derivatives import ScoreDerivatives
from ..._problem.linalg import add_own_products
from ..._problem.whitening import Features
from ..._rows.base import Block
from ..._utils import CHUNK_VALUES
from . import Site


def sum_blocks(
    site: Site, features: Features, n_sampled: float, n_blocks: int, is_exact: bool
) -> ndarray:
    """Return Σ_i s_i h_ik x_i x_iᵀ, of shape (n_blocks, width, width).

    There is a block for each class k, or a single one for the mean over the classes.
    h_ik is the diagonal of H_i if `is_exact`, or else an estimate from the gradient.
    """
    fraction = n_sampled / max(1, site.rows.n_rows)
    at = site.derivatives, features, fraction
    return site.rows.sum(_sum_blocks, *at, n_blocks, is_exact)[0]


def sum_coupled(
    site: Site, features: Features, n_sampled: float, places: ndarray, classes: ndarray
) -> ndarray:
    """Return the Hessian, with its cross-class terms, for entries sorted by class.

    `places` gives each entry's position among the features. Only the lower triangle of
    the result is filled in.
    """
    fraction = n_sampled / max(1, site.rows.n_rows)
    at = site.derivatives, features, fraction
    return site.rows.sum(_sum_coupled, *at, places, classes)[0]


class _Sample(NamedTuple):
    """The draws from one chunk of rows, for each block."""

    rows: ndarray
    """The chunk's rows that have non-zero curvature."""
    X: ndarray
    guesses: ndarray
    """An estimate of s_i h_ik, of shape (n_blocks, len(rows))."""
    picks: ndarray
    """Positions in `rows`, of shape (n_blocks, n_drawn)."""
    factors: ndarray
    """The importance weight of each pick, which makes a sum over the picks unbiased."""


def _sum_blocks(
    block: Block,
    derivatives: ScoreDerivatives,
    features: Features,
    fraction: float,
    n_blocks: int,
    is_exact: bool,
) -> tuple[ndarray]:
    total = np.zeros((n_blocks, features.width, features.width))
    samples = _samples(block, derivatives, features, fraction, total.shape)
    for rows, X, curvatures, picks, factors in samples:
        if is_exact:
            drawn = np.unique(picks)
            exact = derivatives.hessians(block, rows[drawn]).diagonal().T
            exact = exact if n_blocks == len(exact) else exact.mean(0)
            curvatures[:, drawn] = block.sample_weight[rows[drawn]] * exact
        picked = X.take(picks, axis=0)
        picked *= np.sqrt(factors * np.take_along_axis(curvatures, picks, 1))[..., None]
        add_own_products(total, picked)
    return (total,)


def _sum_coupled(
    block: Block,
    derivatives: ScoreDerivatives,
    features: Features,
    fraction: float,
    places: ndarray,
    classes: ndarray,
) -> tuple[ndarray]:
    total = np.zeros((len(places), len(places)))
    samples = _samples(block, derivatives, features, fraction, (1, *total.shape))
    for rows, X, _, (picks,), (factors,) in samples:
        roots = np.sqrt(block.sample_weight[rows[picks]] * factors)
        hessians = derivatives.hessians(block, rows[picks])
        _add_coupled(total, X[picks] * roots[:, None], hessians, places, classes)
    return (total,)


def _add_coupled(
    total: ndarray, X: ndarray, hessians: RowHessians, places: ndarray, classes: ndarray
) -> None:
    """Add Σ_i H_i ⊗ x_i x_iᵀ class by class, skipping the rows without curvature."""
    diagonal = hessians.diagonal()
    is_curved = diagonal > np.finfo(float).eps * diagonal.sum(1, keepdims=True)
    starts = classes.searchsorted(np.arange(diagonal.shape[1] + 1))
    for k in np.flatnonzero(np.diff(starts) * is_curved.any(0)).tolist():
        own, rows = slice(*starts[k : k + 2]), np.flatnonzero(is_curved[:, k])
        below = slice(own.start, None if hessians.pairs else own.stop)
        part = X[rows]
        products = part.take(places[below], axis=1)
        products *= hessians.column(k, rows).take(classes[below], axis=1)
        total[below, own] += products.T @ part.take(places[own], axis=1)


def _samples(
    block: Block,
    derivatives: ScoreDerivatives,
    features: Features,
    fraction: float,
    shape: tuple[int, ...],
) -> Iterator[_Sample]:
    """Draw a `fraction` of each chunk, for each block of a result of this shape."""
    n_blocks, size, _ = shape
    n_outputs = 4 * derivatives.n_scores + 2 * features.width
    n_outputs += int(min(1, fraction) * n_blocks * size)
    generator = np.random.default_rng(len(block.index))
    for rows in block.chunks(
        n_outputs, max(CHUNK_VALUES // 2, n_blocks * size**2 // 2)
    ):
        n_drawn = int(fraction * len(rows)) + 1
        guesses = derivatives.curvatures(block, rows)
        if n_blocks < len(guesses):
            guesses = guesses.mean(0, keepdims=True)
        is_curved = guesses > 0
        if not is_curved.all():
            n_drawn = min(n_drawn, int(np.count_nonzero(is_curved, axis=1).max()))
            rows, guesses = rows[is_curved.any(0)], guesses[:, is_curved.any(0)]
        if not len(rows):
            continue
        X = features.read(block, rows)
        if n_drawn < len(rows):
            importances = guesses * features.leverages(X)
            picks, factors = _priority_sample(importances, n_drawn, generator)
        else:
            picks = np.arange(len(rows))[None].repeat(n_blocks, 0)
            factors = np.ones(picks.shape)
        yield _Sample(rows, X, guesses, picks, factors)


def _priority_sample(
    importances: ndarray, size: int, generator: np.random.Generator
) -> tuple[ndarray, ndarray]:
    """Draw `size` entries of each row, with weights that keep a sum unbiased.

    This is the priority sampling of Duffield, Lund and Thorup (2007).
    """
    priorities = importances / (generator.random(importances.shape[1]) - 1)
    order = np.argpartition(priorities, size)
    threshold = -np.take_along_axis(priorities, order[:, size, None], 1)
    picks = order[:, :size]
    drawn = np.take_along_axis(importances, picks, 1)
    is_chance = drawn < threshold
    return picks, np.divide(threshold, drawn, np.ones(picks.shape), where=is_chance)
