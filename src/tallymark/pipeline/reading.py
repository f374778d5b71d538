"""One pass over the sources of a job: on threads, or on the workers of a Dask cluster."""

import copy
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar, cast

import attrs
import numpy as np

from tallymark._engine import fan_out, thread_count
from tallymark._engine.arrays import Array
from tallymark._engine.threads import read_ahead
from tallymark.counts.accumulator import Accumulator
from tallymark.counts.clusters import Clusters
from tallymark.errors import InputError, RowError, quoted
from tallymark.files.chunks import Chunk, Selection
from tallymark.files.table import FileTable
from tallymark.inputs.tables import joined_feature
from tallymark.inputs.values import Label
from tallymark.pipeline.labels import Gathered, refuse_ids
from tallymark.pipeline.sources import Progress, Source, Sources

_FEWEST_ROWS_AHEAD = 1 << 17


class Collector(Protocol):
    """What takes in chunks, and adds to others of its kind."""

    @property
    def rows(self) -> int: ...
    def add(self, chunk: Chunk) -> None: ...
    def absorb(self, other: Self) -> None: ...


C = TypeVar("C", bound=Collector)


Watch: TypeAlias = Callable[[Chunk, Sequence[Collection[Label | None]]], object]
"""Called with a chunk that brought new labels, and with all the labels of each column so far."""


class _Counts:
    """The distinct rows of the label columns."""

    def __init__(self, names: Sequence[str], watch: Watch) -> None:
        self.total, self._watch = Accumulator(list(map(quoted, names))), watch

    @property
    def rows(self) -> int:
        return self.total.rows

    @property
    def _labels(self) -> list[Collection[Label | None]]:
        return list(map(self.total.labels, range(len(self.total.names))))

    def add(self, chunk: Chunk) -> None:
        before = sum(map(len, self._labels))
        self.total.add(chunk.labels, chunk.weights, chunk.clusters)
        if sum(map(len, self._labels)) > before:
            self._watch(chunk, self._labels)

    def absorb(self, other: "_Counts") -> None:
        self.total.absorb(other.total)


class Kept(NamedTuple):
    """Rows in memory, how many each source gave, and whether those are all that there are."""

    chunk: Chunk | None
    sizes: list[tuple[Source, int]]
    whole: bool


