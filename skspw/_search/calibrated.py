"""A search's winner as a linear model, with probabilities whatever its loss."""

from typing import Any

import numpy as np
from numpy import ndarray
from sklearn.linear_model import LogisticRegression

from .._linear_model import LinearModel
from .base import BaseSearch
from .calibration import Calibration


class CalibratedSearch(BaseSearch, LinearModel):
    """Predicts from the weights of `best_estimator_`, and a `Calibration`."""

    def predict_proba(self, X: Any) -> ndarray:
        """The probability of each class. The largest is that of `predict`.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
        """
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> ndarray:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
        """
        return self._map_scores(X, self._calibration().log_probabilities)

    def to_linear_(self) -> LogisticRegression:
        """A `LogisticRegression` with the same predictions, which needs no skspw.

        Its weights are divided by `temperature_`. It has no `smoothing_`, so each of
        its probabilities differs by less than that, and can be far nearer to 0 or 1.
        It is for prediction only: refitting or cloning it trains another model.

        Returns
        -------
        model : LogisticRegression
        """
        temperature, plain = self._calibration().temperature, self._best().to_linear_()
        model = LogisticRegression(fit_intercept=plain.fit_intercept)
        for name in ("classes_", "n_features_in_", "feature_names_in_"):
            if hasattr(plain, name):
                setattr(model, name, getattr(plain, name))
        model.coef_ = plain.coef_ / temperature
        model.intercept_ = plain.intercept_ / temperature
        model.n_iter_ = np.atleast_1d(plain.n_iter_)
        return model

    def _calibration(self) -> Calibration:
        self._best()
        return Calibration(self.temperature_, self.smoothing_)

    def _adopt(self, calibration: Calibration, model: Any) -> None:
        self.temperature_, self.smoothing_ = calibration
        self.best_estimator_, self.weight_decay_ = model, model.weight_decay_
