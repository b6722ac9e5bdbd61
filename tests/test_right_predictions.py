"""Problems on which the objective is close long before the classifier is right."""

import numpy as np
import pytest
from models import CONVEX_HINGES, SMOOTH_CONVEX, blobs, embeddings, long_tail, make
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

both_solvers = pytest.mark.parametrize("solver", ["lbfgs", "dual"])


def agreement(model, peer, X):
    return np.mean(model.predict(X) == peer.predict(X))


def tight_peer(decay, **params):
    return LogisticRegression(C=1 / decay, solver="newton-cg", tol=1e-12, **params)


@both_solvers
@pytest.mark.parametrize("decay", [1, 10, 30, 100, 1e4])
def test_balanced_text_under_a_strong_decay(decay, solver):
    texts, y, unseen, _ = long_tail()
    words = TfidfVectorizer().fit(texts)
    X, params = words.transform(texts), {"class_weight": "balanced"}
    model = make("multinomial", weight_decay=decay, solver=solver, **params).fit(X, y)
    peer = tight_peer(decay, **params).fit(X, y)
    assert agreement(model, peer, words.transform(unseen)) > 0.99


@both_solvers
@pytest.mark.parametrize("case", ["weights", "units", "rows"])
def test_however_the_problem_is_scaled(case, solver):
    X, y, unseen, _ = embeddings([25] * 20)
    weights = np.full(len(y), 1 / len(y) if case == "weights" else 1.0)
    if case == "units":
        X, unseen = 1e-3 * X, 1e-3 * unseen
    elif case == "rows":
        X, unseen = normalize(X, "l1"), normalize(unseen, "l1")
    model = make("multinomial", solver=solver).fit(X, y, weights)
    peer = tight_peer(1).fit(X.astype(float), y, weights)
    assert agreement(model, peer, unseen) > 0.99


@pytest.mark.parametrize("loss", SMOOTH_CONVEX)
def test_scores_too_small_for_the_objective_to_show(loss):
    # To first order in the scores, every loss picks the class whose mean is most alike.
    X, y = blobs(400, 6, 8)
    y[y == 7] = 0
    means = np.array([X[y == c].mean(0) for c in range(7)])
    weights = means - means.mean(0)
    # The exponential loss is as curved on a class as on all the others together.
    centers = means.mean(0) + (loss == "ova_exponential") * weights * 5 / 12
    expected = (X @ weights.T - (centers * weights).sum(1)).argmax(1)
    model = make(loss, class_weight="balanced").fit(1e-6 * X, y)
    assert np.mean(model.predict(1e-6 * X) == expected) > 0.99


def test_scores_that_float64_cannot_show_warn():
    X, y = blobs()
    with pytest.warns(ConvergenceWarning, match="lost in rounding"):
        make("multinomial").fit(1e-12 * X, y)


def test_weights_too_faint_for_float32_beside_the_intercept():
    X, y = blobs(400, 6, 8)
    X = (1e-5 * X).astype(np.float32)
    model = make("ova_squared").fit(X, y)
    peer = RidgeClassifier(1 / 2, solver="svd").fit(X.astype(float), y)
    assert model.coef_.dtype == np.float64
    assert agreement(model, peer, X) > 0.99


@both_solvers
@pytest.mark.parametrize("decay", [10, 1e3])
@pytest.mark.parametrize("loss", CONVEX_HINGES)
def test_a_hinge_under_a_strong_decay(loss, decay, solver):
    X, y, unseen, truth = embeddings([25] * 8, noise=3.0)
    model = make(loss, weight_decay=decay, solver=solver).fit(X, y)
    tight = make(loss, weight_decay=decay, solver="lbfgs", tol=1e-8).fit(X, y)
    assert tight.score(unseen, truth) > 0.5
    assert model.score(unseen, truth) == pytest.approx(
        tight.score(unseen, truth), abs=0.005
    )


@both_solvers
@pytest.mark.parametrize("decay", [3, 7, 20])
@pytest.mark.parametrize("n_features", [128, 1000])
def test_a_hinge_whose_intercept_is_free_takes_the_middle(n_features, decay, solver):
    X, y, unseen, truth = embeddings([100, 100], n_features, noise=5.0)
    model = make("ova_hinge", weight_decay=decay, solver=solver).fit(X, y)
    peer = SVC(kernel="linear", C=1 / decay).fit(X, y)
    assert model.score(unseen, truth) > peer.score(unseen, truth) - 0.005


@both_solvers
@pytest.mark.parametrize("loss", ["crammer_singer", "ova_hinge"])
def test_a_hinge_on_classes_that_overlap(loss, solver):
    X, y = blobs(6000, 20, 6, spread=0.15)
    model = make(loss, weight_decay=100, solver=solver).fit(X[:3000], y[:3000])
    peer = tight_peer(100).fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > peer.score(X[3000:], y[3000:]) - 0.03


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_rare_column_gets_its_log_odds(dtype):
    X = np.r_[np.zeros(100_000), np.ones(8)].astype(dtype)[:, None]
    y = np.r_[np.arange(100_000) % 2, [1] * 6, 0, 0]
    model = make("multinomial", weight_decay=0).fit(X, y)
    assert model.coef_[0, 0] == pytest.approx(np.log(3), abs=0.005)  # tol allows 0.04.


def test_a_tiny_problem_gets_its_coefficients():
    X, y = np.eye(3).repeat(2, 0), [0, 0, 1, 1, 2, 2]
    expected = tight_peer(1).fit(X, y).coef_
    assert make("multinomial").fit(X, y).coef_ == pytest.approx(expected, abs=1e-3)


@pytest.mark.filterwarnings("ignore:The model has abandoned")
def test_classes_without_weights_or_an_intercept_do_not_stay_tied():
    X, y = blobs(60, 4, 20)
    X = abs(X)
    at_zero = X.shape[0] * 20 * np.log(2)
    model = make("logistic", weight_decay=90, l1_ratio=1, fit_intercept=False)
    assert model.fit(X, y).objective_ < 0.9 * at_zero
    assert not model.intercept_.any()
