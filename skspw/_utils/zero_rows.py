"""Dense matrices with a row for each feature, of which most rows are zero."""

import math
import mmap
from contextlib import suppress
from typing import Any

import numpy as np
from numpy import ndarray

_MIN_BYTES_BETWEEN_WRITES = 2**14
"""The average distance between written rows from which huge pages are turned off. For
closer rows they waste little memory, and are faster than a page fault for each row."""
_MIN_ZERO_FRACTION = 0.1
"""The fraction of zero rows above which a matrix is packed. A denser matrix is stored
unchanged, which lets joblib memory-map it."""


def expand_rows(values: ndarray, rows: ndarray, n_rows: int) -> ndarray:
    """Make a matrix with `values` in `rows`, whose other rows take little memory."""
    matrix = untouched_zeros((n_rows, values.shape[1]), values.dtype, len(rows))
    matrix[rows] = values
    return matrix


def lean_copy(matrix: ndarray, dtype: np.dtype) -> ndarray:
    """Make a copy in C order, whose rows of zeros take little or no memory."""
    rows = _rows_in_use(matrix)
    return expand_rows(matrix[rows].astype(dtype, copy=False), rows, len(matrix))


def untouched_zeros(shape: tuple[int, int], dtype: np.dtype, n_writes: int) -> ndarray:
    """Make a matrix of zeros of which only about `n_writes` rows will be written.

    On Linux NumPy asks for huge pages, and so each write would clear 2 MB.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    is_crowded = size < _MIN_BYTES_BETWEEN_WRITES * max(64, n_writes)
    if is_crowded or not hasattr(mmap, "MADV_NOHUGEPAGE"):
        return np.zeros(shape, dtype)
    try:
        memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"Unable to allocate an array of shape {shape}.") from error
    with suppress(OSError):  # A kernel without huge pages refuses the advice.
        memory.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(memory, dtype).reshape(shape)


def pack(matrix: Any, axis: int) -> Any:
    """Return the non-zero slices along `axis` in a dict, if that saves enough space.

    Otherwise return `matrix` itself, which may be anything that a user has assigned.
    """
    is_plain = type(matrix) in (ndarray, np.memmap) and matrix.ndim == 2
    if not (is_plain and matrix.dtype in (np.float32, np.float64)):
        return matrix
    by_feature = np.moveaxis(np.asarray(matrix), axis, 0)
    in_use = _rows_in_use(by_feature)
    if len(in_use) >= (1 - _MIN_ZERO_FRACTION) * len(by_feature):
        return matrix
    return {
        "n_features": len(by_feature),
        "features": in_use,
        "values": by_feature[in_use],
        "is_by_feature": not np.isfortran(by_feature),
    }


def unpack(stored: Any, axis: int) -> Any:
    """Restore what `pack` was given, in the same dtype and memory order."""
    if not isinstance(stored, dict):
        return stored
    by_feature = expand_rows(stored["values"], stored["features"], stored["n_features"])
    if not stored["is_by_feature"]:
        by_feature = np.asfortranarray(by_feature)
    return np.moveaxis(by_feature, 0, axis)


def _rows_in_use(matrix: ndarray) -> ndarray:
    # Comparing the bits distinguishes -0.0 from 0.0.
    bits = np.bitwise_or.reduce(matrix.view(f"u{matrix.itemsize}"), axis=1)
    return np.flatnonzero(bits)
