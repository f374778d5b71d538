"""`ScoreTally`, which takes scores in batches, and its stored form."""

import copy
import threading
from collections.abc import Iterable, Sequence
from typing import Any, Generic, Literal, Self, TypeVar, cast, overload

import attrs
import numpy as np

from tallymark.errors import InputError, check_choice, check_integer, listed, quoted
from tallymark.evidence import stored
from tallymark.evidence.score_table import CAPACITY, FEWEST_POOLS, ScoreRows, ScoreTable
from tallymark.inputs import documents
from tallymark.inputs.column import LabelColumn, Order
from tallymark.inputs.containers import Column
from tallymark.inputs.documents import FORMAT
from tallymark.inputs.labels import read_labels
from tallymark.inputs.numbers import narrow_precision
from tallymark.inputs.one_hot import OneHotRows
from tallymark.inputs.policy import Ignore, Policy
from tallymark.inputs.tables import Table
from tallymark.inputs.values import Label, as_labels
from tallymark.render.tables import Block, Record
from tallymark.scores.by_class import CurvesByClass, read_by_class
from tallymark.scores.curves import Curves
from tallymark.scores.labelled_scores import LabelledScores, TallyOptions
from tallymark.scores.scored_rows import LeftOut, MissingScores, check_logits, read_scored


class _StoredFacts(stored.ScoreFacts, kw_only=True):
    labels: tuple[Label, ...]
    orders: list[tuple[tuple[Label, ...], bool]]
    elementwise: bool
    dropped: stored.RowCount
    ignored: stored.RowCount


class _StoredScoreTally(stored.StoredScores, kw_only=True):
    format: int
    options: TallyOptions
    facts: _StoredFacts


def tally_document(
    scores: LabelledScores, options: TallyOptions | None = None, *, packed: bool = False
) -> dict[str, Any]:
    """The JSON object of a tally. For a pickle, its arrays stay `packed` as bytes."""
    labels = scores.labels if scores.table.columns > 1 else None
    default_options = TallyOptions(
        scores.positive, labels, "drop", (), scores.table.logits, False, CAPACITY
    )
    table = stored.builtins(stored.store_scores(scores.table), packed=packed)
    orders = [[list(order.labels), order.declared] for order in sorted(scores.orders, key=repr)]
    table["facts"] |= {"labels": scores.labels, "orders": orders, **scores.left_out._asdict()}
    return {"format": FORMAT, "options": stored.builtins(options or default_options), **table}


def read_tally(document: object) -> tuple[TallyOptions, LabelledScores]:
    """The options and the scores that `tally_document` described."""
    with stored.reading(document, _StoredScoreTally, "a tally of scores") as tally:
        options, facts = tally.options, tally.facts
        columns = len(options.labels or [None])
        table = stored.read_scores(tally, columns, bool(options.logits))
        labels = as_labels(facts.labels or options.labels or ())
        stored.need(columns == 1 or len(labels) == columns, "the classes")
        orders = frozenset(Order(as_labels(names), declared) for names, declared in facts.orders)
        left_out = LeftOut(facts.dropped, facts.ignored, facts.elementwise)
    scores = LabelledScores(table, labels, options.positive, orders, left_out)
    return options, scores


C = TypeVar("C", bound=Curves[Label] | CurvesByClass[Label], covariant=True)


