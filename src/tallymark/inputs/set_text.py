"""A cell that holds a list, as one text, so that it is counted as it was written.

Each item is written as two control characters and then its JSON. JSON never holds a raw control
character, so the text can be split again.
"""

import json
from collections.abc import Sequence
from typing import Any

ITEM_BREAK, _JSON_MARK = "\x1f", "\x1e"
SET_MARK = ITEM_BREAK + _JSON_MARK
NULL_PIECE = _JSON_MARK + "null"
as_json = json.JSONEncoder(default=str).encode


def set_text(items: Sequence[object]) -> str:
    """A row's several labels as one text, so that such rows are counted like any others."""
    return SET_MARK + SET_MARK.join(map(as_json, items))


def is_set_text(value: object) -> bool:
    """Whether a value is the `set_text` of some labels."""
    return isinstance(value, str) and value.startswith(SET_MARK)


def item_of(piece: object) -> Any:
    """The item that a piece of a split cell stands for, or None if it is empty or null."""
    if not isinstance(piece, str):
        return piece
    if piece.startswith(_JSON_MARK):
        return json.loads(piece[1:] or "null")
    return piece.strip() or None
