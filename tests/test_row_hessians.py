"""The losses' Hessians against autograd, and the penalty against its definition."""

import numpy as np
import pytest
import torch
from models import LOSSES, make
from numpy.testing import assert_allclose

from skspw._fit import loss_of
from skspw._penalties import Penalty


def dense(curvature):
    n_rows, n_scores = curvature.base.shape
    columns = [curvature.column(k, np.arange(n_rows)) for k in range(n_scores)]
    return torch.from_numpy(np.stack(columns, -1))


@pytest.mark.parametrize("n_scores", [1, 5])
@pytest.mark.parametrize("name", LOSSES)
def test_hessians_match_autograd(name, n_scores):
    loss = loss_of(make(name)).smoothed(0.3)
    loss = loss.binary() if n_scores == 1 else loss
    random = np.random.default_rng(0)
    scores = torch.tensor(random.standard_normal((40, n_scores)))
    labels = torch.tensor(random.integers(max(2, n_scores), size=40))
    hessian = torch.autograd.functional.hessian(lambda g: loss(g, labels).sum(), scores)
    expected = torch.einsum("ijik->ijk", hessian)
    curvature = loss.curvature(scores, labels).numpy()
    actual = dense(curvature)
    assert_allclose(curvature.diagonal(), actual.diagonal(0, 1, 2), atol=1e-12)
    assert torch.linalg.eigvalsh(actual).min() > -1e-12
    if loss.margin.convex:
        assert_allclose(actual, expected, atol=1e-12)
    else:  # The concave part is left out, and the other rows are exact.
        assert torch.linalg.eigvalsh(actual - expected).min() > -1e-12
        assert 3 < ((actual - expected).abs().amax((1, 2)) < 1e-12).sum() < 40


def test_l2_penalty():
    weights, penalty = np.array([[3.0, -1], [0, 2]]), Penalty(4)
    gradient = np.ones_like(weights)
    penalty.add_gradient(weights, gradient)
    assert penalty.value(weights) == 28
    assert gradient.tolist() == [[13, -3], [1, 9]]
