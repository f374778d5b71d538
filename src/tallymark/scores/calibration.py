"""The reliability table, which compares predicted probabilities with observed frequencies."""

from itertools import pairwise
from typing import Literal, TypeAlias

import attrs
import numpy as np

from tallymark._engine.arrays import Floats, Precision
from tallymark._engine.ranking import Ranked
from tallymark.errors import check_choice, check_integer
from tallymark.metrics.formulas import share
from tallymark.metrics.losses import check_sides
from tallymark.render.frames import DataFrameMixin, FrameColumns
from tallymark.render.tables import DisplayTable, Shown, amount, number

Binning: TypeAlias = Literal["width", "rows"]
"""Whether bins of probability have equal width, or equal numbers of rows."""
_MOST_BINS = 10_000


@attrs.frozen(repr=False)
class Reliability(Shown, DataFrameMixin):
    """Rows in bins of probability. A bin holds its upper edge, and the first one 0 too.

    Attributes:
        edges: The edges of the bins: one more than there are bins.
        totals: The rows, or weight, in each bin.
        predicted: The mean probability in each bin. NaN for an empty bin.
        observed: The share of each bin's rows that were positive. NaN for an empty bin.

    >>> table = curves([0, 1, 1, 1], [0.25, 0.25, 0.75, 0.75]).reliability(bins=2)
    >>> table.predicted, table.observed, table.expected_calibration_error
    ((0.25, 0.75), (0.5, 1.0), 0.25)
    """

    edges: tuple[float, ...]
    totals: tuple[float, ...]
    predicted: tuple[float, ...] = attrs.field(eq=repr)
    observed: tuple[float, ...] = attrs.field(eq=repr)

    @property
    def expected_calibration_error(self) -> float:
        """The mean distance between predicted and observed, weighted by the bins' rows."""
        distances = np.abs(np.subtract(self.predicted, self.observed))
        rows = sum(self.totals)
        return float(np.nansum(distances * self.totals)) / rows if rows else np.nan

    def to_columns(self) -> FrameColumns:
        """A row for each bin."""
        columns = self.edges[:-1], self.edges[1:], self.totals, self.predicted, self.observed
        names = "low", "high", "total", "predicted", "observed"
        return {name: list(column) for name, column in zip(names, columns, strict=True)}

    def _tables(self) -> list[DisplayTable]:
        bins = zip(pairwise(self.edges), self.totals, self.predicted, self.observed, strict=True)
        rows = [
            [f"{number(low)} to {number(high)}", amount(total), number(predicted), number(observed)]
            for (low, high), total, predicted, observed in bins
        ]
        note = f"expected calibration error {number(self.expected_calibration_error)}"
        return [DisplayTable(["probability", "total", "predicted", "observed"], rows, note=note)]


def reliability(
    positives: Ranked, negatives: Ranked, precision: Precision | None, bins: int, by: Binning
) -> Reliability:
    """Cut sorted probabilities into bins, whose edges are compared at the scores' `precision`."""
    check_choice("by", by, ("width", "rows"))
    check_integer("bins", bins, 1, _MOST_BINS)
    check_sides(positives, negatives)
    edges = np.arange(bins + 1) / bins
    if by == "rows" and positives.total + negatives.total:
        probabilities = np.concatenate((positives.values, negatives.values))
        weights = [
            np.ones(len(side.values)) if side.weights is None else side.weights
            for side in (positives, negatives)
        ]
        edges = np.quantile(
            probabilities.clip(0, 1), edges, method="inverted_cdf", weights=np.concatenate(weights)
        )
    cuts = edges if precision is None else precision.rounded(edges)
    positive_rows, positive_sums = _bin_sums(positives, cuts)
    negative_rows, negative_sums = _bin_sums(negatives, cuts)
    return reliability_of_bins(edges, positive_rows, negative_rows, positive_sums + negative_sums)


def reliability_of_bins(
    edges: Floats, positives: Floats, negatives: Floats, probability_sums: Floats
) -> Reliability:
    """The table of each bin's positive rows, negative rows, and sum of probabilities."""
    totals = positives + negatives
    columns = edges, totals, share(probability_sums, totals), share(positives, totals)
    return Reliability(*(tuple(column.tolist()) for column in columns))


def _bin_sums(side: Ranked, edges: Floats) -> tuple[Floats, Floats]:
    """Each bin's rows, and the sum of their probabilities."""
    values = side.values.clip(0, 1)
    inner = values.searchsorted(edges[1:-1].astype(values.dtype), "right")
    bins = [slice(*ends) for ends in pairwise([0, *inner.tolist(), len(values)])]
    amounts = values if side.weights is None else values * side.weights
    totals = np.array([side.rows(rows).total for rows in bins])
    return totals, np.array([amounts[rows].sum(dtype=np.float64) for rows in bins])
