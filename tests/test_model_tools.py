"""skops, mlflow and SHAP take every public estimator, as docs/deployment.md says."""

import copy
import functools
import re

import numpy as np
import pytest
import skops.io
import torch
from loans import loans
from models import blobs, make
from numpy.testing import assert_allclose, assert_array_equal
from processes import ROOT, run_code
from reference import pairwise_definition
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skops.io.exceptions import UntrustedTypesFoundException
from versions import scoring_monitor

import skspw
from skspw import LinearClassifierCV, WeightDecayCV, to_linear

PAGE = (ROOT / "docs/deployment.md").read_text()
TRUSTED = dict(
    re.findall(r"^\| (.+) \| `(\w+\._[\w.]+|scipy\.[\w.]+)` \|$", PAGE, re.M)
)
"""The page's table: from what a model holds to the type that it needs trusted."""

SHARED, LINEAR = "`OvASharedPiecewiseClassifier`", "`SurrogateLinearClassifier`"
MODELS = {
    "shared": (make("logistic"), [SHARED]),
    "linear": (make("multinomial", l1_ratio=1), [LINEAR]),
    "search": (WeightDecayCV(make("logistic"), [1], cv=2), ["`WeightDecayCV`", SHARED]),
    "chosen": (
        LinearClassifierCV(weight_decays=[1], cv=2),
        ["`LinearClassifierCV`", SHARED, LINEAR],
    ),
}
FOR_TABLES = [
    skspw.AdditiveClassifierCV,
    skspw.AdditiveFeatures,
    skspw.KernelClassifierCV,
    skspw.KernelFeatures,
]
every_model = pytest.mark.parametrize("name", MODELS)
dense_and_sparsified = pytest.mark.parametrize("sparsified", [False, True])


@functools.cache
def _fit(name, n_classes):
    X, y = blobs(n_classes=n_classes)
    return clone(MODELS[name][0]).fit(X, np.array(list("abc"))[y]), X


def fitted(name, n_classes=3, sparsified=False):
    model, X = copy.deepcopy(_fit(name, n_classes))
    if sparsified:
        getattr(model, "best_estimator_", model).sparsify()
    return model, X


def types_to_trust(name, sparsified):
    parts = MODELS[name][1] + ["A `coef_` after `sparsify`"] * sparsified
    return sorted(TRUSTED[part] for part in parts)


def assert_same_model(loaded, model, X):
    assert repr(loaded) == repr(model)
    for method in "predict", "decision_function", "predict_proba":
        assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))


def test_every_public_estimator_is_tried():
    classes = filter(lambda value: isinstance(value, type), vars(skspw).values())
    public = {kind for kind in classes if issubclass(kind, BaseEstimator)}
    assert {type(model) for model, _ in MODELS.values()} | {*FOR_TABLES} == public


@pytest.mark.parametrize("kind", FOR_TABLES)
def test_skops_stores_the_estimators_for_raw_tables(kind):
    X, y, _ = loans(200)
    model, name = kind().fit(X, y), f"{kind.__module__}.{kind.__name__}"
    assert f"`{name}`" in PAGE
    loaded = skops.io.loads(skops.io.dumps(model), trusted=[name])
    method = "transform" if hasattr(model, "transform") else "predict_proba"
    assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))


@every_model
@dense_and_sparsified
def test_skops_needs_the_pages_types_and_no_others(name, sparsified):
    model, X = fitted(name, sparsified=sparsified)
    stored, trusted = skops.io.dumps(model), types_to_trust(name, sparsified)
    assert skops.io.get_untrusted_types(data=stored) == trusted
    assert_same_model(skops.io.loads(stored, trusted=trusted), model, X)
    with pytest.raises(UntrustedTypesFoundException):
        skops.io.loads(stored, trusted=trusted[1:])


@every_model
def test_removed_callbacks_leave_nothing_to_trust(name):
    monitor = scoring_monitor("accuracy")
    model = clone(MODELS[name][0]).set_callbacks(monitor).fit(*blobs())
    stored = skops.io.dumps(model.set_callbacks())
    assert skops.io.get_untrusted_types(data=stored) == types_to_trust(name, False)


