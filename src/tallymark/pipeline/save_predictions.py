"""A model's answers for rows that have no truth: as arrays, or added to a copy of their files."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from operator import call
from typing import Unpack

import attrs
import numpy as np

from tallymark._engine.arrays import Array
from tallymark.evidence.batch import RawBatch, Selection
from tallymark.files.atomic import OutputFiles, check_outputs, is_added_to
from tallymark.files.formats import writer_of
from tallymark.files.table import Batch, FileTable
from tallymark.inputs.policy import Missing
from tallymark.models.batches import Asking
from tallymark.models.protocol import Model, check_has_scores, describe, own_features
from tallymark.pipeline.schema import RowCounts
from tallymark.sources.loop import Loop
from tallymark.sources.model_set import ModelSet
from tallymark.sources.options import Data, Options, Path, Progress, ReadOptions, as_paths
from tallymark.sources.sources import open_sources


@attrs.frozen
class _Question:
    model_set: ModelSet
    asking: Asking
    missing: Missing = "raise"

    def answers(self, features: Sequence[Array]) -> list[Array]:
        """The codes and, if they are asked for, the scores."""
        model = self.model_set.only
        data = dict(zip(describe(model)[0], features, strict=True))
        with self.model_set.lock:
            return self.asking.answers(model, data, self.missing).arrays

    def __call__(self, batch: RawBatch) -> list[Array]:
        return self.answers(list(batch.features.values()))


def _open(model: Model, data: Data, options: Options, stack: ExitStack) -> Loop:
    features = own_features(model)
    sources = open_sources(data, [[feature.name] for feature in features], stack, options)
    return Loop(sources, Selection(features=features), options.scheduler)


def all_answers(
    model: Model, data: Data, asking: Asking, progress: Progress | None, options: ReadOptions
) -> list[Array]:
    """The codes of all the rows of files or of several tables, and their scores if asked for."""
    with ExitStack() as stack:
        loop = _open(model, data, Options.of({"options": options}, ReadOptions), stack)
        asking = asking.reporting(None if loop.elsewhere else progress, loop.sources.rows)
        question = _Question(ModelSet.of(model), asking)
        parts = loop.with_types(lambda typed: [x for x in typed.each(question) if len(x[0])])
    if not parts:
        raise loop.sources.no_rows()
    return _concatenated(parts)


def save_predictions(
    model: Model | Path,
    data: Path | Iterable[Path],
    out: Path,
    *,
    column: str = "predicted",
    with_scores: bool = False,
    missing: Missing = "raise",
    batch_size: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[ReadOptions],
) -> RowCounts:
    r"""Copy the rows of files to another, with a model's labels added, chunk by chunk.

    Args:
        model: A `Model`, or what `load_model` takes.
        data: A path, glob or folder, or a list of those.
        out: The file to write, whose ending decides its format.
        column: The name of the new column.
        with_scores: Also add the probability of each class, in columns such as `predicted_cat`.
        missing: Unless it is `"raise"`, a row that lacks a feature is copied with no label.
        batch_size: The most rows that the model is asked about in one call.
        scheduler: The address of a Dask scheduler whose workers are to run the model.
        progress: Called with each number of rows done, and the total if that is roughly known.
        **options: How to read the files: see `ReadOptions`.

    Returns:
        How many rows were read, and labelled. Those left without a label are its `dropped`.

    >>> import pathlib
    >>> _ = pathlib.Path("new.csv").write_text("width,height\n2,1\n")
    >>> save_predictions("ratio", "new.csv", "labelled.csv").counted
    1
    >>> pathlib.Path("labelled.csv").read_text().split()
    ['width,height,predicted', '2,1,landscape']
    """
    given = Options.of(locals(), ReadOptions)
    (name,), model_set = as_paths(out), ModelSet.of(model)
    writer_of(name)
    labels = describe(model_set.only)[1]
    if with_scores:
        check_has_scores(model_set.only)
    names = [column, *(f"{column}_{label}" for label in labels if with_scores)]
    question = _Question(model_set, Asking(with_scores, batch_size), missing)
    with ExitStack() as stack:
        loop = _open(model_set.only, data, given, stack)
        loop.sources.need_files("out")
        check_outputs([name], [*loop.sources.paths, *model_set.files])
        return loop.with_types(partial(_copy, name, names, question, progress))


def _copy(
    name: str, names: list[str], question: _Question, progress: Progress | None, loop: Loop
) -> RowCounts:
    from tallymark.files.copying import Addition, answer_columns, copy_rows, refuse_taken
    from tallymark.sources.file_features import FeatureReader

    sources, features = loop.sources, loop.selection.features
    for table in sources.files:
        refuse_taken(table, filter(table.has, names))
    if is_added_to(name) and any(feature.guessed for feature in features):
        # A pipe cannot start again, so a type must be sure beforehand.
        deque(Loop(sources, loop.selection).each(lambda _: None), 0)
    here = attrs.evolve(question, asking=question.asking.reporting(progress, sources.rows))
    labels, read, empty = describe(question.model_set.only)[1], 0, 0

    def to(table: FileTable) -> Callable[[Batch, int], Batch]:
        readers = [FeatureReader(x, table) for x in features]

        def extend(batch: Batch, rows: int) -> Batch:
            nonlocal read, empty
            found = sent.take(rows) if sent else here.answers([*map(call, readers, batch)])
            read, empty = read + rows, empty + int(np.count_nonzero(found[0] < 0))
            if sent and progress:
                progress(rows, sources.rows)
            return answer_columns(labels, *found)

        return extend

    with ExitStack() as stack, OutputFiles() as outputs:
        sent = _Sent(loop, question, stack) if loop.scheduler else None
        columns = [] if sent else [feature.name for feature in features]
        if not copy_rows(outputs, name, sources.files, Addition(columns, names, to)):
            raise sources.no_rows()
    return RowCounts(read, read - empty, empty, 0)


class _Sent:
    """The answers of a cluster's workers, handed out in the order of the rows."""

    def __init__(self, loop: Loop, question: _Question, stack: ExitStack) -> None:
        question.model_set.check_can_be_sent()
        self._coming = stack.enter_context(closing(loop.each(question)))
        self._left: list[Array] = []

    def take(self, rows: int) -> list[Array]:
        parts = []
        while rows:
            while not (self._left and len(self._left[0])):
                self._left = next(self._coming)
            parts.append([x[:rows] for x in self._left])
            self._left = [x[rows:] for x in self._left]
            rows -= len(parts[-1][0])
        return _concatenated(parts)


def _concatenated(parts: Iterable[Sequence[Array]]) -> list[Array]:
    """Several columns, from parts that each hold some rows of all of them."""
    return list(map(np.concatenate, zip(*parts, strict=True)))
