"""Table look-ups for 64 codes and several queries at once.

A byte shuffle looks up a register full of nibbles in a 16-entry table, and it is the one operation that
LLVM has no portable name for. `rows` is a tuple of one or four queries; the result holds 64 lanes for each.

Tables and weights are stored repeated to fill 64 bytes. Repeating them as they are loaded would take
the processor's shuffle units, which are what limits the scan.
"""

from functools import cache, partial, reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target

from flymem.kernels.simd import pointer
from flymem.kernels.vector_type import VectorType, joined, operation, shuffle

_BYTE = ir.IntType(8)
# This one reads six bits of a byte, and the two above the nibble only choose among copies of the table.
_SIX_BIT_SHUFFLE = "llvm.x86.avx512.permvar.qi.512"
_X86_SHUFFLES = (
    ("+avx512vbmi", _SIX_BIT_SHUFFLE, 64),
    ("+avx512bw", "llvm.x86.avx512.pshuf.b.512", 64),
    ("+avx2", "llvm.x86.avx2.pshuf.b", 32),
    ("+ssse3", "llvm.x86.ssse3.pshuf.b.128", 16),
)


def shuffle_instruction(triple: str, features: str) -> tuple[str, int] | None:
    """The target's widest byte shuffle, and how many lanes it takes."""
    if triple.startswith(("aarch64", "arm64")):
        return "llvm.aarch64.neon.tbl1.v16i8", 16
    return next(((name, lanes) for flag, name, lanes in _X86_SHUFFLES if flag in features.split(",")), None)


def _looked_up(context: Any, builder: Any, tables: Any, nibbles: Any) -> Any:
    triple, _, features = context.codegen().magic_tuple()
    name, lanes = shuffle_instruction(triple, features) or (None, 16)
    if name != _SIX_BIT_SHUFFLE:
        nibbles = builder.and_(nibbles, _bytes_of(15))
    pieces = [shuffle(builder, nibbles, list(range(start, start + lanes))) for start in range(0, 64, lanes)]
    table = shuffle(builder, tables, list(range(lanes)))
    if name is None:
        return joined(builder, [builder.call(_portable_shuffle(builder.module), [table, p]) for p in pieces])
    kind = ir.VectorType(_BYTE, lanes)
    instruction = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind, kind]), name)
    return joined(builder, [builder.call(instruction, [table, piece]) for piece in pieces])


def _portable_shuffle(module: Any) -> Any:
    kind = ir.VectorType(_BYTE, 16)
    function = cgutils.get_or_insert_function(module, ir.FunctionType(kind, [kind, kind]), "flymem_shuffle")
    if function.is_declaration:
        function.linkage = "internal"
        function.attributes.add("noinline")
        builder = ir.IRBuilder(function.append_basic_block())
        table, nibbles = function.args
        result = table
        for lane in map(ir.IntType(32), range(16)):
            entry = builder.extract_element(table, builder.extract_element(nibbles, lane))
            result = builder.insert_element(result, entry, lane)
        builder.ret(result)
    return function


def _load_rows(context: Any, builder: Any, array_type: Any, values: Any, count: int, kind: Any) -> list[Any]:
    array, rows, column = values[:3]
    width = builder.extract_value(context.make_array(array_type)(context, builder, array).shape, 1)
    offsets = [builder.add(builder.mul(row, width), column) for row in cgutils.unpack_tuple(builder, rows)]
    return [
        builder.load(pointer(context, builder, array_type, array, at, count, kind), align=1) for at in offsets
    ]


def _bytes_of(value: int) -> Any:
    return ir.Constant(ir.VectorType(_BYTE, 64), [value] * 64)


def _shifted(builder: Any, vector: Any, count: int) -> Any:
    """Right, with stray bits on top. x86 cannot shift bytes, and LLVM's stand-in needs the shuffle units."""
    shorts = ir.VectorType(ir.IntType(16), 32)
    return builder.bitcast(
        builder.lshr(builder.bitcast(vector, shorts), ir.Constant(shorts, [count] * 32)), vector.type
    )


def _sum_of_look_ups(context: Any, builder: Any, tables: Any, values: Any, indexes: list[Any]) -> Any:
    """Each of `indexes` has the next table of every row."""
    loaded = []
    for number, index in enumerate(indexes):
        place = *values[:2], builder.add(values[2], values[2].type(64 * number))
        loaded.append(_load_rows(context, builder, tables, place, 64, index.type))
    # Row by row, or else the partial sums outnumber AVX2's sixteen registers.
    look_ups = (map(partial(_looked_up, context, builder), row, indexes) for row in zip(*loaded, strict=True))
    return joined(builder, [reduce(builder.add, row) for row in look_ups])


@operation
def look_up(_: Any, tables: Any, rows: Any, column: Any, pairs: Any) -> Any:
    """`tables[row, column + low nibble] + tables[row, column + 64 + high nibble]`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _sum_of_look_ups(
            context, builder, tables, values, [values[3], _shifted(builder, values[3], 4)]
        )

    return VectorType(types.uint8, 64 * len(rows))(tables, rows, types.intp, pairs), build


@cache
def has_six_bit_shuffle() -> bool:
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    return shuffle_instruction(triple, features) == (_SIX_BIT_SHUFFLE, 64)


@operation
def look_up_sixes(_: Any, tables: Any, rows: Any, column: Any, first: Any, second: Any, third: Any) -> Any:
    """Three bytes in four look-ups: the low six bits of each, then the top two bits of all three.

    Only for where `has_six_bit_shuffle()`. On other processors it compiles, and its result means nothing.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        tops = _shifted(builder, values[5], 2)
        for source, shift, kept in ((values[4], 4, 0x0F), (values[3], 6, 0x03)):
            low = builder.and_(_shifted(builder, source, shift), _bytes_of(kept))
            tops = builder.or_(low, builder.and_(tops, _bytes_of(0xFF - kept)))
        return _sum_of_look_ups(context, builder, tables, values, [*values[3:], tops])

    return VectorType(types.uint8, 64 * len(rows))(tables, rows, types.intp, first, second, third), build


@operation
def spread(_: Any, array: Any, rows: Any, column: Any) -> Any:
    """`array[row, column]`, which is stored 32 times over, in all of each row's lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = _load_rows(context, builder, array, values, 32, ir.VectorType(ir.IntType(16), 32))
        return joined(builder, [half for half in loaded for _ in range(2)])

    return VectorType(array.dtype, 64 * len(rows))(array, rows, types.intp), build


@operation
def for_each(_: Any, rows: Any, vector: Any) -> Any:
    """The same 64 lanes for each row."""
    return (
        VectorType(vector.dtype, 64 * len(rows))(rows, vector),
        lambda context, builder, _, values: joined(builder, [values[1]] * len(rows)),
    )
