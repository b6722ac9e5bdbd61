"""Every estimator for raw tables reads them alike, in whatever form they come."""

import datetime
import io
import pickle
import warnings
from decimal import Decimal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from loans import loans
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skspw import (
    AdditiveClassifierCV,
    AdditiveFeatures,
    KernelClassifierCV,
    KernelFeatures,
    OvASharedPiecewiseClassifier,
    to_linear,
)

X, y, _ = loans(300)
KINDS = AdditiveFeatures, KernelFeatures, AdditiveClassifierCV, KernelClassifierCV
every_kind = pytest.mark.parametrize("kind", KINDS)
transformers = pytest.mark.parametrize("kind", KINDS[:2])

FORMS = {
    "object": lambda X: X.astype(object),
    "None": lambda X: X.astype(object).where(X.notna(), None),
    "category": lambda X: X.astype({"job": "category", "region": "category"}),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "floats": lambda X: X.astype({"age": float, "owner": float}),
    "decimal": lambda X: X.assign(age=X.age.map(Decimal)),
    "polars": pl.from_pandas,
    "enum": lambda X: pl.from_pandas(X).cast(
        {"region": pl.Enum([f"r{i}" for i in range(9)]), "job": pl.Categorical}
    ),
    "table": pa.Table.from_pandas,
    "dictionary": lambda X: pa.Table.from_pandas(X.astype({"job": "category"})),
    "csv": lambda X: pd.read_csv(io.StringIO(X.to_csv(index=False)), engine="pyarrow"),
    "array": lambda X: X.to_numpy(),
    "list": lambda X: X.to_numpy().tolist(),
}


def output(model, X):
    return (
        getattr(model, "transform", None)(X)
        if hasattr(model, "transform")
        else model.predict_proba(X)
    )


@pytest.fixture(scope="module", params=KINDS)
def fitted(request):
    return request.param().fit(X, y)


@pytest.mark.filterwarnings(
    "ignore:X does not have valid", "ignore:X has feature names"
)
@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_same_model(fitted, form):
    other, expected = FORMS[form](X), output(fitted, X)
    assert_allclose(output(fitted, other), expected, atol=1e-9)
    assert_allclose(output(type(fitted)().fit(other, y), X), expected, atol=1e-9)


def test_one_row_at_a_time_gives_the_same(fitted):
    rows = [X.job.isna().argmax(), X.income.isna().argmax(), 0]
    alone = [output(fitted, pd.DataFrame([X.loc[row].to_dict()])) for row in rows]
    assert_allclose(np.vstack(alone), output(fitted, X.loc[rows]), atol=1e-9)


def test_a_number_beyond_the_range_counts_as_the_end(fitted):
    far, ends = (
        X[:2].assign(debt=v)
        for v in ([-1e30, 1e30], X.debt.agg(["min", "max"]).to_numpy())
    )
    assert_allclose(output(fitted, far), output(fitted, ends))


def test_a_pickle_gives_the_same(fitted):
    assert_array_equal(output(pickle.loads(pickle.dumps(fitted)), X), output(fitted, X))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (X.debt.map("{:.1f}".format).str.replace(".", ","), r"as text.*'\d+,\d'"),
        (X.age.astype(str).where(X.index != 7, "?"), r"as text.*'\?'"),
        (X.age.astype(object).where(X.index != 7, "n.a."), r"as text.*'n.a.'"),
        (X.debt.map("${:,.0f}".format), r"as text.*'\$"),
        (X.age.map("{}%".format), "as text.*%'"),
        (pd.date_range("2020", periods=300), "dates"),
        (pd.date_range("2020", periods=300, tz="UTC"), "dates"),
        (pd.date_range("2020", periods=300).strftime("%d/%m/%Y"), "dates, such as"),
        (pd.date_range("2020", periods=300).strftime("%b %d, %Y"), "dates, such as"),
        (["?", "-", *"01" * 149], "as text"),
        ([datetime.date(2020, 1, 1)] * 300, "Convert dates"),
        (pd.to_timedelta(X.age, "D"), "durations"),
        ([[1, 2]] * 300, "list"),
        (X.debt.where(X.index != 7, np.inf), "infinity"),
    ],
)
@every_kind
@pytest.mark.sampled(3)
def test_an_ambiguous_column_is_named(kind, values, message):
    with pytest.raises(ValueError, match=f"column 'odd' .*{message}"):
        kind().fit(X.assign(odd=values), y)


