"""Users' numbers: any container of weights, scores or sizes as a float array, and seeds."""

import re
import sys
from typing import Any

import numpy as np

from tallymark._engine import over_rows
from tallymark._engine.arrays import FLOAT16, Array, Mask, Precision
from tallymark._engine.rows import blocks
from tallymark.errors import InputError, RowError, Wording, check_integer, quoted
from tallymark.inputs.containers import (
    Column,
    as_array_or_list,
    check_shapes,
    is_a,
    native,
    only_column,
    stacked,
)

_NUMERAL = re.compile(r"[-+ .,\de]*\d[ .]*")
_FLOAT_TYPES = re.compile("float|double")
_LARGEST_EXACT = 1 << 53  # float64 holds every integer up to this

MAX_WEIGHT = 1e60
"""The largest weight. MCC multiplies four totals, and that product must stay finite."""


def read_numbers(container: Column, name: str, *, apart: bool = True) -> Array:
    """The numbers as float32 or float64, in their own shape, with NaN for missing ones.

    With `apart`, numbers that differ but would round to the same float are refused.
    """
    array = container if type(container) is np.ndarray else _as_array(container, name, apart)
    if array.ndim == 0 or array.dtype.kind not in "biufOUT":
        raise InputError(f"{name} must have a number for each row, not {quoted(container)}.")
    if array.dtype == np.float64 or array.dtype == np.float32:
        return array
    if array.dtype.kind in "OUT":
        return _from_objects(array.ravel().tolist(), name, apart).reshape(array.shape)
    has_integers = array.dtype.kind in "iu" and array.size > 0
    if has_integers and max(int(array.max()), -int(array.min())) > _LARGEST_EXACT:
        raise _precision_error(name, "integers past 2**53")
    with np.errstate(over="ignore"):
        floats = array.astype(np.float64)
    if apart and array.itemsize > floats.itemsize:
        _check_apart(array, floats, name)
    return floats


def _as_array(container: Any, name: str, apart: bool) -> Array:
    column = only_column(stacked(container), name)
    if is_a(column, "numpy.ma", "MaskedArray"):
        numbers = read_numbers(column.filled(0), name, apart=apart)
        return np.where(np.ma.getmaskarray(column), np.nan, numbers)
    items = as_array_or_list(column, name)
    first = items[0] if isinstance(items, list) and items else None
    if is_a(first, "torch", "Tensor"):  # NumPy cannot read every tensor by itself
        items = [
            as_array_or_list(item, name) if hasattr(item, "detach") else item for item in items
        ]
    try:
        array = np.asarray(items, object if isinstance(first, str) else None)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length.") from None
    # Integers beside a null or a float have just become floats, which past 2**53 may be wrong.
    converted = apart and array.dtype == np.float64 and not _FLOAT_TYPES.search(type_name(column))
    if converted and (np.abs(array) >= _LARGEST_EXACT).any():
        for method in ("to_pylist", "to_list", "tolist"):
            if hasattr(column, method):
                return np.array(getattr(column, method)(), object)
        return np.array(items, object)
    return array


def type_name(column: Any) -> str:
    """What a container calls the type of its values, in lower case, or nothing if it has none."""
    kind = getattr(column, "dtype", None)
    if isinstance(kind, np.dtype):  # its own name takes microseconds to make
        return str(kind.type.__name__)
    return str(getattr(column, "type", "") if kind is None else kind).lower()


def _precision_error(name: str, what: str) -> InputError:
    return InputError(
        f"{name} holds {what}, which floats cannot tell apart. Shift or scale them, or replace "
        "them by their ranks."
    )


def _check_apart(exact: Array, floats: Array, name: str) -> None:
    """Refuse numbers that lost a difference on their way to `floats`."""
    present = ~np.isnan(floats)
    exact, floats = exact[present], floats[present]
    large = np.abs(floats) >= _LARGEST_EXACT
    if (exact[large] != floats[large]).any():
        raise _precision_error(name, "numbers past 2**53")
    order = floats.argsort()
    tied = np.flatnonzero(floats[order[1:]] == floats[order[:-1]])
    if (exact[order[tied]] != exact[order[tied + 1]]).any():
        raise _precision_error(name, "numbers that agree in their first 15 digits")


def _from_objects(items: list[Any], name: str, apart: bool) -> Array:
    """Convert Python objects to floats, and refuse any that is not a number."""
    missing_types = {type(None), getattr(sys.modules.get("pandas"), "NA", None).__class__}
    present_types = set(map(type, items)) - missing_types
    bad_types = {
        kind for kind in present_types if issubclass(kind, str) or not hasattr(kind, "__float__")
    }
    if bad_types:
        bad = np.array([type(item) in bad_types for item in items])
        # Where one word made a whole column text, that word is the one to point at.
        words = bad & np.array([not _NUMERAL.fullmatch(str(item)) for item in items])
        if words.any():
            bad = words
        example = quoted(items[bad.argmax()])
        raise refusal(bad, f"{name} is not a number (such as {example})", "It must be one.")
    try:
        floats = np.array(
            [np.nan if type(item) in missing_types else float(item) for item in items]
        )
    except OverflowError:
        raise _precision_error(name, "numbers past 1e308") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must have one number for each row: {error}.") from None
    if apart and present_types - {float}:
        # NumPy would compare its own integers with a float only after rounding them.
        exact = (item.item() if hasattr(item, "item") else item for item in items)
        _check_apart(np.fromiter(exact, object, len(items)), floats, name)
    return floats


def read_weights(
    weights: Column | None, shape: tuple[int, ...], name: str = "weights"
) -> Array | None:
    """A flat array of finite weights from zero up, one for each row of truth of this shape."""
    if weights is None:
        return None
    array = read_numbers(weights, name, apart=False)
    check_shapes(**{"truth": shape, name: array.shape})
    flat = native(array)
    if not all(over_rows(lambda rows: _are_weights(flat[rows]), len(flat))):
        raise refusal(
            ~((flat >= 0) & (flat <= np.float64(MAX_WEIGHT))),
            f"{name} is negative, missing, infinite or above {MAX_WEIGHT:g}",
            "A weight is a finite number from 0 up.",
        )
    return flat


def _are_weights(weights: Array) -> bool:
    """Whether all are valid. It works in blocks, so that `max` finds each still in the cache."""
    parts = (weights[rows] for rows in blocks(slice(0, len(weights))))
    return all(part.min() >= 0 and float(part.max()) <= MAX_WEIGHT for part in parts)


def refusal(bad: Mask, problem: str, remedy: Wording) -> RowError:
    """The error for the `bad` rows."""
    error = RowError(problem, int(np.count_nonzero(bad)), int(bad.argmax()), remedy)
    error.rows = bad
    return error


def seeded(seed: int) -> "np.random.Generator":
    """A random generator that depends on the seed alone."""
    check_integer("seed", seed, 0)
    return np.random.default_rng(seed)


def narrow_precision(container: Any) -> Precision | None:
    """The precision of floats under 32 bits, which are widened as they are read. Else None."""
    while isinstance(container, list | tuple) and container:
        container = container[0]
    if type(container) is not np.ndarray:
        if is_a(container, "torch", "Tensor"):
            if not container.is_floating_point() or container.element_size() >= 4:
                return None
            limits = sys.modules["torch"].finfo(container.dtype)
            return Precision(limits.eps, limits.tiny)
        container = only_column(container, "scores")
    return FLOAT16 if type_name(container).startswith(("float16", "halffloat")) else None


def has_nan(values: Array) -> bool:
    """Whether any value is NaN, in one pass that allocates nothing."""
    return bool(values.size and np.isnan(values.max()))
