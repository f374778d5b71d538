"""The content of a file: unzipped, and for text as blocks of whole lines in UTF-8."""

import codecs
import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, cast

from tallymark.errors import InputError, Wording, quoted
from tallymark.files.layout import Request
from tallymark.inputs.documents import MOST_BYTES

BLOCK_BYTES = 1 << 22
_HEAD_BYTES = 1 << 16
LONGEST_ROW = 16_000_000
_UNICODE = "utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"


class FileError(InputError):
    """Bad input whose message already names its file."""


class LineFault(Exception):  # noqa: N818
    """A problem at a byte offset of a text. `naming_lines` turns it into an error with a line."""

    def __init__(self, offset: int, *problem: Wording) -> None:
        self.offset, self.problem = offset, problem


def too_long(offset: int, hint: str = "") -> LineFault:
    """The fault of a row that is past the limit."""
    return LineFault(offset, f"is too long: the limit is {LONGEST_ROW:,} bytes a row.{hint}")


def too_large(offset: int) -> LineFault:
    """The fault of a JSON document that is past the limit."""
    limit = f"the limit of {MOST_BYTES >> 20} MiB for one JSON document"
    return LineFault(
        offset, f"is too long: it goes past {limit}. Write an object a line (JSON Lines)."
    )


class ByteSource:
    """A file on disk, what messages call it, and what is asked of it.

    Attributes:
        encoding: The text's encoding. It is None until an option or a non-ASCII byte settles it.
        original: The file itself, if this is a rewriting of it.
    """

    unit = "line"

    def __init__(self, name: str, path: Path, request: Request) -> None:
        self.name, self.path, self.request = name, path, request
        self.encoding: str | None = None
        self.original = self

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
        """The first lines of the text. There are at least two, unless it has only one."""
        head = b""
        for block in self.lines():
            head += block
            second_line = head.find(b"\n") + 1
            if end := head.find(b"\n", max(_HEAD_BYTES, second_line)) + 1:
                return head[:end]
            if len(head) > _HEAD_BYTES and head.count(b"\r") > 1:  # The lines end in returns alone.
                break
        if not head.strip():
            raise FileError(f"{self.name} is empty.")
        return head

    def line_at(self, offset: int) -> int:
        """The number, from 1, of the line that holds a byte offset of the text."""
        line = 1
        blocks = self.lines()
        while offset > 0:
            data = next(blocks)[:offset]
            line += data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")
            offset -= len(data)
        return line

    def lines(self) -> Iterator[bytes]:
        """The text in blocks of whole lines. The last line gets a line end if it has none."""
        return _whole_lines(self._as_utf_8())

    def _as_utf_8(self) -> Iterator[bytes]:
        # Where the user named the encoding, a cut character need not stop the job.
        named = self.request.layout.encoding
        errors = "backslashreplace" if named else "strict"
        self.encoding = self.encoding or named
        decoder = None
        with self.open() as file:
            for block in chain(iter(partial(file.read, BLOCK_BYTES), b""), [b""]):
                if not self.encoding and block.isascii() and b"\0" not in block[:100]:
                    yield block
                    continue
                self.encoding = self.encoding or _encoding_of(block) or self.request.other_encoding
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)(errors)
                try:
                    yield decoder.decode(block, final=not block).encode()
                except UnicodeError as error:
                    start = getattr(error, "start", 0)
                    raise FileError(
                        f"{self.name} is not all text in {self.encoding}: it has the bytes "
                        f"{quoted(block[max(start - 8, 0) : start + 4])}. Name its encoding with ",
                        self.request.option("encoding"),
                        ", such as utf-8, cp1251 or gbk.",
                    ) from None


def _encoding_of(sample: bytes) -> str | None:
    """Which of Unicode's encodings some text is in, if any."""
    import chardet

    return chardet.detect(
        sample,
        max_bytes=len(sample),
        include_encodings=_UNICODE,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]


class Rewritten(ByteSource):
    """A file converted to another text format, so that the reader of that format can read it.

    Attributes:
        unit: What messages call a line of the new text, such as "row" for a sheet.
    """

    def __init__(
        self, source: ByteSource, blocks: Callable[[], Iterator[bytes]], size: int | None, unit: str
    ) -> None:
        super().__init__(source.name, source.path, source.request)
        self.unit = unit
        self.original = source.original
        self._blocks, self._size = blocks, size

    @classmethod
    def of(cls, source: ByteSource, text: bytes, unit: str) -> "Rewritten":
        """The source of a text in memory."""
        starts = range(0, len(text), BLOCK_BYTES)
        return cls(source, lambda: (text[i : i + BLOCK_BYTES] for i in starts), len(text), unit)

    @property
    def size(self) -> int | None:
        return self._size

    def _as_utf_8(self) -> Iterator[bytes]:
        return self._blocks()

    def line_at(self, offset: int) -> int:
        if self.unit != "row":
            return super().line_at(offset)
        unquoted = b"".join(self.lines())[:offset].split(b'"')[::2]  # A cell may have line ends.
        return 1 + sum(part.count(b"\n") for part in unquoted)


@contextmanager
def naming_lines(source: ByteSource) -> Iterator[None]:
    """Turn a fault into an error that names its line. Lines are only counted when one is needed."""
    try:
        yield
    except LineFault as fault:
        line = source.line_at(fault.offset)
        raise FileError(f"{source.name}: {source.unit} {line:,} ", fault.problem) from None


def _whole_lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Cut blocks anew so that each ends with a line, and drop any byte order mark."""
    rest = bytearray()
    offset = 0
    for block in chain([next(blocks, b"").removeprefix(codecs.BOM_UTF8)], blocks):
        # A carriage return at the very end may be half of a line end.
        last_feed = block.rfind(b"\n")
        cut = max(last_feed, block.rfind(b"\r", last_feed + 1, -1)) + 1
        if cut:
            yield b"".join((rest, memoryview(block)[:cut]))
            offset += len(rest) + cut
            rest = bytearray()
        rest += block[cut:]
        if len(rest) > LONGEST_ROW and (offset or not re.match(rb"\s*[\[{]", rest)):
            raise too_long(offset)
        if len(rest) > MOST_BYTES:  # A JSON document may be all on one line.
            raise too_large(0)
    if rest.endswith(b"\0\0"):
        raise LineFault(offset, "ends in zero bytes, so the file is cut short. Copy it again.")
    if rest:
        yield b"".join((rest, b"\n"))
