"""A job's files, or the partitions of a Dask frame, as tasks for Dask's workers.

A task changes nothing but its own result, so that Dask may run it again after a worker has died.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from operator import attrgetter, le
from typing import Any, cast

from tallymark.errors import InputError, TallymarkError, needs_extra
from tallymark.files.chunks import Selection
from tallymark.inputs.containers import SHUFFLE
from tallymark.pipeline.in_memory import InMemory
from tallymark.pipeline.reading import C, Reading, cut
from tallymark.pipeline.sources import Sources

with needs_extra("dask"):
    import dask

_ROWS_PER_TASK = 1 << 22
_TASKS_PER_THREAD = 4
_BRANCHES = 8
_TIMEOUT_SECONDS = 10


def in_a_tree(merge: Callable[..., object], parts: Sequence[Any], *shared: Any) -> Any:
    """Merge delayed parts a few at a time, so that no worker needs them all."""
    while len(parts) > 1:
        parts = [
            dask.delayed(merge)(*shared, list(parts[i : i + _BRANCHES]))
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
    return dd.from_delayed(parts, frame._meta, frame.divisions if frame.known_divisions else None)


def gather(reading: Reading, new: Callable[[], C]) -> C:
    """All the rows in a collector: on the reading's scheduler, or else on Dask's current one."""
    shared = dask.delayed(new, traverse=False)
    if not reading.scheduler:
        return cast(C, in_a_tree(_added, _tasks(reading, shared, 1), shared).compute())
    with _client(reading.scheduler) as (client, threads):
        from distributed import as_completed

        tasks = _tasks(reading, shared, threads)
        sizes = map(dask.delayed(attrgetter("rows")), tasks if reading.progress else ())
        total, *done = client.compute([in_a_tree(_added, tasks, shared), *sizes])
        for size in as_completed(done, loop=client.loop):
            cast(Any, reading.progress)(size.result(), reading.sources.rows)
        return cast(C, total.result())


def in_order(reading: Reading, new: Callable[[], C]) -> Generator[C, None, None]:
    """A collector for each task, in the order of the rows. Only a few exist at a time."""
    with _client(cast(str, reading.scheduler)) as (client, threads):
        tasks = _tasks(reading, dask.delayed(new, traverse=False), threads)
        started = map(client.compute, tasks)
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


def _tasks(reading: Reading, new: Any, threads: int) -> list[Any]:
    """A delayed collector for each partition, or for each file or run of its row groups."""
    sources, selection = reading.sources, reading.selection
    if reading.frame is not None:
        parts = planned_once(reading.frame[list(dict.fromkeys(selection.names))]).to_delayed()
        collect = dask.delayed(partial(_collect_table, selection))
        return [collect(number, part, new) for number, part in enumerate(parts)]
    size = min(_ROWS_PER_TASK, (sources.rows or 0) // (_TASKS_PER_THREAD * threads) + 1)
    return [
        dask.delayed(partial(_collect_piece, opener, piece, selection))(new)
        for table, opener in zip(sources.files, sources.openers(), strict=True)
        for piece in cut(table.pieces(), -(-(table.rows or 1) // size))
    ]


def _collect_table(selection: Selection, number: int, table: Any, new: Callable[[], C]) -> C:
    source = InMemory(table, number)
    return Reading(Sources(source, ()), selection).collect(source, new())


def _collect_piece(
    opener: Callable[[ExitStack], Sources], piece: range, selection: Selection, new: Callable[[], C]
) -> C:
    with ExitStack() as stack:
        sources = opener(stack)
        return Reading(sources, selection).collect(sources.first, new(), piece)


def _added(new: Callable[[], C], parts: list[C]) -> C:
    total = new()
    for part in parts:
        total.absorb(part)
    return total
