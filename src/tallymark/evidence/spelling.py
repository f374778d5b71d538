"""`Speller`: the label that each counted value stands for, decided on all the values at once."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias

import attrs

from tallymark.catalogue import code_of_text
from tallymark.errors import InputError, Option, UnknownKeyError, Wording, listed
from tallymark.evidence.columns import CodedColumn
from tallymark.evidence.count_table import Role
from tallymark.evidence.item_lists import ItemLists
from tallymark.evidence.job import Job
from tallymark.evidence.marks import RIGHT, WRONG, as_bit
from tallymark.evidence.tidying import (
    NEVER_WORDS,
    NO_VALUE,
    Spelling,
    missing_markers,
    spelling_one_of,
    tidy,
)
from tallymark.inputs.moments import as_text, in_utc
from tallymark.inputs.policy import Policy, classes_of
from tallymark.inputs.set_text import is_set_text
from tallymark.inputs.values import Label, as_label, as_labels, codes_by_label

Spell: TypeAlias = Callable[[Any], Any]
"""Gives the label of a value, or None if the value marks a missing one."""

_UNLISTED = "\x1funlisted"
"""The label of every answer that spells no class, under `unlisted="wrong"`."""


@attrs.frozen(slots=False)
class Speller:
    """The labels of some columns under a job's options."""

    job: Job
    columns: Mapping[Role, CodedColumn]

    @cached_property
    def classes(self) -> dict[Role, list[Any]]:
        """The distinct values of the truth, and of the predictions that were written down."""
        written = not (self.job.known or (self.job.from_scores and len(self.job.scores) == 1))
        kinds = ("truth", "predicted") if written else ("truth",)
        return {
            role: column.all_values() for role, column in self.columns.items() if role[0] in kinds
        }

    @cached_property
    def sets(self) -> bool:
        """Whether a row has several labels."""
        if self.job.multilabel is not None:
            return True
        return not self.job.correct and any(map(is_set_text, chain(*self.classes.values())))

    @cached_property
    def lists(self) -> dict[Role, ItemLists]:
        """With several labels a row, the items of each column's cells as they were written."""
        if not self.sets:
            return {}
        return {
            role: ItemLists.of(self.columns[role].values, self.job.multilabel)
            for role in self.classes
        }

    @cached_property
    def spelled(self) -> dict[Role, CodedColumn]:
        """The columns whose values are not their own labels, with those labels."""
        columns = {role: self.columns[role].mapped(spell) for role, spell in self.spellings.items()}
        for role, written in self.lists.items():
            cells = written.mapped(lambda item: item if item is None else self._of_item(item))
            missing = cells.missing | written.holding(self._marks_a_gap)
            cells = attrs.evolve(cells, missing=missing)
            columns[role] = self.columns[role]._replace(values=cells, orders=())
        return columns

    @cached_property
    def spellings(self) -> dict[Role, Spell]:
        """The `Spell` of each column of single values that are not their own labels."""
        spellings: dict[Role, Spell] = {}
        if self.job.correct:
            marks = zip(list(self.classes)[1:], self.job.correct, strict=True)
            spellings = {role: _by_mark(mark) for role, mark in marks}
        elif self.job.spelling and not self.sets:
            spellings = dict(zip(self.classes, self._of_classes, strict=False))
        for role, column in self.columns.items():
            if role[0] == "group" and self.job.spelling:
                texts = {*map(as_text, column.all_values())}
                markers = missing_markers(texts, (), ())
                groups = tidy(sorted(texts - markers), (), self.job.spelling)
                spellings[role] = _by_text(_in_one_zone(groups), markers)
        return spellings

    def named(self, labels: Iterable[Label]) -> list[Label]:
        """Labels that an option names, as the classes are spelled."""
        return list(map(self._of_classes[0], labels) if self.job.spelling else labels)

    @cached_property
    def policy(self) -> Policy:
        """The job's options, with their labels spelled as the classes are."""
        job = self.job
        void = self.named(job.ignore)
        if job.correct:  # there is one class, and a wrong row is a miss
            policy = Policy.of([RIGHT], job.missing, None, "wrong")
            return policy._replace(missing_group=job.missing_group)
        labels: Sequence[Label] | None = None if job.labels is None else self.named(job.labels)
        if job.known and job.unlisted == "raise":
            labels = classes_of(job.known, labels or (), void)
        policy = Policy.of(labels, job.missing, void or None, job.unlisted)
        return policy._replace(missing_group=job.missing_group, sets=self.sets)

    @cached_property
    def _of_classes(self) -> list[Spell]:
        """The `Spell` of the truth, and then of each model.

        They all give the same labels, and differ only in which values mark a missing one.
        """
        job = self.job
        policy = job.spelling or "ask"
        items = (_as_item(item) for cells in self.lists.values() for item in cells.used())
        columns = [items] if self.sets else list(self.classes.values())
        truth, *predictions = ({*map(as_text, values)} for values in columns or [[]])
        void = list(map(as_text, job.ignore))
        known = set(map(as_text, job.known))
        named = [*map(as_text, job.named), *void]

        # Find each column's markers of a missing value. A text that is meant as a label is none.
        meant = {*named, *known}
        markers = [missing_markers(truth | known, meant, void, chain(*predictions))]
        meant |= {text.strip() for text in truth - markers[0]}  # a true class is a word everywhere
        markers += [missing_markers(texts, meant, void, truth) for texts in predictions]
        if job.unlisted == "wrong":  # an answer that spells no class is a miss, whatever it says
            classes = named if job.labels is not None else list(meant)
            markers[1:] = [
                {text for text in texts if text.strip() in NEVER_WORDS} for texts in markers[1:]
            ]
            predictions = [set(spelling_one_of(classes, texts, policy)) for texts in predictions]

        pairs = zip((truth, *predictions), markers, strict=True)
        present = set().union(*(texts - missing for texts, missing in pairs))
        labels = tidy(sorted(present), job.known, policy, named=named)
        return [_by_text(labels, missing) for missing in markers]

    def _marks_a_gap(self, item: object) -> bool:
        """Whether an item is `NaN` or the like. A blank one, as a last separator leaves, is not."""
        return bool(as_text(item).strip()) and self._of_item(item) is None

    def _of_item(self, item: object) -> Label | None:
        label = _as_item(item)
        return None if label is None else self.named([label])[0]


