"""`partial_fit` on wide sparse rows: its rule, its cost, and its updates in place."""

import copy
import pickle
import tracemalloc

import joblib
import numpy as np
import pytest
import reference
import torch
from models import LOSSES, blobs, make, spread_out
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import normalize


def texts(n_rows, n_classes=3, width=1500, seed=0):
    """Unit rows of ten words: four from their class's twenty, and six common ones."""
    random = np.random.default_rng(seed)
    y = random.integers(n_classes, size=n_rows)
    words = random.zipf(1.3, (n_rows, 10)) % 1000
    words[:, :4] = 10 * y[:, None] + random.integers(20, size=(n_rows, 4))
    coords = np.arange(n_rows).repeat(10), words.ravel()
    X = sparse.csr_array((np.ones(words.size), coords), (n_rows, 1000))
    return spread_out(normalize(X), width)[0], y


X, y = texts(200)
CLASSES = [0, 1, 2]


def adamw(loss="multinomial", **params):
    return make(loss, solver="adamw", **params)


def started(**params):
    return adamw(**params).partial_fit(X[:100], y[:100], CLASSES)


def weights_of(model):
    return np.c_[model.coef_, model.intercept_].T


def step_by_the_rule(loss, weights, moments, step, X, y, relative_weight):
    """The rule of docs/large-data.md, on dense arrays, with a decay of 0.3."""
    point, rows = torch.tensor(weights, requires_grad=True), torch.tensor(X)
    terms = reference.losses(loss, rows @ point[:-1] + point[-1], torch.tensor(y))
    (terms @ torch.tensor(relative_weight) / 64).backward()
    seen, gradient = np.r_[X.any(0), True], point.grad.numpy()
    moments[seen] = 0.999 * moments[seen] + 0.001 * gradient[seen] ** 2
    rates = np.full((len(weights), 1), 0.03 / max(1, np.sqrt((X**2).sum(1).mean())))
    rates[-1] = 0.01 * np.sqrt(1 - 0.999**step)
    weights[seen] *= 1 - 0.01 * 0.3
    weights -= rates * gradient / (np.sqrt(moments) + 1e-8)


@pytest.mark.parametrize("engine", ["auto", "torch"])
@pytest.mark.parametrize("loss", ["logistic", "multinomial", "ova_squared_hinge"])
def test_takes_the_documented_steps(loss, engine):
    random = np.random.default_rng(0)
    model = adamw(loss, weight_decay=0.3, engine=engine).partial_fit(X, y, CLASSES)
    # Away from ties between classes, where any subgradient is right.
    model.intercept_ += np.array([0.1, 0.2, 0.3])
    weights, moments = weights_of(model), model._adam_state["exp_avg_sq"].copy()
    seen = [1.0] * len(y)
    for step, (n_rows, scale) in enumerate([(64, 1), (9, 5), (1, 0.2), (40, 1)], 5):
        rows, labels = texts(n_rows, seed=step)
        rows, sample_weight = scale * rows, random.uniform(0.5, 2, n_rows)
        model.partial_fit(rows, labels, sample_weight=sample_weight)
        seen.extend(sample_weight)
        dense, relative = rows.toarray(), sample_weight / np.mean(seen)
        step_by_the_rule(loss, weights, moments, step, dense, labels, relative)
        assert_allclose(weights_of(model), weights, atol=1e-7)
    scores = torch.tensor(dense @ weights[:-1] + weights[-1])
    terms = reference.losses(loss, scores, torch.tensor(labels))
    assert model.objective_ == pytest.approx(np.average(terms, weights=sample_weight))
    assert model.n_iter_ == len(model.loss_curve_) == 5


@pytest.mark.parametrize("first_solver", ["adamw", "lbfgs"])
def test_a_value_may_be_stored_in_parts(first_solver):
    parts = np.outer(X.data, [3, -2]).ravel()
    split = sparse.csr_array((parts, X.indices.repeat(2), 2 * X.indptr), X.shape)
    start = make("multinomial", solver=first_solver, random_state=0).fit(X, y)
    start.set_params(solver="adamw")
    ours, plain = (copy.deepcopy(start).partial_fit(each, y) for each in (split, X))
    assert_allclose(weights_of(ours), weights_of(plain), atol=1e-9)
    assert split.nnz == len(parts)


def test_a_call_is_its_mini_batches_in_turn(monkeypatch):
    class InOrder:
        permutation = staticmethod(np.sort)

    monkeypatch.setattr("skspw._solvers.adamw._generator", lambda *args: InOrder)
    whole, parts = adamw().partial_fit(X, y, CLASSES), adamw()
    for start in range(0, len(y), 64):
        parts.partial_fit(X[start : start + 64], y[start : start + 64], CLASSES)
    assert_allclose(weights_of(whole), weights_of(parts), atol=1e-12)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("n_classes", [2, 30])
def test_one_pass_learns_as_much_as_sgd(loss, n_classes):
    X, y = texts(5000, n_classes)
    ours, peer = adamw(loss, engine="torch"), SGDClassifier(random_state=0)
    for model in ours, peer:
        for rows in np.split(np.arange(4000), 4):
            model.partial_fit(X[rows], y[rows], np.arange(n_classes))
    assert ours.score(X[4000:], y[4000:]) > peer.score(X[4000:], y[4000:]) - 0.02


