"""Problems on which progress is slow long before the optimum."""

import numpy as np
import pytest
import reference
from models import SMOOTH_CONVEX, accuracy_of, blobs
from models import make_lbfgs as make
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss
from sweep.check import excess
from sweep.problems import draw


@pytest.mark.parametrize("n_levels", [100, 1500, 5000])
@pytest.mark.parametrize("convert", [sparse.csr_array, np.asarray])
def test_a_start_and_an_end_column_beside_categories(convert, n_levels):
    random = np.random.default_rng(0)
    z, start = random.normal(size=600), random.uniform(1e3, 2e5, 600)
    levels = random.integers(n_levels, size=(600, 1)) == np.arange(n_levels)
    X = np.c_[start, start + 20 * np.exp(z / 2), levels]
    y = 2 * z + random.normal(size=600) > 0
    used = X[:, X.any(0)]
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(used, y)
    best = log_loss(y, peer.predict_proba(used), normalize=False)
    best += (peer.coef_**2).sum() / 2
    assert make("multinomial").fit(convert(X), y).objective_ < 1.001 * best


def test_such_columns_where_both_rows_and_features_are_many():
    """No exact Hessian fits here, so only the dominant columns get one."""
    random = np.random.default_rng(0)
    z, start = random.normal(size=2500), random.uniform(1e3, 2e5, 2500)
    words = sparse.random_array((2500, 6000), density=0.002, random_state=0)
    gap, y = 20 * np.exp(z / 2), 2 * z + random.normal(size=2500) > 0
    model = make("multinomial").fit(
        sparse.hstack([np.c_[start, start + gap], words]), y
    )
    # The same problem after a rotation, and with a well-scaled first column.
    rotated = np.c_[(2 * start + gap) / 1e5, gap] / np.sqrt(2)
    rotated = sparse.hstack([rotated, words], "csr")
    peer = LogisticRegression(solver="newton-cg", tol=1e-8).fit(rotated, y)
    best = log_loss(y, peer.predict_proba(rotated), normalize=False)
    best += (peer.coef_[0, 1:] ** 2).sum() / 2
    assert model.objective_ == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("engine", ["auto", "torch"])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.sampled(3)
def test_two_timestamps_in_float32(seed, engine):
    random = np.random.default_rng(seed)
    start, z = 1.6e9 + random.uniform(0, 3e7, 1200), random.normal(size=1200)
    X = np.c_[start, start + 600 * np.exp(z / 2), random.normal(size=(1200, 2))]
    X, y = (
        X.astype(np.float32),
        np.digitize(z + random.normal(0, 0.3, 1200), [-0.5, 0.5]),
    )
    model = make("crammer_singer", engine=engine).fit(X, y)
    assert excess(model, X, y) < 0.01


def test_weights_that_float32_cannot_hold_are_float64():
    random = np.random.default_rng(0)
    steps = random.integers(2, size=(400, 1))
    X, y = (2.0**31 + 256 * steps).astype(np.float32), steps[:, 0]
    X = np.c_[X, random.normal(size=400).astype(np.float32)]
    y = y ^ (np.arange(400) < 20)
    model = make("ova_squared", weight_decay=1e-3).fit(X, y)
    expected = RidgeClassifier(1e-3 / 2, solver="svd").fit(X.astype(float), y)
    assert model.coef_.dtype == np.float64
    assert model.decision_function(X) == pytest.approx(
        expected.decision_function(X.astype(float)), abs=1e-3
    )


def test_separable_digits_under_a_weak_decay():
    X, y = (part[:400] for part in load_digits(return_X_y=True))
    model = make("ova_squared_hinge", weight_decay=1e-4).fit(X, y)
    assert excess(model, X, y) < 1e-3


@pytest.mark.parametrize("loss", SMOOTH_CONVEX)
def test_unscaled_counts_with_more_features_than_rows(loss):
    random = np.random.default_rng(0)
    X, y = random.poisson(random.lognormal(2, 2, 600), (120, 600)), np.arange(120) % 3
    assert excess(make(loss).fit(X, y), X, y) < 1e-3


@pytest.mark.parametrize("size", [1e4, 1e8])
@pytest.mark.parametrize("n_rows", [200, 6000])
@pytest.mark.parametrize("loss", ["multinomial", "crammer_singer"])
def test_an_outlier_does_not_hide_its_column(loss, n_rows, size):
    """Its class is the one that the column favours, so it adds no loss in the end."""
    X, y = blobs(n_rows, spread=0.7)
    clean = make(loss).fit(X, y)
    outlier = np.array([[size, 0, 0, 0]])
    model = make(loss).fit(np.r_[X, outlier], np.r_[y, clean.predict(outlier)])
    assert excess(model, X, y) < accuracy_of(loss)


def test_a_far_first_row_does_not_make_a_column_constant():
    X, y = blobs(300_000, 2, 2)
    X = X.astype(np.float32)
    X[0] = 9999
    y[0] = make("multinomial").fit(X[1:], y[1:]).predict(X[:1])[0]
    assert excess(make("multinomial").fit(X, y), X, y) < 1e-3


def test_a_warm_start_that_overflows_is_dropped():
    random = np.random.default_rng(0)
    X, y = random.lognormal(0, 3, (200, 5)), np.arange(200) % 3
    model = make("ova_exponential", warm_start=True).fit(X[:10], y[:10])
    assert reference.objective(model, X, y) > 1e100
    assert excess(model.fit(X, y), X, y) < 1e-3


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_hinge_cut_off_by_max_iter_is_judged_on_all_rows(monkeypatch):
    # Shrinking this eagerly leaves out rows that the next steps get wrong.
    monkeypatch.setattr("skspw._solvers.smooth._SHRINK_FACTOR", 3.0)
    X, y = blobs(6000, 10, 6)

    def fit(max_iter):
        return make("ova_hinge", max_iter=max_iter, tol=1e-9).fit(X, y)

    first_check = fit(30).objective_
    for model in map(fit, (33, 40, 49)):
        assert model.objective_ == pytest.approx(reference.objective(model, X, y))
        assert model.objective_ <= first_check


@pytest.mark.parametrize("loss", ["multinomial", "crammer_singer"])
def test_a_tol_beyond_rounding_ends_without_a_warning(loss):
    X, y = blobs(60)
    assert excess(make(loss, tol=1e-30).fit(X, y), X, y) < 1e-5


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_two_huge_and_nearly_equal_columns_among_more_columns_than_rows():
    problem = draw(1410091)
    model = make(problem.loss, weight_decay=problem.weight_decay, **problem.params)
    # The fit ends at the limit of float64, so it warns and depends on the BLAS. With
    # Woodbury's identity alone it ends 1.8% above the minimum.
    assert excess(model.fit(problem.X, problem.y), problem.X, problem.y) < 5e-3


def test_an_intercept_that_is_not_unique_does_not_drift_on_rounding_error():
    problem = draw(110_444)
    model = make(problem.loss, weight_decay=problem.weight_decay)
    model.fit(problem.X, problem.y, problem.sample_weight)
    # The interior-point optimum scores over 0.6, and a drifted intercept 0.23.
    assert model.score(problem.unseen, problem.unseen_y) > 0.55
