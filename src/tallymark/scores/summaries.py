"""All that is kept of scores without their rows: pools of neighbours, and sums for calibration.

A pool holds the scores whose keys agree in all but their last few bits, and as few bits are given
up as make the pools fit. More scores can only need more bits, and wider pools are unions of
narrower ones. So the pools depend on the set of scores alone, however it was put together.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, starmap
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from tallymark._engine import fan_out
from tallymark._engine.arrays import Array, Floats
from tallymark._engine.jit import kernel
from tallymark._engine.ranking import Ranked
from tallymark._engine.rows import blocks
from tallymark._engine.sums import run_starts
from tallymark.errors import InputError
from tallymark.scores import calibration
from tallymark.scores.by_class import CurvesByClass
from tallymark.scores.curves import Curves
from tallymark.scores.multiclass import standings
from tallymark.scores.reading import Precision

BINS = 300
"""Calibration is summed in this many bins, which make up 10, 15, 20, 25, 50 or 100 wider ones."""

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
        """With these sorted scores too, at the first level that leaves `most` pools or fewer."""
        rows = self.table.shape[1] + len(positives.values) + len(negatives.values)
        out, count = np.empty((4, min(rows, most))), 0
        beyond: list[Floats] = []  # once the pools are too many, only their low ends
        for piece in self._pieces(positives, negatives, _merge.pays(rows)):
            start, count = count, count + piece.shape[1]
            if count <= most:
                out[:, start:count] = piece
            else:
                beyond += [piece[0].copy()] if beyond else [out[0, :start].copy(), piece[0].copy()]
        if not beyond:
            return Pools(out[:, :count] if 2 * count > most else out[:, :count].copy(), self.level)
        del out
        return Pools(self.table, _level_for(beyond, most)).including(positives, negatives, most)

    def _pieces(self, positives: Ranked, negatives: Ranked, tuned: bool) -> Iterator[Floats]:
        """The joint pools at this level, a range of scores at a time, which takes little memory."""
        columns = self.table[0], positives.values, negatives.values
        with np.errstate(over="ignore"):  # float32 cuts are searched for without widening a column
            cuts = np.sort(np.concatenate([x[_AT_ONCE::_AT_ONCE] for x in columns]))
            cuts = cuts.astype(positives.values.dtype)
        ends = ([0, *x.searchsorted(cuts).tolist(), len(x)] for x in columns)
        last = np.zeros((4, 0))  # a pool may go on past a cut
        for mine, found, rest in zip(*(starmap(slice, pairwise(x)) for x in ends), strict=True):
            table = np.ascontiguousarray(np.concatenate((last, self.table[:, mine]), axis=1))
            sides = [_keyed(x, self.level) for x in (positives.rows(found), negatives.rows(rest))]
            out = np.empty((4, table.shape[1] + len(sides[0][0]) + len(sides[1][0])))
            merge = _merge.tuned if tuned else _merge.plain
            out = out[:, : merge(_keys(table[0], self.level), table, sides[0], sides[1], out)]
            last = out[:, -1:]
            yield out[:, :-1]
        yield last

    def plus(self, other: "Pools", most: int) -> "Pools":
        """The pools of both sets of scores."""
        low, high, found, rest = other.table
        # Both ends of a pool go to one pool again, so it does not matter which carries what.
        widened = Pools(self.table, max(self.level, other.level))
        return widened.including(Ranked(low, found), Ranked(high, rest), most)

    def is_sound(self) -> bool:
        """Whether these could be the pools of any scores, as stored ones must."""
        low, high, found, rest = self.table
        amounts = (found >= 0) & (rest >= 0) & (found + rest > 0) & (found + rest < np.inf)
        if not (amounts.all() and (low <= high).all() and (high[:-1] < low[1:]).all()):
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
    parts = [(keys, table[0], table[1], {2: table[2], 3: table[3]})]
    parts += [(k, x, x, {row: w}) for row, (k, x, w) in enumerate((positives, negatives), 2)]
    parts = [part for part in parts if len(part[0])]
    if not parts:
        return 0
    pools = np.concatenate([part[0] for part in parts])
    pools.sort(kind="stable")  # which merges the sorted runs
    pools = pools[run_starts(pools)]
    out[0, : len(pools)], out[1, : len(pools)], out[2:, : len(pools)] = np.inf, -np.inf, 0
    for own, low, high, amounts in parts:
        starts = run_starts(own)
        places, ends = pools.searchsorted(own[starts]), np.append(starts[1:], len(own))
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
        low, high, found, rest = np.inf, -np.inf, 0.0, 0.0
        while i < pools and keys[i] == key:
            low, high = min(low, table[0, i]), table[1, i]
            found, rest = found + table[2, i], rest + table[3, i]
            i += one
        while p < p_end and p_keys[p] == key:
            low, high = min(low, p_scores[p]), max(high, p_scores[p])
            found += p_weights[p] if len(p_weights) else 1.0
            p += one
        while n < n_end and n_keys[n] == key:
            low, high = min(low, n_scores[n]), max(high, n_scores[n])
            rest += n_weights[n] if len(n_weights) else 1.0
            n += one
        out[0, count], out[1, count], out[2, count], out[3, count] = low, high, found, rest
        count += one
    return int(count)


class Sums(NamedTuple):
    """What calibration needs of the rows, summed before their scores are pooled.

    Attributes:
        losses: The totals of log loss and of squared error.
        bins: For each of the `BINS`: its positive rows, its others, and their total probability.
    """

    losses: Floats
    bins: Floats

    @classmethod
    def zero(cls) -> "Sums":
        return cls(np.zeros(2), np.zeros((3, BINS)))

    @classmethod
    def of(
        cls, losses: Sequence[float], found: Ranked, rest: Ranked, precision: Precision | None
    ) -> "Sums":
        """From the mean losses of some rows, and their sorted probabilities."""
        edges, bins = np.arange(1, BINS) / BINS, np.zeros((3, BINS))
        cuts = edges if precision is None else precision.rounded(edges)
        for row, (values, weights) in enumerate((found, rest)):
            starts = np.append(0, values.searchsorted(cuts.astype(values.dtype), "right"))
            sizes = np.diff(starts, append=len(values))
            used, amounts = sizes > 0, values.clip(0, 1)
            if weights is not None:
                amounts = amounts * weights
            firsts = starts[used]
            bins[row, used] = sizes[used] if weights is None else np.add.reduceat(weights, firsts)
            bins[2, used] += np.add.reduceat(amounts, firsts, dtype=np.float64)
        rows = bins[:2].sum()
        return cls(np.multiply(losses, rows) if rows else np.zeros(2), bins)

    @classmethod
    def of_curves(cls, rows: Curves[Any]) -> "Sums":
        total, precision = cls.zero(), None if rows.logits else rows._precision
        longest = max(len(rows.positives.values), len(rows.negatives.values))
        for part in blocks(slice(0, longest), 4 * _AT_ONCE):
            found, rest = rows.positives.rows(part), rows.negatives.rows(part)
            some = attrs.evolve(rows, positives=found, negatives=rest)
            try:
                losses = some.log_loss, some.brier_score
            except InputError:  # they are no probabilities, which the pools will show when asked
                return cls.zero()
            total = total.plus(cls.of(losses, *some._probabilities(), precision))
        return total

    def plus(self, other: "Sums") -> "Sums":
        return Sums(self.losses + other.losses, self.bins + other.bins)

    def means(self) -> list[float]:
        """Log loss and the Brier score."""
        return [float(total / (self.bins[:2].sum() or np.nan)) for total in self.losses]


class Summary(NamedTuple):
    """All that is kept of one column of scores."""

    pools: Pools
    sums: Sums

    @classmethod
    def empty(cls) -> "Summary":
        return cls(Pools(np.zeros((4, 0))), Sums.zero())

    def including(self, rows: Curves[Any], most: int) -> "Summary":
        """With the rows of these curves too."""
        steps: list[Callable[[], Any]] = [
            lambda: self.pools.including(rows.positives, rows.negatives, most),
            lambda: self.sums.plus(Sums.of_curves(rows)),
        ]
        large = len(rows.positives.values) + len(rows.negatives.values) > 1 << 17
        return Summary(*fan_out(lambda step: step(), steps, pays=large))

    def plus(self, other: "Summary", most: int) -> "Summary":
        return Summary(self.pools.plus(other.pools, most), self.sums.plus(other.sums))

    def sides(self, dtype: np.dtype[Any], weighted: bool, lean: int = 0) -> list[Ranked]:
        """The negatives and the positives, each at the lowest score of its pool.

        A `lean` of 1 puts the positives at the highest instead, and -1 the negatives.
        """
        low, high, found, rest = self.pools.table
        return [
            Ranked(
                (high if lean == top else low)[amounts > 0].astype(dtype, copy=False),
                amounts[amounts > 0].astype(np.float64 if weighted else np.int64, copy=False),
            )
            for amounts, top in ((rest, -1), (found, 1))
        ]

    def auc_error(self) -> float:
        """A pair of rows in one pool counts a half, and is truly worth 0 to 1."""
        low, high, found, rest = self.pools.table
        pairs = 2 * found.sum() * rest.sum()
        return float((found * rest)[low < high].sum() / pairs) if pairs else 0.0

    def areas(self, lean: int = 0) -> tuple[float, float]:
        """ROC AUC and average precision, with ties in each pool or else the `lean` of `sides`."""
        table = self.pools.table[:, ::-1]
        tp = fp = pairs = precisions = 0.0
        for part in blocks(slice(0, table.shape[1]), _AT_ONCE):
            low, high, found, rest = table[:, part]
            tps, fps = np.append(tp, found).cumsum(), np.append(fp, rest).cumsum()
            tp, fp, doubtful = float(tps[-1]), float(fps[-1]), (low < high) & (found > 0)
            ahead = np.where(doubtful, fps[:-1], fps[1:]) if lean > 0 else fps[1:]
            earned = found * (tps[1:] / (tps[1:] + ahead))
            if lean < 0:  # at worst, the positives come one by one after all the negatives
                doubtful &= ahead > 0
                own, others = found[doubtful], ahead[doubtful]
                earned[doubtful] = own - others * np.log1p(own / (tps[:-1][doubtful] + others))
            pairs += float((rest * (tps[:-1] + tps[1:])).sum())
            precisions += float(earned.sum())
        auc = pairs / (2 * tp * fp or np.nan) + (lean and lean * self.auc_error())
        return float(np.clip(auc, 0, 1)), float(np.clip(precisions / (tp or np.nan), 0, 1))

    def check_probabilities(self) -> None:
        if self.pools.table.size:
            calibration.check_probabilities(self.pools.table[0, 0], self.pools.table[1, -1])


class ClassSums(NamedTuple):
    """What several classes need of whole rows.

    Attributes:
        top: The losses of the rows, and the bins of their top class.
        places: How much of the rows had its true class first, second, and so on.
        proper: Whether the scores of every row were probabilities that add up to 1.
    """

    top: Sums
    places: Floats
    proper: bool = True

    @classmethod
    def of(cls, rows: CurvesByClass[Any]) -> "ClassSums":
        scored, size = rows._rows, len(rows)
        above, tied, _ = standings(scored)
        each = (1 if scored.weights is None else scored.weights) / tied
        places = np.bincount(above, each, size).astype(np.float64)
        for step in range(1, tied.max(initial=0)):  # a tie shares its places equally
            above, each, tied = (x[tied > step] for x in (above, each, tied))
            places += np.bincount(above + step, each, size)
        try:
            losses = rows.log_loss, rows.brier_score
        except InputError:
            return cls(Sums.zero(), places, proper=False)
        return cls(Sums.of(losses, *rows._top_class()), places)

    def plus(self, other: "ClassSums") -> "ClassSums":
        proper = self.proper and other.proper
        return ClassSums(self.top.plus(other.top), self.places + other.places, proper)
