"""The Hessian as λI plus a few terms of rank one, inverted by Woodbury's identity.

Under a hinge only the rows on the margin have curvature, each between a few classes. So
on nearly separable data there are far fewer terms than weights. With x_t the centred
row and r_t the vector over the scores of term t, the Hessian is

    λI + Σ_t (x_t ⊗ r_t) (x_t ⊗ r_t)ᵀ,

and only λI + K has to be factorised, where K_tu = (x_t · x_u) (r_t · r_u). Chapelle
(2007), Training a support vector machine in the primal, has this for two classes.
"""

import math
from bisect import bisect
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray
from scipy.linalg import cho_factor, cho_solve
from sklearn.utils.extmath import row_norms

from ..._losses.curvature import Curvature
from ..._problem.derivatives import ScoreDerivatives
from ..._problem.linalg import diagonals, invert, reciprocal
from ..._rows.base import Block
from ..._utils import CHUNK_VALUES
from ..costs import low_rank_cost
from ..line_search import dot
from .objective import Objective

_FAINT, _ROUNDING = 0.01, 1e-9
"""Shares of the largest second derivative: of all the rows, and of a row itself."""
_MAX_CONDITION = 1e12
"""Woodbury's identity loses this factor of float64's precision."""
_N_COPIES = 4
"""So many arrays of the size of K, or of the terms' rows, are held at once."""


class _Terms(NamedTuple):
    """The terms of some rows."""

    X: ndarray
    """The rows that have a term."""
    counts: ndarray
    """How many each of them has."""
    roots: ndarray
    """The r_t, of shape (n_terms, n_scores), row by row."""
    left_out: ndarray
    """The curvature of the intercept in the terms that were too faint to keep."""


@dataclass(frozen=True)
class LowRankHessian:
    """H₀ for Newton's method. It lacks only faint terms, which makes a bound safer.

    The intercept has no penalty, and is eliminated through its Schur complement.
    """

    X: ndarray
    """The x_t, as rows."""
    roots: ndarray
    factor: ndarray
    """The Cholesky factor of λI + K."""
    solved_roots: ndarray
    intercept_inverse: ndarray
    weight_decay: float
    cost: float
    safety: float

    @classmethod
    def of(
        cls,
        objective: Objective,
        point: ndarray,
        max_terms: int,
        least: float,
        safety: float,
    ) -> Self | None:
        """Factorise the Hessian, unless it has too many terms or is ill-conditioned.

        Each intercept gets the `least` curvature, even if no row of its class has any.
        """
        problem, decay = objective.problem, objective.weight_decay
        derivatives = objective.derivatives(point)
        parts, n_terms = objective.rows.sum(_terms, derivatives, decay, max_terms)
        if not 0 < n_terms <= max_terms:
            return None
        X, counts, roots, left_out = map(np.concatenate, zip(*parts, strict=True))
        matrix = (X @ X.T).repeat(counts, 1).repeat(counts, 0)
        matrix *= roots @ roots.T
        if not np.trace(matrix) < _MAX_CONDITION * decay:
            return None
        diagonals(matrix)[:] += decay
        factor, _ = cho_factor(matrix.T, True, overwrite_a=True, check_finite=False)
        solved = cho_solve((factor, True), roots, check_finite=False)
        schur = decay * roots.T @ solved + np.diag(left_out.sum(0) + least)
        # Moving all classes together meets no curvature, and magnifies rounding.
        schur += objective.loss.shift_invariant * schur.diagonal().mean() / len(schur)
        inverse = problem.fit_intercept * invert(schur, 1 / _MAX_CONDITION)
        cost = low_rank_cost(objective.rows, problem.n_scores, n_terms)
        X = X.repeat(counts, 0)
        return cls(X, roots, factor, solved, inverse, decay, cost, safety)

    @property
    def size(self) -> int:
        return self.factor.size

    def __call__(self, gradient: ndarray) -> ndarray:
        in_W, in_b = gradient[..., :-1, :], gradient[..., -1, :]
        along = np.einsum("...tk,tk->...t", self.X @ in_W, self.roots)
        in_b = (in_b - along @ self.solved_roots) @ self.intercept_inverse
        shares = cho_solve((self.factor, True), along.T, check_finite=False).T
        shares += self.weight_decay * in_b @ self.solved_roots.T
        rest = in_W - self.X.T @ (shares[..., None] * self.roots)
        return np.concatenate([rest / self.weight_decay, in_b[..., None, :]], axis=-2)

    def suboptimality(self, gradient: ndarray, product: ndarray) -> float:
        """Bound the suboptimality, given a gradient and its product with this H₀."""
        return self.safety * abs(dot(gradient, product)) / 2

    def least_steps(self, n_taken: int) -> int:
        return 1


