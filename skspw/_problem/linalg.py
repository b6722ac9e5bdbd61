"""Linear algebra on a matrix, or on a stack of them."""

import numpy as np
import torch
from numpy import ndarray

_MAX_COPIED_ENTRIES = 2**21
"""Up to 16 MB, a temporary copy of the matrices costs less than it saves."""


def add_own_products(grams: ndarray, X: ndarray) -> None:
    """Add XᵀX to each matrix of a stack, from a stack of as many X."""
    if grams.size <= _MAX_COPIED_ENTRIES:
        grams += X.swapaxes(1, 2) @ X
    else:  # torch needs no copy, though it does not see that half is repeated.
        rows = torch.from_numpy(X)
        torch.from_numpy(grams).baddbmm_(rows.mT, rows)


def subtract_outer(matrix: ndarray, u: ndarray, v: ndarray) -> None:
    """Subtract u vᵀ from a matrix in place, where NumPy would make a copy of it."""
    torch.from_numpy(matrix).addr_(torch.from_numpy(u), torch.from_numpy(v), alpha=-1)


def diagonals(matrices: ndarray) -> ndarray:
    """Give a writeable view of the matrices' diagonals."""
    return np.einsum("...ii->...i", matrices)


def reciprocal(values: ndarray) -> ndarray:
    """Compute 1 / values, with 0 for a constant column, which keeps no weight."""
    with np.errstate(divide="ignore", over="ignore"):
        inverses = 1 / values
    inverses[~np.isfinite(inverses)] = 0
    return inverses


def cholesky(matrices: ndarray, ridge: float) -> ndarray:
    """Factorise positive semi-definite matrices as L Lᵀ, and give L.

    Their diagonals are raised in place by the share `ridge`, and then by a hundred
    times more for as long as rounding makes the factorisation fail.
    """
    diagonal = diagonals(matrices)
    diagonal *= 1 + ridge
    for power in range(10):
        roots, failures = torch.linalg.cholesky_ex(torch.from_numpy(matrices))
        if not failures.any():
            return roots.numpy()
        share = max(ridge, np.finfo(float).eps) * 100.0**power
        # An entry of zero needs a share of the others.
        diagonal += share * (100 * diagonal + diagonal.max(-1, keepdims=True) / 100)
    raise ValueError(
        "The Hessian of the loss is not finite. Scale X down, or narrow the range of "
        "the sample weights."
    )


def invert(hessians: ndarray, ridge: float) -> ndarray:
    """Invert positive semi-definite matrices, which are overwritten."""
    diagonal = diagonals(hessians)
    scale = np.sqrt(reciprocal(diagonal))[..., None, :]
    # A unit diagonal makes the ridge, and so the factorisation, scale-free.
    hessians *= scale
    hessians *= scale.swapaxes(-1, -2)
    diagonal[:] = 1
    roots = invert_lower(cholesky(hessians, ridge))
    roots *= scale
    return np.matmul(roots.swapaxes(-1, -2), roots, out=hessians)


def invert_lower(triangles: ndarray) -> ndarray:
    """Invert lower triangular matrices."""
    identity = torch.from_numpy(np.eye(triangles.shape[-1]))
    lower = torch.from_numpy(triangles)
    return torch.linalg.solve_triangular(lower, identity, upper=False).numpy()


def rounding_ridge(dtype: np.dtype) -> float:
    """Return the fraction of a diagonal that outweighs a gradient's rounding error."""
    return float(np.finfo(dtype).eps) ** 0.67
