"""Both engines against the definitions, finite differences and each other."""

import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
import reference
import torch
from models import LOSSES, make
from numpy.testing import assert_allclose
from scipy import sparse

from skspw._engines import make_engine
from skspw._engines.autograd import AutogradEngine
from skspw._engines.device.backend import Backend
from skspw._engines.device.engine import DeviceEngine
from skspw._engines.fused import FusedEngine
from skspw._engines.kernel_table import KERNELS
from skspw._fit import loss_of
from skspw._losses import OneVsAll, margins
from skspw._rows.base import Block

# "auto" would hide a kernel that does not compile.
ENGINES = {
    "kernels": lambda X: FusedEngine(),
    "torch": lambda X: make_engine("torch", "cpu", X),
    "resident": lambda X: DeviceEngine(Backend.named("cpu"), AutogradEngine()),
    "auto": lambda X: make_engine("auto", "cpu", X),
}
FORMATS = {
    "float64": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "csr": sparse.csr_array,
    "fortran": np.asfortranarray,
}


def problem(n_rows, n_features, n_scores):
    """Small integers, so that scores tie exactly."""
    random = np.random.default_rng(0)
    X = random.integers(-1, 2, (n_rows, n_features)).astype(float)
    labels = random.integers(max(2, n_scores), size=n_rows).astype(np.int32)
    block = Block(
        X, labels, random.uniform(0.5, 2, n_rows), random.permutation(n_rows)[1:]
    )
    return block, random.integers(-1, 2, (n_features + 1, n_scores)) * 3 / 16


def evaluate(engine, block, loss, weights):
    dtype = block.X.dtype
    args = (
        block,
        loss,
        weights.astype(dtype),
        np.zeros(block.X.shape[1], dtype),
    )
    engine = ENGINES[engine](block.X)
    return *engine.loss_and_gradient(*args), engine.score_grad(*args)


@pytest.mark.parametrize("name", LOSSES)
def test_torch_engine_matches_the_definition_even_at_ties(name):
    block, weights = problem(60, 4, 5)
    point, rows = torch.tensor(weights, requires_grad=True), block.index
    g = torch.tensor(block.X[rows]) @ point[:-1] + point[-1]
    terms = reference.losses(name, g, torch.tensor(block.labels[rows]).long())
    expected = terms @ torch.tensor(block.sample_weight[rows])
    expected.backward()
    value, gradient, _ = evaluate("torch", block, loss_of(make(name)), weights)
    assert value == pytest.approx(expected.item())
    assert_allclose(gradient, point.grad, atol=1e-10)


@pytest.mark.parametrize("engine", ["kernels", "torch"])
@pytest.mark.parametrize("name", LOSSES)
def test_gradient_matches_finite_differences(name, engine):
    block, weights = problem(40, 3, 4)
    jitter, step = np.random.default_rng(1).standard_normal((2, *weights.shape))
    weights, step = weights + jitter / 3, 1e-6 * step
    exact = loss_of(make(name))
    for loss in (exact, exact.smoothed(0.3), *exact.convex_starts()):
        up, down = (
            evaluate(engine, block, loss, weights + s)[0] for s in (step, -step)
        )
        gradient = evaluate(engine, block, loss, weights)[1]
        assert (up - down) / 2 == pytest.approx((gradient * step).sum(), rel=1e-5)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("name", LOSSES)
def test_kernels_match_torch(name, form):
    exact = loss_of(make(name))
    tolerance = 2e-4 if form == "float32" else 1e-10
    # The shapes straddle the widths of vectors, tiles and blocks.
    for shape in [(2, 1, 3), (67, 5, 1), (130, 17, 7), (35, 70, 19)]:
        block, weights = problem(*shape)
        block = block._replace(X=FORMATS[form](block.X))
        for loss in (exact, exact.smoothed(0.1)):
            loss = loss.binary() if shape[2] == 1 else loss
            fused, plain = (
                evaluate(e, block, loss, weights) for e in ("kernels", "torch")
            )
            for actual, expected in zip(fused, plain, strict=True):
                size = np.abs(np.asarray(expected)).max()
                assert_allclose(actual, expected, atol=tolerance * max(1, size))


