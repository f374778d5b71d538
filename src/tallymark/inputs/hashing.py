"""Number the distinct values among many byte strings, where they lie in memory.

One hash table serves NumPy text, Arrow text in its three layouts, and far-flung integers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallymark._jit import fan_out, inlined, kernel, over_rows
from tallymark._jit.memory import as_word, read_byte, read_int32, read_int64
from tallymark.metrics.arrays import Array, Codes

FIXED, OFFSETS_32, OFFSETS_64, VIEWS, _ENTRIES = range(5)
_ADDRESS, _LENGTH, _HEAD, _NEXT, _FIELDS = range(5)
_BLOCK = 512
_FEW, _RECENT_BITS = 48, 12
_ONE, _TWO = np.uint64(1), np.uint64(2)
_OTHER_MIX = 0x2545F4914F6CDD1D
_MIX = -0x61C8864680B583EB  # 2**64 over the golden ratio


class Strings(NamedTuple):
    """Where some byte strings lie. Whoever makes one keeps that memory alive.

    FIXED: strings of `width` bytes start at `data`, `spans` bytes apart. OFFSETS: `spans` is the
    address of their offsets from `data`. VIEWS: `spans` is the address of Arrow's 16-byte views,
    and `data` that of the addresses of the buffers which long ones point into.
    """

    layout: int
    rows: int
    spans: int
    data: int
    width: int = 0


def number_strings(chunks: Sequence[Strings]) -> tuple[Codes, Array, Array]:
    """A key for each row of the chunks, and the address and length of each key's string."""
    starts = [0]
    for chunk in chunks:
        starts.append(starts[-1] + chunk.rows)
    keys = np.empty(starts[-1], np.int32)

    def number(rows: slice) -> tuple[slice, _Table]:
        table = _Table(rows.stop - rows.start)
        if rows.start:  # every thread starts on the same rows, so that few keys need changing
            table.number(chunks[0], 0, np.empty(min(chunks[0].rows, 4096), np.int32))
        for chunk, start in zip(chunks, starts, strict=False):
            first, stop = max(rows.start, start), min(rows.stop, start + chunk.rows)
            if first < stop:
                table.number(chunk, first - start, keys[first:stop])
        return rows, table

    (_, table), *others = over_rows(number, len(keys), 1 << 16)
    changes = [(keys[rows], table.absorb(other)) for rows, other in others]
    changes = [(some, new) for some, new in changes if (new != np.arange(len(new))).any()]
    fan_out(lambda change: _renumber(*change), changes)
    return keys, table.entries[: table.size, _ADDRESS], table.entries[: table.size, _LENGTH]


