"""The matrix products of rows that each need the scores of a few classes only."""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from .driver import collect, prepare
from .jit import dispatched

_ABSENT = -1e30
"""The score in an unused slot. Unlike -inf, it can be multiplied by 0."""

# The methods that a format of X needs for this.
read_row = dispatched("read_row")
dot_row = dispatched("dot_row")
add_row = dispatched("add_row")


class ActiveClasses(NamedTuple):
    """A format of X in which slot m of row i holds the score of class `classes[i, m]`.

    To the calling kernel, the problem has one class per slot and no weights or
    intercept. This format reads and updates the actual weights and intercept itself.
    """

    X: Any
    positions: ndarray
    """The position of each row in X."""
    classes: ndarray
    """Of shape (n_rows, n_slots). A row's unused slots come last, and hold -1."""
    coef: ndarray
    bias_squared: float
    residual: ndarray

    def prepare(self, coef: ndarray, gradient: ndarray, n_rows: int) -> Any:
        return prepare(self.X, self.coef, self.coef, n_rows)

    def multiply(
        self, work: Any, rows: ndarray, coef: ndarray, scores: ndarray
    ) -> None:
        for r in range(len(rows)):
            read_row(self.X, work, r, self.positions[rows[r]])
        for r in range(len(rows)):
            row = self.positions[rows[r]]
            for slot in range(self.classes.shape[1]):
                k = self.classes[rows[r], slot]
                if k < 0:
                    scores[slot, r] = _ABSENT
                else:
                    product = dot_row(self.X, work, r, row, self.coef, k)
                    scores[slot, r] = product + self.coef[-1, k]

    def accumulate(
        self,
        work: Any,
        rows: ndarray,
        active: ndarray,
        score_grad: ndarray,
        gradient: ndarray,
    ) -> None:
        for position in range(len(active)):
            r = np.intp(active[position])
            row = self.positions[rows[r]]
            for slot in range(self.classes.shape[1]):
                k, change = self.classes[rows[r], slot], score_grad[slot, r]
                if k >= 0 and change != 0:
                    add_row(self.X, work, r, row, self.coef, k, change)
                    self.residual[k] += change
                    self.coef[-1, k] += self.bias_squared * change

    def collect(self, work: Any, gradient: ndarray) -> None:
        collect(self.X, work, self.coef)
