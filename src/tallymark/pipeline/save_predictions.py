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
from tallymark.files.atomic import OutputFiles, check_outputs, is_written_directly
from tallymark.files.formats import writer_of
from tallymark.files.table import Batch, FileTable
from tallymark.inputs.policy import Missing
from tallymark.models.batches import PredictOptions
from tallymark.models.protocol import Model, check_has_scores, declared_features, describe
from tallymark.pipeline.schema import RowCounts
from tallymark.sources.loop import Loop
from tallymark.sources.model_set import ModelSet
from tallymark.sources.options import Data, Options, Path, Progress, ReadOptions, as_paths
from tallymark.sources.sources import open_sources


@attrs.frozen
class _Predictor:
    """One model and how to ask it, as a function of a batch that can be sent to workers."""

    model_set: ModelSet
    asking: PredictOptions
    missing: Missing = "raise"

    def answers(self, features: Sequence[Array]) -> list[Array]:
        """The codes and, if they are asked for, the scores."""
        model = self.model_set.only
        data = dict(zip(describe(model)[0], features, strict=True))
        with self.model_set.lock:
            return self.asking.answers(model, data, self.missing).arrays

    def __call__(self, batch: RawBatch) -> list[Array]:
        return self.answers(list(batch.features.values()))


def _open_loop(model: Model, data: Data, options: Options, stack: ExitStack) -> Loop:
    features = declared_features(model)
    sources = open_sources(data, [[feature.name] for feature in features], stack, options)
    return Loop(sources, Selection(features=features), options.scheduler)


def all_answers(
    model: Model,
    data: Data,
    asking: PredictOptions,
    progress: Progress | None,
    options: ReadOptions,
) -> list[Array]:
    """The codes of all the rows of files or of several tables, and their scores if asked for."""
    with ExitStack() as stack:
        loop = _open_loop(model, data, Options.of({"options": options}, ReadOptions), stack)
        asking = asking.reporting(None if loop.elsewhere else progress, loop.sources.rows)
        predictor = _Predictor(ModelSet.of(model), asking)
        parts = loop.with_feature_types(
            lambda typed: [answers for answers in typed.each(predictor) if len(answers[0])]
        )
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
    (name,) = as_paths(out)
    model_set = ModelSet.of(model)
    writer_of(name)
    labels = describe(model_set.only)[1]
    if with_scores:
        check_has_scores(model_set.only)
    names = [column, *(f"{column}_{label}" for label in labels if with_scores)]
    predictor = _Predictor(model_set, PredictOptions(with_scores, batch_size), missing)
    with ExitStack() as stack:
        loop = _open_loop(model_set.only, data, given, stack)
        loop.sources.need_files("out")
        check_outputs([name], [*loop.sources.paths, *model_set.files])
        return loop.with_feature_types(
            partial(_copy_with_answers, name, names, predictor, progress)
        )


def _copy_with_answers(
    out: str, new_columns: list[str], predictor: _Predictor, progress: Progress | None, loop: Loop
) -> RowCounts:
    from tallymark.files.copying import Addition, answer_columns, copy_rows, refuse_existing_columns
    from tallymark.sources.file_features import FeatureReader

    sources, features = loop.sources, loop.selection.features
    for table in sources.files:
        refuse_existing_columns(table, filter(table.has, new_columns))
    if is_written_directly(out) and any(feature.guessed for feature in features):
        # Output to a pipe cannot start again, so guessed types are confirmed on all the rows first.
        deque(Loop(sources, loop.selection).each(lambda _: None), 0)
    local = attrs.evolve(predictor, asking=predictor.asking.reporting(progress, sources.rows))
    labels = describe(predictor.model_set.only)[1]
    read = unlabelled = 0

    def answerer_for(table: FileTable) -> Callable[[Batch, int], Batch]:
        readers = [FeatureReader(feature, table) for feature in features]

        def answer(batch: Batch, rows: int) -> Batch:
            nonlocal read, unlabelled
            answers = remote.take(rows) if remote else local.answers([*map(call, readers, batch)])
            read += rows
            unlabelled += int(np.count_nonzero(answers[0] < 0))
            if remote and progress:
                progress(rows, sources.rows)
            return answer_columns(labels, *answers)

        return answer

    with ExitStack() as stack, OutputFiles() as outputs:
        remote = _RemoteAnswers(loop, predictor, stack) if loop.scheduler else None
        columns = [] if remote else [feature.name for feature in features]
        if not copy_rows(outputs, out, sources.files, Addition(columns, new_columns, answerer_for)):
            raise sources.no_rows()
    return RowCounts(read, read - unlabelled, unlabelled, 0)


class _RemoteAnswers:
    """The answers of a cluster's workers, handed out in the order of the rows."""

    def __init__(self, loop: Loop, predictor: _Predictor, stack: ExitStack) -> None:
        predictor.model_set.check_can_be_sent()
        self._batches = stack.enter_context(closing(loop.each(predictor)))
        self._pending: list[Array] = []

    def take(self, rows: int) -> list[Array]:
        parts = []
        while rows:
            while not (self._pending and len(self._pending[0])):
                self._pending = next(self._batches)
            parts.append([column[:rows] for column in self._pending])
            self._pending = [column[rows:] for column in self._pending]
            rows -= len(parts[-1][0])
        return _concatenated(parts)


def _concatenated(parts: Iterable[Sequence[Array]]) -> list[Array]:
    """Several columns, from parts that each hold some rows of all of them."""
    return list(map(np.concatenate, zip(*parts, strict=True)))
