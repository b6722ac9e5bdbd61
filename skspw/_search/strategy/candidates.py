"""The members of `LinearClassifierCV`."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from ... import _fit
from ..._base import fitted_copy
from ..._classifiers import OvASharedPiecewiseClassifier, SurrogateLinearClassifier
from ..._fit import FeatureMap, FitResult, TrainingData
from ..._options import SolverOptions
from ..._utils.names import describe
from ..._validation.y import class_factors
from ..inputs import Inputs
from .calibration import Calibration
from .folds import Fold, shared_data
from .grids import Grid, climbing_grid
from .members import ClosedForm, Features, Member
from .selection import BlendSearch

_MIN_TEXT_COLUMNS = 1000
"""The number of columns from which sparse X is treated as text. A linear model can then
fit every row, so a robust loss has no outliers to ignore."""
_MAX_BALANCED_RATIO = 3
"""Classes count as balanced if the largest is at most this many times the smallest."""
_ROUGH = {"max_gap": 0.02, "max_iter": 50}
"""Loose solver options for the default members. This duality gap ranks them as well as
an exact fit does. A fit that reaches `max_iter` is scored and blended as it is."""
_FINER = _ROUGH | {"max_iter": 200}
"""Solver options for logistic regression, the other members' start and baseline."""
_SHRINKAGES = Grid([float(f"1e{n}") for n in range(3, -11, -1)], [0.1, 1e-3, 1e-10])
"""The shrinkages of LDA and least squares. The weakest is always tried, because the
signal may lie in the difference between two columns."""
_SMOOTHINGS = Grid([10, 3, 1, 0.3, 0.1, 0.03, 0.01], first=[0.3])


class ScaledColumns(Features):
    """The columns of X, scaled by factors that `rule` derives from a parent's fit."""

    def __init__(
        self,
        rule: Callable[[TrainingData, ndarray], ndarray],
        parent: Member,
        fold: Fold,
        data: TrainingData,
    ) -> None:
        scales = rule(data, parent.function(fold))
        self._map = FeatureMap(len(scales), scales=scales)

    def transform(self, X: Any) -> Any:
        return self._map.transform(X)

    def function(self, coef: ndarray, calibration: Calibration) -> ndarray:
        return FitResult(calibration.of_coef(coef)).mapped(self._map.to_original).coef

    def start(self, function: ndarray) -> ndarray:
        return FitResult(function).mapped(self._map.from_original).coef


def linear_search(
    estimator: Any, inputs: Inputs, own: list[Any], decays: ndarray | None
) -> BlendSearch:
    """Set up the search of a `LinearClassifierCV`. `own` are the user's candidates."""
    classes, classifiers = inputs.classes, own or [SurrogateLinearClassifier()]
    for classifier in classifiers if estimator.class_weight is not None else []:
        classifier.set_params(class_weight=copy.copy(estimator.class_weight))
    data = shared_data(estimator, classifiers, inputs.X, inputs.y, classes)
    # The probabilities refer to the weighted classes if all candidates weight alike.
    first, *others = (classifier.class_weight for classifier in classifiers)
    class_weight = first if all(each == first for each in others) else None

    def to_model(coef: ndarray) -> Any:
        return fitted_copy(SurrogateLinearClassifier(), FitResult(coef), data)

    splits = inputs.splits(estimator.cv)
    search = BlendSearch(estimator, inputs, data, splits, class_weight, to_model)
    search.blends = not own if estimator.blend == "auto" else estimator.blend
    if not search.out_of_fold.is_informative:
        own = classifiers[:1]
        weighted, options = search.whole.training_data(own[0]), SolverOptions.of(own[0])
        usual = _fit.default_decay(weighted, _fit.loss_of(own[0]), options)
        decays = np.array([usual]) if decays is None else decays
        decays = decays[[abs(decays - usual).argmin()]]
    grid = None if decays is None else Grid.of(decays)
    search.members = [_root(classifier, search.whole, grid) for classifier in own]
    if not own:
        may_favour = class_weight is None and search.scoring.may_favour_rare(classes)
        extra = _reweighted(classes, inputs.class_totals()) if may_favour else []
        members = _default_members(search.whole, grid, class_weight, extra)
        search.members = [m for m in members if search.blends or m.is_candidate]
    return search


