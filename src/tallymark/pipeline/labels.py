"""Columns of labels across batches: joined, tidied where files spelled them, and kept in bounds."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain, islice

import numpy as np

from tallymark._engine.arrays import Array
from tallymark.counts.accumulator import Vocabulary
from tallymark.counts.coding import Distinct
from tallymark.counts.moments import one_spelling
from tallymark.errors import InputError, Option, quoted
from tallymark.files.chunks import is_set_text
from tallymark.files.spelling import Spelling, missing_markers, refuse_scores, spelling_one_of, tidy
from tallymark.inputs.column import LabelColumn, Order, decoder
from tallymark.inputs.values import Label

MOST_CLASSES = 1_000_000
_FEWEST_ROWS_OF_IDS = 200
_UNLISTED = "\x1funlisted"


class Gathered:
    """Every row of a column, copied batch by batch. Its batches need not share their keys."""

    def __init__(self, columns: Iterable[LabelColumn] = ()) -> None:
        self._name, self._keys, self._known = "", [np.zeros(0, np.int32)], Vocabulary()
        for column in columns:
            self.add(column)

    @property
    def labels(self) -> Collection[Label | None]:
        return self._known.labels

    def add(self, column: LabelColumn) -> None:
        found, self._name = Distinct.of(column), self._name or column.name
        self._keys.append(found.spread(self._known.add(found.labels, [column.order])))

    def column(self) -> LabelColumn:
        keys: Array = np.concatenate(self._keys)
        decode = decoder(tuple(self._known.labels))
        return LabelColumn(self._name, keys, keys.shape, decode, self._known.order())


class Speller:
    """The label of each spelling in some columns of a file, which are tidied together.

    The last columns may be `answers`: free text, in which all that spells no `named` label is one
    label that is not listed.
    """

    def __init__(
        self,
        columns: Iterable[Iterable[Label | None]],
        policy: Spelling,
        known: Sequence[Label] = (),
        named: Sequence[Label] = (),
        *,
        void: Sequence[Label] = (),
        classes: bool = True,
        stored: bool = False,
        answers: int = 0,
    ) -> None:
        spellings, meant = [[*map(_spelling, x)] for x in columns], [*map(_spelling, named)]
        gaps = set[str]()
        if not stored:  # a label that was stored with a result is never missing
            gaps = missing_markers(
                spellings, [*map(_spelling, known), *meant], [*map(_spelling, void)]
            )
        free = {text for column in spellings[len(spellings) - answers :] for text in column}
        free -= {
            *chain(*spellings[: len(spellings) - answers]),
            *spelling_one_of(meant, free, policy),
        }
        present = (text for text in chain(*spellings) if text not in gaps and text not in free)
        self._labels = tidy(present, known, policy, classes=classes, named=meant)
        self._labels |= dict.fromkeys(free, _UNLISTED) | dict.fromkeys(gaps)

    def __call__(self, value: object) -> Label | None:
        return self._labels[_spelling(value)]


def _spelling(value: object) -> str:
    return "" if value is None else one_spelling(str(value))


def values_of(column: LabelColumn) -> list[Label | None]:
    """The distinct values of a column, and the ordered categories that no row has."""
    return [*Distinct.of(column).labels, *(column.order.labels if column.order else ())]


def relabelled(column: LabelColumn, new: Callable[[Label | None], Label | None]) -> LabelColumn:
    """The same rows, with another label for each."""
    found, order = Distinct.of(column), column.order
    keys = found.spread(np.arange(len(found.labels), dtype=np.int32))
    if order is not None:
        labels = dict.fromkeys(x for x in map(new, order.labels) if x is not None)
        order = Order(tuple(labels), order.declared)
    return LabelColumn(column.name, keys, keys.shape, decoder([*map(new, found.labels)]), order)


def refuse_ids(
    name: str, values: Collection[Label | None], most: int | None, rows: int | None = None
) -> None:
    """Refuse a file's column with too many values, or nearly one for each of all its `rows`."""
    limit = most or MOST_CLASSES
    if len(values) > limit and len(values) > limit + (None in values or "" in values):
        problem = f"more than {limit:,} different values"
    elif most is None and (rows or 0) >= _FEWEST_ROWS_OF_IDS and len(values) > 0.98 * (rows or 0):
        problem = f"{len(values):,} different values in {rows:,} rows"
    else:
        return
    if any(map(is_set_text, values)):
        return
    refuse_scores([str(value) for value in islice(values, 100) if value])
    raise InputError(
        f"{quoted(name)} has {problem}, so it looks like an id, not a class. Name another column "
        "or, if there really are so many, pass ",
        Option("max_classes"),
        " with their number.",
    )