def number_items(array: Array) -> tuple[Codes, Array]:
    """A key for each item of a flat array of fixed-width items, and the item of each key."""
    start, step = array.__array_interface__["data"][0], array.strides[0]
    keys, addresses, _ = number_strings([Strings(FIXED, len(array), step, start, array.itemsize)])
    return keys, array[(addresses - start) // (step or 1)]


class _Table:
    """An open-addressing hash table, kept nearly empty so that a first probe nearly always hits."""

    def __init__(self, rows: int) -> None:
        self.size = 0
        self.entries = np.empty((min(rows + 1, 512), _FIELDS), np.int64)
        self.slots = self._empty_slots()

    def _empty_slots(self) -> Array:
        return np.zeros(8 << (len(self.entries) - 1).bit_length(), np.int32)

    def number(self, strings: Strings, first: int, keys: Array) -> None:
        done = 0
        while True:
            rows, self.size = _number(
                tuple(strings), first + done, keys[done:], self.slots, self.entries, self.size
            )
            done += rows
            if done == len(keys):
                return
            known, self.entries = self.entries, np.empty((4 * self.size, _FIELDS), np.int64)
            self.slots, self.size = self._empty_slots(), 0
            self._number_entries(known)

    def absorb(self, other: "_Table") -> Array:
        """Take in another table's strings, and return the key here of each key there."""
        return self._number_entries(other.entries[: other.size])

    def _number_entries(self, entries: Array) -> Array:
        keys = np.empty(len(entries), np.int32)
        self.number(Strings(_ENTRIES, len(entries), entries.ctypes.data, 0), 0, keys)
        return keys


@inlined
def _locate(strings: tuple[int, ...], first: int, addresses: Array, lengths: Array) -> None:
    """Write where each of a block of strings lies."""
    layout, _, spans, data, width = strings
    if layout == FIXED:
        for i in range(len(addresses)):
            addresses[i], lengths[i] = data + (first + i) * spans, width
    elif layout == OFFSETS_32:
        for i in range(len(addresses)):
            start = read_int32(spans + 4 * (first + i))
            addresses[i], lengths[i] = data + start, read_int32(spans + 4 * (first + i + 1)) - start
    elif layout == OFFSETS_64:
        for i in range(len(addresses)):
            start = read_int64(spans + 8 * (first + i))
            addresses[i], lengths[i] = data + start, read_int64(spans + 8 * (first + i + 1)) - start
    elif layout == VIEWS:
        for i in range(len(addresses)):
            view = spans + 16 * (first + i)
            length = read_int32(view)
            # A short string lies in its view. Chosen by arithmetic, since lengths follow no
            # pattern.
            far = 1 if length > 12 else 0
            buffer = read_int64(data + 8 * far * read_int32(view + 8)) + read_int32(view + 12)
            addresses[i], lengths[i] = view + 4 + far * (buffer - view - 4), length
    else:
        for i in range(len(addresses)):
            entry = spans + 8 * _FIELDS * (first + i)
            addresses[i], lengths[i] = read_int64(entry), read_int64(entry + 8)


_MASKS = np.frombuffer(b"".join((b"\xff" * n).ljust(16, b"\0") for n in range(17)), np.int64)


@inlined
def first_words(address: int, length: int) -> tuple[int, int]:
    """A string's first 16 bytes, padded with zeros."""
    short = min(length, 16)
    # Whole words are read and masked, with no branch on the length. That runs past a short
    # string, which is safe only inside the page that it starts in.
    if (address - 1) & 4095 < 4080 or short == 16:
        head = read_int64(address) & _MASKS[np.uint64(2 * short)]
        rest = read_int64(address + 8) & _MASKS[np.uint64(2 * short + 1)]
    else:
        head = rest = np.int64(0)
        for i in range(short):
            byte = np.int64(read_byte(address + i)) << 8 * (i & 7)
            head, rest = (head | byte, rest) if i < 8 else (head, rest | byte)
    return head, rest


@inlined
def mixed(digest: int, word: int) -> int:
    """A digest with one more word in it. The high bits are the well-mixed ones."""
    return ((digest ^ digest >> 32) + word) * _MIX


@kernel
def _number(
    strings: tuple[int, ...], first: int, keys: Array, slots: Array, entries: Array, size: int
) -> tuple[int, int]:
    """Write keys until the entries are full. Returns the rows done and the entries in use."""
    addresses, lengths = np.empty(_BLOCK, np.int64), np.empty(_BLOCK, np.int64)
    mask, known = np.uint64(len(slots) - 1), as_word(entries.ctypes.data)
    recent, records = _empty_recent(strings, len(keys)), _records(strings)
    for start in range(0, len(keys), _BLOCK):
        block = keys[start : start + _BLOCK]
        if len(recent) and _recall(records, first + start, block, recent):
            continue
        _locate(strings, first + start, addresses[: len(block)], lengths)
        for i in range(len(block)):
            address, length = addresses[i], lengths[i]
            head, rest = first_words(address, length)
            digest = mixed(head * _MIX, rest)
            offset = 16
            while offset < length:
                digest = mixed(digest, read_int64(address + min(offset, length - 8)))
                offset += 8
            slot = np.uint64(digest >> 32 & 0xFFFFFFFF) & mask
            key = as_word(slots[slot]) - 1
            while key >= 0 and not _holds(known + 8 * _FIELDS * key, address, length, head, rest):
                slot = (slot + np.uint64(1)) & mask
                key = as_word(slots[slot]) - 1
            if key < 0:
                if size == len(entries):
                    return start + i, size
                entries[size, _ADDRESS], entries[size, _LENGTH] = address, length
                entries[size, _HEAD], entries[size, _NEXT] = head, rest
                key, size = size, size + 1
                slots[slot] = size
            block[i] = key
        if len(recent) and size <= _FEW:
            for i in range(len(block)):
                one, two, at = _record(records, first + start + i)
                recent[at], recent[at + _ONE], recent[at + _TWO] = one, two, block[i]
    return len(keys), size


# A shortcut for rows that are one or two words (a view, a 64-bit number): the same words as before
# mean the same key as before, with no need to locate or mask a string. `recent` has four words a
# slot: the row's two, and its key.


@inlined
def _empty_recent(strings: tuple[int, ...], rows: int) -> Array:
    useful = rows > 8 * _BLOCK and (
        strings[0] == VIEWS or (strings[0] == FIXED and strings[4] == 8)
    )
    recent = np.empty(4 << _RECENT_BITS if useful else 0, np.int64)
    recent[:] = -1
    return recent


@inlined
def _records(strings: tuple[int, ...]) -> tuple[int, int, int]:
    """The first record's address, the step to the next, and the offset of a record's last word."""
    layout, _, spans, data, _ = strings
    return (spans, 16, 8) if layout == VIEWS else (data, spans, 0)


@inlined
def _record(records: tuple[int, int, int], row: int) -> tuple[int, int, np.uint64]:
    address = records[0] + row * records[1]
    one, two = read_int64(address), read_int64(address + records[2])
    slot = (one * _MIX + two * _OTHER_MIX) >> (64 - _RECENT_BITS) & ((1 << _RECENT_BITS) - 1)
    return one, two, np.uint64(4 * slot)


@inlined
def _recall(records: tuple[int, int, int], first: int, block: Array, recent: Array) -> bool:
    """Write a block's keys if every row of it was seen lately."""
    for i in range(len(block)):
        one, two, at = _record(records, first + i)
        block[i] = key = recent[at + _TWO]
        if (recent[at] ^ one) | (recent[at + _ONE] ^ two) | key >> 63:
            return False
    return True


@inlined
def _holds(entry: int, address: int, length: int, head: int, rest: int) -> bool:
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


@kernel
def _renumber(keys: Array, new: Array) -> None:
    for i in range(len(keys)):
        keys[i] = new[np.uint32(keys[i])]
