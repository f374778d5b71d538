"""A file's columns as the chunks that a job takes."""

from collections.abc import Iterator
from contextlib import suppress
from operator import call
from typing import Any

import pyarrow as pa

from tallymark._engine.arrays import Array
from tallymark.counts.clusters import Clusters, read_clusters
from tallymark.errors import InputError, quoted
from tallymark.files.chunks import Chunk, Selection, set_text
from tallymark.files.fields import is_list
from tallymark.files.table import NOT_ONE_LABEL, Batch, FileTable
from tallymark.inputs.arrow import decoded, read_arrow
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.numbers import read_weights
from tallymark.inputs.values import Label


def read_chunks(
    table: FileTable, selection: Selection, decimal: str | None, piece: range | None = None
) -> Iterator[Chunk]:
    """The rows of a file, or of some of its pieces. Labels are still spelled as in the file."""
    first, readers, features = len(selection.labels), [], []
    stop = first + len(selection.numbers) + bool(selection.weights)
    if selection.names[first:stop] or selection.features:
        # These are slow to import, and labels do without them.
        from tallymark.files.features import FeatureReader
        from tallymark.files.numbers import NumberReader

        readers = [NumberReader(x, table.delimiter, decimal) for x in selection.names[first:stop]]
        features = [FeatureReader(x, table, decimal) for x in selection.features]

    def chunk(batch: Batch) -> Chunk:
        numbers = list(map(call, readers, batch[first:]))
        weights = numbers.pop() if selection.weights else None
        weights = read_weights(weights, (len(batch[0]),), quoted(selection.weights))
        arrays = list(map(call, features, batch[stop:]))
        labels = list(map(read_spellings, batch, selection.labels))
        reached = selection.reached(batch[first:], numbers)
        ids = _read_ids(batch[-1], selection.clusters) if selection.clusters else None
        return Chunk(labels, numbers, weights, arrays, reached, ids)

    batches = table.batches(list(map(table.find, selection.names)), piece)
    yield from table.mapped(chunk, batches, piece)


def _read_ids(column: Any, name: str) -> Clusters | None:
    read = read_spellings(column, name)

    def trimmed(keys: Array) -> list[Label | None]:
        return [x.strip() or None if isinstance(x, str) else x for x in read.labels_of(keys)]

    return read_clusters(read._replace(decode=trimmed) if read.decode else read, read.shape, name)


def read_spellings(column: Any, name: str) -> LabelColumn:
    """Key a batch's column. Whatever its type in the file, it can be spelled as text."""
    kind = _value_type(column)
    if is_list(kind) and not pa.types.is_nested(kind.value_type):
        texts = [x if x is None else set_text(x) for x in column.to_pylist()]
        column = pa.array(texts, pa.string())
    elif pa.types.is_nested(kind):
        raise InputError(f"{quoted(name)} holds a {kind} in each row, {NOT_ONE_LABEL}")
    elif pa.types.is_temporal(kind) or pa.types.is_decimal(kind):
        column = column.cast(pa.string())
    return read_arrow(without_floats(column), quoted(name))


def without_floats(column: Any) -> Any:
    """Floats as integers, or else as text with every digit of a whole number and null for NaN."""
    if not pa.types.is_floating(_value_type(column)):
        return column
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.int64())
    import pyarrow.compute as pc

    column = decoded(column)
    numbers = column.cast(pa.float64())
    whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 2.0**63))
    digits = numbers.cast(pa.int64(), safe=False).cast(pa.string())
    return pc.if_else(pc.is_nan(numbers), None, pc.if_else(whole, digits, column.cast(pa.string())))


def _value_type(column: Any) -> Any:
    return column.type.value_type if pa.types.is_dictionary(column.type) else column.type
