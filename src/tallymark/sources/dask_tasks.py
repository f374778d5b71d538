"""A job's files, or the partitions of a Dask frame, as tasks for Dask's workers.

A task changes nothing but its own result, so that Dask may run it again after a worker has died.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from itertools import islice
from operator import le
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


def in_a_tree(merge: Callable[..., object], parts: Sequence[Any]) -> Any:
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
    simple, whole = query.simplify().lower_completely(), query.lower_completely()
    shuffles = (
        {x._name for x in plan.walk() if SHUFFLE.match(x._name)} for plan in (simple, whole)
    )
    return simple if le(*map(len, shuffles)) else whole


def planned_once(frame: Any) -> Any:
    """The same frame, with a plan that keeps its rows together and that Dask leaves alone."""
    import dask.dataframe as dd

    if not any(SHUFFLE.match(step._name) for step in frame.expr.lower_completely().walk()):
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
        return cast(Total[Any], in_a_tree(_added, _tasks(sources, selection, task, 1)).compute())
    with _client(scheduler) as (client, threads):
        from distributed import as_completed

        pairs = _tasks(sources, selection, partial(_with_summary, task), threads)
        whole = in_a_tree(_added, [pair[0] for pair in pairs])
        whole, *summaries = client.compute([whole, *(pair[1] for pair in pairs)])
        names = {os.path.abspath(file.name): file.name for file in sources.files}  # noqa: PTH100
        for summary in as_completed(summaries, loop=client.loop):
            rows, remarks = summary.result()
            sources.elsewhere.update({names.get(x, x): found for x, found in remarks.items()})
            if progress:
                progress(rows, sources.rows)
        return cast(Total[Any], whole.result())


def in_order(
    sources: Sources, selection: Selection, task: Callable[[Source], T], scheduler: str | None
) -> Generator[T, None, None]:
    """What a task makes of each part, in the order of the rows. Only a few exist at a time."""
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
        parts = planned_once(sources.frame[selection.names]).to_delayed()
        return [dask.delayed(_of_table)(shared, part, number) for number, part in enumerate(parts)]
    sources.need_files("scheduler")
    if sources.truth_paths:
        raise InputError(Option("truth_file"), " needs one machine, not ", Option("scheduler"), ".")
    size = min(_ROWS_PER_TASK, (sources.rows or 0) // (_TASKS_PER_THREAD * threads) + 1)
    tasks = []
    for file in cast(Iterable[FileSource], sources):
        if file.opener is None:
            problem = f"Workers cannot read {file.table.name}. "
            raise InputError(problem, Option("scheduler"), " needs files that they share.")
        for part in file.parts(-(-(file.table.rows or 1) // size)):
            tasks.append(dask.delayed(partial(_of_file, file.opener, part.pieces))(shared))
    return tasks


def _of_table(task: Callable[[Source], T], table: Any, number: int) -> T:
    return task(TableSource(table, number))


def _of_file(
    opener: Callable[[ExitStack], FileTable],
    pieces: range | None,
    task: Callable[[Source], T],
) -> T:
    with ExitStack() as stack:
        return task(FileSource(opener(stack), None, pieces))


def _added(totals: list[Total[Any]]) -> Total[Any]:
    return reduce(Total.joined, totals).settled()


def _with_summary(
    task: Callable[[Source], Total[Any]], source: Source
) -> tuple[Total[Any], tuple[int, dict[str, Remarks]]]:
    """A task's total, and what the client hears at once: its rows, and the remarks on its file."""
    total = task(source)
    files = [source.table] if isinstance(source, FileSource) else []
    return total, (sum(part.rows for part in total.parts), {x.name: x.remarks() for x in files})
