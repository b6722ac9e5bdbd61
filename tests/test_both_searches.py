"""Both searches behave as scikit-learn's do, whatever they are given."""

import threading
from functools import partial

import dask
import dask.array as da
import joblib
import numpy as np
import pandas as pd
import pytest
from models import blobs, make, peak_of_fit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import UndefinedMetricWarning, UnsetMetadataPassedError
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, get_scorer, log_loss, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    StratifiedKFold,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from versions import logistic_regression, needs_sklearn_1_10

from skspw import LinearClassifierCV, SurrogateLinearClassifier, WeightDecayCV
from skspw._fit import fit_linear

DECAYS = [100, 1]

pytestmark = pytest.mark.filterwarnings(
    "ignore:The best weight decay",
    "ignore:The least populated class",
    "ignore:The model has abandoned",
)


@pytest.fixture(params=["WeightDecayCV", "LinearClassifierCV"])
def search_of(request):
    def search_of(model=None, decays=DECAYS, **params):
        model = make("multinomial", tol=1e-9) if model is None else model
        if request.param == "WeightDecayCV":
            return WeightDecayCV(model, decays, **params)
        return LinearClassifierCV([model], decays, **params)

    return search_of


def grid_search(model=None, name="weight_decay", **params):
    model = make("multinomial", tol=1e-9) if model is None else model
    return GridSearchCV(model, {name: DECAYS}, **params)


def assert_same_scores(search, other, atol=1e-9):
    for i in range(other.n_splits_):
        key = f"split{i}_test_score"
        assert_allclose(search.cv_results_[key], other.cv_results_[key], atol=atol)


@pytest.fixture
def weighted():
    X, y = blobs(240, spread=0.7)
    return X, y, np.random.default_rng(0).integers(3, size=240) * (1.0 + 5 * (y == 0))


def share_right(y, guesses):
    return np.mean(y == guesses)


@pytest.mark.parametrize(
    "scoring",
    [make_scorer(share_right), lambda model, X, y: model.score(X, y)],
    ids=["metric", "function"],
)
def test_a_scorer_that_takes_no_weights(search_of, weighted, scoring):
    X, y, weights = weighted
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        search = search_of(scoring=scoring, cv=3).fit(X, y, weights)
    model = logistic_regression(DECAYS[1], tol=1e-9)
    expected = cross_validate(model, X, y, cv=3, params={"sample_weight": weights})
    assert search.cv_results_["mean_test_score"][1] == expected["test_score"].mean()
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        assert search.score(X, y, weights) == share_right(y, search.predict(X))


@pytest.mark.parametrize(
    "scorer",
    [
        make_scorer(partial(f1_score, labels=[2], average="macro")),
        make_scorer(f1_score, labels=[2], average="macro"),
    ],
    ids=["partial", "keywords"],
)
def test_a_metric_keeps_its_own_labels(search_of, weighted, scorer):
    X, y, _ = weighted
    assert_same_scores(
        *(kind(scoring=scorer).fit(X, y) for kind in (search_of, grid_search))
    )


class ScoredWithoutWeights(SurrogateLinearClassifier):
    def score(self, X, y):
        return f1_score(y, self.predict(X), average="macro")


def test_an_overridden_score_that_takes_no_weights(weighted):
    X, y, weights = weighted
    model = ScoredWithoutWeights(tol=1e-9)
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        search = WeightDecayCV(model, [1], cv=3).fit(X, y, weights)
    expected = cross_validate(model, X, y, cv=3, params={"sample_weight": weights})
    assert search.best_score_ == pytest.approx(expected["test_score"].mean())


def test_the_arguments_of_logistic_regression_cv_get_advice(search_of):
    advice = f"'Cs' for {type(search_of()).__name__}. Use .*weight_decays"
    with pytest.raises(ValueError, match=advice):
        search_of().set_params(Cs=10)


def test_the_advice_on_alpha_tells_its_meanings_apart(search_of):
    with pytest.raises(ValueError, match=r"LogisticRegression's alpha, SGD.* rows"):
        SurrogateLinearClassifier().set_params(alpha=1)
    with pytest.raises(ValueError, match="CV's alphas, or twice Ridge"):
        search_of().set_params(alphas=[1])


