"""Per-row Hessians of a loss in the scores, stored as diagonal plus low rank."""

from typing import Any, NamedTuple

from numpy import ndarray
from torch import Tensor


class RowHessians(NamedTuple):
    """diag(`base`) + Σ u vᵀ over `pairs`, for each row.

    Each part has the shape (n_rows, n_scores). The losses make them as tensors, and the
    solvers read them as NumPy arrays.
    """

    base: Any
    pairs: tuple[tuple[Any, Any], ...] = ()

    @classmethod
    def of_leads(cls, is_center: Tensor, second: Tensor) -> "RowHessians":
        """Return the Hessians of Σ_j φ(g_c - g_j).

        `is_center` marks each row's class c, and `second` holds each term's φ''.
        """
        center, second = is_center.to(second.dtype), second.masked_fill(is_center, 0)
        base = second + center * second.sum(-1, keepdim=True)
        return cls(base, ((-center, second), (second, -center)))

    def plus(self, other: "RowHessians") -> "RowHessians":
        return RowHessians(self.base + other.base, self.pairs + other.pairs)

    def numpy(self) -> "RowHessians":
        pairs = tuple((u.numpy(), v.numpy()) for u, v in self.pairs)
        return RowHessians(self.base.numpy(), pairs)

    def diagonal(self) -> ndarray:
        return sum((u * v for u, v in self.pairs), self.base).clip(0)

    def column(self, k: int, rows: ndarray) -> ndarray:
        """Return column k of the Hessians of `rows`, of shape (len(rows), n_scores)."""
        column = 0 * self.base[rows]
        column[:, k] = self.base[rows, k]
        for u, v in self.pairs:
            column += u[rows] * v[rows, k, None]
        return column
