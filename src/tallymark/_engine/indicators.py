"""Rows of several labels, dense or sparse, summed by label and by row.

An outcome is 0 for a true positive, 1 for a false positive and 2 for a false negative.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark._engine.jit import kernel
from tallymark._engine.rows import blocks, blocks_of, row_sums
from tallymark._engine.sums import distinct, run_starts
from tallymark._engine.threads import over_rows

R = TypeVar("R")
_COUNT_BITS = 21
MOST_DENSE_LABELS = (1 << _COUNT_BITS) - 1
"""Three counts share a word, which limits both the labels and the rows of a dense block."""
_HASH_BITS = 48


class NotIndicatorsError(Exception):
    """A dense matrix holds a value that is neither 0 nor 1."""


class Scan(NamedTuple):
    """The TP, FP and FN of each label and of each row, and a hash of each row's content."""

    by_label: Array
    by_row: Array
    hashes: Array


class Marks(NamedTuple):
    """Every label that is true or predicted in a row, with its outcome, in the order of rows."""

    row: Array
    label: Array
    outcome: Array
    shape: tuple[int, int]

    @classmethod
    def of(cls, truth: Array, predicted: Array, shape: tuple[int, int]) -> "Marks":
        """Build from the flat positions of each matrix's ones, which must have no repeats."""
        # The lowest bit says which side a position came from. One that comes twice is a TP.
        tagged = np.concatenate((truth * 2, predicted * 2 + 1))
        tagged.sort(kind="stable")  # which merges two sorted runs in one pass
        starts = run_starts(tagged >> 1)
        outcome = np.where(np.diff(starts, append=len(tagged)) == 2, 0, 2 - (tagged[starts] & 1))
        row, label = np.divmod(tagged[starts] >> 1, max(shape[1], 1))
        return cls(row, label, outcome, shape)

    @classmethod
    def stacked(cls, parts: Sequence["Marks"]) -> "Marks":
        """The rows of several parts with the same labels, one part after another."""
        first_rows = np.cumsum([0, *(part.shape[0] for part in parts)]).tolist()
        moved = [
            (part.row + first, part.label, part.outcome)
            for part, first in zip(parts, first_rows[:-1], strict=True)
        ]
        row, label, outcome = map(np.concatenate, zip(*moved, strict=True))
        return cls(row, label, outcome, (first_rows[-1], parts[0].shape[1]))

    def take(self, rows: Array) -> "Marks":
        """Some of the rows, in any order."""
        starts = self.row.searchsorted(rows)
        sizes = self.row.searchsorted(rows, "right") - starts
        row = np.arange(len(rows)).repeat(sizes)
        places = np.arange(len(row)) + (starts - sizes.cumsum() + sizes)[row]
        return Marks(row, self.label[places], self.outcome[places], (len(rows), self.shape[1]))

    def by_label(self, weights: Array | None) -> Floats:
        """The weighted TP, FP and FN of each label."""
        size = self.shape[1]
        mark_weights = None if weights is None else weights[self.row]
        sums = np.bincount(self.outcome * size + self.label, mark_weights, 3 * size)
        return sums.reshape(3, size).astype(np.float64)

    def by_row(self) -> Array:
        """The TP, FP and FN of each row."""
        size = self.shape[0]
        return np.bincount(self.outcome * size + self.row, minlength=3 * size).reshape(3, size)

    def scan(self, salts: Array) -> Scan:
        """Count by label and by row, and hash each row.

        `salts` has one random word for each label when it is true, and another when it is
        predicted.
        """
        hashes = np.zeros(self.shape[0], np.int64)
        words = np.stack((salts[0] + salts[1], salts[1], salts[0]))
        np.add.at(hashes, self.row, words[self.outcome, self.label])
        return Scan(self.by_label(None), self.by_row(), hashes)

    def summed_by_row(self, table: Floats) -> Floats:
        """Each row's sum of `table[outcome, label]`, where a true negative is the outcome 3."""
        excess = (table[:3] - table[3])[self.outcome, self.label]
        sums: Floats = np.bincount(self.row, excess, self.shape[0]) + table[3].sum()
        return sums

    def in_parts(self, work: Callable[["Indicators", slice], R]) -> list[R]:
        """Split the rows into runs, and return the result of `work` for each run."""
        return [work(self, slice(0, self.shape[0]))]