class ScoreTally(Record, Generic[C]):
    """Scores that come in batches, with the curves of all of them in bounded memory.

    The result does not depend on how the rows were batched, ordered or split among tallies, but for
    the rounding of sums. A batch is copied before `update` returns, one that is refused or
    interrupted changes nothing, and several threads may share a tally. Tallies with the same
    options add, with `+` or `sum`.

    Args:
        positive: For one column of scores, the class that high ones stand for. It may be left out
            for booleans, 0 and 1, or -1 and 1.
        labels: For a column of scores for each class, the class of each.
        missing: Whether a missing label or NaN score is refused, or its row is left out.
        ignore: A void label, or several. Their rows are left out, and may have a NaN score.
        logits: As for `curves` or `curves_by_class`.
        exact: Keep every row, whatever the memory.
        capacity: How many distinct scores, shared among the columns, are kept apart. Past that,
            neighbours are pooled. The rows themselves are kept up to twice as many scores.

    >>> tally = ScoreTally(positive="spam")
    >>> tally.update(["ham", "spam"], [0.1, 0.2])
    >>> tally.update(["ham", "spam"], [0.3, 0.4])
    >>> tally.curves.roc_auc, tally.curves.roc_auc_error
    (0.75, 0.0)
    """

    @overload
    def __init__(
        self: "ScoreTally[Curves[Label]]",
        positive: object = None,
        *,
        labels: None = None,
        missing: MissingScores = "raise",
        ignore: Ignore = None,
        logits: bool | None = None,
        exact: bool = False,
        capacity: int = ...,
    ) -> None: ...
    @overload
    def __init__(
        self: "ScoreTally[CurvesByClass[Label]]",
        *,
        labels: Iterable[object],
        missing: MissingScores = "raise",
        ignore: Ignore = None,
        logits: bool | None = None,
        exact: bool = False,
        capacity: int = ...,
    ) -> None: ...
    def __init__(
        self,
        positive: object = None,
        *,
        labels: Iterable[object] | None = None,
        missing: MissingScores = "raise",
        ignore: Ignore = None,
        logits: bool | None = None,
        exact: bool = False,
        capacity: int = CAPACITY,
    ) -> None:
        check_choice("missing", missing, ("raise", "drop"))
        check_logits(logits)
        check_integer("capacity", capacity, FEWEST_POOLS)
        if not isinstance(exact, bool | np.bool_):
            raise InputError(f"Pass exact=True or exact=False, not {quoted(exact)}.")
        policy = Policy.of(labels, missing, ignore)
        classes = None if policy.order is None else policy.order.labels
        if classes is not None and (positive is not None or len(classes) < 2):
            raise InputError(
                "Pass either positive=, for one column of scores, or two or more labels=, for a "
                "column for each class."
            )
        self._options = TallyOptions(
            None if positive is None else as_labels([positive], "positive")[0],
            classes,
            missing,
            tuple(sorted(policy.ignore)),
            None if logits is None and classes else bool(logits),
            bool(exact),
            int(capacity),
        )
        self._lock = threading.RLock()
        self.reset()

    def reset(self) -> None:
        """Forget the rows and keep the options, as at the start of an epoch."""
        options = self._options
        table = ScoreTable(len(options.labels or [None]), bool(options.logits))
        with self._lock:
            self._scores = LabelledScores(table, options.labels or (), options.positive)
            self._one_hot = OneHotRows()

    def update(
        self,
        truth: Column | LabelColumn,
        scores: Table | Column,
        weights: Column | None = None,
        *,
        clusters: Column | None = None,
    ) -> None:
        """Add a batch of rows.

        Args:
            truth: The true labels, in any container and of any shape.
            scores: A score for each label of the truth. With `labels=`, a table with a column named
                after each class, or an array with one more axis, the last, for the classes.
            weights: How much each row counts. Beside weighted batches, others count 1 a row.
            clusters: An id for each row, mask or sequence, which is the same in every batch.
                Intervals use them for as long as the rows are kept.

        >>> tally = ScoreTally(labels=["cat", "dog"])
        >>> tally.update(["cat", "dog"], [[0.8, 0.2], [0.4, 0.6]])
        >>> tally.rows, tally.curves.top_k_accuracy(1)
        (2, 1.0)
        """
        options = self._options
        one_hot = OneHotRows()
        if options.labels is None:
            batch = _read_one_column(options, truth, scores, weights, clusters)
            if not self._one_hot.cleared and _is_multidimensional(truth):
                one_hot = OneHotRows.of(read_labels(truth, "truth"), void=options.ignore)
        else:
            batch = _read_class_columns(options, truth, scores, weights, clusters)
        with self._lock:
            one_hot = self._one_hot.plus(one_hot)
            one_hot.refuse(complete=False)
            self._scores, self._one_hot = self._scores_plus(batch), one_hot

    @property
    def rows(self) -> int:
        """How many rows were counted."""
        return self._scores.table.rows

    @property
    def dropped(self) -> int:
        """How many rows `missing="drop"` left out."""
        return self._scores.left_out.dropped

    @property
    def ignored(self) -> int:
        """How many rows `ignore=` left out."""
        return self._scores.left_out.ignored

    @property
    def curves(self) -> C:
        """The `Curves`, or with `labels=` the `CurvesByClass`, of all the rows so far.

        Later batches do not change them.
        """
        return cast(C, self._settled().curves())

    def _tables(self) -> Sequence[Block]:
        return self.curves._tables()

    def _scores_plus(self, more: LabelledScores) -> LabelledScores:
        """The scores so far and some more, within the capacity."""
        capacity = self._options.capacity
        total = self._scores.plus(more, capacity)
        return total if self._options.exact else total._replace(table=total.table.within(capacity))

    def _settled(self) -> LabelledScores:
        """The scores, with either all their rows held or none."""
        with self._lock:
            table = self._scores.table.settled(self._options.capacity)
            self._scores = self._scores._replace(table=table)
            return self._scores

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, ScoreTally):
            return NotImplemented
        for name, mine in attrs.asdict(self._options).items():
            theirs = getattr(other._options, name)
            if mine != theirs:
                raise InputError(
                    f"Tallies add only if their options agree, but {name} is {quoted(mine)} in one "
                    f"and {quoted(theirs)} in the other."
                )
        total = copy.copy(self)
        total._one_hot = self._one_hot.plus(other._one_hot)
        total._one_hot.refuse(complete=False)
        total._scores = self._scores_plus(other._scores)
        return total

    def __radd__(self, other: Literal[0]) -> Self:
        return copy.copy(self) if type(other) is int and other == 0 else NotImplemented

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _lock=threading.RLock())
        return twin

    def __repr__(self) -> str:
        columns = "one column" if self._options.labels is None else listed(self._options.labels)
        return f"<ScoreTally of {columns}: {self.rows:,} rows>"

    def to_json(self) -> str:
        """The options and all that is kept of the rows, as JSON that `from_json` reads."""
        return documents.to_json(self._document(packed=False))

    @classmethod
    def from_json(cls, text: str | bytes) -> "ScoreTally[Any]":
        """Read back a stored tally.

        Args:
            text: What `to_json` wrote.

        Returns:
            A tally with the same options and rows, which can take more batches.

        >>> tally = ScoreTally()
        >>> tally.update([0, 1], [0.2, 0.7])
        >>> ScoreTally.from_json(tally.to_json()).curves.roc_auc
        1.0
        """
        tally = object.__new__(cls)
        tally.__setstate__(documents.parse_json(text))
        return tally

    def _document(self, *, packed: bool) -> dict[str, Any]:
        return tally_document(self._settled(), self._options, packed=packed)

    def __getstate__(self) -> dict[str, Any]:
        return self._document(packed=True)

    def __setstate__(self, document: object) -> None:
        options, scores = read_tally(document)
        vars(self).update(vars(ScoreTally(**attrs.asdict(options))), _scores=scores)


