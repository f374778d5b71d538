"""What the models that sort paintings by shape have in common."""

from collections.abc import Callable, Iterable
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from tallymark._engine import inlined, over_rows
from tallymark._engine.arrays import Array, Floats
from tallymark.errors import FILL_OR_DROP, InputError, listed, quoted
from tallymark.inputs.containers import check_shapes, native
from tallymark.inputs.numbers import read_numbers, refusal
from tallymark.inputs.tables import column_of
from tallymark.inputs.values import Label, as_labels
from tallymark.models.protocol import Columns

FEATURES = ("width", "height")
FEATURE_TYPES = dict.fromkeys(FEATURES, "number")
BATCH_SIZE = 1 << 25  # these models need a byte for each row, and large batches suit threads
LABELS = ("landscape", "portrait", "other")
LANDSCAPE, PORTRAIT, OTHER = range(3)
_KERNEL_DTYPES = frozenset(map(np.dtype, ["i4", "i8", "f4", "f8"]))


def three_labels(labels: Iterable[object]) -> tuple[Label, ...]:
    """Other spellings of landscape, portrait and other."""
    checked = as_labels(labels)
    if len(checked) != len(LABELS):
        raise InputError(
            f"labels must respell {listed(LABELS)} in that order, not {listed(checked)}."
        )
    return checked


def positive_number(value: object) -> float:
    """A threshold or a width that a user gave."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise InputError(f"Expected a positive number, not {quoted(value)}.")
    return float(value)


@inlined
def shape_code(ratio: float, t_land: float, t_port: float) -> int:
    """`LANDSCAPE`, `PORTRAIT` or `OTHER`, computed without a branch.

    Ratios are compared, not their logarithms, so a painting exactly on a threshold is right.
    """
    return (ratio > t_land) * (OTHER - (ratio >= t_port))


@inlined
def is_size(size: float) -> bool:
    return (size > 0) & (size < np.inf)


def write_codes(
    t_land: float | Floats, t_port: float | Floats, width: Array, height: Array, codes: Array
) -> bool:
    """`shape_code` for arrays. False, with nothing written, unless all the sizes are proper."""
    if not (_are_sizes(width) and _are_sizes(height)):
        return False
    with np.errstate(over="ignore"):
        ratio = np.divide(height, width, dtype=np.float64)
    np.multiply(ratio > t_land, OTHER - (ratio >= t_port).view(np.int8), out=codes)
    return True


def _are_sizes(sizes: Array) -> bool:
    return not len(sizes) or (is_size(sizes[sizes.argmin()]) and is_size(sizes[sizes.argmax()]))


def classify(data: Columns, kernel: Callable[[Array, Array, Array], bool]) -> NDArray[np.int8]:
    """Run a kernel over all rows. It writes codes, and returns whether all sizes were proper."""
    width, height = _read_sizes(data)
    codes = np.empty(len(width), np.int8)
    proper = over_rows(
        lambda rows: kernel(width[rows], height[rows], codes[rows]), len(codes), 1 << 17
    )
    if not all(proper):
        _check_sizes(width, height)
    return codes


def widths_and_ratios(data: Columns) -> tuple[Array, Floats]:
    """Each row's width, and its height over its width."""
    width, height = _read_sizes(data)
    _check_sizes(width, height)
    return width, np.divide(height, width, dtype=np.float64)


def _read_sizes(data: Columns) -> tuple[Array, Array]:
    width, height = (_read_size(column_of(data, name), quoted(name)) for name in FEATURES)
    check_shapes(width=width.shape, height=height.shape)
    return width, height


def _read_size(column: object, name: str) -> Array:
    if type(column) is np.ndarray and column.dtype in _KERNEL_DTYPES:
        return native(column)
    return native(read_numbers(column, name))  # type: ignore[arg-type]


def _check_sizes(*sizes: Array) -> None:
    for name, size in zip(FEATURES, sizes, strict=True):
        if not _are_sizes(size):
            empty = np.isnan(size)
            if empty.any():
                raise refusal(empty, f"'{name}' is missing", FILL_OR_DROP)
            problem = f"'{name}' is zero, negative or infinite"
            raise refusal(
                (size <= 0) | np.isinf(size), problem, "A size must be a positive number."
            )
