"""A matrix to and from its outside forms: JSON, and a square of counts."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from tallymark.counts.ledger import MOST_ROWS
from tallymark.errors import InputError, listed, quoted
from tallymark.inputs.containers import Column, as_array_or_list, is_a
from tallymark.inputs.documents import FORMAT, checked_document
from tallymark.inputs.numbers import HEAVIEST
from tallymark.inputs.values import Label, as_labels
from tallymark.metrics.arrays import Array
from tallymark.metrics.cells import Cells

if TYPE_CHECKING:
    from tallymark.counts.matrix import ConfusionMatrix


def as_document(matrix: "ConfusionMatrix[Label]") -> dict[str, object]:
    """The JSON object of a matrix."""
    size, truth, predicted, counts = matrix.cells
    answered = predicted < size

    def rows(chosen: Array, *columns: Array) -> list[tuple[float, ...]]:
        return list(zip(*(column[chosen].tolist() for column in columns), strict=True))

    return {
        "format": FORMAT,
        "labels": matrix.labels,
        "cells": rows(answered, truth, predicted, counts),
        "missing_predictions": rows(~answered, truth, counts),
        "dropped": matrix.dropped,
        "declared_order": matrix.declared_order,
        "weighted": matrix.weighted,
    }


def read_document(found: object) -> tuple[tuple[Label, ...], Cells, bool, int]:
    """The labels, cells, declared order and dropped rows of a matrix's JSON object."""
    document = checked_document(found, "a confusion matrix", "labels", "cells")
    declared, weighted = document.get("declared_order", False), document.get("weighted", False)
    dropped, names = document.get("dropped", 0), document["labels"]
    if not (isinstance(declared, bool) and isinstance(weighted, bool)):
        raise InputError('"declared_order" and "weighted" must be true or false.')
    if type(dropped) is not int or not 0 <= dropped < MOST_ROWS:
        raise InputError(f'"dropped" must be a number of rows, not {quoted(dropped)}.')
    if not isinstance(names, list):
        raise InputError(f'"labels" must be a list, not {quoted(names)}.')
    labels = as_labels(names)
    truth, predicted, counts = _columns(document, "cells", 3, len(labels))
    unanswered, misses = _columns(document, "missing_predictions", 2, len(labels))
    cells = Cells.summed(
        len(labels),
        np.array(truth + unanswered, np.int32),
        np.array(predicted + [len(labels)] * len(misses), np.int32),
        _checked_counts(np.array(counts + misses), weighted),
    )
    return labels, cells, declared, dropped


def _columns(document: dict[str, object], key: str, width: int, size: int) -> list[list[float]]:
    rows = document.get(key, [])
    if not isinstance(rows, list) or any(type(r) is not list or len(r) != width for r in rows):
        raise InputError(f'"{key}" must be a list of lists of {width} numbers.')
    columns = [[row[i] for row in rows] for i in range(width)]
    for codes in columns[:-1]:
        if codes and not ({*map(type, codes)} == {int} and 0 <= min(codes) <= max(codes) < size):
            raise InputError(f'"{key}" must refer to labels by position, from 0 to {size - 1}.')
    if not {int, float}.issuperset(map(type, columns[-1])):
        raise InputError(f'The counts in "{key}" must be numbers.')
    return columns


def read_square(counts: Column, labels: Iterable[object] | None) -> tuple[tuple[Label, ...], Cells]:
    """The labels and cells of a square of counts."""
    if is_a(counts, "pandas", "DataFrame"):
        counts, labels = _by_name(counts, labels)
    rows = as_array_or_list(counts, "counts")
    try:
        square = np.asarray(rows) if len(rows) else np.zeros((0, 0))
    except (TypeError, ValueError):
        raise InputError("counts must be a square, with rows of one length.") from None
    if square.ndim != 2 or square.shape[0] != square.shape[1]:
        raise InputError(f"counts must be a square, not of shape {square.shape}.")
    names = as_labels(range(len(square)) if labels is None else labels)
    if len(names) != len(square):
        raise InputError(f"counts has {len(square)} rows, but there are {len(names)} labels.")
    square = _checked_counts(square, weighted=False)
    truth, predicted = square.nonzero()
    return names, Cells.summed(len(names), truth, predicted, square[truth, predicted])


def _by_name(frame: Any, labels: Iterable[object] | None) -> tuple[Column, Iterable[object] | None]:
    """A cross table names its rows and columns, which need not be alike or in one order."""
    if is_a(frame.index, "pandas", "RangeIndex") and frame.shape[0] == frame.shape[1]:
        return frame, labels
    rows, columns = (
        as_labels(frame.index, "counts' index"),
        as_labels(frame.columns, "counts' columns"),
    )
    names = tuple(dict.fromkeys(rows + columns)) if labels is None else as_labels(labels)
    if strangers := set(rows + columns).difference(names):
        raise InputError(f"counts has a row or column for {listed(strangers)}, which labels lacks.")
    named = frame.set_axis(rows, axis=0).set_axis(columns, axis=1)
    return named.reindex(index=names, columns=names, fill_value=0), names


def _checked_counts(counts: Array, weighted: bool) -> Array:
    """Whole counts as integers. Fractional counts can only be sums of weights."""
    floats = counts.astype(np.float64) if counts.dtype.kind in "iuf" else np.array(np.nan)
    if not ((floats >= 0) & (floats <= HEAVIEST * 1e12)).all():
        raise InputError("Counts must be finite numbers from 0 up, and whole ones below 2**62.")
    if weighted or (floats != np.floor(floats)).any():
        return floats
    if floats.sum() >= MOST_ROWS:
        raise InputError(f"The counts add up to {floats.sum():.3g} rows, and the limit is 2**62.")
    return counts.astype(np.int64)