class Dense(NamedTuple):
    """Two matrices of 0 and 1, with the methods of `Marks`. Counting them checks their values."""

    truth: Array
    predicted: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.truth.shape[0], self.truth.shape[1]

    def take(self, rows: Array | slice) -> Marks:
        truth, predicted = self.truth[rows], self.predicted[rows]
        # A state is 1 if only true, 2 if only predicted and 3 if both.
        states = (truth != 0).view(np.int8) + 2 * (predicted != 0).view(np.int8)
        places = np.flatnonzero(states != 0)
        outcome = 3 - states.ravel()[places].astype(np.intp)
        return Marks(*np.divmod(places, self.shape[1]), outcome, (len(truth), self.shape[1]))

    def by_label(self, weights: Array | None) -> Floats:
        def add(rows: slice) -> Floats:
            sums = np.zeros((3, self.shape[1]))
            part_weights = None if weights is None else weights[rows]
            if not add_by_label(self.truth[rows], self.predicted[rows], part_weights, sums):
                raise NotIndicatorsError
            return sums

        first, *others = over_rows(add, len(self.truth), self._rows_per_thread)
        return sum(others, first)

    def by_row(self) -> Array:
        salts = np.zeros((2, self.shape[1]), np.int64)
        return np.hstack(self.in_parts(lambda part, _: part.scan(salts).by_row))

    def scan(self, salts: Array) -> Scan:
        """Like `Marks.scan`. Call it on a part from `in_parts`, whose counts fit in a word."""
        by_row = np.empty((3, len(self.truth)), np.int32)
        hashes = np.empty(len(self.truth), np.int64)
        packed = np.zeros(self.shape[1], np.int64)
        if not scan_rows(self.truth, self.predicted, salts, packed, by_row, hashes):
            raise NotIndicatorsError
        tp, support, predictions = (
            packed >> (i * _COUNT_BITS) & MOST_DENSE_LABELS for i in range(3)
        )
        return Scan(np.array([tp, predictions - tp, support - tp], np.float64), by_row, hashes)

    def summed_by_row(self, table: Floats) -> Floats:
        sums = [self.take(rows).summed_by_row(table) for rows in blocks_of(self.truth)]
        return np.concatenate(sums)

    def in_parts(self, work: Callable[["Indicators", slice], R]) -> list[R]:
        def share(part: slice) -> list[R]:
            runs = [*blocks(part, MOST_DENSE_LABELS)] or [part]
            return [work(Dense(self.truth[rows], self.predicted[rows]), rows) for rows in runs]

        return [
            result
            for results in over_rows(share, len(self.truth), self._rows_per_thread)
            for result in results
        ]

    @property
    def _rows_per_thread(self) -> int:
        """The fewest rows that are worth a thread."""
        return max(1, (1 << 18) // self.shape[1])


Indicators: TypeAlias = Marks | Dense


def paired(truth: Array, predicted: Array, shape: tuple[int, int]) -> Indicators:
    """Pair two sides, each a dense matrix or the sorted flat positions of a matrix's ones."""
    if truth.ndim == predicted.ndim == 2 and 0 < shape[1] <= MOST_DENSE_LABELS:
        return Dense(truth, predicted)
    return Marks.of(positions(truth), positions(predicted), shape)


def positions(side: Array) -> Array:
    """The flat positions of a side's ones."""
    if side.ndim == 1:
        return side
    ones = np.flatnonzero(side == 1)
    if len(ones) != np.count_nonzero(side):
        raise NotIndicatorsError
    return ones


def distinct_columns(counts: Array) -> tuple[Array, Array]:
    """The distinct columns of three rows of counts, and the position there of each column."""
    spans = (counts.max(axis=1, initial=0) + 1).tolist()
    keys = (counts[0].astype(np.int64) * spans[1] + counts[1]) * spans[2] + counts[2]
    distinct_keys, places = distinct(keys, prod(spans))
    return np.array(np.unravel_index(distinct_keys, spans)), places


def lowest_hashes(hashes: Array, strata: Array, most: int) -> tuple[Array, Array, Array]:
    """Sample each stratum's distinct rows: the `most` whose hashes are lowest.

    A row that is in the sample of all rows is in that of any batch that holds it. So samples merge,
    with exact counts, into the same sample however the rows were batched.

    Returns:
        An example of each sampled row; every row that equals an example; and for each of those
        rows, the position of its example.
    """
    sizes = np.bincount(strata)
    hash_range = 1 << _HASH_BITS
    short_hashes = (hashes.view(np.uint64) >> np.uint64(64 - _HASH_BITS)).view(np.int64)
    shares = 1.5 * most / np.maximum(sizes, 1)
    while True:  # hashes are uniform, so only those below a guessed limit need sorting
        limits = (shares.clip(max=1) * hash_range).astype(np.int64)
        rows = np.flatnonzero(short_hashes < limits[strata])
        keys = strata[rows].astype(np.int64) << _HASH_BITS | short_hashes[rows]
        ordered = np.sort(keys)
        distinct_keys = ordered[run_starts(ordered)]
        stratum_starts = distinct_keys.searchsorted(np.arange(len(sizes) + 1) << _HASH_BITS)
        lacking = (np.diff(stratum_starts) < most) & (shares < 1)
        if not lacking.any():
            break
        shares[lacking] *= 32
    kept = np.arange(len(distinct_keys)) - stratum_starts[distinct_keys >> _HASH_BITS] < most
    places = distinct_keys.searchsorted(keys)
    rows, places = rows[kept[places]], (kept.cumsum() - 1)[places[kept[places]]]
    examples = np.empty(np.count_nonzero(kept), np.intp)
    examples[places] = rows
    return examples, rows, places


def _as_booleans(truth: Array, predicted: Array) -> tuple[Array, Array] | None:
    """Both matrices as booleans, or None if a value is neither 0 nor 1."""
    is_true, is_predicted = truth == 1, predicted == 1
    valid = (is_true | (truth == 0)).all() and (is_predicted | (predicted == 0)).all()
    return (is_true, is_predicted) if valid else None


def _by_label_plainly(truth: Array, predicted: Array, weights: Array | None, sums: Array) -> bool:
    for rows in blocks_of(truth):
        block = _as_booleans(truth[rows], predicted[rows])
        if block is None:
            return False
        is_true, is_predicted = block
        outcomes = is_true & is_predicted, is_predicted > is_true, is_true > is_predicted
        for total, marked in zip(sums, outcomes, strict=True):
            if weights is None:
                total += row_sums(marked.T)
            else:
                total += np.einsum("i,ij->j", weights[rows], marked, dtype=np.float64)
    return True


@kernel(_by_label_plainly, nanoseconds=4)
def add_by_label(truth: Array, predicted: Array, weights: Array | None, sums: Array) -> bool:
    """Add up each column's TP, FP and FN. False if a value is neither 0 nor 1."""
    tp, fp, fn = sums[0], sums[1], sums[2]
    valid = True
    for row in range(len(truth)):
        weight = 1.0 if weights is None else np.float64(weights[row])
        for label in range(truth.shape[1]):
            is_true, is_predicted = truth[row, label] == 1, predicted[row, label] == 1
            valid &= (is_true | (truth[row, label] == 0)) & (
                is_predicted | (predicted[row, label] == 0)
            )
            tp[label] += weight if is_true & is_predicted else 0.0
            fp[label] += weight if is_predicted > is_true else 0.0
            fn[label] += weight if is_true > is_predicted else 0.0
    return valid


def _scan_plainly(
    truth: Array, predicted: Array, salts: Array, packed: Array, by_row: Array, hashes: Array
) -> bool:
    for rows in blocks_of(truth):
        block = _as_booleans(truth[rows], predicted[rows])
        if block is None:
            return False
        is_true, is_predicted = block
        marks = is_true & is_predicted, is_true, is_predicted
        tp, support, predictions = map(row_sums, marks)
        by_row[:, rows] = tp, predictions - tp, support - tp
        for i, marked in enumerate(marks):
            packed += row_sums(marked.T).astype(np.int64) << (i * _COUNT_BITS)
        hashes[rows] = np.einsum("ij,j->i", is_true, salts[0])
        hashes[rows] += np.einsum("ij,j->i", is_predicted, salts[1])
    return True


@kernel(_scan_plainly, nanoseconds=6)
def scan_rows(
    truth: Array, predicted: Array, salts: Array, packed: Array, by_row: Array, hashes: Array
) -> bool:
    """Count by label and by row, and hash each row. False if a value is neither 0 nor 1.

    A word holds three counts (both, true, predicted), so one addition does for all three.
    """
    truth_salts, predicted_salts, invalid = salts[0], salts[1], np.int64(0)
    for row in range(len(truth)):
        total = row_hash = np.int64(0)
        for label in range(truth.shape[1]):
            is_true, is_predicted = (
                np.int64(truth[row, label] != 0),
                np.int64(predicted[row, label] != 0),
            )
            invalid |= is_true & np.int64(truth[row, label] != 1)
            invalid |= is_predicted & np.int64(predicted[row, label] != 1)
            word = (
                (is_true & is_predicted) | is_true << _COUNT_BITS | is_predicted << 2 * _COUNT_BITS
            )
            packed[label] += word
            total += word
            row_hash += (truth_salts[label] & -is_true) + (predicted_salts[label] & -is_predicted)
        tp, support = total & MOST_DENSE_LABELS, total >> _COUNT_BITS & MOST_DENSE_LABELS
        by_row[0, row], by_row[1, row] = tp, (total >> 2 * _COUNT_BITS) - tp
        by_row[2, row], hashes[row] = support - tp, row_hash
    return not invalid
