"""The fitted feature maps of the additive members."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from scipy import sparse

from ..._search.strategy.calibration import Calibration
from ..._search.strategy.members import Features
from ..encoding import Encoding
from ..function import TableFunction, blocks

_MAX_SPARSE_DENSITY, _MIN_SPARSE_WIDTH = 0.3, 100
"""The maximum density and minimum width for which sparse features are faster."""
_MANY_VALUES = 2**27
"""The size of the feature matrix above which memory matters more than speed."""


class Side(NamedTuple):
    """The coarse features of one column, as used in its interactions."""

    position: int
    """The index of the coarse column in the encoding."""
    basis: ndarray

    def of_rows(self, X: ndarray) -> ndarray:
        below = X[:, self.position].astype(np.intp)
        fractions = (X[:, self.position] - below)[:, None]
        basis = self.basis.astype(np.float32)
        steps = np.diff(basis, axis=0, append=basis[-1:])
        return basis[below] + fractions.astype(np.float32) * steps[below]


class Curves(Features):
    """Piecewise linear features of single columns, and products of pairs of them.

    `basis` has shape (n_slots, n_features). `signs` is 1 for each feature whose weight
    must be non-negative, -1 for non-positive, and 0 for unconstrained.
    """

    is_expensive, has_starts = True, False

    def __init__(
        self,
        encoding: Encoding,
        basis: sparse.csr_array,
        signs: ndarray,
        pairs: Sequence[tuple[Side, Side]] = (),
    ) -> None:
        self.encoding, self.basis, self.pairs = encoding, basis, pairs
        self._sizes = [a.basis.shape[1] * b.basis.shape[1] for a, b in pairs]
        weights = np.concatenate([column.weights for column in encoding.columns])
        per_row = np.diff(basis.indptr) @ weights / encoding.columns[0].weights.sum()
        self._per_row = per_row + sum(self._sizes)
        self._width = basis.shape[1] + sum(self._sizes)
        if signs.any():
            signs = np.pad(signs, (0, self._width - len(signs)))
            self.rules = {
                "lower_bounds": np.where(signs > 0, 0, -np.inf),
                "upper_bounds": np.where(signs < 0, 0, np.inf),
            }

    def transform(self, X: ndarray) -> Any:
        # A stored sparse value takes twice the memory of a dense one.
        density = _MAX_SPARSE_DENSITY if len(X) * self._width < _MANY_VALUES else 0.5
        is_dense = (
            self._width < _MIN_SPARSE_WIDTH or self._per_row > density * self._width
        )
        basis = self.basis.astype(np.float32)
        parts = (
            (self.encoding.hats(rows, np.float32) @ basis, self._products(rows))
            for rows in blocks(X, 1 + int(self._per_row) + X.shape[1])
        )
        if not is_dense:
            joined = (
                sparse.hstack([curves, *map(sparse.csr_array, products)], "csr")
                if products
                else curves
                for curves, products in parts
            )
            # A row has the features of at most two slots of each column.
            most = np.maximum.reduceat(np.diff(basis.indptr), self.encoding.bounds[:-1])
            room = len(X) * (2 * int(most.sum()) + sum(self._sizes))
            return _stacked(joined, (len(X), self._width), room)
        features, start = np.empty((len(X), self._width), np.float32), 0
        for curves, products in parts:
            stop = start + curves.shape[0]
            np.concatenate(
                [curves.toarray(), *products], axis=1, out=features[start:stop]
            )
            start = stop
        return features

    def function(self, coef: ndarray, calibration: Calibration) -> TableFunction:
        ends = np.cumsum([self.basis.shape[1], *self._sizes])
        W, *rest, intercept = np.split(
            calibration.of_coef(coef.astype(np.float64)), ends
        )
        pairs = []
        for (a, b), weights in zip(self.pairs, rest, strict=True):
            weights = weights.reshape(a.basis.shape[1], b.basis.shape[1], coef.shape[1])
            values = np.einsum(
                "ia,abk,jb->ijk", a.basis, weights, b.basis, optimize=True
            )
            pairs.append({"columns": [a.position, b.position], "values": values})
        return TableFunction(intercept[0], self.basis @ W, pairs, [])

    def _products(self, X: ndarray) -> list[ndarray]:
        sides = {side.position: side for pair in self.pairs for side in pair}
        of = {position: side.of_rows(X) for position, side in sides.items()}
        return [
            (of[a.position][:, :, None] * of[b.position][:, None]).reshape(len(X), -1)
            for a, b in self.pairs
        ]


def _stacked(parts: Iterable[Any], shape: tuple[int, int], room: int) -> Any:
    """Stack CSR matrices with at most `room` values in all, holding one at a time."""
    index_type = np.int32 if room < 2**31 else np.int64
    # The pages that are never written take no memory.
    data, indices = np.empty(room, np.float32), np.empty(room, index_type)
    ends = [np.zeros(1, index_type)]
    for part in parts:
        part.sort_indices()
        start = ends[-1][-1]
        own = slice(start, start + part.nnz)
        data[own], indices[own] = part.data, part.indices
        ends.append(start + part.indptr[1:].astype(index_type))
    for array in data, indices:
        array.resize(ends[-1][-1], refcheck=False)
    return sparse.csr_array((data, indices, np.concatenate(ends)), shape)
