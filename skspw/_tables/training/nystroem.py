"""Learn a kernel's metric, and compute its Nyström features, in torch."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy import ndarray
from scipy import sparse
from torch import Tensor

from ..._fit import Backend, free_memory
from ..._search.strategy.calibration import Calibration
from ..._search.strategy.members import Features
from .. import bases
from ..base import Table
from ..encoding import Encoding
from ..function import Kernel, TableFunction, blocks, distances, kernel_matrix

_ALL_ROWS, _MAX_FEATURE_BYTES = 2000, 2.5e9
"""For n_components="auto": the number of rows up to which every row is a centre, and
the maximum size of the feature matrix in bytes."""
_GROWTH = 0.3
"""The power of the number of rows with which the centres grow beyond `_ALL_ROWS`."""
_LAPLACE_BANDWIDTH, _GAUSSIAN_BANDWIDTH = 2.0, 0.6
"""The kernels' bandwidths, as multiples of the root mean square distance of rows."""
_MAX_LEVELS = 40
"""The maximum number of levels with their own coordinate. Rarer levels look alike."""
_METRIC_ROWS, _GRADIENT_ROWS, _RIDGE = 2000, 500, 0.05
"""For the kernel ridge regression from which a metric is learnt: the maximum number of
training rows, the maximum number of gradients taken, and the ridge penalty."""
_BLOCK_ROWS = 1024
_JITTER = 1e-3
"""The amount added to the kernel's diagonal so that it can be factorised in float32."""


class Rows(NamedTuple):
    """Distinct training rows, as positions."""

    X: ndarray
    labels: ndarray
    weights: ndarray


class KernelMaker(NamedTuple):
    """Fits kernels, on one device and with one number of centres."""

    backend: Backend
    n_components: int | None
    """The number of centres, or None for a number that grows with the rows."""
    seed: int
    itemsize: int
    """The bytes of one feature of one row."""

    @classmethod
    def of(cls, estimator: Any, n_rows: int, seed: int, itemsize: int = 4) -> Self:
        """Read an estimator's parameters, and raise if the features exceed memory."""
        given = None if estimator.n_components == "auto" else estimator.n_components
        maker = cls(Backend.named(estimator.device), given, seed, itemsize)
        size = maker.n_centers(n_rows)
        needed, free = size * (itemsize * n_rows + 16 * size), free_memory()
        if needed > free:
            raise ValueError(
                f"n_components={size:,} on {n_rows:,} rows needs {needed / 2**30:,.1f} "
                f"GiB of memory, and this process has {free / 2**30:,.1f} GiB left. "
                "Lower n_components."
            )
        return maker

    def n_centers(self, n_rows: int, grows: bool = True) -> int:
        by_rows = _ALL_ROWS * (n_rows / _ALL_ROWS) ** (_GROWTH if grows else 0)
        by_memory = max(1, _MAX_FEATURE_BYTES / (self.itemsize * n_rows))
        return min(n_rows, self.n_components or round(min(by_rows, by_memory)))

    def of_table(self, table: Table, y: ndarray | None) -> tuple[Kernel, ndarray]:
        """Return the kernel of `KernelFeatures`, and the matrix that whitens it."""
        labels = np.zeros(len(table.weights), int)
        if y is not None:
            labels = np.unique(y, return_inverse=True)[1]
        # Merge and sort equal rows, so that repeating a row is the same as weighting
        # it.
        is_used = table.weights > 0
        keys = np.column_stack([table.positions, labels.astype(np.float32)])[is_used]
        keys, groups = np.unique(keys, axis=0, return_inverse=True)
        weights = np.bincount(groups.ravel(), table.weights[is_used])
        rows = Rows(keys[:, :-1], keys[:, -1].astype(int), weights)
        basis = coordinates_of(table.encoding, bases.line)
        features = self.fit(
            table.encoding,
            basis,
            rows,
            self.n_centers(len(keys)),
            learns_metric=bool(labels.any()),
        )
        return features.kernel, features.whitening()

    def fit(
        self,
        encoding: Encoding,
        basis: sparse.csr_array,
        rows: Rows,
        n_centers: int,
        *,
        learns_metric: bool = False,
        is_gaussian: bool = False,
        priorities: ndarray | None = None,
    ) -> "Nystroem":
        """Fit a kernel on the coordinates that `basis` assigns to a table's slots.

        A row with a higher priority is more likely to become a centre.
        """
        generator = np.random.default_rng(self.seed)
        sample = np.sort(generator.permutation(len(rows.X))[:_METRIC_ROWS])
        weights = rows.weights[sample] / rows.weights[sample].mean()
        Z = (encoding.hats(rows.X[sample], np.float32) @ basis).toarray()
        metric = None
        if learns_metric:
            targets = np.eye(rows.labels.max() + 1)[rows.labels[sample]]
            with computing(self.backend) as send:
                metric = _learnt_metric(*map(send, (Z, targets, weights)))
            Z = Z if metric is None else Z @ metric
        spread = np.average(np.square(Z - np.average(Z, 0, weights)).sum(1), 0, weights)
        bandwidth = _GAUSSIAN_BANDWIDTH if is_gaussian else _LAPLACE_BANDWIDTH
        basis = basis / (bandwidth * math.sqrt(2 * spread) or 1.0)

        # Weighted sampling without replacement, by Efraimidis and Spirakis (2006).
        keys = generator.exponential(size=len(rows.X)) / (
            1 if priorities is None else priorities
        )
        chosen = np.sort(np.argsort(keys)[:n_centers])
        arrays = {"data": basis.data, "indices": basis.indices, "indptr": basis.indptr}
        kernel = Kernel(
            arrays | {"shape": list(map(int, basis.shape))},
            metric,
            np.empty(0),
            is_gaussian,
        )
        centers = kernel.coordinates(encoding.hats(rows.X[chosen], np.float32))
        return Nystroem(
            kernel._replace(centers=centers), rows.X[chosen], encoding, self.backend
        )


