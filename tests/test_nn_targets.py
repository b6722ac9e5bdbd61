"""Probabilities, smoothed labels and masked classes in `SurrogateLoss`."""

import pytest
import torch
from reference import losses, pairwise_definition
from test_nn import CASES, _seed, batch, every_loss, value_and_gradient  # noqa: F401
from torch.testing import assert_close

from skspw.nn import SurrogateLoss

MASKABLE = [case for case in CASES if case[0] != "ova_squared"]


def table_of_losses(name, shared, g):
    """The textbook loss of each row at each label."""
    u = pairwise_definition(g) if shared else g
    labels = torch.arange(g.shape[1])
    return torch.stack([losses(name, u, y.expand(len(g))) for y in labels], 1)


@every_loss
@pytest.mark.parametrize("n_classes", [2, 7])
@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_probabilities_give_the_expected_loss(name, shared, n_classes, smoothing):
    g = 2 * torch.randn(20, n_classes, dtype=torch.float64, requires_grad=True)
    p = torch.rand_like(g).softmax(1) * (torch.rand_like(g) < 0.7)
    p.requires_grad_()
    weight = torch.rand(n_classes, dtype=torch.float64)
    options = {"weight": weight, "label_smoothing": smoothing, "reduction": "none"}
    value = SurrogateLoss(name, shared_piecewise=shared, **options)(g, p)
    mass = weight * ((1 - smoothing) * p + smoothing / n_classes)
    expected = (mass * table_of_losses(name, shared, g)).sum(1)
    assert_close(value, expected)
    assert_close(*(torch.autograd.grad(v.sum(), (g, p)) for v in (value, expected)))


@every_loss
@pytest.mark.parametrize("scale", [1, 30, 1e4])
def test_one_hot_targets_are_indices_also_at_ties_and_kinks(name, shared, scale):
    g, y = scale * torch.randn(40, 4).round(), torch.arange(40) % 4
    if name == "ova_exponential":  # A wrong label's loss overflows.
        g = torch.where(torch.eye(4)[y] == 1, g.abs(), -g.abs())
    criterion = SurrogateLoss(name, shared_piecewise=shared, reduction="none")
    assert_close(
        value_and_gradient(criterion, g, torch.eye(4)[y]),
        value_and_gradient(criterion, g, y),
    )


@pytest.mark.parametrize("shape", [(4,), (9, 4), (0, 4), (3, 4, 5), (2, 4, 3, 2)])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("weight", [None, torch.tensor([0.5, 2, 0, 1])])
@pytest.mark.parametrize(
    ("soft", "smoothing"), [(True, 0), (True, 0.1), (False, 0.1), (False, 1)]
)
def test_multinomial_is_cross_entropy(shape, reduction, weight, soft, smoothing):
    g = torch.randn(shape)
    if soft:
        target = torch.randn(shape).softmax(min(1, g.ndim - 1))
    else:
        target = torch.randint(4, shape[:1] + shape[2:] if g.ndim > 1 else ())
        target[target == 1] = -100 if g.ndim > 1 else 3
    options = {"weight": weight, "reduction": reduction, "label_smoothing": smoothing}
    assert_close(
        value_and_gradient(SurrogateLoss("multinomial", **options), g, target),
        value_and_gradient(torch.nn.CrossEntropyLoss(**options), g, target),
        equal_nan=True,
    )


@every_loss
@pytest.mark.parametrize("offset", [0, 1000])
def test_float32_keeps_its_digits_at_a_confident_target(name, shared, offset):
    is_shift_invariant = shared or not name.startswith("ova_")
    g = torch.tensor([[20.0, -20, -21, -19.5]]) + offset * is_shift_invariant
    p = torch.tensor([[1, 1e-9, 0, 2e-9]])
    expected = (p.double() * table_of_losses(name, shared, g.double())).sum()
    value = SurrogateLoss(name, shared_piecewise=shared)(g, p)
    assert_close(value.double(), expected, rtol=1e-5, atol=0)


@pytest.mark.parametrize(("name", "shared"), MASKABLE)
@pytest.mark.parametrize("soft", [False, True])
def test_a_score_of_minus_infinity_masks_its_class(name, shared, soft):
    g, y = batch()
    target = torch.rand_like(g).softmax(1) if soft else y
    criterion = SurrogateLoss(name, shared_piecewise=shared)
    pad = torch.nn.functional.pad
    value, gradient = value_and_gradient(
        criterion,
        pad(g, (0, 2), value=-torch.inf),
        pad(target, (0, 2)) if soft else target,
    )
    assert_close((value, gradient[:, :4]), value_and_gradient(criterion, g, target))
    assert not gradient[:, 4:].any()


@pytest.mark.parametrize(
    ("name", "shared"), [c for c in CASES if c[1] or not c[0].startswith("ova_")]
)
@pytest.mark.parametrize("target", [0, [1.0, 0, 0]])
def test_a_class_without_rivals_costs_nothing(name, shared, target):
    criterion = SurrogateLoss(name, shared_piecewise=shared)
    g = torch.tensor([0.5, -torch.inf, -torch.inf])
    value, gradient = value_and_gradient(criterion, g, torch.tensor(target))
    assert value == 0
    assert not gradient.any()


@pytest.mark.parametrize(("label", "smoothing"), [(1, 0), (0, 0.1)])
def test_a_masked_target_is_as_in_cross_entropy(label, smoothing):
    g, y = torch.tensor([0.5, -torch.inf, 0]), torch.tensor(label)
    ours = SurrogateLoss("multinomial", label_smoothing=smoothing)
    theirs = torch.nn.CrossEntropyLoss(label_smoothing=smoothing)
    assert_close(value_and_gradient(ours, g, y), value_and_gradient(theirs, g, y))


@every_loss
def test_a_nan_is_not_hidden_unless_its_row_is_ignored(name, shared):
    g, y = batch()
    g[:2, 2], y[0] = torch.nan, -100
    options = {"label_smoothing": 0.1, "reduction": "none"}
    criterion = SurrogateLoss(name, shared_piecewise=shared, **options)
    value, gradient = value_and_gradient(criterion, g, y)
    assert value.isnan().tolist() == [False, True] + [False] * 6
    assert value[0] == 0
    assert not gradient[0].any()


@every_loss
def test_memory_is_linear_in_the_classes(name, shared):
    # An n x n intermediate would need 160 GB.
    g = torch.randn(200_000)
    criterion = SurrogateLoss(name, shared_piecewise=shared, label_smoothing=0.1)
    assert value_and_gradient(criterion, g, g.argmin())[1][g.argmin()] < 0


@pytest.mark.parametrize(
    "name", ["multinomial", "crammer_singer", "weston_watkins", "ova_logistic"]
)
def test_compiles_to_one_graph_and_runs_under_vmap(name):
    torch.compiler.reset()
    g, y = batch(torch.float32)
    criterion = SurrogateLoss(name, label_smoothing=0.1, reduction="sum")
    compiled = torch.compile(criterion, fullgraph=True, backend="aot_eager")
    for target in (y, torch.randn(8, 4).softmax(1)):
        expected = value_and_gradient(criterion, g, target)
        assert_close(value_and_gradient(compiled, g, target), expected)
        assert_close(torch.vmap(torch.func.grad(criterion))(g, target), expected[1])


def test_probabilities_cannot_ignore_a_class():
    with pytest.raises(ValueError, match="ignore_index=0 needs class indices"):
        SurrogateLoss("multinomial", ignore_index=0)(torch.eye(3), torch.eye(3))
