"""Any container of numbers (weights, scores, sizes) to a float array."""

import re
import sys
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

_NUMERAL = re.compile(r"[-+ .,\de]*\d[ .]*")


def read_numbers(container: Column, name: str) -> Array:
    """The numbers as float32 or float64, in their own shape, with NaN for missing ones."""
    array = container if type(container) is np.ndarray else _as_array(container, name)
    if array.ndim == 0 or array.dtype.kind not in "biufOUT":
        raise InputError(f"{name} must have a number for each row, not {quoted(container)}.")
    if array.dtype.kind in "OUT":
        array = _from_objects(array.ravel().tolist(), name).reshape(array.shape)
    if array.dtype == np.float64 or array.dtype == np.float32:
        return array
    if (
        array.dtype.kind in "iu"
        and array.size
        and max(int(array.max()), -int(array.min())) > 1 << 53
    ):
        raise InputError(
            f"{name} holds integers past 2**53, which floats cannot tell apart. Shift or "
            "scale them."
        )
    return array.astype(np.float64)


def _as_array(container: Any, name: str) -> Array:
    column = only_column(container, name)
    if is_a(column, "numpy.ma", "MaskedArray"):
        return np.where(np.ma.getmaskarray(column), np.nan, read_numbers(column.data, name))
    items = as_array_or_list(column, name)
    try:
        return np.asarray(
            items,
            object if isinstance(items, list) and items and isinstance(items[0], str) else None,
        )
    except ValueError:
        raise InputError(f"The rows of {name} differ in length.") from None


def _from_objects(items: list[Any], name: str) -> Array:
    missing = {type(None), getattr(sys.modules.get("pandas"), "NA", None).__class__}
    kinds = {
        kind
        for kind in set(map(type, items)) - missing
        if issubclass(kind, str) or not hasattr(kind, "__float__")
    }
    if kinds:
        bad = np.array([type(item) in kinds for item in items])
        # Where one word made a whole column text, that word is the one to point at.
        words = bad & np.array([not _NUMERAL.fullmatch(str(item)) for item in items])
        bad = words if words.any() else bad
        example = quoted(items[bad.argmax()])
        raise refusal(bad, f"{name} is not a number (such as {example})", "It must be one.")
    return np.array([np.nan if type(item) in missing else float(item) for item in items])


def read_weights(
    weights: Column | None, shape: tuple[int, ...], name: str = "weights"
) -> Array | None:
    """A flat array of finite weights from zero up, one for each row of truth of this shape."""
    if weights is None:
        return None
    array = read_numbers(weights, name)
    check_shapes(**{"truth": shape, name: array.shape})
    flat = native(array)
    if not all(over_rows(lambda rows: are_weights(flat[rows], 0.0), len(flat))):
        raise refusal(
            ~((flat >= 0) & (flat <= np.float64(HEAVIEST))),
            f"{name} is negative, missing, infinite or above {HEAVIEST:g}",
            "A weight is a finite number from 0 up.",
        )
    return flat


HEAVIEST = 1e60
"""MCC multiplies four totals, and that product must stay finite."""


@kernel
def are_weights(weights: Array, least: float) -> bool:
    """Whether all are from `least` to `HEAVIEST`."""
    good = True
    for i in range(len(weights)):
        good &= (weights[i] >= least) & (np.float64(weights[i]) <= HEAVIEST)
    return good


def refusal(bad: Mask, problem: str, remedy: str) -> RowError:
    """The error for the `bad` rows."""
    return RowError(problem, int(np.count_nonzero(bad)), int(bad.argmax()), remedy)
