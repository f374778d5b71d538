"""A file's columns as the batches that a job takes."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from tallymark._engine.arrays import Array
from tallymark.errors import InputError, quoted
from tallymark.evidence.batch import RawBatch, ScoreColumn, Selection
from tallymark.evidence.clusters import Clusters, read_clusters
from tallymark.evidence.covariates import Covariate
from tallymark.files.fields import is_list
from tallymark.files.table import NOT_ONE_LABEL, Batch, FileTable
from tallymark.inputs.arrow import decoded, read_arrow
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.numbers import narrow_precision, read_numbers, read_weights
from tallymark.inputs.set_text import SET_MARK, as_json
from tallymark.inputs.values import Label
from tallymark.sources.row_choice import Reader, row_choosing_reader

_CELLS_TRIED_FIRST = 100


def batch_reader(table: FileTable, selection: Selection) -> Callable[[Batch], RawBatch]:
    """A reader of the arrays of a selection's `names`. Labels stay spelled as in the file."""
    read = row_choosing_reader(selection, partial(_reader, table))
    names = selection.names
    return lambda batch: read(dict(zip(names, batch, strict=True)))


def _reader(table: FileTable, selection: Selection) -> Reader:
    number_readers, feature_readers, covariate_readers = {}, {}, {}
    covariate_names = [*selection.covariates, *(cut.column for cut in selection.cuts.values())]
    if selection.numbers or selection.features or covariate_names:
        # These are slow to import, and labels do without them.
        from tallymark.files.numbers import NumberReader
        from tallymark.sources.file_features import FeatureReader

        number_readers = {name: NumberReader(table, name) for name in selection.numbers}
        feature_readers = {feature: FeatureReader(feature, table) for feature in selection.features}
        covariate_readers = {
            name: partial(_read_covariate, NumberReader(table, name), name)
            for name in covariate_names
        }

    def read(arrays: Mapping[str, Any]) -> RawBatch:
        rows = len(next(iter(arrays.values())))
        numbers = {name: reader(arrays[name]) for name, reader in number_readers.items()}
        scores = {
            model: [
                ScoreColumn(name, numbers[name], narrow_precision(arrays[name])) for name in names
            ]
            for model, names in selection.scores.items()
        }
        covariates = {name: reader(arrays[name]) for name, reader in covariate_readers.items()}
        labels = {}
        for role, name in selection.labels.items():
            if cut := selection.cuts.get(role):
                labels[role] = cut.groups(covariates[name])
            else:
                labels[role] = read_spellings(arrays[name], name)
        weights, clusters = selection.weights, selection.clusters
        return RawBatch(
            rows,
            labels,
            scores,
            read_weights(numbers[weights], (rows,), quoted(weights)) if weights else None,
            _read_ids(arrays[clusters], clusters) if clusters else None,
            {
                feature.key: reader(arrays[feature.name])
                for feature, reader in feature_readers.items()
            },
            {name: covariates[name] for name in selection.covariates},
        )

    return read


def _read_covariate(as_numbers: Callable[[Any], Array], name: str, column: Any) -> Covariate:
    """Read a column as numbers if it can be, else as times, and else as labels."""
    kind = _value_type(column)
    if pa.types.is_nested(kind) or re.search(r"binary|duration|time\d", str(kind)):
        return Covariate.of_other(len(column))
    if not pa.types.is_boolean(kind):
        with suppress(InputError):
            as_numbers(column[:_CELLS_TRIED_FIRST])  # A whole column of words is slow to refuse.
            return Covariate.of_numbers(as_numbers(column))
    # Nearly every time is distinct, so reading times as labels, through Python, would be slow.
    with suppress(pa.ArrowException):
        _as_minutes(column[:_CELLS_TRIED_FIRST])
        return Covariate("times", _as_minutes(column))
    return Covariate.of_labels(read_spellings(column, name))


def _as_minutes(column: Any) -> Array:
    """Times in the form of ISO 8601, as their clocks showed them. A missing one is NaN."""
    import pyarrow.compute as pc

    times = decoded(column)
    if not pa.types.is_temporal(times.type):
        times = pc.utf8_slice_codeunits(times, 0, len("2026-01-31T09:30")).cast(pa.timestamp("s"))
    elif getattr(times.type, "tz", None):
        times = pc.local_timestamp(times)
    times = pc.floor_temporal(times, unit="minute").cast(pa.timestamp("s"))
    return read_numbers(times.cast(pa.int64()).cast(pa.float64()), "times") // 60


def _read_ids(column: Any, name: str) -> Clusters | None:
    """The ids of clusters, without surrounding spaces. A blank id is missing."""
    ids = read_spellings(column, name)

    def trimmed(keys: Array) -> list[Label | None]:
        return [(id.strip() or None) if isinstance(id, str) else id for id in ids.labels_of(keys)]

    return read_clusters(ids._replace(decode=trimmed) if ids.decode else ids, ids.shape, name)


def read_spellings(column: Any, name: str) -> LabelColumn:
    """Read a column as labels. Whatever its type in the file, each can be spelled as text."""
    kind = _value_type(column)
    if is_list(kind) and not pa.types.is_nested(kind.value_type):
        column = _set_texts(decoded(column))
    elif pa.types.is_nested(kind):
        raise InputError(f"{quoted(name)} holds a {kind} in each row, {NOT_ONE_LABEL}")
    elif pa.types.is_temporal(kind):
        column = column.cast(pa.string())
    return read_arrow(without_fractions(column), quoted(name))


def _set_texts(lists: Any) -> Any:
    """The `set_text` of each list. Only the distinct items go through Python."""
    import pyarrow.compute as pc

    items = decoded(lists.flatten()).dictionary_encode("encode")
    texts = pa.array(map(as_json, items.dictionary.to_pylist()), pa.large_string())
    starts = np.append(0, pc.list_value_length(lists).fill_null(0).to_numpy().cumsum())
    spelled = pa.LargeListArray.from_arrays(starts, texts.take(items.indices), mask=lists.is_null())
    joined = pc.binary_join(spelled, pa.scalar(SET_MARK, pa.large_string()))
    return pc.binary_replace_slice(joined, 0, 0, SET_MARK)


def without_fractions(column: Any) -> Any:
    """Floats and decimals as integers, or else as text with every digit and null for NaN."""
    kind = _value_type(column)
    if not (pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
        return column
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.int64())
    import pyarrow.compute as pc

    column = decoded(column)
    if pa.types.is_decimal(kind):  # Arrow pads to the scale, and writes a zero as 0E-10.
        padding = r"^(0)E-\d+$|\.0*$|(\.\d*[1-9])0+$"
        return pc.replace_substring_regex(column.cast(pa.string()), padding, r"\1\2")
    numbers = column.cast(pa.float64())
    integral = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 2.0**63))
    digits = numbers.cast(pa.int64(), safe=False).cast(pa.string())
    texts = pc.if_else(integral, digits, column.cast(pa.string()))
    return pc.if_else(pc.is_nan(numbers), None, texts)


def _value_type(column: Any) -> Any:
    return column.type.value_type if pa.types.is_dictionary(column.type) else column.type
