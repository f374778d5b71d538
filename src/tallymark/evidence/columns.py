"""A column as its distinct values and a code for each row, in a form that joins to others."""

from collections.abc import Callable, Collection, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark._engine.sums import distinct
from tallymark.evidence.item_lists import ItemLists
from tallymark.inputs.column import LabelColumn, Order, decoder
from tallymark.inputs.distinct import Distinct
from tallymark.inputs.policy import DEFAULTS
from tallymark.inputs.values import numbered


class CodedColumn(NamedTuple):
    """Each row's position in a list of values. None is a value like any other.

    Attributes:
        name: What messages call the column.
        values: A sequence or, once cells of several labels are spelled, their `ItemLists`.
        orders: The lists of categories that its containers had.
    """

    name: str
    codes: Array
    values: Any
    orders: tuple[Order, ...] = ()

    @classmethod
    def of(cls, column: LabelColumn) -> "CodedColumn":
        """A copy of a column that was read from a container."""
        distinct_labels = Distinct.of(column)
        codes = distinct_labels.spread(np.arange(len(distinct_labels.labels), dtype=np.int32))
        return cls(
            column.name, codes, distinct_labels.labels, (column.order,) if column.order else ()
        )

    @classmethod
    def joined(cls, parts: Sequence["CodedColumn"]) -> "CodedColumn":
        """The rows of one part after another. Equal values get one code."""
        new_codes, values = numbered([part.values for part in parts])
        starts = accumulate((len(part.values) for part in parts), initial=0)
        codes = [
            new_codes[start:].take(part.codes) for part, start in zip(parts, starts, strict=False)
        ]
        orders = tuple(dict.fromkeys(chain.from_iterable(part.orders for part in parts)))
        return cls(parts[0].name, np.concatenate(codes), values, orders)

    def used_values(self) -> Sequence[Any]:
        """The values or, with several in a row, the items. One may come more than once."""
        return self.values.used() if isinstance(self.values, ItemLists) else self.values

    def all_values(self) -> list[Any]:
        """The `used_values`, and any categories that no row has."""
        return [*self.used_values(), *(label for order in self.orders for label in order.labels)]

    def holding(self, wanted: Collection[object]) -> Mask:
        """Which rows hold one of these values, alone or among several."""
        if isinstance(self.values, ItemLists):
            held = self.values.holding(wanted.__contains__)
            held |= self.values.missing & (None in wanted)
            return held.take(self.codes)
        return np.fromiter(map(wanted.__contains__, self.values), bool).take(self.codes)

    def mapped(self, new_value: Callable[[Any], Any]) -> "CodedColumn":
        """The same rows, with each value and category replaced by its `new_value`."""
        orders = []
        for order in self.orders:
            labels = dict.fromkeys(map(new_value, order.labels))
            orders.append(
                Order(tuple(label for label in labels if label is not None), order.declared)
            )
        return self._replace(values=list(map(new_value, self.values)), orders=tuple(orders))

    def pruned(self) -> "CodedColumn":
        """The column without the values that no row has."""
        used, codes = distinct(self.codes.astype(np.int64), len(self.values))
        if isinstance(self.values, ItemLists):
            return self._replace(codes=codes, values=self.values.take(used))
        return self._replace(codes=codes, values=[self.values[code] for code in used.tolist()])

    def as_labels(self) -> LabelColumn:
        """The column in the form that containers are read into."""
        order = DEFAULTS.arrange((), self.orders) if self.orders else None
        return LabelColumn(self.name, self.codes, self.codes.shape, decoder(self.values), order)
