"""Passes over the rows on a device, with one synchronisation per pass."""

import functools
import math
import uuid
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..._losses import Loss
from ..._rows.base import Block, unsharded
from ..autograd import losses_and_score_grad
from . import backend as _backend
from .backend import Backend, is_out_of_memory, too_little_memory
from .check import require_cpus_gradient
from .chunks import Chunk, resident_bytes, upload_chunks

if TYPE_CHECKING:
    from .. import Engine

_WORK_FRACTION, _MIN_WORK_BYTES, _MAX_WORK_BYTES = 0.25, 2**16, 2**31
"""The working memory for one chunk: a fraction of the free memory, within limits.
Chunks must be large, or kernel launches take most of the time."""


class DeviceEngine:
    """Keeps the fit's `own` rows on the device if they fit, and streams any others.

    Its passes are `unsharded`, so a fit's worker threads never use the device. A device
    without float64 computes in float32, whatever the dtype of the input.
    """

    def __init__(
        self,
        backend: Backend,
        host: "Engine",
        own: Block | None = None,
        identity: uuid.UUID | None = None,
    ) -> None:
        self.backend, self.host, self._own = backend, host, own
        self._identity = identity or uuid.uuid4()
        self._resident: list[Chunk] = []
        self._work_bytes = 0

    def __reduce__(self) -> tuple:
        """Pickle the engine without any rows, as Dask sends it with each pass."""
        return type(self), (self.backend, self.host, None, self._identity)

    @unsharded
    def loss_and_gradient(
        self, block: Block, loss: Loss, coef: ndarray, center: ndarray
    ) -> tuple[float, ndarray]:
        self.check(block, loss, coef, center)
        return self._run(block, loss, coef, center)

    @unsharded
    def loss(
        self, block: Block, loss: Loss, coef: ndarray, center: ndarray
    ) -> tuple[float]:
        return self._run(block, loss, coef, center, with_gradient=False)[:1]

    def score_grad(
        self, block: Block, loss: Loss, coef: ndarray, center: ndarray
    ) -> ndarray:
        """Compute on the CPU, as a result for every row would have to be downloaded."""
        return self.host.score_grad(block, loss, coef, center)

    def in_double(self) -> "Engine":
        return self if self.backend.has_double else self.host

    def check(self, block: Block, loss: Loss, like: ndarray, center: ndarray) -> None:
        """Compare the device's gradient with the CPU's, once for each loss."""
        if len(block.index) and loss not in (
            checked := _checked_losses(self._identity)
        ):
            device = self.backend.device
            require_cpus_gradient(device, self._run, block, loss, like, center)
            checked.append(loss)

    def _run(
        self,
        block: Block,
        loss: Loss,
        coef: ndarray,
        center: ndarray,
        with_gradient: bool = True,
    ) -> tuple[float, ndarray]:
        """Make a pass. If memory runs out, stream the rows in ever smaller chunks."""
        with self.backend.turn():
            if not self._work_bytes:
                room = _WORK_FRACTION * self.backend.free_memory()
                self._work_bytes = int(np.clip(room, _MIN_WORK_BYTES, _MAX_WORK_BYTES))
            while True:
                try:
                    return self._pass(block, loss, coef, center, with_gradient)
                except RuntimeError as error:
                    if not is_out_of_memory(error):
                        raise
                    reason = str(error)
                # The failed pass's tensors are only freed outside the except block.
                self._work_bytes //= 1 if self._own else 4
                self._own, self._resident = None, []
                self.backend.release_cache()
                if self._work_bytes < _MIN_WORK_BYTES / 4:
                    raise too_little_memory(self.backend.device, reason)

    def _pass(
        self,
        block: Block,
        loss: Loss,
        coef: ndarray,
        center: ndarray,
        with_gradient: bool,
    ) -> tuple[float, ndarray]:
        backend, point = self.backend, self.backend.upload(coef)
        offset = backend.upload(center).to(point.dtype)
        gradient, terms = torch.zeros_like(point[: len(point) * with_gradient]), []
        for rows, labels, sample_weight in self._chunks(block, point):
            X = rows.centred(offset)
            scores = X.times(point[:-1]).add_(point[-1])
            if with_gradient:
                losses, score_grad = losses_and_score_grad(
                    loss, scores, labels, sample_weight
                )
                X.add_transposed_times(score_grad, gradient[:-1])
                gradient[-1].add_(score_grad.sum(0))
            else:
                losses = loss(scores, labels)
            # A line search needs the sum in float64 to detect a small decrease.
            products = losses * sample_weight
            terms.append(products.sum() if backend.has_double else products)
        on_host, *parts = backend.download(gradient, *terms)
        with np.errstate(over="ignore"):  # The solver rejects an infinite loss.
            value = float(sum(part.sum(dtype=np.float64) for part in parts))
        return value, on_host.astype(coef.dtype, copy=False)

    def _chunks(self, block: Block, coef: Tensor) -> Iterable[Chunk]:
        upload = functools.partial(
            upload_chunks, self.backend, block, coef, self._work_bytes
        )
        if not (
            self._own and all(a is b for a, b in zip(block, self._own, strict=True))
        ):
            return upload(_backend.PIECE_VALUES)
        if not self._resident:
            needed = resident_bytes(self.backend, block) + self._work_bytes
            if needed > self.backend.free_memory():
                self._own = None
                return upload(_backend.PIECE_VALUES)
            self._resident = list(upload(math.inf))
        return self._resident


@functools.lru_cache(64)
def _checked_losses(engine: uuid.UUID) -> list[Loss]:
    """List the losses that an engine or a copy of it has checked in this process."""
    return []
