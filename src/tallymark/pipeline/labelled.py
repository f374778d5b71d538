"""Open the data that models are to run on, and turn its chunks into features and true labels."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, TypeVar, Unpack

import attrs

from tallymark._engine import expecting
from tallymark.errors import InputError, RowError, check_choice, quoted
from tallymark.files.chunks import Chunk, Selection, is_set_text
from tallymark.files.spelling import SPELLINGS, Spelling
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import is_a
from tallymark.inputs.policy import Ignore, Missing, Rules, Unlisted
from tallymark.inputs.tables import column_of
from tallymark.inputs.values import Label, as_labels
from tallymark.models.dataset import Dataset
from tallymark.models.protocol import Model, describe, features_of
from tallymark.pipeline.in_memory import InMemory
from tallymark.pipeline.labels import Speller, relabelled, values_of
from tallymark.pipeline.reading import Reading
from tallymark.pipeline.sources import (
    Data,
    Path,
    ReadOptions,
    Source,
    Sources,
    as_names,
    open_sources,
    refuse_keywords,
    take_read_options,
)
from tallymark.pipeline.truth import Pairing, refuse_vector, take_truth, truth_column, truth_names

R = TypeVar("R")


class FileOptions(ReadOptions, total=False):
    """Those of the `DataOptions` that only files have."""

    truth_file: Path | None
    id: str | None
    pair_by_row: bool
    spelling: Spelling


class DataOptions(FileOptions, total=False):
    """The keywords that say which rows count, for every call that gives models labelled rows.

    Attributes:
        weights: The column of row weights.
        labels: The classes in order, with any that the truth may hold although a model lacks them.
        missing: With `"drop"`, a row that lacks its truth or any model's feature is left out for
            all. With `"wrong"`, a row that lacks a feature is a miss, and scores are not judged.
        ignore: A void label, or several. No model sees their rows.
        truth_file: A file, glob or folder to take the truth from, paired by `id` or by row.
        id: The column that the files share.
        pair_by_row: Pair row n with row n, in place of `id`.
        spelling: For `Cat` beside `cat` in files, as in `score`.
        header: As in `ReadOptions`.
        delimiter: As in `ReadOptions`.
        decimal: As in `ReadOptions`.
        sheet: As in `ReadOptions`.
        array: As in `ReadOptions`.
        truth_header: As in `ReadOptions`.
        truth_sheet: As in `ReadOptions`.
        truth_array: As in `ReadOptions`.

    >>> import tallymark
    >>> table = {"width": [2, 1], "height": [1, 1], "label": ["landscape", "lost"]}
    >>> tallymark.benchmark("ratio", table, ignore="lost").rows.ignored
    1
    """

    weights: str | None
    labels: Iterable[object] | None
    missing: Missing
    ignore: Ignore


class Labelled(NamedTuple):
    """Some rows, and their columns of groups."""

    rows: Dataset
    groups: dict[str, LabelColumn]


@attrs.frozen
class Labelling:
    """What the columns of a chunk mean.

    Attributes:
        selection: The columns. Its labels are the truth, and then the groups.
        rules: The user's labels and void labels, spelled as the models' are.
        known: The models' labels.
        spelling: How the labels of files are tidied. None for tables in memory.
        spellers: For each column of groups in files, if all its values have been seen before.
    """

    selection: Selection
    rules: Rules
    known: Sequence[Label]
    spelling: Spelling | None
    spellers: Sequence[Speller] = ()
    _spelled: dict[tuple[object, type], Label | None] = attrs.Factory(dict)

    @property
    def labels(self) -> tuple[Label, ...]:
        return self.rules.order.labels if self.rules.order else ()

    def read(self, chunk: Chunk) -> Labelled:
        truth, *groups = chunk.labels
        if self.spelling:
            truth = self._truth(truth._replace(order=None))
            groups = [*map(relabelled, groups, self.spellers or self.spellers_of(groups))]
        keys = [feature.key for feature in self.selection.features]
        rows = Dataset(
            dict(zip(keys, chunk.features, strict=True)),
            truth,
            chunk.weights,
            self.labels,
            self.rules.missing,
            clusters=chunk.clusters,
            ignore=self.rules.ignore,
        )
        return Labelled(rows, dict(zip(self.selection.labels[1:], groups, strict=True)))

    def spellers_of(self, groups: Iterable[LabelColumn]) -> list[Speller]:
        return [Speller([values_of(x)], self.spelling or "ask", classes=False) for x in groups]

    def _truth(self, column: LabelColumn) -> LabelColumn:
        if column.decode is None:  # its key -1 is a label, and would come to mean a missing one
            return relabelled(column, self._label)
        return column._replace(decode=lambda keys: [*map(self._label, column.labels_of(keys))])

    def _label(self, value: Label | None) -> Label | None:
        """Every true label must be a known one, so no other value bears on how it is read."""
        if (key := (value, type(value))) not in self._spelled:
            if is_set_text(value):
                raise InputError(
                    f"{quoted(self.selection.labels[0])} holds lists, and a model predicts one "
                    "label for each row."
                )
            classes, void = [*self.known, *self.labels], list(self.rules.ignore)
            values = [[value, *classes[:2]]]  # beside numbers, NA is a missing value
            speller = Speller(values, self.spelling or "ask", [*classes, *void], classes=False)
            self._spelled[key] = speller(value)
        return self._spelled[key]


class Opened(NamedTuple):
    """Data that is ready to be read for some models."""

    reading: Reading
    labelling: Labelling
    models: Collection[Model]

    @property
    def sources(self) -> Sources:
        return self.reading.sources

    @contextmanager
    def whole(self) -> Iterator[Labelled]:
        """Every row. An error in the block names the place of a bad row."""
        reading = attrs.evolve(self.reading, progress=None)
        if reading.frame is not None:
            from tallymark.pipeline.cluster import planned_once

            names = list(dict.fromkeys(reading.selection.names))
            table = planned_once(reading.frame[names]).compute()
            reading = Reading(Sources(InMemory(table), ()), reading.selection)
        chunk, sizes = typed(reading, Reading.whole)
        with self.sources.first.blamed():
            read = self.labelling.read(chunk)
            values_of(read.rows.truth)  # which spells it
        with _blaming(sizes):
            read.rows.known_truth(*self.models)
            yield read

    def settled(self) -> Labelling:
        """The labelling for one chunk after another, which needs all the groups' spellings."""
        if not (self.labelling.spelling and (names := self.reading.selection.labels[1:])):
            return self.labelling
        groups = attrs.evolve(self.reading, selection=Selection(names, classes=0), progress=None)
        found = groups.count()[0].labels
        with self.sources.first.blamed():
            return attrs.evolve(self.labelling, spellers=self.labelling.spellers_of(found))


