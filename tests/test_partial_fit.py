"""`partial_fit`: its rule, what one pass learns, its cost, and what it writes to."""

import copy
import functools
import pickle
import tracemalloc

import joblib
import numpy as np
import pytest
import reference
import torch
from models import LOSSES, blobs, documents, make, spread_out
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import f1_score, log_loss, recall_score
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


def stream(model, X, y, size=1000):
    for at in range(0, len(y), size):
        model.partial_fit(X[at : at + size], y[at : at + size], np.unique(y))
    return model


def peak_of(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def in_order(monkeypatch):
    class InOrder:
        permutation = staticmethod(np.sort)

    monkeypatch.setattr(
        "skspw._solvers.stochastic.adagrad.generator_for", lambda *args: InOrder
    )


def by_the_rule(loss, reach, X, y, s):
    """The rule of docs/solvers.md, with batches of 8 rows and a decay of 0.3."""
    w = np.zeros((X.shape[1] + 1, 3))
    v, is_wrong, start = np.zeros_like(w), np.zeros(len(y), bool), 0
    while start < len(y):
        stop = min(len(y), start + min(8, 4 + start // 32))
        rows, point = slice(start, stop), torch.tensor(w, requires_grad=True)
        scores = torch.tensor(X[rows]) @ point[:-1] + point[-1]
        terms = reference.losses(loss, scores, torch.tensor(y[rows]))
        (value := terms @ torch.tensor(s[rows] / s.mean())).backward()
        is_wrong[rows] = scores.argmax(1).numpy() != y[rows]

        total, grace = s[:stop].sum(), 20 * s[:stop].mean()
        of_guess = total - np.bincount(y[:stop], s[:stop]).max()
        skill = (grace + max(0, of_guess - s @ is_wrong)) / (grace + of_guess)
        pace = max(skill, (of_guess / total) ** 1.25)
        r = np.full((len(w), 1), np.linalg.norm(X[:stop], axis=1).mean())
        floor = (r * reach / 670) ** 2 / pace
        r[-1] = floor[-1] = 1

        used, g = np.r_[X[rows].any(0), True], point.grad.numpy()
        portion = (stop - start) / 8
        v[used] = 0.999**portion * v[used] + g[used] ** 2
        step = 0.01 * reach * np.sqrt(pace) / r * g / np.sqrt(v + floor)
        w[used] *= 1 - 0.01 * 0.3 * pace * portion
        w -= min(1, 1.5 * value.item() / np.sum(step * g)) * step
        start = stop
    return w


@pytest.mark.parametrize("engine", ["auto", "torch"])
@pytest.mark.parametrize(
    ("loss", "reach"),
    [("multinomial", 150), ("ova_exponential", 75), ("ova_squared", 18.75)],
)
def test_takes_the_documented_steps(loss, reach, engine, in_order):
    random = np.random.default_rng(0)
    rows = X.toarray() * random.uniform(1, 9, X.shape)
    labels, s = np.where(random.random(200) < 0.6, 0, y), random.uniform(5, 20, 200)
    model = adamw(loss, weight_decay=0.3, batch_size=8, engine=engine)
    model.partial_fit(sparse.csr_array(rows), labels, CLASSES, s)
    w = by_the_rule(loss, reach, rows, labels, s)
    assert_allclose(weights_of(model), w, atol=1e-6)
    scores = torch.tensor(rows @ w[:-1] + w[-1])
    terms = reference.losses(loss, scores, torch.tensor(labels))
    assert model.objective_ == pytest.approx(np.average(terms, weights=s), rel=1e-5)


def test_a_class_takes_a_convex_loss_for_its_first_300_rows():
    X, y = blobs(900)
    convex, ours = (stream(adamw(loss), X, y) for loss in ("multinomial", "logistic"))
    assert_allclose(ours.coef_, convex.coef_, atol=1e-6)
    # Rows that make one step are scored by the model from before it.
    scores = torch.tensor(X[:9] @ ours.coef_.T + ours.intercept_)
    terms = reference.losses("logistic", scores, torch.tensor(y[:9]))
    assert ours.partial_fit(X[:9], y[:9]).loss_curve_[-1] == pytest.approx(terms.mean())


@pytest.mark.parametrize("first_solver", ["adamw", "lbfgs"])
def test_a_value_may_be_stored_in_parts(first_solver):
    parts = np.outer(X.data, [3, -2]).ravel()
    split = sparse.csr_array((parts, X.indices.repeat(2), 2 * X.indptr), X.shape)
    start = make("multinomial", solver=first_solver, random_state=0).fit(X, y)
    start.set_params(solver="adamw")
    ours, plain = (copy.deepcopy(start).partial_fit(each, y) for each in (split, X))
    assert_allclose(weights_of(ours), weights_of(plain), atol=1e-9)
    assert split.nnz == len(parts)


def test_a_call_is_its_mini_batches_in_turn(in_order):
    whole = adamw(batch_size=4).partial_fit(X, y, CLASSES)
    parts = stream(adamw(batch_size=4), X, y, size=20)
    assert_allclose(weights_of(whole), weights_of(parts), atol=1e-12)
    assert parts.n_iter_ == len(parts.loss_curve_) == 10
    assert whole.loss_curve_ == [pytest.approx(np.mean(parts.loss_curve_))]


def embeddings(n_rows, n_classes=30, width=100):
    """Unit rows that all lean one way, and less so towards their class."""
    X, y = blobs(n_rows, width, n_classes, spread=0.5)
    return normalize(X + 0.5), y


@functools.cache
def race(kind):
    """Training and test rows, and the accuracy of SGD."""
    X, y = {
        "two topics": lambda: texts(3000, 2),
        "text": lambda: texts(3000, 30),
        "embeddings": lambda: embeddings(3000),
        "late classes": lambda: embeddings(3000),
        "table": lambda: blobs(3000, 10, 6, spread=1),
    }[kind]()
    order = np.arange(2000)
    if kind == "late classes":
        order = np.argsort(np.where(y[:2000] < 5, 1000 + order / 2, order))
    train, test = (X[order], y[order]), (X[2000:], y[2000:])
    return train, test, stream(SGDClassifier(random_state=0), *train).score(*test)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "kind", ["two topics", "text", "embeddings", "late classes", "table"]
)
def test_one_pass_learns_as_much_as_sgd(kind, loss):
    train, test, of_sgd = race(kind)
    model = stream(adamw(loss, engine="torch"), *train)
    assert model.score(*test) > of_sgd - 0.03


@pytest.mark.parametrize("loss", ["hinge", "multinomial"])
def test_learns_a_row_at_a_time(loss):
    X, y = blobs(100)
    assert stream(adamw(loss), X, y, size=1).score(X, y) > 0.85


def test_rare_clicks_beat_the_base_rate_and_stay_there():
    random, n_rows, n_train = np.random.default_rng(0), 60_000, 30_000
    columns = random.zipf(1.4, (n_rows, 20)) % 5000 + 5000 * np.arange(20)
    coords = np.arange(n_rows).repeat(20), columns.ravel()
    X = sparse.csr_array((np.ones(columns.size), coords), (n_rows, 100_000))
    z = X @ random.normal(0, 0.2, X.shape[1])
    y = random.random(n_rows) < expit(z - z.mean() - 3)
    train, X_test, y_test = (X[:n_train], y[:n_train]), X[n_train:], y[n_train:]

    def loss_of(model):
        return log_loss(y_test, model.predict_proba(X_test))

    model = adamw()
    first, _, third = (loss_of(stream(model, *train, size=n_train)) for _ in range(3))
    constant = log_loss(y_test, np.full(len(y_test), y.mean()))
    best = loss_of(LogisticRegression(C=0.2**2).fit(*train))  # That is the true prior.
    assert first < (constant + best) / 2
    assert third < first + 2e-4


def test_a_rare_topic_is_still_learnt():
    X, y = texts(4000, 20)
    ours, peer = (
        f1_score(
            y[3000:] == 9, stream(model, X[:3000], y[:3000] == 9).predict(X[3000:])
        )
        for model in (adamw(), SGDClassifier("log_loss", random_state=0))
    )
    assert ours > max(0.3, peer - 0.05)


@pytest.mark.parametrize("loss", ["multinomial", "logistic", "ova_exponential"])
@pytest.mark.parametrize("width", [1000, 1001, 2**14])
def test_neither_width_nor_format_nor_units_change_the_steps(width, loss):
    X, y = documents()
    wide, columns = spread_out(X, width)
    dense, ours = (stream(adamw(loss), each, y, 50) for each in (X.toarray(), wide))
    assert_allclose(ours.coef_[:, columns], dense.coef_, atol=1e-7)
    scaled = stream(adamw(loss), 1e-6 * wide, y, 50)
    assert_allclose(1e-6 * scaled.coef_, ours.coef_, atol=1e-7)


@pytest.mark.parametrize("kind", ["class_weight", "sample_weight"])
def test_weights_count_across_calls(kind):
    random = np.random.default_rng(0)
    y = (random.random(600) < 0.1).astype(int)
    X = random.normal(size=(600, 2)) + 0.8 * y[:, None]
    by_class = kind == "class_weight"
    model = adamw(class_weight={0: 1, 1: 9} if by_class else None, learning_rate=0.003)
    for i in range(len(y)):
        weight = None if by_class else [1 + 8 * y[i]]
        model.partial_fit(X[[i]], y[[i]], classes=[0, 1], sample_weight=weight)
    peer = LogisticRegression(class_weight={0: 1, 1: 9}).fit(X, y)
    recall = recall_score(y, model.predict(X))
    assert recall == pytest.approx(recall_score(y, peer.predict(X)), abs=0.2)
    assert recall_score(y, LogisticRegression().fit(X, y).predict(X)) < 0.2 < recall


def test_fit_takes_the_same_steps_on_sparse_rows():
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
    peak = peak_of(lambda: model.partial_fit(X[100:], y[100:]))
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
@pytest.mark.parametrize("data", [texts, embeddings])
def test_goes_on_from_a_fit_without_spoiling_it(data, solver):
    X, y = data(2100, 10)
    model = make("multinomial", solver=solver).fit(X[:1000], y[:1000])
    before, coef = model.score(X[1100:], y[1100:]), model.coef_.copy()
    model.set_params(solver="adamw").partial_fit(X[1000:1100], y[1000:1100])
    assert (model.coef_ != coef).any()
    assert model.score(X[1100:], y[1100:]) > before - 0.02


@pytest.mark.parametrize("was_fitted", [False, True])
@pytest.mark.parametrize(
    "peer", [started, lambda: LogisticRegression().fit(X, y)], ids=["ours", "theirs"]
)
def test_what_was_assigned_is_never_written(peer, was_fitted):
    model, peer, curve = started() if was_fitted else adamw(), peer(), [0.5]
    before = pickle.dumps(peer)
    model.coef_, model.intercept_, model.loss_curve_ = (
        peer.coef_,
        peer.intercept_,
        curve,
    )
    twin = copy.deepcopy(model)
    for each in model, twin:
        each.partial_fit(X, y, CLASSES).partial_fit(X, y)
    assert (pickle.dumps(peer), curve) == (before, [0.5])
    assert_array_equal(weights_of(model), weights_of(twin))


@pytest.mark.parametrize("X", [X, X.toarray()], ids=["sparse", "dense"])
def test_a_shallow_copy_and_its_original_go_their_own_ways(X):
    for goes_on in 0, 1:
        pair = (model := started()), copy.copy(model)
        before = pickle.dumps(pair[1 - goes_on])
        pair[goes_on].partial_fit(X, y).partial_fit(X, y)
        assert pickle.dumps(pair[1 - goes_on]) == before


def test_the_buffers_of_a_pickle_are_never_written():
    model, buffers = adamw(max_iter=1).fit(X, y), []
    stored = pickle.dumps(model, 5, buffer_callback=buffers.append)
    before = model.coef_.copy()
    pickle.loads(stored, buffers=buffers).partial_fit(X, y)
    assert_array_equal(model.coef_, before)


@pytest.mark.parametrize("X", [X.toarray(), X[:, :1000]], ids=["dense", "narrow"])
def test_other_rows_give_a_new_coef(X):
    model = adamw().partial_fit(X, y, CLASSES)
    coef, before = model.coef_, model.coef_.copy()
    model.partial_fit(X, y)
    assert_array_equal(coef, before)


@pytest.mark.parametrize("X", [X[:9], X[:9, :9].toarray()], ids=["sparse", "dense"])
def test_a_call_costs_no_more_after_a_million(X):
    model = adamw().partial_fit(X, y[:9], CLASSES)
    model.loss_curve_ = [1.0] * 10**6
    model.partial_fit(X, y[:9])
    assert peak_of(lambda: model.partial_fit(X, y[:9])) < 2**19
    assert model.n_iter_ == len(model.loss_curve_) == 10**6 + 2


def test_dense_and_sparse_parts_may_alternate():
    model = adamw()
    for part in X.toarray().astype(np.float32), X, X.toarray(), X.astype(np.float32):
        assert model.partial_fit(part, y, CLASSES).coef_.dtype == part.dtype
    assert model.score(X, y) > 0.9


def test_a_failed_call_leaves_the_model_whole():
    model = started(loss="ova_exponential")
    before, coef = pickle.dumps(model), model.coef_
    with pytest.raises(ValueError, match="diverged"):
        model.partial_fit(1e200 * X, y)
    with pytest.raises(ValueError, match=r"labels \[3\]"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="features"):
        model.partial_fit(X[:, :-1], y)
    with pytest.raises(ValueError, match="not the same"):
        model.partial_fit(X, y, classes=[0, 1, 2, 3])
    model.partial_fit(X, y, sample_weight=np.zeros(len(y)))
    assert pickle.dumps(model) == before
    assert model.partial_fit(X, y).coef_ is coef


def test_needs_what_a_part_cannot_tell():
    with pytest.raises(ValueError, match="classes must be passed"):
        adamw().partial_fit(X, y)
    with pytest.raises(ValueError, match="balanced"):
        adamw(class_weight="balanced").partial_fit(X, y, CLASSES)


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
    state["squares"] = state["squares"].view(Interrupting)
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