def _default_members(
    whole: Fold, grid: Grid | None, class_weight: Any, extra: Sequence[Any]
) -> list[Member]:
    """Return the default members of a blend, in the order in which they are tuned.

    If a `grid` is given, every candidate is tried on it. The `extra` classifiers are
    added to the default candidates.
    """
    linear = partial(SurrogateLinearClassifier, class_weight=class_weight)
    root, data = _root(linear(), whole, grid, **_FINER), whole.data

    def child(classifier: Any, ratio: float, after: Member | None = None) -> Member:
        member = Member(
            describe(classifier), classifier, grid, None, _ROUGH, root, ratio
        )
        # Try a more robust loss only if the previous one helped.
        if after and not grid:
            member.is_promising = partial(_has_gained, after, root)
        return member

    def scaled(classifier: Any, ratio: float, columns: Any, by: str) -> Member:
        name = f"{describe(classifier)}, scaled by {by}"
        return Member(name, classifier, None, columns, _ROUGH, root, ratio)

    def direct(name: str, decays: Grid, statistics: Any, formula: Any) -> Member:
        return ClosedForm(
            name, linear(), decays, statistics=statistics, formula=formula
        )

    if data.rows.is_sparse and data.rows.n_features >= _MIN_TEXT_COLUMNS:
        bayes = _fit.ComplementNaiveBayes
        closed = [direct("complement naive Bayes", _SMOOTHINGS, bayes, bayes.coef)]
        losses = [child(linear("crammer_singer"), 10)]
        relevant = partial(ScaledColumns, _fit.divergence_scales, root)
        mapped = [
            scaled(linear(), 1, relevant, "relevance"),
            scaled(linear("ova_squared_hinge"), 10, relevant, "relevance"),
        ]
    else:
        spectral = _fit.Discriminants
        closed = [
            direct("shrinkage LDA", _SHRINKAGES, spectral, spectral.lda),
            direct("least squares", _SHRINKAGES, spectral, spectral.least_squares),
        ]
        mild = child(linear("generalized_cross_entropy", q=0.4), 0.3)
        robust = child(linear("generalized_cross_entropy", q=0.9), 0.1, after=mild)
        hinge = OvASharedPiecewiseClassifier("hinge", class_weight=class_weight)
        losses = [mild, robust, child(hinge, 3, after=robust)]
        rules = {"relevance": _fit.fisher_scales, "its weights": _fit.adaptive_scales}
        mapped = [
            scaled(linear(), 1, partial(ScaledColumns, rule, root), by)
            for by, rule in rules.items()
        ]
    reweighted = [child(classifier, 1) for classifier in extra]
    # Each scaled member copies the rows of a fold.
    return [*closed, root, *losses, *reweighted, *(mapped if data.is_in_memory else [])]


def _root(classifier: Any, whole: Fold, grid: Grid | None, **shortcuts: Any) -> Member:
    """Return a member with no parent, on `grid` or on a grid that suits the data."""
    grid = grid or climbing_grid(classifier, whole.training_data(classifier))
    return Member(describe(classifier), classifier, grid, shortcuts=shortcuts)


def _has_gained(member: Member, over: Member) -> bool:
    return bool(member.trials) and member.best.beats(over.best, n_errors=0.5)


def _reweighted(classes: ndarray, totals: ndarray) -> list[Any]:
    """Return classifiers that favour the rare classes, if the classes are imbalanced.

    Recall gains most from balanced class weights, and F1 from their square roots.
    """
    if not (_MAX_BALANCED_RATIO * totals[totals > 0] < totals.max()).any():
        return []
    factors = np.sqrt(class_factors("balanced", classes, totals))
    half_way = dict(zip(classes.tolist(), factors.tolist(), strict=True))
    return [SurrogateLinearClassifier(class_weight=w) for w in (half_way, "balanced")]
