"""The rows behind a model's curves, as its intervals and tests see them."""

from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark._engine.ranking import Ranked
from tallymark.evidence.clusters import Clusters
from tallymark.metrics.class_scores import ClassScores
from tallymark.scores.by_class import CurvesByClass
from tallymark.scores.curves import Curves
from tallymark.uncertainty.bounds import (
    row_weights,
    whole_rows,
)

Scores: TypeAlias = Curves[Any] | CurvesByClass[Any]


class ModelScores(NamedTuple):
    """One model's scores. `order` gives the row of each sorted score, where models are paired."""

    scores: Scores
    order: Array | None = None


class Rows(NamedTuple):
    """What is known of each of a model's rows, in the order of their influence values."""

    classes: Array
    counts: Array | None
    squares: Array | None
    clusters: Clusters | None

    @classmethod
    def of(cls, model: ModelScores) -> "Rows":
        scores, order = model
        if isinstance(scores, CurvesByClass):
            _, codes, weights = scores._rows
            return cls(codes, weights, None if weights is None else weights**2, scores._clusters)
        sizes = len(scores.positives.values), len(scores.negatives.values)
        found = cls(np.arange(2).repeat(sizes), scores._counts(), scores._squares, scores._clusters)
        if order is None or (found.counts is None and found.clusters is None):
            return found
        back = by_row(order, np.arange(len(order)))
        counts, squares = (None if x is None else x[back] for x in found[1:3])
        return cls(found.classes, counts, squares, found.clusters and found.clusters.rows(back))

    def each(self) -> Floats | None:
        """With weights, what one of the rows weighs that each entry stands for."""
        if self.counts is None or self.squares is None:
            return None
        return row_weights(self.counts, self.squares)

    def of_each_class(self) -> Floats:
        """The rows of each class or, with weights, how many of equal weight they are worth."""
        sums = np.bincount(self.classes, self.counts).astype(np.float64)
        if self.squares is not None:
            squares, present = np.bincount(self.classes, self.squares), sums > 0
            sums[present] /= row_weights(sums[present], squares[present])
        return sums


def by_row(order: Array, values: Array) -> Array:
    """Values in the order of the rows, from those in the order of the sorted scores."""
    moved = np.empty_like(values)
    moved[order] = values
    return moved


def with_rows(
    scores: CurvesByClass[Any], rows: Array, last: int | None = None
) -> CurvesByClass[Any]:
    """Some of the rows, of which the `last` may be given to another class."""
    columns, codes = scores._rows.scores.T.take(rows, axis=1).T, scores._rows.codes[rows]
    weights = None if scores._rows.weights is None else scores._rows.weights[rows]
    if last is not None:
        codes[-1] = last
        if weights is not None:
            weights[-1] = np.average(own := weights[codes == last], weights=own)
    return attrs.evolve(scores, rows=ClassScores(columns, codes, weights), clusters=None)


def without_weightless_rows(scores: Scores) -> Scores:
    """`Curves` have none to begin with."""
    if isinstance(scores, Curves) or (weights := scores._rows.weights) is None or weights.all():
        return scores
    rows = np.flatnonzero(weights)
    clusters = scores._clusters and scores._clusters.rows(rows)
    return attrs.evolve(with_rows(scores, rows), clusters=clusters)


def without_equal_weights(scores: Scores) -> Scores:
    """Unweighted scores if all the rows weigh the same, and else the scores as they are."""
    _, counts, squares, _ = Rows.of(ModelScores(scores))
    if counts is None or squares is None or (rows := whole_rows(counts, squares)) is None:
        return scores
    if isinstance(scores, CurvesByClass):
        return attrs.evolve(scores, rows=scores._rows._replace(weights=None))
    parts = np.split(rows, [len(scores.positives.values)]) if rows.max() > 1 else [None, None]
    sides = scores.positives, scores.negatives
    positives, negatives = (Ranked(x.values, part) for x, part in zip(sides, parts, strict=True))
    return attrs.evolve(scores, positives=positives, negatives=negatives, squares=None)
