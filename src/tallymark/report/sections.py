"""The tables of a report, which the terminal and the HTML page share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tallymark.counts.display import detail_tables, row_notes, sizes, unanswered
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.errors import InputError, listed, plural, spelled_for_report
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
from tallymark.sources.secrets import redact_parameters
from tallymark.uncertainty.bounds import UNSEEN_CLUSTER
from tallymark.uncertainty.difference import UNCORRECTED, Comparison

_SPEEDS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "rows_per_second": ("rows per second", lambda rate: amount(float(f"{rate:.2g}"))),
    "fit_seconds": (
        "fit time",
        lambda time: f"{time:,.1f} s" if time >= 1 else f"{time * 1000:.1f} ms",
    ),
}
_VALIDATION = {"validation_score": ("on validation rows", number)}
_OWN_LABELS_NOTE = (
    "The groups have labels of their own. Over all the rows, kappa and mcc would credit a model "
    "with telling the groups apart, so they are left out. Ask for them by group."
)
_MOST_LISTED = 6
_VALUES_IN_TEXT = 4


def report_blocks(report: Report) -> list[Block]:
    """A report as text: the findings first, each model's detail next, and the requirements last."""
    blocks: list[Block] = [Paragraphs(report.title, findings(report))]
    if notes := remarks(report):
        blocks.append(Paragraphs("Notes", notes))
    blocks += [*overview(report), *slice_tables(report), *parameters(report, _VALUES_IN_TEXT)]
    detailed = featured(report)
    for result in detailed:
        tables = [] if result.matrix is None else detail_tables(result.matrix, result.without)
        if result.multilabel is not None:
            tables.append(result.multilabel._label_table())
        tables += [*score_tables(report, result), *group_tables(report, result)]
        if tables and len(report.results) > 1:
            blocks.append(Paragraphs(f"== {result.name} =="))
        blocks += tables
    if others := len(report.results) - len(detailed):
        blocks.append(
            Paragraphs(f"The HTML report and the JSON also detail {plural(others, 'other model')}.")
        )
    return [*blocks, *check_tables(report.checks)]


def _run_facts(
    runs: Sequence[Run], kinds: Mapping[str, tuple[str, Callable[[Any], str]]]
) -> dict[str, list[str]]:
    """Each kind of fact that at least one run has: its title, and its text for each run."""
    facts = {kind: [getattr(run, key) for run in runs] for key, kind in kinds.items()}
    return {
        title: ["" if value is None else show(value) for value in values]
        for (title, show), values in facts.items()
        if any(value is not None for value in values)
    }


def headline(report: Report) -> DisplayTable:
    """The models side by side or, if there are many, a line each in the order of the ranking."""
    results = list(report.results.values())
    many = len(report.results) > FEW_MODELS
    if many:
        order = dict.fromkeys([*(place.name for place in report.ranking), *report.results])
        results = [report.results[name] for name in order]

    def cell(result: Result, name: str) -> Cell:
        if name not in result.metrics:
            return Cell("")
        # The `dict` holds only the listed intervals. Any other would take time to compute.
        interval = None if many else dict(result.intervals).get(name)
        return with_interval(result.metrics[name], interval)

    figures: dict[str, Sequence[str | Cell]] = {}
    columns_by_model = [list(score_columns(report, result.name).values()) for result in results]
    # A model without predicted labels is named after its columns already.
    show_columns = any(
        columns and ", ".join(columns) != result.name
        for columns, result in zip(columns_by_model, results, strict=True)
    )
    for name in dict.fromkeys(name for result in results for name in result.metrics):
        if name == "roc_auc" and show_columns:
            figures["scores in"] = [
                ", ".join(columns)
                if len(columns) <= _MOST_LISTED
                else plural(len(columns), "column")
                for columns in columns_by_model
            ]
        figures[name] = [cell(result, name) for result in results]
    # With three models or more, the ranking has the speeds.
    kinds = _VALIDATION | _SPEEDS if len(results) < 3 else _VALIDATION
    facts = _run_facts([result.run for result in results], kinds)
    names = [result.name for result in results]
    if many:
        lines = zip(names, *figures.values(), *facts.values(), strict=True)
        return DisplayTable(["model", *figures, *facts], list(lines), "Headline metrics")
    title = f"Headline metrics, with {report.level * 100:g}% intervals"
    counted = results[0]._counts_of(None) or results[0].curves
    if counted is not None and counted.clusters:
        title += f" over {counted.clusters}"
    rows: list[Row] = [[name, *cells] for name, cells in figures.items()]
    footer = [[name, *texts] for name, texts in facts.items()]
    return DisplayTable(["", *names], rows, title, footer=footer, across=True)


