"""Threads that live for one call, so that concurrent callers and forked children are safe."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

from tallymark._engine.jit import expecting, load
from tallymark.errors import InputError, quoted

T = TypeVar("T")
R = TypeVar("R")
_MOST_READERS = 6  # each holds a batch
_fanned_out = ContextVar("fanned_out", default=False)


def thread_count() -> int:
    """The least of the CPU affinity, the CPU quota and `TALLYMARK_THREADS`. 1 inside a fan-out."""
    if _fanned_out.get():
        return 1
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cap = os.environ.get("TALLYMARK_THREADS", "").strip() or str(cpus)
    if not cap.isdecimal() or int(cap) < 1:
        raise InputError(f"TALLYMARK_THREADS must be a whole number from 1 up, not {quoted(cap)}.")
    return min(cpus, int(cap), cpu_quota() or cpus)


def fan_out(work: Callable[[T], R], items: Sequence[T], *, pays: bool = True) -> list[R]:
    """Do the work for each item, on several threads where that `pays`."""
    threads = min(thread_count(), len(items)) if pays and len(items) > 1 else 1
    if threads == 1:
        return [work(item) for item in items]

    executor = load("concurrent.futures.thread").ThreadPoolExecutor  # small jobs never import it

    def work_serially(item: T) -> R:
        token = _fanned_out.set(True)
        try:
            return work(item)
        finally:
            _fanned_out.reset(token)

    if threads < len(items):
        with executor(threads) as pool:
            return list(pool.map(work_serially, items))
    with executor(threads - 1) as pool:
        others = pool.map(work_serially, items[1:])
        return [work_serially(items[0]), *others]


def read_ahead(parts: Iterable[Iterator[T]]) -> Iterator[T]:
    """The items of one part after another. Threads fetch the next item of the next few parts.

    The caller's thread fetches too while it waits, so there are no more threads than CPUs.
    """
    threads = min(thread_count(), _MOST_READERS)
    if threads == 1:
        yield from chain.from_iterable(parts)
        return
    with load("concurrent.futures.thread").ThreadPoolExecutor(threads - 1) as pool:
        started = ((part, pool.submit(next, part, None)) for part in parts)
        pending = deque(islice(started, threads + 2))
        while pending:
            # Until the next item is ready, take over the fetches that no thread has started.
            for position, (part, future) in enumerate(list(pending)):
                if not pending[0][1].done() and future.cancel():
                    pending[position] = part, _fetch_into(part, type(future)())
            part, future = pending.popleft()
            item = future.result()
            if item is None:
                pending.extend(islice(started, 1))
            else:
                pending.appendleft((part, pool.submit(next, part, None)))
                yield item


def _fetch_into(part: Iterator[object], future: Any) -> Any:
    """Fetch a part's next item into a future. An error is stored there, to be raised in order."""
    try:
        future.set_result(next(part, None))
    except Exception as error:
        future.set_exception(error)
    return future


def over_rows(work: Callable[[slice], R], rows: int, least: int = 1 << 19) -> list[R]:
    """Do the work for equal slices of the rows, each on a thread and at least `least` long."""
    if rows < 2 * least:
        return [work(slice(0, rows))]
    parts = min(thread_count(), rows // least)
    slices = [slice(rows * i // parts, rows * (i + 1) // parts) for i in range(parts)]
    with expecting(rows):
        return fan_out(work, slices)


@cache
def cpu_quota(process: Path = Path("/proc/self")) -> int | None:
    """The tightest quota of a process's control groups, in CPUs rounded up. None without one.

    Linux enforces a container's quota by pausing the process, not by hiding CPUs.
    """
    quotas = []
    with suppress(OSError, ValueError):  # not Linux, or not a layout that we know
        for folder in _control_groups(process):
            with suppress(OSError, ValueError):  # no limit: no file, or the word "max"
                allowed, period = map(int, _quota_and_period(folder))
                if allowed > 0 and period > 0:
                    quotas.append(-(-allowed // period))
    return min(quotas, default=None)


def _quota_and_period(folder: Path) -> list[str]:
    """The CPU time that a group may use in each period, and the period."""
    version_2 = folder / "cpu.max"
    if version_2.exists():
        return version_2.read_text().split()
    return [(folder / f"cpu.cfs_{name}_us").read_text() for name in ("quota", "period")]


def _control_groups(process: Path) -> Iterator[Path]:
    """The folders of the process's CPU groups and of the groups above, whose limits bind too."""
    groups = {}
    for line in (process / "cgroup").read_text(errors="replace").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in (process / "mountinfo").read_text(errors="replace").splitlines():
        mount, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split(" ")
        if kind in groups and (kind == "cgroup2" or "cpu" in options.split(",")):
            root, mount_point = mount.split(" ")[3:5]
            # A container may be shown only its own part of the tree.
            below = groups[kind].relative_to(root) if groups[kind].is_relative_to(root) else Path()
            yield from (mount_point / group for group in (below, *below.parents))
