"""Turn the user's losses and numbers into checked float64 functions and arrays."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .._utils.imports import importing_torch

with importing_torch("skspw.theory"):
    import torch

from .._losses import MARGINS

Phi = str | Callable[[np.ndarray], ArrayLike]
ArrayFunction = Callable[[np.ndarray], np.ndarray]


def check_phi(phi: Phi) -> ArrayFunction:
    """Return the loss as a NumPy function that checks what it returns."""
    if isinstance(phi, str) and phi in MARGINS:
        return lambda z: MARGINS[phi](torch.from_numpy(np.array(z))).numpy()
    if not callable(phi):
        raise ValueError(
            f"phi must be a function or one of {list(MARGINS)}; got {phi!r}."
        )

    def checked(z: np.ndarray) -> np.ndarray:
        # The search visits huge margins, where overflow to inf is a valid result.
        with np.errstate(all="ignore"):
            values = np.asarray(phi(z.flatten()), dtype=float)
        if values.shape != (z.size,):
            raise ValueError(
                f"phi must be vectorised: for margins of shape {(z.size,)} it "
                f"returned shape {values.shape}."
            )
        if not (valid := values >= 0).all():
            first = valid.argmin()
            raise ValueError(
                "phi must be non-negative and never NaN; "
                f"phi({z.flat[first]:g}) is {values[first]:g}."
            )
        return values.reshape(z.shape)

    return checked


def check_range(
    value: ArrayLike, name: str, low: float = -np.inf, high: float = np.inf
) -> np.ndarray:
    """Check that a value is finite and in [low, high], and return it in float64."""
    array = np.asarray(value, dtype=float)
    valid = np.isfinite(array) & (low <= array) & (array <= high)
    if not valid.all():
        raise ValueError(
            f"{name} must be finite and in [{low:g}, {high:g}]; "
            f"got {array[~valid][0]:g}."
        )
    return array
