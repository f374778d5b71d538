"""A job's files, or the partitions of a Dask frame, as tasks for Dask's workers.

A task changes nothing but its own result, so that Dask may run it again after a worker has died.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from itertools import islice
from math import ceil
from typing import Any, TypeVar, cast

from tallymark._engine.sums import Total
from tallymark.errors import InputError, Option, TallymarkError, needs_extra
from tallymark.evidence.batch import Selection
from tallymark.files.table import FileTable, Remarks
from tallymark.inputs.containers import SHUFFLE
from tallymark.sources.options import Progress
from tallymark.sources.source import FileSource, Source, TableSource
from tallymark.sources.sources import Sources

with needs_extra("dask"):
    import dask

T = TypeVar("T")

_ROWS_PER_TASK = 1 << 22
_TASKS_PER_THREAD = 4
_BRANCHES = 8
_TIMEOUT_SECONDS = 10


def tree_reduce(merge: Callable[..., object], parts: Sequence[Any]) -> Any:
    """Merge delayed parts a few at a time, so that no worker needs them all."""
    while len(parts) > 1:
        parts = [
            dask.delayed(merge)(list(parts[i : i + _BRANCHES]))
            for i in range(0, len(parts), _BRANCHES)
        ]
    return parts[0]


def lowered(query: Any) -> Any:
    """The plan of a query on frames, simplified unless that would repeat a shuffle.

    Simplifying reads only the columns in use, but may shuffle some of them apart from the others.
    Each run of a shuffle leaves the rows in an order of its own, so they would no longer pair up.
    """
    simplified = query.simplify().lower_completely()
    original = query.lower_completely()
    return simplified if _shuffles(simplified) <= _shuffles(original) else original


def _shuffles(plan: Any) -> int:
    """How many distinct shuffles a lowered plan has."""
    return len({step._name for step in plan.walk() if SHUFFLE.match(step._name)})


def with_fixed_plan(frame: Any) -> Any:
    """The same frame, with a plan that keeps its rows together and that Dask leaves alone."""
    import dask.dataframe as dd

    if not _shuffles(frame.expr.lower_completely()):
        return frame
    parts = dd.DataFrame(lowered(frame.expr).fuse()).to_delayed(optimize_graph=False)
    divisions = frame.divisions if frame.known_divisions else None
    # Dask would turn every column of objects to text, and refuse the types that a merge widens.
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(parts, frame._meta, divisions, verify_meta=False)


def total(
    sources: Sources,
    selection: Selection,
    task: Callable[[Source], Total[Any]],
    scheduler: str | None,
    progress: Progress | None,
) -> Total[Any]:
    """The sum of a task's totals: on the scheduler, or else on Dask's current one."""
    if not scheduler:
        return cast(
            Total[Any], tree_reduce(_sum_totals, _tasks(sources, selection, task, 1)).compute()
        )
    with _client(scheduler) as (client, threads):
        from distributed import as_completed

        pairs = _tasks(sources, selection, partial(_with_summary, task), threads)
        tree = tree_reduce(_sum_totals, [pair[0] for pair in pairs])
        future, *summaries = client.compute([tree, *(pair[1] for pair in pairs)])
        names = {os.path.abspath(file.name): file.name for file in sources.files}  # noqa: PTH100
        for summary in as_completed(summaries, loop=client.loop):
            rows, remarks = summary.result()
            for path, file_remarks in remarks.items():
                sources.worker_remarks[names.get(path, path)] = file_remarks
            if progress:
                progress(rows, sources.rows)
        return cast(Total[Any], future.result())


def in_order(
    sources: Sources, selection: Selection, task: Callable[[Source], T], scheduler: str | None
) -> Generator[T, None, None]:
    """The task's result for each part, in the order of the rows. Only a few exist at a time."""
    if not scheduler:
        yield from dask.compute(*_tasks(sources, selection, task, 1))
        return
    with _client(scheduler) as (client, threads):
        started = map(client.compute, _tasks(sources, selection, task, threads))
        pending = deque(islice(started, 2 * threads))
        while pending:
            yield pending.popleft().result()
            pending.extend(islice(started, 1))


@contextmanager
def _client(address: str) -> Iterator[tuple[Any, int]]:
    """A client of our own, and how many threads its workers have."""
    with needs_extra("dask"):
        import distributed
    try:
        client = distributed.Client(address, timeout=_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        try:
            yield client, max(1, sum(client.nthreads().values()))
        except TallymarkError:
            raise
        except (distributed.KilledWorker, distributed.CancelledError, ModuleNotFoundError) as error:
            raise InputError(
                f"The cluster could not finish: {error}. Does every worker have tallymark[cli]?"
            ) from None


def _tasks(
    sources: Sources, selection: Selection, task: Callable[[Source], Any], threads: int
) -> list[Any]:
    """A delayed task for each partition, or for each file or run of its row groups."""
    shared = dask.delayed(task, traverse=False)
    if sources.frame is not None:
        parts = with_fixed_plan(sources.frame[selection.names]).to_delayed()
        return [
            dask.delayed(_run_on_table)(shared, part, number) for number, part in enumerate(parts)
        ]
    sources.need_files("scheduler")
    if sources.truth_paths:
        raise InputError(Option("truth_file"), " needs one machine, not ", Option("scheduler"), ".")
    rows_per_task = min(_ROWS_PER_TASK, (sources.rows or 0) // (_TASKS_PER_THREAD * threads) + 1)
    tasks = []
    for file in cast(Iterable[FileSource], sources):
        if file.opener is None:
            problem = f"Workers cannot read {file.table.name}. "
            raise InputError(problem, Option("scheduler"), " needs files that they share.")
        for part in file.parts(ceil((file.table.rows or 1) / rows_per_task)):
            tasks.append(dask.delayed(partial(_run_on_file, file.opener, part.pieces))(shared))
    return tasks


def _run_on_table(task: Callable[[Source], T], table: Any, number: int) -> T:
    return task(TableSource(table, number))


def _run_on_file(
    opener: Callable[[ExitStack], FileTable],
    pieces: range | None,
    task: Callable[[Source], T],
) -> T:
    with ExitStack() as stack:
        return task(FileSource(opener(stack), None, pieces))


def _sum_totals(totals: list[Total[Any]]) -> Total[Any]:
    return reduce(Total.joined, totals).settled()


def _with_summary(
    task: Callable[[Source], Total[Any]], source: Source
) -> tuple[Total[Any], tuple[int, dict[str, Remarks]]]:
    """A task's total, and what the client hears at once: its rows, and the remarks on its file."""
    total = task(source)
    files = [source.table] if isinstance(source, FileSource) else []
    remarks = {file.name: file.remarks() for file in files}
    return total, (sum(part.rows for part in total.parts), remarks)
