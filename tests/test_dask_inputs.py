"""What works in memory works on Dask's collections, with the same result.

These run on the synchronous scheduler. `test_dask.py` has the worker processes.
"""

import warnings
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sparse as pydata
from models import blobs, make
from numpy.testing import assert_allclose, assert_array_equal
from reference import objective
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import f1_score
from sklearn.model_selection import GroupKFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skspw import LinearClassifierCV, WeightDecayCV

X, CODES = blobs(90, 3, spread=1)
WORDS = np.array(["a", "bb", "ccc"])[CODES]
WEIGHTS = np.arange(90) % 4
FRAME = pd.DataFrame(X, columns=["u", "v", "w"])
CHUNKS = ((0, 50, 0, 40), (3,))
MODEL = make("multinomial", tol=1e-6)
SEARCHES = [
    WeightDecayCV(MODEL, [1], cv=2),
    LinearClassifierCV([MODEL], [1], cv=2),
]
every_search = pytest.mark.parametrize("search", SEARCHES, ids=["decay", "loss"])
every_estimator = pytest.mark.parametrize(
    "estimator", [MODEL, *SEARCHES], ids=["plain", "decay", "loss"]
)


@pytest.fixture(autouse=True)
def _synchronous():
    with dask.config.set(scheduler="synchronous"):
        yield


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def partitioned(table, cuts=(0, 0, 50, 50, 90)):
    """With empty partitions, whose lengths Dask does not know."""
    parts = [table.iloc[a:b] for a, b in pairwise(cuts)]
    return dd.from_map(lambda i: parts[i], range(len(parts)), meta=table.iloc[:0])


def unsized(array, chunks):
    array = da.from_array(array, chunks)
    return array[da.ones(len(array), chunks=array.chunks[:1], dtype=bool)]


def lazy_series(series):
    return partitioned(series, (0, 20, 20, 21, 90))


def lazy_values(series):
    with warnings.catch_warnings(action="ignore"):  # That they become objects.
        return lazy_series(series).to_dask_array()


def assert_same_model(estimator, lazy, local):
    """Both are (X, y, sample_weight)."""
    expected, model = clone(estimator).fit(*local), clone(estimator).fit(*lazy)
    assert_allclose(model.coef_, expected.coef_, atol=5e-3)
    assert list(map(repr, model.classes_.tolist())) == list(
        map(repr, expected.classes_.tolist())
    )
    assert_array_equal(model.predict(lazy[0]).compute(), model.predict(local[0]))
    assert model.score(*lazy) == pytest.approx(model.score(*local))
    return model


SERIES = {
    "str": pd.Series(WORDS, dtype="string[python]"),
    "arrow str": pd.Series(WORDS, dtype="string[pyarrow]"),
    "category": pd.Series(pd.Categorical(WORDS, ["unused", "ccc", "bb", "a"])),
    "int category": pd.Series(10 * CODES, dtype="category"),
    "Int64": pd.Series(CODES, dtype="Int64"),
    "arrow int": pd.Series(CODES, dtype="int64[pyarrow]"),
    "boolean": pd.Series(CODES > 0, dtype="boolean"),
}


@pytest.mark.parametrize("home", [pd.Series, lazy_series, slow(lazy_values)])
@pytest.mark.parametrize("y", SERIES.values(), ids=list(SERIES))
def test_pandas_labels(y, home):
    assert_same_model(MODEL, (da.from_array(X, CHUNKS), home(y)), (X, y))


@pytest.mark.parametrize(
    "y",
    [
        WORDS.tolist(),
        WORDS.astype(object),
        pl.Series(WORDS).cast(pl.Categorical),
        da.from_array(WORDS.astype(object), 40),
        unsized(WORDS, 40),
    ],
    ids=["list", "objects", "polars", "lazy objects", "unknown chunks"],
)
def test_other_labels(y):
    assert_same_model(MODEL, (partitioned(FRAME), y), (FRAME, WORDS))


@pytest.mark.parametrize(
    "y",
    [CODES[:, None], unsized(CODES[:, None], 40), lazy_series(pd.DataFrame(CODES))],
    ids=["array", "lazy array", "lazy frame"],
)
def test_a_column_of_labels(y):
    with pytest.warns(DataConversionWarning, match="column-vector"):
        assert_same_model(MODEL, (da.from_array(X, CHUNKS), y), (X, CODES))


