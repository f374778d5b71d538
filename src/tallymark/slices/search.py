"""The search for the slices whose rows are most surely bad: a beam search over bitsets."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from typing import TypeAlias

import numpy as np

from tallymark._engine.arrays import Array, Floats, Mask
from tallymark._engine.bitsets import as_bits, overlaps
from tallymark.evidence.covariates import Covariate
from tallymark.slices.conditions import FEWEST_ROWS, Condition

MOST_SLICES = 5
_MOST_CONDITIONS = 3
_BEAM, _MOST_OF_THE_SAME_COLUMNS = 24, 2
_POLISHES = 2

Choice: TypeAlias = tuple[int, ...]
"""The positions of a slice's conditions, in order."""


class Search:
    """The rows that meet each condition, which every model's search shares.

    Args:
        rows: The positions of the rows to search. Some may be repeated, to stand for weights.
    """

    def __init__(
        self, conditions: Sequence[Condition], columns: Mapping[str, Covariate], rows: Array
    ) -> None:
        self._conditions = conditions
        self._bits = np.empty((len(conditions), -(-len(rows) // 64)), np.uint64)
        column = lru_cache(1)(lambda name: columns[name].rows(rows))
        for bits, condition in zip(self._bits, conditions, strict=True):
            bits[:] = as_bits(condition.holds(column(condition.column)))
        # Luck alone gives the best of so many conditions a likelihood ratio of about their number.
        copies = (np.bincount(rows) ** 2).sum() / max(len(rows), 1)
        self._price = copies * np.log(len(conditions))

    def slices(
        self, among: Mask, bad: Mask, usual: float | None = None
    ) -> Iterator[tuple[Condition, ...]]:
        """Slices `among` some rows, with more `bad` rows than the `usual` share or the others.

        Each is sought among the rows that the earlier ones left, so that they differ.
        """
        left, bad_bits = as_bits(among), as_bits(bad)
        for _ in range(MOST_SLICES):
            if not (best := self._best(left, bad_bits, usual)):
                return
            yield tuple(self._conditions[i] for i in best)
            left = left & ~self._rows_of(best, left)

    def _rows_of(self, choice: Choice, among: Array) -> Array:
        return np.asarray(np.bitwise_and.reduce([among, *self._bits[list(choice)]]))

    def _best(self, among: Array, bad: Array, usual: float | None) -> Choice:
        """Add a condition to each of the best so far, and then try others in the best of all."""
        totals = [int(np.bitwise_count(x).sum()) for x in (among, among & bad)]
        beam: list[Choice] = [()]
        best: Choice = ()
        highest = 0.0
        for step in range(1, _MOST_CONDITIONS + _POLISHES + 1):
            sets = np.array([self._rows_of(choice, among) for choice in beam])
            rows, bad_rows = np.split(overlaps(self._bits, np.vstack([sets, sets & bad])), 2)
            merits = _surprise(rows, bad_rows, *totals, usual=usual) - self._price * (
                len(beam[0]) + 0.5
            )
            idle = rows == np.bitwise_count(sets).sum(axis=1, keepdims=True)
            merits[idle | (rows < FEWEST_ROWS)] = -np.inf
            beam = self._varied(beam, merits)
            if merits.max() > highest:
                best, highest = beam[0], merits.max()
            if step >= _MOST_CONDITIONS or not beam:
                if len(best) < 2:
                    break
                beam = list(combinations(best, len(best) - 1))
        return best

    def _varied(self, beam: Sequence[Choice], merits: Floats) -> list[Choice]:
        """The best of the slices with one more condition, but only a few on the same columns."""
        found: dict[Choice, None] = {}
        uses: Counter[frozenset[str]] = Counter()
        for place in np.argsort(-merits, axis=None, kind="stable")[: np.isfinite(merits).sum()]:
            parent, added = divmod(int(place), merits.shape[1])
            choice = tuple(sorted((*beam[parent], added)))
            columns = frozenset(self._conditions[i].column for i in choice)
            if choice not in found and uses[columns] < _MOST_OF_THE_SAME_COLUMNS:
                found[choice] = None
                uses[columns] += 1
            if len(found) == _BEAM:
                break
        return list(found)


def _surprise(
    rows: Array, bad: Array, all_rows: int, all_bad: int, *, usual: float | None
) -> Floats:
    """The log likelihood ratio of a slice having its own share of bad rows, negative if fewer."""
    share = all_bad / max(all_rows, 1) if usual is None else usual
    sides = [(rows, bad)] + [(all_rows - rows, all_bad - bad)] * (usual is None)
    ratio = np.zeros(rows.shape)
    for size, seen in sides:
        for count, expected in ((seen, size * share), (size - seen, size * (1 - share))):
            ratio += count * np.log(np.maximum(count, 1) / np.maximum(expected, 1e-9))
    return np.asarray(ratio * np.sign(bad - rows * share))