def test_a_subclass_may_have_a_parameter_of_such_a_name():
    class Own(SurrogateLinearClassifier):
        def __init__(self, alpha=1):
            super().__init__()
            self.alpha = alpha

    assert Own().set_params(alpha=2).alpha == 2


def test_features_can_be_cut_down_by_hand(search_of):
    X, y = blobs()
    search = search_of().fit(pd.DataFrame(X, columns=list("abcd")), y)
    expected = X[:, :2] @ search.coef_[:, :2].T + search.intercept_
    search.coef_, search.n_features_in_ = search.coef_[:, :2], 2
    del search.feature_names_in_
    assert_allclose(search.decision_function(X[:, :2]), expected)


def test_an_interrupt_ends_the_fits_in_other_threads(search_of, monkeypatch):
    has_begun, may_go_on, has_ended = (threading.Event() for _ in range(3))
    first, outcomes = threading.Lock(), []

    def interrupted(*args):
        if first.acquire(blocking=False):
            has_begun.wait(60)
            raise KeyboardInterrupt
        has_begun.set()
        may_go_on.wait(60)
        try:
            outcomes.append(fit_linear(*args))
        finally:
            has_ended.set()

    monkeypatch.setattr("skspw._search.strategy.folds.fit_linear", interrupted)
    with pytest.raises(KeyboardInterrupt):
        search_of(cv=2, n_jobs=2).fit(*blobs())
    may_go_on.set()
    assert has_ended.wait(60)
    assert outcomes == []


def test_memory_does_not_grow_with_the_folds(search_of):
    X, y = blobs(150, 60, spread=0.3)
    peaks = []
    for cv in 20, 20, LeaveOneOut():  # The first loads the kernels.
        search = search_of(make("multinomial"), [30], cv=cv)
        peaks.append(peak_of_fit(search, X, y))
    assert peaks[2] < 1.5 * peaks[1]
    peer = cross_validate(logistic_regression(30), X, y, cv=LeaveOneOut())
    assert search.best_score_ == pytest.approx(peer["test_score"].mean(), abs=0.01)


@config_context(enable_metadata_routing=True)
@pytest.mark.parametrize(
    ("to_fit", "to_score"),
    [(True, True), (True, False), (False, True), (True, "other")],
)
def test_routing(search_of, weighted, to_fit, to_score):
    X, y, weights = weighted
    model = make("multinomial", tol=1e-9).set_fit_request(sample_weight=to_fit)
    scorer = get_scorer("balanced_accuracy").set_score_request(sample_weight=to_score)
    metadata = {"sample_weight": weights, "groups": np.arange(240) % 5}
    of_score = {True: {"sample_weight": weights}, False: {}}.get(
        to_score, {"other": 1 + weights[::-1]}
    )
    metadata |= of_score
    params = {"scoring": scorer, "cv": GroupKFold(3)}
    search = search_of(model, **params).fit(X, y, **metadata)
    expected = grid_search(model, **params).fit(X, y, **metadata)
    assert_same_scores(search, expected)
    assert_allclose(search.best_estimator_.coef_, expected.best_estimator_.coef_)
    assert search.score(X, y, **of_score) == expected.score(X, y, **of_score)


@config_context(enable_metadata_routing=True)
def test_routing_refuses_what_nobody_has_asked_for(search_of, weighted):
    X, y, weights = weighted
    undecided = get_scorer("f1_macro").set_score_request(sample_weight=None)
    with pytest.raises(UnsetMetadataPassedError, match="sample_weight"):
        search_of(scoring=undecided).fit(X, y, weights)
    with pytest.raises(TypeError, match="colour"):
        search_of().fit(X, y, colour=weights)


def test_unknown_metadata_are_refused_without_routing(search_of, weighted):
    X, y, weights = weighted
    with pytest.raises((TypeError, ValueError), match="colour"):
        search_of().fit(X, y, colour=weights)


