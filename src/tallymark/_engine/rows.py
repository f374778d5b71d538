"""Single passes over rows of codes and scores."""

from collections.abc import Iterator

import numpy as np

from tallymark._engine.arrays import Array
from tallymark._engine.jit import kernel
from tallymark._engine.threads import over_rows

_IN_CACHE = 1 << 16


def blocks(rows: slice, size: int = _IN_CACHE) -> Iterator[slice]:
    """The rows a few at a time, so that NumPy's temporary arrays stay in the cache."""
    return (
        slice(start, min(start + size, rows.stop)) for start in range(rows.start, rows.stop, size)
    )


def value_range(values: Array) -> tuple[int, int]:
    """The least and the greatest of some integers."""
    # argmin and argmax have less overhead than min and max, but they copy a strided view.
    if len(values) <= _IN_CACHE:
        return int(values[values.argmin()]), int(values[values.argmax()])
    return int(values.min()), int(values.max())


def look_up(table: Array, keys: Array, low: int) -> Array:
    """For each key, its entry in a table that starts at the key `low` and holds them all."""
    out = np.empty(len(keys), table.dtype)

    def fill(part: slice) -> None:
        for rows in blocks(part):
            table.take(np.subtract(keys[rows], low, dtype=np.intp), out=out[rows], mode="clip")

    over_rows(fill, len(keys))
    return out


def as_integers(floats: Array, dtype: type[np.integer]) -> Array | slice:
    """Convert floats to an integer dtype. If one would change, return its block of rows."""
    integers = np.empty(len(floats), dtype)

    def convert(part: slice) -> slice | None:
        with np.errstate(invalid="ignore"):
            for rows in blocks(part):
                integers[rows] = floats[rows]
                if np.count_nonzero(integers[rows] != floats[rows]):
                    return rows
        return None

    return next(filter(None, over_rows(convert, len(floats))), integers)


def _given_plainly(scores: Array, happened: Array, given: Array) -> None:
    np.subtract(happened == 0, scores.clip(0, 1), out=given, dtype=np.float64)
    np.abs(given, out=given)


@kernel(_given_plainly, nanoseconds=2)
def given_probabilities(scores: Array, happened: Array, given: Array) -> None:
    """Write the probability that was given to what happened."""
    for i in range(len(given)):
        score = min(max(np.float64(scores[i]), 0.0), 1.0)
        given[i] = score if happened[i] else 1 - score


def _standings_plainly(
    scores: Array, codes: Array, above: Array, tied: Array, tied_later: Array
) -> None:
    columns = np.arange(scores.shape[1])
    for rows in blocks_of(scores):
        true_score = np.take_along_axis(scores[rows], codes[rows, None], axis=1)
        equal = scores[rows] == true_score
        above[rows] = row_sums(scores[rows] > true_score)
        tied[rows] = row_sums(equal)
        tied_later[rows] = row_sums(equal & (columns > codes[rows, None]))


def blocks_of(matrix: Array) -> Iterator[slice]:
    """A matrix's rows, in blocks that stay in the cache."""
    return blocks(slice(0, len(matrix)), _IN_CACHE // matrix.shape[1] + 1)


def row_sums(marks: Array) -> Array:
    """How many entries of each row are true."""
    sums: Array = np.einsum("ij->i", marks, dtype=np.int32)  # `sum` is slow along short rows
    return sums


@kernel(_standings_plainly, nanoseconds=5)
def row_standings(
    scores: Array, codes: Array, above: Array, tied: Array, tied_later: Array
) -> None:
    """Compare each row's scores with the score of its true class.

    It writes how many are higher, how many are equal, and how many of the equal ones come later.
    """
    for row in range(len(codes)):
        true_score, higher, equal, later = scores[row, codes[row]], 0, 0, 0
        for column in range(scores.shape[1]):
            higher += scores[row, column] > true_score
            equal += scores[row, column] == true_score
            later += (scores[row, column] == true_score) & (column > codes[row])
        above[row], tied[row], tied_later[row] = higher, equal, later
