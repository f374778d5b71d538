"""`Slice` and `Condition`, and the conditions that are worth trying on a column."""

import math
from collections.abc import Iterable, Mapping
from typing import Literal

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark._engine.sums import run_starts
from tallymark.errors import quoted
from tallymark.evidence.covariates import Covariate, number_text, time_text
from tallymark.inputs.tables import Table, column_of
from tallymark.render.tables import Record
from tallymark.uncertainty.bounds import Interval

FEWEST_ROWS = 10
"""How many rows a slice needs in the half that is searched."""
_MOST_CATEGORIES = 100
_FEW_NUMBERS = 20
_QUANTILES = np.array([0, 0.01, *np.linspace(0.025, 0.975, 39), 0.99, 1])
_TIME_UNITS = {"Y": 525_600, "M": 43_200, "D": 1440, "h": 60, "m": 0}


@attrs.frozen
class Condition:
    """A test of one column. The `value` of a time is its text."""

    column: str
    operator: Literal["=", ">=", "<", "is missing"]
    value: float | str | None = None

    def holds(self, column: Covariate) -> Mask:
        """Which rows of the column meet the condition."""
        value = self.value
        if value is None:
            return column.missing()
        if isinstance(value, str) and self.operator == "=":
            return column.as_text().holding([value])
        edge = np.datetime64(value, "m").astype(np.int64) if isinstance(value, str) else value
        values = column.measured("times" if isinstance(value, str) else "numbers", self.column)
        compare = {"=": np.equal, ">=": np.greater_equal, "<": np.less}[self.operator]
        return np.asarray(compare(values, np.float64(edge)))

    def __str__(self) -> str:
        value = self.value
        if isinstance(value, float):
            value = number_text(value)
        elif self.operator == "=":
            value = quoted(value)
        return " ".join(filter(None, (self.column, self.operator, value)))


def all_hold(conditions: Iterable[Condition], columns: Mapping[str, Covariate]) -> Mask:
    """Which rows meet every condition."""
    return np.asarray(
        np.logical_and.reduce(
            [condition.holds(columns[condition.column]) for condition in conditions]
        )
    )


@attrs.frozen
class Slice(Record):
    """Rows on which a model is weak, or worse than the first. It prints as its conditions.

    Its figures come from the half of the rows that the search never saw.

    Attributes:
        conditions: Up to three tests, each with a `column`, an `operator` and a `value`.
        rows: How many of the counted rows are in it. Past a million rows, that is an estimate.
        interval: The accuracy in it or, for a regression, that accuracy minus the first model's.
        elsewhere: The same figure on the other rows.
        p_value: The chance of a slice that seems this bad, with Holm's correction.
        example_columns: What the `examples` show: a place, the labels, and some columns.
        examples: The first few wrong rows, as text.

    >>> table = {"truth": [1] * 400, "predicted": [1, 1, 1, 0] * 100, "site": [*"aaab"] * 100}
    >>> (weak,) = score(table, slices=True).results["predicted"].slices
    >>> str(weak), weak.rows, weak.interval.estimate
    ("site = 'b'", 100, 0.0)
    """

    conditions: tuple[Condition, ...]
    rows: int
    interval: Interval
    elsewhere: float | None
    p_value: float
    example_columns: tuple[str, ...] = ()
    examples: tuple[tuple[str, ...], ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of its conditions.

        >>> table = {"truth": [1] * 400, "predicted": [1, 1, 1, 0] * 100, "site": [*"aaab"] * 100}
        >>> score(table, slices=True).results["predicted"].slices[0].columns
        ('site',)
        """
        return tuple(dict.fromkeys(condition.column for condition in self.conditions))

    def mask(self, table: Table) -> Mask:
        """Which rows of a table meet its conditions.

        Args:
            table: Any table that has its `columns`.

        Returns:
            A boolean for each row.

        >>> table = {"truth": [1] * 400, "predicted": [1, 1, 1, 0] * 100, "site": [*"aaab"] * 100}
        >>> (weak,) = score(table, slices=True).results["predicted"].slices
        >>> weak.mask({"site": ["a", "b"]}).tolist()
        [False, True]
        """
        columns = {
            name: Covariate.of(column_of(table, name), quoted(name)) for name in self.columns
        }
        return all_hold(self.conditions, columns)

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions))


def conditions_on(name: str, column: Covariate, *, named: bool) -> list[Condition]:
    """The conditions to try. Ids, free text and constants have none.

    Whole numbers that all differ are taken for ids, unless the user `named` the column.
    """
    rows = len(column.values)
    missing = column.missing()
    if_missing = [Condition(name, "is missing")] if FEWEST_ROWS <= missing.sum() < rows else []
    if column.kind not in ("numbers", "times"):
        if len(column.texts) > rows / 2:
            return []
        sizes = zip(np.bincount(column.values).tolist(), column.texts, strict=False)
        common = sorted(
            (-size, text) for size, text in sizes if text and FEWEST_ROWS <= size < rows
        )
        return [Condition(name, "=", text) for _, text in common[:_MOST_CATEGORIES]] + if_missing

    ordered = np.sort(column.values[np.isfinite(column.values)])
    values = ordered[run_starts(ordered)]
    are_integers = column.kind == "numbers" and bool((values == values.round()).all())
    if len(values) < 2:
        return if_missing
    if are_integers and len(values) == len(ordered) and not named:
        return []
    is_few = len(values) <= _FEW_NUMBERS
    of_times = column.kind == "times"
    equal = values.tolist() if are_integers and is_few else []
    if is_few:
        edges = [time_text(value) if of_times else value for value in values[1:].tolist()]
    else:
        quantiles = np.unique(ordered[(_QUANTILES * (len(ordered) - 1)).astype(int)])
        edges = _round_edges(quantiles.astype(np.float64), of_times=of_times)
    return [
        *(Condition(name, "=", value) for value in equal),
        *(Condition(name, side, edge) for edge in edges for side in (">=", "<")),
        *if_missing,
    ]


def _round_edges(quantiles: Array, *, of_times: bool) -> list[float | str]:
    """For each quantile but the first, a round value near it and above the quantile before."""
    edges: list[float | str] = []
    for quantile, gap in zip(quantiles[1:].tolist(), np.diff(quantiles).tolist(), strict=True):
        if of_times:
            unit = next(unit for unit, minutes in _TIME_UNITS.items() if minutes <= gap)
            start = np.datetime64(int(quantile), "m").astype(f"M8[{unit}]").astype("M8[m]")
            edges.append(time_text(int(start.astype(np.int64))))
        else:
            digits = -math.floor(math.log10(gap))
            edges.append(round(quantile, digits) + 0.0)  # adding 0.0 turns -0.0 into 0.0
    return list(dict.fromkeys(edges))
