"""A rule binds the weight that its labels name, or the fit raises an error."""

import re
import runpy
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from models import blobs, make
from numpy.testing import assert_allclose, assert_array_equal
from processes import ROOT
from sklearn.base import clone
from sklearn.feature_selection import RFE
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skspw import LinearClassifierCV, WeightDecayCV

INF, NAMES = np.inf, ["age", "debt", "income", "cards"]
LABELS = {
    "from 1": [1, 2, 3, 4],
    "permuted": [2, 0, 3, 1],
    "years": [2019, 2020, 2021, 2022],
    "floats": [0.5, 1.0, 2.0, 3.5],
    "mixed": [(1, 2), 0, 0.5, None],
    "dates": pd.date_range("2020", periods=4),
    "tuples": pd.MultiIndex.from_product([["a", "b"], [0, 1]]),
    "strings": NAMES,
}


def frame(labels=NAMES, classes=(0, 1, 2)):
    X, y = blobs(n_classes=len(classes), spread=0.7)
    return pd.DataFrame(X, columns=labels), np.array(classes)[y]


def pinned(bounds):
    """Both bounds are equal, so `coef_` shows exactly where they have landed."""
    return make("multinomial", lower_bounds=bounds, upper_bounds=bounds)


def where(model, value=0):
    return np.argwhere(model.coef_ == value).tolist()


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_a_key_is_a_label_of_any_type(labels, kind):
    X, y = frame(LABELS[labels], [0, 1])
    for position, label in enumerate(X.columns):
        assert where(pinned(kind({label: 0})).fit(X, y)) == [[0, position]]


@pytest.mark.parametrize("labels", ["from 1", "permuted", "strings"])
def test_factors_and_groups_follow_a_shuffled_index(labels):
    X, y = frame(LABELS[labels])
    rules = {"penalty_factor": [0, 9, 9, 2], "feature_groups": ["a", "b", "b", None]}
    shuffled = {k: pd.Series(v, X.columns).iloc[[3, 1, 0, 2]] for k, v in rules.items()}
    expected, found = (
        make("multinomial", l1_ratio=1, group_lasso=True, **each).fit(X, y).coef_
        for each in (rules, shuffled)
    )
    assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", ["string", "category", object])
def test_missing_group_labels_form_no_group(dtype):
    labels = [None, None, "a", "a"]
    expected, found = (
        make("multinomial", l1_ratio=1, group_lasso=True, feature_groups=groups)
        .fit(*frame())
        .coef_
        for groups in (labels, pd.Series(labels, NAMES, dtype))
    )
    assert_array_equal(found, expected)


