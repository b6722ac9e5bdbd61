"""Linear classifiers that need no iterations: least squares, LDA and naive Bayes.

Each gives a coef of shape (n_features + 1, n_scores). Its scores are no log odds until
they have been divided by a temperature.
"""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from .._problem.linalg import reciprocal
from .._problem.statistics import class_sums, gram_matrix
from .._rows.base import Block, Rows
from .._rows.memory import MemoryRows
from .._utils import CHUNK_VALUES
from .._utils.scores import least_precision
from .data import TrainingData

_MAX_ORDER = 3000
"""The eigenvectors of a larger matrix take longer than the iterative fits."""
_MAX_SPREAD = 2.0
"""Columns whose deviations are within this factor of the median keep their units. To
standardise them all would add noise where rows are few."""
_ABSENT = 30.0
"""How far the score of a class without rows lies below the mean of the others."""


class Discriminants:
    """Least squares and LDA at any shrinkage α, from one eigendecomposition.

    Let Z hold the centred rows in comparable units and Y the classes' indicators, each
    row times the root of its share of the weight. With λ = α times the mean eigenvalue,
    ridge regression has W = (ZᵀZ + λI)⁻¹ ZᵀY. LDA has the within-class covariance in
    place of ZᵀZ, and by Woodbury's identity the weights W (YᵀY - YᵀZW)⁻¹. This is the
    linear case of Friedman (1989), Regularized discriminant analysis. With fewer rows
    than features, ZZᵀ is decomposed instead.
    """

    def __init__(self, data: TrainingData) -> None:
        self._data, rows, stats = data, data.rows, data.stats
        self._scales = _comparable_scales(data)[:, None]
        with data.computing():
            totals, sums = class_sums(rows, len(data.classes), stats.center)
            self._is_present = totals > 0
            self._priors = totals[self._is_present] / stats.total_weight
            if _is_wide(rows):
                self._decompose_kernel()
            else:
                self._decompose_gram(sums[:, self._is_present])
        self._unit = self._values.mean() or 1.0

    @staticmethod
    def are_affordable(data: TrainingData) -> bool:
        rows = data.rows
        return (rows.n_rows if _is_wide(rows) else rows.n_features) <= _MAX_ORDER

    def least_squares(self, shrinkage: float) -> ndarray:
        """Regress the indicators of the classes on X, as `RidgeClassifier` does."""
        return self._coef(self._ridge(shrinkage), self._priors)

    def lda(self, shrinkage: float) -> ndarray:
        """Fit Gaussian classes that share one covariance matrix.

        The scores of classes that are far apart are scaled down. Where rows are about
        as many as features, those of a fold could otherwise dwarf those of the refit.
        """
        W = self._ridge(shrinkage)
        between = self._moments.T @ W
        mixing = np.linalg.inv(np.diag(self._priors) - between)
        lengths = np.diag(between @ mixing) / self._priors
        size = max(1.0, self._priors @ lengths)
        return self._coef(
            W @ mixing / size, (np.log(self._priors) - lengths / 2) / size
        )

    def _decompose_gram(self, sums: ndarray) -> None:
        rows, stats = self._data.rows, self._data.stats
        gram = gram_matrix(rows, stats, n_sampled=rows.n_rows)
        gram *= self._scales / stats.total_weight
        gram *= self._scales.T
        self._values, self._vectors = np.linalg.eigh(gram)
        self._targets = self._vectors.T @ (sums * self._scales / stats.total_weight)
        self._moments = self._targets

    def _decompose_kernel(self) -> None:
        block = self._block
        kernel = sum(Z @ Z.T for Z in self._scaled_columns())
        self._values, self._vectors = np.linalg.eigh(kernel)
        Y = block.labels[block.index, None] == np.flatnonzero(self._is_present)
        self._targets = self._vectors.T @ (Y * self._roots)
        self._moments = self._values[:, None] * self._targets

    def _ridge(self, shrinkage: float) -> ndarray:
        """Give the W of ridge regression, in the basis of the eigenvectors."""
        return self._targets / (self._values + shrinkage * self._unit)[:, None]

    def _coef(self, in_basis: ndarray, at_center: ndarray) -> ndarray:
        with self._data.computing():
            W = self._vectors @ in_basis
            if _is_wide(self._data.rows):
                W = np.vstack([Z.T @ W for Z in self._scaled_columns()])
            W *= self._scales
            intercept = at_center - self._data.stats.center @ W
        return _as_coef(self._data, np.vstack([W, intercept]), self._is_present)

    def _scaled_columns(self) -> Iterator[ndarray]:
        X, index, center = self._block.X, self._block.index, self._data.stats.center
        size, roots = CHUNK_VALUES // len(index), self._roots
        for start in range(0, len(center), size):
            part = slice(start, start + size)
            Z = np.subtract(X[index, part], center[part], dtype=np.float64)
            Z *= self._scales[part].T
            Z *= roots
            yield Z

    @property
    def _block(self) -> Block:
        assert isinstance(self._data.rows, MemoryRows)
        return self._data.rows.block

    @property
    def _roots(self) -> ndarray:
        weights = self._block.sample_weight[self._block.index, None]
        return np.sqrt(weights / self._data.total_weight)


class ComplementNaiveBayes:
    """Scores a class by how unlike a sparse row is to the other classes' rows.

    The source is Rennie, Shih, Teevan and Karger (2003), Tackling the poor assumptions
    of naive Bayes text classifiers. A class's count of a word is the absolute sum of
    its column, in units of a typical row's weight.
    """

    def __init__(self, data: TrainingData) -> None:
        self._data, origin = data, np.zeros(data.rows.n_features)
        with data.computing():
            totals, sums = class_sums(data.rows, len(data.classes), origin)
        self._is_present = totals > 0
        counts = abs(sums[:, self._is_present]) * (data.rows.n_rows / totals.sum())
        self._is_seen = counts.any(1)
        counts = counts[self._is_seen]
        self._complements = counts.sum(1, keepdims=True) - counts

    def coef(self, smoothing: float) -> ndarray:
        """Give the model in which `smoothing` is added to every count."""
        counts = self._complements + smoothing
        coef = np.zeros((len(self._is_seen) + 1, counts.shape[1]))
        coef[:-1][self._is_seen] = -np.log(counts / counts.sum(0))
        return _as_coef(self._data, coef, self._is_present)


def _comparable_scales(data: TrainingData) -> ndarray:
    """Give scales that bring the columns' deviations near 1, or 0 if there is none."""
    deviations = np.sqrt(data.column_variances())
    ratios = deviations / np.median(
        deviations[deviations > 0] if deviations.any() else 1
    )
    return ratios.clip(1 / _MAX_SPREAD, _MAX_SPREAD) * reciprocal(deviations)


def _is_wide(rows: Rows) -> bool:
    is_array = isinstance(rows, MemoryRows) and not rows.is_sparse
    return is_array and rows.n_rows < rows.n_features


def _as_coef(data: TrainingData, of_present: ndarray, is_present: ndarray) -> ndarray:
    """Complete the scores of the classes that have rows, in a model's layout."""
    coef = np.zeros((len(of_present), len(is_present)))
    coef[:, is_present] = of_present - of_present.mean(1, keepdims=True)
    coef[-1, ~is_present] = -_ABSENT
    coef = np.diff(coef) if data.n_scores == 1 else coef
    return coef.astype(least_precision(np.zeros(0, data.dtype), coef[-1]))
