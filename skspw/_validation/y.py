"""Check labels, sample weights and class weights."""

from numbers import Real
from typing import Any

import numpy as np
from numpy import ndarray
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from .._utils.tensors import from_tensor


def check_labels(
    y: Any, n_rows: int | None = None, *, may_be_distinct: bool = False
) -> ndarray:
    """Check y as a vector of class labels, and bring it into this process.

    If most labels are distinct, scikit-learn warns that y may be a regression target.
    `may_be_distinct` turns that warning off.
    """
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    y = gathered(y)
    refuse_several_labels(y)
    # scikit-learn would turn pandas' nullable integers and booleans into floats.
    plain = getattr(getattr(y, "dtype", None), "numpy_dtype", None)
    if plain is not None and not y.isna().any():
        y = y.to_numpy(plain)
    try:
        if not _is_few_integers(y, may_be_distinct):
            y = _unboxed(column_or_1d(y, warn=True))
            if len(y) and isinstance(y[0], bytes):
                raise TypeError("The labels are bytes.")
            if y.dtype == object and (y != y).any():
                raise TypeError("Some labels are NaN. Drop those rows.")
            assert_all_finite(y, input_name="y")
            # Repeating each label avoids the warning about too many distinct ones.
            check_classification_targets(
                np.unique(y).repeat(2) if may_be_distinct else y
            )
    except TypeError as error:
        if any(isinstance(label, bytes) for label in np.asarray(y, object).flat):
            raise ValueError(
                "y has bytes as labels, which scikit-learn does not support. Decode "
                "them with y.astype(str), or y.str.decode('utf-8') in pandas."
            ) from error
        raise ValueError(
            f"y has missing labels, or labels of mixed types: {error}"
        ) from error
    if n_rows is not None and len(y) != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {n_rows} and y has {len(y)}."
        )
    return y


def refuse_several_labels(y: Any) -> None:
    """Reject a multi-label or one-hot y, and explain how to fit it."""
    shape = getattr(y, "shape", None)
    if shape is None and isinstance(y, list | tuple) and y:
        first = y[0]
        shape = (
            len(y),
            len(first) if isinstance(first, list | tuple | set | ndarray) else 1,
        )
    if shape is not None and len(shape) == 2 and shape[1] > 1:
        raise ValueError(
            "y should be a 1d array, with one class for each row; got the shape "
            f"{shape}. For multi-label y, wrap the classifier in sklearn.multiclass."
            "OneVsRestClassifier. If y is one-hot, pass y.argmax(axis=1)."
        )


def gathered(value: Any) -> Any:
    """Compute a Dask collection, convert a tensor, and return anything else as is."""
    return value.compute() if hasattr(value, "__dask_graph__") else from_tensor(value)


def _is_few_integers(y: Any, may_be_distinct: bool) -> bool:
    """Return whether y is certain to pass scikit-learn's checks, which are slow."""
    if not (type(y) is ndarray and y.ndim == 1 and y.dtype.kind in "biu" and len(y)):
        return False
    # It warns if there are more than half as many classes as rows.
    return may_be_distinct or int(y.max()) - int(y.min()) < len(y) // 2


def _unboxed(y: ndarray) -> ndarray:
    """Convert an object array of numbers, as Dask can produce, to a numeric dtype."""
    is_boxed = y.dtype == object and all(isinstance(v, Real | np.bool_) for v in y)
    return np.array(y.tolist()) if is_boxed else y


def check_classes(classes: ndarray) -> ndarray:
    if len(classes) < 2:
        raise ValueError(
            f"Training needs at least two classes; got {len(classes)} class: "
            f"{classes.tolist()}."
        )
    return classes


def encode_labels(y: ndarray, classes: ndarray) -> ndarray:
    """Return the position of each label among the sorted `classes`."""
    return np.searchsorted(classes, y).astype(np.int32)


def check_sample_weight(sample_weight: Any, n_rows: int) -> ndarray:
    """Check the sample weights, and return a float64 copy."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.broadcast_to(float(sample_weight), n_rows)
    weights = check_array(
        gathered(sample_weight),
        ensure_2d=False,
        dtype=np.float64,
        order="C",
        copy=True,
        input_name="sample_weight",
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have shape ({n_rows},); got {weights.shape}."
        )
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative; got {weights.min():g}.")
    return weights


def class_factors(class_weight: Any, classes: ndarray, totals: ndarray) -> ndarray:
    """Return the weight of each class. `totals` holds their total sample weights."""
    if class_weight == "balanced":
        present = totals > 0
        return np.divide(
            totals.sum(), present.sum() * totals, np.zeros(len(totals)), where=present
        )
    class_weight = class_weight or {}
    labels = classes.tolist()
    # As in scikit-learn, an unknown key alone is not an error, because a class can be
    # missing from a fold.
    unweighted = [label for label in labels if label not in class_weight]
    unknown = [key for key in class_weight if key not in labels]
    if unweighted and unknown:
        raise ValueError(
            f"The classes, {unweighted}, are not in class_weight, and its keys "
            f"{unknown} are not among the classes. Check their type and spelling, or "
            "give every class a weight."
        )
    return np.array([class_weight.get(label, 1) for label in labels], np.float64)
