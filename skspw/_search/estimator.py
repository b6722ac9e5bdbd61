"""`WeightDecayCV`, which tunes the decay of one classifier or pipeline."""

import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from numpy import ndarray
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._base import BaseSurrogateClassifier
from .._export import to_linear
from .._linear_model import LinearModel
from .._utils.callbacks import CallbackNode
from .._utils.compat import explicit_requests_only, with_callback_routing
from .._utils.pipelines import (
    final_step,
    fit_preprocessing,
    transforms_features,
    weight_parameters,
    with_final_step,
)
from .._validation.params import (
    check_parameters,
    check_weight_decays,
    require,
)
from .._validation.X import is_dask
from .base import BaseSearch, refit
from .inputs import Inputs, is_routing
from .scoring import Scoring

if TYPE_CHECKING:
    from .strategy import DecaySearch
    from .strategy.tuning import Outcome

_SELECTIONS = ["best", "one_standard_error"]
_GATHERED = (
    "A step of the pipeline has gathered the Dask X into this process. Use steps that "
    "keep it lazy, or pass X.compute()."
)


def _wrapped_has(method: str) -> Callable[["WeightDecayCV"], Any]:
    return lambda self: getattr(
        getattr(self, "best_estimator_", self.estimator), method
    )


def _of_the_classifier(name: str, *, if_transformed: str | None = None) -> Any:
    """Return a property that forwards an attribute to the best classifier.

    `if_transformed` applies if a pipeline step transforms X. "pipeline" forwards the
    attribute to the pipeline instead, and "absent" raises an AttributeError.
    """

    def owner(self: "WeightDecayCV") -> Any:
        if not (if_transformed and transforms_features(self._best())):
            return final_step(self._best())[1]
        if if_transformed == "pipeline":
            return self._best()
        raise AttributeError(
            f"This WeightDecayCV has no {name}, as its pipeline transforms X. Use "
            f"best_estimator_[-1].{name}, on the rows that "
            "best_estimator_[:-1].transform returns."
        )

    return property(
        lambda self: getattr(owner(self), name),
        lambda self, value: setattr(owner(self), name, value),
        lambda self: delattr(owner(self), name),
    )


