"""A torch device, and the differences between CUDA, Apple's MPS and other backends."""

import math
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..._utils.compat import allows_tf32

PIECE_VALUES = 2**21
"""The most values that are transferred at once, so a memmap is never fully loaded."""
_MAX_MPS_BYTES = 2**32
"""The memory limit on MPS, whose kernels fail on larger tensors, some silently."""
_MAX_MPS_TERMS = 2**14
"""The largest inner dimension of a matrix product on MPS. From 32,767 terms on, its
products can include values from beyond the end of the operands."""
_OUT_OF_MEMORY = re.compile("out of memory|ALLOC_FAILED|Invalid buffer size")
"""Matches the memory errors of MPS and cuBLAS, which are not `OutOfMemoryError`."""
_SENT_AS_THEY_ARE = {
    np.dtype(name): getattr(torch, name)
    for name in ("uint8", "int8", "int16", "int32", "int64", "float16", "float32")
}

_locks: dict[tuple[str, int], threading.Lock] = {}


@dataclass(frozen=True)
class Backend:
    device: torch.device
    """The device with an explicit index, as each thread has its own current device."""
    widest: torch.dtype
    """float64, or float32 on a device that lacks it."""

    @classmethod
    def named(cls, name: str) -> Self:
        """Find the device that `name` stands for in this thread."""
        try:
            with _lock(torch.device(name)):
                probe = torch.zeros(1, dtype=torch.float32, device=name)
                probe.item()
                return cls(probe.device, _widest_float(probe.device))
        except (RuntimeError, AssertionError, ImportError, TypeError) as error:
            if isinstance(error, RuntimeError) and is_out_of_memory(error):
                raise too_little_memory(name, str(error)) from error
            present = ["cpu"]
            for i in range(torch.accelerator.device_count()):
                present.append(f"{torch.accelerator.current_accelerator()}:{i}")
            raise ValueError(
                f"device={name!r} cannot be used. torch finds the devices {present}, "
                f"and reported: {error}"
            ) from error

    @property
    def has_double(self) -> bool:
        return self.widest == torch.float64

    @property
    def max_terms(self) -> int:
        """The largest inner dimension that is safe in one matrix product."""
        return _MAX_MPS_TERMS if self.device.type == "mps" else sys.maxsize

    def product_dtype(self, dtype: torch.dtype) -> torch.dtype:
        """Return a dtype whose matrix products keep the precision of `dtype`.

        TF32 keeps only three digits. It is a process-wide setting, so it is left as is.
        """
        is_rounded = self.device.type == "cuda" and allows_tf32()
        return torch.float64 if is_rounded else dtype

    def trimmed(self, n_rows: int) -> int:
        """Round a sparse chunk's length down on MPS, to limit the number of shapes."""
        return 2 ** (n_rows.bit_length() - 1) if self.device.type == "mps" else n_rows

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Lock the device for this thread, and override the caller's torch modes.

        Concurrent threads would each need working memory, and would crash MPS.
        """
        with _lock(self.device), ExitStack() as modes:
            if self.device.type == "cuda":
                modes.enter_context(torch.cuda.device(self.device))
            if torch.amp.is_autocast_available(self.device.type):
                modes.enter_context(torch.autocast(self.device.type, enabled=False))
            # Otherwise each backward pass runs in another thread while this one waits.
            modes.enter_context(torch.autograd.set_multithreading_enabled(False))
            yield

    def free_memory(self) -> float:
        """Return the free memory in bytes, or infinity if it cannot be measured."""
        device = self.device
        if device.type == "mps":  # The CPU's copy of X shares this memory.
            used = torch.mps.current_allocated_memory()
            return min(_MAX_MPS_BYTES, torch.mps.recommended_max_memory() / 2) - used
        if device.type == "cuda":
            cuda, cached = torch.cuda, 0
            with suppress(RuntimeError):  # A pluggable allocator has no statistics.
                cached = cuda.memory_reserved(device) - cuda.memory_allocated(device)
            return cuda.mem_get_info(device)[0] + cached
        return math.inf

    def release_cache(self) -> None:
        """Release torch's cached memory, so that the libraries it calls can use it."""
        if self.device.type in ("cuda", "mps"):
            getattr(torch, self.device.type).empty_cache()

    def upload(self, array: ndarray, rows: ndarray | None = None) -> Tensor:
        """Copy an array, or some of its rows, to the device. CUDA does not block."""
        shape = len(array if rows is None else rows), *array.shape[1:]
        size = max(1, PIECE_VALUES // math.prod(shape[1:]))
        if shape[0] <= size:
            return self._send(array if rows is None else array[rows])
        copy = torch.empty(shape, dtype=self.dtype_for(array.dtype), device=self.device)
        for start in range(0, len(copy), size):
            piece = slice(start, start + size)
            copy[piece].copy_(self._send(array[piece if rows is None else rows[piece]]))
        return copy

    def upload_padded(self, vector: ndarray) -> Tensor:
        """Copy a vector of sparse entries to the device, padded with zeros on MPS.

        MPS compiles a graph for each new shape and never frees it, so lengths are
        rounded up to one of four values between consecutive powers of two.
        """
        step = (
            2 ** max(0, len(vector).bit_length() - 3)
            if self.device.type == "mps"
            else 1
        )
        return self.upload(np.pad(vector, (0, -len(vector) % step)))

    def download(self, *tensors: Tensor) -> list[ndarray]:
        """Copy tensors to the CPU as `widest`, with only one synchronisation."""
        joined = torch.cat([each.flatten().to(self.widest) for each in tensors]).cpu()
        parts = joined.split([each.numel() for each in tensors])
        pairs = zip(parts, tensors, strict=True)
        return [part.numpy().reshape(each.shape) for part, each in pairs]

    def dtype_for(self, dtype: np.dtype) -> torch.dtype:
        return _SENT_AS_THEY_ARE.get(dtype, self.widest)

    def _send(self, array: ndarray) -> Tensor:
        # On CUDA, torch keeps pinned memory alive until it has been read. On MPS, a
        # non-blocking copy could read memory that has already been freed.
        is_cuda, dtype = self.device.type == "cuda", self.dtype_for(array.dtype)
        staged = torch.empty(array.shape, dtype=dtype, device="cpu", pin_memory=is_cuda)
        staged.numpy()[...] = array
        return staged.to(self.device, non_blocking=is_cuda)


def is_out_of_memory(error: RuntimeError) -> bool:
    has_own_type = isinstance(error, torch.OutOfMemoryError)
    return has_own_type or bool(_OUT_OF_MEMORY.search(str(error)))


def too_little_memory(device: torch.device | str, reason: str) -> ValueError:
    return ValueError(
        f"device='{device}' has too little free memory for the weights and a few rows "
        f"of X. Free some memory, or use device='cpu'. torch reported: {reason}"
    )


def _lock(device: torch.device) -> threading.Lock:
    return _locks.setdefault((device.type, device.index or 0), threading.Lock())


def _widest_float(device: torch.device) -> torch.dtype:
    try:
        return torch.zeros(1, dtype=torch.float64, device=device).dtype
    except (TypeError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and is_out_of_memory(error):
            raise
        return torch.float32
