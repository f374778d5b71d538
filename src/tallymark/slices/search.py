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
_BEAM_WIDTH = 24
_MOST_OF_THE_SAME_COLUMNS = 2
_POLISHES = 2
"""How many times the best slice may swap one of its conditions for a better one."""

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
        words = -(-len(rows) // 64)  # rounded up
        self._bits = np.empty((len(conditions), words), np.uint64)
        # The conditions on a column come together, so one cached column is enough.
        column = lru_cache(1)(lambda name: columns[name].rows(rows))
        for bits, condition in zip(self._bits, conditions, strict=True):
            bits[:] = as_bits(condition.holds(column(condition.column)))
        # Luck alone gives the best of so many conditions a likelihood ratio of about their number.
        copies = (np.bincount(rows) ** 2).sum() / max(len(rows), 1)
        self._penalty_per_condition = copies * np.log(len(conditions))

    def slices(
        self, among: Mask, bad: Mask, usual: float | None = None
    ) -> Iterator[tuple[Condition, ...]]:
        """Slices `among` some rows, with more `bad` rows than the `usual` share or the others.

        Each is sought among the rows that the earlier ones left, so that they differ.
        """
        left = as_bits(among)
        bad_bits = as_bits(bad)
        for _ in range(MOST_SLICES):
            best = self._best_slice(left, bad_bits, usual)
            if not best:
                return
            yield tuple(self._conditions[i] for i in best)
            left = left & ~self._rows_of(best, left)

    def _rows_of(self, choice: Choice, among: Array) -> Array:
        return np.asarray(np.bitwise_and.reduce([among, *self._bits[list(choice)]]))

    def _best_slice(self, among: Array, bad: Array, usual: float | None) -> Choice:
        """Find the best slice, or `()` if none is worth its conditions.

        Each step adds a condition to every slice in the beam. The last steps polish the best
        slice, by trying other conditions in place of each of its own.
        """
        totals = [int(np.bitwise_count(bits).sum()) for bits in (among, among & bad)]
        beam: list[Choice] = [()]
        best: Choice = ()
        highest = 0.0
        for step in range(1, _MOST_CONDITIONS + _POLISHES + 1):
            sets = np.array([self._rows_of(choice, among) for choice in beam])
            rows, bad_rows = np.split(overlaps(self._bits, np.vstack([sets, sets & bad])), 2)
            penalty = self._penalty_per_condition * (len(beam[0]) + 0.5)
            merits = _log_likelihood_ratio(rows, bad_rows, *totals, usual=usual) - penalty
            removes_nothing = rows == np.bitwise_count(sets).sum(axis=1, keepdims=True)
            merits[removes_nothing | (rows < FEWEST_ROWS)] = -np.inf
            beam = self._next_beam(beam, merits)
            if merits.max() > highest:
                best, highest = beam[0], merits.max()
            if step >= _MOST_CONDITIONS or not beam:
                if len(best) < 2:
                    break
                beam = list(combinations(best, len(best) - 1))
        return best

    def _next_beam(self, beam: Sequence[Choice], merits: Floats) -> list[Choice]:
        """The best of the slices with one more condition, but only a few on the same columns."""
        choices: dict[Choice, None] = {}
        uses: Counter[frozenset[str]] = Counter()
        best_first = np.argsort(-merits, axis=None, kind="stable")
        for place in best_first[: np.isfinite(merits).sum()]:
            parent, added = divmod(int(place), merits.shape[1])
            choice = tuple(sorted((*beam[parent], added)))
            columns = frozenset(self._conditions[i].column for i in choice)
            if choice not in choices and uses[columns] < _MOST_OF_THE_SAME_COLUMNS:
                choices[choice] = None
                uses[columns] += 1
            if len(choices) == _BEAM_WIDTH:
                break
        return list(choices)


def _log_likelihood_ratio(
    rows: Array, bad: Array, all_rows: int, all_bad: int, *, usual: float | None
) -> Floats:
    """The log likelihood ratio of a slice having its own share of bad rows, negative if fewer."""
    share = all_bad / max(all_rows, 1) if usual is None else usual
    sides = [(rows, bad)]
    if usual is None:  # the other rows then have a share of their own too
        sides.append((all_rows - rows, all_bad - bad))
    ratio = np.zeros(rows.shape)
    for size, seen in sides:
        for count, expected in ((seen, size * share), (size - seen, size * (1 - share))):
            ratio += count * np.log(np.maximum(count, 1) / np.maximum(expected, 1e-9))
    return np.asarray(ratio * np.sign(bad - rows * share))