@pytest.mark.parametrize(
    "weights",
    [
        WEIGHTS.tolist(),
        pl.Series(WEIGHTS),
        lazy_series(pd.Series(WEIGHTS, dtype="Int64")),
        lazy_values(pd.Series(WEIGHTS, dtype="Float64")),
    ],
    ids=["list", "polars", "lazy Int64", "lazy objects"],
)
def test_weights(weights):
    model = make("multinomial", tol=1e-7, class_weight="balanced")
    assert_same_model(model, (unsized(X, 45), CODES, weights), (X, CODES, WEIGHTS))


def test_a_block_without_weight():
    weights = np.arange(90) >= 50
    lazy = da.from_array(X, CHUNKS), CODES, weights
    assert_same_model(MODEL, lazy, (X, CODES, weights))


@every_estimator
def test_a_frame_keeps_its_names_and_is_lazy(estimator):
    y, weights = SERIES["Int64"], pd.Series(WEIGHTS)
    frame = partitioned(FRAME)
    lazy = frame, lazy_values(y), lazy_series(weights)
    model = assert_same_model(estimator, lazy, (FRAME, y, weights))
    assert model.feature_names_in_.tolist() == ["u", "v", "w"]
    for method in (model.predict, model.decision_function, model.predict_proba):
        with dask.config.set(scheduler=lambda *a, **k: pytest.fail("It computed.")):
            result = method(frame)
        assert_allclose(result.compute(), method(FRAME))
        assert result.dtype == method(FRAME).dtype
    assert_array_equal(
        frame.assign(y=model.predict(frame)).y.compute(), model.predict(FRAME)
    )
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["w", "v", "u"]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(da.from_array(X))


def test_a_frame_of_unverified_delayed_parts():
    parts = [dask.delayed(part.copy)() for part in (FRAME[:50], FRAME[50:])]
    frame = dd.from_delayed(parts, FRAME[:0], verify_meta=False)[["w", "u"]]
    assert_same_model(MODEL, (frame, CODES), (FRAME[["w", "u"]], CODES))


@pytest.mark.parametrize(
    ("dtypes", "precision"),
    [
        (["float32", "int8", "bool"], np.float32),
        (["Float64", "Int64", "boolean"], np.float64),
        (["float64[pyarrow]", "category", "uint8"], np.float64),
    ],
)
def test_columns_of_mixed_types(dtypes, precision):
    frame = FRAME.assign(v=FRAME.v.round(), w=FRAME.w > 0)
    frame = frame.astype(dict(zip("uvw", dtypes, strict=True)))
    model = assert_same_model(MODEL, (partitioned(frame), CODES), (frame, CODES))
    assert model.coef_.dtype == precision


@pytest.mark.parametrize(
    ("dtype", "convert"),
    [
        (np.float16, np.asarray),
        (np.int8, np.asarray),
        (bool, np.asarray),
        (object, np.asarray),
        slow(np.float16, pydata.COO),
        (bool, pydata.COO),
        slow(np.float64, lambda X: pydata.GCXS.from_scipy_sparse(sparse.csc_array(X))),
        (np.float32, sparse.csc_array),
        (np.int64, sparse.coo_matrix),
    ],
)
def test_kinds_of_chunks(dtype, convert):
    values = (3 * X * (X > 0)).astype(dtype)
    blocks = da.from_array(values, CHUNKS).map_blocks(convert, dtype=dtype)
    expected = clone(MODEL).fit(values.astype(float), CODES)
    model = clone(MODEL).fit(blocks, CODES)
    assert objective(model, values, CODES) == pytest.approx(expected.objective_, 1e-4)
    scores = model.decision_function(blocks)
    assert scores.compute().dtype == scores.dtype
    assert_allclose(scores, model.decision_function(values.astype(float)), atol=1e-4)


@every_search
@pytest.mark.parametrize(
    "scoring",
    [
        "roc_auc_ovr",
        lambda model, X, y: f1_score(y, model.predict(X), average="macro"),
    ],
    ids=["metric", "callable"],
)
@pytest.mark.parametrize(
    ("lazy", "local"),
    [
        (partitioned(FRAME), FRAME),
        slow(unsized(X, (50, 2)), X),
        slow(da.from_array(X, CHUNKS).map_blocks(sparse.coo_array), X),
    ],
    ids=["frame", "unknown chunks", "sparse"],
)
def test_scorers(search, scoring, lazy, local):
    search = clone(search).set_params(scoring=scoring)
    search.set_params(cv=ShuffleSplit(2, test_size=0.4, random_state=0))
    y = SERIES["category"]
    model = assert_same_model(search, (lazy, lazy_series(y)), (local, y))
    assert model.best_score_ == pytest.approx(search.fit(local, y).best_score_, 1e-3)


