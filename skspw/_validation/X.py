"""Check X, without unnecessary copies."""

import copy
import mmap
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.validation import validate_data

from .._utils import CHUNK_VALUES
from .._utils.tensors import from_tensor


def check_features(
    estimator: BaseEstimator, X: Any, *, reset: bool, to_fit: bool
) -> Any:
    """Check X, and return it as an array or a sparse matrix.

    If `to_fit` is true, the result is in C order or CSR format. A memmap keeps its
    dtype and order, so that it can be read in chunks.
    """
    if is_memmap(X) and X.dtype.kind in "biuf":
        X = validate_data(
            estimator, X, reset=reset, dtype=None, ensure_all_finite=False
        )
        size = max(1, CHUNK_VALUES // X.shape[1])
        for start in range(0, len(X), size):
            assert_all_finite(X[start : start + size], input_name="X")
        return X
    return check_matrix(
        X, to_fit=to_fit, check=partial(validate_data, estimator, reset=reset)
    )


def check_matrix(
    X: Any, *, to_fit: bool, check: Callable[..., Any] = check_array
) -> Any:
    """Do the part of `check_features` that needs no estimator."""
    X = from_tensor(X)
    return check(
        check_sparse_structure(X) if sparse.issparse(X) else _with_plain_zeros(X),
        accept_sparse="csr" if to_fit else ["csr", "csc"],
        dtype=[np.float64, np.float32],
        order="C" if to_fit else None,
    )


def _with_plain_zeros(X: Any) -> Any:
    """Convert a pandas frame of sparse columns that SciPy cannot take as it is.

    scikit-learn would leave booleans as they are, and fails on mixed types.
    """
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(X, pandas.DataFrame) and hasattr(X, "sparse")):
        return X
    dtypes = set(X.dtypes)
    if any(pandas.isna(each.fill_value) or each.fill_value for each in dtypes):
        return X.sparse.to_dense()
    if all(each.subtype == np.float64 for each in dtypes):
        return X
    return X.astype(pandas.SparseDtype(np.float64, 0))


def is_dask(X: Any) -> bool:
    """Return whether X is a Dask array, DataFrame or Series, without importing Dask."""
    frames = sys.modules.get("dask.dataframe")
    kinds = [getattr(frames, name, ()) for name in ("DataFrame", "Series")]
    return isinstance(X, (getattr(sys.modules.get("dask.array"), "Array", ()), *kinds))


def is_memmap(X: Any) -> bool:
    """Return whether X is a memory-mapped file, or a view of one."""
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)


def check_sparse_structure(X: Any) -> Any:
    """Reject out-of-range indices, which neither SciPy nor the kernels check for."""
    if X.ndim != 2:
        raise ValueError(f"Expected 2D input, but the sparse X has shape {X.shape}.")
    if X.format not in ("coo", "csr", "csc", "bsr"):
        X = X.tocsr()
    try:
        # SciPy's check converts other index dtypes, and skips indptr if X is empty.
        indices = X.coords if X.format == "coo" else (X.indices, X.indptr)
        if any(each.dtype not in (np.int32, np.int64) for each in indices):
            raise TypeError("its indices are not int32 or int64")
        if X.format != "coo" and (np.diff(X.indptr) < 0).any():
            raise ValueError("its indptr decreases")
        if X.format == "coo":  # Its constructor checks it, and copies nothing.
            type(X)((X.data, X.coords), shape=X.shape)
        else:  # The check may replace the arrays of the matrix that it is given.
            copy.copy(X).check_format(full_check=True)
    except (ValueError, TypeError) as error:
        raise ValueError(f"X is a malformed sparse matrix: {error}.") from error
    return X
