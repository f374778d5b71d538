"""Count pairs of integer keys in a table, without first finding out their range.

With weights, a count is a complex number: the sum of the weights, and that of their squares as its
imaginary part. One pass then gives both.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from tallymark._engine.arrays import Array, Codes
from tallymark._engine.jit import inlined, kernel, prefetch
from tallymark._engine.rows import value_range
from tallymark._engine.threads import over_rows

BLOCK = 384
"""Rows per step: few enough that a block's cell numbers stay in the L1 cache."""

_LANES = 8  # copies of a small table, as `lanes_for` explains
_MOST_CELLS_WITH_LANES = 1 << 10

# Nine counters of seven bits fit in a word, and 96 rows cannot overflow one.
_PACKED_CELLS, _PACKED_BITS, _PACKED_ROWS = 9, 7, 96

_PREFETCH_ROWS = 2 * BLOCK
_PLAIN_BLOCK = 64 * BLOCK
_SAMPLE_SIZE = 1 << 10
_GUESSES = 3  # after this many misses, a window widens to cover all the remaining rows
_CELLS_IN_CACHE = 1 << 13
_MOST_CELLS = 1 << 22
_BINARY_WINDOW = (0, 2, 0, 2)

Window = tuple[int, int, int, int]
"""The keys that a table covers, as `(top, height, left, width)`."""


Weights: TypeAlias = Array | None


def with_squares(weights: Array) -> Array:
    """Each weight, with its square as the imaginary part. A weight of -0.0 becomes 0.0."""
    both = np.empty(len(weights), np.complex128)
    np.add(weights, 0.0, out=both.real, dtype=np.float64)
    np.square(both.real, out=both.imag)
    return both


def count_dense(first: Codes, second: Codes, weights: Weights) -> tuple[Array, Window] | None:
    """A flat table and the keys that it covers, or None if it would be too large for these rows."""
    rows = len(first)
    most_cells = max(4096, min(4 * rows, _MOST_CELLS))
    # A pass to find the range would cost as much as the counting, so a sample guesses it.
    step = rows // _SAMPLE_SIZE | 1 if rows > 32 * _SAMPLE_SIZE else 1
    sample = np.ascontiguousarray(first[::step]), np.ascontiguousarray(second[::step])
    if step == 1:
        first, second = sample
    guess = _covering(*sample)
    if _size(guess) > most_cells:
        return None
    are_bits = weights is None and step > 1 and _are_bits(first, second, guess)

    def count(part: slice) -> _GrowingTable | None:
        table = _GrowingTable(_BINARY_WINDOW if are_bits else guess, weights, rows)
        done = table.add_bits(first[part], second[part]) if are_bits else 0
        rest = slice(part.start + done, part.stop)
        rest_weights = None if weights is None else weights[rest]
        return table if table.add(first[rest], second[rest], rest_weights, most_cells) else None

    # The quicker a row is counted, the more of them it takes to pay for a thread.
    quick = weights is None and first.flags.c_contiguous and _size(guess) <= _CELLS_IN_CACHE
    rows_per_thread = max(_size(guess), 1 << 19 if quick else 1 << 18)
    if are_bits:
        rows_per_thread = 1 << 21
    total, *others = over_rows(count, rows, rows_per_thread)
    for other in others:
        if total is None or other is None or not total.absorb(other, most_cells):
            return None
    return None if total is None else (total.counts, total.window)


def empty_table(size: int, weights: Weights, dtype: DTypeLike) -> Array:
    """Zeros. For weights they are -0.0, so that a cell whose rows weigh nothing still shows."""
    return np.zeros(size, dtype) if weights is None else np.full(size, -0.0, np.complex128)


def filled_cells(table: Array) -> Array:
    """Which cells of a table some row fell in."""
    filled: Array = ~np.signbit(table.real) if table.dtype.kind == "c" else table != 0
    return filled