@pytest.mark.parametrize(("n_used", "width"), [(4, 1000), (300, 1200)])
def test_narrow_or_full_rows_take_the_steps_of_dense_ones(n_used, width):
    X, y = blobs(n_features=n_used)
    X = spread_out(X, width)[0]
    ours, dense = (adamw().partial_fit(each, y, CLASSES) for each in (X, X.toarray()))
    assert_allclose(ours.coef_, dense.coef_, atol=1e-9)


def test_fit_is_never_lazy():
    ours, dense = (adamw(max_iter=1).fit(each, y) for each in (X, X.toarray()))
    assert_allclose(ours.coef_, dense.coef_, atol=1e-9)


@pytest.mark.parametrize("engine", ["auto", "torch"])
def test_explicit_zeros_and_weightless_rows_touch_nothing(engine):
    params = {"weight_decay": 5, "engine": engine}
    plain = started(**params).partial_fit(X[100:140], y[100:140])
    padded = X[100:].copy()
    padded.data[padded.indptr[40] : padded.indptr[50]] = 0
    weights = 1.0 * (np.arange(100) < 40)
    model = started(**params).partial_fit(padded, y[100:], sample_weight=weights)
    assert_allclose(weights_of(model), weights_of(plain), atol=1e-12)

    before = model.coef_.copy()
    for empty in padded[40:50], sparse.csr_array((10, X.shape[1])):
        assert_array_equal(model.partial_fit(empty, y[:10]).coef_, before)


def test_rows_that_use_every_column():
    X, y = sparse.eye_array(1200, format="csr"), np.arange(1200) % 3
    model = adamw(fit_intercept=False).partial_fit(X, y, CLASSES).partial_fit(X, y)
    assert model.score(X, y) == 1
    assert not model.intercept_.any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_cost_follows_the_values(dtype):
    X, y = texts(200, width=2**20)
    X = X.astype(dtype)
    model = adamw().partial_fit(X[:100], y[:100], CLASSES)
    coef = model.coef_
    tracemalloc.start()
    try:
        model.partial_fit(X[100:], y[100:])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert model.coef_ is coef
    assert (coef.dtype, coef.flags.f_contiguous) == (dtype, True)
    assert peak < 2**19
    assert len(pickle.dumps(model)) < 50_000


@pytest.mark.parametrize("mmap_mode", [None, "r", "r+"])
@pytest.mark.parametrize("start", ["partial_fit", "fit"])
def test_a_stored_stream_goes_on_unchanged(start, mmap_mode, tmp_path):
    model = started() if start == "partial_fit" else adamw(max_iter=1).fit(X, y)
    joblib.dump(model, path := tmp_path / "model")
    stored, loaded = path.read_bytes(), joblib.load(path, mmap_mode)
    for each in model, loaded:
        each.partial_fit(X[100:], y[100:]).partial_fit(X[:50], y[:50])
    assert_array_equal(weights_of(loaded), weights_of(model))
    assert path.read_bytes() == stored


@pytest.mark.parametrize("solver", ["lbfgs", "adamw"])
def test_goes_on_from_a_fit_without_spoiling_it(solver):
    X, y = texts(3000, 10)
    model = make("multinomial", solver=solver).fit(X[:2000], y[:2000])
    before, coef = model.score(X[2100:], y[2100:]), model.coef_.copy()
    model.set_params(solver="adamw").partial_fit(X[2000:2100], y[2000:2100])
    assert (model.coef_ != coef).any()
    assert model.score(X[2100:], y[2100:]) > before - 0.02


def test_dense_and_sparse_parts_may_alternate():
    model = adamw()
    for part in X.toarray().astype(np.float32), X, X.toarray(), X.astype(np.float32):
        assert model.partial_fit(part, y, CLASSES).coef_.dtype == part.dtype
    assert model._adam_state["step"] == 16
    assert model.score(X, y) > 0.9


def test_a_failed_call_leaves_the_model_whole():
    model = started(loss="ova_exponential")
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="diverged"):
        model.partial_fit(1e200 * X, y)
    with pytest.raises(ValueError, match=r"labels \[3\]"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="features"):
        model.partial_fit(X[:, :-1], y)
    assert pickle.dumps(model) == before


def test_an_interrupt_between_the_writes_is_undone():
    class Interrupting(np.ndarray):
        n_writes = 0

        def __setitem__(self, index, values):
            Interrupting.n_writes += 1
            if Interrupting.n_writes == 1:
                raise KeyboardInterrupt
            super().__setitem__(index, values)

    model = started()
    before, state = copy.deepcopy(model), model._adam_state
    state["exp_avg_sq"] = state["exp_avg_sq"].view(Interrupting)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X, y)
    assert_array_equal(*(weights_of(m.partial_fit(X, y)) for m in (model, before)))


def test_a_replaced_coef_is_checked():
    model, twin = started(), started()
    model.coef_ = model.coef_.tolist()
    assert_array_equal(model.partial_fit(X, y).coef_, twin.partial_fit(X, y).coef_)
    model.coef_ = np.ones((3, X.shape[1] + 1))
    with pytest.raises(ValueError, match="coef_ must have shape"):
        model.partial_fit(X, y)
