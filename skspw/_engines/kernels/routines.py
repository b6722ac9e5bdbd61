"""Routines: the part of a pass that depends on the loss, compiled on its own.

A pass calls a routine through its address. So the products are compiled once for all
losses, and a loss once for all formats of X.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import ndarray

from ..guard import guarded
from .jit import BORROWS, kernel


class Routine(NamedTuple):
    address: int
    fields: ndarray
    """The parameters of the loss's kernel, in the memory layout of its struct."""


def routine(function: Callable[..., None]) -> Callable[[Any, np.dtype], Routine]:
    """Return `bind(kernel, dtype)`, which compiles `function` into a `Routine`.

    `function` takes a pointer to the loss's kernel, three matrices and a row count.
    """
    compiled: Any = kernel(function, no_cpython_wrapper=True, **BORROWS)

    @functools.cache
    def address(kind: Any, dtype: np.dtype) -> int:
        matrix = types.Array(numba.from_dtype(dtype), 2, "C")
        signature = types.CPointer(kind), matrix, matrix, matrix, types.intp
        guarded(compiled.compile, signature)
        result = compiled.overloads[signature]
        return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)

    def bind(loss: Any, dtype: np.dtype) -> Routine:
        return Routine(address(numba.typeof(loss), dtype), np.array([*_floats(loss)]))

    return bind


def _floats(loss: tuple) -> Iterator[float]:
    for field in loss:
        yield from _floats(field) if isinstance(field, tuple) else [field]


@intrinsic
def _call(typing: Any, routine: Any, a: Any, b: Any, c: Any, n_rows: Any) -> Any:
    kinds = types.voidptr, a, b, c, types.intp

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, fields = (builder.extract_value(args[0], i) for i in range(2))
        data = context.make_array(routine[1])(context, builder, fields).data
        loss = builder.bitcast(data, context.get_value_type(types.voidptr))
        function_type = context.call_conv.get_function_type(types.none, kinds)
        function = builder.inttoptr(address, ir.PointerType(function_type))
        arguments = loss, *args[1:]
        context.call_conv.call_function(builder, function, types.none, kinds, arguments)
        return context.get_dummy_value()

    return types.none(routine, *kinds[1:]), emit


call: Any = _call
"""call(routine, a, b, c, n_rows) calls a routine from inside a kernel."""
