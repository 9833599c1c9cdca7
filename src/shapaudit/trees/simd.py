"""What the kernels are written with: bit counts, and a vector of eight floats.

numba does not vectorise short row-by-row sums by itself. LLVM maps the vector type to whatever
registers the processor has. `load` and `store` check no bounds.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 8

wide: Any = np.int64
"""A 64-bit integer. numba compiles a helper again for each narrower type or literal it is given."""

_intrinsic: Any = intrinsic  # numba supplies each definition's first argument itself.
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_ORDER = ir.VectorType(ir.IntType(32), LANES)


def aligned(shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def padded(count: Any) -> Any:
    """Round `count` up to whole vectors."""
    return -(-count // LANES) * LANES


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = _Lanes()


def _instruction(returns: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """Return an intrinsic's signature and code generator. `emit` gets arrays as data pointers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        plain = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        result = emit(builder, *plain)
        return context.get_dummy_value() if returns is types.void else result

    return returns(*arguments), generate


def _address(builder: Any, data: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, _ORDER(order))


@_intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Return the eight floats at a flat offset of a contiguous array."""

    def emit(builder: Any, data: Any, at: Any) -> Any:
        return builder.load(_address(builder, data, at), align=8)

    return _instruction(_lanes, (array, types.intp), emit)


@_intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(builder: Any, data: Any, at: Any, value: Any) -> Any:
        builder.store(value, _address(builder, data, at), align=8)

    return _instruction(types.void, (array, types.intp, _lanes), emit)


@_intrinsic
def spread(_: Any, number: Any) -> Any:
    """Return one number in every lane."""

    def emit(builder: Any, value: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
        return _shuffle(builder, first, [0] * LANES)

    return _instruction(_lanes, (types.float64,), emit)


@_intrinsic
def add(_: Any, first: Any, second: Any) -> Any:
    return _instruction(_lanes, (_lanes, _lanes), ir.IRBuilder.fadd)


@_intrinsic
def times(_: Any, first: Any, second: Any) -> Any:
    return _instruction(_lanes, (_lanes, _lanes), ir.IRBuilder.fmul)


@_intrinsic
def only(_: Any, vector: Any, bits: Any) -> Any:
    """Keep the lanes whose bit is on, and zero the others."""

    def emit(builder: Any, value: Any, mask: Any) -> Any:
        low = builder.trunc(mask, ir.IntType(LANES))
        chosen = builder.bitcast(low, ir.VectorType(ir.IntType(1), LANES))
        return builder.select(chosen, value, _VECTOR(None))

    return _instruction(_lanes, (_lanes, types.int64), emit)


@_intrinsic
def total(_: Any, vector: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        for distance in (4, 2, 1):
            partner = _shuffle(builder, value, [lane ^ distance for lane in range(LANES)])
            value = builder.fadd(value, partner)
        return builder.extract_element(value, ir.IntType(32)(0))

    return _instruction(types.float64, (_lanes,), emit)


@_intrinsic
def transposed(_: Any, table: Any, index: Any, first: Any, stride: Any, offset: Any) -> Any:
    """Load the vectors at `index[first + k] * stride + offset`, and return their eight columns."""

    def emit(builder: Any, data: Any, rows: Any, start: Any, step: Any, shift: Any) -> Any:
        vectors = []
        for k in range(LANES):
            row = builder.load(builder.gep(rows, [builder.add(start, start.type(k))]))
            at = builder.add(builder.mul(builder.zext(row, step.type), step), shift)
            vectors.append(builder.load(_address(builder, data, at), align=8))
        for bit in (1, 2, 4):  # Swap one bit of the row's number with that of the lane's.
            low = [lane if lane & bit == 0 else LANES + lane - bit for lane in range(LANES)]
            vectors = [
                builder.shuffle_vector(
                    vectors[k & ~bit], vectors[k | bit], _ORDER([n + (k & bit) for n in low])
                )
                for k in range(LANES)
            ]
        found = ir.ArrayType(_VECTOR, LANES)(None)
        for k, vector in enumerate(vectors):
            found = builder.insert_value(found, vector, k)
        return found

    arguments = (table, index, types.intp, types.intp, types.intp)
    return _instruction(types.UniTuple(_lanes, LANES), arguments, emit)


@_intrinsic
def bit_count(_: Any, bits: Any) -> Any:
    return _instruction(types.int64, (types.int64,), ir.IRBuilder.ctpop)


@_intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        return builder.cttz(value, ir.IntType(1)(0))

    return _instruction(bits, (bits,), emit)


@_intrinsic
def borrowed(_: Any, given: Any) -> Any:
    """Return an array, or a tuple of them, whose slices count no references.

    Counting is atomic, and threads that share an array wait on each other for it. Only a kernel's
    arguments may be borrowed, since the caller keeps those alive.
    """

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        def strip(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, value)
                array.meminfo = array.meminfo.type(None)
                return array._getvalue()
            for place, member in enumerate(getattr(kind, "types", ())):
                stripped = strip(member, builder.extract_value(value, place))
                value = builder.insert_value(value, stripped, place)
            return value

        return strip(given, values[0])

    return given(given), generate


@_intrinsic
def either(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose between two integers without the branch that LLVM would otherwise put in."""

    def emit(builder: Any, *values: Any) -> Any:
        chosen = builder.select(*values)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return _instruction(types.int64, (types.boolean, types.int64, types.int64), emit)
