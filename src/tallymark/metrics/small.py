"""Small jobs in one compiled call each, since a dozen NumPy calls would cost more than the work."""

import numpy as np

from tallymark._jit import inlined, kernel
from tallymark.metrics.arrays import Array
from tallymark.metrics.counting import LANES, add_pairs, value_range
from tallymark.metrics.tables import list_cells

MOST_ROWS = 1 << 15
_FEW_CLASSES = 200
_MOST_SPAN = 1 << 16


@kernel
def count_few(truth: Array, predicted: Array) -> tuple[Array, Array, Array, Array]:
    """A small job in one call: the values that occur, and each cell's row, column and count.

    No values come back if they lie too far apart for a small table.
    """
    (low, high), (other_low, other_high) = value_range(truth), value_range(predicted)
    low, high = min(low, other_low), max(high, other_high)
    span = high - low + 1 if 0 <= high - low < _FEW_CLASSES else 0
    span *= span * span <= 256 + len(truth)
    lanes = np.zeros((LANES if len(truth) > 16 * span * span else 1, span * span), np.int32)
    add_pairs(truth, predicted, None, (low, span, low, span), lanes)
    for lane in range(1, len(lanes)):
        for cell in range(span * span):
            lanes[0, cell] += lanes[lane, cell]
    table, filled = lanes[0].reshape(span, span), np.empty((span, span), np.bool_)
    values, codes = np.empty(span, np.int64), np.empty(span, np.int32)
    classes = cells = 0
    for i in range(span):
        seen = False
        for j in range(span):
            filled[i, j] = table[i, j] > 0
            cells += filled[i, j]
            seen |= table[i, j] + table[j, i] > 0
        values[classes], codes[i] = low + i, classes
        classes += seen
    out, counts = np.empty((2, cells + 1), np.int32), np.empty(cells + 1, np.int64)
    list_cells(table, filled, codes, codes, out, counts)
    return values[:classes], out[0, :cells], out[1, :cells], counts[:cells]


@kernel
def count_scattered(truth: Array, predicted: Array) -> tuple[Array, Array, Array, Array]:
    """`count_few` for more cells than rows: the errors go through a counting sort, not a table."""
    (low, high), (other_low, other_high) = value_range(truth), value_range(predicted)
    low, high = min(low, other_low), max(high, other_high)
    span = high - low + 1 if 0 <= high - low < _MOST_SPAN else 0
    rows = len(truth) if span else 0
    codes, values = np.zeros(span, np.int32), np.empty(min(span, 2 * rows) + 1, np.int64)
    for i in range(rows):
        codes[np.uint64(np.int64(truth[i]) - low)] = codes[
            np.uint64(np.int64(predicted[i]) - low)
        ] = 1
    classes = 0
    for offset in range(span):
        if codes[offset]:
            codes[offset], values[classes] = classes, low + offset
            classes += 1
    # An entry is a cell's row, column and count, in 17, 17 and 20 bits. Hits need only one a class.
    entries, hits, size = np.empty(rows + 1, np.int64), np.zeros(classes, np.int64), 0
    for i in range(rows):
        row, column = (
            np.int64(codes[np.uint64(np.int64(truth[i]) - low)]),
            np.int64(codes[np.uint64(np.int64(predicted[i]) - low)]),
        )
        entries[size] = row << 37 | column << 20 | 1
        hits[np.uint64(row)] += row == column
        size += 1 if row != column else 0
    for code in range(classes):
        entries[size] = code << 37 | code << 20 | hits[code]
        size += hits[code] > 0
    entries = _sorted_by(_sorted_by(entries[:size], 20, classes), 37, classes)
    out, counts, cell, last = np.empty((2, size), np.int32), np.zeros(size, np.int64), -1, -1
    for entry in entries:
        cell += 1 if entry >> 20 != last else 0
        last = int(entry >> 20)
        out[0, cell], out[1, cell] = entry >> 37, last & 0x1FFFF
        counts[cell] += entry & 0xFFFFF
    return values[:classes], out[0, : cell + 1], out[1, : cell + 1], counts[: cell + 1]


@inlined
def _sorted_by(entries: Array, shift: int, classes: int) -> Array:
    starts, ordered = np.zeros(classes + 1, np.uint32), np.empty(len(entries), np.int64)
    for entry in entries:
        starts[(entry >> shift & 0x1FFFF) + 1] += 1
    for code in range(classes):
        starts[code + 1] += starts[code]
    for entry in entries:
        ordered[starts[entry >> shift & 0x1FFFF]] = entry
        starts[entry >> shift & 0x1FFFF] += 1
    return ordered
