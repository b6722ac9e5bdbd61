"""The terms of an additive model, in the units of X."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from numpy import ndarray

from .encoding import Column, Encoding
from .function import TableFunction

MISSING, OTHER = "missing", "other"


class Term(NamedTuple):
    """The curve of one column, or the surface of two."""

    labels: list[str]
    columns: list[Column]
    values: ndarray
    """The log odds, with an axis for each column's slots and one for the scores."""
    counts: ndarray
    """The sample weight of the training rows nearest to each slot or pair of slots."""

    @property
    def name(self) -> str:
        return " & ".join(self.labels)

    def rows(self) -> Iterator[tuple]:
        """Yield the two points, the log odds and the count of each slot in use."""
        for each in product(*(labelled_slots(c).items() for c in self.columns)):
            at, points = zip(*each, strict=True)
            yield *(*points, None)[:2], self.values[at], self.counts[at]


def labelled_slots(column: Column) -> dict[int, Any]:
    """Return the knot, level or label of each slot that was seen in training.

    If a level has the same name as one of the last two slots, that slot is always
    listed, in parentheses, so that the level is not mistaken for it.
    """
    labels = dict(enumerate(column.points))
    for slot, label in enumerate([MISSING, OTHER], column.n_points):
        if label in column.points:
            labels[slot] = f"({label})"
        elif column.is_seen[slot]:
            labels[slot] = label
    return labels


def terms_of(
    function: TableFunction, encoding: Encoding, names: Sequence[str]
) -> list[Term]:
    """List the term of each named column, and then those of the pairs."""
    terms = [
        Term([name], [column], function.curves[encoding.slots(j)], column.counts)
        for j, (name, column) in enumerate(zip(names, encoding.columns, strict=False))
    ]
    for pair in function.pairs:
        both = [encoding.columns[j] for j in pair["columns"]]
        labels = [names[column.source] for column in both]
        terms.append(Term(labels, both, pair["values"], pair["counts"]))
    return terms
