"""Curves of scores."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes

from tallymark._engine.arrays import Array, Floats
from tallymark.inputs.values import L, Label
from tallymark.render.axes import add_fonts, axes_or_new, literal, literals
from tallymark.render.tables import number
from tallymark.scores.by_class import CurvesByClass
from tallymark.scores.calibration import Binning
from tallymark.scores.curves import Curves

_STRIPS = 1500
_MOST_CURVES = 10
_GUIDE_COLOUR = "#999999"
_UNIT_LIMITS = (-0.02, 1.02)
Legend: TypeAlias = str | Mapping[Any, str] | None


def thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Fewer points that draw the same line, given that its x only rises or only falls.

    The x axis is cut into narrow strips. In each, only the first, lowest, highest and last show.
    """
    finite = np.isfinite(x) & np.isfinite(y)
    x, y = x[finite], y[finite]
    if len(x) <= 4 * _STRIPS:
        return x, y
    direction = 1 if x[-1] >= x[0] else -1
    starts = np.unique((direction * x).searchsorted(direction * np.linspace(x[0], x[-1], _STRIPS)))
    kept: list[int] = []
    for start, stop in zip(starts, [*starts[1:], len(x)], strict=True):
        kept += [start, start + y[start:stop].argmin(), start + y[start:stop].argmax(), stop - 1]
    rows: Array = np.unique(kept)
    return x[rows], y[rows]


def _named_curves(
    scores: Curves[L] | CurvesByClass[L], label: Legend
) -> tuple[list[tuple[str, Curves[Label] | Curves[L]]], str]:
    """The curves to draw with their names, and a subtitle if some classes are left out."""
    names = label if isinstance(label, Mapping) else {}
    if isinstance(scores, Curves):
        name = label if isinstance(label, str) else names.get(scores.positive, scores.positive)
        return [(literal(name), scores)], ""
    worst = np.sort(np.argsort(scores.roc_auc.array, kind="stable")[:_MOST_CURVES])
    shown = [scores.labels[code] for code in worst]
    texts = literals(names.get(shown_label, shown_label) for shown_label in shown)
    subtitle = ""
    if len(shown) < len(scores):
        subtitle = f"\nthe {len(shown)} of {len(scores):,} classes with the lowest AUC"
    return list(zip(texts, map(scores.__getitem__, shown), strict=True)), subtitle


def _finish_axes(ax: Axes, corner: Any, **settings: object) -> Axes:
    ax.set(**settings)
    crowded = len(ax.get_legend_handles_labels()[0]) > 5
    ax.legend(loc=corner, fontsize="x-small" if crowded else "small")
    add_fonts(ax)
    return ax


def roc(scores: Curves[L] | CurvesByClass[L], ax: Axes | None = None, label: Legend = None) -> Axes:
    """Draw the ROC curve, with its AUC in the legend.

    Args:
        scores: The result of `curves`, or of `curves_by_class` for a curve for each class. Of over
            ten classes, the ten with the lowest AUC are drawn, and the title says so.
        ax: The axes to draw on. By default, those of a new figure.
        label: The name of one curve in the legend, or a mapping from classes to their names.

    Returns:
        The axes.

    >>> import tallymark
    >>> ax = roc(tallymark.curves([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]), label="old")
    >>> ax.lines[0].get_label()
    'old: AUC 0.750'
    """
    ax = axes_or_new(ax)
    drawn, subtitle = _named_curves(scores, label)
    for name, curves in drawn:
        ax.plot(*thinned(*curves.roc[:2]), label=f"{name}: AUC {number(curves.roc_auc)}")
    ax.plot([0, 1], [0, 1], ":", color=_GUIDE_COLOUR)
    ax.set(xlabel="false positive rate", ylabel="true positive rate")
    return _finish_axes(
        ax, "lower right", title=f"ROC{subtitle}", xlim=_UNIT_LIMITS, ylim=_UNIT_LIMITS
    )