@pytest.mark.parametrize("name", [name for name in LOSSES if "exponential" not in name])
def test_kernels_are_accurate_at_huge_scores(name):
    block, weights = problem(50, 4, 4)
    loss = loss_of(make(name))
    fused, plain = (
        evaluate(e, block, loss, 2**20 * weights) for e in ("kernels", "torch")
    )
    assert fused[0] == pytest.approx(plain[0])
    assert_allclose(fused[1], plain[1], rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("engine", ["kernels", "torch", "resident"])
def test_a_lead_too_wide_for_exp_has_no_slope(engine):
    X = np.array([[100, 0, -1]], np.float32)
    block = Block(X, np.zeros(1, np.int32), np.ones(1), np.arange(1))
    results = evaluate(engine, block, loss_of(make("exponential")), np.eye(4, 3))
    for result in results:
        assert_allclose(result, 0, atol=1e-30)


@pytest.mark.parametrize("engine", ["kernels", "torch", "resident"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_float64_weights_compute_in_float64_without_copying_x(
    dtype, engine, monkeypatch
):
    monkeypatch.setattr("skspw._engines.device.backend.PIECE_VALUES", 2**17)
    block, weights = problem(20_000, 100, 3)
    random = np.random.default_rng(1)
    X = random.standard_normal(block.X.shape).astype(dtype)
    weights = weights + random.standard_normal(weights.shape) / 10
    args = (loss_of(make("multinomial")), weights, random.standard_normal(100))

    def results(engine, X):
        rows = block._replace(X=X)
        return *engine.loss_and_gradient(rows, *args), engine.score_grad(rows, *args)

    engine = ENGINES[engine](X)
    expected = results(ENGINES["torch"](X), X.astype(np.float64))
    for actual, exact in zip(results(engine, X), expected, strict=True):
        assert np.asarray(actual).dtype == np.float64
        assert_allclose(actual, exact, rtol=1e-10, atol=1e-10)

    tracemalloc.start()
    engine.loss_and_gradient(block._replace(X=X), *args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.size / 4


def test_auto_runs_the_kernels(monkeypatch):
    monkeypatch.delattr(AutogradEngine, "_chunks")
    block, weights = problem(20, 3, 4)
    loss = loss_of(make("multinomial"))
    value, *_ = evaluate("auto", block, loss, weights)
    assert value == evaluate("kernels", block, loss, weights)[0]


@dataclass(frozen=True)
class Hinge(margins.Hinge):
    """Neither its name nor its base makes it the hinge that has a kernel."""

    scale: float = 2.0

    def __call__(self, z):
        return self.scale * super().__call__(z)


@dataclass(frozen=True)
class Weighted(OneVsAll):
    costs: np.ndarray

    def __call__(self, scores, labels):
        return super().__call__(scores, labels) * torch.tensor(self.costs)[labels]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "loss", [OneVsAll(Hinge()), Weighted(margins.Hinge(), np.full(4, 2.0))]
)
def test_a_loss_without_a_kernel_runs_on_torch(loss):
    block, weights = problem(20, 3, 4)
    plain = evaluate("torch", block, OneVsAll(margins.Hinge()), weights)
    for part, half in zip(evaluate("auto", block, loss, weights), plain, strict=True):
        assert_allclose(part, 2 * half)


def test_a_kernel_that_lacks_a_field_is_an_error(monkeypatch):
    monkeypatch.setitem(KERNELS, Hinge, KERNELS[margins.Hinge])
    block, weights = problem(20, 3, 4)
    with pytest.raises(TypeError, match=r"HingeKernel must have .*'scale'"):
        evaluate("auto", block, OneVsAll(Hinge()), weights)
