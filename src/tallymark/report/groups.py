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
    figure,
    verdict_cell,
    with_interval,
)
from tallymark.uncertainty.difference import UNCORRECTED, Difference

_MOST_IN_ORDER = 60


def group_tables(report: Report, result: Result, most: int = ROWS_IN_TEXT) -> list[DisplayTable]:
    """The groups in their own order or else the surely weak first, and any tests in them."""
    metric = report.metric
    if not (result.by and result.has(metric)):
        return []
    values = result.by_group(metric)
    names = dict.fromkeys((*report._settings.names, "roc_auc"))
    others = [name for name in names if name != metric and name in result.metrics]
    if has_ordered_groups(result) and len(values) <= max(most, _MOST_IN_ORDER):
        shown, title = np.arange(len(values)), "Groups, in order"
    else:
        shown, title = weakest_first(report, result)[:most], "Groups, the surely weak first"
        title = (
            f"The {most:,} most surely weak of {len(values):,} groups"
            if len(values) > most
            else title
        )

    wholes, groups = values.denominators, [values.groups[i] for i in shown]
    judged = set(result._judged_groups)
    by_size = np.argsort(-result._group_rows[shown], kind="stable").argsort()
    rows: list[Row] = [
        [
            group_name(group),
            figure(result, metric, group, position),
            Cell(amount(wholes[group]), aside="" if group in judged else "left out"),
            *(number(result.value(name, group)) for name in others),
        ]
        for group, position in zip(groups, by_size.tolist(), strict=True)
    ]
    notes = [_gap_note(result, values.gap), f"Mean over the groups: {number(values.mean)}"]
    if small := int(result._small.sum()):
        size = plural(report._settings.min_group, "row")
        notes.append(f"Gaps, means and rules leave out {plural(small, 'group')} of under {size}")
    if len(rows) > ROWS_WITH_INTERVALS:
        notes.append(f"Only the {ROWS_WITH_INTERVALS:,} largest groups have intervals here")
    header = [", ".join(result.by), metric, "out of", *others]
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
    return dict(sorted(tests.items(), key=lambda x: (order[x[1].verdict], x[1].p_value)))


def _difference_tables(report: Report, result: Result, most: int) -> list[DisplayTable]:
    if not (tests := group_differences(result)):
        return []
    rows: list[Row] = [
        [
            group_name(group),
            verdict_cell(found),
            number(found.baseline),
            number(found.candidate),
            with_interval(found.difference.estimate, found.difference),
            number(found.p_value),
        ]
        for group, found in list(tests.items())[:most]
    ]
    baseline = next(iter(report.results))
    header = [", ".join(result.by), "verdict", baseline, result.name, "difference", "p-value"]
    title = f"Against {baseline} in each group, on {report.metric}"
    title += f": {most:,} of {len(tests):,}" * (len(tests) > most)
    note = f"The p-values have Holm's correction, for {plural(len(tests), 'test')}. {UNCORRECTED}"
    if len(result._judged_groups) > MOST_GROUPS_TESTED:
        note += f" Only the {MOST_GROUPS_TESTED} largest groups are tested here."
    return [DisplayTable(header, rows, title, note, labelled=2, among=tests)]
