"""`Tally`: a confusion matrix that is filled batch by batch."""

from collections.abc import Iterable, Sequence
from typing import Generic, cast, overload

import numpy as np

from tallymark.counts.entries import count_entries, read_columns
from tallymark.counts.ledger import Ledger
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.rules import Ignore, Missing, Rules
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import Column
from tallymark.inputs.values import L, Label
from tallymark.metrics.arrays import Array

_SMALL_BATCH = 1 << 13
_BUFFER = 1 << 16


class Tally(Generic[L]):
    """Counts that grow batch by batch, and equal one `confusion` call on all the rows.

    It takes `confusion`'s options. A batch is copied or counted before `update` returns, and a
    batch that is refused changes nothing. Give each thread its own tally, and add their matrices.
    """

    @overload
    def __init__(
        self: "Tally[L]", labels: Sequence[L], missing: Missing = "raise", *, ignore: Ignore = None
    ) -> None: ...
    @overload
    def __init__(
        self: "Tally[Label]",
        labels: Iterable[object] | None = None,
        missing: Missing = "raise",
        *,
        ignore: Ignore = None,
    ) -> None: ...
    def __init__(
        self,
        labels: Iterable[object] | None = None,
        missing: Missing = "raise",
        *,
        ignore: Ignore = None,
    ) -> None:
        self._rules = Rules.of(labels, missing, ignore)
        self.reset()

    def reset(self) -> None:
        """Forget the counts and keep the options, as at the start of an epoch."""
        self._ledger = Ledger()
        self._ledger.admit(list(self._rules.ignore)[:1])
        self._held: list[tuple[Array, Array, Array | None]] = []
        self._held_rows = 0

    def update(self, truth: Column, predicted: Column, weights: Column | None = None) -> None:
        """Add a batch of rows."""
        columns, row_weights = read_columns(weights, truth=truth, predicted=predicted)
        if not self._can_wait(columns):
            self._count(columns, row_weights)
            return
        # Small batches of integers are only copied, and then counted many at a time.
        self._ledger.admit([0])
        if self._held and (self._held[0][2] is None) != (row_weights is None):
            self._count_held()
        copied = None if row_weights is None else row_weights.copy()
        self._held.append((columns[0].keys.copy(), columns[1].keys.copy(), copied))
        self._held_rows += len(columns[0].keys) + 16
        if self._held_rows > _BUFFER:
            self._count_held()

    @property
    def matrix(self) -> ConfusionMatrix[L]:
        """The matrix of all the rows so far. Later batches do not change it."""
        self._count_held()
        order, cells = self._ledger.result(self._rules)
        labels = cast(tuple[L, ...], order.labels)
        return ConfusionMatrix(labels, cells, order.declared, self._ledger.dropped)

    def _can_wait(self, columns: Sequence[LabelColumn]) -> bool:
        """Whether the batch is small and sure to be accepted when it is counted."""
        allowed, ignore = self._rules.allowed, self._rules.ignore
        for column in columns:
            if column.decode or column.boolean or not 0 < len(column.keys) <= _SMALL_BATCH:
                return False
            if allowed is not None and not allowed.issuperset({*column.keys.tolist()} - ignore):
                return False
        return True

    def _count_held(self) -> None:
        if self._held:
            truth, predicted, weights = zip(*self._held, strict=True)
            joined = None if weights[0] is None else np.concatenate(weights)
            rows = {"truth": np.concatenate(truth), "predicted": np.concatenate(predicted)}
            self._count(*read_columns(joined, **rows))
            self._held, self._held_rows = [], 0

    def _count(self, columns: Sequence[LabelColumn], weights: Array | None) -> None:
        entries = count_entries(columns, weights, self._rules)
        orders = [] if self._rules.order else [column.order for column in columns]
        self._ledger.add(entries.labels, entries.cells(), entries.rows_dropped, orders)
