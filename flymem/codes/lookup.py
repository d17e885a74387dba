"""Table look-ups for 64 codes and several queries at once.

A byte shuffle looks up a register full of nibbles in a 16-entry table, and it is the one operation that
LLVM has no portable name for. `rows` is a tuple of one or four queries; the result holds 64 lanes for each.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from flymem.codes.simd import pointer
from flymem.codes.vector_type import VectorType, joined, operation, repeated, shuffle

_BYTE = ir.IntType(8)
_X86_SHUFFLES = (
    ("+avx512bw", "llvm.x86.avx512.pshuf.b.512", 64),
    ("+avx2", "llvm.x86.avx2.pshuf.b", 32),
    ("+ssse3", "llvm.x86.ssse3.pshuf.b.128", 16),
)


def shuffle_instruction(triple: str, features: str) -> tuple[str, int] | None:
    """The target's widest byte shuffle, and how many lanes it takes."""
    if triple.startswith(("aarch64", "arm64")):
        return "llvm.aarch64.neon.tbl1.v16i8", 16
    return next(((name, lanes) for flag, name, lanes in _X86_SHUFFLES if flag in features.split(",")), None)


def _looked_up(context: Any, builder: Any, table: Any, nibbles: Any) -> Any:
    triple, _, features = context.codegen().magic_tuple()
    name, lanes = shuffle_instruction(triple, features) or (None, 16)
    pieces = [shuffle(builder, nibbles, list(range(start, start + lanes))) for start in range(0, 64, lanes)]
    if name is None:
        return joined(builder, [builder.call(_portable_shuffle(builder.module), [table, p]) for p in pieces])
    kind = ir.VectorType(_BYTE, lanes)
    instruction = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind, kind]), name)
    tables = shuffle(builder, table, list(range(16)) * (lanes // 16))
    return joined(builder, [builder.call(instruction, [tables, piece]) for piece in pieces])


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


@operation
def look_up(_: Any, tables: Any, rows: Any, column: Any, nibbles: Any) -> Any:
    """`tables[row, column + nibble]`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = _load_rows(context, builder, tables, values, 16, ir.VectorType(_BYTE, 16))
        return joined(builder, [_looked_up(context, builder, table, values[3]) for table in loaded])

    return VectorType(types.uint8, 64 * len(rows))(tables, rows, types.intp, nibbles), build


@operation
def spread(_: Any, array: Any, rows: Any, column: Any) -> Any:
    """`array[row, column]` in all of each row's lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = _load_rows(context, builder, array, values, 1, context.get_value_type(array.dtype))
        return joined(builder, [repeated(builder, value, 64) for value in loaded])

    return VectorType(array.dtype, 64 * len(rows))(array, rows, types.intp), build


@operation
def for_each(_: Any, rows: Any, vector: Any) -> Any:
    """The same 64 lanes for each row."""
    return (
        VectorType(vector.dtype, 64 * len(rows))(rows, vector),
        lambda context, builder, _, values: joined(builder, [values[1]] * len(rows)),
    )
