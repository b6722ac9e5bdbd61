"""A cheap guess at the Hessian, from the loss gradients of a sample of the rows.

Near the optimum only the rows at a class's boundary curve its part of the
objective, and they can look nothing like the data as a whole.
"""

import math

import numpy as np
from numpy import ndarray

from ..._options import SolverOptions
from ..._problem.gram import CURVATURE, FullGram, has_full_gram
from ..._problem.linalg import diagonals, invert, reciprocal
from ..costs import sampled_hessian_cost
from ..sampling import CenteredFeatures, sampled_share, sum_class_grams
from .objective import Objective, Preconditioner

_MAX_CLASS_ENTRIES = 2**20
"""Larger blocks leave the cache, and cost more than the steps that they save."""
_DAMPING = 0.03
"""The share of the Gram matrix that covers the directions which the sample missed."""
_SAFETY = 100
"""In a bound, the true curvature may be this many times lower in every direction."""
_BOUND_RIDGE = 1e-12
"""The blocks are summed in float64, so they tell apart columns that X barely does."""


def has_room_for_classes(objective: Objective) -> bool:
    """Say whether the data are narrow enough for a block for each class."""
    rows = objective.problem.rows
    n_entries = objective.problem.n_scores * (rows.n_features + 1) ** 2
    return has_full_gram(rows) and n_entries <= _MAX_CLASS_ENTRIES


def sampling_cost(objective: Objective, options: SolverOptions) -> float:
    """Estimate the cost of a `SampledHessian`, which is infinite if it is too large."""
    rows = objective.rows
    if (rows.n_features + 1) ** 2 > options.max_hessian_entries:
        return math.inf
    n_scores, width = objective.problem.n_scores, rows.n_features + 1
    return sampled_hessian_cost(rows, n_scores, width, *_layout(objective))


def _layout(objective: Objective) -> tuple[int, float]:
    """Give the number of blocks, and the share of the rows that each is made from."""
    n_rows, width = max(1, objective.rows.n_rows), objective.rows.n_features + 1
    n_blocks = objective.problem.n_scores if has_room_for_classes(objective) else 1
    return n_blocks, sampled_share(n_rows, width, n_blocks)


class SampledHessian:
    """Σ_i h_ik x_i x_iᵀ for each class k, or one mean over them if they are too large.

    x_i is a centred row and then a 1, and h_ik about the loss's second derivative.
    """

    def __init__(self, objective: Objective, point: ndarray) -> None:
        problem, rows = objective.problem, objective.rows
        stats, width = problem.stats, rows.n_features + 1
        n_blocks, share = _layout(objective)
        scatter = stats.scatter
        ridged = scatter + objective.penalty.decays[:, 0] / CURVATURE
        precisions = stats.total_weight / width * reciprocal(ridged)
        features = CenteredFeatures(stats.center, precisions=precisions)
        derivatives = objective.derivatives(point)
        (blocks,) = rows.sum(sum_class_grams, derivatives, features, n_blocks, share)
        constant = np.flatnonzero(scatter == 0)  # But for rounding.
        blocks[:, constant] = blocks[:, :, constant] = 0
        totals, margin = blocks[:, -1:, -1:], objective.loss.margin
        if margin.vanishes:
            # A class can have no row on its margin now, and meet one at the next step.
            least = margin.max_curvature * stats.typical_weight / 10
            np.maximum(totals, least, out=totals)
        if isinstance(problem.gram, FullGram):
            shares = totals / stats.total_weight
            blocks[:, :-1, :-1] += _DAMPING * shares * problem.gram.matrix
        self._objective, self._blocks = objective, blocks

    def preconditioner(self) -> Preconditioner:
        """Invert the blocks, for use as H₀."""
        gram = self._objective.problem.gram
        assert isinstance(gram, FullGram)
        return self._inverse(self._blocks.copy(), gram.ridge)

    def cautious_inverse(self) -> Preconditioner:
        """Give an inverse whose Newton decrement overstates the suboptimality."""
        return self._inverse(self._blocks / _SAFETY, _BOUND_RIDGE)

    def _inverse(self, hessians: ndarray, ridge: float) -> Preconditioner:
        objective = self._objective
        diagonals(hessians)[:, :-1] += objective.penalty.decays[:, 0]
        if not objective.problem.fit_intercept:
            hessians[:, -1] = hessians[:, :, -1] = 0
        inverses = invert(hessians, ridge)

        def precondition(gradient: ndarray) -> ndarray:
            by_class = gradient.reshape(-1, *gradient.shape[-2:]).transpose(2, 0, 1)
            by_block = by_class.copy().reshape(len(inverses), -1, inverses.shape[1])
            by_class = (by_block @ inverses).reshape(by_class.shape)
            if objective.loss.shift_invariant:
                # Blocks would move all classes together, which only the decay resists.
                by_class -= by_class.sum(0) / len(by_class)
            return by_class.transpose(1, 2, 0).copy().reshape(gradient.shape)

        return precondition
