"""The scores of a fitted model, as a function of a table's positions, in NumPy."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from scipy import sparse

from .encoding import Encoding

BLOCK_VALUES = 2**21
"""The approximate number of values in a block of rows, which bounds memory use."""


class Kernel(NamedTuple):
    """A kernel between rows and centres, whose coordinates are additive features.

    For the Euclidean distance d, it is exp(-d), or exp(-d²) if `is_gaussian`.
    """

    basis: dict[str, Any]
    """The arrays of the CSR matrix that maps slots to features."""
    metric: ndarray | None
    """The matrix that maps the features to coordinates, or None for the identity."""
    centers: ndarray
    """The coordinates of some training rows."""
    is_gaussian: bool

    def coordinates(self, hats: sparse.csr_array) -> ndarray:
        data, indices, indptr, shape = self.basis.values()
        basis = sparse.csr_array(
            (data.astype(hats.dtype), indices, indptr), tuple(shape)
        )
        features = (hats @ basis).toarray()
        return features if self.metric is None else features @ self.metric

    def times(self, encoding: Encoding, positions: ndarray, matrix: ndarray) -> ndarray:
        """Multiply the kernel between some rows and the centres by a matrix."""
        centers, parts = self.centers.astype(np.float64), []
        for block in blocks(positions, len(centers), min_rows=256):
            Z = self.coordinates(encoding.hats(block, np.float64))
            parts.append(kernel_matrix(Z, centers, self.is_gaussian, np) @ matrix)
        return np.vstack(parts)


def kernel_matrix(A: Any, B: Any, is_gaussian: bool, xp: Any) -> Any:
    """Compute the kernel between the rows of two matrices, in NumPy or in torch."""
    K = distances(A, B, is_gaussian, xp)
    K *= -1
    return xp.exp(K, out=K)


def distances(A: Any, B: Any, squared: bool, xp: Any) -> Any:
    D = (-2 * A) @ B.T
    D += (A * A).sum(1)[:, None]
    D += (B * B).sum(1)
    # The floor hides the rounding error between equal rows, which sqrt would magnify.
    xp.clip(D, 1e-5, None, out=D)
    return D if squared else xp.sqrt(D, out=D)


class TableFunction(NamedTuple):
    """The sum of an intercept, a curve per column, pair surfaces and kernel terms."""

    intercept: ndarray
    """Of shape (n_scores,)."""
    curves: ndarray
    """Of shape (n_slots, n_scores), for the first columns of an encoding."""
    pairs: list[dict[str, Any]]
    """For each pair: "columns", the indices of its two coarse columns in the encoding,
    and "values", of shape (n_slots_1, n_slots_2, n_scores)."""
    kernels: list[dict[str, Any]]
    """For each term: "kernel", the fields of a `Kernel`, and "values" per centre."""

    def __add__(self, other: Any) -> "TableFunction":
        return TableFunction(
            self.intercept + other.intercept,
            self.curves + other.curves,
            _merged(self.pairs + other.pairs, lambda term: tuple(term["columns"])),
            _merged(self.kernels + other.kernels, lambda t: id(t["kernel"]["centers"])),
        )

    def contributions(self, encoding: Encoding, positions: ndarray) -> ndarray:
        """Return the curves and then the surfaces, as (n_rows, n_terms, n_scores)."""
        below = positions.astype(np.intp)
        fractions = (positions - below)[..., None]
        above = below + (positions > below)
        size = encoding.bounds.searchsorted(len(self.curves))
        low, high = (
            self.curves[slots[:, :size] + encoding.bounds[:size]]
            for slots in (below, above)
        )
        terms = [_between(low, high, fractions[:, :size])]
        for pair in self.pairs:
            (i, j), values = pair["columns"], pair["values"]
            low, high = (
                _between(
                    values[a, below[:, j]], values[a, above[:, j]], fractions[:, j]
                )
                for a in (below[:, i], above[:, i])
            )
            terms.append(_between(low, high, fractions[:, i])[:, None])
        return np.concatenate(terms, axis=1)

    def scores(self, encoding: Encoding, positions: ndarray) -> ndarray:
        """Return the scores, of shape (n_rows, n_scores)."""
        parts = self.contribution_blocks(encoding, positions)
        g = np.vstack([part.sum(1) for part in parts]) + self.intercept
        for term in self.kernels:
            g += Kernel(**term["kernel"]).times(encoding, positions, term["values"])
        return g

    def contribution_blocks(
        self, encoding: Encoding, positions: ndarray
    ) -> Iterator[ndarray]:
        width = (positions.shape[1] + len(self.pairs)) * len(self.intercept)
        for block in blocks(positions, 16 * width):
            yield self.contributions(encoding, block)

    def centred(self, encoding: Encoding, positions: ndarray, weights: ndarray) -> Any:
        """Move the mean of each term over the training rows into the intercept.

        Slots that were not seen in training then get the term's mean, which is zero.
        """
        shift = np.zeros_like(self.intercept)

        def centre(values: ndarray, totals: ndarray, is_seen: ndarray) -> ndarray:
            nonlocal shift
            shift += np.tensordot(totals, values, totals.ndim) / totals.sum()
            own = totals * is_seen
            mean = np.tensordot(own, values, own.ndim) / (own.sum() or 1.0)
            return (values - mean) * is_seen[..., None]

        size = encoding.bounds.searchsorted(len(self.curves))
        curves = [
            centre(self.curves[encoding.slots(j)], column.weights, column.is_seen)
            for j, column in enumerate(encoding.columns[:size])
        ]
        pairs = []
        for pair in self.pairs:
            both = [encoding.columns[j] for j in pair["columns"]]
            totals = joint_weights(both, positions[:, pair["columns"]], weights)
            is_seen = np.outer(*(column.is_seen for column in both))
            pairs.append(pair | {"values": centre(pair["values"], totals, is_seen)})
        return self._replace(
            intercept=self.intercept + shift, curves=np.vstack(curves), pairs=pairs
        )


def joint_weights(columns: Any, positions: ndarray, weights: ndarray) -> ndarray:
    """Add up the rows' weights on the grid of two columns' slots."""
    left, right = (
        Encoding([column]).hats(positions[:, [j]], np.float64)
        for j, column in enumerate(columns)
    )
    return (left.T @ (sparse.diags_array(weights) @ right)).toarray()


def blocks(rows: ndarray, width: int, min_rows: int = 1) -> Iterator[ndarray]:
    """Split an array into blocks of rows, where each row needs `width` values."""
    size = max(min_rows, BLOCK_VALUES // width)
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _between(low: ndarray, high: ndarray, fractions: ndarray) -> ndarray:
    # In this form a flat segment is exactly flat, which monotonicity needs.
    return low + fractions * (high - low)


def _merged(terms: list[dict[str, Any]], key: Any) -> list[dict[str, Any]]:
    """Add up the values of the terms that have the same key."""
    merged: dict[Any, dict[str, Any]] = {}
    for term in terms:
        earlier = merged.get(key(term), {"values": 0})
        merged[key(term)] = term | {"values": earlier["values"] + term["values"]}
    return list(merged.values())
