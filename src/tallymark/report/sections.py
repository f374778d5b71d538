"""The tables of a report, which the terminal and the HTML page share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tallymark.counts.display import detail_tables, row_notes, sizes, unanswered
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.errors import InputError, for_any_reader, listed, plural
from tallymark.inputs.values import Label
from tallymark.pipeline.featured import FEW_MODELS, featured, score_columns
from tallymark.pipeline.report import Report
from tallymark.pipeline.requirements import Checks
from tallymark.pipeline.results import Result
from tallymark.pipeline.schema import Check, Place, Run, as_float
from tallymark.render.names import short_names
from tallymark.render.tables import (
    Block,
    Cell,
    DisplayTable,
    Paragraphs,
    Row,
    amount,
    number,
    percent,
)
from tallymark.report.cells import BAD, GOOD, ROWS_IN_TEXT, verdict_cell, with_interval
from tallymark.report.findings import findings, slice_tables
from tallymark.report.groups import group_tables
from tallymark.scores.by_class import CurvesByClass
from tallymark.sources.secrets import hiding_secrets
from tallymark.uncertainty.bounds import UNSEEN_CLUSTER
from tallymark.uncertainty.difference import UNCORRECTED, Comparison

_SPEEDS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "rows_per_second": ("rows per second", lambda rate: amount(float(f"{rate:.2g}"))),
    "fit_seconds": ("fit time", lambda x: f"{x:,.1f} s" if x >= 1 else f"{x * 1000:.1f} ms"),
}
_VALIDATION = {"validation_score": ("on validation rows", number)}
_TASKS = (
    "The groups have labels of their own. Over all the rows, kappa and mcc would credit a model "
    "with telling the groups apart, so they are left out. Ask for them by group."
)
_SHARES_SHOWN = 6
_VALUES_IN_TEXT = 4


def report_blocks(report: Report) -> list[Block]:
    """A report as text: the findings first, each model's detail next, and the requirements last."""
    blocks: list[Block] = [Paragraphs(report.title, findings(report))]
    blocks += [Paragraphs("Notes", notes)] if (notes := remarks(report)) else []
    blocks += [*overview(report), *slice_tables(report)]
    blocks += parameters(report, _VALUES_IN_TEXT)
    for result in (few := featured(report)):
        own = [] if result.matrix is None else detail_tables(result.matrix, result.without)
        own += [] if result.multilabel is None else [result.multilabel._label_table()]
        own += [*score_tables(report, result), *group_tables(report, result)]
        blocks += [Paragraphs(f"== {result.name} ==")] if own and len(report.results) > 1 else []
        blocks += own
    if others := len(report.results) - len(few):
        blocks.append(
            Paragraphs(f"The HTML report and the JSON also detail {plural(others, 'other model')}.")
        )
    return [*blocks, *check_tables(report.checks)]


def _facts(
    runs: Sequence[Run], kinds: Mapping[str, tuple[str, Callable[[Any], str]]]
) -> dict[str, list[str]]:
    """What is known of any of some runs, under its title."""
    facts = {kind: [getattr(run, key) for run in runs] for key, kind in kinds.items()}
    return {
        title: ["" if value is None else show(value) for value in values]
        for (title, show), values in facts.items()
        if any(value is not None for value in values)
    }


def headline(report: Report) -> DisplayTable:
    """The models side by side or, if there are many, a line each in the order of the ranking."""
    results, many = list(report.results.values()), len(report.results) > FEW_MODELS
    if many:
        order = dict.fromkeys([*(place.name for place in report.ranking), *report.results])
        results = [report.results[name] for name in order]

    def cell(result: Result, name: str) -> Cell:
        found = None if many else dict(result.intervals).get(name)  # others would take time
        return with_interval(result.metrics[name], found) if name in result.metrics else Cell("")

    figures: dict[str, Sequence[str | Cell]] = {}
    columns = [list(score_columns(report, result.name).values()) for result in results]
    # A model without predicted labels is named after its columns already.
    unsaid = any(x and ", ".join(x) != r.name for x, r in zip(columns, results, strict=True))
    for name in dict.fromkeys(name for result in results for name in result.metrics):
        if name == "roc_auc" and unsaid:
            figures["scores in"] = [
                ", ".join(x) if len(x) <= _SHARES_SHOWN else plural(len(x), "column")
                for x in columns
            ]
        figures[name] = [cell(result, name) for result in results]
    # With three models or more, the ranking has the speeds.
    facts = _facts([x.run for x in results], _VALIDATION | (_SPEEDS if len(results) < 3 else {}))
    names = [result.name for result in results]
    if many:
        lines = zip(names, *figures.values(), *facts.values(), strict=True)
        return DisplayTable(["model", *figures, *facts], list(lines), "Headline metrics")
    title = f"Headline metrics, with {report.level * 100:g}% intervals"
    counted = results[0]._counts_of(None) or results[0].curves
    title += f" over {counted.clusters}" if counted is not None and counted.clusters else ""
    rows: list[Row] = [[name, *cells] for name, cells in figures.items()]
    footer = [[name, *texts] for name, texts in facts.items()]
    return DisplayTable(["", *names], rows, title, footer=footer, across=True)