class _GrowingTable:
    """One thread's counts, in a window that widens when a row falls outside it."""

    def __init__(self, window: Window, weights: Weights, rows: int) -> None:
        self._weights = weights
        self._rows = rows
        self._start(window)

    def _start(self, window: Window) -> None:
        size = _size(window)
        dtype = np.int32 if self._rows < 1 << 31 else np.int64
        self._lanes = empty_table(size * lanes_for(size, self._rows), self._weights, dtype)
        self.window = window
        self.counts = self._lanes[:size]

    def add_bits(self, first: Codes, second: Codes) -> int:
        """Count bytes of 0 and 1, eight to a word. Returns how many rows were counted."""
        stop = len(first) // 8 * 8
        return add_bits(first[:stop].view(np.uint64), second[:stop].view(np.uint64), self.counts)

    def add(self, first: Codes, second: Codes, weights: Array | None, most_cells: int) -> bool:
        """Count the rows. Returns False if they need more than `most_cells` cells."""
        misses = 0
        scratch = np.empty(BLOCK, np.uint32)
        strided = weights is None and not (first.flags.c_contiguous and second.flags.c_contiguous)
        add = _add_strided if strided else add_pairs
        while len(first):
            done = add(first, second, weights, self.window, self._lanes, scratch)
            if done == len(first):
                break
            first, second = first[done:], second[done:]
            weights = None if weights is None else weights[done:]
            misses += 1
            ahead = 4 * BLOCK if misses <= _GUESSES else len(first)
            if not self._widen(_covering(first[:ahead], second[:ahead]), most_cells):
                return False
        return True

    def absorb(self, other: "_GrowingTable", most_cells: int) -> bool:
        """Add another thread's counts. Returns False if that needs more than `most_cells` cells."""
        fits = self._widen(other.window, most_cells)
        if fits:
            self._add_counts(other.counts, other.window)
        return fits

    def _widen(self, window: Window, most_cells: int) -> bool:
        """Grow to cover a window too. Returns False if that needs more than `most_cells` cells."""
        wider = _union(self.window, window)
        if wider != self.window and _size(wider) <= most_cells:
            old_counts, old_window = self.counts, self.window
            self._start(wider)
            self._add_counts(old_counts, old_window)
        return wider == self.window

    def _add_counts(self, counts: Array, window: Window) -> None:
        top, height, left, width = window
        table_top, _, table_left, table_width = self.window
        corner = self.counts.reshape(-1, table_width)[top - table_top :, left - table_left :]
        corner[:height, :width] += counts.reshape(height, width)


def _are_bits(first: Codes, second: Codes, window: Window) -> bool:
    """Whether the columns look like bytes of 0 and 1."""
    are_bytes = all(keys.strides == (1,) and keys.itemsize == 1 for keys in (first, second))
    return are_bytes and _union(window, _BINARY_WINDOW) == _BINARY_WINDOW


def _covering(first: Codes, second: Codes) -> Window:
    """The smallest window that holds all these keys."""
    top, bottom = value_range(first)
    left, right = value_range(second)
    return top, bottom - top + 1, left, right - left + 1


def _size(window: Window) -> int:
    _, height, _, width = window
    return height * width


def _union(one: Window, other: Window) -> Window:
    one_top, one_height, one_left, one_width = one
    other_top, other_height, other_left, other_width = other
    top, left = min(one_top, other_top), min(one_left, other_left)
    bottom = max(one_top + one_height, other_top + other_height)
    right = max(one_left + one_width, other_left + other_width)
    return top, bottom - top, left, right - left


@inlined
def lanes_for(cells: int, rows: int) -> int:
    """How many copies of a table to count in.

    Rows take turns among the copies, or lanes, so that no increment waits for the one before.
    """
    return _LANES if cells <= _MOST_CELLS_WITH_LANES and rows > 4 * _LANES * cells else 1


