"""`partial_fit`, whose cost on wide sparse X depends only on the non-zero values."""

import copy
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy import ndarray
from sklearn.utils.metaestimators import available_if

from ._base import BaseSurrogateClassifier, with_result
from ._options import SOLVERS, SolverOptions, solvers_that_are
from ._utils.callbacks import refuse_unused_params, watched
from ._utils.tensors import from_tensor
from ._validation.coef import classes_of
from ._validation.params import check_parameters
from ._validation.y import check_labels

if TYPE_CHECKING:
    from ._fit import TrainingData

_MAX_COPIED_WIDTH, _MIN_COPIED_DENSITY = 1000, 0.25
"""The width up to which, and the density from which, each call makes a new `coef_`
instead of updating it in place. The copy is then cheap, and the result is the same."""


class _Own(NamedTuple):
    """The objects that the last call created, and the next may modify in place.

    The same permission covers the optimiser's state. A copy of the estimator would
    share all of these, so copying the estimator discards this record.
    """

    coef: weakref.ref[ndarray]
    loss_curve: list[float]


def _is_incremental(estimator: BaseSurrogateClassifier) -> bool:
    solver = SOLVERS.get(str(estimator.solver))
    if not (solver and solver.incremental):
        raise AttributeError(f"partial_fit needs {solvers_that_are('incremental')}.")
    return True


class IncrementalClassifier(BaseSurrogateClassifier):
    """Adds `partial_fit` to the classifiers."""

    @available_if(_is_incremental)
    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        **params: Any,
    ) -> Self:
        """Update the model with one pass of AdaGrad over the given samples.

        Requires `solver="adamw"`. The weights of an unfitted model start at zero. Each
        step updates and decays only the weights of the features that are non-zero in
        its mini-batch. The step sizes adapt to the scale of X, and are proportional to
        `learning_rate`. See "Solvers" in the documentation for the update rule.

        If X is sparse, with more than 1,000 columns and a density below 25%, the
        `coef_` array created by the previous call is updated in place.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like of shape (n_classes,), default=None
            All the labels that can appear in any call. Required on the first call.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights of the samples. They are relative to the mean weight
            over this call and all earlier ones.
        **params : dict
            Metadata requested by callbacks, if metadata routing is enabled.

        Returns
        -------
        self
        """
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' is not supported by partial_fit, which sees "
                "only part of the data. Pass a dict of weights instead, for example "
                "computed with sklearn.utils.compute_class_weight."
            )
        resumes = self.__sklearn_is_fitted__()
        classes = self._all_classes(from_tensor(classes))
        check_parameters(self)
        refuse_unused_params(self, params)
        own, model = self._own, copy.copy(self)
        if own:  # The copy is temporary, so the arrays are still not shared.
            self._own = own
        data = model._training_data(
            X,
            y,
            sample_weight,
            resumes=resumes,
            classes=classes,
            may_drop_columns=_is_wide,
        )
        if data.total_weight > 0:
            with watched(self, "partial_fit", 0, X, y, sample_weight, **params) as node:
                self._become(model._next_model(data, resumes, self._own))
                node.end(lambda: copy.copy(self))  # Later calls must not change it.
        return self

    def _all_classes(self, classes: Any) -> ndarray:
        known = np.sort(classes_of(self)) if hasattr(self, "classes_") else None
        if classes is None:
            if known is None:
                raise ValueError(
                    "classes must be passed on the first call to partial_fit."
                )
            return known
        if known is not None and np.array_equal(classes, known):
            return known  # Checking again would take a fifth of a small call's time.
        classes = np.unique(check_labels(classes, may_be_distinct=True))
        if known is not None and classes.tolist() != known.tolist():
            raise ValueError(
                f"classes={classes.tolist()} is not the same as on the last call, "
                f"{known.tolist()}."
            )
        return classes

    def _next_model(
        self, data: "TrainingData", resumes: bool, own: _Own | None
    ) -> Self:
        """Return the model after one more pass, which reuses the objects in `own`."""
        state = (resumes and self._adam_state) or {}
        curve = getattr(self, "loss_curve_", [])
        if not (own and own.loss_curve is curve):
            curve = list(curve)
        if data.features.is_identity:
            model = self._pass(data, resumes, state)
        else:
            model = self._pass_in_place(data, resumes, state, own)
        curve += model.loss_curve_
        model.loss_curve_, model.n_iter_ = curve, len(curve)
        model._own = _Own(weakref.ref(model.coef_), curve)
        return model

    def _pass(self, data: "TrainingData", resumes: bool, state: dict[str, Any]) -> Self:
        from ._fit import fit_one_pass, loss_of, penalty_of

        loss, penalty = loss_of(self), penalty_of(self, data)
        start = self._as_start(data, state) if resumes else None
        result = fit_one_pass(data, loss, penalty, SolverOptions.of(self), start)
        return with_result(self, result, data)

    def _pass_in_place(
        self,
        data: "TrainingData",
        resumes: bool,
        state: dict[str, Any],
        own: _Own | None,
    ) -> Self:
        """Run a pass on the non-empty columns, and update the full arrays in place."""
        features, columns = data.features, data.features.columns
        assert columns is not None
        width, n_scores = features.n_features, data.n_scores
        coef = self.coef_ if resumes else None
        if coef is None or not (own and _may_write(coef, own, data.dtype)):
            W = None if coef is None else coef.T
            coef = features.copy_or_zeros(W, (width, n_scores), data.dtype).T
        squares = state.get("squares")
        if not own or squares is None:
            shape = width + 1, n_scores
            squares = features.copy_or_zeros(squares, shape, np.dtype(np.float64))

        rows = np.append(columns, -1)
        old_coef, old_squares = coef.T[columns], squares[rows]
        model = self._pass(data, resumes, state | {"squares": old_squares})
        assert model._adam_state is not None
        new_coef, new_squares = model.coef_.T, model._adam_state["squares"]
        model.coef_, model._adam_state["squares"] = coef, squares
        model._set_features(width, features.names)
        try:
            coef.T[columns], squares[rows] = new_coef, new_squares
        except BaseException:  # An interrupt must not leave half a step behind.
            coef.T[columns], squares[rows] = old_coef, old_squares
            raise
        return model


def _is_wide(X: Any) -> bool:
    n_rows, width = X.shape
    return width > _MAX_COPIED_WIDTH and X.nnz < _MIN_COPIED_DENSITY * n_rows * width


def _may_write(coef: ndarray, own: _Own, dtype: np.dtype) -> bool:
    return own.coef() is coef and coef.flags.writeable and coef.dtype == dtype
