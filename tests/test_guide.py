"""What the docs say of the loss curve, and of when abandoned classes are named."""

import numpy as np
import pytest
from models import blobs, make

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

GCE = "generalized_cross_entropy"


def rises(model):
    curve = np.array(model.loss_curve_)
    return np.diff(curve) / curve[:-1]


def test_the_multinomial_curve_only_falls():
    model = make("multinomial", solver="lbfgs").fit(*blobs(500, spread=1))
    assert rises(model).max() < 1e-12
    assert model.loss_curve_[-1] == pytest.approx(model.objective_)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_shared_loss_rises_after_its_convex_start(l1_ratio):
    model = make("logistic", solver="lbfgs", l1_ratio=l1_ratio)
    assert rises(model.fit(*blobs(500, spread=1))).max() > 0.1


def test_the_curve_of_adamw_is_a_mean_loss_without_the_penalty():
    X, y = blobs(200)
    model = make("multinomial", solver="adamw", learning_rate=1e-9, max_iter=1)
    log_loss = -model.fit(X, y).predict_log_proba(X)[np.arange(200), y].mean()
    assert model.loss_curve_ == [pytest.approx(log_loss, rel=1e-5)]


def test_of_two_classes_only_a_non_convex_loss_names_the_one_it_lost():
    random = np.random.default_rng(0)
    y = random.random(2000) < 0.1
    X = random.standard_normal((2000, 2)) + 0.8 * y[:, None]
    assert make("multinomial").fit(X, y).predict(X).any()
    assert not make("hinge").fit(X, y).predict(X).any()
    with pytest.warns(UserWarning, match="abandoned 1 of 2"):
        make(GCE, q=1).fit(X, y)


def test_adamw_names_many_lost_classes_in_fit_alone():
    X, y = np.zeros((30, 2)), np.arange(30) % 3
    model = make("multinomial", solver="adamw", max_iter=1, random_state=0)
    assert len(set(model.partial_fit(X, y, classes=[0, 1, 2]).predict(X))) == 1
    with pytest.warns(UserWarning, match="abandoned 2 of 3"):
        model.fit(X, y)
