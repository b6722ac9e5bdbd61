"""The classifiers' `fit`, which validates its input and calls `fit_linear`."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from numpy import ndarray
from sklearn.exceptions import ConvergenceWarning

from ._linear_model import LinearModel
from ._options import SOLVERS, SolverOptions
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
    ineffective_bounds_message,
    may_exclude_zero,
)

if TYPE_CHECKING:
    from ._fit import FitResult, TrainingData

_GROUPS_NEED_L1 = (
    "feature_groups changes nothing at l1_ratio=0. Set l1_ratio above 0 to drop groups."
)


class BaseSurrogateClassifier(CallbackSupportMixin, LinearModel, ExplainsForeignNames):
    """Base class that fits a copy of itself, so a failed fit changes nothing."""

    _LOSSES: ClassVar[tuple[str, ...]]
    _LOSSES_ELSEWHERE: ClassVar[dict[str, str]]
    """For each loss of the other classifier, what an error message should recommend."""

    _LOSS_PREFIX: ClassVar[str] = ""
    """The prefix of the loss's name in reports, to tell the two classifiers apart."""

    weight_decay: float | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit the model. If fitting fails, the estimator is left unchanged.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Training data. float32 is not converted to float64, and a memmap is read in
            chunks. A Dask array is fitted with the solver "lbfgs". X may also be a
            torch tensor, including one that requires a gradient.
        y : array-like of shape (n_samples,)
            Class labels. There must be at least two classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights of the samples. A weight of k is equivalent to k copies
            of the sample, except with `solver="adamw"`.
        **params : dict
            Metadata requested by callbacks, if metadata routing is enabled.

        Returns
        -------
        self
        """
        self._warn(self._fit(X, y, sample_weight, **params))
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, **params: Any) -> "FitResult":
        """Fit the model and return the result, whose warnings the caller must issue."""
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
            self._become(fitted_copy(model, result, data))
            node.end(lambda: self)
        from ._fit import loss_of

        if loss_of(self).shift_invariant:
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

        If `resumes` is true, the data must match the current weights. By default the
        empty columns of a sparse X are dropped if `may_skip_empty_columns` allows it.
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
        """Call `fit_linear` with this estimator's parameters, without modifying it."""
        from ._fit import fit_linear, loss_of, penalty_of

        loss, penalty = loss_of(self), penalty_of(self, data)
        options, steps = SolverOptions.of(self), solver_steps(self, data, node)
        return fit_linear(
            data, loss, penalty, options, start, steps, check_classes=check_classes
        )

    def _as_start(
        self, data: "TrainingData", state: dict[str, ndarray] | None = None
    ) -> "FitResult":
        """Return the current weights as the starting point of a fit to `data`."""
        from ._fit import FitResult

        return FitResult(
            initial_coef(self, data.features.from_original(self.coef_.T)), state
        )

    def _warn(self, result: "FitResult", remedy: str = "", stacklevel: int = 3) -> None:
        """Issue the warnings of a fit. `remedy` is the advice for abandoned classes."""
        if result.message:
            warnings.warn(result.message, ConvergenceWarning, stacklevel=stacklevel)
        if self.feature_groups is not None and not self.l1_ratio:
            warnings.warn(_GROUPS_NEED_L1, stacklevel=stacklevel)
        if result.ineffective_bounds:
            warnings.warn(result.ineffective_bounds, stacklevel=stacklevel)
        if result.abandoned:
            remedy = remedy or _usual_remedy(self.loss)
            warnings.warn(f"{result.abandoned} {remedy}.", stacklevel=stacklevel)


def solver_steps(classifier: Any, data: "TrainingData", node: CallbackNode) -> Steps:
    """Return the `Steps` that report a fit's iterations to a classifier's callbacks."""
    unit = "iteration" if SOLVERS[classifier.solver].minimises else "epoch"
    return Steps(node, unit, lambda so_far: fitted_copy(classifier, so_far(), data))


def fitted_copy(classifier: Any, result: "FitResult", data: "TrainingData") -> Any:
    """Return a copy of a classifier with the result's weights, for the original X."""
    model = with_result(classifier, result, data)
    model.coef_ = data.features.to_original(model.coef_.T).T
    model._set_features(data.features.n_features, data.features.names)
    return model


def with_result(classifier: Any, result: "FitResult", data: "TrainingData") -> Any:
    """Return a fitted copy whose weights are for the features that the solver saw."""
    model = copy.copy(classifier)
    # Fortran order makes coef_.T contiguous, so sparse products do not copy it.
    model.coef_, model.intercept_ = result.coef[:-1].T, result.coef[-1].copy()
    model.classes_, model.weight_decay_ = data.classes, result.weight_decay
    model.solver_, model.objective_ = result.solver, result.objective
    model.loss_curve_, model.n_iter_ = list(result.history), len(result.history)
    model._adam_state = result.state if SOLVERS[model.solver].incremental else None
    names = data.features.names if data.features.is_identity else None
    model._set_features(data.rows.n_features, names)
    return model


def may_skip_empty_columns(classifier: Any) -> bool:
    """Return whether a fit is certain to give all-zero columns a weight of zero."""
    return SOLVERS[classifier.solver].minimises and not may_exclude_zero(classifier)


def _usual_remedy(loss: str) -> str:
    first = "Lower weight_decay (or scale up sample weights that sum to 1)"
    if loss == "multinomial":
        return f"{first}, or set class_weight"
    return f"{first}, or use SurrogateLinearClassifier(loss='multinomial')"
