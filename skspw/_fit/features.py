"""The map from the caller's features to those that the solvers see."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy import ndarray
from scipy import sparse

from .._problem.linalg import reciprocal
from .._problem.memory import check_capacity, refuse_if_out_of_memory
from .._utils.zero_rows import expand_rows, lean_copy, untouched_zeros
from .._validation.axes import Features


@dataclass(frozen=True)
class FeatureMap:
    """Selects or scales the columns that the solvers see, and maps their weights back.

    The empty columns of a sparse X are dropped, as their optimal weights are zero.
    Scaling a column by s is equivalent to dividing its L2 penalty by s². `W` has shape
    (n_features, n_scores).
    """

    n_features: int
    names: ndarray | None = None
    columns: ndarray | None = None
    """The columns that are kept, or None for all of them."""
    scales: ndarray | None = None
    """A factor for each column that is kept, or None for 1."""
    labels: list[Any] | None = None
    """The column labels of a frame. Unlike the `names`, they need not be strings."""
    is_of_a_fold: bool = False
    """Whether the features come from a fold's pipeline, so some may be missing."""

    @classmethod
    def of(
        cls, estimator: Any, labels: list[Any] | None, columns: ndarray | None = None
    ) -> Self:
        """Create the map from the attributes `validate_data` set on `estimator`."""
        names = getattr(estimator, "feature_names_in_", None)
        if labels is None and names is not None:
            labels = names.tolist()
        return cls(estimator.n_features_in_, names, columns, labels=labels)

    @property
    def axis(self) -> Features:
        """The caller's features, to look up factors, bounds and groups."""
        return Features(self.n_features, self.labels, self.is_of_a_fold)

    @property
    def is_identity(self) -> bool:
        return self.columns is None and self.scales is None

    def transform(self, X: Any) -> Any:
        """Map validated rows to the solvers' features. Scaling may overwrite X."""
        X = X if self.columns is None else X[:, self.columns]
        if self.scales is not None and sparse.issparse(X):
            X.data *= self.scales[X.indices]
        elif self.scales is not None:
            X *= self.scales
        return X

    def from_original(self, W: ndarray) -> ndarray:
        """Map weights of the caller's features to weights of the solvers'."""
        W = W if self.columns is None else W[self.columns]
        return W if self.scales is None else W * reciprocal(self.scales)[:, None]

    def to_original(self, W: ndarray) -> ndarray:
        """Map weights of the solvers' features to weights of the caller's."""
        if self.scales is not None:
            W = W * self.scales[:, None].astype(W.dtype)
        if self.columns is None:
            return W
        with refuse_if_out_of_memory(self.n_features, W.shape[1]):
            return expand_rows(W, self.columns, self.n_features)

    def require_room(self, n_scores: int, dtype: np.dtype) -> None:
        """Raise if a full copy of `coef_`, with dropped columns, exceeds memory."""
        if self.columns is not None:
            check_capacity(self.n_features, n_scores, n_copies=dtype.itemsize / 8)

    def copy_or_zeros(
        self, matrix: ndarray | None, shape: tuple[int, int], dtype: np.dtype
    ) -> ndarray:
        """Return a copy of `matrix`, or zeros, in which zero rows use no memory."""
        assert self.columns is not None
        check_capacity(self.n_features, shape[1], n_copies=2)
        with refuse_if_out_of_memory(self.n_features, shape[1]):
            if matrix is None:
                return untouched_zeros(shape, dtype, len(self.columns))
            return lean_copy(matrix, dtype)
