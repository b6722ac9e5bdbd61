"""Find each member's best decay in few trials, by hill climbing on the Brier score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from numpy import ndarray

from .._classifiers import SurrogateLinearClassifier
from .._utils.callbacks import Steps
from .cross_validation import CrossValidator
from .folds import Fold
from .members import ClosedForm, Member
from .out_of_fold import OutOfFold
from .scoring import Scoring
from .trials import FoldFit, Trial

if TYPE_CHECKING:
    from .._fit import FitResult

_LEAST_GAIN = 0.005
"""The share of the Brier score at stake that a step must save."""
_LEAST_STAKE = 0.05
"""A share of a smaller Brier score is not worth a step."""
_SEPARATED_SHARE, _GAIN_IF_SEPARATED = 0.5, 0.05
"""Where the penalty is a larger share of the objective, the rows are separated. Weaker
decays then only near the widest margin, and are dear, so the last must have gained
much."""


@dataclass
class Tuner:
    """Fills in the `trials`, `best` and `predictions` of members."""

    cv: CrossValidator
    out_of_fold: OutOfFold
    scoring: Scoring
    by_score: bool
    """Whether the user has named the score, so that its gains count too."""
    tuned: list[Member] = field(default_factory=list)

    def run(
        self, members: Sequence[Member], steps: Steps, count: Callable[[], Any]
    ) -> None:
        """Tune the members in turn. Each trial that iterates is one of the `steps`."""
        for member in members:
            is_direct = isinstance(member, ClosedForm)
            self._steps = Steps.unwatched() if is_direct else steps
            if not (steps.is_stopped or self._is_hopeless(member)):
                self._tune(member)
                self.tuned.append(member)
            count()

    def score(
        self,
        result_of: Callable[[Fold], "FitResult"],
        by_fold: Sequence[ndarray] | None = None,
    ) -> list[float | None]:
        """Score a logistic model on each fold. Its log odds may be known `by_fold`."""
        logistic = SurrogateLinearClassifier()

        def score(fold: Fold, log_odds: ndarray | None = None) -> float | None:
            result = None
            if log_odds is None or self.scoring.needs_features:
                result = result_of(fold)
                log_odds = fold.linear_scores(result)
            return fold.score(self.scoring, logistic, result, log_odds)

        return list(self.cv.map(score, *[by_fold] if by_fold else []))

    def _is_hopeless(self, member: Member) -> bool:
        """Say whether this is an optional robust loss, and the last gained nothing."""
        if member.parent is None or member.is_convex or member.grid.is_exhaustive:
            return False
        last = self.tuned[-1]
        return not (last.is_convex or last.best.beats(member.parent.best, n_errors=0.5))

    def _tune(self, member: Member) -> None:
        decays, first, probe = member.grid
        for position in first:
            self._try(member, decays[position])
        # A member that starts from another's decay is worth more trials if it leads.
        leads = all(self._is_better(member.best, each.best) for each in self.tuned)
        if member.parent is None or leads:
            self._climb(member, decays.index(member.best.weight_decay))
        if probe is not None and self._may_hide_signal(member, decays[probe]):
            best = member.best
            if self._is_better(self._try(member, decays[probe]), best):
                self._climb(member, probe)
        for fold in self.cv.kept.values():
            member.forget(fold, keep=[member.best.weight_decay])

    def _climb(self, member: Member, start: int) -> None:
        """Try stronger decays while they are better, and failing that weaker ones."""

        def trial(position: int) -> Trial:
            return self._try(member, member.grid.decays[position])

        position = start
        while position > 0 and self._is_better(trial(position - 1), trial(position)):
            position -= 1
        while start <= position < len(member.grid.decays) - 1:
            if position and self._is_spent(trial(position), trial(position - 1)):
                break
            position += 1
            trial(position)

    def _may_hide_signal(self, member: Member, probe: float) -> bool:
        """Say whether level scores may hide a narrow direction of X from this member.

        The closed forms see all directions, so they would then be ahead.
        """
        weakest = member.trials[min(member.trials)]
        direct = [each.best for each in self.tuned if isinstance(each, ClosedForm)]
        trails = not direct or any(self._is_better(t, member.best) for t in direct)
        return trails and weakest.is_slack and probe < weakest.weight_decay

    def _gain(self, new: Trial, old: Trial) -> float:
        """Give the fall in the Brier score, as a share of what is at stake.

        Under a weak signal that is only what the old trial has gained over the priors.
        """
        stake = min(old.loss, self.out_of_fold.null_brier_score - old.loss)
        return (old.loss - new.loss) / max(stake, _LEAST_STAKE)

    def _is_better(self, new: Trial, old: Trial) -> bool:
        scores_more = self.by_score and new.beats(old, n_errors=1)
        return scores_more or self._gain(new, old) > _LEAST_GAIN

    def _is_spent(self, trial: Trial, stronger: Trial) -> bool:
        """Say whether a decay weaker than the trial's is unlikely to pay."""
        if trial.penalty_share > _SEPARATED_SHARE:
            return self._gain(trial, stronger) < _GAIN_IF_SEPARATED
        is_stuck = trial.is_slack or bool(trial.messages)
        return is_stuck or not self._is_better(trial, stronger)

    def _try(self, member: Member, decay: float) -> Trial:
        if decay in member.trials:
            return member.trials[decay]
        if self._steps.is_stopped:  # No step then gains, and so the climb ends.
            return member.best
        self._steps.begin()
        outcomes = self.cv.map(partial(_fit_and_predict, member, decay))
        fits, by_fold = zip(*outcomes, strict=True)
        predictions = self.out_of_fold.calibrated(self.out_of_fold.pooled(by_fold))
        temperature = predictions.temperature

        def calibrated(fold: Fold) -> "FitResult":
            result = member.solution(fold, decay)
            return replace(result, coef=result.coef / temperature)

        scores = self.score(calibrated, [g / temperature for g in by_fold])
        trial = Trial(decay, scores, predictions.brier_score, fits, temperature)
        # A step must earn its place, or a column of rounding could win by a hair.
        least = 0 if member.grid.is_exhaustive else _LEAST_GAIN
        if not member.trials or self._gain(trial, member.best) > least:
            member.best, member.predictions = trial, predictions
        member.trials[decay] = trial
        for fold in self.cv.kept.values():
            member.forget(fold, keep=[decay, member.best.weight_decay])
        self._steps.end()
        return trial


def _fit_and_predict(
    member: Member, decay: float, fold: Fold
) -> tuple[FoldFit, ndarray]:
    result = member.solution(fold, decay)
    return FoldFit.of(result), fold.linear_scores(result)
