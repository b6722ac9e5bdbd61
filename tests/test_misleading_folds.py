"""The searches on data whose folds give weak or misleading evidence."""

import numpy as np
import pandas as pd
import pytest
from models import blobs, make
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss, recall_score, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    ShuffleSplit,
    StratifiedGroupKFold,
    TimeSeriesSplit,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skspw import LinearClassifierCV, WeightDecayCV
from skspw._fit import TrainingData
from skspw.datasets import load_letter

pytestmark = pytest.mark.filterwarnings(
    "ignore:The best weight decay", "ignore:The model has abandoned"
)


def logistic(n_rows, seed=0, intercept=0.0, width=8):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, width))
    odds = X[:, :4] @ [0.8, -0.6, 0.5, 0.3] + intercept
    return X, odds > random.logistic(size=n_rows)


def test_a_class_that_only_the_last_rows_have_is_learnt():
    X, y = load_letter(return_X_y=True)
    X, is_late = StandardScaler().fit_transform(X), y == y[0]
    rows = np.r_[np.flatnonzero(~is_late)[:2400], np.flatnonzero(is_late)[:80]]
    models = LinearClassifierCV(cv=TimeSeriesSplit()), LogisticRegression(max_iter=999)
    new = X[is_late][80:]
    ours, peer = (np.mean(m.fit(X[rows], y[rows]).predict(new) == y[0]) for m in models)
    assert ours > peer - 0.05 > 0.5


def test_an_unknown_level_meets_no_fitted_rounding_error():
    random = np.random.default_rng(0)
    X, y = blobs(3000, 6, 5, spread=0.8)
    # A signal in the difference of two columns calls for the least shrinkage.
    X[:, 1] = X[:, 0] + 0.01 * X[:, 1]
    known = np.c_[X, np.eye(4)[random.integers(4, size=3000)]].astype(np.float32)
    unknown = known * np.float32(np.arange(10) < 6)
    search = LinearClassifierCV().fit(known[:1200], y[:1200])
    assert search.score(unknown, y) > search.score(known, y) - 0.01


@pytest.mark.parametrize("seed", range(4))
def test_distinct_rows_with_counts_give_the_plain_fit(seed):
    random = np.random.default_rng(seed)
    X = random.integers(2, size=(20_000, 5))
    y = random.random(20_000) < expit((X - 0.5) @ random.normal(size=5))
    table, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    search = LinearClassifierCV().fit(table[:, :5], table[:, 5], counts)
    models = search, LogisticRegression().fit(X, y)
    ours, plain = (model.predict_proba(X)[:, 1] for model in models)
    assert roc_auc_score(y, ours) > roc_auc_score(y, plain) - 0.005
    assert log_loss(y, ours) < 1.03 * log_loss(y, plain)


@pytest.mark.parametrize("seed", range(3))
def test_one_heavy_row_does_not_decide(seed):
    X, y = logistic(9000, seed)
    weights = np.where(np.arange(1500) == 7, 5000, 1)
    models = LinearClassifierCV(), LogisticRegression()
    fitted = (model.fit(X[:1500], y[:1500], weights) for model in models)
    ours, peer = (log_loss(y, model.predict_proba(X)) for model in fitted)
    assert ours < 1.02 * peer


def test_five_rows_a_class_stay_near_logistic_regression():
    losses = []
    for seed in range(10):
        y = np.arange(2010) % 2
        X = np.random.default_rng(seed).normal(size=(2010, 10)) + 0.7 * y[:, None]
        fitted = (
            m.fit(X[:10], y[:10]) for m in (LinearClassifierCV(), LogisticRegression())
        )
        losses.append([log_loss(y[10:], m.predict_proba(X[10:])) for m in fitted])
    ours, peer = np.mean(losses, axis=0)
    assert ours < 1.15 * peer


def test_a_blend_keeps_the_class_weights_of_its_candidates():
    X, y = logistic(9000, intercept=-2.5)
    candidates = [
        make(loss, class_weight="balanced") for loss in ("multinomial", "hinge")
    ]
    models = LinearClassifierCV(candidates, blend=True), candidates[0]
    ours, alone = (
        recall_score(y, m.fit(X[:2000], y[:2000]).predict(X)) for m in models
    )
    assert ours == pytest.approx(alone, abs=0.05)


@pytest.mark.parametrize("way", ["class_weight", "sample_weight"])
def test_the_weight_of_a_very_rare_class_is_not_capped(way):
    y = np.arange(20_000) % 100 == 0
    X = np.random.default_rng(0).normal(size=(20_000, 3)) + np.outer(y, [1.5, 0, 0])
    weights = {False: 1, True: 99}
    if way == "class_weight":
        search = LinearClassifierCV(class_weight=weights).fit(X[:3000], y[:3000])
    else:
        search = LinearClassifierCV().fit(X[:3000], y[:3000], 1 + 98 * y[:3000])
    peer = LogisticRegression(class_weight=weights).fit(X[:3000], y[:3000])
    assert recall_score(y, search.predict(X)) > recall_score(y, peer.predict(X)) - 0.06


@pytest.mark.parametrize("cause", ["groups", "repeats"])
def test_little_evidence_does_not_leave_a_lasso_empty(cause):
    y, groups = np.arange(960) // 160 % 2, np.arange(960) // 160
    X = np.random.default_rng(0).normal(size=(960, 2)) + y[:, None]
    X, cv = (X, StratifiedGroupKFold(3)) if cause == "groups" else (X > 0.5, None)
    search = LinearClassifierCV([make("multinomial", l1_ratio=1)], cv=cv)
    search.fit(X, y, groups=groups if cv else None)
    assert search.score(X, y) > LogisticRegression().fit(X, y).score(X, y) - 0.02


