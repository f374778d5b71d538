"""Scores in pools of neighbours, so that any number of them fit in bounded memory.

A pool holds the scores whose keys agree in all but their last few bits, and as few bits are given
up as make the pools fit. More scores can only need more bits, and wider pools are unions of
narrower ones. So the pools depend on the set of scores alone, however it was put together.
"""

from collections.abc import Iterator
from itertools import pairwise, starmap
from typing import NamedTuple, TypeAlias

import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark._engine.jit import kernel
from tallymark._engine.ranking import Ranked
from tallymark._engine.sums import run_starts

# The bits of 0.5 and of 1.0, less the lowest, as `_keys` uses them.
_HALF, _ONE = (np.array([0.5, 1.0]).view(np.int64) >> 1).tolist()
_AT_ONCE = 1 << 16
_LEAST, _GREATEST = -(1 << 63), (1 << 63) - 1


class Pools(NamedTuple):
    """One column's scores, in pools from low to high.

    Attributes:
        table: Four rows, with a column for each pool: its lowest score, its highest, and how much
            of it is positive and negative.
        level: 0 while each distinct score is its own pool. Else keys lose `level - 1` bits.
    """

    table: Floats
    level: int = 0

    def including(self, positives: Ranked, negatives: Ranked, most: int) -> "Pools":
        """Add sorted scores, at the first level that leaves `most` pools or fewer."""
        rows = self.table.shape[1] + len(positives.values) + len(negatives.values)
        out = np.empty((4, min(rows, most)))
        count = 0
        low_ends: list[Floats] = []  # once the pools are too many, only their low ends
        for piece in self._pieces(positives, negatives, _merge.pays(rows)):
            start, count = count, count + piece.shape[1]
            if count <= most:
                out[:, start:count] = piece
            else:
                if not low_ends:
                    low_ends.append(out[0, :start].copy())
                low_ends.append(piece[0].copy())
        if not low_ends:
            # A copy frees the rest of a buffer that is mostly empty.
            return Pools(out[:, :count] if 2 * count > most else out[:, :count].copy(), self.level)
        del out
        wider = Pools(self.table, _level_for(low_ends, most))
        return wider.including(positives, negatives, most)

    def _pieces(self, positives: Ranked, negatives: Ranked, tuned: bool) -> Iterator[Floats]:
        """Merge the scores into the pools, one range at a time to save memory."""
        columns = self.table[0], positives.values, negatives.values
        with np.errstate(over="ignore"):  # float32 cuts are searched for without widening a column
            cuts = np.sort(np.concatenate([column[_AT_ONCE::_AT_ONCE] for column in columns]))
            cuts = cuts.astype(positives.values.dtype)
        ends = ([0, *column.searchsorted(cuts).tolist(), len(column)] for column in columns)
        slices = (starmap(slice, pairwise(bounds)) for bounds in ends)
        merge = _merge.tuned if tuned else _merge.plain
        last = np.zeros((4, 0))  # held back, since a pool may go on past a cut
        for pools, positive_rows, negative_rows in zip(*slices, strict=True):
            table = np.ascontiguousarray(np.concatenate((last, self.table[:, pools]), axis=1))
            positive = _keyed(positives.rows(positive_rows), self.level)
            negative = _keyed(negatives.rows(negative_rows), self.level)
            out = np.empty((4, table.shape[1] + len(positive[0]) + len(negative[0])))
            count = merge(_keys(table[0], self.level), table, positive, negative, out)
            out = out[:, :count]
            last = out[:, -1:]
            yield out[:, :-1]
        yield last

    def plus(self, other: "Pools", most: int) -> "Pools":
        """The pools of both sets of scores."""
        low, high, positive, negative = other.table
        # Both ends of a pool go to one pool again, so it does not matter which carries what.
        widened = Pools(self.table, max(self.level, other.level))
        return widened.including(Ranked(low, positive), Ranked(high, negative), most)

    def is_valid(self) -> bool:
        """Whether some set of scores could give these pools. Stored pools are checked with it."""
        low, high, positive, negative = self.table
        total = positive + negative
        valid_amounts = (positive >= 0) & (negative >= 0) & (total > 0) & (total < np.inf)
        if not (valid_amounts.all() and (low <= high).all() and (high[:-1] < low[1:]).all()):
            return False
        first, last = _keys(low, self.level), _keys(high, self.level)
        return bool((first == last).all() and (first[:-1] < first[1:]).all())