def _is_multidimensional(truth: Any) -> bool:
    """Whether the truth has several dimensions, judged by its shape or its first item."""
    first = truth[0] if isinstance(truth, list | tuple) and truth else None
    nested = isinstance(first, list | tuple) or bool(getattr(first, "shape", ()))
    return nested or len(getattr(truth, "shape", ())) > 1


def _read_one_column(
    options: TallyOptions, truth: Any, scores: Any, weights: Column | None, clusters: Column | None
) -> LabelledScores:
    """Read a batch that has one score a row, that of the positive class."""
    batch = read_scored(
        truth,
        {"scores": scores},
        weights,
        options.missing,
        options.ignore or None,
        clusters,
        in_batches=True,
    )
    distinct = batch.truth
    positive = 1 if options.positive is None else options.positive
    codes = distinct.spread(np.array([label == positive for label in distinct.labels], np.int8))
    precisions = [narrow_precision(scores)]
    rows = ScoreRows.of(
        batch.scores, precisions, codes, batch.weights, batch.clusters, options.logits
    )
    labels = cast(tuple[Label, ...], tuple(distinct.labels))
    orders = frozenset([distinct.column.order] if distinct.column.order else ())
    table = ScoreTable.of(rows, options.logits)
    return LabelledScores(table, labels, options.positive, orders, batch.left_out)


def _read_class_columns(
    options: TallyOptions, truth: Any, scores: Any, weights: Column | None, clusters: Column | None
) -> LabelledScores:
    """Read a batch that has a column of scores for each class."""
    classes, (rows,), left_out = read_by_class(
        truth,
        {"The": scores},
        options.labels,
        weights,
        options.missing,
        options.logits,
        options.ignore or None,
        clusters,
    )
    return LabelledScores(ScoreTable.of(rows, options.logits), classes, left_out=left_out)
