"""Stored JSON: parsed within limits, and checked for its format number."""

import json
from typing import TypeAlias

from tallymark.errors import InputError, quoted

Json: TypeAlias = "bool | int | float | str | list[Json] | dict[str, Json] | None"
FORMAT = 1
MOST_BYTES = 1 << 28
"""256 MiB, which holds a matrix of about 12 million non-empty cells."""


def parse_json(text: str | bytes) -> object:
    """The value of a JSON text."""
    if not isinstance(text, str | bytes):
        raise InputError(f"Expected the text of a JSON document, not {quoted(text)}.")
    if len(text) > MOST_BYTES:
        raise InputError(f"The JSON is larger than the limit of {MOST_BYTES >> 20} MiB.")
    try:
        return json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except RecursionError:
        raise InputError("The JSON is nested far too deeply to be one of tallymark's.") from None
    except ValueError as error:
        raise InputError(f"This is not valid JSON: {error}.") from None


def to_json(document: object) -> str:
    """Strict JSON, in ASCII, so that it survives any terminal or pipe. `parse_json` opens it."""
    text = json.dumps(document, allow_nan=False)
    if len(text) > MOST_BYTES:
        raise InputError(
            f"This JSON would pass the limit of {MOST_BYTES >> 20} MiB, and could not be opened "
            "again. Pickle a matrix or a tally instead, or store fewer groups at a time."
        )
    return text


def checked_document(
    document: object, what: str, *keys: str, newest: int = FORMAT
) -> dict[str, object]:
    """Check that a JSON value is an object of a format we can read, and has these keys."""
    if not isinstance(document, dict) or "format" not in document:
        raise InputError(f'This JSON is not {what}: it needs to be an object with a "format".')
    if type(document["format"]) is not int or not 1 <= document["format"] <= newest:
        raise InputError(
            f"This JSON has format {quoted(document['format'])}, and this tallymark reads format "
            f"{newest}. If a newer release wrote it, upgrade."
        )
    for key in keys:
        if key not in document:
            raise InputError(f'This JSON is not {what}: it has no "{key}".')
    return document
