"""The lemma, theorem and corollary of Zhang and Agarwal, and their experiments."""

import numpy as np
import pytest
import torch
from models import blobs, make
from numpy.testing import assert_allclose, assert_array_equal
from reference import pairwise_definition

from skspw.datasets import load_letter, make_linear_cube, make_linear_disk
from skspw.nn import SurrogateLoss


def random_model(seed):
    """A model with random weights. With an odd seed many of its scores tie."""
    random = np.random.default_rng(seed)
    n_classes = random.integers(3, 9)
    model = make("logistic").fit(*blobs(n_classes=n_classes, spread=5))
    X, weights = (
        random.standard_normal((200, 4)),
        random.standard_normal((n_classes, 5)),
    )
    if seed % 2:
        X, weights = X.round(), weights.round()
    model.coef_, model.intercept_ = weights[:, :-1], weights[:, -1]
    return model, X, X @ model.coef_.T + model.intercept_


@pytest.mark.parametrize("seed", range(10))
def test_lemma_1_and_corollary_4(seed):
    model, X, g = random_model(seed)
    f = model.decision_function(X)
    assert_allclose(f, pairwise_definition(torch.tensor(g)), atol=1e-12)
    assert_array_equal(f >= 0, g == g.max(1, keepdims=True))
    assert_array_equal(f.argmax(1), g.argmax(1))
    assert_array_equal(model.predict(X), g.argmax(1))
    assert_array_equal(model.to_linear_().predict(X), g.argmax(1))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("loss", "price"), [("ova_logistic", np.log(2)), ("ova_hinge", 1)]
)
def test_theorem_2_bounds_each_mistake(loss, price, seed):
    model, X, g = random_model(seed)
    y = np.random.default_rng(seed).integers(g.shape[1], size=len(X))
    criterion = SurrogateLoss(loss, shared_piecewise=True, reduction="none")
    losses = criterion(torch.tensor(g), torch.tensor(y)).numpy()
    assert ((model.predict(X) != y) <= losses / (2 * price) + 1e-12).all()


@pytest.mark.parametrize("margin", ["logistic", "hinge"])
@pytest.mark.parametrize(
    ("generate", "n_train"), [(make_linear_disk, 30_000), (make_linear_cube, 40_000)]
)
def test_shared_scores_recover_a_linear_model(generate, n_train, margin):
    X, y = generate(n_train + 10_000)
    shared, plain = (
        make(loss, weight_decay=1e-3)
        .fit(X[:n_train], y[:n_train])
        .score(X[n_train:], y[n_train:])
        for loss in (margin, f"ova_{margin}")
    )
    assert shared >= 0.985
    assert plain <= shared - 0.02


def test_shared_hinge_beats_multinomial_on_letter():
    X, y = load_letter(return_X_y=True)
    shared, multinomial = (
        make(loss).fit(X[:15_000], y[:15_000]).score(X[15_000:], y[15_000:])
        for loss in ("hinge", "multinomial")
    )
    assert shared >= max(0.78, multinomial + 0.01)
