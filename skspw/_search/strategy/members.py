"""The models that a search tunes: a feature map, a loss and a grid of decays."""

import copy
import math
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from ..._fit import FitResult, SquaredLossPath, TrainingData, is_exact, loss_of
from ..._options import SOLVERS
from ..._utils.callbacks import has_callbacks
from ..._validation.rules import RULES
from .calibration import Calibration
from .folds import Fold
from .grids import Grid
from .trials import Trial

if TYPE_CHECKING:
    from .out_of_fold import Predictions


class Features:
    """A feature map fitted to a fold. This base class is the identity.

    It converts a coef on its own features into a *function* of the rows that the folds
    share. The functions of a search's members can be added together. A linear function
    is represented by a coef.
    """

    rules: dict[str, Any] = {}
    """Parameters of the classifier that refer to these features, such as bounds."""
    is_expensive = False
    """Whether the transformed rows are worth caching between trials."""
    has_starts = True
    """Whether a fit can be warm-started from another member's function."""

    def transform(self, X: Any) -> Any:
        """Transform some rows. X is a copy, so it may be overwritten."""
        return X

    def function(self, coef: ndarray, calibration: Calibration) -> Any:
        return calibration.of_coef(coef)

    def start(self, function: Any) -> ndarray:
        """Return the coef that represents a function. It requires `has_starts`."""
        return function


Map = Callable[[Fold, TrainingData], Features]
"""Fits a feature map to the training rows of a fold. Members may share one."""


