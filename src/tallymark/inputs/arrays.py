"""A NumPy array, or a list of Python objects, to a `LabelColumn`."""

import enum
from functools import lru_cache

import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark._engine.numbering import Keys, number_items, number_objects
from tallymark._engine.rows import as_integers
from tallymark.errors import InputError
from tallymark.inputs.column import MISSING_KEY, LabelColumn, Order, decoder
from tallymark.inputs.containers import native
from tallymark.inputs.values import Label, as_label, as_labels


def read_array(array: Array, name: str, missing: Mask | None = None) -> LabelColumn:
    """Give each item of a NumPy array a key. Values under the `missing` mask are ignored."""
    if array.ndim == 0:
        raise InputError(f"{name} must have a value for each row, not the single value {array}.")
    flat = native(array)
    kind = array.dtype.kind
    if missing is not None and missing.any():
        return _read_masked(flat, missing.reshape(-1), name, array.shape)
    if kind == "b":
        return LabelColumn(name, flat.view(np.uint8), array.shape, boolean=True)
    if kind == "i" or (kind == "u" and flat.itemsize < 8):
        return LabelColumn(name, flat, array.shape)
    if kind == "u" and flat.max(initial=0) < 1 << 63:
        return LabelColumn(name, flat.view(np.int64), array.shape)
    if kind in "OT":
        return read_objects(flat.astype(object, copy=False), name, array.shape)
    if kind == "f":
        integers = _whole_numbers(flat, name)
        if integers is not None:
            return LabelColumn(name, integers, array.shape)
        nans = np.isnan(flat)
        if nans.any():
            return _read_masked(flat, nans, name, array.shape)
    keys, values = number_items(flat)
    return LabelColumn(name, keys, array.shape, decoder(values))


def _read_masked(flat: Array, missing: Mask, name: str, shape: tuple[int, ...]) -> LabelColumn:
    if flat.dtype.kind in "OT":
        return read_objects(np.where(missing, None, flat.astype(object)), name, shape)  # type: ignore[call-overload]
    if flat.dtype.kind in "iuf":  # small whole numbers are their own keys, and need no search
        with np.errstate(invalid="ignore"):
            small = flat.astype(np.int16)
        if ((small == flat) & (small >= 0) | missing).all():
            return LabelColumn(name, with_missing(small, missing), shape, np.ndarray.tolist)
    keys, values = number_items(flat)
    return LabelColumn(name, with_missing(keys, missing), shape, decoder(values))


def with_missing(keys: Array, missing: Mask) -> Array:
    """Keys that are positions, with `MISSING_KEY` in the missing rows."""
    masked: Array = keys | missing.view(np.int8) * np.int8(MISSING_KEY)  # no branch per row
    return masked


def _whole_numbers(floats: Array, name: str) -> Array | None:
    """Floats as the narrowest integers that hold them, or None if some do not fit or are NaN."""
    if floats.itemsize not in (4, 8):
        return None
    for dtype in (np.int8, np.int32):
        integers_or_block = as_integers(floats, dtype)
        if not isinstance(integers_or_block, slice):
            return integers_or_block
    # Scores are refused now, by `as_label`, and not after every one of them has been numbered.
    unfit = floats[integers_or_block]
    for value in unfit[unfit != np.floor(unfit)][:64].tolist():
        as_label(value, name)
    return None


def read_objects(items: list[object] | Array, name: str, shape: tuple[int, ...]) -> LabelColumn:
    """Key the items by Python's own equality, so that `1`, `1.0` and `True` are one class."""
    enums: set[type[enum.Enum]] = set()

    def read(item: object) -> Label | None:
        if isinstance(item, enum.Enum):
            enums.add(type(item))
        return as_label(item, name)

    known = Keys(read)
    keys = number_objects(items, known)
    order = _enum_order(enums.pop()) if len(enums) == 1 else None
    return LabelColumn(name, keys, shape, decoder(known.labels), order)


@lru_cache(maxsize=16)
def _enum_order(enum_type: type[enum.Enum]) -> Order | None:
    """An enum's members as an order of labels, or None if two have the same label."""
    labels = [as_label(member, enum_type.__name__) for member in enum_type]
    if len(set(labels)) < len(labels):
        return None
    return Order(as_labels(labels, enum_type.__name__), declared=True)
