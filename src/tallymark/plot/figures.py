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
from tallymark.paintings.drawing import draw_paintings, draw_threshold_map, rows_with_sizes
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
"""A function that draws one plot, under a title that says all that a reader needs."""
_SIDE = 4.2
_SIDE_OF_MANY_CLASSES = 7.0
_SIDE_ON_A_PAGE = 3.8
_MOST_OVERLAID = 10
_MOST_BANDED = 1000
_STYLE_LOCK = threading.Lock()
"""Matplotlib's settings are global, so two threads could restore each other's, not the user's."""


def report_figure(report: Report) -> Figure:
    """The plots that apply to a report, above a line on any rows or models that were left out."""
    results = featured(report)
    paintings, thresholds = painting_panels(report)
    count_panels = [_count_panels(report, result) for result in results]
    grid: Sequence[Sequence[Panel | None]] = [
        [*panels, *score_panels(report, result)]
        for panels, result in zip(count_panels, results, strict=True)
    ]
    if paintings:
        grid = [paintings, [next(iter(thresholds), None), *chain(*count_panels)]]
    elif max(map(len, grid)) <= 1:  # With at most one plot each, the models share a row.
        grid = [[*chain(*grid)] or [partial(_draw_intervals, report)]]
    grid = list(filter(None, [*grid, trend_panels(report)]))
    columns = max(map(len, grid))
    all_counts = (result.matrix or result.multilabel for result in results)
    many_classes = any(counts and len(counts.labels) > 6 for counts in all_counts)
    side = _SIDE_OF_MANY_CLASSES if many_classes else _SIDE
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
        return [_with_model_name(report, result, partial(confusion_matrix, result.matrix))]
    multilabel = result.multilabel
    return (
        []
        if multilabel is None
        else [_with_model_name(report, result, partial(draw_label_rates, multilabel))]
    )


def _draw_intervals(report: Report, ax: Axes) -> None:
    """Each model's metric with its interval, for a report that has no matrix and no curve."""
    places = report.ranking[:_MOST_OVERLAID]
    intervals = {place.name: place.interval for place in places if place.interval}
    if not intervals:
        _draw_message("No curve is defined on these rows.", ax)
        return
    value, low, high = np.array(
        [(span.estimate, span.low, span.high) for span in intervals.values()]
    ).T
    ax.errorbar(value, range(len(intervals)), xerr=[value - low, high - value], fmt="o", capsize=4)
    ax.set_yticks(range(len(intervals)), literals(intervals))
    ax.set_ylim(len(intervals) - 0.5, -0.5)
    ax.set_title(f"{literal(report.metric)}, with {report.level * 100:g}% intervals")


def _draw_message(text: str, ax: Axes) -> None:
    """Say why a plot is missing. An error this late would cost the user their results."""
    ax.set_axis_off()
    ax.text(0.5, 0.5, textwrap.fill(literal(text, 200), 36), ha="center", va="center")


def score_panels(report: Report, result: Result) -> list[Panel]:
    """Every plot that applies to one model's scores."""
    curves = result.curves
    if curves is None or np.isnan(result.metrics["roc_auc"]):
        return []
    columns = (name for model in report.results for name in score_columns(report, model).values())
    short = short_names(columns, 20)
    legend = {
        label: column if column == str(label) else f"{label} ({short[column]})"
        for label, column in score_columns(report, result.name).items()
    }
    panels: list[Panel] = [partial(plot, curves, label=legend) for plot in (roc, precision_recall)]
    with suppress(InputError):  # The scores may not be probabilities.
        curves.reliability()
        panels.append(partial(reliability, curves))
    if isinstance(curves, Curves):
        panels.append(lambda ax: threshold_metrics(curves, ax=ax))
    return [_with_model_name(report, result, panel) for panel in panels]


def overlaid_panels(report: Report) -> list[Panel]:
    """The curves of several models for one class, on the same axes."""
    curves = {
        name: result.curves
        for name, result in report.results.items()
        if isinstance(result.curves, Curves)
    }
    best_first = sorted(curves, key=lambda name: -curves[name].roc_auc)[:_MOST_OVERLAID]

    def overlaid(plot: Callable[..., Axes], ax: Axes) -> None:
        for name, text in short_names(best_first, 28).items():
            plot(curves[name], ax, text)
        if len(best_first) < len(curves):
            ax.set_title(
                f"{ax.get_title()}\nthe {len(best_first)} of {len(curves)} models with the best AUC"
            )

    return [partial(overlaid, plot) for plot in (roc, precision_recall)] if len(curves) > 1 else []


