"""Rows on Dask's workers. Only the arguments and the sums are transferred."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import zip_longest
from operator import add, getitem
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed, delayed
from numpy import ndarray

from .base import Block
from .libraries import prepare_thread, serial_blas
from .threads import Threads

_FAN_IN = 8
"""The number of gradients that one task adds. It balances task count and memory."""


@dataclass(frozen=True)
class DaskRows:
    """Persisted blocks, each with the index of its rows that are in use.

    Dask keeps each block's task graph, and recomputes the block if its worker is lost.
    """

    blocks: Sequence[Delayed]
    bounds: Sequence[int]
    """The first row of each block in X, followed by the total number of rows."""
    n_features: int
    values_per_row: float
    is_sparse: bool
    dtype: np.dtype
    indices: Sequence[Delayed] = ()
    sizes: Sequence[int] = ()
    weights: Sequence[Delayed] = ()
    """Sample weights that override those in the blocks. They are kept separate because
    Dask would count a new block as a copy of X."""
    threads: Threads = field(default_factory=Threads)

    @property
    def n_rows(self) -> int:
        return sum(self.sizes)

    @property
    def n_values(self) -> float:
        return self.n_rows * self.values_per_row

    def take(self, indices: Sequence[Delayed]) -> "DaskRows":
        """Return the same blocks with other indices."""
        indices = dask.persist(*indices)
        return replace(
            self, indices=indices, sizes=dask.compute(*map(delayed(len), indices))
        )

    def sum(self, function: Callable[..., tuple], *args: Any) -> tuple:
        parts = self._map(function, args)
        while len(parts) > 1:
            groups = (parts[i : i + _FAN_IN] for i in range(0, len(parts), _FAN_IN))
            parts = [delayed(_add_up)(*group) for group in groups]
        return parts[0].compute(optimize_graph=False)

    def select(self, function: Callable[..., ndarray], *args: Any) -> "DaskRows":
        masks = self._map(function, args)
        return self.take(list(map(delayed(getitem), self.indices, masks)))

    def reweighted(self, sample_weight: ndarray, index: ndarray) -> "DaskRows":
        """Return the rows of a sorted `index`, with new sample weights."""
        cuts = self.bounds[1:-1]
        parts = zip(
            np.split(index, index.searchsorted(cuts)), self.bounds, strict=False
        )
        indices = [_sent(part - start) for part, start in parts]
        weights = dask.persist(*map(_sent, np.split(sample_weight, cuts)))
        return replace(self, weights=weights, threads=Threads()).take(indices)

    def in_double(self) -> "DaskRows":
        return replace(self, dtype=np.dtype(np.float64))

    def labels(self) -> ndarray:
        return np.concatenate(dask.compute(*(block.labels for block in self.blocks)))

    def first_row(self) -> ndarray:
        at = int(np.flatnonzero(self.sizes)[0])
        first = delayed(getitem)(self.indices[at], slice(1))
        row = delayed(Block.read)(self.blocks[at], first, self.dtype)
        return np.array(row.compute())[0]

    def _map(self, function: Callable[..., Any], args: tuple) -> list[Delayed]:
        # Once pickled, the call is sent once, and Dask does not search it for tasks.
        call = delayed(pickle.dumps((function, args)))
        parts = zip_longest(self.blocks, self.indices, self.weights)
        return [delayed(_run)(call, *part) for part in parts]


def _sent(array: ndarray) -> Delayed:
    """Send an array to a worker as the result of a task, which it keeps."""
    return delayed(np.asarray)(array)


def _run(call: bytes, block: Block, index: ndarray, weights: ndarray | None) -> Any:
    function, args = pickle.loads(call)
    if weights is not None:
        block = block._replace(sample_weight=weights)
    with serial_blas, prepare_thread():  # Dask provides the parallelism.
        return function(block.take(index), *args)


def _add_up(*parts: tuple) -> tuple:
    # Not in place: Dask may run a task again on the same inputs.
    return reduce(lambda a, b: tuple(map(add, a, b)), parts)
