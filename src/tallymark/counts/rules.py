"""The options that every way of counting takes, and the order in which classes come out."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias, get_args

from tallymark.errors import InputError, check_choice, listed
from tallymark.inputs.column import Order
from tallymark.inputs.values import Label, as_labels, of_one_kind

Missing: TypeAlias = Literal["raise", "drop", "wrong"]
Ignore: TypeAlias = Label | Iterable[Label] | None
MISSING_POLICIES: tuple[Missing, ...] = get_args(Missing)


class Rules(NamedTuple):
    """`labels=`, `missing=` and `ignore=`, checked."""

    order: Order | None = None
    allowed: frozenset[Label] | None = None
    missing: Missing = "raise"
    ignore: frozenset[Label] = frozenset()

    @classmethod
    def of(cls, labels: Iterable[object] | None, missing: Missing, ignore: Ignore) -> "Rules":
        if labels is None and ignore is None and missing == "raise":
            return DEFAULTS
        check_choice("missing", missing, MISSING_POLICIES)
        void: frozenset[Label] = frozenset()
        if ignore is not None:
            several = not isinstance(ignore, int | str) and isinstance(ignore, Iterable)
            void = frozenset(as_labels(ignore if several else [ignore], "ignore"))  # type: ignore[arg-type]
        if labels is None:
            return cls(None, None, missing, void)
        order = Order(as_labels(labels), declared=True)
        if both := void.intersection(order.labels):
            raise InputError(f"{listed(both)} is in both labels and ignore. Remove it from one.")
        return cls(order, frozenset(order.labels), missing, void)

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
