"""The checks of whether a job's input may have been misunderstood. They all stand in `CHECKS`.

Each looks at the counts of all the rows, so no batch or order of rows decides it. It can refuse,
and never changes a number. A check is here only if an ordinary mistake would otherwise give a wrong
number, and each has an option that overrides it.
"""

import heapq
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import chain, product
from typing import Any, Literal, NamedTuple, TypeAlias

import attrs
import numpy as np

from tallymark._engine.arrays import Mask
from tallymark.errors import InputError, Option, Wording, listed, quoted
from tallymark.evidence.columns import CodedColumn
from tallymark.evidence.count_table import CountTable
from tallymark.evidence.item_lists import ItemLists
from tallymark.evidence.job import Job
from tallymark.evidence.marks import as_bit, is_partial_credit
from tallymark.evidence.spelling import Speller
from tallymark.evidence.tidying import is_fraction, is_number_or_boolean, spelled_alike
from tallymark.inputs.numbers import refusal
from tallymark.inputs.set_text import is_set_text
from tallymark.inputs.tables import matches
from tallymark.inputs.values import Label

_KEEP, _LABELS, _SETS = Option("spelling", "keep"), Option("labels"), Option("multilabel", ",")
_FEWEST_ROWS_OF_IDS = 200
_MARK = re.compile(r"(?i)[01](\.0*)?|true|false")
_PRINTED = re.compile(r"\s*(\[[^\]]*\]|\{[^}]*\}|(set|c)?\([^)]*\))\s*")
_PYTHON_LIST = re.compile(r"[\[{(]('[^']*',?\s*)+[\]})]")
_ITEM = re.compile(r"(?:\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}|[^|;,])+")
"""What stands between the separators of a cell, which count only outside brackets."""
_USUAL_NAME = re.compile(r"(?i)truth|gold|target|labels?|pred(icted|ictions?)?|y_(true|pred)")
_RULE = re.compile(r":?(---+|===+):?")
_TOTAL = re.compile(r"(?i)((grand |sub)?totals?|sum|count|average|mean|accuracy):?")
_ENCODINGS = "utf-8", "gbk", "big5", "cp932", "cp949", "cp874", *(f"cp125{i}" for i in range(9))
_MOST_RECODED = 200


class Doubt(NamedTuple):
    """A problem that a check found, and what to do if it is a mistake.

    With `rows`, the doubt is about those entries of the table, and is void if it marks none.
    """

    problem: str
    advice: Wording
    rows: Mask | None = None


Doubts: TypeAlias = Iterator[Doubt]


@attrs.frozen(slots=False)
class WrittenValues:
    """The counted values of a job as they were written, and the labels that they would give."""

    table: CountTable
    speller: Speller

    @property
    def job(self) -> Job:
        return self.speller.job

    @cached_property
    def columns(self) -> list[CodedColumn]:
        """The truth, and then each column of predictions."""
        return [self.table.columns[role] for role in self.speller.classes]

    def by_name(self) -> Iterator[tuple[str, CodedColumn]]:
        """Each of the `columns`, with the name that it has in its own file."""
        return zip(self.job.names, self.columns, strict=False)

    @cached_property
    def labels(self) -> list[set[Label]]:
        """The labels of the truth, and then of each column of predictions."""
        spelled = self.speller.spelled
        return [set(spelled[role].all_values()) - {None} for role in self.speller.classes]

    @cached_property
    def unnamed(self) -> dict[str, None]:
        """The labels that no option names, as sorted text. Only these are ever in doubt."""
        named = self.speller.named((*self.job.named, *self.job.ignore))
        return dict.fromkeys(sorted(map(str, set().union(*self.labels).difference(named))))


def _ids_as_labels(written: WrittenValues) -> Doubts:
    """Find a column in which nearly every row has its own value, as ids and scores do."""
    truth, *predictions = written.columns
    rows = written.table.rows_in()
    job = written.job
    if rows < _FEWEST_ROWS_OF_IDS or job.labels is not None or job.unlisted != "raise":
        return
    for predicted in predictions:
        few, many = sorted((truth, predicted), key=lambda column: len(column.values))
        if not len(many.values) > 0.98 * rows > 2 * len(few.values):
            continue
        texts = [str(value).strip() for value in many.values if value]
        if all(map(is_number_or_boolean, texts)) or set(few.values).isdisjoint(many.values):
            fractions = any(map(is_fraction, texts))
            yield Doubt(
                f"{many.name} has {len(many.values):,} different values in {rows:,} rows, so "
                f"it looks like {'a score' if fractions else 'an id'}, not a class",
                ("Pass scores with ", Option("scores"), ".")
                if fractions
                else "Name another column.",
            )