@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_file_that_was_read_with_the_wrong_separator_is_refused(separator):
    joined = pd.read_csv(io.StringIO(X.to_csv(sep=separator, index=False)))
    with pytest.raises(ValueError, match=r"column 'age.*Pass that separator"):
        AdditiveClassifierCV().fit(joined, y)


def test_bad_input_loses_nothing(fitted):
    expected = output(fitted, X)
    with pytest.raises(ValueError, match=r"column 'debt' held numbers.*'1,5'"):
        output(fitted, X.assign(debt="1,5"))
    with pytest.raises(ValueError, match="column 'debt' contains infinity"):
        output(fitted, X.assign(debt=np.inf))
    with pytest.raises(ValueError, match="same order"):
        output(fitted, X[X.columns[::-1]])
    with pytest.raises(ValueError, match=r"sparse.*LinearClassifierCV"):
        fitted.fit(sparse.eye_array(300), y)
    with pytest.raises(ValueError, match="weight of zero"):
        fitted.fit(X[["age"]], y, np.zeros(300))
    assert_array_equal(output(fitted, X), expected)


@pytest.mark.parametrize("named", [["code"], [0], [True, False], np.array([0])])
def test_numbers_can_be_named_as_categories(named):
    codes = pd.DataFrame({"code": np.arange(300) % 3 * 10, "age": X.age})
    model = AdditiveFeatures(2, categorical_features=named).fit(codes)
    names = ["code_0", "code_10", "code_20", "age_18_to_79"]
    assert model.get_feature_names_out().tolist() == names
    for other in codes.astype(float), codes.astype({"code": str}):
        assert_array_equal(model.transform(other), model.transform(codes))
    assert not model.transform(codes.assign(code=15))[:, :3].any()


@pytest.mark.parametrize("named", ["job", ["jobs"], [9], [True]])
def test_bad_categorical_features(named):
    with pytest.raises(ValueError, match="categorical_features"):
        AdditiveFeatures(categorical_features=named).fit(X)


def test_levels_that_differ_in_case_or_spaces_are_named():
    sloppy = X.assign(job=X.job.where(X.index % 9 != 0, "Student "))
    with pytest.warns(UserWarning, match=r"'job'.*'Student '.*different levels"):
        AdditiveFeatures().fit(sloppy)
    model = AdditiveFeatures().fit(X)
    with pytest.warns(UserWarning, match=r"'job'.*\['student', 'Student '\]"):
        found = model.transform(X[:1].assign(job="Student "))
    assert_array_equal(found, model.transform(X[:1].assign(job="student")))


@every_kind
def test_ids_and_empty_columns_change_nothing(kind):
    more = X.assign(id=[f"id{i}" for i in range(300)], empty=np.nan, same="a", one=1)
    with warnings.catch_warnings(action="error"):
        found = output(kind().fit(more, y), more)
    expected = output(kind().fit(X, y), X)
    assert_allclose(found[:, : expected.shape[1]], expected, atol=1e-6)


@pytest.mark.parametrize("common", ["amazon", None])
@every_kind
def test_pooled_levels_keep_their_difference_from_the_rest(kind, common):
    is_common = np.arange(800) % 2 == 0
    shops = pd.DataFrame({"shop": [common] * 800})
    shops.loc[~is_common, "shop"] = [f"shop {i}" for i in range(400)]
    labels = is_common != (np.arange(800) % 11 == 0)
    model = kind() if kind in KINDS[2:] else make_pipeline(kind(), LogisticRegression())
    model.fit(shops[:400], labels[:400])
    assert_array_equal(model.predict(shops), is_common)


