"""The options that say what is a class, what is void and what a missing value does."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from tallymark._engine.arrays import Mask
from tallymark.errors import FILL_OR_DROP, InputError, Wording, check_choice, listed
from tallymark.inputs.column import LabelColumn, Order
from tallymark.inputs.numbers import refusal
from tallymark.inputs.values import Label, as_labels, of_one_kind

Missing: TypeAlias = Literal["raise", "drop", "wrong"]
"""What a missing value does: stop the job, drop its row or, as a prediction, count as a miss."""
Unlisted: TypeAlias = Literal["raise", "wrong"]
"""What a prediction that is no class does: stop the job, or count as a miss."""
Ignore: TypeAlias = Label | Iterable[Label] | None
"""No label, one, or several."""
MISSING_POLICIES: tuple[Missing, ...] = get_args(Missing)


def label_set(labels: Ignore, option: str) -> frozenset[Label]:
    """The labels of an option that takes one or several."""
    if labels is None:
        return frozenset()
    several = (
        not isinstance(labels, int | str)
        and isinstance(labels, Iterable)
        and getattr(labels, "ndim", 1) != 0
    )
    return frozenset(as_labels(labels if several else [labels], option))  # type: ignore[arg-type]


class Lack(NamedTuple):
    """The rows in which a column has no value. They can count as misses only in a prediction."""

    problem: str
    rows: Mask
    remedy: Wording = FILL_OR_DROP
    prediction: bool = False

    @classmethod
    def of(cls, column: LabelColumn) -> "Lack":
        return cls(f"{column.name} is missing", column.rows_with([None]))


class Policy(NamedTuple):
    """`labels=`, `missing=`, `ignore=`, `unlisted=` and `missing_group=`, checked.

    Attributes:
        allowed: The `labels`, as a set.
        sets: Whether each value of the truth and of the predictions holds several labels.
    """

    order: Order | None = None
    allowed: frozenset[Label] | None = None
    missing: Missing = "raise"
    ignore: frozenset[Label] = frozenset()
    unlisted: Unlisted = "raise"
    missing_group: Label | None = None
    sets: bool = False

    @classmethod
    def of(
        cls,
        labels: Iterable[object] | None,
        missing: Missing,
        ignore: Ignore,
        unlisted: Unlisted = "raise",
    ) -> "Policy":
        if labels is None and ignore is None and missing == "raise" == unlisted:
            return DEFAULTS
        check_choice("missing", missing, MISSING_POLICIES)
        check_choice("unlisted", unlisted, ("raise", "wrong"))
        void = label_set(ignore, "ignore")
        if labels is None:
            return cls(None, None, missing, void, unlisted)
        order = Order(as_labels(labels), declared=True)
        both = void.intersection(order.labels)
        if both:
            raise InputError(f"{listed(both)} is in both labels and ignore. Remove it from one.")
        return cls(order, frozenset(order.labels), missing, void, unlisted)

    def dropped(self, void: Mask, lacks: Iterable[Lack]) -> Mask:
        """Which rows are left out for a missing value, or an error if they may not be.

        A `void` row is ignored whatever it lacks. A row dropped for one column is dropped for all.
        """
        dropped = np.zeros_like(void)
        for problem, rows, remedy, prediction in lacks:
            rows = rows & ~void
            if self.missing == "drop":
                dropped |= rows
            elif rows.any() and not (prediction and self.missing == "wrong"):
                raise refusal(rows, problem, remedy)
        return dropped

    def arrange(self, found: Collection[Label], orders: Iterable[Order | None]) -> Order:
        """The classes of a result: `labels=`, else the containers' own order, else sorted."""
        if self.order is not None:
            return self.order
        known = sorted(filter(None, orders), key=lambda order: -len(order.labels))
        if not known:
            return Order(tuple(sorted(of_one_kind(found))), declared=False)
        if len(known) == 1 and not self.ignore and set(known[0].labels).issuperset(found):
            return known[0]
        # The longest declared order leads, and the labels that it lacks follow, sorted.
        declared = [
            [label for label in order.labels if label not in self.ignore]
            for order in known
            if order.declared
        ]
        lead = declared[0] if declared else []
        rest = set(found).union(*(order.labels for order in known)).difference(lead, self.ignore)
        labels = of_one_kind([*lead, *sorted(of_one_kind(rest))])
        agreed = (
            bool(lead) and not rest and all(_is_subsequence(other, lead) for other in declared[1:])
        )
        return Order(labels, agreed)


DEFAULTS = Policy()


def _is_subsequence(labels: Sequence[Label], order: Sequence[Label]) -> bool:
    """Whether all the labels occur in `order`, and in the same sequence."""
    remaining = iter(order)
    return all(label in remaining for label in labels)


def classes_of(
    own: Iterable[Label], labels: Sequence[Label], void: Collection[Label] = ()
) -> tuple[Label, ...]:
    """The classes of models' `own` labels together with `labels`.

    They come in the order of `labels` if that has them all. Otherwise the models' come first.
    """
    own = [label for label in own if label not in void]
    lead = labels if set(own) <= set(labels) else own
    return of_one_kind(dict.fromkeys((*lead, *labels)))