def _scores_as_labels(written: WrittenValues) -> Doubts:
    fraction = next(filter(is_fraction, written.unnamed), None)
    if fraction and all(map(is_number_or_boolean, written.unnamed)):
        advice = (
            ("Pass scores with ", Option("scores"), ", or list such classes in ", _LABELS, ". "),
            ("Remove it if it is in a row of means, and if it is a wrong answer, pass "),
            (Option("unlisted", "wrong"), "."),
        )
        yield Doubt(f"the label {quoted(fraction)} looks like a score", advice)


def _headers(written: WrittenValues) -> Doubts:
    """Find a header among the rows, or a rule such as `---` that was drawn under one."""
    truth, *predictions = written.columns

    def holding_name(name: str, column: CodedColumn) -> Mask:
        # The first name of a file that was appended to another still has its byte-order mark.
        word = max(re.findall(r"[^\W_]+", name.casefold()), key=len, default="")
        texts = (
            value for value in column.values if isinstance(value, str) and word in value.casefold()
        )
        return column.holding({value for value in texts if matches([value.strip('\ufeff"')], name)})

    if written.job.header and predictions:
        name_rows = [holding_name(name, column) for name, column in written.by_name()]
        # A header of numbers may be data. It is in doubt if each number is also a label of its
        # column, in whichever row.
        numbered = all(map(str.isdigit, written.job.names)) and all(map(np.any, name_rows))
        yield Doubt(
            f"{truth.name} holds its own name, as if the header were repeated,",
            (
                ("Pass the parts as separate files, pass ", Option("header", False)),
                (" if there is no header, or ", Option("header", True)),
                " if the columns are named by numbers.",
            ),
            name_rows[0] if numbered else np.logical_and.reduce(name_rows),
        )
    if all(map(str.isdigit, written.job.names)):
        yield Doubt(
            f"{truth.name} holds what looks like a header",
            "Ask for the columns by name.",
            _lone_rows(written, lambda text, _: bool(_USUAL_NAME.fullmatch(text))),
        )
    rules = _lone_rows(written, lambda text, _: bool(_RULE.fullmatch(text)))
    yield Doubt(f"{truth.name} holds a rule that was drawn", "Remove it.", rules)


def _totals(written: WrittenValues) -> Doubts:
    """Find a row of totals, by a word such as `Total` or by a number that sums the others."""
    truth = written.columns[0]
    problem = f"{truth.name} holds what looks like totals"

    def fits_totals(text: str, column: CodedColumn) -> bool:
        return bool(_TOTAL.fullmatch(text)) if column is truth else is_number_or_boolean(text)

    yield Doubt(problem, "Remove that row.", _lone_rows(written, fits_totals))

    # The word Total may stand in a column that is not read, but a sum gives itself away.
    sums = [_sum_among(written, column) for column in written.columns]
    truth_rows, _ = sums[0]
    for rows, lies_beyond in sums:
        if lies_beyond:
            yield Doubt(problem, "Remove that row.", rows & truth_rows)


def _rows_per_value(written: WrittenValues, column: CodedColumn) -> list[float]:
    rows: list[float] = np.bincount(column.codes, written.table.rows, len(column.values)).tolist()
    return rows


def _lone_rows(written: WrittenValues, fits: Callable[[str, CodedColumn], bool]) -> Mask:
    """The entries whose truth and predictions all fit, and are values that no other row has.

    An empty prediction fits too.
    """
    lone = np.ones(written.table.size, bool)
    for column in written.columns:
        if not lone.any():
            break
        pairs = zip(column.values, _rows_per_value(written, column), strict=True)
        once = (value for value, rows in pairs if rows == 1 and isinstance(value, str))
        fitting = {
            text for text in once if fits(text.strip(), column) and text.strip() in written.unnamed
        }
        is_truth = column is written.columns[0]
        lone &= column.holding(fitting if is_truth else {*fitting, None, ""})
    return lone


