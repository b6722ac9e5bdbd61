"""Convert Dask arrays and DataFrames to lists of blocks of rows, and back."""

from collections.abc import Callable, Sequence
from itertools import islice, pairwise
from operator import getitem
from typing import Any, NamedTuple
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import GraphNode
from numpy import ndarray
from scipy import sparse

from .X import is_dask


class Column(NamedTuple):
    """Persisted blocks, and the number of rows in each."""

    blocks: Sequence[Delayed]
    sizes: Sequence[int]

    def split(self, sizes: Sequence[int]) -> list[Delayed]:
        """Return the same vector, split into blocks of the given `sizes`."""
        if tuple(sizes) == tuple(self.sizes):
            return list(self.blocks)
        own, blocks = bounds_of(self.sizes), []
        for start, stop in pairwise(bounds_of(sizes)):
            touched = range(
                own.searchsorted(start, "right") - 1, own.searchsorted(stop)
            )
            cuts = {i: slice(max(0, start - own[i]), stop - own[i]) for i in touched}
            pieces = [delayed(getitem)(self.blocks[i], cuts[i]) for i in cuts]
            blocks.append(delayed(_joined)(*pieces))
        return blocks


def bounds_of(sizes: Sequence[int]) -> ndarray:
    """Return the first row of each block, followed by the total number of rows."""
    return np.cumsum([0, *sizes], dtype=np.int64)


def row_blocks(collection: Any) -> list[Delayed]:
    """List the blocks of rows of an array, a DataFrame or a Series.

    The graph is not optimised. If it were, columns of one frame would no longer share
    its tasks or its partitions, and Dask 2025.1 would lose persisted blocks.
    """
    if isinstance(collection, da.Array):
        if collection.npartitions > collection.numblocks[0]:
            collection = collection.rechunk(
                dict.fromkeys(range(1, collection.ndim), -1)
            )
        return list(collection.to_delayed(optimize_graph=False).ravel())
    name, tasks = f"rows-{uuid4().hex}", collection.__dask_graph__()
    layer = {key: _plain_if_alias(task) for key, task in tasks.items()}
    graph = HighLevelGraph.from_collections(name, layer)
    return [Delayed(key, graph, layer=name) for key in collection.__dask_keys__()]


def persist_columns(*columns: Sequence[Delayed]) -> list[Column]:
    """Compute the blocks in one graph, and keep them on the workers.

    In separate graphs, a shuffle or a query could order X and y differently.
    """
    blocks = dask.persist(*(block for column in columns for block in column))
    sizes = dask.compute(*map(delayed(_n_rows), blocks))
    pairs = zip(blocks, sizes, strict=True)
    return [Column(*zip(*islice(pairs, len(c)), strict=True)) for c in columns]


def persist_together(*values: Any) -> list[Any]:
    """Persist the Dask collections among `values`, so that their lengths are known."""
    columns = iter(persist_columns(*(row_blocks(v) for v in values if is_dask(v))))
    return [_like(v, *next(columns)) if is_dask(v) else v for v in values]


def take_rows(collection: Any, rows: ndarray) -> Any:
    """Select the sorted `rows` of a persisted array or frame, block by block."""
    (column,) = persist_columns(row_blocks(collection))
    bounds = bounds_of(column.sizes)
    parts = np.split(rows, rows.searchsorted(bounds[1:-1]))
    blocks = [
        delayed(_take)(block, part - start)
        for block, part, start in zip(column.blocks, parts, bounds, strict=False)
        if len(part)
    ]
    return _like(collection, blocks, [len(part) for part in parts if len(part)])


def sample_rows(max_rows: int, X: Any, *vectors: Any) -> list[Any]:
    """Bring at most `max_rows` random rows of X and of some vectors to this process."""
    X, *others = persist_together(X, *vectors)
    n_rows = sum(persist_columns(row_blocks(X))[0].sizes)
    generator = np.random.default_rng(0)
    rows = np.sort(generator.choice(n_rows, min(n_rows, max_rows), replace=False))
    sample = []
    for value in X, *others:
        if value is not None and len(value) != n_rows:
            raise ValueError(f"X has {n_rows} rows, but a vector has {len(value)}.")
        if is_dask(value):
            sample.append(take_rows(value, rows).compute())
        else:
            sample.append(None if value is None else np.asarray(value)[rows])
    return sample


def map_blocks(function: Callable[[Any], ndarray], X: Any, width: int) -> da.Array:
    """Lazily apply a function that returns `width` float64 columns to each block."""
    empty, once = np.empty((0, width)), delayed(function, traverse=False)
    blocks = [delayed(apply_to_rows)(once, empty, block) for block in row_blocks(X)]
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(blocks)
    return as_array(blocks, sizes, [width], empty)


def apply_to_rows(
    function: Callable[[Any], ndarray], empty: ndarray, X: Any
) -> ndarray:
    return function(X) if X.shape[0] else empty


def as_array(
    blocks: Sequence[Any], sizes: Sequence[float], row: Sequence[int], meta: Any
) -> da.Array:
    """Join blocks into an array whose rows have the shape `row`."""
    name = f"rows-{uuid4().hex}"
    zeros = [0] * len(row)
    aliases: dict = {(name, i, *zeros): block.key for i, block in enumerate(blocks)}
    graph = HighLevelGraph.from_collections(name, aliases, dependencies=blocks)
    return da.Array(graph, name, (tuple(sizes), *((n,) for n in row)), meta=meta)


def _like(collection: Any, blocks: Sequence[Delayed], sizes: Sequence[int]) -> Any:
    if isinstance(collection, da.Array):
        return as_array(blocks, sizes, collection.shape[1:], collection._meta)
    from dask.dataframe import from_graph

    graph = dict(HighLevelGraph.merge(*(block.dask for block in blocks)))
    divisions, keys = (None,) * (len(blocks) + 1), [block.key for block in blocks]
    return from_graph(graph, collection._meta, divisions, keys, "rows")


def _plain_if_alias(task: Any) -> Any:
    """Resolve an alias, as those of `from_delayed(verify_meta=False)` break fusion."""
    return getattr(task, "target", task) if isinstance(task, GraphNode) else task


def _n_rows(block: Any) -> int:
    return block.shape[0]


def _take(block: Any, rows: ndarray) -> Any:
    if hasattr(block, "iloc"):
        return block.iloc[rows]
    return (block.tocsr() if sparse.issparse(block) else block)[rows]


def _joined(*pieces: ndarray) -> ndarray:
    # An empty piece may have any dtype.
    return np.concatenate([piece for piece in pieces if len(piece)] or [np.empty(0)])
