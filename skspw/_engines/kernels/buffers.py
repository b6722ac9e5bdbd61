"""Scratch arrays that suit the vectors."""

import numpy as np
from numpy import ndarray

from .jit import inlined
from .vectors import VECTOR_BYTES, lanes


@inlined
def round_up(n: int, multiple: int) -> int:
    return (n + multiple - 1) // multiple * multiple


@inlined
def aligned_zeros(like: ndarray, height: int, width: int) -> ndarray:
    """A matrix that starts on a vector boundary: loads across one cost double."""
    flat = np.zeros(height * width + lanes(like), like.dtype)
    skip = -np.intp(flat.ctypes.data) % VECTOR_BYTES // like.itemsize
    return flat[skip : skip + height * width].reshape(height, width)