@config_context(enable_metadata_routing=True)
@pytest.mark.parametrize("scoring", [None, "accuracy"])
def test_routing_through_a_pipeline(weighted, scoring):
    X, y, weights = weighted
    X[y == 0, 0] *= 30
    model = make("multinomial").set_fit_request(sample_weight="prices")
    scaler = StandardScaler().set_fit_request(sample_weight=False)
    pipeline = make_pipeline(scaler, model.set_score_request(sample_weight=True))
    pipeline.set_score_request(sample_weight=True)  # scikit-learn 1.6 needs this too.
    scorer = scoring and get_scorer(scoring).set_score_request(sample_weight=False)
    metadata = {"prices": weights} | ({} if scoring else {"sample_weight": 1 + y})
    search = WeightDecayCV(pipeline, DECAYS, scoring=scorer).fit(X, y, **metadata)
    name = "surrogatelinearclassifier__weight_decay"
    expected = grid_search(pipeline, name, scoring=scorer).fit(X, y, **metadata)
    assert_same_scores(search, expected)
    assert_allclose(search.best_estimator_[0].mean_, X.mean(0))


def test_a_search_that_requests_weights_hands_them_out(search_of, weighted):
    X, y, weights = weighted
    groups = np.arange(240) % 5
    search = search_of(cv=GroupKFold(3))
    expected = clone(search).fit(X, y, weights, groups=groups)
    with config_context(enable_metadata_routing=True):
        extra = {"groups": True} if isinstance(search, WeightDecayCV) else {}
        search.set_fit_request(sample_weight=True, **extra)
        pipeline = make_pipeline("passthrough", search)
        pipeline.fit(X, y, sample_weight=weights, groups=groups)
        assert pipeline.score(X, y) == expected.score(X, y)
    assert_same_scores(search, expected)


@config_context(enable_metadata_routing=True)
def test_a_search_can_take_its_weights_under_another_name(weighted):
    X, y, weights = weighted
    search = WeightDecayCV(make("multinomial", tol=1e-9), [1], cv=2)
    pipeline = make_pipeline(search.set_fit_request(sample_weight="prices"))
    pipeline.fit(X, y, prices=weights)
    peer = logistic_regression(1, tol=1e-9).fit(X, y, weights)
    assert_allclose(search.coef_, peer.coef_, atol=1e-3)


@needs_sklearn_1_10
@config_context(enable_metadata_routing=True)
def test_weights_are_requested_by_default_as_in_scikit_learn(search_of, weighted):
    X, y, weights = weighted
    ours, peer = (
        make_pipeline(StandardScaler(), last).fit(X, y, sample_weight=weights)
        for last in (search_of(decays=[1]), logistic_regression(1, tol=1e-9))
    )
    assert_allclose(ours[-1].best_estimator_.coef_, peer[-1].coef_, atol=1e-3)
    scores = (each.score(X, y, sample_weight=weights) for each in (ours, peer))
    assert next(scores) == pytest.approx(next(scores))


def test_a_step_can_be_given_its_own_weights(weighted):
    X, y, weights = weighted
    pipeline = make_pipeline(StandardScaler(), make("multinomial"))
    params = {"surrogatelinearclassifier__sample_weight": weights}
    search = WeightDecayCV(pipeline, DECAYS).fit(X, y, **params)
    name = "surrogatelinearclassifier__weight_decay"
    assert_same_scores(search, grid_search(pipeline, name).fit(X, y, **params))


@pytest.mark.parametrize(
    "cv",
    [
        ShuffleSplit(2, random_state=0),
        [(np.arange(400) % 150, np.arange(300, 150, -1) % 240)],
        [(np.arange(240) < 100, np.arange(240) >= 100)],
    ],
    ids=["shuffled", "repeats", "masks"],
)
def test_any_splits(search_of, weighted, cv):
    X, y, _ = weighted
    model = make("multinomial", class_weight="balanced", tol=1e-9)
    assert_same_scores(
        *(kind(model, cv=cv).fit(X, y) for kind in (search_of, grid_search))
    )


