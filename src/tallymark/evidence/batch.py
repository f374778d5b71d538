"""The columns that a job takes from its data, and the batches in which their rows come."""

import copy
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from tallymark._engine.arrays import Array
from tallymark._engine.precision import Precision
from tallymark.errors import quoted
from tallymark.evidence.clusters import Clusters, read_clusters
from tallymark.evidence.columns import CodedColumn
from tallymark.evidence.count_table import TRUTH, Role
from tallymark.evidence.covariates import Covariate, Cut
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.tables import Feature, joined_feature


class Selection(NamedTuple):
    """The names of the columns to read, by what they are read as.

    Attributes:
        labels: The truth, each model's predictions, and the groups.
        scores: For each model, the column of each class that is scored.
        cuts: For some of the groups, how their column is cut.
        covariates: The columns to make slices of.
    """

    labels: Mapping[Role, str] = {}
    scores: Mapping[str, Sequence[str]] = {}
    weights: str | None = None
    clusters: str | None = None
    features: Sequence[Feature] = ()
    cuts: Mapping[Role, Cut] = {}
    covariates: Sequence[str] = ()

    @property
    def numbers(self) -> list[str]:
        return [*chain(*self.scores.values()), *filter(None, [self.weights])]

    @property
    def names(self) -> list[str]:
        """Each column once."""
        others = [feature.name for feature in self.features], filter(None, [self.clusters])
        return list(
            dict.fromkeys(chain(self.labels.values(), self.numbers, *others, self.covariates))
        )


class ScoreColumn(NamedTuple):
    """One class's scores, with the precision that they were stored in if that was narrower."""

    name: str
    values: Array
    precision: Precision | None = None


class RawBatch(NamedTuple):
    """Some rows of a `Selection`. No policy has touched them."""

    rows: int
    labels: Mapping[Role, LabelColumn]
    scores: Mapping[str, Sequence[ScoreColumn]] = {}
    weights: Array | None = None
    clusters: Clusters | None = None
    features: Mapping[str, Array] = {}
    covariates: Mapping[str, Covariate] = {}

    @classmethod
    def empty(cls, selection: Selection) -> "RawBatch":
        """What a file with no rows stands for."""
        keys, numbers = np.zeros(0, np.int8), np.zeros(0)
        return cls(
            0,
            {
                role: LabelColumn(quoted(name), keys, (0,))
                for role, name in selection.labels.items()
            },
            {
                model: [ScoreColumn(x, numbers) for x in own]
                for model, own in selection.scores.items()
            },
            numbers if selection.weights else None,
            read_clusters(keys, (0,), selection.clusters) if selection.clusters else None,
            {feature.key: numbers for feature in selection.features},
        )

    def labelled_rows(self, chosen: Array | slice) -> "RawBatch":
        """Some of the rows, without their scores and features."""
        labels = {role: column.rows(chosen) for role, column in self.labels.items()}
        weights = None if self.weights is None else self.weights[chosen]
        clusters = self.clusters and self.clusters.rows(chosen)
        covariates = {name: column.rows(chosen) for name, column in self.covariates.items()}
        return RawBatch(len(labels[TRUTH].keys), labels, {}, weights, clusters, {}, covariates)

    def copied(self) -> "RawBatch":
        """A batch without scores that lasts, although an iterator may fill its buffers again."""
        labels = {role: CodedColumn.of(x).as_labels() for role, x in self.labels.items()}
        features = {key: feature.copy() for key, feature in self.features.items()}
        return RawBatch(
            self.rows,
            labels,
            {},
            *copy.deepcopy((self.weights, self.clusters)),
            features,
            self.covariates,
        )

    @classmethod
    def joined(cls, parts: Sequence["RawBatch"]) -> "RawBatch":
        """The rows of some batches without scores, one after another."""
        labels = {
            role: CodedColumn.joined([CodedColumn.of(x.labels[role]) for x in parts]).as_labels()
            for role in parts[0].labels
        }
        weights = [part.weights for part in parts if part.weights is not None]
        return cls(
            sum(part.rows for part in parts),
            labels,
            {},
            np.concatenate(weights) if weights else None,
            Clusters.joined([part.clusters for part in parts]),
            {x: joined_feature([part.features[x] for part in parts], x) for x in parts[0].features},
            {x: Covariate.joined([y.covariates[x] for y in parts]) for x in parts[0].covariates},
        )
