"""`LinearClassifierCV`: what it chooses, and the model that it then is."""

import pickle

import numpy as np
import pandas as pd
import pytest
from models import blobs, documents, make, spread_out
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, get_scorer, log_loss
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from skspw import LinearClassifierCV, to_linear
from skspw.datasets import load_letter

GCE = "generalized_cross_entropy"

pytestmark = pytest.mark.filterwarnings(
    "ignore:The best weight decay", "ignore:The model has abandoned"
)


def peer_accuracy(X, y, X_test, y_test):
    """Of logistic regression, with its C chosen in hindsight."""
    peers = (LogisticRegression(C=C, solver="newton-cg") for C in (0.01, 1, 100, 1e4))
    return max(peer.fit(X, y).score(X_test, y_test) for peer in peers)


@pytest.fixture(scope="module")
def letter():
    X, y = load_letter(return_X_y=True)
    return X[:3000], y[:3000], X[15_000:], y[15_000:]


@pytest.fixture(scope="module")
def pipeline(letter):
    return make_pipeline(StandardScaler(), LinearClassifierCV()).fit(*letter[:2])


def test_beats_logistic_regression_on_letter(letter, pipeline):
    X, y, X_test, y_test = letter
    X, scaled = (pipeline[0].transform(part) for part in (X, X_test))
    assert pipeline.score(X_test, y_test) > peer_accuracy(X, y, scaled, y_test) + 0.015
    peer = LogisticRegression(solver="newton-cg").fit(X, y)
    limit = 1.08 * log_loss(y_test, peer.predict_proba(scaled))
    assert log_loss(y_test, pipeline.predict_proba(X_test)) < limit


def test_the_best_estimator_is_a_plain_fit(letter, pipeline):
    search, (X, y) = pipeline[-1], (pipeline[0].transform(letter[0]), letter[1])
    plain = clone(search.best_estimator_).fit(X, y)
    assert (plain.weight_decay, plain.tol) == (search.weight_decay_, make("hinge").tol)
    assert_array_equal(search.best_estimator_.coef_, plain.coef_)


def test_tries_few_models(pipeline):
    search = pipeline[-1]
    table = pd.DataFrame(search.cv_results_)
    assert len(table) < 13
    assert table.groupby("param_candidate").ngroups == 4
    assert table.params[search.best_index_] == search.best_params_
    assert table.mean_test_score[search.best_index_] == search.best_score_
    best = search.candidates_[search.best_params_["candidate"]]
    assert (best.loss, best.weight_decay) == (search.best_estimator_.loss, None)


def test_the_export_has_the_same_probabilities(letter, pipeline):
    export, X = to_linear(pipeline), letter[2]
    assert type(export[-1]) is LogisticRegression
    assert b"skspw" not in pickle.dumps(export)
    assert_array_equal(export.predict(X), pipeline.predict(X))
    assert_allclose(export.predict_proba(X), pipeline.predict_proba(X), atol=1e-12)


def test_a_given_grid_agrees_with_grid_search():
    X, y = blobs(600, 6, 4, spread=0.8)
    candidates, decays = [make("hinge"), make("multinomial"), make(GCE)], [1, 30, 0.1]
    ours = LinearClassifierCV(candidates, decays, cv=3).fit(X, y)
    grid = {"last": candidates, "last__weight_decay": decays}
    theirs = GridSearchCV(Pipeline([("last", candidates[0])]), grid, cv=3).fit(X, y)
    means = (search.cv_results_["mean_test_score"] for search in (ours, theirs))
    assert_allclose(*means, atol=0.012)
    assert ours.cv_results_["param_weight_decay"].tolist() == 3 * decays
    assert all(each.weight_decay is None for each in candidates)
    assert not any(hasattr(each, "coef_") for each in candidates)


