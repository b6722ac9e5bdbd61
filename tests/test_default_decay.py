"""The non-convex losses at their defaults, on the data that people bring."""

import dask.array as da
import numpy as np
import pytest
from models import LOSSES, SHARED, blobs, embeddings, long_tail, make
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC
from versions import logistic_regression

NON_CONVEX = [*SHARED, "generalized_cross_entropy"]
TAIL = np.maximum(2, 200 / np.arange(1, 41) ** 1.2).astype(int)


def text():
    texts, y, unseen, truth = long_tail()
    words = TfidfVectorizer().fit(texts)
    return words.transform(texts), y, words.transform(unseen), truth


def text_beside_a_raw_column():
    X, y, unseen, truth = text()
    random = np.random.default_rng(0)
    X, unseen = (
        sparse.hstack([part, random.normal(0, 50, (part.shape[0], 1))], "csr")
        for part in (X, unseen)
    )
    return X, y, unseen, truth


DATA = {
    "text": text,
    "raw column": text_beside_a_raw_column,
    "few shots": lambda: embeddings([5] * 40),
    "long tail": lambda: embeddings(TAIL),
}


def scores(model, X, y):
    guesses = model.predict(X)
    return np.array([accuracy_score(y, guesses), f1_score(y, guesses, average="macro")])


@pytest.mark.parametrize("name", DATA)
@pytest.mark.sampled(3)
def test_they_keep_up_with_logistic_regression(name):
    X, y, *unseen = DATA[name]()
    peer = logistic_regression(0.1, solver="newton-cg").fit(X, y)
    for loss in NON_CONVEX:
        expected = scores(peer, *unseen)
        if name == "few shots" and "hinge" in loss:
            # Under noise that is alike in all directions, any widest margin is worse.
            svm = LinearSVC(multi_class="crammer_singer", max_iter=100_000)
            expected = scores(svm.fit(X, y), *unseen)
        shortfall = expected - scores(make(loss).fit(X, y), *unseen)
        assert shortfall.max() < 0.03, loss


def one_hot():
    X, y = blobs(300, 6)
    return np.hstack([np.eye(12)[(2 * x + 6).clip(0, 11).astype(int)] for x in X.T]), y


def beside_noise(X, n_columns, seed):
    noise = scale(np.random.default_rng(seed).normal(size=(X.shape[0], n_columns)))
    return sparse.hstack([X, noise], "csr") if sparse.issparse(X) else np.c_[X, noise]


@pytest.mark.parametrize("data", [text, DATA["few shots"], one_hot])
@pytest.mark.parametrize("n_columns", [1, 40])
def test_standardised_columns_beside_small_ones_do_not_raise_it(data, n_columns):
    X, y, *_ = data()
    alone, beside = (
        make("generalized_cross_entropy").fit(rows, y).weight_decay_
        for rows in (X, beside_noise(X, n_columns, 0))
    )
    assert beside == alone < 0.1


def test_text_keeps_its_accuracy_beside_standardised_columns():
    X, y, unseen, truth = text()
    X, unseen = beside_noise(X, 20, 0), beside_noise(unseen, 20, 1)
    default, of_all_columns = (
        make("generalized_cross_entropy", weight_decay=d).fit(X, y).score(unseen, truth)
        for d in (None, 0.21)
    )
    assert default > of_all_columns + 0.1


def test_a_few_small_columns_barely_lower_it():
    X, y = blobs(n_features=9)
    X = np.c_[scale(X), np.arange(len(y)) == 0]
    assert make("generalized_cross_entropy").fit(X, y).weight_decay_ == 0.9


@pytest.mark.parametrize("loss", NON_CONVEX)
def test_the_units_of_rows_and_weights_do_not_matter(loss):
    X, y, unseen, truth = embeddings([5] * 20)
    expected = make(loss).fit(X, y).score(unseen, truth)
    in_tiny_units = make(loss).fit(1e-3 * X, y).score(1e-3 * unseen, truth)
    weighted = make(loss).fit(X, y, np.full(len(y), 1 / len(y))).score(unseen, truth)
    assert [in_tiny_units, weighted] == pytest.approx([expected] * 2, abs=0.01)


@pytest.mark.parametrize("loss", LOSSES)
def test_it_is_1_for_standardised_or_constant_columns_and_convex_losses(loss):
    X, y = blobs()
    assert make(loss).fit(scale(X), y).weight_decay_ == 1
    assert make(loss).fit(0 * X, np.minimum(y, 1)).weight_decay_ == 1
    assert (make(loss).fit(X / 100, y).weight_decay_ == 1) == (loss not in NON_CONVEX)


def test_weight_decay__gives_the_same_model_and_a_number_means_itself():
    X, y, *_ = text()
    model = make("logistic").fit(X, y)
    assert model.weight_decay is None
    assert model.weight_decay_ == pytest.approx(X.toarray().var(0).sum() / 30, rel=0.05)
    again = make("logistic", weight_decay=model.weight_decay_).fit(X, y)
    assert again.weight_decay_ == model.weight_decay_
    assert again.coef_ == pytest.approx(model.coef_)


@pytest.mark.parametrize("way", ["lbfgs", "torch", "memmap", "dask"])
def test_the_solver_does_not_decide_how_good_a_model_is(way, tmp_path):
    X, y, *unseen = embeddings(TAIL, noise=1.5)
    dual = make("hinge", solver="dual").fit(X, y)
    params = {"lbfgs": {"solver": "lbfgs"}, "torch": {"engine": "torch"}}.get(way, {})
    if way == "memmap":
        np.save(tmp_path / "X.npy", X)
        X = np.load(tmp_path / "X.npy", mmap_mode="r")
    elif way == "dask":
        X, y = da.from_array(X, (400, -1)), da.from_array(y, 400)
    model = make("hinge", **params).fit(X, y)
    assert (model.solver_, model.weight_decay_) == ("lbfgs", dual.weight_decay_)
    assert (scores(dual, *unseen) - scores(model, *unseen)).max() < 0.01
