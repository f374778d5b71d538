"""The stored forms of a matrix, a `Tally` and a multilabel result."""

from typing import Annotated, Any, TypeAlias

import msgspec
import numpy as np

from tallymark._engine.arrays import Array
from tallymark._engine.indicators import Marks
from tallymark.counts.label_sums import ClusterSums, Counted
from tallymark.counts.squares import checked_counts
from tallymark.evidence.clusters import LARGEST_KEY, Clusters
from tallymark.evidence.columns import CodedColumn
from tallymark.evidence.count_table import PREDICTED, TRUTH, CountTable
from tallymark.evidence.stored import (
    RowCount,
    StoredTable,
    builtins,
    need,
    read_table,
    reading,
    store_table,
)
from tallymark.inputs.column import Order
from tallymark.inputs.documents import FORMAT
from tallymark.inputs.one_hot import Lines, OneHotRows
from tallymark.inputs.policy import Missing, Policy, Unlisted
from tallymark.inputs.values import Label, as_labels
from tallymark.metrics.cells import Cells

Amount: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1e150)]


class _StoredSampling(msgspec.Struct):
    """The cells by cluster, or their squared weights, with a list for each column.

    The code past the last label is a missing prediction.
    """

    truth: list[RowCount] | bytes
    predicted: list[RowCount] | bytes
    sums: list[RowCount | Amount] | bytes
    keys: list[Annotated[int, msgspec.Meta(ge=1, le=LARGEST_KEY)]] | bytes = b""
    unit: str = ""
    numbered: bool = False
    squares: list[Amount] | bytes = b""


class _StoredMatrix(msgspec.Struct):
    labels: list[Label]
    cells: list[tuple[RowCount, RowCount, int | float]] | bytes
    missing_predictions: list[tuple[RowCount, int | float]] | bytes = b""
    dropped: RowCount = 0
    ignored: RowCount = 0
    declared_order: bool = False
    weighted: bool = False
    elementwise: bool = False
    lost_strays: bool = False
    clusters: _StoredSampling | None = None
    squared_weights: _StoredSampling | None = None


class _StoredTally(msgspec.Struct):
    format: int
    labels: tuple[Label, ...] | None
    missing: Missing
    ignore: tuple[Label, ...]
    unlisted: Unlisted
    table: StoredTable
    shape: tuple[int, ...]
    one_hot: dict[int, tuple[int, int, bool]]


class _StoredMultilabel(msgspec.Struct, omit_defaults=True):
    format: int
    labels: list[Label]
    declared_order: bool
    rows: RowCount
    dropped: RowCount
    by_label: list[list[list[Amount]]]
    kinds: list[list[RowCount]]
    kind_amounts: list[list[Amount]]
    sample_sizes: list[RowCount]
    sample_marks: list[RowCount]
    sample_amounts: list[list[Amount]]
    ignored: RowCount = 0
    clusters: tuple[StoredTable, StoredTable] | None = None


def matrix_document(
    order: Order, cells: Cells, table: CountTable, *, packed: bool
) -> dict[str, Any]:
    """The JSON object of a matrix. For a pickle, its arrays are `packed`, which is far quicker."""
    size, truth, predicted, counts = cells
    answered = predicted < size
    weighted = table.weights is not None

    def rows(chosen: Array, *columns: Array) -> list[tuple[float, ...]] | bytes:
        selected = [column[chosen] for column in columns]
        if packed:
            return np.rec.fromarrays(selected, _packed_row(len(selected), weighted)).tobytes()
        return list(zip(*(column.tolist() for column in selected), strict=True))

    def column(values: Array) -> list[float] | bytes:
        wide = values.astype("<f8" if values.dtype.kind == "f" else "<i8")
        return wide.tobytes() if packed else list(wide.tolist())

    optional: dict[str, object] = {
        "ignored": table.ignored,
        "elementwise": table.elementwise,
        "lost_strays": table.lost_strays,
    }
    codes: dict[str, Array] = {kind: coded.codes for (kind, _), coded in table.columns.items()}
    clusters = table.clusters
    if table.size and clusters:
        columns = {"keys": clusters.row_keys(), **codes, "sums": table.counts}
        if table.squares is not None:
            columns["squares"] = table.squares
        about = {"unit": clusters.unit, "numbered": clusters.numbered}
        optional["clusters"] = about | {name: column(values) for name, values in columns.items()}
    elif table.size and table.squares is not None:
        columns = {**codes, "sums": table.squares}
        optional["squared_weights"] = {name: column(values) for name, values in columns.items()}
    return {
        "format": FORMAT,
        "labels": list(order.labels),
        "cells": rows(answered, truth, predicted, counts),
        "missing_predictions": rows(~answered, truth, counts),
        "dropped": table.dropped,
        "declared_order": order.declared,
        "weighted": weighted,
    } | {key: value for key, value in optional.items() if value}


