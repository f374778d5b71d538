"""The content of a file: unzipped, and for text as blocks of whole lines in UTF-8."""

import gzip
import io
import math
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, cast

from tallymark.errors import Wording
from tallymark.files.table import FileError
from tallymark.inputs.documents import MOST_BYTES

BLOCK_BYTES = 1 << 22
_HEAD_BYTES = 1 << 16
LONGEST_ROW = 16_000_000
_BYTE_ORDER_MARK = "\ufeff".encode()
_NARROW_LINE = re.compile(rb"(?:\xef\xbb\xbf)?[\t -~]{3,}\r?\n[^\0]")
_ACCENT_IN_UTF_8 = re.compile(rb"\xc3[\xa0-\xbf]")


class Fault(Exception):  # noqa: N818
    """What is wrong with the row that has a certain byte of the text, for its line to be named."""

    def __init__(self, offset: int, *problem: Wording) -> None:
        self.offset, self.problem = offset, problem


def too_long(offset: int, hint: str = "") -> Fault:
    """The fault of a row that is past the limit."""
    return Fault(offset, f"is too long: the limit is {LONGEST_ROW:,} bytes a row.{hint}")


def too_large(offset: int) -> Fault:
    """The fault of a JSON document that is past the limit."""
    limit = f"the limit of {MOST_BYTES >> 20} MiB for one JSON document"
    return Fault(offset, f"is too long: it goes past {limit}. Write an object a line (JSON Lines).")


class ByteSource:
    """A file on disk, and what messages call it."""

    unit = "line"

    def __init__(self, name: str, path: Path) -> None:
        self.name, self.path = name, path

    @classmethod
    def temporary(cls, name: str, stack: ExitStack) -> "ByteSource":
        """A place to write to, private to this user, and removed when the stack closes."""
        return cls(name, Path(stack.enter_context(tempfile.TemporaryDirectory())) / "table")

    @property
    def gzipped(self) -> bool:
        with self.path.open("rb") as file:
            return file.read(2) == b"\x1f\x8b"

    @property
    def size(self) -> int | None:
        """About how many bytes the content has, if that is known without reading it."""
        return None if self.gzipped else self.path.stat().st_size

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The content, unzipped."""
        try:
            with gzip.open(self.path) if self.gzipped else self.path.open("rb") as file:
                yield cast(BinaryIO, file)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise FileError(
                f"{self.name}: the gzip data is cut short or damaged. Copy the file again."
            ) from None

    def head(self) -> bytes:
        """Enough of the start to tell the file's kind."""
        with self.open() as file:
            return file.read(1000)

    @cached_property
    def text(self) -> bytes:
        """The first lines of the text."""
        head, blocks = b"", self.lines()
        while len(head) < _HEAD_BYTES and (block := next(blocks, b"")):
            head += block
        if not head.strip():
            raise FileError(f"{self.name} is empty.")
        return head[: head.find(b"\n", _HEAD_BYTES) + 1 or None]

    def line_at(self, offset: int) -> int:
        """The number of the line that has a byte of the text."""
        line, blocks = 1, self.lines()
        while offset > 0:
            data = next(blocks)[:offset]
            line += data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")
            offset -= len(data)
        return line

    def lines(self) -> Iterator[bytes]:
        """The text in blocks of whole lines. The last line gets a line end if it has none."""
        head = self.head()
        # Text in one byte a character has no zero bytes, and a table in UTF-16 is full of them.
        zeros = b"\0" in head and not _NARROW_LINE.match(head)
        wide = self._encoding(head, "utf_16", "utf_16_le", "utf_16_be") if zeros else None
        # A JSON document may be all on one line.
        cut = partial(_whole_lines, document=bool(re.match(rb"[\s\0\x80-\xff]*[\[{]", head)))
        try:
            with self.open() as file:
                if wide:
                    text = io.TextIOWrapper(file, wide, newline="")
                    yield from cut(iter(lambda: text.read(BLOCK_BYTES).encode(), b""))
                else:
                    blocks = iter(partial(file.read, BLOCK_BYTES), b"")
                    yield from self._as_utf_8(cut(blocks))
        except UnicodeError:
            raise FileError(f"{self.name}: the text mixes encodings. Save it as UTF-8.") from None

    def _as_utf_8(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        encoding = None
        for block in blocks:
            if block.endswith(b"\0\0\n"):
                raise FileError(
                    f"{self.name} ends in zero bytes, so it is cut short. Copy it again."
                )
            if not block.isascii():
                encoding = encoding or self._encoding(block, "utf_8", "cp1252")
                text = block.decode(encoding)
                if encoding != "utf_8":
                    if _ACCENT_IN_UTF_8.search(block):  # it would make a second class of a label
                        raise UnicodeError
                    block = text.encode()
            yield block

    def _encoding(self, sample: bytes, *candidates: str) -> str:
        import charset_normalizer

        # No text is too untidy, or odd cells would make valid UTF-8 read as another encoding.
        found = charset_normalizer.from_bytes(
            sample, cp_isolation=list(candidates), threshold=math.inf, preemptive_behaviour=False
        )
        fitting = [name for match in found for name in match.could_be_from_charset]
        if not fitting:
            raise FileError(
                f"{self.name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
            )
        return "utf_8" if "utf_8" in fitting else fitting[0]


class Rewritten(ByteSource):
    """A file as other text that says the same, for the reader of that text. A `unit` is a line."""

    def __init__(
        self, source: ByteSource, lines: Callable[[], Iterator[bytes]], size: int | None, unit: str
    ) -> None:
        self.name, self.path, self.unit = source.name, source.path, unit
        self._lines, self._size = lines, size

    @classmethod
    def of(cls, source: ByteSource, text: bytes, unit: str) -> "Rewritten":
        """The source of a text in memory."""
        starts = range(0, len(text), BLOCK_BYTES)
        return cls(
            source, lambda: _whole_lines(text[i : i + BLOCK_BYTES] for i in starts), len(text), unit
        )

    @property
    def size(self) -> int | None:
        return self._size

    def lines(self) -> Iterator[bytes]:
        return self._lines()

    def line_at(self, offset: int) -> int:
        if self.unit != "row":
            return super().line_at(offset)
        unquoted = b"".join(self.lines())[:offset].split(b'"')[::2]  # a cell may have line ends
        return 1 + sum(part.count(b"\n") for part in unquoted)


@contextmanager
def naming_lines(source: ByteSource) -> Iterator[None]:
    """Turn a fault into an error that names its line. Lines are only counted when one is needed."""
    try:
        yield
    except Fault as fault:
        line = source.line_at(fault.offset)
        raise FileError(f"{source.name}: {source.unit} {line:,} ", fault.problem) from None


def _whole_lines(blocks: Iterator[bytes], document: bool = False) -> Iterator[bytes]:
    rest, offset = bytearray(), 0
    for block in chain([next(blocks, b"").removeprefix(_BYTE_ORDER_MARK)], blocks):
        # A carriage return at the very end may be half of a line end.
        cut = max(feed := block.rfind(b"\n"), block.rfind(b"\r", feed + 1, -1)) + 1
        if cut:
            yield b"".join((rest, memoryview(block)[:cut]))
            rest, offset = bytearray(), offset + len(rest) + cut
        elif len(rest) > (MOST_BYTES if document and not offset else LONGEST_ROW):
            raise too_large(0) if document and not offset else too_long(offset)
        rest += block[cut:]
    if rest:
        yield b"".join((rest, b"\n"))
