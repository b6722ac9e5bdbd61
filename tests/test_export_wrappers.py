"""`to_linear` of estimators that hold fitted classifiers."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from models import blobs, make
from numpy.testing import assert_allclose, assert_array_equal
from processes import run_code
from sklearn import ensemble, multiclass, multioutput
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import (
    RFE,
    RFECV,
    SelectFromModel,
    SequentialFeatureSelector,
)
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier

from skspw import LinearClassifierCV, WeightDecayCV, to_linear

pytestmark = pytest.mark.filterwarnings("ignore:The (model has|best weight decay)")

X, y = blobs(150, 6, spread=0.8)
TARGETS = {
    "classes": y,
    "binary": y == 0,
    "labels": np.eye(3, dtype=int)[y],
    "outputs": np.c_[y, (y + (X[:, 0] > 0)) % 3],
    "unlabelled": np.where(np.arange(150) % 3, y, -1),
}


def beside_bayes(member):
    return [("unused", "drop"), ("ours", member), ("bayes", GaussianNB())]


WRAPPERS = {
    "rest": (multiclass.OneVsRestClassifier, "classes"),
    "tagger": (multiclass.OneVsRestClassifier, "labels"),
    "pairs": (multiclass.OneVsOneClassifier, "classes"),
    "codes": (lambda m: multiclass.OutputCodeClassifier(m, random_state=0), "classes"),
    "outputs": (multioutput.MultiOutputClassifier, "outputs"),
    "chain": (multioutput.ClassifierChain, "labels"),
    "calibrated": (lambda m: CalibratedClassifierCV(m, cv=2), "classes"),
    "platt": (lambda m: CalibratedClassifierCV(m, cv=2), "binary"),
    "frozen": (
        lambda m: CalibratedClassifierCV(FrozenEstimator(m.fit(X, y))),
        "classes",
    ),
    "hard": (lambda m: ensemble.VotingClassifier(beside_bayes(m)), "classes"),
    "soft": (
        lambda m: ensemble.VotingClassifier(beside_bayes(m), voting="soft"),
        "classes",
    ),
    "stack": (
        lambda m: ensemble.StackingClassifier(beside_bayes(m), m, cv=2),
        "classes",
    ),
    "bag": (
        lambda m: ensemble.BaggingClassifier(m, 3, max_features=4, random_state=0),
        "classes",
    ),
    "boost": (lambda m: ensemble.AdaBoostClassifier(m, n_estimators=3), "classes"),
    "rfe": (RFE, "classes"),
    "rfecv": (lambda m: make_pipeline(RFECV(m, step=3, cv=2), GaussianNB()), "classes"),
    "selected": (lambda m: make_pipeline(SelectFromModel(m), GaussianNB()), "classes"),
    "fixed": (lambda m: FixedThresholdClassifier(m, threshold=0.3), "binary"),
    "tuned": (lambda m: TunedThresholdClassifierCV(m, cv=2), "binary"),
    "self": (SelfTrainingClassifier, "unlabelled"),
}
REFUSED = {
    ("calibrated", "logistic"),
    ("calibrated", "hinge"),
    ("frozen", "logistic"),
    ("frozen", "hinge"),
    ("stack", "hinge"),
}
CASES = [
    (wrapper, loss)
    for wrapper in WRAPPERS
    for loss in ("multinomial", "ova_logistic", "logistic", "hinge")
    if not (loss == "hinge" and wrapper in ("soft", "self"))  # They need probabilities.
]


def fitted(wrapper, member):
    wrap, target = WRAPPERS[wrapper]
    return wrap(member).fit(X, TARGETS[target])


def assert_exports(model):
    expected, export = model.predict(X), to_linear(model)
    assert type(export) is type(model)
    assert b"skspw" not in pickle.dumps(export)
    assert_array_equal(export.predict(X), expected)
    assert hasattr(export, "predict_proba") == hasattr(model, "predict_proba")
    if hasattr(model, "predict_proba"):
        assert_allclose(export.predict_proba(X), model.predict_proba(X), atol=1e-10)
    assert b"skspw" in pickle.dumps(model)


@pytest.mark.parametrize(("wrapper", "loss"), CASES)
def test_a_wrapper_predicts_the_same_or_is_refused(wrapper, loss):
    model = fitted(wrapper, make(loss))
    if (wrapper, loss) in REFUSED:
        with pytest.raises(ValueError, match=f"export this {type(model).__name__}"):
            to_linear(model)
    else:
        assert_exports(model)


@pytest.mark.parametrize("wrapper", ["rest", "calibrated", "soft"])
@pytest.mark.parametrize(
    "member",
    [
        LinearClassifierCV([make("hinge")], [1], cv=2),
        WeightDecayCV(make_pipeline(StandardScaler(), make("ova_logistic")), [1], cv=2),
        GridSearchCV(
            make_pipeline(make("hinge")),
            {"steps": [[("last", make("multinomial"))]]},
            cv=2,
        ),
        multiclass.OneVsRestClassifier(make("logistic")),
    ],
    ids=lambda member: type(member).__name__,
)
def test_searches_and_wrappers_inside_wrappers(wrapper, member):
    assert_exports(fitted(wrapper, member))


@pytest.mark.parametrize(
    "member",
    [
        make_pipeline(StandardScaler(), make("hinge")),
        WeightDecayCV(make("hinge"), [1], cv=2),
        RFE(make("hinge")),
        ensemble.BaggingClassifier(make("hinge"), 2),
    ],
    ids=lambda member: type(member).__name__,
)
def test_shared_scores_are_found_at_any_depth(member):
    with pytest.raises(ValueError, match="export this CalibratedClassifierCV"):
        to_linear(fitted("calibrated", member))


def test_shared_scores_that_nothing_reads_do_no_harm():
    member = make_pipeline(RFE(make("hinge")), make("multinomial"))
    assert_exports(fitted("calibrated", member))


class Foreign(BaseEstimator):
    def fit(self, X, y):
        self.members_ = {"only": make("hinge").fit(X, y)}
        return self

    def predict(self, X):
        return self.members_["only"].decision_function(X) > 0.5


def test_an_unknown_wrapper_is_assumed_to_read_the_scores():
    assert_exports(Foreign().fit(X, y == 0))
    with pytest.raises(ValueError, match="export this Foreign"):
        to_linear(Foreign().fit(X, y))


LASSO = make("multinomial", l1_ratio=1, group_lasso=True, weight_decay=8)


@pytest.mark.parametrize(
    "selector",
    [
        SelectFromModel(LASSO),
        SelectFromModel(WeightDecayCV(LASSO, [8], cv=2)),
        SelectFromModel(
            GridSearchCV(LASSO, {}), importance_getter="best_estimator_.coef_"
        ),
        SequentialFeatureSelector(LASSO, n_features_to_select=1, cv=2),
        make_column_transformer((SelectFromModel(LASSO), slice(0, 6))),
    ],
)
def test_a_selector_keeps_its_features(selector):
    model = make_pipeline(selector, make("hinge")).fit(X, y)
    assert_exports(model)
    assert_array_equal(to_linear(model)[0].transform(X), model[0].transform(X))


def test_a_prefit_selector_keeps_the_features_that_are_in_use():
    lasso = make("multinomial").set_params(**LASSO.get_params()).fit(X, y)
    sizes = abs(lasso.coef_).sum(0)
    assert (sizes > 0).sum() > (sizes > sizes.mean()).sum()
    export = to_linear(SelectFromModel(lasso, prefit=True))
    assert_array_equal(export.get_support(), sizes > 0)


def test_the_smoothing_of_an_old_search_is_not_dropped_inside_a_wrapper():
    path = Path(__file__).parent / "pickles/format2/chosen.pickle"
    old = FrozenEstimator(pickle.loads(path.read_bytes()))
    with pytest.raises(ValueError, match=r"stored by skspw 0\.1"):
        to_linear(CalibratedClassifierCV(old))


def test_wrappers_that_are_unfitted_or_hold_nothing_of_ours():
    with pytest.raises(NotFittedError):
        to_linear(multiclass.OneVsRestClassifier(make("hinge")))
    with pytest.raises(ValueError, match="got OneVsRestClassifier"):
        to_linear(fitted("rest", GaussianNB()))
    with pytest.raises(ValueError, match="needs refit=True"):
        to_linear(GridSearchCV(make("hinge"), {}, refit=False, cv=2).fit(X, y))


def test_the_exports_load_without_skspw(tmp_path):
    models = [fitted(wrapper, make("ova_logistic")) for wrapper in WRAPPERS]
    pairs = [(to_linear(model), model.predict(X)) for model in models]
    (tmp_path / "models").write_bytes(pickle.dumps((X, pairs)))
    code = """
        import pickle, sys
        sys.modules["skspw"] = None
        X, pairs = pickle.load(open("models", "rb"))
        print(sum((m.predict(X) == y).all() for m, y in pairs), "torch" in sys.modules)
    """
    assert run_code(code, cwd=tmp_path).split() == [str(len(WRAPPERS)), "False"]
