"""The interface to the training rows, whether in memory or on Dask's workers."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike
from scipy import sparse

from .threads import Threads

CACHED_VALUES = 2**17
"""The number of values in a chunk that fits in the CPU cache."""

Function = TypeVar("Function", bound=Callable[..., tuple])


class Block(NamedTuple):
    """The rows `index` of X, `labels` and `sample_weight`.

    Shards, mini-batches and subsets differ only in `index`, so none copies X.
    """

    X: Any
    """An array of any real dtype, or a CSR matrix."""
    labels: ndarray
    sample_weight: ndarray
    index: ndarray  # type: ignore[assignment]

    def take(self, index: ndarray) -> "Block":
        """Return a block of the same arrays with another index."""
        return Block(self.X, self.labels, self.sample_weight, index)

    def chunks(self, n_outputs: int = 1, min_values: int = 0) -> Iterator[ndarray]:
        """Split the index into chunks small enough to copy, at `n_outputs` per row."""
        n_values = max(CACHED_VALUES, min_values)
        size = max(16, int(n_values / (values_per_row(self.X) + n_outputs)))
        for start in range(0, len(self.index), size):
            yield self.index[start : start + size]

    def read(
        self,
        rows: ndarray,
        dtype: DTypeLike | None = None,
        columns: ndarray | None = None,
    ) -> ndarray:
        """Make a dense copy of a part of X, by default in the working precision."""
        X = self.X
        if not isinstance(X, ndarray):
            dense = (X[rows] if columns is None else X[rows][:, columns]).toarray()
        elif columns is not None:
            dense = X[np.ix_(rows, columns)]
        elif X.flags.c_contiguous and X.flags.aligned:
            dense = X.take(rows, axis=0)  # Much faster, but copies all of any other X.
        else:
            dense = X[rows]
        dtype = working_dtype(self.X) if dtype is None else dtype
        return np.ascontiguousarray(dense, dtype)


class Rows(Protocol):
    """Training rows of positive weight, split into blocks."""

    @property
    def threads(self) -> Threads:
        """The context manager that provides the threads for a fit on these rows."""

    @property
    def n_rows(self) -> int: ...

    @property
    def n_features(self) -> int: ...

    @property
    def n_values(self) -> float:
        """The number of stored entries of X in these rows."""

    @property
    def is_sparse(self) -> bool: ...

    @property
    def dtype(self) -> np.dtype:
        """The precision of the matrix products."""

    def sum(self, function: Callable[..., tuple], *args: Any) -> tuple:
        """Add up the tuples `function(block, *args)`, always in the same order."""

    def select(self, function: Callable[..., ndarray], *args: Any) -> "Rows":
        """Select at least the rows where the mask `function(block, *args)` is true."""

    def reweighted(self, sample_weight: ndarray, index: ndarray) -> "Rows":
        """Return the rows `index` of the same X, with new weights for all rows of X.

        The result has its own threads, so that both can be fitted concurrently.
        """

    def in_double(self) -> "Rows":
        """Return the same rows, with matrix products in float64."""

    def labels(self) -> ndarray:
        """Gather the encoded labels of all rows of X, whatever their weight."""

    def first_row(self) -> ndarray:
        """Return an arbitrary row as a dense vector."""


def unsharded(function: Function) -> Function:
    """Mark a function to be called once on all in-memory rows, in the same thread."""
    vars(function)["is_unsharded"] = True
    return function


def pass_values(rows: Rows) -> float:
    """Estimate the cost of a pass over the rows, in units of one dense value of X."""
    # The loss costs as much as a few dozen features, and a sparse value as much as
    # several dense ones.
    return rows.n_values * (4 if rows.is_sparse else 1) + 32 * rows.n_rows


def values_per_row(X: Any) -> float:
    """Return the mean number of stored entries per row of X."""
    return X.nnz / max(1, X.shape[0]) if sparse.issparse(X) else X.shape[1]


def working_dtype(X: Any) -> np.dtype:
    """Return float32 for dense floats of at most 32 bits, and otherwise float64.

    Sparse rows are centred after the matrix product, which needs the extra precision.
    """
    is_single = X.dtype.kind == "f" and X.dtype.itemsize <= 4 and not sparse.issparse(X)
    return np.dtype(np.float32 if is_single else np.float64)


def read_only(array: ndarray) -> ndarray:
    """Return a read-only view, so that all arrays share one compiled kernel."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view