def trend_panels(report: Report) -> list[Panel]:
    """For groups that are times or ranges, each model's metric along them."""
    results = [
        result
        for result in featured(report)
        if has_ordered_groups(result) and result.has(report.metric)
    ]

    def trend(ax: Axes) -> None:
        first = results[0]
        groups = known_groups(first)
        numbered = all(type(group) is int for group in groups)
        places: Any = groups if numbered else range(len(groups))
        for result in results:
            values = result.by_group(report.metric)
            name = _short_model_name(report, result.name)
            (line,) = ax.plot(places, [values[group] for group in groups], marker=".", label=name)
            band = np.full((len(groups), 2), np.nan)
            for row, group in zip(band, groups[:_MOST_BANDED], strict=False):
                with suppress(InputError):
                    interval = result.interval(report.metric, group)
                    row[:] = interval.low, interval.high
            ax.fill_between(places, *band.T, color=line.get_color(), alpha=0.15, linewidth=0)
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
    shown = trial.reported & rows_with_sizes(trial.rows)
    rows = trial.rows.rows(shown)
    turns = {result.name: trial.turns[result.name] for result in featured(report)}
    # Each fold has boundaries and thresholds of its own, so only a single fit's can be drawn.
    fitted_once = trial.folds == 1

    def subtitle(drawn: int) -> str:
        counted = report.rows.counted or 0
        return f"\n{drawn:,} of {plural(counted, 'row')}" if drawn < counted else ""

    def draw_dots(name: str | None, ax: Axes) -> None:
        """The paintings, coloured by a model's predictions or, for None, by their truth."""
        turn = turns[next(iter(turns)) if name is None else name]
        column = rows.truth if name is None else turn.predicted.rows(shown)
        draw_paintings(ax, rows, column, turn.model, "", boundaries=fitted_once and bool(name))
        title = "truth" if name is None else _short_model_name(report, name)
        ax.set_title(title + subtitle(len(rows)))
        add_fonts(ax)

    def draw_thresholds(name: str, ax: Axes) -> None:
        metric = report._settings.find(report._settings.metrics[0])
        of_counts = metric if isinstance(metric, Metric) else "balanced_accuracy"
        result = report.results[name]
        counted = trial.rows.rows(trial.reported)
        classes = result.matrix.labels if result.matrix else ()
        draw_threshold_map(ax, counted, of_counts, turns[name].model, classes, mark=fitted_once)
        if result.without and ax.get_title().partition("_")[0] in AVERAGES:
            ax.set_title(f"{ax.get_title()}\nwithout {literal(listed(result.without), 32)}")
        ax.set_title(ax.get_title() + subtitle(len(counted)))

    ratio_models = [name for name in turns if isinstance(turns[name].model, RatioModel)]
    dots: list[Panel] = [partial(draw_dots, name) for name in (None, *turns)]
    maps = [
        _with_model_name(report, report.results[name], partial(draw_thresholds, name))
        for name in ratio_models[:1]
    ]
    return dots, maps


def _short_model_name(report: Report, model: str) -> str:
    return literals([model, *report.results], 32)[0]


def _with_model_name(report: Report, result: Result, panel: Panel) -> Panel:
    """The panel with the model's name in its title, and with a message in place of any refusal."""

    def named(ax: Axes) -> None:
        try:
            panel(ax)
        except InputError as reason:
            _draw_message(str(reason), ax)
        name = _short_model_name(report, result.name)
        separator = "\n" if len(name) + len(ax.get_title().partition("\n")[0]) > 34 else " "
        ax.set_title(f"{name}:{separator}{ax.get_title()}" if name else ax.get_title())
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
    with _STYLE_LOCK, style.context("default"), rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure((_SIDE_ON_A_PAGE, _SIDE_ON_A_PAGE), layout="constrained")
        ax = figure.add_subplot()
        panel(ax)
        svg = io.StringIO()
        figure.savefig(svg, format="svg", dpi=170, transparent=True)
    # Of the file's heading only the viewBox is kept, so that the page decides the size.
    heading = r"(?s)^.*?<svg.*?(viewBox=\".*?\").*?</metadata>"
    element = re.sub(heading, r"<svg \1>", svg.getvalue(), count=1)
    return element, " ".join(ax.get_title().split())
