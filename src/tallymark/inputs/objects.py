"""Labels held as Python objects, in a list or an object array."""

import enum
from functools import lru_cache

import numpy as np

from tallymark._jit import kernel_with_gil
from tallymark._jit.memory import (
    as_word,
    clear_error,
    dict_item,
    int_value,
    list_item,
    list_size,
    read_int64,
    text_bytes,
)
from tallymark.inputs.column import LabelColumn, Order, decoder
from tallymark.inputs.hashing import mixed
from tallymark.inputs.strings import first_words
from tallymark.inputs.values import Label, as_label, as_labels
from tallymark.metrics.arrays import Array

_RECENT = 1024
_NO_ARRAY = 0
_TYPE_OFFSET = object.__basicsize__ - 8  # an object's header ends with the address of its type


def read_objects(items: list[object] | Array, name: str, shape: tuple[int, ...]) -> LabelColumn:
    """Key the items by Python's own equality, so that `1`, `1.0` and `True` are one class."""
    keys = np.empty(len(items), np.int32)
    known: dict[object, int] = {}
    labels: list[Label | None] = []
    enums = set()
    recent = np.zeros((2 * _RECENT, 4), np.int64)
    if isinstance(items, list):
        source = id(items), _NO_ARRAY
    else:
        items = np.ascontiguousarray(items)
        source = 0, items.__array_interface__["data"][0]
    row = 0
    while (row := _look_up(*source, id(known), id(str), row, keys, recent)) < len(keys):
        item = items[row]
        labels.append(as_label(item, name))
        keys[row] = len(labels) - 1
        row += 1
        if isinstance(item, enum.Enum):
            enums.add(type(item))
        if type(item).__hash__ is not None:
            known[item] = len(labels) - 1
    order = _members(enums.pop()) if len(enums) == 1 else None
    return LabelColumn(name, keys, shape, decoder(labels), order)


@lru_cache(maxsize=16)
def _members(kind: type[enum.Enum]) -> Order | None:
    labels = [as_label(member, kind.__name__) for member in kind]
    if len(set(labels)) < len(labels):
        return None
    return Order(as_labels(labels, kind.__name__), declared=True)


@kernel_with_gil
def _look_up(
    items: int, array: int, known: int, text_type: int, start: int, keys: Array, recent: Array
) -> int:
    """Write keys up to the first object that is not in the dict `known`, and return its row.

    The dict is the last resort. Most columns repeat a few objects, which `recent` knows by
    address, or a few short strings, which it knows by content.
    """
    size = len(keys) if array else list_size(items)
    length = np.empty(1, np.intp)
    for row in range(start, len(keys)):
        item = 0 if row >= size else read_int64(array + 8 * row) if array else list_item(items, row)
        if not item:
            return row
        by_address = np.uint64((item >> 4 ^ item >> 14) & (_RECENT - 1))
        if recent[by_address, 0] != item:
            head = rest = kind = as_word(0)
            if read_int64(item + _TYPE_OFFSET) == text_type:
                address = text_bytes(item, np.intp(length.ctypes.data))
                if not address:
                    clear_error()
                elif length[0] <= 16:
                    (head, rest), kind = first_words(address, length[0]), length[0] + 1
            slot = np.uint64(_RECENT + (mixed(mixed(0, head), rest) >> 54 & (_RECENT - 1)))
            if not kind or (recent[slot, 0] ^ head) | (recent[slot, 2] ^ rest) | (
                recent[slot, 3] ^ kind
            ):
                key = dict_item(known, item)
                if not key:
                    return row
                recent[slot, 0], recent[slot, 1] = head, int_value(key)
                recent[slot, 2], recent[slot, 3] = rest, kind
                size = size if array else list_size(items)  # Python code may have run
            recent[by_address, 0], recent[by_address, 1] = item, recent[slot, 1]
        keys[row] = recent[by_address, 1]
    return len(keys)
