"""The leave-outs of a metric of counts, for one model or for each of two on the same rows."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Codes, Floats
from tallymark._engine.sums import Sums, sorted_with_order
from tallymark.catalogue.forms import Form, Summed
from tallymark.errors import TooFewRowsError
from tallymark.evidence.clusters import Clusters
from tallymark.metrics import formulas
from tallymark.metrics.cells import Cells, as_codes
from tallymark.metrics.formulas import Outcomes
from tallymark.uncertainty.bounds import FEWEST, ConfidenceCurve, Noise
from tallymark.uncertainty.classical import mcnemar, wilson
from tallymark.uncertainty.rule import LeaveOuts
from tallymark.uncertainty.sampling import (
    SampledRows,
    for_class_sizes,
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

        noise = Noise(round(self.rows.repeats.sum()))
        curve = ConfidenceCurve(estimate, ends, "wilson", noise=noise)  # type: ignore[arg-type]
        return curve if ends(0.25) else None

    def exact_test(self, difference: LeaveOuts) -> tuple[str, float] | None:
        """For plain rows, McNemar's test of a difference in the share that are right."""
        if not (self.form.counts_right_rows and self.rows.is_plain):
            return None
        truth, old, new = self.codes
        return mcnemar((truth == new).astype(int) - (truth == old), self.rows.repeats)

    def leave_outs(self, limits: tuple[float, float], seed: int) -> list[LeaveOuts]:
        """Those of each model."""
        truth, code = self.codes[0], self.form.code
        weights = self.rows.unseen_weights(truth, self.size + 1)
        if code is None or self.size <= 2 or not isinstance(self.form, Summed):
            return self._leave_outs(weights, limits, seed)
        of_the_rest = weights[truth[truth != code]].max(initial=0) or weights[-1]
        weights = np.array([weights[code], of_the_rest, weights[-1]])
        return self._against_the_rest()._leave_outs(weights, limits, seed)

    def _against_the_rest(self) -> "CountSample":
        """For a metric of one class, two classes, with the true negatives of a cluster summed."""
        counts, each, _, clusters = self.rows
        sides = [as_codes(codes != self.form.code) for codes in self.codes]
        kept_apart = ~np.logical_and.reduce(sides)
        owners = clusters.codes if clusters else kept_apart.cumsum() * kept_apart
        amounts = [counts] if counts.dtype.kind == "i" else [counts, counts * each]
        (owners, *sides), (counts, *squares) = Sums([owners, *sides], amounts).summed()
        clusters = clusters and clusters._replace(codes=owners)
        rows = SampledRows.of(counts, squares[0] if squares else None, clusters)
        return CountSample(attrs.evolve(self.form, code=0), 2, sides, rows)

    def _leave_outs(
        self, weights: Array, limits: tuple[float, float], seed: int
    ) -> list[LeaveOuts]:
        """`weights` holds that of an unseen row of each class, and then of no class."""
        form, size, _, rows = self
        matrices = self.matrices()
        each_outcomes = [cells.outcomes() for cells in matrices]
        true, called = (
            formulas.support(each_outcomes[0])[:size],
            [(x.tp + x.fp)[:size] for x in each_outcomes],
        )
        costly, of_one = form.costly_classes(size), form.code is not None
        new_truth, *new_predictions = unseen_rows(weights[:size], true, called, costly, of_one)
        weights = weights[new_truth]
        shares = weights / (rows.counts.sum() + weights)
        fewest = 2 if form.counts_right_rows else FEWEST  # a share holds at any size
        is_weighted = rows.counts.dtype.kind == "f"

        found = []
        for cells, outcomes, predicted in zip(
            matrices, each_outcomes, new_predictions, strict=True
        ):
            units = rows.units(self._rests_on(cells), fewest)
            form = for_class_sizes(
                form, cells._replace(counts=rows.repeats).outcomes() if is_weighted else outcomes
            )
            estimate = float(form.of(cells, outcomes))
            new_rows = Cells(size, new_truth, predicted, weights)
            unseen = form.with_units(cells, outcomes, new_rows, np.arange(len(weights)))
            if form.recounts:
                method, (without, copied) = "bootstrap", self._recounted(cells, seed)
            else:
                method = "jackknife"
                without, copied = form.without_and_with(cells, outcomes, *self._units(cells))
            if np.allclose(np.append(without, unseen), estimate, 1e-14, 0):
                raise TooFewRowsError("no one row moves it, so nothing shows how far off it may be")
            moves = without - estimate, copied - estimate, unseen - estimate
            found.append(LeaveOuts(estimate, limits, units, *moves, shares, method))
        return found

    def _units(self, cells: Cells) -> tuple[Cells, Array]:
        """One row of each entry, or else the entries in the order of their clusters, with those."""
        if self.rows.clusters is None:
            return cells._replace(counts=self.rows.each), np.arange(len(cells.counts))
        owners = self.rows.clusters.codes.astype(np.int64)
        if (owners[1:] < owners[:-1]).any():
            owners, order = sorted_with_order(owners)
            cells = Cells(self.size, *(part[order] for part in cells[1:]))
        return cells, owners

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
