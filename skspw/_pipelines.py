"""Reach the classifier at the end of a Pipeline, however deeply it is nested."""

import copy
from typing import Any, Self

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter


def final_step(model: Any) -> tuple[str, Any]:
    """The prefix of the last estimator's parameter names, and that estimator."""
    prefix = ""
    while isinstance(model, Pipeline):
        name, model = model.steps[-1]
        prefix += f"{name}__"
    return prefix, model


def with_final_step(model: Any, final: Any) -> Any:
    """A pipeline that shares the other steps of `model`, and ends in `final`."""
    if not isinstance(model, Pipeline):
        return final
    *head, (name, last) = model.steps
    pipeline = copy.copy(model)
    pipeline.steps = [*head, (name, with_final_step(last, final))]
    return pipeline


def fit_preprocessing(
    model: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[Any, Any, Any]:
    """Fit a clone up to its last step. Return it, and the X and y that reach that step.

    Its `predict` then gives the preprocessed X. Every step that takes sample weights
    gets them.
    """
    tap = _Tap()
    fitted = with_final_step(clone(model), tap)
    names = [] if sample_weight is None else _weight_parameters(fitted)
    fitted.fit(X, y, **dict.fromkeys(names, sample_weight))
    return fitted, tap.X_, tap.y_


def _weight_parameters(model: Any) -> list[str]:
    if not isinstance(model, Pipeline):
        return ["sample_weight"] if has_fit_parameter(model, "sample_weight") else []
    return [
        f"{name}__{inner}"
        for name, step in model.steps
        for inner in _weight_parameters(step)
    ]


class _Tap(BaseEstimator):
    """Stands in for the classifier, to see what the pipeline hands it."""

    def fit(self, X: Any, y: Any) -> Self:
        self.X_, self.y_ = X, y
        return self

    def predict(self, X: Any) -> Any:
        return X