def _keys(scores: Floats, level: int) -> Array:
    """The pool of each of some sorted scores, as integers in the same order.

    Floats are dense near 0, but a confident model crowds its probabilities near 1 as well. So from
    a half to 1, it is the distance from 1 that is keyed. That takes the room of one bit.
    """
    zero, half, one = scores.searchsorted([0, 0.5, 1])
    keys = scores.view(np.int64).copy()
    np.subtract(_LEAST, keys[:zero], out=keys[:zero])
    if level:
        near_one = keys[half:one]
        np.subtract(1, scores[half:one], out=near_one.view(np.float64))
        keys >>= 1
        np.subtract(2 * _HALF, near_one, out=near_one)
        keys[one:] += 2 * _HALF - _ONE
        keys >>= level - 1
    return keys


def _level_for(pieces: list[Floats], most: int) -> int:
    """The first level at which more than `most` sorted scores make `most` pools or fewer.

    It empties the list, to make room.
    """
    keys = np.concatenate([_keys(pieces.pop(0), 1) for _ in range(len(pieces))]).view(np.uint64)
    # Neighbours join once the highest bit in which they differ is lost.
    differences = keys[1:] ^ keys[:-1]
    differences.partition(-most)
    return int(differences[-most]).bit_length() + 1


_Keyed: TypeAlias = tuple[Array, Floats, Floats]
"""The keys, scores and weights of one side. There are no weights if each counts 1."""


def _keyed(side: Ranked, level: int) -> _Keyed:
    scores = np.add(side.values, 0.0, dtype=np.float64)  # which makes -0.0 the same score as 0.0
    weights = np.zeros(0) if side.weights is None else side.weights.astype(np.float64)
    return _keys(scores, level), scores, weights


def _merge_plainly(
    keys: Array, table: Floats, positives: _Keyed, negatives: _Keyed, out: Floats
) -> int:
    # A part has keys, low ends, high ends, and the amounts to add to some rows of `out`.
    parts = [(keys, table[0], table[1], {2: table[2], 3: table[3]})]
    for row, (side_keys, scores, weights) in enumerate((positives, negatives), 2):
        parts.append((side_keys, scores, scores, {row: weights}))
    parts = [part for part in parts if len(part[0])]
    if not parts:
        return 0
    pools = np.concatenate([part[0] for part in parts])
    pools.sort(kind="stable")  # which merges the sorted runs
    pools = pools[run_starts(pools)]
    out[0, : len(pools)] = np.inf
    out[1, : len(pools)] = -np.inf
    out[2:, : len(pools)] = 0
    for part_keys, low, high, amounts in parts:
        starts = run_starts(part_keys)
        places = pools.searchsorted(part_keys[starts])
        ends = np.append(starts[1:], len(part_keys))
        out[0][places] = np.minimum(out[0][places], low[starts])
        out[1][places] = np.maximum(out[1][places], high[ends - 1])
        for row, weights in amounts.items():
            out[row][places] += np.add.reduceat(weights, starts) if len(weights) else ends - starts
    return len(pools)


@kernel(_merge_plainly, nanoseconds=50)
def _merge(keys: Array, table: Floats, positives: _Keyed, negatives: _Keyed, out: Floats) -> int:
    """Write a pool for each key of some pools and scores, and return how many there are."""
    (p_keys, p_scores, p_weights), (n_keys, n_scores, n_weights) = positives, negatives
    i = p = n = count = np.uint64(0)
    one, pools = np.uint64(1), np.uint64(len(keys))
    p_end, n_end = np.uint64(len(p_keys)), np.uint64(len(n_keys))
    while i < pools or p < p_end or n < n_end:
        key = min(
            keys[i] if i < pools else _GREATEST,
            p_keys[p] if p < p_end else _GREATEST,
            n_keys[n] if n < n_end else _GREATEST,
        )
        low, high, positive, negative = np.inf, -np.inf, 0.0, 0.0
        while i < pools and keys[i] == key:
            low, high = min(low, table[0, i]), table[1, i]
            positive, negative = positive + table[2, i], negative + table[3, i]
            i += one
        while p < p_end and p_keys[p] == key:
            low, high = min(low, p_scores[p]), max(high, p_scores[p])
            positive += p_weights[p] if len(p_weights) else 1.0
            p += one
        while n < n_end and n_keys[n] == key:
            low, high = min(low, n_scores[n]), max(high, n_scores[n])
            negative += n_weights[n] if len(n_weights) else 1.0
            n += one
        out[0, count], out[1, count], out[2, count], out[3, count] = low, high, positive, negative
        count += one
    return int(count)
