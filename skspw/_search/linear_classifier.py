"""`LinearClassifierCV`, a logistic model that blends tuned linear classifiers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils.validation import check_is_fitted

from .._base import BaseSurrogateClassifier
from .._classifiers import SurrogateLinearClassifier
from .._linear_model import LinearModel
from .._persistence import Softmax
from .._utils.callbacks import CallbackNode
from .._validation.coef import check_coef
from .._validation.params import (
    check_parameters,
    check_weight_decays,
    require,
)
from .._validation.rules import given_bounds
from .base import BlendingSearch, refit
from .inputs import Inputs, weights_for

if TYPE_CHECKING:
    from .strategy.selection import BlendSearch
    from .strategy.tuning import Outcome

_REMEDY = (
    "If they matter, set class_weight='balanced', or choose by scoring='f1_macro' or "
    "'balanced_accuracy'"
)


class LinearClassifierCV(BlendingSearch, LinearModel):
    """A logistic model that is a blend of linear classifiers, by cross-validation.

    Each member of the blend takes the weight decay at which its out-of-fold
    probabilities are best. The blend is a non-negative sum of the members, and so is
    one linear model: `coef_` holds log odds, and `predict_proba` is the softmax of
    `decision_function`, or for two classes its logistic function. Where the folds give
    little evidence, it stays near logistic regression.

    X may be an array, a sparse matrix, a memmap or a Dask array, which the folds share.

    Parameters
    ----------
    candidates : list of skspw classifiers, default=None
        Their `weight_decay` is ignored. Their bounds must be signs, and the model keeps
        each sign that all of them have. None means the multinomial loss, generalised
        cross-entropy at q = 0.4 and 0.9, and the shared hinge; or on sparse X with
        1,000 or more columns in use, the multinomial and Crammer-Singer losses. A blend
        of these also has closed-form members, and members whose columns are scaled by
        their relevance. If `scoring` is a metric of the labels other than accuracy, and
        one class is over three times another, two multinomial models with class weights
        join them. Their probabilities lean towards the rare classes.
    weight_decays : array-like, default=None
        Each candidate is tried at each. None means a search that suits the scale of
        X, goes on in either direction while that pays, and cuts short the default
        candidates that are losing.
    blend : "auto", True or False, default="auto"
        False takes the best single candidate, with its scores scaled to log odds.
        "auto" blends the default candidates, and takes the best of any others.
    class_weight : dict or "balanced", default=None
        If given, it replaces that of each candidate, and the probabilities are those
        of the reweighted classes.
    cv : int, splitter or iterable of splits, default=None
        As in `GridSearchCV`. None means five stratified folds, or as many as the
        largest class has rows.
    scoring : str or callable, default=None
        One score, as in `GridSearchCV`, which then decides alone. None asks for the
        most accurate model whose log-loss, AUC and macro F1 are about as good as tuned
        logistic regression's. `score` and `cv_results_` then give accuracy.
    n_jobs : int, default=None
        The folds to fit at once, on threads that share X.
    verbose : int, default=0
        1 shows a progress bar over the members.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
        The change in the log odds for a unit of each feature.
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
        The log odds at the origin.
    blend_weights_ : dict
        The weight of each member's log odds in the sum, by name, for those with any.
    best_estimator_ : estimator
        The best single candidate at its best decay, fitted on all the data.
    weight_decay_ : float
        That decay.
    best_score_ : float
        That candidate's mean score over the folds.
    best_params_ : dict
        Its "candidate", which is a position in `candidates_`, "loss" and
        "weight_decay".
    best_index_ : int
        Its position in `cv_results_`.
    cv_results_ : dict
        A row for each candidate and decay that was tried, under the keys of
        `GridSearchCV`, without times. "brier_score" is that of the out-of-fold
        probabilities. If a candidate has an `l1_ratio`, "mean_n_features" counts the
        features in use.
    candidates_ : list of estimators
        The candidates, unfitted.
    temperature_, smoothing_ : float
        1 and 0, except in a model that was stored by skspw 0.1. Its probabilities are
        `(1 - smoothing_) * softmax(scores / temperature_) + smoothing_ / n_classes`.
    n_splits_ : int
        The number of folds.
    classes_, n_features_in_, feature_names_in_
        As in any scikit-learn classifier.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> X, y = load_wine(return_X_y=True)
    >>> model = make_pipeline(StandardScaler(), LinearClassifierCV()).fit(X, y)
    >>> model.predict_proba(X[:1]).round(1)
    array([[1., 0., 0.]])
    """

    _softmax = Softmax()
    """The link. The loader replaces it in a model that skspw 0.1 has fitted."""

    def __init__(
        self,
        candidates: Sequence[Any] | None = None,
        weight_decays: Any = None,
        *,
        blend: bool | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        cv: Any = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.candidates = candidates
        self.weight_decays = weight_decays
        self.blend = blend
        self.class_weight = class_weight
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def penalty(self) -> str:
        """The penalty of the best classifier, which `SelectFromModel` reads."""
        check_is_fitted(self)
        return self.best_estimator_.penalty

    def to_linear_(self) -> LogisticRegression:
        """A `LogisticRegression` with the same probabilities, which needs no skspw.

        It is for prediction only: refitting or cloning it trains another model. That of
        a model stored by skspw 0.1 lacks the `smoothing_`.

        Returns
        -------
        model : LogisticRegression
        """
        check_is_fitted(self)
        fit_intercept = self.best_estimator_.fit_intercept
        model = SurrogateLinearClassifier(fit_intercept=fit_intercept)
        coef, intercept = map(self._softmax.log_odds, check_coef(self))
        _give(model, coef, intercept, self)
        return model.to_linear_()

    def _link(self) -> Callable[[ndarray], ndarray]:
        return self._softmax.log_probabilities

    def _check_parameters(self) -> None:
        check_parameters(SurrogateLinearClassifier(class_weight=self.class_weight))
        is_valid = isinstance(self.blend, bool | np.bool_) or self.blend == "auto"
        require(is_valid, "blend", self.blend, "'auto', True or False")
        check_weight_decays(self.weight_decays)
        own = (
            [SurrogateLinearClassifier()]
            if self.candidates is None
            else self.candidates
        )
        is_valid = isinstance(own, list | tuple) and len(own) > 0
        is_valid = is_valid and all(isinstance(c, BaseSurrogateClassifier) for c in own)
        require(is_valid, "candidates", own, "None or a list of skspw classifiers")
        for candidate in own:
            check_parameters(candidate)
            if not given_bounds(candidate).are_signs:
                raise ValueError(
                    "LinearClassifierCV rescales its candidates to log odds, so it "
                    "keeps only bounds of 0, which are signs. For others use "
                    "WeightDecayCV."
                )

    def _tuner(self, inputs: Inputs) -> "BlendSearch":
        from .strategy import linear_search

        own = [clone(candidate) for candidate in self.candidates or []]
        return linear_search(self, inputs, own, check_weight_decays(self.weight_decays))

    def _refit(self, tuner: Any, outcome: "Outcome", node: CallbackNode | None) -> None:
        from .._fit import abandoned_by

        blend, classifier = tuner.blend(outcome), outcome.member.classifier
        X, y, *_ = inputs = tuner.inputs
        weights = weights_for(classifier, inputs.sample_weight)
        coef = None
        if tuner.blends and tuner.out_of_fold.is_informative:
            coef = tuner.refit(blend)
        if node is not None:
            tuner.cv.kept.clear()  # The last fit may need the memory.
        best, result = refit(outcome, classifier, (X, y, weights), node)
        if coef is not None:
            abandoned = abandoned_by(tuner.whole.training_data(classifier), coef)
            result = replace(result, message="", abandoned=abandoned)
            model = tuner.to_model(coef)
            _give(self, model.coef_, model.intercept_, best)
        else:
            scale, offsets = outcome.best.calibration
            intercept = (scale * best.intercept_ + offsets).astype(
                best.intercept_.dtype
            )
            _give(self, scale * best.coef_, intercept, best)
        if node is not None:
            best._warn(result, _REMEDY, stacklevel=5)
        self._set_best(outcome, best)
        self.candidates_ = [m.classifier for m in tuner.members if m.is_candidate]
        self.blend_weights_, self._softmax = blend.weights, Softmax()
        self.temperature_, self.smoothing_ = 1.0, 0.0


def _give(model: Any, coef: Any, intercept: ndarray, source: Any) -> None:
    """Give a model weights, with the classes and features of a fitted `source`."""
    model.coef_, model.intercept_, model.classes_ = coef, intercept, source.classes_
    names = getattr(source, "feature_names_in_", None)
    model._set_features(source.n_features_in_, names)
