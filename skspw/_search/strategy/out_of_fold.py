"""The test rows of all folds as one sample, and how well a model predicts them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.special import softmax

from ..._fit import TrainingData
from ..._validation.y import check_sample_weight, class_factors, encode_labels
from ..inputs import Inputs, Split
from .calibration import (
    LEAST_PROBABILITY,
    OF_LOG_ODDS,
    OF_OTHER_SCORES,
    Calibration,
    fit_scale,
)

if TYPE_CHECKING:
    from .members import Member

_MAX_SCORES, _MIN_ROWS = 2**20, 10_000
"""Limits on the pooled sample: it is subsampled to about `_MAX_SCORES` scores, but not
below `_MIN_ROWS` rows. That is enough to fit a few weights. The largest classes are
subsampled first."""
_TINY = 20
"""The sample size at which the evidence is discounted by half. A test row is missing
from its fold's training rows, which in a tiny sample biases the model against it."""
_FAR = 10
"""The multiple of the typical value beyond which a score or a weight is an outlier."""
_MAX_MEAN = 3
"""The largest spread of the classes' mean scores, in standard deviations of the scores.
Any excess is subtracted before the scores are scaled."""


class OutOfFold:
    """Pools the test rows that have weight and whose class their fold was trained on.

    Their `weights` sum to the effective number of independent rows. The confidence is
    therefore not inflated by the units of the sample weights, by testing a row twice,
    or by many rows of one group that share a label.
    """

    def __init__(
        self,
        inputs: Inputs,
        splits: Sequence[Split],
        data: TrainingData,
        class_weight: Any,
    ) -> None:
        labels = encode_labels(inputs.y, inputs.classes)
        weights = check_sample_weight(inputs.sample_weight, len(labels))
        weights = _truncated(weights, labels)
        totals = np.bincount(labels, weights)
        weights *= class_factors(class_weight, inputs.classes, totals)[labels]
        if not any(weights[split.test].any() for split in splits):
            raise ValueError("Every test row of every fold has a weight of zero.")
        priors = np.bincount(labels, weights, len(totals)) / weights.sum()
        self.null_brier_score, logs = 1 - priors @ priors, np.ma.log(priors)
        self.log_priors = (logs - logs.mean()).filled(0)

        n_tests = np.zeros(len(totals))
        for split in splits:
            np.add.at(n_tests, labels[split.test], weights[split.test] > 0)
        chances = _sampling_rates(n_tests, max(_MIN_ROWS, _MAX_SCORES / len(totals)))
        generator, self._positions, parts = np.random.default_rng(0), [], []
        taught = [inputs.class_totals(split.train) > 0 for split in splits]
        for split, is_taught in zip(splits, taught, strict=True):
            rates = (chances * is_taught)[labels[split.test]]
            is_drawn = generator.random(len(rates)) < rates
            self._positions.append(np.flatnonzero(is_drawn & (weights[split.test] > 0)))
            parts.append(split.test[self._positions[-1]])
        # The score of a class that a fold lacks is arbitrary.
        always = np.all(taught, axis=0)
        self._known = always if always.sum() > 1 else np.ones_like(always)

        rows = np.concatenate(parts)
        weights /= chances[labels]
        self.labels, self.weights = labels[rows], weights[rows]
        self.class_weight = class_weight
        self.is_informative = len(np.unique(self.labels)) > 1
        self.n_rows = 0.0
        """The effective number of rows, if there is no dependence within groups."""
        if self.is_informative:
            # A few repeats of a row count as a sample weight, and many as separate
            # rows.
            merged, apart = (
                data.subset(np.unique(rows), weights, canonical=merges).effective_size()
                for merges in (True, False)
            )
            size = max(merged, apart / _FAR)
            self.n_rows = _discounted(size)
            clusters = [np.repeat(np.arange(len(parts)), list(map(len, parts)))]
            if (groups := inputs.metadata.split.get("groups")) is not None:
                keys, numbers = np.ravel(groups)[rows].tolist(), dict[Any, int]()
                clusters.append(
                    np.array([numbers.setdefault(k, len(numbers)) for k in keys])
                )
            size = min(size, *map(self._size_by, clusters))
            self.weights *= _discounted(size) / self.weights.sum()

    def calibrated(self, by_fold: Iterable[ndarray], member: "Member") -> "Predictions":
        """Pool a member's linear scores from the folds, and turn them into log odds."""
        g = np.vstack([g[at] for g, at in zip(by_fold, self._positions, strict=True)])
        g = np.hstack([np.zeros_like(g), g]) if g.shape[1] == 1 else g
        scores = np.array(g.T, np.float64, order="C")
        scores -= scores[self._known].mean(0)
        if member.has_log_odds or not self.is_informative:
            return self.predictions(scores, 1.0)

        means, deviations = self.deviations(scores)
        # Scores that vary by rounding alone must not be scaled up.
        spread = max(float(np.linalg.norm(deviations)), 1e-6 * means.std())
        guess = np.log1p(len(scores)) / spread if spread else 1.0
        direction = np.array([-1.0, 1.0]) if len(scores) == 2 else self.log_priors
        # An offset would undo a member's class weights if they differ from the blend's.
        weighs_alike = member.classifier.class_weight == self.class_weight
        may_shift = member.classifier.fit_intercept and weighs_alike
        direction = may_shift * direction / (direction.std() or 1.0)
        excess = may_shift * means * max(0, 1 - _MAX_MEAN * spread / (means.std() or 1))
        shifted = guess * (scores - excess[:, None])
        a, c = fit_scale(shifted, direction, self.labels, self.weights, OF_OTHER_SCORES)
        return self._predictions(scores, a * guess, c * direction - a * guess * excess)

    def predictions(self, scores: ndarray, guess: float | None) -> "Predictions":
        """Fit a temperature to scores for which `guess * scores` is about the log odds.

        If `guess` is None, the scores are left unscaled.
        """
        zeros, scale = np.zeros(len(scores)), 1.0
        if guess is not None and self.is_informative:
            rows = self.labels, self.weights
            scale = guess * fit_scale(guess * scores, zeros, *rows, OF_LOG_ODDS)[0]
        return self._predictions(scores, scale, zeros)

    def deviations(self, scores: ndarray) -> tuple[ndarray, ndarray]:
        """Return each class's mean score, and deviations whose norm is their spread."""
        sizes = abs(scores[self._known]).max(0)
        order = np.argsort(sizes)
        totals = self.weights[order].cumsum()
        # Just under a half, so that rounding error does not decide an even split.
        limit = _FAR * sizes[order[totals.searchsorted(0.499999 * totals[-1])]] or 1.0
        scores, fractions = (
            scores * (limit / np.maximum(sizes, limit)),
            self.weights / totals[-1],
        )
        means = scores @ fractions * self._known
        deviations = (scores - means[:, None])[self._known]
        return means, (deviations * np.sqrt(fractions / len(deviations))).ravel()

    @staticmethod
    def per_score(offsets: ndarray) -> ndarray:
        """Convert offsets per class to offsets per score (one for two classes)."""
        return np.diff(offsets) if len(offsets) == 2 else offsets

    def _predictions(
        self, scores: ndarray, scale: float, offsets: ndarray
    ) -> "Predictions":
        calibration = Calibration(float(scale), self.per_score(offsets))
        log_odds = scale * scores + offsets[:, None]
        return Predictions(log_odds, calibration, self.labels, self.weights)

    def _size_by(self, clusters: ndarray) -> float:
        """Return the effective number of independent rows, given their `clusters`.

        That many would estimate the class frequencies equally well. This is the design
        effect of Kish (1965), with a cluster-robust variance.
        """
        fractions = self.weights / self.weights.sum()
        table = sparse.csr_array((fractions, (clusters, self.labels)))
        priors, sizes = table.sum(0), table.sum(1)
        # The squared norm of (the table minus the outer product of its marginals).
        variance = table.data @ table.data - 2 * sizes @ table @ priors
        variance += (sizes @ sizes) * (priors @ priors)
        return (1 - priors @ priors) / variance if variance > 0 else np.inf


