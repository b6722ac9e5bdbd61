"""What a simulated GPU keeps, and what happens when its memory runs out."""

from itertools import count

import numpy as np
import pytest
from device_passes import FORMS, check_pass, problem, traffic_of
from models import blobs, make
from numpy.testing import assert_allclose
from simulated_gpu import Gpu

from skspw._engines import make_engine
from skspw._engines.device import backend
from skspw._fit import loss_of


@pytest.mark.usefixtures("unchecked_device")
@pytest.mark.parametrize("memory", [2**33, 2**21], ids=["resident", "streamed"])
def test_a_memmap_is_read_in_pieces_and_sent_in_its_own_dtype(
    memory, tmp_path, monkeypatch
):
    monkeypatch.setattr(backend, "PIECE_VALUES", 2**17)
    block, point, center = problem(n_rows=500, width=2000)
    np.save(tmp_path / "X.npy", block.X.astype(np.int16))
    X = np.asarray(np.load(tmp_path / "X.npy", mmap_mode="r"))[:, 1:]
    with Gpu(memory=memory).installed() as gpu:
        engine = make_engine("auto", "cuda", X, block := block._replace(X=X))
        check_pass(engine, block, point[1:], center[1:])
    assert max(gpu.traffic.uploads) <= X.nbytes / 7
    assert X.nbytes < sum(gpu.traffic.uploads) < 1.1 * X.nbytes
    assert (gpu.allocated >= X.nbytes) == (memory == 2**33)


@pytest.mark.parametrize("convert", FORMS)
@pytest.mark.parametrize(("memory", "fits"), [(700_000, True), (250_000, False)])
def test_free_memory_decides_without_a_failure(memory, fits, convert):
    block, point, center = problem(lambda X: convert(X + 1), n_rows=250, width=100)
    loss = loss_of(make("hinge")).smoothed(0.1)  # It takes the most memory.
    with Gpu(memory=memory).installed() as gpu:
        engine = make_engine("auto", "cuda", block.X, block)
        check_pass(engine, block, point, center, loss)
    assert gpu.n_failures == 0
    assert (gpu.allocated > 8 * 250 * 100) == fits


@pytest.mark.parametrize("kind", ["cuda", "mps"])
@pytest.mark.parametrize("solver", ["lbfgs", "adamw"])
@pytest.mark.parametrize("n_points", [4, pytest.param(60, marks=pytest.mark.slow)])
def test_memory_may_run_out_at_any_point(n_points, solver, kind):
    X, y = blobs(30)
    X = X.astype(np.float32)
    model = make("ova_squared", solver=solver, batch_size=16, device=kind)
    model.set_params(max_iter=2 if solver == "adamw" else None)
    n_operations = len(traffic_of(model, X, y, Gpu(kind)).operations)
    expected = model.coef_
    for moment in np.linspace(n_operations - 1, 8, n_points, dtype=int):
        gpu, clock = Gpu(kind), count()

        def fail(gpu=gpu, clock=clock, moment=moment):
            if next(clock) == moment:
                gpu.run_out_of_memory()

        gpu.before_operation = fail
        traffic_of(model, X, y, gpu)
        assert gpu.n_failures == 1
        assert_allclose(model.coef_, expected, atol=1e-6)


def test_a_device_that_overstates_its_memory_gets_smaller_chunks():
    block, point, center = problem(n_rows=300, width=100)
    gpu = Gpu(memory=200_000)
    gpu.reported_memory = 2**33
    with gpu.installed():
        engine = make_engine("auto", "cuda", block.X)
        check_pass(engine, block, point, center)
        n_failures = gpu.n_failures
        check_pass(engine, block, point, center)
    assert gpu.n_failures == n_failures > 1


@pytest.mark.parametrize("solver", ["lbfgs", "adamw"])
@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_no_room_for_the_weights_is_a_clear_error(kind, solver):
    X, y = blobs(30, 100)
    model = make("multinomial", solver=solver, device=kind)
    with pytest.raises(ValueError, match=f"'{kind}:0' has too little free memory"):
        traffic_of(model, X.astype(np.float32), y, Gpu(kind, memory=2000))
