"""A code for each row, for the jobs that need rows and not only counts: splits, fits and curves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tallymark._engine.arrays import Array
from tallymark._engine.counting import FEW_ROWS, count_few, count_joint
from tallymark._engine.rows import look_up
from tallymark.errors import FILL_OR_REMOVE, Wording
from tallymark.inputs.column import LabelColumn, Order
from tallymark.inputs.numbers import refusal
from tallymark.inputs.policy import DEFAULTS
from tallymark.inputs.values import Label, codes_by_label

_FEW = 1 << 10


class Distinct(NamedTuple):
    """A column with its distinct keys, and the label and the number of rows of each."""

    column: LabelColumn
    keys: Array
    labels: list[Label | None]
    counts: Array

    @classmethod
    def of(cls, column: LabelColumn) -> "Distinct":
        rows = len(column.keys)
        few = 0 < rows <= FEW_ROWS
        # The truth that goes with scores is usually zeros and ones, which two counts settle.
        may_be_binary = few or (rows and column.keys.itemsize < 8 and column.keys[:_FEW].max() <= 1)
        ones = np.count_nonzero(column.keys == 1) if may_be_binary else 0
        if 0 < ones < rows and ones == np.count_nonzero(column.keys):
            keys, counts = np.arange(2), np.array([rows - ones, ones])
        elif few:
            values, _, _, counts = count_few(column.keys, column.keys)
            keys = np.array(values, np.int64)
        else:
            (axis, _), counts = count_joint([column.keys, column.keys], None)
            keys = axis.keys[axis.positions]
        return cls(column, keys, column.labels_of(keys), counts)

    def complete(self, remedy: Wording = FILL_OR_REMOVE) -> "Distinct":
        """Refuse a column with a missing label, and otherwise return `self`."""
        if None in self.labels:
            raise refusal(self.column.rows_with([None]), f"{self.column.name} is missing", remedy)
        return self

    def order(self) -> Order:
        """The classes, in the container's own order or else sorted."""
        present = {label for label in self.labels if label is not None}
        return DEFAULTS.arrange(present, [self.column.order])

    def codes(self, labels: Sequence[Label], dtype: DTypeLike = np.intp) -> Array:
        """Each row's position in `labels`, and -1 for any other or missing label."""
        position: dict[Label | None, int] = codes_by_label(labels)
        return self.spread(np.array([position.get(label, -1) for label in self.labels], dtype))

    def spread(self, values: Array) -> Array:
        """For each row, the value that goes with its key."""
        row_keys, keys = self.column.keys, self.keys
        if not len(row_keys):
            return values
        if values.dtype.kind == "i" and len(keys) <= _FEW and keys.tolist() == values.tolist():
            return row_keys.astype(values.dtype)  # the keys are the codes already
        low, high = int(keys.min()), int(keys.max())
        if high - low > max(1 << 16, len(row_keys)):  # too far apart for a table
            order = keys.argsort()
            spread: Array = values[order][keys[order].searchsorted(row_keys)]
            return spread
        table = np.zeros(high - low + 1, values.dtype)
        table[keys.astype(np.int64) - low] = values
        return look_up(table, row_keys, low)