@pytest.mark.parametrize("n_rows", [101, 103])
def test_log_loss_of_folds_that_lack_a_class(search_of, n_rows):
    X, y = (part[:n_rows] for part in load_iris(return_X_y=True))
    search = search_of(decays=[1], scoring="neg_log_loss").fit(X, y)
    assert search.predict_proba(X).shape == (n_rows, 3)
    assert -1 < search.best_score_ < 0
    if isinstance(search, WeightDecayCV) and n_rows == 103:
        for i, (train, test) in enumerate(StratifiedKFold().split(X, y)):
            peer = LogisticRegression(tol=1e-9, max_iter=999).fit(X[train], y[train])
            loss = log_loss(y[test], peer.predict_proba(X[test]), labels=[0, 1, 2])
            score = search.cv_results_[f"split{i}_test_score"]
            assert score == pytest.approx([-loss], rel=0.01)


@pytest.mark.filterwarnings("ignore:Only one class is present")
@pytest.mark.parametrize(
    "scoring", ["roc_auc_ovr", lambda model, X, y: -log_loss(y, model.predict_proba(X))]
)
@pytest.mark.parametrize(("rare", "n_lacking"), [([2, 2, 2], 2), ([2, 3], 5)])
def test_folds_that_cannot_be_scored_are_left_out(search_of, scoring, rare, n_lacking):
    X, y = load_iris(return_X_y=True)
    X, y = X[: 100 + len(rare)], np.r_[y[:100], rare]
    with pytest.warns(UndefinedMetricWarning, match=f"on {n_lacking} of 5 folds"):
        search = search_of(scoring=scoring).fit(X, y)
    assert np.isfinite(search.best_score_) == (n_lacking < 5)
    assert accuracy_score(y, search.predict(X)) > 0.95


@pytest.mark.parametrize("y", [[0, 0, 0, 0, 0, 1], [0, 0, 1, 1, 2, 2], range(6)])
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_no_class_is_too_rare(search_of, y):
    X = np.array([[0, 0], [1, 0], [4, 0], [5, 1], [0, 4], [1, 5]], float)
    probabilities = search_of(decays=None).fit(X, list(y)).predict_proba(X)
    assert probabilities.shape == (6, len(set(y)))
    assert_allclose(probabilities.sum(1), 1)


def test_a_fold_without_weight_is_left_out(search_of):
    X, y = blobs()
    weights = np.arange(120) >= 40
    with pytest.warns(UndefinedMetricWarning, match="on 1 of 3 folds"):
        search = search_of(cv=KFold(3)).fit(X, y, weights)
    expected = grid_search(cv=KFold(2)).fit(X[40:], y[40:])
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (search, expected)))