class Nystroem(Features):
    """The features K(x, centres) L⁻ᵀ, where L Lᵀ is the kernel matrix of the centres.

    Their inner products approximate the kernel (Williams and Seeger, 2001).
    """

    is_expensive, has_starts = True, False

    def __init__(
        self, kernel: Kernel, rows: ndarray, encoding: Encoding, backend: Backend
    ) -> None:
        self.kernel, self._rows = kernel, rows
        self._encoding, self._backend = encoding, backend
        with computing(backend) as send:
            self._centers = send(kernel.centers)
            K = kernel_matrix(self._centers, self._centers, kernel.is_gaussian, torch)
            self._factor = _cholesky(K, torch.full_like(K[0], _JITTER))

    def transform(self, X: ndarray) -> ndarray:
        if np.array_equal(X, self._rows):
            return np.ascontiguousarray(self._factor.numpy(force=True), np.float32)
        if len(X) > _BLOCK_ROWS:
            return self._features(X)
        # Rounding depends on a row's place in the block. Compute each distinct row
        # once, so that repeating a row is the same as weighting it.
        distinct, inverse = np.unique(X, axis=0, return_inverse=True)
        return self._features(distinct)[inverse.ravel()]

    def _features(self, X: ndarray) -> ndarray:
        size = len(self._rows)
        features = np.empty((len(X), size), np.float32)
        parts = zip(
            blocks(X, size, _BLOCK_ROWS),
            blocks(features, size, _BLOCK_ROWS),
            strict=True,
        )
        for rows, out in parts:
            Z = self.kernel.coordinates(self._encoding.hats(rows, np.float32))
            with computing(self._backend) as send:
                K = kernel_matrix(
                    send(Z), self._centers, self.kernel.is_gaussian, torch
                )
                solved = torch.linalg.solve_triangular(self._factor, K.T, upper=False)
                out[:] = solved.T.numpy(force=True)
        return features

    def function(self, coef: ndarray, calibration: Calibration) -> TableFunction:
        coef = np.vstack([self._unwhitened(coef[:-1]), coef[-1]], dtype=np.float64)
        coef = calibration.of_coef(coef)
        curves = np.zeros((self._encoding.bounds[-1], coef.shape[1]))
        term = {"kernel": self.kernel._asdict(), "values": coef[:-1]}
        return TableFunction(coef[-1], curves, [], [term])

    def whitening(self) -> ndarray:
        """Return L⁻ᵀ."""
        return self._unwhitened(np.eye(len(self._rows), dtype=np.float32))

    def _unwhitened(self, W: ndarray) -> ndarray:
        with computing(self._backend) as send:
            solved = torch.linalg.solve_triangular(self._factor.T, send(W), upper=True)
            return solved.numpy(force=True)


