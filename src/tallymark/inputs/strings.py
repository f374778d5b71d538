"""Byte strings where they lie in memory: NumPy's fixed widths, and Arrow's three layouts."""

from typing import NamedTuple

import numpy as np

from tallymark._jit import inlined
from tallymark._jit.memory import read_byte, read_int32, read_int64

FIXED, OFFSETS_32, OFFSETS_64, VIEWS, LISTED = range(5)


class Strings(NamedTuple):
    """Where some byte strings lie. Whoever makes one keeps that memory alive.

    FIXED: strings of `width` bytes start at `data`, `spans` bytes apart. OFFSETS: `spans` is the
    address of their offsets from `data`. VIEWS: `spans` is the address of Arrow's 16-byte views,
    and `data` that of the addresses of the buffers which long ones point into. LISTED: `spans`
    is the address of records of `width` bytes, each starting with an address and a length.
    """

    layout: int
    rows: int
    spans: int
    data: int
    width: int = 0


@inlined
def span(layout: int, spans: int, data: int, width: int, row: int) -> tuple[int, int]:
    """The address and length of a row's string."""
    if layout == FIXED:
        return data + row * spans, width
    if layout == OFFSETS_32:
        start = read_int32(spans + 4 * row)
        return data + start, read_int32(spans + 4 * row + 4) - start
    if layout == OFFSETS_64:
        start = read_int64(spans + 8 * row)
        return data + start, read_int64(spans + 8 * row + 8) - start
    if layout == VIEWS:
        view = spans + 16 * row
        length = read_int32(view)
        # A short string lies in its view. Chosen by arithmetic, since lengths follow no pattern.
        far = 1 if length > 12 else 0
        buffer = read_int64(data + 8 * far * read_int32(view + 8)) + read_int32(view + 12)
        return view + 4 + far * (buffer - view - 4), length
    return read_int64(spans + width * row), read_int64(spans + width * row + 8)


MASKS = np.frombuffer(b"".join((b"\xff" * n).ljust(16, b"\0") for n in range(17)), np.int64)


@inlined
def first_words(address: int, length: int) -> tuple[int, int]:
    """A string's first 16 bytes, padded with zeros."""
    short = min(length, 16)
    # Whole words are read and masked, with no branch on the length. That runs past a short
    # string, which is safe only inside the page that it starts in.
    if (address - 1) & 4095 < 4080 or short == 16:
        head = read_int64(address) & MASKS[np.uint64(2 * short)]
        rest = read_int64(address + 8) & MASKS[np.uint64(2 * short + 1)]
    else:
        head = rest = np.int64(0)
        for i in range(short):
            byte = np.int64(read_byte(address + i)) << 8 * (i & 7)
            head, rest = (head | byte, rest) if i < 8 else (head, rest | byte)
    return head, rest
