"""Tell one-hot rows from binary masks. Counted by element, a wrong row would be mostly right."""

from collections.abc import Collection, Iterator, Mapping
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from tallymark._engine.arrays import Array
from tallymark.errors import InputError
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.values import Label

_GLANCE = 1 << 10  # how much of a long row is looked at first
_CONCLUSIVE_ROWS = 10  # fewer rows may be one-hot by chance, so the prediction must be one-hot too
_ONE_HOT_ROWS_FOR_A_BLANK = 4
_LAST = -1


class Lines(NamedTuple):
    """Counts of a truth's rows along one axis, where no row has more than one 1 among zeros.

    `predicted_too` says whether the rows of a prediction are mostly one-hot as well.
    """

    one_hot: int
    blank: int
    predicted_too: bool

    def plus(self, other: "Lines") -> "Lines":
        return Lines(
            self.one_hot + other.one_hot,
            self.blank + other.blank,
            self.predicted_too and other.predicted_too,
        )


class OneHotRows(NamedTuple):
    """What shows whether a truth is one-hot. It adds, so the batches make no difference.

    Attributes:
        shape: The shape of the latest array with several dimensions, or `()` if there was none.
        axes: The axes along which every array so far could be one-hot.
    """

    shape: tuple[int, ...] = ()
    axes: Mapping[int, Lines] = {}

    @classmethod
    def of(
        cls, truth: LabelColumn, *predicted: LabelColumn, void: Collection[Label] = ()
    ) -> "OneHotRows":
        """Look at one batch. Rows that hold only `void` labels are no evidence either way."""
        axes = {}
        possible = class_axes(truth.shape)
        for axis in possible:
            counts = _count_lines(truth, truth.shape, axis, void)
            if counts is not None:
                predicted_counts = (
                    _count_lines(column, truth.shape, axis, void) for column in predicted
                )
                axes[axis] = Lines(*counts, any(map(_are_mostly_one_hot, predicted_counts)))
        return cls(truth.shape if possible else (), axes)

    @property
    def cleared(self) -> bool:
        """Whether no further batch could make the truth one-hot."""
        return bool(self.shape) and not self.axes

    def plus(self, other: "OneHotRows") -> "OneHotRows":
        if not (self.shape and other.shape):
            return self if self.shape else other
        axes = {
            axis: lines.plus(other.axes[axis])
            for axis, lines in self.axes.items()
            if axis in other.axes
        }
        return OneHotRows(other.shape, axes)

    def refuse(self, *, complete: bool = True) -> None:
        """Refuse a truth that is one-hot. Very few rows are judged only once `complete`."""
        for axis, (one_hot, blank, predicted_too) in self.axes.items():
            conclusive = one_hot >= _CONCLUSIVE_ROWS or (complete and predicted_too)
            if conclusive and _are_mostly_one_hot((one_hot, blank)):
                axis %= len(self.shape)
                raise InputError(
                    f"truth looks one-hot: it has shape {self.shape}, with a single 1 among zeros "
                    f"all along axis {axis}. Counted element by element, a wrong row would be "
                    f"mostly right. For a class in each row, pass argmax({axis}) of the labels, "
                    "and a column of scores for each class to curves_by_class; to count elements, "
                    "as for masks, pass ravel() of each array."
                )


def may_be_one_hot(integers: Array) -> bool:
    """A quick test that rules out nearly every small mask, for having too many ones."""
    ones = np.count_nonzero(integers == 1)
    lengths = (integers.shape[axis] for axis in class_axes(integers.shape))
    return any(0 < ones * length <= integers.size for length in lengths)


def class_axes(shape: tuple[int, ...]) -> list[int]:
    """The axes that classes could lie along: the last, and the second as in (N, C, H, W)."""
    if len(shape) < 2 or 0 in shape:
        return []
    return [axis for axis in (_LAST, 1)[: len(shape) - 1] if shape[axis] > 1]


def _are_mostly_one_hot(lines: tuple[int, int] | None) -> bool:
    if lines is None:
        return False
    one_hot, blank = lines
    return one_hot >= max(1, _ONE_HOT_ROWS_FOR_A_BLANK * blank)


def _count_lines(
    column: LabelColumn, shape: tuple[int, ...], axis: int, void: Collection[Label]
) -> tuple[int, int] | None:
    """Count the one-hot rows along an axis, and the blank ones. None if a row rules it out."""
    keys = np.moveaxis(column.keys.reshape(shape), axis, -1)
    one_hot = blank = 0
    for block in _growing_blocks(keys.shape[:-1]):
        rows = keys[block]
        # The start of a long row usually settles it.
        for length in (_GLANCE, None) if keys.shape[-1] > _GLANCE else (None,):
            part = rows[..., :length]
            ones = _has_label(column, part, [1])
            zeros = _has_label(column, part, [0])
            voids = _has_label(column, part, void)
            ones_per_row = ones.sum(axis=-1)
            if ones_per_row.max() > 1 or not (ones | zeros | voids).all():
                return None
        one_hot_in_block = np.count_nonzero((ones_per_row == 1) & ~voids.any(axis=-1))
        one_hot += int(one_hot_in_block)
        blank += int(ones_per_row.size - one_hot_in_block - np.count_nonzero(voids.all(axis=-1)))
    return one_hot, blank


def _has_label(column: LabelColumn, keys: Array, labels: Collection[Label]) -> Array:
    """Which of some keys of a column stand for one of these labels."""
    if column.decode is None:
        wanted = [label for label in labels if not isinstance(label, str)]
        if column.boolean:
            keys = keys != 0
    else:
        distinct = np.unique(keys)
        pairs = zip(distinct.tolist(), column.labels_of(distinct), strict=True)
        wanted = [key for key, label in pairs if label in labels]
    matches = np.zeros(keys.shape, bool)
    for key in wanted:
        matches |= keys == key
    return matches


def _growing_blocks(shape: tuple[int, ...]) -> Iterator[tuple[int | slice | EllipsisType, ...]]:
    """All rows, in blocks that double, so that a search costs little if it ends early."""
    yield (*(0,) * len(shape), ...)
    for axis in reversed(range(len(shape))):
        for power in range((shape[axis] - 1).bit_length()):
            yield (*(0,) * axis, slice(1 << power, 2 << power))
