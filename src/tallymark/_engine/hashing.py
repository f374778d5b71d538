"""The tuned way to number byte strings: a hash table that reads them where they lie in memory.

It serves NumPy text, Arrow text in its three layouts, and integers that lie far apart.
"""

import ctypes
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from tallymark._engine.arrays import MIX, Array, Codes, Mask
from tallymark._engine.compiler import compiled
from tallymark._engine.jit import inlined
from tallymark._engine.memory import (
    MASKS,
    as_word,
    first_words,
    mixed,
    read_8_bytes,
    read_int32,
    read_int64,
)
from tallymark._engine.rows import look_up
from tallymark._engine.threads import fan_out, over_rows

FIXED, OFFSETS_32, OFFSETS_64, VIEWS, LISTED = range(5)
# The fields of a table's entry. `_HEAD` and `_NEXT` are the first two words of its string.
_ADDRESS, _LENGTH, _HEAD, _NEXT, _FIELDS = range(5)

# When `_Shortcut` is tried: on many rows with few distinct strings, until it has missed too often.
_MANY_ROWS = 1 << 13
_FEW_STRINGS = 48
_MOST_MISSES = 64
_BLOCK = 256  # the rows that it learns after each miss
_SHORTCUT_BITS = 12
_OTHER_MIX = 0x2545F4914F6CDD1D

# For each Arrow type, its layout and the bytes of one offset or view.
_ARROW_LAYOUTS = {
    "binary": (OFFSETS_32, 4),
    "large_binary": (OFFSETS_64, 8),
    "binary_view": (VIEWS, 16),
}


class Strings(NamedTuple):
    """Where some byte strings lie. Whoever makes one keeps that memory alive.

    The layout says what the other fields mean:

    - FIXED: strings of `width` bytes start at `data`, and lie `spans` bytes apart.
    - OFFSETS_32, OFFSETS_64: `spans` is the address of their offsets from `data`.
    - VIEWS: `spans` is the address of Arrow's 16-byte views. `data` is the address of an array
      with the address of each buffer that long strings lie in.
    - LISTED: `spans` is the address of records of `width` bytes, each of which starts with an
      address and a length.
    """

    layout: int
    rows: int
    spans: int
    data: int
    width: int = 0


