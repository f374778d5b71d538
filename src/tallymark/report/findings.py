"""What a report leads with: which model is better and why, and where each is weak."""

from collections.abc import Iterator, Sequence

import numpy as np

from tallymark.counts.by_group import group_name
from tallymark.errors import listed, quoted
from tallymark.pipeline.featured import direction, featured, grouping, weakest_first
from tallymark.pipeline.report import Report
from tallymark.pipeline.results import Result
from tallymark.pipeline.schema import as_float
from tallymark.render.tables import DisplayTable, Row, amount, number
from tallymark.report.cells import with_interval
from tallymark.report.groups import group_differences
from tallymark.slices.conditions import Slice
from tallymark.uncertainty.difference import Comparison

_MOST_NAMED = 3
_ROUNDING = 1e-9
_VERDICTS = {
    "better": "is better than",
    "worse": "is worse than",
    "inconclusive": "is not shown to differ from",
}


def findings(report: Report) -> list[str]:
    """A few sentences on how the models compare, and then on each model's weak spots."""
    baseline, *others = report.results.values()
    if len(others) > 1:
        paragraphs = list(_ranking_sentence(report))
    else:
        paragraphs = [" ".join(_comparison_sentences(baseline, other)) for other in others]
    paragraphs += [" ".join(_weakness_sentences(report, result)) for result in featured(report)]
    return list(filter(None, paragraphs))


def _ranking_sentence(report: Report) -> Iterator[str]:
    best, *others = report.ranking
    if best.value is not None:
        close = [place.name for place in others if not place.worse]
        rest = (
            f"but {listed(close, _MOST_NAMED)} may be as good" if close else "and beats every other"
        )
        yield f"{best.name} is best on {report.metric}, at {number(best.value)}, {rest}."


def _comparison_sentences(baseline: Result, candidate: Result) -> Iterator[str]:
    """The verdict, and the classes and groups that explain it."""
    comparison = candidate.comparison
    if comparison is None:
        return
    yield (
        f"{candidate.name} {_VERDICTS[comparison.verdict]} {baseline.name}: {comparison.metric} "
        f"{number(comparison.candidate)} against {number(comparison.baseline)}, a difference of "
        f"{comparison.difference}."
    )
    if sensitivity := comparison._sensitivity_note():
        yield sensitivity
    if isinstance(comparison, Comparison) and len(comparison.won) > 1:
        gains = comparison.won.array - comparison.lost.array
        for verb, amounts in (("gains", gains), ("loses", -gains)):
            if len(amounts) and amounts.max() > 0:
                label = quoted(comparison.won.labels[amounts.argmax()])
                yield f"It {verb} most on {label} (a net {amount(amounts.max())})."
    tests = group_differences(candidate)
    sides = []
    for verdict in ("better", "worse"):
        groups = [group_name(group) for group, test in tests.items() if test.verdict == verdict]
        if groups:
            sides.append(f"{verdict} in {listed(groups, _MOST_NAMED)}")
    if sides:
        yield f"By {grouping(candidate)}, it is {', and '.join(sides)}."


def _weakness_sentences(report: Report, result: Result) -> Iterator[str]:
    name = result.name or "The model"
    metric = report.metric
    if len(report.results) == 1 and result.has(metric) and not np.isnan(result.value(metric)):
        estimate = result.intervals[metric] or number(result.value(metric))
        yield f"{name} has {metric} {estimate}."
        if result.matrix and ((recall := result.matrix.recall.array) < 1).any():
            worst = int(np.nanargmin(recall))
            label = quoted(result.matrix.labels[worst])
            yield f"Its lowest recall is {number(recall[worst])}, on {label}."
        name = "It"
    if result.slices:
        weak = result.slices[0]
        there, elsewhere = number(weak.interval.estimate), number(as_float(weak.elsewhere))
        measure = _share_right(result)
        yield f"{name} is weak where {weak}: {measure} {there}, against {elsewhere} elsewhere."
    elif result.slices is not None:
        yield f"{name} has no weak slice that could be confirmed."
    elif len(result._judged_groups) > 1 and result.has(metric):
        group = result.group_names[weakest_first(report, result)[0]]
        value, overall = result.value(metric, group), result.value(metric)
        if direction(report) * (value - overall) < -_ROUNDING:
            where = f"{grouping(result)} {quoted(group_name(group))}"
            yield f"{name} is most surely weak in {where}, at {number(value)}."
    baseline = next(iter(report.results))
    if result.regressions:
        worse = result.regressions[0]
        drop = number(-worse.interval.estimate)
        yield f"It is worse than {baseline} where {worse}, by {drop} in {_share_right(result)}."
    elif result.regressions is not None and result.name != baseline:
        yield f"No slice was confirmed in which it is worse than {baseline}."


def _share_right(result: Result) -> str:
    """The name of the metric that slices are measured by."""
    return "accuracy" if result.multilabel is None else "exact_match"


def slice_tables(report: Report) -> list[DisplayTable]:
    """Each featured model's slices and regressions, and a few wrong rows of each."""
    baseline = next(iter(report.results))
    tables = []
    for result in featured(report):
        name = result.name
        tables += _tables_of_slices(result.slices, f"Where {name} is weak", _share_right(result))
        title = f"Where {name} is worse than {baseline}"
        tables += _tables_of_slices(
            result.regressions, title, f"difference in {_share_right(result)}"
        )
    return tables


def _tables_of_slices(
    slices: Sequence[Slice] | None, title: str, measure: str
) -> list[DisplayTable]:
    if not slices:
        return []
    rows: list[Row] = [
        [
            amount(slice_.rows),
            with_interval(slice_.interval.estimate, slice_.interval),
            number(as_float(slice_.elsewhere)),
            number(slice_.p_value),
            str(slice_),
        ]
        for slice_ in slices
    ]
    header = ["rows", measure, "elsewhere", "p-value", "slice"]
    note = "Slices are found on half of the rows, and confirmed and measured on the other half."
    tables = [DisplayTable(header, rows, title, note, labelled=0, prose=True)]
    for slice_ in slices:
        names = slice_.example_columns
        tables.append(
            DisplayTable(names, slice_.examples, f"Wrong rows where {slice_}", labelled=len(names))
        )
    return tables
