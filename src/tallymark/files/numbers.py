"""Numbers written as text, with a decimal point or a decimal comma."""

from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallymark._engine.arrays import Array, Mask
from tallymark.errors import Option, RowError, Wording, quoted
from tallymark.evidence.tidying import NO_VALUE
from tallymark.files.table import FileTable, NotNumbersError
from tallymark.files.text import holds_any, starts_and_octets
from tallymark.inputs.arrow import decoded, is_text, null_rows, raw_numbers, true_rows
from tallymark.inputs.numbers import read_numbers, refusal

_NO_NUMBER = f"^(|{NO_VALUE.pattern})$"
_GROUPING = {".": ",", ",": "."}
_SPACERS = " '\u2019\u00a0\u202f"


def _fits_mark(text: Any, decimal: str) -> Mask:
    """Which cells are missing, or are numbers with this decimal mark."""
    integer = rf"\d+|[1-9]\d{{0,2}}([{_GROUPING[decimal]}{_SPACERS}]\d{{3}})+"
    mantissa = rf"({integer})([{decimal}]\d*)?|[{decimal}]\d+"
    number = rf"(?i)^[-+]?(({mantissa})(e[-+]?\d+)?|inf|infinity)$"
    # Inverting twice makes a null count as fitting.
    return ~true_rows(pc.invert(pc.match_substring_regex(text, f"{number}|{_NO_NUMBER}")))


class NumberReader:
    """Reads one column of one file, batch by batch, with one decimal mark throughout."""

    def __init__(self, table: FileTable, name: str) -> None:
        self._table = table
        self._column = name
        self._name = quoted(name)
        self._decimal = table.layout.decimal

    def __call__(self, column: Any) -> Array:
        """The numbers, with NaN for an empty cell."""
        column = decoded(column)
        if pa.types.is_decimal(column.type):
            return self._from_numerals(column.cast(pa.string()))
        if not is_text(column):
            return self._from_typed(column)
        column = column.cast(pa.string())
        if self._decimal is None and holds_any(starts_and_octets(column)[1], b".,"):
            self._decimal = self._sniffed_mark(column)
        decimal = self._decimal or "."
        if decimal == ".":
            with suppress(pa.ArrowInvalid):
                return self._from_numerals(column)

        text = pc.utf8_trim_whitespace(column)
        bad = ~_fits_mark(text, decimal)
        if bad.any():
            words = bad & ~_fits_mark(text, _GROUPING[decimal])
            if words.any():
                error = self._refusal(text, words, "is not a number", "Mend it.")
                raise NotNumbersError(*error.args)
            problem = "has another decimal mark than the rest"
            raise self._refusal(text, bad, problem, "Use one throughout.")
        plain = pc.replace_substring_regex(text, f"[{_GROUPING[decimal]}{_SPACERS}]", "")
        plain = pc.replace_substring_regex(pc.replace_substring(plain, ",", "."), _NO_NUMBER, "nan")
        return self._from_numerals(plain)

    def _sniffed_mark(self, current: Any) -> str:
        """Find the decimal mark from any number in the column that can be read only one way."""
        rest = (batch[0] for batch in self._table.batches([self._table.find(self._column)]))
        has_commas = False
        for column in filter(is_text, map(decoded, chain([current[:100], current], rest))):
            text = pc.utf8_trim_whitespace(column)
            points, commas = _fits_mark(text, "."), _fits_mark(text, ",")
            if (points != commas).any() or not points.all():  # A word is refused later.
                return "." if points.sum() >= commas.sum() else ","
            has_commas |= holds_any(starts_and_octets(text)[1], b",")
        # Semicolons come from places where 1.234 can mean more than a thousand.
        if has_commas or self._table.layout.delimiter == ";":
            unclear = true_rows(pc.match_substring_regex(current, "[.,]"))
            choices = Option("decimal", "."), " or ", Option("decimal", ",")
            remedy = "Say which is the decimal mark: ", choices
            raise self._refusal(current, unclear, "could mean thousands or decimals", remedy)
        return "."

    def _from_numerals(self, text: Any) -> Array:
        """Parse plain numerals as floats. Integers that floats cannot tell apart are refused."""
        numbers = self._from_typed(text.cast(pa.float64()))
        huge = abs(numbers) >= 2**53
        if huge.any():
            integers = true_rows(pc.match_substring_regex(text, r"^[-+]?\d+(\.0*)?$"))
            overflown = np.isinf(numbers) & true_rows(pc.match_substring_regex(text, r"\d"))
            merged = (huge & integers) | overflown
            if merged.any():
                problem = "is past 2**53, where floats cannot tell whole numbers apart"
                raise self._refusal(text, merged, problem, "Shift or scale the column.")
        return numbers

    def _refusal(self, text: Any, bad: Mask, problem: str, remedy: Wording) -> RowError:
        example = quoted(text[int(bad.argmax())].as_py())
        return refusal(bad, f"{self._name} {problem} (such as {example})", remedy)

    def _from_typed(self, column: Any) -> Array:
        """The numbers of a column that is not text, with NaN for a null."""
        if pa.types.is_boolean(column.type) or pa.types.is_null(column.type):
            column = column.cast(pa.float64())
        if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            raise NotNumbersError(
                f"{self._name} is a {column.type}", len(column), 0, "It must be a number."
            )
        numbers, nulls = raw_numbers(column), null_rows(column)
        if nulls is None:
            return read_numbers(numbers, self._name)
        return np.where(nulls, np.nan, read_numbers(np.where(nulls, 0, numbers), self._name))
