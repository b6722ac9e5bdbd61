"""The mini-batches of a stream, and running statistics of the rows seen so far."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise, takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from scipy import sparse
from sklearn.utils.extmath import row_norms

from ..._rows.base import Block


class Batch(NamedTuple):
    """A mini-batch, with the statistics that a step needs."""

    block: Block
    """The batch's rows, as an engine takes them."""
    X: Any
    labels: ndarray
    sample_weight: ndarray
    columns: ndarray | slice
    """The rows of the coef that match the columns of X, followed by the intercept's."""
    is_used: ndarray | bool
    """A column mask over `columns`: whether the batch has a non-zero value there."""
    total_length: float
    """The sum of the Euclidean lengths of its rows."""


def batches(block: Block, sizes: Iterator[int], dtype: np.dtype) -> Iterator[Batch]:
    """Split a block, in order, into batches of these sizes. Dense rows get `dtype`."""
    n_rows = len(block.index)
    starts = takewhile(lambda start: start < n_rows, accumulate(sizes, initial=0))
    cuts = pairwise([*starts, n_rows])
    return (
        _sparse(block, cuts) if sparse.issparse(block.X) else _dense(block, cuts, dtype)
    )


def mean_squares(block: Block) -> ndarray:
    """Return the mean square of each column, followed by 1 for the intercept."""
    if sparse.issparse(block.X):
        X = _plain_rows(block)
        sums = np.bincount(X.indices, np.square(X.data), X.shape[1])
    else:
        parts = [np.square(block.read(at, float)).sum(0) for at in block.chunks()]
        sums = np.sum(parts, 0)
    return np.append(sums / len(block.index), 1)


def _dense(
    block: Block, cuts: Iterator[tuple[int, int]], dtype: np.dtype
) -> Iterator[Batch]:
    for start, stop in cuts:
        index = block.index[start:stop]
        X = block.read(index, dtype)
        yield Batch(
            block.take(index),
            X,
            block.labels[index],
            block.sample_weight[index],
            slice(None),
            np.append(X.any(0), True)[:, None],
            float(np.sqrt(np.einsum("ij,ij->i", X, X, dtype=float)).sum()),
        )


def _sparse(block: Block, cuts: Iterator[tuple[int, int]]) -> Iterator[Batch]:
    X = _plain_rows(block)
    labels, sample_weight = block.labels[block.index], block.sample_weight[block.index]
    lengths, places = row_norms(X), np.empty(X.shape[1], X.indices.dtype)
    for start, stop in cuts:
        rows, indptr = slice(start, stop), X.indptr[start : stop + 1]
        stored = slice(indptr[0], indptr[-1])
        columns, indices = _renumber(X.indices[stored], places)
        used = sparse.csr_array(
            (X.data[stored], indices, indptr - indptr[0]), (stop - start, len(columns))
        )
        parts = used, labels[rows], sample_weight[rows]
        yield Batch(
            Block(*parts, np.arange(stop - start)),
            *parts,
            np.append(columns, -1),
            True,
            float(lengths[rows].sum()),
        )


def _plain_rows(block: Block) -> sparse.csr_array:
    """Copy the rows without duplicate or zero entries, which would change the steps."""
    rows = block.X[block.index].astype(float, copy=False)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def _renumber(indices: ndarray, places: ndarray) -> tuple[ndarray, ndarray]:
    """Return an unsorted `np.unique` and its inverse. `places` is scratch space."""
    indices, count = (
        indices.astype(np.intp),
        np.arange(len(indices), dtype=places.dtype),
    )
    places[indices] = count
    distinct = indices[places[indices] == count]
    places[distinct] = count[: len(distinct)]
    return distinct, places[indices]


_GRACE = 20
"""The prior in `step_scale`: the number of mistakes a new model counts as avoided."""
_FLOOR_POWER = 1.25
"""The exponent of the lower limit in `step_scale`. At 1, further passes overfit rare
positives. At 1.5, the first pass underfits them."""


@dataclass
class Tally:
    """Sums over all the rows so far, in the units of the caller's sample weights."""

    class_rows: ndarray
    class_weights: ndarray
    mistakes: float = 0.0
    """The total weight of the rows that were misclassified before their update."""
    total_length: float = 0.0

    @classmethod
    def resumed(cls, saved: Mapping[str, ndarray], n_classes: int) -> "Tally":
        if "class_rows" not in saved:
            return cls(np.zeros(n_classes, np.int64), np.zeros(n_classes))
        return cls(
            np.array(saved["class_rows"]),
            np.array(saved["class_weights"]),
            float(saved["mistakes"]),
            float(saved["total_length"]),
        )

    def as_state(self) -> dict[str, ndarray]:
        return {name: np.array(value) for name, value in vars(self).items()}

    @property
    def n_rows(self) -> int:
        return int(self.class_rows.sum())

    @property
    def mean_length(self) -> float:
        return self.total_length / self.n_rows

    def mean_weight_with(self, sample_weight: ndarray) -> float:
        """Return the mean sample weight of the rows so far and these new ones."""
        total = self.class_weights.sum() + sample_weight.sum()
        return float(total / (self.n_rows + len(sample_weight)))

    def add(
        self, labels: ndarray, sample_weight: ndarray, is_wrong: ndarray, length: float
    ) -> None:
        self.class_rows += np.bincount(labels, minlength=len(self.class_rows))
        self.class_weights += np.bincount(labels, sample_weight, len(self.class_rows))
        self.mistakes += float(sample_weight @ is_wrong)
        self.total_length += length

    def step_scale(self) -> float:
        """Return the fraction of a full step to take, in (0, 1].

        Text needs long steps, but on noisy data such as rare clicks they only fit
        noise. The two differ in the fraction of a majority-class baseline's mistakes
        that the model avoids, so that fraction is the scale. Its lower limit grows with
        the baseline's error rate, as there is then more to learn.
        """
        total = self.class_weights.sum()
        of_guess = total - self.class_weights.max()
        grace = _GRACE * total / self.n_rows
        skill = (grace + max(0, of_guess - self.mistakes)) / (grace + of_guess)
        return float(max(skill, (of_guess / total) ** _FLOOR_POWER))
