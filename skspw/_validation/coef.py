"""Check a model's own weights, which a user may have set, averaged or extended."""

from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse
from sklearn.exceptions import NotFittedError

from .._utils.tensors import from_tensor


def check_coef(model: Any) -> tuple[Any, ndarray]:
    """Return `coef_` and `intercept_` in the shapes that `fit` produces.

    As in scikit-learn, a single row of weights may be a vector, and the intercept may
    be a scalar. Two rows for two classes are replaced by their difference. Otherwise
    float weights are not copied.
    """
    coef = _as_floats(model.coef_, "coef_")
    if coef.ndim == 1:
        coef = coef.reshape(1, -1)
    if coef.ndim != 2 or 0 in coef.shape:
        raise ValueError(
            f"coef_ must have shape (n_classes, n_features); got {coef.shape}."
        )
    n_rows, width = coef.shape
    if hasattr(model, "classes_") and len(classes_of(model)) != max(2, n_rows):
        n_classes = len(model.classes_)
        require_shape(coef, (1 if n_classes == 2 else n_classes, width), "classes_")
    intercept = _check_intercept(model, n_rows)
    if n_rows == 2:
        coef = sparse.csr_array(coef) if sparse.issparse(coef) else coef
        return coef[[1]] - coef[[0]], np.diff(intercept)
    return coef, intercept


def classes_of(model: Any) -> ndarray:
    """Check `classes_`, and return it in the order of the rows of `coef_`."""
    classes = np.asarray(from_tensor(_attribute(model, "classes_")))
    if classes.ndim != 1 or len(classes) < 2:
        raise ValueError(
            f"classes_ must be a vector of two or more labels; got {model.classes_!r}."
        )
    return classes


def require_shape(coef: Any, shape: tuple[int, int], reason: str) -> None:
    if coef.shape != shape:
        raise ValueError(
            f"coef_ must have shape {shape} to match {reason}; got {coef.shape}."
        )


def dense(array: Any) -> Any:
    # In Fortran order, as a fit leaves it.
    return array.toarray(order="F") if sparse.issparse(array) else array


def prepare_to_resume(model: Any) -> None:
    """Convert a model's attributes to the form `fit` gives, keeping its predictions."""
    coef, intercept = check_coef(model)
    coef, state = dense(coef), getattr(model, "_adam_state", None)
    if hasattr(model, "classes_"):
        model.classes_, order = _sorted(classes_of(model))
        if (np.diff(order) < 0).any():
            is_binary, state = len(coef) == 1, None
            coef = -coef if is_binary else coef[order]
            intercept = -intercept if is_binary else intercept[order]
    if state and state["squares"].shape != (coef.shape[1] + 1, len(coef)):
        state = None  # Its sums of squares can no longer be matched to the weights.
    model.coef_, model.intercept_, model._adam_state = coef, intercept, state


def require_same_problem(model: Any, classes: ndarray, n_scores: int) -> None:
    """Raise an error if the current weights are for other classes or another shape."""
    before, now = getattr(model, "classes_", classes).tolist(), classes.tolist()
    if before != now:
        raise ValueError(
            f"warm_start=True needs the classes of the last fit, {before}; got {now}."
        )
    require_shape(model.coef_, (n_scores, model.n_features_in_), "X and y")


def initial_coef(model: Any, W: ndarray) -> ndarray:
    """Append a model's intercept to some of its weights, as the start of a fit."""
    coef = np.vstack([W, model.intercept_])
    if not np.isfinite(coef).all():
        raise ValueError("coef_ and intercept_ must be finite to continue training.")
    coef[-1] *= model.fit_intercept
    return coef


def _sorted(classes: ndarray) -> tuple[ndarray, ndarray]:
    """Return the sorted classes, and the original position of each."""
    distinct, order = np.unique(classes, return_index=True)
    if len(distinct) < len(classes):
        raise ValueError(f"classes_ must not repeat a label; got {classes.tolist()}.")
    return distinct, order


def _check_intercept(model: Any, n_rows: int) -> ndarray:
    if not hasattr(model, "intercept_") and not getattr(model, "fit_intercept", True):
        return np.zeros(n_rows)
    intercept = _as_floats(_attribute(model, "intercept_"), "intercept_")
    if intercept.shape == (n_rows,):
        return intercept
    if intercept.shape not in ((), (1,), (1, n_rows)):
        raise ValueError(
            f"intercept_ must have shape ({n_rows},) to match coef_; "
            f"got {intercept.shape}."
        )
    return np.resize(intercept, n_rows)


def _attribute(model: Any, name: str) -> Any:
    if not hasattr(model, name):
        raise NotFittedError(
            f"This {type(model).__name__} has coef_ but no {name}. Set that too."
        )
    return getattr(model, name)


def _as_floats(value: Any, name: str) -> Any:
    value = from_tensor(value)
    try:
        array = value if sparse.issparse(value) else np.asarray(value)
        if array.dtype in (np.float32, np.float64):
            return array
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its dtype is {array.dtype}")
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from error
