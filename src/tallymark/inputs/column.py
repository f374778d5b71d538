"""The one form that every container of labels is brought to."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tallymark._engine.arrays import Array, Codes, Mask
from tallymark._engine.counting import count_joint
from tallymark.inputs.values import Label, as_label

MISSING_KEY = -1


class Order(NamedTuple):
    """The classes that a container or a caller lists. `declared` if their order is deliberate."""

    labels: tuple[Label, ...]
    declared: bool


Decoder: TypeAlias = Callable[[Array], Sequence[object]]


class LabelColumn(NamedTuple):
    """An integer key for each row, and the way from a key to its label.

    Rows are only ever counted by key; labels are looked at once per distinct key. Several keys may
    have one label. With no `decode`, the keys are the labels; with one, `MISSING_KEY` has none.
    """

    name: str
    keys: Codes
    shape: tuple[int, ...]
    decode: Decoder | None = None
    order: Order | None = None
    boolean: bool = False

    def labels_of(self, keys: Array) -> list[Label | None]:
        """The label of each of these keys, with None for a missing one."""
        if self.decode is None:
            labels: list[Label | None] = (keys != 0 if self.boolean else keys).tolist()
            return labels
        missing = (keys == MISSING_KEY).nonzero()[0]
        values = self.decode(np.delete(keys, missing) if len(missing) else keys)
        labels = list(values)  # type: ignore[arg-type]
        if not {str, int, bool}.issuperset(map(type, values)):
            labels = [as_label(value, self.name) for value in values]
        for position in missing.tolist():
            labels.insert(position, None)
        return labels

    def rows(self, chosen: Array | slice) -> "LabelColumn":
        """Some of the rows."""
        return self.with_keys(self.keys[chosen])

    def with_keys(self, keys: Codes) -> "LabelColumn":
        """A column of other rows, whose keys stand for the same labels."""
        return self._replace(keys=keys, shape=keys.shape)

    def with_gaps(self, rows: Mask) -> "LabelColumn":
        """The column with these rows missing, so that they are dropped like any other."""
        keys, positions = np.unique(self.keys, return_inverse=True)
        gapped = np.where(rows, MISSING_KEY, positions)
        return self._replace(keys=gapped, decode=lambda chosen: self.labels_of(keys[chosen]))

    def rows_with(self, labels: Collection[Label | None]) -> Mask:
        """Which rows hold one of these labels."""
        if not labels or (self.decode is None and set(labels) == {None}):
            return np.zeros(len(self.keys), bool)
        keys = count_joint([self.keys, self.keys], None).axes[0].keys
        wanted = keys[np.array([label in labels for label in self.labels_of(keys)], bool)]
        return np.isin(self.keys, wanted) if len(wanted) else np.zeros(len(self.keys), bool)


def decoder(values: Sequence[object] | Array) -> Decoder:
    """A decoder for keys that are positions in `values`."""
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "mM":  # `tolist` would turn some dates and durations into integers
            return lambda keys: list(values[keys])
        return lambda keys: values[keys].tolist()
    return lambda keys: list(map(values.__getitem__, keys.tolist()))
