"""The search of the blending classifiers: tune several members, and add them up."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from ..._classifiers import SurrogateLinearClassifier
from ..._fit import TrainingData
from ..inputs import Inputs, Split
from ..scoring import Scoring, over_all_classes
from .blend import Blend, Term, best_blend, best_member
from .cross_validation import CrossValidator
from .folds import Fold
from .members import ClosedForm, Member
from .out_of_fold import OutOfFold
from .trials import FoldFit, Trial, tabulate, warn_of_trials
from .tuning import LEAST_STAKE, Outcome, Tuner

_UNTUNED = (
    "Nothing could be tuned, because fewer than two classes occur in both the "
    "training and the test rows of a fold. The first candidate model was fitted "
    "untuned. Provide at least two rows for each of two classes, or change cv."
)
_LEAST_EVIDENCE = 0.25
"""The smallest drop in the Brier score, summed over the test rows, that counts."""


class BlendSearch(Tuner):
    """Tunes members by the Brier score of their calibrated out-of-fold scores.

    The caller sets `members`. `to_model` builds an estimator from a sum of their
    functions, and `class_weight` is the weighting that the probabilities refer to.
    """

    blends = True
    """Whether the model is a sum of members, rather than the best one."""
    robustnesses: Sequence[float] = 0, 0.3, 0.6, 0.9
    """The values of q in generalised cross-entropy for which a blend is fitted."""

    def __init__(
        self,
        search: Any,
        inputs: Inputs,
        data: TrainingData,
        splits: Sequence[Split],
        class_weight: Any,
        to_model: Callable[[Any], Any],
    ) -> None:
        self.inputs, self.data, self.to_model = inputs, data, to_model
        self.by_score = search.scoring is not None
        named = search.scoring if self.by_score else "accuracy"
        self.scoring = Scoring(search, over_all_classes(named, inputs.classes))
        self.cv = CrossValidator(partial(Fold, inputs, data), splits, search.n_jobs)
        self.out_of_fold = OutOfFold(inputs, splits, data, class_weight)
        self.whole = self.cv.new_fold(Split.whole(len(inputs.y)))
        """The fold that trains on all the rows."""

    def outcome(self) -> Outcome:
        """Report the candidates, or if there are none, all the members."""
        candidates = [member for member in self.members if member.is_candidate]
        members, trials, rows = candidates or self.members, [], []
        for position, member in enumerate(members):
            row = {"candidate": position, "loss": member.classifier.loss}
            for decay in member.grid.in_order(member.trials) if member.trials else []:
                trials.append(member.trials[decay])
                rows.append(row if candidates else {"member": member.name})
                rows[-1] = rows[-1] | {"weight_decay": decay}
        results = tabulate(trials, rows, [member.classifier for member in members])
        results["brier_score"] = np.array([trial.loss for trial in trials])
        best = best_member([each for each in members if each.trials], self.by_score)
        return Outcome(trials, results, trials.index(best.trial), best.member)

    def blend(self, outcome: Outcome) -> Blend:
        """Choose the weights of the members from the trials so far."""
        if not (self.blends and self.out_of_fold.is_informative):
            return Blend([Term(outcome.member, outcome.best)])
        score = self._score_blend if self.by_score else None
        return best_blend(self.tuned, self.out_of_fold, self.robustnesses, score)

    def refit(self, blend: Blend) -> Any:
        """Fit a blend's members to all the rows, and return its function."""
        whole = self.cv.new_fold(self.whole.split)
        decays = {member: trial.weight_decay for member, trial, _ in blend.terms}
        # A member that depends on its parent fits it on demand, as on the folds.
        for member in filter(decays.__contains__, self.tuned):
            is_warm = member.is_convex and member.map is None
            guess = (
                member.function(self.cv.fold(0), decays[member]) if is_warm else None
            )
            member.solution(whole, decays[member], guess)
        return blend.function(whole)

    def warn(self, is_whole: bool) -> None:
        outcome = self.outcome()
        # A member with shortcuts may stop early on purpose, so it does not warn.
        exact = [t for m in self.members if not m.shortcuts for t in m.trials.values()]
        path = sorted(outcome.member.trials.values(), key=lambda t: -t.weight_decay)
        is_given = is_whole and outcome.member.grid.given
        warn_of_trials(path, exact, outcome.best if is_given else None)
        if not self.out_of_fold.is_informative:
            warnings.warn(_UNTUNED, stacklevel=3)

    def _evaluate(self, member: Member, decays: Sequence[float]) -> None:
        # The folds are kept, as a trial needs the pooled scores of them all.
        for decay in decays:
            fits, by_fold = zip(*self.cv.map(partial(_fit, member, decay)), strict=True)
            predictions = self.out_of_fold.calibrated(by_fold, member)
            calibration = predictions.calibration
            trial = Trial(decay, [], predictions.brier_score, fits, 0, calibration)
            log_odds = [calibration.scale * g + calibration.offsets for g in by_fold]
            trial.scores = self._score(Blend([Term(member, trial)]), log_odds)
            if not member.trials or self._replaces_best(member, trial):
                member.best, member.predictions = trial, predictions
            member.trials[decay] = trial
            for fold in self.cv.kept.values():
                member.forget(fold, keep=[decay, member.best.weight_decay])

    def _score(self, blend: Blend, by_fold: Sequence[ndarray]) -> list[float | None]:
        """Score a blend on each fold, given its log odds there."""
        logistic = SurrogateLinearClassifier()

        def score(fold: Fold, log_odds: ndarray) -> float | None:
            return fold.score(
                self.scoring,
                logistic,
                log_odds,
                lambda: self.to_model(blend.function(fold)),
            )

        return list(self.cv.map(score, by_fold))

    def _score_blend(self, blend: Blend) -> list[float | None]:
        def log_odds(fold: Fold) -> ndarray:
            total = blend.offsets
            for member, trial, weight in blend.terms:
                scale, offsets = trial.calibration
                g = member.test_scores(fold, trial.weight_decay)
                total = total + weight * (scale * g + offsets)
            return total

        return self._score(blend, list(self.cv.map(log_odds)))

    def _replaces_best(self, member: Member, trial: Trial) -> bool:
        if member.grid.given or not member.best.n_features:
            return trial.loss < member.best.loss
        # Require a minimum gain, or a column of rounding noise could win narrowly.
        # Beyond the grid's first decays, the gain must also reach `_LEAST_EVIDENCE`.
        is_first = trial.weight_decay in member.grid.first
        gain = (self._relative_fall if is_first else self._gain)(trial, member.best)
        return gain > self.least_gain

    def _gain(self, new: Trial, old: Trial) -> float:
        is_evident = (old.loss - new.loss) * self.out_of_fold.n_rows > _LEAST_EVIDENCE
        return is_evident * self._relative_fall(new, old)

    def _relative_fall(self, new: Trial, old: Trial) -> float:
        # With a weak signal, measure the gain against the old trial's small improvement
        # over the class frequencies, rather than against its whole loss.
        stake = min(old.loss, self.out_of_fold.null_brier_score - old.loss)
        return (old.loss - new.loss) / max(stake, LEAST_STAKE)

    def _may_hide_signal(self, member: Member) -> bool:
        # The closed forms use every direction, so they would be ahead if one mattered.
        direct = [each.best for each in self.tuned if isinstance(each, ClosedForm)]
        trails = not direct or any(self._is_better(t, member.best) for t in direct)
        return trails and super()._may_hide_signal(member)


def _fit(member: Member, decay: float, fold: Fold) -> tuple[FoldFit, ndarray]:
    return FoldFit.of(member.solution(fold, decay)), member.test_scores(fold, decay)