def read_matrix(document: object) -> CountTable:
    """The table of the matrix that `matrix_document` described."""
    with reading(document, _StoredMatrix, "a confusion matrix") as stored:
        order = Order(as_labels(stored.labels), stored.declared_order)
        size = len(order.labels)
        truth, predicted, counts = _columns(stored.cells, 3, stored.weighted)
        unanswered, misses = _columns(stored.missing_predictions, 2, stored.weighted)
        need((np.concatenate((truth, predicted, unanswered)) < size).all(), "a label's position")
        truth = np.append(truth, unanswered)
        predicted = np.append(predicted, [size] * len(misses))
        counts = checked_counts(np.append(counts, misses), stored.weighted)
        cells = Cells.summed(size, truth, predicted.astype(np.int64), counts)

        weighted = counts.dtype.kind == "f"
        squares = clusters = None
        if sampling := stored.clusters or stored.squared_weights:
            truth = _array(sampling.truth, "<i8")
            predicted = _array(sampling.predicted, "<i8")
            sums = _array(sampling.sums, "<f8" if weighted else "<i8")
            need(len(truth) == len(predicted) == len(sums) and predicted.max() <= size, "a cell")
            # A squared weight may have underflowed to 0, and adding 1 keeps its cell in the sum.
            total = Cells.summed(size, truth, predicted, sums if stored.clusters else sums + 1)
            need(np.array_equal(total.truth, cells.truth), "a cell")
            need(np.array_equal(total.predicted, cells.predicted), "a cell")
            if stored.clusters:
                keys = _array(sampling.keys, "<i8").reshape(len(sums))
                need(np.allclose(total.counts, cells.counts, 1e-9, 0) and sums.all(), "a sum")
                need(sampling.unit and sampling.unit.isprintable(), "the unit")
                clusters = Clusters.of_keys(keys, sampling.unit, sampling.numbered)
                cells = Cells(size, truth, predicted, sums)
                if sampling.squares:
                    squares = _array(sampling.squares, "<f8").reshape(len(sums))
            else:
                squares = sums[np.lexsort((predicted, truth))].reshape(len(cells.counts))
    columns = {
        role: CodedColumn(role[0], codes, [*order.labels, None], (order,))
        for role, codes in ((TRUTH, cells.truth), (PREDICTED, cells.predicted))
    }
    rows, weights = (None, cells.counts) if weighted else (cells.counts, None)
    table = CountTable(
        columns,
        rows,
        weights,
        squares,
        clusters,
        stored.elementwise,
        stored.dropped,
        stored.ignored,
        stored.lost_strays,
    )
    return table if clusters is None else table.summed()


def _packed_row(width: int, weighted: bool) -> np.dtype[np.void]:
    """The dtype of a packed row of `width` numbers: its codes, and then its count."""
    return np.dtype("<i4," * (width - 1) + ("<f8" if weighted else "<i8"))


def _columns(rows: list[Any] | bytes, width: int, weighted: bool) -> list[Array]:
    """The columns of some stored rows, packed or not."""
    if isinstance(rows, bytes):
        table = np.frombuffer(rows, _packed_row(width, weighted))
        return [table[f"f{i}"] for i in range(width)]
    return [np.array([row[i] for row in rows], None if rows else np.int64) for i in range(width)]


