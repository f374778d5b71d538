"""Parquet files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from tallymark.files.byte_source import ByteSource
from tallymark.files.fields import TypedTable
from tallymark.files.layout import Layout
from tallymark.files.table import BATCH_BYTES, BATCH_ROWS, Batch, refuse_repeated_names

_LONGEST_CODED = 256
"""A column is read as dictionary codes only if it takes fewer bytes a row than this."""


class ParquetTable(TypedTable):
    """A Parquet file, whose pieces are its row groups."""

    _format_name = "Parquet"

    def __init__(self, source: ByteSource, layout: Layout) -> None:
        super().__init__(source, layout)
        with self._reading(), pq.ParquetFile(source.path) as file:
            self._metadata = file.metadata
            self.rows = file.metadata.num_rows
            self._describe(file.schema_arrow)
            self._ordered = {field.name for field in file.schema_arrow if _is_ordered(field)}
        if self.pieces() and self._metadata.num_columns:
            last = self._metadata.row_group(self.pieces() - 1).column(
                self._metadata.num_columns - 1
            )
            start = last.dictionary_page_offset or last.data_page_offset
            self._refuse_joined(b"PAR1PAR1", start + last.total_compressed_size)
        # The order lies in a column's dictionary. Without one, Arrow would make up another.
        if self._ordered:
            self._ordered -= {
                leaf.path_in_schema
                for group in range(self.pieces())
                for leaf in self._leaves(group)
                if "DICT" not in str(leaf.encodings)
            }
        sizes = self._bytes_a_row(0) if self.pieces() else {}
        short = {path for path, size in sizes.items() if size < _LONGEST_CODED}
        self._coded = self._ordered | short

    def pieces(self) -> int:
        return int(self._metadata.num_row_groups)

    def first_row(self, piece: int) -> int:
        return sum(self._metadata.row_group(group).num_rows for group in range(piece))

    def _columns(self, columns: Sequence[int], piece: range | None) -> Iterator[Batch]:
        names = [self.header[column] for column in columns]
        distinct = list(dict.fromkeys(names))
        # Several columns may have one name, and Arrow reads them all.
        occurrences = [self.header[:column].count(self.header[column]) for column in columns]
        groups = range(self.pieces()) if piece is None else piece
        large = any(
            self._metadata.row_group(group).total_byte_size > 4 * BATCH_BYTES for group in groups
        )
        # Text stays in the dictionary codes that its pages already have. Images have none.
        coded = [name for name in distinct if name in self._coded]
        options = {
            "metadata": self._metadata,
            "read_dictionary": coded,
            "buffer_size": 1 << 20 if large else 0,  # A buffer spares memory, but costs a copy.
            "pre_buffer": False,
            "page_checksum_verification": True,
        }
        with pa.OSFile(str(self._source.path)) as raw, pq.ParquetFile(raw, **options) as file:
            for group in groups:
                rows = self._batch_rows(group, distinct)
                for batch in file.iter_batches(rows, [group], distinct, use_threads=False):
                    places = batch.schema.get_all_field_indices
                    yield [
                        self._with_order(name, batch.column(places(name)[occurrence]))
                        for name, occurrence in zip(names, occurrences, strict=True)
                    ]

    def _bytes_a_row(self, group: int) -> dict[str, float]:
        """The mean size of a value in one row group, for each leaf of the schema by its path."""
        rows = self._metadata.row_group(group).num_rows or 1
        return {
            leaf.path_in_schema: leaf.total_uncompressed_size / rows for leaf in self._leaves(group)
        }

    def _leaves(self, group: int) -> Iterator[Any]:
        metadata = self._metadata.row_group(group)
        return map(metadata.column, range(metadata.num_columns))

    def _batch_rows(self, group: int, names: Sequence[str]) -> int:
        """How many rows to read at once: fewer if each is large, as an image or an embedding is."""
        if self._metadata.row_group(group).total_byte_size <= BATCH_BYTES:
            return BATCH_ROWS
        prefixes = tuple(f"{name}." for name in names)
        sizes = self._bytes_a_row(group)
        row_bytes = sum(size for path, size in sizes.items() if f"{path}.".startswith(prefixes))
        return max(1, min(BATCH_ROWS, int(BATCH_BYTES / max(row_bytes, 1))))

    def _with_order(self, name: str, column: Any) -> Any:
        """Restore a column's `ordered` flag, which Arrow forgets when asked for dictionaries."""
        ordered = name in self._ordered
        if not pa.types.is_dictionary(column.type) or column.type.ordered == ordered:
            return column
        return pa.DictionaryArray.from_arrays(column.indices, column.dictionary, ordered=ordered)


def _is_ordered(field: Any) -> bool:
    is_polars_enum = any(key.startswith(b"_PL_ENUM") for key in field.metadata or ())
    return is_polars_enum or (pa.types.is_dictionary(field.type) and bool(field.type.ordered))


def write(file: BinaryIO, header: Sequence[str], batches: Iterable[Batch]) -> None:
    """Write rows whose columns keep their types throughout."""
    refuse_repeated_names(header)
    with ExitStack() as stack:
        writer = None
        for batch in batches:
            table = pa.table(batch, names=list(header))
            writer = writer or stack.enter_context(pq.ParquetWriter(file, table.schema))
            writer.write_table(table)
