"""`Tally`: a confusion matrix that is filled batch by batch."""

import copy
import threading
from collections.abc import Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, cast, overload

import numpy as np

from tallymark._engine.arrays import Array
from tallymark.counts.accumulator import MatrixSum
from tallymark.counts.clusters import read_clusters
from tallymark.counts.confusion import count_small
from tallymark.counts.entries import Entries, count_entries, read_columns
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.sampling import mixed_clusters
from tallymark.inputs.column import LabelColumn, Order
from tallymark.inputs.containers import Column, is_elementwise, plain_integers
from tallymark.inputs.numbers import read_weights
from tallymark.inputs.one_hot import Watch
from tallymark.inputs.policy import Ignore, Missing, Rules, Unlisted
from tallymark.inputs.values import L
from tallymark.render.tables import Block, Record

_SMALL_BATCH = 1 << 13
_BUFFER = 1 << 18
_Batch: TypeAlias = tuple[Array, Array, Array | None, tuple[int, ...]]
"""Flat copies of the truth, the predictions and the weights, and the shape that they had."""


class _State(NamedTuple):
    """The rows so far: those that are counted, and small batches that wait to be.

    Every change is one step, which an interrupt cannot split: a batch is appended, or a new state
    takes this one's place.
    """

    counted: MatrixSum
    held: list[_Batch]


