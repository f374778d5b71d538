"""The start of a file of text, and its encoding."""

import io
import re
from typing import NamedTuple

import charset_normalizer

from tallymark.files.source import HEAD_BYTES, Source
from tallymark.files.table import FileError


class Head(NamedTuple):
    """The first whole lines of a file of text, and what they show of the rest."""

    lines: list[str]
    encoding: str
    size: int
    plain: bool
    """Whether it has neither a byte-order mark nor bare carriage returns."""

    @classmethod
    def of(cls, source: Source) -> "Head":
        head = source.head()
        encoding = encoding_of(source, head)
        text = head.decode(encoding, "ignore")
        lines = io.StringIO(text.removeprefix("\ufeff"), newline=None).readlines()
        if not any(line.strip() for line in lines):
            raise FileError(f"{source.name} is empty.")
        whole = lines[:-1] if len(head) == HEAD_BYTES and len(lines) > 1 else lines
        return cls(whole, encoding, len(head), not re.search("^\ufeff|\r[^\n]", text[:1000]))


def encoding_of(source: Source, sample: bytes) -> str:
    """The encoding of a sample of a file."""
    if len(sample) >= HEAD_BYTES and b"\0" not in sample:
        sample = sample[: sample.rfind(b"\n") + 1] or sample  # not in the middle of a character
    found = charset_normalizer.from_bytes(
        sample,
        cp_isolation=["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"],
        threshold=1.0,
        preemptive_behaviour=False,
    )
    encodings = [name for match in found for name in match.could_be_from_charset]
    # Text in one byte a character has no zero bytes, and a table in UTF-16 is full of them.
    fitting = [name for name in encodings if ("16" in name) == (b"\0" in sample[:1000])]
    if sample and not fitting:
        raise FileError(
            f"{source.name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
        )
    return "utf_8" if "utf_8" in fitting or not sample else fitting[0]
