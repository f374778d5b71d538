"""JSON that is one document. The table inside it is turned into JSON Lines, and read as that."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from tallymark.errors import Option, quoted
from tallymark.files.byte_source import ByteSource, FileError, Rewritten, naming_lines, too_large
from tallymark.files.json_lines import JsonLines
from tallymark.files.layout import Layout
from tallymark.files.table import UNNAMED, FileTable, arrays_of_one_length, choose_part
from tallymark.inputs.documents import MOST_BYTES
from tallymark.inputs.tables import matches

Record = dict[str, Any]
_DEEPEST = 3
_SPACE = re.compile(r"\s*")


class _Records(NamedTuple):
    """A table in a document. Its records are made, and checked, only if it is the one chosen."""

    header: list[str]
    records: Callable[[], Iterable[Record | None]]


def open_document(source: ByteSource, layout: Layout) -> FileTable:
    """The array that was named, or else the one that has the wanted columns."""
    tables = dict(_tables(source, "", _document(source), _DEEPEST))
    if not tables:
        raise FileError(f"{source.name}: there are no rows in this JSON.")
    headers = {path: table.header for path, table in tables.items()}
    named = None if list(tables) == ["."] else layout.array
    path = choose_part(source, "array", named, headers)
    text = "".join(f"{json.dumps(record)}\n" for record in tables[path].records())
    lines = Rewritten.of(source, text.encode(), "record")
    if len(tables) > 1 and path != ".":
        lines.name += f" (array {path})"
    with naming_lines(lines):
        table = JsonLines(lines, layout)
    table.part = Option("array", path)
    return table


def _document(source: ByteSource) -> Any:
    """The file's value. Several objects in a row, as jq prints them, are an array."""

    def as_object(pairs: list[tuple[str, Any]]) -> Record:
        record = dict(pairs)
        if len(record) < len(pairs):
            for key, value in pairs:
                if record[key] != value:
                    problem = f"an object has two values for {quoted(key)}. Remove one."
                    raise FileError(f"{source.name}: {problem}")
        return record

    data = bytearray()
    for block in source.lines():
        data += block
        if len(data) > MOST_BYTES:
            raise too_large(0)
    text = data.decode().strip()
    values: list[Any] = []
    end = 0
    decoder = json.JSONDecoder(object_pairs_hook=as_object)
    try:
        while end < len(text) and (not values or isinstance(values[-1], dict)):
            value, end = decoder.raw_decode(text, _SPACE.match(text, end).end())  # type: ignore[union-attr]
            values.append(value)
        if end < len(text):
            raise json.JSONDecodeError("Extra data", text, end)
    except RecursionError:
        raise FileError(f"{source.name}: the JSON is nested far too deeply.") from None
    except FileError:
        raise
    except ValueError as error:
        problem = f"{source.name} is not valid JSON ({error}). Mend it or, if it is no JSON, pass "
        raise FileError(problem, source.request.option("format", "csv"), ".") from None
    return values if len(values) > 1 else values[0]


def _tables(
    source: ByteSource, path: str, value: Any, depth: int
) -> Iterator[tuple[str, _Records]]:
    """The tables in a value, by the keys that lead to them. The whole document is `.`."""
    if isinstance(value, list) and value and (not path or dict in map(type, value)):
        yield path or ".", _of_array(source, value)
    if not (isinstance(value, dict) and value):
        return
    table = _of_object(source, value)
    inner: list[tuple[str, _Records]] = []
    if depth:
        for key, item in value.items():
            if isinstance(item, dict | list):
                inner += _tables(source, f"{path}.{key}".removeprefix("."), item, depth - 1)
    if table and (source.request.wanted_in(table.header) or not (path or inner)):
        yield path or ".", table
    yield from inner
    if not (path or table or inner) and not {dict, list} & {*map(type, value.values())}:
        # An object of plain values is either one row, or the label of each id.
        is_row = any(key != "id" for key in source.request.wanted_in(value))
        rows = [value] if is_row else [{"id": key, "value": item} for key, item in value.items()]
        yield ".", _of_array(source, rows)


def _of_array(source: ByteSource, items: list[Any]) -> _Records:
    """Objects are rows, and so are arrays of one length. Other values are one column."""
    if any(isinstance(item, dict) for item in items):

        def records() -> list[Any]:
            for number, item in enumerate(items, 1):
                if not isinstance(item, dict | None):
                    problem = f"record {number:,} is not an object, as the others are."
                    raise FileError(f"{source.name}: {problem}")
            return items

        keys = (key for item in items[:1000] if type(item) is dict for key in item)
        return _Records(list(dict.fromkeys(keys)), records)
    if all(isinstance(item, list) and len(item) == len(items[0]) for item in items):
        header = [str(i + 1) for i in range(len(items[0]))]
        return _of_rows(header, items)
    return _of_rows([UNNAMED], ([item] for item in items))


def _of_rows(header: list[str], rows: Iterable[Iterable[Any]]) -> _Records:
    return _Records(header, lambda: (dict(zip(header, row, strict=True)) for row in rows))


def _with_index(index: object, header: list[str], rows: list[Any]) -> _Records:
    """A frame's index is the column `id`, unless it has one."""
    if matches(header, "id") or not isinstance(index, list) or len(index) != len(rows):
        return _of_rows(header, rows)
    return _of_rows(["id", *header], ([id, *row] for id, row in zip(index, rows, strict=True)))


def _of_object(source: ByteSource, value: Record) -> _Records | None:
    """The table that an object is: an array for each column, or a frame as pandas writes it."""
    header, rows = value.get("columns"), value.get("data")
    if value.keys() == {"name", "index", "data"} and isinstance(rows, list):  # This is a series.
        header = [value["name"] or "value"]
        rows = [[cell] for cell in rows]
    if isinstance(header, list) and isinstance(rows, list):
        names = list(map(str, header))
        is_even = all(isinstance(row, list) and len(row) == len(names) for row in rows)
        if len(set(names)) < len(names) or not is_even:
            raise FileError(
                f'{source.name}: "data" must have one value a row for each of the "columns".'
            )
        return _with_index(value.get("index"), names, rows)
    if {dict} == {*map(type, value.values())} - {type(None)}:
        return _of_objects(source, value)
    lengths = {
        key: len(item)
        for key, item in value.items()
        if isinstance(item, list) and not any(isinstance(cell, dict) for cell in item)
    }
    if not lengths:
        return None

    def records() -> Iterable[Record | None]:
        header = arrays_of_one_length(source, lengths)
        return _of_rows(header, zip(*(value[key] for key in header), strict=True)).records()

    return _Records(list(lengths), records)


def _of_objects(source: ByteSource, value: Record) -> _Records | None:
    """The table that an object of objects is, if any. Each of them is a column, or each a row."""
    first = next(item for item in value.values() if item is not None)
    objects = {key: item or {} for key, item in value.items()}
    wanted_inside = source.request.wanted_in(first)
    if any(isinstance(item, dict) for item in first.values()) and not wanted_inside:
        return None
    if len(source.request.wanted_in(objects)) > len(wanted_inside):  # Each object is a column.
        ids = list({id: None for column in objects.values() for id in column})
        rows = [[column.get(id) for column in objects.values()] for id in ids]
        return _with_index(ids, list(objects), rows)
    # Under keys such as "train" and "test", objects of arrays are tables, not rows.
    if all(isinstance(first[key], list) for key in wanted_inside):
        return None
    return _of_array(source, [{"id": key} | record for key, record in objects.items()])
