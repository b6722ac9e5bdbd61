"""What the two searches have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from sklearn import config_context
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.validation import check_is_fitted

from .._persistence import VersionedEstimator
from .._utils.callbacks import CallbackNode
from .._utils.compat import AutoRequestMixin, CallbackSupportMixin
from .._utils.pipelines import final_step
from .._utils.progress import progress_bar
from .._utils.tensors import from_tensor
from .._validation.params import ExplainsForeignNames
from .._validation.X import is_dask
from .._validation.y import check_labels
from .inputs import is_routing, localised, refuse_unrouted
from .scoring import Scoring

if TYPE_CHECKING:
    from .._fit import FitResult


def refit(
    data: Sequence[Any], classifier: Any, weight_decay: float, node: CallbackNode
) -> tuple[Any, "FitResult"]:
    """Fit a clone at a decay to the `data`: X, y and the sample weights."""
    winner = clone(classifier).set_params(weight_decay=weight_decay)
    with node.delegated("refit", winner):
        return winner, winner._fit(*data)


def preview(data: Sequence[Any], classifier: Any, weight_decay: float) -> Any:
    """Give the model of `refit` for a callback to look at, without calling any."""
    model = clone(classifier).set_params(weight_decay=weight_decay)
    checked = model._training_data(*data)
    return model._fitted(model._solve(checked), checked)


class BaseSearch(
    CallbackSupportMixin,
    AutoRequestMixin,
    ClassifierMixin,
    VersionedEstimator,
    ExplainsForeignNames,
    ABC,
):
    """Scores a fitted search, and routes metadata to the scorer and the splitter."""

    cv: Any
    verbose: int
    best_estimator_: Any

    @property
    def penalty(self) -> str:
        """The penalty of the best classifier, which `SelectFromModel` reads."""
        return final_step(self._best())[1].penalty

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """The score of the fitted model under `scoring`.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            For the scorer.
        **params : dict
            For the scorer, with metadata routing on.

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
        return hasattr(self, "best_estimator_")

    @abstractmethod
    def _scoring(self) -> Scoring: ...

    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    def _scored_model(self) -> Any:
        return self._best()

    def _converted(self, X: Any) -> Any:
        """Convert a tensor to NumPy once, rather than on every fold."""
        return from_tensor(X)

    def _routes(self) -> bool:
        return is_routing()

    def _score_params(self, routed: Any, params: Mapping[str, Any]) -> Any:
        return routed.scorer.score

    def _router(self, scorer: Any) -> MetadataRouter:
        splitting = MethodMapping().add(caller="fit", callee="split")
        scoring = MethodMapping().add(caller="fit", callee="score")
        scoring.add(caller="score", callee="score")
        router = MetadataRouter(owner=type(self).__name__)
        router.add(splitter=self.cv, method_mapping=splitting)
        return router.add(scorer=scorer, method_mapping=scoring)

    def _progress(self, unit: str, total: int | None) -> AbstractContextManager:
        name = type(self).__name__
        return progress_bar(self.verbose, desc=name, unit=unit, total=total)