def affordable_terms(objective: Objective, cost: float, max_entries: int) -> int:
    """Count the terms that this cost and memory allow, if the loss has few at all."""
    is_ridge = objective.weight_decay and objective.penalty.factors is None
    if not (is_ridge and objective.loss.margin.vanishes):
        return 0
    rows, n_scores = objective.rows, objective.problem.n_scores
    room = max_entries // _N_COPIES
    sizes = range(1, min(math.isqrt(room), room // rows.n_features) + 1)
    return bisect(sizes, cost, key=partial(low_rank_cost, rows, n_scores))


def _terms(
    block: Block, derivatives: ScoreDerivatives, decay: float, max_terms: int
) -> tuple[list[_Terms], int]:
    """List a block's terms and count them. It stops once they are too many."""
    parts, n_terms = [], 0
    n_outputs = len(derivatives.center) + 4 * derivatives.n_scores
    for chunk in block.chunks(n_outputs, CHUNK_VALUES):
        rows = chunk[derivatives.of(block, chunk).any(0)]
        if not len(rows):
            continue
        X = block.read(rows, np.float64) - derivatives.center
        sample_weight = block.sample_weight[rows]
        hessians = derivatives.hessians(block, rows)
        diagonal = hessians.diagonal().numpy()
        # A term is faint if it is so beside the others, and also beside the decay.
        weighed = decay * reciprocal(sample_weight * row_norms(X, squared=True))
        faint = np.minimum(weighed, _FAINT * diagonal.max())
        least = np.maximum(faint, _ROUNDING * diagonal.max(1))
        ranks = (diagonal > least[:, None]).sum(1) - derivatives.loss.shift_invariant
        if n_terms + ranks.clip(0).sum() > max_terms:
            return [], max_terms + 1
        owners, roots, rest = _pivoted_cholesky(hessians, diagonal, least)
        roots *= np.sqrt(sample_weight[owners, None])
        kept, counts = np.unique(owners, return_counts=True)
        parts.append(_Terms(X[kept], counts, roots, sample_weight[None] @ rest))
        n_terms += len(roots)
    return parts, n_terms


def _pivoted_cholesky(
    hessians: Curvature, diagonal: ndarray, least: ndarray
) -> tuple[ndarray, ndarray, ndarray]:
    """Write each row's Hessian as Σ r rᵀ, until its diagonal has at most `least` left.

    The result is the row of each r, the r in the order of the rows, and what is left.
    """
    rest, rows = diagonal.copy(), np.arange(len(diagonal))
    # Off the diagonal, what is left of a row's Hessian is Σ u vᵀ.
    pairs = np.array([[u.numpy(), v.numpy()] for u, v in hessians.pairs])
    us, vs = pairs.reshape(-1, 2, *rest.shape).transpose(1, 2, 0, 3)
    owners, roots = [rows[:0]], [rest[:0]]
    while (goes_on := rest[rows].max(1) > least[rows]).any():
        rows, us, vs = rows[goes_on], us[goes_on], vs[goes_on]
        every, pivots = np.arange(len(rows)), rest[rows].argmax(1)
        root = np.einsum("ijk,ij->ik", us, vs[every, :, pivots])
        root[every, pivots] = rest[rows, pivots]
        root /= np.sqrt(rest[rows, pivots])[:, None]
        rest[rows] -= np.square(root)
        rest[rows, pivots] = 0
        us, vs = np.hstack([us, root[:, None]]), np.hstack([vs, -root[:, None]])
        owners.append(rows)
        roots.append(root)
    order = np.argsort(np.concatenate(owners), kind="stable")
    return np.concatenate(owners)[order], np.concatenate(roots)[order], rest.clip(0)
