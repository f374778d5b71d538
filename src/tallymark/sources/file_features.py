"""A file's columns as the numbers, text, bytes and vectors that models read."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tallymark._engine.arrays import Array
from tallymark.errors import InputError, quoted
from tallymark.files.numbers import NumberReader
from tallymark.files.table import FileTable, NotNumbersError, blaming
from tallymark.inputs.arrow import decoded, is_text, raw_numbers
from tallymark.inputs.set_text import is_set_text
from tallymark.inputs.tables import DECLARE_IT, Feature, as_feature, read_only, vectors_of


class TurnedToTextError(Exception):
    """A feature that was guessed to be numbers holds text. The argument is the feature's name."""


class FeatureReader:
    """Reads one feature of one file, batch by batch."""

    def __init__(self, feature: Feature, table: FileTable) -> None:
        self._feature = feature
        self._name = quoted(feature.name)
        self._typed = table.typed
        self._numbers = NumberReader(table, feature.name)
        self._trims = not table.typed and (
            feature.guessed or table.layout.format in ("csv", "workbook")
        )

    def __call__(self, column: Any) -> Array:
        column = decoded(column)
        if self._feature.type == "vector":
            return read_only(self._vectors(column))
        if self._feature.type == "bytes":
            return as_feature(column.to_pylist(), self._feature)
        if self._feature.type == "text":
            return self._texts(column)
        if self._feature.guessed and self._typed and is_text(column):
            raise TurnedToTextError(self._feature.name)
        if pa.types.is_integer(column.type) and self._typed and not column.null_count:
            return read_only(raw_numbers(column))
        try:
            numbers = self._numbers(column)
        except NotNumbersError:
            if (booleans := _as_booleans(column)) is not None:
                column = booleans
                numbers = self._numbers(column)
            elif self._feature.guessed:
                raise TurnedToTextError(self._feature.name) from None
            else:
                raise
        all_booleans = pa.types.is_boolean(column.type) and not column.null_count
        return read_only(numbers.astype(bool) if all_booleans else numbers)

    def _texts(self, column: Any) -> Array:
        cells = column.to_pylist()
        if pa.types.is_nested(column.type) or any(map(is_set_text, cells[:100])):
            raise InputError(f"{self._name} holds neither numbers nor text. {DECLARE_IT}")
        if self._trims:
            cells = [(cell.strip() or None) if isinstance(cell, str) else cell for cell in cells]
        return as_feature(cells, self._feature)

    def _vectors(self, column: Any) -> Array:
        if is_text(column):
            return as_feature(list(map(_as_list, column.to_pylist())), self._feature)
        if not hasattr(column, "value_lengths") or pa.types.is_nested(column.type.value_type):
            return as_feature(column.to_pylist(), self._feature)
        lengths = raw_numbers(column.value_lengths().fill_null(-1))
        return vectors_of(lengths, self._numbers(column.flatten()), self._name)


def _as_booleans(column: Any) -> Any:
    """Text that only says true or false, as booleans. Otherwise None."""
    if not is_text(column):
        return None
    words = pc.utf8_lower(pc.utf8_trim_whitespace(column.cast(pa.string())))
    words = pc.if_else(pc.is_in(words, pa.array(["", "na"])), None, words)
    all_booleans = set(words.unique().to_pylist()) <= {"true", "false", None}
    return pc.equal(words, "true") if all_booleans else None


def _as_list(cell: str | None) -> object:
    """Parse a cell as JSON. Other text is returned as it is, to be refused later."""
    try:
        return json.loads(cell.lstrip()) if cell else None
    except (ValueError, RecursionError):
        return cell


def guess_types(features: Sequence[Feature], tables: Iterable[FileTable]) -> list[Feature]:
    """The features, with a type for those that have none: numbers if the first rows are."""
    untyped = [feature for feature in features if feature.type is None]
    if not untyped:
        return list(features)
    guesses = {feature: Feature(feature.name, "number", guessed=True) for feature in untyped}
    for table in tables:
        with blaming(table.error):
            columns = [table.find(feature.name) for feature in untyped]
            if batch := next(table.batches(columns), None):
                for feature, column in zip(untyped, batch, strict=True):
                    try:
                        FeatureReader(guesses[feature], table)(column)
                    except TurnedToTextError:
                        guesses[feature] = Feature(feature.name, "text", guessed=True)
                break
    return [guesses.get(feature, feature) for feature in features]
