"""JSON Lines."""

import json
from collections.abc import Iterator, Sequence

from tallymark.files.source import Source
from tallymark.files.text import Head, TextTable, literal


class JsonLines(TextTable):
    """The columns are the keys that the first megabyte of objects has."""

    def __init__(self, source: Source, head: Head) -> None:
        super().__init__(source, head)
        self._needs_copy |= not head.plain
        keys: dict[str, object] = {}
        for number, line in enumerate(head.lines, 1):
            try:
                keys |= json.loads(line.strip() or "{}")
            except (ValueError, TypeError, RecursionError):
                raise self._explained(ValueError(f"JSON in line {number}")) from None
        self.header = list(keys)

    def _query(self, file: str, columns: Sequence[int]) -> str:
        names = [self.header[column] for column in columns]
        types = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in dict.fromkeys(names))
        chosen = ", ".join(
            f"#{[*dict.fromkeys(names)].index(name) + 1} AS r{i}" for i, name in enumerate(names)
        )
        return f"""
            SELECT {chosen} FROM read_json({file}, format='newline_delimited', records=true,
                auto_detect=false, columns={{{types}}})"""

    def _first_lines(self, text: Iterator[str]) -> Iterator[int]:
        return (number for number, line in enumerate(text, 1) if line.strip())