def remarks(report: Report) -> list[str]:
    """What a reader needs to weigh the headline: the rows, the classes, any missing interval."""
    said, results = list(report.notes), list(report.results.values())
    if error := max((x.curves.roc_auc_error for x in results if x.curves is not None), default=0):
        said.append(f"Scores were pooled, which moves an AUC by at most {error:.1e}.")
    if (matrix := results[0].matrix) is not None and matrix.total:
        said += _class_remarks(report, matrix)
    elif (tags := results[0].multilabel) is not None:
        said.append(f"{tags._size_note()}.")
    elif report.rows.dropped or report.rows.ignored or not results[0]._settings.classes:
        said.append(f"{report.rows}.")
    if report.rows.fitted or report.rows.unused or report.rows.read == 0:
        said.append(f"{report.rows}.")
    shown = (found for result in results for found in result.intervals.values() if found)
    if any(found.unseen_cluster for found in shown):
        said.append(for_any_reader(UNSEEN_CLUSTER))
    try:
        for result in results:
            for name in (name for name, found in result.intervals.items() if found is None):
                result.interval(name)
    except InputError as reason:
        said.append(for_any_reader(reason))
    return said


def _class_remarks(report: Report, matrix: ConfusionMatrix[Label]) -> list[str]:
    shares = matrix.support.array / matrix.total
    largest = np.argsort(-shares, kind="stable")[:_SHARES_SHOWN]
    shown = {str(matrix.labels[i]): percent(shares[i]) for i in largest}
    names = ", ".join(f"{text} ({shown[x]})" for x, text in short_names(shown, 40).items())
    rest = ", ..." if len(shares) > _SHARES_SHOWN else "."
    said = [f"{sizes(matrix, report.rows.counted)}: {names}{rest}"]
    if notes := ", ".join(row_notes(matrix.dropped, matrix.ignored, matrix.elementwise)):
        said.append(f"{notes.capitalize()}.")
    said += [
        f"{x.name or 'Model'}: {unanswered(x.matrix)} with no prediction, counted as misses."
        for x in report.results.values()
        if x.matrix is not None and x.matrix.missing_predictions.array.any()
    ]
    if next(iter(report.results.values()))._groups_have_own_labels:
        return [*said, _TASKS]
    said.append(
        f"Always guessing the commonest class scores accuracy {number(shares.max())}, "
        f"balanced_accuracy {number(1 / np.count_nonzero(shares))}."
    )
    return said


def ranking(places: Sequence[Place], metric: str, runs: Sequence[Run] = ()) -> DisplayTable:
    """The leaderboard: a line for each model, best first, with its speed if it was run."""
    speeds = _facts(runs, _SPEEDS)
    rows: list[Row] = []
    for position, place in enumerate(places):
        verdict = Cell("may be as good", GOOD / 2)
        if place.p_value is None:
            verdict = Cell("not tested") if position or place.value is None else Cell("best", GOOD)
        elif place.worse:
            verdict = Cell("worse", BAD)
        value = with_interval(as_float(place.value), place.interval)
        p_value = "" if place.p_value is None else number(place.p_value)
        rest = [x[position] for x in speeds.values()] or [p_value]
        rows.append([str(position + 1), place.name, value, verdict, *rest])
    levels = [place.interval.level for place in places if place.interval]
    title = "Ranking" + (f", with {levels[0] * 100:g}% intervals" if levels else "")
    note = "Each model is tested against the best, allowing for that being picked on these rows."
    note *= any(place.p_value is not None for place in places)
    header = ["", "model", metric, "verdict", *(speeds or ["p-value"])]
    return DisplayTable(header, rows, title, note, labelled=2)


def overview(report: Report) -> list[DisplayTable]:
    """How the models stand against each other."""
    if len(report.results) < 3:
        return [headline(report), *comparisons(report)]
    runs = [report.results[place.name].run for place in report.ranking]
    return [ranking(report.ranking, report.metric, runs), headline(report), *comparisons(report)]


def parameters(report: Report, most: int) -> list[DisplayTable]:
    """The parameters of the models that were run. Of a list, only so many values are shown."""

    def written(name: str, value: object) -> str:
        if isinstance(value, dict):
            text = "{" + ", ".join(written(*pair) for pair in value.items()) + "}"
        elif isinstance(value, list):
            rest = [f"and {len(value) - most:,} more"] * (len(value) > most)
            text = "[" + ", ".join([written("", x) for x in value[:most]] + rest) + "]"
        else:
            text = f"{value:.4g}" if isinstance(value, float) else str(value)
        return f"{name}={text}" if name else text

    runs = {name: result.run for name, result in report.results.items()}
    said = {
        name: ", ".join(
            written(*x) for x in hiding_secrets(run.parameters or {}).items() if x[0] != "labels"
        )
        for name, run in runs.items()
    }
    rows = [[name, text] for name, text in said.items() if text]
    fitted = all(runs[name].fit_seconds is not None for name, _ in rows)
    title = "Fitted parameters" if fitted else "Parameters"
    return [DisplayTable([], rows, title, prose=True)] if rows else []


