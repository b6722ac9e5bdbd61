"""Every kind of loss on every preconditioner, against independent optima."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from models import accuracy_of, blobs, fit_with, long_tail, problem_of
from models import make_lbfgs as make
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sweep.check import excess

from skspw._fit import loss_of
from skspw._options import SolverOptions
from skspw._penalties import L2
from skspw._problem.gram import FullGram
from skspw._solvers.proximal import initial_hessian
from skspw._solvers.proximal.initial_hessian import ClassBlocks
from skspw._solvers.smooth.block_structure import block_structures
from skspw._solvers.smooth.low_rank import LowRankHessian
from skspw._solvers.smooth.objective import Objective
from skspw._solvers.smooth.row_span import suits_row_span
from skspw._solvers.smooth.sampled_hessian import has_room_for_classes

every_kind_of_loss = pytest.mark.parametrize(
    "loss", ["multinomial", "crammer_singer", "ova_hinge", "hinge", "logistic"]
)


def data(n_rows, n_features, density):
    X, y = blobs(n_rows, n_features, spread=2 / np.sqrt(n_features * density))
    X *= np.random.default_rng(0).random(X.shape) < density
    return (X if density == 1 else sparse.csr_array(X)), y


def objective_of(model, problem):
    return Objective(problem, loss_of(model), L2(1), problem.rows)


def preconditioner_of(objective):
    if suits_row_span(objective.problem):
        return "span"
    if isinstance(gram := objective.problem.gram, FullGram):
        return "by class" if has_room_for_classes(objective) else "full"
    return "low-rank" if gram.factor.shape[1] else "diagonal"


@every_kind_of_loss
@pytest.mark.parametrize(
    ("expected", "shape"),
    [
        ("by class", (200, 10, 1)),
        ("full", (80, 700, 1)),
        ("low-rank", (80, 1100, 1)),
        ("diagonal", (200, 100, 0.05)),
        ("span", (80, 2000, 0.03)),
    ],
)
@pytest.mark.sampled(3)
def test_lbfgs_alone(loss, expected, shape):
    X, y = data(*shape)
    model, result = fit_with(make(loss), X, y, method="lbfgs")
    assert (result.methods, result.message) == (("lbfgs",), "")
    assert excess(model, X, y) < accuracy_of(loss)
    with problem_of(model, X, y) as problem:
        assert preconditioner_of(objective_of(model, problem)) == expected


@every_kind_of_loss
@pytest.mark.parametrize(
    ("shape", "max_entries", "kind", "n_columns"),
    [
        ((200, 10, 1), SolverOptions.max_hessian_entries, None, 10),
        ((60, 300, 0.2), SolverOptions.max_hessian_entries, None, 300),
        ((200, 10, 1), 400, "by class", 10),
        ((200, 10, 1), 150, "pooled", 10),
        ((200, 10, 0.5), 100, "by class", 1),
    ],
    ids=["exact", "row basis", "by class", "pooled", "dominant columns"],
)
def test_newton_alone(loss, shape, max_entries, kind, n_columns, monkeypatch):
    monkeypatch.setattr("skspw._solvers.smooth.hessian.affordable_terms", lambda *_: 0)
    X, y = data(*shape)
    X = X @ sparse.diags_array(np.r_[1000.0, np.ones(X.shape[1] - 1)])
    options = {"method": "newton", "max_hessian_entries": max_entries}
    model, result = fit_with(make(loss, weight_decay=0.1), X, y, **options)
    assert (result.methods, result.message) == (("newton",), "")
    assert excess(model, X, y) < accuracy_of(loss)
    with problem_of(model, X, y) as problem:
        fullest = block_structures(objective_of(model, problem), max_entries)[-1]
    assert fullest.columns.tolist() == list(range(n_columns))
    assert fullest.kind == kind if kind else fullest.is_exact


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    "loss", ["crammer_singer", "weston_watkins", "ova_hinge", "hinge", "squared_hinge"]
)
def test_a_low_rank_hessian_solves_autograds_newton_system(loss, fit_intercept):
    X, y = blobs(40, 6, 4)
    random = np.random.default_rng(0)
    weights, point = random.uniform(1, 2, 40), random.normal(size=(7, 4)) / 3
    model = make(loss, fit_intercept=fit_intercept)
    smoothed, n_free = loss_of(model).smoothed(0.5), 6 + fit_intercept
    point[n_free:] = 0
    with problem_of(model, X, y, weights) as problem:
        objective = Objective(problem, smoothed, L2(1e-6), problem.rows)
        gradient = objective(point)[1]
        step = LowRankHessian.of(objective, point, 1000, 0, 1)(gradient)
        assert LowRankHessian.of(objective, point, 10, 0, 1) is None
        rows = torch.from_numpy(np.c_[X - problem.stats.center, np.ones(40)])

    def value(point):
        losses = smoothed(rows @ point, torch.from_numpy(y))
        return losses @ torch.from_numpy(weights) + 5e-7 * point[:-1].square().sum()

    at, along = torch.from_numpy(point), torch.from_numpy(step)
    product = torch.autograd.functional.hvp(value, at, along)[1].numpy()
    assert_allclose(product[:n_free], gradient[:n_free], atol=1e-3)
    assert not step[n_free:].any()


@pytest.mark.parametrize("loss", ["crammer_singer", "hinge"])
def test_few_rows_of_alike_columns_under_a_weak_decay_take_few_newton_steps(loss):
    X, y = blobs(100, 150, 30, spread=0.3)
    X = X.cumsum(1).cumsum(1) / 100  # Like spectra. No whole Hessian would fit.
    options = {"method": "newton", "max_hessian_entries": 2**22}
    model, result = fit_with(make(loss, weight_decay=1e-3), X, y, **options)
    assert not result.message
    assert len(result.history) < 300
    assert model.score(X, y) == 1


def test_frequent_and_rare_classes_of_text_take_few_steps():
    texts, y, _, _ = long_tail()
    X = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(texts)
    model = make("multinomial", weight_decay=0.3).fit(X, y)
    assert model.n_iter_ < 24
    peer = LogisticRegression(C=1 / 0.3, solver="newton-cg", tol=1e-8).fit(X, y)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=0.005)


def test_a_row_basis_is_as_wide_as_the_rows_are_many():
    X, y = data(60, 300, 0.2)
    with problem_of(make("multinomial"), X, y) as problem:
        assert problem.in_row_basis.rows.n_features <= 61  # A large column stays apart.


@every_kind_of_loss
@pytest.mark.parametrize("method", ["lbfgs", "newton"])
def test_each_proximal_method_alone(loss, method):
    X, y = data(200, 10, 1)
    model, result = fit_with(make(loss, l1_ratio=0.5), X, y, method=method)
    assert (result.methods, result.message) == ((f"proximal-{method}",), "")
    assert excess(model, X, y) < accuracy_of(loss)


@pytest.mark.parametrize(
    ("n_rows", "n_features", "n_classes", "pays"),
    [(3000, 15, 4, True), (600, 200, 40, False)],
)
def test_proximal_class_blocks_are_built_only_where_they_pay(
    n_rows, n_features, n_classes, pays
):
    """The blocks of the second problem hold 13 times as many values as X."""
    X, y = blobs(n_rows, n_features, n_classes, spread=0.3)
    with patch.object(initial_hessian, "ClassBlocks", wraps=ClassBlocks) as spy:
        make("multinomial", weight_decay=1, l1_ratio=0.5).fit(X, y)
    assert spy.called == pays


@pytest.mark.parametrize("loss", ["multinomial", "crammer_singer"])
def test_many_rows_are_judged_by_a_sample_of_their_hessian(loss):
    """Under so weak a decay no duality gap closes."""
    X, y = blobs(5000, 5, spread=0.5)
    model, result = fit_with(make(loss, weight_decay=1e-8), X, y)
    assert (result.methods, result.message) == (("lbfgs",), "")
    assert excess(model, X, y) < accuracy_of(loss)
