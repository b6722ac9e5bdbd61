"""Small passes and fits, for the tests on a simulated GPU."""

import numpy as np
import pytest
from models import blobs, make
from numpy.testing import assert_allclose
from scipy import sparse
from simulated_gpu import Gpu

from skspw._engines.fused import FusedEngine
from skspw._fit import loss_of
from skspw._rows.base import Block

LOSS = loss_of(make("ova_logistic"))
FORMS = [np.asarray, sparse.csr_array]


def problem(convert=np.asarray, n_rows=120, width=4, seed=0):
    X, y = blobs(n_rows, width, seed=seed)
    X[X < 0] = 0
    random = np.random.default_rng(seed)
    weights = random.uniform(0.5, 2, n_rows)
    block = Block(convert(X), y.astype(np.int32), weights, np.arange(n_rows))
    point = random.normal(0, 0.1, (width + 1, 3))
    return block, point, random.standard_normal(width)


def check_pass(engine, block, point, center, loss=LOSS):
    value, gradient = engine.loss_and_gradient(block, loss, point, center)
    expected = FusedEngine().loss_and_gradient(block, loss, point, center)
    assert value == pytest.approx(expected[0], rel=1e-12)
    assert_allclose(gradient, expected[1], atol=1e-9)


def traffic_of(model, X, y, gpu=None):
    with (gpu or Gpu()).installed() as gpu:
        model.fit(X, y)
    return gpu.traffic
