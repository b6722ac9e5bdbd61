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
    "If those classes matter, set class_weight='balanced', or use scoring='f1_macro' "
    "or 'balanced_accuracy'"
)


class LinearClassifierCV(BlendingSearch, LinearModel):
    """A logistic model that blends linear classifiers tuned by cross-validation.

    Several linear classifiers, the members, are each tuned to the weight decay with the
    best out-of-fold probabilities. The blend is a sum of their log odds with
    non-negative weights, so it is itself a single linear model. `coef_` is in log odds,
    and `predict_proba` is the softmax of `decision_function`, or its logistic function
    for two classes. When the folds provide little evidence, the blend stays close to
    logistic regression.

    X may be an array, a sparse matrix, a memmap or a Dask array. The folds share it.

    Parameters
    ----------
    candidates : list of skspw classifiers, default=None
        The classifiers to tune. Their `weight_decay` is ignored. Any finite bounds on
        their coefficients must be 0, that is, sign constraints. The final model
        satisfies each constraint that all the candidates share.

        If None, the candidates use the multinomial loss, generalised cross-entropy with
        q = 0.4 and 0.9, and the shared hinge. On sparse X with 1,000 or more columns in
        use, they use the multinomial and Crammer-Singer losses instead. A blend of the
        default candidates also includes closed-form models and, if X is in memory,
        models whose columns are scaled by their relevance.

        Two class-weighted multinomial models are added to the defaults if `scoring` is
        a metric of predicted labels other than accuracy, `class_weight` is None, and
        one class is more than three times as large as another. Their probabilities are
        biased towards the rare classes.
    weight_decays : array-like, default=None
        The values of `weight_decay` to try for every candidate. If None, the search
        starts from a value that suits the scale of X, and moves in either direction
        while the model improves. It stops early for default candidates that are behind
        the others.
    blend : "auto", True or False, default="auto"
        Whether to blend the candidates. If False, the model is the best single
        candidate, with its scores rescaled to log odds. "auto" blends only if
        `candidates` is None.
    class_weight : dict or "balanced", default=None
        If given, it replaces the `class_weight` of every candidate. The predicted
        probabilities then refer to the reweighted classes.
    cv : int, splitter or iterable of splits, default=None
        The cross-validation strategy, as in `GridSearchCV`. If None, five stratified
        folds are used, or fewer if no class has five rows.
    scoring : str or callable, default=None
        A single metric, as in `GridSearchCV`, which alone selects the final model. If
        None, the most accurate model is selected among those whose log-loss, AUC and
        macro F1 are about as good as those of tuned logistic regression. `score` and
        `cv_results_` then report accuracy.
    n_jobs : int, default=None
        The number of folds to fit in parallel, on threads that share X.
    verbose : int, default=0
        1 shows a progress bar over the members.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
        The change in the log odds per unit of each feature.
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
        The log odds when all the features are zero.
    blend_weights_ : dict
        The weight of each member's log odds in the blend, by name. Members with a
        weight of zero are omitted.
    best_estimator_ : estimator
        The best single candidate at its best decay, fitted on all the data.
    weight_decay_ : float
        The weight decay of `best_estimator_`.
    best_score_ : float
        The mean cross-validated score of `best_estimator_`.
    best_params_ : dict
        The "candidate" (an index into `candidates_`), "loss" and "weight_decay" of
        `best_estimator_`.
    best_index_ : int
        The index of `best_estimator_` in `cv_results_`.
    cv_results_ : dict
        One row for each candidate and decay that was tried, with the same keys as in
        `GridSearchCV` but no timings. "brier_score" is the Brier score of the
        out-of-fold probabilities. If a candidate has a non-zero `l1_ratio`,
        "mean_n_features" is the mean number of features with a non-zero coefficient.
    candidates_ : list of estimators
        The candidates, unfitted.
    temperature_, smoothing_ : float
        Always 1 and 0, except in a model saved by skspw 0.1, whose probabilities are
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
    """The link function. It is replaced when a model fitted by skspw 0.1 is loaded."""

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
        """Export a `LogisticRegression` with the same probabilities.

        The result does not need skspw. It is for prediction only: refitting it or a
        clone of it trains a different model. For a model saved by skspw 0.1, the export
        omits `smoothing_`.

        Returns
        -------
        model : LogisticRegression
        """
        check_is_fitted(self)
        fit_intercept = self.best_estimator_.fit_intercept
        model = SurrogateLinearClassifier(fit_intercept=fit_intercept)
        coef, intercept = map(self._softmax.log_odds, check_coef(self))
        _set_weights(model, coef, intercept, self)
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
                    "supports only bounds of 0, which constrain the sign. For other "
                    "bounds, use WeightDecayCV."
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
            _set_weights(self, model.coef_, model.intercept_, best)
        else:
            scale, offsets = outcome.best.calibration
            intercept = (scale * best.intercept_ + offsets).astype(
                best.intercept_.dtype
            )
            _set_weights(self, scale * best.coef_, intercept, best)
        if node is not None:
            best._warn(result, _REMEDY, stacklevel=5)
        self._set_best(outcome, best)
        self.candidates_ = [m.classifier for m in tuner.members if m.is_candidate]
        self.blend_weights_, self._softmax = blend.weights, Softmax()
        self.temperature_, self.smoothing_ = 1.0, 0.0


def _set_weights(model: Any, coef: Any, intercept: ndarray, source: Any) -> None:
    """Set a model's weights, and copy the classes and features of a fitted `source`."""
    model.coef_, model.intercept_, model.classes_ = coef, intercept, source.classes_
    names = getattr(source, "feature_names_in_", None)
    model._set_features(source.n_features_in_, names)
