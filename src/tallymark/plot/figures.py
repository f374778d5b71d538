"""A report's plots: as one figure, or one by one for its page. None touches pyplot's state."""

import io
import re
import textwrap
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from matplotlib import rc_context, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tallymark.catalogue import Metric
from tallymark.catalogue.of_counts import AVERAGES
from tallymark.errors import InputError, listed, plural
from tallymark.paintings.drawing import draw_paintings, draw_threshold_map, sized_rows
from tallymark.paintings.geometry import FEATURES
from tallymark.paintings.ratio import RatioModel
from tallymark.pipeline.featured import (
    featured,
    grouping,
    has_ordered_groups,
    known_groups,
    score_columns,
)
from tallymark.pipeline.report import Report
from tallymark.pipeline.results import Result
from tallymark.plot.curves import precision_recall, reliability, roc, threshold_metrics
from tallymark.plot.matrices import confusion_matrix, draw_label_rates
from tallymark.render.axes import NotebookFigure, add_fonts, literal, literals
from tallymark.render.names import short_names
from tallymark.scores.curves import Curves

Panel: TypeAlias = Callable[[Axes], object]
"""What draws one plot, under a title that says all that a reader needs."""
_SIDE, _SIDE_OF_MANY_CLASSES, _SIDE_ON_A_PAGE = 4.2, 7.0, 3.8
_MOST_OVERLAID, _MOST_BANDED = 10, 1000
_STYLING = threading.Lock()
"""Settings are global, and two threads could restore each other's in place of the user's."""


def report_figure(report: Report) -> Figure:
    """The plots that apply to a report, above a line on any rows or models that were left out."""
    results = featured(report)
    paintings, thresholds = painting_panels(report)
    counts = [_count_panels(report, x) for x in results]
    grid: Sequence[Sequence[Panel | None]]
    grid = [[*own, *score_panels(report, x)] for own, x in zip(counts, results, strict=True)]
    if paintings:
        grid = [paintings, [next(iter(thresholds), None), *chain(*counts)]]
    elif max(map(len, grid)) <= 1:
        grid = [[*chain(*grid)] or [partial(_draw_intervals, report)]]
    grid = list(filter(None, [*grid, trend_panels(report)]))
    columns = max(map(len, grid))
    many = any(len(x.labels) > 6 for result in results if (x := result.matrix or result.multilabel))
    side = _SIDE_OF_MANY_CLASSES if many else _SIDE
    figure = NotebookFigure((side * columns, side * len(grid)), layout="constrained")
    places = figure.add_gridspec(len(grid), columns)
    for row, panels in enumerate(grid):
        for column, panel in enumerate(panels):
            if panel:
                panel(figure.add_subplot(places[row, column]))
    notes = [str(report.rows)] if report.rows.dropped or report.rows.ignored else []
    if len(results) < len(report.results):
        notes.append(f"The best {len(results)} of {len(report.results):,} models")
    if notes:
        figure.supxlabel(". ".join(notes), size="small")
    return figure


def _count_panels(report: Report, result: Result) -> list[Panel]:
    """The plot of one model's predicted labels, if it has any."""
    if result.matrix:
        return [_named(report, result, partial(confusion_matrix, result.matrix))]
    tags = result.multilabel
    return [] if tags is None else [_named(report, result, partial(draw_label_rates, tags))]


def _draw_intervals(report: Report, ax: Axes) -> None:
    """Each model's metric with its interval, for a report that has no matrix and no curve."""
    found = {x.name: x.interval for x in report.ranking[:_MOST_OVERLAID] if x.interval}
    if not found:
        return _say("No curve is defined on these rows.", ax)
    value, low, high = np.array([(x.estimate, x.low, x.high) for x in found.values()]).T
    ax.errorbar(value, range(len(found)), xerr=[value - low, high - value], fmt="o", capsize=4)
    ax.set_yticks(range(len(found)), literals(found))
    ax.set_ylim(len(found) - 0.5, -0.5)
    ax.set_title(f"{literal(report.metric)}, with {report.level * 100:g}% intervals")
    return None


def _say(text: str, ax: Axes) -> None:
    """Why a plot is missing. An error this late would cost the user their results."""
    ax.set_axis_off()
    ax.text(0.5, 0.5, textwrap.fill(literal(text, 200), 36), ha="center", va="center")


def score_panels(report: Report, result: Result) -> list[Panel]:
    """Every plot that applies to one model's scores."""
    if (curves := result.curves) is None or np.isnan(result.metrics["roc_auc"]):
        return []
    short = short_names((y for x in report.results for y in score_columns(report, x).values()), 20)
    legend = {
        label: column if column == str(label) else f"{label} ({short[column]})"
        for label, column in score_columns(report, result.name).items()
    }
    panels: list[Panel] = [partial(plot, curves, label=legend) for plot in (roc, precision_recall)]
    with suppress(InputError):  # the scores may be no probabilities
        curves.reliability()
        panels.append(partial(reliability, curves))
    if isinstance(curves, Curves):
        panels.append(lambda ax: threshold_metrics(curves, ax=ax))
    return [_named(report, result, panel) for panel in panels]


