"""Sort each class's values apart, then walk down two classes together."""

from functools import partial
from typing import NamedTuple

import numpy as np

from tallymark._engine.arrays import MIX, Array, Floats
from tallymark._engine.jit import expecting, kernel
from tallymark._engine.sums import run_starts
from tallymark._engine.threads import fan_out, over_rows

_FEW = 1 << 9
_WORTH_A_THREAD = 1 << 16

# Tied scores are counted and not sorted if there are many rows, and a sample has enough repeats.
_FEWEST_ROWS = 1 << 16
_SAMPLE_SIZE = 2048
_REPEATS = 64
_BITS = 17  # of a slot's number in the hash table that counts them
_MOST_VALUES = 1 << (_BITS - 2)
_EMPTY_SLOT = -1  # the bits of a NaN, which no score is


class Ranked(NamedTuple):
    """One class's values from low to high, with their weights, or None if each counts 1.

    Attributes:
        values: The scores, from low to high.
        weights: The weight of each. Weights that are integers are numbers of rows.

    >>> positives = curves([0, 1, 1], [0.1, 0.9, 0.4]).positives
    >>> positives.values.tolist(), positives.total
    ([0.4, 0.9], 2)
    """

    values: Array
    weights: Array | None

    def rows(self, chosen: slice) -> "Ranked":
        """Some of the values.

        Args:
            chosen: Their positions.

        Returns:
            Those values, with their weights.

        >>> curves([0, 1, 1], [0.1, 0.9, 0.4]).positives.rows(slice(1)).values.tolist()
        [0.4]
        """
        return Ranked(self.values[chosen], None if self.weights is None else self.weights[chosen])

    def negated(self) -> "Ranked":
        """The negatives of the values, again from low to high."""
        weights = None if self.weights is None else self.weights[::-1].copy()
        return Ranked(-self.values[::-1], weights)

    @property
    def total(self) -> float:
        """The number of rows, or their whole weight."""
        return len(self.values) if self.weights is None else self.weights.sum().item()

    @property
    def weighted(self) -> bool:
        """Whether the weights are those of a user, and not numbers of rows."""
        return self.weights is not None and self.weights.dtype.kind == "f"

    def each_row(self) -> Array:
        """The values, each as often as there are rows of it."""
        if self.weights is None or self.weighted:
            return self.values
        return self.values.repeat(self.weights)


class Steps(NamedTuple):
    """Each distinct value from high to low, and how much of each class lies at or above it."""

    thresholds: Floats
    tp: Floats
    fp: Floats

    def from_origin(self) -> "Steps":
        """With a first step at infinity, which no row reaches."""
        return Steps(*map(np.concatenate, zip(([np.inf], [0.0], [0.0]), self, strict=True)))


def rank_by_class(values: Array, codes: Array, classes: int, weights: Array | None) -> list[Ranked]:
    """The sorted values of each class from 0 up. Rows of other codes or no weight are left out."""

    def rank(code: int) -> Ranked:
        # `_select` writes one place past the last value that it keeps.
        capacity = np.count_nonzero(codes == code) + 1
        chosen = np.empty(capacity, values.dtype)
        chosen_weights = np.empty(0 if weights is None else capacity)
        kept = _select(values, codes, code, weights, chosen, chosen_weights)
        return ranked(chosen[:kept], None if weights is None else chosen_weights[:kept])

    if weights is None and len(values) <= _FEW:
        return [ranked(values[codes == code], None) for code in range(classes)]
    if len(values) <= _WORTH_A_THREAD:
        return list(map(rank, range(classes)))
    with expecting(len(values)):
        return fan_out(rank, range(classes))


def ranked(values: Array, weights: Array | None) -> Ranked:
    """Sort values, in place if that can be done."""
    if weights is None or not len(weights) or weights.min() == weights.max():
        values.sort()  # NumPy's sort is vectorised, and far quicker than any argsort
        return Ranked(values, weights)
    order, values = sorted_order(values)
    return Ranked(values, weights.take(order))


def sorted_order(values: Array) -> tuple[Array, Array]:
    """The order that sorts some floats, none of them NaN, and the floats in that order."""
    if len(values) < 4096:
        order = values.argsort()
        return order, values[order]
    # A float whose lowest bits are its row number still goes through the vectorised sort. Only
    # values that are nearly equal can come out of order, and a merge sort soon mends those.
    mask = (1 << len(values).bit_length()) - 1
    bits = values.astype(np.float64, copy=False).view(np.int64)
    order = bits >> 63
    order &= 0x7FFFFFFFFFFFFFFF
    order ^= bits  # now ordered like the floats
    order &= ~mask
    order |= np.arange(len(values))
    order.sort()
    order &= mask
    nearly_sorted = values.take(order)
    if not _mend(nearly_sorted, order):
        correction = nearly_sorted.argsort(kind="stable")
        return order[correction], nearly_sorted[correction]
    return order, nearly_sorted