@pytest.mark.parametrize(
    ("name", "sparsified"), [(name, name == "linear") for name in MODELS]
)
def test_mlflow_gives_the_model_back(name, sparsified, tmp_path):
    import mlflow.pyfunc
    import mlflow.sklearn

    model, X = fitted(name, sparsified=sparsified)
    mlflow.sklearn.save_model(
        model,
        tmp_path,
        serialization_format="skops",
        skops_trusted_types=types_to_trust(name, sparsified),
        pip_requirements=["skops"],
        pyfunc_predict_fn="predict_proba",
    )
    assert_same_model(mlflow.sklearn.load_model(str(tmp_path)), model, X)
    served = mlflow.pyfunc.load_model(str(tmp_path)).predict(X)
    assert_array_equal(served, model.predict_proba(X))


@pytest.mark.slow
def test_the_pages_mlflow_code_contacts_no_host(tmp_path):
    """In a bare environment, as mlflow keeps quiet anyway where it sees a test."""
    code = """
        import os, sys

        for name in os.environ.keys() - {"PATH", "HOME"}:
            del os.environ[name]
        contacts = []

        def refuse(event, args):
            calls = "connect", "sendto", "sendmsg", "getaddrinfo", "gethostbyname"
            if event.removeprefix("socket.") in calls:
                contacts.append((event, args))
                raise OSError("This test has no network.")

        sys.addaudithook(refuse)
        for block in sys.argv[1:]:
            exec(block)
        from mlflow.telemetry import get_telemetry_client
        print(contacts, get_telemetry_client())
    """
    blocks = re.findall(r"```python\n(.*?)```", PAGE, re.S)
    (last,) = (i for i, block in enumerate(blocks) if "import mlflow" in block)
    output = run_code(code, *blocks[: last + 1], cwd=tmp_path)
    assert output.splitlines()[-1] == "[] None"


def sums_of_shap_values(model, X):
    import shap

    explanation = shap.LinearExplainer(model, X[:50])(X)
    return explanation.values.sum(axis=1) + explanation.base_values


def linear_scores(model, X):
    return np.squeeze(X @ model.coef_.T + model.intercept_)


@every_model
@pytest.mark.parametrize("n_classes", [2, 3])
def test_shap_values_add_up_to_the_linear_scores(name, n_classes):
    model, X = fitted(name, n_classes)
    sums, decisions = sums_of_shap_values(model, X), model.decision_function(X)
    assert_allclose(sums, linear_scores(model, X), atol=1e-9)
    winner = model.best_estimator_ if isinstance(model, WeightDecayCV) else model
    if n_classes > 2 and isinstance(winner, skspw.OvASharedPiecewiseClassifier):
        assert not np.allclose(sums, decisions, atol=0.1)
        sums = pairwise_definition(torch.tensor(sums)).numpy()
    assert_allclose(sums, decisions, atol=1e-9)


def test_the_decision_function_of_a_shared_candidate_in_a_search_is_linear():
    X, y = blobs()
    model = LinearClassifierCV([make("hinge")], [1], cv=2).fit(X, y)
    assert_allclose(sums_of_shap_values(model, X), model.decision_function(X))


@every_model
@pytest.mark.parametrize("n_classes", [2, 3])
def test_shap_takes_a_sparsified_model_exported_or_densified(name, n_classes):
    expected = linear_scores(*fitted(name, n_classes))
    model, X = fitted(name, n_classes, sparsified=True)
    exported = sums_of_shap_values(to_linear(model), X)
    assert_allclose(exported * getattr(model, "temperature_", 1), expected, atol=1e-9)
    getattr(model, "best_estimator_", model).densify()
    assert_allclose(sums_of_shap_values(model, X), expected, atol=1e-9)


def test_shap_explains_a_searched_pipeline_in_its_transformed_features():
    X, y = blobs()
    pipeline = make_pipeline(StandardScaler(), make("multinomial"))
    search = WeightDecayCV(pipeline, [1], cv=2).fit(X, y)
    with pytest.raises(ValueError, match="unknown model type"):
        sums_of_shap_values(search, X)
    best = search.best_estimator_
    sums = sums_of_shap_values(best[-1], best[:-1].transform(X))
    assert_allclose(sums, search.decision_function(X), atol=1e-9)
