"""Numbers written as text, with a decimal point or a decimal comma."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallymark._engine.arrays import Array, Mask
from tallymark.errors import Option, RowError, Wording, quoted
from tallymark.files.table import NotNumbersError
from tallymark.inputs.arrow import decoded, is_text, null_rows, raw_numbers, true_rows
from tallymark.inputs.numbers import read_numbers, refusal
from tallymark.inputs.spelling import NO_VALUE

_NO_NUMBER = f"^(|{NO_VALUE.pattern})$"
_SPACERS = " '\u2019\u00a0\u202f"


def _pattern(decimal: str) -> str:
    grouping = "," if decimal == "." else "."
    whole = rf"\d+|[1-9]\d{{0,2}}([{grouping}{_SPACERS}]\d{{3}})+"
    return rf"(?i)^[-+]?((({whole})([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?|inf|infinity)$"


class NumberReader:
    """Reads one column of one file, batch by batch. Its decimal mark, once shown, must hold."""

    def __init__(self, name: str, delimiter: str | None, decimal: str | None) -> None:
        self._name, self._decimal = quoted(name), decimal
        # Semicolons come from places where 1.234 can mean more than a thousand.
        self._trusts_points = delimiter != ";"

    def __call__(self, column: Any) -> Array:
        """The numbers, with NaN for an empty cell."""
        column = decoded(column)
        if pa.types.is_decimal(column.type):
            return self._parsed(column.cast(pa.string()))
        if not is_text(column):
            return self._stored(column)
        column = column.cast(pa.string())
        if self._decimal == "." or (self._decimal is None and self._trusts_points):
            with suppress(pa.ArrowInvalid):
                numbers = self._parsed(column)
                if self._decimal is None and pc.any(pc.match_substring(column, ".")).as_py():
                    self._decimal = "."
                return numbers
        text = pc.utf8_trim_whitespace(column)
        empty = ~true_rows(pc.invert(pc.match_substring_regex(text, _NO_NUMBER)))
        decimal = self._decimal_mark(text, empty)
        grouping = "," if decimal == "." else "."
        plain = pc.replace_substring_regex(text, f"[{grouping}{_SPACERS}]", "")
        plain = pc.replace_substring_regex(pc.replace_substring(plain, ",", "."), _NO_NUMBER, "nan")
        return self._parsed(plain)

    def _parsed(self, text: Any) -> Array:
        """Plain numerals as floats, unless a float would take two of them for one."""
        numbers = self._stored(text.cast(pa.float64()))
        if (huge := abs(numbers) >= 2**53).any():
            whole = true_rows(pc.match_substring_regex(text, r"^[-+]?\d+(\.0*)?$"))
            overflown = np.isinf(numbers) & true_rows(pc.match_substring_regex(text, r"\d"))
            if (merged := huge & whole | overflown).any():
                problem = "is past 2**53, where floats cannot tell whole numbers apart"
                raise self._refusal(text, merged, problem, "Shift or scale the column.")
        return numbers

    def _decimal_mark(self, text: Any, empty: Mask) -> str:
        fits = {
            mark: empty | true_rows(pc.match_substring_regex(text, _pattern(mark))) for mark in ".,"
        }
        if (words := ~(fits["."] | fits[","])).any():
            error = self._refusal(text, words, "is not a number", "Mend it.")
            raise NotNumbersError(*error.args)
        possible = [mark for mark in self._decimal or ".," if fits[mark].all()]
        if not possible:
            bad = ~fits[self._decimal or max(".,", key=lambda mark: fits[mark].sum())]
            raise self._refusal(
                text, bad, "has another decimal mark than the rest", "Use one throughout."
            )
        if len(possible) == 1:
            self._decimal = possible[0]
            return self._decimal
        unclear = true_rows(pc.match_substring_regex(text, "," if self._trusts_points else "[.,]"))
        if unclear.any():
            remedy = (
                "Say which is the decimal mark: ",
                Option("decimal", "."),
                " or ",
                Option("decimal", ","),
            )
            raise self._refusal(text, unclear, "could mean thousands or decimals", remedy)
        if pc.any(pc.match_substring(text, ".")).as_py():
            self._decimal = "."
        return "."

    def _refusal(self, text: Any, bad: Mask, problem: str, remedy: Wording) -> RowError:
        example = quoted(text[int(bad.argmax())].as_py())
        return refusal(bad, f"{self._name} {problem} (such as {example})", remedy)

    def _stored(self, column: Any) -> Array:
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
