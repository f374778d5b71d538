"""Values that mark a row: as right or wrong, as having a label, or as one that `where` keeps."""

from collections.abc import Iterable
from typing import NamedTuple

from tallymark._engine.arrays import Mask
from tallymark.evidence.columns import CodedColumn
from tallymark.evidence.tidying import NO_VALUE, Spelling, comparable, is_fraction
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.moments import as_text

RIGHT, WRONG = "right", "wrong"
"""The one true class of a job with `correct`, and what a model says where it errs."""


def as_bit(value: object) -> str | None:
    """`"1"` or `"0"` for any spelling of those or of a boolean, and None for a missing value.

    Any other value comes back as text.
    """
    text = as_text(value).strip()
    return None if not text or NO_VALUE.fullmatch(text) else comparable(text, "merge")


def is_partial_credit(value: object) -> bool:
    """Whether a mark is a fraction, or a usual word for one."""
    text = as_text(value).strip()
    return is_fraction(text) or text.lower() in ("p", "partial")


class WhereFilter(NamedTuple):
    """The values that `where` keeps in one column. They match as spellings of a label do."""

    values: Iterable[object]
    spelling: Spelling = "merge"

    def rows(self, column: LabelColumn) -> Mask:
        """Which rows of a column have one of the values."""
        wanted = {comparable(as_text(value), self.spelling) for value in self.values}
        coded = CodedColumn.of(column).mapped(
            lambda value: comparable(as_text(value), self.spelling)
        )
        return coded.holding(wanted)
