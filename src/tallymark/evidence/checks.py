"""The checks of whether a job's input may have been misunderstood.

Each looks at the distinct values of all the rows, so no batch or order of rows decides it. It can
refuse, and never changes a number.
"""

import re
import sys
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from tallymark.errors import InputError, Option, listed, quoted
from tallymark.evidence.count_table import TRUTH, CountTable
from tallymark.evidence.job import Job
from tallymark.evidence.spelling import Speller
from tallymark.inputs.numbers import refusal
from tallymark.inputs.set_text import is_set_text, set_items, set_values
from tallymark.inputs.spelling import matches, refuse_booleans_beside_bits, refuse_scores

MOST_CLASSES = 1_000_000
_FEWEST_ROWS_OF_IDS = 200
_MARK = re.compile(r"[01](\.0*)?|true|false", re.IGNORECASE)
_PRINTED = re.compile(r"\s*(\[[^\]]*\]|\{[^}]*\}|(set|c)?\([^)]*\))\s*")


def run_checks(table: CountTable, speller: Speller) -> None:
    """Make the checks that apply. Models that are run have said what their classes are."""
    job = speller.job
    if job.known:
        return
    if speller.sets and job.multilabel is None:
        _refuse_sequences(speller)
    refuse_ids(table, job, complete=True)
    if job.header and (speller.sets or job.labels is None):
        _refuse_repeated_header(table, speller)
    if speller.sets or job.spelling:
        for check in _OF_SETS if speller.sets else _OF_SPELLINGS:
            check(speller)


def refuse_ids(table: CountTable, job: Job, *, complete: bool = False) -> None:
    """Refuse a file's column with too many values or, once `complete`, nearly one for each row."""
    free_text = job.multilabel or job.unlisted == "wrong" or job.known
    most = job.max_classes or (sys.maxsize if free_text else None)
    limit, rows = most or MOST_CLASSES, table.rows_in() if complete and most is None else 0
    for column in table.columns.values() if job.spelling else ():
        values = column.values
        if len(values) > limit and len(set(values) - {None, ""}) > limit:
            problem = f"more than {limit:,} different values"
        elif rows >= _FEWEST_ROWS_OF_IDS and len(values) > 0.98 * rows:
            problem = f"{len(values):,} different values in {rows:,} rows"
        else:
            continue
        if not any(map(is_set_text, values)):  # each row may have a set of its own
            refuse_scores([str(value) for value in islice(values, 100) if value])
            raise InputError(
                f"{column.name} has {problem}, so it looks like an id, not a class. Name another "
                "column or, if there really are so many, pass ",
                Option("max_classes"),
                " with their number.",
            )


def _written(speller: Speller) -> Iterator[tuple[str, list[Any]]]:
    """The name and the values of the truth, and of each column of predictions."""
    return zip(speller.job.names, speller.classes.values(), strict=False)


def _refuse_repeated_header(table: CountTable, speller: Speller) -> None:
    # The first name of a file that was appended to another still has its byte-order mark.
    own_names = (
        [x for x in values if isinstance(x, str) and matches([x.strip('\ufeff"')], name)]
        for name, values in _written(speller)
    )
    truth = table.columns[TRUTH]
    if (rows := truth.holding(next(own_names))).any() and all(own_names):
        remedy = (
            "Pass the parts as separate files, pass ",
            Option("header", False),
            " if there is no header, ",
            Option("header", True),
            " if the columns are named by numbers or, if that is a class, list it in ",
            Option("labels"),
            ".",
        )
        problem = f"{truth.name} holds its own name, as if the header were repeated,"
        raise refusal(rows, problem, remedy)


def _refuse_split_names(speller: Speller) -> None:
    """Refuse a list of labels that was cut at the comma inside one of them."""
    named = {str(name).strip() for name in (*speller.job.named, *speller.job.ignore)}
    values = {str(x).strip() for x in chain(*speller.classes.values()) if len(named) > 1}
    for value in sorted(x for x in values - named if "," in x):
        parts = {part.strip() for part in value.split(",")}
        if parts <= named and not parts <= values:
            raise InputError(
                f"the label {quoted(value)} has a comma, and its parts were named as labels. In a "
                f"list on the command line, put it in double quotes: '\"{value[:60]}\"'."
            )


