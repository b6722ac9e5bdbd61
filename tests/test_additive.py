"""`AdditiveClassifierCV`: its model, constraints, explanations and export."""

import pickle
import warnings

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from loans import RISK_OF_JOB, loans
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import GroupKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from versions import SKLEARN_VERSION

from skspw import AdditiveClassifierCV, AdditiveDisplay, KernelClassifierCV, to_linear
from skspw._tables import bases
from skspw._tables.encoding import Column

(X, y, _), (X_test, y_test, true_odds) = loans(3000), loans(10_000, seed=1)
both = pytest.mark.parametrize("kind", [AdditiveClassifierCV, KernelClassifierCV])


def crossed(X, y):
    """Labels that also depend on two pairs: of two numbers, and with a category."""
    sign = np.sign(X.age - 48) * np.sign(X.debt - 8100) + 2 * (X.region == "r1") * (
        X.owner - 0.4
    )
    return np.where(np.random.default_rng(0).random(len(y)) < 0.6, sign > 0, y)


@pytest.fixture(scope="module")
def model():
    return AdditiveClassifierCV().fit(X, y)


@pytest.fixture(scope="module", params=[2, 3], ids=["two classes", "three classes"])
def with_pairs(request):
    labels = crossed(X, y) + (request.param == 3) * (X.age.to_numpy() % 60 < 25)
    pairs = [("age", "debt"), ("region", "owner"), ("income", "job")]
    return AdditiveClassifierCV(interactions=pairs).fit(X, labels)


def test_it_comes_near_the_true_probabilities(model):
    best = log_loss(y_test, expit(true_odds))
    assert log_loss(y_test, model.predict_proba(X_test)) < 1.03 * best
    importances = dict(zip(model.term_names_, model.term_importances_, strict=True))
    assert importances["region"] < 0.1 < 0.5 < importances["debt"]


def test_the_table_has_the_true_effects(model):
    table = pd.DataFrame(model.term_table())
    jobs = table[table.term == "job"].set_index("value")
    assert jobs["count"].to_dict() == X.job.fillna("missing").value_counts().to_dict()
    assert_allclose(
        jobs.log_odds[list(RISK_OF_JOB)],
        np.array([*RISK_OF_JOB.values()]) - 0.125,
        atol=0.2,
    )
    assert (table.groupby("term")["count"].sum() == len(X)).all()


def test_the_table_is_the_whole_model(model):
    table, total = pd.DataFrame(model.term_table()), model.intercept_[0]
    for name, rows in table.groupby("term"):
        effects = dict(zip(rows.value, rows.log_odds, strict=True))
        missing, x = effects.pop("missing", 0), X_test[name]
        if name in ("job", "region"):
            total += x.map(effects).fillna(missing).to_numpy(float)
        else:
            curve = np.interp(x.astype(float), list(effects), list(effects.values()))
            total += np.where(x.isna(), missing, curve)
    assert_allclose(total, model.decision_function(X_test), atol=1e-9)


@pytest.mark.parametrize("name", ["other", "missing"])
def test_the_table_tells_a_level_from_the_special_row_of_that_name(name):
    table = pd.DataFrame({"job": X.job.replace("student", name)})
    model = AdditiveClassifierCV().fit(table, y)
    rows = pd.DataFrame(model.term_table()).set_index("value").log_odds
    new = pd.DataFrame({"job": [name, "pilot" if name == "other" else None]})
    assert rows.index.is_unique
    assert_allclose(
        model.term_contributions(new)[:, 0], rows[[name, f"({name})"]], atol=1e-9
    )