@dataclass(eq=False)
class Member:
    """A classifier on a feature map, with the results of its tuning so far."""

    name: str
    classifier: Any
    """The classifier that defines the row weights, the loss and the penalty."""
    own_grid: Grid | None = None
    """The grid of decays, or None for a grid around the parent's best decay."""
    map: Map | None = None
    shortcuts: dict[str, Any] = field(default_factory=dict)
    """`SolverOptions` that make its fits quicker than the classifier's own."""
    parent: "Member | None" = None
    """An earlier member, whose best model and decay are this one's starting point."""
    decay_ratio: float = 1.0
    """The expected ratio of this member's best decay to its parent's."""
    is_promising: Callable[[], bool] | None = None
    """Returns whether this member is worth tuning, given the earlier ones' trials."""

    trials: dict[float, Trial] = field(default_factory=dict, init=False)
    """The trials so far, by decay."""
    best: Trial = field(init=False)
    predictions: "Predictions" = field(init=False)
    """The out-of-fold predictions of the best trial. Only `BlendSearch` sets them."""

    @cached_property
    def grid(self) -> Grid:
        if self.own_grid is not None:
            return self.own_grid
        assert self.parent is not None
        return self.parent.grid.near(self.parent.best.weight_decay, self.decay_ratio)

    @cached_property
    def is_convex(self) -> bool:
        """Whether every start gives the same fit, so that any warm start is safe."""
        minimises = SOLVERS[self.classifier.solver].minimises
        return minimises and loss_of(self.classifier).convex

    @property
    def is_candidate(self) -> bool:
        """Whether `classifier` alone fits it, so it can be `best_estimator_`."""
        return self.map is None

    @property
    def has_log_odds(self) -> bool:
        """Whether its scores estimate log odds without calibration."""
        return self.classifier.loss == "multinomial"

    def at(self, decay: float, **parameters: Any) -> Any:
        """Return a copy of the classifier with this decay and these parameters."""
        classifier = copy.copy(self.classifier)
        vars(classifier).update(parameters, weight_decay=decay)
        return classifier

    def features(self, fold: Fold) -> Features:
        if self.map is None:
            return Features()
        if self.map not in fold.features:
            data = fold.training_data(self.classifier)
            fold.features[self.map] = self.map(fold, data)
        return fold.features[self.map]

    def solution(self, fold: Fold, decay: float, guess: Any = None) -> FitResult:
        """Return the fit to a fold's training rows, and cache it in the fold.

        `guess` is an optional function to warm-start from.
        """
        if decay not in fold.fits[self]:
            result = self._fit(fold, decay, guess)
            fold.fits[self][decay] = result
        return fold.fits[self][decay]

    def function(self, fold: Fold, decay: float | None = None) -> Any:
        """Return the function of a fit, by default at the best decay."""
        decay = self.best.weight_decay if decay is None else decay
        return self.features(fold).function(
            self.solution(fold, decay).coef, Calibration()
        )

    def test_scores(self, fold: Fold, decay: float) -> ndarray:
        coef = self.solution(fold, decay).coef
        if self.map is None:
            return fold.linear_scores(coef)
        transform = self.features(fold).transform
        X = self._mapped(fold, "test", lambda: transform(fold.data.X[fold.split.test]))
        return X @ coef[:-1].astype(np.float64) + coef[-1]

    def forget(self, fold: Fold, keep: Collection[float]) -> None:
        """Free a fold's fits at decays not in `keep`. On wide data, each is large."""
        fold.fits[self] = {d: fit for d, fit in fold.fits[self].items() if d in keep}

    def _fit(self, fold: Fold, decay: float, guess: Any) -> FitResult:
        features, data = self.features(fold), fold.training_data(self.classifier)
        if self.map is not None:
            data = self._mapped(fold, id(data), lambda: data.mapped(features.transform))
        classifier = self.at(decay, **features.rules)
        if known := self._known_fit(fold, data, classifier):
            return known
        start, options = self._start(fold, decay, guess), dict(self.shortcuts)
        if options and start is None and not len(fold.split.test):
            # Allow more iterations: the folds reached this decay through warm starts.
            options["max_iter"] *= 3
        result = fold.fit(classifier, data, start, **options)
        # These fits stop early on purpose, so drop the warning, which would end a
        # climb.
        return replace(result, message="") if "max_gap" in options else result

    def _mapped(self, fold: Fold, key: Hashable, compute: Callable[[], Any]) -> Any:
        is_kept = self.features(fold).is_expensive
        return fold.shared(self.map, key, compute) if is_kept else compute()

    def _known_fit(
        self, fold: Fold, data: TrainingData, classifier: Any
    ) -> FitResult | None:
        """Return a fit that needs no iterations, if there is one."""
        decay = classifier.weight_decay
        if has_callbacks(classifier) or not SOLVERS[classifier.solver].minimises:
            return None
        # A fit with zero loss, as a hinge can reach, is as good at any weaker decay.
        for stronger, fit in fold.fits[self].items():
            if decay < stronger and fit.objective == fit.penalty and not fit.message:
                value = fit.penalty * decay / stronger
                return replace(fit, weight_decay=decay, objective=value, penalty=value)
        if not (_is_ridge(classifier) and is_exact(data)):
            return None
        return fold.shared(self, None, lambda: SquaredLossPath(data)).fit(decay)

    def _start(self, fold: Fold, decay: float, guess: Any) -> FitResult | None:
        # A non-convex loss never recovers the classes that it lost at a stronger decay.
        if (known := fold.fits[self]) and self.is_convex:
            return known[min(known, key=lambda d: abs(_log(d) - _log(decay)))]
        is_near = self.features(fold).has_starts and (self.map or not self.is_convex)
        if guess is None and self.parent and is_near:
            guess = self.parent.function(fold)
        return None if guess is None else FitResult(self.features(fold).start(guess))


@dataclass(eq=False, kw_only=True)
class ClosedForm(Member):
    """A closed-form model, from statistics of the rows. Its decay is a shrinkage."""

    statistics: Callable[[TrainingData], Any]
    formula: Callable[[Any, float], ndarray]
    is_candidate = has_log_odds = False

    def _fit(self, fold: Fold, decay: float, guess: Any) -> FitResult:
        data = fold.training_data(self.classifier)
        shared = fold.shared(self.statistics, None, lambda: self.statistics(data))
        fold.cancellation.check()
        return FitResult(self.formula(shared, decay))


def _is_ridge(classifier: Any) -> bool:
    is_squared = (classifier.loss, classifier.solver) == ("ova_squared", "auto")
    is_plain = all(getattr(classifier, name) is None for name in RULES)
    is_plain = is_plain and classifier.fit_intercept and not classifier.l1_ratio
    return is_squared and is_plain


def _log(decay: float) -> float:
    return math.log(max(decay, math.ulp(0)))