@attrs.frozen
class Reading:
    """What to read from where. `check` raises the errors that the rows of a chunk deserve."""

    sources: Sources
    selection: Selection
    max_classes: int | None = None
    check: Callable[[Chunk], object] = lambda _: None
    scheduler: str | None = None
    progress: Progress | None = None
    frame: Any = None
    """A Dask frame whose partitions are the rows. `sources` then has only its columns."""
    _vectors: dict[int, Array] = attrs.field(factory=dict, init=False)

    @property
    def at_hand(self) -> bool:
        """Whether all the rows are in memory already."""
        return self._repeatable and not self.sources.paths and self.frame is None

    def count(self) -> tuple[Chunk, Array]:
        """Each distinct row of the label columns once, and how often it occurs."""
        reading = attrs.evolve(self, selection=self.selection._replace(numbers=()))
        new = partial(_Counts, self.selection.labels, self._watch)
        total = reading.gather(new, threads=thread_count()).total
        columns, repeats, weights = total.result()
        return Chunk(columns, [], weights, [], (), total.clusters(), total.squares()), repeats

    def gather(self, new: Callable[[], C], begun: Chunk | None = None, threads: int = 1) -> C:
        """All the rows in a collector. `begun` are those that `keep` took from an iterator.

        Each of the `threads` has a collector of its own, which pays only if those are small.
        """
        total, sources = new(), self.sources if begun is None else self.sources.rest
        if begun is not None:
            total.add(begun)
        if self.scheduler or self.frame is not None:
            from tallymark.pipeline.cluster import gather

            total, sources = gather(self, new), ()
        for source in sources:
            apart = threads > 1 and isinstance(source, FileTable)
            pieces = cut(cast(FileTable, source).pieces(), threads) if apart else []
            if len(pieces) < 2:
                self.collect(source, total)
                continue
            for part in fan_out(lambda piece: self.collect(source, new(), piece), pieces):  # noqa: B023
                total.absorb(part)
        self.refuse_none(total.rows)
        return total

    def collect(self, source: Source, total: C, piece: range | None = None) -> C:
        """Add the rows of a source, or of some pieces of a file."""
        done, chunks = 0, self._chunks(source, piece)
        for chunk in chunks:
            with source.blamed():
                try:
                    total.add(chunk)
                except RowError as error:
                    done += cast(FileTable, source).first_row(piece.start) if piece else 0
                    more = error.more or piece is not None or _has_more(chunks)
                    raise error.at(done + error.first, more=more) from None
            done += chunk.rows
        return total

    def _chunks(self, source: Source, piece: range | None = None) -> Iterator[Chunk]:
        chunks = partial(self.sources.chunks, source, self.selection)
        with source.blamed():
            if piece is None and isinstance(source, FileTable) and _is_long(source):
                every = read_ahead(map(chunks, cut(source.pieces(), source.pieces())))
            else:
                every = chunks(piece)
            for chunk in every:
                yield self._alike(chunk)
                if self.progress:
                    self.progress(chunk.rows, self.sources.rows)

    def _alike(self, chunk: Chunk) -> Chunk:
        """Vectors have one width throughout, though a chunk of only missing ones shows none."""
        for i, array in enumerate(chunk.features):
            if array.ndim > 1:
                seen = self._vectors.get(i, array)[:0]
                if seen.shape[1:] != array.shape[1:]:
                    chunk.features[i] = joined_feature(
                        [seen, array], self.selection.features[i].name
                    )
                self._vectors[i] = chunk.features[i][:0].copy()
        return chunk

    def keep(self, most: int | None = None) -> Kept:
        """Every row, as curves and models need them, unless they hold over `most` numbers.

        Files then give none, and an iterator what it has given so far. Tables that are in memory
        already are always kept.
        """
        room = math.inf if most is None or self.at_hand else most / len(self.selection.numbers)
        if (self.sources.rows or 0) > 1.2 * room:
            return Kept(None, [], whole=False)
        labels = [Gathered() for _ in self.selection.labels]
        chunks: list[Chunk] = []
        sizes = []
        for source in self.sources:
            kept, rows = [], 0
            for chunk in self._chunks(source):
                with source.blamed():
                    before = sum(len(gathered.labels) for gathered in labels)
                    for gathered, column in zip(labels, chunk.labels, strict=True):
                        gathered.add(column)
                    if sum(len(gathered.labels) for gathered in labels) > before:
                        self._watch(chunk, [gathered.labels for gathered in labels])
                kept.append(chunk._replace(labels=[]) if self._repeatable else _copied(chunk))
                rows, room = rows + chunk.rows, room - chunk.rows
                if room < 0 and self.sources.paths:
                    return Kept(None, [], whole=False)
            sizes.append((source, rows))
            chunks += kept if rows else []
            if room < 0:
                break
        self.refuse_none(sum(rows for _, rows in sizes))
        return Kept(self._joined(labels, chunks), sizes, room >= 0)

    def _joined(self, labels: Sequence[Gathered], chunks: Sequence[Chunk]) -> Chunk:
        weights = [chunk.weights for chunk in chunks if chunk.weights is not None]
        features = zip(*(chunk.features for chunk in chunks), strict=True)
        ids = [chunk.clusters for chunk in chunks if chunk.clusters]
        return Chunk(
            [gathered.column() for gathered in labels],
            concatenated(chunk.numbers for chunk in chunks),
            np.concatenate(weights) if weights else None,
            list(map(joined_feature, features, (x.name for x in self.selection.features))),
            concatenated(chunk.reached for chunk in chunks),
            Clusters.joined(ids) if ids else None,
        )

    def whole(self) -> tuple[Chunk, list[tuple[Source, int]]]:
        """Every row, and how many each source has."""
        chunk, sizes, _ = self.keep()
        return cast(Chunk, chunk), sizes

    def locate(self, check: Callable[[Chunk], object]) -> None:
        """Read again, and raise the first error of `check` with its place and its count."""
        found: tuple[Source, RowError] | None = None
        count, more = 0, False
        for source in self.sources if self._repeatable else ():
            done = 0
            for chunk in self.sources.chunks(source, self.selection):
                try:
                    check(chunk)
                except RowError as error:
                    found = found or (source, error.at(done + error.first))
                    same = error.problem == found[1].problem
                    count, more = count + error.count * same, more or not same
                done += chunk.rows
        if found:
            source, first = found
            raise source.error(RowError(first.problem, count, first.first, first.remedy, more))

    def refuse_none(self, rows: int) -> None:
        if not rows:
            empty = f"{self.sources.title}: there are no rows below the header."
            raise InputError(empty if self.sources.paths else "There are no rows in the data.")

    @property
    def _repeatable(self) -> bool:
        return isinstance(self.sources.rest, Sequence)

    @property
    def _watch(self) -> Watch:
        if self.sources.paths:  # this goes to a cluster's workers, so it holds no file
            return partial(_refuse_ids, self.selection.labels, self.max_classes)
        # A new label may be a bad one, and an iterator's table will not come again.
        return lambda chunk, _: self._repeatable or self.check(chunk)


def _refuse_ids(
    names: Sequence[str], most: int | None, _: Chunk, labels: Sequence[Collection[Label | None]]
) -> None:
    for name, values in zip(names, labels, strict=True):
        refuse_ids(name, values, most)


def _is_long(table: FileTable) -> bool:
    return table.rows is None or table.rows >= _FEWEST_ROWS_AHEAD


def _has_more(chunks: Iterator[Chunk]) -> bool:
    try:
        return next(chunks, None) is not None
    except InputError:
        return True


def _copied(chunk: Chunk) -> Chunk:
    """An iterator may fill the same buffers again."""
    numbers, features = ([x.copy() for x in arrays] for arrays in (chunk.numbers, chunk.features))
    weights = None if chunk.weights is None else chunk.weights.copy()
    return Chunk([], numbers, weights, features, chunk.reached, copy.deepcopy(chunk.clusters))


def concatenated(parts: Iterable[Sequence[Array]]) -> list[Array]:
    """Several columns, from parts that each hold some rows of all of them."""
    return list(map(np.concatenate, zip(*parts, strict=True)))


def cut(pieces: int, parts: int) -> list[range]:
    """So many runs of pieces, or fewer, of about equal length."""
    parts = max(1, min(parts, pieces))
    return [range(pieces * i // parts, pieces * (i + 1) // parts) for i in range(parts)]
