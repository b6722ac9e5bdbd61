"""The matrix products of sparse rows."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy import ndarray

from .buffers import aligned_zeros, round_up
from .jit import inlined, kernel
from .vectors import Vector, anywhere, full, lanes, load, load_within, store

_Entry: TypeAlias = tuple[int, Vector]


class Csr(NamedTuple):
    """Each stored value adds a multiple of one row of weights, or of gradient.

    The last vector of a row may run over into the next one, to which it adds zeros.
    The intercept's row leaves room for that, unless the classes are very few.
    """

    data: ndarray
    indices: ndarray
    indptr: ndarray

    def prepare(self, weights: ndarray, gradient: ndarray, n_rows: int) -> Any:
        width = round_up(weights.shape[1], lanes(weights))
        return aligned_zeros(weights, 2, width), np.empty(width, np.uintp)

    def multiply(
        self, work: Any, rows: ndarray, weights: ndarray, scores: ndarray
    ) -> None:
        sums, n_scores, step = work[0], weights.shape[1], lanes(weights)
        data, indices = self.data, self.indices
        for r in range(len(rows)):
            if 2 * n_scores < step:
                for k in range(n_scores):
                    score = 0.0
                    for i in _stored(self, rows[r]):
                        score += data[i] * weights[np.uintp(indices[i]), k]
                    scores[k, r] = score
                continue
            for k in range(0, n_scores, step):
                store(sums, 0, k, 0)
            first, end = np.intp(self.indptr[rows[r]]), self.indptr[rows[r] + 1]
            for i in range(first, end, 4):
                a, b, c, d = _four(self, i, end, sums)
                for k in range(0, n_scores, step):
                    ab = a[1] * load(weights, a[0], k) + b[1] * load(weights, b[0], k)
                    cd = c[1] * load(weights, c[0], k) + d[1] * load(weights, d[0], k)
                    store(sums, 0, k, load(sums, 0, k) + (ab + cd))
            for k in range(n_scores):
                scores[k, r] = sums[0, k]

    def accumulate(
        self,
        work: Any,
        rows: ndarray,
        active: ndarray,
        slopes: ndarray,
        gradient: ndarray,
    ) -> None:
        (row, live), n_scores, step = work, gradient.shape[1], lanes(gradient)
        for r in active:
            if 2 * n_scores < step:
                for k in range(n_scores):
                    slope = slopes[k, r]
                    for i in _stored(self, rows[r]):
                        gradient[np.uintp(self.indices[i]), k] += self.data[i] * slope
                continue
            for k in range(n_scores):
                row[1, k] = slopes[k, r]
            n_live = 0  # A hinge has slopes in few classes.
            for k in range(0, n_scores, step):
                live[n_live] = k
                n_live += anywhere(load(row, 1, k))
            for i in _stored(self, rows[r]):
                j, value = self.indices[i], full(row, self.data[i])
                for n in range(n_live):
                    at = live[n]
                    summed = load(gradient, j, at) + value * load(row, 1, at)
                    store(gradient, j, at, summed)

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
def _four(X: Csr, i: int, end: int, like: ndarray) -> tuple[_Entry, ...]:
    return (
        _entry(X, i, end, like),
        _entry(X, i + 1, end, like),
        _entry(X, i + 2, end, like),
        _entry(X, i + 3, end, like),
    )


@inlined
def _entry(X: Csr, i: int, end: int, like: ndarray) -> _Entry:
    """The column and the value at position i, which is zero from `end` on."""
    within = np.uintp(min(i, end - 1))
    return X.indices[within], full(like, X.data[within] if i < end else 0)


@inlined
def _stored(X: Csr, row: int) -> range:
    # Unsigned positions spare numba a test for negative ones.
    return range(np.uintp(X.indptr[row]), np.uintp(X.indptr[row + 1]))
