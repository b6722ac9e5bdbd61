"""The matrix products of sparse rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from .buffers import aligned_zeros, round_up, transpose
from .jit import inlined
from .vectors import Vector, anywhere, full, lanes, load, load_within, store


class Csr(NamedTuple):
    """CSR rows. Each stored value reads one row of weights, or updates one of gradient.

    The last vector of such a row may overlap the next row, to which it adds zeros. The
    intercept's row provides that padding at the end, unless there are very few classes.
    """

    data: ndarray
    indices: ndarray
    indptr: ndarray

    def prepare(self, coef: ndarray, gradient: ndarray, n_rows: int) -> Any:
        width = round_up(coef.shape[1], lanes(coef))
        by_row = aligned_zeros(coef, (n_rows, width))
        return by_row, aligned_zeros(self.indices, (width,))

    def multiply(
        self, work: Any, rows: ndarray, coef: ndarray, scores: ndarray
    ) -> None:
        sums, n_scores, step = work[0], coef.shape[1], lanes(coef)
        for r in range(len(rows)):
            for k in range(0, n_scores, step):
                store(sums, r, k, 0)
            first, end = np.intp(self.indptr[rows[r]]), self.indptr[rows[r] + 1]
            if 2 * n_scores < step:
                summed = full(sums, 0)
                for i in _stored(self, rows[r]):
                    row = load_within(coef, self.indices[i], 0, n_scores)
                    summed += self.data[i] * row
                store(sums, r, 0, summed)
                continue
            for i in range(first, end, 4):
                j0, x0 = _entry(self, i, end, sums)
                j1, x1 = _entry(self, i + 1, end, sums)
                j2, x2 = _entry(self, i + 2, end, sums)
                j3, x3 = _entry(self, i + 3, end, sums)
                for k in range(0, n_scores, step):
                    a = x0 * load(coef, j0, k) + x1 * load(coef, j1, k)
                    b = x2 * load(coef, j2, k) + x3 * load(coef, j3, k)
                    store(sums, r, k, load(sums, r, k) + (a + b))
        transpose(sums, scores, len(rows), n_scores)

    def accumulate(
        self,
        work: Any,
        rows: ndarray,
        active: ndarray,
        score_grad: ndarray,
        gradient: ndarray,
    ) -> None:
        (by_row, live), n_scores, step = work, gradient.shape[1], lanes(gradient)
        transpose(score_grad, by_row, n_scores, len(rows) if len(active) else 0)
        for position in range(len(active)):
            r = np.uintp(active[position])
            if 2 * n_scores < step:
                for k in range(n_scores):
                    slope = by_row[r, k]
                    for i in _stored(self, rows[r]):
                        gradient[np.uintp(self.indices[i]), k] += self.data[i] * slope
                continue
            n_live = 0  # A hinge has a non-zero derivative in few classes.
            for k in range(0, n_scores, step):
                live[n_live] = k
                n_live += anywhere(load(by_row, r, k))
            for i in _stored(self, rows[r]):
                j, value = self.indices[i], full(by_row, self.data[i])
                for n in range(n_live):
                    at = live[n]
                    summed = load(gradient, j, at) + value * load(by_row, r, at)
                    store(gradient, j, at, summed)

    def collect(self, work: Any, gradient: ndarray) -> None:
        pass

    def read_row(self, work: Any, r: int, row: int) -> None:
        pass

    def dot_row(self, work: Any, r: int, row: int, coef: ndarray, k: int) -> float:
        product = 0.0
        for i in _stored(self, row):
            product += self.data[i] * coef[np.uintp(self.indices[i]), np.uintp(k)]
        return product

    def add_row(
        self, work: Any, r: int, row: int, coef: ndarray, k: int, factor: float
    ) -> None:
        for i in _stored(self, row):
            coef[np.uintp(self.indices[i]), np.uintp(k)] += factor * self.data[i]


@inlined
def _entry(X: Csr, i: int, end: int, like: ndarray) -> tuple[int, Vector]:
    """Return the column and value at position i. The value is zero if i >= end."""
    within = np.uintp(min(i, end - 1))
    return X.indices[within], full(like, X.data[within] if i < end else 0)


@inlined
def _stored(X: Csr, row: int) -> range:
    # Unsigned indices let numba skip its check for negative ones.
    return range(np.uintp(X.indptr[row]), np.uintp(X.indptr[row + 1]))
