"""Which column of a `score` job is what, and the way from those columns to labelled rows."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from numbers import Real
from typing import cast

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark.counts.coding import Distinct
from tallymark.errors import InputError, Option, listed, quoted
from tallymark.files.chunks import Chunk, Selection, is_set_text, set_items, set_text
from tallymark.files.spelling import Spelling, refuse_booleans_beside_bits
from tallymark.files.table import FileError, matches
from tallymark.inputs.column import LabelColumn, decoder
from tallymark.inputs.numbers import refusal
from tallymark.inputs.policy import Rules
from tallymark.inputs.values import Label, as_labels, of_one_kind
from tallymark.pipeline.labels import Speller, refuse_ids, relabelled, values_of
from tallymark.pipeline.reading import Reading
from tallymark.pipeline.rows import Outputs, Rows
from tallymark.scores.calibration import ROUNDING
from tallymark.scores.reading import narrow_precision

_BELOW, _IMPROBABLE = 1, 2
"""The bits of what one column of scores says of a row, until the other class is known."""
_MARK = re.compile(r"[01](\.0*)?|true|false", re.IGNORECASE)
_PRINTED = re.compile(r"\s*(\[[^\]]*\]|\{[^}]*\}|(set|c)?\([^)]*\))\s*")
Tidy = Callable[[Label | None], Label | None]


@attrs.frozen
class Job:
    """The options of `score` that give its columns their meaning.

    Attributes:
        names: The models' names, where they have no predicted column to be named after.
        tidies: For each label column of a file, or of sets, the label of each of its values.
        tags: With several labels a row, those that the user listed, which may be none.
    """

    predicted: list[str]
    scores: dict[Label, list[str]]
    by: list[str]
    rules: Rules
    logits: bool | None
    threshold: float | None
    missing_group: Label | None
    names: Sequence[str] = ()
    tidies: Sequence[Tidy | None] = ()
    tags: tuple[Label, ...] | None = None

    def __attrs_post_init__(self) -> None:
        scores, models = Option("scores"), {len(names) for names in self.scores.values()}
        if (
            len(models) > 1
            or 0 in models
            or (self.predicted and max(models, default=0) > len(self.predicted))
        ):
            raise InputError(
                scores, " needs as many columns for each class, and at most one for each model."
            )
        if self.threshold is not None and not (
            isinstance(self.threshold, Real) and self.threshold == self.threshold
        ):
            raise InputError(
                Option("threshold"), f" must be a number, not {quoted(self.threshold)}."
            )
        if self.threshold is not None and (len(self.scores) != 1 or self.predicted):
            raise InputError(
                Option("threshold"),
                " is a number that turns one ",
                scores,
                " column into predictions, in place of ",
                Option("predicted"),
                ".",
            )
        if void := self.rules.ignore.intersection(self.scores):
            raise InputError(f"{listed(void)} is in both ", scores, " and ", Option("ignore"), ".")

    @property
    def numbers(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.scores.values() for name in names))

    @property
    def named(self) -> tuple[Label, ...]:
        """The classes that the user named."""
        return tuple(
            dict.fromkeys((*(self.rules.order.labels if self.rules.order else ()), *self.scores))
        )

    def selection(self, truth: str, weights: str | None, clusters: str | None) -> Selection:
        """The columns to read."""
        if self.logits is not None and not self.scores:  # by now, arrays have become scores
            problem = " says how to read ", Option("scores"), ". Pass some."
            raise InputError(Option("logits", self.logits), problem)
        reaches = None if self.threshold is None else partial(_reaches, self.threshold)
        labels = [truth, *self.predicted, *self.by]
        return Selection(
            labels, self.numbers, weights, (), 1 + len(self.predicted), reaches, clusters
        )

    def rows(self, chunk: Chunk, repeats: Array | None = None) -> Rows:
        """A chunk as rows under the policy. Predictions from one score still need `decided`."""
        tidies = self.tidies or [None] * len(chunk.labels)
        truth, *rest = (
            relabelled(x, tidy) if tidy else x for x, tidy in zip(chunk.labels, tidies, strict=True)
        )
        predictions, groups = rest[: len(self.predicted)], rest[len(self.predicted) :]
        numbers = dict(zip(self.numbers, chunk.numbers, strict=True))
        models = dict(zip(self.predicted, map(Outputs, predictions), strict=True))
        for i, columns in enumerate(zip(*self.scores.values(), strict=True)):
            name = given[i] if (given := self.predicted or self.names) else ", ".join(columns)
            scores = {label: numbers[x] for label, x in zip(self.scores, columns, strict=True)}
            models[name] = Outputs(predictions[i] if predictions else None, scores, columns)
        rows = Rows(
            truth,
            models,
            self.rules if self.tags is None else Rules(missing=self.rules.missing),
            dict(zip(self.by, groups, strict=True)),
            chunk.weights,
            repeats,
            self.logits,
            self.missing_group,
            self.tags,
            chunk.clusters,
            chunk.squares,
        ).screened()
        if self.predicted:
            return rows
        reached = dict(zip(self.numbers, chunk.reached, strict=False))
        for name, outputs in models.items():
            predicted = self._called(rows, name, reached.get(outputs.score_names[0]))
            models[name] = attrs.evolve(outputs, predicted=predicted)
        return attrs.evolve(rows, models=models)

    def _called(self, rows: Rows, name: str, reached: Mask | None) -> LabelColumn:
        scores = rows.models[name].scores
        if len(scores) > 1:
            # A tie goes to the first class in label order, however the columns were listed.
            ordered = self.rules.arrange(scores, [rows.truth.order]).labels
            labels = [x for x in dict.fromkeys((*ordered, *scores)) if x in scores]
            codes = np.argmax([scores[label] for label in labels], axis=0)
            return LabelColumn(quoted(name), codes, codes.shape, decoder(labels))
        (column,) = scores.values()
        codes = (column < self._cut if reached is None else ~reached).astype(np.int8)
        if reached is None and not self.logits:
            codes[((column < -ROUNDING) | (column > 1 + ROUNDING)) & rows.counted()] |= _IMPROBABLE
        return LabelColumn(quoted(name), codes, codes.shape)

    @property
    def _cut(self) -> float:
        return self.threshold if self.threshold is not None else 0.0 if self.logits else 0.5

    def decided(self, rows: Rows) -> tuple[Rows, list[str]]:
        """All the rows, with the labels that their scores predict, and notes on how."""
        if self.predicted or len(self.scores) > 1:
            return rows, ["Predicted: the class with the highest score."] * (not self.predicted)
        (positive,) = self.scores
        true = {*Distinct.of(rows.truth).order().labels, *(self.rules.allowed or ())}
        others = list(true - self.rules.ignore - {positive})
        if len(others) != 1 and self.threshold is not None:
            problem = f" needs two classes, and the truth has {listed(true)}."
            raise InputError(Option("threshold"), problem)
        found, notes = {}, {}
        for name, column in zip(rows.models, rows.predictions, strict=True):
            clear = {*values_of([column])} <= {0, _BELOW}
            known = clear and len(others) == 1
            found[name] = attrs.evolve(
                rows.models[name], predicted=None, below=column if clear else None
            )
            notes[known] = (
                f"Predicted: {positive} from a score of {self._cut:g} up."
                if known
                else "There is no confusion matrix without predicted labels, or a threshold for "
                "two classes."
            )
        return attrs.evolve(rows, models=found).called(true), list(notes.values())

    def spelled(
        self,
        reading: Reading,
        read: Chunk,
        rows: int,
        policy: Spelling | None,
        separator: str | None,
    ) -> "Job":
        """The job once all the values of its label columns are known.

        Files, for which there is a `policy`, only then have labels. Cells of several labels are
        told by their values too.
        """
        split, found = 1 + len(self.predicted), [values_of([column]) for column in read.labels]
        sets = separator is not None or any(map(is_set_text, chain(*found[:split])))
        if not (sets or policy):
            return self
        try:
            for name, values in list(zip(reading.selection.labels, found, strict=True))[
                split * sets :
            ]:
                if policy:
                    refuse_ids(name, set(values), reading.max_classes, rows)
            groups = [
                policy and Speller([values], policy, classes=False) for values in found[split:]
            ]
            if sets and policy and separator is None:
                _refuse_lists_of_one(reading.selection.labels, found[:split])
            if sets:
                job, tidy = self._of_sets(reading, found[:split], policy, separator)
            else:
                job, tidy = self._of_spellings(reading, found[:split], cast(Spelling, policy))
        except FileError:
            raise
        except InputError as error:
            raise (FileError(f"{reading.sources.title}: ", error) if policy else error) from None
        return attrs.evolve(job, tidies=[*[tidy] * split, *groups])

    def _of_spellings(
        self, reading: Reading, found: list[list[Label | None]], policy: Spelling
    ) -> tuple["Job", Tidy]:
        order, void = self.rules.order, list(self.rules.ignore)
        _refuse_split_names([*self.named, *void], found)
        answers = len(self.predicted) * (self.rules.unlisted == "wrong")
        spell = Speller(found, policy, named=[*self.named, *void], void=void, answers=answers)
        if order is None:
            _refuse_repeated_header(reading, found)
            for name, values in zip(self.predicted, found[1:], strict=True):
                _refuse_disjoint(reading.selection.labels[0], found[0], name, values, spell)
            if policy == "ask":
                refuse_booleans_beside_bits(map(spell, chain(*found)))
        scored = as_labels(map(spell, self.scores), "scores")
        unscored = {*map(spell, found[0])} - {None, *scored, *map(spell, void)}
        if unscored and self.names and order is None and [*self.scores][:2] == [0, 1]:
            raise InputError(
                f"the truth holds {listed(sorted(unscored, key=str))}, and an array does not say "
                "which class each of its scores is for. List the classes in that order as ",
                Option("labels"),
                ".",
            )
        labels, ignore = order and map(spell, order.labels), cast(Iterable[Label], map(spell, void))
        rules = Rules.of(labels, self.rules.missing, ignore, self.rules.unlisted)
        scores = dict(zip(scored, self.scores.values(), strict=True))
        return attrs.evolve(self, scores=scores, rules=rules), spell

    def _of_sets(
        self,
        reading: Reading,
        found: list[list[Label | None]],
        policy: Spelling | None,
        separator: str | None,
    ) -> tuple["Job", Tidy]:
        """Each cell becomes the text of its sorted labels, so that equal sets are equal labels."""
        if (
            self.scores
            or self.rules.ignore
            or "wrong" in (self.rules.missing, self.rules.unlisted)
            or reading.selection.clusters
        ):
            options = (
                *((Option(x), ", ") for x in ("scores", "ignore", "clusters", "unlisted")),
                "or ",
                Option("missing", "wrong"),
            )
            raise InputError("Rows of several labels each do not take ", options, ".")
        _refuse_repeated_header(reading, found)
        blank: list[Label] | None = (
            [] if any(file.delimiter for file in reading.sources.files) else None
        )
        cells = {x: blank if x is None else _items(x, separator) for x in chain(*found)}
        items = dict.fromkeys(x for some in cells.values() for x in some or ())
        _refuse_marks([some for some in cells.values() if some], items)
        for name, values in zip(reading.selection.labels, found, strict=False):
            _refuse_printed_lists(name, values)
        spell = Speller([items], policy, named=self.named) if policy else lambda x: x
        named = as_labels(map(spell, self.named))
        of_one_kind({*map(spell, items)} - {None})  # type: ignore[arg-type]
        texts = {
            cell: None if some is None else set_text(sorted({*map(spell, some)} - {None}, key=repr))
            for cell, some in cells.items()
        }
        rules = Rules.of(named or None, self.rules.missing, None)
        return attrs.evolve(self, rules=rules, tags=named), texts.get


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


def _refuse_lists_of_one(names: Sequence[str], found: Sequence[list[Label | None]]) -> None:
    """Refuse lists of one answer beside plain labels, which are hardly meant as sets."""
    lists = [[set_items(str(x)) for x in values if is_set_text(x)] for values in found]
    if not all(lists) and all(len(items) <= 1 for some in lists for items in some):
        name = next(name for name, some in zip(names, lists, strict=False) if some)
        raise InputError(
            f"{quoted(name)} holds a list of one label in each row. Name that label as "
            f"{quoted(name.removesuffix(' (truth)') + '[0]')} or, for sets of labels, pass ",
            Option("multilabel", ","),
            ".",
        )


def _refuse_split_names(named: Sequence[Label], found: Sequence[list[Label | None]]) -> None:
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


def _reaches(threshold: float, container: object, scores: Array) -> Mask:
    """Compare at the precision of the scores, which joining them to others would lose."""
    narrow = narrow_precision(container)
    return scores >= float(narrow.rounded(threshold) if narrow else threshold)


def _refuse_repeated_header(reading: Reading, found: Sequence[list[Label | None]]) -> None:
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
