"""Give each row the integer key of its value: for NumPy items, Arrow text and Python objects."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tallymark._engine.arrays import Array, Codes, Mask
from tallymark._engine.jit import Payoff, load

NO_HASH = TypeError, ValueError  # what hashing raises; the second is for a writable memoryview
_SAMPLE_SIZE = 1 << 10
_FEW_FOR_ARROW = 1 << 15
_ITEMS_PAYOFF = Payoff(nanoseconds=40)
_ARROW_PAYOFF = Payoff(nanoseconds=15)
_OBJECTS_PAYOFF = Payoff(nanoseconds=30)


def number_items(array: Array) -> tuple[Codes, Array]:
    """A key for each item of a flat array of fixed-width items, and the item of each key."""
    if array.dtype.hasobject or not array.nbytes:
        return np.arange(len(array), dtype=np.int32), array
    if _ITEMS_PAYOFF.pays(len(array)):
        tuned: tuple[Codes, Array] = load(".hashing").number_items(array)
        return tuned
    kind = "u" if array.itemsize in (1, 2, 4, 8) else "S"
    items = array.view(f"{kind}{array.itemsize}")
    # A sample names the common values, and searching among those is far quicker than sorting all.
    values = np.sort(items[:: len(items) // _SAMPLE_SIZE | 1])
    values = values[np.append(True, values[1:] != values[:-1])]
    keys = values[:-1].searchsorted(items).astype(np.int32)
    unmatched = (values.take(keys) != items).nonzero()[0]
    if len(unmatched):
        rare, positions = np.unique(items[unmatched], return_inverse=True)
        keys[unmatched] = positions + len(values)
        values = np.concatenate((values, rare))
    return keys, values.view(array.dtype)


def number_arrow(chunks: Sequence[Any], nulls: Sequence[Mask | None]) -> tuple[Codes, list[bytes]]:
    """A key for each row of Arrow arrays of text or bytes, and the bytes of each key.

    The arrays are not empty. The key of a null row means nothing.
    """
    import pyarrow as pa

    rows = sum(map(len, chunks))
    if not rows:
        return np.zeros(0, np.int32), []
    if _ARROW_PAYOFF.pays(rows):
        tuned: tuple[Codes, list[bytes]] = load(".hashing").number_arrow(chunks, nulls)
        return tuned
    type_name = str(chunks[0].type)
    if "string" in type_name:  # Arrow does not check what a file calls text, and Python would
        chunks = [
            chunk.view(getattr(pa, type_name.replace("string", "binary"))()) for chunk in chunks
        ]
    if rows <= _FEW_FOR_ARROW and "pyarrow.compute" not in sys.modules:  # which is slow to import
        known = Keys(lambda value: value or b"")
        items = [item for chunk in chunks for item in chunk.to_pylist()]
        return _number_plainly(items, known), known.labels
    encoded = pa.chunked_array(chunks).dictionary_encode().chunks  # all with one dictionary
    parts = [
        np.frombuffer(chunk.buffers()[1], np.int32, len(chunk), 4 * chunk.offset)
        for chunk in encoded
    ]
    keys = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return keys, encoded[-1].dictionary.to_pylist()


class Keys(dict[object, int]):
    """The key of each object met so far. A new object gets the next key, and `read` labels it."""

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read
        self.labels: list[Any] = []

    def __missing__(self, item: object) -> int:
        key = len(self.labels)
        self.labels.append(self._read(item))
        if type(item).__hash__ is not None:
            self[item] = key
        return key


def number_objects(items: list[object] | Array, known: Keys) -> Array:
    """The key of each object, by Python's own equality."""
    if _OBJECTS_PAYOFF.pays(len(items)) and load(".objects").can_read_objects():
        keys: Array = load(".objects").number_objects(items, known)
        return keys
    return _number_plainly(items if isinstance(items, list) else items.tolist(), known)


def _number_plainly(items: list[object], known: Keys) -> Array:
    with suppress(*NO_HASH):  # bytes are the quickest to collect, until there are 256 keys
        return np.frombuffer(bytes(map(known.__getitem__, items)), np.uint8).astype(np.int32)
    try:
        return np.fromiter(map(known.__getitem__, items), np.int32, len(items))
    except NO_HASH:
        return np.fromiter(map(known.__missing__, items), np.int32, len(items))
