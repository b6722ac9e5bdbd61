"""Linear classifiers that need no iterations: least squares, LDA and naive Bayes.

Each returns a coef of shape (n_features + 1, n_scores). The scores must be divided by a
temperature before they can be read as log odds.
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
"""The factor from the median standard deviation within which columns keep their
relative scales. Standardising all columns would add noise when there are few rows."""
_ABSENT = 30.0
"""How far the score of a class without rows lies below the mean of the others."""


class Discriminants:
    """Least squares and LDA at any shrinkage α, from one `Spectrum`.

    With Z and Y as in `Spectrum`, and λ = α times the mean eigenvalue, ridge regression
    has W = (ZᵀZ + λI)⁻¹ ZᵀY. LDA uses the within-class covariance instead of ZᵀZ, so by
    Woodbury's identity its weights are W (YᵀY - YᵀZW)⁻¹. This is the linear case of
    Friedman (1989), Regularized discriminant analysis.
    """

    def __init__(self, data: TrainingData) -> None:
        self._spectrum = Spectrum(data, _comparable_scales(data))

    def least_squares(self, shrinkage: float) -> ndarray:
        """Regress the indicators of the classes on X, as `RidgeClassifier` does."""
        return self._coef(self._ridge(shrinkage), self._spectrum.priors)

    def lda(self, shrinkage: float) -> ndarray:
        """Fit Gaussian classes that share one covariance matrix.

        The scores are scaled down if the classes are far apart. With about as many rows
        as features, a fold's scores could otherwise be far larger than the refit's.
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
        # The targets are 2 Y - 1. With two classes, only the second column is kept.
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
    """Scores each class by how poorly a sparse row matches all the other classes.

    See Rennie, Shih, Teevan and Karger (2003), Tackling the poor assumptions of naive
    Bayes text classifiers. A word's count in a class is the absolute value of its
    column's weighted sum, with the sample weights scaled to a mean of 1.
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
        """Return the coef of the model in which `smoothing` is added to every count."""
        counts = self._complements + smoothing
        coef = np.zeros((len(self._is_seen) + 1, counts.shape[1]))
        coef[:-1][self._is_seen] = -np.log(counts / counts.sum(0))
        return _as_coef(self._data, coef, self._is_present)


def _comparable_scales(data: TrainingData) -> ndarray:
    """Return scales that bring the standard deviations near 1, or 0 if constant."""
    deviations = np.sqrt(data.column_variances())
    ratios = deviations / np.median(
        deviations[deviations > 0] if deviations.any() else 1
    )
    return ratios.clip(1 / _MAX_SPREAD, _MAX_SPREAD) * reciprocal(deviations)


def _as_coef(data: TrainingData, of_present: ndarray, is_present: ndarray) -> ndarray:
    """Expand the coef of the classes that have rows to a coef for all classes."""
    coef = np.zeros((len(of_present), len(is_present)))
    coef[:, is_present] = of_present - of_present.mean(1, keepdims=True)
    coef[-1, ~is_present] = -_ABSENT
    coef = np.diff(coef) if data.n_scores == 1 else coef
    return coef.astype(least_precision(np.zeros(0, data.dtype), coef[-1]))
