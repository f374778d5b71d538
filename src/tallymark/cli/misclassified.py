"""`tallymark score --errors`."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from tallymark.cli.labelling import Labelled
from tallymark.errors import InputError
from tallymark.files.scanning import Scanned, rows_where
from tallymark.files.table import Batch, FileTable
from tallymark.files.vocabulary import read_spellings
from tallymark.files.writing import write_rows
from tallymark.metrics.arrays import Array


def write_errors(
    name: str, tables: Sequence[FileTable], labelled: Labelled, scanned: Scanned
) -> int:
    """Read the files again, and copy out each row that counted as an error of any model."""
    if not labelled.rows.predictions:
        raise InputError("--errors needs predicted labels. Pass --predicted or --threshold.")
    header, written = tables[0].header, 0
    known: Array | None = labelled.wrong(labelled.rows) if scanned.repeats is None else None

    def batches() -> Iterator[Batch]:
        nonlocal written
        done = 0
        for table in tables:
            order = (
                range(len(header)) if table.header == header else [table.find(x) for x in header]
            )
            for batch in table.batches(order):
                if known is None:
                    spelled = [
                        read_spellings(batch[tables[0].find(v.name)], v.name)
                        for v in scanned.vocabularies
                    ]
                    keys = [
                        rows_where(column, v.codes)
                        for column, v in zip(spelled, scanned.vocabularies, strict=True)
                    ]
                    wrong = labelled.wrong(labelled.with_keys(keys))
                else:
                    wrong = known[done : done + len(batch[0])]
                done, written = done + len(wrong), written + int(wrong.sum())
                yield [column.filter(pa.array(wrong)) for column in batch]

    write_rows(name, header, batches())
    return written
