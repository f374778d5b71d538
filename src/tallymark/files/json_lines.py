"""JSON Lines."""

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
_decode_keys = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode_lines
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class JsonLines(Nested, TextTable):
    """The columns are the keys that the first thousand objects have.

    Arrow reads a block whose values are of the kinds that those objects show. Any other block goes
    through Python's parser, which takes all that Python writes, and gives text for all but floats.
    """

    def __init__(self, source: ByteSource, layout: Layout) -> None:
        super().__init__(source, layout)
        self._sample = list(islice(self._records(), _SAMPLE_ROWS))
        self.header = list(dict.fromkeys(chain(*self._sample)))
        self._kinds: dict[Steps, Any] = {}
        if not source.request.found(self.header) and layout.header is False:
            self.hint = " If it is no JSON, pass ", source.request.option("format", "csv"), "."

    def _holds(self, column: int, steps: Steps) -> bool:
        return any(value_at(x, (self.header[column], *steps)) is not None for x in self._sample)

    def offered(self) -> list[str]:
        return (
            list({x: None for record in self._sample[:20] for x in leaves(record)}) or self.header
        )

    def all_columns(self) -> list[str]:
        def records(block: Block) -> Iterable[dict[str, Any]]:
            with suppress(msgspec.MsgspecError, UnicodeError, RecursionError):  # such as for NaN
                return _decode_keys(block.data)
            return (record for *_, record in self._objects(block, _decode))

        with naming_lines(self._source):
            every = chain.from_iterable(map(records, self._blocks()))
            self.header = list(dict.fromkeys(chain.from_iterable(every)))
        return self.header

    def _steps(self, column: int) -> Steps:
        """What leads from an object to a column or a field."""
        root, steps = self._path(column)
        return self.header[root], *steps

    def _kind(self, path: Steps) -> Any:
        """The Arrow type of what the first objects hold there, if Arrow can read it."""
        if path not in self._kinds:
            kind = _kind_of([_sketch(value_at(record, path)) for record in self._sample])
            self._kinds[path] = None if int in map(type, path) else kind
        return self._kinds[path]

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

    def taken_apart(self, objects: Any) -> Batch:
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
        if all(map(self._kind, paths)) and block.data.startswith(b"{"):
            with suppress(pa.ArrowException):
                schema = pa.schema(_nested({path: self._kind(path) for path in paths}))
                table = pyarrow.json.read_json(
                    pa.BufferReader(block.data),
                    pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
                    pyarrow.json.ParseOptions(schema, False, "ignore"),
                )
                batch = [reduce(_field, steps, joined(table[root])) for root, *steps in paths]
                if not any(map(_may_be_rounded, batch)) and self._is_whole(block, len(table)):
                    return [x.cast(pa.string()) if x.type == pa.bool_() else x for x in batch]
        return list(map(self._with_floats, paths, self._as_text(columns, block)))

    def _with_floats(self, path: Steps, text: Any) -> Any:
        """Floats as Arrow gives them, so that `1.0` has one spelling whatever is read beside it."""
        if self._kind(path) == pa.float64():
            with suppress(pa.ArrowException):
                if not _may_be_rounded(floats := text.cast(pa.float64())):
                    return floats
        return text

    def _as_text(self, columns: Sequence[int], block: Block, nested: bool = False) -> Batch:
        objects = list(self._objects(block, _decode_as_spelled))
        batch = []
        for path in map(self._steps, columns):
            key = str(path[0])
            cells: list[Any] = [record.get(key) for _, _, record in objects]
            cells = [value_at(cell, path[1:]) for cell in cells] if path[1:] else cells
            if bool in (kinds := set(map(type, cells))):
                cells = ["true" if x is True else "false" if x is False else x for x in cells]
            for row, cell in enumerate(cells) if kinds & {list, dict} else ():
                if isinstance(cell, list | dict):
                    offset, line, _ = objects[row]
                    value = value_at(json.loads(line), path)  # in which numbers are numbers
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


def _nested(kinds: Mapping[Steps, Any]) -> list[tuple[Any, Any]]:
    """The names and types of a schema that has these fields, and no others."""
    fields = []
    for key in dict.fromkeys(path[0] for path in kinds):
        inner = {path[1:]: kind for path, kind in kinds.items() if path[0] == key}
        fields.append((key, inner.get(()) or pa.struct(_nested(inner))))
    return fields


def _field(objects: Any, key: object) -> Any:
    """One field of some structs, which is null where they are."""
    return objects.flatten()[objects.type.get_field_index(key)]


def _flat_list(value: Any, path: Steps, offset: int) -> Any:
    """Refuse an object, or a list that has lists or objects in it."""
    if isinstance(value, dict) or {list, dict} & {*map(type, value)}:
        name = "".join(f"[{x}]" if type(x) is int else f".{x}" for x in path)[1:]
        raise Fault(
            offset,
            f"has something nested in {quoted(name)}, {NOT_ONE_LABEL} Name one of its fields: "
            f"{listed(list(leaves({name: value})))}.",
        )
    return value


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
    kind = _kind_of([*map(_sketch, values)]) if list in map(type, values) else pa.string()
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        if kind:
            return pa.array(values, kind)
    texts = (set_text(x) if isinstance(x, list) else x for x in values)
    return pa.array([x and x.encode(errors="backslashreplace") for x in texts], pa.string())


def _may_be_rounded(column: Any) -> bool:
    column = column.values if pa.types.is_list(column.type) else column
    return column.type == pa.float64() and bool((abs(raw_numbers(column)) >= 2**53).any())