@dataclass(frozen=True)
class Predictions:
    """A model's out-of-fold log odds, with the metrics that it is judged by.

    On a small table, scikit-learn's metrics would take as long as the fits.
    """

    log_odds: ndarray
    """Of shape (n_classes, n_rows)."""
    calibration: Calibration
    """The calibration that turned the linear scores into `log_odds`."""
    labels: ndarray
    weights: ndarray

    @cached_property
    def brier_score(self) -> float:
        errors = softmax(self.log_odds, 0)
        errors[self._own] -= 1
        return self._mean(np.einsum("ij,ij->j", errors, errors))

    @cached_property
    def log_loss(self) -> float:
        chances = softmax(self.log_odds, 0)[self._own]
        return self._mean(-np.log(chances + LEAST_PROBABILITY))

    @cached_property
    def macro_f1(self) -> float:
        size, weights = len(self.log_odds), self.weights
        hits = np.bincount(self.labels, weights * self._is_right, size)
        true, guessed = (
            np.bincount(y, weights, size) for y in (self.labels, self._guesses)
        )
        return float(np.mean(2 * hits[true > 0] / (true + guessed)[true > 0]))

    @cached_property
    def auc(self) -> float:
        return mean_auc(softmax(self.log_odds, 0), self.labels, self.weights)

    def is_more_accurate(self, other: "Predictions") -> bool:
        """Return whether its accuracy is higher by over one paired standard error."""
        gains = self._is_right - other._is_right.astype(float)
        margin = self._mean(gains)
        return margin > np.sqrt(
            self._mean(np.square(gains - margin)) / self.weights.sum()
        )

    @cached_property
    def _guesses(self) -> ndarray:
        return self.log_odds.argmax(0)

    @property
    def _is_right(self) -> ndarray:
        return self._guesses == self.labels

    @property
    def _own(self) -> tuple[ndarray, ndarray]:
        return self.labels, np.arange(len(self.labels))

    def _mean(self, values: ndarray) -> float:
        return (
            float(self.weights @ values / self.weights.sum()) if len(values) else np.nan
        )


