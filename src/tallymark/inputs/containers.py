"""What labels, numbers and tables share: telling containers apart without importing them."""

import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Set, ValuesView
from contextlib import suppress
from operator import attrgetter
from typing import Any, Protocol, TypeAlias

import numpy as np

from tallymark._engine.arrays import Array
from tallymark.errors import InputError, quoted

SHUFFLE = re.compile(r"(disk|p2p|task|simple)shuffle|hashjoinp2p")


class SupportsArray(Protocol):
    """Anything that NumPy can view as an array."""

    def __array__(self) -> object: ...


Column: TypeAlias = Iterable[object] | SupportsArray
"""A list, an array, a pandas, polars or Arrow column, or a CPU tensor."""


def is_a(container: object, library: str, *kinds: str) -> bool:
    """Whether the container is of one of a library's classes.

    The library is never imported here: if the container came from it, it is loaded already.
    """
    module = sys.modules.get(library)
    if module is None:
        return False
    for kind in kinds:  # noqa: SIM110 (a generator would slow every small call)
        if isinstance(container, getattr(module, kind, ())):
            return True
    return False


_SHORT_LIST = 512
_FEW_FLOATS = 1 << 13
_PLAIN_DTYPES = frozenset(map(np.dtype, ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8"]))


def plain_integers(container: Any) -> Array | None:
    """The integers of an array, a CPU tensor or a short list that needs no checks, or None.

    A small array of floats that are all whole counts too, since a binary loss has such labels.
    """
    if type(container) is list:
        if len(container) > _SHORT_LIST or {*map(type, container)} != {int}:
            return None
        container = np.array(container)
    elif type(container) is not np.ndarray:
        torch = sys.modules.get("torch")
        if torch is None or type(container) is not torch.Tensor:
            return None
        try:
            container = container.numpy()
        except (TypeError, RuntimeError):  # `as_array_or_list` says why
            return None
    if container.dtype in _PLAIN_DTYPES:
        return container if container.ndim else None
    if container.dtype.kind != "f" or not (container.ndim and 0 < container.size <= _FEW_FLOATS):
        return None
    if not -1e9 < container.item(np.abs(container).argmax()) < 1e9:  # NaN fails this too
        return None
    integers: Array = container.astype(np.int32)
    return integers if integers.astype(container.dtype).tobytes() == container.tobytes() else None


def only_column(container: Any, name: str) -> Any:
    """The column of a one-column frame. Any other container is left as it is."""
    is_pandas = is_a(container, "pandas", "DataFrame")
    is_polars = is_a(container, "polars", "DataFrame")
    if not (is_pandas or is_polars or is_a(container, "pyarrow", "Table", "RecordBatch")):
        return container
    if container.shape[1] != 1:
        raise InputError(f"{name} is a table of {container.shape[1]} columns. Pass one of them.")
    if is_pandas:
        return container.iloc[:, 0]
    return container.to_series() if is_polars else container[0]


def stacked(container: Any) -> Any:
    """Stack a list of similar arrays or tensors, with any masks. Leave other containers alone."""
    if isinstance(container, deque | Iterator | ValuesView):
        container = list(container)
    if not isinstance(container, list | tuple) or not container:
        return container
    first = container[0]
    if isinstance(first, list | tuple) and first and isinstance(first[0], np.ndarray):
        container = list(map(stacked, container))
    are_tensors = is_a(container[0], "torch", "Tensor")
    if not (are_tensors or isinstance(container[0], np.ndarray)):
        return container
    masked_type: Any = getattr(sys.modules.get("numpy.ma"), "MaskedArray", None)
    torch: Any = sys.modules.get("torch")
    kinds = {*map(type, container)}
    alike = kinds <= ({torch.Tensor} if are_tensors else {np.ndarray, masked_type})
    if alike and len({*map(attrgetter("dtype"), container)}) == 1:
        with suppress(ValueError, RuntimeError):  # their shapes or devices differ
            if not are_tensors:
                return (np.ma.stack if masked_type in kinds else np.array)(container)
            with torch.no_grad():
                if container[0].ndim or not container[0].is_cpu:
                    return torch.stack(container)
                return torch.tensor([*map(torch.Tensor.item, container)], dtype=container[0].dtype)
    # As a list, a masked array has None for each masked value.
    return [item.tolist() if type(item) is masked_type else item for item in container]


def as_array_or_list(container: Any, name: str) -> Array | list[object]:
    """An array without a copy if the container has one, and else its items."""
    if isinstance(container, list):
        return container
    if is_a(container, "torch", "Tensor"):
        return _read_tensor(container, name)
    if hasattr(container, "__dask_graph__") and shuffles_in(container.__dask_graph__()):
        raise InputError(
            f"{name} comes out of a Dask shuffle, so computed alone its rows may be in any order. "
            "Compute its frame first, or use tallymark.dask.confusion."
        )
    if hasattr(container, "todense"):
        raise InputError(f"{name} is a sparse matrix. Make it dense first, as with .toarray().")
    if is_a(container, "polars", "Series") and "Int128" in str(container.dtype):  # NumPy lacks it
        return list(container.to_list())
    if is_a(container, "pyarrow", "ChunkedArray") and hasattr(container.type, "index_type"):
        # Arrow would give NumPy the last value of the dictionary for each null.
        container = container.cast(container.type.value_type)
    if hasattr(container, "__array__") and not isinstance(container, np.generic):
        return np.asarray(container)
    if isinstance(container, str | bytes | Mapping | Set) or not isinstance(container, Iterable):
        raise InputError(
            f"{name} must have a value for each row, in order, not {quoted(container)}."
        )
    return list(container)


def shuffles_in(graph: Iterable[object]) -> frozenset[str]:
    """The names of a Dask graph's shuffles. Each may leave the rows in a different order."""
    names = {key[0] if isinstance(key, tuple) else key for key in graph}
    return frozenset(name for name in map(str, names) if SHUFFLE.match(name))


def _read_tensor(tensor: Any, name: str) -> Array:
    if tensor.device.type != "cpu":
        raise InputError(f"{name} is on {tensor.device}. Move it with .cpu() first.")
    try:
        plain = tensor.detach()
        if plain.is_floating_point() and plain.element_size() < 4:  # NumPy lacks bfloat16
            plain = plain.float()
        return np.asarray(plain.numpy())
    except (TypeError, RuntimeError):
        raise InputError(
            f"{name} is a sparse, nested or quantized tensor, or another that has no plain array. "
            "Convert it first, as with .to_dense() or .dequantize()."
        ) from None


def native(array: Array) -> Array:
    """The array, flat and in this machine's byte order. A flat strided view is not copied."""
    if not (array.dtype.isnative and array.flags.aligned):
        array = array.astype(array.dtype.newbyteorder("="))
    return array if array.ndim == 1 else array.reshape(-1)


def check_shapes(**shapes: tuple[int, ...]) -> None:
    """Refuse columns whose rows do not pair up. Axes of length 1 make no difference."""
    (first, shape), *others = shapes.items()
    for name, other in others:
        if other == shape or [n for n in other if n != 1] == [n for n in shape if n != 1]:
            continue
        if len(shape) == len(other) == 1:
            sizes = f"{first} has {shape[0]:,} rows but {name} has {other[0]:,}"
        else:
            sizes = f"{first} has shape {shape} but {name} has shape {other}"
        raise InputError(f"{sizes}. They need one value each for every row.")


def is_elementwise(shape: tuple[int, ...]) -> bool:
    """Whether an array has several dimensions, as masks do, axes of length 1 aside."""
    return len(shape) - shape.count(1) > 1 and 0 not in shape


def check_indexes(**containers: Any) -> None:
    """Refuse pandas columns that pair up one way by position and another by index."""
    if "pandas" not in sys.modules:
        return
    indexes = [
        (name, container.index)
        for name, container in containers.items()
        if is_a(container, "pandas", "Series", "DataFrame")
    ]
    for name, other in indexes[1:]:
        first, index = indexes[0]
        if len(index) != len(other) or index.equals(other):
            continue
        if index.isin(other).all() and other.isin(index).all():
            # The advice is code, so it uses the columns' names only if they could be variables.
            one, two = (first, name) if (first + name).isidentifier() else ("first", "second")
            raise InputError(
                f"{first} and {name} have the same index values in another order. To pair rows by "
                f"index, pass {two}.loc[{one}.index]; by position, pass {two}.to_numpy()."
            )


def reusable(given: Any) -> Any:
    """An argument that can be read again: the items of an iterator, or else the argument itself."""
    return list(given) if isinstance(given, Iterator) else given
