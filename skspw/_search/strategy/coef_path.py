"""The weights of a search's classifier at each decay, fitted to all the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from sklearn.base import clone

from ..._utils.callbacks import Cancellation
from ..._utils.pipelines import (
    final_step,
    fit_preprocessing,
    names_out,
    weight_parameters,
)
from ..inputs import Inputs, Metadata, Split, check_inputs, is_routing
from .folds import Fold, shared_data
from .members import Member


def fit_path(
    model: Any, decays: Sequence[float], X: Any, y: Any, sample_weight: Any
) -> tuple[ndarray, ndarray, ndarray, bool]:
    """Fit a classifier, or a pipeline that ends in one, and return a `CoefPath`."""
    names = ["sample_weight"] if is_routing() else weight_parameters(model)
    params = {} if sample_weight is None else dict.fromkeys(names, sample_weight)
    preprocessing, X, y, weights = fit_preprocessing(model, X, y, params)
    X, y, classes, params = check_inputs(X, y, {"sample_weight": weights})
    member = Member("", clone(final_step(model)[1]))
    data = shared_data(member.classifier, [member.classifier], X, y, classes)
    inputs = Inputs(X, y, classes, Metadata(params, {}, {}))
    whole, coefs = Fold(inputs, data, Split.whole(len(y)), Cancellation()), []
    for decay in (falling := np.unique(decays)[::-1]):
        W = member.solution(whole, decay).coef[:-1]
        member.forget(whole, keep=[decay])
        sizes = W if data.n_scores == 1 else np.linalg.norm(W, axis=1, keepdims=True)
        coefs.append(data.features.to_original(sizes)[:, 0])
    found = enumerate(names_out(preprocessing, data.features))
    labels = np.array([f"x{j}" if name is None else name for j, name in found])
    return falling, np.array(coefs), labels, data.n_scores == 1