@pytest.mark.parametrize("seed", range(3))
def test_a_candidate_takes_the_decay_with_the_best_brier_score(seed):
    X, y = blobs(300, 12, spread=0.4, seed=seed)
    search = LinearClassifierCV(weight_decays=[300, 30, 3, 0.3]).fit(X, y)
    table = pd.DataFrame(search.cv_results_)
    own = table[table.param_candidate == search.best_params_["candidate"]]
    assert search.best_index_ == own.brier_score.idxmin()


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_single_winner_is_scaled_to_the_likeliest_log_odds(n_classes):
    X, y = blobs(2000, 4, n_classes)
    y[:200] = np.random.default_rng(0).integers(n_classes, size=200)
    model = make("crammer_singer", weight_decay=1, tol=1e-8)
    search = LinearClassifierCV([model], [1], cv=2).fit(X, y)
    g = cross_val_predict(model, X, y, cv=2, method="decision_function")
    g = np.c_[0 * g, g] if n_classes == 2 else g
    factor = minimize_scalar(lambda c: log_loss(y, softmax(c * g, 1)), (0.5, 1)).x
    assert_allclose(search.coef_, factor * model.fit(X, y).coef_, rtol=0.003)
    assert search.blend_weights_ == {"crammer_singer, random_state=0, tol=1e-08": 1}
    brier = np.square(softmax(factor * g, 1) - np.eye(n_classes)[y]).sum(1).mean()
    assert search.cv_results_["brier_score"] == pytest.approx([brier], rel=2e-3)


def test_few_separable_rows_do_not_give_certainty():
    X, y = blobs(12, spread=20)
    search = LinearClassifierCV().fit(X, y)
    assert search.n_splits_ == 4
    assert 0.9 < search.predict_proba(X).max() < 0.9999


@pytest.mark.parametrize("n_classes", [2, 5])
def test_noise_gives_flat_probabilities_that_still_rank(n_classes):
    X, y = blobs(200, 5, n_classes, spread=0)
    search = LinearClassifierCV().fit(X.astype(np.float32), y)
    probabilities = search.predict_proba(X.astype(np.float32))
    assert abs(probabilities - 1 / n_classes).mean() < 0.08
    assert_array_equal(probabilities.argmax(1), search.predict(X.astype(np.float32)))


def test_wrong_labels_go_to_a_robust_loss(letter):
    X, y, X_test, y_test = letter
    X, X_test = (StandardScaler().fit(X).transform(part) for part in (X, X_test))
    y = np.where(np.arange(len(y)) % 4, y, np.roll(y, 1))
    search = LinearClassifierCV(cv=3).fit(X, y)
    assert search.best_estimator_.loss == GCE
    assert search.score(X_test, y_test) > peer_accuracy(X, y, X_test, y_test) + 0.04


@pytest.mark.parametrize("scale", [1e-6, 1e8])
def test_the_decay_follows_the_scale(scale):
    X, y = blobs(200, 20, spread=0.4)
    plain, scaled = (LinearClassifierCV().fit(factor * X, y) for factor in (1, scale))
    assert scaled.weight_decay_ == pytest.approx(scale**2 * plain.weight_decay_)


@pytest.mark.parametrize("hidden_in", ["a narrow column", "a difference"])
def test_a_level_score_does_not_hide_the_signal(hidden_in):
    random = np.random.default_rng(0)
    X, signal = random.normal(size=(1000, 8)), random.normal(size=1000)
    y = 3 * signal + X[:, 0] + random.logistic(size=1000) > 0
    X[:, 1] = (
        1e-6 * signal if hidden_in == "a narrow column" else X[:, 2] + 1e-4 * signal
    )
    assert LinearClassifierCV().fit(X, y).score(X, y) > 0.82


def test_columns_of_rounding_do_not_mislead_it():
    X, y = blobs(200, 40, spread=0.25)
    padded = np.c_[X, 1e-17 * np.random.default_rng(1).normal(size=(200, 20))]
    plain, found = (
        LinearClassifierCV([make("multinomial")]).fit(Z, y) for Z in (X, padded)
    )
    assert 0.1 < found.weight_decay_ / plain.weight_decay_ < 10


