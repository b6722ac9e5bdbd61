"""The strategy of `LinearClassifierCV`: tune its members, and choose or blend them."""

import copy
import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from .._classifiers import SurrogateLinearClassifier
from .._options import SolverOptions
from .blend import Blend, Term, best_blend, best_member
from .candidates import default_members, own_member, reweighted_candidates
from .cross_validation import CrossValidator
from .folds import Fold, shared_data
from .grids import Grid, warn_if_still_rising
from .inputs import Inputs, Split
from .out_of_fold import OutOfFold
from .scoring import Scoring, over_all_classes
from .trials import require_scores, tabulate, warn_of_convergence
from .tuning import Tuner

_UNTUNED = (
    "Nothing could be tuned, as the folds do not test two of the classes that they "
    "train on. The model is that of the first candidate, untuned. Give two classes at "
    "least two rows each, or change cv."
)


class Choice(NamedTuple):
    """What a search has found."""

    candidates: list[Any]
    cv_results: dict[str, Any]
    best: Term
    """The best single candidate."""
    best_index: int
    weights: dict[str, float]
    coef: tuple[ndarray, ndarray] | None = None
    """The `coef_` and `intercept_` of a blend, or None for the best candidate's."""
    abandoned: str = ""
    """Which classes a blend has abandoned, if that is worth saying."""


class MemberSearch:
    """One fit of a `LinearClassifierCV`, to a user's `own` candidates if it has any."""

    def __init__(
        self, search: Any, inputs: Inputs, own: list[Any], decays: ndarray | None
    ) -> None:
        classes, class_weight = inputs.classes, copy.copy(search.class_weight)
        named = "accuracy" if search.scoring is None else search.scoring
        scoring = Scoring(search, over_all_classes(named, classes))
        classifiers = own or [SurrogateLinearClassifier()]
        for classifier in classifiers if class_weight is not None else []:
            classifier.set_params(class_weight=class_weight)
        data = shared_data(search, classifiers, inputs.X, inputs.y, classes)
        splits = inputs.splits(search.cv)
        self.cv = CrossValidator(partial(Fold, inputs, data), splits, search.n_jobs)
        out_of_fold = OutOfFold(inputs, splits, data, class_weight)
        self.tuner = Tuner(self.cv, out_of_fold, scoring, search.scoring is not None)
        self._all_rows = Split(np.arange(len(inputs.y)), np.arange(0), len(inputs.y))
        whole = self.cv.new_fold(self._all_rows)

        if not out_of_fold.is_informative:
            own, decays = classifiers[:1], _untuned(classifiers[0], whole, decays)
        self._is_own, self._decays = bool(own), decays
        blend = not own if search.blend == "auto" else search.blend
        self._blends = blend and out_of_fold.is_informative
        grid = None if decays is None else Grid.of(decays)
        self.members = [own_member(classifier, whole, grid) for classifier in own]
        if not own:
            may_favour = class_weight is None and scoring.may_favour_rare(classes)
            totals = inputs.class_totals()
            extra = reweighted_candidates(classes, totals) if may_favour else []
            members = default_members(whole, grid, class_weight, extra)
            self.members = [each for each in members if blend or each.is_candidate]

    def choose(self) -> Choice:
        """Give the best candidate and the best blend, by the trials so far."""
        from .._fit import abandoned_by

        candidates = [member for member in self.members if member.is_candidate]
        trials, rows = [], []
        for position, member in enumerate(candidates):
            given = self._decays
            order = sorted(member.trials, reverse=True) if given is None else given
            for decay in (decay for decay in order if decay in member.trials):
                trials.append(member.trials[decay])
                row = {"candidate": position, "loss": member.classifier.loss}
                rows.append(row | {"weight_decay": float(decay)})
        classifiers = [member.classifier for member in candidates]
        results = tabulate(trials, rows, classifiers)
        results["brier_score"] = np.array([trial.loss for trial in trials])

        best = best_member([m for m in candidates if m.trials], self.tuner.by_score)
        found = classifiers, results, best, trials.index(best.trial)
        if not self._blends:
            return Choice(*found, Blend([best]).weights)
        blend = best_blend([each for each in self.members if each.trials], self.tuner)
        whole = self.cv.new_fold(self._all_rows)
        coef = blend.coef(lambda member, at: member.final_coef(self.cv, whole, at))
        abandoned = abandoned_by(whole.training_data(classifiers[0]), coef)
        weights = whole.data.features.to_original(coef[:-1]).T, coef[-1].copy()
        return Choice(*found, blend.weights, weights, abandoned)

    def warn(self, best: Term, is_whole: bool) -> None:
        """Warn of what may be amiss. The search `is_whole` unless it was stopped."""
        trials = [trial for each in self.members for trial in each.trials.values()]
        require_scores(trials)
        if not self.tuner.out_of_fold.is_informative:
            warnings.warn(_UNTUNED, stacklevel=3)
        # A default member that stops short is judged as it stands.
        warn_of_convergence(trials if self._is_own else [])
        if self._decays is not None and is_whole:
            path = list(best.member.trials.values())
            warn_if_still_rising(path, path.index(best.trial))


def _untuned(classifier: Any, whole: Fold, decays: ndarray | None) -> ndarray:
    """Give the classifier's default decay, or the nearest of those that are given."""
    from .._fit import default_decay

    data, options = whole.training_data(classifier), SolverOptions.of(classifier)
    usual = default_decay(data, classifier._make_loss(), options)
    decays = np.array([usual]) if decays is None else decays
    return decays[[abs(decays - usual).argmin()]]
