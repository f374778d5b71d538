"""Counts that add up by label, in memory that follows the distinct rows and not the batches."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tallymark._engine.arrays import Array
from tallymark._engine.counting import count_joint
from tallymark._engine.sums import RunningSums, Sums
from tallymark.counts.clusters import Clusters, bounded, shared_unit
from tallymark.counts.sampling import Sampling, SamplingSum, mixed_clusters
from tallymark.errors import InputError
from tallymark.inputs.column import LabelColumn, Order, decoder
from tallymark.inputs.policy import DEFAULTS, Rules
from tallymark.inputs.values import Label, codes_by_label, of_one_kind
from tallymark.metrics.cells import Cells

Parts: TypeAlias = tuple[tuple[Label, ...], Cells, bool, int, int, bool, Sampling | None]
"""The arguments of `ConfusionMatrix`."""

MOST_ROWS = 1 << 62


class Accumulator:
    """The distinct rows of some columns of labels, with how often each occurs and what it weighs.

    It applies no policy: None is a value like any other, and each column has labels of its own,
    of any kinds. Rows of different clusters stay apart. One thread at a time may use it.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = tuple(names)
        self.rows = 0
        self._columns = [Vocabulary() for _ in self.names]
        # The codes are a cluster's key and the labels, and the amounts rows, weights and squares.
        self._sums = RunningSums.empty(1 + len(self.names), amounts=3)
        self._weighted = False
        self._unit: str | None = None

    def add(
        self,
        columns: Sequence[LabelColumn],
        weights: Array | None,
        clusters: Clusters | None = None,
    ) -> None:
        """Count a batch. Beside weighted batches, a row with no weight weighs 1."""
        unit = self._unit_with(clusters and clusters.unit)
        keys = [column.keys for column in columns] + ([clusters.by_row().codes] if clusters else [])
        keys *= 2 if len(keys) == 1 else 1
        axes, repeats = count_joint(keys, None)
        # Every label is read before any is kept, so a batch that is refused changes nothing.
        found = [column.labels_of(axis.keys) for column, axis in zip(columns, axes, strict=False)]
        codes = [
            known.add(labels, [column.order])[axis.positions]
            for known, labels, column, axis in zip(
                self._columns, found, columns, axes, strict=False
            )
        ]
        amounts = [repeats] * 3
        if weights is not None:
            both = weights, np.square(weights, dtype=np.float64)
            amounts[1:] = (count_joint(keys, some).counts for some in both)
        ids = np.zeros(len(repeats), np.int8)
        if clusters is not None:
            ids = clusters.keys[axes[-1].keys][axes[-1].positions]
        self._sums, self._unit = bounded(self._sums.plus(Sums([ids, *codes], amounts))), unit
        self._weighted |= weights is not None
        self.rows += len(keys[0])

    def absorb(self, other: "Accumulator") -> None:
        """Take in the counts of another one for the same columns, which stays as it is."""
        unit = self._unit_with(other._unit) if other.rows else self._unit
        (ids, *their_codes), amounts = other._sums.total()
        columns = zip(self._columns, other._columns, their_codes, strict=True)
        codes = [mine.add(theirs.labels, theirs.orders)[some] for mine, theirs, some in columns]
        self._sums, self._unit = bounded(self._sums.plus(Sums([ids, *codes], amounts))), unit
        self._weighted |= other._weighted
        self.rows += other.rows

    def labels(self, column: int) -> Collection[Label | None]:
        """The distinct labels of a column so far, in the order in which they were met."""
        return self._columns[column].labels

    def result(self) -> tuple[list[LabelColumn], Array, Array | None]:
        """Each distinct row once, its number of rows, and the sum of their weights if any."""
        (_, *codes), (repeats, weights, _) = self._total()
        columns = [
            LabelColumn(name, keys, keys.shape, decoder(tuple(known.labels)), known.order())
            for name, keys, known in zip(self.names, codes, self._columns, strict=True)
        ]
        return columns, repeats, weights.astype(np.float64) if self._weighted else None

    def clusters(self) -> Clusters | None:
        """The cluster of each row of `result`, if the batches had any."""
        return None if self._unit is None else Clusters.of_keys(self._total().codes[0], self._unit)

    def squares(self) -> Array | None:
        """The sum of squared weights of each row of `result`, if the batches had weights."""
        return self._total().amounts[2].astype(np.float64) if self._weighted else None

    def _total(self) -> Sums:
        self._sums = bounded(self._sums.settled())
        return self._sums.total()

    def _unit_with(self, unit: str | None) -> str | None:
        if self.rows and (unit is None) != (self._unit is None):
            raise mixed_clusters()
        return unit and shared_unit(unit, self._unit or unit)