@inlined
def _number_cells(
    truth: Array, predicted: Array, window: Window, last_lane: int, cells: Array
) -> bool:
    """Write each row's cell number. False if any row lies outside the window."""
    top, height, left, width = window
    tallest, widest = np.uint64(0), np.uint64(0)
    # No branch, so it is vectorised. As unsigned numbers, values below the window are huge.
    for i in range(len(truth)):
        row = np.uint64(np.int64(truth[i]) - top)
        column = np.uint64(np.int64(predicted[i]) - left)
        tallest = row if row > tallest else tallest
        widest = column if column > widest else widest
        lane = np.uint32(i & last_lane) * np.uint32(height * width)
        cells[i] = np.uint32(row) * np.uint32(width) + np.uint32(column) + lane
    return bool(tallest < np.uint64(height) and widest < np.uint64(width))


@inlined
def _add_packed(cells: Array, rows: int, table: Array, size: int) -> None:
    """Up to nine counters fit in one word, and adding to that is vectorised."""
    for start in range(0, rows, _PACKED_ROWS):
        word = np.int64(0)
        stop = start + _PACKED_ROWS if start + _PACKED_ROWS < rows else rows
        for i in range(np.uint64(start), np.uint64(stop)):
            word += 1 << _PACKED_BITS * np.int64(cells[i])
        for cell in range(size):
            table[cell] += word >> _PACKED_BITS * cell & (1 << _PACKED_BITS) - 1


def _add_pairs_plainly(
    truth: Array,
    predicted: Array,
    weights: Array | None,
    window: Window,
    table: Array,
    cells: Array,
) -> int:
    top, height, left, width = window
    size = height * width
    done = 0
    inside = True
    lanes = 1 if weights is None else len(table) // size
    while inside and done < len(truth):
        rows = np.subtract(truth[done : done + _PLAIN_BLOCK], top, dtype=np.int64)
        columns = np.subtract(predicted[done : done + _PLAIN_BLOCK], left, dtype=np.int64)
        # As unsigned numbers, offsets below the window are huge.
        down, across = rows.view(np.uint64), columns.view(np.uint64)
        inside = down[down.argmax()] < height and across[across.argmax()] < width
        if not inside:  # stop at the start of that block, as the kernel does
            stop = ((down >= height) | (across >= width)).argmax() // BLOCK * BLOCK
            rows, columns = rows[:stop], columns[:stop]
        rows *= width
        rows += columns
        if lanes > 1:  # so that weights are added in the kernel's order, and round as they do there
            rows += (np.arange(len(rows)) & (lanes - 1)) * size
        if weights is not None:
            np.add.at(table, rows, with_squares(weights[done : done + len(rows)]))
        elif size <= len(rows):
            table[:size] += np.bincount(rows, minlength=size)
        else:
            np.add.at(table, rows, table.dtype.type(1))
        done += len(rows)
    for lane in table.reshape(-1, size)[1:lanes]:
        table[:size] += lane
        lane[:] = -0.0
    return done


@kernel(_add_pairs_plainly, nanoseconds=3)
def add_pairs(
    truth: Array,
    predicted: Array,
    weights: Array | None,
    window: Window,
    table: Array,
    cells: Array,
) -> int:
    """Add rows to a flat table, up to a block that leaves the window. Returns how many were added.

    The table has room for `lanes_for` copies, and the counts are left in the first. `cells` is
    scratch space for a `BLOCK` of uint32, since a kernel that allocates is far slower to compile.
    """
    size = window[1] * window[3]
    packed = weights is None and size <= _PACKED_CELLS
    lanes = 1 if packed or len(table) == size else _LANES
    done = 0
    while done < len(truth):
        rows = len(truth) - done
        rows = rows if rows < BLOCK else BLOCK  # `min` takes numba longer to compile
        block = slice(done, done + rows)
        if not _number_cells(truth[block], predicted[block], window, lanes - 1, cells):
            break
        if packed:
            _add_packed(cells, rows, table, size)
        else:
            for start in range(0, rows - 7, 8):
                # Increments leave the memory bus idle, so later rows are fetched meanwhile.
                prefetch(truth, done + start + _PREFETCH_ROWS)
                prefetch(predicted, done + start + _PREFETCH_ROWS)
                for i in range(8):
                    _add_row(
                        table, np.uint64(cells[np.uint64(start + i)]), weights, done + start + i
                    )
            for i in range(rows & -8, rows):
                _add_row(table, np.uint64(cells[i]), weights, done + i)
        done += rows
    _fold_lanes(table, size, lanes)
    return done


