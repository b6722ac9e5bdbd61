"""Rows on a device, and their products. No method waits for the device."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from numpy import ndarray
from scipy import sparse
from torch import Tensor

from .backend import Backend


@dataclass(frozen=True)
class Dense:
    """The rows of a matrix, or the entries of a vector."""

    values: Tensor

    def part(self, start: int, stop: int) -> "Dense":
        return Dense(self.values[start:stop])

    def take(self, rows: Tensor, bounds: ndarray | range) -> "Dense":
        return Dense(self.values.index_select(0, rows))

    def prepared(self, dtype: torch.dtype, center: Tensor | None) -> "Dense":
        """In the precision of the weights, less the `center`."""
        values = self.values.to(dtype)
        return Dense(values if center is None else values - center)

    def times(self, matrix: Tensor) -> Tensor:
        return self.values @ matrix

    def add_transposed_times(self, matrix: Tensor, total: Tensor) -> None:
        total.addmm_(self.values.T, matrix)


@dataclass(frozen=True)
class Sparse:
    """CSR in plain tensors. Gathers and scatters multiply it, and its transpose.

    torch's own sparse tensors are missing on Apple's GPUs. On CUDA they cannot be
    sliced or transposed without a sort, or a wait for the size of the result.
    """

    values: Tensor
    columns: Tensor
    lengths: Tensor
    """Of each row."""
    bounds: ndarray
    """The running total of those, from any origin. The host needs it to cut rows."""

    def part(self, start: int, stop: int) -> "Sparse":
        bounds = self.bounds[start : stop + 1]
        stored = slice(*(bounds[[0, -1]] - self.bounds[0]).tolist())
        lengths = self.lengths[start:stop]
        return Sparse(self.values[stored], self.columns[stored], lengths, bounds)

    def take(self, rows: Tensor, bounds: ndarray | range) -> "Sparse":
        """`bounds` are those of the result."""
        lengths, n_values = self.lengths.index_select(0, rows), bounds[-1] - bounds[0]
        shifts = self._ends.index_select(0, rows) - lengths.cumsum(0)
        stored = shifts.index_select(0, _owners(lengths, int(n_values)))
        stored += torch.arange(len(stored), device=stored.device)
        values = self.values.index_select(0, stored)
        columns = self.columns.index_select(0, stored)
        return Sparse(values, columns, lengths, np.asarray(bounds))

    def prepared(self, dtype: torch.dtype, center: Tensor | None) -> Self:
        """As it is: the products convert the values, and the caller centres them."""
        return self

    def times(self, matrix: Tensor) -> Tensor:
        product = matrix.new_zeros(len(self.lengths), matrix.shape[1])
        return product.index_add_(0, self._rows, self._terms(matrix, self.columns))

    def add_transposed_times(self, matrix: Tensor, total: Tensor) -> None:
        total.index_add_(0, self.columns, self._terms(matrix, self._rows))

    def _terms(self, matrix: Tensor, index: Tensor) -> Tensor:
        return matrix.index_select(0, index).mul_(self.values[:, None])

    @cached_property
    def _rows(self) -> Tensor:
        return _owners(self.lengths, len(self.values))

    @cached_property
    def _ends(self) -> Tensor:
        return self.lengths.cumsum(0)


Matrix: TypeAlias = Dense | Sparse


def upload(backend: Backend, array: Any) -> Matrix:
    """An array or a CSR matrix."""
    if not sparse.issparse(array):
        return Dense(backend.upload(array))
    values, columns, lengths = map(backend.upload, _sparse_parts(array))
    return Sparse(values, columns, lengths, array.indptr)


def bytes_for(backend: Backend, array: Any) -> int:
    """How much of the device its copy takes."""
    if not sparse.issparse(array):
        return backend.bytes_for(array)
    return sum(map(backend.bytes_for, _sparse_parts(array))) + 8 * array.shape[0]


def _sparse_parts(X: Any) -> tuple[ndarray, ndarray, ndarray]:
    return X.data[: X.nnz], X.indices[: X.nnz], np.diff(X.indptr)


def _owners(lengths: Tensor, n_values: int) -> Tensor:
    """The row of each stored value. Told their number, torch need not wait for it."""
    if n_values == 0:
        return lengths[:0]
    return torch.repeat_interleave(lengths, output_size=n_values)