def comparisons(report: Report) -> list[DisplayTable]:
    """Each model's verdict against the first, in a table for each kind of test that was made."""
    kinds: dict[tuple[str, float, int], list[Row]] = defaultdict(list)
    baseline, *others = report.results.values()
    for result in others:
        if (found := result.comparison) is None:
            continue
        sides = (found.won, found.lost) if isinstance(found, Comparison) else ()
        changed = (amount(rows.array.sum()) for rows in sides)
        difference = with_interval(found.difference.estimate, found.difference)
        kinds[found.metric, found.difference.level, found.family].append(
            [result.name, verdict_cell(found), difference, number(found.p_value), *changed]
        )
    counts, of_labels = baseline._counts_of(None), baseline.multilabel is not None
    unit = "weight" if counts and counts.weighted else "decisions" if of_labels else "rows"
    header = ["", "verdict", "difference", "p-value", f"{unit} won", f"{unit} lost"]
    tables = []
    for (metric, level, family), rows in kinds.items():
        title = f"Against {baseline.name}, on {metric}"
        title += "" if level == report.level else f", with {level * 100:g}% intervals"
        note = "The p-values have no correction for their number." if len(rows) > 1 else ""
        if family > 1:
            note = f"The p-values have Holm's correction, for {family} tests. {UNCORRECTED}"
        if of_labels and len(rows[0]) == len(header):
            note = f"{note} Each label of each row is a decision that can be won or lost.".strip()
        tables.append(
            DisplayTable(header[: len(rows[0])], rows, title=title, note=note, labelled=2)
        )
    return tables


def score_tables(report: Report, result: Result, most: int = ROWS_IN_TEXT) -> list[DisplayTable]:
    """Each class's areas, beside its column, where there is a score for each."""
    if not isinstance(curves := result.curves, CurvesByClass):
        return []
    areas, columns = curves.roc_auc.array, score_columns(report, result.name)
    codes = np.argsort(areas, kind="stable")[:most] if len(areas) > most else range(len(areas))
    title = "Scores, one class against the rest"
    title += f": the {most:,} worst of {len(areas):,} classes" * (len(areas) > most)
    figures = np.column_stack((areas, curves.average_precision.array))
    rows = [
        [str(label := curves.labels[i]), columns.get(label, ""), *map(number, figures[i])]
        for i in codes
    ]
    means = [
        "macro average" + ", all classes" * bool(result.without),
        "",
        *map(number, (curves.roc_auc.macro, curves.average_precision.macro)),
    ]
    header = ["class", "column" if columns else "", "roc_auc", "average_precision"]
    note = f"This average includes {listed(result.without)}." if result.without else ""
    return [DisplayTable(header, rows, title, note, [means], labelled=2, among=curves.labels)]


def _outcome(passed: bool) -> Cell:
    return Cell("pass", GOOD) if passed else Cell("FAIL", BAD)


def worst_first(checks: Iterable[Check]) -> list[Check]:
    """The failures first, and among those each rule's worst."""
    return sorted(checks, key=lambda check: (check.passed, not check.remark))


def _explained(check: Check) -> str:
    source = f"The rule is from {check.source}." if check.source and not check.passed else ""
    found, more = f"{check.subject}: {check.detail}", f"{check.remark} {source}".strip()
    return f"{found.removesuffix('.')}. {more}" if more else found


def rule_tables(checks: Checks) -> list[DisplayTable]:
    """A line for each rule, those that failed first."""
    by_rule: dict[str, list[Check]] = defaultdict(list)
    for check in worst_first(checks):
        by_rule[check.rule].append(check)
    rows: list[Row] = [
        [
            _outcome(own[0].passed),
            rule,
            f"{sum(not check.passed for check in own):,} of {len(own):,}",
            _explained(own[0]),
        ]
        for rule, own in by_rule.items()
    ]
    failed = f"{len(checks.failures):,} of {plural(len(checks), 'check')} failed"
    title = f"Requirements: {'all passed' if checks.passed else failed}"
    header = ["outcome", "rule", "checks failed", "for example"]
    return [DisplayTable(header, rows, title, labelled=2, prose=True)] if rows else []


def listed_checks(checks: Sequence[Check], title: str, most: int) -> DisplayTable:
    """A line for each of some checks."""
    rows: list[Row] = [[_outcome(x.passed), x.rule, x.subject, x.detail] for x in checks[:most]]
    note = f"and {len(checks) - most:,} more" if len(checks) > most else ""
    return DisplayTable(
        ["outcome", "rule", "where", "found"], rows, title, note, labelled=3, prose=True
    )


def check_tables(checks: Checks) -> list[DisplayTable]:
    """The summary of the rules, and then the failures unless it has shown them all."""
    failures = worst_first(checks.failures)
    if len({check.rule for check in failures}) == len(failures):
        return rule_tables(checks)
    return [*rule_tables(checks), listed_checks(failures, "Failed checks", ROWS_IN_TEXT)]
