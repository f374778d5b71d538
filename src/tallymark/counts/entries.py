"""From columns of keys to labelled counts. The rules are applied per cell, never per row."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tallymark._engine.arrays import Array, Codes, Mask
from tallymark._engine.counting import Axis, Joint, count_joint, count_repeated
from tallymark._engine.dense import Squares, Weights
from tallymark.counts.clusters import Clusters
from tallymark.counts.pieces import count_pieces
from tallymark.counts.sampling import Sampling
from tallymark.errors import RowError
from tallymark.inputs.column import LabelColumn, Order
from tallymark.inputs.containers import Column, check_indexes, check_shapes, is_elementwise
from tallymark.inputs.labels import read_labels
from tallymark.inputs.numbers import read_weights
from tallymark.inputs.one_hot import refuse_one_hot
from tallymark.inputs.policy import Lack, Rules
from tallymark.inputs.values import Label, codes_by_label, of_one_kind
from tallymark.metrics.cells import Cells, as_codes


class Entries(NamedTuple):
    """Each distinct row, with its count.

    `codes` holds the truth and then each prediction, as positions in `labels`; the position past
    the end is a missing prediction. `kept` marks the entries that count, and is None if all do.
    `dropped` and `ignored` are how many rows each entry lost to `missing="drop"` and to `ignore=`,
    and are None if no entry lost any.
    """

    labels: tuple[Label, ...]
    codes: list[Codes]
    counts: Array
    groups: Sequence[Axis]
    elementwise: bool
    kept: Mask | None = None
    dropped: Array | None = None
    ignored: Array | None = None
    tidy: bool = False
    """Whether the entries are known to be distinct and in row order."""
    clusters: Clusters | None = None
    """The cluster of each entry."""
    squares: Array | None = None
    """Each entry's sum of squared weights, where there are weights and no clusters."""

    def in_order(self, order: Order) -> "Entries":
        """The same entries, coded by another list of labels that has all of these."""
        if order.labels == self.labels:
            return self._replace(labels=order.labels)
        position = codes_by_label(order.labels)
        new = np.array([*map(position.__getitem__, self.labels), len(position)], np.int32)
        return self._replace(
            labels=order.labels,
            codes=[new.take(codes) for codes in self.codes],
            tidy=self.tidy and bool((new[1:] > new[:-1]).all()),
        )

    def cells(self, prediction: int = 1) -> Cells:
        """The matrix of the truth against one prediction."""
        parts = self.codes[0], self.codes[prediction], self.counts
        width = len(self.labels) + 1
        if self.clusters is not None and width**2 <= len(self.counts):
            # Each cell comes once for each cluster, so a table is quicker than a sort.
            sums = np.zeros(width**2, self.counts.dtype)
            counts = self.counts if self.kept is None else self.counts * self.kept
            np.add.at(sums, parts[0].astype(np.intp) * width + parts[1], counts)
            return Cells.summed(width - 1, *np.divmod(np.arange(width**2), width), sums)
        if self.kept is not None:
            return Cells.summed(len(self.labels), *(part[self.kept] for part in parts))
        return (Cells if self.tidy else Cells.summed)(len(self.labels), *parts)

    def filled(self) -> Mask:
        """Which entries are kept, and weigh anything."""
        return self.counts > 0 if self.kept is None else self.kept & (self.counts > 0)

    def sampling(self, prediction: int = 1) -> Sampling | None:
        """What an interval needs beside `cells`, for each of the `filled` entries."""
        if self.clusters is None and self.squares is None:
            return None
        amounts = self.counts if self.squares is None else self.squares
        cells = Cells(len(self.labels), self.codes[0], self.codes[prediction], amounts)
        whole, filled = Sampling(cells, self.clusters), self.filled()
        if filled.all():
            return whole
        return Sampling(whole.rows(filled).cells, self.clusters and self.clusters.rows(filled))

    @property
    def rows_dropped(self) -> int:
        return 0 if self.dropped is None else int(self.dropped.sum())

    @property
    def rows_ignored(self) -> int:
        return 0 if self.ignored is None else int(self.ignored.sum())


def read_columns(
    weights: Column | None,
    clusters: object = None,
    watched: bool = False,
    /,
    **containers: Column | LabelColumn,
) -> tuple[list[LabelColumn], Array | None]:
    """Read columns of labels and their weights, and check that their rows and ids pair up.

    Arrays that are `watched` for being one-hot, as a tally's are, are not judged here.
    """
    check_indexes(**containers, weights=weights, clusters=clusters)
    columns = [read_labels(container, name) for name, container in containers.items()]
    check_shapes(**{column.name: column.shape for column in columns})
    if len(columns[0].shape) > 1 and not watched:
        refuse_one_hot(*columns)
    return columns, read_weights(weights, columns[0].shape)


