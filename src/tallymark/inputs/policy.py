"""The one policy for labels, missing values and void rows, which every way of counting follows."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from tallymark._engine.arrays import Mask
from tallymark.errors import FILL_OR_DROP, InputError, Option, RowError, check_choice, listed
from tallymark.inputs.column import LabelColumn, Order
from tallymark.inputs.numbers import refusal
from tallymark.inputs.values import Label, as_labels, of_one_kind

Missing: TypeAlias = Literal["raise", "drop", "wrong"]
"""What a missing value does: stop the job, drop its row or, as a prediction, count as a miss."""
Unlisted: TypeAlias = Literal["raise", "wrong"]
"""What a prediction outside `labels` does: stop the job, or count as a miss."""
Ignore: TypeAlias = Label | Iterable[Label] | None
"""No label, one, or several."""
MISSING_POLICIES: tuple[Missing, ...] = get_args(Missing)


_FILL_DROP_OR_MISS = (
    "Fill them in, or pass ",
    Option("missing", "drop"),
    " to leave those rows out or ",
    Option("missing", "wrong"),
    " to count them as misses.",
)


def label_set(labels: Ignore, option: str) -> frozenset[Label]:
    """The labels of an option that takes one or several."""
    if labels is None:
        return frozenset()
    several = not isinstance(labels, int | str) and isinstance(labels, Iterable)
    several = several and getattr(labels, "ndim", 1) != 0
    return frozenset(as_labels(labels if several else [labels], option))  # type: ignore[arg-type]


class Lack(NamedTuple):
    """The rows in which a column has no value. Only a prediction's can count as misses."""

    problem: str
    rows: Mask
    prediction: bool = False

    @classmethod
    def of(cls, column: LabelColumn, rows: Mask | None = None, prediction: bool = False) -> "Lack":
        rows = column.rows_with([None]) if rows is None else rows
        return cls(f"{column.name} is missing", rows, prediction)


class Rules(NamedTuple):
    """`labels=`, `missing=`, `ignore=` and `unlisted=`, checked."""

    order: Order | None = None
    allowed: frozenset[Label] | None = None
    missing: Missing = "raise"
    ignore: frozenset[Label] = frozenset()
    unlisted: Unlisted = "raise"

    @classmethod
    def of(
        cls,
        labels: Iterable[object] | None,
        missing: Missing,
        ignore: Ignore,
        unlisted: Unlisted = "raise",
    ) -> "Rules":
        if unlisted != "raise":
            check_choice("unlisted", unlisted, get_args(Unlisted))
            if labels is None:
                problem = " needs the list of classes. Pass ", Option("labels"), "."
                raise InputError(Option("unlisted", unlisted), problem)
        if labels is None and ignore is None and missing == "raise":
            return DEFAULTS
        check_choice("missing", missing, MISSING_POLICIES)
        void = label_set(ignore, "ignore")
        if labels is None:
            return cls(None, None, missing, void)
        order = Order(as_labels(labels), declared=True)
        if both := void.intersection(order.labels):
            raise InputError(f"{listed(both)} is in both labels and ignore. Remove it from one.")
        return cls(order, frozenset(order.labels), missing, void, unlisted)

    def dropped(self, void: Mask, lacks: Iterable[Lack]) -> Mask:
        """Which rows are left out for a missing value, or an error if they may not be.

        A `void` row is ignored whatever it lacks. A row that one column loses is lost to all.
        """
        dropped = np.zeros_like(void)
        for problem, rows, prediction in lacks:
            rows = rows & ~void
            if self.missing == "drop":
                dropped |= rows
            elif rows.any() and not (prediction and self.missing == "wrong"):
                raise refusal(rows, problem, _FILL_DROP_OR_MISS if prediction else FILL_OR_DROP)
        return dropped

    def screened(
        self, truth: LabelColumn, predictions: Sequence[LabelColumn], others: Iterable[Lack] = ()
    ) -> LabelColumn:
        """The truth, with a gap in each row that is dropped. It looks at every row."""
        lacks = [Lack.of(truth), *(Lack.of(x, prediction=True) for x in predictions), *others]
        dropped = self.dropped(truth.rows_with(self.ignore), lacks)
        return truth.with_gaps(dropped) if dropped.any() else truth

    def refusal_of_unlisted(
        self, column: LabelColumn, strangers: Sequence[Label | None], rows: Mask, prediction: bool
    ) -> RowError:
        """The error for rows that hold a label which is not among the classes."""
        known = listed(self.order.labels if self.order else ())
        as_miss = " To count it as a miss, pass ", Option("unlisted", "wrong"), "."
        return refusal(
            rows,
            f"{column.name} holds an unlisted label ({listed(strangers)})",
            (
                f"The labels are {known}. Respell it, or list it in ",
                Option("labels"),
                ".",
                as_miss * prediction,
            ),
        )

    def arrange(self, found: Collection[Label], orders: Iterable[Order | None]) -> Order:
        """The classes of a result: `labels=`, else the containers' own order, else sorted."""
        if self.order is not None:
            return self.order
        known = sorted(filter(None, orders), key=lambda order: -len(order.labels))
        if not known:
            return Order(tuple(sorted(of_one_kind(found))), declared=False)
        if len(known) == 1 and not self.ignore and set(known[0].labels).issuperset(found):
            return known[0]
        declared = [[x for x in o.labels if x not in self.ignore] for o in known if o.declared]
        lead = declared[0] if declared else []
        rest = set(found).union(*(order.labels for order in known)).difference(lead, self.ignore)
        labels = of_one_kind([*lead, *sorted(of_one_kind(rest))])
        agreed = bool(lead) and not rest and all(_follows(other, lead) for other in declared[1:])
        return Order(labels, agreed)


DEFAULTS = Rules()


def _follows(some: Sequence[Label], order: Sequence[Label]) -> bool:
    remaining = iter(order)
    return all(label in remaining for label in some)
