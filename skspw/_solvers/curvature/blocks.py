"""A cheap Hessian for each class, from the loss gradients of a sample of the rows.

Near the optimum, only the rows near a class's decision boundary contribute to its
Hessian, and they can be distributed very differently from the data as a whole.
"""

import math
from functools import cached_property

import numpy as np
from numpy import ndarray

from ..._problem.linalg import diagonals, invert, rounding_ridge
from ..._problem.whitening import Features
from ..._rows.base import Rows
from ..line_search import dot
from . import Curvature, Site
from .builder import sum_blocks
from .gram import DAMPING
from .ladder import pass_cost

_SAFETY, _MANY_ROWS, _MAX_OUTLIER_RATIO = 100, 1000, 10
"""The safety factor on the decrement, and the two conditions for using it. The
objective must exceed the mean sample weight times _MANY_ROWS, so that a sample
represents it, and every column's outlier ratio must be below _MAX_OUTLIER_RATIO."""


class ClassBlocks(Curvature):
    """Σ_i h_ik x_i x_iᵀ for each class k, or one block for the mean over the classes.

    x_i is a centred row followed by 1, and h_ik an estimated second derivative.
    """

    max_decrease, needs_preparing = 0.02, True
    _for_bound: ndarray | None = None

    def __init__(self, site: Site, n_blocks: int) -> None:
        problem, stats, margin = site.problem, site.problem.stats, site.loss.margin
        columns = np.arange(site.rows.n_features)
        if site.entries is not None:
            columns, places, classes = site.layout()
        features = Features.centred(problem, columns)
        n_sampled = _n_sampled(site.rows.n_rows, features.width, n_blocks)
        blocks = sum_blocks(site, features, n_sampled, n_blocks, is_exact=False)
        constant = np.flatnonzero(stats.scatter[columns] == 0)  # Up to rounding.
        blocks[:, constant] = blocks[:, :, constant] = 0
        totals = blocks[:, -1:, -1:]
        if margin.vanishes:
            # A class can have no row on its margin now, and meet one at the next step.
            least = margin.max_curvature * stats.typical_weight / 10
            np.maximum(totals, least, out=totals)
        damping = DAMPING * totals / stats.total_weight
        blocks[:, :-1, :-1] += damping * problem.gram.dense(columns)
        self._site, self._blocks = site, blocks

        if site.entries is not None:
            diagonals(blocks)[:, constant] = 1  # Their weights are fixed.
            self._places = classes * features.width + places
            self._buffer = np.zeros((n_blocks, features.width, 1))
            self.diagonal = diagonals(blocks).take(self._places)
        elif site.value > _MANY_ROWS * stats.total_weight / problem.rows.n_rows:
            is_regular = problem.outlier_ratio < _MAX_OUTLIER_RATIO
            self.safety = _SAFETY if is_regular else math.inf

    def matvec(self, vector: ndarray) -> ndarray:
        self._buffer.ravel()[self._places] = vector
        return (self._blocks @ self._buffer).take(self._places)

    def solve(self, gradient: ndarray) -> ndarray:
        return self._times(self._inverses, gradient)

    def decrement(self, gradient: ndarray, solved: ndarray) -> float:
        if self._for_bound is None:
            return super().decrement(gradient, solved)
        # `solved` may also have a component that shifts all the classes equally.
        shifts = solved.mean(1, keepdims=True) * self._site.loss.shift_invariant
        centred = (
            gradient - gradient.mean(1, keepdims=True) * self._site.loss.shift_invariant
        )
        return dot(gradient, self._times(self._for_bound, centred) + shifts) / 2

    def prepare_bound(self) -> None:
        # The penalty's curvature is exact, so scale it up to cancel the safety factor.
        # Use float64's ridge, as that of float32 would hide nearly collinear columns.
        self._for_bound = self._inverted(_SAFETY, np.dtype(np.float64))

    @cached_property
    def _inverses(self) -> ndarray:
        return self._inverted(1, self._site.rows.dtype)

    def _inverted(self, decay_factor: float, dtype: np.dtype) -> ndarray:
        hessians = self._blocks.copy()
        diagonals(hessians)[:, :-1] += decay_factor * self._site.penalty.decays[:, 0]
        if not self._site.problem.fit_intercept:
            hessians[:, -1] = hessians[:, :, -1] = 0
        return invert(hessians, rounding_ridge(dtype))

    def _times(self, inverses: ndarray, gradient: ndarray) -> ndarray:
        by_class = gradient.reshape(-1, *gradient.shape[-2:]).transpose(2, 0, 1)
        by_block = by_class.copy().reshape(len(inverses), -1, inverses.shape[1])
        by_class = (by_block @ inverses).reshape(by_class.shape)
        if self._site.loss.shift_invariant:
            # Remove the common shift of the classes, which affects only the penalty.
            by_class -= by_class.sum(0) / len(by_class)
        return by_class.transpose(1, 2, 0).copy().reshape(gradient.shape)


def class_blocks_cost(rows: Rows, n_scores: int, width: int, n_blocks: int) -> float:
    """Estimate the cost of building `ClassBlocks` of this width."""
    n_sampled = min(rows.n_rows, _n_sampled(rows.n_rows, width, n_blocks))
    reading = 2 * pass_cost(rows, n_scores) + 20 * rows.n_rows * width
    return reading + n_blocks * width**2 * (n_sampled + width) / 2


def _n_sampled(n_rows: int, width: int, n_blocks: int) -> float:
    """Return a sample size: enough for full rank, or what costs only a few passes."""
    return max(256, 2 * width, min(n_rows / n_blocks, 8 * n_rows / width, 100 * width))
