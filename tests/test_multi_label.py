"""A y with several labels for a row is refused, and fitted by the advised recipe."""

import dask.array as da
import pandas as pd
import pytest
from models import make
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import make_multilabel_classification
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from skspw import LinearClassifierCV, WeightDecayCV

X, Y = make_multilabel_classification(150, 8, n_classes=3, random_state=0)
MODELS = [
    make("hinge"),
    LinearClassifierCV(cv=2),
    WeightDecayCV(make("hinge"), [1], cv=2),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda m: type(m).__name__)


@every_model
def test_the_error_names_the_recipe(model):
    for y in Y, Y.tolist(), pd.DataFrame(Y), sparse.csr_array(Y):
        with pytest.raises(ValueError, match="OneVsRestClassifier"):
            model.fit(X, y)
    with pytest.raises(ValueError, match="OneVsRestClassifier"):
        model.fit(da.from_array(X), da.from_array(Y))


@every_model
def test_the_recipe_works(model):
    assert (OneVsRestClassifier(model).fit(X, Y).predict(X) == Y).mean() > 0.75


def test_the_recipe_gives_scikit_learns_probabilities():
    ours, theirs = (
        OneVsRestClassifier(model).fit(X, Y).predict_proba(X)
        for model in (make("multinomial"), LogisticRegression(tol=1e-8, max_iter=999))
    )
    assert_allclose(ours, theirs, atol=0.003)
