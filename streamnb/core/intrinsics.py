"""Processor instructions and C library calls that numba does not expose. Only kernels can call them."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _instruction(signature: Any, emit: Callable[..., Any]) -> Any:
    def typed(_: Any, value: Any) -> Any:
        return signature, lambda _context, builder, _signature, arguments: emit(builder, arguments[0])

    return intrinsic(typed)


def _reinterpret(source: Any, target: Any, target_ir: Any) -> Any:
    return _instruction(target(source), lambda builder, value: builder.bitcast(value, target_ir))


def _strtod(builder: Any, address: Any) -> Any:
    text = cgutils.voidptr_t
    kind = ir.FunctionType(ir.DoubleType(), [text, text])
    function = cgutils.get_or_insert_function(builder.module, kind, "strtod")
    return builder.call(function, [builder.inttoptr(address, text), text(None)])


_count = types.int64(types.uint64)
popcount: Callable[[Any], int] = _instruction(_count, lambda builder, word: builder.ctpop(word))
trailing_zeros: Callable[[Any], int] = _instruction(
    _count, lambda builder, word: builder.cttz(word, cgutils.false_bit)
)
double_to_bits: Callable[[Any], int] = _reinterpret(types.float64, types.int64, ir.IntType(64))
bits_to_double: Callable[[Any], float] = _reinterpret(types.int64, types.float64, ir.DoubleType())
single_to_bits: Callable[[Any], int] = _reinterpret(types.float32, types.int32, ir.IntType(32))
bits_to_single: Callable[[Any], float] = _reinterpret(types.int32, types.float32, ir.FloatType())
# Takes the address of text that ends in a byte which cannot continue a number.
strtod: Callable[[int], float] = _instruction(types.float64(types.uintp), _strtod)
