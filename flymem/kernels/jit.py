"""How flymem compiles its kernels: serial, without the GIL, on first call, and cached where possible."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from flymem.notices import announce

Function = TypeVar("Function", bound=Callable[..., Any])

# In a kernel, `int` leaves an unsigned number unsigned, and a literal has its callee compiled once more.
signed = cast(Callable[[Any], int], np.int64)


class _Announcer(event.Listener):  # type: ignore[misc]
    """numba calls it when it compiles, and not when it loads from its cache."""

    def on_start(self, started: Any) -> None:
        if str(getattr(started.data["dispatcher"], "__module__", "")).startswith("flymem."):
            announce("compiling kernels for this machine, once")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def constants(count: int) -> list[int]:
    """The numbers from 0 on, in a type that does not have a kernel's step compiled anew for each."""
    return list(map(signed, range(count)))


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Loads a compiled kernel without first importing all that numba can compile, which takes longest."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: Function) -> Function:
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        compiled._cache = _QuickCache(function)
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """A step of other kernels that allocates. Python cannot call it, which saves time in compiling."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, error_model="numpy", **options))


def inlined(function: Function) -> Function:
    """A step of other kernels. It allocates nothing, so it is spared numba's reference counting."""
    options = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, error_model="numpy", **options))


def all_of(functions: Sequence[Callable[[Any], float]]) -> Callable[[Any], tuple[float, ...]]:
    """A step of a kernel that calls each function on one argument, and gives their results as float32."""
    compiled = list(map(inlined, functions))
    results = numba.types.UniTuple(numba.float32, len(compiled))

    def typed(typing: Any, argument: Any) -> tuple[Any, Any]:
        steps = list(map(numba.types.Dispatcher, compiled))
        calls = [typing.resolve_function_type(step, (argument,), {}) for step in steps]

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            found = [
                context.cast(
                    builder,
                    context.get_function(step, call)(builder, values),
                    call.return_type,
                    results.dtype,
                )
                for step, call in zip(steps, calls, strict=True)
            ]
            return context.make_tuple(builder, results, found)

        return results(argument), generate

    return cast(Callable[[Any], tuple[float, ...]], numba.extending.intrinsic(typed))