class Tally(Record, Generic[L]):
    """Counts that grow batch by batch, and equal one `confusion` call on all the rows.

    It takes `confusion`'s options. A batch is copied or counted before `update` returns, and a
    batch that is refused changes nothing. An interrupted `update` counts its whole batch or none of
    it, and several threads may share one tally.

    Args:
        labels: The classes, in order. Any other value is an error.
        missing: What a missing value does: `"raise"`, `"drop"` or `"wrong"`.
        ignore: A void label, or several.
        unlisted: With `"wrong"`, a prediction outside `labels` is a miss.

    >>> tally = Tally()
    >>> tally.update([0, 1], [0, 0])
    >>> tally.update([1, 1], [1, 1])
    >>> tally.matrix.accuracy
    0.75
    """

    @overload
    def __init__(
        self,
        labels: Sequence[L],
        missing: Missing = "raise",
        *,
        ignore: Ignore = None,
        unlisted: Unlisted = "raise",
    ) -> None: ...
    @overload
    def __init__(
        self,
        labels: Iterable[object] | None = None,
        missing: Missing = "raise",
        *,
        ignore: Ignore = None,
        unlisted: Unlisted = "raise",
    ) -> None: ...
    def __init__(
        self,
        labels: Iterable[object] | None = None,
        missing: Missing = "raise",
        *,
        ignore: Ignore = None,
        unlisted: Unlisted = "raise",
    ) -> None:
        self._rules = Rules.of(labels, missing, ignore, unlisted)
        self._lock = threading.RLock()
        self.reset()

    def reset(self) -> None:
        """Forget the counts and keep the options, as at the start of an epoch.

        >>> tally = Tally()
        >>> tally.update([0, 1], [0, 0])
        >>> tally.reset()
        >>> tally.matrix.total
        0
        """
        counted = MatrixSum.empty().admitting(list(self._rules.ignore)[:1])
        with self._lock:
            self._state, self._held_rows, self._watch = _State(counted, []), 0, Watch()

    def update(
        self,
        truth: Column,
        predicted: Column,
        weights: Column | None = None,
        *,
        clusters: Column | None = None,
    ) -> None:
        """Add a batch of rows.

        An id in `clusters` is the same cluster in every batch. So where each batch has new masks,
        number on from the last: a second `range` from 0 is refused.

        Args:
            truth: The true labels, in any container that `confusion` takes.
            predicted: The predicted labels, in the same shape.
            weights: How much each row counts.
            clusters: An id for each row, mask or sequence.

        >>> tally = Tally()
        >>> tally.update([0, 1], [0, 0])
        >>> tally.matrix.total
        2
        """
        true, called = plain_integers(truth), plain_integers(predicted)
        if true is None or called is None:  # a pandas or Arrow column may still be integers
            columns, flat = read_columns(weights, clusters, True, truth=truth, predicted=predicted)
            weights = None if flat is None else flat.reshape(columns[0].shape)
            truth, predicted = columns
            true, called = map(_as_integers, columns)
        if (
            clusters is not None
            or true is None
            or called is None
            or not self._can_wait(true, called)
        ):
            # Threads count side by side.
            entries, orders = self._count(truth, predicted, weights, clusters)
            with self._lock:
                counted, held = self._state if clusters is None else (self._with_held(), [])
                self._state = _State(_plus(counted, entries, orders, entries.elementwise), held)
            return
        # Small batches of integers are only copied, and then counted many at a time.
        row_weights = read_weights(weights, true.shape)
        copied = None if row_weights is None else row_weights.copy()
        batch = true.flatten(), called.flatten(), copied, true.shape
        with self._lock:
            held = self._state.held
            if held and self._held_rows <= _BUFFER and (held[0][2] is None) == (copied is None):
                held.append(batch)
            else:
                counted = self._with_held().admitting([0])
                if counted.sampling and counted.sampling.unit:
                    raise mixed_clusters()
                self._state, self._held_rows = _State(counted, [batch]), 0
            self._held_rows += true.size + 16

    @property
    def matrix(self) -> ConfusionMatrix[L]:
        """The matrix of all the rows so far. Later batches do not change it.

        >>> tally = Tally()
        >>> tally.update([0, 1], [0, 0])
        >>> tally.matrix.counts.tolist()
        [[1, 0], [1, 0]]
        """
        with self._lock:
            self._watch.settle()
            counted = self._with_held().settled()
            parts = counted.result(self._rules)
            self._state = _State(counted, [])
        return cast(ConfusionMatrix[L], ConfusionMatrix(*parts))

    def _tables(self) -> Sequence[Block]:
        return self.matrix._tables()

    def _can_wait(self, truth: Array, predicted: Array) -> bool:
        """Whether the batch is small and sure to be accepted when it is counted."""
        if truth.shape != predicted.shape or not 0 < truth.size <= _SMALL_BATCH:
            return False
        if not self._watch.cleared and truth.size > len(truth):  # it may be one-hot
            return False
        allowed, ignore = self._rules.allowed, self._rules.ignore
        return (
            allowed is None
            or allowed >= {*truth.ravel().tolist(), *predicted.ravel().tolist()} - ignore
        )

    def _with_held(self) -> MatrixSum:
        """The sum, with the waiting batches counted."""
        counted, held = self._state
        if not held:
            return counted
        truths, predictions, weights, shapes = zip(*held, strict=True)
        joined = None if weights[0] is None else np.concatenate(weights)
        rows = np.concatenate(truths), np.concatenate(predictions), joined
        elementwise = any(map(is_elementwise, set(shapes)))
        if (small := count_small(*rows, self._rules)) is None:
            return _plus(counted, *self._count(*rows), elementwise)
        return counted.plus(small.labels, small.cells, (), 0, small.ignored, elementwise)

    def _count(
        self,
        truth: Column,
        predicted: Column,
        weights: Column | None,
        clusters: Column | None = None,
    ) -> tuple[Entries, list[Order | None]]:
        columns, row_weights = read_columns(
            weights, clusters, True, truth=truth, predicted=predicted
        )
        watch = self._watch.after(*columns)
        orders = [] if self._rules.order else [column.order for column in columns]
        ids = read_clusters(clusters, columns[0].shape)
        entries = count_entries(columns, row_weights, self._rules, clusters=ids)
        self._watch = self._watch if self._watch.cleared else watch
        return entries, orders

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:  # deep, so that a copy shares no table with this tally
            return copy.deepcopy({key: x for key, x in vars(self).items() if key != "_lock"})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())


def _as_integers(column: LabelColumn) -> Array | None:
    """A column's labels, if they are its keys."""
    if column.decode is not None:
        return None
    return (column.keys.view(bool) if column.boolean else column.keys).reshape(column.shape)


def _plus(
    counted: MatrixSum, entries: Entries, orders: list[Order | None], elementwise: bool
) -> MatrixSum:
    left_out = entries.rows_dropped, entries.rows_ignored
    return counted.plus(
        entries.labels, entries.cells(), orders, *left_out, elementwise, entries.sampling()
    )
