"""A fitted model, and what its user must be told about it."""

import warnings
from typing import Any, NamedTuple

from numpy import ndarray
from sklearn.exceptions import ConvergenceWarning


class Fitted(NamedTuple):
    model: Any
    complaint: str
    """What to change, if the solver did not converge."""
    abandoned_shares: ndarray | None = None
    """The part of the training weight in each class that the model has abandoned."""

    def warn(self, remedy: str = "") -> None:
        """On behalf of the caller's caller. `remedy` is for abandoned classes."""
        if self.complaint:
            warnings.warn(self.complaint, ConvergenceWarning, stacklevel=3)
        if self.abandoned_shares is not None and self.abandoned_shares.any():
            news = _describe(self.model.classes_, self.abandoned_shares)
            warnings.warn(f"{news} {remedy or _remedy(self.model.loss)}.", stacklevel=3)


def _describe(classes: ndarray, abandoned_shares: ndarray) -> str:
    lost = abandoned_shares > 0
    names = ", ".join(map(repr, classes[lost].tolist()))
    return (
        f"The model has abandoned {lost.sum()} of {len(classes)} classes, "
        f"[{names}]: it does not predict them on the training data, of which they "
        f"are {abandoned_shares.sum():.1%}."
    )


def _remedy(loss: str) -> str:
    first = "Lower weight_decay (weights that sum to 1 act as a strong one)"
    if loss == "multinomial":
        return f"{first}, or set class_weight"
    return f"{first}, or use SurrogateLinearClassifier(loss='multinomial')"
