"""What goes to a simulated GPU, and how often the host waits for it."""

import numpy as np
import pytest
import torch
from device_passes import FORMS, LOSS, check_pass, problem, traffic_of
from models import LOSSES, blobs, make, problem_of
from scipy import sparse
from simulated_gpu import Gpu

from skspw import WeightDecayCV
from skspw._engines import make_engine
from skspw._engines.fused import FusedEngine
from skspw._fit import loss_of
from skspw._rows import memory
from skspw._rows.base import Block

pytestmark = pytest.mark.usefixtures("unchecked_device")


def test_the_simulation_notices_what_a_gpu_would():
    with Gpu().installed() as gpu:
        a = torch.ones(3).to("cuda")
        assert (gpu.traffic.uploads, gpu.traffic.syncs) == ([12], 1)
        a.sum().item(), a[a > 0], a.nonzero(), bool(a.any()), a.cpu()
        a.long().repeat_interleave(a.long())
        assert gpu.traffic.reads == 6
        for other in torch.ones(3), torch.ones(3, device="cuda:1"):
            with pytest.raises(RuntimeError, match="got tensors on"):
                a + other
        with pytest.raises(TypeError, match="numpy"):
            a.numpy()
    with Gpu("mps").installed(), pytest.raises(TypeError, match="float64"):
        torch.ones(3, device="mps").double()


@pytest.mark.parametrize("name", LOSSES)
def test_no_loss_waits_for_the_device(name):
    block, point, center = problem(n_rows=20)
    exact = loss_of(make(name))
    with Gpu().installed() as gpu:
        engine = make_engine("auto", "cuda", block.X)
        for loss in exact, exact.smoothed(0.1):
            traffic = gpu.new_traffic()
            check_pass(engine, block, point, center, loss)
            assert traffic.syncs == 1


@pytest.mark.parametrize("holds", ["all", "none"])
@pytest.mark.parametrize("step", [1, -2], ids=["whole", "subset"])
@pytest.mark.parametrize("convert", FORMS)
def test_a_pass_waits_once_however_many_chunks_it_has(convert, step, holds):
    n_operations = []
    for n_rows in 60, 400:
        block, point, center = problem(convert, n_rows)
        block = block.take(block.index[::step])
        with Gpu.that_holds(holds).installed() as gpu:
            engine = make_engine("auto", "cuda", block.X, block)
            for _ in range(2):
                traffic = gpu.new_traffic()
                check_pass(engine, block, point, center)
                assert traffic.syncs == 1
        n_operations.append(len(traffic.operations))
        assert (sum(traffic.uploads) <= point.nbytes + center.nbytes) == (
            holds == "all"
        )
    assert n_operations[1] > 3 * n_operations[0]


@pytest.mark.parametrize(("engine", "device"), [("auto", "cuda"), ("torch", "cpu")])
def test_the_loss_alone_takes_no_derivative(engine, device, monkeypatch):
    block, point, center = problem()
    monkeypatch.delattr(torch.autograd, "grad")
    with Gpu().installed():
        value = make_engine(engine, device, block.X).loss(block, LOSS, point, center)
    assert value == pytest.approx(FusedEngine().loss(block, LOSS, point, center))


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_the_value_is_summed_in_float64(kind):
    X, labels = np.zeros((1001, 1), np.float32), np.zeros(1001, np.int32)
    block = Block(X, labels, np.r_[2.0**30, np.ones(1000)], np.arange(1001))
    loss = loss_of(make("ova_hinge")).binary()
    with Gpu(kind).installed():
        engine = make_engine("auto", kind, X)
        assert engine.loss(block, loss, np.zeros((2, 1), np.float32), X[0]) == (
            2**30 + 1000,
        )


@pytest.mark.parametrize("index", [[], [0], [2, 0], [1, 1, 3]])
def test_rows_may_be_missing_empty_or_repeated(index):
    block, point, center = problem(n_rows=4)
    parts = [1.0, 2, 3, 4], [3, 1, 3, 0], [0, 0, 3, 3, 4]  # Unsorted, with a repeat.
    block = block._replace(X=sparse.csr_array(parts), index=np.array(index, int))
    with Gpu().installed():
        engine = make_engine("auto", "cuda", block.X)
        check_pass(engine, block, point, center)
        value = engine.loss(block, LOSS, point, center)
    assert value == pytest.approx(FusedEngine().loss(block, LOSS, point, center))


def test_shards_are_for_the_host_alone(monkeypatch):
    monkeypatch.setattr(memory, "_MIN_SHARD_PRODUCTS", 100)
    X, y = blobs(2000)
    model = make("ova_logistic", device="cuda")
    with Gpu().installed() as gpu, problem_of(model, X, y) as problem:
        assert problem.rows.sum(lambda shard: (1,)) == (16,)
        traffic, point = gpu.new_traffic(), np.zeros((5, 3))
        value, _ = problem.loss_and_gradient(LOSS, point, problem.rows)
        problem.derivatives(LOSS, point).nonzero(problem.rows)
    assert value == pytest.approx(2000 * 3 * np.log(2))
    assert (traffic.syncs, len(traffic.threads)) == (1, 1)


@pytest.mark.filterwarnings("ignore:The best weight decay")
@pytest.mark.parametrize("convert", FORMS)
def test_a_search_uploads_each_folds_rows_once_for_all_its_decays(convert):
    X, y = blobs(1500, 5)
    model = make("ova_logistic", device="cuda")
    search = WeightDecayCV(model, weight_decays=[1, 100], cv=3)
    uploads = traffic_of(search, convert(X), y).uploads
    assert (uploads.count(X.nbytes * 2 / 3), uploads.count(X.nbytes)) == (3, 1)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_a_whole_fit_waits_as_often_in_one_chunk_as_in_many(l1_ratio):
    X, y = blobs(150)
    model = make("ova_squared", l1_ratio=l1_ratio, device="cuda")
    one, *many = (
        traffic_of(model, X, y, gpu)
        for gpu in (Gpu(), Gpu.that_holds("all"), Gpu.that_holds("none"))
    )
    for traffic in many:
        assert len(traffic.operations) > 2 * len(one.operations)
        assert traffic.syncs == one.syncs
