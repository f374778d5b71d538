"""Files of text, cut into blocks of whole rows that Arrow parses on our threads.

Each block's rows are also counted here, from its line ends. If Arrow returns another number, that
is an error, so no row can go missing in silence.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tallymark._engine.arrays import Array, Mask
from tallymark._engine.threads import read_ahead
from tallymark.files.byte_source import LONGEST_ROW, ByteSource, LineFault, naming_lines, too_long
from tallymark.files.layout import Layout
from tallymark.files.table import Batch, FileTable

_NO_QUOTES = np.zeros(0, np.intp)
_CR, _LF = b"\r\n"


def byte_set(members: bytes) -> Mask:
    """A table that says of each byte whether it is one of these."""
    table = np.zeros(256, bool)
    table[list(members)] = True
    return table


def starts_and_octets(text: Any) -> tuple[Array, Array]:
    """The offsets and the bytes of an Arrow column of text. The last offset is the end."""
    _, offsets, data = text.buffers()
    kind = np.dtype(np.int64 if text.type == pa.large_string() else np.int32)
    starts = np.frombuffer(offsets, kind, len(text) + 1, kind.itemsize * text.offset)
    octets = np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]]
    return starts - starts[0] if starts[0] else starts, octets


def holds_any(octets: Array, members: bytes) -> bool:
    """Whether any of these bytes occurs. Such a scan costs a tenth of a regular expression's."""
    return any((octets == octet).any() for octet in members)


class Block(NamedTuple):
    """Whole records of a text. A record is a row, or else blank.

    Attributes:
        data: The records, each with its line end.
        offset: How many bytes of the text come before them.
        quotes: The positions of the quotes that open and close cells, in turn.
    """

    data: bytes
    offset: int
    quotes: Array = _NO_QUOTES

    @property
    def octets(self) -> Array:
        return np.frombuffer(self.data, np.uint8)

    def unquoted(self, marked: Mask) -> Array:
        """The positions of the marked bytes that lie outside quotes."""
        positions = marked.nonzero()[0]
        if not len(self.quotes):
            return positions
        outside: Array = positions[self.quotes.searchsorted(positions) & 1 == 0]
        return outside

    def records(self) -> int:
        """The number of records."""
        return len(self.ends()) if len(self.quotes) else int(np.count_nonzero(self._line_ends()))

    def ends(self) -> Array:
        """The position after each record."""
        return self.unquoted(self._line_ends()) + 1

    def starts(self) -> Array:
        """The position of each record."""
        return np.append(0, self.ends()[:-1])

    def filled(self, blanks: bytes = b"\t") -> Mask:
        """Which records are rows: those with more than spaces, `blanks` and empty quotes."""
        content = ~byte_set(b" \r\n" + blanks)[self.octets]
        content[self.quotes] = False
        opens, closes = self.quotes[0::2], self.quotes[1::2]
        # An opening quote counts if its cell is not empty, or if it is half of a doubled quote.
        content[opens] = (closes > opens + 1) | (self.octets[opens - 1] == self.octets[opens])
        filled: Mask = np.logical_or.reduceat(content, self.starts())
        return filled

    def only(self, chosen: Mask) -> bytes:
        """The data of some records."""
        data: bytes = self.octets[chosen.repeat(np.diff(self.ends(), prepend=0))].tobytes()
        return data

    def _line_ends(self) -> Mask:
        ends: Mask = self.octets == _LF
        if _CR in self.data:
            returns = self.octets == _CR
            returns[:-1] &= ~ends[1:]
            ends |= returns
        return ends


class TextTable(FileTable):
    """A file of text, whose subclass knows where its records end and how to parse them."""

    def __init__(self, source: ByteSource, layout: Layout) -> None:
        super().__init__(source, layout)
        head = source.text
        if size := source.size:
            self.rows = size * head.count(b"\n", 0, 1 << 16) // min(len(head), 1 << 16)

    @abstractmethod
    def _blocks(self) -> Iterator[Block]:
        """The records below the header."""

    @abstractmethod
    def _parse(self, columns: Sequence[int], block: Block) -> Batch:
        """Some columns of a block's rows."""

    def batches(self, columns: Sequence[int], piece: range | None = None) -> Iterator[Batch]:
        return self._parsed(partial(self._parse, columns))

    def _parsed(self, parse: Callable[[Block], Batch]) -> Iterator[Batch]:
        def checked(block: Block) -> Batch:
            if len(block.data) > LONGEST_ROW:
                sizes = np.diff(block.ends(), prepend=0)
                if sizes.max() > LONGEST_ROW:
                    raise too_long(block.offset + block.starts()[sizes.argmax()])
            batch = parse(block)
            if not self._has_row_count(block, len(batch[0])):
                raise LineFault(block.offset, "starts some rows that could not all be read.")
            return batch

        with naming_lines(self._source):
            yield from (batch for batch in _parse_ahead(checked, self._blocks()) if len(batch[0]))

    def _has_row_count(self, block: Block, rows: int) -> bool:
        """Whether a block has this many rows. Blank records are rare, so are looked for last."""
        return rows == block.records() or rows == np.count_nonzero(self._are_rows(block))

    def _are_rows(self, block: Block) -> Mask:
        return block.filled()

    def place(self, row: int) -> str:
        remaining = row
        for block in self._blocks():
            starts = block.starts()[self._are_rows(block)]
            if remaining < len(starts):
                unit = self._source.unit
                line = self._source.line_at(block.offset + starts[remaining])
                return f"{'on' if unit == 'line' else 'in'} {unit} {line:,}"
            remaining -= len(starts)
        return super().place(row)


def _parse_ahead(parse: Callable[[Block], Batch], blocks: Iterable[Block]) -> Iterator[Batch]:
    """Parse a few blocks ahead of the caller. Batches, and faults too, come in the file's order."""

    def parts() -> Iterator[Iterator[Batch]]:
        try:
            yield from (map(parse, [block]) for block in blocks)
        except LineFault as fault:  # It must wait for any fault in the blocks before it.
            yield _failing(fault)

    return read_ahead(parts())


def _failing(fault: LineFault) -> Iterator[Batch]:
    """An iterator that raises the fault when it is read."""
    yield from ()
    raise fault
