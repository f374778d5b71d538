"""Labels as files spell them, tidied once per distinct value. Nothing here refuses any."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Literal, TypeAlias, get_args

from tallymark.inputs.values import Label

Spelling: TypeAlias = Literal["ask", "merge", "keep"]
"""What is done with `Cat` beside `cat` in files: stop and ask, merge them, or keep both."""
SPELLINGS = get_args(Spelling)
_INTEGER = re.compile(r"([-+]?)(0*)(\d{1,100})([.,]0{1,2}|\.0*)?", re.ASCII)
_FRACTION = re.compile(r"[-+]?(\d*[.,]\d+|\d+(?=e))(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_MAY_BE_A_CODE = re.compile(r"\+\d+|\d+\.00+", re.ASCII)
_PADDED = re.compile(r"-?\d+\.\d*[1-9]0+", re.ASCII)
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
NO_VALUE = re.compile(r"(?i)na|n/a|nan|null|none|#n/a|<na>|\\n")
NEVER_WORDS = "#N/A", "<NA>", "NaN", "\\N"
"""The markers of a missing value that are not taken for words even among other words."""
_EXPONENTIAL = re.compile(r"-?\d\.\d+e\+\d\d", re.ASCII)  # as numpy.savetxt writes any number
_BITS = {"true": "1", "false": "0"}
_TRUTH_VALUES = {"true": True, "false": False}


def tidy(
    spellings: Iterable[str],
    known: Sequence[Label] = (),
    policy: Spelling = "ask",
    *,
    named: Sequence[str] = (),
) -> dict[str, Label | None]:
    """The label of each spelling, or None for an empty cell.

    Spaces around a label, and `.0` after a number, never matter. Letter case and other zeros may,
    so two spellings that differ only so stay apart, unless they spell a `known` label or the policy
    is to "merge" them. Where all labels are numbers, they become numbers. Spellings that the user
    `named` in options are tidied along with the file's, and settle how a class is spelled.
    """
    cleaned = {spelling: _cleaned(spelling) for spelling in (*named, *spellings)}
    if not all(map(_INTEGER.fullmatch, filter(None, cleaned.values()))):
        # Among codes, such as those of diagnoses, 250.00 need not be 250.0.
        cleaned |= {
            spelling: spelling.strip()
            for spelling in cleaned
            if _MAY_BE_A_CODE.fullmatch(spelling.strip())
        }
    if policy == "merge" and not {*_BITS.values()}.isdisjoint(cleaned.values()):
        cleaned = {spelling: _BITS.get(text.lower(), text) for spelling, text in cleaned.items()}
    texts = list(dict.fromkeys(filter(None, cleaned.values())))

    # A text gets a known label if it spells that label exactly, or is alike to it and to no other.
    exact = {_cleaned(str(label)): label for label in known}
    folded = _by_fold(exact if policy != "keep" else ())
    unknown = []
    labels: dict[str, Label | None] = {"": None}
    for text in texts:
        if text in exact:
            labels[text] = exact[text]
            continue
        alike = folded.get(_folded(text), []) if folded else []
        if len(alike) == 1:
            labels[text] = exact[alike[0]]
        else:
            unknown.append(text)

    # The other texts become booleans or numbers if they all are, and otherwise stay text.
    if all(_folded(text) in _TRUTH_VALUES for text in unknown) and policy != "keep" and not known:
        labels |= {text: _TRUTH_VALUES[_folded(text)] for text in unknown}
    else:
        merged = _merged(unknown, policy, {cleaned[spelling] for spelling in named})
        knows_text = any(isinstance(label, str) for label in known)
        numbers = not knows_text and all(
            _INTEGER.fullmatch(name) and _folded(name) == name for name in merged.values()
        )
        labels |= {text: int(name) if numbers else name for text, name in merged.items()}
    return {spelling: labels[text] for spelling, text in cleaned.items()}


def spelling_one_of(labels: Sequence[str], spellings: Iterable[str], policy: Spelling) -> list[str]:
    """The spellings that are empty, or that `tidy` would take for one of these labels."""
    keys = {comparable(label, policy) for label in labels} if spellings else ()
    return [
        spelling
        for spelling in spellings
        if not spelling.strip() or comparable(spelling, policy) in keys
    ]


def comparable(spelling: str, policy: Spelling) -> str:
    """A key that two spellings share if one can be taken for the other."""
    text = _cleaned(spelling) if policy == "keep" else _folded(_cleaned(spelling))
    return _BITS.get(text, text) if policy == "merge" else text


def is_fraction(text: str) -> bool:
    """Whether a spelling is of a number that is not whole."""
    return bool(_FRACTION.fullmatch(text)) and not _INTEGER.fullmatch(_cleaned(text))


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
    markers = {
        text for text in column if NO_VALUE.fullmatch(text.strip()) and text.strip() not in meant
    }
    if not markers:
        return markers
    for texts in (column, beside):
        others = [
            text
            for text in map(_cleaned, texts)
            if text and text not in void and not NO_VALUE.fullmatch(text)
        ]
        if others:
            if all(map(is_number_or_boolean, others)):
                return markers
            break
    return {text for text in markers if text.strip() in NEVER_WORDS}


def is_number_or_boolean(text: str) -> bool:
    """Whether a spelling is of a number or a boolean, beside which `NA` cannot be a word."""
    return (
        bool(_INTEGER.fullmatch(text) or _FRACTION.fullmatch(text)) or text.lower() in _TRUTH_VALUES
    )


def spelled_alike(labels: Iterable[Label | None]) -> Iterator[list[str]]:
    """Each set of labels that "merge" would make one, such as `Cat` and `cat`.

    `True` and `1` are such a set only where there are no other labels but `False` and `0`.
    """
    folds = _by_fold(sorted({str(label) for label in labels if label is not None}))
    yield from (alike for alike in folds.values() if len(alike) > 1)
    if folds.keys() <= {*_BITS, *_BITS.values()}:
        for word, bit in _BITS.items():
            if word in folds and bit in folds:
                yield folds[word] + folds[bit]


def _cleaned(spelling: str) -> str:
    """A spelling without what never matters: outer spaces, Unicode form, a plus sign or `.0`."""
    text = unicodedata.normalize("NFC", spelling.strip())
    if _EXPONENTIAL.fullmatch(text) and (exact := Decimal(text)) == int(exact):
        return str(int(exact))
    if number := _INTEGER.fullmatch(text):
        sign, zeros, digits, _ = number.groups()
        return ("-" if sign == "-" and digits != "0" else "") + zeros + digits
    return text


def _folded(text: str) -> str:
    """What spellings share if they differ only in case, zeros, spacing, width or stray marks."""
    if '"' in text:
        text = _cleaned(text.strip('"')) or text
    if _INTEGER.fullmatch(text):
        return str(int(_cleaned(text)))
    if _PADDED.fullmatch(text):
        return text.rstrip("0")
    plain = text if text.isascii() else _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    return " ".join(plain.split()).casefold().removesuffix(".")


def _by_fold(texts: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for text in texts:
        groups[_folded(text)].append(text)
    return groups


def _merged(texts: Sequence[str], policy: Spelling, named: set[str]) -> dict[str, str]:
    """The spelling that each text takes.

    Under "merge", alike texts take one spelling. Under "ask", they do if just one is `named`.
    """
    merged = {text: text for text in texts}
    may_merge = policy == "merge" or (policy == "ask" and named)
    if not may_merge:
        return merged
    for fold, alike in _by_fold(texts).items():
        chosen = named.intersection(alike)
        if policy == "merge" or len(chosen) == 1:
            name = min(chosen or ([fold] if fold in alike else alike))
            merged |= {text: name for text in alike if text not in chosen}
    return merged
