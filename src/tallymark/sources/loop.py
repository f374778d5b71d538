"""The one loop over a job's batches. Threads and Dask's workers differ only in who runs it."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial, reduce
from itertools import islice, zip_longest
from typing import Any, TypeVar

import attrs

from tallymark._engine import expecting, fan_out
from tallymark._engine.arrays import Array, Mask
from tallymark._engine.sums import Total
from tallymark.errors import InputError, Option, RowError, listed, plural
from tallymark.evidence.batch import RawBatch, Selection
from tallymark.evidence.columns import CodedColumn
from tallymark.evidence.evidence import Evidence, ResolvedEvidence
from tallymark.evidence.strata import columns_to_count
from tallymark.files.table import blaming
from tallymark.inputs.tables import joined_feature
from tallymark.sources.options import Progress
from tallymark.sources.source import Source, TableSource
from tallymark.sources.sources import Sources

T = TypeVar("T")
_MOST_WRITTEN_OUT = 20_000_000


@attrs.frozen
class Loop:
    """What to read from where, and who reads it."""

    sources: Sources
    selection: Selection
    scheduler: str | None = None
    progress: Progress | None = None

    @property
    def elsewhere(self) -> bool:
        """Whether Dask does the work."""
        return bool(self.scheduler) or self.sources.frame is not None

    def each(self, work: Callable[[RawBatch], T]) -> Generator[T, None, None]:
        """The result of `work` for each batch, in the order of the rows."""
        if self.elsewhere:
            from tallymark.sources import dask_tasks

            task = partial(_all_of, self.selection, work)
            parts = dask_tasks.in_order(self.sources, self.selection, task, self.scheduler)
            with closing(parts):
                for results in parts:
                    yield from results
            return
        widths: dict[str, Array] = {}
        for source in self.sources:
            yield from _each(self.selection, work, source, self._reporter(), widths)

    def total(self, work: Callable[[RawBatch], T], threads: int = 1) -> T | None:
        """The sum of the results of `work` for each batch, or None if there is no batch.

        With several `threads`, each has a total of its own, which pays only if those are small.
        """
        task = partial(_total_of, self.selection, work)
        if self.elsewhere:
            from tallymark.sources import dask_tasks

            total = dask_tasks.total(
                self.sources, self.selection, task, self.scheduler, self.progress
            )
        else:
            total = Total()
            local_task = partial(task, report=self._reporter(), widths={})
            with expecting(self.sources.rows or 0):
                for source in self.sources:
                    # The first part adds to the total so far, so that files leave no sums waiting.
                    parts = list(zip_longest(source.parts(threads), [total]))
                    total = reduce(Total.joined, fan_out(lambda pair: local_task(*pair), parts))
        return next(iter(total.settled().parts), None)

    @contextmanager
    def whole(self, *, written_out: bool = False) -> Iterator[RawBatch]:
        """All the rows as one batch. An error about rows inside the block names the first's place.

        With `written_out`, a row that stands for several under `counts` is repeated that often.
        """
        sources = self.sources
        if sources.frame is not None:
            from tallymark.sources.dask_tasks import with_fixed_plan

            table = with_fixed_plan(sources.frame[self.selection.names]).compute()
            sources = Sources(TableSource(table))

        def read(loop: Loop) -> list[tuple[Source, RawBatch]]:
            keep = (lambda batch: batch) if sources.repeatable else RawBatch.copied
            return [
                (source, batch)
                for source in sources
                for batch in _each(loop.selection, keep, source)
                if batch.read
            ]

        batches = Loop(sources, self.selection).with_feature_types(read)
        if not batches:
            raise sources.no_rows()
        sizes = [(source, batch.read) for source, batch in batches]
        batch = RawBatch.joined([batch for _, batch in batches])
        del batches
        if written_out:
            batch, *more = islice(batch.written_out(_MOST_WRITTEN_OUT), 2)
            if more:
                problem = f"Fitting holds each row, and takes up to {_MOST_WRITTEN_OUT:,} under "
                raise InputError(problem, Option("counts"), ". Pass ", Option("weights"), ".")
        try:
            yield batch
        except RowError as error:
            # Find the source that has the bad row, and number the row from that source's start.
            first = int(batch.positions()[error.first])
            done = source_start = 0
            previous = None
            for source, rows in sizes:
                if source is not previous:
                    source_start = done
                    previous = source
                done += rows
                if first < done:
                    raise source.error(error.at(first - source_start)) from None
            raise

    def with_feature_types(self, job: Callable[["Loop"], T]) -> T:
        """Run a job with a type for each feature of files that has none: numbers, or else text.

        The first rows give a guess. If later rows hold text after all, the job starts again.
        """
        if not self.sources.paths:
            return job(self)
        from tallymark.sources.file_features import TurnedToTextError, guess_types

        features = guess_types(self.selection.features, self.sources.files)
        while True:
            try:
                with expecting(self.sources.rows or 0):
                    selection = self.selection._replace(features=features)
                    return job(attrs.evolve(self, selection=selection))
            except TurnedToTextError as turned:
                features = [
                    feature._replace(type="text")
                    if feature.guessed and feature.name in turned.args
                    else feature
                    for feature in features
                ]

    def resolved(self, evidence: Evidence) -> ResolvedEvidence:
        """`Evidence.resolve`. If that refuses some rows, the sources are read again to find one."""
        try:
            with self.sources.blamed():
                return evidence.resolve()
        except RowError as error:
            bad = evidence.counts.take(error.rows)
            problem, remedy = error.problem, error.remedy

        def find(batch: RawBatch) -> Mask:
            return batch.as_read(bad.matches(columns_to_count(batch, evidence.job), batch.clusters))

        if self.sources.repeatable:
            for source in self.sources:
                done = 0
                for is_bad in _each(self.selection._replace(features=()), find, source):
                    if is_bad.any():
                        first = done + int(is_bad.argmax())
                        raise source.error(RowError(problem, bad.rows_in(), first, remedy))
                    done += len(is_bad)
        raise InputError(f"{problem} in {plural(bad.rows_in(), 'row')}. ", remedy)

    def unmatched(self, evidence: Evidence) -> Iterator[str]:
        """If `where` has kept no row, notes on what its columns hold, since it may be misspelt."""
        if evidence.counts.size or not (evidence.rows and self.sources.repeatable):
            return
        where = Selection({("mark", name): name for name in self.selection.where})
        for batch in islice(self.sources.first.batches(where), 1):
            for column in map(CodedColumn.of, batch.labels.values()):
                yield f"{column.name} holds {listed(column.values)}, and no row was kept."

    def _reporter(self) -> Callable[[int], None] | None:
        progress, rows = self.progress, self.sources.rows
        return None if progress is None else lambda done: progress(done, rows)


def _each(
    selection: Selection,
    work: Callable[[RawBatch], T],
    source: Source,
    report: Callable[[int], None] | None = None,
    widths: dict[str, Array] | None = None,
) -> Iterator[T]:
    """The result of `work` for each batch of one source. An error names the place of its row."""
    done = 0
    if widths is None:
        widths = {}
    with blaming(source.error):
        batches = source.batches(selection)
        for batch in batches:
            try:
                result = work(_with_one_width(batch, widths))
            except RowError as error:
                before = source.first_row()
                more = error.more or before is not None or _has_more(batches)
                first = (before or 0) + done + int(batch.positions()[error.first])
                raise error.at(first, more=more) from None
            done += batch.read
            if report:
                report(batch.read)
            yield result


def _all_of(selection: Selection, work: Callable[[RawBatch], T], source: Source) -> list[T]:
    return list(_each(selection, work, source))


def _total_of(
    selection: Selection,
    work: Callable[[RawBatch], Any],
    source: Source,
    so_far: Total[Any] | None = None,
    **keywords: Any,
) -> Total[Any]:
    """Add up the results of `work` for one source. The `keywords` go to `_each`."""
    total = reduce(Total.plus, _each(selection, work, source, **keywords), so_far or Total())
    return total if so_far else total.settled()


def _with_one_width(batch: RawBatch, seen: dict[str, Array]) -> RawBatch:
    """Give each vector feature one width in all batches, since missing vectors show no width.

    `seen` holds an empty array of the shape that each feature has had so far.
    """
    features = dict(batch.features)
    for key, array in batch.features.items():
        if array.ndim > 1:
            if seen.setdefault(key, array[:0]).shape != array[:0].shape:
                features[key] = joined_feature([seen[key], array], key)
            seen[key] = features[key][:0].copy()
    return batch._replace(features=features)


def _has_more(batches: Iterator[RawBatch]) -> bool:
    try:
        return next(batches, None) is not None
    except InputError:
        return True