def test_codes_that_only_look_equal_as_numbers_stay_apart():
    codes = pd.DataFrame({"code": ["1.1", "007", "2"] * 5})
    model = AdditiveFeatures(categorical_features=["code"]).fit(codes)
    assert not model.transform(pd.DataFrame({"code": ["1.10", "7"]})).any()


def test_a_text_column_that_was_empty_in_training_is_ignored():
    model = AdditiveFeatures().fit(X.assign(note=None))
    assert_array_equal(*(model.transform(X.assign(note=v)) for v in ("good", None)))


def test_a_frame_as_output_does_not_gather_dask():
    model = AdditiveFeatures().fit(X).set_output(transform="pandas")
    with pytest.raises(ValueError, match="would gather"):
        model.transform(dd.from_pandas(X, 3))


def test_a_weight_counts_as_repeats_in_the_features():
    counts = np.random.default_rng(0).integers(4, size=300)
    weighted = AdditiveFeatures().fit(X, y, counts)
    repeated = AdditiveFeatures().fit(X.loc[X.index.repeat(counts)])
    assert_allclose(weighted.transform(X), repeated.transform(X), atol=1e-9)


def test_additive_features_are_centred_ramps_with_names():
    model = AdditiveFeatures(5).set_output(transform="pandas").fit(X)
    features = model.transform(X)
    assert_allclose(features.mean(), 0, atol=1e-9)
    assert {"income_missing", "job_missing", "job_student", "owner_0_to_1"} < {
        *features
    }
    for name in features.filter(regex="^age_"):
        _, low, _, high = name.split("_")
        ramp = X.age.clip(float(low), float(high))
        assert np.corrcoef(ramp, features[name])[0, 1] == pytest.approx(1)
    assert X.columns[model.source_columns_].tolist() == [
        n.split("_")[0] for n in features
    ]
    assert features.filter(regex="^debt_").var().sum() == pytest.approx(1, abs=0.3)


@transformers
def test_the_shared_loss_is_tuned_behind_them(kind):
    (X, y, _), (X_test, y_test, odds) = loans(900), loans(4000, seed=1)
    pipeline = make_pipeline(kind(), OvASharedPiecewiseClassifier())
    grid = {"ovasharedpiecewiseclassifier__weight_decay": [0.03, 0.3, 3]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, y)
    assert search.score(X_test, y_test) > np.mean((odds > 0) == y_test) - 0.04
    assert_array_equal(to_linear(search).predict(X_test), search.predict(X_test))


@pytest.mark.parametrize("home", ["frame", "array"])
@transformers
def test_dask_is_mapped_lazily(kind, home):
    table = X if home == "frame" else X[["age", "debt", "income"]].to_numpy()
    lazy = (
        dd.from_pandas(table, 3) if home == "frame" else da.from_array(table, (70, 2))
    )
    with dask.config.set(scheduler="synchronous"):
        model = make_pipeline(kind(), OvASharedPiecewiseClassifier()).fit(
            lazy, da.from_array(y, 50)
        )
        with dask.config.set(scheduler=lambda *args, **kwargs: pytest.fail("computed")):
            features = model[0].transform(lazy)
        assert isinstance(features, da.Array)
        assert_allclose(
            features.compute(), kind().fit(table, y).transform(table), atol=1e-9
        )
        assert model.score(lazy, y) > 0.7


def test_only_a_sample_of_a_large_dask_array_is_gathered(monkeypatch):
    monkeypatch.setattr("skspw._tables.transformers._MAX_SAMPLED_ROWS", 100)
    lazy = da.arange(3000.0, chunks=500)[:, None]
    assert KernelFeatures().fit(lazy).n_components_ == 100


@pytest.mark.parametrize("kind", KINDS[2:])
def test_the_searches_do_not_gather_dask(kind):
    with pytest.raises(ValueError, match=r"X.compute\(\).*AdditiveFeatures"):
        kind().fit(dd.from_pandas(X, 3), y)
