"""Labels as files spell them, tidied once per distinct value."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from typing import Literal, TypeAlias, get_args

from tallymark.errors import InputError, Option, quoted
from tallymark.inputs.values import Label

Spelling: TypeAlias = Literal["ask", "merge", "keep"]
"""What is done with `Cat` beside `cat` in files: stop and ask, merge them, or keep both."""
SPELLINGS = get_args(Spelling)
_KEEP = Option("spelling", "keep")
_WHOLE = re.compile(r"([-+]?)(0*)(\d{1,100})([.,]0{1,2}|\.0*)?", re.ASCII)
_FRACTION = re.compile(r"[-+]?(\d*[.,]\d+|\d+(?=e))(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_PARTS = re.compile(r"[^\s|;,\[\]{}()'\"]+")
NO_VALUE = re.compile(r"(?i)na|n/a|nan|null|none|#n/a|<na>|\\n")
NEVER_WORDS = "#N/A", "<NA>", "NaN", "\\N"
_EXPONENTIAL = re.compile(r"-?\d\.\d+e\+\d\d", re.ASCII)  # as numpy.savetxt writes any number
_BITS = {"true": "1", "false": "0"}
_TRUTH_VALUES = {"true": True, "false": False}


def tidy(
    spellings: Iterable[str],
    known: Sequence[Label] = (),
    policy: Spelling = "ask",
    *,
    classes: bool = True,
    named: Sequence[str] = (),
) -> dict[str, Label | None]:
    """The label of each spelling, or None for an empty cell.

    Spaces around a label, and `.0` after a number, never matter. Letter case and leading zeros may,
    so two spellings that differ only so are an error, unless they spell a `known` label or the
    policy says to "merge" or "keep" them. Where all labels are numbers, they become numbers.
    Spellings that the user `named` in options are tidied along with the file's, and like known
    labels they settle how a class is spelled. Unlike groups, `classes` may not look like scores
    or sets.
    """
    cleaned = {spelling: _cleaned(spelling) for spelling in (*named, *spellings)}
    if policy == "merge" and not {*_BITS.values()}.isdisjoint(cleaned.values()):
        cleaned = {spelling: _BITS.get(text.lower(), text) for spelling, text in cleaned.items()}
    texts = list(dict.fromkeys(filter(None, cleaned.values())))
    exact = {_cleaned(str(label)): label for label in known}
    folded = _by_fold(exact)
    unknown = []
    labels: dict[str, Label | None] = {"": None}
    for text in texts:
        alike = [text] if text in exact else folded.get(_folded(text), []) * (policy != "keep")
        if len(alike) == 1:
            labels[text] = exact[alike[0]]
        else:
            unknown.append(text)
    if classes and policy != "keep":
        _refuse_sets(unknown, named)
    if all(_folded(text) in _TRUTH_VALUES for text in unknown) and policy != "keep" and not known:
        labels |= {text: _TRUTH_VALUES[_folded(text)] for text in unknown}
    else:
        merged = _merged(unknown, policy, {cleaned[spelling] for spelling in named})
        numbers = not any(isinstance(label, str) for label in known) and _are_numbers(
            merged.values()
        )
        if classes and policy != "keep":
            refuse_scores([text for text in unknown if text not in named])
        labels |= {text: int(name) if numbers else name for text, name in merged.items()}
    return {spelling: labels[text] for spelling, text in cleaned.items()}


def spelling_one_of(labels: Sequence[str], spellings: Iterable[str], policy: Spelling) -> list[str]:
    """The spellings that are empty, or that `tidy` would take for one of these labels."""

    def key(spelling: str) -> str:
        text = _cleaned(spelling) if policy == "keep" else _folded(_cleaned(spelling))
        return _BITS.get(text, text) if policy == "merge" else text

    keys = {*map(key, labels)} if spellings else ()
    return [spelling for spelling in spellings if not spelling.strip() or key(spelling) in keys]


def refuse_scores(texts: Sequence[str]) -> None:
    """Refuse labels that are all numbers, and not all whole."""
    fractional = next((text for text in texts if _FRACTION.fullmatch(text)), None)
    if fractional and all(_FRACTION.fullmatch(text) or _WHOLE.fullmatch(text) for text in texts):
        raise InputError(
            f"the label {quoted(fractional)} looks like a score. Pass scores with ",
            Option("scores"),
            " or, if these really are classes, pass ",
            _KEEP,
            ".",
        )


def missing_markers(
    column: Collection[str],
    meant: Collection[str],
    void: Collection[str],
    beside: Iterable[str] = (),
) -> set[str]:
    """The spellings in a column that stand for a missing value, unless they are `meant` as labels.

    A word such as `NA` does if the column has nothing else but numbers, booleans and void labels.
    If it has nothing else at all, the values `beside` it decide.
    """
    markers = {x for x in column if NO_VALUE.fullmatch(x.strip()) and x.strip() not in meant}
    for texts in (column, beside) if markers else ():
        rest = [
            x for x in map(_cleaned, texts) if x and x not in void and not NO_VALUE.fullmatch(x)
        ]
        if rest and all(map(is_number_or_boolean, rest)):
            return markers
        if rest:
            break
    return {text for text in markers if text.strip() in NEVER_WORDS}


def is_number_or_boolean(text: str) -> bool:
    """Whether a spelling is one beside which `NA` cannot be a word."""
    return (
        bool(_WHOLE.fullmatch(text) or _FRACTION.fullmatch(text)) or text.lower() in _TRUTH_VALUES
    )


def refuse_booleans_beside_bits(labels: Iterable[Label | None]) -> None:
    """Refuse `True` beside `1` where there are only such labels. In Python they are one class."""
    texts = {str(label).lower(): label for label in labels if label is not None}
    for word, bit in _BITS.items():
        if word in texts and bit in texts and texts.keys() <= {*_BITS, *_BITS.values()}:
            raise _ambiguous(texts[word], texts[bit])


def _ambiguous(one: object, other: object) -> InputError:
    return InputError(
        f"the labels {quoted(one)} and {quoted(other)} may be one class or two. Pass ",
        Option("spelling", "merge"),
        " to make them one, or ",
        _KEEP,
        " to keep both.",
    )


def _refuse_sets(texts: Sequence[str], named: Sequence[str]) -> None:
    """Refuse two labels that list the same parts in another order, such as `a|b` and `b|a`."""
    seen: dict[frozenset[str], tuple[list[str], str]] = {}
    for text in texts:
        if text not in named and len(parts := _PARTS.findall(text)) > 1:
            order, other = seen.setdefault(frozenset(parts), (parts, text))
            if order != parts and sorted(order) == sorted(parts) and not _FRACTION.fullmatch(text):
                raise InputError(
                    f"the labels {quoted(other)} and {quoted(text)} look like one set of labels in "
                    "two orders. Pass what stands between them as ",
                    Option("multilabel"),
                    " or, if these really are two classes, pass ",
                    _KEEP,
                    ".",
                )


def _cleaned(spelling: str) -> str:
    text = unicodedata.normalize("NFC", spelling.strip())
    if _EXPONENTIAL.fullmatch(text) and (exact := Decimal(text)) == int(exact):
        return str(int(exact))
    if number := _WHOLE.fullmatch(text):
        sign, zeros, digits, _ = number.groups()
        return ("-" if sign == "-" and digits != "0" else "") + zeros + digits
    return text


def _folded(text: str) -> str:
    """What spellings share if they differ only in case, zeros, spacing, width or stray marks."""
    text = _cleaned(text.strip('"')) or text if '"' in text else text
    if _WHOLE.fullmatch(text):
        return str(int(text))
    plain = text if text.isascii() else _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    return " ".join(plain.split()).casefold().removesuffix(".")


def _by_fold(texts: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for text in texts:
        groups[_folded(text)].append(text)
    return groups


def _merged(texts: Sequence[str], policy: Spelling, named: set[str]) -> dict[str, str]:
    if policy == "keep":
        return {text: text for text in texts}
    merged: dict[str, str] = {}
    for fold, alike in _by_fold(texts).items():
        if chosen := named.intersection(alike):
            merged |= {text: text if text in chosen else min(chosen) for text in alike}
            if len(chosen) == 1 or len(chosen) == len(alike):
                continue
        if len(alike) > 1 and policy == "ask":
            raise _ambiguous(*alike[:2])
        merged |= dict.fromkeys(alike, fold if fold in alike else min(alike))
    return merged


def _are_numbers(texts: Iterable[str]) -> bool:
    return all(_WHOLE.fullmatch(text) and str(int(text)) == text for text in texts)


def matches(header: Sequence[str], name: str) -> list[int]:
    """The positions of the columns that answer to a name."""
    exact = [i for i, column in enumerate(header) if column == name]
    return exact or [i for i, column in enumerate(header) if _plain(column) == _plain(name)]


def _plain(name: str) -> str:
    name = name.removeprefix("# ")  # as NumPy starts a header
    return " ".join(name.replace("_", " ").replace("-", " ").split()).casefold()