def _sum_among(written: WrittenValues, column: CodedColumn) -> tuple[Mask, bool]:
    """Find the one row whose number is the sum or the count of the others, which must repeat.

    Returns:
        A mask of that entry, and whether its number lies well beyond the others. The 3 in
        1, 2, 3 is a sum too, but it is only the next number.
    """
    rows = written.table.rows_in()
    numbers = []
    if rows > 2 * len(column.values) - 2:
        for value, times in zip(column.values, _rows_per_value(written, column), strict=True):
            text = str(value).strip()
            if text.isdecimal() and len(text) < 20:
                numbers.append((int(text), times, value))
    if numbers:
        numbers.sort(key=lambda number: number[:2])
        largest, times, value = numbers.pop()
        others = sum(number * count for number, count, _ in numbers)
        if times == 1 and largest in (others, rows - 1) and str(largest) in written.unnamed:
            next_largest = numbers[-1][0] if numbers else 0
            return column.holding([value]), largest > next_largest + 1
    return column.holding([]), False


def _split_names(written: WrittenValues) -> Doubts:
    """Find a label with a comma that the command line has split into several labels."""
    named = {str(name).strip() for name in (*written.job.named, *written.job.ignore)}
    if len(named) < 2:
        return
    values = {str(value).strip() for value in chain(*written.speller.classes.values())}
    for value in sorted(text for text in values - named if "," in text):
        parts = {part.strip() for part in value.split(",")}
        if parts <= named and not parts <= values:
            yield Doubt(
                f"the label {quoted(value)} has a comma, and its parts were named as labels",
                f"In a list on the command line, put it in double quotes: '\"{value[:60]}\"'.",
            )


def _two_orders(written: WrittenValues) -> Doubts:
    """Find two labels, such as `a;b` and `b;a`, that list the same items in different orders."""
    seen: dict[tuple[str, ...], tuple[list[str], str]] = {}
    for text in filter(re.compile(r"[|;,]|' '").search, written.unnamed):
        is_python_list = _PYTHON_LIST.fullmatch(text)
        items = text.split("'")[1::2] if is_python_list else [*map(str.strip, _ITEM.findall(text))]
        first_items, first_text = seen.setdefault(tuple(sorted(items)), (items, text))
        if first_items != items and not is_fraction(text):
            yield Doubt(
                f"the labels {quoted(first_text)} and {quoted(text)} look like one set of labels "
                "in two orders",
                (
                    ("Pass what stands between them as ", Option("multilabel"), ", or "),
                    (Option("unlisted", "wrong"), " if they are wrong answers."),
                ),
            )


def _wrong_encodings(written: WrittenValues) -> Doubts:
    """Find a label whose bytes, read in another encoding, are another label."""
    lists = written.speller.lists
    by_column = (
        lists[role].items if role in lists else column.values
        for role, column in written.table.of_kind("truth", "predicted", "group").items()
    )
    suspects = {
        value.strip()
        for value in chain(*by_column, written.job.named)
        if type(value) is str and (not value.isascii() or "\\x" in value)
    }
    if len(suspects) < 2:
        return
    true_labels = set(map(str, written.labels[0]))
    # One of the two is UTF-8, or the file was taken for Windows-1252.
    recodings = [*product(_ENCODINGS, ("utf-8", "cp1252")), *product(["utf-8"], _ENCODINGS)]
    for text in heapq.nlargest(_MOST_RECODED, suspects):
        for saved, read in recodings:
            garbled = text.encode(saved, "replace").decode(read, "backslashreplace").strip()
            # Two letters of different alphabets may share a byte by chance.
            by_chance = len(text + garbled) == 2 and {text, garbled} <= true_labels
            both_named = {text, garbled} <= set(written.job.named)
            if garbled != text and garbled in suspects and not (by_chance or both_named):
                yield Doubt(
                    f"{quoted(garbled)} looks like {quoted(text)}, saved as {saved} and read as "
                    f"{read}",
                    (
                        ("Name the encoding with ", Option("encoding", saved)),
                        (" or, for a truth file, ", Option("truth_encoding", saved), "."),
                    ),
                )


