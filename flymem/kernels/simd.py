"""Vector operations for kernels, in portable LLVM IR.

Arrays must be C-contiguous. An offset counts elements from the array's start, whatever its shape, and a
lane count must be a constant. `NUMBA_BOUNDSCHECK=1` checks these loads and stores too.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from flymem.kernels.vector_type import VectorType, broadcast, operation, repeated, shuffle


def pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, count: int, to: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for index in (offset, builder.add(offset, offset.type(count - 1))):
            cgutils.do_boundscheck(context, builder, index, data.nitems)
    return builder.bitcast(builder.gep(data.data, [offset]), to.as_pointer())


@operation
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    vector = VectorType(array.dtype, lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(vector)
        return builder.load(
            pointer(context, builder, array, values[0], values[1], vector.lanes, kind), align=1
        )

    return vector(array, types.intp, lanes), build


@operation
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target = pointer(context, builder, array, values[0], values[1], vector.lanes, values[2].type)
        builder.store(values[2], target, align=1)

    return (types.void(array, types.intp, vector), build) if vector.dtype == array.dtype else None


@operation
def load_mask(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """A lane for each bit of the bytes at `offset`, lowest bit first."""
    count = lanes.literal_value

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = pointer(context, builder, array, values[0], values[1], count // 8, ir.IntType(count))
        return builder.bitcast(builder.load(source, align=1), ir.VectorType(ir.IntType(1), count))

    return VectorType(types.boolean, count)(array, types.intp, lanes), build


@operation
def bits(_: Any, mask: Any) -> Any:
    """Up to 64 lanes as the bits of an integer, the first lane lowest."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), build


@operation
def lowest_bit(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, values: builder.cttz(
        values[0], cgutils.false_bit
    )


@operation
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, values: builder.ctpop(values[0])


@operation
def splat(_: Any, scalar: Any, lanes: Any) -> Any:
    count = lanes.literal_value
    return (
        VectorType(scalar, count)(scalar, lanes),
        lambda context, builder, _, values: repeated(builder, values[0], count),
    )


@operation
def fourfold(_: Any, vector: Any) -> Any:
    return (
        VectorType(vector.dtype, 4 * vector.lanes)(vector),
        lambda context, builder, _, values: shuffle(builder, values[0], list(range(vector.lanes)) * 4),
    )


@operation
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start fetching the cache line at `offset`, which may be out of bounds."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address, word = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        instruction = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(instruction, [address, word(0), word(3), word(1)])

    return types.void(array, types.intp), build


@operation
def part(_: Any, vector: Any, index: Any, lanes: Any) -> Any:
    """The `index`-th run of `lanes` lanes."""
    count, first = lanes.literal_value, index.literal_value * lanes.literal_value
    return (
        VectorType(vector.dtype, count)(vector, index, lanes),
        lambda context, builder, _, values: shuffle(builder, values[0], list(range(first, first + count))),
    )


@operation
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """To wider unsigned lanes, or from floats in range to unsigned lanes, rounding down."""
    result = VectorType(dtype.instance_type, vector.lanes)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return (builder.fptoui if vector.is_float else builder.zext)(
            values[0], context.get_value_type(result)
        )

    return result(vector, dtype), build


@operation
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    result = chosen if isinstance(chosen, VectorType) else otherwise

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values[1:], signature.args[1:], strict=True)
        return builder.select(values[0], *(broadcast(context, builder, *pair, result) for pair in pairs))

    return result(mask, chosen, otherwise), build


@operation
def multiply_high(_: Any, left: Any, right: Any) -> Any:
    """The upper halves of the products of two vectors of 16-bit lanes, taken as signed."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.VectorType(ir.IntType(32), left.lanes)
        product = builder.mul(builder.sext(values[0], wide), builder.sext(values[1], wide))
        return builder.trunc(builder.lshr(product, ir.Constant(wide, [16] * left.lanes)), values[0].type)

    return left(left, right), build


def _reduction(combine: Callable[[Any, bool, Any, Any], Any]) -> Any:
    def reduce(_: Any, vector: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            lanes = values[0]
            while (half := lanes.type.count // 2) > 0:
                low, high = (shuffle(builder, lanes, list(range(start, start + half))) for start in (0, half))
                lanes = combine(builder, vector.is_float, low, high)
            return builder.extract_element(lanes, ir.IntType(32)(0))

        return vector.dtype(vector), build

    return operation(reduce)


total = _reduction(lambda b, real, x, y: b.fadd(x, y) if real else b.add(x, y))
largest = _reduction(
    lambda b, real, x, y: b.select((b.fcmp_ordered if real else b.icmp_unsigned)(">", x, y), x, y)
)
