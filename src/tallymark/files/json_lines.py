"""The reader of JSON Lines, which has one object on each line."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain, islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json

from tallymark.errors import listed, quoted
from tallymark.files.byte_source import ByteSource, LineFault, naming_lines
from tallymark.files.fields import NestedTable, Steps, leaves, value_at
from tallymark.files.layout import Layout
from tallymark.files.table import NOT_ONE_LABEL, Batch
from tallymark.files.text import Block, TextTable
from tallymark.inputs.arrow import joined, raw_numbers
from tallymark.inputs.set_text import set_text

_SAMPLE_ROWS = 1000
_ARROW_TYPES = {
    frozenset([str]): pa.string(),
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
}
_BOOLEANS = {True: "true", False: "false"}
_CONSTANTS = {"NaN": None, "Infinity": "Infinity", "-Infinity": "-Infinity"}
_decode = json.JSONDecoder(parse_constant=_CONSTANTS.get).decode
_decode_as_spelled = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=_CONSTANTS.get
).decode
_decode_keys = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode_lines
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class JsonLines(NestedTable, TextTable):
    """The columns are the keys that the first thousand objects have.

    Arrow reads a block whose values are of the kinds that those objects show. Any other block goes
    through Python's parser, which takes all that Python writes, and gives text for all but floats.
    """

    def __init__(self, source: ByteSource, layout: Layout) -> None:
        super().__init__(source, layout)
        self._sample = list(islice(self._records(), _SAMPLE_ROWS))
        self.header = list(dict.fromkeys(chain(*self._sample)))
        self._arrow_types: dict[Steps, Any] = {}
        if not source.request.wanted_in(self.header) and layout.header is False:
            self.hint = " If it is no JSON, pass ", source.request.option("format", "csv"), "."

    def _has_field(self, column: int, steps: Steps) -> bool:
        path = self.header[column], *steps
        return any(value_at(record, path) is not None for record in self._sample)

    def listed_columns(self) -> list[str]:
        names = (name for record in self._sample[:20] for name in leaves(record))
        return list(dict.fromkeys(names)) or self.header

    def all_columns(self) -> list[str]:
        def records(block: Block) -> Iterable[dict[str, Any]]:
            # msgspec is quicker, but refuses some of what Python writes, such as NaN.
            with suppress(msgspec.MsgspecError, UnicodeError, RecursionError):
                return _decode_keys(block.data)
            return (record for *_, record in self._objects(block, _decode))

        with naming_lines(self._source):
            all_records = chain.from_iterable(map(records, self._blocks()))
            self.header = list(dict.fromkeys(chain.from_iterable(all_records)))
        return self.header

    def _steps(self, column: int) -> Steps:
        """The keys and positions that lead from an object to a column or a field."""
        root, steps = self._path(column)
        return self.header[root], *steps

    def _arrow_type(self, path: Steps) -> Any:
        """The Arrow type of what the first objects hold there, if Arrow can read it."""
        if path not in self._arrow_types:
            kind = _arrow_type_of([_signature(value_at(record, path)) for record in self._sample])
            self._arrow_types[path] = None if int in map(type, path) else kind
        return self._arrow_types[path]

    def verbatim(self, columns: Sequence[int], as_usual: int = 0) -> Iterator[Batch]:
        def parse(block: Block) -> Batch:
            parsed = self._parse(columns[:as_usual], block)
            return [*parsed, *self._as_text(columns[as_usual:], block, nested=True)]

        return self._parsed(parse)

    def with_objects(self, columns: Sequence[int]) -> Iterator[Batch]:
        """The rows in batches, with a last column of each whole object as the file spells it."""

        def parse(block: Block) -> Batch:
            import pyarrow.compute as pc

            offsets = pa.py_buffer(np.append(0, block.ends()).astype(np.int64))
            buffers = [None, offsets, pa.py_buffer(block.data)]
            lines = pa.Array.from_buffers(pa.large_string(), block.records(), buffers)
            lines = pc.ascii_trim(lines, " \t\r\n")
            objects = lines.filter(pc.binary_length(lines).cast(pa.bool_()))
            if pc.starts_with(objects, "null").true_count:
                objects = pc.replace_substring_regex(objects, "^null$", "{}")
            return [*self._parse(columns, block), objects]

        return self._parsed(parse)

    def columns_of_objects(self, objects: Any) -> Batch:
        """Every column of some objects from `with_objects`, spelled as in the file."""
        block = Block("\n".join(objects.to_pylist()).encode(), 0)
        return self._as_text(range(len(self.header)), block, nested=True)

    def _blocks(self) -> Iterator[Block]:
        offset = 0
        for data in self._source.lines():
            yield Block(data, offset)
            offset += len(data)

    def _records(self) -> Iterator[dict[str, Any]]:
        return (record for block in self._blocks() for *_, record in self._objects(block, _decode))

    def _parse(self, columns: Sequence[int], block: Block) -> Batch:
        if not columns:
            return []
        paths = list(map(self._steps, columns))
        if all(map(self._arrow_type, paths)) and block.data.startswith(b"{"):
            with suppress(pa.ArrowException):
                schema = pa.schema(_schema_fields({path: self._arrow_type(path) for path in paths}))
                table = pyarrow.json.read_json(
                    pa.BufferReader(block.data),
                    pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
                    pyarrow.json.ParseOptions(schema, False, "ignore"),
                )
                batch = [reduce(_field, steps, joined(table[root])) for root, *steps in paths]
                if not any(map(_may_be_rounded, batch)) and self._has_row_count(block, len(table)):
                    return [
                        column.cast(pa.string()) if column.type == pa.bool_() else column
                        for column in batch
                    ]
        return list(map(self._with_floats, paths, self._as_text(columns, block)))

    def _with_floats(self, path: Steps, text: Any) -> Any:
        """Cast text to floats where Arrow would, so that `1.0` is the same in every block."""
        if self._arrow_type(path) == pa.float64():
            with suppress(pa.ArrowException):
                floats = text.cast(pa.float64())
                if not _may_be_rounded(floats):
                    return floats
        return text

    def _as_text(self, columns: Sequence[int], block: Block, nested: bool = False) -> Batch:
        """Read columns with Python's parser. With `nested`, a list or an object stays as JSON."""
        objects = list(self._objects(block, _decode_as_spelled))
        batch = []
        for path in map(self._steps, columns):
            key = str(path[0])
            cells: list[Any] = [record.get(key) for _, _, record in objects]
            if steps := path[1:]:
                cells = [value_at(cell, steps) for cell in cells]
            types = set(map(type, cells))
            if bool in types:
                cells = [_BOOLEANS[cell] if type(cell) is bool else cell for cell in cells]
            if types & {list, dict}:
                for row, cell in enumerate(cells):
                    if isinstance(cell, list | dict):
                        offset, line, _ = objects[row]
                        # The line is parsed again, so that the numbers inside are not text.
                        value = value_at(json.loads(line), path)
                        cells[row] = _encode(value) if nested else _flat_list(value, path, offset)
            batch.append(_as_column(cells))
        return batch

    def _objects(
        self, block: Block, decode: Callable[[str], object]
    ) -> Iterator[tuple[int, str, dict[str, Any]]]:
        """The offset, the text and the object of each line that is not blank."""
        offset = block.offset
        for data in block.data.splitlines(keepends=True):
            if line := data.decode().strip(" \t\r\n"):
                try:
                    record = {} if line == "null" else decode(line)
                except ValueError:
                    record = None
                except RecursionError:
                    raise LineFault(offset, "is nested far too deeply.") from None
                if not isinstance(record, dict):
                    raise LineFault(
                        offset,
                        "is not a whole JSON object. JSON Lines has one object on each line. If "
                        "the file is no JSON, pass ",
                        self._source.request.option("format", "csv"),
                        ".",
                    )
                yield offset, line, record
            offset += len(data)


