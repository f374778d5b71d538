"""Count pairs of integer keys in a table, without first finding out their range."""

import numpy as np
from numpy.typing import DTypeLike

from tallymark._jit import over_rows
from tallymark.metrics.arrays import Array, Codes, Mask
from tallymark.metrics.counting import BLOCK, LANES, Window, add_bits, add_pairs, value_range

_SAMPLE = 2048
_MOST_CELLS = 1 << 22
_MOST_CELLS_WITH_LANES = 1 << 16
_GUESSES = 3


def count_dense(first: Codes, second: Codes, weights: Array | None) -> tuple[Array, Window] | None:
    """The table and the keys that it covers, or None if it would be too large for these rows."""
    # A pass to find the range would cost as much as the counting, so a sample guesses it.
    step = len(first) // _SAMPLE | 1 if len(first) > 16 * _SAMPLE else 1
    sample = (first, second) if step == 1 else (first[::step].copy(), second[::step].copy())
    guess = _covering(*sample)
    most = max(4096, min(4 * len(first), _MOST_CELLS))
    if _size(guess) > most:
        return None
    bits = weights is None and step > 1 and _are_bits(first, second, guess)

    def count(rows: slice) -> tuple[Array, Window] | None:
        some = None if weights is None else weights[rows]
        table = _Table((0, 2, 0, 2) if bits else guess, some, len(first))
        done = table.add_bits(first[rows], second[rows]) if bits else 0
        fits = table.add(first[rows][done:], second[rows][done:], some, most)
        return (table.summed(), table.window) if fits else None

    found = over_rows(count, len(first), 1 << 21 if bits else max(1 << 18, _size(guess)))
    parts = [part for part in found if part is not None]
    window = _union(*(window for _, window in parts)) if len(parts) == len(found) else None
    if window is None or _size(window) > most:
        return None
    total = _widened(*parts[0], window)
    for part in parts[1:]:
        total += _widened(*part, window)
    return total, window


def empty_table(shape: tuple[int, ...], weights: Array | None, dtype: DTypeLike) -> Array:
    """Zeros. For weights they are -0.0, so that a cell whose rows weigh nothing still shows."""
    return np.zeros(shape, dtype) if weights is None else np.full(shape, -0.0)


def is_filled(table: Array) -> Mask:
    """Which cells of a table some row fell in."""
    filled: Mask = ~np.signbit(table) if table.dtype.kind == "f" else table != 0
    return filled


class _Table:
    """One thread's counts, in a window that widens when a row falls outside it."""

    def __init__(self, window: Window, weights: Array | None, rows: int) -> None:
        self.window = window
        size = _size(window)
        lanes = LANES if size <= _MOST_CELLS_WITH_LANES and rows > 64 * size + BLOCK else 1
        self.lanes = empty_table((lanes, size), weights, np.int32 if rows < 1 << 31 else np.int64)

    def add_bits(self, first: Codes, second: Codes) -> int:
        whole = len(first) // 8 * 8
        return add_bits(
            first[:whole].view(np.uint64), second[:whole].view(np.uint64), self.lanes[0]
        )

    def add(self, first: Codes, second: Codes, weights: Array | None, most: int) -> bool:
        """Count the rows. False if they need more than `most` cells."""
        misses = 0
        while (done := add_pairs(first, second, weights, self.window, self.lanes)) < len(first):
            first, second = first[done:], second[done:]
            weights = None if weights is None else weights[done:]
            misses += 1
            ahead = BLOCK if misses <= _GUESSES else len(first)
            wider = _union(self.window, _covering(first[:ahead], second[:ahead]))
            if _size(wider) > most:
                return False
            lanes = self.lanes if _size(wider) <= _MOST_CELLS_WITH_LANES else [self.summed()]
            self.lanes = np.stack([_widened(lane, self.window, wider).ravel() for lane in lanes])
            self.window = wider
        return True

    def summed(self) -> Array:
        total: Array = self.lanes[0]
        for lane in self.lanes[1:]:
            total = total + lane
        return total


def _are_bits(first: Codes, second: Codes, window: Window) -> bool:
    """Whether the columns look like bytes of 0 and 1."""
    are_bytes = all(keys.strides == (1,) and keys.itemsize == 1 for keys in (first, second))
    return are_bytes and _union(window, (0, 2, 0, 2)) == (0, 2, 0, 2)


def _covering(first: Codes, second: Codes) -> Window:
    top, bottom, left, right = map(int, (*value_range(first), *value_range(second)))
    return top, bottom - top + 1, left, right - left + 1


def _size(window: Window) -> int:
    return window[1] * window[3]


def _union(*windows: Window) -> Window:
    if len(windows) == 1:
        return windows[0]
    top, left = min(w[0] for w in windows), min(w[2] for w in windows)
    bottom, right = max(w[0] + w[1] for w in windows), max(w[2] + w[3] for w in windows)
    return top, bottom - top, left, right - left


def _widened(flat: Array, window: Window, wider: Window) -> Array:
    table = flat.reshape(window[1], window[3])
    if window == wider:
        return table
    larger = np.full((wider[1], wider[3]), -0.0, flat.dtype)
    top, left = window[0] - wider[0], window[2] - wider[2]
    larger[top : top + window[1], left : left + window[3]] = table
    return larger
