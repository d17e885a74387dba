"""A numba type for LLVM's vectors, with Python's operators.

LLVM splits a vector of any width over the registers that the processor has, so one kernel serves
AVX-512, AVX2 and NEON. An operand that is a plain number is broadcast; integers are unsigned and wrap.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector = Any  # How kernels annotate a value of `VectorType`.


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Vector({dtype} x {lanes})")

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def operation(define: Callable[..., Any]) -> Any:
    """`define` maps argument types to a signature and a function that emits LLVM IR."""
    return intrinsic(prefer_literal=True)(define)


def shuffle(builder: Any, vector: Any, lanes: list[int], second: Any = None) -> Any:
    order = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(vector, vector if second is None else second, order)


def repeated(builder: Any, scalar: Any, lanes: int) -> Any:
    single = ir.Constant(ir.VectorType(scalar.type, 1), None)
    return shuffle(builder, builder.insert_element(single, scalar, ir.IntType(32)(0)), [0] * lanes)


def joined(builder: Any, vectors: list[Any]) -> Any:
    """A power of two of equal vectors, end to end."""
    while len(vectors) > 1:
        lanes = list(range(2 * vectors[0].type.count))
        vectors = [shuffle(builder, a, lanes, b) for a, b in zip(vectors[::2], vectors[1::2], strict=True)]
    return vectors[0]


def broadcast(context: Any, builder: Any, value: Any, source: Any, target: VectorType) -> Any:
    if isinstance(source, VectorType):
        return value
    return repeated(builder, context.cast(builder, value, source, target.dtype), target.lanes)


def _define(python_operator: Any, emit: Callable[[Any, bool, Any, Any], Any], compares: bool = False) -> None:
    def result_type(left: Any, right: Any) -> VectorType | None:
        vectors = {operand for operand in (left, right) if isinstance(operand, VectorType)}
        if len(vectors) != 1:
            return None
        vector = vectors.pop()
        return VectorType(types.boolean, vector.lanes) if compares else vector

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = next(operand for operand in signature.args if isinstance(operand, VectorType))
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, vector.is_float, *(broadcast(context, builder, *pair, vector) for pair in pairs))

    in_place = getattr(operator, "i" + python_operator.__name__.rstrip("_"), python_operator)
    for key in {python_operator, in_place}:
        type_callable(key)(lambda _: result_type)
        for operands in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
            lower_builtin(key, *operands)(build)


_define(operator.add, lambda b, real, x, y: b.fadd(x, y, flags=["contract"]) if real else b.add(x, y))
_define(operator.sub, lambda b, real, x, y: b.fsub(x, y, flags=["contract"]) if real else b.sub(x, y))
_define(operator.mul, lambda b, real, x, y: b.fmul(x, y, flags=["contract"]) if real else b.mul(x, y))
_define(operator.truediv, lambda b, real, x, y: b.fdiv(x, y))
_define(operator.and_, lambda b, real, x, y: b.and_(x, y))
_define(operator.xor, lambda b, real, x, y: b.xor(x, y))
_define(operator.gt, lambda b, real, x, y: (b.fcmp_ordered if real else b.icmp_unsigned)(">", x, y), True)
_define(operator.ge, lambda b, real, x, y: (b.fcmp_ordered if real else b.icmp_unsigned)(">=", x, y), True)
