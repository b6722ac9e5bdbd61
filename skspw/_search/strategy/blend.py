"""Choose the model of a `BlendSearch`: one member, or a weighted sum of them."""

import operator
from collections.abc import Callable, Collection, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .calibration import BlendPrior, Calibration, fit_stacking
from .folds import Fold
from .members import Member
from .out_of_fold import OutOfFold, Predictions
from .trials import Trial, best_index

_PRIOR_ROWS = 10
"""The number of independent rows that the preference for the reference is worth."""
_LOG_LOSS_LIMIT = 1.1
"""As a multiple of logistic regression's."""
_AUC_LIMIT = _F1_LIMIT = 0.01
"""How far these may fall short of logistic regression's."""


class Term(NamedTuple):
    """A member at the decay of a trial, and the weight of its log odds."""

    member: Member
    trial: Trial
    weight: float = 1.0


class Blend(NamedTuple):
    """A sum of members' log odds, and of `offsets` for the intercept."""

    terms: Sequence[Term]
    offsets: Any = 0.0

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each member that has any, by name."""
        weights: dict[str, float] = {}
        for member, _, weight in self.terms:
            weights[member.name] = weights.get(member.name, 0.0) + weight
        return weights

    def function(self, fold: Fold) -> Any:
        """Add up the functions that the members have fitted on a fold."""
        parts: list[Any] = []
        for member, trial, weight in self.terms:
            scale, offsets = trial.calibration
            offsets = weight * offsets + (0.0 if parts else self.offsets)
            coef = member.solution(fold, trial.weight_decay).coef
            calibration = Calibration(weight * scale, offsets)
            parts.append(member.features(fold).function(coef, calibration))
        return reduce(operator.add, parts)


def reference_of(members: Sequence[Member]) -> Member:
    """Return the first logistic regression, or without one the best by log-loss."""
    logistic = (member for member in members if member.has_log_odds)
    return next(logistic, None) or min(members, key=lambda m: m.predictions.log_loss)


def best_member(members: Sequence[Member], by_score: bool) -> Term:
    """Choose one member, `by_score` alone or else as `_safest_accurate` does."""
    if by_score:
        terms = [Term(each, t) for each in members for t in each.trials.values()]
        return terms[best_index([term.trial for term in terms])]
    ranked = sorted(members, key=lambda member: member.best.loss)
    reference = reference_of(members)
    at = _safest_accurate([each.predictions for each in ranked], reference.predictions)
    member = reference if at is None else ranked[at]
    return Term(member, member.best)


def best_blend(
    members: Sequence[Member],
    out_of_fold: OutOfFold,
    robustnesses: Sequence[float],
    score: Callable[[Blend], Sequence[float | None]] | None,
) -> Blend:
    """Choose among blends of several robustnesses, or fall back on one member.

    `score` gives a blend's score on each fold, if the user has named one.
    """
    blends, predictions = zip(*stack(members, out_of_fold, robustnesses), strict=True)
    if score is None:
        reference = reference_of(members)
        at = _safest_accurate(predictions, reference.predictions)
        if at is None:
            return Blend([Term(reference, reference.best)])
        if at + 1 == len(blends) or not predictions[at + 1].is_more_accurate(
            predictions[at]
        ):
            return blends[at]
        # The next is more accurate but unsafe. Half way may keep most of its gain.
        half_way = [float(np.mean(robustnesses[at : at + 2]))]
        [(blend, between)] = stack(members, out_of_fold, half_way)
        gains = _safest_accurate([predictions[at], between], reference.predictions)
        return blend if gains else blends[at]
    trials = [
        Trial(np.nan, score(blend), each.brier_score)
        for blend, each in zip(blends, predictions, strict=True)
    ]
    at, single = best_index(trials), best_member(members, by_score=True)
    # The best of many single trials is partly lucky.
    is_single_better = single.trial.beats(trials[at], n_errors=0.5)
    return Blend([single]) if is_single_better else blends[at]


def stack(
    members: Sequence[Member],
    out_of_fold: OutOfFold,
    robustnesses: Sequence[float],
    excluded: Collection[Member] = (),
) -> list[tuple[Blend, Predictions]]:
    """Fit a blend at each q of generalised cross-entropy, without the `excluded`.

    A higher q gives up more of the hard rows.
    """
    log_odds = np.array([member.predictions.log_odds for member in members])
    offsets = out_of_fold.log_priors * all(m.classifier.fit_intercept for m in members)
    deviations = np.array([out_of_fold.deviations(each)[1] for each in log_odds])
    covariance, reference = deviations @ deviations.T, reference_of(members)
    at = members.index(reference)
    scale = reference.best.calibration.scale if reference.has_log_odds else 1.0
    variance = covariance[at, at] / scale**2 or 1.0
    # Given evidence, the weight is spread over members that are about as good.
    w = np.append(np.full(len(members), 1 / len(members)), 0)
    sizes = _PRIOR_ROWS, out_of_fold.weights.sum()
    center = np.average([np.eye(len(w))[at], w], axis=0, weights=sizes)
    prior = BlendPrior(center, covariance / variance, [m in excluded for m in members])

    rows, found = (out_of_fold.labels, out_of_fold.weights), []
    for q in robustnesses:
        w = fit_stacking(log_odds, offsets, *rows, q, prior, start=w)
        shifts = (1 + w[-1] - w[:-1].sum()) * offsets
        scores = np.tensordot(w[:-1], log_odds, 1) + shifts[:, None]
        # At q = 0 the scores are log odds already. A robust loss makes them too sharp.
        spread = np.sqrt(w[:-1] @ prior.covariance @ w[:-1]) if q else 0
        predictions = out_of_fold.predictions(scores, 1 / spread if spread else None)
        scale = predictions.calibration.scale
        terms = [
            Term(member, member.best, scale * weight)
            for member, weight in zip(members, w[:-1].tolist(), strict=True)
        ]
        used = [term for term in terms if term.weight] or terms[:1]
        found.append((Blend(used, out_of_fold.per_score(scale * shifts)), predictions))
    return found


def _safest_accurate(
    options: Sequence[Predictions], reference: Predictions
) -> int | None:
    """Find the first option that is safe, unless a later safe one is more accurate.

    It is safe if its probabilities, its ranking and its rare classes are about as good
    as those of the `reference`.
    """
    chosen = None
    for at, option in enumerate(options):
        if chosen is not None and not option.is_more_accurate(options[chosen]):
            continue
        if option is reference or (
            option.log_loss <= _LOG_LOSS_LIMIT * reference.log_loss
            and option.macro_f1 >= reference.macro_f1 - _F1_LIMIT
            and option.auc >= reference.auc - _AUC_LIMIT
        ):
            chosen = at
    return chosen
