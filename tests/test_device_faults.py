"""A fit steers round the known faults of GPUs, and refuses one with any other."""

import dask
import dask.array as da
import numpy as np
import pytest
import torch
from device_passes import FORMS, LOSS, check_pass, problem, traffic_of
from models import blobs, make
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, log_expit
from simulated_gpu import Gpu, allows_tf32, aten

from skspw._engines import make_engine
from skspw._engines.device import backend, engine
from skspw._fit import loss_of
from skspw._losses import GeneralizedLogistic

X, y = blobs(60)
X = X.astype(np.float32)


@pytest.fixture
def matmul_switches():
    matmul = torch.backends.cuda.matmul
    yield matmul
    torch.set_float32_matmul_precision("highest")


def check_single_pass(gpu, block, point):
    """Of the one-vs-all logistic loss in float32, against its formula."""
    X, point = block.X.astype(np.float32), point.astype(np.float32)
    center = np.zeros(X.shape[1], np.float32)
    with gpu.installed():
        on_gpu = make_engine("auto", gpu.kind, X)
        found = on_gpu.loss_and_gradient(block._replace(X=X), LOSS, point, center)
    signs, weights = 2 * np.eye(3)[block.labels] - 1, point.astype(float)
    z = signs * (X @ weights[:-1] + weights[-1])
    slopes = -signs * expit(-z) * block.sample_weight[:, None]
    gradient = np.vstack([X.T @ slopes, slopes.sum(0)])
    assert found[0] == pytest.approx(-block.sample_weight @ log_expit(z).sum(1), 1e-5)
    assert_allclose(found[1], gradient, atol=2e-5 * abs(gradient).max())


def test_the_simulation_has_the_faults(matmul_switches):
    with Gpu("mps").installed():
        ones = torch.ones(1, 32_767, device="mps")
        assert (ones @ ones.T).item() > 36_000
        assert (1e-8 * ones).expm1().sum().item() == 0
        with pytest.raises(AssertionError, match="crash"):
            torch.repeat_interleave(ones.long()[0, 1:], output_size=32_766)
    matmul_switches.allow_tf32 = True
    with Gpu().installed():
        near_one = torch.full((1, 1), 1.0001, device="cuda")
        assert (near_one @ near_one).item() == 1


@pytest.mark.parametrize("shape", [(40_000, 2), (6, 40_000)], ids=["tall", "wide"])
def test_long_products_on_mps(shape):
    block, point, _ = problem(np.asarray, *shape)
    check_single_pass(Gpu("mps"), block, point / np.sqrt(shape[1]))


@pytest.mark.parametrize("holds", ["all", "none"])
def test_sparse_rows_on_mps_go_up_in_padded_pieces(holds, monkeypatch):
    monkeypatch.setattr(backend, "PIECE_VALUES", 100)
    block, point, _ = problem(sparse.csr_array, 150, 8)
    check_single_pass(Gpu.that_holds(holds, "mps"), block, point)


@pytest.mark.parametrize("q", [1e-8, 0.7, 1])
def test_generalised_cross_entropy_keeps_its_digits_on_mps(q):
    z = np.array([-np.inf, -200, -5, 0, 3, 15], np.float32)
    with Gpu("mps").installed():
        values = GeneralizedLogistic(q)(torch.tensor(z, device="mps")).cpu()
    assert_allclose(values, -np.expm1(q * log_expit(z.astype(float))) / q, rtol=1e-5)


@pytest.mark.parametrize("holds", ["all", "none"])
def test_sparse_batches_take_few_shapes_on_mps(holds):
    """The rows are long, so that chunks end where their values fill the room."""
    random = np.random.default_rng(0)
    rows = sparse.csr_array(random.random((64, 120)) < 0.5, dtype=np.float32)
    model = make("ova_squared", solver="adamw", batch_size=16, max_iter=8, device="mps")
    traffic = traffic_of(model, rows, np.arange(64) % 3, Gpu.that_holds(holds, "mps"))
    scatters = {
        graph for graph in traffic.graphs if graph[0] is aten.index_add_.default
    }
    assert len(scatters) <= 16 < traffic.operations.count(aten.index_add_.default) / 4


@pytest.mark.parametrize("switch", ["precision", "allow_tf32", "fp32_precision"])
def test_tf32_does_not_reach_a_pass_and_stays_allowed(switch, matmul_switches):
    if switch == "precision":
        torch.set_float32_matmul_precision("high")
    elif hasattr(matmul_switches, switch):
        setattr(matmul_switches, switch, "tf32" if "fp32" in switch else True)
    else:
        pytest.skip("needs torch 2.9")
    gpu, seen = Gpu(), set()
    gpu.before_operation = lambda: seen.add(allows_tf32())
    block, point, _ = problem()
    check_single_pass(gpu, block, 10 * point)
    assert seen == {allows_tf32()} == {True}


