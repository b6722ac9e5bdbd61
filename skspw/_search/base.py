"""Base classes of the searches: `fit`, metadata routing and fitted attributes."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from sklearn import config_context
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.metadata_routing import (
    UNUSED,
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.validation import check_is_fitted

from .._base import fitted_copy
from .._persistence import VersionedEstimator
from .._utils.callbacks import CallbackNode, watched
from .._utils.compat import (
    AutoRequestMixin,
    CallbackSupportMixin,
    with_callback_routing,
)
from .._utils.tensors import from_tensor
from .._validation.params import ExplainsForeignNames
from .._validation.X import is_dask
from .._validation.y import check_labels
from .inputs import (
    Inputs,
    Metadata,
    check_inputs,
    is_routing,
    localised,
    refuse_unrouted,
    weighting,
)
from .scoring import Scoring

if TYPE_CHECKING:
    from .._fit import FitResult
    from .strategy.tuning import Outcome, Tuner


def refit(
    outcome: "Outcome", classifier: Any, data: Sequence[Any], node: CallbackNode | None
) -> tuple[Any, "FitResult"]:
    """Fit a clone with the best weight decay to `data`: X, y and the sample weights.

    If `node` is None, the fit is a preview for a callback, so it runs no callbacks.
    """
    winner = clone(classifier).set_params(weight_decay=outcome.best.weight_decay)
    if node is not None:
        with node.delegated("refit", winner):
            return winner, winner._fit(*data)
    if outcome.best.preview is None:
        checked = winner._training_data(*data)
        result = winner._solve(checked)
        outcome.best.preview = fitted_copy(winner, result, checked), result
    return outcome.best.preview


class BaseSearch(
    CallbackSupportMixin,
    AutoRequestMixin,
    ClassifierMixin,
    VersionedEstimator,
    ExplainsForeignNames,
    ABC,
):
    """Runs a `Tuner`, stores its results, and routes the metadata."""

    cv: Any
    scoring: Any
    verbose: int

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        **params: Any,
    ) -> Self:
        """Tune the model by cross-validation, then refit it on all the data.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training data. See the class docstring for the other accepted types.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Passed to the fits and to the scorer. `WeightDecayCV` also passes them to
            each step of a pipeline that accepts them.
        groups : array-like of shape (n_samples,), default=None
            Group labels, for a splitter such as `GroupKFold`.
        **params : dict
            In `WeightDecayCV`, these go to the `fit` of the estimator. With metadata
            routing enabled, these parameters, `sample_weight` and `groups` go to the
            objects that request them, as in `GridSearchCV`.

        Returns
        -------
        self
        """
        self._check_parameters()
        params |= {"sample_weight": sample_weight, "groups": groups}
        with config_context(enable_metadata_routing=self._routes()):
            X, y, classes, params = check_inputs(self._converted(X), y, params)
            tuner = self._tuner(Inputs(X, y, classes, self._route(params)))

            so_far = partial(self._recorded, tuner, None)
            with watched(self, "fit", 2, X, y, **params) as node, tuner.cv:
                with node.steps("search", tuner.n_steps, "model", so_far) as steps:
                    tuner.run(steps, self.verbose, type(self).__name__)
                    tuner.warn(is_whole=not steps.is_stopped)
                self._become(self._recorded(tuner, node))
                node.end(lambda: self)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """Return the score of the fitted model, as defined by `scoring`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The test data, of any type that `fit` accepts.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Passed to the scorer.
        **params : dict
            Passed to the scorer. Requires metadata routing to be enabled.

        Returns
        -------
        score : float
        """
        model, scoring = self._scored_model(), self._scoring()
        is_lazy = is_dask(X) or is_dask(y)
        params |= {"sample_weight": sample_weight}
        X, y, params = localised(self._converted(X), y, params)
        y = check_labels(y, may_be_distinct=True) if is_lazy else y
        with config_context(enable_metadata_routing=self._routes()):
            if is_routing():
                routed = process_routing(self, "score", **params)
                params = self._score_params(routed, params)
            else:
                refuse_unrouted(params, known=["sample_weight"])
            return scoring(model, X, y, params)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cv_results_")

    @abstractmethod
    def _check_parameters(self) -> None: ...

    @abstractmethod
    def _tuner(self, inputs: Inputs) -> "Tuner": ...

    @abstractmethod
    def _refit(self, tuner: Any, outcome: "Outcome", node: CallbackNode | None) -> None:
        """Fit the chosen model to all the rows. `node` is as in `refit`."""

    @abstractmethod
    def _scoring(self) -> Scoring: ...

    @abstractmethod
    def _scored_model(self) -> Any: ...

    @abstractmethod
    def _fit_params(self, routed: Any, params: dict[str, Any]) -> Mapping[str, Any]:
        """Select the metadata for the fits. `routed` is None if routing is off."""

    def _recorded(self, tuner: "Tuner", node: CallbackNode | None) -> Self:
        """Return a fitted copy of the search, from the results so far."""
        model, outcome = copy.copy(self), tuner.outcome()
        model.cv_results_, model.n_splits_ = outcome.cv_results, len(tuner.cv.splits)
        model._refit(tuner, outcome, node)
        return model

    def _set_best(self, outcome: "Outcome", estimator: Any) -> None:
        """Record the best single classifier, under the names of `GridSearchCV`."""
        self.best_estimator_, self.weight_decay_ = estimator, outcome.best.weight_decay
        self.best_index_ = index = outcome.best_index
        self.best_params_ = outcome.cv_results["params"][index]
        self.best_score_ = float(outcome.cv_results["mean_test_score"][index])

    def _converted(self, X: Any) -> Any:
        """Convert a tensor to NumPy once, rather than on every fold."""
        return from_tensor(X)

    def _routes(self) -> bool:
        return is_routing()

    def _route(self, params: Mapping[str, Any]) -> Metadata:
        params = dict(params)
        if is_routing():
            routed = process_routing(self, "fit", **params)
            score, split = self._score_params(routed, params), routed.splitter.split
            return Metadata(self._fit_params(routed, params), score, split)
        score, split = weighting(params), {"groups": params.pop("groups", None)}
        return Metadata(self._fit_params(None, params), score, split)

    def _score_params(self, routed: Any, params: Mapping[str, Any]) -> Any:
        return routed.scorer.score

    def _router(self, scorer: Any) -> MetadataRouter:
        splitting = MethodMapping().add(caller="fit", callee="split")
        scoring = MethodMapping().add(caller="fit", callee="score")
        scoring.add(caller="score", callee="score")
        router = MetadataRouter(owner=type(self).__name__)
        router.add(splitter=self.cv, method_mapping=splitting)
        return router.add(scorer=scorer, method_mapping=scoring)


class BlendingSearch(BaseSearch):
    """A search that is itself the final model, so it consumes the sample weights."""

    __metadata_request__fit = {"groups": UNUSED}  # The splitter asks for them.

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the metadata routing to this search, its scorer and its splitter."""
        scorer = None if self.scoring is None else self._scoring().scorer
        return with_callback_routing(self, self._router(scorer).add_self_request(self))

    def _scored_model(self) -> Any:
        check_is_fitted(self)
        return copy.copy(self).set_params(scoring=None)  # A scorer may call `score`.

    def _scoring(self) -> Scoring:
        return Scoring(self, "accuracy" if self.scoring is None else self.scoring)

    def _fit_params(self, routed: Any, params: dict[str, Any]) -> Mapping[str, Any]:
        if routed is None:
            refuse_unrouted(params, known=["sample_weight", "groups"])
        return weighting(params)

    def _score_params(self, routed: Any, params: Mapping[str, Any]) -> Any:
        # The default score, accuracy, uses the weights passed to the search itself.
        return weighting(params) if self.scoring is None else routed.scorer.score