def test_the_search_goes_on_to_strong_decays():
    X, y = blobs(2400, 150, 2, spread=0.1)
    search = LinearClassifierCV([make("multinomial")]).fit(X[:400], y[:400])
    assert search.weight_decay_ >= 300
    best = peer_accuracy(X[:400], y[:400], X[400:], y[400:])
    assert search.score(X[400:], y[400:]) > best - 0.01


def test_text_gets_convex_candidates_and_its_own_columns():
    X, y = documents(900, 4000)
    X, columns = spread_out(X, 2**16)
    search = LinearClassifierCV().fit(X[:600], y[:600])
    assert [each.loss for each in search.candidates_] == [
        "multinomial",
        "crammer_singer",
    ]
    assert search.coef_.shape == (4, 2**16)
    peer = LogisticRegression(C=10).fit(X[:600][:, columns], y[:600])
    expected = peer.score(X[600:][:, columns], y[600:])
    assert search.score(X[600:], y[600:]) > expected - 0.02


def test_candidates_may_differ_in_anything():
    X, y = blobs(300)
    candidates = [
        make("multinomial", fit_intercept=False),
        make("hinge", solver="adamw", max_iter=3),
        make("logistic", class_weight={0: 100}),
        make("ova_squared", engine="torch"),
        make(GCE, l1_ratio=1),
    ]
    search = LinearClassifierCV(candidates, [0.5], cv=2).fit(X + 5, y)
    for candidate, score in zip(
        candidates, search.cv_results_["mean_test_score"], strict=True
    ):
        alone = clone(candidate).set_params(weight_decay=0.5)
        guesses = cross_val_predict(alone, X + 5, y, cv=2)
        assert score == pytest.approx(accuracy_score(y, guesses), abs=0.011)
    free = LinearClassifierCV(candidates, cv=2).fit(X + 5, y)
    assert free.best_score_ > search.best_score_ - 0.02


def test_class_weight_reaches_the_fits_and_the_probabilities():
    X, y = blobs(3000, 3, 2, spread=0.7)
    X, y = (part[(y == 0) | (np.arange(3000) < 300)] for part in (X, y))
    candidates = [make("multinomial", class_weight={0: 5})]
    search = LinearClassifierCV(
        candidates, class_weight="balanced", scoring="balanced_accuracy"
    ).fit(X, y)
    peer = LogisticRegression(class_weight="balanced").fit(X, y)
    assert abs(search.predict_proba(X) - peer.predict_proba(X)).mean() < 0.03
    assert candidates[0].class_weight == {0: 5}


@pytest.mark.parametrize("scoring", ["f1_macro", "balanced_accuracy"])
def test_a_score_that_cares_for_rare_classes_gets_class_weights(scoring):
    X, y = blobs(30_000, 4, 4, spread=0.7)
    X, y = (part[(y == 0) | (np.arange(30_000) % 15 == 0)] for part in (X, y))
    search = LinearClassifierCV(scoring=scoring, cv=3).fit(X[:2000], y[:2000])
    peer = LogisticRegression().fit(X[:2000], y[:2000])
    assert search.score(X, y) > get_scorer(scoring)(peer, X, y) + 0.02
    assert search.best_estimator_.class_weight is not None


def test_a_class_that_a_fold_lacks_still_counts_in_a_macro_average():
    X, y = (part[:102] for part in load_iris(return_X_y=True))
    search = LinearClassifierCV([make("multinomial")], [1], scoring="f1_macro")
    with pytest.warns(UserWarning, match="least populated"):
        search.fit(X, y)
    assert search.cv_results_["split4_test_score"] == pytest.approx([2 / 3])


def test_far_outliers_do_not_blunt_the_probabilities():
    X, y = blobs(1000, spread=1.5)
    wild = X * np.where(np.arange(1000) % 100, 1, 1e6)[:, None]
    model = make(GCE, q=0.9)
    plain, spoilt = (LinearClassifierCV([model], [1]).fit(Z, y) for Z in (X, wild))
    assert log_loss(y, spoilt.predict_proba(X)) < 1.2 * log_loss(
        y, plain.predict_proba(X)
    )


