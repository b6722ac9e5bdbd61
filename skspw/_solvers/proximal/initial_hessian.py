"""B₀, the guess at the Hessian on a working set from which proximal L-BFGS starts."""

from typing import TypeAlias

import numpy as np
from numpy import ndarray
from scipy import sparse

from ..._losses import Loss
from ..._problem.derivatives import ScoreDerivatives
from ..._problem.gram import CURVATURE, FullGram
from ..._problem.linalg import diagonals, reciprocal
from ..._rows.base import Block
from ..._utils import CHUNK_VALUES
from ..costs import proximal_step_cost, sampled_hessian_cost
from ..sampling import CenteredFeatures, sampled_share, sum_class_grams
from .working_set import WorkingSet

_DAMPING = 0.1
"""The share of a class's mean curvature that covers the rows which are level now."""
_N_SAMPLED = 2048
"""Dense rows all have a part in each column, so this many show its curvature."""
_GRAM_DAMPING = 0.03
"""The share of the Gram matrix that covers the directions which a sample missed."""
_PRODUCTS_A_STEP = 40
"""Each inner step reads all the blocks, at the speed of memory."""


class ClassBlocks:
    """A subsampled Hessian for each class, over the working set's columns."""

    def __init__(self, working_set: WorkingSet, loss: Loss, vector: ndarray) -> None:
        problem, gram = working_set.problem, working_set.full.gram
        assert isinstance(gram, FullGram)
        stats, n_scores, n = problem.stats, problem.n_scores, working_set.n_coef
        features, classes = np.divmod(working_set.local_positions, n_scores)
        columns, in_full = np.unique(features[:n]), working_set.columns
        width = len(columns) + 1
        precisions = stats.total_weight / width * reciprocal(stats.scatter[columns])
        centered = CenteredFeatures(stats.center, columns, precisions)
        derivatives = problem.derivatives(loss, working_set.to_local_point(vector))
        share = sampled_share(problem.rows.n_rows, width, n_scores)
        (blocks,) = problem.rows.sum(
            sum_class_grams, derivatives, centered, n_scores, share
        )

        typical = _floored(blocks[:, -1, -1] / stats.total_weight)
        damping = _GRAM_DAMPING * typical[:, None, None]
        blocks[:, :-1, :-1] += damping * gram.matrix[np.ix_(in_full, in_full)]
        blocks[:, -1, -1] = typical * stats.total_weight
        diagonals(blocks)[:, :-1] += stats.scatter[columns] == 0  # Those are pinned.
        self._blocks, self._buffer = blocks, np.zeros((n_scores, width, 1))
        self._places = classes * width + columns.searchsorted(features)
        self.diagonal = diagonals(blocks).take(self._places)

    def __call__(self, vector: ndarray) -> ndarray:
        self._buffer.ravel()[self._places] = vector
        return (self._blocks @ self._buffer).take(self._places)


class ScaledCorrelations:
    """The features' correlations, scaled to each weight's measured curvature."""

    def __init__(self, working_set: WorkingSet, loss: Loss, vector: ndarray) -> None:
        full, n = working_set.full, working_set.n_coef
        self.diagonal = _curvatures(working_set, loss, vector)
        features, classes = np.divmod(working_set.positions[:n], full.n_scores)
        columns, places = np.unique(features, return_inverse=True)
        self._correlate = full.gram.correlations(columns)
        self._places = places * full.n_scores + classes
        self._roots = np.sqrt(self.diagonal[:n])
        self._buffer = np.zeros((len(columns), full.n_scores))

    def __call__(self, vector: ndarray) -> ndarray:
        product, n = self.diagonal * vector, len(self._roots)
        if self._correlate is not None:
            self._buffer.ravel()[self._places] = self._roots * vector[:n]
            product[:n] = self._roots * self._correlate(self._buffer).take(self._places)
        return product


InitialHessian: TypeAlias = ClassBlocks | ScaledCorrelations
"""Multiplies a vector by B₀, and holds its `diagonal`."""


def initial_hessian(
    working_set: WorkingSet, loss: Loss, vector: ndarray, lifetime: int
) -> InitialHessian:
    """Make a B₀ for `lifetime` steps: the better, unless it doubles their cost."""
    rows, n_scores = working_set.problem.rows, working_set.problem.n_scores
    width = len(working_set.columns) + 1
    share = sampled_share(rows.n_rows, width, n_scores)
    sampling = sampled_hessian_cost(rows, n_scores, width, n_scores, share)
    # The stage may end at any step, so count on half the lifetime.
    cost = 2 * sampling / lifetime + _PRODUCTS_A_STEP * n_scores * width**2
    is_cheap = cost <= proximal_step_cost(rows, n_scores)
    # With one score, the measured curvatures alone save nearly as many steps.
    if is_cheap and n_scores > 1 and isinstance(working_set.full.gram, FullGram):
        return ClassBlocks(working_set, loss, vector)
    return ScaledCorrelations(working_set, loss, vector)


def _floored(typical: ndarray) -> ndarray:
    # A class can have no row on its margin now, and meet one at the next step.
    return np.maximum(typical, _DAMPING * typical.mean() or CURVATURE)


def _curvatures(working_set: WorkingSet, loss: Loss, vector: ndarray) -> ndarray:
    problem = working_set.problem
    rows, stats = problem.rows, problem.stats
    derivatives = problem.derivatives(loss, working_set.to_local_point(vector))
    stride = 1 if rows.is_sparse else max(1, rows.n_rows // _N_SAMPLED)
    sums, weight = rows.sum(_column_curvatures, derivatives, stats.center, stride)
    features, classes = np.divmod(working_set.local_positions, problem.n_scores)
    typical = _floored(sums[-1] / weight)
    # The weight of a constant column is pinned, so any curvature will do for it.
    scatter = np.append(np.where(stats.scatter, stats.scatter, 1), stats.total_weight)
    measured = sums[features, classes].clip(0) * (stats.total_weight / weight)
    return measured + _DAMPING * typical[classes] * scatter[features]


def _column_curvatures(
    block: Block, derivatives: ScoreDerivatives, center: ndarray, stride: int
) -> tuple[ndarray, float]:
    """Sum h_ik (x_ij - center_j)², then h_ik, and the weight of the rows read."""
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
