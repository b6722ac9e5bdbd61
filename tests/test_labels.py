"""Labels in their many containers, and the warning that they look like regression."""

import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from models import blobs, make
from numpy.testing import assert_array_equal
from sklearn.utils.multiclass import check_classification_targets

LETTERS = list("abcdefghijklmnopqrstuvwxyz")


@pytest.mark.parametrize(
    "classes", [range(26), LETTERS, np.arange(26.0), pd.Series(range(0, 260, 10))]
)
def test_partial_fit_is_silent_about_distinct_labels(classes):
    X, model = np.eye(26), make("multinomial", solver="adamw", learning_rate=0.1)
    with warnings.catch_warnings(action="error"):
        model.partial_fit(X, classes, classes=classes)
        for _ in range(20):
            model.partial_fit(X[::-1], list(classes)[::-1])
    assert_array_equal(model.predict(X), classes)


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        ([0, 1, 2.5], "Unknown label type"),
        ([0, 1, np.nan], "NaN"),
        (np.array([0, 1, "a"], object), "mixed types"),
    ],
)
def test_given_classes_are_still_checked(classes, message):
    with pytest.raises(ValueError, match=message):
        make("hinge", solver="adamw").partial_fit(np.eye(2), [0, 1], classes=classes)


@pytest.mark.parametrize("home", [np.asarray, lambda X: da.from_array(X, (24, -1))])
@pytest.mark.parametrize("n_repeats", [1, 3])
def test_fit_warns_of_regression_as_scikit_learn_does(home, n_repeats):
    y = np.tile(np.arange(24), n_repeats)
    with warnings.catch_warnings(record=True, action="always") as expected:
        check_classification_targets(y)
    with warnings.catch_warnings(record=True, action="always") as caught:
        make("multinomial").fit(home(np.eye(24)[y]), home(y[:, None])[:, 0])
    assert {str(w.message) for w in caught} == {str(w.message) for w in expected}


@pytest.mark.parametrize("dtype", ["Int64", "boolean", "category", "str"])
def test_lazy_labels_and_weights_with_X_in_memory(dtype):
    X, y = blobs(n_classes=2)
    y, weights = pd.Series(y).astype(dtype), pd.Series(np.arange(len(y)) % 3)
    expected = make("multinomial").fit(X, y, weights)
    model = make("multinomial").fit(X, dd.from_pandas(y, 3), dd.from_pandas(weights, 2))
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert_array_equal(model.classes_, expected.classes_, strict=True)


@pytest.mark.parametrize("dtype", [int, bool])
def test_numbers_in_an_object_array(dtype):
    X, y = blobs(n_classes=2)
    model = make("multinomial").fit(X, y.astype(dtype).astype(object))
    assert_array_equal(model.classes_, np.array([0, 1], dtype), strict=True)
