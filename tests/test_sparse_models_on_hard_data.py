"""An L1 part on data that trap first-order methods, and wherever the rows may live."""

import tracemalloc

import numpy as np
import pytest
from models import LOSSES, accuracy_of, blobs, documents, fit_with, make
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.special import softmax, xlogy
from sweep.check import excess

from skspw._fit import loss_of
from skspw._solvers.proximal.step import MAX_IN_USE

pytestmark = pytest.mark.filterwarnings("ignore:The model has abandoned")


def mileages(seed=0):
    """Only the small gap between two large columns tells the class."""
    random = np.random.default_rng(seed)
    z, start = random.normal(size=600), random.uniform(1e3, 2e5, 600)
    levels = np.eye(100)[random.integers(100, size=600)]
    X = np.c_[start, start + 20 * np.exp(z / 2), levels]
    return X, (2 * z + random.normal(size=600) > 0).astype(int)


def duality_gap(model, X, y):
    """Of a multinomial L1 model without an intercept, by the dual of the textbooks."""
    is_true = np.eye(y.max() + 1)[y]
    slopes = softmax(X @ model.coef_.T, axis=1) - is_true
    share = min(1, model.weight_decay / abs(X.T @ slopes).max())
    probabilities = is_true + share * slopes
    return model.objective_ / -xlogy(probabilities, probabilities).sum() - 1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", ["multinomial", "crammer_singer"])
def test_nearly_equal_columns(loss, form):
    X, y = mileages()
    model = make(loss, l1_ratio=1).fit(form(X), y)
    assert excess(model, X, y) < accuracy_of(loss)


def test_a_sampled_hessian_grows_to_take_in_rare_levels(monkeypatch):
    """With a sample that stays as it is, this takes 25 steps."""
    random, n_rows = np.random.default_rng(1), 12_000
    shares = np.geomspace(1, 1e-3, 12)
    levels = np.eye(12)[random.choice(12, n_rows, p=shares / shares.sum())]
    X = np.c_[random.standard_normal((n_rows, 2)), levels]
    scores = X @ random.normal(0, 1.5, (14, 5)) + 1.5 * np.arange(5)
    X, y = X / X.std(0), (scores + random.gumbel(size=scores.shape)).argmax(1)
    model = make("multinomial", weight_decay=1, l1_ratio=1)
    _, on_more_rows = fit_with(model, X, y, method="newton")
    monkeypatch.setattr("skspw._solvers.curvature.exact._MIN_ROWS", 0)
    _, result = fit_with(model, X, y, method="newton")
    assert len(result.history) < 18
    assert result.objective == pytest.approx(on_more_rows.objective, rel=1e-5)


@pytest.mark.parametrize("group_lasso", [False, True])
def test_of_two_copies_of_a_column_the_larger_is_kept(group_lasso):
    X, y = blobs(2000, spread=0.7)
    X = np.c_[X, 1.02 * X]
    model = make("multinomial", weight_decay=100, l1_ratio=1, group_lasso=group_lasso)
    assert excess(model.fit(X, y), X, y) < 1e-3
    assert not model.set_params(tol=1e-8).fit(X, y).coef_[:, :4].any()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_constant_columns_keep_no_weight(form):
    X, y = blobs()
    model = make("multinomial", warm_start=True).fit(np.c_[X, X], y)
    X = np.c_[X, np.ones((len(y), 4)) * [0, 1, 0.1, 1e9]]
    model.set_params(l1_ratio=1, weight_decay=1e-3).fit(form(X), y)
    assert not model.coef_[:, 4:].any()
    assert excess(model, X, y) < 1e-3


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_nothing_but_zeros(fit_intercept):
    model = make("hinge", l1_ratio=1, fit_intercept=fit_intercept)
    assert not model.fit(np.zeros((7, 2)), np.arange(7) % 3).coef_.any()


