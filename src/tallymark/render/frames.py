"""Results as data frames, for users who have pandas or polars."""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, TypeAlias, cast

from tallymark.errors import MissingExtraError

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

FrameColumns: TypeAlias = dict[str, Sequence[str | int | float | None]]


class DataFrameMixin:
    """Gives data frames to a result that can list its columns."""

    __slots__ = ()

    def to_columns(self) -> FrameColumns:
        """The result as plain lists, by column name.

        Returns:
            A list for each column, by its name.

        >>> import tallymark
        >>> matrix = tallymark.confusion(["cat", "cat", "cat", "dog"], ["cat", "cat", "dog", "dog"])
        >>> matrix.support.to_columns()
        {'label': ['cat', 'dog'], 'support': [3, 1]}
        """
        raise NotImplementedError

    def to_pandas(self) -> "pd.DataFrame":
        """`to_columns` as a pandas data frame.

        Returns:
            A new frame. pandas must be installed.

        >>> import tallymark
        >>> matrix = tallymark.confusion(["cat", "cat", "cat", "dog"], ["cat", "cat", "dog", "dog"])
        >>> matrix.recall.to_pandas().shape
        (2, 2)
        """
        return cast("pd.DataFrame", self._frame("pandas"))

    def to_polars(self) -> "pl.DataFrame":
        """`to_columns` as a polars data frame.

        Returns:
            A new frame. polars must be installed.

        >>> import tallymark
        >>> matrix = tallymark.confusion(["cat", "cat", "cat", "dog"], ["cat", "cat", "dog", "dog"])
        >>> matrix.recall.to_polars().columns
        ['label', 'recall']
        """
        return cast("pl.DataFrame", self._frame("polars"))

    def _frame(self, library: str) -> object:
        try:
            module = import_module(library)
        except ModuleNotFoundError:
            message = f"{library} is not installed. Install it, or use .to_columns()."
            raise MissingExtraError(message) from None
        return module.DataFrame(self.to_columns())
