"""Objects that Python and kernels share.

A kernel receives a `State` as one pointer to a table of its annotated fields. Calls therefore cost the same
however many arrays it holds, and kernels can assign to its numbers. Only Python may replace an array.
"""

import ctypes
import inspect
import sys
import typing
from typing import Annotated, Any, ClassVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)
from numpy.typing import NDArray

from streamnb.core.saved import Saved

Bools = Annotated[NDArray[np.bool_], types.boolean[::1]]
Bytes = Annotated[NDArray[np.uint8], types.uint8[::1]]
Bytes2 = Annotated[NDArray[np.uint8], types.uint8[:, ::1]]
Shorts = Annotated[NDArray[np.int16], types.int16[::1]]
Shorts2 = Annotated[NDArray[np.int16], types.int16[:, ::1]]
Ints = Annotated[NDArray[np.int32], types.int32[::1]]
Ints2 = Annotated[NDArray[np.int32], types.int32[:, ::1]]
Ints3 = Annotated[NDArray[np.int32], types.int32[:, :, ::1]]
Longs = Annotated[NDArray[np.int64], types.int64[::1]]
Longs2 = Annotated[NDArray[np.int64], types.int64[:, ::1]]
Words = Annotated[NDArray[np.uint64], types.uint64[::1]]
Words2 = Annotated[NDArray[np.uint64], types.uint64[:, ::1]]
Singles = Annotated[NDArray[np.float32], types.float32[::1]]
Singles2 = Annotated[NDArray[np.float32], types.float32[:, ::1]]
Singles3 = Annotated[NDArray[np.float32], types.float32[:, :, ::1]]
Floats = Annotated[NDArray[np.float64], types.float64[::1]]
Floats2 = Annotated[NDArray[np.float64], types.float64[:, ::1]]
Floats3 = Annotated[NDArray[np.float64], types.float64[:, :, ::1]]

_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}
_WORD = ir.IntType(64)
# An array's data pointer follows its object header. `array.ctypes` takes ten times as long to find it.
_DATA_POINTER = object.__basicsize__


class _StateType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, fields: dict[str, tuple[int, Any]]) -> None:
        self.fields = fields
        super().__init__(name)

    @property
    def key(self) -> object:
        return self.name, tuple(self.fields.items())


def _data_address(array: NDArray[Any]) -> int:
    return ctypes.c_ssize_t.from_address(id(array) + _DATA_POINTER).value


class _Number:
    def __init__(self, slot: int) -> None:
        self.slot = slot

    def __get__(self, state: "State", _: type) -> Any:
        return state._words[self.slot]

    def __set__(self, state: "State", value: Any) -> None:
        state._words[self.slot] = int(value)


class _Flag(_Number):
    def __get__(self, state: "State", _: type) -> Any:
        return state._words[self.slot] != 0


class _Real(_Number):
    def __get__(self, state: "State", _: type) -> Any:
        return state._reals[self.slot]

    def __set__(self, state: "State", value: Any) -> None:
        state._reals[self.slot] = float(value)


class _Reference:
    """An array or a nested state. It has no `__get__`, so reading it is an ordinary attribute look-up."""

    def __init__(self, name: str, slot: int, kind: Any) -> None:
        self.name, self.slot, self.kind = name, slot, kind
        self.layout = (np.dtype(kind.dtype.name), kind.ndim) if isinstance(kind, types.Array) else None

    def __set__(self, state: "State", value: Any) -> None:
        if self.layout is None:
            state._words[self.slot] = getattr(value, self.kind.name)
        elif (value.dtype, value.ndim) == self.layout and value.flags.c_contiguous:
            state._words[self.slot] = _data_address(value)
            for slot, length in enumerate(value.shape, self.slot + 1):
                state._words[slot] = length
        else:
            raise TypeError(f"{type(state).__name__}.{self.name} must be a contiguous {self.layout} array")
        state.__dict__[self.name] = value


