"""Split the rows in two, search one half, and keep the slices that the other half confirms."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from tallymark._engine.arrays import Array, Mask, scrambled
from tallymark.counts.confusion import confusion
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.errors import TooFewRowsError
from tallymark.evidence.covariates import Covariate
from tallymark.inputs.numbers import seeded
from tallymark.inputs.values import Label
from tallymark.slices.conditions import Condition, Slice, all_hold
from tallymark.slices.sample import HeldRows
from tallymark.slices.search import Search
from tallymark.uncertainty.bounds import Interval, IntervalOptions
from tallymark.uncertainty.comparison import compare
from tallymark.uncertainty.difference import Difference, holm
from tallymark.uncertainty.intervals import interval
from tallymark.uncertainty.samples import compare_samples

_MOST_SHARED = 0.75
"""A slice that holds more of an earlier one only widens that, and is not reported."""
Test: TypeAlias = Callable[[Mask, Mask], Difference]
"""Tests the rows of a slice, given also the rows that it stands against."""


class Halves:
    """The rows of a job, in a half to search and a half to measure on.

    Args:
        wrong: The rows that each model got wrong.
        for_tests: The level, the seed and the unseen unit of the tests.
        for_intervals: The same of a weak slice's accuracy.
    """

    def __init__(
        self,
        rows: HeldRows,
        conditions: Sequence[Condition],
        wrong: Mapping[str, Mask],
        for_tests: IntervalOptions,
        for_intervals: IntervalOptions,
    ) -> None:
        self._rows, self._wrong = rows, wrong
        self._for_tests, self._for_intervals = (for_tests._asdict(), for_intervals._asdict())
        columns = {x.column: rows.covariates[x.column] for x in conditions}
        random, order = seeded(for_tests.seed), self._by_content(columns)
        self._held_out = np.empty(len(order), bool)
        if rows.clusters:
            ids = np.unique(rows.clusters.by_row().codes, return_inverse=True)[1]
            self._held_out[:] = random.permutation(ids.max() + 1)[ids] % 2
        else:
            self._held_out[order] = random.integers(2, size=len(order), dtype=bool)

        searched = order[~self._held_out[order]]
        if rows.weights is not None and len(searched):
            # Bitsets have no weights, so each row is taken about as often as it weighs.
            reach = rows.weights[searched].cumsum()
            steps = (np.arange(len(searched)) + 0.5) * (reach[-1] / len(searched))
            searched = searched[reach.searchsorted(steps)]
        self._searched = np.sort(searched)
        self._search = Search(conditions, columns, self._searched)

    def weak_slices(self, model: str) -> list[Slice]:
        """Where a model errs more than on the other rows."""
        wrong = self._wrong[model]

        def counted(rows: Mask) -> ConfusionMatrix[Label]:
            return confusion(np.zeros(rows.sum(), bool), wrong[rows], **self._sampling(rows))

        def test(inside: Mask, outside: Mask) -> Difference:
            return compare_samples(counted(outside), counted(inside), **self._for_tests)

        def accuracy(rows: Mask) -> Interval:
            return interval(counted(rows), "accuracy", **self._for_intervals)

        found = self._search.slices(np.ones(len(self._searched), bool), wrong[self._searched])
        return self._confirmed(found, test, accuracy, ~wrong)

    def regressions(self, baseline: str, model: str) -> list[Slice]:
        """Where a model errs more than the baseline does."""
        old, new = self._wrong[baseline], self._wrong[model]

        def test(rows: Mask, _: object = None) -> Difference:
            right, options = (np.zeros(rows.sum(), bool), self._sampling(rows) | self._for_tests)
            tested: Difference = compare(right, old[rows], new[rows], **options)
            return tested

        # Of the rows on which the two differ, equally good models would each win half.
        found = self._search.slices((old != new)[self._searched], new[self._searched], usual=0.5)
        return self._confirmed(found, test, lambda x: test(x).difference, old.astype(int) - new)

    def _confirmed(
        self,
        found: Iterable[tuple[Condition, ...]],
        test: Test,
        measure: Callable[[Mask], Interval],
        merit: Array,
    ) -> list[Slice]:
        """Those that are worse on the held-out rows, and also on those of no earlier slice."""
        rows, held_out, left = self._rows, self._held_out, self._held_out
        tests, masks = {}, {}
        for conditions in found:
            masks[conditions] = inside = all_hold(conditions, rows.covariates)
            pools = [held_out] if left is held_out else [held_out, left]
            with suppress(TooFewRowsError):
                verdicts = [test(inside & pool, ~inside & pool) for pool in pools]
                tests[conditions] = max(verdicts, key=lambda x: (x.verdict != "worse", x.p_value))
            left = left & ~inside

        slices: list[Slice] = []
        for conditions, tested in holm(tests).items():
            inside, earlier = masks[conditions], (masks[found.conditions] for found in slices)
            if tested.verdict == "worse" and all(inside[x].mean() < _MOST_SHARED for x in earlier):
                others, elsewhere = ~inside & held_out, None
                if others.any():
                    weights = self._sampling(others)["weights"]
                    elsewhere = float(np.average(merit[others], weights=weights))
                figures = measure(inside & held_out), elsewhere, tested.p_value
                slices.append(Slice(conditions, int(inside.sum()), *figures))
        return slices

    def _sampling(self, chosen: Mask) -> dict[str, Any]:
        weights, clusters = self._rows.weights, self._rows.clusters
        return {
            "weights": None if weights is None else weights[chosen],
            "clusters": clusters and clusters.rows(chosen),
        }

    def _by_content(self, covariates: Mapping[str, Covariate]) -> Array:
        """An order of the rows that follows from their values, and not from how they came."""
        rows = self._rows
        columns = [*self._wrong.values(), *([] if rows.weights is None else [rows.weights])]
        for name in sorted(covariates):
            _, values, texts = covariates[name]
            ranks = np.argsort(np.argsort(np.array([text or "" for text in texts], object)))
            columns.append(ranks[values] if len(texts) else values)
        keys = np.zeros(len(rows.positions), np.uint64)
        for column in columns:
            keys = scrambled(keys + np.fmax(column, -np.inf, dtype=np.float64).view(np.uint64))
        return keys.argsort()
