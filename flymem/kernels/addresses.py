"""Reading memory by its address, so that one kernel call can span any number of separate arrays.

Nothing here keeps an array alive: whoever holds an address must also hold its array.
"""

from typing import Any

from llvmlite import ir
from numba.core import types

from flymem.kernels.vector_type import operation


@operation
def word_at(_: Any, address: Any) -> Any:
    """The eight bytes from any address on, lowest first."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[0], ir.IntType(64).as_pointer()), align=1)

    return types.uint64(types.int64), build


@operation
def bytes_at(_: Any, address: Any, count: Any) -> Any:
    """An array of so many bytes from an address on."""
    kind = types.Array(types.uint8, 1, "C")

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, one = context.make_array(kind)(context, builder), values[1].type(1)
        data = builder.inttoptr(values[0], array.data.type)
        context.populate_array(array, data=data, shape=[values[1]], strides=[one], itemsize=one, meminfo=None)
        return array._getvalue()

    return kind(types.int64, types.intp), build