def _in_order(values: Array, order: Array) -> bool:
    """The plain form of `_mend`, which gives up unless there is nothing to mend."""
    return not np.count_nonzero(values[1:] < values[:-1])


@kernel(_in_order, nanoseconds=10)
def _mend(values: Array, order: Array) -> bool:
    """Insertion sort, which gives up if the values were not nearly in order after all."""
    moves = 0
    for i in range(1, len(values)):
        value, row, j = values[i], order[i], i
        while j > 0 and values[j - 1] > value:
            values[j], order[j] = values[j - 1], order[j - 1]
            j -= 1
        values[j], order[j] = value, row
        moves += i - j
        if moves > 8 * len(values):
            return False
    return True


def _select_plainly(
    values: Array, codes: Array, code: int, weights: Array | None, out: Array, out_weights: Array
) -> int:
    chosen = codes == code
    if weights is not None:
        chosen &= weights > 0
    rows = chosen.nonzero()[0]
    out[: len(rows)] = values[rows]
    if weights is not None:
        out_weights[: len(rows)] = weights[rows]
    return len(rows)


@kernel(_select_plainly, nanoseconds=4)
def _select(
    values: Array, codes: Array, code: int, weights: Array | None, out: Array, out_weights: Array
) -> int:
    """Copy out one class's values and weights, without rows of no weight. Returns how many."""
    kept = 0
    for i in range(len(values)):
        # Always written and only sometimes kept, since a branch here would be a coin toss.
        out[np.uint64(kept)] = values[i]
        if weights is None:
            kept += codes[i] == code
        else:
            out_weights[np.uint64(kept)] = weights[i]
            kept += (codes[i] == code) & (weights[i] > 0)
    return kept


def steps(positives: Ranked, negatives: Ranked) -> Steps:
    """The true and false positives at every threshold that makes a difference."""
    out = np.empty((3, len(positives.values) + len(negatives.values)))
    count = _run_sweep(positives, negatives, out)[0]
    return Steps(*(out[:, :count] if 2 * count > out.shape[1] else out[:, :count].copy()))


def areas(positives: Ranked, negatives: Ranked) -> tuple[float, float]:
    """ROC AUC and average precision, without storing a curve. NaN where undefined."""
    _, tp, fp, pairs, precisions = _run_sweep(positives, negatives, None)
    if tp == 0:
        return np.nan, np.nan
    every_pair = 2 * tp * fp
    roc_auc = min(pairs / every_pair, 1.0) if every_pair else np.nan
    return roc_auc, min(precisions / tp, 1.0)


_SweepTotals = tuple[int, float, float, float, float]
"""The number of steps, the total of each class, and the sums behind the two areas."""


def _run_sweep(positives: Ranked, negatives: Ranked, out: Array | None) -> _SweepTotals:
    """Walk down both classes together, and write each step to `out` if there is one."""
    kind = positives.values.dtype, positives.weights is None, positives.weighted, out is None
    pays = _sweep.pays(len(positives.values) + len(negatives.values), kind)
    return (_sweep.tuned if pays else _sweep.plain)(*positives, *negatives, out)


def _sweep_plainly(
    positives: Array,
    positive_weights: Array | None,
    negatives: Array,
    negative_weights: Array | None,
    out: Array | None,
) -> _SweepTotals:
    values = np.concatenate((positives, negatives))
    if not len(values):
        return 0, 0.0, 0.0, 0.0, 0.0
    order = values.argsort(kind="stable")  # which merges the two sorted runs
    values = values[order]
    starts = run_starts(values)[::-1]
    positives_above = (order < len(positives))[::-1].cumsum()[len(values) - 1 - starts]
    tp = _top_weights(positive_weights, positives_above)
    fp = _top_weights(negative_weights, len(values) - starts - positives_above)
    if out is not None:
        out[0, : len(tp)] = values[starts] + 0.0  # -0.0 becomes 0.0
        out[1, : len(tp)] = tp
        out[2, : len(tp)] = fp
        return len(tp), 0.0, 0.0, 0.0, 0.0
    last_tp, last_fp = np.zeros((2, len(tp)))
    last_tp[1:], last_fp[1:] = tp[:-1], fp[:-1]
    # Running sums add in the kernel's order, and so round as it does.
    pairs = ((fp - last_fp) * (tp + last_tp)).cumsum()
    precisions = ((tp - last_tp) * (tp / (tp + fp))).cumsum()
    return len(tp), tp.item(-1), fp.item(-1), pairs.item(-1), precisions.item(-1)


def _top_weights(weights: Array | None, rows: Array) -> Floats:
    """The total weight of a class's n highest rows, for each n in `rows`."""
    if weights is None:
        return rows.astype(np.float64)
    sums: Floats = np.concatenate(([0.0], weights[::-1])).cumsum()[rows]
    return sums


