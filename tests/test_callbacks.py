"""scikit-learn's callbacks, on the classifiers and the searches."""

import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
import reference
from joblib import parallel_config
from models import blobs, documents, make, spread_out
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from versions import (
    SKLEARN_VERSION,
    needs_sklearn_1_10,
    scoring_monitor,
    training_scores,
)

from skspw import LinearClassifierCV, WeightDecayCV

callback = pytest.importorskip("sklearn.callback")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X, y = blobs(spread=1)
TEXT, TOPICS = documents()
TEXT = spread_out(TEXT, 5000)[0]
DECAYS = [300, 30, 3, 0.3, 0.03]


class Recorder(callback.FitCallback):
    """Keeps the events and the models, and stops after `patience` tasks of a name."""

    def __init__(self, name=None, patience=None):
        self.name, self.patience = name, patience
        self.events, self.models = [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"<{context.task_name}")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(f"{context.task_name}>")
        if self.name == context.task_name:
            self.models.append(fitted_estimator)
            return len(self.models) == self.patience


class DataRecorder(callback.FitCallback):
    """Keeps the data of each whole fit, as scikit-learn 1.9 passes them."""

    def __init__(self):
        self.data = []

    def on_fit_task_end(self, estimator, context, *, X=None, y=None, metadata=None):
        if context.task_name == "fit":
            self.data.append((X, y, metadata))


class RoutedDataRecorder(DataRecorder):
    """The same from 1.10 on, where a hook names the metadata that it takes."""

    __metadata_request__on_fit_task_end = {"sample_weight": True}

    def _accept_sample_weight(self, hook_name):
        return hook_name == "on_fit_task_end"

    def on_fit_task_end(
        self, estimator, context, *, X=None, y=None, sample_weight=None
    ):
        metadata = {"sample_weight": sample_weight}
        super().on_fit_task_end(estimator, context, X=X, y=y, metadata=metadata)


class BlindStop(Recorder):
    """It asks for no model."""

    def on_fit_task_end(self, estimator, context):
        return context.task_id + 1 == self.patience


def nested(name, n_tasks):
    return [f"<{name}", f"{name}>"] * n_tasks


FITS = {
    "lbfgs": (make("multinomial", solver="lbfgs"), X, y),
    "hinge": (make("hinge", solver="lbfgs"), X, y),
    "torch": (make("logistic", engine="torch"), X, y),
    "l1": (make("crammer_singer", l1_ratio=0.5), X, y),
    "dual": (make("multinomial", solver="dual", weight_decay=0.01), TEXT, TOPICS),
    "dual hinge": (make("hinge", solver="dual", weight_decay=0.1), TEXT, TOPICS),
}
every_fit = pytest.mark.parametrize("case", FITS)


def objective(model, X, y):
    X = X.toarray() if hasattr(X, "toarray") else X
    return reference.objective(model, X, y)


@every_fit
def test_each_iteration_shows_the_best_model_so_far(case):
    model, X, y = FITS[case]
    recorder = Recorder("iteration")
    watched, plain = (
        clone(model).set_callbacks(recorder).fit(X, y),
        clone(model).fit(X, y),
    )
    assert_array_equal(watched.coef_, plain.coef_)
    steps = nested("iteration", plain.n_iter_)
    assert recorder.events == ["setup", "<fit", *steps, "fit>", "teardown"]

    assert [m.n_iter_ for m in recorder.models] == [*range(1, plain.n_iter_ + 1)]
    values = [objective(m, X, y) for m in recorder.models]
    assert_allclose(values, [m.objective_ for m in recorder.models], rtol=1e-6)
    assert (np.diff(values[:-1]) <= 1e-6 * values[0]).all()
    assert_array_equal(recorder.models[-1].coef_, plain.coef_)


@every_fit
def test_a_fit_that_is_stopped_keeps_that_model_in_silence(case):
    model, X, y = FITS[case]
    recorder = Recorder("iteration", patience=3)
    stopped = clone(model).set_callbacks(recorder).fit(X, y)
    assert stopped.n_iter_ == 3
    assert_array_equal(stopped.coef_, recorder.models[-1].coef_)

    with warnings.catch_warnings(action="ignore"):
        cut_off = clone(model).set_params(max_iter=3).fit(X, y)
    blind = clone(model).set_callbacks(BlindStop(patience=3)).fit(X, y)
    assert_array_equal(blind.coef_, cut_off.coef_)
    assert stopped.objective_ <= cut_off.objective_


def test_max_iter_still_warns():
    model = make("multinomial", max_iter=2).set_callbacks(Recorder())
    with pytest.warns(ConvergenceWarning):
        model.fit(X, y)


