"""The labels that a `score` job's values stand for: spellings in files, and sets of labels."""

import re
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import chain
from typing import TypeAlias, cast

import attrs

from tallymark.counts.coding import Distinct
from tallymark.errors import InputError, Option, listed, quoted
from tallymark.files.chunks import Chunk, is_set_text, set_items, set_text, set_values
from tallymark.files.spelling import Spelling, refuse_booleans_beside_bits
from tallymark.files.table import FileError, matches
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.numbers import refusal
from tallymark.inputs.policy import Rules
from tallymark.inputs.values import Label, as_labels, of_one_kind
from tallymark.pipeline.job import Job, Tidy
from tallymark.pipeline.labels import Speller, refuse_ids, values_of
from tallymark.pipeline.reading import Reading
from tallymark.pipeline.truth import own_name

_MARK = re.compile(r"[01](\.0*)?|true|false", re.IGNORECASE)
_PRINTED = re.compile(r"\s*(\[[^\]]*\]|\{[^}]*\}|(set|c)?\([^)]*\))\s*")
Found: TypeAlias = list[list[Label | None]]
"""The distinct values of the truth, and of each column of predictions."""


def spelled(
    job: Job,
    reading: Reading,
    read: Chunk,
    rows: int,
    policy: Spelling | None,
    separator: str | None,
) -> Job:
    """The job once all the values of its label columns are known.

    Files, for which there is a `policy`, only then have labels. Cells of several labels are told by
    their values too.
    """
    names, split = reading.selection.labels, reading.selection.classes
    if separator is None:
        with reading.sources.first.blamed() if policy else nullcontext():
            for name, column in zip(names, read.labels[:split], strict=False):
                _refuse_sequences(name, column)
    found = [values_of(column) for column in read.labels]
    classes, groups = found[:split], found[split:]
    sets = separator is not None or any(map(is_set_text, chain(*classes)))
    if policy is None:
        if not sets:
            return job
        job, tidy = _of_sets(job, reading, classes, None, separator)
        return attrs.evolve(job, tidies=[tidy] * split + [None] * len(groups))
    try:
        for i in range(split if sets else 0, len(names)):  # each row may have a set of its own
            refuse_ids(names[i], set(found[i]), reading.max_classes, rows)
        spellers = [Speller([values], policy, classes=False) for values in groups]
        if sets:
            job, tidy = _of_sets(job, reading, classes, policy, separator)
        else:
            job, tidy = _of_spellings(job, reading, classes, policy)
    except FileError:
        raise
    except InputError as error:
        raise FileError(f"{reading.sources.title}: ", error) from None
    return attrs.evolve(job, tidies=[*[tidy] * split, *spellers])


def _of_spellings(job: Job, reading: Reading, found: Found, policy: Spelling) -> tuple[Job, Tidy]:
    order, void = job.rules.order, list(job.rules.ignore)
    _refuse_split_names([*job.named, *void], found)
    answers = len(job.predicted) * (job.rules.unlisted == "wrong")
    spell = Speller(found, policy, named=[*job.named, *void], void=void, answers=answers)
    if order is None:
        _refuse_repeated_header(reading, found)
        for name, values in zip(job.predicted, found[1:], strict=True):
            _refuse_disjoint(reading.selection.labels[0], found[0], name, values, spell)
        if policy == "ask":
            refuse_booleans_beside_bits(map(spell, chain(*found)))
    scored = as_labels(map(spell, job.scores), "scores")
    unscored = {*map(spell, found[0])} - {None, *scored, *map(spell, void)}
    if unscored and job.names and order is None and [*job.scores][:2] == [0, 1]:
        raise InputError(
            f"the truth holds {listed(sorted(unscored, key=str))}, and an array does not say "
            "which class each of its scores is for. List the classes in that order as ",
            Option("labels"),
            ".",
        )
    labels, ignore = order and map(spell, order.labels), cast(Iterable[Label], map(spell, void))
    rules = Rules.of(labels, job.rules.missing, ignore, job.rules.unlisted)
    scores = dict(zip(scored, job.scores.values(), strict=True))
    return attrs.evolve(job, scores=scores, rules=rules), spell


def _of_sets(
    job: Job, reading: Reading, found: Found, policy: Spelling | None, separator: str | None
) -> tuple[Job, Tidy]:
    """Each cell becomes the text of its sorted labels, so that equal sets are equal labels."""
    if policy and separator is None:
        _refuse_lists_of_one(reading.selection.labels, found)
    if (
        job.scores
        or job.rules.ignore
        or "wrong" in (job.rules.missing, job.rules.unlisted)
        or reading.selection.clusters
    ):
        options = (
            *((Option(x), ", ") for x in ("scores", "ignore", "clusters", "unlisted")),
            "or ",
            Option("missing", "wrong"),
        )
        raise InputError("Rows of several labels each do not take ", options, ".")
    _refuse_repeated_header(reading, found)
    # Delimited text has no other way to write a row without labels than an empty cell.
    delimited = any(file.delimiter for file in reading.sources.files)
    blank: list[Label] | None = [] if delimited else None
    cells = {x: blank if x is None else _items(x, separator) for x in chain(*found)}
    items = dict.fromkeys(x for some in cells.values() for x in some or ())
    _refuse_marks([some for some in cells.values() if some], items)
    for name, values in zip(reading.selection.labels, found, strict=False):
        _refuse_printed_lists(name, values)
    spell = Speller([items], policy, named=job.named) if policy else lambda x: x
    named = as_labels(map(spell, job.named))
    of_one_kind({*map(spell, items)} - {None})  # type: ignore[arg-type]
    texts = {
        cell: None if some is None else set_text(sorted({*map(spell, some)} - {None}, key=repr))
        for cell, some in cells.items()
    }
    rules = Rules.of(named or None, job.rules.missing, None)
    return attrs.evolve(job, rules=rules, tags=named), texts.get


