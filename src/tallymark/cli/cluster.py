"""`tallymark score --scheduler`: files and Parquet row groups, spread over a Dask cluster."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from tallymark.cli.terminal import progress
from tallymark.dask import in_a_tree
from tallymark.errors import InputError, needs_extra
from tallymark.files.opening import open_table
from tallymark.files.scanning import Scan, Scanned, cut
from tallymark.files.table import FileTable
from tallymark.files.tuples import Tuples

with needs_extra("dask"):
    import dask
    import distributed

_ROWS_PER_TASK = 1 << 22
_TIMEOUT_SECONDS = 10


def count_on_cluster(
    address: str, scan: Scan, tables: Sequence[FileTable], names: Sequence[str]
) -> Scanned:
    """`Scan.count_all`, by workers that see the same files under the same paths."""
    tasks = []
    for table, name in zip(tables, names, strict=True):
        if not Path(name).is_file():
            raise InputError(
                f"Workers cannot read {table.name}. --scheduler needs files that they share."
            )
        for piece in cut(table.pieces(), -(-(table.rows or 1) // _ROWS_PER_TASK)):
            tasks.append(dask.delayed(_Task(scan, str(Path(name).absolute()), piece))())
    try:
        client = distributed.Client(address, timeout=_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
    with client, progress(None, "rows counted on the cluster") as advance:
        try:
            tuples: Tuples = client.compute(in_a_tree(_added, tasks)).result()
        except (distributed.KilledWorker, distributed.CancelledError, ModuleNotFoundError) as error:
            raise InputError(
                f"The cluster could not finish: {error}. Does every worker have tallymark[cli]?"
            ) from None
        advance(tuples.rows)
    return scan.as_scanned(tuples)


class _Task:
    def __init__(self, scan: Scan, path: str, piece: range) -> None:
        self._scan, self._path, self._piece = scan, path, piece

    def __call__(self) -> Tuples:
        with ExitStack() as stack:
            table = open_table(self._path, self._scan.columns, stack)
            return self._scan.count_piece(table, lambda _: None, self._piece)


def _added(parts: list[Tuples]) -> Tuples:
    # Dask may hand the same parts out again after a failure, so none of them is changed.
    return parts[0].emptied().absorb(parts)
