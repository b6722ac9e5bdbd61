"""Whole fits on a simulated GPU give the models that the CPU gives."""

import pickle
import threading

import dask
import dask.array as da
import numpy as np
import pytest
import torch
from joblib import parallel_config
from models import LOSSES, blobs, documents, make, problem_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from simulated_gpu import Gpu
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skspw import LinearClassifierCV, WeightDecayCV
from skspw._fit import loss_of
from skspw._options import SolverOptions
from skspw._penalties import Penalty
from skspw._solvers import solve
from skspw._solvers.protocol import Task

X, y = blobs(90)
X[abs(X) < 0.7] = 0
X[5] = 0
WEIGHTS = np.random.default_rng(0).integers(4, size=len(y)) / 2
RECIPES = {
    "lbfgs": {"solver": "lbfgs"},
    "l1": {"solver": "lbfgs", "l1_ratio": 1, "weight_decay": 8},
    "adamw": {"solver": "adamw", "max_iter": 2, "batch_size": 40},
}
slow = pytest.mark.slow


@pytest.fixture(params=["dense", "sparse", "memmap"])
def features(request, tmp_path):
    if request.param != "memmap":
        return X if request.param == "dense" else sparse.csr_array(X)
    np.save(tmp_path / "X.npy", np.asfortranarray(X).astype(">f8"))
    return np.asarray(np.load(tmp_path / "X.npy", mmap_mode="r"))


def fit_on_both(model, gpu, X, y, atol=1e-8, **params):
    on_cpu = clone(model).fit(X, y, **params)
    with gpu.installed():
        model.set_params(device=gpu.kind).fit(X, y, **params)
    assert gpu.traffic.operations
    assert model.coef_.dtype == on_cpu.coef_.dtype
    assert_allclose(model.coef_, on_cpu.coef_, atol=atol)
    assert_allclose(model.intercept_, on_cpu.intercept_, atol=atol)
    assert model.objective_ == pytest.approx(on_cpu.objective_, rel=atol)
    return on_cpu


@pytest.mark.parametrize("holds", ["all", "none"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_same_model(recipe, holds, features):
    gpu, model = Gpu.that_holds(holds), make("ova_logistic", **RECIPES[recipe])
    on_cpu = fit_on_both(model, gpu, features, y, sample_weight=WEIGHTS)
    assert_allclose(model.loss_curve_, on_cpu.loss_curve_)
    assert gpu.traffic.blocking_uploads == 0
    assert gpu.allocated == 0


@slow
@pytest.mark.parametrize("kind", ["cuda", "mps"])
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_in_float32(loss, recipe, kind):
    model, single = make(loss, **RECIPES[recipe]), X.astype(np.float32)
    expected = model.fit(single, y).objective_
    with Gpu(kind).installed():
        model.set_params(device=kind).fit(single, y)
    assert model.objective_ == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("batch_size", [16, 70, 1000])
def test_adamws_batches_may_span_chunks_in_any_way(batch_size):
    model = make("hinge", **RECIPES["adamw"], fit_intercept=False)
    model.set_params(batch_size=batch_size, lr_halving_epochs=1)
    fit_on_both(model, Gpu.that_holds("all"), sparse.csr_array(X), y)


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_partial_fit_moves_between_devices(kind):
    single = X.astype(np.float32)
    moved, stayed = (make("multinomial", solver="adamw") for _ in range(2))
    with Gpu(kind).installed() as gpu:
        for call, device in enumerate([kind, "cpu", kind]):
            moved = pickle.loads(pickle.dumps(moved.set_params(device=device)))
            for model in moved, stayed:
                model.partial_fit(single, y, [0, 1, 2], (1 + call) * WEIGHTS)
    assert gpu.traffic.uploads
    assert_allclose(moved.coef_, stayed.coef_, atol=1e-4)
    for name, array in stayed._adam_state.items():
        assert type(moved._adam_state[name]) is np.ndarray
        assert moved._adam_state[name].dtype == array.dtype
        assert_allclose(moved._adam_state[name], array, rtol=1e-3)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_later_epochs_leave_a_solution_alone(device):
    model = make("multinomial", **RECIPES["adamw"], device=device)
    with Gpu().installed(), problem_of(model, X, y) as problem:
        task = Task(problem, loss_of(model), Penalty(0.01), SolverOptions.of(model))
        epochs = solve(task)
        first = next(epochs).solution()
        stored = pickle.dumps(first)
        assert next(epochs).solution().objective < first.objective
    assert pickle.dumps(first) == stored


def test_divergence_is_an_error():
    model = make("exponential", solver="adamw", device="cuda")
    with Gpu().installed(), pytest.raises(ValueError, match="diverged in epoch 1"):
        model.fit(1e4 * X, y)


def test_sparse_partial_fit_stays_on_the_cpu():
    X, y = documents(n_words=2000)
    on_cpu = make("multinomial", solver="adamw").partial_fit(X, y, range(4))
    with Gpu().installed() as gpu:
        model = clone(on_cpu).set_params(device="cuda").partial_fit(X, y, range(4))
    assert_array_equal(model.coef_, on_cpu.coef_)
    assert not gpu.traffic.uploads


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (make("ova_logistic", solver="lbfgs"), documents(n_rows=40, n_words=3000)),
        (make("ova_logistic", **RECIPES["l1"]), blobs(90, 3000, spread=0.1)),
        (make("weston_watkins", solver="lbfgs"), blobs(6000, 10, 6)),
    ],
    ids=["merged columns", "copied columns", "shrinking"],
)
@pytest.mark.usefixtures("unchecked_device")
def test_a_device_keeps_all_of_x_where_the_cpu_works_on_a_part(model, data):
    expected = clone(model).fit(*data).objective_
    with Gpu().installed() as gpu:
        on_gpu = clone(model).set_params(device="cuda").fit(*data)
    assert on_gpu.objective_ == pytest.approx(expected, rel=2e-3)
    size = getattr(data[0], "data", data[0]).nbytes
    assert gpu.traffic.uploads.count(size) == 1


