"""A script that compares results with and without `array_api_dispatch`."""

import numpy as np
import pandas as pd
import torch
from models import blobs, make
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from skspw import LinearClassifierCV, WeightDecayCV

X, y = blobs()
X, weights, names = X.astype(np.float32), 1.0 + y, np.array(list("abc"))[y]
PIPELINE = make_pipeline(MaxAbsScaler(), make("logistic"))
GRID = {"weight_decay": [10, 1]}
OURS = [
    make("logistic"),
    WeightDecayCV(make("multinomial"), [10, 1], cv=2, scoring="neg_log_loss"),
    LinearClassifierCV(cv=2),
    LinearClassifierCV(cv=2, scoring="f1_macro"),
]
WITH_SKLEARN = [
    PIPELINE,
    WeightDecayCV(PIPELINE, [10, 1], cv=2),
    GridSearchCV(make("multinomial"), GRID, cv=2, error_score="raise"),
]


def compare(estimator, given, plain):
    """Check a fit to the `given` data under dispatch against one to the `plain`."""
    expected = clone(estimator).fit(*plain)
    with config_context(array_api_dispatch=True):
        model = clone(estimator).fit(*given)
        labels, probabilities = model.predict(given[0]), model.predict_proba(given[0])
        score = model.score(*given)
    is_tensor = torch.is_tensor(given[0])
    assert torch.is_tensor(probabilities) == is_tensor
    assert torch.is_tensor(labels) == (is_tensor and plain[1] is y)
    assert_array_equal(labels, expected.predict(plain[0]))
    assert_allclose(probabilities, expected.predict_proba(plain[0]), atol=1e-5)
    assert_allclose(score, expected.score(*plain), rtol=1e-5)


for estimator in OURS + WITH_SKLEARN:
    compare(estimator, (torch.tensor(X), torch.tensor(y)), (X, y))
    for data in (X, y), (sparse.csr_array(X), y), (pd.DataFrame(X), pd.Series(names)):
        compare(estimator, data, data)
for estimator in OURS:
    features = torch.tensor(X, requires_grad=True)
    compare(estimator, (features, names, torch.tensor(weights)), (X, names, weights))

expected = make("hinge", solver="adamw").partial_fit(X, y, np.arange(3))
with config_context(array_api_dispatch=True):
    stream = clone(expected).partial_fit(*map(torch.tensor, (X, y, np.arange(3))))
assert_array_equal(stream.coef_, expected.coef_, strict=True)
print("done")