def _by_mark(mark: str) -> Spell:
    """Make a `Spell` that calls a row right if it has this mark, and wrong if it has another."""

    def spell(value: object) -> str | None:
        bit = as_bit(value)
        if not bit:
            return bit
        return RIGHT if bit == as_bit(mark) else WRONG

    return spell


def named_speller(truth: CodedColumn, job: Job) -> Spell:
    """Make a `Spell` for the labels that the job names. It gives None for any other value.

    No other value bears on that, so it is the same for one batch as for all the rows.
    """
    if job.spelling is None:
        return lambda value: value
    named = list(map(as_text, (*job.named, *job.ignore)))
    alike = spelling_one_of(named, list(map(as_text, truth.all_values())), job.spelling)
    labels = tidy(alike, job.known, job.spelling, named=named)
    return lambda value: labels.get(as_text(value))


def stored_speller(labels: Iterable[Label], spelling: Spelling | None) -> Spell:
    """Make a `Spell` for labels of results that were resolved apart. None of them is missing."""
    if spelling is None:
        return lambda label: label
    spelled = tidy(map(as_text, labels), (), spelling)
    return lambda label: label if (tidied := spelled.get(as_text(label))) is None else tidied


def may_be_missing(value: object, job: Job) -> bool:
    """Whether some other rows could make this value a missing one."""
    if value is None or job.spelling is None:
        return value is None
    text = str(value).strip()
    return not text or bool(NO_VALUE.fullmatch(text))


def matched_classes(names: Sequence[Label], labels: Sequence[Label]) -> tuple[Label, ...]:
    """The names of columns of scores as labels. A frame's `"0"` names the class 0."""
    if not (labels and isinstance(names[0], str) and not isinstance(labels[0], str)):
        return tuple(names)
    codes = codes_by_label(labels)

    def label_of(name: str) -> Label:
        try:
            return labels[code_of_text(name, codes)]
        except UnknownKeyError:
            return int(name) if name.lstrip("-").isdecimal() else name

    return as_labels([label_of(str(name)) for name in names], "scores")


def scored_classes(
    names: Sequence[Label], labels: Sequence[Label], true_labels: Collection[Label | None]
) -> tuple[Label, ...]:
    """`matched_classes`, which must include every true class."""
    classes = matched_classes(names, labels)
    if unscored := sorted(set(true_labels).difference(classes), key=str):
        remedy: Wording = "Pass a column for every class, named after it."
        if list(map(str, classes[:2])) == ["0", "1"]:
            array = " An array does not say which class each of its scores is for: list the classes"
            remedy = remedy, array, " in that order as ", Option("labels"), "."
        problem = f"The truth holds {listed(unscored)}, but there are scores only for"
        raise InputError(f"{problem} {listed(classes)}. ", remedy)
    return classes


def _in_one_zone(groups: Mapping[str, Label | None]) -> dict[str, Label | None]:
    """A time that was written in several zones is one group, with the first of their names."""
    first: dict[str, Label | None] = {}
    return {text: first.setdefault(in_utc(text), group) for text, group in groups.items()}


def _by_text(labels: Mapping[str, Label | None], markers: Collection[str]) -> Spell:
    def spell(value: object) -> Label | None:
        text = as_text(value)
        return None if text in markers else labels.get(text, _UNLISTED)

    return spell


def _as_item(item: object) -> Label | None:
    return as_label(item, "A list of labels")
