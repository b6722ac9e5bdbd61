"""The arguments of a search's `fit`, with the metadata grouped by consumer."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.model_selection import KFold, StratifiedKFold, check_cv
from sklearn.utils import _safe_indexing, indexable

from .._utils.imports import require_torch
from .._validation.params import require
from .._validation.X import is_dask
from .._validation.y import (
    check_classes,
    check_labels,
    check_sample_weight,
    encode_labels,
    gathered,
)

_N_FOLDS = 5


class Split:
    """The indices of a fold's training rows and test rows.

    The training indices are not stored if they are the complement of the test indices.
    Under leave-one-out, they would take memory quadratic in the number of rows.
    """

    def __init__(self, train: ndarray, test: ndarray, n_rows: int) -> None:
        self.test, self._n_rows = test, n_rows
        self._train: ndarray | None = None
        if not np.array_equal(train, self.train):
            self._train = train

    @classmethod
    def whole(cls, n_rows: int) -> "Split":
        """Make the split that trains on all the rows."""
        return cls(np.arange(n_rows), np.arange(0), n_rows)

    @property
    def train(self) -> ndarray:
        if self._train is not None:
            return self._train
        return np.delete(np.arange(self._n_rows), self.test)


class Metadata(NamedTuple):
    """Keyword arguments for the estimator, the scorer and the splitter."""

    fit: Mapping[str, Any]
    score: Mapping[str, Any]
    split: Mapping[str, Any]


class Inputs(NamedTuple):
    X: Any
    y: ndarray
    classes: ndarray
    metadata: Metadata

    def splits(self, cv: Any, shuffles: bool = False) -> list[Split]:
        """Split the rows with `cv`. `shuffles` applies only if `cv` is None."""
        splitter = self._default_splitter(shuffles) if cv is None else cv
        splitter = check_cv(splitter, self.y, classifier=True)
        positions, splits = np.arange(len(self.y)), []
        for split in splitter.split(self.X, self.y, **self.metadata.split):
            train, test = (positions[part] for part in split)  # It may be a mask.
            has_rows = len(train) and len(test)
            require(has_rows, "cv", cv, "a source of non-empty training and test sets")
            if self.is_lazy:  # Any other order would send rows between the workers.
                train, test = np.sort(train), np.sort(test)
            splits.append(Split(train, test, len(positions)))
        require(splits, "cv", cv, "a source of at least one split")
        return splits

    @property
    def is_lazy(self) -> bool:
        return is_dask(self.X)

    @property
    def sample_weight(self) -> Any:
        return self.metadata.fit.get("sample_weight")

    def class_totals(self, rows: ndarray | slice = slice(None)) -> ndarray:
        """Add up the sample weights of each class, in some rows or all."""
        labels = encode_labels(self.y[rows], self.classes)
        weights = (
            None if self.sample_weight is None else np.asarray(self.sample_weight)[rows]
        )
        return np.bincount(labels, weights, len(self.classes))

    def features(self, rows: ndarray) -> Any:
        if not self.is_lazy:
            return _safe_indexing(self.X, rows)
        from .._validation.dask_blocks import take_rows

        return take_rows(self.X, rows)

    def of_rows(self, params: Mapping[str, Any], rows: ndarray) -> dict[str, Any]:
        """Select `rows` from each of the `params` that has one value per row."""
        return {
            name: _safe_indexing(value, rows) if _has(value, len(self.y)) else value
            for name, value in params.items()
        }

    def _default_splitter(self, shuffles: bool) -> Any:
        """Return five stratified folds, or fewer if no class has five rows."""
        largest = int(np.unique(self.y, return_counts=True)[1].max())
        kind, limit = (
            (StratifiedKFold, largest) if largest > 1 else (KFold, len(self.y))
        )
        order = {"shuffle": True, "random_state": 0} if shuffles else {}
        return kind(min(_N_FOLDS, limit), **order)


def check_inputs(
    X: Any, y: Any, params: Mapping[str, Any]
) -> tuple[Any, ndarray, ndarray, dict[str, Any]]:
    """Return X, y, the classes and the `params` that are not None. X may stay lazy."""
    require_torch()
    X, y, params = localised(X, y, params)
    X, y = indexable(X, check_labels(y))
    if "sample_weight" in params:
        params["sample_weight"] = check_sample_weight(params["sample_weight"], len(y))
    return X, y, check_classes(np.unique(y)), params


def is_routing() -> bool:
    return get_config()["enable_metadata_routing"]


def weights_for(estimator: Any, sample_weight: Any) -> Any:
    """Return the weights, or None if routing is on and the estimator declines them."""
    if not is_routing():
        return sample_weight
    # The estimator's own requests, without those of its callbacks.
    requests = BaseEstimator.get_metadata_routing(estimator).fit.requests
    return None if requests.get("sample_weight") is False else sample_weight


def weighting(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the scorer's arguments with routing off, as `GridSearchCV` does."""
    return {name: params[name] for name in params.keys() & {"sample_weight"}}


def refuse_unrouted(params: Mapping[str, Any], known: list[str]) -> None:
    if unknown := sorted(params.keys() - known):
        raise ValueError(
            f"Got unexpected metadata {unknown}. To pass metadata other than {known}, "
            "call sklearn.set_config(enable_metadata_routing=True)."
        )


def localised(
    X: Any, y: Any, params: Mapping[str, Any]
) -> tuple[Any, Any, dict[str, Any]]:
    """Persist a Dask X, and compute y and those `params` that are not None."""
    params = {name: value for name, value in params.items() if value is not None}
    values = list(params.values())
    if is_dask(X):
        from .._validation.dask_blocks import persist_together

        X, y, *values = persist_together(X, y, *values)
    return X, gathered(y), dict(zip(params, map(gathered, values), strict=True))


def _has(value: Any, n_rows: int) -> bool:
    if hasattr(value, "shape"):
        return value.shape[:1] == (n_rows,)
    return isinstance(value, list | tuple) and len(value) == n_rows