def _array(values: list[Any] | bytes, dtype: str) -> Array:
    return np.frombuffer(values, dtype) if isinstance(values, bytes) else np.array(values, dtype)


def tally_document(policy: Policy, table: CountTable, one_hot: OneHotRows) -> dict[str, Any]:
    """What a `Tally` pickles as."""
    labels = policy.order.labels if policy.order else None
    lines = {
        axis: (line.one_hot, line.blank, line.predicted_too) for axis, line in one_hot.axes.items()
    }
    stored = _StoredTally(
        FORMAT,
        labels,
        policy.missing,
        tuple(policy.ignore),
        policy.unlisted,
        store_table(table),
        one_hot.shape,
        lines,
    )
    return builtins(stored, packed=True)


def read_tally(document: object) -> tuple[Policy, CountTable, OneHotRows]:
    """The arguments that `tally_document` was given."""
    with reading(document, _StoredTally, "a tally") as stored:
        policy = Policy.of(stored.labels, stored.missing, stored.ignore, stored.unlisted)
        lines = {axis: Lines(*fields) for axis, fields in stored.one_hot.items()}
        return policy, read_table(stored.table), OneHotRows(stored.shape, lines)


def multilabel_document(
    order: Order,
    counted: Counted,
    rows: int,
    dropped: int,
    ignored: int,
    clusters: ClusterSums | None,
) -> dict[str, Any]:
    """The JSON object of a multilabel result, from the arguments that would make it again."""

    def amounts(sums: Array) -> Any:
        return (sums if len(counted.by_label) > 1 else sums.astype(np.int64)).tolist()

    sample = counted.sample
    stored = _StoredMultilabel(
        FORMAT,
        list(order.labels),
        order.declared,
        rows,
        dropped,
        amounts(counted.by_label),
        counted.kinds.tolist(),
        amounts(counted.kind_amounts),
        sample.by_row().sum(axis=0).tolist(),
        (sample.label * 3 + sample.outcome).tolist(),  # there are three outcomes: TP, FP and FN
        amounts(counted.sample_amounts),
        ignored,
        (store_table(clusters.by_label), store_table(clusters.by_kind)) if clusters else None,
    )
    return builtins(stored)


def read_multilabel(document: object) -> tuple[Order, Counted, int, int, int, ClusterSums | None]:
    """The arguments that `multilabel_document` was given."""
    with reading(document, _StoredMultilabel, "a multilabel result") as stored:
        labels = as_labels(stored.labels)
        size = len(labels)
        depth = len(stored.by_label)  # 1 for counts, and 2 for weights and their squares
        by_label = np.array(stored.by_label).reshape(depth, 3, size)
        kinds = np.array(stored.kinds, np.int64).reshape(3, len(stored.kinds[0]))
        kind_amounts = np.array(stored.kind_amounts).reshape(depth, kinds.shape[1])
        sizes = np.array(stored.sample_sizes, np.int64)
        marks = np.array(stored.sample_marks, np.int64).reshape(sizes.sum())
        need(depth in (1, 2) and (marks < 3 * size).all() and (kinds <= size).all(), "a label")
        sample_rows = np.arange(len(sizes)).repeat(sizes)
        sample = Marks(sample_rows, *np.divmod(marks, 3), (len(sizes), size))
        sample_amounts = np.array(stored.sample_amounts).reshape(depth, len(sizes))
        need(np.allclose(by_label[0].sum(axis=1), kinds @ kind_amounts[0], atol=0), "a sum")
        need(depth > 1 or kind_amounts.sum() == stored.rows, "the number of rows")
        clusters = ClusterSums(*map(read_table, stored.clusters)) if stored.clusters else None
    counted = Counted(by_label, kinds, kind_amounts, sample, sample_amounts)
    order = Order(labels, stored.declared_order)
    return order, counted, stored.rows, stored.dropped, stored.ignored, clusters
