"""The weights of a search's classifier at each decay, fitted to all the rows."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from .._utils.pipelines import final_step, fit_preprocessing, weight_parameters
from .inputs import is_routing
from .members import Iterative


class CoefPath(NamedTuple):
    """The size of each feature's weights along a path."""

    weight_decays: ndarray
    coefs: ndarray
    """Of shape (n_decays, n_features): the weight, or its norm over the classes."""
    feature_names: ndarray
    is_signed: bool


def fit_path(
    model: Any, decays: Sequence[float], X: Any, y: Any, sample_weight: Any
) -> CoefPath:
    """Fit a classifier, or a pipeline that ends in one, at each of the decays."""
    names = ["sample_weight"] if is_routing() else weight_parameters(model)
    params = {} if sample_weight is None else dict.fromkeys(names, sample_weight)
    preprocessing, *arrays = fit_preprocessing(model, X, y, params)
    classifier = clone(final_step(model)[1])
    data, falling = classifier._training_data(*arrays), np.unique(decays)[::-1]
    is_convex = Iterative("", classifier, None).is_convex
    result, coefs = None, []
    for decay in falling:
        classifier.weight_decay = decay
        result = classifier._solve(data, result if is_convex else None)
        W = result.coef[:-1]
        sizes = W if data.n_scores == 1 else np.linalg.norm(W, axis=1, keepdims=True)
        coefs.append(data.features.to_original(sizes)[:, 0])
    labels = data.features.names
    if labels is None:
        labels = _names_out(preprocessing, data.features.n_features)
    return CoefPath(falling, np.array(coefs), labels, data.n_scores == 1)


def _names_out(preprocessing: Any, n_features: int) -> ndarray:
    """Ask the steps for the names of their columns, or number those."""
    names = None
    with suppress(AttributeError):  # Not every transformer can tell.
        found = None
        while isinstance(preprocessing, Pipeline):
            found = preprocessing[:-1].get_feature_names_out(found)
            preprocessing = preprocessing[-1]
        names = found
    return (
        np.char.add("x", np.arange(n_features).astype(str)) if names is None else names
    )
