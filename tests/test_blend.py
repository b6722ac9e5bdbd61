"""The blend of `LinearClassifierCV` is a logistic model, and as safe as one."""

import dask
import dask.array as da
import numpy as np
import pytest
from models import blobs, documents, make, peak_of_fit
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.metrics import brier_score_loss, f1_score, log_loss, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from threadpoolctl import threadpool_limits

from skspw import LinearClassifierCV, to_linear
from skspw._search.strategy.out_of_fold import Predictions

TRUE_COEF = np.array([1.5, -1, 0.5, 0, 0])


def logistic(n_rows, seed, intercept=-0.5):
    """Rows from a logistic model, with their true probabilities."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 5))
    chances = expit(X @ TRUE_COEF + intercept)
    return X, random.random(n_rows) < chances, chances


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("home", [np.asarray, sparse.csr_array])
@pytest.mark.sampled(4)
def test_probabilities_are_the_softmax_of_one_linear_model(home, n_classes, dtype):
    X, y = blobs(200, 12, n_classes, spread=0.5)
    X = home(X.astype(dtype))
    search = LinearClassifierCV(cv=3).fit(X, y)
    g = X @ search.coef_.T + search.intercept_
    assert search.coef_.dtype == dtype
    assert_allclose(search.decision_function(X), g.squeeze(), atol=1e-5)
    expected = softmax(g, 1) if n_classes > 2 else expit(np.c_[-g, g])
    for model in search, to_linear(search):
        assert_allclose(model.predict_proba(X), expected, atol=1e-6)
    assert (search.temperature_, search.smoothing_) == (1, 0)
    assert min(search.blend_weights_.values()) > 0


@pytest.mark.parametrize("scoring", [None, "accuracy"])
@pytest.mark.parametrize("seed", range(3))
def test_coefficients_are_log_odds(seed, scoring):
    X, y, _ = logistic(2000, seed)
    search = LinearClassifierCV(scoring=scoring).fit(X, y)
    assert_allclose(search.coef_[0], TRUE_COEF, atol=0.25)
    X, _, chances = logistic(20_000, 99)
    found = search.predict_proba(X)[:, 1]
    safest = found < np.quantile(found, 0.1)
    assert found[safest].mean() == pytest.approx(chances[safest].mean(), rel=0.3)


@pytest.mark.parametrize(
    "wrap", [OneVsRestClassifier, lambda m: CalibratedClassifierCV(m, ensemble=False)]
)
def test_wrappers_see_the_model_itself(wrap):
    (X, y, _), (X_test, y_test, chances) = logistic(1000, 0), logistic(20_000, 99)
    found = wrap(LinearClassifierCV(cv=3)).fit(X, y).predict_proba(X_test)
    assert log_loss(y_test, found) < 1.02 * log_loss(y_test, chances)


def with_a_pocket(n_rows, seed):
    """A robust loss can isolate a few sure positives, and then rank nothing else."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 6))
    X[:, 0] = random.random(n_rows) < 0.12
    odds = X[:, 1] - 3 + np.where(X[:, 0], 3 + 5 * X[:, 2], -0.8 * X[:, 2])
    return X, odds > random.logistic(size=n_rows)


@pytest.mark.parametrize("blend", [True, False])
def test_accuracy_is_not_bought_with_the_ranking(blend):
    (X, y), (X_test, y_test) = with_a_pocket(3000, 0), with_a_pocket(30_000, 1)
    models = LinearClassifierCV(blend=blend), LogisticRegression()
    ours, peer = (model.fit(X, y).predict_proba(X_test)[:, 1] for model in models)
    assert roc_auc_score(y_test, ours) > roc_auc_score(y_test, peer) - 0.015
    assert log_loss(y_test, ours) < 1.1 * log_loss(y_test, peer)


def test_accuracy_is_not_bought_with_the_rare_classes():
    random = np.random.default_rng(0)
    y = random.choice(5, 30_000, p=[0.8, 0.17, 0.01, 0.01, 0.01])
    X = 1.5 * random.normal(size=(5, 6))[y] + random.standard_t(3, (30_000, 6))
    models = LinearClassifierCV(), LogisticRegression()
    guesses = (model.fit(X[:3000], y[:3000]).predict(X) for model in models)
    ours, peer = (f1_score(y, each, average="macro") for each in guesses)
    assert ours > peer - 0.02


def test_wide_data_with_shared_noise_are_not_left_to_ridge():
    random = np.random.default_rng(0)
    y = np.arange(1200) % 20
    common = random.normal(size=(1200, 8)) @ random.normal(size=(8, 500))
    X = (
        0.5 * random.normal(size=(20, 500))[y]
        + common
        + random.normal(size=(1200, 500))
    )
    models = LinearClassifierCV(), RidgeClassifierCV(np.logspace(-3, 3, 10))
    ours, peer = (m.fit(X[:40], y[:40]).score(X[40:], y[40:]) for m in models)
    assert ours > peer - 0.01


def test_few_relevant_columns_among_many_gain_from_their_scales():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(2100, 1000)), np.arange(2100) % 2
    X[:, :5] += 1.3 * y[:, None]
    models = LinearClassifierCV(), LogisticRegression()
    ours, peer = (m.fit(X[:100], y[:100]).score(X[100:], y[100:]) for m in models)
    assert ours > peer + 0.08


def test_scales_that_use_y_do_not_leak_into_the_folds():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1060, 2000)), np.arange(1060) % 2
    search = LinearClassifierCV().fit(X[:60], y[:60])
    assert log_loss(y[60:], search.predict_proba(X[60:])) < 0.75


