"""CUDA gives the model that the CPU gives."""

import numpy as np
import pytest
import torch
from models import LOSSES, SOLVERS, blobs, documents, make
from scipy import sparse

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("convert", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("loss", LOSSES)
def test_same_objective_in_numpy(loss, solver, convert):
    X, y = blobs()
    on_cpu = make(loss, solver=solver).fit(convert(X), y)
    on_gpu = make(loss, solver=solver, device="cuda").fit(convert(X), y)
    assert type(on_gpu.coef_) is np.ndarray
    assert on_gpu.objective_ == pytest.approx(on_cpu.objective_, rel=0.01)


def test_text_stays_on_the_device_that_was_asked_for():
    X, y = documents()
    assert make("multinomial", device="cuda").fit(X, y).solver_ == "lbfgs"
    with pytest.raises(ValueError, match="device='cpu'"):
        make("multinomial", device="cuda", solver="dual").fit(X, y)