def remarks(report: Report) -> list[str]:
    """What a reader needs to weigh the headline: the rows, the classes, any missing interval."""
    notes = list(report.notes)
    results = list(report.results.values())
    first = results[0]
    errors = (result.curves.roc_auc_error for result in results if result.curves is not None)
    if error := max(errors, default=0):
        notes.append(f"Scores were pooled, which moves an AUC by at most {error:.1e}.")
    if first.matrix is not None and first.matrix.total:
        notes += _class_remarks(report, first.matrix)
    elif first.multilabel is not None:
        notes.append(f"{first.multilabel._size_note()}.")
    elif report.rows.dropped or report.rows.ignored or not first._settings.classes:
        notes.append(f"{report.rows}.")
    if report.rows.fitted or report.rows.unused or report.rows.read == 0:
        notes.append(f"{report.rows}.")
    intervals = (interval for result in results for interval in result.intervals.values())
    if any(interval and interval.unseen_cluster for interval in intervals):
        notes.append(spelled_for_report(UNSEEN_CLUSTER))
    try:
        for result in results:
            for name, interval in result.intervals.items():
                if interval is None:
                    result.interval(name)  # This raises the reason why it is missing.
    except InputError as reason:
        notes.append(spelled_for_report(reason))
    return notes


def _class_remarks(report: Report, matrix: ConfusionMatrix[Label]) -> list[str]:
    shares = matrix.support.array / matrix.total
    largest = np.argsort(-shares, kind="stable")[:_MOST_LISTED]
    percentages = {str(matrix.labels[code]): percent(shares[code]) for code in largest}
    names = ", ".join(
        f"{short} ({percentages[name]})" for name, short in short_names(percentages, 40).items()
    )
    rest = ", ..." if len(shares) > _MOST_LISTED else "."
    notes = [f"{sizes(matrix, report.rows.counted)}: {names}{rest}"]
    if left_out := ", ".join(row_notes(matrix.dropped, matrix.ignored, matrix.elementwise)):
        notes.append(f"{left_out.capitalize()}.")
    notes += [
        f"{result.name or 'Model'}: {unanswered(result.matrix)} with no prediction, "
        "counted as misses."
        for result in report.results.values()
        if result.matrix is not None and result.matrix.missing_predictions.array.any()
    ]
    if next(iter(report.results.values()))._groups_have_own_labels:
        return [*notes, _OWN_LABELS_NOTE]
    notes.append(
        f"Always guessing the commonest class scores accuracy {number(shares.max())}, "
        f"balanced_accuracy {number(1 / np.count_nonzero(shares))}."
    )
    return notes


def ranking(places: Sequence[Place], metric: str, runs: Sequence[Run] = ()) -> DisplayTable:
    """The leaderboard: a line for each model, best first, with its speed if it was run."""
    speeds = _run_facts(runs, _SPEEDS)
    rows: list[Row] = []
    for position, place in enumerate(places):
        verdict = Cell("may be as good", GOOD / 2)
        if place.p_value is None:
            verdict = Cell("not tested") if position or place.value is None else Cell("best", GOOD)
        elif place.worse:
            verdict = Cell("worse", BAD)
        value = with_interval(as_float(place.value), place.interval)
        p_value = "" if place.p_value is None else number(place.p_value)
        rest = [texts[position] for texts in speeds.values()] or [p_value]
        rows.append([str(position + 1), place.name, value, verdict, *rest])
    levels = [place.interval.level for place in places if place.interval]
    title = "Ranking" + (f", with {levels[0] * 100:g}% intervals" if levels else "")
    note = ""
    if any(place.p_value is not None for place in places):
        note = (
            "Each model is tested against the best, allowing for that being picked on these rows."
        )
    header = ["", "model", metric, "verdict", *(speeds or ["p-value"])]
    return DisplayTable(header, rows, title, note, labelled=2)


def overview(report: Report) -> list[DisplayTable]:
    """How the models stand against each other."""
    if len(report.results) < 3:
        return [headline(report), *comparisons(report)]
    runs = [report.results[place.name].run for place in report.ranking]
    return [ranking(report.ranking, report.metric, runs), headline(report), *comparisons(report)]


def _parameter_text(name: str, value: object, most: int) -> str:
    """A parameter as `name=value`, or a bare value. A list shows at most `most` of its items."""
    if isinstance(value, dict):
        items = [_parameter_text(key, item, most) for key, item in value.items()]
        text = "{" + ", ".join(items) + "}"
    elif isinstance(value, list):
        items = [_parameter_text("", item, most) for item in value[:most]]
        if len(value) > most:
            items.append(f"and {len(value) - most:,} more")
        text = "[" + ", ".join(items) + "]"
    else:
        text = f"{value:.4g}" if isinstance(value, float) else str(value)
    return f"{name}={text}" if name else text


def parameters(report: Report, most: int) -> list[DisplayTable]:
    """The parameters of the models that were run. A list shows at most `most` of its values."""
    runs = {name: result.run for name, result in report.results.items()}
    rows = []
    for name, run in runs.items():
        pairs = redact_parameters(run.parameters or {}).items()
        text = ", ".join(
            _parameter_text(key, value, most) for key, value in pairs if key != "labels"
        )
        if text:
            rows.append([name, text])
    fitted = all(runs[name].fit_seconds is not None for name, _ in rows)
    title = "Fitted parameters" if fitted else "Parameters"
    return [DisplayTable([], rows, title, prose=True)] if rows else []


