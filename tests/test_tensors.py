"""A torch tensor gives the same results as a NumPy array of its values."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from models import blobs, make
from numpy.testing import assert_allclose, assert_array_equal
from processes import ROOT, run
from scipy import sparse
from simulated_gpu import Gpu
from sklearn.base import clone
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from versions import scoring_monitor, training_scores

from skspw import LinearClassifierCV, WeightDecayCV

pytestmark = pytest.mark.filterwarnings(
    "ignore:The best weight decay", "ignore:Sparse .* tensor support is in beta"
)

X, y = blobs()
X = (np.round(8 * X.clip(0)) / 8).astype(np.float32)  # Exact in bfloat16 too.
WEIGHTS, GROUPS = 1 + np.arange(len(y)) % 4 / 4, np.arange(len(y)) % 5
METHODS = "predict", "decision_function", "predict_proba", "predict_log_proba"


def as_float(dtype):
    return lambda tensor: tensor.to(dtype) if tensor.is_floating_point() else tensor


def with_gradient(tensor):
    return 1 * tensor.requires_grad_() if tensor.is_floating_point() else tensor


FORMS = {
    "plain": lambda tensor: tensor,
    "gradient": with_gradient,
    "bfloat16": lambda tensor: with_gradient(as_float(torch.bfloat16)(tensor)),
    "float16": as_float(torch.float16),
    "strided": lambda tensor: torch.stack([tensor, tensor], -1)[..., 0],
    "cuda": lambda tensor: tensor.to("cuda"),
    "coo": lambda tensor: tensor.to_sparse(),
    "hybrid": lambda tensor: tensor.to_sparse(1),
    "csr": lambda tensor: tensor.to_sparse_csr() if tensor.ndim == 2 else tensor,
    "csc": lambda tensor: tensor.to_sparse_csc() if tensor.ndim == 2 else tensor,
}


@pytest.fixture(params=FORMS)
def form(request):
    """Return a function from an array to a tensor, and X as NumPy or SciPy has it."""
    is_sparse = request.param in ("coo", "csr", "csc")
    with Gpu().installed() if request.param == "cuda" else nullcontext():
        yield (
            lambda array: FORMS[request.param](torch.tensor(array)),
            sparse.csr_array(X) if is_sparse else X,
        )


def assert_same_model(model, expected, tensor, rows):
    assert model.coef_.dtype == np.float32
    assert_array_equal(model.coef_, expected.coef_, strict=True)
    assert_array_equal(model.classes_, expected.classes_, strict=True)
    for method in METHODS:
        found = getattr(model, method)(tensor(X))
        assert type(found) is np.ndarray
        # NumPy may add in another order if the rows are not contiguous.
        wanted = getattr(expected, method)(rows)
        assert found.dtype == wanted.dtype
        assert_allclose(found, wanted, atol=1e-5)
    score = model.score(*map(tensor, (X, y, WEIGHTS)))
    assert score == pytest.approx(expected.score(rows, y, WEIGHTS))


def test_fit(form):
    tensor, rows = form
    model = make("logistic").fit(*map(tensor, (X, y, WEIGHTS)))
    assert_same_model(model, clone(model).fit(rows, y, WEIGHTS), tensor, rows)


def test_partial_fit(form):
    tensor, rows = form
    model, expected = (make("multinomial", solver="adamw") for _ in range(2))
    for _ in range(2):
        model.partial_fit(*map(tensor, (X, y, np.arange(3), WEIGHTS)))
        expected.partial_fit(rows, y, np.arange(3), WEIGHTS)
    assert_same_model(model, expected, tensor, rows)


@pytest.mark.parametrize(
    "search",
    [
        WeightDecayCV(make("multinomial"), [10, 1], scoring="neg_log_loss"),
        WeightDecayCV(make_pipeline("passthrough", make("multinomial")), [10, 1]),
        LinearClassifierCV(weight_decays=[1]),
    ],
    ids=["decays", "pipeline", "blend"],
)
def test_searches(form, search):
    (tensor, rows), search = form, clone(search).set_params(cv=GroupKFold(2))
    expected = clone(search).fit(rows, y, WEIGHTS, groups=GROUPS)
    search.fit(*map(tensor, (X, y, WEIGHTS)), groups=tensor(GROUPS))
    assert search.best_score_ == expected.best_score_
    assert_same_model(search, expected, tensor, rows)


def test_a_searched_pipeline_can_start_with_a_network():
    network = torch.nn.Softplus()
    pipeline = make_pipeline(FunctionTransformer(network), make("multinomial"))
    inputs = torch.tensor(X, requires_grad=True)
    search = WeightDecayCV(pipeline, [1], cv=2).fit(inputs, torch.tensor(y))
    expected = WeightDecayCV(pipeline[-1], [1], cv=2).fit(np.logaddexp(0, X), y)
    assert search.best_score_ == expected.best_score_
    assert search.score(inputs, y) == expected.score(np.logaddexp(0, X), y)


def test_float64_is_kept():
    model = make("hinge").fit(torch.tensor(X).double(), y)
    assert_array_equal(model.coef_, clone(model).fit(X.astype(float), y).coef_)


def test_the_tensor_and_its_graph_are_unchanged():
    leaf = torch.tensor(X, requires_grad=True)
    features = leaf.exp()  # Its backward pass reads this result.
    make("hinge").fit(features, y).predict(features)
    features.sum().backward()
    assert_allclose(leaf.grad, np.exp(X), rtol=1e-6)


def test_the_weights_of_a_layer_can_be_set_by_hand():
    layer, model = torch.nn.Linear(4, 3), make("multinomial")
    model.coef_, model.intercept_ = layer.weight, layer.bias
    model.classes_ = torch.arange(3)
    expected = layer(torch.tensor(X)).detach()
    assert_allclose(model.decision_function(X), expected, atol=1e-5)


def test_a_callback_can_score_tensors():
    monitor = scoring_monitor("accuracy")
    with Gpu().installed():
        data = [torch.tensor(array, device="cuda") for array in (X, y, WEIGHTS)]
        model = make("multinomial").set_callbacks(monitor).fit(*data)
    assert training_scores(monitor)[0]["accuracy"] == model.score(X, y, WEIGHTS)


def test_bad_values_are_named():
    with pytest.raises(ValueError, match="X contains infinity"):
        make("hinge").fit(torch.tensor(1e5 * X).half(), y)
    with pytest.raises(ValueError, match=r"y\.argmax"):
        make("hinge").fit(X, torch.nn.functional.one_hot(torch.tensor(y)))


def test_array_api_dispatch():
    """SciPy reads its switch when it is imported, so this needs another process."""
    pytest.importorskip("scipy", minversion="1.14")
    pytest.importorskip("sklearn", minversion="1.8")  # 1.7 then takes no DataFrame.
    script = ROOT / "tests/under_dispatch.py"
    assert run(script, SCIPY_ARRAY_API="1") == "done\n"
