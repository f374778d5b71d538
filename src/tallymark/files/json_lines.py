"""JSON Lines."""

import json
from collections.abc import Iterator, Sequence

from tallymark.files.database import literal
from tallymark.files.head import Head
from tallymark.files.source import Source
from tallymark.files.table import Batch
from tallymark.files.text import SAMPLE_ROWS, TextTable


class JsonLines(TextTable):
    """The columns are the keys that the first thousand objects have."""

    def __init__(self, source: Source, head: Head) -> None:
        super().__init__(source, head)
        self._needs_copy |= not head.plain
        records: list[dict[str, object]] = []
        for number, line in enumerate(head.lines[:SAMPLE_ROWS], 1):
            try:
                records.append({} | json.loads(line.strip() or "{}"))
            except (ValueError, TypeError, RecursionError):
                raise self._explained(ValueError(f"JSON in line {number}")) from None
        self.header = list(dict.fromkeys(key for record in records for key in record))
        self._sample = [[str(record.get(key)) for key in self.header[:1000]] for record in records]

    def with_objects(self, columns: Sequence[int]) -> Iterator[Batch]:
        """The rows in batches, with a last column of each whole object as the file spells it."""
        whole = "if(json::VARCHAR = 'null', '{}', json::VARCHAR)"
        return self._batches(lambda file: self._key_by_key(file, columns, whole), None)

    def _key_by_key(self, file: str, columns: Sequence[int], *more: str) -> str:
        types = (literal(json.dumps({self.header[column]: "VARCHAR"})) for column in columns)
        values = (
            f"struct_extract_at(json_transform(json, {kind}), 1) AS r{i}"
            for i, kind in enumerate(types)
        )
        return f"SELECT {', '.join([*values, *more])} FROM read_ndjson_objects({file})"

    def _query(self, file: str, columns: Sequence[int]) -> str:
        names = [self.header[column] for column in columns]
        if len({*map(str.lower, names)}) < len({*names}):  # DuckDB's names ignore case
            return self._key_by_key(file, columns)
        types = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in dict.fromkeys(names))
        chosen = ", ".join(
            f"#{[*dict.fromkeys(names)].index(name) + 1} AS r{i}" for i, name in enumerate(names)
        )
        return f"""
            SELECT {chosen} FROM read_json({file}, format='newline_delimited', records=true,
                auto_detect=false, columns={{{types}}})"""

    def _first_lines(self, text: Iterator[str]) -> Iterator[int]:
        return (number for number, line in enumerate(text, 1) if line.strip())
