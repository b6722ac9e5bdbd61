"""The matrix products of sparse rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from .buffers import aligned_zeros, round_up
from .jit import inlined, kernel
from .vectors import Vector, full, lanes, load, load_within, store


class Csr(NamedTuple):
    """Each stored value adds a multiple of one row of weights, or of gradient."""

    data: ndarray
    indices: ndarray
    indptr: ndarray

    def prepare(self, weights: ndarray, n_rows: int) -> Any:
        return aligned_zeros(weights, 1, round_up(weights.shape[1], lanes(weights)))

    def multiply(
        self, work: Any, rows: ndarray, weights: ndarray, scores: ndarray
    ) -> None:
        n_scores = weights.shape[1]
        for r in range(len(rows)):
            for k in range(0, n_scores, lanes(work)):
                store(work, 0, k, _row_times(self, rows[r], weights, k))
            for k in range(n_scores):
                scores[k, r] = work[0, k]

    def accumulate(
        self,
        work: Any,
        rows: ndarray,
        active: ndarray,
        slopes: ndarray,
        gradient: ndarray,
    ) -> None:
        n_scores, step = gradient.shape[1], lanes(work)
        whole = n_scores // step * step
        for r in active:
            for k in range(n_scores):
                work[0, k] = slopes[k, r]
            for i in _stored(self, rows[r]):
                j, value = np.uintp(self.indices[i]), self.data[i]
                for k in range(0, whole, step):
                    store(
                        gradient, j, k, load(gradient, j, k) + value * load(work, 0, k)
                    )
                for last in range(np.uintp(whole), np.uintp(n_scores)):
                    gradient[j, last] += value * work[0, last]

    def collect(self, work: Any, gradient: ndarray) -> None:
        pass


@kernel
def gram_product(X: Csr, index: ndarray, vectors: ndarray, product: ndarray) -> None:
    """Set `product` to `X[index].T @ X[index] @ vectors`.

    It takes a few vectors' width of columns at a time: those stay in cache, and share
    the cost of following the indices.
    """
    height, width = vectors.shape
    step = lanes(vectors)
    is_wide = width > step
    tile = 3 * step if is_wide else step
    source = aligned_zeros(vectors, height, tile)
    target = aligned_zeros(vectors, height, tile)
    for k in range(0, width, tile):
        for j in range(height):
            for at in range(0, tile, step):
                store(source, j, at, load_within(vectors, j, k + at, width - k - at))
                store(target, j, at, 0)
        for row in index:
            a = b = c = full(source, 0)
            for i in _stored(X, row):
                j, value = X.indices[i], X.data[i]
                a += value * load(source, j, 0)
                if is_wide:
                    b += value * load(source, j, step)
                    c += value * load(source, j, 2 * step)
            for i in _stored(X, row):
                j, value = X.indices[i], X.data[i]
                store(target, j, 0, load(target, j, 0) + value * a)
                if is_wide:
                    store(target, j, step, load(target, j, step) + value * b)
                    store(target, j, 2 * step, load(target, j, 2 * step) + value * c)
        for j in range(height):
            for at in range(min(tile, width - k)):
                product[j, k + at] = target[j, at]


@inlined
def _row_times(X: Csr, row: int, matrix: ndarray, k: int) -> Vector:
    """A vector of X[row] @ matrix, from column k on."""
    summed = full(matrix, 0)
    for i in _stored(X, row):
        summed += X.data[i] * load_within(matrix, X.indices[i], k, matrix.shape[1] - k)
    return summed


@inlined
def _stored(X: Csr, row: int) -> range:
    # Unsigned positions spare numba a test for negative ones.
    return range(np.uintp(X.indptr[row]), np.uintp(X.indptr[row + 1]))
