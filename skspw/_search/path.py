"""The strategy of `WeightDecayCV`: a path of decays, extended while that pays."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from .._options import SOLVERS
from .._utils.callbacks import Steps
from .._validation.y import encode_labels
from .cross_validation import CrossValidator
from .folds import Fold
from .grids import extension, rising_end
from .members import Iterative
from .scoring import Scoring, on_scores
from .trials import FoldFit, Trial, best_index

_MAX_EXTENSIONS = 3
_LEAST_GAIN = 0.01
"""The share of the log-loss that shows narrow columns to be of use."""

_Outcome = tuple[float | None, float, FoldFit]
"""The score, the log-loss and the fit, at one decay on one fold."""


class PathSearch:
    """Gathers a classifier's `trials`, from strong decay to weak."""

    def __init__(
        self,
        classifier: Any,
        cv: CrossValidator,
        scoring: Scoring,
        shares_X: bool,
        select: Callable[[Sequence[Trial]], int],
    ) -> None:
        self._evaluate = partial(_evaluate, Iterative("", classifier, None), scoring)
        self._cv, self._shares_X, self._select = cv, shares_X, select
        # A stronger decay would flip AdamW's weights at each step.
        self._may_strengthen = SOLVERS[classifier.solver].minimises
        self.trials: list[Trial] = []

    def run(
        self,
        path: Sequence[float],
        freeing: Sequence[float] | None,
        steps: Steps,
        count: Callable[[], Any],
    ) -> None:
        """Try the `path`, and go beyond it unless `freeing` is None.

        Those are the decays for columns that the path leaves unused. `count` is called
        after each fold, or if callbacks watch, each decay.
        """
        follow = partial(self._by_fold, count=count)
        if steps.are_watched:
            follow = partial(self._by_decay, steps=steps, count=count)
        follow(path)
        if freeing is None:
            return
        # Else the columns in use separate the rows, and no decay calls for others.
        if freeing and self.trials[-1].is_slack:
            before = self.trials
            follow(freeing)
            if not _improves(self.trials, before):
                self.trials = before  # Or a column of rounding could win by a hair.
        for _ in range(_MAX_EXTENSIONS):
            best = best_index(self.trials)
            end = rising_end(self.trials, best)
            # A still stronger decay may be within a standard error too.
            if not end and self._select(self.trials) == 0 < best and self._may_shrink:
                end = "largest"
            if not end or (end == "largest" and not self._may_strengthen):
                break
            follow(extension(self.trials, end))

    @property
    def _may_shrink(self) -> bool:
        """Whether the penalty still has weights to act on at the strongest decay."""
        return self.trials[0].penalty_share > 0

    def _by_fold(self, path: Sequence[float], count: Callable[[], Any]) -> None:
        """Make each fold a job, so that it is in memory only while that runs."""
        by_fold = []
        for outcomes in self._cv.map_once(
            partial(self._evaluate, path), self._shares_X
        ):
            by_fold.append(outcomes)
            count()
        self._record(path, by_fold)

    def _by_decay(
        self, path: Sequence[float], steps: Steps, count: Callable[[], Any]
    ) -> None:
        """Make the same trials one at a time, for the callbacks to see."""
        for decay in path:
            if steps.is_stopped:
                break
            steps.begin()
            self._record([decay], self._cv.map(partial(self._evaluate, [decay])))
            count()
            steps.end(self.trials)

    def _record(self, path: Sequence[float], by_fold: Iterable[list[_Outcome]]) -> None:
        trials = list(self.trials)
        for decay, *outcomes in zip(path, *by_fold, strict=True):
            scores, log_losses, fits = zip(*outcomes, strict=True)
            trials.append(Trial(decay, scores, sum(log_losses), fits))
        self.trials = sorted(trials, key=lambda trial: -trial.weight_decay)


def _improves(trials: Sequence[Trial], before: Sequence[Trial]) -> bool:
    """Say whether the best of the `trials` is clearly better than the best `before`."""
    new, old = (each[best_index(each)] for each in (trials, before))
    return new.beats(old, n_errors=2) or new.loss < (1 - _LEAST_GAIN) * old.loss


def _evaluate(
    member: Iterative, scoring: Scoring, path: Sequence[float], fold: Fold
) -> list[_Outcome]:
    outcomes = []
    for decay in path:
        result, classifier = member.solution(fold, decay), member.at(decay)
        member.forget(fold, keep=[decay])
        g = fold.linear_scores(result)
        score = fold.score(scoring, classifier, result, g)
        outcomes.append((score, _log_loss(classifier, g, fold), FoldFit.of(result)))
    return outcomes


def _log_loss(classifier: Any, g: ndarray, fold: Fold) -> float:
    """Sum the log-loss of the test rows, or give zero if there are no probabilities."""
    if not hasattr(classifier, "predict_log_proba"):
        return 0.0
    model = on_scores(classifier, fold.data.classes, g.shape[1])
    labels = encode_labels(fold.y_test, model.classes_)
    own = model.predict_log_proba(g)[np.arange(len(g)), labels]
    return -float(np.sum(own * fold.score_params.get("sample_weight", 1.0)))
