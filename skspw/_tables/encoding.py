"""Map each value of a table to a position among its column's knots or levels.

A column has one *slot* for each knot or level, then one for missing values, and a last
one for pooled or unseen levels. A value's *position* is the index of its slot, which is
fractional for a number between two knots. Any piecewise linear function of a column is
therefore an array with one row per slot, interpolated at the positions.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy import ndarray
from scipy import sparse

from .reading import RawColumn, respelt, warn_of_spellings

_MAX_SORTED_ROWS = 100_000
"""The approximate maximum number of rows that are sampled to place the knots."""
_MAX_SINGLE_LEVELS = 30
"""The maximum number of levels that occur in only one row and still get their own
slots, as in a table of counts. If there are more, they are all pooled."""


class Column(NamedTuple):
    """The knots or levels of one column, and the training rows at each."""

    source: int
    """The index of the column in X."""
    knots: ndarray
    """The knots in increasing order. Empty for a categorical column."""
    levels: list[Any] | None
    """The levels, most frequent first, or None for a numeric column."""
    weights: ndarray = np.empty(0)
    """The sample weight in each slot. A number splits its weight between two knots."""
    counts: ndarray = np.empty(0)
    """The sample weight of the rows that are nearest to each slot."""

    @classmethod
    def of_numbers(
        cls, source: int, x: ndarray, weights: ndarray, n_knots: int
    ) -> Self:
        """Place knots at quantiles, half of the rows and half of the distinct values.

        The latter give resolution to the rest of a column in which one value dominates.
        """
        rows = np.flatnonzero(~np.isnan(x) & (weights > 0))
        if len(rows) > _MAX_SORTED_ROWS:
            ends = rows[[x[rows].argmin(), x[rows].argmax()]]
            sample = np.random.default_rng(0).integers(len(rows), size=_MAX_SORTED_ROWS)
            rows = np.append(rows[sample], ends)
        values, codes = np.unique(x[rows], return_inverse=True)
        if len(values) > n_knots:
            ranks = mixed_ranks(np.bincount(codes, weights[rows]))
            values = values[_nearest(ranks, n_knots)]
        return cls(source, values, None)

    @classmethod
    def of_categories(
        cls, source: int, raw: RawColumn, weights: ndarray, max_levels: int
    ) -> Self:
        """Keep the most frequent levels. Pool one-row levels, such as IDs, if many."""
        distinct, codes = raw.factorised()
        totals, n_rows = np.bincount(codes, weights), np.bincount(codes, weights > 0)
        seen = [i for i, v in enumerate(distinct) if v is not None and n_rows[i]]
        outcome = "They are treated as different levels."
        warn_of_spellings(raw.label, [distinct[i] for i in seen], outcome)
        repeated = [i for i in seen if n_rows[i] > 1]
        kept = seen if len(seen) - len(repeated) <= _MAX_SINGLE_LEVELS else repeated
        kept.sort(key=lambda i: (-totals[i], isinstance(distinct[i], str), distinct[i]))
        return cls(source, np.empty(0), [distinct[i] for i in kept[:max_levels]])

    @property
    def points(self) -> list[Any]:
        """The knots or the levels."""
        return self.knots.tolist() if self.levels is None else self.levels

    @property
    def n_points(self) -> int:
        return len(self.knots if self.levels is None else self.levels)

    @property
    def is_seen(self) -> ndarray:
        """Whether each slot occurred in training. The others get the average effect."""
        return np.append(np.ones(self.n_points, bool), self.weights[-2:] > 0)

    def coarsened(self, n_knots: int, n_levels: int) -> "Column":
        """Return the column with fewer knots or levels, and no training rows yet."""
        if self.levels is not None:
            return Column(self.source, self.knots, self.levels[:n_levels])
        if self.n_points <= n_knots:
            return Column(self.source, self.knots, None)
        kept = _nearest(mixed_ranks(self.weights[:-2]), n_knots)
        return Column(self.source, self.knots[kept], None)

    def counted(self, positions: ndarray, weights: ndarray) -> Self:
        """Return a copy with the `weights` and `counts` of rows at these positions."""
        below, size = positions.astype(np.intp), self.n_points + 2
        above = np.bincount(below, weights * (positions - below), size)
        totals = np.bincount(below, weights, size) - above + np.roll(above, 1)
        counts = np.bincount(np.rint(positions).astype(np.intp), weights, size)
        return self._replace(weights=totals, counts=counts)

    def positions(self, raw: RawColumn) -> ndarray:
        """Return the position of each value among the slots, in float64."""
        size = self.n_points
        if self.levels is not None or not size:
            distinct, codes = raw.factorised()
            return np.array(self._slots(raw.label, distinct), np.float64)[codes]
        x = raw.numbers()
        found = np.interp(x, self.knots, np.arange(size))
        found[np.isnan(x)] = size
        return found

    def _slots(self, label: Any, values: Sequence[Any]) -> list[int]:
        levels = self.points
        slots = {level: slot for slot, level in enumerate([*levels, None])}
        if new := [value for value in values if value not in slots]:
            known = respelt(new, levels)
            slots |= {
                v: slots[known[v]] if v in known else len(levels) + 1 for v in new
            }
            if len(self.weights):  # Fitting has already warned about the training rows.
                both = list(dict.fromkeys([*known.values(), *known]))
                outcome = "Each is treated as the first spelling, seen in training."
                warn_of_spellings(label, both, outcome)
        return [slots[value] for value in values]


class Encoding:
    """A list of columns, with their slots numbered in one sequence."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = list(columns)
        self.bounds = np.cumsum([0, *(column.n_points + 2 for column in columns)])
        """The first slot of each column, and the total number of slots."""

    @classmethod
    def fit(
        cls, columns: Sequence[Column], raw: Sequence[RawColumn], weights: ndarray
    ) -> tuple[Self, ndarray]:
        """Count the training rows, and return the encoding with their positions."""
        positions, counted = np.empty((len(columns), len(weights)), np.float32), []
        for column, row in zip(columns, positions, strict=True):
            row[:] = exact = column.positions(raw[column.source])
            counted.append(column.counted(exact, weights))
        return cls(counted), np.ascontiguousarray(positions.T)

    @classmethod
    def load(cls, state: Sequence[dict[str, Any]]) -> Self:
        return cls([Column(**column) for column in state])

    def state(self) -> list[dict[str, Any]]:
        """Return the columns as plain values, to be stored in an estimator."""
        return [column._asdict() for column in self.columns]

    def slots(self, j: int) -> slice:
        return slice(self.bounds[j], self.bounds[j + 1])

    def positions(self, raw: Sequence[RawColumn]) -> ndarray:
        """Return the positions of a table, of shape (n_rows, n_columns)."""
        return np.array([each.positions(raw[each.source]) for each in self.columns]).T

    def hats(self, positions: ndarray, dtype: Any) -> sparse.csr_array:
        """Return the interpolation matrix, of shape (n_rows, n_slots).

        It holds linear B-splines (hat functions) for numeric columns, and a one-hot
        encoding for categorical ones.
        """
        positions = positions[:, : len(self.columns)]
        below = positions.astype(np.int32)
        data = np.empty((*below.shape, 2), dtype)
        data[..., 1] = positions - below
        data[..., 0] = 1 - data[..., 1]
        below += self.bounds[:-1].astype(np.int32)
        indices = np.stack([below, below + (data[..., 1] > 0)], axis=-1).ravel()
        indptr = np.arange(len(below) + 1, dtype=np.int32) * data[0].size
        return sparse.csr_array(
            (data.ravel(), indices, indptr), (len(below), self.bounds[-1])
        )


def mixed_ranks(weights: ndarray) -> ndarray:
    """Return ranks of sorted values in [0, 1], averaging weighted and unweighted."""
    by_weight = (weights.cumsum() - weights / 2) / weights.sum()
    ranks = by_weight - by_weight[0] + np.linspace(0, 1, len(weights))
    return ranks / ranks[-1]


def _nearest(ranks: ndarray, size: int) -> ndarray:
    """Return the indices of at most `size` ranks that are about evenly spaced."""
    found = np.interp(np.linspace(0, 1, size), ranks, np.arange(len(ranks)))
    # The offset keeps rounding error from deciding a tie.
    return np.unique(np.rint(found + 1e-6).astype(np.intp))