def test_adamw_has_epochs():
    recorder, model = Recorder("epoch", patience=4), make("hinge", solver="adamw")
    stopped = clone(model).set_callbacks(recorder).fit(X, y)
    assert_array_equal(stopped.coef_, model.set_params(max_iter=4).fit(X, y).coef_)
    second = model.set_params(max_iter=2).fit(X, y)
    assert_array_equal(
        recorder.models[1].partial_fit(X, y).coef_, second.partial_fit(X, y).coef_
    )


def test_a_call_of_partial_fit_is_one_task():
    recorder = Recorder("partial_fit")
    model = make("hinge", solver="adamw").set_callbacks(recorder)
    model.partial_fit(X, y, classes=[0, 1, 2]).partial_fit(X, y)
    assert recorder.events == ["setup", *nested("partial_fit", 1), "teardown"] * 2
    assert [m.n_iter_ for m in recorder.models] == [1, 2]
    assert [len(m.loss_curve_) for m in recorder.models] == [1, 2]


def test_a_model_that_is_shown_stands_alone():
    recorder = Recorder("iteration")
    model = make("multinomial").fit(pd.DataFrame(X[:, :2], columns=["a", "b"]), y)
    model.set_callbacks(recorder).fit(X, y)
    stored = pickle.dumps(recorder.models[0])
    assert b"callback" not in stored
    assert pickle.loads(stored).predict(X).shape == y.shape
    assert b"callback" not in pickle.dumps(model.set_callbacks())


def test_an_error_in_a_callback_leaves_the_last_model():
    class Failing(Recorder):
        def on_fit_task_end(self, estimator, context):
            raise KeyError("from the callback")

    model, failing = make("multinomial").fit(X, y), Failing()
    before = pickle.dumps(model)
    with pytest.raises(KeyError, match="from the callback"):
        model.set_callbacks(failing).fit(X[:, :2], y)
    assert failing.events[-1] == "teardown"
    assert pickle.dumps(model.set_callbacks()) == before


SEARCHES = {
    "decays": WeightDecayCV(make("multinomial"), DECAYS, cv=3),
    "pipeline": WeightDecayCV(
        make_pipeline(StandardScaler(), make("logistic")), cv=2, n_jobs=1
    ),
    "named": LinearClassifierCV([make("multinomial"), make("logistic")], DECAYS, cv=3),
    "blend": LinearClassifierCV(cv=2),
}
every_search = pytest.mark.parametrize("case", SEARCHES)


@every_search
def test_a_search_shows_its_winner_so_far(case):
    recorder, plain = Recorder("model"), clone(SEARCHES[case]).fit(X, y)
    watched = clone(plain).set_callbacks(recorder).fit(X, y)
    np.testing.assert_equal(watched.cv_results_, plain.cv_results_)
    assert_array_equal(watched.decision_function(X), plain.decision_function(X))

    search = ["<search", *nested("model", len(recorder.models)), "search>"]
    tasks = ["<fit", *search, *nested("refit", 1), "fit>"]
    assert recorder.events == ["setup", *tasks, "teardown"]
    assert [len(m.cv_results_["params"]) for m in recorder.models[:2]] == [1, 2]
    assert_array_equal(recorder.models[-1].predict_proba(X), plain.predict_proba(X))


@every_search
def test_a_search_that_is_stopped_refits_that_winner(case):
    recorder = Recorder("model", patience=2)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The model has abandoned")
        search = clone(SEARCHES[case]).set_callbacks(recorder).fit(X, y)
    assert len(recorder.models) == len(search.cv_results_["params"]) == 2
    assert_array_equal(*(m.decision_function(X) for m in (search, recorder.models[-1])))
    plain = clone(search.best_estimator_).fit(X, y)
    assert_array_equal(search.best_estimator_.predict(X), plain.predict(X))


def test_stopping_a_search_is_leaving_out_the_weaker_decays():
    stopped = clone(SEARCHES["decays"]).set_callbacks(BlindStop(patience=3)).fit(X, y)
    grid = GridSearchCV(make("multinomial"), {"weight_decay": DECAYS[:3]}, cv=3).fit(
        X, y
    )
    scores = [each.cv_results_["mean_test_score"] for each in (stopped, grid)]
    assert_allclose(*scores, atol=0.01)


@pytest.fixture(params=[False, pytest.param(True, marks=needs_sklearn_1_10)])
def any_routing(request):
    """Run with metadata routing off, and on where weights are requested by default."""
    with config_context(enable_metadata_routing=request.param):
        yield


