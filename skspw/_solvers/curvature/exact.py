"""Hessians from the losses' exact second derivatives, for Newton's method."""

import math

import numpy as np
import torch
from numpy import ndarray

from ..._problem.linalg import cholesky, diagonals, reciprocal
from ..._problem.whitening import Features
from ..._rows.base import Rows
from . import EXACT_SAFETY, Curvature, Site, outlier_safety
from .builder import sum_blocks, sum_coupled
from .ladder import HESSIAN_PASSES, pass_cost

_ROWS_PER_ENTRY, _MIN_ROWS = 8, 2000
"""The number of sampled rows per parameter, and their minimum. A leverage-weighted
sample of this size estimates each eigenvalue to within a small factor."""
_RIDGE = 1e-12
"""The fraction of a diagonal entry, or of the objective, that is lost in rounding."""
_FLAT, _TINY = 1e-20, 1e-200
"""The minimum curvature: relative to the objective if every feature is penalised, and
absolute."""
_UNCOUPLED_SAFETY = 1e6
"""The safety factor for blocks that ignore the coupling between the classes."""


def n_sampled(n_rows: int, size: int) -> int:
    """Return the number of rows to sample for a `size` by `size` Hessian."""
    return min(n_rows, max(_MIN_ROWS, _ROWS_PER_ENTRY * size))


def hessian_cost(rows: Rows, n_scores: int, n_blocks: int, size: int) -> float:
    """Estimate the cost of summing and factorising `size` by `size` blocks."""
    algebra = n_blocks * size**2 * (n_sampled(rows.n_rows, size) / 2 + size / 3)
    return HESSIAN_PASSES * pass_cost(rows, n_scores) + algebra


def least_curvature(site: Site) -> float:
    """Return a floor on the curvature, for flat directions with a noisy gradient."""
    return (_FLAT if site.penalty.decays.all() else _RIDGE) * site.value + _TINY


class ExactHessian(Curvature):
    """The Cholesky factors of the Hessian in whitened features.

    If `is_coupled`, there is one block that couples all the classes. Otherwise there is
    a block for each class, or their mean if `n_blocks=1`.
    """

    def __init__(
        self, site: Site, features: Features, n_blocks: int, is_coupled: bool
    ) -> None:
        problem, width, whitening = site.problem, features.width, features.whitening
        assert whitening is not None
        n_classes = problem.n_scores if is_coupled else 1
        site = site._replace(rows=problem.rows)
        n_rows = n_sampled(problem.rows.n_rows, n_classes * width)
        if is_coupled:
            classes, places = np.divmod(np.arange(n_classes * width), width)
            blocks = sum_coupled(site, features, n_rows, places, classes)[None]
        else:
            blocks = sum_blocks(site, features, n_rows, n_blocks, is_exact=True)
        diagonals(blocks)[:] = diagonals(blocks).clip(0) + least_curvature(site)
        decays = np.broadcast_to(site.penalty.decays, (len(site.point) - 1, 1))
        penalty = whitening[:-1].T @ (decays[features.columns] * whitening[:-1])
        squares = blocks.reshape(n_blocks, n_classes, width, n_classes, width)
        np.einsum("bkikj->bkij", squares)[:] += penalty

        self._roots = torch.from_numpy(cholesky(blocks, _RIDGE))
        self._whitening, self._is_invariant = whitening, site.loss.shift_invariant
        self._covered = np.append(features.columns, len(site.point) - 1)
        self._rates = reciprocal(np.vstack([decays, 0]))
        """The inverse curvature outside the span of `features`: the penalty's alone."""
        self._span = features.span
        self.safety = outlier_safety(problem, problem.outlier_ratio)
        is_diagonal = n_blocks == problem.n_scores and not self._is_invariant
        self.is_exact = is_coupled or is_diagonal
        if not self.is_exact:
            self.safety = max(self.safety, _UNCOUPLED_SAFETY)

    def solve(self, gradient: ndarray) -> ndarray:
        roots, product = self._roots, self._rates * gradient
        covered = gradient[..., self._covered, :].swapaxes(-1, -2)
        by_class = self._without_shift(covered @ self._whitening)
        # Each block has one right-hand side per gradient and per class that shares it.
        sides = torch.from_numpy(by_class).reshape(-1, *roots.shape[:2])
        sides = torch.linalg.solve_triangular(
            roots, sides.permute(1, 2, 0), upper=False
        )
        sides = torch.linalg.solve_triangular(roots.mT, sides, upper=True)
        by_class = sides.permute(2, 0, 1).reshape(by_class.shape).numpy()
        by_feature = self._without_shift(by_class).swapaxes(-1, -2)
        outside = 0
        if self._span is not None:
            outside = product[..., self._covered, :]
            outside = outside - self._span @ (self._span.T @ outside)
        product[..., self._covered, :] = self._whitening @ by_feature + outside
        return product

    def _without_shift(self, by_class: ndarray) -> ndarray:
        # A common shift of all the classes has no curvature, and magnifies rounding.
        if not self._is_invariant:
            return by_class
        return by_class - by_class.mean(-2, keepdims=True)


class WorkingSetHessian(Curvature):
    """The loss's Hessian in a site's entries, as a dense matrix."""

    is_exact, safety = True, EXACT_SAFETY
    # The proximal step computes its decrement at the point where this was built.
    max_decrease = math.inf

    def __init__(self, site: Site, oversampling: int = 1) -> None:
        """Use `oversampling` times the usual number of rows."""
        problem, (columns, places, classes) = site.problem, site.layout()
        order = np.argsort(classes, kind="stable")
        n_rows = 2 * oversampling * n_sampled(site.rows.n_rows, len(order))
        features = Features.centred(problem, columns)
        lower = np.tril(
            sum_coupled(site, features, n_rows, places[order], classes[order])
        )
        lower += np.tril(lower, -1).T
        inverse = np.argsort(order)
        self._matrix = lower.take(inverse, 0).take(inverse, 1)
        self.diagonal = self._matrix.diagonal()

        gram = np.zeros((features.width, features.width))
        gram[:-1, :-1], gram[-1, -1] = (
            problem.gram.dense(columns),
            problem.stats.total_weight,
        )
        self._gram, self._places, self._classes = gram, places, classes
        self._mean_value = site.value / problem.stats.total_weight

    def matvec(self, vector: ndarray) -> ndarray:
        return self._matrix @ vector

    def damped(self, damping: float) -> ndarray:
        """Return the Hessian with extra curvature added to every score of every row.

        `damping` is the extra curvature, as a fraction of the mean objective per row.
        """
        places, classes = self._places, self._classes
        matrix = self._gram.take(places, 0).take(places, 1)
        least = _FLAT * self._mean_value * matrix.diagonal()
        matrix *= classes[:, None] == classes
        matrix *= damping * self._mean_value
        matrix += self._matrix
        diagonals(matrix)[:] += least
        return matrix
