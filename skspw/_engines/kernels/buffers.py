"""Scratch arrays that are aligned and padded for SIMD vectors."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from numpy import ndarray

from .jit import inlined
from .vectors import VECTOR_BYTES, lanes, transpose_tile


@inlined
def round_up(n: int, multiple: int) -> int:
    return (n + multiple - 1) // multiple * multiple


@inlined
def transpose(source: ndarray, target: ndarray, height: int, width: int) -> None:
    """Transpose `source[:height, :width]` into `target`, in whole vectors."""
    for i in range(0, height, lanes(source)):
        for j in range(0, width, lanes(source)):
            transpose_tile(source, i, j, target)


@intrinsic
def _zeros(typing: Any, like: Any, shape: Any) -> Any:
    kind = types.Array(like.dtype, len(shape), "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_data_type(like.dtype)
        sizes = cgutils.unpack_tuple(builder, args[1])
        strides = [cgutils.intp_t(context.get_abi_sizeof(element))]
        for size in reversed(sizes):
            strides.insert(0, builder.mul(size, strides[0]))
        memory = context.nrt.meminfo_alloc_aligned(builder, strides[0], VECTOR_BYTES)
        data = context.nrt.meminfo_data(builder, memory)
        cgutils.memset(builder, data, strides[0], 0)
        array = context.make_array(kind)(context, builder)
        data = builder.bitcast(data, element.as_pointer())
        populate_array(array, data, sizes, strides[1:], strides[-1], memory)
        return array._getvalue()

    return kind(like, types.UniTuple(types.intp, len(shape))), emit


aligned_zeros: Any = _zeros
"""aligned_zeros(like, shape) allocates zeros, aligned to the size of a vector.

Unaligned loads take twice as long. It also compiles much faster than `np.zeros`.
"""