def test_contributions_are_centred_and_add_up(with_pairs):
    terms, g = with_pairs.term_contributions(X), with_pairs.decision_function(X)
    assert terms.shape == (len(X), 9, *g.shape[1:])
    assert with_pairs.term_names_[6:].tolist() == [
        "age & debt",
        "region & owner",
        "income & job",
    ]
    assert_allclose(terms.mean(0), 0, atol=1e-6)
    assert_allclose(terms.sum(1) + with_pairs.intercept_, g, atol=1e-9)
    sizes = abs(terms).reshape(len(X), 9, -1).mean((0, 2))
    assert_allclose(with_pairs.term_importances_, sizes, atol=1e-6)
    g = np.c_[0 * g, g] if g.ndim == 1 else g
    assert_allclose(with_pairs.predict_proba(X), softmax(g, 1))
    assert (
        len(pd.DataFrame(with_pairs.term_table()).query("term == 'region & owner'"))
        == 12
    )


def test_what_training_never_saw_has_the_average_effect(with_pairs):
    terms = with_pairs.term_contributions(X[:50].assign(region="mars", age=np.nan))
    is_unseen = ["region" in name or "age" in name for name in with_pairs.term_names_]
    assert not terms[:, is_unseen].any()


def test_pairs_are_found():
    model = AdditiveClassifierCV(interactions=2).fit(X, crossed(X, y))
    assert "age & debt" in model.term_names_
    plain, labels = (
        AdditiveClassifierCV().fit(X, crossed(X, y)),
        crossed(X_test, y_test),
    )
    assert model.score(X_test, labels) > plain.score(X_test, labels) + 0.1


@pytest.mark.parametrize("more", [{}, {"interactions": 3}, {"max_features": 3}])
@pytest.mark.parametrize(
    "signs", [{"age": 1, "income": -1, "debt": -1}, [1, -1, -1, 0, 0, 0]]
)
def test_a_constraint_holds_exactly_even_against_the_data(signs, more):
    model = AdditiveClassifierCV(monotonic_cst=signs, **more).fit(X, crossed(X, y))
    assert not any("age &" in name or "& debt" in name for name in model.term_names_)
    for name, sign in ("age", 1), ("income", -1), ("debt", -1):
        values = np.sort(
            np.r_[X_test[name].dropna(), -1e9, 1e9, np.linspace(0, 99, 999)]
        )
        rows = X.loc[[0] * len(values)].assign(**{name: values})
        assert (sign * np.diff(model.decision_function(rows)) >= 0).all()


def test_a_true_constraint_costs_nothing_and_spares_missing_values(model):
    signed = AdditiveClassifierCV(monotonic_cst={"debt": 1, "income": -1}).fit(X, y)
    losses = [log_loss(y_test, m.predict_proba(X_test)) for m in (signed, model)]
    assert losses[0] < 1.005 * losses[1]
    assert signed.term_contributions(X[:1].assign(income=np.nan))[0, 2] > 1


def test_max_features_keeps_the_columns_that_matter():
    noise = np.random.default_rng(0).normal(size=(len(X), 8))
    wide = X.join(pd.DataFrame(noise).add_prefix("noise"))
    model = AdditiveClassifierCV(max_features=4, interactions=2).fit(wide, y)
    used = {
        n
        for name in model.term_names_[model.term_importances_ > 0]
        for n in name.split(" & ")
    }
    assert used == {"age", "debt", "income", "job"}


def test_a_spike_in_a_column_of_mostly_zeros_is_resolved():
    random = np.random.default_rng(0)
    x = random.integers(1, 60, 8000) * (random.random(8000) < 0.3)
    y = random.random(8000) < np.where(x % 10 == 3, 0.95, 0.2)
    model = AdditiveClassifierCV().fit(x[:, None], y)
    assert model.predict([[12], [13], [14]]).tolist() == [False, True, False]


@both
def test_what_uses_y_does_not_leak_into_the_folds(kind):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1120, 60)), np.arange(1120) % 2
    more = (
        {"interactions": 10, "max_features": 9} if kind is AdditiveClassifierCV else {}
    )
    model = kind(**more).fit(X[:120], y[:120])
    assert log_loss(y[120:], model.predict_proba(X[120:])) < 0.74


