"""`ScoreTally`: curves that are filled batch by batch, in bounded memory."""

import copy
import threading
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Generic, Literal, Self, TypeVar, cast, overload

import numpy as np

from tallymark.errors import InputError, check_choice, check_whole, listed, quoted
from tallymark.inputs import documents
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import Column
from tallymark.inputs.labels import read_labels
from tallymark.inputs.one_hot import Watch
from tallymark.inputs.policy import Ignore, Rules
from tallymark.inputs.tables import Table
from tallymark.inputs.values import Label, as_labels
from tallymark.render.tables import Block, Record
from tallymark.scores import stored
from tallymark.scores.by_class import CurvesByClass, curves_by_class
from tallymark.scores.curves import (
    Curves,
    one_against_rest,
    positive_rows,
    sides_with_squares,
    used_labels,
)
from tallymark.scores.pooling import PooledCurvesByClass, with_summary
from tallymark.scores.reading import (
    MissingScores,
    Origin,
    check_logits,
    narrow_precision,
    read_scored,
)
from tallymark.scores.tally_state import (
    FEWEST_POOLS,
    Batch,
    Kind,
    Options,
    State,
    Summed,
)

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
        capacity: int = 1 << 20,
    ) -> None:
        check_choice("missing", missing, ("raise", "drop"))
        check_logits(logits)
        check_whole("capacity", capacity, FEWEST_POOLS)
        if not isinstance(exact, bool | np.bool_):
            raise InputError(f"Pass exact=True or exact=False, not {quoted(exact)}.")
        rules = Rules.of(labels, missing, ignore)
        classes = None if rules.order is None else rules.order.labels
        if classes is not None and (positive is not None or len(classes) < 2):
            raise InputError(
                "Pass either positive=, for one column of scores, or two or more labels=, for a "
                "column for each class."
            )
        self._options = Options(
            None if positive is None else as_labels([positive], "positive")[0],
            classes,
            missing,
            tuple(sorted(rules.ignore)),
            None if logits is None and classes else bool(logits),
            bool(exact),
            int(capacity),
        )
        self._lock = threading.RLock()
        self.reset()

    def reset(self) -> None:
        """Forget the rows and keep the options, as at the start of an epoch."""
        with self._lock:
            self._state, self._watch = State(), Watch()

    def update(
        self, truth: Column | LabelColumn, scores: Table | Column, weights: Column | None = None
    ) -> None:
        """Add a batch of rows.

        Args:
            truth: The true labels, in any container and of any shape.
            scores: A score for each label of the truth. With `labels=`, a table with a column named
                after each class, or an array with one more axis, the last, for the classes.
            weights: How much each row counts. Beside weighted batches, others count 1 a row.

        >>> tally = ScoreTally(labels=["cat", "dog"])
        >>> tally.update(["cat", "dog"], [[0.8, 0.2], [0.4, 0.6]])
        >>> tally.rows, tally.curves.top_k_accuracy(1)
        (2, 1.0)
        """
        read = _read_one if self._options.labels is None else _read_several
        batch = read(self._options, truth, scores, weights)
        with self._lock:
            watch = self._watch
            if read is _read_one and not watch.cleared and _has_rows_of_values(truth):
                watch = watch.after(read_labels(truth, "truth"))
            self._state, self._watch = self._state.plus(batch, self._options), watch

    @property
    def rows(self) -> int:
        """How many rows were counted."""
        return self._state.facts.rows

    @property
    def dropped(self) -> int:
        """How many rows `missing="drop"` left out."""
        return self._state.facts.dropped

    @property
    def ignored(self) -> int:
        """How many rows `ignore=` left out."""
        return self._state.facts.ignored

    @property
    def curves(self) -> C:
        """The `Curves`, or with `labels=` the `CurvesByClass`, of all the rows so far.

        Later batches do not change them.
        """
        curves_of = _curves_of_one if self._options.labels is None else _curves_of_several
        return cast(C, curves_of(self._options, self._settled()))

    def _tables(self) -> Sequence[Block]:
        return self.curves._tables()

    def _settled(self) -> State:
        """The state, with either all its rows held or none."""
        with self._lock:
            if self._state.summed is not None:
                self._state = self._state.without_rows(self._options)
            return self._state

    def _narrowed(self, capacity: int) -> Self:
        """The tally that a smaller capacity would have given, as a report stores it."""
        twin = copy.copy(self)
        twin._options = options = self._options._replace(capacity=capacity, exact=False)
        none = None if twin._state.summed is None else Summed.empty(options.columns)
        twin._state = twin._state.plus(State(summed=none), options)
        return twin

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, ScoreTally):
            return NotImplemented
        for name, mine, theirs in zip(Options._fields, self._options, other._options, strict=True):
            if mine != theirs:
                raise InputError(
                    f"Tallies add only if their options agree, but {name} is {quoted(mine)} in one "
                    f"and {quoted(theirs)} in the other."
                )
        total = copy.copy(self)
        total._state = total._state.plus(other._state, self._options)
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
        text = documents.to_json(stored.as_document(self._options, self._settled(), as_text=True))
        if len(text) > documents.MOST_BYTES:
            raise InputError(
                f"This tally's JSON would pass the limit of {documents.MOST_BYTES >> 20} MiB. "
                "Pickle it, or let it pool."
            )
        return text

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

    def __getstate__(self) -> dict[str, object]:
        return stored.as_document(self._options, self._settled(), as_text=False)

    def __setstate__(self, found: object) -> None:
        keys = "options", "facts", "held", "summed"
        document: dict[str, Any] = documents.checked_document(found, "a tally of scores", *keys)
        try:
            options = document["options"]
            vars(self).update(vars(ScoreTally(**{key: options[key] for key in Options._fields})))
            self._state = stored.state_of(self._options, document)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"This stored tally of scores is damaged ({error}). Write it again."
            ) from None


