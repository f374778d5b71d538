"""Columns that describe the rows, as numbers, times or categories. Slices and cuts read these."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark._engine.sums import distinct
from tallymark.errors import InputError, quoted
from tallymark.evidence.columns import CodedColumn
from tallymark.evidence.tidying import NO_VALUE
from tallymark.inputs.column import MISSING_KEY, LabelColumn, Order, decoder
from tallymark.inputs.moments import read_groups
from tallymark.inputs.numbers import read_numbers, type_name
from tallymark.inputs.values import Label, codes_by_label

Kind: TypeAlias = Literal["numbers", "times", "text", "blanks", "other"]
"""Blanks are cells such as `NA`, which suit any kind. Lists and durations are `other`."""

_LONGEST_TEXT = 200
_FEW_TEXTS = 20
_NUMERIC_TYPE = re.compile(r"u?int\d|float|double|decimal")
_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d")
_NUMBER = r" *[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)? *"
_NUMBER_OR_DATE = re.compile(r"\W?\d[\d.,]*(\W|$)|\w+\.? \d\d?, \d{4}")
_CUT = re.compile(rf"(.+): *(day|week|month|year|{_NUMBER}(?:,{_NUMBER})*)", re.IGNORECASE)
_TO_THE_MINUTE = "U16"  # which leaves off any zone, so that a time is read as its clock showed it


class Covariate(NamedTuple):
    """One column. Its `values` are numbers, minutes since 1970, or positions in its `texts`.

    A missing number or time is NaN, and a missing text is None.
    """

    kind: Kind
    values: Array
    texts: Sequence[str | None] = ()

    @classmethod
    def of(cls, column: Any, name: str) -> "Covariate":
        """Read a column of any container. Times with a zone keep their local clock time."""
        if getattr(getattr(column, "type", None), "tz", None):  # NumPy would give these in UTC
            column = column.cast("string")
        elif getattr(getattr(column, "dtype", None), "time_zone", None):
            column = column.dt.replace_time_zone(None)
        readers = [
            lambda: cls.of_labels(read_groups(column, name)),
            lambda: cls.of_numbers(read_numbers(column, name, apart=False)),
        ]
        if _NUMERIC_TYPE.match(type_name(column)):
            readers.reverse()
        for read in readers:
            with suppress(InputError, NotImplementedError):  # Arrow cannot convert every type
                return read()  # type: ignore[no-untyped-call]
        return cls.of_other(len(column))

    @classmethod
    def of_numbers(cls, numbers: Array) -> "Covariate":
        """Copy some numbers, as float32 if that loses nothing."""
        if numbers.size != len(numbers):
            return cls.of_other(len(numbers))
        numbers = _as_written(numbers.ravel()) if numbers.itemsize == 4 else numbers.flatten()
        with np.errstate(over="ignore"):
            narrow = numbers.astype(np.float32)
        loses_digits = ((narrow < numbers) | (narrow > numbers)).any()  # `!=` would count NaN
        return cls("numbers", numbers if loses_digits else narrow)

    @classmethod
    def of_other(cls, rows: int) -> "Covariate":
        return cls("other", np.zeros(rows, np.int8), [None])

    @classmethod
    def of_labels(cls, column: LabelColumn) -> "Covariate":
        """Text that spells only numbers, or only times, is read as those."""
        if len(column.keys) != column.shape[0]:
            return cls.of_other(column.shape[0])
        _, codes, labels, _ = CodedColumn.of(column)
        texts = [
            None if label is None else str(label).strip()[:_LONGEST_TEXT] or None
            for label in labels
        ]
        cells = [text if text and not NO_VALUE.fullmatch(text) else "" for text in texts]
        if not any(cells):
            return cls("blanks", codes, texts)
        with suppress(ValueError):
            if all(_DATE.match(cell) for cell in cells if cell):
                iso_texts = np.strings.replace(np.array(cells, _TO_THE_MINUTE), "/", "-")
                times = iso_texts.astype("M8[m]")
                minutes = np.where(np.isnat(times), np.nan, times.view(np.int64))
                return cls("times", minutes[codes])
            if not any("_" in cell for cell in cells):  # which Python would take as a spacer
                numbers = np.array([float(cell or "nan") for cell in cells])
                if not (abs(numbers) >= 2**53).any():  # such codes would run together
                    return cls.of_numbers(numbers[codes])
        return cls("text", codes, texts)

    @classmethod
    def joined(cls, parts: Sequence["Covariate"]) -> "Covariate":
        """The rows of one part after another. If the parts differ in kind, they are all text."""
        kinds = {part.kind for part in parts} - {"blanks"}
        if "other" in kinds:
            return cls.of_other(sum(len(part.values) for part in parts))
        if kinds in ({"numbers"}, {"times"}):
            kind = kinds.pop()
            return cls(kind, np.concatenate([part.measured(kind, "") for part in parts]))
        column = CodedColumn.joined([part.as_text() for part in parts])
        return cls("text", column.codes, column.values)

    def rows(self, chosen: Array | slice) -> "Covariate":
        """Some of the rows, without the texts that none of them has."""
        if self.kind in ("numbers", "times"):
            return self._replace(values=self.values[chosen])
        column = CodedColumn("", self.values[chosen], self.texts).pruned()
        return self._replace(values=column.codes, texts=column.values)

    def measured(self, kind: Kind, name: str) -> Array:
        """The values of a column that must hold numbers, or times."""
        if self.kind == kind:
            return self.values
        if self.kind == "other":
            raise InputError(f"{quoted(name)} must hold {kind}, and not lists, bytes or durations.")
        if self.missing().all() or self.kind == "blanks":
            return np.full(len(self.values), np.nan, np.float32)
        texts = filter(None, self.as_text().values)
        misfits = (text for text in texts if not (NO_VALUE.fullmatch(text) or _fits(text, kind)))
        example = next(misfits, "")
        wanted = "dates in the form 2026-01-31" if kind == "times" else kind
        raise InputError(f"{quoted(name)} must hold {wanted}, and it holds {quoted(example)}.")

    def looks_like_numbers_or_dates(self) -> bool:
        """Whether the column is text, most of which looks like numbers or dates."""
        alike = sum(bool(_NUMBER_OR_DATE.match(text or "")) for text in self.texts)
        return alike > max(len(self.texts) / 2, _FEW_TEXTS)

    def missing(self) -> Mask:
        if self.kind in ("numbers", "times"):
            return np.asarray(np.isnan(self.values))
        return self.as_text().holding([None])

    def as_text(self) -> CodedColumn:
        if self.kind not in ("numbers", "times"):
            return CodedColumn("", self.values, self.texts)
        values, codes = np.unique(self.values, return_inverse=True)
        spell = time_text if self.kind == "times" else number_text
        texts = [spell(value) if value == value else None for value in values.tolist()]  # not NaN
        return CodedColumn("", codes, texts)


def _fits(text: str, kind: Kind) -> bool:
    """Whether a text, read on its own, is a number or a time."""
    return Covariate.of_labels(read_groups([text], "")).kind == kind


def _as_written(narrow: Array) -> Array:
    """Float32 values as the decimals that they stand for, so that 0.7 is not below 0.7."""
    wide = narrow.astype(np.float64)
    with np.errstate(all="ignore"):
        scale = 10 ** (6 - np.floor(np.log10(abs(wide)))).clip(0, 22)
        short = (wide * scale).round() / scale
        return np.where(short.astype(np.float32) == narrow, short, wide)


def number_text(number: float) -> str:
    """A number with no more digits than it needs."""
    return f"{number:.15g}"


def time_text(minutes: float) -> str:
    """A time as ISO 8601 has it. Midnight is the date alone."""
    return str(np.datetime64(int(minutes), "m")).removesuffix("T00:00")


class Cut(NamedTuple):
    """What makes groups of a column: the edges of ranges of numbers, or a period of time."""

    column: str
    at: str | tuple[float, ...]

    @classmethod
    def parse(cls, text: str) -> "Cut | None":
        """Read `age:30,45,60` or `day:week`. Any other text is a column's name, and gives None."""
        if not (match := _CUT.fullmatch(text)):
            return None
        column, at = match.groups()
        if at.isalpha():
            return cls(column, at.lower())
        edges = set(map(float, at.split(",")))
        return cls(column, tuple(sorted(edges)))

    def groups(self, covariate: Covariate) -> LabelColumn:
        """The group of each row."""
        names: Sequence[Label]
        if isinstance(self.at, str):
            values = covariate.measured("times", self.column)
            days = np.nan_to_num(values).astype(np.int64) // (24 * 60)
            first = days.min(initial=0)
            days, keys = distinct(days - first, days.max(initial=0) - first + 1)
            names = [_period(day, self.at) for day in (days + first).astype("M8[D]").tolist()]
            order = None
        else:
            values = covariate.measured("numbers", self.column)
            keys = np.searchsorted(self.at, values, "right")
            edges = list(map(number_text, self.at))
            between = (f"{low} to under {high}" for low, high in pairwise(edges))
            names = [f"under {edges[0]}", *between, f"{edges[-1]} and over"]
            order = Order(tuple(names), declared=True)
        places = codes_by_label(dict.fromkeys(names))
        codes = np.array([places[name] for name in names], np.int32).take(keys)
        codes[np.isnan(values)] = MISSING_KEY
        return LabelColumn(quoted(self.column), codes, codes.shape, decoder([*places]), order)


def _period(day: Any, period: str) -> Label:
    """The name of the period that a date is in. Such names sort in the order of time."""
    year, week, _ = day.isocalendar()
    names = {"week": f"{year:04}-W{week:02}", "month": str(day)[:7], "year": day.year}
    return names.get(period, str(day))  # type: ignore[no-any-return]
