"""A real GPU gives the model that the CPU gives, and is waited for once a pass."""

import warnings

import numpy as np
import pytest
import torch
from models import LOSSES, SOLVERS, blobs, documents, make, problem_of
from numpy.testing import assert_allclose
from scipy import sparse

from skspw import KernelClassifierCV, WeightDecayCV
from skspw._engines.device.backend import Backend
from skspw._fit import loss_of

DEVICE = "mps" if torch.backends.mps.is_available() else "cuda"
pytestmark = pytest.mark.skipif(
    DEVICE == "cuda" and not torch.cuda.is_available(), reason="needs a GPU"
)
on_cuda = pytest.mark.skipif(DEVICE != "cuda", reason="needs CUDA")


def sparse32(X):
    return sparse.csr_array(X, dtype=np.float32)


FORMS = [
    np.float32,
    sparse32,
    pytest.param(np.asarray, marks=on_cuda),
    pytest.param(sparse.csr_array, marks=on_cuda),
]


@pytest.fixture(params=["resident", "streamed"])
def placement(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(Backend, "free_memory", lambda self: 0)


@pytest.mark.parametrize("convert", FORMS)
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("loss", LOSSES)
def test_same_objective_in_numpy(loss, solver, convert, placement):
    X, y = blobs()
    weights = np.arange(len(y)) % 3
    on_cpu = make(loss, solver=solver).fit(convert(X), y, weights)
    on_gpu = make(loss, solver=solver, device=DEVICE).fit(convert(X), y, weights)
    assert type(on_gpu.coef_) is np.ndarray
    assert on_gpu.objective_ == pytest.approx(on_cpu.objective_, rel=0.01)


@pytest.mark.parametrize("convert", FORMS)
def test_adamw_takes_the_same_steps(convert, placement):
    X, y = blobs()
    on_cpu, on_gpu = (
        make("multinomial", solver="adamw", max_iter=5, device=device)
        .fit(convert(X), y)
        .partial_fit(convert(X), y)
        for device in ("cpu", DEVICE)
    )
    assert_allclose(on_gpu.coef_, on_cpu.coef_, atol=1e-4)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_wide_text(l1_ratio, placement):
    X, y = documents(n_rows=60, n_words=5000)
    on_cpu, on_gpu = (
        make("multinomial", solver="lbfgs", l1_ratio=l1_ratio, device=device)
        for device in ("cpu", DEVICE)
    )
    expected = on_cpu.fit(sparse32(X), y).objective_
    assert on_gpu.fit(sparse32(X), y).objective_ == pytest.approx(expected, rel=1e-3)


def test_a_memmap_of_several_pieces(tmp_path):
    X, y = blobs(50_000, 100, spread=0.1)
    np.save(tmp_path / "X.npy", X.astype(np.float16))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    expected = make("multinomial").fit(X, y).objective_
    model = make("multinomial", device=DEVICE).fit(X, y)
    assert model.objective_ == pytest.approx(expected, rel=1e-3)


@pytest.mark.filterwarnings("ignore:The best weight decay")
def test_a_search_in_threads():
    X, y = blobs(600)
    on_cpu, on_gpu = (
        WeightDecayCV(
            make("multinomial", device=device), scoring="neg_log_loss", n_jobs=3
        ).fit(np.float32(X), y)
        for device in ("cpu", DEVICE)
    )
    assert on_gpu.best_score_ == pytest.approx(on_cpu.best_score_, rel=0.01)


def test_autocast_does_not_reach_a_fit():
    X, y = blobs()
    model = make("multinomial", device=DEVICE)
    expected = model.fit(np.float32(X), y).objective_
    with torch.autocast(DEVICE):
        model.fit(np.float32(X), y)
    assert model.objective_ == pytest.approx(expected, rel=1e-6)


def test_tf32_does_not_reach_a_fit():
    X, y = blobs(2000, 64, 16, spread=0.2)
    model = make("multinomial", solver="adamw", max_iter=2, device=DEVICE)
    expected = model.fit(np.float32(X), y).coef_
    torch.set_float32_matmul_precision("medium")
    try:
        model.fit(np.float32(X), y)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert_allclose(model.coef_, expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(100_000, 20), (200, 50_000)], ids=["tall", "wide"])
def test_long_products(shape):
    X, y = blobs(*shape, n_classes=20, spread=0.1)
    on_cpu, on_gpu = (
        make("multinomial", solver="lbfgs", device=device).fit(np.float32(X), y)
        for device in ("cpu", DEVICE)
    )
    assert on_gpu.objective_ == pytest.approx(on_cpu.objective_, rel=2e-3)


def test_text_stays_on_the_device_that_was_asked_for():
    X, y = documents()
    assert make("multinomial", device=DEVICE).fit(sparse32(X), y).solver_ == "lbfgs"
    with pytest.raises(ValueError, match="device='cpu'"):
        make("multinomial", device=DEVICE, solver="dual").fit(sparse32(X), y)


def count_syncs(function, *args):
    """As CUDA's own backend reports them."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            function(*args)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(each.message) for each in caught)


@on_cuda
@pytest.mark.usefixtures("unchecked_device")
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", LOSSES)
def test_one_sync_a_pass(name, convert, placement):
    X, y = blobs(300)
    model = make(name, device=DEVICE)
    with problem_of(model, convert(X), y) as problem:
        args = loss_of(model).smoothed(0.1), np.zeros((5, 3)), problem.rows
        assert count_syncs(problem.loss_and_gradient, *args) == 1


@on_cuda
def test_a_fit_streams_when_an_allocation_fails():
    X, y = blobs(400_000, 100, spread=0.1)
    expected = make("multinomial").fit(X, y).objective_
    torch.cuda.empty_cache()
    total = torch.cuda.mem_get_info()[1]
    allowed = torch.cuda.memory_reserved() + X.nbytes / 2
    torch.cuda.set_per_process_memory_fraction(allowed / total)
    try:
        model = make("multinomial", device=DEVICE).fit(X, y)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert model.objective_ == pytest.approx(expected, rel=1e-3)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.filterwarnings("ignore:The best weight decay")
def test_threads_keep_the_callers_device():
    def n_allocations():
        stats = map(torch.cuda.memory_stats, range(2))
        return np.array([each.get("allocation.all.allocated", 0) for each in stats])

    before = n_allocations()
    with torch.cuda.device(1):
        WeightDecayCV(make("multinomial", device="cuda"), n_jobs=3).fit(*blobs())
    assert (n_allocations() > before).tolist() == [False, True]


def test_the_kernel_model_is_that_of_the_cpu():
    X = np.random.default_rng(0).normal(size=(3000, 4))
    y = X[:, 0] * X[:, 1] > 0
    on_cpu, on_gpu = (
        KernelClassifierCV(device=device).fit(X[:2500], y[:2500]).predict(X[2500:])
        for device in ("cpu", DEVICE)
    )
    assert np.mean(on_cpu == on_gpu) > 0.98
