"""The searches under factors, bounds and groups, and the one-standard-error rule."""

import numpy as np
import pandas as pd
import pytest
from models import blobs, make, spread_out
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skspw import LinearClassifierCV, WeightDecayCV

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

GROUPS = {"l1_ratio": 1, "group_lasso": True}


@pytest.mark.parametrize(
    "rules",
    [
        {"penalty_factor": [4, 1, 0.1, 1]},
        {"penalty_factor": {0: 0}, "lower_bounds": {1: 0.2}, "upper_bounds": 0.5},
        GROUPS | {"feature_groups": [0, 0, 1, 1], "penalty_factor": [0, 0, 2, 2]},
    ],
)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_weight_decay_cv_scores_as_a_grid_search_does(rules, is_sparse):
    X, y = blobs(spread=0.7)
    X = spread_out(X, 4)[0] if is_sparse else X
    model, decays = make("multinomial", **rules), [100, 10, 1]
    params = {"cv": 3, "scoring": "neg_log_loss"}
    ours = WeightDecayCV(model, decays, **params).fit(X, y)
    grid = GridSearchCV(model, {"weight_decay": decays}, **params).fit(X, y)
    scores = (each.cv_results_["mean_test_score"] for each in (ours, grid))
    assert_allclose(*scores, rtol=0.003)
    assert_array_equal(ours.coef_, grid.best_estimator_.coef_)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_grid_allows_for_the_factors(l1_ratio):
    X, y = blobs(spread=0.7)
    plain, scaled = (
        WeightDecayCV(
            make("multinomial", l1_ratio=l1_ratio, penalty_factor=f), cv=3
        ).fit(X, y)
        for f in (None, 1e6)
    )
    decays = (each.cv_results_["param_weight_decay"] for each in (plain, scaled))
    assert_allclose(next(decays), 1e6 * next(decays), rtol=0.05)


@pytest.mark.parametrize(
    "rules",
    [{}, {"upper_bounds": {2: 0, 3: 0}}, GROUPS | {"feature_groups": [0, 1, 1, 2]}],
)
def test_a_lasso_path_starts_where_only_the_free_features_are_left(rules):
    X, y = blobs(spread=0.7, n_classes=2)
    X[:, 1] += 5 * X[:, 0]  # Most of its pull is gone once the free one is fitted.
    model = make(
        "multinomial", **{"l1_ratio": 1} | rules, penalty_factor={0: 0, 3: 0.5}
    )
    first = WeightDecayCV(model, cv=2).fit(X, y).cv_results_["param_weight_decay"].max()
    model.set_params(tol=1e-10)
    assert not model.set_params(weight_decay=first).fit(X, y).coef_[0, 1:].any()
    assert model.set_params(weight_decay=0.97 * first).fit(X, y).coef_[0, 1:].any()


def test_a_fold_may_lack_a_named_level_but_the_whole_data_may_not():
    y = np.arange(60) % 2
    X = pd.DataFrame({"job": np.where(y, "a", "b").astype(object)})
    X.loc[0, "job"] = "rare"
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder.set_output(transform="pandas")

    def search(name):
        model = make_pipeline(encoder, make("multinomial", lower_bounds={name: 2}))
        return WeightDecayCV(model, [1, 10], cv=3).fit(X, y)

    assert search("job_rare").best_estimator_[-1].coef_[0, 2] == 2
    with pytest.raises(ValueError, match="the key 'job_rar', which is not among"):
        search("job_rar")


@pytest.mark.parametrize("blend", [False, True])
def test_a_blend_keeps_the_signs_that_its_candidates_share(blend):
    X, y = blobs(300, 6, 2, spread=0.6)
    X = pd.DataFrame(X, columns=list("abcdef"))
    free = make("multinomial").fit(X, y).coef_[0]
    at = free.argmin()
    losses = "multinomial", "hinge", "generalized_cross_entropy"
    candidates = [make(loss, lower_bounds={X.columns[at]: 0}) for loss in losses]
    candidates[0].set_params(penalty_factor=np.arange(6.0))
    search = LinearClassifierCV(candidates, blend=blend, cv=3).fit(X, y)
    assert search.coef_[0, at] == 0 > free[at]
    assert np.count_nonzero(search.coef_) == 5


@pytest.mark.parametrize("bounds", [1, [0, 0, 0.5, 0], {"a": [0, 1, 0]}])
def test_other_bounds_are_left_to_weight_decay_cv(bounds):
    with pytest.raises(ValueError, match=r"only bounds of 0.*use WeightDecayCV"):
        LinearClassifierCV([make("hinge", upper_bounds=bounds)]).fit(*blobs())


@pytest.mark.parametrize("decays", [None, [0.3, 30, 1, 10, 5, 3, 20]])
def test_one_standard_error_takes_the_strongest_decay_near_the_best(decays):
    X, y = blobs(400, 8, spread=0.4)
    best = WeightDecayCV(make("multinomial", l1_ratio=1), decays).fit(X, y)
    search = clone(best).set_params(selection="one_standard_error").fit(X, y)
    table = pd.DataFrame(search.cv_results_)
    folds = table.filter(like="split").loc[best.best_index_]
    near = table[table.mean_test_score >= folds.mean() - folds.sem()]
    assert search.weight_decay_ == near.param_weight_decay.max() > best.weight_decay_
    assert search.best_score_ == table.mean_test_score[search.best_index_]
    assert search.best_params_ == {"weight_decay": search.best_estimator_.weight_decay}


def test_one_standard_error_looks_beyond_the_default_grid():
    X, y = blobs(90, spread=0.8)
    search = WeightDecayCV(make("multinomial"), selection="one_standard_error")
    plain = WeightDecayCV(make("multinomial")).fit(X, y)
    assert (
        search.fit(X, y).weight_decay_ > plain.cv_results_["param_weight_decay"].max()
    )
    with pytest.raises(ValueError, match="selection must be one of"):
        search.set_params(selection="1se").fit(X, y)
