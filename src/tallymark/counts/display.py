"""The tables that show a matrix: a grid for few classes, and the worst of many."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import attrs
import numpy as np

from tallymark._engine.arrays import Array
from tallymark.catalogue import HEADLINES
from tallymark.errors import listed, plural
from tallymark.metrics.formulas import share
from tallymark.render.colours import cell_tones
from tallymark.render.tables import Cell, DisplayTable, Row, amount, number, percent

if TYPE_CHECKING:
    from tallymark.counts.matrix import ConfusionMatrix
    from tallymark.counts.multilabel import Multilabel
    from tallymark.inputs.values import Label

Matrix: TypeAlias = "ConfusionMatrix[Label]"
MOST_GRID_CLASSES = 12
_MOST_WITH_COUNTS = 5
_MOST_WITH_DECIMALS = 10
_LONGEST_HEADER = 72
_SHORTLIST = 10
_MISTAKES_SHOWN = 3
_MISTAKES_FOLDED = 20
_NO_PREDICTION = "(none)"


def matrix_tables(matrix: Matrix) -> list[DisplayTable]:
    """All that is printed for a matrix."""
    headline = [[name, number(matrix.metric(name))] for name in HEADLINES]
    return [*detail_tables(matrix), DisplayTable([], headline, title=size_note(matrix))]


def detail_tables(matrix: Matrix, without: Sequence[object] = ()) -> list[DisplayTable]:
    """The grid and each class's rates or, for many classes, the worst classes and confusions."""
    if not matrix.labels:
        return []
    if len(matrix.labels) <= MOST_GRID_CLASSES:
        return [grid(matrix), class_table(matrix, range(len(matrix.labels)), "", without)]
    worst = worst_classes(matrix, _SHORTLIST)
    classes = class_table(matrix, worst, f"The {_SHORTLIST} worst classes by F1", without)
    return [with_mistakes(classes, matrix, worst), confusions(matrix)]


def size_note(matrix: Matrix) -> str:
    """How many rows and classes there are, and what was left out."""
    parts = [sizes(matrix)]
    if matrix.missing_predictions.array.any():
        parts.append(f"{unanswered(matrix)} with no prediction, counted as misses")
    return ", ".join(parts + row_notes(matrix.dropped, matrix.ignored, matrix.elementwise))


def sizes(matrix: Matrix, rows: int | None = None) -> str:
    """How many rows and classes there are. A weighted matrix has to be told its rows."""
    unit = "element" if matrix.elementwise else "row"
    if matrix.weighted:
        text = "Total" if rows is None else f"{plural(rows, unit)} of total"
        text += f" weight {amount(matrix.total)}"
    else:
        text = plural(int(matrix.total), unit)
    if clusters := matrix.clusters:
        text += f" in {clusters}"
    return f"{text}, {plural(len(matrix.labels), 'class')}"


def unanswered(matrix: Matrix) -> str:
    """How many rows, or how much weight, had no prediction."""
    total = amount(matrix.missing_predictions.array.sum())
    return f"weight {total}" if matrix.weighted else total


def row_notes(dropped: int, ignored: int, elementwise: bool = False) -> list[str]:
    """Notes on the rows that a result left out, and on whether its rows are array elements."""
    unit = "element" if elementwise else "row"
    notes = {
        "counted element by element": elementwise,
        f"{plural(dropped, unit)} dropped for a missing value": dropped,
        f"{plural(ignored, unit)} ignored": ignored,
    }
    return [note for note, applies in notes.items() if applies]


def shown_counts(matrix: Matrix, most: int) -> tuple[list[int], list[str], Array]:
    """The codes of the classes to show, the names of the columns, and the counts of those cells.

    Of more than `most` classes, the most confused are chosen. There is a last column for missing
    predictions only if those classes have any.
    """
    size, truth, predicted, amounts = matrix.cells
    codes = list(range(size))
    if size > most:
        errors = matrix.top_confusions(most**2)
        confused = [matrix._codes[label] for *pair, _ in errors for label in pair]
        codes = list(dict.fromkeys(confused + codes[:most]))[:most]
    place = np.full(size + 1, -1)
    place[[*codes, size]] = range(len(codes) + 1)
    shown = (place[truth] >= 0) & (place[predicted] >= 0)
    counts = np.zeros((len(codes), len(codes) + 1), amounts.dtype)
    counts[place[truth[shown]], place[predicted[shown]]] = amounts[shown]
    names = [str(matrix.labels[code]) for code in codes]
    if counts[:, -1].any():
        return codes, [*names, _NO_PREDICTION], counts
    return codes, names, counts[:, :-1]


