"""Eight numbers at a time, in the processor's vector registers.

The compiler does not vectorise a search for the largest value, and on the short loops of a small
factor it spends most of the time on remainders. So the kernels say what they mean. Each function
here is defined by its NumPy body, which stands beside the LLVM instructions that Numba uses for it.
The operators + - * / work on lanes too, and a plain number stands for eight of itself.

Nothing checks bounds: every array that is read in lanes is padded to a multiple of WIDTH.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from krkgpu.arrays import Floats

WIDTH = 8
Lanes: TypeAlias = Any
F = TypeVar("F", bound=Callable[..., Any])

_FLOATS, _INTEGERS = (ir.VectorType(kind, WIDTH) for kind in (ir.DoubleType(), ir.IntType(64)))
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def padded(count: int) -> int:
    return (count + WIDTH - 1) & -WIDTH


def _spread(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    nothing = ir.Constant(ir.VectorType(value.type, WIDTH), None)
    first = builder.insert_element(nothing, value, _INDEX(0))
    return builder.shuffle_vector(first, nothing, ir.Constant(ir.VectorType(_INDEX, WIDTH), None))


def _operand(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """An array becomes its address, and a float becomes lanes."""
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    return _spread(builder, value) if isinstance(kind, types.Float) else value


def _compiled_as(
    emit: Callable[..., Any], result: Any = _LANES, forms: tuple[tuple[Any, ...], ...] = ()
) -> Callable[[F], F]:
    """Have Numba emit these instructions for a function: always, or for these argument types."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return emit(builder, *(_operand(context, builder, *pair) for pair in pairs))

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


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


_MIXED = ((_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES))
for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _compiled_as(_arithmetic(_instruction), forms=_MIXED)(_function)


def _address(builder: Any, data: Any, start: Any) -> Any:
    return builder.bitcast(builder.gep(data, [start]), _FLOATS.as_pointer())


def _emit_store(builder: Any, data: Any, start: Any, values: Any) -> Any:
    builder.store(values, _address(builder, data, start), align=8)
    return cgutils.get_null_value(cgutils.voidptr_t)


def _emit_if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _emit_larger(builder: Any, a: Any, b: Any) -> Any:
    return _emit_if_less(builder, b, a, a, b)


def _folded(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, values: Any) -> Any:
        for distance in (4, 2, 1):
            order = ir.Constant(ir.VectorType(_INDEX, WIDTH), [k ^ distance for k in range(WIDTH)])
            values = combine(builder, values, builder.shuffle_vector(values, values, order))
        return builder.extract_element(values, _INDEX(0))

    return emit


def _emit_tagged(builder: Any, values: Any, first: Any, mask: Any) -> Any:
    places = builder.or_(_spread(builder, first), ir.Constant(_INTEGERS, list(range(WIDTH))))
    bits = builder.or_(builder.bitcast(values, _INTEGERS), _spread(builder, mask))
    return builder.bitcast(builder.xor(bits, places), _FLOATS)


def _emit_power_of_two(builder: Any, values: Any) -> Any:
    bits = builder.shl(builder.bitcast(values, _INTEGERS), ir.Constant(_INTEGERS, [52] * WIDTH))
    return builder.bitcast(bits, _FLOATS)


@_compiled_as(lambda builder, value: value)
def spread(value: float) -> Lanes:
    return np.full(WIDTH, value)


@_compiled_as(lambda builder, data, start: builder.load(_address(builder, data, start), align=8))
def load(array: Floats, start: int) -> Lanes:
    return array[start : start + WIDTH].copy()


@_compiled_as(_emit_store, types.none)
def store(array: Floats, start: int, values: Lanes) -> None:
    array[start : start + WIDTH] = values


@_compiled_as(_emit_if_less)
def if_less(a: Lanes, b: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    return np.where(a < b, then, otherwise)


@_compiled_as(_emit_larger)
def larger(a: Lanes, b: Lanes) -> Lanes:
    return np.where(b < a, a, b)


@_compiled_as(_folded(_arithmetic("fadd")), types.float64)
def total(values: Lanes) -> float:
    return float(values.sum())


@_compiled_as(_folded(_emit_larger), types.float64)
def largest(values: Lanes) -> float:
    return float(values.max())


@_compiled_as(_emit_tagged)
def tagged(values: Lanes, first: int, mask: int) -> Lanes:
    """Write each lane's place, from `first` on, into the last bits of its finite value.

    The largest value then tells where it came from, and ties cannot occur.
    """
    return ((values.view(np.int64) | mask) ^ (first + np.arange(WIDTH))).view(np.float64)


@_compiled_as(_emit_power_of_two)
def power_of_two(values: Lanes) -> Lanes:
    """Return 2^(k - 1023), where k is the whole number in the last bits of each value."""
    return (values.view(np.int64) << 52).view(np.float64)
