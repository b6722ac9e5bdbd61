"""What a fitted classifier can do. It needs NumPy alone."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ._input.features import check_features, is_dask
from ._persistence import VersionedEstimator
from ._scores import best_class, map_scores

_SOFTMAX_LOSSES = ("logistic", "multinomial")


def _has_probabilities(model: "LinearModel") -> bool:
    if model.loss not in (*_SOFTMAX_LOSSES, "ova_logistic"):
        raise AttributeError(
            f"loss={model.loss!r} gives no probabilities. Use a logistic loss, or wrap "
            "the estimator in CalibratedClassifierCV."
        )
    return True


class LinearModel(ClassifierMixin, VersionedEstimator):
    """Predicts from the linear scores g = X @ coef_.T + intercept_."""

    loss: str
    coef_: ndarray
    intercept_: ndarray
    classes_: ndarray

    def predict(self, X: Any) -> ndarray:
        """The class with the highest score.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            A Dask array gives a lazy result, here and in the other methods.

        Returns
        -------
        y : ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        return self._map_scores(X, functools.partial(_best_label, self.classes_))

    def decision_function(self, X: Any) -> ndarray:
        """The scores that the loss was applied to.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            With two classes, one score that is positive for `classes_[1]`.
        """
        check_is_fitted(self)
        return self._map_scores(X, np.ravel if len(self.coef_) == 1 else self._decide)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> ndarray:
        """The probability of each class, for the logistic and multinomial losses.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
        """
        return np.exp(self.predict_log_proba(X))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> ndarray:
        """The logarithm of `predict_proba`, which does not underflow.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
        """
        check_is_fitted(self)
        is_softmax = self.loss in _SOFTMAX_LOSSES
        return self._map_scores(X, functools.partial(_log_probabilities, is_softmax))

    def to_linear_(self) -> LogisticRegression | LinearSVC:
        """A plain scikit-learn model with the same predictions.

        Its pickle needs neither skspw nor torch. It is for prediction only: refitting
        or cloning it trains another algorithm. Its `decision_function` gives the
        linear scores g, so thresholds on the shared piecewise f do not carry over.

        Returns
        -------
        model : LogisticRegression or LinearSVC
            Fitted, with copies of the weights. It is a `LogisticRegression` where
            that has the same probabilities.
        """
        check_is_fitted(self)
        is_softmax = self.loss in _SOFTMAX_LOSSES or (
            self.loss == "ova_logistic" and len(self.classes_) == 2
        )
        model = (LogisticRegression if is_softmax else LinearSVC)(
            fit_intercept=self.fit_intercept
        )
        for name in ("coef_", "intercept_", "classes_", "feature_names_in_"):
            if hasattr(self, name):
                setattr(model, name, np.array(getattr(self, name)))
        model.n_features_in_ = self.n_features_in_
        model.n_iter_ = np.array([self.n_iter_]) if is_softmax else self.n_iter_
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    @staticmethod
    def _decide(g: ndarray) -> ndarray:
        """The decision function of three or more linear scores."""
        return g

    def _map_scores(self, X: Any, function: Callable[[ndarray], ndarray]) -> Any:
        coef, intercept = np.asarray(self.coef_), np.asarray(self.intercept_)
        if is_dask(X):
            from ._input.distributed import map_rows

            return map_rows(
                self,
                X,
                functools.partial(
                    map_scores, coef=coef, intercept=intercept, function=function
                ),
            )
        X = check_features(self, X, reset=False, to_fit=False)
        return map_scores(X, coef, intercept, function)


def _best_label(classes: ndarray, g: ndarray) -> ndarray:
    return classes[best_class(g)]


def _log_probabilities(is_softmax: bool, g: ndarray) -> ndarray:
    if g.shape[1] == 1:
        return log_expit(np.hstack([-g, g]))
    return log_softmax(g if is_softmax else log_expit(g), axis=1)
