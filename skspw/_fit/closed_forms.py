"""Linear classifiers that need no iterations: least squares, LDA and naive Bayes.

Each gives a coef of shape (n_features + 1, n_scores). Its scores are no log odds until
they have been divided by a temperature.
"""

import numpy as np
from numpy import ndarray

from .._problem.linalg import reciprocal
from .._problem.statistics import class_sums
from .._utils.scores import least_precision
from .data import TrainingData
from .loop import FitResult
from .spectrum import Spectrum

_MAX_SPREAD = 2.0
"""Columns whose deviations are within this factor of the median keep their units. To
standardise them all would add noise where rows are few."""
_ABSENT = 30.0
"""How far the score of a class without rows lies below the mean of the others."""


class Discriminants:
    """Least squares and LDA at any shrinkage α, from one `Spectrum`.

    With λ = α times the mean eigenvalue, ridge regression has W = (ZᵀZ + λI)⁻¹ ZᵀY. LDA
    has the within-class covariance in place of ZᵀZ, and by Woodbury's identity the
    weights W (YᵀY - YᵀZW)⁻¹. This is the linear case of Friedman (1989), Regularized
    discriminant analysis.
    """

    def __init__(self, data: TrainingData) -> None:
        self._spectrum = Spectrum(data, _comparable_scales(data))

    def least_squares(self, shrinkage: float) -> ndarray:
        """Regress the indicators of the classes on X, as `RidgeClassifier` does."""
        return self._coef(self._ridge(shrinkage), self._spectrum.priors)

    def lda(self, shrinkage: float) -> ndarray:
        """Fit Gaussian classes that share one covariance matrix.

        The scores of classes that are far apart are scaled down. Where rows are about
        as many as features, those of a fold could otherwise dwarf those of the refit.
        """
        W, priors = self._ridge(shrinkage), self._spectrum.priors
        between = self._spectrum.moments.T @ W
        mixing = np.linalg.inv(np.diag(priors) - between)
        lengths = np.diag(between @ mixing) / priors
        size = max(1.0, priors @ lengths)
        return self._coef(W @ mixing / size, (np.log(priors) - lengths / 2) / size)

    def _ridge(self, shrinkage: float) -> ndarray:
        return self._spectrum.ridge(shrinkage * (self._spectrum.mean_eigenvalue or 1.0))

    def _coef(self, in_basis: ndarray, at_center: ndarray) -> ndarray:
        spectrum = self._spectrum
        coef = spectrum.to_coef(in_basis, at_center)
        return _as_coef(spectrum.data, coef, spectrum.is_present)


class SquaredLossPath:
    """The minimum of the loss "ova_squared" with an intercept, at any L2 decay."""

    def __init__(self, data: TrainingData) -> None:
        self._spectrum = Spectrum(data, 1.0 * (data.stats.scatter > 0))

    def fit(self, weight_decay: float) -> FitResult | None:
        """Return the fit, or None if rounding error would outweigh the decay."""
        spectrum, data = self._spectrum, self._spectrum.data
        shift = weight_decay / (2 * data.total_weight)
        if shift <= 1000 * data.least_relative_decay * spectrum.values[-1]:
            return None
        # The targets are 2 Y - 1, and two classes have only the second's.
        in_basis, priors = spectrum.ridge(shift), spectrum.priors
        coef = np.zeros((data.rows.n_features + 1, len(data.classes)))
        coef[:, spectrum.is_present] = 2 * spectrum.to_coef(in_basis, priors)
        coef[-1] -= 1
        coef = coef[:, -data.n_scores :]
        minimum = priors @ (1 - priors) - np.vdot(spectrum.moments, in_basis)
        return FitResult(
            coef.astype(least_precision(np.zeros(0, data.dtype), coef[-1])),
            weight_decay=weight_decay,
            objective=4
            * data.total_weight
            * minimum
            * data.n_scores
            / len(data.classes),
            penalty=weight_decay / 2 * float(np.square(coef[:-1]).sum()),
        )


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


def _as_coef(data: TrainingData, of_present: ndarray, is_present: ndarray) -> ndarray:
    """Complete the scores of the classes that have rows, in a model's layout."""
    coef = np.zeros((len(of_present), len(is_present)))
    coef[:, is_present] = of_present - of_present.mean(1, keepdims=True)
    coef[-1, ~is_present] = -_ABSENT
    coef = np.diff(coef) if data.n_scores == 1 else coef
    return coef.astype(least_precision(np.zeros(0, data.dtype), coef[-1]))
