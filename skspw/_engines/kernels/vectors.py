"""A SIMD type for numba: a register of floats that act as one number.

Arithmetic works between vectors and with scalars, which take the vector's
precision. A comparison gives 1 in the lanes where it holds and 0 elsewhere.
Unlike auto-vectorised loops, this keeps float32 as float32, keeps a tile of a
matrix product in registers, and compiles quickly. LLVM maps it to any CPU.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model, type_callable

Vector: TypeAlias = Any
"""For annotations: a value that exists in compiled code only."""

VECTOR_BYTES = 64 if binding.get_host_cpu_features().get("avx512f") else 32

_Emitter: TypeAlias = Callable[..., ir.Value]
_FUSE = ("contract",)


class VectorType(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        self.lanes = 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


class _Call:
    """A call being compiled: its arguments, and helpers that emit LLVM code for it."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.context, self.builder = context, builder
        self.types, self.args = signature.args, args
        self.type = _vector_type(signature.args)
        self.info = np.finfo(self.type.dtype.name)
        self.floats = context.get_value_type(self.type)
        self.integers = ir.VectorType(ir.IntType(self.info.bits), self.type.lanes)

    def vector(self, position: int) -> ir.Value:
        """Return an argument as a vector, broadcast if it is a scalar."""
        value, kind = self.args[position], self.types[position]
        if isinstance(kind, VectorType):
            return value
        scalar = self.context.cast(self.builder, value, kind, self.type.dtype)
        zeros = ir.VectorType(ir.IntType(32), self.type.lanes)(None)
        first = self.builder.insert_element(
            self.floats(None), scalar, cgutils.int32_t(0)
        )
        return self.builder.shuffle_vector(first, first, zeros)

    def address(self, at: tuple[int, int, int] = (0, 1, 2), down: int = 0) -> ir.Value:
        """Return the address of array[row + down, column], from the arguments `at`."""
        context, builder, kind = self.context, self.builder, self.types[at[0]]
        array = context.make_array(kind)(context, builder, self.args[at[0]])
        row, column = (
            context.cast(builder, self.args[i], self.types[i], types.intp)
            for i in at[1:]
        )
        index = [builder.add(row, row.type(down)), column]
        element = cgutils.get_item_pointer(context, builder, kind, array, index)
        return builder.bitcast(element, self.floats.as_pointer())

    def intrinsic(self, name: str, returns: ir.Type, *args: ir.Value) -> ir.Value:
        """Call one of LLVM's built-in functions."""
        signature = ir.FunctionType(returns, [arg.type for arg in args])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, args)

    def add_neighbours(self, *parts: ir.Value) -> ir.Value:
        """Add lanes 0 and 1, 2 and 3, ... of one vector, or of two joined."""
        count = sum(part.type.count for part in parts)
        picks = ir.VectorType(cgutils.int32_t, count // 2)
        evens, odds = (
            self.builder.shuffle_vector(
                parts[0], parts[-1], picks([*range(i, count, 2)])
            )
            for i in (0, 1)
        )
        return self.builder.fadd(evens, odds)

    def bits(self, constant: float) -> ir.Value:
        """Put the bit pattern of `constant` in every lane."""
        pattern = self.info.dtype.type(constant).view(f"i{self.info.bits // 8}")
        return self.integers(int(pattern))


def _vector_type(arguments: Any) -> Any:
    """Find the vector type that goes with the first vector or array, if any."""
    for argument in arguments:
        if isinstance(argument, VectorType | types.Array):
            return VectorType(argument.dtype)
    return None


def _lower(function: Any, emit: _Emitter, *signature: Any) -> None:
    lower_builtin(function, *signature)(lambda *parts: emit(_Call(*parts)))


def _primitive(
    returns: Callable[[VectorType], Any] = lambda vector: vector,
) -> Callable[[_Emitter], Callable[..., Any]]:
    """Turn a function that emits LLVM code into one that kernels can call."""

    def register(emit: _Emitter) -> Callable[..., Any]:
        class Typing(AbstractTemplate):
            key = emit

            def generic(self, args: Any, kwargs: Any) -> Any:
                return returns(_vector_type(args))(*args)

        infer_global(emit, types.Function(Typing))
        _lower(emit, emit, types.VarArg(types.Any))
        return emit

    return register


@_primitive(lambda vector: types.intp)
def lanes(call: _Call) -> ir.Value:
    """lanes(like) returns the length of a vector at the precision of `like`."""
    return cgutils.intp_t(call.type.lanes)


@_primitive(lambda vector: types.boolean)
def is_double(call: _Call) -> ir.Value:
    """is_double(like) returns whether the precision of `like` is float64."""
    return cgutils.bool_t(call.info.bits == 64)


@_primitive()
def full(call: _Call) -> ir.Value:
    """full(like, scalar) puts `scalar` in every lane."""
    return call.vector(1)


@_primitive()
def load(call: _Call) -> ir.Value:
    """load(array, i, j) reads the vector at array[i, j:], without checking bounds."""
    return call.builder.load(call.address(), align=1)


@_primitive()
def load_within(call: _Call) -> ir.Value:
    """load_within(array, i, j, count) loads `count` entries, and then zeros."""
    positions = call.floats([float(lane) for lane in range(call.type.lanes)])
    mask = call.builder.fcmp_ordered("<", positions, call.vector(3))
    name = f"llvm.masked.load.v{call.type.lanes}f{call.info.bits}.p0"
    alignment, zeros = cgutils.int32_t(1), call.floats(None)
    return call.intrinsic(name, call.floats, call.address(), alignment, mask, zeros)


@_primitive(lambda vector: types.none)
def store(call: _Call) -> ir.Value:
    """store(array, i, j, vector) writes a vector at array[i, j:]."""
    call.builder.store(call.vector(3), call.address(), align=1)
    return call.context.get_dummy_value()


@_primitive()
def where(call: _Call) -> ir.Value:
    """where(condition, a, b) picks a or b, lane by lane."""
    holds = call.builder.fcmp_unordered("!=", call.vector(0), call.floats(None))
    return call.builder.select(holds, call.vector(1), call.vector(2))


@_primitive(lambda vector: types.boolean)
def anywhere(call: _Call) -> ir.Value:
    """anywhere(condition) returns whether the condition holds in any lane."""
    holds = call.builder.fcmp_unordered("!=", call.vector(0), call.floats(None))
    bits = call.builder.bitcast(holds, ir.IntType(call.type.lanes))
    return call.builder.icmp_unsigned("!=", bits, bits.type(0))


@_primitive()
def maximum(call: _Call) -> ir.Value:
    """maximum(a, b) works lane by lane, and returns b if either is NaN."""
    a, b = call.vector(0), call.vector(1)
    return call.builder.select(call.builder.fcmp_ordered(">", a, b), a, b)


@_primitive()
def minimum(call: _Call) -> ir.Value:
    """minimum(a, b) works lane by lane, and returns b if either is NaN."""
    a, b = call.vector(0), call.vector(1)
    return call.builder.select(call.builder.fcmp_ordered("<", a, b), a, b)


@_primitive(lambda vector: vector.dtype)
def total(call: _Call) -> ir.Value:
    """total(vector) adds up the lanes."""
    value = call.vector(0)
    while value.type.count > 1:
        value = call.add_neighbours(value)
    return call.builder.extract_element(value, cgutils.int32_t(0))


@_primitive(lambda vector: types.none)
def store_totals(call: _Call) -> ir.Value:
    """store_totals(array, i, j, vectors) writes four vectors' sums at array[i, j:]."""
    a, b, c, d = cgutils.unpack_tuple(call.builder, call.args[3])
    totals = call.add_neighbours(call.add_neighbours(a, b), call.add_neighbours(c, d))
    while totals.type.count > 4:
        totals = call.add_neighbours(totals)
    address = call.builder.bitcast(call.address(), totals.type.as_pointer())
    call.builder.store(totals, address, align=1)
    return call.context.get_dummy_value()


@_primitive(lambda vector: types.none)
def transpose_tile(call: _Call) -> ir.Value:
    """transpose_tile(source, i, j, target) copies the square at [i, j] to [j, i]."""
    n, picks = call.type.lanes, ir.VectorType(cgutils.int32_t, call.type.lanes)
    rows = [call.builder.load(call.address(down=k), align=1) for k in range(n)]
    for _ in range(n.bit_length() - 1):
        rows = [
            call.builder.shuffle_vector(a, b, picks([*range(first, 2 * n, 2)]))
            for first in (0, 1)
            for a, b in zip(rows[::2], rows[1::2], strict=True)
        ]
    for k, row in enumerate(rows):
        call.builder.store(row, call.address((3, 2, 1), down=k), align=1)
    return call.context.get_dummy_value()


@_primitive()
def power_of_two(call: _Call) -> ir.Value:
    """power_of_two(n) computes 2ⁿ for an integer n, by setting the exponent bits."""
    builder, info = call.builder, call.info
    offset = call.floats(float(2**info.nmant + info.maxexp - 1))
    biased = builder.bitcast(builder.fadd(call.vector(0), offset), call.integers)
    return builder.bitcast(builder.shl(biased, call.integers(info.nmant)), call.floats)


@_primitive()
def nearest_exponent(call: _Call) -> ir.Value:
    """nearest_exponent(x) reads round(log2(x)) from the exponent, for x ≥ 1."""
    builder, info = call.builder, call.info
    bits = builder.sub(
        builder.bitcast(call.vector(0), call.integers), call.bits(0.5**0.5)
    )
    exponent = builder.lshr(bits, call.integers(info.nmant))
    offset = float(2**info.nmant)
    shifted = builder.bitcast(builder.or_(exponent, call.bits(offset)), call.floats)
    return builder.fsub(shifted, call.floats(offset))


def _overload_operator(function: Any, emit: _Emitter) -> None:
    def infer(a: Any, b: Any) -> Any:
        vectors = [kind for kind in (a, b) if isinstance(kind, VectorType)]
        return vectors[0] if vectors else None

    type_callable(function)(lambda context: infer)
    _lower(function, emit, VectorType, VectorType)
    _lower(function, emit, VectorType, types.Number)
    _lower(function, emit, types.Number, VectorType)


def _arithmetic(instruction: str) -> _Emitter:
    return lambda call: getattr(call.builder, instruction)(
        call.vector(0), call.vector(1), flags=_FUSE
    )


def _comparison(relation: str) -> _Emitter:
    return lambda call: call.builder.select(
        call.builder.fcmp_ordered(relation, call.vector(0), call.vector(1)),
        call.floats(1.0),
        call.floats(0.0),
    )


for _function, _emit in {
    operator.add: _arithmetic("fadd"),
    operator.iadd: _arithmetic("fadd"),
    operator.sub: _arithmetic("fsub"),
    operator.mul: _arithmetic("fmul"),
    operator.truediv: _arithmetic("fdiv"),
    operator.eq: _comparison("=="),
    operator.lt: _comparison("<"),
    operator.gt: _comparison(">"),
}.items():
    _overload_operator(_function, _emit)
