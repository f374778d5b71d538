"""Fields inside a column, such as `doc.gold` or `answers[0]`, and the tables that have them."""

import mmap
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, reduce
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from tallymark.files.source import FileError
from tallymark.files.table import Batch, FileTable
from tallymark.inputs.arrow import period_frequency, periods_as_text, raw_numbers, retyped
from tallymark.inputs.tables import matches

Steps: TypeAlias = tuple[str | int, ...]
"""The keys and positions that lead to a field. A position counts from 0, or from the end."""
_STEP = re.compile(r"\.([^.\[]+)|\[(-?\d{1,9})\]")
_DEEPEST_LISTED = 4


class Nested(FileTable):
    """A table whose columns may have fields."""

    @abstractmethod
    def _holds(self, column: int, steps: Steps) -> bool:
        """Whether a column has such a field."""

    @cached_property
    def _fields(self) -> list[tuple[int, Steps]]:
        return []

    def field(self, name: str) -> int | None:
        for cut in reversed([mark.start() for mark in re.finditer(r"[.\[]", name)]):
            steps = tuple(key or int(position) for key, position in _STEP.findall(name, cut))
            if _STEP.sub("", name[cut:]):  # what follows is not only steps
                continue
            for root in matches(self.header, name[:cut]):
                if (root, steps) not in self._fields and self._holds(root, steps):
                    self._fields.append((root, steps))
                if (root, steps) in self._fields:
                    return ~self._fields.index((root, steps))
        return None

    def _path(self, column: int) -> tuple[int, Steps]:
        return self._fields[~column] if column < 0 else (column, ())


def value_at(value: Any, steps: Steps) -> Any:
    """A field of a JSON value, or None if it has none."""
    for step in steps:
        if isinstance(step, str):
            value = value.get(step) if isinstance(value, dict) else None
        else:
            inside = isinstance(value, list) and -len(value) <= step < len(value)
            value = value[step] if inside else None
    return value


def leaves(record: dict[str, Any], depth: int = _DEEPEST_LISTED) -> Iterator[str]:
    """The names of the plain values in a JSON object. The first item stands for a list."""
    for name, value in record.items():
        if depth and value and isinstance(value, dict):
            yield from leaves({f"{name}.{key}": x for key, x in value.items()}, depth - 1)
        elif depth and value and isinstance(value, list):
            yield from leaves({f"{name}[0]": value[0]}, depth - 1)
        else:
            yield name


class TypedTable(Nested):
    """A file whose columns have Arrow types, and are handed over as they are."""

    typed = True
    _kind: str
    _has_lists = True
    """Whether several labels in a row are a list of them, and no row of a matrix."""
    _index: tuple[int | None, range] = None, range(0)
    _failures: tuple[type[Exception], ...] = pa.ArrowException, OSError, KeyError, UnicodeError

    @abstractmethod
    def _columns(self, columns: Sequence[int], piece: range | None) -> Iterator[Batch]:
        """`batches` of whole columns, each of which is asked for once."""

    def _describe(self, schema: Any) -> None:
        self.header, self._types = schema.names, list(map(_without_views, schema.types))
        self._frequencies = list(map(period_frequency, schema))
        # pandas keeps an index of evenly spaced numbers only in the metadata.
        with suppress(LookupError, TypeError, ValueError):
            (index,) = schema.pandas_metadata["index_columns"]
            name, ids = index["name"], range(index["start"], index["stop"], index["step"])
            named = isinstance(name, str) and name not in self.header
            if named and len(ids) == (self.rows or self.count_rows()):
                self._index = len(self.header), ids
                self.header, self._types = [*self.header, name], [*self._types, pa.int64()]

    def _refuse_joined(self, seam: bytes, end: int) -> None:
        """Refuse another file past the `end` of the rows. Only the first one's would be read."""
        with (
            self._source.open() as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            if data.find(seam, end) >= 0:
                raise self.error("several files are joined in it. Pass them as separate files.")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FileError:
            raise
        except self._failures as error:
            raise self.error(f"this {self._kind} file cannot be read: {error}") from None

    def batches(self, columns: Sequence[int], piece: range | None = None) -> Iterator[Batch]:
        paths = list(map(self._path, columns))
        index, ids = self._index
        roots = list(dict.fromkeys(root for root, _ in paths if root != index)) or [0]
        ids = ids[self.first_row(piece.start) :] if piece and ids else ids
        with self._reading():
            for batch in self._columns(roots, piece):
                whole = dict(zip(roots, map(self._plain, roots, batch), strict=True))
                if index is not None and index in columns:
                    some, ids = ids[: len(batch[0])], ids[len(batch[0]) :]
                    whole[index] = pa.array(np.arange(some.start, some.stop, some.step))
                yield [reduce(_inside, steps, whole[root]) for root, steps in paths]

    def _plain(self, position: int, column: Any) -> Any:
        if frequency := self._frequencies[position]:
            return periods_as_text(column, frequency)
        return column if (kind := _without_views(column.type)) == column.type else column.cast(kind)

    def _holds(self, column: int, steps: Steps) -> bool:
        try:
            reduce(_inside, steps, pa.nulls(0, self._types[column]))
        except (pa.ArrowException, LookupError):
            return False
        return True

    def offered(self) -> list[str]:
        return list(leaves(dict(zip(self.header, map(_example, self._types), strict=True))))

    def vector(self, name: str) -> tuple[int, bool] | None:
        for column in matches(self.header, name):
            if pa.types.is_fixed_size_list(kind := self._types[column]):
                floats = pa.types.is_floating(kind.value_type)
                return (kind.list_size, floats) if floats or not self._has_lists else None
        return None


def is_list(kind: Any) -> bool:
    """Whether an Arrow type is any of the kinds of list."""
    return bool(pa.types.is_nested(kind)) and hasattr(kind, "value_type")


def _without_views(kind: Any) -> Any:
    """A type with plain text for the views that polars writes, which few of Arrow's calls take."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return retyped(kind, lambda leaf: plain.get(leaf, leaf)) if "_view" in str(kind) else kind


def _example(kind: Any) -> object:
    """A JSON value of the shape of an Arrow type."""
    if pa.types.is_struct(kind):
        return {field.name: _example(field.type) for field in kind}
    return [_example(kind.value_type)] if is_list(kind) else None


def _inside(column: Any, step: str | int) -> Any:
    """One field of each row, with a null where a list is too short."""
    import pyarrow.compute as pc

    if isinstance(step, str):
        if pa.types.is_map(column.type):
            return pc.map_lookup(column, step, "last")
        return pc.struct_field(column, step)
    if not is_list(column.type):
        raise LookupError(step)
    if pa.types.is_fixed_size_list(column.type):
        return pc.list_element(column, range(column.type.list_size)[step])
    sizes = raw_numbers(pc.list_value_length(column).fill_null(0))
    places = sizes.cumsum(dtype=np.int64) + (step if step < 0 else step - sizes)
    return column.flatten().take(pa.array(places, mask=sizes <= max(step, ~step)))
