"""Rows in this process: an array, a memmap or a CSR matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

from .base import Block, pass_values, values_per_row, working_dtype
from .threads import Threads

_MAX_SHARDS = 16
"""The most shards. Each adds a full gradient, and memory bandwidth limits threads."""
_MIN_SHARD_PRODUCTS = 750_000
"""The fewest multiplications in a shard. Less work is faster than waking a thread."""
_MAX_MERGED = 0.7
"""The largest fraction of columns left by merging for which a copy of X pays off."""


class MemoryRows:
    """Splits a block into shards for the threads.

    The split depends on the data alone, so no result depends on the thread count.
    """

    def __init__(
        self,
        block: Block,
        n_scores: int,
        threads: Threads,
        dtype: np.dtype | None = None,
    ) -> None:
        self.block, self.n_scores, self.threads = block, n_scores, threads
        self.n_rows, self.n_features = len(block.index), block.X.shape[1]
        self.n_values = self.n_rows * values_per_row(block.X)
        self.is_sparse = sparse.issparse(block.X)
        self.dtype = working_dtype(block.X) if dtype is None else dtype
        self._shards = [block.take(index) for index in self._split(self._n_shards())]

    def sum(self, function: Callable[..., tuple], *args: Any) -> tuple:
        if len(self._shards) == 1 or getattr(function, "is_unsharded", False):
            return function(self.block, *args)
        return self.threads.sum(lambda shard: function(shard, *args), self._shards)

    def select(self, function: Callable[..., ndarray], *args: Any) -> "MemoryRows":
        # Lists add up by concatenation.
        (kept,) = self.sum(lambda shard: ([shard.index[function(shard, *args)]],))
        return self.with_block(self.block.take(np.concatenate(kept)))

    def reweighted(self, sample_weight: ndarray, index: ndarray) -> "MemoryRows":
        block = self.block._replace(sample_weight=sample_weight, index=index)
        return MemoryRows(block, self.n_scores, Threads(), self.dtype)

    def in_double(self) -> "MemoryRows":
        return MemoryRows(self.block, self.n_scores, self.threads, np.dtype(np.float64))

    def with_block(self, block: Block) -> "MemoryRows":
        """Return the rows of another block, with the same threads and precision."""
        return MemoryRows(block, self.n_scores, self.threads, self.dtype)

    def with_columns(self, columns: ndarray) -> "MemoryRows":
        """Return a copy of a few columns of these rows, to make passes cheap."""
        X, labels, sample_weight, index = block = self.block
        if not isinstance(X, ndarray):
            return self.with_block(block._replace(X=X[:, columns]))
        copy, start = np.empty((len(index), len(columns)), working_dtype(X)), 0
        for rows in block.chunks():
            copy[start : start + len(rows)] = block.read(rows).take(columns, axis=1)
            start += len(rows)
        every = np.arange(len(index))
        return self.with_block(Block(copy, labels[index], sample_weight[index], every))

    def with_merged_columns(self) -> tuple["MemoryRows", sparse.csr_array] | None:
        """Merge the sparse columns that occur in only one row into one column per row.

        Most n-grams of a text are such columns. Under an L2 penalty their weights are
        proportional to their values, so the minimum is unchanged. Return the rows X M
        and the matrix M, whose non-zero columns are orthonormal, or None if merging
        would save little.
        """
        X, labels, sample_weight, index = block = self.block
        counts = np.zeros(self.n_features, np.intp)
        for rows in block.chunks(min_values=self.n_features):
            counts += np.bincount(X[rows].indices, minlength=self.n_features)
        shared = np.flatnonzero(counts > 1)
        if len(shared) + self.n_rows > _MAX_MERGED * self.n_features:
            return None
        X = sparse.csr_array(X[index], dtype=np.float64)
        owners, columns, values = sparse.find(X * (counts == 1))
        values /= np.sqrt(np.bincount(owners, np.square(values)))[owners]
        places = np.append(np.arange(len(shared)), len(shared) + owners)
        entries = np.append(np.ones(len(shared)), values)
        shape = self.n_features, len(shared) + self.n_rows
        M = sparse.csr_array((entries, (np.append(shared, columns), places)), shape)
        merged = X @ M
        merged.indices = merged.indices.astype(X.indices.dtype)
        merged.indptr = merged.indptr.astype(X.indptr.dtype)
        parts = merged, labels[index], sample_weight[index], np.arange(len(index))
        return self.with_block(Block(*parts)), M

    def labels(self) -> ndarray:
        return self.block.labels

    def first_row(self) -> ndarray:
        return self.block.read(self.block.index[:1], self.dtype)[0]

    def _split(self, n_shards: int) -> list[ndarray]:
        """Cut the index into pieces of about equal work."""
        X, index = self.block.X, self.block.index
        if n_shards == 1:
            return [index]
        if not self.is_sparse:
            return np.array_split(index, n_shards)
        # On Windows, NumPy 1 would add and multiply in int32.
        work = np.cumsum(X.indptr[index + 1] - X.indptr[index] + 4, dtype=np.float64)
        return np.split(
            index, work.searchsorted(work[-1] * np.arange(1, n_shards) / n_shards)
        )

    def _n_shards(self) -> int:
        values = pass_values(self)
        products = values * max(4, self.n_scores)
        worth_a_thread = np.sqrt(products / _MIN_SHARD_PRODUCTS)
        # Each shard also has the fixed cost of filling and adding a full gradient.
        worth_a_gradient = values / (256 * self.n_features)
        limit = max(1, min(worth_a_thread, worth_a_gradient, _MAX_SHARDS))
        return 2 ** int(np.log2(limit))
