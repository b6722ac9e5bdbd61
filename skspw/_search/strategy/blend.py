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
"""The strength of the prior preference for the reference member, in independent
rows."""
_LOG_LOSS_LIMIT = 1.1
"""The highest acceptable log-loss, as a multiple of logistic regression's."""
_AUC_LIMIT = _F1_LIMIT = 0.01
"""How far the AUC and the macro F1 may fall below those of logistic regression."""


class Term(NamedTuple):
    """A member at the decay of a trial, and the weight of its log odds."""

    member: Member
    trial: Trial
    weight: float = 1.0


class Blend(NamedTuple):
    """A weighted sum of members' log odds, plus `offsets` added to the intercept."""

    terms: Sequence[Term]
    offsets: Any = 0.0

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each member in the blend, by name."""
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
    """Return the first logistic regression, or else the member of lowest log-loss."""
    logistic = (member for member in members if member.has_log_odds)
    return next(logistic, None) or min(members, key=lambda m: m.predictions.log_loss)


def best_member(members: Sequence[Member], by_score: bool) -> Term:
    """Choose one member: by its score if `by_score`, or else by `_safest_accurate`."""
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
    """Choose among the blends for several values of q, or fall back on one member.

    `score` returns a blend's score on each fold. It is None unless the user has set
    `scoring`.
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
        # The next blend is more accurate but unsafe. A q half way between the two may
        # keep most of its gain.
        half_way = [float(np.mean(robustnesses[at : at + 2]))]
        [(blend, between)] = stack(members, out_of_fold, half_way)
        gains = _safest_accurate([predictions[at], between], reference.predictions)
        return blend if gains else blends[at]
    trials = [
        Trial(np.nan, score(blend), each.brier_score)
        for blend, each in zip(blends, predictions, strict=True)
    ]
    at, single = best_index(trials), best_member(members, by_score=True)
    # The best of many single trials is optimistic, so it must win by a margin.
    is_single_better = single.trial.beats(trials[at], n_errors=0.5)
    return Blend([single]) if is_single_better else blends[at]


def stack(
    members: Sequence[Member],
    out_of_fold: OutOfFold,
    robustnesses: Sequence[float],
    excluded: Collection[Member] = (),
) -> list[tuple[Blend, Predictions]]:
    """Fit a blend for each q of generalised cross-entropy, without the `excluded`.

    A higher q is more robust: it gives less influence to the rows that are hard to fit.
    """
    log_odds = np.array([member.predictions.log_odds for member in members])
    offsets = out_of_fold.log_priors * all(m.classifier.fit_intercept for m in members)
    deviations = np.array([out_of_fold.deviations(each)[1] for each in log_odds])
    covariance, reference = deviations @ deviations.T, reference_of(members)
    at = members.index(reference)
    scale = reference.best.calibration.scale if reference.has_log_odds else 1.0
    variance = covariance[at, at] / scale**2 or 1.0
    # The more rows there are, the further the prior moves from the reference towards
    # equal weights, which spreads the blend over members that are about as good.
    w = np.append(np.full(len(members), 1 / len(members)), 0)
    sizes = _PRIOR_ROWS, out_of_fold.weights.sum()
    center = np.average([np.eye(len(w))[at], w], axis=0, weights=sizes)
    prior = BlendPrior(center, covariance / variance, [m in excluded for m in members])

    rows, found = (out_of_fold.labels, out_of_fold.weights), []
    for q in robustnesses:
        w = fit_stacking(log_odds, offsets, *rows, q, prior, start=w)
        shifts = (1 + w[-1] - w[:-1].sum()) * offsets
        scores = np.tensordot(w[:-1], log_odds, 1) + shifts[:, None]
        # At q = 0 the scores are already log odds. At q > 0 they are overconfident.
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
    """Return the index of the first safe option, or of a later, more accurate one.

    An option is safe if its log-loss, AUC and macro F1 are about as good as those of
    the `reference`. The result is None if no option is safe.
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
