"""Counts as pictures: a confusion matrix, or the rates of each label."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from tallymark.counts.display import shown_counts, worst_classes
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.multilabel import Multilabel
from tallymark.errors import InputError
from tallymark.inputs.values import L, Label
from tallymark.metrics.formulas import share
from tallymark.render.axes import add_fonts, axes_or_new, literals
from tallymark.render.colours import FAIR_RECALL, INK, cell_tones, on_white
from tallymark.render.tables import amount, number, percent

_MOST_CLASSES = 25


def confusion_matrix(matrix: ConfusionMatrix[L], ax: Axes | None = None) -> Axes:
    """Draw a matrix as percentages of each row. Blue is good, and a commoner mistake is redder.

    Args:
        matrix: The matrix. Of over 25 classes, the most confused are drawn, and the title says so.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    >>> confusion_matrix(ConfusionMatrix.from_counts([[9, 1], [4, 6]])).get_title()
    '% of each true class'
    """
    if not matrix.labels:
        raise InputError("The matrix has no classes to draw.")
    ax = axes_or_new(ax) if len(matrix.labels) <= 12 else axes_or_new(ax, (7.0, 7.0))
    codes, names, counts = shown_counts(matrix, _MOST_CLASSES)
    shares = share(counts.astype(np.float64), matrix.support.array[codes, None])
    ax.imshow(on_white(cell_tones(shares, np.eye(*shares.shape, dtype=bool))))
    for i in range(len(codes)):
        ax.add_patch(Rectangle((i - 0.5, i - 0.5), 1, 1, fill=False, color=INK, clip_on=False))
    few = len(codes) <= 6
    for (row, column), value in np.ndenumerate(shares):
        if few or value >= 0.005:
            count = counts[row, column].item()
            text = f"{percent(value)}\n{amount(count)}" if few else f"{value * 100:.0f}"
            ax.text(column, row, text, ha="center", va="center", color=INK, size=10 if few else 6)
    ticks = literals(names)
    size = 10 if few else 7
    crowded = len(ticks) * (max(map(len, ticks)) + 1) > 40
    ax.set_xticks(range(len(ticks)), ticks, rotation=90 if crowded else 0, size=size)
    ax.set_yticks(range(len(codes)), ticks[: len(codes)], size=size)
    classes = len(matrix.labels)
    title = "% of each true class's weight" if matrix.weighted else "% of each true class"
    if len(codes) < classes:
        title += f"\nthe {len(codes)} most confused of {classes:,} classes"
    key = f"A boxed cell is right, and is red below {FAIR_RECALL:.0%}."
    ax.set(xlabel="predicted", ylabel="truth", title=title)
    below = ax.xaxis.label
    ax.annotate(key, (0.5, -0.4), xycoords=below, ha="center", va="top", size="small")
    add_fonts(ax)
    return ax


def draw_label_rates(multilabel: Multilabel[Label], ax: Axes) -> None:
    """Each label's precision and recall, from the worst F1 down."""
    codes = worst_classes(multilabel, _MOST_CLASSES)
    places = np.arange(len(codes))
    for rate, shift in ((multilabel.precision, -0.2), (multilabel.recall, 0.2)):
        values = rate.array[codes]
        bars = ax.barh(places + shift, np.nan_to_num(values), 0.4, label=rate.name)
        ax.bar_label(bars, list(map(number, values)), padding=2, size="x-small")
    ax.set_yticks(places, literals(multilabel.labels[code] for code in codes))
    title = "Labels, worst F1 first, weighted" if multilabel.weighted else "Labels, worst F1 first"
    if len(codes) < len(multilabel.labels):
        title += f"\n{len(codes)} of {len(multilabel.labels):,} labels"
    ax.set(title=title, xlim=(0, 1.12), ylim=(len(codes) - 0.4, -0.6))
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.07), ncols=2, frameon=False)
