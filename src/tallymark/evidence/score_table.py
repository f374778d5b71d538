"""`ScoreTable`: the scores of some rows, held as they came or pooled. It adds."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from tallymark._engine import fan_out, over_rows
from tallymark._engine.arrays import FLOAT32, Array, Precision
from tallymark._engine.ranking import rank_binary
from tallymark._engine.rows import blocks
from tallymark.errors import InputError, Option
from tallymark.evidence.clusters import Clusters, example_clusters
from tallymark.evidence.summaries import CalibrationSums, ClassSums, Summary
from tallymark.metrics.class_scores import ClassScores, softmax_log_odds
from tallymark.metrics.losses import outside_probabilities

CAPACITY = 1 << 20
"""How many distinct scores are kept apart by default. Twice as many are held before that."""
FEWEST_POOLS = 16
_MOST_LOOSE = 64


class FloatKind(NamedTuple):
    """How scores were stored: the bytes of each, and the precision of any column that had less."""

    size: int
    precisions: tuple[Precision | None, ...]

    @classmethod
    def common(cls, kinds: Iterable["FloatKind"]) -> "FloatKind":
        """The kind that scores of these kinds have side by side."""
        sizes, precisions = zip(*set(kinds), strict=True)
        by_column = zip(*precisions, strict=True)
        shared = (column[0] if len(set(column)) == 1 else None for column in by_column)
        return cls(max(sizes), tuple(shared))


class ScoreRows(NamedTuple):
    """Scores of shape (columns, rows), with each row's true column, or 1 if it is positive."""

    scores: Array
    codes: Array
    weights: Array | None
    kind: FloatKind
    clusters: Clusters | None = None

    @classmethod
    def of(
        cls,
        columns: Sequence[Array],
        precisions: Sequence[Precision | None],
        codes: Array,
        weights: Array | None,
        clusters: Clusters | None,
        logits: bool | None,
    ) -> "ScoreRows":
        """A copy of some columns. Several classes' logits become the log-odds of their softmax."""
        weights = None if weights is None else weights.astype(np.float64)
        if len(columns) == 1:
            kind = FloatKind(columns[0].itemsize, tuple(precisions))
            return cls(columns[0][None].copy(), codes, weights, kind, clusters)

        dtype = np.result_type(*{column.dtype for column in columns})
        scores = np.empty((len(columns), len(codes)), dtype)
        large = scores.size > 1 << 18
        fan_out(lambda i: np.copyto(scores[i], columns[i]), range(len(columns)), pays=large)
        if logits:
            kind = FloatKind(8, (None,) * len(columns))
            return cls(softmax_log_odds(scores.T).T, codes, weights, kind, clusters)
        if logits is None and scores.size:
            _require_probabilities(scores.reshape(-1))
        narrow = (
            precision or (FLOAT32 if column.itemsize < scores.itemsize else None)
            for column, precision in zip(columns, precisions, strict=True)
        )
        return cls(scores, codes, weights, FloatKind(scores.itemsize, tuple(narrow)), clusters)

    @classmethod
    def joined(cls, parts: Sequence["ScoreRows"]) -> "ScoreRows":
        """The rows of one part after another. Beside weighted ones, others count 1 each."""
        if len(parts) == 1:
            return parts[0]
        scores, codes, weights, kinds, clusters = zip(*parts, strict=True)
        all_weights = None
        if any(part_weights is not None for part_weights in weights):
            filled = (
                np.ones(len(part.codes)) if part.weights is None else part.weights for part in parts
            )
            all_weights = np.concatenate(list(filled))
        kind = FloatKind.common(kinds)
        all_clusters = Clusters.joined(clusters)
        return cls(
            np.concatenate(scores, 1), np.concatenate(codes), all_weights, kind, all_clusters
        )

    def rows(self, chosen: Array | slice) -> "ScoreRows":
        weights = None if self.weights is None else self.weights[chosen]
        clusters = self.clusters and self.clusters.rows(chosen)
        scores = (
            self.scores[:, chosen] if isinstance(chosen, slice) else self.scores.take(chosen, 1)
        )
        return ScoreRows(scores, self.codes[chosen], weights, self.kind, clusters)

    def by_class(self) -> ClassScores:
        return ClassScores(self.scores.T, self.codes.astype(np.intp, copy=False), self.weights)


class PooledScores(NamedTuple):
    """The summaries of the rows that are no longer held: one for each column, and one of all."""

    columns: tuple[Summary, ...]
    classes: ClassSums

    @classmethod
    def empty(cls, columns: int) -> "PooledScores":
        return cls(
            (Summary.empty(),) * columns, ClassSums(CalibrationSums.zero(), np.zeros(columns))
        )

    def plus(self, other: "PooledScores", most_pools: int) -> "PooledScores":
        pairs = zip(self.columns, other.columns, strict=True)
        columns = tuple(mine.plus(theirs, most_pools) for mine, theirs in pairs)
        return PooledScores(columns, self.classes.plus(other.classes))

    def including(self, rows: ScoreRows, logits: bool, most_pools: int) -> "PooledScores":
        """The summaries with these rows added."""
        classes = self.classes
        several = len(self.columns) > 1
        if several:
            coarsest = max(filter(None, rows.kind.precisions), default=None)
            classes = classes.plus(ClassSums.of(rows.by_class(), logits, coarsest))
        columns = []
        for code, precision in enumerate(rows.kind.precisions):
            is_positive = (rows.codes == code).view(np.int8) if several else rows.codes
            negatives, positives = rank_binary(rows.scores[code], is_positive, rows.weights)
            columns.append(
                self.columns[code].including((positives, negatives), logits, precision, most_pools)
            )
        return PooledScores(tuple(columns), classes)


