"""Export a fitted model to plain scikit-learn."""

import copy
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import LinearSVC
from sklearn.utils.validation import check_is_fitted

from ._classifiers import OvASharedPiecewiseClassifier
from ._linear_model import LinearModel
from ._persistence import VersionedEstimator
from ._utils.pipelines import final_step, with_final_step

_FORWARD_SCORES = BaggingClassifier, FrozenEstimator, RFE, SelfTrainingClassifier
"""Wrappers that call a classifier's `decision_function` only to compute their own."""
_IGNORE_SCORES = (
    AdaBoostClassifier,
    ColumnTransformer,
    FeatureUnion,
    MultiOutputClassifier,
    SelectFromModel,
    VotingClassifier,
)
"""Wrappers that never call it. Any other wrapper is assumed to predict from it."""


def to_linear(model: Any) -> Any:
    """Export `model` to a plain scikit-learn model with the same predictions.

    The export can be unpickled without skspw or torch, unless a preprocessing step
    needs them. It is for prediction only: refitting it, or a clone of it, trains a
    different algorithm. Its `decision_function` returns the linear scores g, so
    thresholds chosen for the shared piecewise scores f do not carry over.

    Parameters
    ----------
    model : estimator
        A fitted skspw classifier, or any fitted estimator that contains one, such as a
        Pipeline, a search, `OneVsRestClassifier`, an ensemble or a feature selector,
        nested to any depth. It is not modified.

    Returns
    -------
    model : estimator
        A `LogisticRegression` or `LinearSVC` for a linear classifier, a Pipeline for
        `AdditiveClassifierCV`, and the export of `best_estimator_` for a search that
        wraps a classifier. For any other wrapper, a copy in which each skspw classifier
        is replaced by its export. The result shares no state with `model`.

    Raises
    ------
    ValueError
        If exporting would change the predictions of a wrapper. This happens when the
        wrapper predicts from the shared piecewise scores of three or more classes, as
        `CalibratedClassifierCV` does. Also raised for `KernelClassifierCV`, which has
        no linear equivalent.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.multiclass import OneVsRestClassifier
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from skspw import OvASharedPiecewiseClassifier, SurrogateLinearClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = make_pipeline(StandardScaler(), OvASharedPiecewiseClassifier("hinge"))
    >>> to_linear(model.fit(X, y))[-1]
    LinearSVC()
    >>> to_linear(OneVsRestClassifier(SurrogateLinearClassifier()).fit(X, y))
    OneVsRestClassifier(estimator=LogisticRegression())
    """
    model = _unwrapped(model)
    last = final_step(model)[1]
    ours = _ours(model)
    is_exportable = any(map(_is_fitted, ours))
    if ours and (not is_exportable or _is_ours(last)):
        check_is_fitted(last)
    if not is_exportable:
        raise ValueError(
            "to_linear needs a fitted skspw classifier, or an estimator that contains "
            f"one; got {type(last).__name__}. A search needs refit=True."
        )
    _refuse_shared_scores(model, None, set())
    if _is_model(last):
        model = with_final_step(model, last.to_linear_())
    return _with_exports(model)


def _unwrapped(model: Any) -> Any:
    """Return the model with no search or `FrozenEstimator` around its last step."""
    if isinstance(model, Pipeline):
        return with_final_step(model, _unwrapped(final_step(model)[1]))
    if isinstance(model, FrozenEstimator):
        return _unwrapped(model.estimator)
    return _unwrapped(model.best_estimator_) if _is_search(model) else model


def _with_exports(model: Any) -> Any:
    """Return a deep copy in which every skspw estimator is replaced by its export."""
    parts = list(_walk(model))
    # deepcopy uses `memo[id(obj)]` as the copy of `obj`, which substitutes the exports.
    memo = {id(part): _export(part) for part in parts if _is_replaced(part)}
    result = copy.deepcopy(model, memo)
    for part in parts:
        if isinstance(part, SelectFromModel) and id(part) in memo:
            _keep_selection(part, memo[id(part)])
    return result


def _export(part: Any) -> Any:
    """Return a plain estimator with the same methods, for use inside a wrapper."""
    if _is_search(part):
        return _with_exports(part.best_estimator_)
    if not _is_model(part):  # An unfitted WeightDecayCV.
        return _with_exports(part.estimator)
    has_probabilities = hasattr(part, "predict_proba")
    if not _is_fitted(part):  # The template that a wrapper has cloned.
        return LogisticRegression() if has_probabilities else LinearSVC()
    if getattr(part, "smoothing_", 0):
        raise ValueError(
            "This LinearClassifierCV was stored by skspw 0.1, and an export cannot "
            "reproduce its probabilities, so the wrapper would predict differently. "
            "Refit it before exporting."
        )
    export = part.to_linear_()
    if has_probabilities and not hasattr(export, "predict_proba"):
        # Only SGDClassifier has the normalised sigmoids of "ova_logistic".
        fitted = {
            name: value for name, value in vars(export).items() if name[-1] == "_"
        }
        export = SGDClassifier("log_loss", fit_intercept=export.fit_intercept)
        vars(export).update(fitted)
    return export


