"""Every `Curvature` against autograd's Hessian, and whole fits on each rung."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from models import accuracy_of, blobs, documents, fit_with, long_tail, problem_of
from models import make_lbfgs as make
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import block_diag, eigh
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sweep.check import excess

from skspw._fit import loss_of
from skspw._penalties import Penalty
from skspw._problem.linalg import cholesky
from skspw._problem.whitening import Features
from skspw._solvers.curvature import Site
from skspw._solvers.curvature.blocks import ClassBlocks
from skspw._solvers.curvature.exact import ExactHessian, WorkingSetHessian
from skspw._solvers.curvature.gram import Gram, ScaledGram
from skspw._solvers.curvature.woodbury import Woodbury

N_CLASSES, DECAY = 4, 0.01
COUPLED = ["multinomial", "crammer_singer", "weston_watkins", "hinge", "logistic"]
every_kind_of_loss = pytest.mark.parametrize(
    "loss", ["multinomial", "crammer_singer", "ova_hinge", "hinge", "logistic"]
)


@contextmanager
def site_and_hessian(loss, shape, fit_intercept=True):
    """A site on columns of many scales, with autograd's Hessian of the loss there."""
    (n_rows, width), random = shape, np.random.default_rng(0)
    X, y = blobs(n_rows, width, N_CLASSES, spread=0.5)
    scales, weights = np.geomspace(0.1, 30, width), random.uniform(1, 2, n_rows)
    scales[-1] *= 1e3 if width > 64 else 1  # A dominant column.
    point = random.normal(size=(width + 1, N_CLASSES)) / np.sqrt(2 * width)
    point[:-1] /= scales[:, None]
    point[-1] *= fit_intercept
    model = make(loss, fit_intercept=fit_intercept)
    smoothed = loss_of(model).smoothed(0.5)
    with problem_of(model, X * scales, y, weights) as problem:
        rows = torch.from_numpy(
            np.c_[X * scales - problem.stats.center, np.ones(n_rows)]
        )

        def value(flat):
            losses = smoothed(rows @ flat.reshape(point.shape), torch.from_numpy(y))
            return losses @ torch.from_numpy(weights)

        flat = torch.from_numpy(point.ravel())
        hessian = torch.autograd.functional.hessian(value, flat, vectorize=True).numpy()
        at = smoothed, Penalty(DECAY), point, value(flat).item()
        yield Site(problem, problem.rows, *at), hessian


def step_ratios(curvature, site, hessian):
    """The eigenvalues of H⁻¹ times the true Hessian, in the directions that move."""
    height, problem = len(site.point), site.problem
    decays = np.repeat(np.append(np.full(height - 1, DECAY), 0), N_CLASSES)
    classes = np.eye(N_CLASSES)
    if site.loss.shift_invariant:  # The weights of the classes add up to zero.
        classes = np.linalg.svd(np.ones((1, N_CLASSES))).Vh[1:]
    basis = block_diag(*[classes] * height)[
        : len(classes) * (height - 1 + problem.fit_intercept)
    ]
    inverse = curvature.solve(basis.reshape(-1, *site.point.shape)).reshape(basis.shape)
    true = basis @ (hessian + np.diag(decays)) @ basis.T
    return np.linalg.eigvals(inverse @ basis.T @ true).real


def exact(site, in_span=False):
    problem, columns = site.problem, np.arange(len(site.point) - 1)
    features = Features.centred(problem, columns).whitened(problem)
    if in_span:
        features = Features.in_row_span(problem, columns)
    is_coupled = site.loss.shift_invariant
    return ExactHessian(site, features, 1 if is_coupled else N_CLASSES, is_coupled)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("loss", [*COUPLED, "ova_hinge", "ova_logistic"])
@pytest.mark.parametrize(
    ("build", "shape"),
    [(exact, (60, 6)), (lambda site: exact(site, in_span=True), (16, 70))],
    ids=["whitened", "in the span of the rows"],
)
def test_an_exact_hessian_inverts_autograds(build, shape, loss, fit_intercept):
    with site_and_hessian(loss, shape, fit_intercept) as (site, hessian):
        curvature = build(site)
        assert_allclose(step_ratios(curvature, site, hessian), 1, atol=1e-4)
    assert curvature.is_exact


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    "loss", ["crammer_singer", "weston_watkins", "ova_hinge", "hinge"]
)
@pytest.mark.parametrize("width", [6, 70])
def test_woodbury_inverts_autograds_hessian(loss, fit_intercept, width):
    with site_and_hessian(loss, (40, width), fit_intercept) as (site, hessian):
        ratios = step_ratios(Woodbury.of(site, 1000), site, hessian)
        assert Woodbury.of(site, 10) is None
    assert_allclose(ratios, 1, atol=0.01)


@pytest.mark.parametrize("loss", ["multinomial", "crammer_singer", "ova_logistic"])
@pytest.mark.parametrize(
    "build",
    [
        Gram,
        Gram.measured,
        lambda s: ClassBlocks(s, N_CLASSES),
        lambda s: ClassBlocks(s, 1),
    ],
    ids=["Gram", "measured Gram", "class blocks", "one block"],
)
def test_a_cheap_curvature_removes_the_scales(build, loss):
    with site_and_hessian(loss, (600, 6)) as (site, hessian):
        curvature = build(site)
        ratios = step_ratios(curvature, site, hessian)
    assert np.ptp(np.log10(np.diag(hessian))) > 4
    assert 1 <= ratios.max() / ratios.min() < 15
    assert not curvature.is_exact


