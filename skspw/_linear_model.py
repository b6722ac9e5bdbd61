"""The methods of a fitted linear classifier. They need neither torch nor numba."""

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ._persistence import VersionedEstimator
from ._utils import CHUNK_VALUES
from ._utils.compat import AutoRequestMixin
from ._utils.scores import best_class, least_precision, map_scores
from ._utils.tensors import from_tensor, like_input
from ._validation.coef import check_coef, classes_of, dense, require_shape
from ._validation.X import check_features, is_dask
from ._validation.y import check_labels, gathered

_SOFTMAX_LOSSES = ("logistic", "multinomial")


def _has_probabilities(model: "LinearModel") -> bool:
    if getattr(model, "loss", "multinomial") not in (*_SOFTMAX_LOSSES, "ova_logistic"):
        raise AttributeError(
            f"loss={model.loss!r} does not provide probabilities. Use a logistic loss, "
            "or wrap the estimator in CalibratedClassifierCV."
        )
    return True


class LinearModel(AutoRequestMixin, ClassifierMixin, VersionedEstimator):
    """Predicts from the linear scores g = X @ coef_.T + intercept_."""

    loss: str
    coef_: Any
    """An array, or after `sparsify` a sparse matrix."""
    intercept_: ndarray
    classes_: ndarray

    @property
    def penalty(self) -> str:
        """The name of the penalty that `l1_ratio` sets: "l2", "l1" or "elasticnet".

        `SelectFromModel` reads this. Under "l1" its default threshold is 1e-5, which
        keeps the features with non-zero weights. Otherwise it is the mean importance.
        """
        return {0: "l2", 1: "l1"}.get(getattr(self, "l1_ratio", 0), "elasticnet")

    def predict(self, X: Any) -> ndarray:
        """Predict the class with the highest score for each sample.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            For a Dask array or DataFrame, this and the other prediction methods return
            a lazy Dask array.

        Returns
        -------
        y : ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        return self._predict(X, functools.partial(_best_label, classes_of(self)))

    def decision_function(self, X: Any) -> ndarray:
        """Return the score of each class for each sample.

        These are the linear scores g, except that `OvASharedPiecewiseClassifier`
        returns the shared piecewise scores f.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            With two classes, one score per sample. Above 0, `classes_[1]` is predicted.
        """
        check_is_fitted(self)
        return self._predict(X, functools.partial(_decision, self._decide))

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> ndarray:
        """Return the probability of each class, if the loss provides probabilities.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
        """
        return like_input(np.exp(self.predict_log_proba(from_tensor(X))), X)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> ndarray:
        """Return the logarithm of `predict_proba`, computed without underflow.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
        """
        check_is_fitted(self)
        return self._predict(X, self._link())

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict` on the given data and labels.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            For a Dask array or DataFrame, the accuracy is computed on the workers.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        accuracy : float
        """
        if is_dask(X):
            from ._validation.dask import accuracy

            return accuracy(self.predict(X), y, sample_weight)
        y = check_labels(y, may_be_distinct=True) if is_dask(y) else y
        return super().score(from_tensor(X), from_tensor(y), gathered(sample_weight))

    def sparsify(self) -> Self:
        """Store `coef_` as a SciPy CSR array, which saves memory if most of it is zero.

        All methods keep working. Fitting makes `coef_` dense again.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        coef, self.intercept_ = check_coef(self)
        self.coef_ = sparse.csr_array(coef)
        return self

    def densify(self) -> Self:
        """Store `coef_` as a NumPy array again, after `sparsify`.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        self.coef_ = dense(self.coef_)
        return self

    def to_linear_(self) -> LogisticRegression | LinearSVC:
        """Export to a plain scikit-learn model with the same predictions.

        The export can be unpickled without skspw or torch. It is for prediction only:
        refitting it, or a clone of it, trains a different algorithm. Its
        `decision_function` returns the linear scores g, so thresholds chosen for the
        shared piecewise scores f do not carry over.

        Returns
        -------
        model : LogisticRegression or LinearSVC
            A fitted model with dense copies of the weights. It is a
            `LogisticRegression` if that gives the same probabilities. The weights are
            float64 if this model computes its scores in float64, as it does when the
            features have large offsets.
        """
        check_is_fitted(self)
        coef, intercept = check_coef(self)
        is_softmax = self.loss in _SOFTMAX_LOSSES or (
            self.loss == "ova_logistic" and len(intercept) == 1
        )
        model = (LogisticRegression if is_softmax else LinearSVC)(
            fit_intercept=self.fit_intercept
        )
        dtype = least_precision(coef, intercept)
        model.coef_ = np.array(dense(coef), dtype)
        model.intercept_ = intercept.astype(np.result_type(intercept, dtype))
        model.classes_, model.n_features_in_ = classes_of(self).copy(), coef.shape[1]
        if hasattr(self, "feature_names_in_"):
            model.feature_names_in_ = np.array(self.feature_names_in_)
        n_iter = getattr(self, "n_iter_", 0)
        model.n_iter_ = np.array([n_iter]) if is_softmax else n_iter
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    @staticmethod
    def _decide(g: ndarray) -> ndarray:
        """Turn three or more linear scores into the decision function."""
        return g

    def _link(self) -> Callable[[ndarray], ndarray]:
        """Return the function that maps linear scores to log probabilities."""
        return functools.partial(_log_probabilities, self.loss in _SOFTMAX_LOSSES)

    def _set_features(self, n_features: int, names: ndarray | None) -> None:
        self.n_features_in_ = n_features
        if names is None:
            self.__dict__.pop("feature_names_in_", None)
        else:
            self.feature_names_in_ = names

    def _predict(self, X: Any, function: Callable[[ndarray], ndarray]) -> Any:
        return like_input(self._map_scores(X, function), X)

    def _map_scores(self, X: Any, function: Callable[[ndarray], ndarray]) -> Any:
        coef, intercept = check_coef(self)
        width = getattr(self, "n_features_in_", coef.shape[1])
        require_shape(coef, (len(intercept), width), "n_features_in_")
        apply = functools.partial(_map_rows, coef, intercept, function)
        if is_dask(X):
            from ._validation.dask import map_rows

            return map_rows(self, X, apply)
        return apply(check_features(self, X, reset=False, to_fit=False))


