"""scikit-learn's rules for fitting, shared by both classifiers."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy import ndarray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from ._input.features import check_features, is_dask
from ._input.parameters import check_parameters
from ._input.targets import check_labels
from ._linear_model import LinearModel

if TYPE_CHECKING:
    from ._input.dataset import Dataset
    from ._losses import Loss
    from ._training.common import Trained

_DEFAULT_DECAY = {"lbfgs": 1.0, "adamw": 0.01}


def _is_incremental(estimator: "BaseSurrogateClassifier") -> bool:
    if estimator.solver != "adamw":
        raise AttributeError("partial_fit needs solver='adamw'.")
    return True


def _require_weight(data: "Dataset") -> None:
    if data.total_weight == 0:
        raise ValueError("Every sample has a weight of zero, after class_weight.")


class BaseSurrogateClassifier(LinearModel, ABC):
    """Fits a copy of itself, so that a failure leaves the earlier model whole."""

    _LOSSES: ClassVar[tuple[str, ...]]

    @abstractmethod
    def _make_loss(self) -> "Loss": ...

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            float32 is kept. A memmap is streamed. A Dask array needs `lbfgs`.
        y : array-like of shape (n_samples,)
            Labels of two or more classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative. With `lbfgs`, a weight of k counts as k copies of a row.

        Returns
        -------
        self
        """
        [(model, trained)] = self._fit_path(
            X, y, sample_weight, [(self.weight_decay, self.tol)]
        )
        self._become(model)
        self._warn_about(trained)
        return self

    @available_if(_is_incremental)
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Make one pass of AdamW over these rows, at the constant `learning_rate`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like of shape (n_classes,), default=None
            Every label that will ever be seen. The first call needs it.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative, and relative to the other rows of this call.

        Returns
        -------
        self
        """
        params = self._checked_params()
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' cannot be known from a part of the data. "
                "Pass a dict, from sklearn.utils.compute_class_weight, say."
            )
        resumes = self.__sklearn_is_fitted__()
        model = copy.copy(self)
        data = model._check_data(
            X, y, sample_weight, not resumes, self._all_classes(classes)
        )
        if data.total_weight == 0:
            return self
        from ._training import adamw

        decay = self._resolve(self.weight_decay)
        start = self._weights() if resumes else None
        saved = getattr(self, "_adam_state", None)
        trained = adamw.train(
            data, self._make_loss(), params, decay, [self.learning_rate], start, saved
        )
        model._store(trained, data.classes, decay, getattr(self, "loss_curve_", []))
        self._become(model)
        return self

    def _fit_path(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        path: Sequence[tuple[float | None, float]],
    ) -> list[tuple[Self, "Trained"]]:
        """A fitted copy for each (weight_decay, tol), sharing what work they can."""
        params = self._checked_params()
        resumes = self.warm_start and self.__sklearn_is_fitted__()
        template = copy.copy(self)
        data = template._check_data(X, y, sample_weight, reset=not resumes)
        _require_weight(data)
        if resumes and data.classes.tolist() != self.classes_.tolist():
            raise ValueError(
                "warm_start=True needs the classes of the last fit, "
                f"{self.classes_.tolist()}; got {data.classes.tolist()}."
            )
        from ._training import adamw, lbfgs

        loss, start = self._make_loss(), self._weights() if resumes else None
        steps = [(self._resolve(decay), float(tol)) for decay, tol in path]
        if self.solver == "lbfgs":
            results = lbfgs.train(data, loss, params, steps, start)
        else:  # The schedule is part of the recipe, so each decay runs all of it.
            rates = adamw.schedule(params)
            results = [
                adamw.train(data, loss, params, decay, rates, start)
                for decay, _ in steps
            ]

        fitted = []
        for (given, _), (decay, _), trained in zip(path, steps, results, strict=True):
            model = copy.copy(template)
            model.weight_decay = given
            model._store(trained, data.classes, decay, [])
            fitted.append((model, trained))
        return fitted

    def _column_variances(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[ndarray, float]:
        """The weighted variances of the columns of X, and the total weight."""
        data = copy.copy(self)._check_data(X, y, sample_weight, reset=True)
        _require_weight(data)
        from ._training.common import column_variances

        return column_variances(data), data.total_weight

    def _checked_params(self) -> dict[str, Any]:
        params = self.get_params(deep=False)
        check_parameters(params, self._LOSSES)
        return params

    def _check_data(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        reset: bool,
        classes: ndarray | None = None,
    ) -> "Dataset":
        if is_dask(X):
            if self.solver != "lbfgs":
                raise ValueError(
                    "A Dask array needs solver='lbfgs'. For adamw, pass its "
                    "blocks to partial_fit."
                )
            from ._input.distributed import make_dask_dataset

            return make_dask_dataset(self, X, y, sample_weight, reset=reset)
        X = check_features(self, X, reset=reset, to_fit=True)
        from ._input.dataset import make_dataset

        canonical = self.solver == "lbfgs"
        return make_dataset(
            X, y, sample_weight, self.class_weight, classes=classes, canonical=canonical
        )

    def _all_classes(self, classes: Any) -> ndarray:
        known = getattr(self, "classes_", None)
        if classes is None:
            if known is None:
                raise ValueError(
                    "classes must be passed on the first call to partial_fit."
                )
            return known
        classes = np.unique(check_labels(classes))
        if known is not None and classes.tolist() != known.tolist():
            raise ValueError(
                f"classes={classes.tolist()} is not the same as on the last call, "
                f"{known.tolist()}."
            )
        return classes

    def _resolve(self, weight_decay: float | None) -> float:
        return (
            _DEFAULT_DECAY[self.solver] if weight_decay is None else float(weight_decay)
        )

    def _weights(self) -> ndarray:
        return np.vstack([self.coef_.T, self.intercept_])

    def _store(
        self,
        trained: "Trained",
        classes: ndarray,
        weight_decay: float,
        history: list[float],
    ) -> None:
        # Fortran order makes coef_.T contiguous, so sparse products do not copy it.
        self.coef_, self.intercept_ = trained.weights[:-1].T, trained.weights[-1].copy()
        self.classes_, self.weight_decay_ = classes, weight_decay
        self.objective_, self.loss_curve_ = trained.objective, history + trained.history
        self.n_iter_ = len(self.loss_curve_)
        self._adam_state = trained.adam_state

    def _warn_about(self, trained: "Trained") -> None:
        if trained.complaint:
            warnings.warn(trained.complaint, ConvergenceWarning, stacklevel=3)
        n_classes, lost = len(self.classes_), trained.abandoned
        # Rare classes go unpredicted in many a good model.
        if len(lost) >= max(2, n_classes / 4) and lost.sum() >= 0.2:
            warnings.warn(
                f"The model has abandoned {len(lost)} of {n_classes} classes: it "
                "does not predict them on the training data, of which they are "
                f"{lost.sum():.0%}. Lower weight_decay (weights that sum to 1 act as "
                "a strong one), or, if the classes overlap heavily, use "
                "SurrogateLinearClassifier(loss='multinomial').",
                stacklevel=3,
            )