def number_items(array: Array) -> tuple[Codes, Array]:
    """The tuned form of `numbering.number_items`."""
    start = array.__array_interface__["data"][0]
    step = array.strides[0]
    strings = Strings(FIXED, len(array), step, start, array.itemsize)
    keys, addresses, _ = _number_strings([strings], array)
    return keys, array[(addresses - start) // (step or 1)]


def number_arrow(chunks: Sequence[Any], nulls: Sequence[Mask | None]) -> tuple[Codes, list[bytes]]:
    """The tuned form of `numbering.number_arrow`."""
    keep_alive: list[Array] = []
    strings = [_arrow_strings(*pair, keep_alive) for pair in zip(chunks, nulls, strict=True)]
    keys, addresses, lengths = _number_strings(strings, (chunks, keep_alive))
    return keys, list(map(ctypes.string_at, addresses.tolist(), lengths.tolist()))


def _arrow_strings(chunk: Any, nulls: Mask | None, keep_alive: list[Array]) -> Strings:
    """Where a chunk's strings lie. Arrays that are made here go in `keep_alive`."""
    layout, step = _ARROW_LAYOUTS.get(str(chunk.type).replace("string", "binary"), (FIXED, 0))
    _, index, *data = chunk.buffers()
    if layout == FIXED:
        width = chunk.type.byte_width
        first = index.address + width * chunk.offset if width else 0
        return Strings(layout, len(chunk), width, first, width)
    start = index.address + step * chunk.offset
    addresses = [buffer.address if buffer else 0 for buffer in data]
    if layout != VIEWS:
        return Strings(layout, len(chunk), start, addresses[0])
    if nulls is not None:  # the view of a null may point anywhere
        views = np.frombuffer(index, np.int64, 2 * len(chunk), step * chunk.offset).reshape(-1, 2)
        keep_alive.append(views * ~nulls[:, None])
        start = keep_alive[-1].ctypes.data
    keep_alive.append(np.array([*addresses, 0], np.int64))
    return Strings(layout, len(chunk), start, keep_alive[-1].ctypes.data)


@inlined
def _span(strings: tuple[int, ...], row: int) -> tuple[int, int, int]:
    """The address and length of a row's string, and how many bytes may be read from there."""
    layout, rows, spans, data, width = strings
    if layout == FIXED:
        return data + row * spans, width, width
    if layout == OFFSETS_32:
        start, end = read_int32(spans + 4 * row), read_int32(spans + 4 * rows)
        return data + start, read_int32(spans + 4 * row + 4) - start, end - start
    if layout == OFFSETS_64:
        start, end = read_int64(spans + 8 * row), read_int64(spans + 8 * rows)
        return data + start, read_int64(spans + 8 * row + 8) - start, end - start
    if layout == VIEWS:
        view = spans + 16 * row
        length = read_int32(view)
        # A short string lies in its view. Chosen by arithmetic, since lengths follow no pattern.
        is_long = 1 if length > 12 else 0
        buffer = read_int64(data + 8 * is_long * read_int32(view + 8)) + read_int32(view + 12)
        return view + 4 + is_long * (buffer - view - 4), length, max(length, 12)
    length = read_int64(spans + width * row + 8)
    return read_int64(spans + width * row), length, length


def _number_strings(chunks: Sequence[Strings], owner: object) -> tuple[Codes, Array, Array]:
    """A key for each row of the chunks, and the address and length of each key's string.

    The `owner` keeps the strings alive. Each thread holds it, since Ctrl-C may leave one running.
    """
    starts = [0, *accumulate(chunk.rows for chunk in chunks)]
    keys = np.empty(starts[-1], np.int32)

    def number(rows: slice, _: object = owner) -> tuple[slice, _HashTable]:
        table = _HashTable(rows.stop - rows.start)
        if rows.start:  # every thread starts on the same rows, so that few keys need changing
            table.number(chunks[0], 0, np.empty(min(chunks[0].rows, 4096), np.int32))
        for chunk, start in zip(chunks, starts, strict=False):
            first = max(rows.start, start)
            stop = min(rows.stop, start + chunk.rows)
            if first < stop:
                table.number_quickly(chunk, first - start, keys[first:stop])
        return rows, table

    # The first thread's table takes in the others, whose rows are renumbered if their keys differ.
    (_, table), *others = over_rows(number, len(keys), 1 << 16)
    changes = [(keys[rows], table.absorb(other)) for rows, other in others]
    changes = [
        (thread_keys, new_keys)
        for thread_keys, new_keys in changes
        if (new_keys != np.arange(len(new_keys))).any()
    ]
    fan_out(lambda change: np.copyto(change[0], look_up(change[1], change[0], 0)), changes)
    return keys, table.entries[: table.size, _ADDRESS], table.entries[: table.size, _LENGTH]


class _HashTable:
    """An open-addressing hash table, kept nearly empty so that a first probe nearly always hits."""

    def __init__(self, rows: int) -> None:
        self.size = 0
        self.entries = np.empty((min(rows + 1, 512), _FIELDS), np.int64)
        self.slots = self._empty_slots()

    def _empty_slots(self) -> Array:
        return np.zeros(8 << (len(self.entries) - 1).bit_length(), np.int32)

    def number(self, strings: Strings, first: int, keys: Array) -> None:
        """Write the keys of the rows from `first` on, growing the table as needed."""
        done = 0
        while True:
            rows, self.size = _number(
                tuple(strings), first + done, keys[done:], self.slots, self.entries, self.size
            )
            done += rows
            if done == len(keys):
                return
            # The entries are full, so move them to a table that is four times as large.
            old_entries = self.entries
            self.entries = np.empty((4 * self.size, _FIELDS), np.int64)
            self.slots = self._empty_slots()
            self.size = 0
            self._number_entries(old_entries)

    def number_quickly(self, strings: Strings, first: int, keys: Array) -> None:
        """Like `number`, but ask the table only about blocks that the shortcut cannot answer."""
        done = 0
        shortcut = _Shortcut.of(strings) if len(keys) >= _MANY_ROWS else None
        if shortcut is not None:
            for _ in range(min(_MOST_MISSES, len(keys) >> 11)):  # few rows repay few misses
                block = keys[done : done + _BLOCK]
                self.number(strings, first + done, block)
                if self.size > _FEW_STRINGS or not shortcut.learn(first + done, block):
                    break
                done += shortcut.recall(first + done, keys[done:])
                if done == len(keys):
                    return
        self.number(strings, first + done, keys[done:])

    def absorb(self, other: "_HashTable") -> Array:
        """Take in another table's strings. Returns this table's key for each of its keys."""
        return self._number_entries(other.entries[: other.size])

    def _number_entries(self, entries: Array) -> Array:
        keys = np.empty(len(entries), np.int32)
        self.number(Strings(LISTED, len(entries), entries.ctypes.data, 0, 8 * _FIELDS), 0, keys)
        return keys


@compiled
def _number(
    strings: tuple[int, ...], first: int, keys: Array, slots: Array, entries: Array, size: int
) -> tuple[int, int]:
    """Write keys until the entries are full. Returns the rows done and the entries in use."""
    mask, base = np.uint64(len(slots) - 1), as_word(entries.ctypes.data)
    for i in range(len(keys)):
        address, length, readable = _span(strings, first + i)
        head, rest = first_words(address, length, readable)
        digest = mixed(head * MIX, rest)
        offset = 16
        while offset < length:
            digest = mixed(digest, read_int64(address + min(offset, length - 8)))
            offset += 8
        slot = np.uint64(mixed(digest, 0) >> 32 & 0xFFFFFFFF) & mask  # so every byte counts
        key = as_word(slots[slot]) - 1
        while key >= 0 and not _entry_matches(
            base + 8 * _FIELDS * key, address, length, head, rest
        ):
            slot = (slot + np.uint64(1)) & mask
            key = as_word(slots[slot]) - 1
        if key < 0:
            if size == len(entries):
                return i, size
            entries[size, _ADDRESS], entries[size, _LENGTH] = address, length
            entries[size, _HEAD], entries[size, _NEXT] = head, rest
            key, size = size, size + 1
            slots[slot] = size
        keys[i] = key
    return len(keys), size


@inlined
def _entry_matches(entry: int, address: int, length: int, head: int, rest: int) -> bool:
    """Whether the entry at an address is this very string."""
    differs = (
        (read_int64(entry + 8 * _HEAD) ^ head)
        | (read_int64(entry + 8 * _NEXT) ^ rest)
        | (read_int64(entry + 8 * _LENGTH) ^ length)
    )
    offset = 16
    while offset < length and not differs:
        at = min(offset, length - 8)
        differs = read_int64(address + at) ^ read_int64(read_int64(entry + 8 * _ADDRESS) + at)
        offset += 8
    return not differs


class _Shortcut(NamedTuple):
    """A way past the hash table, for rows that fit in two words.

    A view, a 64-bit number or a string of up to 15 bytes that has the same words as an earlier row
    has the same key. Looking that up takes a third of the instructions. A slot has four words: a
    row's two, its key, and one to keep them aligned.
    """

    strings: Strings
    slots: Array

    @classmethod
    def of(cls, strings: Strings) -> "_Shortcut | None":
        if strings.layout == FIXED and strings.width != 8:
            return None
        return cls(strings, np.full(4 << _SHORTCUT_BITS, -1, np.int64))

    def learn(self, first: int, keys: Array) -> bool:
        """Remember the keys of some rows. False if one of them does not fit in two words."""
        return _run_shortcut(tuple(self.strings), first, keys, self.slots, True) == len(keys)

    def recall(self, first: int, keys: Array) -> int:
        """Write keys up to the first row that is not remembered, and return how many."""
        return _run_shortcut(tuple(self.strings), first, keys, self.slots, False)


@inlined
def _offset(offsets: int, row: int, wide: bool) -> int:
    return read_int64(offsets + 8 * row) if wide else read_int32(offsets + 4 * row)


@inlined
def _shortcut_loop(
    strings: tuple[int, ...], layout: int, first: int, keys: Array, slots: Array, learning: bool
) -> int:
    """Store the rows' keys in a shortcut's slots if `learning`, and otherwise look them up.

    Returns how many rows were done.
    """
    _, rows, spans, data, _ = strings
    wide = layout == OFFSETS_64
    end = _offset(spans, rows, wide) if wide or layout == OFFSETS_32 else 0
    base, step, last = (spans, 16, 8) if strings[0] == VIEWS else (data, spans, 0)
    for i in range(len(keys)):
        if layout in (VIEWS, FIXED):
            head, rest = (
                read_int64(base + (first + i) * step),
                read_int64(base + (first + i) * step + last),
            )
        else:
            start = _offset(spans, first + i, wide)
            length = _offset(spans, first + i + 1, wide) - start
            if (length > 15) | (start + 16 > end):  # whole words are read, and must lie in the text
                return i
            head = read_8_bytes(data + start) & MASKS[np.uint64(2 * length)]
            rest = read_8_bytes(data + start + 8) & MASKS[np.uint64(2 * length + 1)] | length << 56
        slot = (
            (head * MIX + rest * _OTHER_MIX) >> (64 - _SHORTCUT_BITS) & (1 << _SHORTCUT_BITS) - 1
        ) * 4
        key = slots[np.uint64(slot + 2)]
        if learning:
            slots[slot], slots[slot + 1], slots[slot + 2] = head, rest, keys[i]
        elif (slots[np.uint64(slot)] ^ head) | (slots[np.uint64(slot + 1)] ^ rest) | key >> 63:
            return i
        else:
            keys[i] = key
    return len(keys)


@compiled
def _run_shortcut(
    strings: tuple[int, ...], first: int, keys: Array, slots: Array, learning: bool
) -> int:
    # Each call has constants, and so becomes a loop with no branch on them.
    if learning:
        return _shortcut_loop(strings, strings[0], first, keys, slots, True)
    if strings[0] == OFFSETS_32:
        return _shortcut_loop(strings, OFFSETS_32, first, keys, slots, False)
    if strings[0] == OFFSETS_64:
        return _shortcut_loop(strings, OFFSETS_64, first, keys, slots, False)
    return _shortcut_loop(strings, FIXED, first, keys, slots, False)