def overlaid_panels(report: Report) -> list[Panel]:
    """The curves of several models for one class, on the same axes."""
    found = {name: x.curves for name, x in report.results.items() if isinstance(x.curves, Curves)}
    order = sorted(found, key=lambda name: -found[name].roc_auc)[:_MOST_OVERLAID]

    def overlaid(plot: Callable[..., Axes], ax: Axes) -> None:
        for name, text in short_names(order, 28).items():
            plot(found[name], ax, text)
        if len(order) < len(found):
            ax.set_title(
                f"{ax.get_title()}\nthe {len(order)} of {len(found)} models with the best AUC"
            )

    return [partial(overlaid, plot) for plot in (roc, precision_recall)] if len(found) > 1 else []


def trend_panels(report: Report) -> list[Panel]:
    """For groups that are times or ranges, each model's metric along them."""
    results = [x for x in featured(report) if has_ordered_groups(x) and x.has(report.metric)]

    def trend(ax: Axes) -> None:
        first = results[0]
        groups = known_groups(first)
        numbered = all(type(group) is int for group in groups)
        places: Any = groups if numbered else range(len(groups))
        for result in results:
            values, name = result.by_group(report.metric), _title(report, result.name)
            (line,) = ax.plot(places, [values[group] for group in groups], marker=".", label=name)
            ends = np.full((len(groups), 2), np.nan)
            for row, group in zip(ends, groups[:_MOST_BANDED], strict=False):
                with suppress(InputError):
                    found = result.interval(report.metric, group)
                    row[:] = found.low, found.high
            ax.fill_between(places, *ends.T, color=line.get_color(), alpha=0.15, linewidth=0)
        ax.locator_params("x", nbins=6, integer=True)
        if not numbered:
            ticks = places[:: len(groups) // 8 + 1]
            ax.set_xticks(ticks, literals(groups[i] for i in ticks), rotation=35, ha="right")
        if len(results) > 1:
            ax.legend(ax.lines, [str(line.get_label()) for line in ax.lines])
        title = f"{literal(report.metric)} by {literal(grouping(first))}"
        ax.set_title(f"{title}\nwith {report.level * 100:g}% intervals")
        add_fonts(ax)

    return [trend] if results else []


def painting_panels(report: Report) -> tuple[list[Panel], list[Panel]]:
    """For paintings, the truth and a few models' predictions; and any map of the thresholds."""
    trial = report._trial
    if not (trial and set(FEATURES) <= trial.rows.features.keys()):
        return [], []
    shown = trial.reported & sized_rows(trial.rows)
    rows, turns = trial.rows.rows(shown), {x.name: trial.turns[x.name] for x in featured(report)}

    def part(drawn: int) -> str:
        counted = report.rows.counted or 0
        return f"\n{drawn:,} of {plural(counted, 'row')}" * (drawn < counted)

    def dots(name: str | None, ax: Axes) -> None:
        own = turns[next(iter(turns)) if name is None else name]
        column = rows.truth if name is None else own.predicted.rows(shown)
        # Each fold has boundaries of its own.
        draw_paintings(ax, rows, column, own.model, "", boundaries=trial.folds == 1 and bool(name))
        ax.set_title(("truth" if name is None else _title(report, name)) + part(len(rows)))
        add_fonts(ax)

    def thresholds(name: str, ax: Axes) -> None:
        metric = report._settings.find(report._settings.metrics[0])
        of_counts = metric if isinstance(metric, Metric) else "balanced_accuracy"
        result = report.results[name]
        counted = trial.rows.rows(trial.reported)
        classes = result.matrix.labels if result.matrix else ()
        # Each fold has thresholds of its own, so there is no one pair to mark.
        draw_threshold_map(
            ax, counted, of_counts, turns[name].model, classes, mark=trial.folds == 1
        )
        if result.without and ax.get_title().partition("_")[0] in AVERAGES:
            ax.set_title(f"{ax.get_title()}\nwithout {literal(listed(result.without), 32)}")
        ax.set_title(ax.get_title() + part(len(counted)))

    ratios = [name for name in turns if isinstance(turns[name].model, RatioModel)][:1]
    return (
        [partial(dots, name) for name in (None, *turns)],
        [_named(report, report.results[x], partial(thresholds, x)) for x in ratios],
    )


def _title(report: Report, model: str) -> str:
    return literals([model, *report.results], 32)[0]


def _named(report: Report, result: Result, panel: Panel) -> Panel:
    def named(ax: Axes) -> None:
        try:
            panel(ax)
        except InputError as reason:
            _say(str(reason), ax)
        name = _title(report, result.name)
        between = "\n" if len(name) + len(ax.get_title().partition("\n")[0]) > 34 else " "
        ax.set_title(f"{name}:{between}{ax.get_title()}" if name else ax.get_title())
        add_fonts(ax)

    return named


def save(figure: Figure, file: BinaryIO, kind: str) -> None:
    """Write a figure as an image of some kind."""
    metadata = {"Software": None} if kind == "png" else None
    figure.savefig(file, format=kind, dpi=120, metadata=metadata)


def as_svg(panel: Panel) -> tuple[str, str]:
    """One plot as an element of a page, and its title.

    Its text stays text, so the browser finds a font for any label, and a style can recolour it.
    """
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "", "axes.titlesize": "medium"}
    with _STYLING, style.context("default"), rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure, svg = Figure((_SIDE_ON_A_PAGE,) * 2, layout="constrained"), io.StringIO()
        panel(ax := figure.add_subplot())
        figure.savefig(svg, format="svg", dpi=170, transparent=True)
    heading = r"(?s)^.*?<svg.*?(viewBox=\".*?\").*?</metadata>"
    return re.sub(heading, r"<svg \1>", svg.getvalue(), count=1), " ".join(ax.get_title().split())
