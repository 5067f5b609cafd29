"""Four doubles at a time, with arithmetic that kernels write as they would for one.

LLVM fits each operation to the processor's vector instructions, or to plain ones. Every lane is rounded alike and sums
have one order, so the results are the same on any processor. Loads and stores take all four lanes and check no bounds.
"""

import operator
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic, models, overload, register_model

from treegauge.kernels.instructions import PAIR, WORD, address

LANES = 4


class _Vector(numba.types.Type):
    def __init__(self, name: str, item: Any) -> None:
        super().__init__(name)
        self.stored = ir.VectorType(item, LANES)


register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.stored))
_NUMBERS, _MASK = _Vector("lanes", ir.DoubleType()), _Vector("lane_mask", ir.IntType(1))
_TWO = numba.types.UniTuple(_NUMBERS, 2)


def _picked(builder: Any, first: Any, second: Any, *places: int) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(WORD, len(places))(list(places)))


def _spread(builder: Any, value: Any) -> Any:
    """A single number fills every lane."""
    if isinstance(value.type, ir.VectorType):
        return value
    one = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, WORD(0))
    return _picked(builder, one, one, *[0] * LANES)


def _binary(result: _Vector, build: Callable[..., Any]) -> Any:
    @intrinsic
    def operation(_: Any, first: Any, second: Any) -> Any:
        def emit(context: Any, builder: Any, __: Any, given: Any) -> Any:
            return build(builder, *(_spread(builder, value) for value in given))

        return result(*(own if isinstance(own, _Vector) else numba.float64 for own in (first, second))), emit

    return operation


def _define(symbol: Callable[..., Any], result: _Vector, build: Callable[..., Any]) -> None:
    operation = _binary(result, build)

    @overload(symbol, jit_options={"forceinline": True})
    def choose(first: Any, second: Any) -> Any:
        def apply(first: Any, second: Any) -> Any:
            return operation(first, second)

        return apply if isinstance(first, _Vector) or isinstance(second, _Vector) else None


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


_define(operator.add, _NUMBERS, ir.IRBuilder.fadd)
_define(operator.sub, _NUMBERS, ir.IRBuilder.fsub)
_define(operator.mul, _NUMBERS, ir.IRBuilder.fmul)
_define(operator.truediv, _NUMBERS, ir.IRBuilder.fdiv)
_define(operator.and_, _MASK, ir.IRBuilder.and_)
_define(operator.gt, _MASK, lambda builder, first, second: builder.fcmp_ordered(">", first, second))
_define(operator.ge, _MASK, lambda builder, first, second: builder.fcmp_ordered(">=", first, second))
_define(operator.ne, _MASK, lambda builder, first, second: builder.fcmp_ordered("!=", first, second))
larger = _binary(_NUMBERS, _larger)


@intrinsic
def lanes(_: Any, number: Any) -> Any:
    """The number in every lane."""
    return _NUMBERS(numba.float64), lambda context, builder, __, given: _spread(builder, given[0])


@intrinsic
def lane_numbers(_: Any) -> Any:
    return _NUMBERS(), lambda *_: _NUMBERS.stored([float(lane) for lane in range(LANES)])


@intrinsic
def where(_: Any, mask: Any, chosen: Any) -> Any:
    """The chosen lanes, and 0 in the others."""
    return _NUMBERS(_MASK, _NUMBERS), lambda context, builder, __, given: builder.select(*given, _NUMBERS.stored(None))


@intrinsic
def as_bits(_: Any, mask: Any) -> Any:
    """A bit for each lane, the lowest for the first."""

    def emit(context: Any, builder: Any, __: Any, given: Any) -> Any:
        return builder.zext(builder.bitcast(given[0], ir.IntType(LANES)), ir.IntType(64))

    return numba.uint64(_MASK), emit


def _reduction(build: Callable[..., Any]) -> Any:
    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, __: Any, given: Any) -> Any:
            pair = build(builder, *(_picked(builder, given[0], given[0], at, at + 1) for at in (0, 2)))
            return build(builder, *(builder.extract_element(pair, WORD(lane)) for lane in (0, 1)))

        return numba.float64(_NUMBERS), emit

    return reduce


total, largest = _reduction(ir.IRBuilder.fadd), _reduction(_larger)


def _pointer(context: Any, builder: Any, array: Any, given: Any, kind: Any, item: Any = None) -> Any:
    return builder.bitcast(address(context, builder, array, given[0], given[1], item), kind.as_pointer())


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, __: Any, given: Any) -> Any:
        return builder.load(_pointer(context, builder, array, given, _NUMBERS.stored), align=8)

    return _NUMBERS(array, numba.uint64), emit


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, __: Any, given: Any) -> None:
        builder.store(given[2], _pointer(context, builder, array, given, _NUMBERS.stored), align=8)

    return numba.void(array, numba.uint64, _NUMBERS), emit


@intrinsic
def is_rising(_: Any, codes: Any, at: Any) -> Any:
    """Whether each of four uint16 codes is below the next."""

    def emit(context: Any, builder: Any, __: Any, given: Any) -> Any:
        kind, starts = ir.VectorType(ir.IntType(16), LANES), (given[1], builder.add(given[1], given[1].type(1)))
        loaded = (builder.load(_pointer(context, builder, codes, (given[0], own), kind), align=2) for own in starts)
        return builder.icmp_unsigned("<", *loaded)

    return _MASK(codes, numba.uint64), emit


def _pairs(context: Any, builder: Any, array: Any, given: Any) -> list[Any]:
    first = address(context, builder, array, given[0], given[1], PAIR)
    return [builder.load(builder.gep(first, [WORD(lane)]), align=8) for lane in range(LANES)]


def _columns(context: Any, builder: Any, pairs: list[Any]) -> Any:
    low, high = (_picked(builder, *pairs[at : at + 2], 0, 1, 2, 3) for at in (0, 2))
    return context.make_tuple(builder, _TWO, [_picked(builder, low, high, *range(side, 8, 2)) for side in (0, 1)])


@intrinsic
def load_pairs(_: Any, array: Any, at: Any) -> Any:
    """Both columns of four rows, from a contiguous array with two columns."""

    def emit(context: Any, builder: Any, __: Any, given: Any) -> Any:
        return _columns(context, builder, _pairs(context, builder, array, given))

    return _TWO(array, numba.uint64), emit


@intrinsic
def running_pairs(_: Any, array: Any, at: Any) -> Any:
    """As `load_pairs`, but each lane has the sum of the rows up to its own."""

    def emit(context: Any, builder: Any, __: Any, given: Any) -> Any:
        return _columns(context, builder, list(accumulate(_pairs(context, builder, array, given), builder.fadd)))

    return _TWO(array, numba.uint64), emit


@intrinsic
def last(_: Any, vector: Any) -> Any:
    """The last lane, in every lane."""
    return _NUMBERS(_NUMBERS), lambda context, builder, __, given: _picked(builder, *given * 2, *[LANES - 1] * LANES)


@intrinsic
def store_pairs(_: Any, array: Any, at: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, __: Any, given: Any) -> None:
        mixed = _picked(builder, given[2], given[3], 0, 4, 1, 5, 2, 6, 3, 7)
        builder.store(mixed, _pointer(context, builder, array, given, mixed.type, PAIR), align=8)

    return numba.void(array, numba.uint64, _NUMBERS, _NUMBERS), emit
