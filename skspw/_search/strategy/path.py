"""The search of `WeightDecayCV`: one uncalibrated classifier at many decays."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray
from scipy.special import xlogy
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ..._base import fitted_copy
from ..._fit import rules_of, with_index
from ..._utils.callbacks import Cancellation, Steps
from ..._utils.pipelines import (
    Preprocessed,
    final_step,
    fit_preprocessing,
    names_out,
    weight_parameters,
)
from ..._validation.rules import RULES
from ..._validation.y import encode_labels
from ..inputs import Inputs, Metadata, Split, check_inputs, is_routing
from ..scoring import Scoring, on_scores
from .cross_validation import CrossValidator
from .folds import Fold, PipelineFold, shared_data
from .grids import Grid, path_grid
from .members import Member
from .out_of_fold import mean_auc
from .trials import FoldFit, Trial, best_index, near_best, tabulate, warn_of_trials
from .tuning import LEAST_STAKE, Outcome, Tuner

_ONE_SPLIT = (
    "selection='one_standard_error' needs scores from at least two splits. With one "
    "there is no standard error, so only a decay that ties with the best is taken."
)


class DecaySearch(Tuner):
    """Tunes the decay of a classifier, or of a pipeline that ends in one.

    `whole` holds the classifier's input when the preprocessing is fitted on all rows.
    """

    by_score, least_gain = True, 0.01

    def __init__(
        self,
        search: Any,
        inputs: Inputs,
        scoring: Scoring,
        whole: Preprocessed,
        decays: ndarray | None,
    ) -> None:
        self.scoring, self.whole = scoring, whole
        self._prefers_strong = search.selection == "one_standard_error"
        estimator = clone(search.estimator)
        self._prefix, last = final_step(estimator)
        last.device = with_index(last.device)  # Jobs run in other threads.
        data = shared_data(last, [last], whole.X, whole.y, inputs.classes)
        # Check the feature names here, as a pipeline's folds ignore unknown ones.
        rules_of(last, data)
        if decays is None:
            weighted = data.subset(None, whole.sample_weight, last.class_weight)
            # Without probabilities, the rule cannot detect that the weights vanish.
            is_blind = self._prefers_strong and not hasattr(last, "predict_proba")
            grid = path_grid(last, weighted, may_strengthen=not is_blind)
        else:
            grid = Grid.of(decays)
            self.n_steps = len(grid.decays)
        self.members = [Member("", last, grid)]

        make_fold: Any = partial(Fold, inputs, data)
        if isinstance(estimator, Pipeline):
            has_rules = any(getattr(last, name) is not None for name in RULES)
            names = names_out(whole.preprocessing, data.features) if has_rules else None
            make_fold = partial(PipelineFold, inputs, estimator, names)
        self._shares_X = estimator is last or inputs.is_lazy
        self.cv = CrossValidator(make_fold, inputs.splits(search.cv), search.n_jobs)

    def outcome(self) -> Outcome:
        [member] = self.members
        chosen = near_best(self._path)[0] if self._prefers_strong else member.best
        trials = [member.trials[decay] for decay in member.grid.in_order(member.trials)]
        params = [{f"{self._prefix}weight_decay": t.weight_decay} for t in trials]
        results = tabulate(trials, params, [member.classifier])
        return Outcome(trials, results, trials.index(chosen), member)

    def warn(self, is_whole: bool) -> None:
        warn_of_trials(
            self._path, self._path, self.members[0].best if is_whole else None
        )
        if self._prefers_strong and len(self.members[0].best.counted) < 2:
            warnings.warn(_ONE_SPLIT, stacklevel=3)

    @property
    def _path(self) -> list[Trial]:
        """The trials, from the strongest decay to the weakest."""
        trials = self.members[0].trials
        return [trials[decay] for decay in sorted(trials, reverse=True)]

    def _progress_units(self, steps: Steps) -> tuple[str, int | None]:
        n_folds = len(self.cv.splits)
        return ("model", self.n_steps) if steps.are_watched else ("fold", n_folds)

    def _evaluate(self, member: Member, decays: Sequence[float]) -> None:
        # Each job fits all the decays on one fold, which is freed when the job ends.
        job = partial(_walk, member, self.scoring, decays, self._prefers_strong)
        by_fold, is_watched = [], self._steps.are_watched
        for each in (
            self.cv.map(job) if is_watched else self.cv.map_once(job, self._shares_X)
        ):
            by_fold.append(each)
            self._count("fold")
        for decay, *outcomes in zip(decays, *by_fold, strict=True):
            scores, fits, sums = zip(*outcomes, strict=True)
            weight, loss, signal = np.sum(sums, axis=0)
            loss, signal = np.divide([loss, signal], weight or 1.0)
            member.trials[decay] = Trial(decay, scores, loss, fits, signal)
        member.best = self._path[best_index(self._path)]

    def _gain(self, new: Trial, old: Trial) -> float:
        return (old.loss - new.loss) / max(old.loss, LEAST_STAKE)

    def _is_better(self, new: Trial, old: Trial, n_errors: float = 1) -> bool:
        if new.weight_decay > old.weight_decay and self._prefers_strong:
            return new.n_features > 0 and new in near_best(self._path)
        return new.n_features > 0 and super()._is_better(new, old, n_errors)

    def _is_spent(self, trial: Trial, stronger: Trial) -> bool:
        return trial is not self.members[0].best or not self._is_better(trial, stronger)


def _walk(
    member: Member, scoring: Scoring, path: Sequence[float], with_auc: bool, fold: Fold
) -> list[tuple[float | None, FoldFit, tuple[float, float, float]]]:
    """Return the score, the fit and the `_sums` of each decay, on one fold."""
    outcomes = []
    for decay in path:
        result, classifier = member.solution(fold, decay), member.at(decay)
        member.forget(fold, keep=[decay])
        g = fold.linear_scores(result.coef)
        model = partial(fitted_copy, classifier, result, fold.data)
        score = fold.score(scoring, classifier, g, model)
        outcomes.append(
            (score, FoldFit.of(result), _sums(classifier, g, fold, with_auc))
        )
    return outcomes


def _sums(
    classifier: Any, g: ndarray, fold: Fold, with_auc: bool
) -> tuple[float, float, float]:
    """Sum the weight, the log-loss and the `Trial.signal` over a fold's test rows.

    The log-loss of a classifier without probabilities is zero.
    """
    labels = encode_labels(fold.y_test, fold.data.classes)
    weights = fold.score_params.get("sample_weight", np.ones(len(g)))
    total, totals = np.sum(weights), np.bincount(labels, weights)
    if not (total and hasattr(classifier, "predict_log_proba")):
        has_auc = with_auc and np.count_nonzero(totals) > 1
        scores = np.hstack([-g, g]) if g.shape[1] == 1 else g - g.mean(1, keepdims=True)
        auc = mean_auc(scores.T, labels, np.asarray(weights)) if has_auc else 0.5
        return total, 0.0, total * (2 * auc - 1) * abs(2 * auc - 1)
    model = on_scores(classifier, fold.data.classes, g.shape[1])
    loss = -np.sum(model.predict_log_proba(g)[np.arange(len(g)), labels] * weights)
    return total, loss, -xlogy(totals, totals / total).sum() - loss


def fit_path(
    model: Any, decays: Sequence[float], X: Any, y: Any, sample_weight: Any
) -> tuple[ndarray, ndarray, ndarray, bool]:
    """Fit a classifier or pipeline at each decay, and return the `CoefPath` fields."""
    names = ["sample_weight"] if is_routing() else weight_parameters(model)
    params = {} if sample_weight is None else dict.fromkeys(names, sample_weight)
    preprocessing, X, y, weights = fit_preprocessing(model, X, y, params)
    X, y, classes, params = check_inputs(X, y, {"sample_weight": weights})
    member = Member("", clone(final_step(model)[1]))
    data = shared_data(member.classifier, [member.classifier], X, y, classes)
    inputs = Inputs(X, y, classes, Metadata(params, {}, {}))
    whole, coefs = Fold(inputs, data, Split.whole(len(y)), Cancellation()), []
    for decay in (falling := np.unique(decays)[::-1]):
        W = member.solution(whole, decay).coef[:-1]
        member.forget(whole, keep=[decay])
        sizes = W if data.n_scores == 1 else np.linalg.norm(W, axis=1, keepdims=True)
        coefs.append(data.features.to_original(sizes)[:, 0])
    found = enumerate(names_out(preprocessing, data.features))
    labels = np.array([f"x{j}" if name is None else name for j, name in found])
    return falling, np.array(coefs), labels, data.n_scores == 1
