"""`indicators`: a file with a column of 0 and 1 for each label, as one with a column of sets."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from tallymark.errors import Option, listed, quoted
from tallymark.evidence.columns import CodedColumn
from tallymark.evidence.marks import as_bit
from tallymark.files.table import Batch, FileTable, blaming
from tallymark.inputs.numbers import refusal
from tallymark.inputs.set_text import set_text
from tallymark.inputs.tables import matches
from tallymark.sources.combined import Extended
from tallymark.sources.file_columns import read_spellings
from tallymark.sources.options import Options
from tallymark.sources.source import FileSource, columns_of_bits


class IndicatorFile(Extended):
    """A file with one more column, which has the set of the labels that are 1 in each row."""

    def __init__(self, table: FileTable, name: str, labels: Sequence[str]) -> None:
        super().__init__(table, [name])
        self._labels, self._columns = labels, list(map(table.find, labels))

    def _extended(
        self, read: Callable[[Sequence[int]], Iterator[Batch]], columns: Sequence[int]
    ) -> Iterator[Batch]:
        width = len(self._table.header)
        own = [*dict.fromkeys([*(x for x in columns if x < width), *self._columns])]

        def with_sets(batch: Batch) -> Batch:
            arrays = dict(zip(own, batch, strict=True))
            if width in columns:
                arrays[width] = self._sets([arrays[x] for x in self._columns])
            return [arrays[x] for x in columns]

        with blaming(self._table.error):
            yield from self._table.mapped(with_sets, read(own))

    def _sets(self, arrays: Batch) -> Any:
        ones = np.empty((len(arrays[0]), len(arrays)), bool)
        missing = np.zeros(len(ones), bool)
        for i, (label, array) in enumerate(zip(self._labels, arrays, strict=True)):
            bits = CodedColumn.of(read_spellings(array, label)).mapped(as_bit)
            if others := sorted(set(bits.values) - {"0", "1", None}):
                problem = f"{quoted(label)} is neither 0 nor 1 ({listed(others, 3)})"
                raise refusal(bits.holding(others), problem, "Cut any scores at a threshold.")
            ones[:, i] = bits.holding(["1"])
            missing |= bits.holding([None])
        packed = np.packbits(ones, axis=1)
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, examples, codes = np.unique(keys, return_index=True, return_inverse=True)
        texts = [set_text(list(compress(self._labels, row))) for row in ones[examples].tolist()]
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=missing), pa.array(texts))


def indicator_labels(tables: Sequence[FileTable], options: Options) -> list[str]:
    """The labels: those listed, or else every column that holds only 0 and 1 in some file."""
    if options.labels is not None:
        return list(map(str, options.labels))
    labels: list[str] = []
    for table in tables:
        for name in columns_of_bits(FileSource(table), table.readable()):
            taken = matches([name], "id") or matches([*options.extras_and_id, *labels], name)
            labels += [] if taken else [name]
    for table in tables:
        if (lacking := [x for x in labels if not table.has(x)]) or not labels:
            problem = f"no column {listed(lacking)}" if labels else "no column of 0 and 1"
            remedy = "Every file needs one for each label. To name the labels, pass "
            raise table.error(f"there is {problem}. ", remedy, Option("labels"), ".")
    return labels