def _map_rows(
    coef: Any, intercept: ndarray, function: Callable[[ndarray], ndarray], X: Any
) -> ndarray:
    require_shape(coef, (len(intercept), X.shape[1]), "X")
    if not sparse.issparse(coef):
        return map_scores(X, coef, intercept, function)
    # Copy only the columns with non-zero weights, one chunk of rows at a time.
    columns, coef = _in_use(coef)
    size = X.shape[0] if sparse.issparse(X) else 1 + CHUNK_VALUES // (1 + len(columns))
    chunks = (X[at : at + size, columns] for at in range(0, X.shape[0], size))
    return np.concatenate([map_scores(c, coef, intercept, function) for c in chunks])


def _in_use(coef: Any) -> tuple[ndarray, ndarray]:
    """Return the columns in which a sparse `coef_` has entries, and their weights."""
    coef = sparse.csr_array(coef)
    columns, positions = np.unique(coef.indices, return_inverse=True)
    shape = coef.shape[0], len(columns)
    return columns, dense(sparse.csr_array((coef.data, positions, coef.indptr), shape))


def _decision(decide: Callable[[ndarray], ndarray], g: ndarray) -> ndarray:
    return g[:, 0] if g.shape[1] == 1 else decide(g)


def _best_label(classes: ndarray, g: ndarray) -> ndarray:
    return classes[best_class(g)]


def _log_probabilities(is_softmax: bool, g: ndarray) -> ndarray:
    if g.shape[1] == 1:
        return log_expit(np.hstack([-g, g]))
    return log_softmax(g if is_softmax else log_expit(g), axis=1)