WAYS = {
    "Dask": lambda model, X, y: model.fit(dd.from_pandas(X, 2), y),
    "pipeline": lambda model, X, y: make_pipeline("passthrough", model).fit(X, y)[-1],
    "WeightDecayCV": lambda model, X, y: WeightDecayCV(model, cv=2).fit(X, y),
    "blend": lambda model, X, y: LinearClassifierCV([model], blend=True).fit(X, y),
    "best": lambda model, X, y: LinearClassifierCV([model], cv=2).fit(X, y),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_integer_labels_reach_every_fit(way, kind):
    model = WAYS[way](pinned(kind({1: 0})), *frame([1, 2, 3, 4], [0, 1]))
    assert where(model) == [[0, 0]]


def test_the_folds_of_a_search_bind_the_same_column():
    X, y = frame([2, 0, 3, 1], [0, 1])
    search = WeightDecayCV(pinned({0: 0}), [1], cv=3, scoring="neg_log_loss")
    scores = cross_val_score(
        make("multinomial"), X.drop(columns=0), y, cv=3, scoring="neg_log_loss"
    )
    assert search.fit(X, y).best_score_ == pytest.approx(scores.mean(), rel=0.005)


def test_a_search_refuses_a_label_that_its_pipeline_drops():
    X, y = frame([1, 2, 3, 4], [0, 1])
    search = WeightDecayCV(make_pipeline(StandardScaler(), pinned({1: 0})), [1], cv=2)
    with pytest.raises(ValueError, match="key 1, which is ambiguous"):
        search.fit(X, y)
    assert where(search.fit(pd.DataFrame(X.values), y).best_estimator_[-1]) == [[0, 1]]


def test_bool_labels():
    X, y = frame(classes=[0, 1])
    X = pd.DataFrame(X.values[:, :2], columns=[True, False])
    assert where(pinned({True: 0}).fit(X, y)) == [[0, 0]]
    with pytest.raises(ValueError, match="key 1, which is not among"):
        pinned({1: 0}).fit(X, y)


WEIGHTS = np.arange(12).reshape(3, 4) / 8


@pytest.mark.parametrize("classes", [[0, 1, 2], [1, 2, 3], ["a", "b", "c"]])
@pytest.mark.parametrize("labels", ["strings", "permuted"])
def test_bounds_are_matched_to_the_classes_and_the_features(classes, labels):
    X, y = frame(LABELS[labels], classes)
    table = pd.DataFrame(WEIGHTS, classes, X.columns).iloc[:, [3, 0, 2, 1]]
    shuffled = table.iloc[[2, 0, 1]]
    rows = [row for _, row in table.iterrows()]
    for bounds in shuffled, shuffled.to_dict(), shuffled.to_dict("series"), rows:
        assert_array_equal(pinned(bounds).fit(X, y).coef_, WEIGHTS)


@pytest.mark.parametrize(
    "kind",
    [pl.DataFrame, pa.table, pd.DataFrame, lambda d: dd.from_dict(d, npartitions=1)],
)
@pytest.mark.parametrize("kind_of_X", [pd.DataFrame, pl.from_pandas])
def test_a_table_of_bounds_without_an_index_has_the_classes_in_order(kind, kind_of_X):
    X, y = frame(classes=["a", "b", "c"])
    bounds = kind({NAMES[j]: WEIGHTS[:, j] for j in (2, 0, 3, 1)})
    assert_array_equal(pinned(bounds).fit(kind_of_X(X), y).coef_, WEIGHTS)


def test_a_class_that_is_left_out_has_no_bound():
    X, y = frame(classes=[1, 2, 3])
    bounds = {"debt": {1: 0, 3: 0}}
    assert where(pinned(bounds).fit(X, y)) == [[0, 1], [2, 1]]
    assert where(LinearClassifierCV([pinned(bounds)]).fit(X, y)) == [[0, 1], [2, 1]]
    with pytest.raises(ValueError, match="only bounds of 0"):
        LinearClassifierCV([pinned({"debt": {1: 0.5}})]).fit(X, y)


def test_of_two_classes_the_second_has_the_weights():
    X, y = frame(classes=["no", "yes"])
    assert where(pinned({"debt": {"yes": 0}}).fit(X, y)) == [[0, 1]]
    with pytest.raises(ValueError, match="one row, that of the class 'yes'"):
        pinned({"debt": {"no": 0}}).fit(X, y)


@pytest.mark.parametrize(
    ("labels", "classes", "bounds", "message"),
    [
        ([1, 2, 3, 4], [0, 1], {0: 0}, "an integer key is a label, not a position"),
        ([1, 2, 3, 4], [0, 1], {"1": 0}, r"key '1'.*names are \[1, 2, 3, 4\]"),
        ([1, 2, 3, 4], [0, 1], pd.Series([0, 1, 2, 3]), "ambiguous.*default index"),
        ([2, 0, 3, 1], [0, 1], pd.Series([0, 1, 2, 3]), "ambiguous.*default index"),
        (NAMES, [0, 1], pd.Series([0, 1, 2, 3], [3, 2, 1, 0]), "holds labels"),
        (None, [0, 1], pd.Series([0, 1, 2, 3], [1, 2, 3, 4]), "holds labels"),
        (NAMES, [0, 1], {True: 0}, "key True, which is not among"),
        ([0, 1, 2, 3], [0, 1], {True: 0}, "key True, which is not among"),
        (NAMES, [1, 2, 3], {"age": pd.Series([0, 1, 2])}, "ambiguous.*default index"),
        (NAMES, [0, 1], pd.DataFrame({"age": [0]}), "ambiguous.*default index"),
        (NAMES, list("abc"), {"age": {0: 0}}, "class 0, which is not among"),
        (NAMES, list("abc"), pd.DataFrame(0, NAMES, list("abc")), "key 'a'"),
        (NAMES, [0, 1], pd.Series([0, 1], ["age", "age"]), "names 'age' twice"),
        ([7, 7, 8, 9], [0, 1], {7: 0}, "2 columns of X have that name|unique"),
    ],
)
def test_a_key_that_is_ambiguous_or_unknown(labels, classes, bounds, message):
    X, y = frame(labels, classes)
    with pytest.raises(ValueError, match=message):
        pinned(bounds).fit(X.values if labels is None else X, y)


def test_rfe_gets_no_advice_to_use_positions():
    with pytest.raises(ValueError, match=r"do not work inside.*RFE") as error:
        RFE(pinned({"debt": 0})).fit(*frame())
    assert "position" not in str(error.value)


def test_the_advice_for_an_infinite_factor_excludes_the_feature():
    X, y = frame()
    with pytest.raises(ValueError, match="both its lower_bounds and its upper_bounds"):
        make("multinomial", penalty_factor={"debt": INF}).fit(X, y)
    without = make("multinomial").fit(rest := X.drop(columns="debt"), y)
    found = pinned({"debt": 0}).fit(X, y).predict_proba(X)
    assert_allclose(found, without.predict_proba(rest), atol=0.01)


@pytest.mark.parametrize("side", ["lower_bounds", "upper_bounds"])
@pytest.mark.parametrize("label", "abc")
def test_the_warning_of_ineffective_bounds_gives_bounds_that_work(side, label):
    X, y = frame(classes=list("abc"))
    with pytest.warns(UserWarning, match="'debt' constrain no prediction") as caught:
        make("multinomial", **{side: {"debt": {label: 0}}}).fit(X, y)
    assert caught[0].filename == __file__
    advice = re.search(r"opposite way: (.*)\.$", str(caught[0].message))[1]
    with warnings.catch_warnings(action="error"):
        model = make("multinomial", **eval(f"dict({advice})")).fit(X, y)
    change = model.predict_proba(X.eval("debt = debt + 1")) - model.predict_proba(X)
    sign = 1 if side == "lower_bounds" else -1
    assert (sign * change[:, "abc".index(label)]).min() > -1e-12


@pytest.mark.parametrize(
    ("loss", "n_classes", "bounds", "warns"),
    [
        ("multinomial", 3, {"lower_bounds": {"debt": 0}}, True),
        ("hinge", 3, {"upper_bounds": 0}, True),
        (
            "crammer_singer",
            3,
            {"lower_bounds": {0: {1: 0}}, "upper_bounds": {0: {1: 0}}},
            True,
        ),
        ("multinomial", 3, {"lower_bounds": -1, "upper_bounds": 1}, False),
        ("multinomial", 2, {"lower_bounds": 0}, False),
        ("ova_logistic", 3, {"lower_bounds": 0}, False),
    ],
)
def test_which_bounds_are_ineffective(loss, n_classes, bounds, warns, recwarn):
    make(loss, **bounds).fit(*frame(classes=range(n_classes)))
    assert sum("constrain no" in str(each.message) for each in recwarn) == warns


@pytest.mark.parametrize("way", ["WeightDecayCV", "blend", "best"])
def test_a_search_warns_once(way):
    with pytest.warns(UserWarning, match="constrain no prediction") as caught:
        WAYS[way](make("multinomial", lower_bounds={"debt": 0}), *frame())
    assert len(caught) == 1


@pytest.mark.filterwarnings("ignore:The best weight decay")
def test_the_example_survives_folds_that_lack_levels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    found = runpy.run_path(str(ROOT / "examples/known_features.py"))
    X, y = found["X"], found["y"]
    is_held_out = X.job.isna() | (X.region == "r3") | X.income.notna()
    splits = [
        (np.flatnonzero(~rows), np.flatnonzero(rows))
        for rows in (X.job == "student", is_held_out)
    ]
    search = clone(found["search"]).set_params(weight_decays=[10, 1], cv=2)
    for model in search, search.estimator:
        scores = cross_val_score(model, X, y, cv=splits, scoring="roc_auc")
        assert scores.min() > 0.6
