"""Engines compute the loss of a block of rows, and its gradient."""

from typing import Any, Protocol

from numpy import ndarray

from .._losses import Loss
from .._rows.base import Block
from .auto import AutoEngine
from .autograd import AutogradEngine
from .device.backend import Backend
from .device.engine import DeviceEngine


class Engine(Protocol):
    """Evaluates `loss` on the scores `(X - center) @ coef[:-1] + coef[-1]`.

    `coef` is on the CPU and determines the precision: rows of another dtype are
    converted one chunk at a time. `center` has the same precision, and is only
    subtracted from dense rows.
    """

    def loss_and_gradient(
        self, block: Block, loss: Loss, coef: ndarray, center: ndarray
    ) -> tuple[float, ndarray]:
        """Compute the weighted sum of the rows' losses, and its gradient in `coef`."""

    def loss(
        self, block: Block, loss: Loss, coef: ndarray, center: ndarray
    ) -> tuple[float]:
        """Compute the weighted sum of the losses alone, in a tuple for `Rows.sum`."""

    def score_grad(
        self, block: Block, loss: Loss, coef: ndarray, center: ndarray
    ) -> ndarray:
        """Compute the loss's gradient in the scores, of shape (n_scores, n_rows)."""

    def in_double(self) -> "Engine":
        """Return an engine that computes in float64, which may be this one."""


def make_engine(engine: str, device: str, X: Any, own: Block | None = None) -> Engine:
    """Create the engine for an estimator's `engine` and `device` parameters.

    A device keeps a copy of the training rows `own`, if it has enough memory.
    """
    backend = None if device == "cpu" else Backend.named(device)
    host = AutoEngine() if engine == "auto" else AutogradEngine()
    if backend is None or backend.device.type == "cpu":
        return host
    if not (backend.has_double or (X.dtype.kind == "f" and X.dtype.itemsize <= 4)):
        raise ValueError(
            f"device={device!r} does not support float64, which X of dtype {X.dtype} "
            "needs. Convert X to float32, or use device='cpu'."
        )
    return DeviceEngine(backend, host, own)


def with_index(device: str) -> str:
    """Return a device name that is valid in any thread, such as "cuda:1" for "cuda"."""
    return device if device == "cpu" else str(Backend.named(device).device)


def on_host(engine: Engine) -> Engine:
    """Return a CPU engine, for work that is too small to be worth sending to a GPU."""
    return engine.host if isinstance(engine, DeviceEngine) else engine
