"""`WeightDecayCV`, which tunes the decay of one classifier or pipeline."""

import copy
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, Self

import numpy as np
from numpy import ndarray
from sklearn import config_context
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.metaestimators import available_if

from .._base import BaseSurrogateClassifier
from .._export import to_linear
from .._linear_model import LinearModel
from .._utils.callbacks import CallbackNode, watched
from .._utils.compat import explicit_requests_only, with_callback_routing
from .._utils.pipelines import (
    final_step,
    fit_preprocessing,
    transforms_features,
    weight_parameters,
    with_final_step,
)
from .._validation.params import check_parameters, explains_foreign_names, require
from .._validation.X import is_dask
from .base import BaseSearch, preview, refit
from .cross_validation import CrossValidator
from .folds import Fold, PipelineFold, shared_data
from .grids import check_grid, default_grid, freeing_decays, warn_if_still_rising
from .inputs import Inputs, Metadata, check_inputs, is_routing, weighting
from .path import PathSearch
from .scoring import Scoring
from .trials import (
    SELECTIONS,
    Trial,
    best_index,
    require_scores,
    tabulate,
    warn_of_convergence,
)

_GATHERED = (
    "A step of the pipeline has gathered the Dask X into this process. Use steps that "
    "keep it lazy, or pass X.compute()."
)


def _wrapped_has(method: str) -> Callable[["WeightDecayCV"], Any]:
    return lambda self: getattr(
        getattr(self, "best_estimator_", self.estimator), method
    )


def _of_the_classifier(name: str, *, if_transformed: str | None = None) -> Any:
    """Make a property of an attribute that is stored once, in the best classifier.

    Behind a step that transforms X it is that of the "pipeline", or is "absent".
    """

    def owner(self: "WeightDecayCV") -> Any:
        if not (if_transformed and transforms_features(self._best())):
            return final_step(self._best())[1]
        if if_transformed == "pipeline":
            return self._best()
        raise AttributeError(
            f"This WeightDecayCV has no {name}, as its pipeline transforms X. Use "
            f"best_estimator_[-1].{name}, on the rows that "
            "best_estimator_[:-1].transform gives."
        )

    return property(
        lambda self: getattr(owner(self), name),
        lambda self, value: setattr(owner(self), name, value),
        lambda self: delattr(owner(self), name),
    )


