"""One self-contained HTML page: no request leaves it."""

import base64
import io
import os
from collections.abc import Mapping, Sequence
from importlib.resources import files
from importlib.util import find_spec
from typing import cast

import numpy as np

from tallymark.counts import display
from tallymark.counts.by_group import ByGroup
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.errors import InputError, needs_extra, quoted
from tallymark.files.atomic import write_text
from tallymark.inputs.values import L, Label
from tallymark.render.tables import Table, amount, printable
from tallymark.report import sections
from tallymark.report.results import Report, Result, Scores
from tallymark.uncertainty.difference import Comparison

_MOST_GRID_CLASSES = 14
_MOST_ROWS = 1000


def html_report(
    results: ConfusionMatrix[L] | ByGroup[L] | Mapping[str, ConfusionMatrix[L] | ByGroup[L]],
    path: str | os.PathLike[str] | None = None,
    *,
    scores: Scores | None = None,
    comparisons: Mapping[str, Comparison] | None = None,
    title: str = "Classifier report",
) -> str:
    """The HTML report of one or several models, also written to `path` if there is one.

    Args:
        results: A matrix, the result of `confusion_by`, or a mapping of either by model name.
        path: A file to replace, atomically.
        scores: The first model's `curves` or `curves_by_class`.
        comparisons: By model name, the result of `compare` against the first model.
        title: The page's title.
    """
    named = {"model": results} if isinstance(results, ConfusionMatrix | ByGroup) else results
    if not (
        isinstance(named, Mapping)
        and named
        and all(isinstance(x, ConfusionMatrix | ByGroup) for x in named.values())
    ):
        raise InputError(
            f"A report needs a matrix, groups, or a mapping of them, not {quoted(results)}."
        )
    compared = comparisons or {}
    found: list[Result] = []
    if not compared.keys() <= set(list(named)[1:]):
        raise InputError("comparisons must be named after models in results, other than the first.")
    for name, result in cast(Mapping[str, ConfusionMatrix[Label] | ByGroup[Label]], named).items():
        matrix, groups = (result.overall, result) if isinstance(result, ByGroup) else (result, None)
        found.append(
            Result(
                str(name), matrix, groups, None if found else scores, comparison=compared.get(name)
            )
        )
    metric = next((comparison.metric for comparison in compared.values()), "accuracy")
    page = report_html(Report(title, found, metric=metric))
    if path is not None:
        write_text(path, page)
    return page


def report_html(report: Report, figures: Sequence[object] = ()) -> str:
    """The page of a report, with any figures that the command drew itself."""
    with needs_extra("cli"):
        import jinja2
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["printable"] = printable
    can_plot = find_spec("matplotlib") is not None
    top = [
        *sections.check_tables(report, _MOST_ROWS),
        sections.headline(report),
        *sections.comparisons(report),
    ]
    models = [
        {"name": r.name, "tables": _tables(report, r), "pictures": _pictures(r) if can_plot else []}
        for r in report.results
    ]
    return environment.from_string(template).render(
        title=report.title,
        remarks=sections.remarks(report),
        top=top,
        pictures=[_picture(figure, "The truth beside each model") for figure in figures],
        models=models,
        can_plot=can_plot,
    )


def _tables(report: Report, result: Result) -> list[tuple[Table, bool]]:
    """A model's tables, and whether a reader may sort each."""
    sortable = [*sections.group_tables(report, result, _MOST_ROWS), *sections.score_tables(result)]
    if (matrix := result.matrix) is None or not matrix.labels:
        return [(table, True) for table in sortable]
    sortable = [_class_table(report, matrix), display.confusions(matrix, 20), *sortable]
    return [
        (display.grid(matrix, _MOST_GRID_CLASSES), False),
        *((table, True) for table in sortable),
    ]


def _class_table(report: Report, matrix: ConfusionMatrix[Label]) -> Table:
    size, names = len(matrix.labels), ("precision", "recall", "f1")
    codes = range(size) if size <= _MOST_GRID_CLASSES else display.worst_classes(matrix, _MOST_ROWS)
    rows = []
    for label in map(matrix.labels.__getitem__, codes):
        found = [report.interval(matrix, f"{name}[{label}]") for name in names]
        values = (getattr(matrix, name)[label] for name in names)
        rows.append(
            [str(label), *map(sections.with_interval, values, found), amount(matrix.support[label])]
        )
    title = "Classes" if size <= _MOST_ROWS else f"The {_MOST_ROWS:,} worst of {size:,} classes"
    return Table(
        ["class", *names, "support"], rows, title=title, footer=display.average_rows(matrix)
    )


def _pictures(result: Result) -> list[tuple[str, str]]:
    from tallymark.plot.figures import scores_figure

    if result.scores is None or np.isnan(result.metrics["roc_auc"]):
        return []
    return [_picture(scores_figure(result.scores), "Curves of the scores")]


def _picture(figure: object, description: str) -> tuple[str, str]:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110, metadata={"Software": None})  # type: ignore[attr-defined]
    return base64.b64encode(png.getvalue()).decode(), description
