"""Subsampled Hessians: Σ_i h_i x_i x_iᵀ from the rows that matter most.

A row is drawn in proportion to its curvature h_i times its leverage, as in Xu, Yang,
Roosta-Khorasani, Ré and Mahoney (2016), Sub-sampled Newton methods with non-uniform
sampling. Outliers and rows with rare features are then certain to be drawn.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy import ndarray

from .._problem.derivatives import ScoreDerivatives
from .._problem.linalg import add_own_products
from .._rows.base import Block
from .._utils import CHUNK_VALUES


def sampled_share(n_rows: int, width: int, n_blocks: int) -> float:
    """Give the share of the rows that each of some blocks of this width needs."""
    # Enough rows for full rank, or as many as a few passes can pay for and it can use.
    affordable = min(1 / n_blocks, 8 / width, 100 * width / n_rows)
    return max(max(256, 2 * width) / n_rows, affordable)


class Features(Protocol):
    """The vectors x_i: some columns of X, centred, and then a 1 for the intercept."""

    def read(self, block: Block, rows: ndarray) -> ndarray:
        """Give the x_i of these rows in float64, with a row for each."""

    def leverages(self, X: ndarray) -> ndarray:
        """Estimate the leverage of each of the rows that `read` gave."""


class CenteredFeatures(NamedTuple):
    """Features whose leverages come from the variances of the columns alone."""

    center: ndarray
    columns: ndarray | None = None
    precisions: ndarray | None = None
    """The factor of each column's square in a leverage."""

    def read(self, block: Block, rows: ndarray) -> ndarray:
        part = block.read(rows, self.center.dtype, self.columns)
        center = self.center if self.columns is None else self.center[self.columns]
        X = np.ones((len(rows), part.shape[1] + 1))
        np.subtract(part, center, out=X[:, :-1])
        return X

    def leverages(self, X: ndarray) -> ndarray:
        return 1 + np.square(X[:, :-1]) @ self.precisions


class Sample(NamedTuple):
    """The draws from one chunk of rows, for each of a stack of Hessian blocks."""

    rows: ndarray
    """The chunk's rows that have any curvature."""
    X: ndarray
    curvatures: ndarray
    """A guess at s_i h_i, of shape (n_blocks, len(rows))."""
    picks: ndarray
    """Positions in `rows`, of shape (n_blocks, n_drawn)."""
    factors: ndarray
    """The weight of each pick that makes a sum over the picks unbiased."""

    def add_grams(self, grams: ndarray, curvatures: ndarray) -> None:
        """Add Σ h x xᵀ over each block's picks to `grams`, given the h of each pick."""
        picked = self.X.take(self.picks, axis=0)
        picked *= np.sqrt(self.factors * curvatures)[..., None]
        add_own_products(grams, picked)


def sample_rows(
    block: Block,
    chunks: Iterator[ndarray],
    features: Features,
    derivatives: ScoreDerivatives,
    n_blocks: int,
    share: float,
    damping: float = 0.0,
) -> Iterator[Sample]:
    """Draw a `share` of each chunk, for each class or else for their mean.

    `damping` is added to every h_i.
    """
    generator = np.random.default_rng(len(block.index))
    for rows in chunks:
        size = int(share * len(rows)) + 1
        curvatures = derivatives.curvatures(block, rows)
        if n_blocks < len(curvatures):
            curvatures = curvatures.mean(0, keepdims=True)
        if damping:
            curvatures = curvatures + damping * block.sample_weight[rows]
        is_curved = curvatures > 0
        if not is_curved.all():
            size = min(size, int(np.count_nonzero(is_curved, axis=1).max()))
            kept = is_curved.any(0)
            rows, curvatures = rows[kept], curvatures[:, kept]
        if not len(rows):
            continue
        X = features.read(block, rows)
        draws = _priority_sample(curvatures * features.leverages(X), size, generator)
        yield Sample(rows, X, curvatures, *draws)


def sum_class_grams(
    block: Block,
    derivatives: ScoreDerivatives,
    features: CenteredFeatures,
    n_blocks: int,
    share: float,
) -> tuple[ndarray]:
    """Estimate Σ s_i h_ik x_i x_iᵀ for each class k, or one mean over the classes."""
    columns = features.center if features.columns is None else features.columns
    width = len(columns) + 1
    hessians = np.zeros((n_blocks, width, width))
    n_outputs = derivatives.n_scores + width + int(min(1, share) * n_blocks * width)
    chunks = block.chunks(n_outputs, CHUNK_VALUES // 2)
    for sample in sample_rows(block, chunks, features, derivatives, n_blocks, share):
        sample.add_grams(
            hessians, np.take_along_axis(sample.curvatures, sample.picks, 1)
        )
    return (hessians,)


def _priority_sample(
    importances: ndarray, size: int, generator: np.random.Generator
) -> tuple[ndarray, ndarray]:
    """Draw `size` entries of each row, with the factors that keep a sum unbiased.

    This is the priority sampling of Duffield, Lund and Thorup (2007).
    """
    shape = importances.shape
    if size >= shape[1]:
        return np.broadcast_to(np.arange(shape[1]), shape), np.ones(shape)
    priorities = importances / (generator.random(shape[1]) - 1)
    order = np.argpartition(priorities, size)
    threshold = -np.take_along_axis(priorities, order[:, size, None], 1)
    picks = order[:, :size]
    drawn = np.take_along_axis(importances, picks, 1)
    is_chance = drawn < threshold
    return picks, np.divide(threshold, drawn, np.ones(picks.shape), where=is_chance)