class WeightDecayCV(MetaEstimatorMixin, BaseSearch):
    """Choose `weight_decay` by cross-validation, sharing work between the decays.

    Each fold fits its preprocessing and its Gram matrix once. A convex loss walks from
    the strongest decay to the weakest, each fit starting from the last. A non-convex
    loss starts afresh at each decay, as `adamw` does, since a class that it gives up
    never returns. A hinge that separates a fold's rows is not fitted again. So every
    model is as good as a plain fit, and the winner is one.

    Parameters
    ----------
    estimator : estimator
        An skspw classifier, or a Pipeline that ends in one.
    weight_decays : array-like, default=None
        The decays to try. None means a logarithmic grid suited to the solver, the
        sample weights, the penalty factors and the scale of the preprocessed X. With an
        `l1_ratio` it starts at the smallest decay that leaves only free features. It is
        extended while the score is still rising at one end, and to the scale of any
        columns far narrower than the rest, if those improve the model.
    cv : int, splitter or iterable of splits, default=None
        As in `GridSearchCV`. None means five stratified folds.
    scoring : str or callable, default=None
        One score, as in `GridSearchCV`. None means accuracy.
    selection : {"best", "one_standard_error"}, default="best"
        "best" takes the decay with the best mean score. Of several, it takes the one
        with the lowest log-loss, or the strongest if the loss gives no probabilities.
        "one_standard_error" takes the strongest decay whose mean is within one standard
        error of that, over the folds. With an `l1_ratio` it keeps fewer features.
    n_jobs : int, default=None
        The folds to run at once: on threads that share X, or for a Pipeline on
        joblib's backend.
    verbose : int, default=0
        1 shows a progress bar over the folds.

    Attributes
    ----------
    weight_decay_ : float
        The decay that `selection` has chosen.
    best_params_ : dict
        That decay, under its name in `estimator.set_params`.
    best_score_ : float
        Its mean score over the folds.
    best_index_ : int
        Its position in `cv_results_`.
    best_estimator_ : estimator
        A copy of `estimator` with that decay, fitted on all the data.
    cv_results_ : dict
        Parameters and test scores in the order of `weight_decays`, under the keys of
        `GridSearchCV`. There are no times, as the decays share their work. With an
        `l1_ratio`, "mean_n_features" counts the features in use in the folds.
    n_splits_ : int
        The number of folds.
    coef_, intercept_
        Those of the fitted classifier. They are absent if a step of a Pipeline
        transforms X, as they would not weigh X. Read them from `best_estimator_[-1]`.
    classes_, n_features_in_, feature_names_in_
        Those of `best_estimator_`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skspw import SurrogateLinearClassifier
    >>> search = WeightDecayCV(SurrogateLinearClassifier(), [1e-3, 0.1, 10])
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'weight_decay': 0.1}
    """

    coef_ = _of_the_classifier("coef_", if_transformed="absent")
    intercept_ = _of_the_classifier("intercept_", if_transformed="absent")
    classes_ = _of_the_classifier("classes_")
    n_features_in_ = _of_the_classifier("n_features_in_", if_transformed="pipeline")
    feature_names_in_ = _of_the_classifier(
        "feature_names_in_", if_transformed="pipeline"
    )

    @explains_foreign_names
    def __init__(
        self,
        estimator: Any,
        weight_decays: Any = None,
        *,
        cv: Any = None,
        scoring: Any = None,
        selection: str = "best",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.weight_decays = weight_decays
        self.cv = cv
        self.scoring = scoring
        self.selection = selection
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
        """Score every decay on every fold, and refit the best.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Or whatever the pipeline takes. Without one, no fold copies X.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Used by the classifier, the scorer, and each earlier step that takes it.
        groups : array-like of shape (n_samples,), default=None
            For a splitter such as `GroupKFold`.
        **params : dict
            For the estimator's `fit`. With metadata routing on, these, the weights
            and the groups go to whatever requests them, as in `GridSearchCV`.

        Returns
        -------
        self
        """
        classifier = self._checked_classifier()
        grid = None if self.weight_decays is None else check_grid(self.weight_decays)
        params |= {"sample_weight": sample_weight, "groups": groups}
        with config_context(enable_metadata_routing=self._routes()):
            X, y, classes, params = check_inputs(self._converted(X), y, params)
            inputs = Inputs(X, y, classes, self._route(params))
            preprocessing, *data = fit_preprocessing(
                self.estimator, X, y, inputs.metadata.fit
            )
            if is_dask(X) and not is_dask(data[0]):
                warnings.warn(_GATHERED, stacklevel=2)
            # This checks the data.
            path, freeing = _decays(classifier, data, grid)
            previews = cache(partial(preview, data, classifier))

            def so_far(trials: list[Trial]) -> Any:
                model = previews(self._chosen(trials))
                whole = with_final_step(preprocessing, model)
                return copy.copy(self)._record(trials, grid, whole)

            with watched(self, "fit", 2, X, y, **params) as node:
                trials, is_whole = self._search(inputs, path, freeing, node, so_far)
                require_scores(trials)
                warn_of_convergence(trials)
                if is_whole:
                    warn_if_still_rising(trials, best_index(trials))

                model, result = refit(data, classifier, self._chosen(trials), node)
                model._warn(result)
                self._record(trials, grid, with_final_step(preprocessing, model))
                node.end(lambda: self)
        return self

    def predict(self, X: Any) -> ndarray:
        """The predictions of `best_estimator_`."""
        return self._best().predict(X)

    def decision_function(self, X: Any) -> ndarray:
        """The scores of `best_estimator_`."""
        return self._best().decision_function(X)

    @available_if(_wrapped_has("predict_proba"))
    def predict_proba(self, X: Any) -> ndarray:
        """The probabilities of `best_estimator_`, if its loss has any."""
        return self._best().predict_proba(X)

    @available_if(_wrapped_has("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> ndarray:
        """The logarithm of `predict_proba`."""
        return self._best().predict_log_proba(X)

    def to_linear_(self) -> Any:
        """`best_estimator_` as a plain scikit-learn model; see `to_linear`."""
        return to_linear(self._best())

    def get_metadata_routing(self) -> Any:
        """Routes metadata to the estimator, the scorer and the splitter.

        If the search has been given requests of its own, and none of those three asks
        for sample weights, it hands them out as it does with routing off.
        """
        if self._is_consumer():
            return BaseEstimator.get_metadata_routing(self)
        return with_callback_routing(self, self._router_with_estimator())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"selection": "best"} | state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _router_with_estimator(self) -> MetadataRouter:
        router = self._router(Scoring(self.estimator, self.scoring).scorer)
        fitting = MethodMapping().add(caller="fit", callee="fit")
        return router.add(estimator=self.estimator, method_mapping=fitting)

    def _is_consumer(self) -> bool:
        """Return whether the search's own requests replace those of its parts."""
        if not hasattr(self, "_metadata_request"):
            return False
        with explicit_requests_only():
            return not self._router_with_estimator().consumes("fit", ["sample_weight"])

    def _routes(self) -> bool:
        return is_routing() and not self._is_consumer()

    def _converted(self, X: Any) -> Any:
        # The first step of a pipeline may need the tensor.
        return X if transforms_features(self.estimator) else super()._converted(X)

    def _checked_classifier(self) -> Any:
        classifier = final_step(self.estimator)[1]
        is_ours = isinstance(classifier, BaseSurrogateClassifier)
        expected = "an skspw classifier, or a Pipeline that ends in one"
        require(is_ours, "estimator", self.estimator, expected)
        check_parameters(classifier)
        is_known = isinstance(self.selection, str) and self.selection in SELECTIONS
        require(is_known, "selection", self.selection, f"one of {list(SELECTIONS)}")
        self._scoring()
        return clone(classifier)

    def _chosen(self, trials: list[Trial]) -> float:
        return trials[SELECTIONS[self.selection](trials)].weight_decay

    def _scoring(self) -> Scoring:
        is_accuracy = (
            self.scoring is None
            and type(final_step(self.estimator)[1]).score is LinearModel.score
            and not is_routing()  # The estimator's own requests then count.
        )
        return Scoring(self.estimator, "accuracy" if is_accuracy else self.scoring)

    def _route(self, params: Mapping[str, Any]) -> Metadata:
        if is_routing():
            routed = process_routing(self, "fit", **params)
            parts = routed.estimator.fit, routed.scorer.score, routed.splitter.split
            return Metadata(*parts)
        score, params = weighting(params), dict(params)
        groups, weights = params.pop("groups", None), params.pop("sample_weight", None)
        names = [] if weights is None else weight_parameters(self.estimator)
        fit = dict.fromkeys(names, weights) | params
        return Metadata(fit, score, {"groups": groups})

    def _search(
        self,
        inputs: Inputs,
        path: list[float],
        freeing: list[float] | None,
        node: CallbackNode,
        so_far: Callable[[list[Trial]], Any],
    ) -> tuple[list[Trial], bool]:
        """Give the trials, and say whether the callbacks let them all be made."""
        from .._fit import with_index

        estimator = clone(self.estimator)
        last = final_step(estimator)[1]
        last.device = with_index(last.device)  # Jobs run in other threads.
        make_fold: Any = partial(PipelineFold, inputs, estimator)
        if not isinstance(estimator, Pipeline):
            data = shared_data(last, [last], inputs.X, inputs.y, inputs.classes)
            make_fold = partial(Fold, inputs, data)
        shares_X = estimator is last or is_dask(inputs.X)
        n_decays = len(path) if freeing is None else None
        with (
            CrossValidator(make_fold, inputs.splits(self.cv), self.n_jobs) as cv,
            node.steps("search", n_decays, "model", so_far) as steps,
        ):
            select = SELECTIONS[self.selection]
            search = PathSearch(last, cv, self._scoring(), shares_X, select)
            units = (
                ("model", n_decays) if steps.are_watched else ("fold", len(cv.splits))
            )
            with self._progress(*units) as count:
                search.run(path, freeing, steps, count)
        return search.trials, not steps.is_stopped

    def _record(self, trials: list[Trial], grid: ndarray | None, best: Any) -> Self:
        prefix, classifier = final_step(best)
        tried = {trial.weight_decay: trial for trial in trials}
        decays = (
            list(tried) if grid is None else [d for d in grid.tolist() if d in tried]
        )
        self.cv_results_ = tabulate(
            [tried[decay] for decay in decays],
            [{f"{prefix}weight_decay": decay} for decay in decays],
            [classifier],
        )
        self.weight_decay_, self.n_splits_ = (
            classifier.weight_decay_,
            len(trials[0].scores),
        )
        self.best_index_ = decays.index(self.weight_decay_)
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        self.best_estimator_ = best
        return self


def _decays(
    classifier: Any, arrays: Sequence[Any], grid: ndarray | None
) -> tuple[list[float], list[float] | None]:
    """Give the falling path, and unless it is the user's, the `freeing_decays`."""
    data = clone(classifier)._training_data(*arrays)
    classifier._rules(data)  # A pipeline's folds pass over names that they lack.
    path = np.unique(default_grid(classifier, data) if grid is None else grid)[
        ::-1
    ].tolist()
    return path, freeing_decays(classifier, data, path[-1]) if grid is None else None
