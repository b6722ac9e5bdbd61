"""`SurrogateLoss(warmup_steps=...)`, against a mix of torch's loss and ours."""

import copy
import pickle

import numpy as np
import pytest
import torch
from models import LINEAR, SHARED, embeddings
from skorch import NeuralNetClassifier
from torch.testing import assert_close

from skspw.nn import SurrogateLoss

CASES = [(f"ova_{name}", True) for name in SHARED] + [(name, False) for name in LINEAR]


@pytest.fixture(autouse=True)
def _seed():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def hinge(warmup_steps, **options):
    return SurrogateLoss(
        "ova_hinge", shared_piecewise=True, warmup_steps=warmup_steps, **options
    )


def batch():
    return torch.randn(8, 4, dtype=torch.float64), torch.arange(8) % 4


def value_and_gradient(criterion, scores, target):
    scores = scores.clone().requires_grad_()
    value = criterion(scores, target)
    return value, torch.autograd.grad(value.sum(), scores)[0]


@pytest.mark.parametrize(("name", "shared"), CASES)
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("kind", ["indices", "smoothed", "probabilities"])
def test_it_moves_from_cross_entropy_to_the_named_loss(name, shared, reduction, kind):
    g, y = torch.randn(3, 4, 5).double(), torch.randint(4, (3, 5))
    y[0, 0] = -100
    y = torch.randn_like(g).softmax(1) if kind == "probabilities" else y
    options = {
        "weight": torch.rand(4).double(),
        "reduction": reduction,
        "label_smoothing": 0.2 * (kind == "smoothed"),
    }
    start = value_and_gradient(torch.nn.CrossEntropyLoss(**options), g, y)
    options["shared_piecewise"] = shared
    end = value_and_gradient(SurrogateLoss(name, **options), g, y)
    criterion = SurrogateLoss(name, warmup_steps=3, **options)
    for fraction in 0, 1 / 27, 8 / 27:
        mix = [a.lerp(b, fraction) for a, b in zip(start, end, strict=True)]
        assert_close(value_and_gradient(criterion, g, y), mix)
    for _ in range(2):
        assert_close(value_and_gradient(criterion, g, y), end, rtol=0, atol=0)
    assert criterion.warmup_count == 3


def test_eval_mode_gives_the_named_loss_and_does_not_count():
    g, y = batch()
    criterion = hinge(5).eval()
    assert criterion(g, y) == hinge(0)(g, y)
    assert criterion.warmup_count == 0


@pytest.mark.parametrize(
    ("name", "shared"), [c for c in CASES if c[0] != "ova_squared"]
)
def test_a_masked_class_is_left_out(name, shared):
    g, y = batch()
    masked = torch.cat([g, torch.full((8, 1), -torch.inf)], 1)
    criterion = SurrogateLoss(name, shared_piecewise=shared, warmup_steps=2)
    twin = copy.deepcopy(criterion)
    for _ in range(3):
        value, gradient = value_and_gradient(criterion, masked, y)
        assert_close((value, gradient[:, :4]), value_and_gradient(twin, g, y))
        assert not gradient[:, 4].any()


def test_an_infinite_term_without_weight_adds_nothing():
    g, y = torch.tensor([[-1e3, 1e3, 0]]), torch.tensor([0])
    assert_close(
        value_and_gradient(SurrogateLoss("ova_exponential", warmup_steps=1), g, y),
        value_and_gradient(torch.nn.CrossEntropyLoss(), g, y),
    )
    bounded = SurrogateLoss("generalized_cross_entropy", q=0.5, warmup_steps=1)
    bounded(g, y)
    assert bounded(torch.tensor([[-torch.inf, 1, 0]]), y) == 2


