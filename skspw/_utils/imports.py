"""Import torch and matplotlib, with installation advice if they are missing."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def importing_torch(user: str) -> Iterator[None]:
    """Add installation advice to a failed import of torch. `user` is what needs it."""
    try:
        yield
    except ImportError as error:
        is_absent = isinstance(error, ModuleNotFoundError)
        raise (ModuleNotFoundError if is_absent else ImportError)(
            f"{user} needs torch, which cannot be imported ({error}). Run `pip install "
            "torch numba`, or first get torch's smaller CPU build from "
            "https://pytorch.org/get-started/locally/. Loading an skspw classifier and "
            "predicting need neither package.",
            name=error.name,
        ) from error


def require_torch() -> None:
    """Import torch before a fit does any work, or say how to install it."""
    with importing_torch("Fitting"):
        importlib.import_module("torch")


def pyplot(user: str) -> Any:
    """Import matplotlib's pyplot for `user`, or say how to install it."""
    try:
        return importlib.import_module("matplotlib.pyplot")
    except ImportError as error:
        raise ImportError(f"{user} needs matplotlib: pip install matplotlib") from error