def _discounted(size: float) -> float:
    return size**2 / (size + _TINY)


def _truncated(weights: ndarray, labels: ndarray) -> ndarray:
    """Cap the weights, so that no row outvotes its whole class (Ionides, 2008)."""
    has_weight = weights > 0
    logs = np.bincount(labels, np.log(np.where(has_weight, weights, 1)))
    typical = np.exp(logs / np.maximum(np.bincount(labels, has_weight), 1))
    return np.minimum(weights, typical[labels] * max(_FAR, has_weight.sum() ** 0.5))


def _sampling_rates(counts: ndarray, room: float) -> ndarray:
    """Return the fraction of each class to keep, capping the largest to fit `room`."""
    ordered = np.sort(counts)
    n_larger = np.arange(len(counts), 0, -1)
    cap = ((room - ordered.cumsum() + ordered) / n_larger).max()
    return np.minimum(1, cap / np.maximum(counts, 1))


def mean_auc(scores: ndarray, labels: ndarray, weights: ndarray) -> float:
    """Average the one-vs-rest area under the ROC curve over the classes with weight."""
    classes = np.unique(labels[weights > 0])
    return float(np.mean([_auc(scores[k], labels == k, weights) for k in classes]))


def _auc(scores: ndarray, is_positive: ndarray, weights: ndarray) -> float:
    order = np.flatnonzero(~is_positive)[np.argsort(scores[~is_positive])]
    below = np.append(0, weights[order].cumsum())
    ends = [
        scores[order].searchsorted(scores[is_positive], side)
        for side in ("left", "right")
    ]
    return np.average(below[ends].mean(0), weights=weights[is_positive]) / below[-1]
