"""Short SIMD vectors as values in kernels.

A loop over two or three classes is too short for the compiler to vectorise, and pays for its set-up on every
row. Kernels therefore pad such arrays to a multiple of `LANES` and move through them a vector at a time.
Indices are flat, whatever the array's shape. `+ - * /` work on two vectors, or a vector and a number.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

Lanes = Any

LANES = 4
WIDE_BYTES = 64

# A cast that the type checker takes for a plain number.
single: Callable[[Any], float] = np.float32  # type: ignore[assignment]

_INDEX = ir.IntType(32)


def padded(length: int, lanes: int = LANES) -> int:
    return -(-length // lanes) * lanes


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"{width} x {dtype}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _shuffle(builder: Any, vector: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(picks))(picks))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: _Vector) -> Any:
    if isinstance(given, _Vector):
        return value
    element = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(context.get_value_type(wanted)(ir.Undefined), element, _INDEX(0))
    return _shuffle(builder, first, [0] * wanted.width)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """The lowering of an operation whose numeric arguments stand for vectors."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *pair, signature.return_type) for pair in given))

    return lower


def _signature(*arguments: Any) -> Any:
    return next((kind(*arguments) for kind in arguments if isinstance(kind, _Vector)), None)


def _is_real(vector: Any) -> bool:
    return not isinstance(vector.type.element, ir.IntType)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, left, right: getattr(builder, "f" * _is_real(left) + name)(left, right)


def _select(builder: Any, left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
    compare = builder.fcmp_ordered if _is_real(left) else builder.icmp_signed
    return builder.select(compare("<", left, right), if_less, otherwise)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return _select(builder, left, right, right, left)


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return _select(builder, left, right, left, right)


def _square_root(builder: Any, vector: Any) -> Any:
    kind = ir.FunctionType(vector.type, [vector.type])
    name = f"llvm.sqrt.v{vector.type.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [vector])


def _polynomial(builder: Any, vector: Any, *coefficients: float) -> Any:
    result = vector.type([coefficients[0]] * vector.type.count)
    for coefficient in coefficients[1:]:
        result = builder.fadd(builder.fmul(result, vector), vector.type([coefficient] * vector.type.count))
    return result


def _logarithm(builder: Any, vector: Any) -> Any:
    # A float's bits, read as an integer, are its logarithm to within a parabola per octave.
    width = vector.type.count
    words = ir.VectorType(_INDEX, width)
    bits = builder.sub(builder.bitcast(vector, words), words([127 << 23] * width))
    fraction = builder.sitofp(builder.and_(bits, words([(1 << 23) - 1] * width)), vector.type)
    step, bulge = math.log(2) / 2**23, 0.3466
    straight = builder.fmul(builder.sitofp(bits, vector.type), vector.type([step] * width))
    return builder.fadd(straight, _polynomial(builder, fraction, -bulge * step / 2**23, bulge * step, 0.0))


def _exponential(builder: Any, vector: Any) -> Any:
    width = vector.type.count
    words = ir.VectorType(_INDEX, width)
    bounded = _larger(builder, vector, vector.type([-30.0] * width))
    octaves = _polynomial(builder, bounded, 1 / math.log(2), 127.0)
    whole = builder.fptosi(octaves, words)
    fraction = builder.fsub(octaves, builder.sitofp(whole, vector.type))
    power = builder.bitcast(builder.shl(whole, words([23] * width)), vector.type)
    return builder.fmul(power, _polynomial(builder, fraction, 0.0790, 0.2251, 0.6959, 1.0))


def _four_totals(builder: Any, *vectors: Any) -> Any:
    def paired_sums(left: Any, right: Any) -> Any:
        picks = (ir.VectorType(_INDEX, LANES)(list(range(start, 2 * LANES, 2))) for start in (0, 1))
        return builder.fadd(*(builder.shuffle_vector(left, right, pick) for pick in picks))

    return paired_sums(paired_sums(*vectors[:2]), paired_sums(*vectors[2:]))


class _OperatorTypes(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, _: Any) -> Any:
        return _signature(*arguments)


for _name, _python in {"add": "add", "sub": "sub", "mul": "mul", "div": "truediv"}.items():
    for _operator in getattr(operator, _python), getattr(operator, f"i{_python}"):
        infer_global(_operator)(type("_Types", (_OperatorTypes,), {}))
        for _pair in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
            lower_builtin(_operator, *_pair)(_lanewise(_arithmetic(_name)))


def _unary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, vector: (_signature(vector), _lanewise(emit)))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, left, right: (_signature(left, right), _lanewise(emit)))


def _quaternary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a, b, c, d: (_signature(a, b, c, d), _lanewise(emit)))


def _reduction(emit: Callable[..., Any]) -> Any:
    def lower(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        while (half := vector.type.count // 2) > 0:
            halves = (_shuffle(builder, vector, list(range(start, start + half))) for start in (0, half))
            vector = emit(builder, *halves)
        return builder.extract_element(vector, _INDEX(0))

    return intrinsic(lambda _, vector: (vector.dtype(vector), lower))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, vector: _Vector) -> Any:
    array, index = context.make_array(signature.args[0])(context, builder, arguments[0]), arguments[1]
    if numba.config.BOUNDSCHECK:
        for checked in index, builder.add(index, index.type(vector.width - 1)):
            cgutils.do_boundscheck(context, builder, checked, array.nitems)
    element = builder.gep(array.data, [index], inbounds=True)
    return builder.bitcast(element, context.get_value_type(vector).as_pointer())


def _loader(width_of: Callable[[Any], int]) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments, signature.return_type), align=1)

    return intrinsic(
        lambda _, array, index: (_Vector(array.dtype, width_of(array.dtype))(array, types.intp), lower)
    )


def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _pointer(context, builder, signature, arguments, signature.args[2]), align=1)
    return context.get_dummy_value()


load: Callable[[Any, Any], Lanes] = _loader(lambda _: LANES)
load_wide: Callable[[Any, Any], Lanes] = _loader(lambda dtype: WIDE_BYTES * 8 // dtype.bitwidth)
store: Callable[[Any, Any, Lanes], None] = intrinsic(
    lambda _, array, index, vector: (types.none(array, types.intp, vector), _store)
)
splat: Callable[[Any], Lanes] = intrinsic(
    lambda _, number: (_Vector(types.float32, LANES)(number), _lanewise(lambda _, vector: vector))
)
maximum: Callable[[Lanes, Any], Lanes] = _binary(_larger)
minimum: Callable[[Lanes, Any], Lanes] = _binary(_smaller)
# Per lane: the third argument where the first is less than the second, else the fourth.
where_less: Callable[[Any, Any, Any, Any], Lanes] = _quaternary(_select)
sqrt: Callable[[Lanes], Lanes] = _unary(_square_root)
# Within 0.006, for positive numbers.
log: Callable[[Lanes], Lanes] = _unary(_logarithm)
# Within 0.02%, for numbers from -30 to 80; lower ones count as -30.
exp: Callable[[Lanes], Lanes] = _unary(_exponential)
total: Callable[[Lanes], float] = _reduction(_arithmetic("add"))
# The totals of four short vectors, as one.
totals: Callable[[Lanes, Lanes, Lanes, Lanes], Lanes] = _quaternary(_four_totals)
largest: Callable[[Lanes], float] = _reduction(_larger)
smallest: Callable[[Lanes], float] = _reduction(_smaller)
last: Callable[[Lanes], float] = _reduction(lambda _builder, _low, high: high)
