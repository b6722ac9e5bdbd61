"""The paper's recipe against plain PyTorch, and `partial_fit`."""

import pickle

import numpy as np
import pytest
import reference
import torch
from models import LOSSES, blobs, make
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score

from skspw._solvers.batches import MeanLoss

X, y = blobs(100)


def adamw(loss="hinge", **params):
    return make(loss, solver="adamw", **params)


@pytest.mark.parametrize("engine", ["auto", "torch"])
@pytest.mark.parametrize("loss", LOSSES)
def test_takes_the_steps_of_torch_optim(loss, engine, monkeypatch):
    steps, true = [], MeanLoss.__call__

    def spy(self, weights, batch):
        steps.append((weights.clone(), batch))
        return true(self, weights, batch)

    monkeypatch.setattr(MeanLoss, "__call__", spy)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = adamw(loss, weight_decay=0.3, max_iter=7, engine=engine).fit(X, y, weights)

    point = steps[0][0].clone().requires_grad_()
    assert 0.3 < point.abs().max() <= 1 / np.sqrt(4)
    optimizer = torch.optim.AdamW([point], lr=0.01, weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 5, 0.5)
    for epoch in range(7):
        pair = steps[2 * epoch : 2 * epoch + 2]
        assert sorted(np.r_[pair[0][1], pair[1][1]]) == list(range(100))
        for ours, batch in pair:
            assert_allclose(ours, point.detach(), atol=1e-7)
            g = torch.tensor(X[batch]) @ point[:-1] + point[-1]
            terms = reference.losses(loss, g, torch.tensor(y[batch]))
            optimizer.zero_grad()
            (terms * torch.tensor(weights[batch] / weights.mean())).mean().backward()
            optimizer.step()
        schedule.step()
    assert_allclose(np.c_[model.coef_, model.intercept_].T, point.detach(), atol=1e-7)
    terms = reference.losses(
        loss, torch.tensor(X) @ point[:-1] + point[-1], torch.tensor(y)
    )
    assert model.objective_ == pytest.approx(
        np.average(terms.detach(), weights=weights)
    )


def test_defaults():
    model = adamw().fit(X, y)
    assert (model.n_iter_, model.weight_decay_) == (50, 0.01)
    assert not hasattr(make("hinge"), "partial_fit")
    assert not adamw(fit_intercept=False).fit(X, y).intercept_.any()


def test_partial_fit_is_an_epoch_at_a_constant_rate():
    model = adamw(batch_size=100)
    for _ in range(8):
        model.partial_fit(X, y, classes=[0, 1, 2])
    whole = adamw(batch_size=100, max_iter=8, lr_halving_epochs=8).fit(X, y)
    assert_allclose(model.coef_, whole.coef_)
    assert_allclose(model.loss_curve_, whole.loss_curve_)


def test_moments_survive_pickling():
    model = adamw().partial_fit(X, y, classes=[0, 1, 2])
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)


@pytest.mark.parametrize("loss", ["hinge", "multinomial"])
def test_learns_a_row_at_a_time(loss):
    model = adamw(loss, learning_rate=0.1)
    for i in range(len(y)):
        model.partial_fit(X[i : i + 1], y[i : i + 1], classes=[0, 1, 2])
    assert model.score(X, y) > 0.85


@pytest.mark.parametrize("width", [2, 2000], ids=["eager", "lazy"])
@pytest.mark.parametrize("kind", ["class_weight", "sample_weight"])
def test_weights_count_across_calls(kind, width):
    random = np.random.default_rng(0)
    y = (random.random(600) < 0.1).astype(int)
    X = sparse.csr_array(random.normal(size=(600, 2)) + 0.8 * y[:, None])
    X.resize(600, width)
    by_class = kind == "class_weight"
    model = adamw("multinomial", class_weight={0: 1, 1: 9} if by_class else None)
    model.set_params(learning_rate=0.03 if width == 2 else 0.003)
    for i in range(len(y)):
        weight = None if by_class else [1 + 8 * y[i]]
        model.partial_fit(X[[i]], y[[i]], classes=[0, 1], sample_weight=weight)
    peer = LogisticRegression(class_weight={0: 1, 1: 9}).fit(X, y)
    recall = recall_score(y, model.predict(X))
    assert recall == pytest.approx(recall_score(y, peer.predict(X)), abs=0.2)
    assert recall_score(y, LogisticRegression().fit(X, y).predict(X)) < 0.2 < recall


def test_partial_fit_keeps_its_state_when_it_cannot_learn():
    model = adamw().partial_fit(X, y, classes=[0, 1, 2])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"labels \[3\]"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="not the same"):
        model.partial_fit(X, y, classes=[0, 1, 2, 3])
    model.partial_fit(X, y, sample_weight=np.zeros(len(y)))
    assert pickle.dumps(model) == before


def test_partial_fit_needs_what_a_part_cannot_tell():
    with pytest.raises(ValueError, match="classes must be passed"):
        adamw().partial_fit(X, y)
    with pytest.raises(ValueError, match="balanced"):
        adamw(class_weight="balanced").partial_fit(X, y, classes=[0, 1, 2])


def test_divergence_is_an_error():
    with pytest.raises(ValueError, match="diverged"):
        adamw("exponential").fit(1e4 * X, y)
