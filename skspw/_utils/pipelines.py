"""Reach the classifier at the end of a Pipeline, however deeply it is nested."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Self

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from .compat import CallbackSupportMixin


def final_step(model: Any) -> tuple[str, Any]:
    """Return the prefix of the last estimator's parameter names, and that estimator."""
    prefix = ""
    while isinstance(model, Pipeline):
        name, model = model.steps[-1]
        prefix += f"{name}__"
    return prefix, model


def transforms_features(model: Any) -> bool:
    """Return whether X is transformed before it reaches the last estimator."""
    if not isinstance(model, Pipeline):
        return False
    *head, last = (step for _, step in model.steps)
    return any(hasattr(step, "transform") for step in head) or transforms_features(last)


def with_final_step(model: Any, final: Any) -> Any:
    """Make a pipeline that shares the other steps of `model`, and ends in `final`."""
    if not isinstance(model, Pipeline):
        return final
    *head, (name, last) = model.steps
    pipeline = copy.copy(model)
    pipeline.steps = [*head, (name, with_final_step(last, final))]
    return pipeline


class Preprocessed(NamedTuple):
    """The data that reaches the last step of a pipeline."""

    preprocessing: Any
    """The fitted steps before it. Its `predict` returns the preprocessed X."""
    X: Any
    y: Any
    sample_weight: Any


def fit_preprocessing(
    model: Any, X: Any, y: Any, params: Mapping[str, Any]
) -> Preprocessed:
    """Run `clone(model).fit(X, y, **params)`, but without fitting the last step."""
    model = clone(model)
    tap = _Tap(final_step(model)[1])
    fitted = with_final_step(model, tap).fit(X, y, **params)
    return Preprocessed(fitted, *tap.received_)


def weight_parameters(model: Any) -> list[str]:
    """List the names under which the steps take sample weights without routing."""
    if not isinstance(model, Pipeline):
        return ["sample_weight"] if has_fit_parameter(model, "sample_weight") else []
    return [
        f"{name}__{inner}"
        for name, step in model.steps
        for inner in weight_parameters(step)
    ]


def names_out(preprocessing: Any, features: Any) -> list[Any]:
    """Return the names of the `features` made by fitted steps, or None for each."""
    if features.names is not None:
        return features.names.tolist()
    with suppress(AttributeError):  # Not every transformer provides names.
        names = None
        while isinstance(preprocessing, Pipeline):
            names = preprocessing[:-1].get_feature_names_out(names)
            preprocessing = preprocessing[-1]
        if names is not None:
            return list(names)
    return [None] * features.n_features


class _Tap(CallbackSupportMixin, BaseEstimator):
    """A stand-in for the classifier that records what the pipeline passes to it."""

    def __init__(self, classifier: Any) -> None:
        self.classifier = classifier

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        if params:
            raise TypeError(
                "A search passes only sample_weight to its classifier; got "
                f"{sorted(params)}. If they are for a callback, set it on the search."
            )
        self.received_ = X, y, sample_weight
        return self

    def predict(self, X: Any) -> Any:
        return X

    def get_metadata_routing(self) -> Any:
        return self.classifier.get_metadata_routing()
