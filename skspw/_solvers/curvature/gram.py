"""Curvatures from the Gram matrix of X, which make steps invariant to its scale."""

import math
from typing import Self

import numpy as np
from numpy import ndarray
from scipy import sparse

from ..._problem.derivatives import ScoreDerivatives
from ..._rows.base import Block
from ..._utils import CHUNK_VALUES
from . import MAX_SAFETY, Curvature, Site

_TYPICAL_CURVATURE = 0.05
"""The second derivative κ assumed for the loss until a fit has measured it."""
DAMPING = 0.03
"""The fraction of the mean curvature that is added in every direction. Rows that have
no curvature now, or that a sample missed, may have some after the next step."""
_ENTRY_DAMPING = 3 * DAMPING
"""The damping for single weights, whose curvature is estimated from fewer rows."""
_N_SAMPLED = 2048
"""The number of dense rows from which the curvature of each weight is measured."""


class Gram(Curvature):
    """κ XᵀX + λI, with one κ for all the classes, or on sparse text one for each."""

    safety, max_decrease = MAX_SAFETY, math.inf

    def __init__(self, site: Site, curvatures: ndarray | None = None) -> None:
        if curvatures is None:
            curvatures = np.array([_TYPICAL_CURVATURE])
        problem = site.problem
        self._inverse = problem.gram.inverse(curvatures, site.penalty.decays)
        self._rates = problem.fit_intercept / (curvatures * problem.stats.total_weight)
        self._is_tied = site.loss.shift_invariant and len(curvatures) > 1

    @classmethod
    def measured(cls, site: Site) -> Self:
        """Measure κ. A frequent class can have 100 times that of a rare one."""
        totals = site.derivatives.class_curvatures(site.rows)
        if not totals.any():
            return cls(site)
        curvatures = totals / site.problem.stats.total_weight
        if not site.problem.gram.is_diagonal:
            return cls(site, curvatures.mean(keepdims=True))
        return cls(site, curvatures + DAMPING * curvatures.mean())

    def solve(self, gradient: ndarray) -> ndarray:
        in_W, in_b = gradient[..., :-1, :], gradient[..., -1:, :]
        product = np.concatenate([self._inverse(in_W), self._rates * in_b], axis=-2)
        if self._is_tied:  # The weights of the classes must still add up to zero.
            product -= product.mean(-1, keepdims=True)
        return product


class ScaledGram(Curvature):
    """The columns' correlations, scaled to the measured curvature of each entry."""

    def __init__(self, site: Site) -> None:
        columns, places, classes = site.layout()
        self.diagonal = _entry_curvatures(site)
        n_weights, n_scores = (places < len(columns)).sum(), site.problem.n_scores
        self._correlate = site.problem.gram.correlations(columns)
        self._places = (places * n_scores + classes)[:n_weights]
        self._roots = np.sqrt(self.diagonal[:n_weights])
        self._buffer = np.zeros((len(columns), n_scores))

    def matvec(self, vector: ndarray) -> ndarray:
        product, n = self.diagonal * vector, len(self._roots)
        if self._correlate is not None:
            self._buffer.ravel()[self._places] = self._roots * vector[:n]
            product[:n] = self._roots * self._correlate(self._buffer).take(self._places)
        return product


def _entry_curvatures(site: Site) -> ndarray:
    """Estimate the diagonal of the loss's Hessian in the site's entries."""
    assert site.entries is not None
    rows, stats = site.rows, site.problem.stats
    stride = 1 if rows.is_sparse else max(1, rows.n_rows // _N_SAMPLED)
    sums, weight = rows.sum(_column_curvatures, site.derivatives, stats.center, stride)
    features, classes = np.divmod(site.entries, site.problem.n_scores)
    typical = sums[-1] / weight
    typical = np.maximum(typical, _ENTRY_DAMPING * typical.mean() or _TYPICAL_CURVATURE)
    # The weight of a constant column is fixed, so any curvature will do for it.
    scatter = np.append(np.where(stats.scatter, stats.scatter, 1), stats.total_weight)
    measured = sums[features, classes].clip(0) * (stats.total_weight / weight)
    return measured + _ENTRY_DAMPING * typical[classes] * scatter[features]


def _column_curvatures(
    block: Block, derivatives: ScoreDerivatives, center: ndarray, stride: int
) -> tuple[ndarray, float]:
    """Sum h_ik (x_ij - center_j)² with h_ik as a last row, and the sample weights."""
    block = block.take(block.index[::stride])
    sums = np.zeros((len(center) + 1, derivatives.n_scores))
    for rows in block.chunks(derivatives.n_scores, 2 * CHUNK_VALUES):
        curvatures = np.ascontiguousarray(derivatives.curvatures(block, rows).T)
        totals = curvatures.sum(0)
        sums[-1] += totals
        if sparse.issparse(block.X):
            X = block.X[rows].astype(np.float64, copy=False)
            X.data *= X.data - 2 * center[X.indices]
            sums[:-1] += X.T @ curvatures + np.outer(center**2, totals)
        else:
            X = block.read(rows, center.dtype)
            X -= center
            sums[:-1] += np.square(X, out=X).T @ curvatures.astype(X.dtype)
    return sums, float(block.sample_weight[block.index].sum())