def test_weights_that_sum_to_one_change_only_the_decay():
    X, y = blobs(1000, 10, spread=0.5)
    plain, small = (LinearClassifierCV().fit(X, y, w) for w in (None, 1e-3))
    assert small.weight_decay_ == pytest.approx(1e-3 * plain.weight_decay_)
    assert_allclose(small.predict_proba(X), plain.predict_proba(X), atol=0.02)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr", "f1_macro"])
def test_hinges_serve_any_scorer(scoring):
    X, y = blobs(300, spread=0.8)
    search = LinearClassifierCV([make("hinge")], scoring=scoring).fit(X, y)
    assert search.best_score_ == search.cv_results_["mean_test_score"].max()
    peer = GridSearchCV(LogisticRegression(), {}, scoring=scoring).fit(X, y)
    assert search.best_score_ == pytest.approx(peer.best_score_, rel=0.06)
    assert search.score(X, y) == pytest.approx(peer.score(X, y), rel=0.06)


def test_one_row_a_class_gives_an_untuned_model_and_says_so():
    X, y = 3 * np.random.default_rng(0).normal(size=(8, 20)), np.arange(8)
    with pytest.warns(
        UserWarning, match="Nothing could be tuned|unique classes"
    ) as seen:
        search = LinearClassifierCV().fit(X, y)
    assert any("Nothing could be tuned" in str(each.message) for each in seen)
    peer = LogisticRegression(tol=1e-10).fit(np.r_[X, X], np.r_[y, y], 0.5)
    assert_allclose(search.predict_proba(X), peer.predict_proba(X), atol=2e-3)


def test_errors_name_this_class():
    X, y = blobs()
    X[0, 0] = np.nan
    with pytest.raises(ValueError, match="LinearClassifierCV does not accept missing"):
        LinearClassifierCV().fit(X, y)
    with pytest.raises(ValueError, match="weight of zero"):
        LinearClassifierCV().fit(*blobs(), 0)


def test_warns_of_a_candidate_that_did_not_converge():
    candidates = [make("multinomial"), make("hinge", max_iter=1, fit_intercept=False)]
    with pytest.warns(ConvergenceWarning, match="In a fold.*max_iter=1"):
        LinearClassifierCV(candidates, [1], cv=2).fit(*blobs(spread=0.7))


@pytest.mark.parametrize("blend", [False, True])
def test_abandoned_classes_get_advice_that_a_search_can_follow(letter, blend):
    X = StandardScaler().fit_transform(letter[0])
    with pytest.warns(UserWarning, match="abandoned.*scoring='f1_macro'"):
        LinearClassifierCV([make(GCE, q=1)], [100], blend=blend, cv=2).fit(X, letter[1])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("candidates", []),
        ("candidates", ["hinge"]),
        ("candidates", make("hinge")),
        ("candidates", [LogisticRegression()]),
        ("weight_decays", 1.0),
        ("blend", "always"),
        ("blend", None),
        ("class_weight", "auto"),
        ("scoring", "accuraccy"),
        ("cv", []),
        ("cv", [(np.arange(120), np.arange(0))]),
    ],
)
def test_bad_parameters_leave_the_fit_whole(name, value):
    X, y = blobs()
    search = LinearClassifierCV([make("multinomial")], [1], cv=2).fit(X, y)
    before = search.predict_proba(X)
    with pytest.raises(ValueError, match=name):
        search.set_params(**{name: value}).fit(X, y)
    assert_array_equal(search.predict_proba(X), before)


@pytest.mark.parametrize(
    "method", ["predict", "predict_proba", "decision_function", "to_linear_"]
)
def test_unfitted(method):
    arguments = [] if method == "to_linear_" else [blobs()[0]]
    with pytest.raises(NotFittedError, match="LinearClassifierCV"):
        getattr(LinearClassifierCV(), method)(*arguments)