def test_float32_that_cannot_hold_the_optimum_gives_float64():
    random = np.random.default_rng(0)
    start, gap = 1.6e9 + random.uniform(0, 3e7, 1200), random.normal(size=1200)
    X, y = np.c_[start, start + 600 * np.exp(gap / 2)].astype(np.float32), gap > 0
    model = make("multinomial", l1_ratio=1, fit_intercept=False)
    assert model.fit(X, y).coef_.dtype == np.float64
    assert model.score(X, y) > 0.6
    expected = make("multinomial", l1_ratio=1, fit_intercept=False)
    expected.fit(X.astype(float), y)
    assert model.objective_ == pytest.approx(expected.objective_, rel=1e-3)


@pytest.mark.slow
def test_more_weights_than_a_hessian_could_hold():
    X, y = documents(8000, 6000, 12)
    model = make("multinomial", weight_decay=0.2, l1_ratio=1, fit_intercept=False)
    assert np.count_nonzero(model.set_params(tol=1e-8).fit(X, y).coef_) > MAX_IN_USE
    assert duality_gap(model, X, y) < 1e-3
    least = model.objective_
    assert model.set_params(tol=1e-5).fit(X, y).objective_ < least * 1.001


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_few_of_many_columns(form):
    """The passes then run on a copy of those."""
    X, y = blobs(300, 3, spread=1)
    X = np.c_[np.random.default_rng(1).standard_normal((300, 1500)), X]
    model = make("multinomial", weight_decay=20, l1_ratio=1, fit_intercept=False)
    model.set_params(tol=1e-8).fit(form(X), y)
    assert duality_gap(model, X, y) < 1e-3


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_a_memmap_is_not_copied(dtype, tmp_path):
    X, y = blobs(40_000, 5, spread=1)
    X = np.c_[X, np.random.default_rng(1).standard_normal((len(y), 195))]
    np.save(tmp_path / "X.npy", np.asfortranarray((10 * X + 128).astype(dtype)))
    mapped = np.load(tmp_path / "X.npy", "r")
    model = make("multinomial", weight_decay=3000, l1_ratio=1)
    expected = model.fit(np.array(mapped), y).coef_
    tracemalloc.start()
    model.fit(mapped, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    # The two take different steps, and one weight is on the verge of entering.
    assert_array_equal(model.coef_.any(0), expected.any(0))
    np.testing.assert_allclose(model.coef_, expected, atol=5e-4)


@pytest.mark.parametrize(
    ("loss", "group_lasso", "form"),
    [("multinomial", True, np.asarray), ("ova_squared", False, sparse.csr_array)],
)
def test_dask(loss, group_lasso, form):
    da = pytest.importorskip("dask.array")
    X, y = mileages()
    y += X[:, 0] > 1e5
    blocks = da.from_array(X, (250, -1)).map_blocks(form)
    model = make(loss, weight_decay=3, l1_ratio=1, group_lasso=group_lasso)
    assert excess(model.fit(blocks, y), X, y) < accuracy_of(loss)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.sampled(4)
def test_a_path_on_some_rows_that_lack_a_class(loss):
    X, y = blobs(n_classes=4, spread=0.7)
    rows, decays = np.flatnonzero(y < 3)[::2], [300, 10, 3, 1, 0, 2]
    model = make(loss, l1_ratio=1)
    part, start = model._training_data(X, y, None).subset(rows, canonical=True), None
    for decay in decays:
        result = model.set_params(weight_decay=decay)._solve(part, start)
        start = result if loss_of(model).convex else None
        model.fit(X, y, np.isin(range(len(y)), rows))
        assert not result.message
        expected = pytest.approx(model.objective_, rel=accuracy_of(loss))
        assert result.objective == expected


def test_a_warm_start_at_a_far_weaker_decay_keeps_every_class():
    """The way there must not lead a non-convex loss through stronger decays."""
    X, y = blobs(600, 6, 8)
    X[:, 0] *= 1e5
    model = make("multinomial", l1_ratio=1, warm_start=True).fit(X, y)
    start = model.score(X, y)
    model.set_params(loss="generalized_cross_entropy", q=1, weight_decay=0.3).fit(X, y)
    assert len(set(model.predict(X))) == 8
    assert model.score(X, y) >= start
