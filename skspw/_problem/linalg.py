"""Linear algebra on a matrix, or on a stack of them."""

import numpy as np
import torch
from numpy import ndarray

_MAX_COPIED_ENTRIES = 2**21
"""The most entries (16 MiB) for which a temporary copy is the faster method."""


def add_own_products(grams: ndarray, X: ndarray) -> None:
    """Add X[k]ᵀ X[k] to each matrix grams[k], in place."""
    if grams.size <= _MAX_COPIED_ENTRIES:
        grams += X.swapaxes(1, 2) @ X
    else:  # torch needs no temporary copy, but does not exploit the symmetry.
        rows = torch.from_numpy(X)
        torch.from_numpy(grams).baddbmm_(rows.mT, rows)


def subtract_outer(matrix: ndarray, u: ndarray, v: ndarray) -> None:
    """Subtract u vᵀ from a matrix in place, without NumPy's temporary array."""
    torch.from_numpy(matrix).addr_(torch.from_numpy(u), torch.from_numpy(v), alpha=-1)


def diagonals(matrices: ndarray) -> ndarray:
    """Return a writeable view of the matrices' diagonals."""
    return np.einsum("...ii->...i", matrices)


def reciprocal(values: ndarray) -> ndarray:
    """Compute 1 / values, or 0 where that is not finite, as for a constant column."""
    with np.errstate(divide="ignore", over="ignore"):
        inverses = 1 / values
    inverses[~np.isfinite(inverses)] = 0
    return inverses


def cholesky(matrices: ndarray, ridge: float) -> ndarray:
    """Factorise positive semi-definite matrices as L Lᵀ, and return L.

    The diagonals are increased in place by the fraction `ridge`. Each time rounding
    makes the factorisation fail, the increase is multiplied by 100.
    """
    diagonal = diagonals(matrices)
    diagonal *= 1 + ridge
    for power in range(10):
        roots, failures = torch.linalg.cholesky_ex(torch.from_numpy(matrices))
        if not failures.any():
            return roots.numpy()
        fraction = max(ridge, np.finfo(float).eps) * 100.0**power
        # A zero entry can only grow by a fraction of the largest one.
        diagonal += fraction * (100 * diagonal + diagonal.max(-1, keepdims=True) / 100)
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
