"""What a `ScoreTally` keeps: its latest rows as they came, and a summary of the earlier ones."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tallymark._engine.arrays import Array
from tallymark._engine.ranking import rank_two
from tallymark._engine.rows import blocks
from tallymark.counts.coding import Distinct
from tallymark.errors import InputError, listed
from tallymark.inputs.column import Order
from tallymark.inputs.labels import read_labels
from tallymark.inputs.policy import DEFAULTS
from tallymark.inputs.values import Label, of_one_kind
from tallymark.scores.by_class import CurvesByClass
from tallymark.scores.curves import one_against_rest, positive_rows
from tallymark.scores.multiclass import ClassScores
from tallymark.scores.reading import (
    MissingScores,
    Origin,
    Precision,
)
from tallymark.scores.summaries import ClassSums, Summary, Sums

FEWEST_POOLS = 16
_MOST_LOOSE = 64


class Options(NamedTuple):
    """The arguments of `ScoreTally`, checked."""

    positive: Label | None
    labels: tuple[Label, ...] | None
    missing: MissingScores
    ignore: tuple[Label, ...]
    logits: bool | None
    exact: bool
    capacity: int

    @property
    def columns(self) -> int:
        return 1 if self.labels is None else len(self.labels)

    @property
    def most_pools(self) -> int:
        """For each column."""
        return max(self.capacity // self.columns, FEWEST_POOLS)


class Kind(NamedTuple):
    """How scores were stored: the bytes of each, and the precision of any column that had less."""

    size: int
    precisions: tuple[Precision | None, ...]

    @classmethod
    def common(cls, kinds: Iterable["Kind"]) -> "Kind":
        """The kind that scores of these kinds have side by side."""
        sizes, precisions = zip(*set(kinds), strict=True)
        shared = (x[0] if len(set(x)) == 1 else None for x in zip(*precisions, strict=True))
        return cls(max(sizes), tuple(shared))


class Batch(NamedTuple):
    """Scores of shape (columns, rows), with each row's true column, or 1 if it is positive."""

    scores: Array
    codes: Array
    weights: Array | None
    kind: Kind

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        """The rows of one batch after another. Beside weighted ones, others count 1 each."""
        if len(batches) == 1:
            return batches[0]
        scores, codes, weights, kinds = zip(*batches, strict=True)
        joined = None
        if any(some is not None for some in weights):
            pairs = zip(weights, codes, strict=True)
            joined = np.concatenate([np.ones(len(rows)) if w is None else w for w, rows in pairs])
        return cls(np.concatenate(scores, 1), np.concatenate(codes), joined, Kind.common(kinds))

    def rows(self, chosen: slice) -> "Batch":
        weights = None if self.weights is None else self.weights[chosen]
        return Batch(self.scores[:, chosen], self.codes[chosen], weights, self.kind)

    def by_class(self, options: Options, facts: "Facts") -> CurvesByClass[Label]:
        """The curves of a batch with a column for each class."""
        return CurvesByClass(
            facts.labels or options.labels or (),
            ClassScores(self.scores.T, self.codes.astype(np.intp), self.weights),
            *Origin.of(facts),
            logits=bool(options.logits),
            precisions={code: found for code, found in enumerate(self.kind.precisions) if found},
        )


