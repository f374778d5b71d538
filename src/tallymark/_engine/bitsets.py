"""Sets of rows as bits, and the sizes of their intersections."""

import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark._engine.jit import inlined, kernel

_WORDS_AT_ONCE = 256


def as_bits(rows: Mask) -> Array:
    """Pack a mask into words of 64 rows each."""
    octets = np.packbits(rows)
    return np.append(octets, np.zeros(-len(octets) % 8, np.uint8)).view(np.uint64)


def _overlaps_plainly(sets: Array, others: Array) -> Array:
    sizes = np.zeros((len(others), len(sets)), np.int64)
    for start in range(0, sets.shape[1], _WORDS_AT_ONCE):
        words = slice(start, start + _WORDS_AT_ONCE)
        set_words = np.ascontiguousarray(sets[:, words])
        for size, other_words in zip(sizes, others[:, words], strict=True):
            size[:] += np.bitwise_count(set_words & other_words).sum(axis=1, dtype=np.uint16)
    return sizes


@inlined
def _popcount(word: np.uint64) -> np.uint64:
    """Count the bits that are set. LLVM knows this form, and makes one instruction of it."""
    pairs = word - (word >> np.uint64(1) & np.uint64(0x5555555555555555))
    low = np.uint64(0x3333333333333333)
    nibbles = (pairs & low) + (pairs >> np.uint64(2) & low)
    octets = nibbles + (nibbles >> np.uint64(4)) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return octets * np.uint64(0x0101010101010101) >> np.uint64(56)


@kernel(_overlaps_plainly, nanoseconds=30)
def overlaps(sets: Array, others: Array) -> Array:
    """How many rows each of a few `others` shares with each of many `sets`."""
    sizes = np.zeros((len(others), len(sets)), np.int64)
    for start in range(0, sets.shape[1], _WORDS_AT_ONCE):
        for i in range(len(sets)):
            words = sets[i, start : start + _WORDS_AT_ONCE]
            for j in range(len(others)):
                other_words, size = others[j, start : start + _WORDS_AT_ONCE], np.uint64(0)
                for k in range(len(words)):
                    size += _popcount(words[k] & other_words[k])
                sizes[j, i] += np.int64(size)
    return sizes
