"""JSON Lines."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from tallymark.errors import listed, quoted
from tallymark.files.fields import Nested, Steps, leaves, value_at
from tallymark.files.layout import Layout
from tallymark.files.source import ByteSource, Fault, naming_lines
from tallymark.files.table import NOT_ONE_LABEL, Batch
from tallymark.files.text import Block, TextTable
from tallymark.inputs.arrow import joined, raw_numbers
from tallymark.inputs.set_text import set_text

_SAMPLE_ROWS = 1000
_KINDS = {
    frozenset([str]): pa.string(),
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
}
_CONSTANTS = {"NaN": None, "Infinity": "Infinity", "-Infinity": "-Infinity"}
_decode = json.JSONDecoder(parse_constant=_CONSTANTS.get).decode
_decode_as_spelled = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=_CONSTANTS.get
).decode
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class JsonLines(Nested, TextTable):
    """The columns are the keys that the first thousand objects have.

    Arrow reads a block whose values are of the kinds that those objects show. Any other block goes
    through Python's parser, which takes all that Python writes, and gives text for all but floats.
    """

    def __init__(self, source: ByteSource, layout: Layout) -> None:
        super().__init__(source, layout)
        values: dict[str, list[object]] = {}
        for record in islice(self._records(), _SAMPLE_ROWS):
            for key, value in record.items():
                values.setdefault(key, []).append(_sketch(value))
        self.header = list(values)
        if not source.request.found(self.header) and layout.header is False:
            self.hint = " If it is no JSON, pass ", source.request.option("format", "csv"), "."
        self._kinds = {key: _kind_of(some) for key, some in values.items()}

    def _holds(self, column: int, steps: Steps) -> bool:
        records, key = islice(self._records(), _SAMPLE_ROWS), self.header[column]
        return any(value_at(record, (key, *steps)) is not None for record in records)

    def offered(self) -> list[str]:
        records = islice(self._records(), 20)
        return list({x: None for record in records for x in leaves(record)}) or self.header

    def all_columns(self) -> list[str]:
        with naming_lines(self._source):
            self.header = list({key: None for record in self._records() for key in record})
        return self.header

    def verbatim(self, columns: Sequence[int], usual: int = 0) -> Iterator[Batch]:
        def parse(block: Block) -> Batch:
            lead = self._parse(columns[:usual], block)
            return [*lead, *self._as_text(columns[usual:], block, nested=True)]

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
        names = [self.header[column] for column in columns if column >= 0]
        kinds = {name: self._kinds.get(name) for name in names}
        if min(columns) >= 0 and all(kinds.values()) and block.data.startswith(b"{"):
            with suppress(pa.ArrowException):
                table = pyarrow.json.read_json(
                    pa.BufferReader(block.data),
                    pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
                    pyarrow.json.ParseOptions(pa.schema(kinds), False, "ignore"),
                )
                batch = [joined(table[name]) for name in names]
                if not any(map(_may_be_rounded, batch)) and self._is_whole(block, len(table)):
                    return [x.cast(pa.string()) if x.type == pa.bool_() else x for x in batch]
        return list(map(self._with_floats, columns, self._as_text(columns, block)))

    def _with_floats(self, column: int, text: Any) -> Any:
        """Floats as Arrow gives them, so that `1.0` has one spelling whatever is read beside it."""
        if column >= 0 and self._kinds.get(self.header[column]) == pa.float64():
            with suppress(pa.ArrowException):
                if not _may_be_rounded(floats := text.cast(pa.float64())):
                    return floats
        return text

    def _as_text(self, columns: Sequence[int], block: Block, nested: bool = False) -> Batch:
        paths = [(self.header[root], *steps) for root, steps in map(self._path, columns)]
        cells: list[list[Any]] = [[] for _ in paths]
        for offset, line, record in self._objects(block, _decode_as_spelled):
            for path, column in zip(paths, cells, strict=True):
                value = value_at(record, path)
                if isinstance(value, bool):
                    value = _encode(value)
                elif isinstance(value, list | dict):
                    value = value_at(json.loads(line), path)
                    if not nested and (
                        isinstance(value, dict) or {list, dict} & {*map(type, value)}
                    ):
                        name = "".join(f"[{x}]" if type(x) is int else f".{x}" for x in path)[1:]
                        raise Fault(
                            offset,
                            f"has something nested in {quoted(name)}, {NOT_ONE_LABEL} Name one of "
                            f"its fields: {listed(list(leaves({name: value})))}.",
                        )
                    value = _encode(value) if nested else value
                column.append(value)
        return list(map(_as_column, cells))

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
                    raise Fault(offset, "is nested far too deeply.") from None
                if not isinstance(record, dict):
                    raise Fault(
                        offset,
                        "is not a whole JSON object. JSON Lines has one object on each line. If "
                        "the file is no JSON, pass ",
                        self._source.request.option("format", "csv"),
                        ".",
                    )
                yield offset, line, record
            offset += len(data)


def _sketch(value: object) -> object:
    """A value's type or, for a list, the types of its items."""
    return frozenset(map(type, value)) if isinstance(value, list) else type(value)


def _kind_of(sketches: Sequence[Any]) -> Any:
    """The Arrow type of a column's values, if they have one."""
    found = frozenset(sketches) - {type(None)}
    if not all(isinstance(sketch, frozenset) for sketch in found):
        return _KINDS.get(found)
    items = _KINDS.get(frozenset[Any]().union(*found) - {type(None)})
    return items and pa.list_(items)


def _as_column(values: Sequence[Any]) -> Any:
    """Texts as a column of text, and lists as one of lists if their items are of one kind."""
    if any(isinstance(x, list) for x in values) and (kind := _kind_of([*map(_sketch, values)])):
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(values, kind)
    texts = (set_text(x) if isinstance(x, list) else x for x in values)
    return pa.array([x and x.encode(errors="backslashreplace") for x in texts], pa.string())


def _may_be_rounded(column: Any) -> bool:
    column = column.values if pa.types.is_list(column.type) else column
    return column.type == pa.float64() and bool((abs(raw_numbers(column)) >= 2**53).any())
