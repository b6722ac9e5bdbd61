"""`LinearClassifierCV`, a logistic model that blends tuned linear classifiers."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy import ndarray
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, process_routing

from .._classifiers import SurrogateLinearClassifier
from .._linear_model import LinearModel
from .._persistence import stored_version
from .._utils.callbacks import watched
from .._utils.compat import with_callback_routing
from .._validation.coef import check_coef
from .._validation.params import check_parameters, explains_foreign_names, require
from .base import BaseSearch, preview, refit
from .blend import Term
from .candidates import check_candidates, describe
from .grids import check_grid
from .inputs import (
    Inputs,
    Metadata,
    check_inputs,
    is_routing,
    refuse_unrouted,
    weighting,
    weights_for,
)
from .scoring import Scoring
from .selection import Choice, MemberSearch

_REMEDY = (
    "If they matter, set class_weight='balanced', or choose by scoring='f1_macro' or "
    "'balanced_accuracy'"
)


class LinearClassifierCV(BaseSearch, LinearModel):
    """A logistic model that is a blend of linear classifiers, by cross-validation.

    Each member of the blend takes the weight decay at which its out-of-fold
    probabilities are best. The blend is a non-negative sum of the members, and so is
    one linear model: `coef_` holds log odds, and `predict_proba` is the softmax of
    `decision_function`, or for two classes its logistic function.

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

    __metadata_request__fit = {"groups": UNUSED}  # The splitter asks for them.

    @explains_foreign_names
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

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        **params: Any,
    ) -> Self:
        """Tune the members, choose their weights, and fit them to all the data.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            The folds share it. If it is in memory, a member with scaled columns copies
            one fold's rows at a time.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Used by the fits, the probabilities and the scorer.
        groups : array-like of shape (n_samples,), default=None
            For a splitter such as `GroupKFold`.
        **params : dict
            With metadata routing on, these, the weights and the groups go to the
            scorer and the splitter if they request them.

        Returns
        -------
        self
        """
        check_parameters(SurrogateLinearClassifier(class_weight=self.class_weight))
        is_valid = isinstance(self.blend, bool | np.bool_) or self.blend == "auto"
        require(is_valid, "blend", self.blend, "'auto', True or False")
        grid = None if self.weight_decays is None else check_grid(self.weight_decays)
        own = [] if self.candidates is None else check_candidates(self.candidates)
        params |= {"sample_weight": sample_weight, "groups": groups}
        X, y, classes, params = check_inputs(self._converted(X), y, params)
        inputs = Inputs(X, y, classes, self._route(params))
        search = MemberSearch(self, inputs, own, grid)

        def arguments(best: Term) -> tuple[Any, Any, float]:
            weights = weights_for(best.member.classifier, inputs.sample_weight)
            return (X, y, weights), best.member.classifier, best.trial.weight_decay

        def so_far() -> Any:
            choice = search.choose()
            return copy.copy(self)._record(choice, preview(*arguments(choice.best)))

        with (
            watched(self, "fit", 2, X, y, **params) as node,
            self._progress("member", len(search.members) + 1) as count,
        ):
            with search.cv, node.steps("search", None, "model", so_far) as steps:
                search.tuner.run(search.members, steps, count)
                choice = search.choose()
                search.warn(choice.best, is_whole=not steps.is_stopped)
            best, result = refit(*arguments(choice.best), node)
            if choice.coef is not None:  # The best candidate is then not the model.
                result = replace(result, message="", abandoned=choice.abandoned)
            best._warn(result, _REMEDY)
            self._record(choice, best)
            count()
            node.end(lambda: self)
        return self

    def to_linear_(self) -> LogisticRegression:
        """A `LogisticRegression` with the same probabilities, which needs no skspw.

        It is for prediction only: refitting or cloning it trains another model. That of
        a model stored by skspw 0.1 lacks the `smoothing_`.

        Returns
        -------
        model : LogisticRegression
        """
        model = SurrogateLinearClassifier(fit_intercept=self._best().fit_intercept)
        coef, intercept = (part / self.temperature_ for part in check_coef(self))
        _give(model, coef, intercept, self)
        return model.to_linear_()

    def get_metadata_routing(self) -> MetadataRouter:
        """Take sample weights, and route metadata to the scorer and the splitter."""
        scorer = None if self.scoring is None else self._scoring().scorer
        return with_callback_routing(self, self._router(scorer).add_self_request(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if stored_version(state) < 3:
            self.blend = "auto"
            if best := state.get("best_estimator_"):
                _give(self, best.coef_, best.intercept_, best)
                self.blend_weights_ = {describe(best): 1.0}

    def _link(self) -> Callable[[ndarray], ndarray]:
        return partial(_log_probabilities, self.temperature_, self.smoothing_)

    def _scored_model(self) -> Any:
        self._best()
        return copy.copy(self).set_params(scoring=None)  # A scorer may call `score`.

    def _scoring(self) -> Scoring:
        return Scoring(self, "accuracy" if self.scoring is None else self.scoring)

    def _route(self, params: Mapping[str, Any]) -> Metadata:
        if is_routing():
            routed = process_routing(self, "fit", **params)
            score, split = self._score_params(routed, params), routed.splitter.split
        else:
            refuse_unrouted(params, known=["sample_weight", "groups"])
            score, split = weighting(params), {"groups": params.get("groups")}
        return Metadata(weighting(params), score, split)

    def _score_params(self, routed: Any, params: Mapping[str, Any]) -> Any:
        # Its own accuracy takes its own weights.
        return weighting(params) if self.scoring is None else routed.scorer.score

    def _record(self, choice: Choice, best: Any) -> Self:
        self.candidates_, self.cv_results_ = choice.candidates, choice.cv_results
        self.best_index_ = index = choice.best_index
        self.n_splits_ = len(choice.best.trial.scores)
        self.best_params_ = self.cv_results_["params"][index]
        self.best_score_ = float(self.cv_results_["mean_test_score"][index])
        self.best_estimator_, self.weight_decay_ = best, best.weight_decay_
        self.blend_weights_ = choice.weights
        self.temperature_, self.smoothing_ = 1.0, 0.0
        temperature = choice.best.trial.temperature
        alone = best.coef_ / temperature, best.intercept_ / temperature
        coef, intercept = choice.coef or alone
        _give(self, coef, intercept, best)
        return self


def _give(model: Any, coef: Any, intercept: ndarray, source: Any) -> None:
    """Give a model weights, with the classes and features of a fitted `source`."""
    model.coef_, model.intercept_, model.classes_ = coef, intercept, source.classes_
    names = getattr(source, "feature_names_in_", None)
    model._set_features(source.n_features_in_, names)


def _log_probabilities(temperature: float, smoothing: float, g: ndarray) -> ndarray:
    g = np.hstack([np.zeros_like(g), g]) if g.shape[1] == 1 else g
    # In float64, so that scores which differ do not tie.
    sharp = log_softmax(g.astype(np.float64) / temperature, axis=1)
    if not smoothing:
        return sharp
    return np.logaddexp(np.log1p(-smoothing) + sharp, np.log(smoothing / g.shape[1]))