def test_tf32_can_be_switched_on_in_one_way_and_off_in_another(matmul_switches):
    if not hasattr(matmul_switches, "fp32_precision"):
        pytest.skip("needs torch 2.9")
    torch.set_float32_matmul_precision("high")
    matmul_switches.fp32_precision = "ieee"
    block, point, _ = problem()
    check_single_pass(Gpu(), block, 10 * point)


def test_a_card_that_torch_has_no_kernels_for():
    gpu = Gpu()
    gpu.has_kernels = False
    with pytest.raises(ValueError, match=r"'cuda' cannot be used.* no kernel image"):
        traffic_of(make("multinomial", device="cuda"), X, y, gpu)


@pytest.mark.usefixtures("unchecked_device")
def test_a_pluggable_allocator_has_no_statistics():
    gpu, model = Gpu(), make("ova_squared", device="cuda")
    gpu.has_pluggable_allocator = True
    assert traffic_of(model, X, y, gpu).uploads.count(X.nbytes) == 1
    assert_allclose(model.coef_, make("ova_squared").fit(X, y).coef_, atol=1e-4)


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_a_full_device_is_called_full(kind):
    with pytest.raises(ValueError, match=f"'{kind}' has too little free memory"):
        traffic_of(make("multinomial", device=kind), X, y, Gpu(kind, memory=0))


@pytest.mark.parametrize("solver", ["lbfgs", "adamw"])
@pytest.mark.parametrize(
    ("convert", "operation", "fault"),
    [
        (np.asarray, aten.mm, lambda result: 1.1 * result),
        (sparse.csr_array, aten.index_add_, lambda result: result.flip(0)),
        (np.asarray, aten.log_sigmoid_backward, lambda result: torch.nan * result),
    ],
)
def test_a_device_that_computes_wrongly_is_refused(convert, operation, fault, solver):
    gpu, model = Gpu(), make("ova_logistic", solver=solver, device="cuda")
    gpu.faults[operation] = fault
    with pytest.raises(ValueError, match=r"'cuda:0' computes wrong .* device='cpu'"):
        traffic_of(model, convert(X), y, gpu)
    assert not hasattr(model, "coef_")


def test_one_row_across_a_kink_does_not_condemn_a_device():
    block, point, center = problem()
    gpu, factors = Gpu(), iter([-1])
    gpu.faults[aten.mm] = lambda result: next(factors, 1) * result
    with gpu.installed():
        check_pass(make_engine("auto", "cuda", block.X), block, point, center)


@pytest.mark.parametrize("convert", FORMS)
@pytest.mark.parametrize(("scale", "weight"), [(0, 1), (1e-150, 1), (1e9, 1e200)])
def test_nor_do_extreme_data(convert, scale, weight):
    block, point, _ = problem(lambda X: convert(scale * X))
    block = block._replace(sample_weight=weight * block.sample_weight)
    with Gpu().installed():
        make_engine("auto", "cuda", block.X).check(block, LOSS, point, np.zeros(4))


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_nor_does_a_gradient_that_cancels(kind):
    """Each point has the same weight in both classes, so the terms sum to zero."""
    random = np.random.default_rng(0)
    rows = np.tile(random.normal(size=(20, 1)).astype(np.float32), (3, 1))
    parts = random.uniform(0.5, 2, (2, 20))
    labels, weights = np.arange(60) // 40, np.append(parts, parts.sum(0))
    model = make("ova_hinge", solver="adamw", batch_size=20, max_iter=2)
    expected = model.fit(rows, labels, weights).coef_
    with Gpu(kind).installed():
        model.set_params(device=kind).fit(rows, labels, weights)
    assert_allclose(model.coef_, expected, atol=1e-4)


def test_the_check_is_one_small_pass_for_each_loss():
    block, point, center = problem(n_rows=3000)
    with Gpu.that_holds("none").installed() as gpu:
        on_gpu, traffic = make_engine("auto", "cuda", block.X), gpu.new_traffic()
        for loss in LOSS, LOSS, loss_of(make("hinge")):
            on_gpu.check(block, loss, point, center)
    assert traffic.syncs == 2
    assert sum(traffic.uploads) < block.X.nbytes / 10


def test_a_dask_worker_checks_once_a_fit(monkeypatch):
    checks = []
    monkeypatch.setattr(engine, "require_cpus_gradient", lambda *a: checks.append(a))
    with dask.config.set(scheduler="synchronous"):
        for _ in range(2):
            traffic_of(make("ova_squared", device="cuda"), da.from_array(X, 30), y)
    assert len(checks) == 2