def test_a_rare_class_in_a_pipeline():
    X, y = (part[:101] for part in load_iris(return_X_y=True))
    pipeline = make_pipeline(StandardScaler(), make("multinomial"))
    search = WeightDecayCV(pipeline, DECAYS, scoring="neg_log_loss").fit(X, y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


@pytest.mark.parametrize(
    ("score", "message"),
    [(np.nan, "NaN"), ({"a": 1}, "one number"), ([1], "one number")],
)
def test_a_broken_scorer_is_an_error(search_of, score, message):
    with pytest.raises(ValueError, match=message):
        search_of(scoring=lambda model, X, y: score).fit(*blobs())


@pytest.mark.parametrize("seed", range(3))
def test_ties_go_to_the_better_probabilities(search_of, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(43_000, 5))
    y = 0.4 * X.sum(1) + random.logistic(size=len(X)) > 4.3
    assert 0.015 < y.mean() < 0.025
    search = search_of(make("multinomial"), None).fit(X[:3000], y[:3000])
    untuned = LogisticRegression().fit(X[:3000], y[:3000])
    ours, theirs = (log_loss(y, m.predict_proba(X)) for m in (search, untuned))
    assert ours < 1.01 * theirs


def test_selectors_see_the_weights(search_of):
    X = np.random.default_rng(0).normal(size=(200, 7))
    y = X[:, :3].argmax(1)
    for selector in (
        SelectFromModel(search_of(), threshold=0, max_features=3),
        RFE(search_of(), n_features_to_select=3, step=2),
    ):
        assert selector.fit(X, y).get_support(indices=True).tolist() == [0, 1, 2]
    assert not hasattr(search_of(), "coef_")


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")  # joblib forks.
def test_backends(search_of, backend):
    X, y = blobs()
    search = search_of(decays=None, cv=2)
    if isinstance(search, WeightDecayCV):
        search.estimator = make_pipeline(StandardScaler(), search.estimator)
    expected = clone(search).fit(X, y)
    with joblib.parallel_config(backend):
        assert_same_scores(search.set_params(n_jobs=2).fit(X, y), expected)


def test_one_progress_bar(search_of, capsys):
    search_of().fit(*blobs())
    assert capsys.readouterr().err == ""
    search = search_of(verbose=1).fit(*blobs())
    [line] = capsys.readouterr().err.rstrip().split("\n")
    assert f"{type(search).__name__}: 100%" in line


def test_a_function_sees_the_raw_rows_and_a_whole_model(search_of):
    X, y = blobs()
    frame, seen = pd.DataFrame(X, columns=list("abcd")), []

    def scoring(model, X, y):
        seen.append((X.columns.tolist(), model.feature_names_in_.tolist()))
        return share_right(y, model.predict(X))

    assert_same_scores(
        search_of(scoring=scoring).fit(frame, y), grid_search().fit(X, y)
    )
    assert seen == [(list("abcd"), list("abcd"))] * 10


@pytest.mark.parametrize("home", ["memory", "memmap", "dask", "csr"])
@pytest.mark.sampled(3)
def test_no_fold_copies_X(search_of, home, tmp_path):
    X, y = blobs(40_000, 99, spread=0.1)
    np.save(tmp_path / "X.npy", np.asfortranarray(X, np.float16))
    source = {
        "memory": lambda: X,
        "memmap": lambda: np.load(tmp_path / "X.npy", mmap_mode="r"),
        "dask": lambda: da.from_array(X, (10_000, -1)).persist(),
        "csr": lambda: sparse.csr_array(X),
    }[home]()
    search = search_of(make("multinomial"), [1], cv=2)
    # Each thread has a workspace, and whether they overlap is a matter of timing.
    with dask.config.set(scheduler="synchronous"), threadpool_limits(1):
        search.fit(source[:2000], y[:2000])  # It loads the kernels.
        peak = peak_of_fit(search, source, y)
    assert peak < X.nbytes / 2
    expected = cross_validate(LogisticRegression(), X, y, cv=2)["test_score"].mean()
    assert search.best_score_ == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("scoring", [None, "f1_macro", lambda m, X, y: m.score(X, y)])
def test_dask_is_computed_once_and_agrees(search_of, weighted, scoring):
    (X, y, weights), loads = weighted, []
    weights = None if callable(scoring) else weights

    def load(block):
        loads.append(len(block))
        return block

    blocks = da.from_array(X, ((100, 0, 140), 4)).map_blocks(load, meta=X[:0])
    model = make("multinomial", class_weight="balanced", tol=1e-9)
    search = search_of(model, scoring=scoring, cv=2)
    expected = clone(search).fit(X, y, weights)
    with dask.config.set(scheduler="synchronous"):
        search.fit(blocks, da.from_array(y, 70), weights)
        assert sorted(loads) == [0, 100, 140]
        assert_same_scores(search, expected)
        assert_array_equal(search.predict(blocks).compute(), expected.predict(X))
        assert search.score(blocks, da.from_array(y, 70)) == expected.score(X, y)


@pytest.mark.parametrize(
    "params", [{"l1_ratio": 1}, {"l1_ratio": 0.5, "group_lasso": True}]
)
def test_an_l1_path_starts_where_the_weights_vanish(search_of, params):
    X = np.random.default_rng(0).normal(size=(300, 30))
    y = X[:, :3].argmax(1)
    model = make("multinomial", **params)
    search = search_of(model, None, cv=3).fit(X, y)
    decays, sizes = (
        search.cv_results_[k] for k in ("param_weight_decay", "mean_n_features")
    )
    for factor, has_weights in ((1, False), (0.98, True)):
        model.set_params(weight_decay=factor * decays.max())
        assert model.fit(X, y).coef_.any() == has_weights
    assert sizes[0] == 0
    assert 3 <= sizes[search.best_index_] < sizes.max()
    assert search.coef_[:, :3].any(0).all()
    kept = SelectFromModel(search, prefit=True).get_support()
    assert params["l1_ratio"] < 1 or (kept == search.coef_.any(0)).all()
    assert search.best_score_ > grid_search(cv=3).fit(X, y).best_score_
