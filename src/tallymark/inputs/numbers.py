"""Any container of numbers (weights, scores, sizes) to a float array."""

from typing import Any

import numpy as np

from tallymark._jit import kernel, over_rows
from tallymark.errors import InputError, RowError, quoted
from tallymark.inputs.containers import (
    Column,
    as_array_or_list,
    check_shapes,
    is_a,
    native,
    only_column,
)
from tallymark.metrics.arrays import Array, Mask


def read_numbers(container: Column, name: str) -> Array:
    """The numbers as float32 or float64, in their own shape, with NaN for missing ones."""
    array = container if type(container) is np.ndarray else _as_array(container, name)
    if array.dtype.kind not in "biufO" or array.ndim == 0:
        found = quoted(array.flat[0].item()) if array.size else array.dtype
        raise InputError(f"{name} must have a number for each row, not {found}.")
    if array.dtype.kind == "O":
        array = np.array([_as_number(item, name) for item in array.flat]).reshape(array.shape)
    if array.dtype == np.float64 or array.dtype == np.float32:
        return array
    if (
        array.dtype.kind in "iu"
        and array.size
        and max(int(array.max()), -int(array.min())) > 1 << 53
    ):
        raise InputError(
            f"{name} holds integers past 2**53, which floats cannot tell apart. Shift or scale them."
        )
    return array.astype(np.float64)


def _as_array(container: Any, name: str) -> Array:
    column = only_column(container, name)
    if is_a(column, "numpy.ma", "MaskedArray"):
        return np.where(np.ma.getmaskarray(column), np.nan, read_numbers(column.data, name))
    items = as_array_or_list(column, name)
    if isinstance(items, list) and not (items and isinstance(items[0], str)):
        try:
            return np.asarray(items)
        except ValueError:
            raise InputError(f"The rows of {name} differ in length.") from None
    return np.array(items[:1]) if isinstance(items, list) else np.asarray(items)


def _as_number(item: Any, name: str) -> float:
    if item is None or is_a(item, "pandas.api.typing", "NAType"):
        return np.nan
    if not hasattr(item, "__float__") or isinstance(item, str):
        raise InputError(f"{name} must have a number for each row, not {quoted(item)}.")
    return float(item)


def read_weights(
    weights: Column | None, shape: tuple[int, ...], name: str = "weights"
) -> Array | None:
    """A flat array of finite weights from zero up, one for each row of truth of this shape."""
    if weights is None:
        return None
    array = read_numbers(weights, name)
    check_shapes(**{"truth": shape, name: array.shape})
    flat = native(array)
    if not all(over_rows(lambda rows: _are_weights(flat[rows]), len(flat))):
        raise refusal(
            ~((flat >= 0) & (flat <= np.float64(HEAVIEST))),
            f"{name} is negative, missing, infinite or above {HEAVIEST:g}",
            "A weight is a finite number from 0 up.",
        )
    return flat


HEAVIEST = 1e60
"""MCC multiplies four totals, and that product must stay finite."""


@kernel
def _are_weights(weights: Array) -> bool:
    good = True
    for i in range(len(weights)):
        good &= (weights[i] >= 0) & (np.float64(weights[i]) <= HEAVIEST)
    return good


def refusal(bad: Mask, problem: str, remedy: str) -> RowError:
    """The error for the `bad` rows."""
    return RowError(problem, int(np.count_nonzero(bad)), int(bad.argmax()), remedy)
