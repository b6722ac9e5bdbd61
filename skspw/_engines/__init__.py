"""Engines compute the loss of a block of rows, and its gradient."""

from typing import Any, Protocol

import torch
from numpy import ndarray
from torch import Tensor

from .._losses import Loss
from .._rows.base import Block, torch_dtype, working_dtype
from .auto import AutoEngine
from .autograd import AutogradEngine


class Engine(Protocol):
    """Evaluates `loss` on the scores `(X - center) @ weights[:-1] + weights[-1]`.

    `weights` is on the CPU, and sets the precision: rows of another dtype are
    converted a chunk at a time. `center` has that precision too, and is for dense
    rows only.
    """

    def loss_and_gradient(
        self, block: Block, loss: Loss, weights: Tensor, center: ndarray
    ) -> tuple[float, Tensor]:
        """The weighted sum of the rows' losses, and its gradient in `weights`."""

    def loss(
        self, block: Block, loss: Loss, weights: Tensor, center: ndarray
    ) -> tuple[float]:
        """That sum alone, in a tuple for `Rows.sum`."""

    def slopes(
        self, block: Block, loss: Loss, weights: Tensor, center: ndarray
    ) -> ndarray:
        """The derivatives of that sum in the scores, with a column per row."""

    def gram_product(self, X: Any, index: ndarray, vectors: Tensor) -> Tensor:
        """`X[index].T @ X[index] @ vectors` for a CSR matrix X."""

    def in_double(self) -> "Engine":
        """An engine that takes float64 weights: this one, if it does."""


def make_engine(engine: str, device: str, X: Any) -> Engine:
    """The engine for the estimators' parameters of these names, to be run on X."""
    resolved = _check_device(device, torch_dtype(working_dtype(X)))
    if engine == "auto" and resolved.type == "cpu":
        return AutoEngine()
    return AutogradEngine(resolved, None if resolved.type == "cpu" else X)


def _check_device(device: str, dtype: torch.dtype) -> torch.device:
    try:
        torch.zeros(1, dtype=dtype, device=device).item()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        present = ["cpu"]
        for i in range(torch.accelerator.device_count()):
            present.append(f"{torch.accelerator.current_accelerator()}:{i}")
        raise ValueError(
            f"device={device!r} is not available for {dtype} data. "
            f"The devices here are {present}."
        ) from error
    return torch.device(device)
