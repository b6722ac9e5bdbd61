"""`KernelFeatures` and `KernelClassifierCV`."""

import pickle

import numpy as np
import pytest
import torch
from loans import loans
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform
from scipy.special import expit, softmax
from simulated_gpu import Gpu
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from skspw import (
    AdditiveClassifierCV,
    KernelClassifierCV,
    KernelFeatures,
    LinearClassifierCV,
    OvASharedPiecewiseClassifier,
    to_linear,
)
from skspw._tables import function


def checkers(n_rows, seed=0, n_noise=0):
    """Return rows, labels and true probabilities, which no additive model can fit."""
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (n_rows, 2 + n_noise))
    chances = expit(4 * np.sin(3 * X[:, 0]) * np.sin(3 * X[:, 1]))
    return X, random.random(n_rows) < chances, chances


def excess_error(model, n_noise=0):
    X, _, chances = checkers(20_000, seed=99, n_noise=n_noise)
    return np.mean(abs(2 * chances - 1) * (model.predict(X) != (chances > 0.5)))


@pytest.fixture(scope="module")
def model():
    return KernelClassifierCV().fit(*checkers(600)[:2])


def test_the_features_give_the_laplace_kernel():
    # Columns of two values are not clipped, so their distances are known.
    X = 1.0 * (np.random.default_rng(0).random((80, 12)) < 0.5)
    features, D = KernelFeatures().fit_transform(X), squareform(pdist(X))
    expected = np.exp(-D / (2 * np.sqrt(np.mean(D**2))))
    assert_allclose(features @ features.T, expected, atol=0.01)


def test_the_metric_learns_to_ignore_noise():
    X, y, _ = checkers(1000, n_noise=4)
    hinge = OvASharedPiecewiseClassifier("hinge", weight_decay=0.1)
    learnt = excess_error(make_pipeline(KernelFeatures(), hinge).fit(X, y), 4)
    plain = KernelFeatures().fit(X)
    hinge.fit(plain.transform(X), y)
    assert learnt < 0.8 * excess_error(make_pipeline(plain, hinge), 4)


def test_only_the_kernel_approaches_the_bayes_error():
    errors = [
        excess_error(KernelClassifierCV().fit(*checkers(n)[:2]))
        for n in (100, 500, 4000)
    ]
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.01
    for other in LinearClassifierCV(), AdditiveClassifierCV():
        assert excess_error(other.fit(*checkers(4000)[:2])) > 0.2


def test_it_is_as_good_as_its_peers_on_digits():
    X, y = load_digits(return_X_y=True)
    models = (
        KernelClassifierCV(),
        SVC(C=10),
        HistGradientBoostingClassifier(max_iter=30),
    )
    ours, *peers = (m.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) for m in models)
    assert ours > max(peers) - 0.007


def test_where_kernels_do_not_help_it_stops_at_the_additive_model():
    random = np.random.default_rng(0)
    X = random.normal(size=(800, 8))
    y = 3 * X.sum(1) > random.logistic(size=800)
    kernel, additive = KernelClassifierCV().fit(X, y), AdditiveClassifierCV().fit(X, y)
    assert "Gaussian kernel" not in kernel.cv_results_["param_member"]
    assert_allclose(kernel.predict_proba(X), additive.predict_proba(X), atol=0.01)


def test_it_loses_little_on_an_additive_table():
    (X, y, _), (X_test, y_test, _) = loans(), loans(10_000, seed=1)
    models = KernelClassifierCV().fit(X, y), AdditiveClassifierCV().fit(X, y)
    kernel, additive = (log_loss(y_test, m.predict_proba(X_test)) for m in models)
    assert kernel < 1.01 * additive


def test_each_kernel_is_evaluated_once(monkeypatch):
    X, y, _ = checkers(500)
    y = y + 2 * (X[:, 0] > 0.8)
    model, calls, kernel_matrix = (
        KernelClassifierCV().fit(X, y),
        [],
        function.kernel_matrix,
    )
    monkeypatch.setattr(
        function, "kernel_matrix", lambda *a: calls.append(1) or kernel_matrix(*a)
    )
    chances = model.predict_proba(X[:9])
    kernels = {name.split(",")[0] for name in model.blend_weights_ if "kernel" in name}
    assert len(calls) == len(kernels) > 0
    assert_allclose(chances, softmax(model.decision_function(X[:9]), 1))


def test_n_components_bounds_the_stored_rows(model):
    X, y, _ = checkers(3000)
    small = KernelClassifierCV(n_components=60).fit(X, y)
    assert len(pickle.dumps(small)) < len(pickle.dumps(model))
    assert excess_error(small) < 0.015
    assert KernelFeatures(60).fit_transform(X, y).shape == (3000, 60)
    assert 2000 < KernelFeatures().fit(X).n_components_ < 3000


@pytest.mark.parametrize("kind", [KernelFeatures, KernelClassifierCV])
def test_a_size_that_cannot_fit_is_refused(kind):
    X, y, _ = checkers(400_000)
    with pytest.raises(ValueError, match=r"n_components=400,000 .* GiB.*Lower"):
        kind(n_components=10**6).fit(X, y)


@pytest.mark.parametrize("kind", [KernelFeatures, KernelClassifierCV])
def test_bad_parameters(kind):
    with pytest.raises(ValueError, match="n_components must be"):
        kind(n_components=0).fit(*checkers(50)[:2])
    with pytest.raises(ValueError, match="device='cuda:99' cannot be used"):
        kind(device="cuda:99").fit(*checkers(50)[:2])


def test_the_seed_picks_the_centres():
    X, *_ = checkers(300)
    a, b, c = (KernelFeatures(20, random_state=s).fit_transform(X) for s in (1, 1, 2))
    assert_array_equal(a, b)
    assert not np.allclose(a, c)


def test_torch_modes_change_nothing(model):
    X, y, _ = checkers(600)
    with torch.autocast("cpu"), torch.no_grad():
        other = KernelClassifierCV().fit(X, y)
    assert_array_equal(other.predict_proba(X), model.predict_proba(X))


def test_there_is_no_linear_export(model):
    for holder in model, make_pipeline(model):
        with pytest.raises(ValueError, match=r"no linear export.*Pickle"):
            to_linear(holder)


def test_the_metric_of_a_wide_table_is_no_larger_than_the_table():
    X = np.random.default_rng(0).normal(size=(60, 1500))
    assert len(pickle.dumps(KernelFeatures().fit(X, X[:, 0] > 0))) < 4 * 1500**2 / 4


@pytest.mark.parametrize("estimator", [AdditiveClassifierCV(), KernelClassifierCV()])
def test_copies_of_rows_are_not_worth_remembering(estimator):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1100, 4)), random.random(1100) < 0.5
    estimator.fit(np.repeat(X[:100], 8, axis=0), np.repeat(y[:100], 8))
    assert log_loss(y[100:], estimator.predict_proba(X[100:])) < 1.05 * np.log(2)


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_a_simulated_gpu_gives_the_same_features_and_model(kind, model):
    (X, y, _), gpu = checkers(600), Gpu(kind)
    wide = np.random.default_rng(0).normal(size=(20, 30))
    on_cpu = KernelFeatures().fit_transform(wide, y[:20])
    with gpu.installed():
        features = KernelFeatures(device=kind).fit_transform(wide, y[:20])
        on_gpu = KernelClassifierCV(device=kind).fit(X, y)
    assert gpu.traffic.operations
    assert_allclose(features @ features.T, on_cpu @ on_cpu.T, atol=1e-3)
    assert_allclose(on_gpu.predict_proba(X), model.predict_proba(X), atol=0.02)
