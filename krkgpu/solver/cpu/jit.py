"""Teaching Numba the solver's types. Each function is compiled once, for its annotations."""

import inspect
import operator
from collections.abc import Callable
from functools import cache
from typing import Any, NewType, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
)
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from krkgpu.solver.cpu.state import WIDTH, Indices
from krkgpu.solver.cpu.structs import Struct
from krkgpu.support.arrays import Floats, Ints

F = TypeVar("F", bound=Callable[..., Any])
Lanes = NewType("Lanes", np.ndarray[Any, Any])  # WIDTH numbers in a vector register.

VECTOR, WORD = ir.VectorType(ir.DoubleType(), WIDTH), ir.IntType(64)


class _LanesType(types.Type):
    pass


class _StructType(types.Type):
    def __init__(self, struct: type[Struct]) -> None:
        self.fields = struct.fields
        super().__init__(struct.__name__)


LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))
register_model(_StructType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, WORD.as_pointer())
)
_TYPES = {
    int: types.int64,
    float: types.float64,
    bool: types.boolean,
    Lanes: LANES,
    Floats: types.CPointer(types.float64),
    Ints: types.CPointer(types.int64),
    Indices: types.CPointer(types.uint32),
}


@cache
def numba_type(annotation: Any) -> Any:
    return _TYPES.get(annotation) or _StructType(annotation)


def compiled(function: F, inline: bool = False) -> F:
    """Compile a function that other compiled ones call. Only multiply-adds may be fused."""
    parameters = inspect.signature(function).parameters.values()
    compile_now = numba.njit(
        tuple(numba_type(parameter.annotation) for parameter in parameters),
        fastmath={"contract"},
        error_model="numpy",
        forceinline=inline,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )
    return cast(F, compile_now(function))


def inlined(function: F) -> F:
    """Compile a function into its callers, where a call would cost more than its work."""
    return compiled(function, inline=True)


def instructions(emit: Callable[..., Any], result: Any, *forms: Any) -> Callable[[F], F]:
    """Have Numba call `emit` for a function: always, or for these lists of argument types."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emitted = emit(builder, *values)
        return context.get_dummy_value() if result is types.none else emitted

    def register(function: F) -> F:
        class Typing(AbstractTemplate):
            key = function

            def generic(self, arguments: Any, keywords: Any) -> Any:
                return result(*arguments) if not forms or arguments in forms else None

        infer_global(function, types.Function(Typing))
        for form in forms or [(types.VarArg(types.Any),)]:
            lower_builtin(function, *form)(lower)
        return function

    return register


def _from_start(builder: Any, pointer: Any, span: Any) -> Any:
    return builder.gep(pointer, [builder.extract_value(span, 0)])


# array[start:] is the pointer, moved on.
for _array in (Floats, Ints, Indices):
    _pointer = numba_type(_array)
    instructions(_from_start, _pointer, (_pointer, types.slice2_type))(operator.getitem)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:
        return numba_type(struct.fields[name])


def _field(context: Any, builder: Any, struct: _StructType, words: Any, name: str) -> Any:
    held = context.get_value_type(numba_type(struct.fields[name]))
    word = cgutils.gep(builder, words, list(struct.fields).index(name))
    return builder.bitcast(word, held.as_pointer())


@lower_getattr_generic(_StructType)
def _get(context: Any, builder: Any, struct: _StructType, words: Any, name: str) -> Any:
    value = builder.load(_field(context, builder, struct, words, name))
    if isinstance(value.type, ir.PointerType):  # Only Python sets these, so loops may keep them.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@lower_setattr_generic(_StructType)
def _set(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    (struct, given), (words, value) = signature.args, values
    value = context.cast(builder, value, given, numba_type(struct.fields[name]))
    builder.store(value, _field(context, builder, struct, words, name))