def _keep_selection(selector: SelectFromModel, export: SelectFromModel) -> None:
    """Make an exported selector choose the same features as the original."""
    # A prefit selector needs no fit, and then has no `estimator_`.
    fitted = getattr(selector, "estimator_", selector.estimator)
    if not any(map(_is_fitted, _ours(fitted))):
        return
    original = copy.copy(selector)
    original.estimator = original.estimator_ = fitted
    if selector.threshold is None:  # The default depends on the estimator's penalty.
        export.threshold = original.threshold_
    if isinstance(getter := selector.importance_getter, str):
        export.importance_getter = getter.replace("best_estimator_.", "")


def _refuse_shared_scores(part: Any, reader: Any, seen: set[tuple[int, bool]]) -> None:
    """Raise an error if a wrapper predicts from scores that the export does not have.

    `reader` is the wrapper that predicts from the `decision_function` of `part`, or
    None if there is none.
    """
    if (key := (id(part), reader is None)) in seen:
        return
    seen.add(key)
    is_shared = isinstance(part, OvASharedPiecewiseClassifier) and _is_fitted(part)
    if is_shared and reader is not None and len(part.classes_) > 2:
        raise ValueError(
            f"to_linear cannot export this {type(reader).__name__}. It may predict "
            "from the shared piecewise scores of an OvASharedPiecewiseClassifier, and "
            "an export has only the linear scores. Fit the wrapper around "
            "LinearClassifierCV([classifier]), which has linear scores and "
            "probabilities, or around FrozenEstimator(to_linear(classifier))."
        )
    for child, its_reader in _readers(part, reader):
        _refuse_shared_scores(child, its_reader, seen)


def _readers(part: Any, reader: Any) -> list[tuple[Any, Any]]:
    """Return each child of `part`, with the wrapper that predicts from its scores."""
    if isinstance(part, Pipeline):
        *head, (_, last) = part.steps
        return [*((step, None) for _, step in head), (last, reader)]
    if isinstance(part, StackingClassifier) and hasattr(part, "estimators_"):
        readers = [
            part if m == "decision_function" else None for m in part.stack_method_
        ]
        members = zip(part.estimators_, readers, strict=True)
        return [*members, (part.final_estimator_, reader)]
    if isinstance(part, _IGNORE_SCORES):
        reader = None
    elif not (isinstance(part, _FORWARD_SCORES) or _is_search(part)):
        reader = part if reader is None and hasattr(type(part), "fit") else reader
    return [(child, reader) for child in _children(part)]


def _ours(model: Any) -> list[Any]:
    """Return the skspw classifiers that a model holds, fitted or not."""
    return [part for part in _walk(model) if _is_ours(part)]


def _walk(model: Any) -> Iterator[Any]:
    """Yield the model and everything that its export is made from, once each."""
    seen, stack = set(), [model]
    while stack:
        if id(part := stack.pop()) not in seen:
            seen.add(id(part))
            yield part
            stack += _children(part)


def _children(part: Any) -> list[Any]:
    """Return the objects that `part` holds directly, and that may hold estimators."""
    values: Any
    if _is_model(part) or isinstance(part, type | ModuleType):
        values = []
    elif _is_search(part):
        values = [part.best_estimator_]
    elif isinstance(part, dict):
        values = part.values()
    elif isinstance(part, list | tuple):
        values = part
    elif isinstance(part, np.ndarray):
        values = np.asarray(part).flat if part.dtype == object else []
    else:
        values = getattr(part, "__dict__", {}).values()
    return [value for value in values if not np.isscalar(value)]


def _is_replaced(part: Any) -> bool:
    return _is_ours(part) or _is_search(part)


def _is_ours(part: Any) -> bool:
    """Return whether it is an skspw classifier. Our transformers have no export."""
    return isinstance(part, VersionedEstimator) and isinstance(part, ClassifierMixin)


def _is_model(part: Any) -> bool:
    """Return whether it is an skspw classifier that wraps no other."""
    return _is_ours(part) and not isinstance(part, MetaEstimatorMixin)


def _is_search(part: Any) -> bool:
    """Return whether it is a fitted search that predicts with its `best_estimator_`."""
    has_best = "best_estimator_" in getattr(part, "__dict__", {})
    return has_best and not isinstance(part, LinearModel)


def _is_fitted(part: Any) -> bool:
    return part.__sklearn_is_fitted__()