class WeightDecayCV(MetaEstimatorMixin, BaseSearch):
    """Choose `weight_decay` by cross-validation, sharing work between the decays.

    The preprocessing and the Gram matrix are computed once per fold. With a convex
    loss, the decays are fitted from the strongest to the weakest, each warm-started
    from the previous one. With a non-convex loss or the `adamw` solver, each decay is
    fitted from scratch, because a class that is lost under strong regularisation would
    not be recovered. Once a hinge loss separates a fold's rows, the fit is reused for
    the weaker decays. Every model is therefore as good as an independent fit, and
    `best_estimator_` is an ordinary fit to all the data.

    X may be of any type that the estimator accepts. Unless the estimator is a pipeline,
    the folds share X without copying it.

    Parameters
    ----------
    estimator : estimator
        An skspw classifier, or a Pipeline that ends in one.
    weight_decays : array-like, default=None
        The values of `weight_decay` to try. If None, a logarithmic grid is chosen from
        the solver, the sample weights, the penalty factors and the scale of the
        preprocessed X. With a non-zero `l1_ratio`, it starts at the smallest decay that
        leaves only unpenalised features. The grid is extended while the score is still
        improving at one end. It is also extended to suit columns of much smaller
        variance than the rest, if they improve the model.
    cv : int, splitter or iterable of splits, default=None
        The cross-validation strategy, as in `GridSearchCV`. If None, five stratified
        folds are used, or fewer if no class has five rows.
    scoring : str or callable, default=None
        A single metric, as in `GridSearchCV`. If None, accuracy is used.
    selection : {"best", "one_standard_error"}, default="best"
        How the decay is chosen. "best" takes the highest mean score. Ties go to the
        lowest log-loss, or to the strongest decay if the loss has no probabilities.

        "one_standard_error" takes the strongest decay whose mean score is within one
        standard error, over the folds, of the best. With a non-zero `l1_ratio`, this
        keeps fewer features. Among those decays, it skips any whose signal is more than
        30% below the largest. The signal is the improvement in held-out log-loss over
        predicting the class frequencies or, if the loss has no probabilities, the
        square of the Gini coefficient 2 AUC - 1.
    n_jobs : int, default=None
        The number of folds to fit in parallel. They run on threads that share X or, for
        a Pipeline, on joblib's backend.
    verbose : int, default=0
        1 shows a progress bar over the folds.

    Attributes
    ----------
    weight_decay_ : float
        The decay that `selection` has chosen.
    best_params_ : dict
        The chosen decay, keyed by its name in `estimator.set_params`.
    best_score_ : float
        The mean cross-validated score of the chosen decay.
    best_index_ : int
        The index of the chosen decay in `cv_results_`.
    best_estimator_ : estimator
        A clone of `estimator` with the chosen decay, fitted on all the data.
    cv_results_ : dict
        The parameters and test scores, in the order of `weight_decays` and with the
        same keys as in `GridSearchCV`. There are no timings, because the decays share
        their work. With a non-zero `l1_ratio`, "mean_n_features" is the number of
        features with a non-zero coefficient, averaged over the folds.
    n_splits_ : int
        The number of folds.
    coef_, intercept_
        The coefficients and intercept of the fitted classifier. They are unavailable if
        a pipeline step transforms X, because they would not apply to the columns of X.
        In that case, read them from `best_estimator_[-1]`.
    classes_, n_features_in_, feature_names_in_
        The same as in `best_estimator_`.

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

    @property
    def penalty(self) -> str:
        """The penalty of the best classifier, which `SelectFromModel` reads."""
        return final_step(self._best())[1].penalty

    def predict(self, X: Any) -> ndarray:
        """Predict the class of each row of X with `best_estimator_`."""
        return self._best().predict(X)

    def decision_function(self, X: Any) -> ndarray:
        """Return the decision function of `best_estimator_` on X."""
        return self._best().decision_function(X)

    @available_if(_wrapped_has("predict_proba"))
    def predict_proba(self, X: Any) -> ndarray:
        """Return the class probabilities of `best_estimator_`, if its loss has any."""
        return self._best().predict_proba(X)

    @available_if(_wrapped_has("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> ndarray:
        """Return the logarithm of `predict_proba`."""
        return self._best().predict_log_proba(X)

    def to_linear_(self) -> Any:
        """Export `best_estimator_` as a plain scikit-learn model; see `to_linear`."""
        return to_linear(self._best())

    def get_metadata_routing(self) -> Any:
        """Return the metadata routing to the estimator, the scorer and the splitter.

        If requests have been set on the search itself, and none of those three requests
        sample weights, the search passes the weights on as if routing were disabled.
        """
        if self._is_consumer():
            return BaseEstimator.get_metadata_routing(self)
        return with_callback_routing(self, self._router_with_estimator())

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

    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    _scored_model = _best

    def _check_parameters(self) -> None:
        classifier = final_step(self.estimator)[1]
        is_ours = isinstance(classifier, BaseSurrogateClassifier)
        expected = "an skspw classifier, or a Pipeline that ends in one"
        require(is_ours, "estimator", self.estimator, expected)
        check_parameters(classifier)
        check_weight_decays(self.weight_decays)
        is_known = isinstance(self.selection, str) and self.selection in _SELECTIONS
        require(is_known, "selection", self.selection, f"one of {_SELECTIONS}")
        self._scoring()

    def _scoring(self) -> Scoring:
        is_accuracy = (
            self.scoring is None
            and type(final_step(self.estimator)[1]).score is LinearModel.score
            and not is_routing()  # The estimator's own requests then count.
        )
        return Scoring(self.estimator, "accuracy" if is_accuracy else self.scoring)

    def _fit_params(self, routed: Any, params: dict[str, Any]) -> Mapping[str, Any]:
        if routed is not None:
            return routed.estimator.fit
        weights = params.pop("sample_weight", None)
        names = [] if weights is None else weight_parameters(self.estimator)
        return dict.fromkeys(names, weights) | params

    def _tuner(self, inputs: Inputs) -> "DecaySearch":
        from .strategy import DecaySearch

        X, y, _, metadata = inputs
        whole = fit_preprocessing(self.estimator, X, y, metadata.fit)
        if inputs.is_lazy and not is_dask(whole.X):
            warnings.warn(_GATHERED, stacklevel=3)
        decays = check_weight_decays(self.weight_decays)
        return DecaySearch(self, inputs, self._scoring(), whole, decays)

    def _refit(self, tuner: Any, outcome: "Outcome", node: CallbackNode | None) -> None:
        preprocessing, *data = tuner.whole
        model, result = refit(outcome, final_step(self.estimator)[1], data, node)
        if node is not None:
            model._warn(result, stacklevel=5)
        self._set_best(outcome, with_final_step(preprocessing, model))
