"""`indicators`: a file with a column of 0 and 1 for each label, as one with a column of sets."""

from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any

import numpy as np
import pyarrow as pa

from tallymark.errors import Option, listed, quoted
from tallymark.evidence.columns import CodedColumn
from tallymark.evidence.marks import as_bit
from tallymark.files.table import Batch, FileTable, blaming
from tallymark.inputs.numbers import refusal
from tallymark.inputs.tables import matches
from tallymark.sources.combined import ExtendedTable
from tallymark.sources.file_columns import read_spellings
from tallymark.sources.options import Options
from tallymark.sources.source import FileSource, columns_of_bits

_OTHER_VALUES = (
    ("Cut any scores at a threshold, pass a mark of an unknown label as ", Option("ignore")),
    (", or name the columns of labels with ", Option("labels"), "."),
)


class IndicatorFile(ExtendedTable):
    """A file with one more column, which lists the labels that are 1 in each row.

    A void value, such as -1, is listed too, so that its row is ignored like any with a void label.
    """

    def __init__(self, table: FileTable, name: str, labels: Sequence[str], void: Set[str]) -> None:
        super().__init__(table, [name])
        self._void = void
        self._labels = labels
        self._columns = list(map(table.find, labels))

    def _extended(
        self, read: Callable[[Sequence[int]], Iterator[Batch]], columns: Sequence[int]
    ) -> Iterator[Batch]:
        width = len(self._table.header)
        asked_for = (column for column in columns if column < width)
        inner = list(dict.fromkeys([*asked_for, *self._columns]))

        def with_sets(batch: Batch) -> Batch:
            arrays = dict(zip(inner, batch, strict=True))
            if width in columns:
                arrays[width] = self._sets([arrays[column] for column in self._columns])
            return [arrays[column] for column in columns]

        with blaming(self._table.error):
            yield from self._table.mapped(with_sets, read(inner))

    def _sets(self, arrays: Batch) -> Any:
        """A column of lists of labels from the indicators. A row that lacks one of them is null."""
        items = [*self._labels, *self._void]
        holds = np.zeros((len(arrays[0]), len(items)), bool)
        missing = np.zeros(len(holds), bool)
        for i, (label, array) in enumerate(zip(self._labels, arrays, strict=True)):
            bits = CodedColumn.of(read_spellings(array, label)).mapped(as_bit)
            if others := sorted(set(bits.values) - {"0", "1", None, *self._void}):
                problem = f"{quoted(label)} is neither 0 nor 1 ({listed(others, 3)})"
                raise refusal(bits.holding(others), problem, _OTHER_VALUES)
            holds[:, i] = bits.holding(["1"])
            missing |= bits.holding([None])
            for place, void in enumerate(self._void, len(self._labels)):
                holds[:, place] |= bits.holding([as_bit(void)])
        starts = np.append(0, holds.sum(axis=1).cumsum())
        listed_items = pa.array(items).take(holds.nonzero()[1])
        return pa.LargeListArray.from_arrays(starts, listed_items, mask=pa.array(missing))


def indicator_labels(tables: Sequence[FileTable], options: Options) -> list[str]:
    """The labels: those listed, or else every column that holds mostly 0 and 1 in some file."""
    if options.labels is not None:
        return list(map(str, options.labels))
    labels: list[str] = []
    marks = {"0", "1", "-1", *map(str, options.policy.ignore)}
    for table in tables:
        for name in columns_of_bits(FileSource(table), table.readable(), marks):
            if not (matches([name], "id") or matches([*options.extras_and_id, *labels], name)):
                labels.append(name)
    for table in tables:
        lacking = [label for label in labels if not table.has(label)]
        if lacking or not labels:
            problem = f"no column {listed(lacking)}" if labels else "no column of 0 and 1"
            remedy = "Every file needs one for each label. To name the labels, pass "
            raise table.error(f"there is {problem}. ", remedy, Option("labels"), ".")
    return labels
