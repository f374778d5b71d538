"""Write rows as CSV, TSV, JSON Lines or Parquet, by the file's ending."""

import csv
import gzip
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import pyarrow as pa

from tallymark.files.atomic import replacing
from tallymark.files.table import Batch

_FORMULA = re.compile(r"\s*([=@]|[-+](?![\d.,]+([eE][-+]?\d+)?\s*$|$))|[\t\r]")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def write_rows(name: str, header: Sequence[str], batches: Iterable[Batch]) -> None:
    """Replace a file with these rows."""
    endings = [ending.lower() for ending in Path(name).suffixes]
    with replacing(name) as path, ExitStack() as stack:
        if endings[-1:] == [".parquet"]:
            _write_parquet(path, header, batches)
            return
        opener = gzip.open if endings[-1:] == [".gz"] else open
        file = stack.enter_context(opener(path, "wt", encoding="utf-8", newline=""))
        rows = chain.from_iterable(zip(*(c.to_pylist() for c in b), strict=True) for b in batches)
        if ".jsonl" in endings or ".ndjson" in endings:
            file.writelines(
                json.dumps(dict(zip(header, row, strict=True)), default=str) + "\n" for row in rows
            )
            return
        writer = csv.writer(file, delimiter="\t" if ".tsv" in endings else ",", lineterminator="\n")
        writer.writerows(map(_inert, row) for row in chain([header], rows))


def _inert(cell: object) -> object:
    """A cell that neither a spreadsheet nor a terminal will run."""
    if not isinstance(cell, str):
        return cell
    if not cell.isprintable():
        cell = _CONTROL.sub(lambda match: repr(match[0])[1:-1], cell)
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _write_parquet(path: Path, header: Sequence[str], batches: Iterable[Batch]) -> None:
    import pyarrow.parquet as pq

    with ExitStack() as stack:
        writer = None
        for batch in batches:
            plain = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in batch]
            table = pa.table(plain, names=list(header))
            writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema))
            writer.write_table(table.cast(writer.schema))