def comparisons(report: Report) -> list[DisplayTable]:
    """Each model's verdict against the first, in a table for each kind of test that was made."""
    rows_by_kind: dict[tuple[str, float, int], list[Row]] = defaultdict(list)
    baseline, *others = report.results.values()
    for result in others:
        test = result.comparison
        if test is None:
            continue
        sides = (test.won, test.lost) if isinstance(test, Comparison) else ()
        changed = (amount(rows.array.sum()) for rows in sides)
        difference = with_interval(test.difference.estimate, test.difference)
        rows_by_kind[test.metric, test.difference.level, test.family].append(
            [result.name, verdict_cell(test), difference, number(test.p_value), *changed]
        )
    counts = baseline._counts_of(None)
    is_multilabel = baseline.multilabel is not None
    if counts and counts.weighted:
        unit = "weight"
    elif is_multilabel:
        unit = "decisions"
    else:
        unit = "rows"
    header = ["", "verdict", "difference", "p-value", f"{unit} won", f"{unit} lost"]
    tables = []
    for (metric, level, family), rows in rows_by_kind.items():
        title = f"Against {baseline.name}, on {metric}"
        if level != report.level:
            title += f", with {level * 100:g}% intervals"
        note = "The p-values have no correction for their number." if len(rows) > 1 else ""
        if family > 1:
            note = f"The p-values have Holm's correction, for {family} tests. {UNCORRECTED}"
        if is_multilabel and len(rows[0]) == len(header):
            note = f"{note} Each label of each row is a decision that can be won or lost.".strip()
        tables.append(
            DisplayTable(header[: len(rows[0])], rows, title=title, note=note, labelled=2)
        )
    return tables


def score_tables(report: Report, result: Result, most: int = ROWS_IN_TEXT) -> list[DisplayTable]:
    """Each class's AUC and average precision beside its column, if every class has a score."""
    curves = result.curves
    if not isinstance(curves, CurvesByClass):
        return []
    areas = curves.roc_auc.array
    columns = score_columns(report, result.name)
    title = "Scores, one class against the rest"
    codes: Iterable[int] = range(len(areas))
    if len(areas) > most:
        codes = np.argsort(areas, kind="stable")[:most]
        title += f": the {most:,} worst of {len(areas):,} classes"
    figures = np.column_stack((areas, curves.average_precision.array))
    rows = []
    for code in codes:
        label = curves.labels[code]
        rows.append([str(label), columns.get(label, ""), *map(number, figures[code])])
    means = [
        "macro average, all classes" if result.without else "macro average",
        "",
        *map(number, (curves.roc_auc.macro, curves.average_precision.macro)),
    ]
    header = ["class", "column" if columns else "", "roc_auc", "average_precision"]
    note = f"This average includes {listed(result.without)}." if result.without else ""
    return [DisplayTable(header, rows, title, note, [means], labelled=2, among=curves.labels)]


def _outcome_cell(passed: bool) -> Cell:
    return Cell("pass", GOOD) if passed else Cell("FAIL", BAD)


def worst_first(checks: Iterable[Check]) -> list[Check]:
    """The failures first, and among those each rule's worst."""
    return sorted(checks, key=lambda check: (check.passed, not check.remark))


def _explained(check: Check) -> str:
    source = f"The rule is from {check.source}." if check.source and not check.passed else ""
    outcome = f"{check.subject}: {check.detail}"
    more = f"{check.remark} {source}".strip()
    return f"{outcome.removesuffix('.')}. {more}" if more else outcome


def rule_tables(checks: Checks) -> list[DisplayTable]:
    """A line for each rule, those that failed first."""
    by_rule: dict[str, list[Check]] = defaultdict(list)
    for check in worst_first(checks):
        by_rule[check.rule].append(check)
    rows: list[Row] = [
        [
            _outcome_cell(outcomes[0].passed),
            rule,
            f"{sum(not check.passed for check in outcomes):,} of {len(outcomes):,}",
            _explained(outcomes[0]),
        ]
        for rule, outcomes in by_rule.items()
    ]
    failed = f"{len(checks.failures):,} of {plural(len(checks), 'check')} failed"
    title = f"Requirements: {'all passed' if checks.passed else failed}"
    header = ["outcome", "rule", "checks failed", "for example"]
    return [DisplayTable(header, rows, title, labelled=2, prose=True)] if rows else []


def listed_checks(checks: Sequence[Check], title: str, most: int) -> DisplayTable:
    """A line for each of some checks."""
    rows: list[Row] = [
        [_outcome_cell(check.passed), check.rule, check.subject, check.detail]
        for check in checks[:most]
    ]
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
