"""The columns that a job takes from its data, and the batches in which their rows come."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from tallymark._engine.arrays import Array, Mask, Precision
from tallymark.errors import quoted
from tallymark.evidence.clusters import Clusters, read_clusters
from tallymark.evidence.columns import CodedColumn
from tallymark.evidence.count_table import Role
from tallymark.evidence.covariates import Covariate, Cut
from tallymark.evidence.marks import WhereFilter
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.tables import Feature, joined_feature

_MOST_COPIES_AT_ONCE = 1 << 18


class Selection(NamedTuple):
    """The names of the columns to read, by what they are read as.

    Attributes:
        labels: The truth, each model's predictions, and the groups.
        scores: For each model, the column of each class that is scored.
        cuts: For some of the groups, how their column is cut.
        covariates: The columns to make slices of.
        where: For some columns, the values that a row must have to be kept.
        counts: The column that says how many rows each row stands for.
    """

    labels: Mapping[Role, str] = {}
    scores: Mapping[str, Sequence[str]] = {}
    weights: str | None = None
    clusters: str | None = None
    features: Sequence[Feature] = ()
    cuts: Mapping[Role, Cut] = {}
    covariates: Sequence[str] = ()
    where: Mapping[str, WhereFilter] = {}
    counts: str | None = None

    @property
    def numbers(self) -> list[str]:
        return [*chain(*self.scores.values()), *filter(None, [self.weights])]

    @property
    def names(self) -> list[str]:
        """The names of all the columns to read, each once."""
        features = [feature.name for feature in self.features]
        names = (
            *self.labels.values(),
            *self.numbers,
            *features,
            self.clusters,
            *self.covariates,
            *self.where,
            self.counts,
        )
        return list(dict.fromkeys(name for name in names if name is not None))


class ScoreColumn(NamedTuple):
    """One class's scores, with the precision that they were stored in if that was narrower."""

    name: str
    values: Array
    precision: Precision | None = None


class Chosen(NamedTuple):
    """How a batch's rows relate to those that were read, under `where` or `counts`.

    Attributes:
        positions: Where each of the batch's rows is among those that were read.
        read: How many rows were read.
        ignored: How many rows `where` left out.
        repeats: How many rows each of the batch's rows stands for, under `counts`.
    """

    positions: Array
    read: int
    ignored: int = 0
    repeats: Array | None = None

    def rows(self, chosen: Array | slice) -> "Chosen":
        repeats = None if self.repeats is None else self.repeats[chosen]
        return self._replace(positions=self.positions[chosen], repeats=repeats)

    @classmethod
    def joined(cls, parts: Sequence["Chosen"]) -> "Chosen":
        starts = np.cumsum([0, *(part.read for part in parts)]).tolist()
        positions = [part.positions + start for part, start in zip(parts, starts, strict=False)]
        repeats = [part.repeats for part in parts if part.repeats is not None]
        return cls(
            np.concatenate(positions),
            starts[-1],
            sum(part.ignored for part in parts),
            np.concatenate(repeats) if repeats else None,
        )


def copies(repeats: Array, most: int = _MOST_COPIES_AT_ONCE) -> Iterator[Array]:
    """Yield each row's position as many times as it `repeats`, in arrays of bounded length."""
    ends = repeats.cumsum()
    total = int(repeats.sum())
    for start in range(0, total or 1, most):
        yield ends.searchsorted(np.arange(start, min(start + most, total)), "right")


class RawBatch(NamedTuple):
    """Some rows of a `Selection`, as they were read. Missing and void values are still there."""

    rows: int
    labels: Mapping[Role, LabelColumn]
    scores: Mapping[str, Sequence[ScoreColumn]] = {}
    weights: Array | None = None
    clusters: Clusters | None = None
    features: Mapping[str, Array] = {}
    covariates: Mapping[str, Covariate] = {}
    chosen: Chosen | None = None

    @property
    def read(self) -> int:
        """How many rows of the source it came from."""
        return self.chosen.read if self.chosen else self.rows

    @property
    def repeats(self) -> Array | None:
        return self.chosen.repeats if self.chosen else None

    def positions(self) -> Array:
        """Where its rows are among those that were read."""
        return self.chosen.positions if self.chosen else np.arange(self.rows)

    def as_read(self, marked: Mask) -> Mask:
        """Turn a mask of the batch's rows into a mask of the rows that were read."""
        return np.bincount(self.positions()[marked], minlength=self.read) > 0

    @classmethod
    def empty(cls, selection: Selection) -> "RawBatch":
        """A batch with no rows, which stands for an empty file."""
        keys = np.zeros(0, np.int8)
        numbers = np.zeros(0)
        return cls(
            0,
            {
                role: LabelColumn(quoted(name), keys, (0,))
                for role, name in selection.labels.items()
            },
            {
                model: [ScoreColumn(name, numbers) for name in names]
                for model, names in selection.scores.items()
            },
            numbers if selection.weights else None,
            read_clusters(keys, (0,), selection.clusters) if selection.clusters else None,
            {feature.key: numbers for feature in selection.features},
        )

    def take(self, chosen: Array | slice) -> "RawBatch":
        """Some of the rows."""
        labels = {role: column.rows(chosen) for role, column in self.labels.items()}
        scores = {
            model: [column._replace(values=column.values[chosen]) for column in columns]
            for model, columns in self.scores.items()
        }
        return RawBatch(
            len(next(iter(labels.values())).keys),
            labels,
            scores,
            None if self.weights is None else self.weights[chosen],
            self.clusters and self.clusters.rows(chosen),
            {key: feature[chosen] for key, feature in self.features.items()},
            {name: column.rows(chosen) for name, column in self.covariates.items()},
            self.chosen and self.chosen.rows(chosen),
        )

    def written_out(self, most: int = _MOST_COPIES_AT_ONCE) -> Iterator["RawBatch"]:
        """Yield batches of up to `most` rows, in which each row is repeated as `counts` says."""
        if self.chosen is None or self.repeats is None:
            yield self
            return
        chosen = self.chosen._replace(repeats=None)
        for positions in copies(self.repeats, most):
            yield self._replace(chosen=chosen).take(positions)
            chosen = chosen._replace(ignored=0)

    def copied(self) -> "RawBatch":
        """Copy a batch that has no scores, since an iterator may fill its buffers again."""
        labels = {role: CodedColumn.of(column).as_labels() for role, column in self.labels.items()}
        features = {key: feature.copy() for key, feature in self.features.items()}
        weights, clusters = copy.deepcopy((self.weights, self.clusters))
        return self._replace(labels=labels, weights=weights, clusters=clusters, features=features)

    @classmethod
    def joined(cls, parts: Sequence["RawBatch"]) -> "RawBatch":
        """The rows of some batches without scores, one after another."""
        labels = {
            role: CodedColumn.joined(
                [CodedColumn.of(part.labels[role]) for part in parts]
            ).as_labels()
            for role in parts[0].labels
        }
        weights = [part.weights for part in parts if part.weights is not None]
        return cls(
            sum(part.rows for part in parts),
            labels,
            {},
            np.concatenate(weights) if weights else None,
            Clusters.joined([part.clusters for part in parts]),
            {
                name: joined_feature([part.features[name] for part in parts], name)
                for name in parts[0].features
            },
            {
                name: Covariate.joined([part.covariates[name] for part in parts])
                for name in parts[0].covariates
            },
            parts[0].chosen and Chosen.joined([part.chosen for part in parts if part.chosen]),
        )
