"""The paper's recipe against plain PyTorch."""

import numpy as np
import pytest
import reference
import torch
from models import LOSSES, blobs, make
from numpy.testing import assert_allclose

from skspw._solvers.stochastic.adamw import MeanLoss

X, y = blobs(100)


def adamw(loss="hinge", **params):
    return make(loss, solver="adamw", **params)


@pytest.mark.parametrize("engine", ["auto", "torch"])
@pytest.mark.parametrize("loss", LOSSES)
def test_takes_the_steps_of_torch_optim(loss, engine, monkeypatch):
    steps, true = [], MeanLoss.__call__

    def spy(self, weights, batch):
        steps.append((torch.tensor(weights), batch))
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


def test_divergence_is_an_error():
    with pytest.raises(ValueError, match="diverged"):
        adamw("exponential").fit(1e4 * X, y)