def one_of_each_kind(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The batches, joined as far as they can be without a change to any score's precision."""
    groups: dict[Kind, list[Batch]] = {}
    for batch in batches:
        groups.setdefault(batch.kind, []).append(batch)
    return map(Batch.joined, groups.values())


class Facts(NamedTuple):
    """What is known of the rows, their scores aside."""

    labels: tuple[Label, ...] = ()
    orders: frozenset[Order] = frozenset()
    kinds: frozenset[Kind] = frozenset()
    weighted: bool = False
    elementwise: bool = False
    rows: int = 0
    dropped: int = 0
    ignored: int = 0

    def plus(self, other: "Facts", options: Options) -> "Facts":
        return Facts(
            joint_labels(options, self.labels, other.labels),
            self.orders | other.orders,
            self.kinds | other.kinds,
            self.weighted or other.weighted,
            self.elementwise or other.elementwise,
            self.rows + other.rows,
            self.dropped + other.dropped,
            self.ignored + other.ignored,
        )

    def truth(self) -> Distinct:
        """A truth with one row of each label."""
        order = DEFAULTS.arrange(self.labels, sorted(self.orders, key=repr))
        return Distinct.of(read_labels(list(self.labels), "truth")._replace(order=order))


def joint_labels(
    options: Options, known: tuple[Label, ...], new: tuple[Label, ...]
) -> tuple[Label, ...]:
    """The true labels so far, or the classes of the columns as the truth spells them."""
    if not new or (known and type(new[0]) is type(known[0]) and set(known).issuperset(new)):
        return known
    labels = tuple(dict.fromkeys(of_one_kind([*known, *new])))
    if options.labels is None:
        if options.positive is None:
            positive_rows(Facts(labels).truth(), None)
        else:
            of_one_kind([*labels, options.positive])
    elif len(labels) != options.columns:
        raise InputError(f"The classes were {listed(known)}, and now are {listed(new)}.")
    return labels


class Summed(NamedTuple):
    """The rows that are no longer held."""

    columns: tuple[Summary, ...]
    classes: ClassSums

    @classmethod
    def empty(cls, columns: int) -> "Summed":
        return cls((Summary.empty(),) * columns, ClassSums(Sums.zero(), np.zeros(columns)))

    def plus(self, other: "Summed", most: int) -> "Summed":
        pairs = zip(self.columns, other.columns, strict=True)
        return Summed(tuple(a.plus(b, most) for a, b in pairs), self.classes.plus(other.classes))

    def including(self, batch: Batch, options: Options) -> "Summed":
        """With these rows too."""
        classes, several, logits = self.classes, options.labels is not None, bool(options.logits)
        if several:
            classes = classes.plus(ClassSums.of(batch.by_class(options, Facts())))
        columns = []
        for code, precision in enumerate(batch.kind.precisions):
            own = (batch.codes == code).view(np.int8) if several else batch.codes
            sides = rank_two(batch.scores[code], own, batch.weights)
            one = one_against_rest((0, 1), 1, sides, Origin(), logits, precision)
            columns.append(self.columns[code].including(one, options.most_pools))
        return Summed(tuple(columns), classes)


class State(NamedTuple):
    """Never changed, only replaced, so an interrupt cannot split a step and tallies can share it.

    The last few batches are `loose`, and are then joined, so that tiny ones waste no memory.
    """

    facts: Facts = Facts()
    summed: Summed | None = None
    joined: tuple[Batch, ...] = ()
    loose: tuple[Batch, ...] = ()
    held: int = 0
    """How many scores those batches have."""

    @classmethod
    def of(
        cls, batch: Batch, labels: Sequence[Label], order: Order | None, origin: Origin
    ) -> "State":
        """That of one batch alone."""
        count = len(batch.codes)
        facts = Facts(
            tuple(labels),
            frozenset([order] if order else ()),
            frozenset([batch.kind] if count else ()),
            batch.weights is not None,
            origin.elementwise,
            count,
            origin.dropped,
            origin.ignored,
        )
        return cls(facts, None, (), (batch,) if count else (), batch.scores.size)

    def plus(self, other: "State", options: Options) -> "State":
        facts, summed = self.facts.plus(other.facts, options), self.summed or other.summed
        if self.summed and other.summed:
            summed = self.summed.plus(other.summed, options.most_pools)
        joined, loose = self.joined + other.joined, self.loose + other.loose
        state = State(facts, summed, joined, loose, self.held + other.held)
        if state.held > 2 * options.capacity and not options.exact:
            return state.without_rows(options)
        if len(loose) >= _MOST_LOOSE:
            return state._replace(joined=(*joined, *one_of_each_kind(loose)), loose=())
        return state

    def without_rows(self, options: Options) -> "State":
        """The same, with the rows that are held added to the summary."""
        summed = self.summed or Summed.empty(options.columns)
        step = max(4 * options.capacity // options.columns, 1)  # so a huge batch takes no more room
        for batch in one_of_each_kind(self.joined + self.loose):
            for part in blocks(slice(0, len(batch.codes)), step):
                summed = summed.including(batch.rows(part), options)
        return State(self.facts, summed)

    def held_rows(self, columns: int) -> Batch:
        """All the rows that are held, which may be none."""
        kind = Kind.common(self.facts.kinds or [Kind(8, (None,) * columns)])
        scores = np.zeros((columns, 0), f"f{kind.size}")
        none = Batch(
            scores, np.zeros(0, np.int8), np.zeros(0) if self.facts.weighted else None, kind
        )
        return Batch.joined([none, *self.joined, *self.loose])