def coordinates_of(
    encoding: Encoding, basis: Any, scales: Any = None
) -> sparse.csr_array:
    """Join the features that `basis` returns for each column, times its scale."""
    scales = np.ones(len(encoding.columns)) if scales is None else scales
    tables = []
    for column, scale in zip(encoding.columns, scales, strict=True):
        table = basis(column)
        if column.levels is not None and table.shape[1] > _MAX_LEVELS:
            table = table[:, np.sort(np.argsort(-column.weights @ table)[:_MAX_LEVELS])]
        # Centring only protects precision, so wide tables, such as one-hot ones, skip
        # it and stay sparse.
        centred = bases.centred(column, table)
        tables.append(scale * (centred if table.shape[1] < 3 else table))
    return bases.joined(tables).astype(np.float32)


@contextmanager
def computing(backend: Backend) -> Iterator[Any]:
    """Lock the device, and yield a function that copies an array to it."""
    dtype = backend.product_dtype(torch.float32)
    with backend.turn(), torch.inference_mode():
        yield lambda array: torch.tensor(array, dtype=dtype, device=backend.device)


def _learnt_metric(Z: Tensor, targets: Tensor, weights: Tensor) -> ndarray | None:
    """Return a matrix that maps coordinates to those of a learnt metric, if any.

    The metric is the average outer product of the gradients of a kernel ridge
    regression. This is one round of the recursive feature machine of Radhakrishnan,
    Beaglehole, Pandit and Belkin (2024). Further rounds do not improve accuracy.
    """
    fractions = weights / weights.sum()
    Z, targets = Z - fractions @ Z, targets - fractions @ targets
    Z /= _LAPLACE_BANDWIDTH * (2 * fractions @ Z.square().sum(1)).sqrt().clamp(
        min=1e-20
    )
    D, some = (
        distances(Z, Z, False, torch),
        slice(0, None, math.ceil(len(Z) / _GRADIENT_ROWS)),
    )
    # The kernel has no gradient between equal rows.
    slopes = torch.where(D[some] > 0.01, (-D[some]).exp() / D[some], 0)
    factor = _cholesky(D.neg_().exp_(), _RIDGE / weights)
    span = None
    if Z.shape[1] > len(Z):  # The gradients lie in the span of the rows.
        span = np.linalg.qr(Z.numpy(force=True).T).Q
        Z = Z @ torch.tensor(span, device=Z.device)
    outer = Z.new_zeros(Z.shape[1], Z.shape[1])
    for dual in torch.cholesky_solve(targets, factor).T[
        : 1 if targets.shape[1] == 2 else None
    ]:
        gradients = (slopes @ dual)[:, None] * Z[some] - slopes @ (dual[:, None] * Z)
        outer += (fractions[some, None] * gradients).T @ gradients
    values, vectors = np.linalg.eigh(outer.numpy(force=True).astype(np.float64))
    if not values[-1] > 0:
        return None
    root = vectors * np.sqrt(values.clip(0) / values[-1]) @ vectors.T
    return (root if span is None else span @ root).astype(np.float32)


def _cholesky(K: Tensor, ridge: Tensor) -> Tensor:
    """Factorise a kernel matrix plus a ridge, raising the ridge until that succeeds."""
    while True:
        K.diagonal().copy_(1 + ridge)
        factor, failure = torch.linalg.cholesky_ex(K)
        if not failure:
            return factor
        if not K.isfinite().all():
            raise ValueError(
                "The kernel matrix is not finite. The sample or class weights may span "
                "too many orders of magnitude, so reduce their range."
            )
        ridge = 10 * ridge
