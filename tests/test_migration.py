"""Each line of docs/migration.md, against the scikit-learn estimator that it names."""

import re
from typing import NamedTuple

import numpy as np
import pytest
from glum import GeneralizedLinearRegressor
from numpy.testing import assert_allclose
from processes import ROOT
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import (
    LogisticRegression,
    LogisticRegressionCV,
    RidgeClassifier,
    RidgeClassifierCV,
    SGDClassifier,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import add_dummy_feature
from sklearn.svm import LinearSVC
from versions import SKLEARN_VERSION, needs_sklearn_1_10

from skspw import (
    LinearClassifierCV,
    OvASharedPiecewiseClassifier,
    SurrogateLinearClassifier,
    WeightDecayCV,
)

PAGE = (ROOT / "docs/migration.md").read_text()
ORIGINALS = LogisticRegression, LogisticRegressionCV, LinearSVC, SGDClassifier
OTHERS = RidgeClassifier, GeneralizedLinearRegressor
CLASSES = {
    cls.__name__: cls
    for cls in (*ORIGINALS, *OTHERS, SurrogateLinearClassifier, WeightDecayCV)
}
N_ROWS = 200
TIGHT = 1e-14

# The page names arguments that scikit-learn is retiring, and its grids are short.
pytestmark = [
    pytest.mark.filterwarnings("ignore::FutureWarning"),
    pytest.mark.filterwarnings("ignore:Inconsistent values:UserWarning"),
    pytest.mark.filterwarnings("ignore:The best weight decay:UserWarning"),
    pytest.mark.filterwarnings("ignore:Setting penalty=None:UserWarning"),
    # Its Crammer-Singer can stall above so tight a `tol`. The weights are compared.
    pytest.mark.filterwarnings("ignore:Liblinear failed to converge"),
]


class Line(NamedTuple):
    """Two constructor calls that the page pairs."""

    theirs: str
    ours: str
    note: str

    def holds_for(self, n_classes):
        other_case = "Three or more classes" if n_classes == 2 else "Two classes"
        is_current = all(
            ((1, int(minor)) <= SKLEARN_VERSION) == (word == "Since")
            for word, minor in re.findall(r"(Since|Before) 1\.(\d+)", self.note)
        )
        return is_current and other_case not in self.note

    def estimators(self):
        names = {"np": np, "n": N_ROWS, "factors": np.array([0, 1, 3, 0.5]), **CLASSES}
        return eval(self.theirs, names), eval(self.ours, names)


def lines_of(original):
    """The table whose first heading is that class. Its cells are the arguments."""
    [table] = re.findall(rf"^\| `{original.__name__}` \|.*?\n\n", PAGE, re.M | re.S)
    head, _, *rows = (
        [cell.strip(" `").replace("The defaults", "") for cell in row.split("|")[1:]]
        for row in table.strip().splitlines()
    )
    return [Line(f"{head[0]}({r[0]})", f"{head[1]}({r[1]})", r[2]) for r in rows]


def every_line_of(*originals):
    cases = [
        pytest.param(line, n_classes, id=f"{line.theirs}-{n_classes}")
        for original in originals
        for line in lines_of(original)
        for n_classes in (2, 3)
        if line.holds_for(n_classes)
    ]
    return pytest.mark.parametrize(("line", "n_classes"), cases)


def make_data(n_classes):
    """Uneven classes that overlap, so that every penalty and intercept shows."""
    random = np.random.default_rng(0)
    X = random.normal(0.3, 1, (N_ROWS, 4))
    scores = X[:, :n_classes] * 1.5 + np.arange(n_classes) * 0.7
    return X, (scores + random.gumbel(size=scores.shape)).argmax(1)


def fit(model, X, y, **params):
    """Fits a copy, until it is far nearer to its optimum than the tests' bounds."""
    model = clone(model)
    if isinstance(model, SGDClassifier):
        model.set_params(learning_rate="adaptive", eta0=0.01, random_state=0)
        model.set_params(tol=1e-6, n_iter_no_change=300, max_iter=10**5)
    elif isinstance(model, WeightDecayCV):
        model.set_params(estimator__tol=TIGHT)
    elif isinstance(model, ORIGINALS):
        model.set_params(tol=1e-7, max_iter=10**6, random_state=0)
    else:
        model.set_params(tol=TIGHT)
    return model.fit(X, y, **params)


def weights(model):
    both = np.c_[np.broadcast_to(model.intercept_, len(model.coef_)), model.coef_]
    is_softmax = isinstance(model, LogisticRegression | WeightDecayCV) or (
        getattr(model, "loss", "") == "multinomial"
    )
    if is_softmax and len(both) > 1 and not is_one_vs_rest(model):
        both[:, 0] -= both[:, 0].mean()  # A shift of all intercepts is the same model.
    return both


def is_one_vs_rest(model):
    return uses_liblinear(model) or getattr(model, "multi_class", "") == "ovr"


def uses_liblinear(model):
    return isinstance(model, LinearSVC) or getattr(model, "solver", "") == "liblinear"


def distance(theirs, ours):
    """The largest difference of a weight, as a share of the largest weight."""
    return abs(weights(theirs) - weights(ours)).max() / abs(weights(theirs)).max()


def with_penalised_intercept(ours, scaling, X, y, **params):
    """The page's recipe for liblinear's model."""
    ours = clone(ours).set_params(fit_intercept=False)
    ours = fit(ours, add_dummy_feature(X, scaling), y, **params)
    ours.intercept_, ours.coef_ = ours.coef_[:, 0] * scaling, ours.coef_[:, 1:]
    ours.n_features_in_ -= 1
    return ours


@every_line_of(LogisticRegression, LinearSVC, SGDClassifier)
def test_both_sides_give_the_same_model(line, n_classes):
    X, y = make_data(n_classes)
    theirs, ours = line.estimators()
    theirs = fit(theirs, X, y)
    if uses_liblinear(theirs):
        scaling = theirs.intercept_scaling if "intercept_scaling" in line.theirs else 1
        ours = with_penalised_intercept(ours, scaling, X, y)
    else:
        ours = fit(ours, X, y)
    bound = 0.01 if isinstance(theirs, SGDClassifier) else 0.001
    assert distance(theirs, ours) < bound
    assert theirs.decision_function(X).shape == ours.decision_function(X).shape
    if hasattr(theirs, "predict_proba") and not uses_liblinear(theirs):
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=bound)


