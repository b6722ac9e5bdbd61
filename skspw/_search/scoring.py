"""Apply a search's scorer, using only the linear scores where it does not need X."""

import copy
import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy import ndarray
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin

from .._utils.scores import best_class
from .._validation.params import require
from .._validation.X import is_dask
from .inputs import is_routing

_MetricScorer = type(metrics.get_scorer("accuracy"))
"""The class that `make_scorer` returns. It only passes X to the model's methods."""


class Scoring:
    """A search's `scoring`, where None stands for `estimator.score`."""

    def __init__(self, estimator: Any, scoring: Any) -> None:
        is_single = scoring is None or isinstance(scoring, str) or callable(scoring)
        require(is_single, "scoring", scoring, "None, a name or a callable")
        self.scorer = metrics.check_scoring(estimator, scoring)
        self.is_accuracy = scoring == "accuracy"
        self.needs_features = not isinstance(self.scorer, _MetricScorer)

    def may_favour_rare(self, classes: ndarray) -> bool:
        """Return whether this is a metric of predicted labels, other than accuracy."""
        if self.needs_features or self.is_accuracy:
            return False
        try:
            self.scorer(_LabelsOnly(classes), classes[:, None], classes)
        except (AttributeError, NotImplementedError) as error:
            return isinstance(error, NotImplementedError)
        return False

    def __call__(
        self, model: Any, X: Any, y: ndarray, params: Mapping[str, Any]
    ) -> float:
        if is_dask(X):
            from .._validation.dask import with_known_lengths

            model = with_known_lengths(model)
        try:
            score = self.scorer(model, X, y, **params)
        except TypeError as error:
            if is_routing() or not _is_about_weights(error) or not params:
                raise
            warnings.warn(
                f"The scoring {self.scorer!r} does not support sample_weight, so the "
                "scores are unweighted.",
                stacklevel=4,
            )
            score = self.scorer(model, X, y)
        if np.ndim(score) or not isinstance(np.asarray(score).item(), int | float):
            raise ValueError(f"scoring must return one number; got {score!r}.")
        return float(score)

    def of_scores(
        self, model: Any, g: ndarray, y: ndarray, params: Mapping[str, Any]
    ) -> float:
        """Score a model made by `on_scores`, on rows whose linear scores are g."""
        if self.is_accuracy:  # The scorer's checks take as long as a small fit.
            is_right = model.classes_[best_class(g)] == y
            return float(np.average(is_right, weights=params.get("sample_weight")))
        try:
            return self(model, g, y, params)
        except ValueError:
            missing = np.setdiff1d(model.classes_, y)
            if not len(missing) or params.keys() - {"sample_weight"}:
                raise
        # A metric such as log-loss needs every class, so add zero-weight rows for them.
        weights = np.pad(
            params.get("sample_weight", np.ones(len(y))), (0, len(missing))
        )
        g, y = np.pad(g, [(0, len(missing)), (0, 0)]), np.append(y, missing)
        try:
            return float(self.scorer(model, g, y, sample_weight=weights))
        except TypeError as error:
            raise ValueError("The test rows lack a class.") from error


def over_all_classes(scoring: Any, classes: ndarray) -> Any:
    """Make a metric such as "f1_macro" average over all `classes` on every fold.

    If it skipped the classes that are missing from a fold's test rows, it would favour
    a model that never predicts the rare ones.
    """
    pattern = "(f1|precision|recall|jaccard)_(macro|weighted)"
    if not (isinstance(scoring, str) and (name := re.fullmatch(pattern, scoring))):
        return scoring
    metric = getattr(metrics, f"{name[1]}_score")
    return metrics.make_scorer(
        metric, average=name[2], labels=classes, pos_label=None, zero_division=0
    )


def on_scores(classifier: Any, classes: ndarray, n_scores: int) -> Any:
    """Copy a classifier with an identity `coef_`, so that it takes scores as its X."""
    model = copy.copy(classifier)
    model.coef_, model.intercept_ = np.eye(n_scores), np.zeros(n_scores)
    model.classes_ = classes
    return model


def _is_about_weights(error: TypeError) -> bool:
    return "unexpected keyword argument 'sample_weight'" in str(error)


class _LabelsOnly(ClassifierMixin, BaseEstimator):
    """A stub with only `predict`, to detect which method a scorer calls."""

    def __init__(self, classes: ndarray) -> None:
        self.classes = self.classes_ = classes

    def predict(self, X: Any) -> ndarray:
        raise NotImplementedError
