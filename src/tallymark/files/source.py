"""The bytes of a file, gzipped or not."""

import gzip
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from tallymark.files.table import FileError

HEAD_BYTES = 1 << 20


class Source(NamedTuple):
    """A file on disk, and what messages call it."""

    name: str
    path: Path

    @classmethod
    def temporary(cls, name: str, stack: ExitStack) -> "Source":
        """A place to write to, private to this user, and removed when the stack closes."""
        return cls(name, Path(stack.enter_context(tempfile.TemporaryDirectory())) / "table")

    @property
    def gzipped(self) -> bool:
        with self.path.open("rb") as file:
            return file.read(2) == b"\x1f\x8b"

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
        with self.open() as file:
            return file.read(HEAD_BYTES)

    def verify(self) -> None:
        """Refuse gzip data that fails its checksum, which DuckDB never looks at."""
        if self.gzipped:
            with self.open() as file:
                while file.read(HEAD_BYTES):
                    pass
