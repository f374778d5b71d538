"""A report's tables of groups: each model's figures in them, and where it beat the first."""

import numpy as np

from tallymark.counts.by_group import Gap, group_name
from tallymark.errors import InputError, plural
from tallymark.evidence.resolve import Group
from tallymark.pipeline.featured import has_ordered_groups, weakest_first
from tallymark.pipeline.report import Report
from tallymark.pipeline.results import MOST_GROUPS_TESTED, Result
from tallymark.render.tables import Cell, DisplayTable, Row, amount, number
from tallymark.report.cells import (
    ROWS_IN_TEXT,
    ROWS_WITH_INTERVALS,
    metric_cell,
    verdict_cell,
    with_interval,
)
from tallymark.uncertainty.difference import UNCORRECTED, Difference

_MOST_IN_ORDER = 60


def group_tables(report: Report, result: Result, most: int = ROWS_IN_TEXT) -> list[DisplayTable]:
    """A table of the groups, in their own order or with the surely weak first, and their tests."""
    metric = report.metric
    if not (result.by and result.has(metric)):
        return []
    values = result.by_group(metric)
    names = dict.fromkeys((*report._settings.names, "roc_auc"))
    other_metrics = [name for name in names if name != metric and name in result.metrics]
    if has_ordered_groups(result) and len(values) <= max(most, _MOST_IN_ORDER):
        shown = np.arange(len(values))
        title = "Groups, in order"
    else:
        shown = weakest_first(report, result)[:most]
        title = "Groups, the surely weak first"
        if len(values) > most:
            title = f"The {most:,} most surely weak of {len(values):,} groups"

    denominators = values.denominators
    groups = [values.groups[code] for code in shown]
    judged = set(result._judged_groups)
    # Only so many cells get an interval, and the largest groups have the first claim.
    size_ranks = np.argsort(-result._group_rows[shown], kind="stable").argsort()
    rows: list[Row] = [
        [
            group_name(group),
            metric_cell(result, metric, group, size_rank),
            Cell(amount(denominators[group]), aside="" if group in judged else "left out"),
            *(number(result.value(name, group)) for name in other_metrics),
        ]
        for group, size_rank in zip(groups, size_ranks.tolist(), strict=True)
    ]
    notes = [_gap_note(result, values.gap), f"Mean over the groups: {number(values.mean)}"]
    if small := int(result._small.sum()):
        size = plural(report._settings.min_group, "row")
        notes.append(f"Gaps, means and rules leave out {plural(small, 'group')} of under {size}")
    if len(rows) > ROWS_WITH_INTERVALS:
        notes.append(f"Only the {ROWS_WITH_INTERVALS:,} largest groups have intervals here")
    header = [", ".join(result.by), metric, "out of", *other_metrics]
    table = DisplayTable(header, rows, title, ". ".join(notes) + ".", among=values.groups)
    return [table, *_difference_tables(report, result, most)]


def _gap_note(result: Result, largest: Gap) -> str:
    """The pair that differs most surely, and the largest gap if that is another pair's."""
    try:
        surest = result.gap_interval(result._settings.metrics[0])
    except InputError:
        return str(largest)
    if surest.between == (largest.highest, largest.lowest):
        return f"{largest} ({surest.span})"
    pair = " and ".join(map(group_name, surest.between))
    return (
        f"surest gap in {largest.metric}: {number(surest.estimate)}, between {pair} "
        f"({surest.span}). The largest, {number(largest.value)}, is less sure"
    )


def group_differences(result: Result) -> dict[Group, Difference]:
    """A later model's tests in each group: first the sure losses, and then the sure gains."""
    tests = result._compared_by_group
    order = {"worse": 0, "better": 1, "inconclusive": 2}
    groups = sorted(tests, key=lambda group: (order[tests[group].verdict], tests[group].p_value))
    return {group: tests[group] for group in groups}


def _difference_tables(report: Report, result: Result, most: int) -> list[DisplayTable]:
    if not (tests := group_differences(result)):
        return []
    rows: list[Row] = [
        [
            group_name(group),
            verdict_cell(test),
            number(test.baseline),
            number(test.candidate),
            with_interval(test.difference.estimate, test.difference),
            number(test.p_value),
        ]
        for group, test in list(tests.items())[:most]
    ]
    baseline = next(iter(report.results))
    header = [", ".join(result.by), "verdict", baseline, result.name, "difference", "p-value"]
    title = f"Against {baseline} in each group, on {report.metric}"
    if len(tests) > most:
        title += f": {most:,} of {len(tests):,}"
    note = f"The p-values have Holm's correction, for {plural(len(tests), 'test')}. {UNCORRECTED}"
    if len(result._judged_groups) > MOST_GROUPS_TESTED:
        note += f" Only the {MOST_GROUPS_TESTED} largest groups are tested here."
    return [DisplayTable(header, rows, title, note, labelled=2, among=tests)]
