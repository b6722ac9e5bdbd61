"""The test rows of all folds as one sample, and how well a model predicts them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray
from scipy.special import softmax

from .._validation.y import check_sample_weight, class_factors, encode_labels
from .calibration import LEAST_PROBABILITY, fit_temperature
from .inputs import Inputs, Split

if TYPE_CHECKING:
    from .._fit import TrainingData

_MAX_SCORES, _MIN_ROWS = 2**20, 10_000
"""A few weights need no more to be fitted. Rare classes keep their rows longest."""


class OutOfFold:
    """Pools the test rows that have weight, and whose class their fold was taught.

    Their `weights` add up to their effective number. So neither the units of the
    sample weights nor a second test of the same row adds any confidence.
    """

    def __init__(
        self,
        inputs: Inputs,
        splits: Sequence[Split],
        data: "TrainingData",
        class_weight: Any,
    ) -> None:
        labels, totals = encode_labels(inputs.y, inputs.classes), inputs.class_totals()
        factors = class_factors(class_weight, inputs.classes, totals)
        weights = check_sample_weight(inputs.sample_weight, len(labels))
        weights *= factors[labels]
        if not any(weights[split.test].any() for split in splits):
            raise ValueError("Every test row of every fold has a weight of zero.")
        priors = totals * factors / (totals @ factors)
        self.null_brier_score, logs = 1 - priors @ priors, np.ma.log(priors)
        self.log_priors = (logs - logs.mean()).filled(0)

        n_tests = np.zeros(len(totals))
        for split in splits:
            np.add.at(n_tests, labels[split.test], weights[split.test] > 0)
        chances = _sampling_rates(n_tests, max(_MIN_ROWS, _MAX_SCORES / len(totals)))
        generator, self._positions, parts = np.random.default_rng(0), [], []
        for split in splits:
            rates = (chances * (inputs.class_totals(split.train) > 0))[
                labels[split.test]
            ]
            is_drawn = generator.random(len(rates)) < rates
            self._positions.append(np.flatnonzero(is_drawn & (weights[split.test] > 0)))
            parts.append(split.test[self._positions[-1]])
        rows = np.concatenate(parts)
        weights /= chances[labels]
        self.labels, self.weights = labels[rows], weights[rows]
        self.is_informative = len(np.unique(self.labels)) > 1
        if len(rows):
            size = data.subset(
                np.unique(rows), weights, canonical=True
            ).effective_size()
            self.weights *= size / self.weights.sum()

    def pooled(self, by_fold: Iterable[ndarray]) -> ndarray:
        """Gather the folds' linear scores, with a row for each class."""
        g = np.vstack([g[at] for g, at in zip(by_fold, self._positions, strict=True)])
        g = np.hstack([np.zeros_like(g), g]) if g.shape[1] == 1 else g
        return np.array(g.T, np.float64, order="C")

    def calibrated(self, scores: ndarray) -> "Predictions":
        """Divide pooled scores by the temperature that makes them log odds."""
        temperature = 1.0
        if self.is_informative:
            temperature = fit_temperature(scores, self.labels, self.weights)
        return Predictions(scores / temperature, temperature, self.labels, self.weights)


@dataclass(frozen=True)
class Predictions:
    """A model's out-of-fold log odds, with the metrics that it is judged by.

    scikit-learn's own would take as long as the fits on a small table.
    """

    log_odds: ndarray
    """Of shape (n_classes, n_rows)."""
    temperature: float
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
        """The mean over the classes of the one-vs-rest area under the ROC curve."""
        chances, classes = softmax(self.log_odds, 0), np.unique(self.labels)
        return float(
            np.mean([_auc(chances[k], self.labels == k, self.weights) for k in classes])
        )

    def is_more_accurate(self, other: "Predictions") -> bool:
        """Say whether it leads in accuracy by more than a paired standard error."""
        gains = self._is_right - other._is_right.astype(float)
        lead = self._mean(gains)
        return lead > np.sqrt(self._mean(np.square(gains - lead)) / self.weights.sum())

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


def _sampling_rates(counts: ndarray, room: float) -> ndarray:
    """Give the share of each class to keep, if the largest are cut to fit in `room`."""
    ordered = np.sort(counts)
    n_larger = np.arange(len(counts), 0, -1)
    cap = ((room - ordered.cumsum() + ordered) / n_larger).max()
    return np.minimum(1, cap / np.maximum(counts, 1))


def _auc(scores: ndarray, is_positive: ndarray, weights: ndarray) -> float:
    order = np.flatnonzero(~is_positive)[np.argsort(scores[~is_positive])]
    below = np.append(0, weights[order].cumsum())
    ends = [
        scores[order].searchsorted(scores[is_positive], side)
        for side in ("left", "right")
    ]
    return np.average(below[ends].mean(0), weights=weights[is_positive]) / below[-1]
