"""A cell that holds a list, as one text, so that it is counted as it was written."""

import json
from collections.abc import Sequence
from typing import Any

from tallymark.inputs.values import Label, as_label

_SET_MARK = "\x1f\x1e"


def set_text(items: Sequence[object]) -> str:
    """A row's several labels as one text, so that such rows are counted like any others."""
    return _SET_MARK + json.dumps(items, default=str)


def is_set_text(value: object) -> bool:
    """Whether a value is the `set_text` of some labels."""
    return isinstance(value, str) and value.startswith(_SET_MARK)


def set_values(text: str) -> list[Any]:
    """The items of a `set_text` that are not null, whether or not they are labels."""
    return [item for item in json.loads(text[len(_SET_MARK) :]) if item is not None]


def set_items(text: str) -> list[Label]:
    """The labels of a `set_text`."""
    items = [as_label(item, "A list of labels") for item in set_values(text)]
    return [item for item in items if item is not None]
