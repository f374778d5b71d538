"""Add up counts by label, at a cost for each addition that follows its own size alone."""

from collections.abc import Iterable, Sequence

import numpy as np

from tallymark.counts.rules import Rules
from tallymark.errors import InputError
from tallymark.inputs.column import Order
from tallymark.inputs.values import Label, codes_by_label, of_one_kind
from tallymark.metrics.cells import Cells
from tallymark.metrics.keyed import KeyedSums

MOST_ROWS = 1 << 62
_NO_PREDICTION = (1 << 31) - 1


class Ledger:
    """Running sums of cells. Classes are coded as they arrive, and put in order at the end."""

    def __init__(self) -> None:
        self._codes: dict[Label, int] = {}
        self._orders: dict[Order, None] = {}
        self._last_orders: list[Order] = []
        self._example: list[Label] = []
        self._sums = KeyedSums()
        self._rows = 0
        self.dropped = 0

    def admit(self, example: Sequence[Label]) -> None:
        """Refuse text after numbers or numbers after text, judged by one label."""
        self._example = list(of_one_kind([*self._example, *example])[:1])

    def add(
        self, labels: Sequence[Label], cells: Cells, dropped: int, orders: Iterable[Order | None]
    ) -> None:
        """Add cells that are coded by `labels`. If they are refused, nothing changes."""
        known = [order for order in orders if order is not None]
        rows = self._rows + (int(cells.counts.sum()) if cells.counts.dtype.kind == "i" else 0)
        if rows >= MOST_ROWS:
            raise InputError(f"The sum would have {rows:,} rows, and the limit is 2**62.")
        self.admit([*labels[:1], *(label for order in known for label in order.labels[:1])])
        if known != self._last_orders:  # quick when batches share their categories
            self._orders.update(dict.fromkeys(known))
            self._last_orders = known
        codes = self._codes
        new = np.array([*(codes.setdefault(x, len(codes)) for x in labels), _NO_PREDICTION])
        self._sums.add(new[cells.truth] << 31 | new[cells.predicted], cells.counts)
        self._rows = rows
        self.dropped += dropped

    def result(self, rules: Rules) -> tuple[Order, Cells]:
        """The classes in order, and the cells."""
        order = rules.arrange(self._codes, self._orders)
        position = codes_by_label(order.labels)
        new = np.array([*map(position.__getitem__, self._codes), len(position)])
        keys, counts = self._sums.result()
        predicted = np.minimum(keys & _NO_PREDICTION, len(self._codes))
        return order, Cells.summed(len(position), new[keys >> 31], new[predicted], counts)