@kernel(_add_pairs_plainly, nanoseconds=3)
def _add_strided(
    truth: Array,
    predicted: Array,
    weights: Array | None,
    window: Window,
    table: Array,
    cells: Array,
) -> int:
    """`add_pairs` for views with gaps and no weights. Vectors of such rows are slow to gather."""
    top, height, left, width = window
    size = height * width
    lanes, done = len(table) // size, 0
    lane, lane_toggle = np.uint64(0), np.uint64(size if lanes > 1 else 0)
    for i in range(np.uint64(len(truth))):
        row = np.uint64(np.int64(truth[i]) - top)
        column = np.uint64(np.int64(predicted[i]) - left)
        if row >= np.uint64(height) or column >= np.uint64(width):
            break
        table[row * np.uint64(width) + column + lane] += 1
        lane, done = lane ^ lane_toggle, done + 1
    _fold_lanes(table, size, lanes)
    return done


@inlined
def _add_row(table: Array, cell: np.uint64, weights: Array | None, row: int) -> None:
    """Add 1, or a row's weight, to a cell."""
    if weights is None:
        table[cell] += 1
    else:
        weight = np.float64(weights[np.uint64(row)]) + 0.0  # a weight of -0.0 becomes 0.0
        table[cell] += complex(weight, weight * weight)


@inlined
def _fold_lanes(table: Array, size: int, lanes: int) -> None:
    """Add every lane into the first, and empty the others."""
    for lane in range(1, lanes):
        for cell in range(size):
            table[cell] += table[np.uint64(lane * size + cell)]
            table[np.uint64(lane * size + cell)] = -0.0


def _add_bits_plainly(truth: Array, predicted: Array, table: Array) -> int:
    for start in range(0, len(truth), _PLAIN_BLOCK):
        true_ones = truth[start : start + _PLAIN_BLOCK].view(np.uint8)
        predicted_ones = predicted[start : start + _PLAIN_BLOCK].view(np.uint8)
        if (true_ones | predicted_ones).max() > 1:
            return 8 * start
        tp = np.count_nonzero(true_ones & predicted_ones)
        fp = np.count_nonzero(predicted_ones) - tp
        fn = np.count_nonzero(true_ones) - tp
        table[:4] += [len(true_ones) - tp - fp - fn, fp, fn, tp]
    return 8 * len(truth)


@kernel(_add_bits_plainly, nanoseconds=3)
def add_bits(truth: Array, predicted: Array, table: Array) -> int:
    """`add_pairs` for zeros and ones, eight rows to a word: three sums replace a table."""
    ones = np.uint64(0x0101010101010101)
    for start in range(0, len(truth), 248):  # a byte can hold the sum of 248 bits
        truth_block, predicted_block = truth[start : start + 248], predicted[start : start + 248]
        true_ones = predicted_ones = both = seen = np.uint64(0)
        for i in range(len(truth_block)):
            true_ones += truth_block[i]
            predicted_ones += predicted_block[i]
            both += truth_block[i] & predicted_block[i]
            seen |= truth_block[i] | predicted_block[i]
        if seen & ~ones:
            return 8 * start
        tp, fn, fp = _byte_sum(both), _byte_sum(true_ones - both), _byte_sum(predicted_ones - both)
        table[0] += 8 * len(truth_block) - tp - fn - fp
        table[1] += fp
        table[2] += fn
        table[3] += tp
    return 8 * len(truth)


@inlined
def _byte_sum(word: np.uint64) -> np.int64:
    """The sum of a word's eight bytes."""
    even = np.uint64(0x00FF00FF00FF00FF)
    pairs = (word & even) + ((word >> np.uint64(8)) & even)
    return np.int64((pairs * np.uint64(0x0001000100010001)) >> np.uint64(48))
