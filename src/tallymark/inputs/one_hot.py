"""Tell one-hot rows from binary masks. Counted by element, a wrong row would be mostly right."""

from collections.abc import Iterable, Iterator
from math import prod
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from tallymark._engine.arrays import Array
from tallymark.errors import InputError
from tallymark.inputs.column import LabelColumn

_GLANCE = 1 << 10
_TELLING_ROWS = 10  # fewer can be one-hot by chance, unless the prediction is so too


def refuse_one_hot(truth: LabelColumn, *predicted: LabelColumn) -> None:
    """Refuse a truth that is one-hot. Of a few rows, only if the labels predicted are so too."""
    for axis in one_hot_axes(truth):
        if tells_alone(truth.shape, axis) or _any_along(axis, truth.shape, predicted):
            raise one_hot_error(truth.name, truth.shape, axis)


class Watch(NamedTuple):
    """`refuse_one_hot` for rows that come in batches, of which a small one may look so by chance.

    Attributes:
        cleared: Whether some batch of several dimensions was not one-hot.
        rows: How many one-hot rows there were until then.
        doubt: The last batch's shape and axis, while the predictions were all one-hot too.
    """

    cleared: bool = False
    rows: int = 0
    doubt: tuple[tuple[int, ...], int] | None = None

    def after(self, truth: LabelColumn, *predicted: LabelColumn) -> "Watch":
        """With one more batch, which is refused if that makes enough one-hot rows."""
        if self.cleared or not _class_axes(truth.shape):
            return self
        for axis in one_hot_axes(truth):
            if (rows := self.rows + len(truth.keys) // truth.shape[axis]) >= _TELLING_ROWS:
                raise one_hot_error(truth.name, truth.shape, axis)
            both = _any_along(axis, truth.shape, predicted) and (self.doubt or not self.rows)
            return Watch(False, rows, (truth.shape, axis) if both else None)
        return Watch(cleared=True)

    def settle(self) -> None:
        """Refuse to give a result for a few rows that are one-hot on both sides."""
        if self.doubt:
            raise one_hot_error("truth", *self.doubt)


def _any_along(axis: int, shape: tuple[int, ...], columns: Iterable[LabelColumn]) -> bool:
    return any(axis in one_hot_axes(column._replace(shape=shape)) for column in columns)


def tells_alone(shape: tuple[int, ...], axis: int) -> bool:
    """Whether a truth of this shape has too many rows to be one-hot by chance."""
    return prod(shape) >= _TELLING_ROWS * shape[axis]


def one_hot_error(truth: str, shape: tuple[int, ...], axis: int) -> InputError:
    """The error for the truth of this name."""
    return InputError(
        f"{truth} looks one-hot: it has shape {shape}, with a single 1 among zeros all along axis "
        f"{axis}. Counted element by element, a wrong row would be mostly right. For a class in "
        f"each row, pass argmax({axis}) of the labels, and a column of scores for each class to "
        "curves_by_class; to count elements, as for masks, pass ravel() of each array."
    )


def one_hot_axes(*columns: LabelColumn) -> list[int]:
    """Of the last axis and the second, those along which all these columns are one-hot."""
    shape = columns[0].shape
    if any(c.decode is None and not may_be_one_hot(c.keys.reshape(shape)) for c in columns):
        return []
    return [
        axis
        for axis in _class_axes(shape)
        if all(
            _are_one_hot(column, np.moveaxis(column.keys.reshape(shape), axis, -1)[block])
            for block in _growing_blocks(shape[:axis] + shape[axis + 1 :])
            for column in columns
        )
    ]


def may_be_one_hot(integers: Array) -> bool:
    """A glance at the first row, which clears nearly every mask within a microsecond or two."""
    for axis in _class_axes(integers.shape):
        row = integers[(0,) * axis + (slice(None),) + (0,) * (integers.ndim - axis - 1)]
        if np.count_nonzero(row[:_GLANCE]) <= 1 and np.count_nonzero(row) == 1:
            return True
    return False


def _class_axes(shape: tuple[int, ...]) -> list[int]:
    if len(shape) < 2 or 0 in shape:
        return []
    return [axis for axis in ((len(shape) - 1, 1) if len(shape) > 2 else (1,)) if shape[axis] > 1]


def _growing_blocks(shape: tuple[int, ...]) -> Iterator[tuple[int | slice | EllipsisType, ...]]:
    """All rows, in blocks that double, so that a search costs little if it ends early."""
    yield (*(0,) * len(shape), ...)
    for axis in reversed(range(len(shape))):
        for power in range((shape[axis] - 1).bit_length()):
            yield (*(0,) * axis, slice(1 << power, 2 << power))


def _are_one_hot(column: LabelColumn, keys: Array) -> bool:
    # The start of a long row usually settles it.
    return _have_ones(column, keys[..., :_GLANCE], least=0) and _have_ones(column, keys, least=1)


def _have_ones(column: LabelColumn, keys: Array, least: int) -> bool:
    """Whether each row is zeros, but for `least` to one 1."""
    if column.decode is None:
        ones, zeros = keys != 0 if column.boolean else keys == 1, keys == 0
    else:
        distinct = np.unique(keys)
        labels = np.array(column.labels_of(distinct), object)
        ones, zeros = (np.isin(keys, distinct[labels == bit]) for bit in (1, 0))
    found = ones.sum(axis=-1)
    return bool((ones | zeros).all() and least <= found.min() and found.max() <= 1)
