"""Tell one-hot rows from binary masks. Counted by element, a wrong row would be mostly right."""

from collections.abc import Collection, Iterator, Mapping
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from tallymark._engine.arrays import Array
from tallymark.errors import InputError
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.values import Label

_GLANCE = 1 << 10
_TELLING_ROWS = 10  # fewer can be one-hot by chance, unless the prediction is so too
_ONE_HOT_ROWS_FOR_A_BLANK = 4
_LAST = -1


class Lines(NamedTuple):
    """The rows along one axis of a truth, none of which has more than a single 1 among zeros."""

    one_hot: int
    blank: int
    predicted_too: bool


class OneHotRows(NamedTuple):
    """What shows whether a truth is one-hot. It adds, so the batches make no difference.

    Attributes:
        shape: The shape of the latest array of several dimensions, and empty if there was none.
        axes: The axes along which every array so far could be one-hot.
    """

    shape: tuple[int, ...] = ()
    axes: Mapping[int, Lines] = {}

    @classmethod
    def of(
        cls, truth: LabelColumn, *predicted: LabelColumn, void: Collection[Label] = ()
    ) -> "OneHotRows":
        """Rows of nothing but `void` labels say nothing either way."""
        axes = {}
        for axis in (possible := class_axes(truth.shape)):
            if found := _lines(truth, truth.shape, axis, void):
                theirs = (_lines(column, truth.shape, axis, void) for column in predicted)
                axes[axis] = Lines(*found, any(map(_are_mostly_one_hot, theirs)))
        return cls(truth.shape if possible else (), axes)

    @property
    def cleared(self) -> bool:
        """Whether no further batch could make the truth one-hot."""
        return bool(self.shape) and not self.axes

    def plus(self, other: "OneHotRows") -> "OneHotRows":
        if not (self.shape and other.shape):
            return self if self.shape else other
        axes = {
            axis: Lines(mine[0] + theirs[0], mine[1] + theirs[1], mine[2] and theirs[2])
            for axis, mine in self.axes.items()
            if (theirs := other.axes.get(axis))
        }
        return OneHotRows(other.shape, axes)

    def refuse(self, *, complete: bool = True) -> None:
        """Refuse a one-hot truth. A few rows are judged only once they are `complete`."""
        for axis, (one_hot, blank, predicted_too) in self.axes.items():
            telling = one_hot >= _TELLING_ROWS or (complete and predicted_too)
            if telling and _are_mostly_one_hot((one_hot, blank)):
                axis %= len(self.shape)
                raise InputError(
                    f"truth looks one-hot: it has shape {self.shape}, with a single 1 among zeros "
                    f"all along axis {axis}. Counted element by element, a wrong row would be "
                    f"mostly right. For a class in each row, pass argmax({axis}) of the labels, "
                    "and a column of scores for each class to curves_by_class; to count elements, "
                    "as for masks, pass ravel() of each array."
                )


def may_be_one_hot(integers: Array) -> bool:
    """A glance that clears nearly every small mask: it has more ones than one-hot rows would."""
    ones = np.count_nonzero(integers == 1)
    lengths = (integers.shape[axis] for axis in class_axes(integers.shape))
    return any(0 < ones * length <= integers.size for length in lengths)


def class_axes(shape: tuple[int, ...]) -> list[int]:
    """The axes that classes could lie along: the last, and the second as in (N, C, H, W)."""
    if len(shape) < 2 or 0 in shape:
        return []
    return [axis for axis in (_LAST, 1)[: len(shape) - 1] if shape[axis] > 1]


def _are_mostly_one_hot(lines: tuple[int, int] | None) -> bool:
    return lines is not None and lines[0] >= max(1, _ONE_HOT_ROWS_FOR_A_BLANK * lines[1])


def _lines(
    column: LabelColumn, shape: tuple[int, ...], axis: int, void: Collection[Label]
) -> tuple[int, int] | None:
    """How many rows along an axis are one-hot, and how many not. None if any has several ones."""
    keys = np.moveaxis(column.keys.reshape(shape), axis, -1)
    one_hot = blank = 0
    for block in _growing_blocks(keys.shape[:-1]):
        rows = keys[block]
        # The start of a long row usually settles it.
        for length in (_GLANCE, None) if keys.shape[-1] > _GLANCE else (None,):
            some = rows[..., :length]
            ones, zeros, voids = (_holding(column, some, x) for x in ([1], [0], void))
            found = ones.sum(axis=-1)
            if found.max() > 1 or not (ones | zeros | voids).all():
                return None
        proper = np.count_nonzero((found == 1) & ~voids.any(axis=-1))
        one_hot += int(proper)
        blank += int(found.size - proper - np.count_nonzero(voids.all(axis=-1)))
    return one_hot, blank


def _holding(column: LabelColumn, keys: Array, labels: Collection[Label]) -> Array:
    """Which of some keys of a column stand for one of these labels."""
    if column.decode is None:
        wanted = [label for label in labels if not isinstance(label, str)]
        keys = keys != 0 if column.boolean else keys
    else:
        distinct = np.unique(keys)
        pairs = zip(distinct.tolist(), column.labels_of(distinct), strict=True)
        wanted = [key for key, label in pairs if label in labels]
    found = np.zeros(keys.shape, bool)
    for key in wanted:
        found |= keys == key
    return found


def _growing_blocks(shape: tuple[int, ...]) -> Iterator[tuple[int | slice | EllipsisType, ...]]:
    """All rows, in blocks that double, so that a search costs little if it ends early."""
    yield (*(0,) * len(shape), ...)
    for axis in reversed(range(len(shape))):
        for power in range((shape[axis] - 1).bit_length()):
            yield (*(0,) * axis, slice(1 << power, 2 << power))
