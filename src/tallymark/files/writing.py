"""Write rows as CSV, TSV, JSON Lines or Parquet, by the file's ending."""

import gzip
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tallymark._jit import fan_out
from tallymark.files.atomic import replacing
from tallymark.files.table import Batch

_TEXT = pa.large_string()
_FORMULA = re.compile(r"\s*([=@]|[-+](?![\d.,]+([eE][-+]?\d+)?\s*$|$))|[\t\r]")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_MAY_CHANGE = r'^[^\pL\pN]|[",\p{Cc}]'


def write_rows(name: str, header: Sequence[str], batches: Iterable[Batch]) -> None:
    """Replace a file with these rows."""
    endings = [ending.lower() for ending in Path(name).suffixes]
    with replacing(name) as path:
        if endings[-1:] == [".parquet"]:
            _write_parquet(path, header, batches)
            return
        with (gzip.open if endings[-1:] == [".gz"] else open)(path, "wb") as file:
            if ".jsonl" in endings or ".ndjson" in endings:
                file.writelines(_json_lines(header, batches))
            else:
                file.writelines(_delimited(header, batches, "\t" if ".tsv" in endings else ","))


def _json_lines(header: Sequence[str], batches: Iterable[Batch]) -> Iterator[bytes]:
    encode = json.JSONEncoder(default=str).encode
    for batch in batches:
        for row in zip(*(column.to_pylist() for column in batch), strict=True):
            yield f"{encode(dict(zip(header, row, strict=True)))}\n".encode()


def _delimited(header: Sequence[str], batches: Iterable[Batch], delimiter: str) -> Iterator[Any]:
    """Arrow joins the cells. Its own writer would put every text, numerals too, in quotes."""
    yield f"{delimiter.join(_cell(name, delimiter) for name in header)}\n".encode()
    between, end, nothing = (pa.scalar(text, _TEXT) for text in (delimiter, "\n", ""))
    for batch in (batch for batch in batches if len(batch[0])):
        cells = fan_out(partial(_cells, delimiter), batch, pays=len(batch[0]) > 1 << 14)
        cells[-1] = pc.binary_join_element_wise(cells[-1], end, nothing, null_handling="replace")
        lines = pc.binary_join_element_wise(*cells, between, null_handling="replace")
        yield lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]


def _cells(delimiter: str, column: Any) -> Any:
    """A column as it is written. Only the few cells that may need it go through Python."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return column.cast(_TEXT)
    if kind not in (pa.string(), _TEXT):
        column = pa.array([None if x is None else str(x) for x in column.to_pylist()], _TEXT)
    text = column.cast(_TEXT)
    odd = pc.match_substring_regex(text, _MAY_CHANGE)
    changed = [_cell(cell, delimiter) for cell in text.filter(odd).to_pylist()]
    return pc.replace_with_mask(text, odd, pa.array(changed, _TEXT)) if changed else text


def _cell(text: str, delimiter: str) -> str:
    """Text that neither a spreadsheet nor a terminal will run, in quotes if it needs them."""
    if not text.isprintable():
        text = _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
    text = f"'{text}" if _FORMULA.match(text) else text
    quoted = any(mark in text for mark in (delimiter, '"', "\n", "\r"))
    return '"' + text.replace('"', '""') + '"' if quoted else text


def _write_parquet(path: Path, header: Sequence[str], batches: Iterable[Batch]) -> None:
    import pyarrow.parquet as pq

    with ExitStack() as stack:
        writer = None
        for batch in batches:
            plain = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in batch]
            table = pa.table(plain, names=list(header))
            writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema))
            writer.write_table(table.cast(writer.schema))