def _alike_classes(written: WrittenValues) -> Doubts:
    for doubt, alike in _spelling_doubts(set().union(*written.labels), "labels", "class"):
        if not set(alike).isdisjoint(written.unnamed):
            yield doubt


def _alike_groups(written: WrittenValues) -> Doubts:
    for role, column in written.table.of_kind("group").items():
        groups = written.speller.spelled[role].all_values()
        for doubt, _ in _spelling_doubts(groups, "groups", "group", f" of {column.name}"):
            yield doubt


def _spelling_doubts(
    labels: Iterable[Any], what: str, kind: str, whose: str = ""
) -> Iterator[tuple[Doubt, list[str]]]:
    """Yield a doubt for each set of labels that are spelled alike, with that set."""
    for alike in spelled_alike(labels):
        one, other = map(quoted, alike[:2])
        problem = f"the {what} {one} and {other}{whose} may be one {kind} or two"
        yield Doubt(problem, ("Pass ", Option("spelling", "merge"), " to make them one.")), alike


def _nothing_in_common(written: WrittenValues) -> Doubts:
    """Find predictions that share no label with the truth.

    A truth of one class is not judged, since a small shard may well be all wrong.
    """
    truth, *predictions = written.labels
    for name, predicted in zip(written.job.names[1:], predictions, strict=False):
        if (
            len(truth) > 1
            and predicted
            and written.job.labels is None
            and truth.isdisjoint(predicted)
        ):
            merge = " with ", Option("spelling", "merge")
            yield Doubt(
                f"{quoted(written.job.names[0])} holds {listed(sorted(truth, key=str))} and "
                f"{quoted(name)} holds {listed(sorted(predicted, key=str))}: no label in common",
                (
                    ("Spell them alike", merge if any(spelled_alike(truth | predicted)) else ""),
                    (", or list them all in ", _LABELS, "."),
                ),
            )


def _other_marks(written: WrittenValues) -> Doubts:
    """Under `correct`, a column has one mark for a right row and one for a wrong row."""
    for mark, name, column in zip(
        written.job.correct, written.job.names[1:], written.columns[1:], strict=True
    ):
        by_bit = {as_bit(value): value for value in column.values}
        others = {bit: value for bit, value in by_bit.items() if bit and bit != as_bit(mark)}
        if partial := list(filter(is_partial_credit, others.values())):
            problem = f"{column.name} gives partial credit ({listed(sorted(partial, key=str), 3)})"
            yield Doubt(problem, "Accuracy needs each row right or wrong.", column.holding(partial))
        if len(others.keys() | ({"0"} if mark == "1" else set())) > 1:
            wrong_marks = listed(sorted(others.values(), key=str), 6)
            yield Doubt(
                f"{column.name} has {wrong_marks} in rows that are not marked {quoted(mark)}",
                ("If another is a right row's, pass ", Option("correct", f"{name}=MARK"), "."),
            )


def _lists_in(written: WrittenValues) -> dict[str, ItemLists]:
    """The cells of each column that has lists, by the column's name."""
    pairs = zip(written.by_name(), written.speller.lists.values(), strict=False)
    return {name: cells for (name, column), cells in pairs if any(map(is_set_text, column.values))}


def _has_repeats(cells: ItemLists) -> Mask:
    """Which cells have an item twice."""
    keys = np.sort(cells.owners * len(cells.items) + cells.codes)
    owners = keys[1:][keys[1:] == keys[:-1]] // (len(cells.items) or 1)
    return np.bincount(owners, minlength=len(cells)) > 0


def _are_marks(columns: Collection[ItemLists]) -> bool:
    """Whether lists hold only 0 and 1, and repeat one or are all of one length above 1."""
    if not all(_MARK.fullmatch(str(item)) for cells in columns for item in cells.used()):
        return False
    lengths = {size for cells in columns for size in cells.sizes.tolist()} - {0}
    return any(_has_repeats(cells).any() for cells in columns) or (
        len(lengths) == 1 and lengths != {1}
    )


