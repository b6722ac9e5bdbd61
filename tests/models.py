"""Every loss by name, and small problems to fit."""

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from skspw import OvASharedPiecewiseClassifier, SurrogateLinearClassifier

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
