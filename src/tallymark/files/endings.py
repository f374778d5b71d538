"""The format that a file of rows is written in, by its name."""

from typing import Literal, TypeAlias

Format: TypeAlias = Literal["csv", "tsv", "jsonl", "parquet"]

WRITTEN = ".csv, .tsv, .jsonl or .parquet"
_FORMATS: dict[str, Format] = {
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}
_FOREIGN = {".json", ".xlsx", ".xls", ".ods", ".arrow", ".feather", ".zip", ".bz2", ".xz", ".zst"}


def format_of(name: str) -> Format:
    """CSV, unless the ending says otherwise."""
    return _FORMATS.get(_ending(name), "csv")


def names_gzip(name: str) -> bool:
    """Whether the file is to be gzipped."""
    return name.lower().endswith(".gz")


def is_misnamed(name: str) -> bool:
    """Whether the name promises a format that is not written."""
    return _ending(name) in _FOREIGN or (format_of(name) == "parquet" and names_gzip(name))


def _ending(name: str) -> str:
    _, dot, ending = name.lower().removesuffix(".gz").rpartition(".")
    return dot + ending
