"""The Hessian as λI plus a few terms of rank one, inverted by Woodbury's identity.

There are far fewer terms than weights on wide data, and for a hinge, where only the
rows on the margin have curvature. Each term t has a centred row x_t, and a vector r_t
of length n_scores from that row's Hessian in its scores. The Hessian is

    λI + Σ_t (x_t ⊗ r_t) (x_t ⊗ r_t)ᵀ,

and only λI + K has to be factorised, where K_tu = (x_t · x_u) (r_t · r_u). Chapelle
(2007), Training a support vector machine in the primal, does this for two classes.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray
from scipy.linalg import cho_factor, cho_solve
from sklearn.utils.extmath import row_norms

from ..._losses.hessians import RowHessians
from ..._problem.derivatives import ScoreDerivatives
from ..._problem.gram import dominant_columns
from ..._problem.linalg import diagonals, invert, reciprocal
from ..._rows.base import Block, Rows
from ..._utils import CHUNK_VALUES
from . import MAX_ENTRIES, Curvature, Site, outlier_safety
from .exact import least_curvature
from .ladder import HESSIAN_PASSES, pass_cost

_NEGLIGIBLE, _ROUNDING = 0.01, 1e-9
"""Thresholds for dropping a term, as fractions of the largest second derivative: among
all the rows of a chunk, and in the term's own row."""
_MAX_CONDITION = 1e12
"""The largest accepted condition number. Woodbury's identity magnifies rounding by
it."""