def test_a_signal_in_tiny_units_is_found_beside_many_columns():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 300))
    y = 4 * X[:, 0] > random.logistic(size=3000)
    X[:, 0] *= 1e-6
    assert LinearClassifierCV(cv=3).fit(X[:900], y[:900]).score(X, y) > 0.8


@pytest.mark.parametrize("make_data", [lambda: blobs(90, 30, spread=0.4), documents])
@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_the_units_of_the_weights_add_no_confidence(make_data, unit):
    X, y = make_data()
    weights = np.random.default_rng(0).uniform(0.2, 2, len(y))
    plain, scaled = (LinearClassifierCV(cv=3).fit(X, y, u * weights) for u in (1, unit))
    assert_allclose(scaled.predict_proba(X), plain.predict_proba(X), atol=0.02)


@pytest.mark.parametrize("way", ["class_weight", "sample_weight"])
def test_every_member_honours_the_weights(way):
    X, y, _ = logistic(3000, 0, intercept=-3)
    weights = {False: 1, True: 8}
    if way == "class_weight":
        search = LinearClassifierCV(class_weight=weights).fit(X, y)
    else:
        search = LinearClassifierCV().fit(X, y, 1 + 7 * y)
    peer = LogisticRegression(class_weight=weights).fit(X, y)
    assert abs(search.predict_proba(X) - peer.predict_proba(X)).mean() < 0.02


@pytest.mark.parametrize("factor", [1e9, 1e12])
def test_one_far_row_does_not_set_the_decay(factor):
    X, y = blobs(3300, 8, spread=0.8)
    peer = LogisticRegression().fit(X[:300], y[:300]).predict_proba(X[300:])
    X[0] *= factor
    ours = LinearClassifierCV().fit(X[:300], y[:300]).predict_proba(X[300:])
    assert log_loss(y[300:], ours) < 1.3 * log_loss(y[300:], peer)


def test_a_class_without_weight_is_never_predicted():
    X, y = blobs(200, 10, 4, spread=0.6)
    search = LinearClassifierCV(class_weight={3: 0}, cv=3).fit(X, y)
    assert search.predict_proba(X)[:, 3].max() < 1e-3


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_a_class_of_one_row_is_kept():
    X, y = blobs(120, 30, 4, spread=1.5)
    kept = (y < 3) | (np.arange(120) == (y == 3).argmax())
    search = LinearClassifierCV().fit(X[kept], y[kept])
    assert search.score(X[kept], y[kept]) == 1


def test_own_candidates_are_blended_on_request_and_keep_their_zeros():
    X, y, _ = logistic(600, 0)
    X = np.c_[X, np.random.default_rng(1).normal(size=(600, 30))]
    losses = "multinomial", "ova_squared_hinge"
    candidates = [make(loss, l1_ratio=1, fit_intercept=False) for loss in losses]
    single, blended = (
        LinearClassifierCV(candidates, blend=blend, cv=3).fit(X, y)
        for blend in ("auto", True)
    )
    assert [len(search.blend_weights_) for search in (single, blended)] == [1, 2]
    assert 3 <= np.count_nonzero(blended.coef_) < 30
    assert blended.intercept_ == 0


@pytest.mark.parametrize(
    "scoring",
    ["neg_brier_score", lambda m, X, y: -brier_score_loss(y, m.predict_proba(X)[:, 1])],
    ids=["name", "function"],
)
def test_a_named_score_judges_the_blends(scoring):
    (X, y, _), (X_test, y_test, chances) = logistic(1000, 0), logistic(20_000, 99)
    search = LinearClassifierCV(scoring=scoring, cv=3).fit(X, y)
    assert search.score(X_test, y_test) > -1.02 * brier_score_loss(y_test, chances)
    assert search.best_score_ == search.cv_results_["mean_test_score"].max()


@pytest.mark.parametrize("home", ["memmap", "dask"])
def test_rows_that_are_not_in_memory_are_not_copied(home, tmp_path):
    X, y = blobs(20_000, 150, 2, spread=0.1)
    np.save(tmp_path / "X.npy", X)
    source = np.load(tmp_path / "X.npy", mmap_mode="r")
    source = da.from_array(X, (10_000, -1)).persist() if home == "dask" else source
    search = LinearClassifierCV(cv=2)
    with dask.config.set(scheduler="synchronous"), threadpool_limits(1):
        search.fit(source[:300], y[:300])  # It loads the kernels.
        peak = peak_of_fit(search, source, y)
    assert peak < 0.75 * X.nbytes
    assert len(search.blend_weights_) > 1
    assert search.score(X, y) > LogisticRegression().fit(X, y).score(X, y) - 0.005


def test_the_bar_has_a_total(capsys):
    LinearClassifierCV(cv=2, verbose=1).fit(*blobs())
    assert "LinearClassifierCV: 100%" in capsys.readouterr().err


def test_the_metrics_of_the_folds_are_scikit_learns():
    random = np.random.default_rng(0)
    y, weights = random.integers(4, size=300), random.uniform(size=300)
    g = (np.eye(4)[y] + random.normal(size=(300, 4)))[random.integers(60, size=300)]
    ours, chances = Predictions(g.T, 1, y, weights), softmax(g, 1)
    weighted = {"sample_weight": weights}
    expected = [
        log_loss(y, chances, **weighted),
        roc_auc_score(y, chances, multi_class="ovr", **weighted),
        f1_score(y, g.argmax(1), average="macro", **weighted),
    ]
    assert_allclose([ours.log_loss, ours.auc, ours.macro_f1], expected)