def _sequences(written: WrittenValues) -> Doubts:
    """Find lists that are not sets of labels, because they hold scores or repeat a label."""
    for name, cells in _lists_in(written).items():
        if _are_marks([cells]):
            continue
        scored = cells.holding(lambda item: isinstance(item, float) and 0 < item % 1 < 1)
        if scored.any():
            first, last = (quoted(f"{name}[{i}]") for i in (0, cells.sizes[scored][0] - 1))
            advice = "Name each class's with ", Option("scores"), f", from {first} to {last}."
            yield Doubt(f"{quoted(name)} holds a list of scores in each row", advice)
        for items in cells.take(np.flatnonzero(_has_repeats(cells))[:1]):
            yield Doubt(
                f"{quoted(name)} has a list that repeats a label ({listed(items or (), 6)}), so it "
                "is a sequence and no set",
                "Save a row for each item, as pandas' explode does given both columns.",
            )


def _lists_of_one(written: WrittenValues) -> Doubts:
    lists = _lists_in(written)
    beside_plain = written.job.spelling and len(lists) < len(written.columns)
    if beside_plain and all((cells.sizes <= 1).all() for cells in lists.values()):
        name = next(iter(lists))
        column = dict(written.by_name())[name]
        as_lists = column.mapped(is_set_text).holding([True])
        if all(is_set_text(value) for value in column.values if value):
            advice = f"Name that label as {quoted(name + '[0]')}."
            yield Doubt(f"{quoted(name)} holds a list of one label in each row", advice)
        problem = f"{quoted(name)} holds a list among plain labels"
        yield Doubt(problem, "Write every row in one form.", as_lists)


def _lists_of_marks(written: WrittenValues) -> Doubts:
    if _are_marks(written.speller.lists.values()):
        yield Doubt(
            "the lists hold only 0 and 1, so they may mark labels and not name them",
            "List the names of each row's labels, or pass the marks to tallymark.multilabel.",
        )


def _printed_lists(written: WrittenValues) -> Doubts:
    if written.job.labels is not None:
        return
    for name, column in written.by_name():
        first_value = next(filter(None, column.values), "")
        if not _PRINTED.fullmatch(str(first_value)):
            continue
        texts = [
            value
            for value in column.values
            if isinstance(value, str) and value and not is_set_text(value)
        ]
        are_tags = all(re.fullmatch(r"\W[\w-]+\W", text) for text in texts)  # such as [bug]
        if not are_tags and all(map(_PRINTED.fullmatch, texts)):
            yield Doubt(
                f"{quoted(name)} holds lists that were printed with their brackets "
                f"({listed(texts)})",
                "Join each row's labels with only a separator, or save the lists as Parquet or "
                "JSON Lines.",
            )


class InputCheck(NamedTuple):
    """One way in which input is often misunderstood.

    Attributes:
        finds: What it refuses, for the manual.
        find: The function that looks for it.
        scope: What it looks at: cells of one label, the labels of any cells, cells of several
            labels, the marks of `correct`, or groups. Checks of cells, labels and groups apply
            only to jobs that have a `spelling`, such as those that read files.
        unless: The case in which the input is right after all, as the refusal words it.
        override: The option with which the user says that it is right.
    """

    finds: str
    find: Callable[[WrittenValues], Doubts]
    scope: Literal["cells", "labels", "lists", "marks", "groups"]
    unless: str
    override: Option

    def applies(self, speller: Speller) -> bool:
        """Whether the job needs this check.

        Models that are run have said what their classes are, so only their groups are in doubt.
        """
        job = speller.job
        if _is_given(self.override, job):
            return False
        if self.scope == "marks":
            return bool(job.correct)
        if self.scope == "groups" or job.known or job.correct:
            return self.scope == "groups" and bool(job.spelling)
        if self.scope == "lists":
            return speller.sets
        return bool(job.spelling) and (self.scope == "labels" or not speller.sets)

    def refusal(self, doubt: Doubt) -> InputError:
        how = "list the classes in " if self.override == _LABELS else "pass "
        remedy = doubt.advice, f" If {self.unless}, {how}", self.override, "."
        if doubt.rows is None:
            return InputError(f"{doubt.problem}. ", remedy)
        return refusal(doubt.rows, doubt.problem, remedy)


