"""JSON that is one document. The table inside it is turned into JSON Lines, and read as that."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from tallymark.errors import Option, quoted
from tallymark.files.json_lines import JsonLines
from tallymark.files.layout import Layout
from tallymark.files.source import ByteSource, FileError, Rewritten, naming_lines, too_large
from tallymark.files.table import UNNAMED, FileTable, chosen_part, of_one_length
from tallymark.inputs.documents import MOST_BYTES
from tallymark.inputs.tables import matches

Record = dict[str, Any]
_DEEPEST = 3
_SPACE = re.compile(r"\s*")


class _Records(NamedTuple):
    header: list[str]
    records: Callable[[], Iterable[Record | None]]


def open_document(source: ByteSource, layout: Layout) -> FileTable:
    """The array that was named, or else the one that has the wanted columns."""
    tables = dict(_tables(source, "", _document(source), _DEEPEST))
    if not tables:
        raise FileError(f"{source.name}: there are no rows in this JSON.")
    headers = {path: table.header for path, table in tables.items()}
    path = chosen_part(source, "array", layout.array if [*tables] != ["."] else None, headers)
    text = "".join(f"{json.dumps(record)}\n" for record in tables[path].records())
    lines = Rewritten.of(source, text.encode(), "record")
    lines.name += f" (array {path})" * (len(tables) > 1 and path != ".")
    with naming_lines(lines):
        table = JsonLines(lines, layout)
    table.part = Option("array", path)
    return table


def _document(source: ByteSource) -> Any:
    """The file's value. Several objects in a row, as jq prints them, are an array."""

    def as_object(pairs: list[tuple[str, Any]]) -> Record:
        if len(found := dict(pairs)) < len(pairs):
            for key in (key for key, value in pairs if found[key] != value):
                problem = f"an object has two values for {quoted(key)}. Remove one."
                raise FileError(f"{source.name}: {problem}")
        return found

    data = bytearray()
    for block in source.lines():
        data += block
        if len(data) > MOST_BYTES:
            raise too_large(0)
    text, values, end = data.decode().strip(), list[Any](), 0
    decoder = json.JSONDecoder(object_pairs_hook=as_object)
    try:
        while end < len(text) and all(isinstance(value, dict) for value in values[-1:]):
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
    if isinstance(value, list) and value and (not path or any(type(x) is dict for x in value)):
        yield path or ".", _of_array(source, value)
    if not (isinstance(value, dict) and value):
        return
    own = _of_object(source, value)
    inner = [
        table
        for key, item in (value.items() if depth else ())
        if isinstance(item, dict | list)
        for table in _tables(source, f"{path}.{key}".removeprefix("."), item, depth - 1)
    ]
    if own and (source.request.found(own.header) or not (path or inner)):
        yield path or ".", own
    yield from inner
    if not (path or own or inner) and not {dict, list} & {*map(type, value.values())}:
        # Either one row, or the label of each id.
        one = any(key != "id" for key in source.request.found(value))
        rows = [value] if one else [{"id": key, "value": x} for key, x in value.items()]
        yield ".", _of_array(source, rows)


def _of_array(source: ByteSource, items: list[Any]) -> _Records:
    """Objects are rows, and so are arrays of one length. Other values are one column."""
    if any(isinstance(item, dict) for item in items):

        def records() -> list[Any]:
            for i in (i for i, x in enumerate(items, 1) if not isinstance(x, dict | None)):
                raise FileError(f"{source.name}: record {i:,} is not an object, as the others are.")
            return items

        return _Records(list({k: 0 for x in items[:1000] if type(x) is dict for k in x}), records)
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
    return _of_rows(["id", *header], ([x, *row] for x, row in zip(index, rows, strict=True)))


def _of_object(source: ByteSource, value: Record) -> _Records | None:
    """An array for each column, or one of the ways in which pandas writes a frame."""
    header, rows, found = value.get("columns"), value.get("data"), source.request.found
    if value.keys() == {"name", "index", "data"} and isinstance(rows, list):  # a series
        header, rows = [value["name"] or "value"], [[x] for x in rows]
    if isinstance(header, list) and isinstance(rows, list):
        if len({*map(str, header)}) < len(header) or not all(
            isinstance(row, list) and len(row) == len(header) for row in rows
        ):
            raise FileError(
                f'{source.name}: "data" must have one value a row for each of the "columns".'
            )
        return _with_index(value.get("index"), list(map(str, header)), rows)
    if {dict} == {*map(type, value.values())} - {type(None)}:
        first = next(item for item in value.values() if item is not None)
        value = {key: item or {} for key, item in value.items()}
        if any(isinstance(x, dict) for x in first.values()) and not found(first):
            return None
        if len(found(value)) > len(found(first)):  # by column, then by row
            keys = {key: None for column in value.values() for key in column}
            return _with_index(
                [*keys], [*value], [[x.get(k) for x in value.values()] for k in keys]
            )
        # Under keys such as "train" and "test", objects of arrays are tables, not rows.
        if not all(isinstance(first[key], list) for key in found(first)):
            return _of_array(source, [{"id": key} | record for key, record in value.items()])
        return None
    lengths = {
        key: len(item)
        for key, item in value.items()
        if isinstance(item, list) and not any(isinstance(x, dict) for x in item)
    }
    if not lengths:
        return None

    def records() -> Iterable[Record | None]:
        header = of_one_length(source, lengths)
        return _of_rows(header, zip(*map(value.__getitem__, header), strict=True)).records()

    return _Records([*lengths], records)
