"""The two matrix products of a pass over dense rows."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy import ndarray

from .active_classes import read_row
from .buffers import aligned_zeros, round_up
from .jit import allocating, inlined
from .vectors import Vector, full, lanes, load, load_within, store, store_totals, total

_Four: TypeAlias = tuple[Vector, Vector, Vector, Vector]


class Dense(NamedTuple):
    """Dense rows, centred into a buffer that stays in cache for both products.

    The products work on tiles of two classes by four vectors, which fill the
    registers. Everything is padded with zeros to whole tiles.
    """

    X: ndarray
    center: ndarray

    def prepare(self, coef: ndarray, gradient: ndarray, n_rows: int) -> Any:
        n_features = self.X.shape[1]
        # Without the extra vector, a width of 2ᵏ would map a column to one cache set.
        width = round_up(n_features, 4 * lanes(coef)) + lanes(coef)
        buffer = aligned_zeros(coef, (n_rows, width))
        center = aligned_zeros(coef, (1, width))
        for j in range(n_features):
            center[0, j] = self.center[j]
        by_class = gradient_by_class = _by_class(coef, width)
        if gradient.ctypes.data != coef.ctypes.data:
            gradient_by_class = _by_class(gradient, width)
        return buffer, by_class, gradient_by_class, center

    def multiply(
        self, work: Any, rows: ndarray, coef: ndarray, scores: ndarray
    ) -> None:
        buffer, by_class = work[:2]
        zero, step, n_features = full(buffer, 0), lanes(buffer), self.X.shape[1]
        for r in range(0, len(rows), 4):
            for i in range(r, min(r + 4, len(rows))):
                read_row(self, work, i, rows[i])
            for k in range(0, len(by_class), 2):
                a = b = (zero, zero, zero, zero)
                for j in range(0, n_features, step):
                    x = _load_four(buffer, r, j, 1, 0)
                    a = _add_scaled(a, load(by_class, k, j), x)
                    b = _add_scaled(b, load(by_class, k + 1, j), x)
                store_totals(scores, k, r, a)
                store_totals(scores, k + 1, r, b)

    def accumulate(
        self,
        work: Any,
        rows: ndarray,
        active: ndarray,
        score_grad: ndarray,
        gradient: ndarray,
    ) -> None:
        buffer, _, by_class, _ = work
        zero, step = full(buffer, 0), lanes(buffer)
        for j in range(0, self.X.shape[1], 4 * step):
            for k in range(0, len(by_class), 2):
                a = b = (zero, zero, zero, zero)
                for i in range(len(active)):
                    r = np.uintp(active[i])
                    x = _load_four(buffer, r, j, 0, step)
                    a = _add_scaled(a, full(zero, score_grad[k, r]), x)
                    b = _add_scaled(b, full(zero, score_grad[k + 1, r]), x)
                _add_four(by_class, k, j, a)
                _add_four(by_class, k + 1, j, b)

    def collect(self, work: Any, gradient: ndarray) -> None:
        by_class = work[2]
        for j in range(self.X.shape[1]):
            for k in range(gradient.shape[1]):
                gradient[j, k] = by_class[k, j]

    def read_row(self, work: Any, r: int, row: int) -> None:
        """Centre a row of X into the row r of the buffer."""
        buffer, center = work[0], work[3]
        X, step = self.X, lanes(buffer)
        whole = X.shape[1] // step * step
        for j in range(0, whole, step):
            store(buffer, r, j, load(X, row, j) - load(center, 0, j))
        if whole < X.shape[1]:
            rest = load_within(X, row, whole, X.shape[1] - whole)
            store(buffer, r, whole, rest - load(center, 0, whole))

    def dot_row(self, work: Any, r: int, row: int, coef: ndarray, k: int) -> float:
        buffer, by_class = work[:2]
        step = lanes(buffer)
        a = b = c = d = full(buffer, 0)
        for j in range(0, self.X.shape[1], 4 * step):
            x, w = (
                _load_four(buffer, r, j, 0, step),
                _load_four(by_class, k, j, 0, step),
            )
            a, b, c, d = (
                a + x[0] * w[0],
                b + x[1] * w[1],
                c + x[2] * w[2],
                d + x[3] * w[3],
            )
        return total((a + b) + (c + d))

    def add_row(
        self, work: Any, r: int, row: int, coef: ndarray, k: int, factor: float
    ) -> None:
        buffer, by_class = work[0], work[2]
        scale = full(buffer, factor)
        for j in range(0, self.X.shape[1], lanes(buffer)):
            store(by_class, k, j, load(by_class, k, j) + scale * load(buffer, r, j))


@allocating
def _by_class(coef: ndarray, width: int) -> ndarray:
    by_class = aligned_zeros(coef, (round_up(coef.shape[1], 2), width))
    for j in range(len(coef) - 1):
        for k in range(coef.shape[1]):
            by_class[k, j] = coef[j, k]
    return by_class


@inlined
def _load_four(array: ndarray, i: int, j: int, down: int, across: int) -> _Four:
    return (
        load(array, i, j),
        load(array, i + down, j + across),
        load(array, i + 2 * down, j + 2 * across),
        load(array, i + 3 * down, j + 3 * across),
    )


@inlined
def _add_scaled(a: _Four, s: Vector, x: _Four) -> _Four:
    return a[0] + s * x[0], a[1] + s * x[1], a[2] + s * x[2], a[3] + s * x[3]


@inlined
def _add_four(array: ndarray, i: int, j: int, four: _Four) -> None:
    for n in range(4):
        at = j + n * lanes(array)
        store(array, i, at, load(array, i, at) + four[n])
