"""Chunks of rows on a device, and their matrix products, without synchronisation."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..._rows.base import Block
from .backend import Backend

_COPIES_OF_SCORES = 24
"""The most copies of the scores that a loss and its derivative hold at once."""


class Dense(NamedTuple):
    backend: Backend
    values: Tensor

    def centred(self, center: Tensor) -> "Dense":
        """Subtract the `center`, in its precision."""
        values = self.values.to(center.dtype) - center
        return Dense(self.backend, values.to(self.backend.product_dtype(center.dtype)))

    def times(self, matrix: Tensor) -> Tensor:
        product, *others = self._products(self.values, matrix)
        return sum(others, product)

    def add_transposed_times(self, matrix: Tensor, total: Tensor) -> None:
        for product in self._products(self.values.T, matrix):
            total.add_(product)

    def _products(self, left: Tensor, right: Tensor) -> Iterator[Tensor]:
        """Yield partial sums of `left @ right`, each of at most `max_terms` terms."""
        size, factors = min(self.backend.max_terms, len(right)), right.to(left.dtype)
        for pair in zip(left.split(size, 1), factors.split(size), strict=True):
            yield torch.mm(*pair).to(right.dtype)


class Sparse(NamedTuple):
    """Sparse rows in coordinate format, multiplied by gathers and scatters.

    torch's own sparse tensors are missing on Apple's GPUs, and on CUDA they cannot be
    transposed without a sort.
    """

    n_rows: int
    rows: Tensor
    columns: Tensor
    values: Tensor

    def centred(self, center: Tensor) -> "Sparse":
        """Return the rows as they are. The caller centres sparse rows algebraically."""
        return self

    def times(self, matrix: Tensor) -> Tensor:
        product = matrix.new_zeros(self.n_rows, matrix.shape[1])
        return product.index_add_(0, self.rows, self._terms(matrix, self.columns))

    def add_transposed_times(self, matrix: Tensor, total: Tensor) -> None:
        total.index_add_(0, self.columns, self._terms(matrix, self.rows))

    def _terms(self, matrix: Tensor, index: Tensor) -> Tensor:
        return matrix.index_select(0, index).mul_(self.values[:, None])


class Chunk(NamedTuple):
    X: Dense | Sparse
    labels: Tensor
    sample_weight: Tensor


def upload_chunks(
    backend: Backend, block: Block, coef: Tensor, work_bytes: int, max_values: float
) -> Iterator[Chunk]:
    """Upload a block's rows in chunks that need at most `work_bytes` to process."""
    X, labels, sample_weight, index = block
    n_scores, size = coef.shape[1], coef.element_size()
    value_bytes = 2 * (size + X.dtype.itemsize)
    if sparse.issparse(X):
        value_bytes = size * n_scores + 16
    # Half of the memory is for the values of X, and half for the scores.
    max_values = min(max_values, work_bytes / 2 / value_bytes)
    max_rows = work_bytes // 2 // (size * _COPIES_OF_SCORES * n_scores + 64)
    ends, start = np.append(0, _lengths(block).cumsum(dtype=np.int64)), 0
    while start < len(index):
        stop = min(bisect_right(ends, ends[start] + max_values) - 1, start + max_rows)
        stop = max(stop, start + 1)
        if sparse.issparse(X) and stop < len(index):
            stop = start + backend.trimmed(stop - start)
        rows, start = index[start:stop], stop
        if sparse.issparse(X):
            part = X[rows].tocoo()
            arrays = (backend.upload_padded(a) for a in (*part.coords, part.data))
            matrix: Dense | Sparse = Sparse(len(rows), *arrays)
        else:
            matrix = Dense(backend, backend.upload(X, rows))
        y = backend.upload(labels[rows]).long()
        yield Chunk(matrix, y, backend.upload(sample_weight[rows]))


def resident_bytes(backend: Backend, block: Block) -> int:
    """Estimate the bytes that a block's chunks take on the device."""
    value_bytes = backend.dtype_for(block.X.dtype).itemsize
    if sparse.issparse(block.X):
        value_bytes += 2 * block.X.indices.itemsize
    return value_bytes * int(_lengths(block).sum(dtype=np.int64)) + 16 * len(
        block.index
    )


def _lengths(block: Block) -> np.ndarray:
    """Return the number of stored values of each row."""
    X, index = block.X, block.index
    if sparse.issparse(X):
        return X.indptr[index + 1] - X.indptr[index]
    return np.full(len(index), X.shape[1])