def test_a_pipeline_gets_frames_and_groups_may_be_lazy():
    step = FunctionTransformer(lambda frame: frame[["w", "u"]] * 2)
    search = WeightDecayCV(make_pipeline(step, MODEL), [1], cv=GroupKFold(2))
    expected = clone(search).fit(FRAME, WORDS, groups=WEIGHTS)
    with warnings.catch_warnings(action="error"):
        search.fit(partitioned(FRAME), WORDS, groups=lazy_series(pd.Series(WEIGHTS)))
    assert search.best_score_ == pytest.approx(expected.best_score_)
    assert search.score(partitioned(FRAME), WORDS) == expected.score(FRAME, WORDS)


@pytest.mark.filterwarnings("ignore:The `numpy.may_share_memory`")
def test_a_step_that_gathers_X_is_named():
    search = WeightDecayCV(make_pipeline(StandardScaler(), MODEL), [1], cv=2)
    with pytest.warns(UserWarning, match="pipeline has gathered"):
        search.fit(da.from_array(X, CHUNKS), CODES)
    assert search.best_score_ == pytest.approx(clone(search).fit(X, CODES).best_score_)


@every_estimator
def test_columns_of_one_table_stay_aligned(estimator):
    """Each load has another order, as after a shuffle or a query."""
    table, loads = FRAME.assign(y=CODES, weight=WEIGHTS), []

    def load(part):
        loads.append(part)
        return table.iloc[part::2].sample(frac=1, random_state=len(loads))

    rows = dd.from_map(load, range(2), meta=table.iloc[:0])
    lazy, local = [(t[["u", "v", "w"]], t.y, t.weight) for t in (rows, table)]
    model = clone(estimator).fit(*lazy)
    assert sorted(loads) == [0, 1]
    found = getattr(model, "best_estimator_", model).coef_
    assert_allclose(found, clone(MODEL).fit(*local).coef_, atol=5e-3)
    assert model.score(*lazy) == pytest.approx(model.score(*local))


@pytest.mark.parametrize("lazy", [partitioned(FRAME), da.from_array(X, CHUNKS)])
def test_solvers_that_need_X_in_memory(lazy):
    message = "Dask array or DataFrame needs fit with .*solver='lbfgs'"
    with pytest.raises(ValueError, match=message):
        make("hinge", solver="adamw").partial_fit(lazy, CODES, classes=range(3))
    with pytest.raises(ValueError, match=message):
        LinearClassifierCV([MODEL, make("hinge", solver="dual")]).fit(lazy, CODES)


@pytest.mark.parametrize(
    ("lazy", "y", "message"),
    [
        (da.from_array(X, 45).map_blocks(lambda X: X[:, :2]), CODES, "claims 3 col"),
        (
            dd.from_map(
                lambda _: FRAME[["w", "v", "u"]],
                [0],
                meta=FRAME.iloc[:0],
                enforce_metadata=False,
            ),
            CODES,
            "claims the columns",
        ),
        (partitioned(FRAME.assign(w=WORDS)), CODES, "could not convert string"),
        (partitioned(FRAME.astype("Float64").shift()), CODES, "NaN"),
        (partitioned(FRAME).u, CODES, "must be 2D"),
        (partitioned(FRAME, (0, 0)), [], "no rows"),
        (partitioned(FRAME), None, "y is None"),
        (partitioned(FRAME), lazy_series(SERIES["Int64"].shift()), "NaN"),
        (partitioned(FRAME), lazy_series(SERIES["str"].shift()), "missing labels"),
        (partitioned(FRAME), lazy_series(FRAME.u), "Unknown label type"),
        (partitioned(FRAME), partitioned(FRAME), "1d array"),
        (partitioned(FRAME), unsized(CODES[1:], 40), r"y must have shape \(90,\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input(lazy, y, message):
    with pytest.raises(ValueError, match=message):
        clone(MODEL).fit(lazy, y)
