"""Running a query in DuckDB."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from tallymark.files.table import BATCH_ROWS, Batch, Progress

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,
    "temp_directory": "",
}


def literal(text: str) -> str:
    """Text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def run_query(sql: str, rows: int, progress: Progress | None) -> Iterator[Batch]:
    """The result in batches. Progress is reported as a share of so many rows."""
    with connect() as connection, _watching(connection, rows, progress):
        try:
            for batch in connection.sql(sql).to_arrow_reader(BATCH_ROWS):
                yield batch.columns
        except OSError as error:  # how Arrow passes on DuckDB's errors in mid-stream
            raise duckdb.Error(str(error)) from None


def connect() -> duckdb.DuckDBPyConnection:
    """A connection to one database, which lives for as long as any connection to it is open.

    Starting it takes longer than reading a small file. It must not outlive a command, since a
    process that is forked while it is open crashes on exit.
    """
    return duckdb.connect(":memory:tallymark", config=dict(_SETTINGS))


@contextmanager
def _watching(
    connection: duckdb.DuckDBPyConnection, rows: int, progress: Progress | None
) -> Iterator[None]:
    """Pass on DuckDB's progress, in place of its own bar."""
    connection.execute("SET enable_progress_bar_print = false; SET enable_progress_bar = true")
    finished = threading.Event()

    def watch() -> None:
        told = 0
        while progress and not finished.wait(0.1):
            done = max(told, int(rows * connection.query_progress() / 100))
            progress(done - told)
            told = done

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
