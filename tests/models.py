"""Every loss by name, and small problems to fit."""

import tracemalloc
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from skspw import OvASharedPiecewiseClassifier, SurrogateLinearClassifier
from skspw._base import fitted_copy
from skspw._fit import fit_linear, loss_of, penalty_of
from skspw._options import SolverOptions
from skspw._solvers.dual import progress
from skspw._solvers.proximal.step import ProximalStep
from skspw._solvers.smooth import SmoothStep

SHARED = ["logistic", "hinge", "squared_hinge", "exponential"]
LINEAR = [
    "multinomial",
    "crammer_singer",
    "weston_watkins",
    "generalized_cross_entropy",
    "ova_logistic",
    "ova_hinge",
    "ova_squared_hinge",
    "ova_exponential",
    "ova_squared",
]
LOSSES = SHARED + LINEAR
SOLVERS = ["lbfgs", "adamw"]
SMOOTH_CONVEX = [
    "multinomial",
    "ova_logistic",
    "ova_squared_hinge",
    "ova_exponential",
    "ova_squared",
]
CONVEX_HINGES = ["crammer_singer", "weston_watkins", "ova_hinge"]


def make(loss, **params):
    kind = OvASharedPiecewiseClassifier if loss in SHARED else SurrogateLinearClassifier
    return kind(loss, **{"random_state": 0, **params})


def make_lbfgs(loss, **params):
    return make(loss, **{"solver": "lbfgs", **params})


def problem_of(model, X, y, sample_weight=None):
    """A context that gives the `Problem` which this model's solver would see."""
    data = model._training_data(X, y, sample_weight)
    return data.problem(SolverOptions.of(model))


def peak_of_fit(model, X, y):
    """The most memory that fitting the model takes, in bytes."""
    tracemalloc.start()
    try:
        model.fit(X, y)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def fit_with(model, X, y, sample_weight=None, method=None, **options):
    """The model fitted under more `SolverOptions`, and the `FitResult`.

    `method` is "lbfgs" or "newton" for that part of the ladder alone, or "sdca" for a
    dual solver that never gives up for being slow.
    """
    data, loss = model._training_data(X, y, sample_weight), loss_of(model)
    options = replace(SolverOptions.of(model), **options)
    with ExitStack() as stack:
        if method == "sdca":
            stack.enter_context(
                patch.object(progress, "lbfgs_sweeps", lambda *_: np.inf)
            )
        for kind in [SmoothStep, ProximalStep] * (method in ("lbfgs", "newton")):
            stack.enter_context(patch.object(kind, "rungs", _only(method, kind.rungs)))
        result = fit_linear(data, loss, penalty_of(model, data), options)
    return fitted_copy(model, result, data), result


def _only(method, rungs):
    def kept(step):
        if method == "newton":
            step.move_to_double()
        return [rung for rung in rungs(step) if rung.is_newton == (method == "newton")]

    return kept


def accuracy_of(loss):
    """How close to the optimum the default `tol` promises to get."""
    return 1e-3 if loss in SMOOTH_CONVEX else 1e-2


def blobs(n_rows=120, n_features=4, n_classes=3, spread=1.5, seed=0):
    """Gaussian classes that overlap."""
    random = np.random.default_rng(seed)
    y = random.permutation(n_rows) % n_classes
    centers = spread * random.standard_normal((n_classes, n_features))
    return centers[y] + random.standard_normal((n_rows, n_features)), y


def documents(n_rows=150, n_words=300, n_classes=4, seed=0):
    """Tf-idf of short texts, in which each class favours some words."""
    random = np.random.default_rng(seed)
    y = random.permutation(n_rows) % n_classes
    odds = random.lognormal(0, 1.2, (n_classes, n_words)) / np.arange(9, n_words + 9)
    counts = random.multinomial(12, (odds / odds.sum(1, keepdims=True))[y])
    return sparse.csr_array(TfidfTransformer().fit_transform(counts)), y


def spread_out(X, width, seed=0):
    """X as CSR among empty columns, and where its own columns went."""
    X, random = sparse.csr_array(X), np.random.default_rng(seed)
    columns = np.sort(random.choice(width, X.shape[1], replace=False))
    indices, indptr = columns[X.indices].astype(np.int32), X.indptr.astype(np.int32)
    arrays = X.data.copy(), indices, indptr
    return sparse.csr_array(arrays, (X.shape[0], width)), columns


def long_tail(n_classes=30, most=100, n_test=3000, seed=0):
    """Short texts, whose class of rank r has `most` / r of the training ones."""
    random = np.random.default_rng(seed)
    sizes = np.maximum(3, most // np.arange(1, n_classes + 1))
    y = np.r_[np.arange(n_classes).repeat(sizes), np.arange(n_test) % n_classes]
    own = 100 + 8 * y[:, None] + random.integers(12, size=(len(y), 4))
    common = random.zipf(1.3, size=(len(y), 8)) % 400
    texts = np.array([" ".join(f"w{w}" for w in row) for row in np.c_[own, common]])
    return texts[:-n_test], y[:-n_test], texts[-n_test:], y[-n_test:]


def embeddings(sizes, n_features=128, noise=2.0, n_test=3000, seed=0):
    """Rows of unit length in float32, with `sizes` training rows in the classes."""
    random, n_classes = np.random.default_rng(seed), len(sizes)
    y = np.r_[np.arange(n_classes).repeat(sizes), np.arange(n_test) % n_classes]
    topics = random.normal(size=(n_classes, 12)) @ random.normal(size=(12, n_features))
    X = topics[y] / 12**0.5 + noise * random.normal(size=(len(y), n_features)) + 1
    X = normalize(X).astype(np.float32)
    return X[:-n_test], y[:-n_test], X[-n_test:], y[-n_test:]