@pytest.mark.parametrize(
    "backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)]
)
def test_it_compiles_once(backend):
    torch.compiler.reset()
    g, y = batch()
    criterion, eager = hinge(3), hinge(3)
    compiled = torch.compile(criterion, fullgraph=True, backend=backend)
    for stance in ["default"] + 4 * ["fail_on_recompile"]:
        with torch.compiler.set_stance(stance):
            found = value_and_gradient(compiled, g, y)
        assert_close(found, value_and_gradient(eager, g, y))
    assert criterion.warmup_count == 3


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_it_reads_no_value_back_from_the_device(device):
    # A tensor on "meta" has no values, so reading one raises an error.
    g, y = (each.to("meta") for each in batch())
    assert hinge(3).to(device)(g, y).is_meta


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_does_not_round_the_count(dtype):
    criterion, (g, y) = hinge(10_000), batch()
    criterion.warmup_count.fill_(5001)
    expected = copy.deepcopy(criterion)(g.to(dtype).float(), y)
    assert criterion.to(dtype)(g.to(dtype), y) == expected
    assert criterion.warmup_count == 5002


def test_a_checkpoint_resumes_the_warm_up():
    criterion, resumed, shorter, (g, y) = hinge(4), hinge(4), hinge(1), batch()
    criterion(g, y), criterion(g, y)
    for each in resumed, shorter:
        each.load_state_dict(criterion.state_dict())
    unpickled = pickle.loads(pickle.dumps(criterion))
    assert resumed(g, y) == unpickled(g, y) == criterion(g, y)
    assert shorter(g, y) == hinge(0)(g, y)


def test_a_checkpoint_loads_after_a_call_in_inference_mode():
    criterion = hinge(4)
    with torch.inference_mode():
        criterion(*batch())
    criterion.load_state_dict(hinge(4).state_dict())
    assert criterion.warmup_count == 0


@pytest.mark.parametrize("warmup_steps", [0, 4])
def test_a_state_dict_without_the_count_loads_strictly(warmup_steps):
    parent = torch.nn.ModuleDict({"loss": hinge(warmup_steps, weight=torch.ones(4))})
    old = {"loss.weight": torch.rand(4)}
    parent.load_state_dict(old, strict=True)
    assert_close(parent.state_dict(), old | {"loss.warmup_count": torch.tensor(0)})
    assert len(old) == 1
    with pytest.raises(RuntimeError, match=r"Missing key.*loss\.weight"):
        parent.load_state_dict({})


@pytest.mark.parametrize("warmup_steps", [-1, 1.5, None, "9"])
def test_bad_warmup_steps(warmup_steps):
    with pytest.raises(ValueError, match="warmup_steps must be an integer >= 0"):
        hinge(warmup_steps)


def test_skorch_counts_only_training_batches():
    net = NeuralNetClassifier(
        torch.nn.Linear(4, 2),
        criterion=SurrogateLoss,
        criterion__loss="ova_hinge",
        criterion__warmup_steps=100,
        batch_size=10,
        max_epochs=2,
        verbose=0,
    )
    net.fit(torch.randn(50, 4).numpy(), np.arange(50) % 2)
    assert (
        net.criterion_.warmup_count == 2 * 4
    )  # A fifth of the rows is for validation.


def test_a_network_with_many_classes_trains_only_with_it():
    X, y, unseen, truth = map(torch.tensor, embeddings([100] * 60, noise=1))

    def accuracy(criterion):
        torch.manual_seed(0)
        layers = torch.nn.Linear(128, 256), torch.nn.ReLU(), torch.nn.Linear(256, 60)
        network = torch.nn.Sequential(*layers)
        optimizer = torch.optim.AdamW(network.parameters())
        for _ in range(5):
            for rows in torch.randperm(len(y)).split(64):
                optimizer.zero_grad()
                criterion(network(X[rows]), y[rows]).backward()
                optimizer.step()
        return (network(unseen).argmax(1) == truth).float().mean()

    expected = accuracy(torch.nn.CrossEntropyLoss())
    assert accuracy(hinge(150)) > expected - 0.02
    assert accuracy(hinge(0)) < expected - 0.3
