"""The dual solver on separable dense rows under a weak decay, as with embeddings."""

import warnings

import numpy as np
import pytest
from models import LOSSES, accuracy_of, fit_with, make
from reference import objective
from scipy import sparse
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sweep.check import excess

from skspw._solvers.dual import sdca


def embeddings(n_rows, n_features, n_classes, noise):
    """Standardised rows with correlated columns, in pairs of close classes."""
    random, y = np.random.default_rng(0), np.arange(n_rows) % n_classes
    centers = random.standard_normal((n_classes, n_features))
    centers += 2 * random.standard_normal(centers.shape)[np.arange(n_classes) // 2]
    latent = centers[y] + noise * random.standard_normal((n_rows, n_features))
    rotation = np.linalg.qr(random.standard_normal((n_features, n_features)))[0]
    X = latent / np.arange(1, n_features + 1) ** 0.5 @ rotation
    return StandardScaler().fit_transform(X), y


@pytest.fixture(scope="module")
def medium():
    X, y = embeddings(3000, 160, 30, noise=6)
    return X.astype(np.float32), y


@pytest.fixture(scope="module")
def hard_margin(medium):
    """Half the squared norm of liblinear's weights, scaled to separate the rows."""
    X, y = medium
    peer = LinearSVC(multi_class="crammer_singer", C=100, tol=1e-2, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # Any separating weights will do.
        scores = peer.set_params(intercept_scaling=3).fit(X, y).decision_function(X)
    rivals = np.where(np.eye(30, dtype=bool)[y], -np.inf, scores).max(axis=1)
    margin = (scores[np.arange(len(y)), y] - rivals).min()
    assert margin > 0.9
    return np.square(peer.coef_ / margin).sum() / 2


@pytest.mark.parametrize("decay", [1e-3, 0.1])
@pytest.mark.parametrize("loss", ["hinge", "crammer_singer"])
def test_a_hinge_finds_the_hard_margin_in_few_iterations(
    loss, decay, medium, hard_margin
):
    model, result = fit_with(make(loss, weight_decay=decay), *medium)
    assert (result.methods, result.message) == (("sdca",), "")
    assert model.n_iter_ < 50
    assert objective(model, *medium) < 1.01 * decay * hard_margin


@pytest.mark.parametrize(("loss", "per_pair"), [("hinge", 4), ("crammer_singer", 2)])
def test_equal_rows_with_different_labels(loss, per_pair, medium):
    """Each pair costs at least the loss of a tie, and the penalty is negligible."""
    X, y = medium
    X, y = np.vstack([X, X[:10]]), np.append(y, y[:10] ^ 1)
    model, result = fit_with(make(loss, weight_decay=1e-3), X, y)
    assert (result.methods, result.message) == (("sdca",), "")
    assert model.n_iter_ < 80
    assert objective(model, X, y) == pytest.approx(10 * per_pair, rel=0.02)


@pytest.mark.parametrize("loss", ["crammer_singer", "multinomial"])
def test_momentum_does_not_make_free_features_diverge(loss, medium):
    model = make(loss, weight_decay=0.1, penalty_factor={0: 0, 1: 0})
    model, result = fit_with(model, *medium)
    assert (result.methods, result.message) == (("sdca",), "")
    assert model.n_iter_ < 50


def test_the_multinomial_step_converges_for_a_huge_q_ii(medium):
    model, result = fit_with(make("multinomial", weight_decay=1e-4), *medium)
    primal = make("multinomial", weight_decay=1e-4, solver="lbfgs").fit(*medium)
    assert result.methods == ("sdca",)
    assert model.objective_ == pytest.approx(primal.objective_, rel=1e-3)


@pytest.fixture
def accelerated(monkeypatch):
    """Use the working set on small data too, and list its rounds."""
    calls, accelerate = [], sdca.accelerate
    monkeypatch.setattr(sdca, "_ROUND_OVERHEAD", 0)
    monkeypatch.setattr(sdca, "LARGE_Q_II", 0)
    monkeypatch.setattr(
        sdca, "accelerate", lambda *args: calls.append(args) or accelerate(*args)
    )
    return calls


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", sorted({*LOSSES} - {"generalized_cross_entropy"}))
@pytest.mark.sampled(3)
def test_the_working_set_reaches_the_optimum(loss, form, accelerated):
    X, y = embeddings(200, 24, 10, noise=2)
    weights = np.random.default_rng(0).integers(4, size=len(y)) / 2
    model = make(loss, solver="dual", weight_decay=1)
    model, result = fit_with(model, form(X), y, weights, method="sdca")
    assert accelerated
    assert (result.methods, result.message) == (("sdca",), "")
    assert excess(model, X, y, weights) < accuracy_of(loss)


@pytest.mark.parametrize(
    "rule", [{"lower_bounds": -0.1, "upper_bounds": 0.3}, {"penalty_factor": {1: 0}}]
)
def test_the_working_set_keeps_bounds_and_free_features(rule, accelerated):
    X, y = embeddings(200, 24, 10, noise=2)
    model, result = fit_with(make("crammer_singer", solver="dual", **rule), X, y)
    primal = make("crammer_singer", solver="lbfgs", **rule).fit(X, y)
    assert accelerated
    assert result.methods == ("sdca",)
    assert model.objective_ == pytest.approx(primal.objective_, rel=0.01)
    assert model.coef_.max() <= rule.get("upper_bounds", np.inf)