def _schema_fields(kinds: Mapping[Steps, Any]) -> list[tuple[Any, Any]]:
    """The names and types of a schema that has these fields, and no others."""
    fields = []
    for key in dict.fromkeys(path[0] for path in kinds):
        inner = {path[1:]: kind for path, kind in kinds.items() if path[0] == key}
        fields.append((key, inner.get(()) or pa.struct(_schema_fields(inner))))
    return fields


def _field(objects: Any, key: object) -> Any:
    """One field of an array of structs. It is null wherever the struct is."""
    return objects.flatten()[objects.type.get_field_index(key)]


def _flat_list(value: Any, path: Steps, offset: int) -> Any:
    """Refuse an object, or a list that has lists or objects in it."""
    if isinstance(value, dict) or {list, dict} & {*map(type, value)}:
        name = "".join(f"[{step}]" if type(step) is int else f".{step}" for step in path)[1:]
        raise LineFault(
            offset,
            f"has something nested in {quoted(name)}, {NOT_ONE_LABEL} Name one of its fields: "
            f"{listed(list(leaves({name: value})))}.",
        )
    return value


def _signature(value: object) -> object:
    """A value's type or, for a list, the types of its items."""
    return frozenset(map(type, value)) if isinstance(value, list) else type(value)


def _arrow_type_of(signatures: Sequence[Any]) -> Any:
    """The Arrow type of a column, from the `_signature` of each value. None if no one type fits."""
    distinct = frozenset(signatures) - {type(None)}
    if not all(isinstance(signature, frozenset) for signature in distinct):
        return _ARROW_TYPES.get(distinct)
    item_type = _ARROW_TYPES.get(frozenset[Any]().union(*distinct) - {type(None)})
    return pa.list_(item_type) if item_type else None


def _as_column(values: Sequence[Any]) -> Any:
    """Texts as a column of text, and lists as one of lists if their items are of one kind."""
    kind = _arrow_type_of([*map(_signature, values)]) if list in map(type, values) else pa.string()
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        if kind:
            return pa.array(values, kind)
    texts = (set_text(value) if isinstance(value, list) else value for value in values)
    encoded = [text.encode(errors="backslashreplace") if text else text for text in texts]
    return pa.array(encoded, pa.string())


def _may_be_rounded(column: Any) -> bool:
    """Whether a column has floats so large that they may be integers that lost digits."""
    column = column.values if pa.types.is_list(column.type) else column
    return column.type == pa.float64() and bool((abs(raw_numbers(column)) >= 2**53).any())