@pytest.mark.parametrize("loss", [*COUPLED, "ova_logistic"])
@pytest.mark.parametrize(
    ("build", "condition"),
    [
        (WorkingSetHessian, 1 + 1e-9),
        (ScaledGram, 15),
        (lambda s: ClassBlocks(s, 4), 15),
    ],
    ids=["exact", "scaled Gram", "class blocks"],
)
def test_products_on_a_working_set(build, condition, loss):
    entries = np.array([0, 2, 5, 7, 8, 17, 18, 23, 24, 25, 26])
    with site_and_hessian(loss, (600, 6)) as (site, hessian):
        curvature = build(site._replace(entries=entries))
    matrix = np.array([curvature.matvec(unit) for unit in np.eye(len(entries))])
    assert_allclose(curvature.diagonal, matrix.diagonal())
    ratios = eigh(hessian[np.ix_(entries, entries)], matrix, eigvals_only=True)
    assert 1 / condition < ratios.min() <= ratios.max() < condition


def test_a_matrix_that_cannot_be_factorised_is_an_error():
    with pytest.raises(ValueError, match="not finite"):
        cholesky(np.full((2, 2), np.nan), ridge=0)


def data(n_rows, n_features, density):
    X, y = blobs(n_rows, n_features, spread=2 / np.sqrt(n_features * density))
    X *= np.random.default_rng(0).random(X.shape) < density
    return (X if density == 1 else sparse.csr_array(X)), y


@every_kind_of_loss
@pytest.mark.parametrize(
    "shape",
    [(200, 10, 1), (80, 700, 1), (80, 1100, 1), (200, 100, 0.05), (80, 2000, 0.01)],
    ids=["class blocks", "full Gram", "low rank", "diagonal", "merged columns"],
)
@pytest.mark.sampled(3)
def test_lbfgs_alone(loss, shape):
    X, y = data(*shape)
    model, result = fit_with(make(loss), X, y, method="lbfgs")
    assert (result.methods, result.message) == (("lbfgs",), "")
    assert excess(model, X, y) < accuracy_of(loss)


@every_kind_of_loss
@pytest.mark.parametrize(
    ("shape", "max_entries"),
    [
        ((200, 10, 1), 2**24),
        ((60, 300, 0.2), 2**24),
        ((200, 10, 1), 400),
        ((200, 10, 1), 150),
    ],
    ids=["coupled", "in the span of the rows", "by class", "one block"],
)
def test_newton_alone(loss, shape, max_entries, monkeypatch):
    monkeypatch.setattr("skspw._solvers.smooth.rungs.max_terms", lambda rows: 0)
    monkeypatch.setattr("skspw._solvers.smooth.rungs.MAX_ENTRIES", max_entries)
    X, y = data(*shape)
    X = X @ sparse.diags_array(np.r_[1000.0, np.ones(X.shape[1] - 1)])
    model, result = fit_with(make(loss, weight_decay=0.1), X, y, method="newton")
    assert (result.methods, result.message) == (("newton",), "")
    assert excess(model, X, y) < accuracy_of(loss)


@every_kind_of_loss
@pytest.mark.parametrize("method", ["lbfgs", "newton"])
def test_each_proximal_method_alone(loss, method):
    X, y = data(200, 10, 1)
    model, result = fit_with(make(loss, l1_ratio=0.5), X, y, method=method)
    assert (result.methods, result.message) == ((f"proximal-{method}",), "")
    assert excess(model, X, y) < accuracy_of(loss)


@pytest.mark.parametrize("loss", ["crammer_singer", "hinge"])
def test_few_rows_of_alike_columns_under_a_weak_decay_take_few_newton_steps(loss):
    X, y = blobs(100, 150, 30, spread=0.3)
    X = X.cumsum(1).cumsum(1) / 100  # Like spectra. No whole Hessian would fit.
    model, result = fit_with(make(loss, weight_decay=1e-3), X, y, method="newton")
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


def test_merging_the_words_of_single_texts_keeps_the_weights():
    X, y = documents(n_rows=60, n_words=3000)
    model = make("multinomial", tol=1e-12).fit(X, y)
    with problem_of(model, X, y) as problem:
        assert problem.merged[0].rows.n_features < 0.7 * len(np.unique(X.indices))
    peer = LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, y)
    assert_allclose(model.coef_, peer.coef_, atol=1e-4)


@pytest.mark.parametrize("loss", ["multinomial", "crammer_singer"])
def test_many_rows_are_judged_by_a_sample_of_their_hessian(loss):
    """Under so weak a decay no duality gap closes."""
    X, y = blobs(5000, 5, spread=0.5)
    model, result = fit_with(make(loss, weight_decay=1e-8), X, y)
    assert (result.methods, result.message) == (("lbfgs",), "")
    assert excess(model, X, y) < accuracy_of(loss)


def test_one_row_of_sentinels_takes_few_steps():
    X, y = blobs(600, 200, 40, spread=0.3)
    X[5] = -999
    model, result = fit_with(make("multinomial"), X.astype(np.float32), y)
    assert (result.methods, result.message) == (("lbfgs",), "")
    assert model.n_iter_ < 200