@kernel(_sweep_plainly, nanoseconds=30)
def _sweep(
    positives: Array,
    positive_weights: Array | None,
    negatives: Array,
    negative_weights: Array | None,
    out: Array | None,
) -> _SweepTotals:
    i, j, count = len(positives) - 1, len(negatives) - 1, 0
    tp = fp = last_tp = last_fp = pairs = precisions = np.float64(0.0)
    while i >= 0 or j >= 0:
        # Ties are rare or come in runs, so the branches are easy to predict. Which class is next
        # is not, and is settled by arithmetic.
        positive = positives[np.uint64(i)] if i >= 0 else -np.inf
        negative = negatives[np.uint64(j)] if j >= 0 else -np.inf
        value = max(positive, negative)
        take_positive, take_negative = (
            (positive >= negative) & (i >= 0),
            (negative >= positive) & (j >= 0),
        )
        if positive_weights is None:
            tp += take_positive
        elif i >= 0:
            tp += positive_weights[np.uint64(i)] * take_positive
        if negative_weights is None:
            fp += take_negative
        elif j >= 0:
            fp += negative_weights[np.uint64(j)] * take_negative
        i, j = i - take_positive, j - take_negative
        if (i >= 0 and positives[np.uint64(i)] == value) or (
            j >= 0 and negatives[np.uint64(j)] == value
        ):
            continue
        pairs += (fp - last_fp) * (tp + last_tp)
        precisions += (tp - last_tp) * (tp / (tp + fp))
        last_tp, last_fp = tp, fp
        if out is not None:
            out[0, count], out[1, count], out[2, count] = value + 0.0, tp, fp
        count += 1
    return count, tp, fp, pairs, precisions


def rank_binary(scores: Array, positive: Array, weights: Array | None) -> list[Ranked]:
    """`rank_by_class` for codes 0 and 1. Tied scores may come back once, with their total."""
    if len(scores) >= _FEWEST_ROWS:
        sample = np.sort(scores[:: len(scores) // _SAMPLE_SIZE | 1])
        if np.count_nonzero(sample[1:] == sample[:-1]) >= _REPEATS:
            count = partial(_count_ties, scores, positive, weights)
            tables = over_rows(count, len(scores), 1 << 18)
            counted = [table for table in tables if table is not None]
            if len(counted) == len(tables):
                bits, totals = map(np.concatenate, zip(*counted, strict=True))
                values = bits.astype(f"i{scores.itemsize}").view(scores.dtype)
                return [_ranked_totals(values, side) for side in totals.T]
    return rank_by_class(scores, positive, 2, weights)


def _count_ties(
    scores: Array, positive: Array, weights: Array | None, rows: slice
) -> tuple[Array, Array] | None:
    """The bits of each distinct score, and its total in each class. None if there are too many."""
    bits = np.full(1 << _BITS, _EMPTY_SLOT)
    totals = np.zeros((1 << _BITS, 2), np.int64 if weights is None else np.float64)
    part_weights = None if weights is None else weights[rows]
    score_bits = scores[rows].view(f"i{scores.itemsize}")
    if not _add_ties(score_bits, positive[rows], part_weights, bits, totals):
        return None
    used = np.flatnonzero(bits != _EMPTY_SLOT)
    return bits[used], totals[used]


def _ranked_totals(values: Array, totals: Array) -> Ranked:
    """One class's distinct scores from low to high, with their totals as weights."""
    rows = np.flatnonzero(totals)
    rows = rows[values[rows].argsort(kind="stable")]
    return Ranked(values[rows], totals[rows])


def _add_ties_plainly(
    scores: Array, positive: Array, weights: Array | None, bits: Array, totals: Array
) -> bool:
    values = np.sort(scores)
    values = values[run_starts(values)]
    if len(values) > _MOST_VALUES:
        return False
    cells = 2 * values.searchsorted(scores) + positive
    bits[: len(values)] = values
    totals[: len(values)] = np.bincount(cells, weights, 2 * len(values)).reshape(-1, 2)
    return True


@kernel(_add_ties_plainly, nanoseconds=35)
def _add_ties(
    scores: Array, positive: Array, weights: Array | None, bits: Array, totals: Array
) -> bool:
    """Add rows to an empty hash table, unless they have too many values after all."""
    values = 0
    for i in range(len(scores)):
        score = np.int64(scores[i])
        slot = (score ^ score >> 29) * MIX >> (64 - _BITS) & (len(bits) - 1)
        while bits[np.uint64(slot)] != score:
            if bits[slot] == _EMPTY_SLOT:
                bits[slot], values = score, values + 1
                if values > _MOST_VALUES:
                    return False
            else:
                slot = (slot + 1) & (len(bits) - 1)
        totals[np.uint64(slot), np.uint64(positive[i])] += 1 if weights is None else weights[i]
    return True
