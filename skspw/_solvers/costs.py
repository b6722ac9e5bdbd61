"""What each algorithm costs, in multiplications. No choice of one rests on a clock."""

from .._rows.base import Rows, pass_values

OVERHEAD = 2e6
"""The time that an iteration spends in Python, however small the data: about 0.1 ms."""
_PROXIMAL_OVERHEAD = 10 * OVERHEAD
"""A proximal step also solves its subproblem, in about so many inner steps."""
_CURVATURE_PASSES = 10
"""Drawing rows and their curvatures takes NumPy and torch, not a kernel."""
_BLAS_SPEED = 3
"""Products of large matrices multiply so many times faster than a pass does."""


def pass_cost(rows: Rows, n_scores: int) -> float:
    """Estimate the cost of one value and gradient."""
    # A weight costs as much as a few rows, and a SIMD vector has room for a few scores.
    values = pass_values(rows) + 16 * rows.n_features
    return OVERHEAD + 2 * values * max(4, n_scores)


def sampled_hessian_cost(
    rows: Rows, n_scores: int, width: int, n_blocks: int, share: float
) -> float:
    """Estimate the cost of L-BFGS's blocks, each from a `share` of the rows."""
    n_sampled = min(1, share) * rows.n_rows
    reading = 2 * pass_cost(rows, n_scores) + 20 * rows.n_rows * width
    return reading + n_blocks * width**2 * (n_sampled + width) / 2


def hessian_cost(
    rows: Rows, n_scores: int, width: int, n_blocks: int, size: int, n_sampled: int
) -> float:
    """Estimate the cost of Newton's blocks of `size`, over `width` whitened columns."""
    reading = _CURVATURE_PASSES * pass_cost(rows, n_scores) + rows.n_rows * width**2
    return reading + n_blocks * size**2 * (n_sampled / 2 + size / 3)


def low_rank_cost(rows: Rows, n_scores: int, n_terms: float) -> float:
    """Estimate the cost of a Hessian with so many terms of rank one."""
    algebra = n_terms**2 * (n_terms / 6 + 100 + n_scores + rows.n_features / 2)
    return _CURVATURE_PASSES * pass_cost(rows, n_scores) + algebra


def row_basis_cost(rows: Rows, n_scores: int) -> float:
    """Estimate the cost of X Xᵀ, its eigenvectors, and a Hessian for each class."""
    return rows.n_rows * rows.n_values + (10 + n_scores) * rows.n_rows**3


def proximal_step_cost(rows: Rows, n_scores: int) -> float:
    """Estimate the cost of a step of proximal L-BFGS."""
    return _PROXIMAL_OVERHEAD + 2 * pass_values(rows) * max(4, n_scores)


def proximal_newton_ratio(
    rows: Rows, n_scores: int, size: int, n_sampled: int
) -> float:
    """Estimate a proximal Newton step on `size` weights, in proximal L-BFGS steps."""
    # The sum over the rows, and a few factorisations.
    algebra = n_sampled * size * (size + 50 * n_scores) + 2 * size**3
    return _CURVATURE_PASSES / 2 + algebra / _BLAS_SPEED / proximal_step_cost(
        rows, n_scores
    )


def lbfgs_sweeps(rows: Rows, is_kinked: bool) -> float:
    """Estimate the cost of a whole fit by L-BFGS, in sweeps of the dual solver."""
    # On sparse rows its vectors outweigh its passes.
    return (200 if is_kinked else 40) * (3 if rows.is_sparse else 1)
