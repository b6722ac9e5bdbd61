"""The kinds of linear model that a search fits on its folds, at one decay at a time."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from .._options import SOLVERS
from .._utils.callbacks import has_callbacks
from .cross_validation import CrossValidator
from .folds import Fold
from .grids import Grid
from .trials import Trial

if TYPE_CHECKING:
    from .._fit import FitResult, TrainingData
    from .out_of_fold import Predictions


@dataclass(eq=False)
class Member(ABC):
    """A kind of model, with what a search has learnt of it."""

    name: str
    classifier: Any
    """It sets the weights of the rows, and any loss and penalty."""
    own_grid: Grid | None
    """None for a grid around the parent's best decay."""
    trials: dict[float, Trial] = field(default_factory=dict, init=False)
    """By decay."""
    best: Trial = field(init=False)
    """The trial whose probabilities are best."""
    predictions: "Predictions" = field(init=False)
    """Those of the best trial."""
    parent: "Member | None" = field(default=None, kw_only=True)
    """The member near whose best model this one starts. It has been tuned by then."""
    decay_ratio: float = field(default=1.0, kw_only=True)
    """About how much stronger this one's best decay is than the parent's."""

    @cached_property
    def grid(self) -> Grid:
        if self.own_grid is not None:
            return self.own_grid
        assert self.parent is not None
        return self.parent.grid.near(self.parent.best.weight_decay, self.decay_ratio)

    @cached_property
    def is_convex(self) -> bool:
        """Whether every start leads to the same model, so that any may be used."""
        minimises = SOLVERS[self.classifier.solver].minimises
        return minimises and self.classifier._make_loss().convex

    @property
    def is_candidate(self) -> bool:
        """Whether its `classifier` alone gives this model, and so can be the best."""
        return False

    def solution(self, fold: Fold, decay: float) -> "FitResult":
        """Give the fit to a fold's training rows, which the fold then remembers."""
        known = fold.cache[self]
        if decay not in known:
            known[decay] = self._fit(fold, decay)
        return known[decay]

    def forget(self, fold: Fold, keep: Collection[float]) -> None:
        """Free a fold's fits at other decays, as on wide data each is large."""
        fold.cache[self] = {d: fit for d, fit in fold.cache[self].items() if d in keep}

    def final_coef(self, cv: CrossValidator, whole: Fold, decay: float) -> ndarray:
        """Give the model for a blend, where `whole` trains on all the rows."""
        return self.solution(whole, decay).coef

    @abstractmethod
    def _fit(self, fold: Fold, decay: float) -> "FitResult": ...


@dataclass(eq=False)
class ClosedForm(Member):
    """A model that follows from statistics of the rows. Its decay is a shrinkage."""

    statistics: Callable[["TrainingData"], Any]
    """Members with the same statistics share them."""
    formula: Callable[[Any, float], ndarray]

    def _fit(self, fold: Fold, decay: float) -> "FitResult":
        from .._fit import FitResult

        shared = fold.cache[ClosedForm]
        if self.statistics not in shared:
            data = fold.training_data(self.classifier)
            shared[self.statistics] = self.statistics(data)
        fold.cancellation.check()
        return FitResult(self.formula(shared[self.statistics], decay))


@dataclass(eq=False)
class Iterative(Member):
    """A classifier's own fit, or that on columns which have been scaled."""

    scales: Callable[["TrainingData", ndarray], ndarray] | None = None
    """Gives the scales from the training rows and the parent's coef."""
    shortcuts: dict[str, Any] = field(default_factory=dict)
    """Parameters that make the fits on the folds quicker."""

    @property
    def is_candidate(self) -> bool:
        return self.scales is None

    def at(self, decay: float) -> Any:
        """Copy the classifier as the folds fit it."""
        classifier = copy.copy(self.classifier)
        vars(classifier).update(self.shortcuts, weight_decay=decay)
        return classifier

    def final_coef(self, cv: CrossValidator, whole: Fold, decay: float) -> ndarray:
        """Refit a convex loss, and average the folds' models of any other.

        A refit of that could end in another local minimum than those that were tested.
        """
        if not self.is_convex:
            return _mean_coef(cv, partial(self._with_classes, decay=decay))
        if decay not in whole.cache[self]:
            start = replace(self.solution(cv.fold(0), decay), state=None)
            if self.parent and self.scales:
                self.parent.final_coef(cv, whole, self.parent.best.weight_decay)
            whole.cache[self][decay] = self._fit(whole, decay, start)
        return whole.cache[self][decay].coef

    def _fit(
        self, fold: Fold, decay: float, start: "FitResult | None" = None
    ) -> "FitResult":
        fold.cache.pop(ClosedForm, None)  # Those have had their turn.
        classifier, start = self.at(decay), start or self._start(fold, decay)
        if same := self._hard_margin_fit(fold, decay):
            return same
        data = fold.training_data(classifier)
        if self.scales is None:
            return fold.fit(classifier, data, start)
        assert start is not None
        data = data.rescaled(self.scales(data, self._of_parent(fold).coef))
        start = start.mapped(data.features.from_original)
        return fold.fit(classifier, data, start).mapped(data.features.to_original)

    def _hard_margin_fit(self, fold: Fold, decay: float) -> "FitResult | None":
        """Reuse a fit at a stronger decay that has no loss left, as a hinge's may.

        No loss is negative, so it is as near to the minimum at any weaker decay.
        """
        classifier = self.classifier
        if has_callbacks(classifier) or not SOLVERS[classifier.solver].minimises:
            return None
        for stronger, fit in fold.cache[self].items():
            if decay < stronger and fit.objective == fit.penalty and not fit.message:
                value = fit.penalty * decay / stronger
                return replace(fit, weight_decay=decay, objective=value, penalty=value)
        return None

    def _start(self, fold: Fold, decay: float) -> "FitResult | None":
        # A non-convex loss never wins back the classes that a stronger decay cost it.
        if (known := fold.cache[self]) and self.is_convex:
            return known[min(known, key=lambda d: abs(_log(d) - _log(decay)))]
        if self.parent and (self.scales or not self.is_convex):
            return replace(self._of_parent(fold), state=None)
        return None

    def _of_parent(self, fold: Fold) -> "FitResult":
        assert self.parent is not None
        return self.parent.solution(fold, self.parent.best.weight_decay)

    def _with_classes(self, fold: Fold, decay: float) -> tuple[ndarray, ndarray]:
        """Give a fold's coef, and a mask of the scores that it had rows for."""
        coef = self.solution(fold, decay).coef.copy()
        if coef.shape[1] == 1:
            return coef, np.ones(1, bool)
        is_present = fold.class_totals() > 0
        coef[-1] -= coef[-1, is_present].mean()
        return coef, is_present


def _mean_coef(
    cv: CrossValidator, coef_of: Callable[[Fold], tuple[ndarray, ndarray]]
) -> ndarray:
    """Average each class's weights over the folds that had the class, if any did."""
    total: Any = 0
    n_folds: Any = 0
    for coef, is_present in cv.map(coef_of):
        total, n_folds = total + coef * is_present, n_folds + is_present
    return np.where(n_folds, total / np.maximum(n_folds, 1), coef).astype(total.dtype)


def _log(decay: float) -> float:
    return math.log(max(decay, math.ulp(0)))