def _is_given(option: Option, job: Job) -> bool:
    """Whether the job sets an option: to the named choice if it has choices, or else at all."""
    given = getattr(job, option.name)
    return bool(given == option.value if option.name in ("spelling", "unlisted") else given)


_ALIKE_CLASSES = InputCheck(
    "`Cat` or `cat.` beside `cat`, `01` beside `1`, or `True` beside `1`",
    _alike_classes,
    "labels",
    "they are two",
    _KEEP,
)
_ALIKE_GROUPS = InputCheck(
    "Groups that differ in the same ways", _alike_groups, "groups", "they are two", _KEEP
)
CHECKS = (
    InputCheck(
        "Lists of scores, or lists that repeat a label, as token tags do",
        _sequences,
        "lists",
        "the lists are sets, whose order and repeats mean nothing",
        _SETS,
    ),
    InputCheck(
        "Lists of one label beside a column of plain labels",
        _lists_of_one,
        "lists",
        "they are sets of labels",
        _SETS,
    ),
    InputCheck(
        "Lists of only 0 and 1, which may be a mark for each label",
        _lists_of_marks,
        "lists",
        "0 and 1 are the labels",
        _KEEP,
    ),
    InputCheck(
        "Sets of labels that were printed with their brackets, such as `['a', 'b']`",
        _printed_lists,
        "lists",
        "the brackets are part of the labels",
        _KEEP,
    ),
    InputCheck(
        "200 rows or more in which over 98% of the truth or of the predictions differ, and are "
        "numbers or never right, while the other column has far fewer values",
        _ids_as_labels,
        "cells",
        "there really are so many classes",
        Option("max_classes"),
    ),
    InputCheck(
        "A header among the rows, or a drawn rule such as `---`",
        _headers,
        "cells",
        "that is a class",
        _LABELS,
    ),
    InputCheck(
        "A row of totals: the only one with a word such as `Total` beside numbers, or with the "
        "sum or the count of all the other labels",
        _totals,
        "cells",
        "it is a row like any other",
        _LABELS,
    ),
    InputCheck(
        "Labels that are all numbers, and not all whole, such as `0.3`",
        _scores_as_labels,
        "labels",
        "each spelling is a class",
        _KEEP,
    ),
    InputCheck(
        "A label with a comma, whose parts are named as labels",
        _split_names,
        "cells",
        "the parts are classes too",
        _KEEP,
    ),
    InputCheck(
        "The same parts in two orders, such as `a;b` beside `b;a`, with `|`, `;` or `,` between "
        "them outside brackets, or as Python prints a list",
        _two_orders,
        "labels",
        "these really are two classes",
        _KEEP,
    ),
    InputCheck(
        "A label that is another one in the wrong encoding, such as `cafÃ©` beside `café`",
        _wrong_encodings,
        "labels",
        "both are meant",
        _KEEP,
    ),
    InputCheck(
        "A truth of several classes, and predictions with no label in common with it",
        _nothing_in_common,
        "cells",
        "every row really is wrong",
        Option("unlisted", "wrong"),
    ),
    InputCheck(
        "Under `correct`: partial credit, or more than one mark beside that of a right row",
        _other_marks,
        "marks",
        "every other mark is a wrong answer",
        Option("unlisted", "wrong"),
    ),
    _ALIKE_CLASSES,
    _ALIKE_GROUPS,
)


def run_checks(table: CountTable, speller: Speller) -> None:
    """Refuse the first thing that a check finds."""
    written = WrittenValues(table, speller)
    for check in CHECKS:
        if not check.applies(speller):
            continue
        for doubt in check.find(written):
            if doubt.rows is None or doubt.rows.any():
                raise check.refusal(doubt)


def check_spellings(labels: Iterable[Label | None], *, of_groups: bool = False) -> None:
    """The check of spellings alone, for labels that have no counts, such as those of format 1."""
    what = ("groups", "group") if of_groups else ("labels", "class")
    doubt, _ = next(_spelling_doubts(labels, *what), (None, None))
    if doubt is not None:
        check = _ALIKE_GROUPS if of_groups else _ALIKE_CLASSES
        raise check.refusal(doubt)
