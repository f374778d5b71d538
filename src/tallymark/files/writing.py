"""Write rows to a file. Lines of CSV, TSV or JSON are spelled a column at a time."""

import gzip
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import WriteOptions, write_csv

from tallymark._engine import over_rows
from tallymark.files.atomic import OutputFiles
from tallymark.files.formats import import_member, writer_of
from tallymark.files.table import BATCH_BYTES, Batch, refuse_repeated_names
from tallymark.files.text import holds_any, starts_and_octets
from tallymark.inputs.arrow import decoded, is_text, retyped

_TEXT = pa.large_string()
_FORMULA = re.compile(r"\s*([=@]|[-+](?![\d.,]+([eE][-+]?\d+)?\s*$|$))|[\t\r]")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_ODD_IN_CSV = r'^[^\pL\pN-]|^-.*[^\d.]|[",\p{Cc}]'
_ODD_IN_JSON = r'["\\\p{Cc}\p{Zl}\p{Zp}]'
_as_json = json.JSONEncoder(default=str).encode


def write_rows(
    outputs: OutputFiles, name: str, header: Sequence[str], batches: Iterable[Batch]
) -> None:
    """Write these rows, in the format that the file's name asks for."""
    write = import_member(writer_of(name))
    with outputs.open(name) as target:
        zipped = name.lower().endswith(".gz")
        with gzip.GzipFile("", "wb", 6, target) if zipped else nullcontext(target) as file:
            write(file, header, chain.from_iterable(map(_decoded_runs, batches)))


