"""Reading memory and Python objects by address from inside a kernel.

Each has a ctypes twin for `NUMBA_DISABLE_JIT=1`, under which coverage is measured.
"""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _reader(kind: Any, twin: Any) -> Callable[[int], int]:
    if numba.config.DISABLE_JIT:
        return lambda address: as_word(twin.from_address(int(address)).value)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:  # pragma: no cover
        pointer = builder.inttoptr(arguments[0], context.get_value_type(kind).as_pointer())
        return context.cast(builder, builder.load(pointer, align=1), kind, types.int64)

    def read(typing_context: Any, address: Any) -> Any:  # pragma: no cover
        return types.int64(types.int64), generate

    return cast(Callable[[int], int], intrinsic(read))


def _prefetcher() -> Callable[[Any, int], None]:
    if numba.config.DISABLE_JIT:
        return lambda array, row: None

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:  # pragma: no cover
        array = context.make_array(call.args[0])(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(array.strides, 0))
        address = cgutils.pointer_add(builder, array.data, offset, cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, word(0), word(3), word(1)])  # to read, soon, as data
        return context.get_dummy_value()

    def fetch(typing_context: Any, array: Any, row: Any) -> Any:  # pragma: no cover
        return types.none(array, types.intp), generate

    return cast(Callable[[Any, int], None], intrinsic(fetch))


def _c_api(name: str, arguments: int) -> Callable[..., int]:
    """A function of Python's stable C interface whose arguments and result are machine words."""
    if numba.config.DISABLE_JIT:
        word = ctypes.c_ssize_t
        function = ctypes.PYFUNCTYPE(word, *[word] * arguments)((name, ctypes.pythonapi))

        def call(*words: int) -> int:
            with suppress(TypeError, UnicodeError):  # ctypes raises what C reports as NULL
                return int(function(*map(int, words)))
            return 0

        return call
    signature = types.intp(*[types.intp] * arguments)
    return cast(Callable[..., int], types.ExternalFunction(name, signature))


MIX = -0x61C8864680B583EB
"""2**64 over the golden ratio: multiplying by it spreads a word's bits into the high ones."""

as_word = cast(Callable[[object], int], np.int64)
"""Makes an integer 64 bits wide, also with the JIT off, where a Python int would not wrap."""

prefetch = _prefetcher()
"""Starts to bring an array's row into the cache. Only a hint: the row may lie past the end."""

read_byte = _reader(types.uint8, ctypes.c_uint8)
read_int32 = _reader(types.int32, ctypes.c_int32)
read_int64 = _reader(types.int64, ctypes.c_int64)

list_size = _c_api("PyList_Size", 1)
list_item = _c_api("PyList_GetItem", 2)
dict_item = _c_api("PyDict_GetItemWithError", 2)
text_bytes = _c_api("PyUnicode_AsUTF8AndSize", 2)
text_length = _c_api("PyUnicode_GetLength", 1)
hash_of = _c_api("PyObject_Hash", 1)
compare = _c_api("PyObject_RichCompareBool", 3)
clear_error = _c_api("PyErr_Clear", 0)
int_value = _c_api("PyLong_AsSsize_t", 1)
