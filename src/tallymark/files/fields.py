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

from tallymark.files.byte_source import FileError
from tallymark.files.table import Batch, FileTable
from tallymark.inputs.arrow import period_frequency, periods_as_text, raw_numbers, retyped
from tallymark.inputs.tables import matches

Steps: TypeAlias = tuple[str | int, ...]
"""The keys and positions that lead to a field. A position counts from 0, or from the end."""
_STEP = re.compile(r"\.([^.\[]+)|\[(-?\d{1,9})\]")
_DEEPEST_LISTED = 4


class NestedTable(FileTable):
    """A table whose columns may have fields."""

    @abstractmethod
    def _has_field(self, column: int, steps: Steps) -> bool:
        """Whether a column has such a field."""

    @cached_property
    def _fields(self) -> list[tuple[int, Steps]]:
        """The column and steps of each field found so far. The nth has the position `~n`."""
        return []

    def field(self, name: str) -> int | None:
        # A column's own name may have dots or brackets, so the longest possible one is tried first.
        for cut in reversed([mark.start() for mark in re.finditer(r"[.\[]", name)]):
            if _STEP.sub("", name[cut:]):  # The rest of the name is not made only of steps.
                continue
            steps = tuple(key or int(position) for key, position in _STEP.findall(name, cut))
            for root in matches(self.header, name[:cut]):
                path = root, steps
                if path not in self._fields and self._has_field(root, steps):
                    self._fields.append(path)
                if path in self._fields:
                    return ~self._fields.index(path)
        return None

    def _path(self, column: int) -> tuple[int, Steps]:
        """The top-level column that a position refers to, and the steps into it."""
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
            yield from leaves({f"{name}.{key}": item for key, item in value.items()}, depth - 1)
        elif depth and value and isinstance(value, list):
            yield from leaves({f"{name}[0]": value[0]}, depth - 1)
        else:
            yield name


class TypedTable(NestedTable):
    """A file whose columns have Arrow types, and are handed over as they are."""

    typed = True
    _format_name: str
    _has_lists = True
    """Whether a row of several labels is a list of labels, and not a row of a matrix."""
    _index: tuple[int | None, range] = None, range(0)
    """The position and values of a pandas index that is stored only in the metadata."""
    _failures: tuple[type[Exception], ...] = pa.ArrowException, OSError, KeyError, UnicodeError

    @abstractmethod
    def _columns(self, columns: Sequence[int], piece: range | None) -> Iterator[Batch]:
        """Like `batches`, but for top-level columns only, none of which is asked for twice."""

    def _describe(self, schema: Any) -> None:
        """Set the header and the types of the columns from an Arrow schema."""
        self.header = schema.names
        self._types = list(map(_without_views, schema.types))
        self._frequencies = list(map(period_frequency, schema))
        # pandas keeps an index of evenly spaced numbers only in the metadata.
        with suppress(LookupError, TypeError, ValueError):
            (index,) = schema.pandas_metadata["index_columns"]
            name = index["name"]
            ids = range(index["start"], index["stop"], index["step"])
            named = isinstance(name, str) and name not in self.header
            if named and len(ids) == (self.rows or self.count_rows()):
                self._index = len(self.header), ids
                self.header = [*self.header, name]
                self._types.append(pa.int64())

    def _refuse_joined(self, seam: bytes, end: int) -> None:
        """Refuse files that were concatenated, since only one of them would be read.

        `seam` is the bytes where two such files meet, and is looked for past the `end` of the rows.
        """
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
            raise self.error(f"this {self._format_name} file cannot be read: {error}") from None

    def batches(self, columns: Sequence[int], piece: range | None = None) -> Iterator[Batch]:
        paths = list(map(self._path, columns))
        index, ids = self._index
        roots = list(dict.fromkeys(root for root, _ in paths if root != index)) or [0]
        if piece and ids:
            ids = ids[self.first_row(piece.start) :]
        with self._reading():
            for batch in self._columns(roots, piece):
                arrays = dict(zip(roots, map(self._plain, roots, batch), strict=True))
                if index is not None and index in columns:
                    rows = len(batch[0])
                    batch_ids, ids = ids[:rows], ids[rows:]
                    numbers = np.arange(batch_ids.start, batch_ids.stop, batch_ids.step)
                    arrays[index] = pa.array(numbers)
                yield [reduce(_step_into, steps, arrays[root]) for root, steps in paths]

    def _plain(self, position: int, column: Any) -> Any:
        """A column with pandas' periods and polars' views turned into plain text."""
        if frequency := self._frequencies[position]:
            return periods_as_text(column, frequency)
        kind = _without_views(column.type)
        return column if kind == column.type else column.cast(kind)

    def _has_field(self, column: int, steps: Steps) -> bool:
        try:
            reduce(_step_into, steps, pa.nulls(0, self._types[column]))
        except (pa.ArrowException, LookupError):
            return False
        return True

    def listed_columns(self) -> list[str]:
        return list(leaves(dict(zip(self.header, map(_example, self._types), strict=True))))

    def vector(self, name: str) -> tuple[int, bool] | None:
        for column in matches(self.header, name):
            kind = self._types[column]
            if pa.types.is_fixed_size_list(kind):
                floats = pa.types.is_floating(kind.value_type)
                return (kind.list_size, floats) if floats or not self._has_lists else None
        return None


def is_list(kind: Any) -> bool:
    """Whether an Arrow type is any of the kinds of list."""
    return bool(pa.types.is_nested(kind)) and hasattr(kind, "value_type")


def _without_views(kind: Any) -> Any:
    """A type with plain text in place of the views that polars writes. Few kernels take views."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return retyped(kind, lambda leaf: plain.get(leaf, leaf)) if "_view" in str(kind) else kind


def _example(kind: Any) -> object:
    """A JSON value of the shape of an Arrow type."""
    if pa.types.is_struct(kind):
        return {field.name: _example(field.type) for field in kind}
    return [_example(kind.value_type)] if is_list(kind) else None


def _step_into(column: Any, step: str | int) -> Any:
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
    too_short = sizes <= max(step, ~step)
    return column.flatten().take(pa.array(places, mask=too_short))