def _refuse_unlike_labels(speller: Speller) -> None:
    """Refuse a model that has no label in common with the truth, and `True` beside `1`.

    A truth of one class shows nothing, since a small shard may well be all wrong.
    """
    job = speller.job
    if job.labels is not None:
        return
    true, *called = (
        sorted({*map(speller.spellings[role], values)} - {None}, key=str)
        for role, values in speller.classes.items()
    )
    for name, own in zip(job.names[1:], called, strict=False):
        if len(true) > 1 and own and job.unlisted == "raise" and set(true).isdisjoint(own):
            raise InputError(
                f"{quoted(job.names[0])} holds {listed(true)} and {quoted(name)} holds "
                f"{listed(own)}: no label in common. Spell them alike or, if every row really is "
                "wrong, list them all in ",
                Option("labels"),
                ".",
            )
    if job.spelling == "ask":
        refuse_booleans_beside_bits(chain(true, *called))


def _refuse_sequences(speller: Speller) -> None:
    """Refuse lists that are no sets of labels: those of scores, and those that repeat a label."""
    for name, values in _written(speller):
        lists = [set_values(value) for value in values if is_set_text(value)]
        if len({*map(len, lists)}) == 1 and all(x in (0, 1) for x in chain(*lists)):
            continue  # a mark for each label has a refusal of its own
        for items in lists:
            if any(isinstance(x, float) and 0 < x % 1 < 1 for x in items):
                raise InputError(
                    f"{quoted(name)} holds a list of scores in each row. Name each class's with ",
                    Option("scores"),
                    f", from {quoted(f'{name}[0]')} to {quoted(f'{name}[{len(items) - 1}]')}.",
                )
            if len({*map(repr, items)}) < len(items):
                raise InputError(
                    f"{quoted(name)} has a list that repeats a label ({listed(items, 6)}), so it "
                    "is a sequence and no set. Save a row for each item, as pandas' explode does "
                    "given both columns. Or pass ",
                    Option("multilabel", ","),
                    " if the lists are sets, whose order and repeats mean nothing.",
                )


def _refuse_lists_of_one(speller: Speller) -> None:
    """Refuse a file's lists of one answer beside plain labels, which are hardly meant as sets."""
    if speller.job.multilabel or not speller.job.spelling:
        return
    lists = {name: [*filter(is_set_text, values)] for name, values in _written(speller)}
    if not all(lists.values()) and all(len(set_items(x)) <= 1 for x in chain(*lists.values())):
        name = next(filter(lists.get, lists))
        raise InputError(
            f"{quoted(name)} holds a list of one label in each row. Name that label as "
            f"{quoted(name + '[0]')} or, for sets of labels, pass ",
            Option("multilabel", ","),
            ".",
        )


def _refuse_options_of_one_label(speller: Speller) -> None:
    job = speller.job
    if job.scores or "wrong" in (job.missing, job.unlisted):
        options = Option("scores"), ", ", Option("unlisted"), " or ", Option("missing", "wrong")
        raise InputError("Rows of several labels each do not take ", options, ".")


def _refuse_marks(speller: Speller) -> None:
    """Refuse a 0 or a 1 for each label, which would be read as the two labels 0 and 1."""
    cells = list(filter(None, speller.items.values()))
    if not all(_MARK.fullmatch(str(item)) for item in chain(*cells)):
        return
    lengths = set(map(len, cells))
    if any(len({*some}) < len(some) for some in cells) or (len(lengths) == 1 and lengths != {1}):
        raise InputError(
            "the lists hold only 0 and 1, so they may mark labels and not name them. List the "
            "names of each row's labels, or pass the marks to tallymark.multilabel."
        )


def _refuse_printed_lists(speller: Speller) -> None:
    for name, values in _written(speller):
        texts = [x for x in values if isinstance(x, str) and x and not is_set_text(x)]
        if texts and all(map(_PRINTED.fullmatch, texts)):
            raise InputError(
                f"{quoted(name)} holds lists that were printed with their brackets "
                f"({listed(texts)}). Join each row's labels with only a separator, or save the "
                "lists as Parquet or JSON Lines."
            )


_OF_SPELLINGS: tuple[Callable[[Speller], None], ...] = _refuse_split_names, _refuse_unlike_labels
_OF_SETS = _refuse_lists_of_one, _refuse_options_of_one_label, _refuse_marks, _refuse_printed_lists