@pytest.mark.parametrize("scale", [0, 1])
def test_nearly_constant_scores_give_the_class_frequencies(scale):
    random, shares = np.random.default_rng(0), [0.55, 0.25, 0.15, 0.05]
    X, y = scale * random.normal(size=(600, 3)), random.choice(4, 600, p=shares)
    search = LinearClassifierCV([make("ova_squared")], [1e6]).fit(X, y)
    assert log_loss(y, search.predict_proba(X)) < 1.1 * log_loss(y, [shares] * 600)


def test_float32_keeps_a_signal_far_above_its_rounding():
    y = np.arange(2000) % 2
    z, a, b = np.random.default_rng(0).normal(size=(3, 2000))
    X = np.c_[z, z + 1e-3 * (a + 2 * y), b + 0.7 * y].astype(np.float32)
    assert LinearClassifierCV().fit(X[:1000], y[:1000]).score(X, y) > 0.83


def test_a_hinge_on_a_rare_class_is_as_good_as_platt_scaling():
    X, y = logistic(9000, intercept=-2)
    models = LinearClassifierCV([make("hinge")]), CalibratedClassifierCV(make("hinge"))
    ours, peer = (
        log_loss(y, m.fit(X[:2000], y[:2000]).predict_proba(X)) for m in models
    )
    assert ours < 1.02 * peer


@pytest.mark.parametrize("loss", ["multinomial", "ova_squared_hinge"])
def test_one_standard_error_keeps_a_signal_that_accuracy_cannot_see(loss):
    X, y = logistic(9000, intercept=-3)
    search = WeightDecayCV(make(loss, l1_ratio=1), selection="one_standard_error")
    plain = LogisticRegression().fit(X[:2000], y[:2000])
    scores = (m.decision_function(X) for m in (search.fit(X[:2000], y[:2000]), plain))
    assert roc_auc_score(y, next(scores)) > roc_auc_score(y, next(scores)) - 0.04
    assert np.count_nonzero(search.coef_) < 8


def test_one_standard_error_keeps_probabilities_that_auc_cannot_see():
    X, y = logistic(9000, intercept=-1)
    search = WeightDecayCV(make("multinomial"), scoring="roc_auc")
    models = search.set_params(selection="one_standard_error"), LogisticRegression()
    ours, peer = (
        log_loss(y, m.fit(X[:2000], y[:2000]).predict_proba(X)) for m in models
    )
    assert ours < 1.05 * peer


def test_one_split_has_no_standard_error():
    search = WeightDecayCV(make("multinomial"), cv=ShuffleSplit(1, random_state=0))
    with pytest.warns(UserWarning, match="there is no standard error"):
        search.set_params(selection="one_standard_error").fit(*blobs())


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_rule_by_position_is_refused_if_a_fold_moves_the_column(output):
    y = np.arange(60) % 2
    X = pd.DataFrame({"job": ["b", *np.where(y, "c", "d")[1:]]}).assign(age=y + 1)
    X.loc[1:3, "job"] = "a"
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder.set_output(transform=output)

    def search(position, rows):
        model = make_pipeline(encoder, make("multinomial", upper_bounds={position: 0}))
        return WeightDecayCV(model, [1], cv=3).fit(X[rows], y[rows])

    with pytest.raises(ValueError, match="refers to column 2 by its position"):
        search(2, slice(None))
    assert search(0, slice(4, None)).best_estimator_[-1].coef_[0, 0] <= 0


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_columns_that_a_factor_excludes_leave_the_grid_alone(l1_ratio):
    X, y = logistic(300)
    factors = np.where(np.arange(8) < 4, 1, 1e12)
    with_them, without = (
        WeightDecayCV(
            make("multinomial", l1_ratio=l1_ratio, penalty_factor=factors[:n])
        )
        .fit(X[:, :n], y)
        .cv_results_["param_weight_decay"]
        for n in (8, 4)
    )
    assert_allclose(with_them, without)


def test_penalty_factors_copy_each_fold_once(monkeypatch):
    copies, mapped = [], TrainingData.mapped
    monkeypatch.setattr(
        TrainingData, "mapped", lambda *args: copies.append(1) or mapped(*args)
    )
    model = make("multinomial", penalty_factor=[1, 2, 3, 4])
    WeightDecayCV(model, np.logspace(-3, 3, 9), cv=5).fit(*blobs())
    assert len(copies) == 5 + 1


@pytest.mark.parametrize("shape", [(40, 300, 2), (150, 6, 4)])
def test_the_squared_loss_takes_its_closed_form(shape, monkeypatch):
    X, y = blobs(*shape, spread=0.3)
    weights, decays = 1.0 + np.arange(len(y)) % 3, np.logspace(3, -2, 6)
    peer = GridSearchCV(RidgeClassifier(), {"alpha": decays / 2})

    def mean_square(model, X, y):
        return np.mean(np.square(model.decision_function(X)))

    monkeypatch.delattr("skspw._search.strategy.folds.fit_linear")
    search = WeightDecayCV(make("ova_squared"), decays, scoring=mean_square)
    with pytest.warns(UserWarning, match="sample_weight"):
        scores = [
            each.set_params(scoring=mean_square).fit(X, y, sample_weight=weights)
            for each in (search, peer)
        ]
    assert_allclose(
        *(each.cv_results_["mean_test_score"] for each in scores), rtol=1e-6
    )


def test_one_long_document_does_not_rule_out_the_dual_solver():
    counts = sparse.csr_array(np.random.default_rng(0).random((300, 3000)) < 0.02)
    lengths = np.where(np.arange(300) == 0, 300.0, 3.0)
    X = sparse.diags_array(lengths) @ counts
    assert (
        make("multinomial", weight_decay=0.1).fit(X, np.arange(300) % 5).solver_
        == "dual"
    )