def max_terms(rows: Rows) -> int:
    """Return the most terms for which K, its copies and the rows fit in memory."""
    limit = math.isqrt(MAX_ENTRIES // 4)
    if rows.n_rows * rows.n_features <= MAX_ENTRIES // 2:
        return limit
    return min(limit, MAX_ENTRIES // 2 // rows.n_features)


def woodbury_cost(rows: Rows, n_scores: int, n_terms: int) -> float:
    """Estimate the cost of a Hessian with this many terms."""
    products = min(n_terms, rows.n_rows) ** 2 * rows.n_features / 2
    algebra = n_terms**2 * (n_terms / 6 + 100 + n_scores)
    return HESSIAN_PASSES * pass_cost(rows, n_scores) + products + algebra


class _Terms(NamedTuple):
    """The rank-one terms of some rows."""

    X: ndarray
    """The rows that have a term."""
    counts: ndarray
    """The number of terms of each of them."""
    roots: ndarray
    """The r_t in the order of the rows, of shape (n_terms, n_scores)."""
    left_out: ndarray
    """The curvature of the intercept in the terms that were left out."""


@dataclass
class Woodbury(Curvature):
    """The Hessian without its negligible terms, which only makes the bound safer.

    The intercept has no penalty, and columns with a very large scale would make K
    singular. Both are kept *apart*, and eliminated through their Schur complement.
    """

    terms: _Terms
    apart: ndarray
    """The indices of the rows of a point that are kept apart."""
    factor: ndarray
    """The Cholesky factor of λI + K."""
    solved_apart: ndarray
    """The inverse of λI + K times the terms' entries in those rows."""
    schur_inverse: ndarray
    weight_decay: float
    safety: float = math.inf

    is_exact = True

    @classmethod
    def of(cls, site: Site, limit: int) -> Self | None:
        """Return the factorised Hessian, or None if over `limit` or ill-conditioned."""
        problem, decay = site.problem, site.penalty.weight_decay
        parts, n_terms = site.rows.sum(_terms, site.derivatives, decay, limit)
        if not 0 < n_terms <= limit:
            return None
        terms = _Terms(*map(np.concatenate, zip(*parts, strict=True)))
        (X, counts, roots, left_out), dominant = terms, dominant_columns(problem.stats)
        values = np.c_[X[:, dominant], np.full(len(X), 1.0 * problem.fit_intercept)]
        entries = (values.repeat(counts, 0)[..., None] * roots[:, None]).reshape(
            n_terms, -1
        )
        X[:, dominant] = 0
        matrix = (X @ X.T).repeat(counts, 1).repeat(counts, 0)
        matrix *= roots @ roots.T
        if not np.trace(matrix) < _MAX_CONDITION * decay:
            return None
        diagonals(matrix)[:] += decay
        factor, _ = cho_factor(matrix.T, True, overwrite_a=True, check_finite=False)
        solved = cho_solve((factor, True), entries, check_finite=False)

        schur, n_scores = decay * entries.T @ solved, problem.n_scores
        in_b = problem.fit_intercept * (left_out.sum(0) + least_curvature(site))
        diagonals(schur)[:] += np.append(np.full(len(schur) - n_scores, decay), in_b)
        if site.loss.shift_invariant:
            # A common shift of the classes has little curvature and magnifies rounding.
            means = schur.diagonal().reshape(-1, n_scores).mean(1)
            schur += np.kron(
                np.diag(means), np.full((n_scores, n_scores), 1 / n_scores)
            )
        inverse = invert(schur, 1 / _MAX_CONDITION)
        safety = outlier_safety(problem, problem.outlier_ratio)
        return cls(
            terms, np.append(dominant, -1), factor, solved, inverse, decay, safety
        )

    def solve(self, gradient: ndarray) -> ndarray:
        X, counts, roots, _ = self.terms
        in_W, apart = gradient[..., :-1, :], gradient[..., self.apart, :]
        along = np.einsum("...tk,tk->...t", (X @ in_W).repeat(counts, -2), roots)
        flat = apart.reshape(*apart.shape[:-2], -1)
        flat = (flat - along @ self.solved_apart) @ self.schur_inverse
        factors = cho_solve((self.factor, True), along.T, check_finite=False).T
        factors += self.weight_decay * flat @ self.solved_apart.T
        by_row = np.add.reduceat(
            factors[..., None] * roots, counts.cumsum() - counts, -2
        )
        product = np.empty_like(gradient)
        product[..., :-1, :] = (in_W - X.T @ by_row) / self.weight_decay
        product[..., self.apart, :] = flat.reshape(apart.shape)
        return product


def _terms(
    block: Block, derivatives: ScoreDerivatives, decay: float, limit: int
) -> tuple[list[_Terms], int]:
    """Return a block's terms and their count, stopping early if it exceeds `limit`."""
    parts, n_terms = [], 0
    n_outputs = len(derivatives.center) + 4 * derivatives.n_scores
    for chunk in block.chunks(n_outputs, CHUNK_VALUES):
        rows = chunk[derivatives.curvatures(block, chunk).any(0)]
        if not len(rows):
            continue
        X = block.read(rows, np.float64) - derivatives.center
        sample_weight = block.sample_weight[rows]
        hessians = derivatives.hessians(block, rows)
        diagonal = hessians.diagonal()
        # A term is negligible if it is small relative to both the others and the decay.
        of_decay = decay * reciprocal(sample_weight * row_norms(X, squared=True))
        least = np.minimum(of_decay, _NEGLIGIBLE * diagonal.max())
        least = np.maximum(least, _ROUNDING * diagonal.max(1))
        ranks = (diagonal > least[:, None]).sum(1) - derivatives.loss.shift_invariant
        if n_terms + ranks.clip(0).sum() > limit:
            return [], limit + 1
        owners, roots, rest = _pivoted_cholesky(hessians, diagonal, least)
        roots *= np.sqrt(sample_weight[owners, None])
        kept, counts = np.unique(owners, return_counts=True)
        parts.append(_Terms(X[kept], counts, roots, sample_weight[None] @ rest))
        n_terms += len(roots)
    return parts, n_terms


def _pivoted_cholesky(
    hessians: RowHessians, diagonal: ndarray, least: ndarray
) -> tuple[ndarray, ndarray, ndarray]:
    """Factorise each row's Hessian as Σ r rᵀ, down to a diagonal of at most `least`.

    Return the row of each r, the r sorted by row, and the remaining diagonals.
    """
    rest, rows = diagonal.copy(), np.arange(len(diagonal))
    # Off the diagonal, the remainder of a row's Hessian is Σ u vᵀ.
    us, vs = np.reshape(hessians.pairs, (-1, 2, *rest.shape)).transpose(1, 2, 0, 3)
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