class Vocabulary:
    """The labels of one column, coded as they are met, and the orders that its batches had."""

    def __init__(self) -> None:
        self.labels: list[Label | None] = []
        self.orders: dict[Order, None] = {}
        self._codes: dict[object, int] = {}

    def add(self, labels: Iterable[Label | None], orders: Iterable[Order | None]) -> Array:
        """The code of each label, new or not."""
        self.orders.update(dict.fromkeys(filter(None, orders)))
        codes = []
        for label in tuple(labels):
            # Whether True and 1 are one class is a policy: a file spells them differently.
            key = (label,) if type(label) is bool else label
            codes.append(self._codes.setdefault(key, len(self.labels)))
            if codes[-1] == len(self.labels):
                self.labels.append(label)
        return np.array(codes, np.int32)

    def order(self) -> Order | None:
        if len(self.orders) < 2:
            return next(iter(self.orders), None)
        try:
            return DEFAULTS.arrange((), self.orders)
        except InputError:  # text beside numbers, which is for whoever applies a policy to refuse
            return Order(tuple(dict.fromkeys(x for o in self.orders for x in o.labels)), False)


class MatrixSum(NamedTuple):
    """A sum of matrices' cells. Classes are coded as they arrive, and put in order at the end.

    Adding gives a new sum at a cost that follows the addition's size alone, and leaves this one
    good, so a refusal or an interrupt loses nothing. Only one sum may go on from each, since they
    share two dicts that only grow, of which each knows its own part.
    """

    codes: dict[Label, int]
    orders: dict[Order, None]
    sizes: tuple[int, int] = (0, 0)
    last_orders: Sequence[Order] = ()
    example: tuple[Label, ...] = ()
    sums: RunningSums = RunningSums.empty(2)
    rows: int = 0
    dropped: int = 0
    ignored: int = 0
    elementwise: bool = False
    sampling: SamplingSum | None = None
    """None until some cells have weights or clusters."""

    @classmethod
    def empty(cls) -> "MatrixSum":
        return cls({}, {})

    def admitting(self, labels: Iterable[Label]) -> "MatrixSum":
        """Refuse text after numbers or numbers after text, now and from now on."""
        return self._replace(example=of_one_kind([*self.example, *labels])[:1])

    def plus(
        self,
        labels: Sequence[Label],
        cells: Cells,
        orders: Iterable[Order | None],
        dropped: int,
        ignored: int,
        elementwise: bool,
        sampling: Sampling | None = None,
    ) -> "MatrixSum":
        """The sum with cells that are coded by `labels`."""
        known = [order for order in orders if order is not None]
        rows = self.rows + (int(cells.counts.sum()) if cells.counts.dtype.kind == "i" else 0)
        if rows >= MOST_ROWS:
            raise InputError(f"The sum would have {rows:,} rows, and the limit is 2**62.")
        firsts = [*labels[:1], *(label for order in known for label in order.labels[:1])]
        example = of_one_kind([*self.example, *firsts])[:1]
        self._forget_later_sums()
        if known != self.last_orders:  # quick when batches share their categories
            self.orders.update(dict.fromkeys(known))
        codes = self.codes  # from 1 up, since 0 is the missing prediction
        new = np.array([*(codes.setdefault(x, len(codes) + 1) for x in labels), 0], np.int32)
        part = Sums([new.take(cells.truth), new.take(cells.predicted)], [cells.counts])
        sampled = self.sampling
        if len(cells.counts) and (sampled or sampling or cells.counts.dtype.kind == "f"):
            sampled = sampled or SamplingSum.start(self.sums.total(), sampling)
            sampled = sampled.plus(cells, sampling, new)
        return MatrixSum(
            codes,
            self.orders,
            (len(codes), len(self.orders)),
            known,
            example,
            self.sums.plus(part),
            rows,
            self.dropped + dropped,
            self.ignored + ignored,
            self.elementwise or elementwise,
            sampled,
        )

    def settled(self) -> "MatrixSum":
        """The same sum, with its parts added up."""
        return self._replace(
            sums=self.sums.settled(), sampling=self.sampling and self.sampling.settled()
        )

    def result(self, rules: Rules) -> Parts:
        """What the matrix of the sum is made from."""
        self._forget_later_sums()
        order = rules.arrange(self.codes, self.orders)
        position = codes_by_label(order.labels)
        new = np.array([len(position), *map(position.__getitem__, self.codes)])
        (truth, predicted), (counts,) = self.sums.total()
        cells = Cells.summed(len(position), new.take(truth), new.take(predicted), counts)
        sampling = self.sampling and self.sampling.result(new, len(position))
        left_out = self.dropped, self.ignored
        return order.labels, cells, order.declared, *left_out, self.elementwise, sampling

    def _forget_later_sums(self) -> None:
        while len(self.codes) > self.sizes[0]:
            self.codes.popitem()
        while len(self.orders) > self.sizes[1]:
            self.orders.popitem()
