"""The leave-outs of a metric of counts, for one model or for each of two on the same rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tallymark._engine.arrays import Array, Codes, Floats
from tallymark._engine.sums import Sums, sorted_with_order
from tallymark.catalogue.forms import Form, Summed
from tallymark.errors import TooFewRowsError
from tallymark.evidence.clusters import Clusters
from tallymark.metrics.cells import Cells
from tallymark.metrics.formulas import Outcomes
from tallymark.uncertainty.bounds import ConfidenceCurve
from tallymark.uncertainty.classical import mcnemar, wilson
from tallymark.uncertainty.rule import LeaveOuts
from tallymark.uncertainty.sampling import (
    FEWEST,
    SampledRows,
    check_classes,
    refuse_weights,
    unseen_rows,
)


class CountSample(NamedTuple):
    """Distinct rows. Their `codes` are the truth's, and then those of each model."""

    form: Form
    size: int
    codes: Sequence[Codes]
    rows: SampledRows

    @classmethod
    def of(
        cls,
        form: Form,
        size: int,
        codes: Sequence[Codes],
        counts: Array,
        squares: Array | None,
        clusters: Clusters | None,
    ) -> "CountSample":
        if squares is None and counts.dtype.kind == "f":
            refuse_weights(clusters is None)
            squares = counts**2  # it was stored without them, so each entry is taken as one row
        rows = SampledRows.of(counts, squares, clusters)
        if clusters and not rows.clusters:
            codes, sums = Sums(codes, [counts] if squares is None else [counts, squares]).summed()
            return cls.of(form, size, codes, sums[0], None if squares is None else sums[1], None)
        return cls(form, size, codes, rows)

    def matrices(self) -> list[Cells]:
        """The cells of each model, which may repeat."""
        return [Cells(self.size, self.codes[0], x, self.rows.counts) for x in self.codes[1:]]

    def wilson(self, estimate: float) -> ConfidenceCurve | None:
        """For plain rows, the intervals of a proportion or of what follows from proportions."""
        if not self.rows.is_plain:
            return None
        outcomes, each = self.matrices()[0].outcomes(), float(self.rows.each[0])

        def ends(tail: float) -> tuple[float, float] | None:
            return self.form.ends(outcomes, lambda x, y: wilson(x / each, y / each, tail))

        return ConfidenceCurve(estimate, ends, "wilson") if ends(0.25) else None  # type: ignore[arg-type]

    def exact_test(self, difference: LeaveOuts) -> tuple[str, float] | None:
        """For plain rows, McNemar's test of a difference in the share that are right."""
        if not (self.form.counts_right_rows and self.rows.is_plain):
            return None
        truth, old, new = self.codes
        return mcnemar((truth == new).astype(int) - (truth == old), self.rows.repeats)

    def leave_outs(self, limits: tuple[float, float], seed: int) -> list[LeaveOuts]:
        """Those of each model."""
        form, size, (truth, *_), rows = self
        weights = rows.unseen_weights(truth, size + 1)
        true, *called = (np.bincount(x, rows.counts, size + 1)[:size] for x in self.codes)
        costly, of_one = form.costly_classes(size), form.code is not None
        new_truth, *new_predictions = unseen_rows(weights[:size], true, called, costly, of_one)
        weights = weights[new_truth]
        shares = weights / (rows.counts.sum() + weights)

        found, fewest = [], 2 if form.counts_right_rows else FEWEST  # a share holds at any size
        for cells, predicted in zip(self.matrices(), new_predictions, strict=True):
            units, whole = rows.units(self._rests_on(cells), fewest), Cells.summed(*cells)
            outcomes = whole.outcomes()
            check_classes(form, cells._replace(counts=rows.repeats).outcomes())
            estimate, with_units = (
                float(form.of(whole, outcomes)),
                partial(form.with_units, whole, outcomes),
            )
            unseen = with_units(Cells(size, new_truth, predicted, weights), np.arange(len(weights)))
            without, copied = (
                self._recounted(cells, seed) if form.recounts else self._stepped(cells, with_units)
            )
            moves = without - estimate, copied - estimate, unseen - estimate
            if np.allclose(np.append(without, unseen), estimate, 1e-14, 0):
                raise TooFewRowsError("no one row moves it, so nothing shows how far off it may be")
            method = "bootstrap" if form.recounts else "jackknife"
            found.append(LeaveOuts(estimate, limits, units, *moves, shares, method))
        return found

    def _stepped(self, cells: Cells, with_units: Callable[[Cells, Array], Floats]) -> list[Floats]:
        """The metric without each unit, and with a copy of each."""
        counts, each, clusters = self.rows
        units, owners = cells._replace(counts=each), np.arange(len(counts))
        if clusters is not None:
            owners, order = sorted_with_order(clusters.codes.astype(np.int64))
            units = Cells(self.size, *(part[order] for part in cells[1:]))
        return [
            with_units(units._replace(counts=sign * units.counts), owners) for sign in (-1.0, 1.0)
        ]

    def _recounted(self, cells: Cells, seed: int) -> list[Floats]:
        """A user's metric on each resample, and with a copy of some units."""
        return [
            np.array([self.form.of(cells._replace(counts=counts), None) for counts in samples])  # type: ignore
            for samples in (self.rows.resampled(seed), self.rows.with_copies())
        ]

    def _rests_on(self, cells: Cells) -> Array | int:
        """For one class's rate, what each row adds to the denominator."""
        form = self.form
        if not (isinstance(form, Summed) and form.out_of):
            return 1
        true, called = cells.truth == form.code, cells.predicted == form.code
        kinds = true & called, ~true & called, true & ~called, ~true & ~called
        return form.out_of(Outcomes(*np.array(kinds, float)))[1]
