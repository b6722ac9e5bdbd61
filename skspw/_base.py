"""scikit-learn's rules for `fit`, and the bridge from an estimator to `fit_linear`."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from numpy import ndarray
from sklearn.exceptions import ConvergenceWarning

from ._linear_model import LinearModel
from ._options import SOLVERS, SolverOptions
from ._penalties import FeatureRules, Penalty, make_penalty
from ._utils.callbacks import (
    UNWATCHED,
    CallbackNode,
    CallbackSupportMixin,
    Steps,
    refuse_unused_params,
    watched,
)
from ._utils.imports import require_torch
from ._validation.coef import initial_coef, prepare_to_resume, require_same_problem
from ._validation.params import ExplainsForeignNames, check_parameters
from ._validation.rules import (
    check_rules,
    ineffective_bounds_message,
    may_exclude_zero,
)

if TYPE_CHECKING:
    from ._fit import FitResult, Loss, TrainingData

_NO_GROUP_GOES = (
    "feature_groups changes nothing at l1_ratio=0. Raise it to drop groups."
)


class BaseSurrogateClassifier(CallbackSupportMixin, LinearModel, ExplainsForeignNames):
    """Fits a copy of itself, so that a failure leaves the earlier model whole."""

    _LOSSES: ClassVar[tuple[str, ...]]
    _LOSSES_ELSEWHERE: ClassVar[dict[str, str]]
    """Where to find each loss of the other class."""

    weight_decay: float | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit the model. If that fails, the earlier model stays whole.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            float32 is kept. A memmap is streamed. A Dask array runs `lbfgs`. X may
            also be a torch tensor, including one that requires a gradient.
        y : array-like of shape (n_samples,)
            Labels of two or more classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative. A weight of k counts as k copies of a row, except in `adamw`.
        **params : dict
            Metadata that callbacks request, if metadata routing is enabled.

        Returns
        -------
        self
        """
        self._warn(self._fit(X, y, sample_weight, **params))
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, **params: Any) -> "FitResult":
        """Do all that `fit` does, except warn."""
        check_parameters(self)
        refuse_unused_params(self, params)
        resumes = self.warm_start and self.__sklearn_is_fitted__()
        model = copy.copy(self)
        data = model._training_data(X, y, sample_weight, resumes=resumes)
        n_iterations = SolverOptions.of(self).n_iterations
        with watched(self, "fit", n_iterations, X, y, sample_weight, **params) as node:
            data.features.require_room(data.n_scores, data.dtype)
            start = model._as_start(data) if resumes else None
            result = model._solve(data, start, node, check_classes=True)
            self._become(model._fitted(result, data))
            node.end(lambda: self)
        if self._make_loss().shift_invariant:
            message = ineffective_bounds_message(self, *data.axes)
            result = replace(result, ineffective_bounds=message)
        return result

    def _training_data(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        *,
        resumes: bool = False,
        classes: ndarray | None = None,
        may_drop_columns: Callable[[Any], bool] | None = None,
    ) -> "TrainingData":
        """Check the data, and record its features on this estimator.

        If it `resumes`, the data must suit the present weights. By default a solver
        that minimises does without the empty columns of X.
        """
        require_torch()
        from ._fit import check_training_data

        if resumes:
            prepare_to_resume(self)
        # A `coef_` of another width has been set by hand, for other features.
        last_width = getattr(self, "n_features_in_", None)
        solver = SOLVERS[self.solver]
        data = check_training_data(
            self,
            X,
            y,
            sample_weight,
            solver=solver,
            class_weight=self.class_weight,
            reset=not (resumes and self.coef_.shape[1] == last_width),
            classes=classes,
            may_drop_columns=may_drop_columns
            or (lambda X: may_skip_empty_columns(self)),
        )
        if resumes:
            require_same_problem(self, data.classes, data.n_scores)
        return data

    def _solve(
        self,
        data: "TrainingData",
        start: "FitResult | None" = None,
        node: CallbackNode = UNWATCHED,
        *,
        check_classes: bool = False,
    ) -> "FitResult":
        """Call `fit_linear` with this estimator's parameters. It changes nothing."""
        from ._fit import fit_linear

        def to_model(so_far: Callable[[], "FitResult"]) -> Any:
            return self._fitted(so_far(), data)

        options, loss = SolverOptions.of(self), self._make_loss()
        penalty = self._make_penalty(data, loss, options)
        unit = "iteration" if options.info.minimises else "epoch"
        callback = Steps(node, unit, to_model)
        return fit_linear(
            data, loss, penalty, options, start, callback, check_classes=check_classes
        )

    def _make_loss(self) -> "Loss":
        from ._fit import make_loss

        return make_loss(self.loss, float(getattr(self, "q", 1)))

    def _make_penalty(
        self, data: "TrainingData", loss: "Loss", options: SolverOptions
    ) -> Penalty:
        from ._fit import default_decay

        decay = self.weight_decay
        decay = default_decay(data, loss, options) if decay is None else float(decay)
        return make_penalty(decay, self.l1_ratio, self.group_lasso, self._rules(data))

    def _rules(self, data: "TrainingData") -> FeatureRules:
        """Check the factors, bounds and groups, and give those of the data."""
        rules, columns = check_rules(self, *data.axes), data.features.columns
        return rules if columns is None else rules.of_columns(columns)

    def _as_start(
        self, data: "TrainingData", state: dict[str, ndarray] | None = None
    ) -> "FitResult":
        """Give the present weights as the start of a fit to `data`."""
        from ._fit import FitResult

        return FitResult(
            initial_coef(self, data.features.from_original(self.coef_.T)), state
        )

    def _fitted(self, result: "FitResult", data: "TrainingData") -> Self:
        """Give a fitted copy, which takes the caller's X."""
        return self._with_result(result, data)._in_original_features(data)

    def _with_result(self, result: "FitResult", data: "TrainingData") -> Self:
        """Give a fitted copy, which takes X in the features that the solver saw."""
        model = copy.copy(self)
        # Fortran order makes coef_.T contiguous, so sparse products do not copy it.
        model.coef_, model.intercept_ = result.coef[:-1].T, result.coef[-1].copy()
        model.classes_, model.weight_decay_ = data.classes, result.weight_decay
        model.solver_, model.objective_ = result.solver, result.objective
        model.loss_curve_, model.n_iter_ = list(result.history), len(result.history)
        model._adam_state = result.state if SOLVERS[self.solver].incremental else None
        names = data.features.names if data.features.is_identity else None
        model._set_features(data.rows.n_features, names)
        return model

    def _in_original_features(self, data: "TrainingData") -> Self:
        """Turn a model from `_with_result` into one that takes the caller's X."""
        model = copy.copy(self)
        model.coef_ = data.features.to_original(self.coef_.T).T
        model._set_features(data.features.n_features, data.features.names)
        return model

    def _warn(self, result: "FitResult", remedy: str = "") -> None:
        """Warn on behalf of the caller's caller. `remedy` is for abandoned classes."""
        if result.message:
            warnings.warn(result.message, ConvergenceWarning, stacklevel=3)
        if self.feature_groups is not None and not self.l1_ratio:
            warnings.warn(_NO_GROUP_GOES, stacklevel=3)
        if result.ineffective_bounds:
            warnings.warn(result.ineffective_bounds, stacklevel=3)
        if result.abandoned:
            remedy = remedy or _usual_remedy(self.loss)
            warnings.warn(f"{result.abandoned} {remedy}.", stacklevel=3)


def may_skip_empty_columns(classifier: Any) -> bool:
    """Say whether a fit leaves zero weights on the columns that hold nothing."""
    return SOLVERS[classifier.solver].minimises and not may_exclude_zero(classifier)


def _usual_remedy(loss: str) -> str:
    first = "Lower weight_decay (weights that sum to 1 act as a strong one)"
    if loss == "multinomial":
        return f"{first}, or set class_weight"
    return f"{first}, or use SurrogateLinearClassifier(loss='multinomial')"
