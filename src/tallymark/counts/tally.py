"""`Tally`: a confusion matrix that is filled batch by batch."""

import threading
from collections.abc import Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, cast, overload

import numpy as np

from tallymark._engine.arrays import Array
from tallymark._engine.sums import Total
from tallymark.counts.confusion import count_small, read_columns
from tallymark.counts.matrix import ConfusionMatrix, matrix_of
from tallymark.evidence.clusters import Clusters, example_clusters
from tallymark.evidence.count_table import PREDICTED, TRUTH, CountTable
from tallymark.evidence.resolve import count_and_resolve, resolve
from tallymark.inputs.arrays import read_array
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import Column, is_elementwise, plain_integers
from tallymark.inputs.numbers import read_weights
from tallymark.inputs.one_hot import OneHotRows
from tallymark.inputs.policy import Ignore, Missing, Policy, Unlisted
from tallymark.inputs.values import L, Label, of_one_kind
from tallymark.render.tables import Block, Record

_SMALL_BATCH = 1 << 13
_MOST_HELD_ROWS = 1 << 18
_BATCH_OVERHEAD = 16
"""What holding a batch costs beyond its rows, in rows, so that tiny batches do not pile up."""
_Batch: TypeAlias = tuple[Array, Array, Array | None, tuple[int, ...]]
"""Flat copies of the truth, the predictions and the weights, and the shape that they had."""


class _State(NamedTuple):
    """The rows so far: those that are counted, and small batches that wait to be.

    Every change is one step, which an interrupt cannot split: a batch is appended, or a new state
    takes this one's place.
    """

    counted: Total[CountTable]
    held: list[_Batch]
    one_hot: OneHotRows
    example: tuple[Label, ...]
    """One of the labels, which shows whether they are text or numbers."""
    clusters: tuple[Clusters | None, ...]
    """Once there are rows, their kind of clusters, which later rows must have too."""

    def admitting(self, labels: Sequence[Label], clusters: Clusters | None) -> "_State":
        """Note a batch's kind of labels and of clusters, and refuse it if it could not be added."""
        example = of_one_kind([*self.example, *labels])[:1]
        return self._replace(example=example, clusters=example_clusters([*self.clusters, clusters]))

    def with_held_counted(self) -> "_State":
        """The state after counting all the held batches in one go."""
        if not self.held:
            return self
        truths, predictions, weights, shapes = zip(*self.held, strict=True)
        columns = {
            TRUTH: read_array(np.concatenate(truths), "truth"),
            PREDICTED: read_array(np.concatenate(predictions), "predicted"),
        }
        table = CountTable.of(columns, None if weights[0] is None else np.concatenate(weights))
        table = table._replace(elementwise=any(map(is_elementwise, set(shapes))))
        return self._replace(counted=self.counted.plus(table), held=[])