def test_the_sparse_basis_has_the_prior_of_the_ramps():
    x = np.random.default_rng(0).lognormal(size=500).round(1)
    column = Column.of_numbers(0, x, np.ones(500), 23)
    column = column.counted(
        np.interp(x, column.knots, range(column.n_points)), np.ones(500)
    )
    ramps, hats = (
        bases.centred(column, b)
        for b in (bases.ramps(column), bases.multiscale(column, 9))
    )
    assert_allclose(hats @ hats.T, ramps @ ramps.T, atol=1e-12)
    assert np.count_nonzero(bases.multiscale(column, 9), axis=1).max() <= 6


@both
@pytest.mark.parametrize("way", ["class_weight", "sample_weight"])
def test_weights_move_the_probabilities(kind, way):
    random = np.random.default_rng(0)
    X = random.normal(size=(900, 2))
    y = X.sum(1) - 2 > random.logistic(size=900)
    weights = {False: 1, True: 6}
    if way == "class_weight":
        model = kind(class_weight=weights).fit(X, y)
    else:
        model = kind().fit(X, y, 1 + 5 * y)
    peer = LogisticRegression(class_weight=weights).fit(X, y)
    assert abs(model.predict_proba(X) - peer.predict_proba(X)).mean() < 0.04


@both
def test_a_late_class_is_learnt(kind):
    labels = np.where((X.index > 450) & (X.age > 55), 2, y)[:600]
    late = X[:600].assign(new=1.0 * (labels == 2))
    model = kind(cv=TimeSeriesSplit(3)).fit(late, labels)
    assert recall_score(labels, model.predict(late), average=None)[2] > 0.8


@both
def test_splitters_scorers_jobs_and_the_bar(kind, capsys):
    def scoring(model, X, y):
        assert X.columns[3] == "job"
        return -log_loss(y, model.predict_proba(X))

    rows, groups = slice(400), np.arange(400) % 7
    named = kind(cv=GroupKFold(3), scoring="neg_log_loss", verbose=1)
    with config_context(enable_metadata_routing=True):
        named.fit(X[rows], y[rows], groups=groups)
    assert f"{kind.__name__}: 100%" in capsys.readouterr().err
    own = kind(cv=GroupKFold(3), scoring=scoring, n_jobs=2).fit(
        X[rows], y[rows], groups=groups
    )
    assert_allclose(
        *(m.cv_results_["mean_test_score"] for m in (named, own)), atol=1e-3
    )
    assert named.n_splits_ == 3


@pytest.mark.skipif(SKLEARN_VERSION < (1, 9), reason="needs callbacks")
@both
def test_a_callback_sees_each_model_and_can_stop(kind):
    from test_callbacks import Recorder

    recorder = Recorder("model", patience=2)
    model = kind().set_callbacks(recorder).fit(X[:300], y[:300])
    assert len(model.cv_results_["params"]) == len(recorder.models) == 2
    assert_allclose(*(m.predict_proba(X) for m in (model, recorder.models[-1])))
    assert recorder.events[-4:] == ["<refit", "refit>", "fit>", "teardown"]


