"""Arrow's own files: Feather, and the streams that Hugging Face datasets are saved as."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

from tallymark.files.byte_source import ByteSource
from tallymark.files.fields import TypedTable
from tallymark.files.layout import Layout
from tallymark.files.table import BATCH_ROWS, Batch

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


class ArrowTable(TypedTable):
    """An Arrow file or stream. It has no checksum, so each batch is validated before it is used."""

    _format_name = "Arrow"

    def __init__(self, source: ByteSource, layout: Layout) -> None:
        super().__init__(source, layout)
        self._path_on_disk = str(source.path)
        self._is_stream = not source.head().startswith(b"ARROW1")
        with self._reading(), self._opened([]) as reader:
            self._describe(reader.schema)
        if not self._is_stream:
            with pa.memory_map(self._path_on_disk) as file:
                file.seek(8)
                # Skip from batch to batch, which reads none of them, to find where the rows end.
                with suppress(*self._failures):
                    deque(pa.ipc.MessageReader.open_stream(file), 0)
                self._refuse_joined(b"ARROW1ARROW1\0\0", file.tell())

    @contextmanager
    def _opened(self, columns: list[int]) -> Iterator[Any]:
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=columns)
        with pa.memory_map(self._path_on_disk) as file:
            # A stream that is cut between two batches would otherwise just seem shorter.
            if self._is_stream and file.read_at(8, max(file.size() - 8, 0)) != _END_OF_STREAM:
                raise self.error("this Arrow stream is cut short, or its writer was not closed.")
            file.seek(0)
            open_reader = pa.ipc.open_stream if self._is_stream else pa.ipc.open_file
            yield open_reader(file, options=options)
            if self._is_stream and columns and file.tell() < file.size():
                raise self.error(
                    "several Arrow streams are joined in it. Pass them as separate files."
                )

    def _columns(self, columns: Sequence[int], piece: range | None) -> Iterator[Batch]:
        in_file_order = sorted(columns)
        with self._opened(in_file_order) as reader:
            batches = reader
            if not self._is_stream:
                batches = map(reader.get_batch, range(reader.num_record_batches))
            for batch in batches:
                batch.validate(full=True)
                arrays = [batch[in_file_order.index(column)] for column in columns]
                for start in range(0, len(batch), BATCH_ROWS):
                    yield [array.slice(start, BATCH_ROWS) for array in arrays]
