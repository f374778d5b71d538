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
    """The distinct rows of a sample, for a metric of counts.

    Attributes:
        form: How the metric is computed.
        size: The number of classes.
        codes: The codes of the truth, and then those of each model.
        rows: How many rows each entry stands for, with their weights and clusters.
    """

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
        if clusters and not rows.clusters:  # each cluster is one row, so equal rows can be summed
            codes, sums = Sums(codes, [counts] if squares is None else [counts, squares]).summed()
            return cls.of(form, size, codes, sums[0], None if squares is None else sums[1], None)
        return cls(form, size, codes, rows)

    def matrices(self) -> list[Cells]:
        """The cells of each model, which may repeat."""
        return [
            Cells(self.size, self.codes[0], predicted, self.rows.counts)
            for predicted in self.codes[1:]
        ]

    def wilson(self, estimate: float) -> ConfidenceCurve | None:
        """For plain rows, the intervals of a proportion or of what follows from proportions."""
        if not self.rows.is_plain:
            return None
        outcomes = self.matrices()[0].outcomes()
        weight = float(self.rows.row_weights[0])

        def ends(tail: float) -> tuple[float, float] | None:
            return self.form.ends(
                outcomes, lambda hits, trials: wilson(hits / weight, trials / weight, tail)
            )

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
        """The leave-outs of each model."""
        truth = self.codes[0]
        code = self.form.code
        weights = self.rows.unseen_weights(truth, self.size + 1)
        if code is None or self.size <= 2 or not isinstance(self.form, Summed):
            return self._leave_outs(weights, limits, seed)
        of_the_rest = weights[truth[truth != code]].max(initial=0) or weights[-1]
        weights = np.array([weights[code], of_the_rest, weights[-1]])
        return self._against_the_rest()._leave_outs(weights, limits, seed)

    def _against_the_rest(self) -> "CountSample":
        """The sample as two classes: the metric's own, which gets code 0, and all the rest.

        Equal rows of one cluster are summed. Without clusters, only the true negatives are.
        """
        counts, row_weights, _, clusters = self.rows
        binary_codes = [as_codes(codes != self.form.code) for codes in self.codes]
        kept_apart = ~np.logical_and.reduce(binary_codes)
        unit_codes = clusters.codes if clusters else kept_apart.cumsum() * kept_apart
        amounts = [counts] if counts.dtype.kind == "i" else [counts, counts * row_weights]
        (unit_codes, *binary_codes), (counts, *squares) = Sums(
            [unit_codes, *binary_codes], amounts
        ).summed()
        if clusters:
            clusters = clusters._replace(codes=unit_codes)
        rows = SampledRows.of(counts, squares[0] if squares else None, clusters)
        return CountSample(attrs.evolve(self.form, code=0), 2, binary_codes, rows)

    def _leave_outs(
        self, weights: Array, limits: tuple[float, float], seed: int
    ) -> list[LeaveOuts]:
        """`weights` has an unseen row's weight for each class, and lastly for no class."""
        form, size, _, rows = self
        matrices = self.matrices()
        outcomes_by_model = [cells.outcomes() for cells in matrices]
        support = formulas.support(outcomes_by_model[0])[:size]
        predicted_totals = [(outcomes.tp + outcomes.fp)[:size] for outcomes in outcomes_by_model]
        new_truth, *new_predictions = unseen_rows(
            weights[:size],
            support,
            predicted_totals,
            form.costly_classes(size),
            for_one_class=form.code is not None,
        )
        weights = weights[new_truth]
        shares = weights / (rows.counts.sum() + weights)
        fewest = 2 if form.counts_right_rows else FEWEST  # a share holds at any size
        is_weighted = rows.counts.dtype.kind == "f"

        by_model = []
        for cells, outcomes, predicted in zip(
            matrices, outcomes_by_model, new_predictions, strict=True
        ):
            units = rows.units(self._denominators(cells), fewest)
            in_rows = cells._replace(counts=rows.repeats).outcomes() if is_weighted else outcomes
            form = for_class_sizes(form, in_rows)
            estimate = float(form.of(cells, outcomes))
            new_rows = Cells(size, new_truth, predicted, weights)
            unseen = form.with_units(cells, outcomes, new_rows, np.arange(len(weights)))
            if form.recounts:
                method = "bootstrap"
                without, copied = self._recounted(cells, seed)
            else:
                method = "jackknife"
                without, copied = form.leave_out_and_duplicate(
                    cells, outcomes, *self._cells_by_unit(cells)
                )
            if np.allclose(np.append(without, unseen), estimate, rtol=1e-14, atol=0):
                raise TooFewRowsError("no one row moves it, so nothing shows how far off it may be")
            moves = without - estimate, copied - estimate, unseen - estimate
            by_model.append(LeaveOuts(estimate, limits, units, *moves, shares, method))
        return by_model

    def _cells_by_unit(self, cells: Cells) -> tuple[Cells, Array]:
        """The cells to leave out, and the unit that each belongs to, in rising order of unit.

        Without clusters, a unit is one row of an entry.
        """
        if self.rows.clusters is None:
            return cells._replace(counts=self.rows.row_weights), np.arange(len(cells.counts))
        unit_codes = self.rows.clusters.codes.astype(np.int64)
        if (unit_codes[1:] < unit_codes[:-1]).any():
            unit_codes, order = sorted_with_order(unit_codes)
            cells = Cells(self.size, *(column[order] for column in cells[1:]))
        return cells, unit_codes

    def _recounted(self, cells: Cells, seed: int) -> list[Floats]:
        """A user's metric on each resample, and with a copy of some units."""
        return [
            np.array([self.form.of(cells._replace(counts=counts), None) for counts in samples])  # type: ignore
            for samples in (self.rows.resampled(seed), self.rows.with_copies())
        ]

    def _denominators(self, cells: Cells) -> Array | int:
        """For one class's rate, what each row adds to the denominator."""
        form = self.form
        if not (isinstance(form, Summed) and form.out_of):
            return 1
        is_true = cells.truth == form.code
        is_predicted = cells.predicted == form.code
        kinds = (
            is_true & is_predicted,
            ~is_true & is_predicted,
            is_true & ~is_predicted,
            ~is_true & ~is_predicted,
        )
        return form.out_of(Outcomes(*np.array(kinds, float)))[1]