def _has_rows_of_values(truth: Any) -> bool:
    """Whether the truth has several dimensions, at a glance."""
    first = truth[0] if isinstance(truth, list | tuple) and truth else None
    nested = isinstance(first, list | tuple) or bool(getattr(first, "shape", ()))
    return nested or len(getattr(truth, "shape", ())) > 1


def _read_one(options: Options, truth: Any, scores: Any, weights: Column | None) -> State:
    read = read_scored(truth, {"scores": scores}, weights, options.missing, options.ignore or None)
    found, values = read.truth, read.scores[0]
    # Unlike the whole truth, a batch may well lack the positive class.
    positive = 1 if options.positive is None else options.positive
    codes = found.spread(np.array([label == positive for label in found.labels], np.int8))
    kept = None if read.weights is None else read.weights.astype(np.float64)
    kind = Kind(values.itemsize, (narrow_precision(scores),))
    rows = Batch(values[None].copy(), codes, kept, kind)
    return State.of(rows, cast(list[Label], found.labels), found.column.order, read.origin)


def _read_several(options: Options, truth: Any, scores: Any, weights: Column | None) -> State:
    _, labels, missing, ignore, logits, *_ = options
    read = curves_by_class(
        truth, scores, labels, weights, missing, logits=logits, ignore=ignore or None
    )
    scored = read._rows
    kind = Kind(scored.scores.itemsize, tuple(map(read._precisions.get, range(len(read)))))
    rows = Batch(scored.scores.T, scored.codes.astype(np.int32), scored.weights, kind)
    return State.of(rows, read.labels if len(rows.codes) else (), None, Origin.of(read))


def _curves_of_one(options: Options, state: State) -> Curves[Label]:
    facts, rows, truth = state.facts, state.held_rows(1), state.facts.truth()
    positive = positive_rows(truth, options.positive)[0]
    named = partial(one_against_rest, used_labels(truth, positive), positive)
    reading = Origin.of(facts), bool(options.logits), rows.kind.precisions[0]
    if state.summed is None:
        sides, squares = sides_with_squares(rows.scores[0], rows.codes, rows.weights)
        return named(sides, *reading, squares)
    (summary,) = state.summed.columns
    return with_summary(named(summary.sides(rows.scores.dtype, facts.weighted), *reading), summary)


def _curves_of_several(options: Options, state: State) -> CurvesByClass[Label]:
    held = state.held_rows(options.columns).by_class(options, state.facts)
    return held if state.summed is None else PooledCurvesByClass.of(held, *state.summed)