def _refuse_sequences(name: str, column: LabelColumn) -> None:
    """Refuse lists that are no sets of labels: those of scores, and those that repeat a label."""
    name = own_name(name)
    lists = [set_values(str(x)) for x in Distinct.of(column).labels if is_set_text(x)]
    if len({*map(len, lists)}) == 1 and all(x in (0, 1) for items in lists for x in items):
        return  # a mark for each label has a refusal of its own
    for items in lists:
        if any(isinstance(x, float) and 0 < x % 1 < 1 for x in items):
            raise InputError(
                f"{quoted(name)} holds a list of scores in each row. Name each class's with ",
                Option("scores"),
                f", from {quoted(f'{name}[0]')} to {quoted(f'{name}[{len(items) - 1}]')}.",
            )
        if len({*map(repr, items)}) < len(items):
            raise InputError(
                f"{quoted(name)} has a list that repeats a label ({listed(items, 6)}), so it is a "
                "sequence and no set. Save a row for each item, as pandas' explode does given both "
                "columns. Or pass ",
                Option("multilabel", ","),
                " if the lists are sets, whose order and repeats mean nothing.",
            )


def _items(cell: Label, separator: str | None) -> list[Label]:
    if is_set_text(cell):
        return set_items(str(cell))
    if separator is None or not isinstance(cell, str):
        return [cell]
    return [item for item in map(str.strip, cell.split(separator)) if item]


def _refuse_marks(cells: Sequence[list[Label]], items: Iterable[Label]) -> None:
    """Refuse a 0 or a 1 for each label, which would be read as the two labels 0 and 1."""
    if not all(_MARK.fullmatch(str(item)) for item in items):
        return
    lengths = set(map(len, cells))
    if any(len({*some}) < len(some) for some in cells) or (len(lengths) == 1 and lengths != {1}):
        raise InputError(
            "the lists hold only 0 and 1, so they may mark labels and not name them. List the "
            "names of each row's labels, or pass the marks to tallymark.multilabel."
        )


def _refuse_lists_of_one(names: Sequence[str], found: Found) -> None:
    """Refuse lists of one answer beside plain labels, which are hardly meant as sets."""
    lists = [[set_items(str(x)) for x in values if is_set_text(x)] for values in found]
    if not all(lists) and all(len(items) <= 1 for some in lists for items in some):
        name = next(name for name, some in zip(names, lists, strict=False) if some)
        raise InputError(
            f"{quoted(name)} holds a list of one label in each row. Name that label as "
            f"{quoted(own_name(name) + '[0]')} or, for sets of labels, pass ",
            Option("multilabel", ","),
            ".",
        )


def _refuse_split_names(named: Sequence[Label], found: Found) -> None:
    """Refuse a list of labels that was cut at the comma inside one of them."""
    texts = [str(name).strip() for name in named]
    values = {str(x).strip() for x in chain(*found)} if named[1:] else set[str]()
    for value in sorted(x for x in values if "," in x and x not in texts):
        parts = [part.strip() for part in value.split(",")]
        if {*parts} <= {*texts} and not {*parts} <= values:
            raise InputError(
                f"the label {quoted(value)} has a comma, and its parts were named as labels. In a "
                f"list on the command line, put it in double quotes: '\"{value[:60]}\"'."
            )


def _refuse_printed_lists(name: str, values: Sequence[Label | None]) -> None:
    texts = [x for x in values if isinstance(x, str) and not is_set_text(x)]
    if texts and all(map(_PRINTED.fullmatch, texts)):
        raise InputError(
            f"{quoted(name)} holds lists that were printed with their brackets ({listed(texts)}). "
            "Join each row's labels with only a separator, or save the lists as Parquet or JSON "
            "Lines."
        )


def _refuse_repeated_header(reading: Reading, found: Found) -> None:
    # The first name of a file that was appended to another still has its byte-order mark.
    own = [
        [x for x in values if isinstance(x, str) and matches([x.strip('\ufeff"')], name)]
        for name, values in zip(reading.selection.labels, found, strict=False)
    ]

    def refuse(chunk: Chunk) -> None:
        if (rows := chunk.labels[0].rows_with(own[0])).any():
            remedy = (
                "Pass the parts as separate files, pass ",
                Option("header", False),
                " if there is no header, ",
                Option("header", True),
                " if the columns are named by numbers or, if that is a class, list it in ",
            )
            problem = f"{chunk.labels[0].name} holds its own name, as if the header were repeated,"
            raise refusal(rows, problem, (remedy, Option("labels"), "."))

    layout = reading.sources.layout
    numbered = layout.sure_header and all(map(str.isdigit, reading.selection.labels[: len(own)]))
    if all(own) and layout.header and not numbered:
        reading.locate(refuse)


def _refuse_disjoint(
    truth: str, true: list[Label | None], name: str, called: list[Label | None], spell: Speller
) -> None:
    ours, theirs = (
        {x: None for x in map(spell, values) if x is not None} for values in (true, called)
    )
    if ours and theirs and ours.keys().isdisjoint(theirs):
        raise InputError(
            f"{quoted(truth)} holds {listed(ours)} and {quoted(name)} holds {listed(theirs)}: no "
            "label in common. Spell them alike or, if every row really is wrong, list them all in ",
            Option("labels"),
            ".",
        )
