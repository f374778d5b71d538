"""Users' names in little room: cut so that they can still be told apart."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from tallymark.errors import printable

_REST_OF_WORD = re.compile(r"[^\s_/,:;]{0,6}")
_RIGHT_TO_LEFT = (
    "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]"
)
_RIGHT_TO_LEFT_NAME = rf"{_RIGHT_TO_LEFT}(?:[ _./-]*(?:{_RIGHT_TO_LEFT}|[0-9]+(?![.,]?[0-9])))*"


def isolated(text: str, start: str, end: str) -> str:
    """The text with marks around each right-to-left name, which would reorder its neighbours."""
    return text if text.isascii() else re.sub(_RIGHT_TO_LEFT_NAME, rf"{start}\g<0>{end}", text)


def short_names(names: Iterable[str], limit: int) -> dict[str, str]:
    """Each name as printable text of about `limit` characters at most, and no two alike.

    A long name loses its middle. Names that would then look alike keep the part in which they
    differ, and are numbered if even that is too long.
    """
    short = {name: _cut(name, limit) for name in names}
    for alike in _clashes(short):
        prefix_length = _common_prefix_length(alike)
        suffix_length = _common_prefix_length([name[prefix_length:][::-1] for name in alike])
        cores = {name: name[prefix_length : len(name) - suffix_length] for name in alike}
        room = max(0, limit - 6 - max(map(len, cores.values()))) // 2
        for name, core in cores.items():
            head = name[:prefix_length] if prefix_length <= room + 3 else f"{name[:room]}..."
            if suffix_length <= room + 3:
                tail = name[len(name) - suffix_length :]
            else:
                tail = f"...{name[len(name) - room :]}"
            short[name] = head + _cut(core, limit - 6) + tail
    for alike in _clashes(short):
        for position, name in enumerate(sorted(alike), 1):
            short[name] = f"{_cut(name, limit - 2 - len(str(position)))} #{position}"
    return {name: printable(text) for name, text in short.items()}


def text_width(text: str) -> int:
    """How many columns of a terminal some text takes."""
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)


def _cut(text: str, limit: int) -> str:
    """Shorten a text to the limit by leaving out its middle."""
    if len(text) <= limit:
        return text
    head = limit // 2
    tail = limit - head - 3
    return f"{text[:head]}...{text[len(text) - tail :]}"


def _common_prefix_length(texts: list[str]) -> int:
    """The length of the texts' common start, without the word in which they first differ."""
    first, last = min(texts), max(texts)
    differences = (i for i, (a, b) in enumerate(zip(first, last, strict=False)) if a != b)
    shared = next(differences, len(first))
    word = _REST_OF_WORD.match(first[:shared][::-1])
    return shared - (word.end() if word else 0)


def _clashes(short: dict[str, str]) -> list[list[str]]:
    """The groups of names that have the same short form."""
    owners = defaultdict(list)
    for name, text in short.items():
        owners[text].append(name)
    return [names for names in owners.values() if len(names) > 1]
