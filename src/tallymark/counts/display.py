"""The tables that show a matrix: a grid for few classes, and the worst of many."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from tallymark.errors import plural
from tallymark.render.colours import cell_colour
from tallymark.render.tables import Cell, Table, amount, number, percent

if TYPE_CHECKING:
    from tallymark.counts.matrix import ConfusionMatrix
    from tallymark.inputs.values import Label

Matrix: TypeAlias = "ConfusionMatrix[Label]"
MOST_GRID_CLASSES = 12
_MOST_WITH_COUNTS = 5
_SHORTLIST = 10
HEADLINES = ("accuracy", "balanced_accuracy", "macro_f1", "mcc", "kappa")


def matrix_tables(matrix: Matrix) -> list[Table]:
    """All that is printed for a matrix."""
    headline = [[name, number(matrix.metric(name))] for name in HEADLINES]
    return [*detail_tables(matrix), Table([], headline, title=size_note(matrix))]


def detail_tables(matrix: Matrix) -> list[Table]:
    """The grid and each class's rates or, for many classes, the worst classes and confusions."""
    if not matrix.labels:
        return []
    if len(matrix.labels) <= MOST_GRID_CLASSES:
        return [grid(matrix), class_table(matrix, range(len(matrix.labels)))]
    title = f"The {_SHORTLIST} worst classes by F1"
    return [class_table(matrix, worst_classes(matrix, _SHORTLIST), title), confusions(matrix)]


def size_note(matrix: Matrix) -> str:
    """How many rows and classes there are, and what was left out."""
    rows = (
        f"Total weight {amount(matrix.total)}"
        if matrix.weighted
        else plural(int(matrix.total), "row")
    )
    parts = [rows, plural(len(matrix.labels), "class")]
    if unanswered := matrix.missing_predictions.array.sum():
        parts.append(f"{amount(unanswered)} with no prediction, counted as misses")
    if matrix.dropped:
        parts.append(f"{plural(matrix.dropped, 'row')} dropped for a missing value")
    return ", ".join(parts)


def grid(matrix: Matrix) -> Table:
    """The matrix as percentages of each row, in colour."""
    names = [str(label) for label in matrix.labels]
    counts, support = matrix.counts, matrix.support.array
    if (unanswered := matrix.missing_predictions.array).any():
        counts, names = np.column_stack((counts, unanswered)), [*names, "(none)"]
    widest = max(len(amount(count)) for count in counts.flat) + 2
    rows = []
    for i, label in enumerate(matrix.labels):
        row: list[str | Cell] = [str(label)]
        for j, count in enumerate(counts[i].tolist()):
            share = count / support[i] if support[i] else np.nan
            text = percent(share)
            if len(matrix.labels) <= _MOST_WITH_COUNTS:
                text += f" {f'({amount(count)})':>{widest}}"
            row.append(Cell(text, cell_colour(share, i == j)))
        rows.append(row)
    return Table(["truth \\ predicted", *names], rows, title="Confusion matrix, as % of each row")


def worst_classes(matrix: Matrix, n: int) -> list[int]:
    """The codes of the classes with the lowest F1, the larger first among equals."""
    worst: list[int] = np.lexsort((-matrix.support.array, matrix.f1.array))[:n].tolist()
    return worst


def class_table(matrix: Matrix, codes: Iterable[int], title: str = "") -> Table:
    """Precision, recall and F1 of some classes, and their averages over all classes."""
    rates = matrix.precision, matrix.recall, matrix.f1
    values, support = np.column_stack([rate.array for rate in rates]), matrix.support.array
    rows = [[str(matrix.labels[i]), *map(number, values[i]), amount(support[i])] for i in codes]
    footer = [
        [f"{average} average", *(number(getattr(rate, average)) for rate in rates), ""]
        for average in ("macro", "weighted")
    ]
    header = ["class", "precision", "recall", "f1", "support"]
    return Table(header, rows, title=title, footer=footer)


def confusions(matrix: Matrix, n: int = _SHORTLIST) -> Table:
    """The commonest errors."""
    rows = [
        [str(truth), str(predicted), amount(count), percent(count / matrix.support[truth])]
        for truth, predicted, count in matrix.top_confusions(n)
    ]
    header = ["truth", "predicted", "count", "of its class"]
    return Table(header, rows, title="Top confusions", note="" if rows else "none", labelled=2)