def _decoded_runs(batch: Batch) -> Iterator[Batch]:
    """A batch without dictionaries, in runs that stay small however long their texts are."""
    dictionaries = (column.dictionary for column in batch if pa.types.is_dictionary(column.type))
    texts = filter(is_text, dictionaries)
    longest = sum(pc.max(pc.binary_length(text)).as_py() or 0 for text in texts)
    rows = max(BATCH_BYTES // max(longest, 1), 1)
    for start in range(0, len(batch[0]) or 1, rows):
        yield [decoded(column[start : start + rows]) for column in batch]


def json_lines(file: BinaryIO, header: Sequence[str], batches: Iterable[Batch]) -> None:
    """Write an object a row.

    A batch may have one more column than the header. Its first then holds JSON objects, to which
    the other columns are added.
    """
    refuse_repeated_names(header)
    _write_lines(file, partial(_object_lines, header), batches)


def _write_delimited(
    mark: str, file: BinaryIO, header: Sequence[str], batches: Iterable[Batch]
) -> None:
    file.write(f"{mark.join(_escaped_cell(mark, name) for name in header)}\n".encode())
    _write_lines(file, partial(_delimited_lines, mark), batches)


csv, tsv = partial(_write_delimited, ","), partial(_write_delimited, "\t")


def _write_lines(file: BinaryIO, lines: Callable[[Batch], Any], batches: Iterable[Batch]) -> None:
    def of_rows(batch: Batch, rows: slice) -> Any:
        return lines([column[rows] for column in batch])

    for batch in batches:
        if len(batch[0]):
            file.writelines(over_rows(partial(of_rows, batch), len(batch[0]), 1 << 14))


def _object_lines(header: Sequence[str], batch: Batch) -> Any:
    start, comma = "{", ""
    if len(batch) > len(header):
        objects, *batch = batch
        start = pc.ascii_rtrim(pc.utf8_slice_codeunits(objects.cast(_TEXT), 0, -1), ", \t\r")
        comma = pc.if_else(pc.ends_with(start, "{"), "", ", ").cast(_TEXT)
    parts = [start]
    for name, column in zip(header, batch, strict=True):
        parts += [comma, f"{_as_json(name)}: ", _json_values(column)]
        comma = ", "
    return _as_bytes(_joined(*parts, "}\n"))


def _json_values(column: Any) -> Any:
    if is_text(column):
        inner = column.cast(_TEXT)
        if not _is_plain(inner):
            inner = _respelled(inner, _ODD_IN_JSON, lambda text: _as_json(text)[1:-1])
        values = pc.if_else(inner.is_valid(), _joined('"', inner, '"'), None)
    elif _is_number(column) and pc.all(pc.is_finite(column)).as_py():
        values = as_text(column)
    else:
        values = _spelled(column, _as_json)
    return values.fill_null("null")


def _spelled(column: Any, spell: Callable[[Any], str]) -> Any:
    """Spell values through Python. Booleans and dates repeat, so each is spelled only once."""
    if "[ns" in str(column.type):  # Python has no nanoseconds.
        column = column.cast(
            retyped(column.type, lambda leaf: _TEXT if "[ns" in str(leaf) else leaf)
        )
    codes = None
    if pa.types.is_boolean(column.type) or pa.types.is_temporal(column.type):
        coded = column.dictionary_encode()
        column, codes = coded.dictionary, coded.indices
    values = map(_json_safe, column.to_pylist())
    texts = pa.array((None if value is None else spell(value) for value in values), _TEXT)
    return texts if codes is None else texts.take(codes)


def _json_safe(value: Any) -> Any:
    """A value without what JSON lacks: NaN is null, and infinities and bytes are text."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else _as_json(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            return value.hex()
    if isinstance(value, dict):
        return {key: _json_safe(item) for key, item in value.items()}
    return list(map(_json_safe, value)) if isinstance(value, list | tuple) else value


def _delimited_lines(delimiter: str, batch: Batch) -> Any:
    """Arrow's own writer is quickest, but quotes all text or none, so it gets only plain cells."""
    texts = [as_text(column) for column in batch]
    plain = [
        _is_number(column) or _is_plain(text) for column, text in zip(batch, texts, strict=True)
    ]
    if all(plain):
        options = WriteOptions(include_header=False, delimiter=delimiter, quoting_style="none")
        lines = pa.BufferOutputStream()
        write_csv(pa.table(texts, [""] * len(texts)), lines, options)
        return lines.getvalue()
    cells = (
        text if is_plain else _respelled(text, _ODD_IN_CSV, partial(_escaped_cell, delimiter))
        for text, is_plain in zip(texts, plain, strict=True)
    )
    parts = [part for column in cells for part in (column, delimiter)]
    return _as_bytes(_joined(*parts[:-1], "\n"))


def _is_plain(text: Any) -> bool:
    """Whether no cell can need respelling."""
    starts, octets = starts_and_octets(text)
    if not len(octets):
        return True
    if octets.min() < ord(" ") or octets.max() > ord("~") or holds_any(octets, b'",\\'):
        return False
    return not holds_any(octets.take(starts[:-1], mode="clip"), b" =@+-")


def as_text(column: Any) -> Any:
    """A column of any type as text. A whole float keeps its `.0`, so that it stays a float."""
    if pa.types.is_timestamp(column.type) and not column.type.tz and column.type.unit != "ns":
        with suppress(pa.ArrowInvalid):  # Arrow spells whole seconds as Python does, and faster.
            return column.cast(pa.timestamp("s")).cast(_TEXT)
    if not (is_text(column) or _is_number(column)):
        return _spelled(column, lambda x: _as_json(x) if isinstance(x, list | dict) else str(x))
    text = column.cast(_TEXT)
    if pa.types.is_floating(column.type):
        looks_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return pc.if_else(looks_whole, _joined(text, ".0"), text)
    return text


def _escaped_cell(delimiter: str, text: str) -> str:
    """Text that neither a spreadsheet nor a terminal will run, in quotes if it needs them."""
    if not text.isprintable():
        text = _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
    text = f"'{text}" if _FORMULA.match(text) else text
    needs_quotes = any(mark in text for mark in (delimiter, '"', "\n", "\r"))
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


def _is_number(column: Any) -> bool:
    return pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64())


def _respelled(text: Any, pattern: str, respell: Callable[[str], str]) -> Any:
    """Apply `respell` to the cells that match a pattern, so that only those go through Python."""
    odd = pc.match_substring_regex(text, pattern)
    changed = [respell(cell) for cell in text.filter(odd).to_pylist()]
    return pc.replace_with_mask(text, odd, pa.array(changed, _TEXT)) if changed else text


def _joined(*parts: Any) -> Any:
    """Columns and fixed texts, joined row by row. A missing cell is empty."""
    typed = (pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, ""))
    return pc.binary_join_element_wise(*typed, null_handling="replace")


def _as_bytes(lines: Any) -> Any:
    """The bytes of a column of lines, one after another, without a copy."""
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]
