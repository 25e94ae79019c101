"""Processor instructions and C library calls that numba does not expose. Only kernels can call them."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

COMPARED = 16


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


def _count_below(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector = ir.VectorType(ir.DoubleType(), COMPARED)
    array, index, number = arguments
    array = context.make_array(signature.args[0])(context, builder, array)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, builder.add(index, index.type(COMPARED - 1)), array.nitems)
    numbers = builder.load(builder.bitcast(builder.gep(array.data, [index]), vector.as_pointer()), align=1)
    first = builder.insert_element(vector(ir.Undefined), number, index.type(0))
    copies = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), COMPARED)(None))
    below = builder.bitcast(builder.fcmp_ordered("<", numbers, copies), ir.IntType(COMPARED))
    return builder.zext(builder.ctpop(below), index.type)


def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, whole = context.make_array(signature.args[0])(context, builder, arguments[0]), ir.IntType(32)
    address = builder.bitcast(builder.gep(array.data, [arguments[1]]), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, whole, whole, whole])
    # To read, into every level of the cache, as data.
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"),
        [address, whole(0), whole(3), whole(1)],
    )
    return context.get_dummy_value()


# Takes an array and an index, which may be out of range, and starts to fetch that element from memory.
prefetch: Callable[[Any, int], None] = intrinsic(
    lambda _, array, index: (types.none(array, types.intp), _prefetch)
)
# Takes doubles, an index and a number: how many of the `COMPARED` doubles from there on are below it.
count_below: Callable[[Any, int, float], int] = intrinsic(
    lambda _, array, index, number: (types.int64(array, types.intp, types.float64), _count_below)
)
popcount: Callable[[Any], int] = _instruction(
    types.int64(types.uint64), lambda builder, word: builder.ctpop(word)
)
double_to_bits: Callable[[Any], int] = _reinterpret(types.float64, types.int64, ir.IntType(64))
bits_to_double: Callable[[Any], float] = _reinterpret(types.int64, types.float64, ir.DoubleType())
single_to_bits: Callable[[Any], int] = _reinterpret(types.float32, types.int32, ir.IntType(32))
bits_to_single: Callable[[Any], float] = _reinterpret(types.int32, types.float32, ir.FloatType())
# Takes the address of text that ends in a byte which cannot continue a number.
strtod: Callable[[int], float] = _instruction(types.float64(types.uintp), _strtod)
