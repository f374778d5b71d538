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
"""A slice that holds this share of an earlier one only widens it, and is not reported."""
Test: TypeAlias = Callable[[Mask, Mask], Difference]
"""Tests the rows of a slice, given also the rows that it stands against."""


class Halves:
    """The rows of a job, in a half to search and a half to measure on.

    Args:
        rows: The rows that are held.
        conditions: The conditions that slices are made of.
        wrong: The rows that each model got wrong.
        for_tests: The level, the seed and the unseen unit of the tests.
        for_intervals: Those options for the interval of a weak slice's accuracy.
    """

    def __init__(
        self,
        rows: HeldRows,
        conditions: Sequence[Condition],
        wrong: Mapping[str, Mask],
        for_tests: IntervalOptions,
        for_intervals: IntervalOptions,
    ) -> None:
        self._rows = rows
        self._wrong = wrong
        self._for_tests = for_tests._asdict()
        self._for_intervals = for_intervals._asdict()
        columns = {condition.column: rows.covariates[condition.column] for condition in conditions}
        random = seeded(for_tests.seed)
        order = self._order_by_content(columns)
        self._held_out = np.empty(len(order), bool)
        if rows.clusters:  # a cluster goes whole into one half
            ids = np.unique(rows.clusters.by_row().codes, return_inverse=True)[1]
            self._held_out[:] = random.permutation(ids.max() + 1)[ids] % 2
        else:
            self._held_out[order] = random.integers(2, size=len(order), dtype=bool)

        searched = order[~self._held_out[order]]
        if rows.weights is not None and len(searched):
            # Bitsets have no weights, so each row is taken about as often as it weighs.
            cumulative = rows.weights[searched].cumsum()
            steps = (np.arange(len(searched)) + 0.5) * (cumulative[-1] / len(searched))
            searched = searched[cumulative.searchsorted(steps)]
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

        candidates = self._search.slices(np.ones(len(self._searched), bool), wrong[self._searched])
        return self._confirmed(candidates, test, accuracy, ~wrong)

    def regressions(self, baseline: str, model: str) -> list[Slice]:
        """Where a model errs more than the baseline does."""
        old, new = self._wrong[baseline], self._wrong[model]

        def test(rows: Mask, _: object = None) -> Difference:
            truth = np.zeros(rows.sum(), bool)  # so that a row that is marked wrong is a mistake
            options = self._sampling(rows) | self._for_tests
            tested: Difference = compare(truth, old[rows], new[rows], **options)
            return tested

        # Of the rows on which the two differ, equally good models would each win half.
        candidates = self._search.slices(
            (old != new)[self._searched], new[self._searched], usual=0.5
        )
        return self._confirmed(
            candidates, test, lambda rows: test(rows).difference, old.astype(int) - new
        )

    def _confirmed(
        self,
        candidates: Iterable[tuple[Condition, ...]],
        test: Test,
        measure: Callable[[Mask], Interval],
        merit: Array,
    ) -> list[Slice]:
        """Keep the candidates that are worse on the held-out rows.

        Each must also be worse on the held-out rows that no earlier candidate has. `measure` gives
        a slice's interval, and the mean of the rows' `merit` is the same figure elsewhere.
        """
        held_out = unclaimed = self._held_out
        tests = {}
        masks = {}
        for conditions in candidates:
            masks[conditions] = inside = all_hold(conditions, self._rows.covariates)
            pools = [held_out] if unclaimed is held_out else [held_out, unclaimed]
            with suppress(TooFewRowsError):
                differences = [test(inside & pool, ~inside & pool) for pool in pools]
                # The least convincing of the tests is the one that counts.
                tests[conditions] = max(
                    differences, key=lambda tested: (tested.verdict != "worse", tested.p_value)
                )
            unclaimed = unclaimed & ~inside

        slices: list[Slice] = []
        for conditions, tested in holm(tests).items():
            inside = masks[conditions]
            shared = (inside[masks[earlier.conditions]].mean() for earlier in slices)
            if tested.verdict == "worse" and all(share < _MOST_SHARED for share in shared):
                others = ~inside & held_out
                elsewhere = None
                if others.any():
                    weights = self._sampling(others)["weights"]
                    elsewhere = float(np.average(merit[others], weights=weights))
                measured = measure(inside & held_out)
                slices.append(
                    Slice(conditions, int(inside.sum()), measured, elsewhere, tested.p_value)
                )
        return slices

    def _sampling(self, chosen: Mask) -> dict[str, Any]:
        """The `weights` and `clusters` of some rows, as keyword arguments."""
        weights, clusters = self._rows.weights, self._rows.clusters
        return {
            "weights": None if weights is None else weights[chosen],
            "clusters": clusters and clusters.rows(chosen),
        }

    def _order_by_content(self, covariates: Mapping[str, Covariate]) -> Array:
        """An order of the rows that follows from their values, and not from how they came."""
        rows = self._rows
        columns: list[Array] = list(self._wrong.values())
        if rows.weights is not None:
            columns.append(rows.weights)
        for name in sorted(covariates):
            _, values, texts = covariates[name]
            ranks = np.argsort(np.argsort(np.array([text or "" for text in texts], object)))
            columns.append(ranks[values] if len(texts) else values)
        keys = np.zeros(len(rows.positions), np.uint64)
        for column in columns:
            # `fmax` turns every NaN into -inf, so that all missing values have the same bits.
            keys = scrambled(keys + np.fmax(column, -np.inf, dtype=np.float64).view(np.uint64))
        return keys.argsort()
