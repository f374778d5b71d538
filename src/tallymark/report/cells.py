"""The cells that several of a report's tables have."""

from contextlib import suppress

from tallymark.errors import InputError
from tallymark.evidence.resolve import Group
from tallymark.pipeline.results import Result
from tallymark.render.tables import Cell, number
from tallymark.uncertainty.bounds import Interval
from tallymark.uncertainty.difference import Difference

GOOD, BAD = 0.8, -0.6
"""The tones that colour a cell."""
ROWS_IN_TEXT = 20
ROWS_WITH_INTERVALS = 1000


def verdict_cell(test: Difference) -> Cell:
    """A verdict, in its colour."""
    return Cell(test.verdict, {"better": GOOD, "worse": BAD}.get(test.verdict))


def with_interval(value: float, interval: Interval | None) -> Cell:
    """A value, and its interval if it has one."""
    return Cell(number(value), aside="" if interval is None else interval.span)


def metric_cell(result: Result, name: str, group: Group | None, position: int) -> Cell:
    """A metric in a row of a table. Intervals take time, so rows far down go without."""
    interval = None
    if position < ROWS_WITH_INTERVALS:
        with suppress(InputError):
            interval = result.interval(name, group)
    return with_interval(result.value(name, group), interval)
