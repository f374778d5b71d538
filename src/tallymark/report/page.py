"""One self-contained HTML page: no request leaves it."""

import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple, cast

import attrs

from tallymark.counts import display
from tallymark.counts.by_group import ByGroup
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.multilabel import Multilabel
from tallymark.errors import InputError, needs_extra, printable, quoted
from tallymark.inputs.values import L, Label
from tallymark.pipeline.featured import featured, has_ordered_groups
from tallymark.pipeline.origin import Origin
from tallymark.pipeline.report import Report, rows_of
from tallymark.pipeline.results import Result
from tallymark.pipeline.settings import Settings
from tallymark.render.colours import FAIR_RECALL
from tallymark.render.names import short_names
from tallymark.render.tables import DisplayTable, Row, amount, escaped
from tallymark.report import sections
from tallymark.report.cells import metric_cell
from tallymark.report.findings import findings, slice_tables
from tallymark.report.groups import group_tables
from tallymark.scores.labelled_scores import AnyCurves
from tallymark.uncertainty.difference import Difference

if TYPE_CHECKING:
    from tallymark.plot.figures import Panel

_MOST_GRID_CLASSES = 14
_MOST_ROWS = 25_000
_MOST_VALUES = 100
_MATRIX_LEGEND = f"A boxed cell is right: blue above {FAIR_RECALL:.0%} of its class, and red below."


class _StyledTable(NamedTuple):
    """A table, and the CSS classes that tell the page's style and script how to treat it."""

    table: DisplayTable
    kind: str = ""


class _Section(NamedTuple):
    title: str
    tables: Sequence[_StyledTable]
    panels: "Sequence[Panel]" = ()
    folded: bool = False


def html_report(
    results: ConfusionMatrix[L] | ByGroup[L] | Mapping[str, ConfusionMatrix[L] | ByGroup[L]],
    path: str | os.PathLike[str] | None = None,
    *,
    scores: AnyCurves | None = None,
    comparisons: Mapping[str, Difference] | None = None,
    title: str = "Classifier report",
) -> str:
    """The HTML report of one or several models, also written to `path` if there is one.

    Args:
        results: A matrix, the result of `confusion_by`, or a mapping of either by model name.
        path: A file to replace, atomically.
        scores: The first model's `curves` or `curves_by_class`.
        comparisons: By model name, the result of `compare` against the first model.
        title: The page's title.

    Returns:
        The page, which loads nothing from elsewhere.

    >>> import tallymark
    >>> page = html_report(tallymark.confusion(["cat", "dog", "dog"], ["cat", "dog", "cat"]))
    >>> "taken for cat (1)" in page
    True
    """
    named = {"model": results} if isinstance(results, ConfusionMatrix | ByGroup) else results
    if not (
        isinstance(named, Mapping)
        and named
        and all(isinstance(counts, ConfusionMatrix | ByGroup) for counts in named.values())
    ):
        raise InputError(
            f"A report needs a matrix, groups, or a mapping of them, not {quoted(results)}."
        )
    compared = comparisons or {}
    by_model: dict[str, Result] = {}
    settings = Settings([next((test.metric for test in compared.values()), "accuracy")])
    if not compared.keys() <= set(list(named)[1:]):
        raise InputError("comparisons must be named after models in results, other than the first.")
    for name, result in cast(Mapping[str, ConfusionMatrix[Label] | ByGroup[Label]], named).items():
        matrix, groups = (result.overall, result) if isinstance(result, ByGroup) else (result, None)
        curves = None if by_model else scores  # The scores are the first model's.
        by_model[str(name)] = Result(
            str(name), matrix, groups, curves, compared.get(name), settings=settings
        )
    rows = rows_of(next(iter(by_model.values())))
    return Report(title, by_model, rows, settings=settings).to_html(path)