@pytest.mark.filterwarnings("ignore:The best weight decay")
@pytest.mark.parametrize("holds", ["all", pytest.param("none", marks=slow)])
@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_folds_on_several_threads(kind, holds):
    single = sparse.csr_array(X, dtype=np.float32)

    def search(device):
        weighted = make("ova_logistic", device=device, class_weight={0: 3})
        candidates = [make("ova_logistic", device=device), weighted]
        search = LinearClassifierCV(candidates, weight_decays=[30], cv=3, n_jobs=3)
        return search.fit(single, y, sample_weight=WEIGHTS)

    expected = search("cpu")
    with Gpu.that_holds(holds, kind).installed() as gpu:
        found = search(kind)
    assert len(gpu.traffic.threads) > 1
    assert_allclose(found.predict_proba(single), expected.predict_proba(single), 1e-3)
    for name in ("mean_test_score", "std_test_score"):
        assert_allclose(found.cv_results_[name], expected.cv_results_[name], 1e-3)


@pytest.mark.filterwarnings("ignore:The best weight decay")
@pytest.mark.parametrize("wrap", ["path", "pipeline", "race"])
def test_threads_of_a_search_keep_the_callers_device(wrap):
    model, options = make("ova_logistic", device="cuda"), {"cv": 2, "n_jobs": 2}
    if wrap == "race":
        search = LinearClassifierCV([model], weight_decays=[1], **options)
    else:
        whole = make_pipeline(StandardScaler(), model) if wrap == "pipeline" else model
        search = WeightDecayCV(whole, weight_decays=[1], **options)
    with (
        Gpu().installed() as gpu,
        torch.cuda.device("cuda:1"),
        parallel_config("threading"),
    ):
        search.fit(X, y)
    assert gpu.traffic.devices == {"cuda:1"}
    assert gpu.traffic.threads > {threading.current_thread()}
    best = search.best_estimator_
    assert (best[-1] if wrap == "pipeline" else best).device == model.device == "cuda"


def test_dask_sends_its_blocks_to_the_callers_device():
    gpu, model = Gpu(), make("ova_squared")
    with (
        gpu.current("cuda:1"),
        dask.config.set(scheduler="synchronous"),
    ):
        fit_on_both(model, gpu, da.from_array(X, (50, -1)), y)
    assert gpu.traffic.devices == {"cuda:1"}


@pytest.mark.parametrize("recipe", RECIPES)
def test_sparse_float32_needs_no_float64(recipe):
    single = sparse.csr_array(X, dtype=np.float32)
    model = make("ova_logistic", **RECIPES[recipe])
    fit_on_both(model, Gpu("mps"), single, y, atol=1e-3)


def test_the_cpu_takes_over_where_float32_has_too_few_digits():
    offset = sparse.csr_array(X + np.array([1e5, 1e5, 0, 0]), dtype=np.float32)
    model = make("ova_logistic", solver="lbfgs")
    expected = model.fit(offset, y).objective_
    with Gpu("mps").installed():
        model.set_params(device="mps").fit(offset, y)
    g = offset.astype(float) @ model.coef_.T.astype(float) + model.intercept_
    loss = np.logaddexp(0, np.where(np.eye(3)[y], -g, g)).sum()
    assert model.objective_ == pytest.approx(loss + (model.coef_**2).sum() / 2)
    assert model.objective_ == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_a_tol_beyond_float32_is_met_on_the_cpu(convert):
    model = make("ova_squared_hinge", solver="lbfgs", tol=1e-22)
    fit_on_both(model, Gpu("mps"), convert(X.astype(np.float32)), y, atol=1e-7)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_float64_on_a_device_without_it_is_an_error(convert):
    with Gpu("mps").installed(), pytest.raises(ValueError, match="X to float32"):
        make("multinomial", device="mps").fit(convert(X), y)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("recipe", ["lbfgs", "adamw"])
def test_the_callers_torch_modes_do_not_matter(recipe, mode):
    with mode():
        fit_on_both(make("ova_squared", **RECIPES[recipe]), Gpu(), X, y)
