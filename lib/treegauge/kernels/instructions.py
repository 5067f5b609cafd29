"""Steps that Numba would not compile to single instructions by itself. LLVM fits them to any processor."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

WORD, PAIR = ir.IntType(32), ir.VectorType(ir.DoubleType(), 2)


def address(context: Any, builder: Any, array: Any, given: Any, place: Any, item: Any = None) -> Any:
    """Of an item of a contiguous array, by default of the array's own type."""
    start = context.make_array(array)(context, builder, given).data
    return builder.gep(start if item is None else builder.bitcast(start, item.as_pointer()), [place])


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start to load this item, as if the array were flat. A place out of range does no harm."""

    def emit(context: Any, builder: Any, __: Any, given: Any) -> None:
        byte = builder.bitcast(address(context, builder, array, *given), ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [byte.type, WORD, WORD, WORD])
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte.type], kind)
        builder.call(function, [byte, WORD(0), WORD(3), WORD(1)])

    return numba.void(array, numba.uint64), emit


@intrinsic
def span(_: Any, array: Any, start: Any, stop: Any) -> Any:
    """`array[start:stop]` of a contiguous array, without the dozen instructions that bring the ends into range."""

    def emit(context: Any, builder: Any, __: Any, given: Any) -> Any:
        view = context.make_array(array)(context, builder, given[0])
        length, size = builder.sub(given[2], given[1]), given[1].type(1)
        for axis in range(1, array.ndim):
            size = builder.mul(size, builder.extract_value(view.shape, axis))
        view.data, view.nitems = builder.gep(view.data, [builder.mul(given[1], size)]), builder.mul(length, size)
        view.shape = builder.insert_value(view.shape, length, 0)
        builder.assume(builder.icmp_signed(">=", length, length.type(0)))
        return view._getvalue()

    return array(array, numba.int64, numba.int64), emit


@intrinsic
def either(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen if condition else otherwise`. LLVM would make that a branch where the condition waits for a load."""

    def emit(context: Any, builder: Any, __: Any, given: Any) -> Any:
        choice = builder.select(*given)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return chosen(numba.boolean, chosen, chosen), emit


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return numba.uint64(numba.uint64), lambda context, builder, __, given: builder.ctpop(given[0])


@intrinsic(prefer_literal=True)
def count_below(_: Any, keys: Any, key: Any, lanes: Any) -> Any:
    """How many of the first int32 keys are less than this one. `lanes`, a constant, says how many to compare."""

    def emit(context: Any, builder: Any, __: Any, given: Any) -> Any:
        vector = ir.VectorType(WORD, lanes.literal_value)
        held = builder.load(address(context, builder, keys, given[0], WORD(0), vector), align=4)
        one = builder.insert_element(vector(None), given[1], WORD(0))
        below = builder.icmp_signed("<", held, builder.shuffle_vector(one, one, vector(None)))
        return builder.ctpop(builder.zext(builder.bitcast(below, ir.IntType(vector.count)), ir.IntType(64)))

    return numba.uint64(keys, numba.int32, lanes), emit


def _on_pairs(target: Any, source: Any, adds: bool) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> None:
        to = address(context, builder, target, given[0], given[1], PAIR)
        pair = builder.load(address(context, builder, source, given[2], given[3], PAIR), align=8)
        builder.store(builder.fadd(builder.load(to, align=8), pair) if adds else pair, to, align=8)

    return numba.void(target, numba.uint64, source, numba.uint64), emit


@intrinsic
def copy_pair(_: Any, target: Any, to: Any, source: Any, at: Any) -> Any:
    """`target[to] = source[at]`, for contiguous arrays with two columns of doubles."""
    return _on_pairs(target, source, adds=False)


@intrinsic
def add_pair(_: Any, target: Any, to: Any, source: Any, at: Any) -> Any:
    """`target[to] += source[at]`, likewise."""
    return _on_pairs(target, source, adds=True)
