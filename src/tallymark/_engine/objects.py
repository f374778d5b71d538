"""The tuned way to number Python objects: a kernel that reads them by address."""

from contextlib import suppress
from functools import partial

import numpy as np

from tallymark._engine.arrays import Array
from tallymark._engine.compiler import compiled
from tallymark._engine.jit import inlined
from tallymark._engine.memory import (
    ITEMS_OFFSET,
    MASKS,
    SIZE_OFFSET,
    TYPE_OFFSET,
    as_word,
    can_read_objects,
    clear_error,
    compare,
    dict_item,
    fetch_error,
    first_words,
    hash_of,
    int_value,
    list_item,
    mixed,
    raise_fetched,
    read_8_bytes,
    read_int64,
    text_bytes,
)
from tallymark._engine.numbering import NO_HASH, Keys

_RECENT = 1024  # the slots in each half of the cache: one half by address, the other by content
_NO_ARRAY = 0
_HASHED, _NUMBER = -1, -2  # kinds of content; that of a short string is positive
_UNEQUAL = 3  # Py_NE
_BOXED = [
    kind
    for kind in (float, np.float64, np.float32, np.int64, np.int32, np.int16, np.int8, np.uint8)
    if kind.__basicsize__ == TYPE_OFFSET + 16
]
"""Numbers that are a header and one word. Equal words are equal values, within one type."""
# The bytes that come before the text in the object of an ASCII string.
_ASCII_HEADER = "".__sizeof__() - 1 if can_read_objects() else 0


def number_objects(items: list[object] | Array, known: Keys) -> Array:
    """The tuned form of `numbering.number_objects`."""
    keys = np.empty(len(items), np.int32)
    recent = np.zeros((2 * _RECENT, 4), np.int64)
    if isinstance(items, list):
        source = id(items), _NO_ARRAY
    else:
        items = np.ascontiguousarray(items)
        source = 0, items.__array_interface__["data"][0]
    spare = np.zeros(4, np.intp)  # a word to write in, and three for an exception
    number_type = id(type(items[0])) if len(items) and type(items[0]) in _BOXED else 0
    addresses = *source, id(known), id(known.labels), id(str), number_type, spare.ctypes.data
    row = 0
    # The kernel stops at each object that it does not know, which is then added here.
    while (row := _look_up(addresses, row, keys, recent)) < len(keys):
        if spare[1]:  # an item's own hash or equality raised it, perhaps for Ctrl-C
            with suppress(*NO_HASH):
                raise_fetched(spare[1:].tolist())
        keys[row] = known.__missing__(items[row])
        spare[1] = 0
        row += 1
    return keys


@inlined
def _content(item: int, text_type: int, number_type: int, spare: int) -> tuple[int, int, int]:
    """Two words that stand for an object's value, and the kind of content that they are.

    The words hold a number, the text of a short string or the hash of a long one. Any other object
    gives zeros. `spare` is the address of a word that may be overwritten.
    """
    nothing = as_word(0)
    if read_int64(item + TYPE_OFFSET) == number_type:
        return read_int64(item + TYPE_OFFSET + 8), nothing, as_word(_NUMBER)
    if read_int64(item + TYPE_OFFSET) != text_type:
        return nothing, nothing, nothing
    if read_int64(item + SIZE_OFFSET) <= 16:
        address = text_bytes(item, spare)
        length = read_int64(spare)
        if not address:
            clear_error()
        elif address == item + _ASCII_HEADER:
            # No branch on the length: the 16 bytes that end with the text all lie in its object.
            head = read_8_bytes(address + length - 16) & ~MASKS[np.uint64(32 - 2 * length)]
            rest = read_8_bytes(address + length - 8) & ~MASKS[np.uint64(33 - 2 * length)]
            return head, rest, length + 1
        elif length <= 16:
            head, rest = first_words(address, length, length + 1)  # a zero byte ends the copy
            return head, rest, length + 32
    return as_word(hash_of(item)), nothing, as_word(_HASHED)


@partial(compiled, nogil=False)
def _look_up(addresses: tuple[int, ...], start: int, keys: Array, recent: Array) -> int:
    """Write keys up to the first object that is not in the dict `known`, and return its row.

    The dict is the last resort. Most columns repeat a few objects, which `recent` knows by
    address, or a few strings or numbers, which it knows by content.
    """
    items, array, known, labels, text_type, number_type, spare = addresses
    for row in range(start, len(keys)):
        # A list is asked anew for each row, since Python code may have changed it.
        if not array and row >= read_int64(items + SIZE_OFFSET):
            return row
        item = read_int64((array if array else read_int64(items + ITEMS_OFFSET)) + 8 * row)
        if not item:
            return row
        by_address = np.uint64((item >> 4 ^ item >> 14) & (_RECENT - 1))
        if recent[by_address, 0] != item:
            head, rest, kind = _content(item, text_type, number_type, spare)
            slot = np.uint64(_RECENT + (mixed(mixed(0, head), rest) >> 54 & (_RECENT - 1)))
            differs = (recent[slot, 0] ^ head) | (recent[slot, 2] ^ rest) | (recent[slot, 3] ^ kind)
            if kind == _HASHED and not differs:
                differs = compare(item, list_item(labels, recent[slot, 1]), _UNEQUAL) & 1
            if differs or not kind:
                key = dict_item(known, item)
                if not key:
                    fetch_error(spare + 8, spare + 16, spare + 24)
                    return row
                recent[slot, 0], recent[slot, 1] = head, int_value(key)
                recent[slot, 2], recent[slot, 3] = rest, kind
            recent[by_address, 0], recent[by_address, 1] = item, recent[slot, 1]
        keys[row] = recent[by_address, 1]
    return len(keys)