@pytest.mark.usefixtures("any_routing")
@pytest.mark.parametrize("kind", ["decays", "pipeline", "named"])
def test_the_callbacks_of_a_classifier_see_its_fit_on_each_fold(kind):
    seen = RoutedDataRecorder() if SKLEARN_VERSION >= (1, 10) else DataRecorder()
    recorder, weights = Recorder("fit"), np.linspace(1, 2, len(y))
    model = make("multinomial").set_callbacks(recorder, seen, BlindStop(patience=2))
    search = {
        "decays": WeightDecayCV(model, [1], cv=3),
        "pipeline": WeightDecayCV(make_pipeline(StandardScaler(), model), [1], cv=3),
        "named": LinearClassifierCV([model], [1], cv=3),
    }[kind].fit(X, y, weights)
    assert [m.n_iter_ for m in recorder.models] == [2] * 4
    best = search.best_estimator_[-1] if kind == "pipeline" else search.best_estimator_
    assert_array_equal(recorder.models[-1].coef_, best.coef_)
    for fitted, (rows, labels, metadata) in zip(
        recorder.models, seen.data, strict=True
    ):
        value = log_loss(
            labels, fitted.predict_proba(rows), normalize=False, **metadata
        )
        assert value + (fitted.coef_**2).sum() / 2 == pytest.approx(fitted.objective_)


ESTIMATORS = [
    make("logistic"),
    make("multinomial"),
    SEARCHES["decays"],
    SEARCHES["named"],
]
every_estimator = pytest.mark.parametrize(
    "estimator", ESTIMATORS, ids=lambda each: type(each).__name__
)


@every_estimator
@pytest.mark.usefixtures("any_routing")
def test_scoring_monitor(estimator):
    monitor, weights = scoring_monitor("neg_log_loss"), 1.0 + y
    model = clone(estimator).set_callbacks(monitor).fit(X, y, weights)
    whole, *steps = training_scores(monitor)
    expected = -log_loss(y, model.predict_proba(X), sample_weight=weights)
    assert whole["neg_log_loss"] == pytest.approx(expected)
    assert steps[0]["neg_log_loss"] < steps[-1]["neg_log_loss"] == whole["neg_log_loss"]


@every_estimator
@pytest.mark.usefixtures("any_routing")
def test_weights_are_kept_from_a_callback_that_takes_none(estimator):
    model = clone(estimator).set_callbacks(Recorder()).fit(X, y, 1.0 + y)
    assert_array_equal(model.coef_, clone(estimator).fit(X, y, 1.0 + y).coef_)


VALIDATION = {"X_val": X[:30] + 1, "y_val": y[:30]}


@needs_sklearn_1_10
@config_context(enable_metadata_routing=True)
@pytest.mark.parametrize(
    ("estimator", "method", "args"),
    [
        (make("multinomial"), "fit", ()),
        (make("multinomial", solver="adamw"), "partial_fit", ([0, 1, 2],)),
        (SEARCHES["decays"], "fit", ()),
        (SEARCHES["pipeline"], "fit", ()),
        (SEARCHES["named"], "fit", ()),
    ],
)
def test_validation_data_are_routed_to_a_callback(estimator, method, args):
    monitor = callback.ScoringMonitor(scoring_val="neg_log_loss")
    model = clone(estimator).set_callbacks(monitor)
    getattr(model, method)(X, y, *args, **VALIDATION)
    expected = -log_loss(VALIDATION["y_val"], model.predict_proba(VALIDATION["X_val"]))
    assert monitor.get_logs().val_scores[0]["neg_log_loss"] == pytest.approx(expected)


@pytest.mark.usefixtures("any_routing")
@pytest.mark.parametrize("callbacks", [(), (Recorder(),)])
def test_metadata_that_no_callback_takes_are_refused(callbacks):
    model = make("multinomial", solver="adamw").set_callbacks(*callbacks)
    for fit in model.fit, partial(model.partial_fit, classes=[0, 1, 2]):
        with pytest.raises(TypeError, match="X_val"):
            fit(X, y, X_val=X)
    assert not hasattr(model, "coef_")


@needs_sklearn_1_10
@config_context(enable_metadata_routing=True)
def test_a_search_says_where_a_callback_gets_validation_data():
    monitor = callback.ScoringMonitor(scoring_val="accuracy")
    search = WeightDecayCV(make("multinomial").set_callbacks(monitor), [1])
    with pytest.raises(TypeError, match="set it on the search"):
        search.fit(X, y, **VALIDATION)


@every_estimator
def test_progress_bar(estimator, capsys):
    pytest.importorskip("rich")
    pipeline = make_pipeline(StandardScaler(), clone(estimator))
    pipeline.set_callbacks(callback.ProgressBar(None)).fit(X, y)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == (5 if hasattr(estimator, "cv") else 3)
    assert b"callback" not in pickle.dumps(pipeline[-1])


def test_in_the_workers_of_grid_search():
    monitor = scoring_monitor("accuracy")
    grid = GridSearchCV(
        make("hinge").set_callbacks(monitor), {"weight_decay": [1]}, cv=2, n_jobs=2
    )
    with parallel_config("threading"):
        grid.fit(X, y)
    rows = training_scores(monitor)
    assert sum(row["task_name"] == "fit" for row in rows) == 3