class State(Saved):
    """Annotate fields as int, float, bool, another State or an array type from this module.

    Numbers start at zero and arrays empty; `__init__` must assign nested states. Kernels do not see fields
    with other annotations. Annotations must be real objects, not strings.
    """

    _numba_type_: ClassVar[_StateType]
    _empty_arrays: ClassVar[dict[str, NDArray[Any]]]
    _size: ClassVar[int]
    # The table's address is an attribute under each of these names, so that reading it checks the type.
    _type_names: ClassVar[tuple[str, ...]] = ()
    _words: memoryview
    _reals: "memoryview[float]"

    def __init_subclass__(cls) -> None:
        fields: dict[str, tuple[int, Any]] = {}
        cls._empty_arrays = {}
        slot = 0
        for base in reversed(cls.__mro__):
            for name, hint in inspect.get_annotations(base).items():
                if name[0] == "_" or (kind := kernel_type(hint)) is None:
                    continue
                fields[name] = slot, kind
                if hint in _NUMBERS:
                    setattr(cls, name, {int: _Number, bool: _Flag, float: _Real}[hint](slot))
                else:
                    setattr(cls, name, _Reference(name, slot, kind))
                if isinstance(kind, types.Array):
                    cls._empty_arrays[name] = np.zeros((0,) * kind.ndim, kind.dtype.name)
                    slot += kind.ndim
                slot += 1
        cls._size = slot
        cls._numba_type_ = _StateType(f"_{cls.__module__}.{cls.__name__}", fields)
        cls._type_names = (*cls._type_names, sys.intern(cls._numba_type_.name))

    def __new__(cls, *_: Any, **__: Any) -> typing.Self:
        state = super().__new__(cls)
        table = np.zeros(cls._size, np.int64)
        state._words, state._reals = table.data, table.view(np.float64).data  # type: ignore[assignment]
        vars(state).update(cls._empty_arrays, **dict.fromkeys(cls._type_names, _data_address(table)))
        return state

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy needs its own table: the addresses in this one belong to the original.
        names = {*self._numba_type_.fields, *(name for name in vars(self) if name[0] != "_")}
        return type(self).__new__, (type(self),), (None, {name: getattr(self, name) for name in names})


def kernel_type(hint: Any) -> Any:
    """What a kernel sees for an annotation, or None."""
    if typing.get_origin(hint) is Annotated:
        return hint.__metadata__[0]
    return _NUMBERS.get(hint) or getattr(hint, "_numba_type_", None)


register_model(_StateType)(models.OpaqueModel)


@infer_getattr
class _FieldTypes(AttributeTemplate):  # type: ignore[misc]
    key = _StateType

    def generic_resolve(self, state: _StateType, name: str) -> Any:
        return state.fields[name][1] if name in state.fields else None


@unbox(_StateType)  # type: ignore[untyped-decorator]
def _unbox(state: _StateType, value: Any, context: Any) -> Any:
    python, builder = context.pyapi, context.builder
    # Making the attribute's name anew would take most of a call's time.
    kept = cgutils.add_global_variable(builder.module, python.pyobj, builder.module.get_unique_name("name"))
    kept.linkage, kept.initializer = "internal", python.pyobj(None)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(kept))):
        intern = python._get_function(
            ir.FunctionType(python.pyobj, [python.cstring]), "PyUnicode_InternFromString"
        )
        builder.store(
            builder.call(intern, [context.context.insert_const_string(builder.module, state.name)]), kept
        )
    address = python.object_getattr(value, builder.load(kept))
    pointer = cgutils.alloca_once_value(builder, cgutils.voidptr_t(None))
    with cgutils.if_likely(builder, cgutils.is_not_null(builder, address)):
        builder.store(python.long_as_voidptr(address), pointer)
        python.decref(address)
    return NativeValue(builder.load(pointer), is_error=cgutils.is_null(builder, address))


def _slot_pointer(builder: Any, table: Any, slot: int, kind: Any) -> Any:
    word = builder.gep(builder.bitcast(table, _WORD.as_pointer()), [_WORD(slot)], inbounds=True)
    return builder.bitcast(word, kind.as_pointer())


@lower_getattr_generic(_StateType)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, state: _StateType, table: Any, name: str) -> Any:
    slot, kind = state.fields[name]
    if kind is types.boolean:
        return cgutils.is_not_null(builder, builder.load(_slot_pointer(builder, table, slot, _WORD)))
    if not isinstance(kind, types.Array | _StateType):
        return builder.load(_slot_pointer(builder, table, slot, context.get_value_type(kind)))

    def constant(offset: int, value_type: Any) -> Any:
        # No kernel replaces a reference, so the compiler may lift these loads out of loops.
        value = builder.load(_slot_pointer(builder, table, slot + offset, value_type))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(kind, _StateType):
        return constant(0, cgutils.voidptr_t)
    element = context.get_data_type(kind.dtype)
    shape = [constant(1 + axis, _WORD) for axis in range(kind.ndim)]
    strides = [_WORD(context.get_abi_sizeof(element))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    data = constant(0, element.as_pointer())
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@lower_setattr_generic(_StateType)  # type: ignore[untyped-decorator]
def _write_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    slot, kind = signature.args[0].fields[name]
    if isinstance(kind, types.Array | _StateType):
        raise TypeError(f"a kernel cannot replace {name}")
    value = context.cast(builder, arguments[1], signature.args[1], kind)
    if kind is types.boolean:
        value = builder.zext(value, _WORD)
    builder.store(value, _slot_pointer(builder, arguments[0], slot, value.type))