def grid(matrix: Matrix, most: int = MOST_GRID_CLASSES) -> DisplayTable:
    """The matrix as percentages of each row, in colour."""
    codes, names, counts = shown_counts(matrix, most)
    shares = share(counts.astype(np.float64), matrix.support.array[codes, None])
    tones = cell_tones(shares, np.eye(*shares.shape, dtype=bool))

    def cell(row: int, column: int) -> Cell:
        count = counts[row, column].item()
        fraction = shares[row, column]
        tone = tones[row, column]
        on_diagonal = row == column
        if len(codes) <= _MOST_WITH_COUNTS:
            return Cell(percent(fraction), tone, amount(count), marked=on_diagonal)
        if fraction == 0 and not on_diagonal:
            text = "."
        elif not count or len(codes) <= _MOST_WITH_DECIMALS:
            text = percent(fraction)
        elif fraction < 0.01:
            text = "<1%"
        elif 0.99 < fraction < 1:
            text = ">99%"
        else:
            text = f"{fraction:.0%}"
        return Cell(text, tone, marked=on_diagonal)

    rows: list[Row] = [
        [names[i], *(cell(i, j) for j in range(len(names)))] for i in range(len(codes))
    ]
    title = "Confusion matrix, as % of each row"
    if matrix.weighted:
        title += "'s weight"
    note = ""
    if len(matrix.labels) > most:
        title += f": the {most} most confused of {len(matrix.labels):,} classes"
        note = "The rest of each row went to classes that are not shown."
    corner = "truth \\ predicted"
    lengths = list(map(len, names))
    if max(lengths) <= len(_NO_PREDICTION) or sum(lengths) <= _LONGEST_HEADER:
        return DisplayTable([corner, *names], rows, title, note)
    # Long names would push the columns apart, so the columns are numbered instead.
    marks = [f"[{i + 1}]" for i in range(len(codes))]
    marked: list[Row] = [[mark, *row] for mark, row in zip(marks, rows, strict=True)]
    return DisplayTable(["", corner, *marks, *names[len(codes) :]], marked, title, note, labelled=2)


def worst_classes(matrix: "Matrix | Multilabel[Label]", n: int) -> list[int]:
    """The codes of the classes with the lowest F1, the larger first among equals."""
    worst: list[int] = np.lexsort((-matrix.support.array, matrix.f1.array))[:n].tolist()
    return worst


def class_table(
    matrix: Matrix, codes: Iterable[int], title: str = "", without: Sequence[object] = ()
) -> DisplayTable:
    """Precision, recall and F1 of some classes, and their averages over all but `without`."""
    rates = matrix.precision, matrix.recall, matrix.f1
    values = np.column_stack([rate.array for rate in rates])
    support = matrix.support.array
    rows = [[str(matrix.labels[i]), *map(number, values[i]), amount(support[i])] for i in codes]
    header = ["class", "precision", "recall", "f1", "support"]
    return with_averages(DisplayTable(header, rows, title, among=matrix.labels), matrix, without)


def with_mistakes(table: DisplayTable, matrix: Matrix, codes: Sequence[int]) -> DisplayTable:
    """Add to a table of the classes `codes` a column of what each was most often taken for."""
    size, truth, predicted, counts = matrix.cells
    wanted = np.zeros(size, bool)
    wanted[codes] = True
    wrong = np.flatnonzero((truth != predicted) & wanted[truth])
    wrong = wrong[np.lexsort((-counts[wrong], truth[wrong]))]
    starts = truth[wrong].searchsorted(np.arange(size + 1))

    def mistakes(code: int) -> Cell:
        errors = wrong[starts[code] : starts[code + 1]]
        texts = [
            f"{matrix.labels[predicted[i]] if predicted[i] < size else _NO_PREDICTION} "
            f"({amount(counts[i].item())})"
            for i in errors[:_MISTAKES_FOLDED]
        ]
        if len(errors) > _MISTAKES_FOLDED:
            texts.append(f"and {len(errors) - _MISTAKES_FOLDED:,} more")
        shown = ", ".join(texts[:_MISTAKES_SHOWN])
        folded = ", ".join(texts[_MISTAKES_SHOWN:])
        return Cell(f"taken for {shown}" if shown else "", more=folded)

    rows: list[Row] = [[*row, mistakes(code)] for row, code in zip(table.rows, codes, strict=True)]
    header = [*table.header, "commonest mistakes"]
    footer = [[*row, ""] for row in table.footer]
    return attrs.evolve(table, header=header, rows=rows, footer=footer, prose=True)


def with_averages(table: DisplayTable, matrix: Matrix, without: Sequence[object]) -> DisplayTable:
    """Add to a table of classes a footer of averages, which leave out the classes `without`."""
    rates = [matrix.precision, matrix.recall, matrix.f1]
    if without:
        rates = [rate.without(*without) for rate in rates]
    footer = [
        [f"{average} average", *(number(getattr(rate, average)) for rate in rates), ""]
        for average in ("macro", "weighted")
    ]
    marks: dict[str | Cell, str] = {str(label): f"{label} (not averaged)" for label in without}
    rows: list[Row] = [[marks.get(name, name), *rest] for name, *rest in table.rows]
    note = f"The averages leave out {listed(without)}." if without else ""
    return attrs.evolve(table, rows=rows, footer=footer, note=note)


def confusions(matrix: Matrix, n: int = _SHORTLIST) -> DisplayTable:
    """The commonest errors."""
    rows = [
        [str(truth), str(predicted), amount(count), percent(count / matrix.support[truth])]
        for truth, predicted, count in matrix.top_confusions(n)
    ]
    header = ["truth", "predicted", "weight" if matrix.weighted else "count", "of its class"]
    note = "" if rows else "none"
    return DisplayTable(header, rows, "Top confusions", note, labelled=2, among=matrix.labels)
