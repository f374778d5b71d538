"""The rows that slices are sought in: all of them or, of very many, a random share."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tallymark._engine.arrays import Array, Mask, scrambled
from tallymark._engine.sums import Total
from tallymark.evidence.batch import RawBatch, copies
from tallymark.evidence.clusters import Clusters
from tallymark.evidence.columns import CodedColumn
from tallymark.evidence.count_table import CountTable, Role
from tallymark.evidence.covariates import Covariate
from tallymark.evidence.job import Job
from tallymark.evidence.strata import columns_to_count
from tallymark.sources.loop import Loop

MOST_ROWS = 1 << 20
MOST_CELLS = 22 << 20
_MOST_TEXTS = 50_000


class HeldRows(NamedTuple):
    """Rows with their labels as they were written, and their positions among all the rows.

    Attributes:
        draws: A random number for each row, which decides whether a sample keeps it.
    """

    positions: Array
    labels: Mapping[Role, CodedColumn]
    covariates: Mapping[str, Covariate]
    weights: Array | None
    clusters: Clusters | None
    draws: Array

    @classmethod
    def of(cls, batch: RawBatch, job: Job) -> "HeldRows":
        labels = {
            role: CodedColumn.of(column) for role, column in columns_to_count(batch, job).items()
        }
        weights = None if batch.weights is None else batch.weights.copy()
        draws = np.zeros(batch.rows, np.uint32)
        return cls(batch.positions(), labels, batch.covariates, weights, batch.clusters, draws)

    @classmethod
    def joined(cls, parts: Sequence["HeldRows"]) -> "HeldRows":
        weights = [part.weights for part in parts if part.weights is not None]
        return cls(
            np.concatenate([part.positions for part in parts]),
            {
                role: CodedColumn.joined([part.labels[role] for part in parts])
                for role in parts[0].labels
            },
            {
                name: Covariate.joined([part.covariates[name] for part in parts])
                for name in parts[0].covariates
            },
            np.concatenate(weights) if weights else None,
            Clusters.joined([part.clusters for part in parts]),
            np.concatenate([part.draws for part in parts]),
        )

    def take(self, chosen: Mask) -> "HeldRows":
        return self if chosen.all() else self.at(np.flatnonzero(chosen))

    def at(self, rows: Array) -> "HeldRows":
        return HeldRows(
            self.positions[rows],
            {
                role: column._replace(codes=column.codes[rows]).pruned()
                for role, column in self.labels.items()
            },
            {name: column.rows(rows) for name, column in self.covariates.items()},
            None if self.weights is None else self.weights[rows],
            self.clusters and self.clusters.rows(rows),
            self.draws[rows],
        )

    def among(self, entries: CountTable) -> Mask:
        """Which rows were counted in these entries."""
        columns = {role: column.as_labels() for role, column in self.labels.items()}
        return entries.matches(columns, self.clusters)


class RowSample:
    """Holds the rows that it is given, and lets half go whenever they are too many.

    Whether a row stays depends on its position alone, so not on the batches or the format.

    Attributes:
        named: Whether the user named the columns, whose text is then kept however varied it is.
        one_in: How many rows each held one stands for.
    """

    def __init__(self, *, named: bool) -> None:
        self.named = named
        self._clear()

    def _clear(self) -> None:
        self.one_in = 1
        self._parts: list[HeldRows] = []
        self._texts: dict[str, set[str | None]] = defaultdict(set)
        self._read = self._seen = self._held = 0

    def total(self, loop: Loop, work: Callable[[RawBatch], tuple[Any, RawBatch]], job: Job) -> Any:
        """`Loop.total`, for work that also gives back each batch with its predictions."""
        self._clear()  # a job can start again
        total: Total[Any] = Total()
        for part, rows, repeats, read in loop.each(partial(_with_rows, work, job)):
            total = total.plus(part)
            self.add(rows._replace(positions=rows.positions + self._read), repeats)
            self._read += read
        return next(iter(total.settled().parts), None)

    def add(self, rows: HeldRows, repeats: Array | None) -> None:
        """Take in some rows, each of which stands for so many `repeats`."""
        if repeats is None:
            self._add(rows)
        else:
            for positions in copies(repeats):
                self._add(rows.at(positions))

    def _add(self, rows: HeldRows) -> None:
        start = self._seen
        self._seen += len(rows.positions)
        draws = scrambled(np.arange(start + 1, self._seen + 1, dtype=np.uint64))
        rows = self._thinned(rows._replace(draws=draws.astype(np.uint32)))
        self._parts.append(rows if self.named else self._without_free_text(rows))
        self._held += len(rows.positions)
        room = min(MOST_ROWS, MOST_CELLS // (len(rows.covariates) + 2))
        # A job that is too long to hold needs memory for its reading too, so its sample has half.
        while self._held > (room if self.one_in == 1 else room // 2):
            self.one_in *= 2
            for i, part in enumerate(self._parts):  # in place, so that no second copy is held
                self._parts[i] = self._thinned(part)
            self._held = sum(len(part.positions) for part in self._parts)

    def whole(self) -> HeldRows | None:
        """The rows that are held, if there are any. It then holds them no longer."""
        parts = [part for part in self._parts if len(part.positions)]
        self._parts = []
        return HeldRows.joined(parts) if parts else None

    def _thinned(self, rows: HeldRows) -> HeldRows:
        """The rows whose draw is a multiple of `one_in`, which is a power of two."""
        return rows.take(rows.draws & np.uint32(self.one_in - 1) == 0)

    def _without_free_text(self, rows: HeldRows) -> HeldRows:
        """Blank the columns that have had too many different texts to be categories."""
        columns = dict(rows.covariates)
        for name, column in rows.covariates.items():
            texts = self._texts[name]
            if len(texts) <= _MOST_TEXTS:
                texts.update(column.texts)
            if len(texts) > _MOST_TEXTS:
                columns[name] = Covariate.of_other(len(rows.positions))
        return rows._replace(covariates=columns)


def _with_rows(
    work: Callable[[RawBatch], tuple[Any, RawBatch]], job: Job, batch: RawBatch
) -> tuple[Any, HeldRows, Array | None, int]:
    part, answered = work(batch)
    return part, HeldRows.of(answered, job), batch.repeats, batch.read