class ScoreTable(NamedTuple):
    """The scores of some rows: held as they came, pooled, or some of each.

    A table is never changed, only replaced, so an interrupt cannot leave one half updated. Held
    rows keep their order, so two models' tables of the same rows pair up.

    Attributes:
        rows: How many rows it stands for, held or pooled.
        kinds: The ways in which their scores were stored.
        clusters: Once there are rows, an example of their clusters, or None if they have none.
        pooled: The summaries of the rows that are no longer held.
        joined: The earlier batches of held rows.
        loose: The latest batches. Once there are many they are joined, since tiny batches waste
            memory.
        held: How many scores the `joined` and `loose` batches have.
    """

    columns: int
    logits: bool
    rows: int = 0
    kinds: frozenset[FloatKind] = frozenset()
    weighted: bool = False
    clusters: tuple[Clusters | None, ...] = ()
    pooled: PooledScores | None = None
    joined: tuple[ScoreRows, ...] = ()
    loose: tuple[ScoreRows, ...] = ()
    held: int = 0

    @classmethod
    def of(cls, rows: ScoreRows, logits: bool | None) -> "ScoreTable":
        columns, count = rows.scores.shape
        weighted = rows.weights is not None
        if not count:
            return cls(columns, bool(logits), weighted=weighted)
        return cls(
            columns,
            bool(logits),
            rows=count,
            kinds=frozenset([rows.kind]),
            weighted=weighted,
            clusters=(rows.clusters,),
            loose=(rows,),
            held=rows.scores.size,
        )

    def plus(self, other: "ScoreTable", capacity: int = CAPACITY) -> "ScoreTable":
        """The rows of both. Pools, if both have any, are kept within the capacity."""
        pooled = self.pooled or other.pooled
        if self.pooled and other.pooled:
            pooled = self.pooled.plus(other.pooled, self._most_pools(capacity))
        if other.joined:  # the rows must stay in order
            joined = self.joined + self.loose + other.joined
            loose = other.loose
        else:
            joined = self.joined
            loose = self.loose + other.loose
        clusters = self.clusters + other.clusters
        clusters = example_clusters(clusters) if any(clusters) else clusters[:1]
        if len(loose) >= _MOST_LOOSE:
            joined += tuple(in_runs(loose))
            loose = ()
        return ScoreTable(
            self.columns,
            self.logits,
            rows=self.rows + other.rows,
            kinds=self.kinds | other.kinds,
            weighted=self.weighted or other.weighted,
            clusters=clusters,
            pooled=pooled,
            joined=joined,
            loose=loose,
            held=self.held + other.held,
        )

    def within(self, capacity: int) -> "ScoreTable":
        """The table, with its rows pooled if it holds more than twice the capacity."""
        return self.without_rows(capacity) if self.held > 2 * capacity else self

    def settled(self, capacity: int = CAPACITY) -> "ScoreTable":
        """The table with either all its rows held, or none."""
        return self.without_rows(capacity) if self.pooled else self

    def without_rows(self, capacity: int) -> "ScoreTable":
        """The table with every row in pools, of which there are no more than the capacity."""
        most = self._most_pools(capacity)
        pooled = self.pooled or PooledScores.empty(self.columns)
        if any(summary.pools.table.shape[1] > most for summary in pooled.columns):
            pooled = pooled.plus(PooledScores.empty(self.columns), most)
        step = max(4 * capacity // self.columns, 1 << 12)  # so a huge batch takes no more room
        for rows in in_runs(self.joined + self.loose):
            for part in blocks(slice(0, len(rows.codes)), step):
                pooled = pooled.including(rows.rows(part), self.logits, most)
        return self._replace(pooled=pooled, joined=(), loose=(), held=0)

    def with_pooled_clusters(self) -> "ScoreTable":
        """The table with its clusters in pools, however few they are."""
        if not self.held:
            return self
        rows = self.held_rows()
        rows = rows._replace(clusters=Clusters.joined([rows.clusters], pooled=True))
        return self._replace(joined=(rows,), loose=())

    def held_rows(self) -> ScoreRows:
        """All the rows that are held, which may be none."""
        if batches := self.joined + self.loose:
            rows = ScoreRows.joined(batches)
            lacks_weights = self.weighted and rows.weights is None
            return rows._replace(weights=np.ones(len(rows.codes))) if lacks_weights else rows
        kind = FloatKind.common(self.kinds or [FloatKind(8, (None,) * self.columns)])
        scores = np.zeros((self.columns, 0), f"f{kind.size}")
        return ScoreRows(scores, np.zeros(0, np.int8), np.zeros(0) if self.weighted else None, kind)

    def _most_pools(self, capacity: int) -> int:
        """How many pools each column may have."""
        return max(capacity // self.columns, FEWEST_POOLS)


def in_runs(batches: Iterable[ScoreRows]) -> Iterator[ScoreRows]:
    """The batches, joined as far as they can be without a change to any score's precision."""
    return (ScoreRows.joined(list(run)) for _, run in groupby(batches, attrgetter("kind")))


def _require_probabilities(scores: Array) -> None:
    """Refuse several classes' scores that are not probabilities, when `logits` was not given."""
    ends = over_rows(lambda part: (scores[part].min(), scores[part].max()), len(scores))
    lows, highs = zip(*ends, strict=True)
    stray = outside_probabilities(min(lows), max(highs))
    if stray is not None:
        raise InputError(
            f"The scores reach {stray:g}, so they are not probabilities, and their curves depend "
            "on what they are. Pass ",
            Option("logits", True),
            " to take a softmax of each row first, or ",
            Option("logits", False),
            " to rank each column as it is.",
        )