def count_entries(
    columns: Sequence[LabelColumn],
    weights: Array | None,
    rules: Rules,
    groups: Sequence[LabelColumn] = (),
    repeats: Array | None = None,
    clusters: Clusters | None = None,
    squares: Array | None = None,
    *,
    for_intervals: bool = True,
) -> Entries:
    """Count the truth (the first column) against predictions, within groups if there are any.

    With `repeats`, each row stands for so many rows, its weight is the sum of theirs, and `squares`
    is the sum of their squares. Squares take a second pass, which is only `for_intervals`.
    """
    if clusters is not None and (lacks := clusters.lacks()):
        columns = [rules.screened(columns[0], columns[1:], lacks), *columns[1:]]
    keys = [column.keys for column in (*groups, *columns)]
    squared = for_intervals and weights is not None and clusters is None
    squared &= repeats is None or squares is not None

    def summed(amounts: Weights) -> Joint:
        if clusters is None:
            return count_joint(keys, amounts)
        return count_pieces(keys, clusters, amounts)

    def count_rows() -> Joint:
        if clusters is None:
            return count_repeated(keys, repeats)
        if repeats is None and weights is None:
            return summed(None)
        joint = summed(np.broadcast_to(1.0, len(keys[0])) if repeats is None else repeats)
        return joint._replace(counts=joint.counts.astype(np.int64))

    all_axes, counts = count_rows() if weights is None else summed(weights)
    sampled: dict[str, Any] = {}
    if clusters is not None:
        first, all_axes = all_axes[0], all_axes[1:]
        ids = first.keys.astype(np.int16).take(first.positions)
        sampled["clusters"] = clusters._replace(codes=ids, each=1)
    elif squared and weights is not None:
        sampled["squares"] = summed(Squares(weights) if squares is None else squares).counts
    group_axes, axes = all_axes[: len(groups)], all_axes[len(groups) :]
    plain = len(keys) == 2 and clusters is None and (weights is None or bool(counts.all()))
    elementwise = is_elementwise(columns[0].shape)
    if rules.allowed is None and not rules.ignore and all(c.decode is None for c in columns):
        labels, codes, rising = _code_integers(columns, axes)
        tidy = plain and rising
        return Entries(labels, codes, counts, group_axes, elementwise, tidy=tidy, **sampled)
    found = [column.labels_of(axis.keys) for column, axis in zip(columns, axes, strict=True)]
    kept, incomplete = _apply_policies(columns, axes, found, rules)
    dropped = ignored = None
    if kept is not None and incomplete is not None and not kept.all():
        rows = counts if weights is None else count_rows().counts
        dropped, ignored = rows * incomplete, rows * ~(kept | incomplete)
    labels = _classes(columns, axes, found, kept, rules)
    position: dict[Label | None, int] = codes_by_label(labels)
    codes = [
        np.array([position.get(label, len(labels)) for label in some], np.int32).take(
            axis.positions
        )
        for some, axis in zip(found, axes, strict=True)
    ]
    return Entries(
        labels, codes, counts, group_axes, elementwise, kept, dropped, ignored, **sampled
    )


def _code_integers(
    columns: Sequence[LabelColumn], axes: Sequence[Axis]
) -> tuple[tuple[Label, ...], list[Codes], bool]:
    """Keys that are their own labels need no Python loop over the classes."""
    keys = [
        np.minimum(axis.keys, 1) if column.boolean else axis.keys
        for column, axis in zip(columns, axes, strict=True)
    ]
    values = np.concatenate(keys)
    values.sort()
    values = np.concatenate((values[:1], values[1:][values[1:] != values[:-1]]))
    rising = all((some[1:] > some[:-1]).all() for some in keys)
    codes = [
        axis.positions
        if rising and len(some) == len(values)
        else as_codes(values.searchsorted(some)).take(axis.positions)
        for some, axis in zip(keys, axes, strict=True)
    ]
    boolean = all(column.boolean for column in columns)
    return tuple((values != 0 if boolean else values).tolist()), codes, rising


def _apply_policies(
    columns: Sequence[LabelColumn],
    axes: Sequence[Axis],
    found: Sequence[list[Label | None]],
    rules: Rules,
) -> tuple[Mask | None, Mask | None]:
    """Which entries are kept, and which are dropped for a missing value. None if none is lost."""
    if not rules.ignore and not any(None in labels for labels in found):
        return None, None

    def holding(column: int, wanted: frozenset[Label | None]) -> Mask:
        return np.array([x in wanted for x in found[column]], bool)[axes[column].positions]

    void, nothing = holding(0, rules.ignore), frozenset([None])
    lacks = (Lack.of(x, holding(i, nothing), prediction=i > 0) for i, x in enumerate(columns))
    try:
        dropped = rules.dropped(void, lacks)
    except RowError:  # it counts entries, so the rows themselves are asked
        rules.screened(columns[0], columns[1:])
        raise
    return ~(void | dropped), dropped


def _classes(
    columns: Sequence[LabelColumn],
    axes: Sequence[Axis],
    found: Sequence[list[Label | None]],
    kept: Mask | None,
    rules: Rules,
) -> tuple[Label, ...]:
    """The labels of the entries that are kept, each of which the rules must allow."""
    if kept is not None:
        found = [
            [labels[i] for i in np.bincount(axis.positions[kept]).nonzero()[0].tolist()]
            for labels, axis in zip(found, axes, strict=True)
        ]
    if rules.unlisted == "wrong" and rules.allowed is not None:
        # With no code of its own, such a prediction becomes a missing one. "1" for 1 is refused.
        texts = set(map(str, rules.allowed))
        answers = ([x for x in some if x in rules.allowed or str(x) in texts] for some in found[1:])
        found = [found[0], *answers]
    classes = dict.fromkeys(x for x in chain(*found) if x is not None and x not in rules.ignore)
    of_one_kind([*classes, *rules.ignore])
    if rules.order and rules.allowed is not None and not rules.allowed.issuperset(classes):
        unlisted = classes.keys() - rules.allowed
        column, labels = next(x for x in zip(columns, found, strict=True) if unlisted & {*x[1]})
        strangers = sorted(unlisted.intersection(labels), key=str)
        counted = ~rules.screened(columns[0], columns[1:]).rows_with({None, *rules.ignore})
        rows = column.rows_with(unlisted) & counted
        raise rules.refusal_of_unlisted(column, strangers, rows, column is not columns[0])
    return of_one_kind(classes)
