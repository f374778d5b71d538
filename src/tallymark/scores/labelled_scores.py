"""A `ScoreTable` with the labels of its rows, and the curves that are read off it."""

from typing import NamedTuple, TypeAlias

import attrs

from tallymark.errors import InputError, listed
from tallymark.evidence.score_table import CAPACITY, ScoreTable
from tallymark.inputs.column import Order
from tallymark.inputs.policy import DEFAULTS
from tallymark.inputs.values import Label, of_one_kind
from tallymark.scores.by_class import CurvesByClass, by_class_of
from tallymark.scores.curves import Curves, classes_and_positive, one_against_rest, sorted_sides
from tallymark.scores.pooling import PooledCurvesByClass, with_summary
from tallymark.scores.scored_rows import LeftOut, MissingScores

AnyCurves: TypeAlias = Curves[Label] | CurvesByClass[Label]


@attrs.frozen
class TallyOptions:
    """The arguments of `ScoreTally`, checked."""

    positive: Label | None
    labels: tuple[Label, ...] | None
    missing: MissingScores
    ignore: tuple[Label, ...]
    logits: bool | None
    exact: bool
    capacity: int


class LabelledScores(NamedTuple):
    """What a `ScoreTally` keeps, and what a report has of one model's scores in one group.

    Attributes:
        labels: For one column, the true labels. For several, the class of each.
        positive: For one column, the class that high scores stand for, unless it is the usual one.
        orders: The lists of categories that the truth came with.
    """

    table: ScoreTable
    labels: tuple[Label, ...] = ()
    positive: Label | None = None
    orders: frozenset[Order] = frozenset()
    left_out: LeftOut = LeftOut()

    def plus(self, other: "LabelledScores", capacity: int = CAPACITY) -> "LabelledScores":
        """These scores followed by the other's."""
        mine, theirs = self.left_out, other.left_out
        left_out = LeftOut(
            mine.dropped + theirs.dropped,
            mine.ignored + theirs.ignored,
            mine.elementwise or theirs.elementwise,
        )
        table = self.table.plus(other.table, capacity)
        labels = self._joint_labels(other)
        return LabelledScores(table, labels, self.positive, self.orders | other.orders, left_out)

    def classes_and_positive(self) -> tuple[tuple[Label, ...], Label]:
        """The classes and the positive one, for a table with one column of scores."""
        order = DEFAULTS.arrange(self.labels, sorted(self.orders, key=repr))
        return classes_and_positive(order.labels, self.labels, self.positive)

    def curves(self) -> AnyCurves:
        """The curves of the table, which must be settled: it holds all its rows or none."""
        table = self.table
        rows = table.held_rows()
        pooled = table.pooled
        clustered = any(table.clusters)
        if table.columns > 1:
            held = by_class_of(self.labels, rows, self.left_out, table.logits)
            return held if pooled is None else PooledCurvesByClass.of(held, *pooled, clustered)

        labels, positive = self.classes_and_positive()
        options = self.left_out, table.logits, rows.kind.precisions[0]
        if pooled is None:
            sides, squares, ids = sorted_sides(
                rows.scores[0], rows.codes, rows.weights, rows.clusters
            )
            return one_against_rest(labels, positive, sides, *options, squares, ids)
        (summary,) = pooled.columns
        sides = summary.sides(rows.scores.dtype, table.weighted)
        curves = one_against_rest(labels, positive, sides, *options)
        return with_summary(curves, summary, lean=0, clustered=clustered)

    def _joint_labels(self, other: "LabelledScores") -> tuple[Label, ...]:
        """The labels of both together. Labels that cannot go together are refused."""
        known, new = self.labels, other.labels
        if self.table.columns > 1:
            if self.table.rows and other.table.rows and known != new:
                raise InputError(f"The classes were {listed(known)}, and now are {listed(new)}.")
            return new if other.table.rows else known
        if not new or (known and type(new[0]) is type(known[0]) and set(known).issuperset(new)):
            return known
        labels = tuple(dict.fromkeys(of_one_kind([*known, *new])))
        if self.positive is None:  # refuse labels that have no obvious positive class
            classes_and_positive(tuple(sorted(labels)), labels, None)
        else:  # unlike all the rows, those so far may well lack the positive class
            of_one_kind([*labels, self.positive])
        return labels
