"""The closed-form members and the columns' scales, against other libraries'."""

import dask.array as da
import numpy as np
import pytest
from models import blobs, documents, make
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import entropy
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import f_classif
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import ComplementNB

from skspw._base import fitted_copy
from skspw._fit import (
    ComplementNaiveBayes,
    Discriminants,
    divergence_scales,
    fisher_scales,
    is_exact,
)

shapes = pytest.mark.parametrize("shape", [(90, 7), (30, 70)], ids=["tall", "wide"])


def data_of(X, y, weights=None, classes=None):
    return make("multinomial")._training_data(X, y, weights, classes=classes)


def uneven(shape, n_classes=3):
    """Columns in similar units and with offsets, and whole weights."""
    random = np.random.default_rng(1)
    X, y = blobs(*shape, n_classes, spread=0.5)
    X = (X + 5) * random.uniform(100, 110, shape[1])
    return X, y, random.integers(1, 4, len(y))


def scores(coef, X):
    return X @ coef[:-1] + coef[-1]


def centred(g):
    return g - g.mean(1, keepdims=True) if g.ndim == 2 else g[:, None]


@shapes
@pytest.mark.parametrize("n_classes", [2, 3])
def test_least_squares_is_the_ridge_classifier(shape, n_classes):
    X, y, weights = uneven(shape, n_classes)
    alpha = 0.3 * weights.sum() * X.repeat(weights, 0).var(0).sum() / min(shape)
    peer = RidgeClassifier(alpha).fit(X, y, weights)
    ours = scores(Discriminants(data_of(X, y, weights)).least_squares(0.3), X)
    # Its targets are -1 and 1.
    expected = centred(peer.decision_function(X)) / (1 if n_classes == 2 else 2)
    assert_allclose(ours, expected, atol=1e-8)


class Ridged:
    def __init__(self, ridge):
        self.ridge = ridge

    def fit(self, X):
        self.covariance_ = np.cov(X.T, bias=True) + self.ridge * np.eye(X.shape[1])


@shapes
@pytest.mark.parametrize("n_classes", [2, 3])
def test_lda_is_scikit_learns_on_repeated_rows(shape, n_classes):
    X, y, weights = uneven(shape, n_classes)
    repeated, labels = X.repeat(weights, 0), y.repeat(weights)
    covariance = Ridged(0.3 * repeated.var(0).sum() / min(shape))
    peer = LinearDiscriminantAnalysis("lsqr", covariance_estimator=covariance)
    peer.fit(repeated, labels)
    ours = scores(Discriminants(data_of(X, y, weights)).lda(0.3), X)
    expected = centred(peer.decision_function(X))
    assert_allclose(ours / ours.std(), expected / expected.std(), atol=1e-7)


@pytest.mark.parametrize("shape", [(900, 800), (800, 900)])
def test_a_large_problem_is_projected_and_stays_close(shape):
    X, y = blobs(*shape, spread=0.1)
    data = data_of(X, y)
    assert not is_exact(data)
    peer = RidgeClassifier(len(y) * X.var(0).sum() / min(shape)).fit(X, y)
    ours = scores(Discriminants(data).least_squares(1), X)
    assert_allclose(ours, centred(peer.decision_function(X)) / 2, atol=2e-3)


def test_lda_keeps_its_scale_as_the_rows_come_to_outnumber_the_features():
    X, y = blobs(500, 50, spread=0.5)
    fold, refit = (Discriminants(data_of(X[:n], y[:n])).lda(1e-10) for n in (48, 60))
    assert 0.5 < scores(fold, X).std() / scores(refit, X).std() < 2


@shapes
@pytest.mark.parametrize("formula", [Discriminants.lda, Discriminants.least_squares])
def test_far_units_of_a_column_do_not_matter(shape, formula):
    X, y = blobs(*shape)
    near, far = (X * np.r_[1 / unit, unit, np.ones(shape[1] - 2)] for unit in (10, 1e9))
    found = (scores(formula(Discriminants(data_of(Z, y)), 0.1), Z) for Z in (near, far))
    assert_allclose(*found, atol=1e-7)


@pytest.mark.parametrize("home", [sparse.csr_array, lambda X: da.from_array(X, 40)])
def test_any_home_of_the_rows_gives_the_same_model(home):
    X, y = blobs()
    found, expected = (Discriminants(data_of(Z, y)).lda(0.1) for Z in (home(X), X))
    assert_allclose(found, expected, atol=1e-10)


@shapes
@pytest.mark.parametrize("formula", [Discriminants.lda, Discriminants.least_squares])
def test_constant_columns_and_absent_classes(shape, formula):
    X, y = blobs(*shape)
    X[:, 0] = 0.1
    coef = formula(Discriminants(data_of(X, y, classes=np.arange(4))), 1e-3)
    assert not coef[0].any()
    assert scores(coef, 100 * X).argmax(1).max() == 2


def test_complement_naive_bayes_is_scikit_learns():
    X, y = documents()
    X = X[:, np.unique(X.indices)]
    ours = scores(ComplementNaiveBayes(data_of(X, y)).coef(0.3), X)
    peer = ComplementNB(alpha=0.3).fit(X, y)
    assert_allclose(ours, centred(peer.predict_log_proba(X)), atol=1e-9)


def test_fisher_scales_follow_the_f_statistic():
    X, y, _ = uneven((3000, 7))
    scales = fisher_scales(data_of(X, y), None)
    ratios = scales / np.sqrt(f_classif(X, y)[0])
    assert_allclose(ratios, ratios[0], rtol=0.01)
    assert (X * scales).var(0).sum() == pytest.approx(X.var(0).sum())


def test_divergence_scales_follow_the_class_shares_of_each_word():
    X = sparse.csr_array([[3.0, 1, 2], [1, 0, 5], [0, 2, 1], [0, 7, 1]])
    scales = divergence_scales(data_of(X, [0, 0, 1, 1]), None)
    divergences = entropy([[2.5, 0.5], [1.5, 2.5], [2.5, 2.5]], [0.5, 0.5], axis=1)
    assert_allclose(scales / scales[0], (divergences / divergences[0]) ** 0.25)


@pytest.mark.parametrize("home", [np.asarray, sparse.csr_array])
def test_a_fit_to_scaled_columns_maps_back(home):
    (X, y), scales = blobs(), np.array([0, 0.1, 1, 7])
    model, data = make("multinomial", tol=1e-9), data_of(home(X), y).rescaled(scales)
    found = fitted_copy(model, model._solve(data), data).decision_function(X)
    expected = model.fit(X * scales, y).decision_function(X * scales)
    assert_allclose(found, expected, atol=1e-4)
