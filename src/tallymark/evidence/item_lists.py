"""`ItemLists`: the distinct cells of a column that has several labels a row."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark._engine.sums import distinct, run_starts
from tallymark.inputs.set_text import ITEM_BREAK, NULL_PIECE, SET_MARK, item_of
from tallymark.inputs.values import numbered


@attrs.frozen(eq=False)
class ItemLists:
    """The items of one cell after another, as codes, so that no step loops over the cells.

    Nearly every row may have a cell of its own, while the distinct items are few.

    Attributes:
        sizes: How many items each cell has.
        codes: The position of each item among the distinct `items`.
        missing: Which cells are missing or hold a null, as opposed to being empty.
    """

    sizes: Array
    codes: Array
    items: Sequence[Any]
    missing: Mask

    @classmethod
    def of(cls, cells: Sequence[Any], separator: str | None) -> "ItemLists":
        """Split cells that are lists or have a separator. Any other cell is one item."""
        pieces: list[Any] = []
        ends = [0]
        missing = np.zeros(len(cells), bool)
        for cell in cells:
            if not isinstance(cell, str):
                missing[len(ends) - 1] = cell is None
                pieces.append(cell)
            elif cell[:2] == SET_MARK:
                pieces += cell[1:].split(ITEM_BREAK)
            else:
                pieces += cell.split(separator or ITEM_BREAK)
            ends.append(len(pieces))
        split = cls(np.diff(ends), *numbered([pieces]), missing)
        missing |= split.holding(lambda piece: piece == NULL_PIECE)
        return split.mapped(item_of)

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[list[Any] | None]:
        items = [self.items[code] for code in self.codes.tolist()]
        ends = self.sizes.cumsum().tolist()
        for start, end, missing in zip([0, *ends], ends, self.missing, strict=False):
            yield None if missing else items[start:end]

    def __contains__(self, cell: None) -> bool:
        """Answer `None in cells`, the only question of this kind that is asked."""
        return bool(self.missing.any())

    @property
    def owners(self) -> Array:
        """The cell that each item is in."""
        return np.arange(len(self)).repeat(self.sizes)

    def used(self) -> list[Any]:
        """The items that some cell has."""
        codes, _ = distinct(self.codes.astype(np.int64), len(self.items))
        return [self.items[code] for code in codes.tolist()]

    def mapped(self, new_item: Callable[[Any], Any]) -> "ItemLists":
        """The cells with other items. An item that becomes None is taken out."""
        items = list(map(new_item, self.items))
        stays = np.array([item is not None for item in items], bool)[self.codes]
        if stays.all():
            return attrs.evolve(self, items=items)
        sizes = np.bincount(self.owners[stays], minlength=len(self))
        return ItemLists(sizes, self.codes[stays], items, self.missing)

    def take(self, cells: Array) -> "ItemLists":
        """Some of the cells, each as often as it is named."""
        sizes = self.sizes[cells]
        # A cell's items end where they did before, less the items that now come before that.
        shifts = self.sizes.cumsum()[cells] - sizes.cumsum()
        places = np.arange(sizes.sum()) + shifts.repeat(sizes)
        return ItemLists(sizes, self.codes[places], self.items, self.missing[cells])

    def holding(self, is_wanted: Callable[[Any], bool]) -> Mask:
        """Which cells have an item that is wanted."""
        wanted = np.fromiter(map(is_wanted, self.items), bool, len(self.items))[self.codes]
        return np.bincount(self.owners[wanted], minlength=len(self)) > 0

    def ones(self, labels: Sequence[Any]) -> Array:
        """The sorted flat positions of the ones in an indicator matrix of cells by labels."""
        position = dict(zip(labels, range(len(labels)), strict=True))
        columns = np.array([position.get(item, -1) for item in self.items], np.intp)[self.codes]
        flat: Array = (self.owners * len(labels) + columns)[columns >= 0]
        flat.sort()
        return flat[run_starts(flat)]
