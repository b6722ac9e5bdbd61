"""Ridge regression on the class indicators at any shrinkage, from one decomposition."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray
from scipy.linalg import orth

from .._problem.statistics import class_sums, gram_matrix
from .._rows.base import Rows
from .._rows.memory import MemoryRows
from .._utils import CHUNK_VALUES
from .data import TrainingData

_N_KRYLOV_STEPS = 8
"""The number of Krylov steps. Each is a pass over X, and adds a direction per class."""
_ROUNDING_ERRORS = 100
"""The relative standard deviation, in epsilons, below which a direction is ignored."""
_READ_COST, _EIGH_COST, _NEGLIGIBLE_COST = 200, 10, 2e9
"""Costs in multiplications: of reading one value of X, of an eigendecomposition of
order n divided by n³, and the extra cost that is always accepted for an exact result.
"""


class Spectrum:
    """The eigendecomposition of ZᵀZ, and ZᵀY in its basis.

    Z holds the centred rows with scaled columns, and Y the indicators of the classes
    that have rows. Each row is multiplied by the square root of its fraction of the
    total weight. With fewer rows than features, ZZᵀ is decomposed instead. If either
    would cost more than a few passes over X, ZᵀZ is projected on the block Krylov space
    of ZᵀY (Golub and Underwood, 1977), which is the same for every shrinkage.
    """

    def __init__(self, data: TrainingData, scales: ndarray) -> None:
        self.data, self._scales = data, scales[:, None]
        rows, stats = data.rows, data.stats
        self._is_by_rows = _is_wide(rows) and is_exact(data)
        with data.computing():
            totals, sums = class_sums(rows, len(data.classes), stats.center)
            self.is_present = totals > 0
            self.priors = totals[self.is_present] / stats.total_weight
            sums = sums[:, self.is_present] * self._scales / stats.total_weight
            if self._is_by_rows:
                self._decompose_kernel()
            else:
                self._decompose_gram(sums)
        order = rows.n_rows if _is_wide(rows) else rows.n_features
        self.mean_eigenvalue = data.column_variances() @ np.square(scales) / order
        # Where X varies by rounding error alone, any correlation with Y is noise.
        noise = (_ROUNDING_ERRORS * np.finfo(rows.dtype).eps) ** 2
        self._targets[self.values < noise * self.mean_eigenvalue] = 0

    def ridge(self, shift: float) -> ndarray:
        """Return (ZᵀZ + shift · I)⁻¹ ZᵀY, in the basis of the eigenvectors."""
        return self._targets / (self.values + shift)[:, None]

    def to_coef(self, in_basis: ndarray, at_center: ndarray) -> ndarray:
        """Return the coef for weights in the eigenbasis and scores at the mean of X."""
        with self.data.computing():
            W = self._vectors @ in_basis
            if self._is_by_rows:
                W = np.vstack([Z.T @ W for Z in self._scaled_columns()])
            W *= self._scales
            return np.vstack([W, at_center - self.data.stats.center @ W])

    def _decompose_gram(self, sums: ndarray) -> None:
        if is_exact(self.data):
            self.values, self._vectors = np.linalg.eigh(self._gram_product(None))
        else:
            basis, projected = self._krylov_projection(sums)
            self.values, vectors = np.linalg.eigh(projected)
            self._vectors = basis @ vectors
        self._targets = self.moments = self._vectors.T @ sums

    def _krylov_projection(self, block: ndarray) -> tuple[ndarray, ndarray]:
        """Return an orthonormal basis Q of the block's Krylov space, and QᵀZᵀZQ."""
        basis = products = np.empty((len(block), 0))
        for _ in range(_N_KRYLOV_STEPS):
            block = orth(block)
            block -= basis @ (basis.T @ block)
            # Drop the directions in which only rounding error remains.
            directions, lengths, _ = np.linalg.svd(block, full_matrices=False)
            directions = directions[:, lengths > np.finfo(np.float32).eps]
            if not directions.size:
                break
            block = self._gram_product(directions)
            basis = np.hstack([basis, directions])
            products = np.hstack([products, block])
        return basis, basis.T @ products

    def _gram_product(self, vectors: ndarray | None) -> ndarray:
        """Compute ZᵀZ times some vectors, or ZᵀZ itself."""
        rows, stats = self.data.rows, self.data.stats
        sketch = None if vectors is None else self._scales * vectors
        product = gram_matrix(rows, stats, rows.n_rows, sketch)
        product *= self._scales / stats.total_weight
        return product * self._scales.T if vectors is None else product

    def _decompose_kernel(self) -> None:
        block = self.data.block
        kernel = sum(Z @ Z.T for Z in self._scaled_columns())
        self.values, self._vectors = np.linalg.eigh(kernel)
        Y = block.labels[block.index, None] == np.flatnonzero(self.is_present)
        self._targets = self._vectors.T @ ((Y - self.priors) * self._roots)
        self.moments = self.values[:, None] * self._targets

    def _scaled_columns(self) -> Iterator[ndarray]:
        X, index, center = (
            self.data.block.X,
            self.data.block.index,
            self.data.stats.center,
        )
        size, roots = CHUNK_VALUES // len(index), self._roots
        for start in range(0, len(center), size):
            part = slice(start, start + size)
            Z = np.subtract(X[index, part], center[part], dtype=np.float64)
            Z *= self._scales[part].T
            Z *= roots
            yield Z

    @property
    def _roots(self) -> ndarray:
        weights = self.data.block.sample_weight[self.data.block.index, None]
        return np.sqrt(weights / self.data.total_weight)


def is_exact(data: TrainingData) -> bool:
    """Return whether the full decomposition costs little more than a projected one."""
    rows = data.rows
    size = rows.n_rows * rows.n_features
    order = rows.n_rows if _is_wide(rows) else rows.n_features
    projected = _N_KRYLOV_STEPS * size * (_READ_COST + 4 * len(data.classes))
    return size * order + _EIGH_COST * order**3 <= projected + _NEGLIGIBLE_COST


def _is_wide(rows: Rows) -> bool:
    is_array = isinstance(rows, MemoryRows) and not rows.is_sparse
    return is_array and rows.n_rows < rows.n_features
