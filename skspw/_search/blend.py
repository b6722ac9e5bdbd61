"""Choose the model of `LinearClassifierCV`: one member, or a weighted sum of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy import ndarray

from .calibration import fit_stacking
from .folds import Fold
from .members import Member
from .out_of_fold import OutOfFold, Predictions
from .trials import Trial, best_index
from .tuning import Tuner

if TYPE_CHECKING:
    from .._fit import FitResult

_ROBUSTNESS = 0, 0.3, 0.6, 0.9
"""The q of generalised cross-entropy. A higher one gives up more of the hard rows."""
_LOG_LOSS_LIMIT = 1.1
"""As a multiple of logistic regression's."""
_AUC_LIMIT = _F1_LIMIT = 0.01
"""How far these may fall short of logistic regression's."""


class Term(NamedTuple):
    """A member at the decay of a trial, and the weight of its log odds."""

    member: Member
    trial: Trial
    weight: float = 1.0


@dataclass(frozen=True)
class Blend:
    """A sum of log odds, and of `offsets` for the intercept."""

    terms: Sequence[Term]
    offsets: Any = 0.0

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each member that has any, by name."""
        weights: dict[str, float] = {}
        for member, _, weight in self.terms:
            weights[member.name] = weights.get(member.name, 0.0) + weight
        return weights

    def coef(self, coef_of: Callable[[Member, float], ndarray]) -> ndarray:
        """Add up the coefs that a function gives for a member and a decay."""
        total: Any = 0
        for member, trial, weight in self.terms:
            coef = coef_of(member, trial.weight_decay)
            total = total + weight / trial.temperature * coef
        total[-1] += self.offsets
        return total

    def on_fold(self, fold: Fold) -> "FitResult":
        from .._fit import FitResult

        return FitResult(self.coef(lambda member, at: member.solution(fold, at).coef))


def best_member(members: Sequence[Member], by_score: bool) -> Term:
    """Choose one member, `by_score` alone or else as `_safest_accurate` does."""
    if by_score:
        terms = [Term(each, t) for each in members for t in each.trials.values()]
        return terms[best_index([term.trial for term in terms])]
    ranked = sorted(members, key=lambda member: member.best.loss)
    reference = _reference(members)
    at = _safest_accurate([each.predictions for each in ranked], reference.predictions)
    member = reference if at is None else ranked[at]
    return Term(member, member.best)


def best_blend(members: Sequence[Member], tuner: Tuner) -> Blend:
    """Choose among blends of several robustnesses, or fall back on one member."""
    blends, predictions = zip(*_blends(members, tuner.out_of_fold), strict=True)
    if not tuner.by_score:
        reference = _reference(members)
        at = _safest_accurate(predictions, reference.predictions)
        return Blend([Term(reference, reference.best)]) if at is None else blends[at]
    trials = [
        Trial(np.nan, tuner.score(blend.on_fold), each.brier_score)
        for blend, each in zip(blends, predictions, strict=True)
    ]
    at, single = best_index(trials), best_member(members, by_score=True)
    # The best of many single trials is partly lucky.
    return (
        Blend([single]) if single.trial.beats(trials[at], n_errors=0.5) else blends[at]
    )


def _blends(
    members: Sequence[Member], out_of_fold: OutOfFold
) -> list[tuple[Blend, Predictions]]:
    log_odds = np.array([member.predictions.log_odds for member in members])
    # Members such as least squares need another share of the classes' log priors.
    offsets = out_of_fold.log_priors * all(m.classifier.fit_intercept for m in members)
    rows, found = (out_of_fold.labels, out_of_fold.weights), []
    w = np.append(np.full(len(members), 1 / len(members)), 0)
    for q in _ROBUSTNESS:
        w = fit_stacking(log_odds, offsets, *rows, q, start=w)
        scores = np.tensordot(w[:-1], log_odds, 1) + w[-1] * offsets[:, None]
        predictions = out_of_fold.calibrated(scores)
        *weights, share = (w / predictions.temperature).tolist()
        terms = [
            Term(m, m.best, weight) for m, weight in zip(members, weights, strict=True)
        ]
        shifts = share * (np.diff(offsets) if len(offsets) == 2 else offsets)
        used = [term for term in terms if term.weight] or terms[:1]
        found.append((Blend(used, shifts), predictions))
    return found


def _reference(members: Sequence[Member]) -> Member:
    """Give the first multinomial candidate, or without one the best by log-loss."""
    logistic = (
        m for m in members if m.is_candidate and m.classifier.loss == "multinomial"
    )
    return next(logistic, None) or min(members, key=lambda m: m.predictions.log_loss)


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
