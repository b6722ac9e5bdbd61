"""No global setting of torch reaches a fit, and a fit changes none for a moment."""

import random
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from models import SOLVERS, blobs, documents, make
from numpy.testing import assert_allclose, assert_array_equal
from simulated_gpu import Gpu
from torch.overrides import TorchFunctionMode

from skspw import LinearClassifierCV, theory
from skspw._engines.autograd import AutogradEngine
from skspw._fit import loss_of
from skspw._problem.derivatives import ScoreDerivatives
from skspw._rows.base import Block

X, y = blobs(60)
X = X.astype(np.float32)


@contextmanager
def setting(change, value, default):
    change(value)
    try:
        yield
    finally:
        change(default)


class Bfloat16Products(TorchFunctionMode):
    """What "medium" does on the processors that have bfloat16."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "").strip("_")
        is_product = name.endswith(("mm", "matmul", "mv", "einsum", "linear"))
        if is_product and args[-1].dtype == torch.float32:
            args = *args[:-1], args[-1].bfloat16().float()
        return function(*args, **(kwargs or {}))


@contextmanager
def medium_precision():
    with (
        setting(torch.set_float32_matmul_precision, "medium", "highest"),
        Bfloat16Products(),
    ):
        yield


MODES = {
    "no_grad": torch.no_grad,
    "inference": torch.inference_mode,
    "float64": lambda: setting(torch.set_default_dtype, torch.float64, torch.float32),
    "bfloat16": lambda: setting(torch.set_default_dtype, torch.bfloat16, torch.float32),
    "autocast": lambda: torch.autocast("cpu"),
    "device": lambda: setting(torch.set_default_device, "meta", None),
    "precision": medium_precision,
    "anomaly": lambda: torch.autograd.set_detect_anomaly(True),
    "deterministic": lambda: setting(torch.use_deterministic_algorithms, True, False),
}


def process_settings():
    return (
        torch.get_default_dtype(),
        torch.get_float32_matmul_precision(),
        torch.is_anomaly_enabled(),
        torch.is_anomaly_check_nan_enabled(),
        torch.are_deterministic_algorithms_enabled(),
        torch.backends.mkldnn.enabled,
    )


def global_state():
    return (
        process_settings(),
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.get_default_device(),
        torch.get_num_threads(),
        torch.__config__.parallel_info(),
        torch.get_rng_state().tolist(),
        np.random.get_bit_generator().state["state"]["pos"],
        random.getstate(),
    )


def check_unmoved(compute, mode):
    expected = compute()
    with MODES[mode]():
        before = global_state()
        assert_array_equal(compute(), expected)
        assert global_state() == before


@pytest.mark.parametrize("engine", ["auto", "torch"])
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("mode", MODES)
def test_fits(mode, solver, engine):
    model = make("logistic", solver=solver, engine=engine)
    model.set_params(max_iter=2 if solver == "adamw" else None)
    check_unmoved(lambda: model.fit(X, y).coef_, mode)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_fit_without_a_seed_leaves_the_global_generators_alone(solver):
    before = global_state()
    make("logistic", solver=solver, random_state=None).fit(X, y)
    assert global_state() == before


def other_routes():
    text, topics = documents(n_rows=40, n_words=1500)
    models = [
        make("multinomial", solver="dual").fit(text, topics),
        make("multinomial", solver="lbfgs", engine="torch").fit(text, topics),
        make("multinomial", solver="adamw").partial_fit(text, topics, range(4)),
        make("multinomial", l1_ratio=1).fit(X, y),
        make("multinomial", tol=1e-12).fit(X, y),
        LinearClassifierCV([make("multinomial", l1_ratio=1)], cv=2).fit(X, y),
    ]
    return np.concatenate([model.coef_.ravel() for model in models])


@pytest.mark.filterwarnings("ignore:The best weight decay")
@pytest.mark.parametrize("mode", ["bfloat16", "device", "precision", "inference"])
def test_the_other_solvers_and_a_search(mode):
    check_unmoved(other_routes, mode)


def test_the_scores_behind_a_hessian():
    weights = X[:5, :3].copy()
    slopes = ScoreDerivatives(AutogradEngine(), None, weights, X[0])
    with medium_precision():
        scores = slopes.scores(Block(X, y, None, None), np.arange(len(X)))
    assert_allclose(scores, (X - X[0]) @ X[:4, :3] + X[4, :3], atol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("mode", ["bfloat16", "device", "anomaly", "deterministic"])
def test_fits_on_a_device(mode, solver, monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    model = make("ova_squared", solver=solver, device="cuda")
    model.set_params(max_iter=2 if solver == "adamw" else None)
    with Gpu().installed():
        check_unmoved(lambda: model.fit(X, y).coef_, mode)


def test_deterministic_mode_on_cuda_passes_on_the_advice_of_torch(monkeypatch):
    monkeypatch.delenv("CUBLAS_WORKSPACE_CONFIG", raising=False)
    with (
        Gpu().installed(),
        MODES["deterministic"](),
        pytest.raises(RuntimeError, match="CUBLAS_WORKSPACE_CONFIG"),
    ):
        make("ova_squared", device="cuda").fit(X, y)


@pytest.mark.filterwarnings("error")
def test_a_trial_step_that_overflows_is_no_anomaly():
    block = Block(X, y, np.ones(len(y)), np.arange(len(y)))
    args = loss_of(make("exponential")), 1e4 * np.eye(5, 3, dtype=X.dtype), 0 * X[0]
    with MODES["anomaly"]():
        value, _ = AutogradEngine().loss_and_gradient(block, *args)
    assert value == np.inf


def test_nor_is_divergence():
    model = make("exponential", solver="adamw", engine="torch")
    with MODES["anomaly"](), pytest.raises(ValueError, match="diverged in epoch 1"):
        model.fit(1e4 * X, y)


@pytest.mark.parametrize("mode", MODES)
def test_theory(mode):
    eta = np.array([0.1, 0.5, 0.8])
    with MODES[mode]():
        risks = theory.optimal_risk("exponential", eta)
        assert theory.conditional_risk("hinge", 0.75, 1.0) == 0.5
    assert_allclose(risks, 2 * np.sqrt(eta * (1 - eta)))


def test_no_setting_changes_during_a_fit():
    model, seen = make("multinomial", engine="torch"), set()
    with medium_precision(), MODES["anomaly"](), MODES["deterministic"]():
        before, profile = process_settings(), sys.getprofile()
        sys.setprofile(lambda *event: seen.add(process_settings()))
        try:
            model.fit(X, y)
        finally:
            sys.setprofile(profile)
    assert seen == {before}