@every_line_of(*OTHERS)
def test_ridge_and_glum_give_the_same_model(line, n_classes):
    X, y = make_data(n_classes)
    theirs, ours = line.estimators()
    tol = "tol" if isinstance(theirs, RidgeClassifier) else "gradient_tol"
    theirs, ours = theirs.set_params(**{tol: 1e-9}).fit(X, y), fit(ours, X, y)
    assert_allclose(ours.coef_, np.atleast_2d(theirs.coef_), atol=1e-4)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)


def test_ridge_classifier_cv_with_folds():
    (X, y), alphas = make_data(3), np.array([1, 100, 1000])
    theirs = RidgeClassifierCV(alphas, cv=5).fit(X, y)
    ours = WeightDecayCV(SurrogateLinearClassifier("ova_squared"), 2 * alphas, cv=5)
    assert fit(ours, X, y).best_score_ == pytest.approx(theirs.best_score_)
    assert ours.fit(X, y).weight_decay_ == 2 * theirs.alpha_


def test_least_squares_has_the_direction_of_two_class_lda():
    X, y = make_data(2)
    ours = fit(SurrogateLinearClassifier("ova_squared", weight_decay=0), X, y)
    ratios = LinearDiscriminantAnalysis().fit(X, y).coef_ / ours.coef_
    assert_allclose(ratios, abs(ratios.mean()), rtol=1e-4)


@pytest.mark.parametrize("priors", [[0.5, 0.5], [0.8, 0.2]])
def test_priors_are_class_weights_times_the_frequencies(priors):
    """On Gaussian classes of one covariance, both models estimate the same log odds."""
    random = np.random.default_rng(0)
    y = (random.random(20_000) < 0.8).astype(int)
    X = random.normal(size=(len(y), 2)) + y[:, None]
    class_weight = dict(enumerate(priors / (np.bincount(y) / len(y))))
    ours = fit(SurrogateLinearClassifier(class_weight=class_weight), X, y)
    assert distance(LinearDiscriminantAnalysis(priors=priors).fit(X, y), ours) < 0.05


def test_an_offset_is_a_column_with_both_bounds_at_one():
    X, y = make_data(2)
    theirs = GeneralizedLinearRegressor(
        family="binomial", alpha=0.02, gradient_tol=1e-9
    )
    theirs.fit(X[:, 1:].copy(), y, offset=X[:, 0])
    bounds = {"lower_bounds": {0: 1}, "upper_bounds": {0: 1}}
    ours = fit(SurrogateLinearClassifier(weight_decay=0.02 * N_ROWS, **bounds), X, y)
    assert_allclose(ours.coef_[0], [1, *theirs.coef_], atol=1e-4)


def fold_scores(search):
    """Return the scores of a `LogisticRegressionCV`, by fold, l1_ratio and strength."""
    if not isinstance(search.scores_, dict):  # From scikit-learn 1.10 on.
        return search.scores_
    return np.atleast_3d(search.scores_[1]).swapaxes(1, 2)


@every_line_of(LogisticRegressionCV)
@pytest.mark.sampled(3)
def test_both_searches_give_the_same_scores(line, n_classes):
    X, y = make_data(n_classes)
    theirs, ours = (fit(model, X, y) for model in line.estimators())
    scores = fold_scores(theirs).reshape(ours.n_splits_, -1)
    folds = [ours.cv_results_[f"split{i}_test_score"] for i in range(ours.n_splits_)]
    assert_allclose(folds, scores, atol=1e-4)
    assert_allclose(ours.cv_results_["param_weight_decay"], 1 / theirs.Cs_)

    means = scores.mean(0)
    tied = np.flatnonzero(np.isclose(means, means.max(), rtol=1e-12))
    assert ours.best_index_ in tied
    if len(tied) == 1:
        assert ours.weight_decay_ == pytest.approx(1 / np.ravel(theirs.C_)[0])
        assert distance(theirs, ours) < 0.001