@both
def test_folds_that_say_nothing_give_a_plain_model(kind):
    with pytest.warns(UserWarning, match="Nothing could be tuned"):
        model = kind().fit([[0.0], [1.0]], ["a", "b"])
    assert model.predict([[0], [1]]).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("monotonic_cst", {"dept": 1}, "Did you mean"),
        ("monotonic_cst", {"debt": 2}, "-1, 0 or 1"),
        ("monotonic_cst", [1, 0], "each of the 6"),
        ("monotonic_cst", {"job": 1}, "'job', which holds categories"),
        ("interactions", [("age", "age")], "different columns"),
        ("interactions", ["age", "debt"], "list of pairs"),
        ("interactions", [("age", "debt")], "'debt', which monotonic_cst"),
        ("interactions", iter([("age", "job")]), "list of pairs"),
        ("interactions", -1, "integer >= 0"),
        ("max_features", 0, "integer >= 1"),
        ("n_knots", 1, "integer >= 2"),
    ],
)
def test_bad_parameters(name, value, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        AdditiveClassifierCV(**{"monotonic_cst": {"debt": 1}, name: value}).fit(X, y)


def test_a_constraint_needs_two_classes():
    with pytest.raises(ValueError, match="needs two classes; got 3"):
        AdditiveClassifierCV(monotonic_cst={"debt": 1}).fit(X, X.age % 3)


def awkward(X):
    """Rows with new levels, far numbers and gaps that training never had."""
    X = X[:400].astype({"age": float})
    X.loc[:20, ["region", "debt"]] = "mars", 1e12
    X.loc[15:40, ["age", "region"]] = np.nan
    return X


@pytest.mark.parametrize("form", ["object", "category", "nullable", "None"])
def test_the_export_takes_the_raw_frame(with_pairs, form):
    from test_raw_tables import FORMS

    export, rows = to_linear(make_pipeline(with_pairs)), FORMS[form](awkward(X_test))
    assert b"skspw" not in pickle.dumps(export)
    assert_allclose(
        export.predict_proba(rows), with_pairs.predict_proba(rows), atol=1e-6
    )
    assert_array_equal(export.predict(rows[:1]), with_pairs.predict(rows[:1]))


@pytest.mark.parametrize("form", [pl.from_pandas, pd.DataFrame.to_numpy, lambda X: X])
def test_the_export_of_other_tables(form):
    def table(X):
        more = {"id": X.index.map("id{}".format), "empty": np.nan, "one": 1}
        return form(X.assign(code=(X.debt % 4).round(), **more))

    model = AdditiveClassifierCV(
        interactions=[(0, 1), (3, 6)], categorical_features=[6]
    )
    model.fit(table(X), crossed(X, y))
    rows = table(awkward(X_test))
    assert_allclose(
        model.to_linear_().predict_proba(rows), model.predict_proba(rows), atol=1e-6
    )


@pytest.mark.parametrize(
    "form",
    [
        lambda X: X.assign(age=pd.cut(X.age, [0, 30, 50, 99])),
        lambda X: X.assign(job=X.job.fillna("")),
        lambda X: X.assign(job=X.job.map({"student": "3+", "retired": 2}).fillna(1)),
        lambda X: X.astype(object).where(X.notna(), None).to_numpy(),
        lambda X: X.convert_dtypes().set_axis(range(1, 7), axis=1),
        lambda X: X.assign(
            job=X.job.where(X.job == "student", X.index.map("j{}".format))
        ),
    ],
    ids=["intervals", "blanks", "mixed", "None", "numbered", "pooled"],
)
def test_the_export_of_odd_categories(form):
    table = form(X[:600])
    model = AdditiveClassifierCV(categorical_features=np.arange(6) == 3).fit(
        table, y[:600]
    )
    with config_context(transform_output="pandas"):
        export = model.to_linear_()
    assert_allclose(export.predict_proba(table), model.predict_proba(table), atol=1e-6)


def test_terms_are_named_by_the_labels_of_the_columns():
    numbered = X[:200].set_axis(range(1, 7), axis=1)
    assert AdditiveClassifierCV().fit(numbered, y[:200]).term_names_.tolist() == [
        *"123456"
    ]


def test_a_rare_class_is_tested_on_every_fold():
    rare = np.arange(10_000) % 400 == 0
    assert AdditiveClassifierCV().fit(X_test, y_test).n_splits_ == 1
    assert AdditiveClassifierCV().fit(X_test, rare).n_splits_ == 5


def test_the_display_shows_names_as_they_are():
    matplotlib.use("agg")
    bands = np.where(X.owner, "$10 - $20", "telecommunications_sector")
    table = pd.DataFrame({"a_$": bands, "b_$": X.debt})
    model = AdditiveClassifierCV(interactions=[(0, 1)]).fit(table, y)
    display = AdditiveDisplay.from_estimator(model, terms=[0, 2])
    display.figure_.canvas.draw()
    names = {text.get_text() for text in display.axes_[0].get_xticklabels()}
    assert names == {r"\$10 - \$20", "telecommunication…"}
    matplotlib.pyplot.close("all")


@pytest.mark.parametrize("n_knots", [4, 6, "auto"])
def test_the_display_cuts_off_only_a_few_rows_of_a_long_tail(n_knots):
    matplotlib.use("agg")
    skewed = pd.DataFrame({"debt": np.exp(X.debt / 5000)})
    model = AdditiveClassifierCV(n_knots=n_knots).fit(skewed, y)
    [panel] = AdditiveDisplay.from_estimator(model).axes_
    x, odds = panel.lines[0].get_data()
    assert skewed.debt.between(x[0], x[-1]).mean() >= 0.99
    assert (x[-1] < skewed.debt.max()) == ("whole range" in panel.get_xlabel())
    expected = model.term_contributions(pd.DataFrame({"debt": x}))
    assert_allclose(odds, expected[:, 0], atol=1e-9)
    matplotlib.pyplot.close("all")


@pytest.mark.parametrize("n_knots", [6, "auto"])
def test_one_outlier_does_not_squeeze_a_curve(n_knots):
    matplotlib.use("agg")
    ages = pd.DataFrame({"age": [999, *X.age[1:]]})
    model = AdditiveClassifierCV(n_knots=n_knots).fit(ages, y)
    [panel] = AdditiveDisplay.from_estimator(model).axes_
    assert X.age.max() <= panel.get_xlim()[1] < 999 / 2
    assert panel.get_xlabel().endswith("999")
    matplotlib.pyplot.close("all")


def test_a_constraint_for_the_wrong_class_warns():
    labels = np.where(y, "bad", "good")
    with pytest.warns(UserWarning, match=r"\['debt'\] flat.*which is 'good'") as seen:
        AdditiveClassifierCV(monotonic_cst={"debt": 1, "age": 0}).fit(X, labels)
    assert seen[0].filename == __file__
    noise = np.random.default_rng(0).normal(size=len(X))
    with warnings.catch_warnings(action="error"):
        model = AdditiveClassifierCV(monotonic_cst={"debt": -1, "noise": 1})
        model.fit(X.assign(noise=noise), labels)


def test_blank_labels_are_named():
    with pytest.raises(ValueError, match="y has missing labels"):
        AdditiveClassifierCV().fit(X[:3], pd.Series(["yes", np.nan, "no"]))


def test_the_display_draws_the_terms(with_pairs):
    matplotlib.use("agg")
    names = ["age", "job", "age & debt"]
    curve, bars, surface = AdditiveDisplay.from_estimator(
        with_pairs, X_test, terms=names
    ).axes_
    ages, odds = curve.lines[0].get_data()
    expected = with_pairs.term_contributions(X.loc[[0] * len(ages)].assign(age=ages))[
        :, 0
    ]
    assert_allclose(odds, expected.reshape(len(ages), -1)[:, 0], atol=1e-9)
    assert {t.get_text() for t in bars.get_xticklabels()} == {*RISK_OF_JOB, "missing"}
    assert (surface.get_ylabel(), surface.get_xlabel()) == ("age", "debt")
    first = AdditiveDisplay.from_estimator(with_pairs).axes_[0].get_title()
    assert first == with_pairs.term_names_[with_pairs.term_importances_.argmax()]
    with pytest.raises(ValueError, match="terms must be"):
        AdditiveDisplay.from_estimator(with_pairs, terms=["size"])
    matplotlib.pyplot.close("all")
