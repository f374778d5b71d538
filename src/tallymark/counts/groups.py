"""`confusion_by`: a matrix for each group, from one count."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tallymark._engine.arrays import Array
from tallymark._engine.counting import Axis
from tallymark._engine.sums import distinct, sorted_with_order, sum_by_key
from tallymark.counts.by_group import ByGroup, Group
from tallymark.counts.clusters import Clusters, read_clusters
from tallymark.counts.coding import Distinct
from tallymark.counts.confusion import as_matrix
from tallymark.counts.entries import Entries, count_entries, read_columns
from tallymark.counts.moments import read_groups
from tallymark.counts.sampling import Sampling
from tallymark.errors import InputError, quoted
from tallymark.inputs.column import LabelColumn, Order, decoder
from tallymark.inputs.containers import (
    Column,
    check_indexes,
    check_shapes,
)
from tallymark.inputs.policy import DEFAULTS, Ignore, Lack, Missing, Rules, Unlisted
from tallymark.inputs.tables import Table, column_names, column_of
from tallymark.inputs.values import Label, as_labels, codes_by_label
from tallymark.metrics.cells import Cells, as_codes


def confusion_by(
    groups: Column | Table,
    truth: Column,
    predicted: Column,
    labels: Iterable[object] | None = None,
    weights: Column | None = None,
    missing: Missing = "raise",
    *,
    ignore: Ignore = None,
    unlisted: Unlisted = "raise",
    missing_group: Label | None = None,
    clusters: Column | None = None,
) -> ByGroup[Label]:
    """A confusion matrix for each group of rows, all with the same labels.

    Args:
        groups: One column, or several as a table or a list of columns, whose groups are then
            tuples. Dates, times and periods become text such as `"2026-01-31"`.
        truth: The true labels.
        predicted: The predicted labels.
        labels: The classes, in order, as for `confusion`.
        weights: How much each row counts.
        missing: What a missing value does, as for `confusion`.
        ignore: A void label, or several, whose rows are left out.
        unlisted: With `"wrong"`, a prediction outside `labels` is a miss.
        clusters: An id for each row that says which rows belong together.
        missing_group: The group of the rows that have none. Without it they are refused or, under
            `missing="drop"`, left out of the overall figures too.

    Returns:
        A mapping from each group to its matrix, with the overall matrix and the gaps.

    >>> groups = confusion_by(["a", None, "a"], [1, 1, 0], [1, 0, 0], missing_group="unknown")
    >>> dict(groups.metric("accuracy"))
    {'a': 1.0, 'unknown': 0.0}
    """
    rules = Rules.of(labels, missing, ignore, unlisted)
    columns, row_weights = read_columns(weights, clusters, truth=truth, predicted=predicted)
    named = _grouping_columns(groups, columns[0].shape)
    check_indexes(truth=truth, **{f"groups[{name!r}]": column for name, column in named.items()})
    by = [read_groups(column, f"The group column {quoted(name)}") for name, column in named.items()]
    by = [with_missing_group(column, missing_group) for column in by]
    check_shapes(truth=columns[0].shape, **{column.name: column.shape for column in by})
    ids = read_clusters(clusters, columns[0].shape)
    return count_groups(tuple(named), by, columns, row_weights, rules, clusters=ids)


def with_missing_group(column: LabelColumn, name: Label | None) -> LabelColumn:
    """The column with the rows that have no group in one of this name, which comes last."""
    if name is None or None not in (found := Distinct.of(column)).labels:
        return column
    (name,) = as_labels([name], "missing_group")
    order = Order(tuple(dict.fromkeys((*found.order().labels, name))), declared=True)
    keys = found.spread(np.arange(len(found.labels), dtype=np.int32))
    labels = decoder([name if label is None else label for label in found.labels])
    return LabelColumn(column.name, keys, column.shape, labels, order)


def _grouping_columns(groups: Any, shape: tuple[int, ...]) -> dict[str, Column]:
    if (names := column_names(groups)) is not None:
        if not names:
            raise InputError("groups has no columns.")
        return {str(name): column_of(groups, name) for name in names}
    several = None
    if len(shape) == 1 and isinstance(groups, np.ndarray) and groups.ndim == 2:
        several = list(groups.T)
    elif len(shape) == 1 and isinstance(groups, list | tuple) and groups:
        if isinstance(groups[0], tuple) and len(groups) == shape[0]:
            several = list(np.array(groups, object).T)
        elif _is_column(groups[0]):
            several = list(groups)
    if several is None:
        return {"group": groups}
    return {f"group_{i + 1}": column for i, column in enumerate(several)}


def _is_column(item: object) -> bool:
    """A tensor of one number has a `__len__` too, which fails."""
    sized = hasattr(item, "__len__") and not isinstance(item, str | bytes)
    return sized and getattr(item, "shape", None) != ()


def count_groups(
    names: tuple[str, ...],
    by: Sequence[LabelColumn],
    columns: Sequence[LabelColumn],
    weights: Array | None,
    rules: Rules,
    repeats: Array | None = None,
    clusters: Clusters | None = None,
    squares: Array | None = None,
) -> ByGroup[Label]:
    """`confusion_by` for columns that have been read."""
    entries = count_entries(columns, weights, rules, by, repeats, clusters, squares)
    found = [column.labels_of(axis.keys) for column, axis in zip(by, entries.groups, strict=True)]
    if any(None in labels for labels in found):
        truth = rules.screened(columns[0], columns[1:], map(Lack.of, by))
        entries = count_entries(
            [truth, *columns[1:]], weights, rules, by, repeats, clusters, squares
        )
        found = [c.labels_of(axis.keys) for c, axis in zip(by, entries.groups, strict=True)]
    order = rules.arrange(entries.labels, [column.order for column in columns])
    entries = entries.in_order(order)
    keys, codes = _code_groups(by, entries.groups, found)
    return _split(names, keys, codes, entries, as_matrix(entries, order))


def _code_groups(
    by: Sequence[LabelColumn], axes: Sequence[Axis], found: Sequence[list[Label | None]]
) -> tuple[list[tuple[Label | None, ...]], Array]:
    """The groups in order, and the code of each entry's group."""
    keys: list[tuple[Label | None, ...]] = [()]
    codes = np.zeros(len(axes[0].positions), np.int64)
    for column, axis, labels in zip(by, axes, found, strict=True):
        present = {label for label in labels if label is not None}
        values = [*DEFAULTS.arrange(present, [column.order]).labels, None]
        position = codes_by_label(values)
        digits = np.array([position[label] for label in labels], np.int64)[axis.positions]
        used, codes = distinct(codes * len(values) + digits, len(keys) * len(values))
        keys = [(*keys[both // len(values)], values[both % len(values)]) for both in used.tolist()]
        codes = codes.astype(np.int64)
    return keys, codes


def _split(
    names: tuple[str, ...], keys: list[Any], codes: Array, entries: Entries, overall: Any
) -> ByGroup[Label]:
    kept = entries.counts >= 0 if entries.kept is None else entries.kept
    dropped, ignored = np.zeros((2, len(keys)), np.int64)
    if entries.dropped is not None and entries.ignored is not None:
        np.add.at(dropped, codes, entries.dropped)
        np.add.at(ignored, codes, entries.ignored)
    # A group whose rows were all dropped stays, empty. One with only void rows never was.
    exists = (np.bincount(codes[kept], minlength=len(keys)) > 0) | (dropped > 0)
    exists &= np.array([None not in key for key in keys], bool)
    size, filled = len(entries.labels), entries.filled()
    truth, predicted = (column[filled] for column in entries.codes)
    shift = size.bit_length()
    cells, counts = sum_by_key(
        (codes[filled] << shift | truth) << shift | predicted, entries.counts[filled]
    )
    mask = (1 << shift) - 1
    stacked = Cells(size, as_codes(cells >> shift & mask), as_codes(cells & mask), counts)
    starts = (cells >> 2 * shift).searchsorted(np.append(exists.nonzero()[0], len(keys)))
    groups: list[Group] = [
        key[0] if len(names) == 1 else key for key, there in zip(keys, exists, strict=True) if there
    ]
    left_out, sampling, places = (dropped[exists], ignored[exists]), entries.sampling(), None
    if sampling is not None:
        ordered, order = sorted_with_order(codes[filled])
        sampling = sampling.rows(order)
        places = ordered.searchsorted(np.append(exists.nonzero()[0], len(keys)))
    samplings = partial(_sampling_of, sampling, places)
    return ByGroup(names, tuple(groups), overall, stacked, starts, *left_out, samplings)


def _sampling_of(sampling: Sampling | None, starts: Any, position: int) -> Sampling | None:
    return sampling and sampling.rows(slice(*starts[position : position + 2]))
