"""Every loss, defined once, in torch."""

from .expected import expected_loss
from .margins import MARGINS, GeneralizedLogistic, Hinge, Logistic, Margin
from .multiclass import AgainstEach, AgainstRival, Loss, OneVsAll, SharedPiecewise
from .piecewise import shared_piecewise

__all__ = [
    "MARGINS",
    "Loss",
    "Margin",
    "SharedPiecewise",
    "expected_loss",
    "linear_losses",
    "make_loss",
    "multinomial",
    "shared_losses",
    "shared_piecewise",
]


def make_loss(name: str, q: float = 1.0) -> Loss:
    """Return the loss of this name. Only the generalised cross-entropy uses `q`."""
    return (linear_losses(q) | shared_losses())[name]


def multinomial() -> Loss:
    return AgainstRival(Logistic(), temperature=1.0)


def linear_losses(q: float) -> dict[str, Loss]:
    """Return the losses of `SurrogateLinearClassifier`, by name."""
    return {
        "multinomial": multinomial(),
        "crammer_singer": AgainstRival(Hinge()),
        "weston_watkins": AgainstEach(Hinge()),
        "generalized_cross_entropy": AgainstRival(GeneralizedLogistic(q), 1.0),
        **{f"ova_{name}": OneVsAll(margin) for name, margin in MARGINS.items()},
    }


def shared_losses() -> dict[str, Loss]:
    """Return the losses of `OvASharedPiecewiseClassifier`, by name."""
    # The squared loss is not monotone, so it would penalise large shared margins.
    return {
        name: SharedPiecewise(margin)
        for name, margin in MARGINS.items()
        if name != "squared"
    }