def report_html(report: Report) -> str:
    """The page of a report."""
    with needs_extra("cli"):
        import jinja2
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"printable": printable, "escaped": escaped}
    detailed = {result.name: result for result in featured(report)}
    overview: list[Panel] = []
    boundaries: list[Panel] = []
    curves: dict[str, list[Panel]] = {}
    has_plots = report._trial or any(
        result.curves is not None or has_ordered_groups(result)
        for result in report.results.values()
    )
    can_plot = not has_plots or find_spec("matplotlib") is not None
    if has_plots and can_plot:
        from tallymark.plot import figures

        environment.globals["draw"] = figures.as_svg
        paintings, thresholds = figures.painting_panels(report)
        overview = [*figures.trend_panels(report), *figures.overlaid_panels(report)]
        boundaries = [*paintings, *thresholds]
        curves = {name: figures.score_panels(report, result) for name, result in detailed.items()}
    parts = [_Section("Summary", _summary_tables(report), overview)]
    slices = [
        _StyledTable(table, "slices" if table.prose else "") for table in slice_tables(report)
    ]
    if slices:
        parts.append(_Section("Where it fails", slices))
    for name, result in (detailed | dict(report.results)).items():
        tables = _model_tables(report, result)
        panels = curves.get(name, [])
        parts.append(_Section(name or "The model", tables, panels, folded=name not in detailed))
    parameters = [_StyledTable(table) for table in sections.parameters(report, _MOST_VALUES)]
    if parameters or boundaries:
        parts.append(_Section("Inside the models", parameters, boundaries))
    if len(report.checks) > len({check.rule for check in report.checks}):
        checks = sections.worst_first(report.checks)
        listed = sections.listed_checks(checks, "Every check, failures first", _MOST_ROWS)
        parts.append(_Section("Checks", [_StyledTable(listed, "checks list")]))
    (origin,) = (report.origin or Origin())._tables()
    origin = attrs.evolve(origin, rows=[["rows", str(report.rows)], *origin.rows])
    parts.append(_Section("Where this came from", [_StyledTable(origin, "origin")]))
    return environment.get_template("page.html").render(
        title=report.title,
        findings=findings(report),
        remarks=sections.remarks(report),
        rules=[_StyledTable(table, "rules") for table in sections.rule_tables(report.checks)],
        sections=parts,
        links=short_names((part.title for part in parts), 32),
        can_plot=can_plot,
    )


def _summary_tables(report: Report) -> list[_StyledTable]:
    tables = sections.overview(report)
    if len(report.results) == 2:  # the verdict comes first, as the ranking of more models does
        tables.reverse()
    return [_StyledTable(table, "sorts" if "model" in table.header[:1] else "") for table in tables]


def _model_tables(report: Report, result: Result) -> list[_StyledTable]:
    tables = []
    matrix, multilabel = result.matrix, result.multilabel
    if matrix is not None and matrix.labels:
        size = len(matrix.labels)
        few = size <= _MOST_GRID_CLASSES
        codes = range(size) if few else display.worst_classes(matrix, _MOST_ROWS)
        classes = _class_table(result, matrix, codes, "class", "classes")
        classes = display.with_averages(classes, matrix, result.without)
        shown = size if few else display.MOST_GRID_CLASSES
        grid = display.grid(matrix, shown)
        tables = [
            _StyledTable(
                attrs.evolve(grid, note=f"{_MATRIX_LEGEND} {grid.note}".strip()), "matrix"
            ),
            _StyledTable(display.confusions(matrix, shown), "sorts"),
            _StyledTable(display.with_mistakes(classes, matrix, codes), "classes list"),
        ]
    elif multilabel is not None:
        codes = display.worst_classes(multilabel, _MOST_ROWS)
        labels = _class_table(result, multilabel, codes, "label", "labels")
        tables = [
            _StyledTable(
                attrs.evolve(labels, footer=multilabel._label_table().footer), "classes list"
            )
        ]
    tables += [
        _StyledTable(table, "groups list") for table in group_tables(report, result, _MOST_ROWS)
    ]
    return tables + [
        _StyledTable(table, "list") for table in sections.score_tables(report, result, _MOST_ROWS)
    ]


def _class_table(
    result: Result,
    counts: ConfusionMatrix[Label] | Multilabel[Label],
    codes: Sequence[int],
    noun: str,
    plural_noun: str,
) -> DisplayTable:
    size = len(counts.labels)
    names = "precision", "recall", "f1"
    support = counts.support.array
    rows: list[Row] = []
    for position, code in enumerate(codes):
        label = counts.labels[code]
        figures = (metric_cell(result, f"{name}[{label}]", None, position) for name in names)
        rows.append([str(label), *figures, amount(support[code])])
    title = plural_noun.capitalize()
    if len(codes) != size:
        title = f"The {len(codes):,} worst of {size:,} {plural_noun}"
    elif not isinstance(codes, range):  # A range lists the classes in their own order.
        title += ", worst F1 first"
    return DisplayTable([noun, *names, "support"], rows, title)
