"""Reading memory and Python objects by address from inside a kernel.

Each has a ctypes twin for `NUMBA_DISABLE_JIT=1`, under which coverage is measured.
"""

import ctypes
import sys
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, cast

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from tallymark._engine.arrays import MIX
from tallymark._engine.jit import inlined


def _reader(
    numba_type: Any, ctypes_type: Any, byte_order: str = sys.byteorder
) -> Callable[[int], int]:
    """A function that reads one integer of a numba type, or of its ctypes twin, at an address."""
    if numba.config.DISABLE_JIT:
        return lambda address: as_word(ctypes_type.from_address(int(address)).value)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:  # pragma: no cover
        pointer = builder.inttoptr(arguments[0], context.get_value_type(numba_type).as_pointer())
        value = builder.load(pointer, align=1)
        value = value if byte_order == sys.byteorder else builder.bswap(value)
        return context.cast(builder, value, numba_type, types.int64)

    def read(typing_context: Any, address: Any) -> Any:  # pragma: no cover
        return types.int64(types.int64), generate

    return cast(Callable[[int], int], intrinsic(read))


def _c_api(name: str, arguments: int) -> Callable[..., int]:
    """A function of Python's stable C interface whose arguments and result are machine words."""
    if numba.config.DISABLE_JIT:
        word = ctypes.c_ssize_t
        function = ctypes.PYFUNCTYPE(word, *[word] * arguments)((name, ctypes.pythonapi))

        def call(*words: int) -> int:
            with suppress(TypeError, ValueError):  # ctypes raises what C reports as NULL
                return int(function(*map(int, words)))
            return 0

        return call
    signature = types.intp(*[types.intp] * arguments)
    return cast(Callable[..., int], types.ExternalFunction(name, signature))


TYPE_OFFSET, SIZE_OFFSET, ITEMS_OFFSET = 8, 16, 24
"""Where an object holds its type, a string or list its length, and a list its items' address."""


@cache
def can_read_objects() -> bool:
    """Whether this build of Python is one whose objects a kernel may read by address."""

    def word(address: int) -> int:
        return ctypes.c_ssize_t.from_address(address).value

    probe = ["text"] * 3
    return (
        sys.implementation.name == "cpython"
        and sys.maxsize == 2**63 - 1
        and sys.byteorder == "little"
        and not sysconfig.get_config_var("Py_GIL_DISABLED")
        and object.__basicsize__ == TYPE_OFFSET + 8
        and word(id(probe[0]) + TYPE_OFFSET) == id(str)
        and [word(id(x) + SIZE_OFFSET) for x in (probe, probe[0])] == [3, 4]
        and word(word(id(probe) + ITEMS_OFFSET)) == id(probe[0])
    )


def raise_fetched(error: list[int]) -> None:
    """Raise the exception that a kernel caught with `fetch_error`, given its three addresses."""
    restore = ctypes.PYFUNCTYPE(None, *[ctypes.c_ssize_t] * 3)(("PyErr_Restore", ctypes.pythonapi))
    restore(*error)


as_word = cast(Callable[[object], int], np.int64)
"""Makes an integer 64 bits wide, also with the JIT off, where a Python int would not wrap."""

read_byte = _reader(types.uint8, ctypes.c_uint8)
read_int32 = _reader(types.int32, ctypes.c_int32)
read_int64 = _reader(types.int64, ctypes.c_int64)
# Bytes of text as one number, with the first byte lowest on any machine.
read_4_bytes = _reader(types.uint32, ctypes.c_uint32.__ctype_le__, "little")
read_8_bytes = _reader(types.int64, ctypes.c_int64.__ctype_le__, "little")

list_item = _c_api("PyList_GetItem", 2)
dict_item = _c_api("PyDict_GetItemWithError", 2)
text_bytes = _c_api("PyUnicode_AsUTF8AndSize", 2)
hash_of = _c_api("PyObject_Hash", 1)
compare = _c_api("PyObject_RichCompareBool", 3)
clear_error = _c_api("PyErr_Clear", 0)
fetch_error = _c_api("PyErr_Fetch", 3)
int_value = _c_api("PyLong_AsSsize_t", 1)

# Words 2n and 2n + 1 keep the first n of 16 bytes.
MASKS = np.frombuffer(b"".join((b"\xff" * n).ljust(16, b"\0") for n in range(17)), "<i8").astype(
    np.int64
)


@inlined
def first_words(address: int, length: int, room: int) -> tuple[int, int]:
    """A string's first 16 bytes, padded with zeros. Nothing past `room` bytes is read."""
    # Whole words are read and masked, so the only branches are on the room, which seldom changes.
    # Where it is short, the last read steps back to end with it, and is shifted into place.
    head = rest = as_word(0)
    if room >= 8:
        step = min(room - 8, 8)
        head, rest = read_8_bytes(address), read_8_bytes(address + step) >> (-8 * step & 63)
    elif room >= 4:
        head = read_4_bytes(address) | read_4_bytes(address + room - 4) << 8 * (room - 4)
    elif room:
        middle, last = room >> 1, room - 1
        head = read_byte(address) | read_byte(address + middle) << 8 * middle
        head |= read_byte(address + last) << 8 * last
    short = min(length, 16)
    return head & MASKS[np.uint64(2 * short)], rest & MASKS[np.uint64(2 * short + 1)]


@inlined
def mixed(digest: int, word: int) -> int:
    """A digest with one more word in it. The high bits are the well-mixed ones."""
    return ((digest ^ digest >> 32) + word) * MIX