@needs_sklearn_1_10
def test_class_weights_in_the_validation_scores_are_sample_weights():
    X, y = make_data(3)
    theirs = fit(LogisticRegressionCV(alphas=[100, 1], class_weight={0: 5}), X, y)
    ours = WeightDecayCV(SurrogateLinearClassifier(), [100, 1])
    ours = fit(ours, X, y, sample_weight=np.where(y == 0, 5, 1))
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.scores_.mean(0)[0])


@pytest.mark.parametrize("original", ORIGINALS)
def test_the_page_covers_every_argument(original):
    shared, *sections = PAGE.split("\n## ")[1:]
    own = [text for text in sections if original.__name__.startswith(text.split()[0])]
    code = " ".join(re.findall(r"`[^`\n]+`", shared + "".join(own)))
    assert set(original().get_params()) - set(re.findall(r"\w+", code)) == set()


def test_the_page_covers_every_loss_of_sgd():
    losses = set(SGDClassifier.loss_functions) - {SGDClassifier().loss}
    assert [loss for loss in losses if f'"{loss}"' not in PAGE] == []


@pytest.mark.parametrize("original", [LogisticRegression, LinearSVC, SGDClassifier])
def test_sample_weights_mean_the_same(original):
    """Their mean is 2, so a rule that counted weights in place of rows would fail."""
    X, y = make_data(3)
    params = {"sample_weight": np.random.default_rng(1).uniform(0, 4, N_ROWS)}
    theirs, ours = lines_of(original)[1].estimators()
    theirs, ours = (model.set_params(fit_intercept=False) for model in (theirs, ours))
    assert distance(fit(theirs, X, y, **params), fit(ours, X, y, **params)) < 0.01


def test_a_free_intercept_is_that_of_a_large_intercept_scaling():
    X, y = make_data(3)
    ours = fit(SurrogateLinearClassifier("ova_squared_hinge", weight_decay=100), X, y)
    assert distance(fit(LinearSVC(C=0.01), X, y), ours) > 0.1
    assert distance(fit(LinearSVC(C=0.01, intercept_scaling=100), X, y), ours) < 0.001


@pytest.mark.parametrize("original", [LinearSVC, SGDClassifier])
def test_class_weights_in_one_vs_rest_are_their_sample_weights(original):
    X, y = make_data(3)
    theirs, ours = lines_of(original)[1].estimators()
    theirs.set_params(fit_intercept=False)
    ours = fit(ours.set_params(fit_intercept=False, class_weight={0: 5}), X, y)
    by_row = fit(theirs, X, y, sample_weight=np.where(y == 0, 5.0, 1.0))
    by_class = fit(theirs.set_params(class_weight={0: 5}), X, y)
    assert distance(by_row, ours) < 0.01
    assert distance(by_class, ours) > 0.1
    assert_allclose(by_class.coef_[0], ours.coef_[0], atol=0.01)


def test_one_vs_rest_of_logistic_regression():
    X, y = make_data(3)
    theirs = OneVsRestClassifier(LogisticRegression(tol=1e-8)).fit(X, y)
    ours = fit(SurrogateLinearClassifier("ova_logistic"), X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


def test_the_shared_logistic_loss_of_two_classes_is_logistic_regression():
    X, y = make_data(2)
    theirs, ours = LogisticRegression(), OvASharedPiecewiseClassifier(weight_decay=1)
    assert distance(fit(theirs, X, y), fit(ours, X, y)) < 0.001


@pytest.mark.skipif(SKLEARN_VERSION >= (1, 8), reason="multi_class is gone")
def test_two_multinomial_rows_halve_the_decay_and_the_weights():
    X, y = make_data(2)
    theirs = fit(LogisticRegression(C=0.1, multi_class="multinomial"), X, y)
    ours = fit(SurrogateLinearClassifier(weight_decay=5), X, y)
    assert_allclose(ours.coef_, 2 * theirs.coef_, atol=1e-3)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


def test_a_candidate_for_each_l1_ratio():
    X, y = make_data(3)
    ratios, Cs = [0.2, 0.9], np.array([0.02, 0.2])
    theirs = LogisticRegressionCV(Cs=Cs, l1_ratios=ratios, solver="saga")
    if SKLEARN_VERSION < (1, 8):
        theirs.set_params(penalty="elasticnet")
    candidates = [SurrogateLinearClassifier(l1_ratio=r, tol=TIGHT) for r in ratios]
    ours = LinearClassifierCV(candidates, 1 / Cs).fit(X, y)
    means = fold_scores(fit(theirs, X, y)).mean(0)
    assert_allclose(ours.cv_results_["mean_test_score"], means.ravel())


def test_a_stream_takes_the_same_calls_and_does_as_well():
    X, y = make_data(3)
    theirs = SGDClassifier(random_state=0)
    ours = SurrogateLinearClassifier("ova_hinge", solver="adamw", random_state=0)
    for rows in 30 * np.array_split(np.arange(N_ROWS), 4):
        for model in theirs, ours:
            model.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
    assert ours.score(X, y) >= theirs.score(X, y)
