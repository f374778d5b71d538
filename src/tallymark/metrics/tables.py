"""Kernels on the way from counted rows to a list of cells."""

import numpy as np

from tallymark._jit import kernel
from tallymark.metrics.arrays import Array
from tallymark.metrics.counting import Window


@kernel
def list_cells(
    table: Array, filled: Array, row_codes: Array, column_codes: Array, out: Array, counts: Array
) -> None:
    """Write the row code, column code and count of each filled cell, with one place to spare."""
    cell = 0
    for row in range(table.shape[0]):
        for column in range(table.shape[1]):
            # Always written and only sometimes kept, since a branch here would be a coin toss.
            out[0, cell], out[1, cell] = row_codes[row], column_codes[column]
            counts[cell] = table[row, column]
            cell += filled[row, column]


@kernel
def split_off_diagonal(
    truth: Array,
    predicted: Array,
    weights: Array | None,
    window: Window,
    diagonal: Array,
    keys: Array,
    kept_weights: Array,
) -> int:
    """Count the rows that agree in `diagonal`, and list the cell numbers of the rest in `keys`.

    A useful classifier is mostly right, so this leaves few rows to sort. Returns how many.
    """
    top, _, left, width = window
    kept = 0
    for i in range(len(truth)):
        row, column = np.int64(truth[i]) - top, np.int64(predicted[i]) - left
        agrees = np.int64(truth[i]) == np.int64(predicted[i])
        keys[kept] = row * width + column
        if weights is None:
            diagonal[np.uint64(row)] += agrees
        else:
            kept_weights[kept] = weights[i]
            diagonal[np.uint64(row)] += weights[i] + 0.0 if agrees else -0.0
        kept += not agrees
    return kept


@kernel
def append_digit(numbers: Array, digits: Array, low: int, base: int) -> None:
    """Fold one more column into mixed-radix numbers."""
    for i in range(len(numbers)):
        numbers[i] = numbers[i] * base + (np.int64(digits[i]) - low)