class Tally(Record, Generic[L]):
    """Counts that grow batch by batch, and equal one `confusion` call on all the rows.

    It takes `confusion`'s options. A batch is copied or counted before `update` returns, and a
    batch that is refused changes nothing. An interrupted `update` counts its whole batch or none of
    it, and several threads may share one tally.

    Args:
        labels: The classes, in order. Any other value is an error.
        missing: What a missing value does: `"raise"`, `"drop"` or `"wrong"`.
        ignore: A void label, or several.
        unlisted: With `"wrong"`, a prediction outside `labels`, or else the true labels, is a miss.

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
        self._policy = Policy.of(labels, missing, ignore, unlisted)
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
        example = tuple(self._policy.ignore)[:1]
        with self._lock:
            self._state = _State(Total(), [], OneHotRows(), example, ())
            self._held_rows = 0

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
        true_ints, predicted_ints = plain_integers(truth), plain_integers(predicted)
        if (
            true_ints is not None
            and predicted_ints is not None
            and clusters is None
            and self._can_hold(true_ints, predicted_ints)
        ):
            self._hold(true_ints, predicted_ints, read_weights(weights, true_ints.shape))
            return
        columns, row_weights, ids = read_columns(
            weights, clusters, truth=truth, predicted=predicted
        )
        # A pandas or Arrow column may turn out to hold plain integers too, once it is read.
        true_ints, predicted_ints = map(_as_integers, columns)
        if (
            true_ints is not None
            and predicted_ints is not None
            and ids is None
            and self._can_hold(true_ints, predicted_ints)
        ):
            self._hold(true_ints, predicted_ints, row_weights)
        else:
            self._count(columns, row_weights, ids)

    @property
    def matrix(self) -> ConfusionMatrix[L]:
        """The matrix of all the rows so far. Later batches do not change it.

        >>> tally = Tally()
        >>> tally.update([0, 1], [0, 0])
        >>> tally.matrix.counts.tolist()
        [[1, 0], [1, 0]]
        """
        with self._lock:
            state = self._state
            state.one_hot.refuse()
            if len(state.held) == 1 and not state.counted.parts:  # a fast path for one small batch
                truth, predicted, weights, shape = state.held[0]
                if len(shape) == 1:
                    matrix = count_small(truth, predicted, weights, self._policy)
                    if matrix is not None:
                        return cast(ConfusionMatrix[L], matrix)
            table = self._table()
        return matrix_of(resolve(table, self._policy).coded(PREDICTED))

    def _tables(self) -> Sequence[Block]:
        return self.matrix._tables()

    def _can_hold(self, truth: Array, predicted: Array) -> bool:
        """Whether the batch is small and sure to be accepted when it is counted."""
        if truth.shape != predicted.shape or not 0 < truth.size <= _SMALL_BATCH:
            return False
        if not self._state.one_hot.cleared and truth.size > len(truth):  # it may be one-hot
            return False
        allowed = self._policy.allowed
        if allowed is None:
            return True
        labels = {*truth.ravel().tolist(), *predicted.ravel().tolist()}
        return labels - self._policy.ignore <= allowed

    def _hold(self, truth: Array, predicted: Array, weights: Array | None) -> None:
        """Small batches of integers are only copied, and then counted many at a time."""
        copied = None if weights is None else weights.copy()
        batch = truth.flatten(), predicted.flatten(), copied, truth.shape
        with self._lock:
            held = self._state.held
            # The held batches are counted as one, so all of them have weights or none has.
            same_weighting = held and (held[0][2] is None) == (copied is None)
            if same_weighting and self._held_rows <= _MOST_HELD_ROWS:
                held.append(batch)
            else:
                state = self._state.with_held_counted().admitting([0], None)  # 0 is any integer
                self._state, self._held_rows = state._replace(held=[batch]), 0
            self._held_rows += truth.size + _BATCH_OVERHEAD

    def _count(
        self, columns: Sequence[LabelColumn], weights: Array | None, clusters: Clusters | None
    ) -> None:
        """Count a batch outside the lock, so that threads count side by side."""
        one_hot = OneHotRows()
        if not self._state.one_hot.cleared:
            one_hot = OneHotRows.of(*columns, void=self._policy.ignore)
        roles = dict(zip((TRUTH, PREDICTED), columns, strict=True))
        # Resolving makes a bad batch fail now, but it is the raw table that is added.
        resolved = count_and_resolve(roles, weights, self._policy, clusters)
        table = resolved.table
        labels = resolved.found(PREDICTED)
        with self._lock:
            state = self._state
            if table.size:
                state = state.admitting(labels[:1], table.clusters)
            one_hot = state.one_hot.plus(one_hot)
            one_hot.refuse(complete=False)
            self._state = state._replace(counted=state.counted.plus(table), one_hot=one_hot)

    def _table(self) -> CountTable:
        """The raw table of all the rows so far."""
        with self._lock:
            state = self._state.with_held_counted()
            self._state = state = state._replace(counted=state.counted.settled())
        if state.counted.parts:
            return state.counted.parts[0]
        nothing = read_array(np.zeros(0, np.int8), "truth")
        return CountTable.of({TRUTH: nothing, PREDICTED: nothing})

    def __getstate__(self) -> dict[str, Any]:
        from tallymark.counts.stored import tally_document  # msgspec is slow to import

        with self._lock:
            return tally_document(self._policy, self._table(), self._state.one_hot)

    def __setstate__(self, document: dict[str, Any]) -> None:
        from tallymark.counts.stored import read_tally

        self._policy, table, one_hot = read_tally(document)
        self._lock = threading.RLock()
        self.reset()
        state = self._state._replace(counted=Total((table,)), one_hot=one_hot)
        labels = resolve(table, self._policy).found(PREDICTED)
        self._state = state.admitting(labels[:1], table.clusters) if table.size else state


# A pickle then names only the public class, and outlives any move of this module.
Tally.__module__ = "tallymark"


def _as_integers(column: LabelColumn) -> Array | None:
    """A column's labels as an array, or None unless they are integers or booleans."""
    if column.decode is not None:
        return None
    return (column.keys.view(bool) if column.boolean else column.keys).reshape(column.shape)