@contextmanager
def _blaming(sizes: Sequence[tuple[Source, int]]) -> Iterator[None]:
    """Name the source, and the place in it, of a bad row among all of theirs."""
    try:
        yield
    except RowError as error:
        first = error.first
        for source, rows in sizes:
            if first < rows:
                raise source.error(error.at(first)) from None
            first -= rows
        raise


def typed(reading: Reading, job: Callable[[Reading], R]) -> R:
    """Do a job, with each feature of files that has no type read as numbers if it all is.

    The first rows settle that. Should later ones hold text after all, the job starts again.
    """
    features, sources = list(reading.selection.features), reading.sources
    if not sources.paths:
        return job(reading)
    from tallymark.files.features import TurnedToTextError, guess_types

    features = guess_types(features, sources.files, sources.decimal)
    while True:
        try:
            with expecting(sources.rows or 0):
                selection = reading.selection._replace(features=features)
                return job(attrs.evolve(reading, selection=selection))
        except TurnedToTextError as turned:
            features = [
                x._replace(type="text") if x.guessed and x.name in turned.args else x
                for x in features
            ]


@contextmanager
def open_labelled(
    models: Collection[Model],
    data: Data,
    truth: str | None,
    *,
    groups: Sequence[str] = (),
    clusters: str | None = None,
    unlisted: Unlisted = "raise",
    weights: str | None = None,
    labels: Iterable[object] | None = None,
    missing: Missing = "raise",
    ignore: Ignore = None,
    truth_file: Path | None = None,
    id: str | None = None,
    pair_by_row: bool = False,
    spelling: Spelling = "ask",
    **options: Unpack[ReadOptions],
) -> Iterator[Opened]:
    """Open some data, and find the columns that the models and the options need."""
    check_choice("spelling", spelling, SPELLINGS)
    how = take_read_options(options)
    refuse_keywords(options)
    rules, features = Rules.of(labels, missing, ignore, unlisted), features_of(models)
    known = list(dict.fromkeys(x for model in models for x in describe(model)[1]))
    used, extras = [x.name for x in features], [*groups, *as_names(weights), *as_names(clusters)]
    pairing = Pairing(truth_file, id, pair_by_row, extras, missing == "wrong")
    wanted: list[Sequence[str]] = [] if truth_file else [truth_names(truth)]
    wanted += [[name] for name in (*used, *pairing.columns)]
    frame: Any = data if is_a(data, "dask.dataframe", "DataFrame") else None
    with ExitStack() as stack:
        sources = open_sources(data if frame is None else frame._meta, wanted, stack, how)
        truth = take_truth(sources, truth, pairing, used, stack)
        first, truth = sources.first, truth_column(sources.first, truth, "label")
        for table in sources.files:
            refuse_vector(table, truth)
        for name in () if frame is None else (truth, *used, *extras):
            column_of(frame._meta, name)
        if first.find(truth) in map(first.find, used):
            raise first.error(
                f"{quoted(truth)} is both the truth and a feature: the model could copy it."
            )
        if sources.paths:
            rules = _spelled(rules, known, spelling)
        selection = Selection([truth, *groups], (), weights, features, clusters=clusters)
        labelling = Labelling(selection, rules, known, spelling if sources.paths else None)
        yield Opened(Reading(sources, selection, sys.maxsize, frame=frame), labelling, models)


def _spelled(rules: Rules, known: Sequence[Label], policy: Spelling) -> Rules:
    """The user's labels and void labels, spelled as the models' labels are."""
    listed = rules.order.labels if rules.order else ()
    policy = "keep" if policy == "keep" else "ask"
    spell = Speller([[*listed, *rules.ignore]], policy, known, classes=False, stored=True)
    labels = rules.order and as_labels(map(spell, listed))
    void = as_labels(map(spell, rules.ignore)) if rules.ignore else None
    return Rules.of(labels, rules.missing, void, rules.unlisted)
