"""One torch device, and all that differs between CUDA, Apple's GPUs and the rest."""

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
"""The most that is read and sent at once, so that a memmap stays on disk."""
_MAX_MPS_BYTES = 2**32
"""Apple's kernels fail on larger tensors, some of them without an error."""
_MAX_MPS_TERMS = 2**14
"""From 32,767 terms on, Apple's matrix products can add in what lies past their end."""
_OUT_OF_MEMORY = re.compile("out of memory|ALLOC_FAILED|Invalid buffer size")
"""Only CUDA's allocator raises `OutOfMemoryError`. MPS and cuBLAS say it in words."""
_SENT_AS_THEY_ARE = {
    np.dtype(name): getattr(torch, name)
    for name in ("uint8", "int8", "int16", "int32", "int64", "float16", "float32")
}

_locks: dict[tuple[str, int], threading.Lock] = {}


@dataclass(frozen=True)
class Backend:
    device: torch.device
    """With its index: each thread has a current device of its own."""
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
                f"and said: {error}"
            ) from error

    @property
    def has_double(self) -> bool:
        return self.widest == torch.float64

    @property
    def max_terms(self) -> int:
        """The number of terms that one matrix product may add up."""
        return _MAX_MPS_TERMS if self.device.type == "mps" else sys.maxsize

    def product_dtype(self, dtype: torch.dtype) -> torch.dtype:
        """Choose a dtype whose matrix products keep the digits of `dtype`.

        TF32 keeps three. Its switch is for the whole process, and so the user's.
        """
        is_rounded = self.device.type == "cuda" and allows_tf32()
        return torch.float64 if is_rounded else dtype

    def trimmed(self, n_rows: int) -> int:
        """Give the length of a chunk that has room for so many sparse rows."""
        return 2 ** (n_rows.bit_length() - 1) if self.device.type == "mps" else n_rows

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Have the device to this thread, whatever the caller's torch modes.

        Threads would each need room to work in, and Apple's backend crashes under two.
        """
        with _lock(self.device), ExitStack() as modes:
            if self.device.type == "cuda":
                modes.enter_context(torch.cuda.device(self.device))
            if torch.amp.is_autocast_available(self.device.type):
                modes.enter_context(torch.autocast(self.device.type, enabled=False))
            # Else each backward pass is handed to another thread, and waited for.
            modes.enter_context(torch.autograd.set_multithreading_enabled(False))
            yield

    def free_memory(self) -> float:
        """Measure the free bytes, or give infinity if only a failure can tell."""
        device = self.device
        if device.type == "mps":  # The host's own X lies in the same memory.
            used = torch.mps.current_allocated_memory()
            return min(_MAX_MPS_BYTES, torch.mps.recommended_max_memory() / 2) - used
        if device.type == "cuda":
            cuda, cached = torch.cuda, 0
            with suppress(RuntimeError):  # A pluggable allocator keeps no accounts.
                cached = cuda.memory_reserved(device) - cuda.memory_allocated(device)
            return cuda.mem_get_info(device)[0] + cached
        return math.inf

    def release_cache(self) -> None:
        """Hand torch's unused memory back, for the libraries that it calls."""
        if self.device.type in ("cuda", "mps"):
            getattr(torch, self.device.type).empty_cache()

    def upload(self, array: ndarray, rows: ndarray | None = None) -> Tensor:
        """Copy an array, or some of its rows, to the device. CUDA does not wait."""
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
        """Copy a vector of sparse entries to the device, perhaps with zeros after it.

        Apple's backend compiles a graph for each new shape, and never frees one. So it
        gets only four lengths between one power of two and the next.
        """
        step = (
            2 ** max(0, len(vector).bit_length() - 3)
            if self.device.type == "mps"
            else 1
        )
        return self.upload(np.pad(vector, (0, -len(vector) % step)))

    def download(self, *tensors: Tensor) -> list[ndarray]:
        """Fetch tensors in the widest floats, and in one read, as each read waits."""
        joined = torch.cat([each.flatten().to(self.widest) for each in tensors]).cpu()
        parts = joined.split([each.numel() for each in tensors])
        pairs = zip(parts, tensors, strict=True)
        return [part.numpy().reshape(each.shape) for part, each in pairs]

    def dtype_for(self, dtype: np.dtype) -> torch.dtype:
        return _SENT_AS_THEY_ARE.get(dtype, self.widest)

    def _send(self, array: ndarray) -> Tensor:
        # torch keeps pinned memory until it has been read. MPS does not, and without
        # waiting would read memory that has been freed.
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
        f"of X. Free some, or use device='cpu'. torch said: {reason}"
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