def precision_recall(
    scores: Curves[L] | CurvesByClass[L], ax: Axes | None = None, label: Legend = None
) -> Axes:
    """Draw the precision-recall curve, in the steps whose area is the average precision (AP).

    Args:
        scores: The result of `curves` or of `curves_by_class`, as for `roc`.
        ax: The axes to draw on. By default, those of a new figure.
        label: The name of one curve in the legend, or a mapping from classes to their names.

    Returns:
        The axes.

    >>> import tallymark
    >>> ax = precision_recall(tallymark.curves([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]), label="old")
    >>> ax.lines[0].get_label()
    'old: AP 0.833'
    """
    ax = axes_or_new(ax)
    drawn, subtitle = _named_curves(scores, label)
    for name, curves in drawn:
        precision, recall, _ = curves.precision_recall
        # The steps start at a recall of 0, with the first precision.
        points = thinned(np.append(recall[:1] * 0, recall), np.append(precision[:1], precision))
        ax.step(*points, where="pre", label=f"{name}: AP {number(curves.average_precision)}")
    ax.set(xlabel="recall", ylabel="precision", xlim=_UNIT_LIMITS, ylim=_UNIT_LIMITS)
    return _finish_axes(ax, "lower left", title=f"Precision and recall{subtitle}")


def reliability(
    scores: Curves[L] | CurvesByClass[L],
    ax: Axes | None = None,
    bins: int = 10,
    by: Binning = "width",
) -> Axes:
    """Draw observed against predicted probability. A dot's area is its bin's share of the rows.

    Args:
        scores: The result of `curves`, or of `curves_by_class` for each row's top class.
        ax: The axes to draw on. By default, those of a new figure.
        bins: How many bins the probabilities are cut into.
        by: `"width"` for bins of equal width, or `"rows"` for bins of equally many rows.

    Returns:
        The axes.

    >>> import tallymark
    >>> ax = reliability(tallymark.curves([0, 1, 0, 1], [0.25, 0.25, 0.25, 0.75]), bins=2)
    >>> ax.lines[0].get_xdata().tolist()
    [0.25, 0.75]
    """
    table = scores.reliability(bins, by)
    ax = axes_or_new(ax)
    filled = np.array(table.totals) > 0
    predicted, observed, totals = (
        np.array(column)[filled] for column in (table.predicted, table.observed, table.totals)
    )
    (line,) = ax.plot(
        predicted, observed, label=f"calibration error {number(table.expected_calibration_error)}"
    )
    ax.scatter(predicted, observed, s=12 + 400 * totals / totals.sum(), color=line.get_color())
    ax.plot([0, 1], [0, 1], ":", color=_GUIDE_COLOUR)
    xlabel = (
        "predicted probability" if isinstance(scores, Curves) else "probability of the top class"
    )
    ax.set(xlabel=xlabel, ylabel="observed share", xlim=_UNIT_LIMITS, ylim=_UNIT_LIMITS)
    return _finish_axes(ax, "upper left", title="Reliability")


def threshold_metrics(
    curves: Curves[L],
    metrics: Sequence[str] = ("precision", "recall", "f1"),
    ax: Axes | None = None,
) -> Axes:
    """Draw metrics against the threshold, to help you choose one.

    Args:
        curves: The result of `curves`.
        metrics: The names of the metrics, each of which gets a line.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    >>> import tallymark
    >>> ax = threshold_metrics(tallymark.curves([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]), ["f1", "mcc"])
    >>> [line.get_label() for line in ax.lines]
    ['f1', 'mcc']
    """
    ax = axes_or_new(ax)
    for name in [metrics] if isinstance(metrics, str) else metrics:
        ax.step(*thinned(curves.thresholds, curves.metric(name)), where="post", label=literal(name))
    title = f"By threshold, for the class {literal(curves._scored, 20)}"
    low, high = ax.dataLim.intervaly  # a fixed range lets the eye compare models
    ylim = min(low, 0) + _UNIT_LIMITS[0], max(high, 1) * _UNIT_LIMITS[1]
    return _finish_axes(ax, "lower center", xlabel="threshold", title=title, ylim=ylim)
