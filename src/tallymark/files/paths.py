"""From paths, globs and folders to the files that they name."""

import glob
import re
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import unquote

from tallymark.errors import InputError, listed, plural
from tallymark.files.byte_source import ByteSource
from tallymark.files.layout import Request

STANDARD_INPUT = "-"
_PART = re.compile(r"_SUCCESS$|part-\d|\d{6}_\d")
_TABLE_LOGS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}
"""The files that mark the root of a table whose log says which of its files still count."""


def expand(patterns: Sequence[str]) -> tuple[list[str], list[str]]:
    """The files that paths, globs and folders name, each of them once, and those passed over.

    Spark and Hadoop keep work in progress under names that start with `_`, which a wildcard
    therefore does not match. `_temporary` is left out even if the shell expanded the wildcard.
    """
    names: dict[Path | str, str] = {}
    skipped: list[str] = []
    for pattern in patterns:
        files = [pattern]
        folder = Path(pattern).is_dir()
        if pattern != STANDARD_INPUT and (folder or not Path(pattern).exists()):
            wildcard = str(Path(glob.escape(pattern), "**", "*")) if folder else pattern
            matched = glob.glob(wildcard, recursive=True)  # noqa: PTH207
            files = sorted(name for name in matched if not Path(name).is_dir())
            hidden = {name for name in files if _is_hidden(name, wildcard)}
            files = [name for name in files if name not in hidden]
            skipped += sorted(name for name in hidden if Path(name).stat().st_size)
        if not files:
            raise InputError(f"{pattern}: there is no such file.")
        for name in files:
            key = name if name == STANDARD_INPUT else Path(name).resolve()
            if key in names:
                raise InputError(f"{name} is named twice, and its rows would count double.")
            names[key] = name
    named = list(names.values())
    _refuse_logged_tables(named)
    finished = [name for name in named if "_temporary" not in Path(name).parts] or named
    filled = [name for name in finished if not _is_empty_part(name)] or finished
    return filled, skipped + sorted(set(named) - set(finished))


def _refuse_logged_tables(names: Sequence[str]) -> None:
    """Refuse the Parquet files of a Delta table or its like, however they were named."""
    folders = {Path(name).absolute().parent for name in names if name.endswith(".parquet")}
    for root in {root for folder in folders for root in (folder, *folder.parents)}:
        for kind, log in _TABLE_LOGS.items():
            if glob.glob(log, root_dir=root):  # noqa: PTH207
                raise InputError(
                    f"{root.name}: this {kind} table keeps the files of deleted rows, which would "
                    "be counted. Export it as plain Parquet."
                )


def _is_empty_part(name: str) -> bool:
    """Whether it is what Spark or Hive writes for no rows. Any other empty file is a failure."""
    path = Path(name)
    return (
        bool(_PART.match(path.name))
        and path.is_file()
        and not ByteSource(name, path, Request()).head()
    )


def _is_hidden(name: str, pattern: str) -> bool:
    """Whether a path has a part that starts with `_`, and that the pattern does not ask for."""
    asked_for = [part for part in Path(pattern).parts if part.startswith("_")]
    return any(
        part.startswith("_")
        and "=" not in part
        and not any(fnmatch(part, wildcard) for wildcard in asked_for)
        for part in Path(name).parts
    )


def skipped_note(skipped: Sequence[str]) -> list[str]:
    """What a report says of the files that `expand` passed over."""
    files = f"{plural(len(skipped), 'file')} under names that start with _"
    return [f"Passed over {files}: {listed(skipped, 3)}."] if skipped else []


def folder_values(path: str) -> dict[str, str | None]:
    """The value of each column that a folder of the path is named for, as in `day=1`."""
    folders = (folder for folder in Path(path).parent.parts if "=" in folder[1:])
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders)
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}
