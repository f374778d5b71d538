"""`Tally`: a confusion matrix that is filled batch by batch."""

from collections.abc import Iterable, Sequence
from typing import Generic, cast, overload

import numpy as np

from tallymark.counts.entries import count_entries, read_columns
from tallymark.counts.ledger import Ledger
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.plain import count_small
from tallymark.counts.rules import Ignore, Missing, Rules
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import Column, plain_integers
from tallymark.inputs.numbers import read_weights
from tallymark.inputs.values import L, Label
from tallymark.metrics.arrays import Array

_SMALL_BATCH = 1 << 13
_BUFFER = 1 << 18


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
        true, called = plain_integers(truth), plain_integers(predicted)
        if true is None or called is None or not self._can_wait(true, called):
            self._count(*read_columns(weights, truth=truth, predicted=predicted))
            return
        # Small batches of integers are only copied, and then counted many at a time.
        row_weights = read_weights(weights, true.shape)
        if not self._held:
            self._ledger.admit([0])
        if self._held and (self._held[0][2] is None) != (row_weights is None):
            self._count_held()
        copied = None if row_weights is None else row_weights.copy()
        self._held.append((true.flatten(), called.flatten(), copied))
        self._held_rows += true.size + 16
        if self._held_rows > _BUFFER:
            self._count_held()

    @property
    def matrix(self) -> ConfusionMatrix[L]:
        """The matrix of all the rows so far. Later batches do not change it."""
        self._count_held()
        order, cells = self._ledger.result(self._rules)
        labels = cast(tuple[L, ...], order.labels)
        return ConfusionMatrix(labels, cells, order.declared, self._ledger.dropped)

    def _can_wait(self, truth: Array, predicted: Array) -> bool:
        """Whether the batch is small and sure to be accepted when it is counted."""
        if truth.shape != predicted.shape or not 0 < truth.size <= _SMALL_BATCH:
            return False
        allowed, ignore = self._rules.allowed, self._rules.ignore
        return (
            allowed is None
            or allowed >= {*truth.ravel().tolist(), *predicted.ravel().tolist()} - ignore
        )

    def _count_held(self) -> None:
        if self._held:
            truth, predicted, weights = zip(*self._held, strict=True)
            joined = None if weights[0] is None else np.concatenate(weights)
            rows = {"truth": np.concatenate(truth), "predicted": np.concatenate(predicted)}
            small = count_small(**rows, weights=joined, rules=self._rules)
            if small is None:
                self._count(*read_columns(joined, **rows))
            else:
                self._ledger.add(small.labels, small.cells, 0, ())
            self._held, self._held_rows = [], 0

    def _count(self, columns: Sequence[LabelColumn], weights: Array | None) -> None:
        entries = count_entries(columns, weights, self._rules)
        orders = [] if self._rules.order else [column.order for column in columns]
        self._ledger.add(entries.labels, entries.cells(), entries.rows_dropped, orders)
