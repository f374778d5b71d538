"""Which columns of which files are the models of a `score` job."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import PurePath
from typing import Any, NamedTuple

import attrs

from tallymark.errors import InputError, Option, listed, quoted
from tallymark.evidence.count_table import TRUTH, Role
from tallymark.evidence.job import Job
from tallymark.files.paths import expand
from tallymark.files.table import FileTable
from tallymark.inputs.values import Label, as_labels
from tallymark.sources.loop import Loop
from tallymark.sources.options import Data, Options, as_names
from tallymark.sources.sources import Sources, open_sources
from tallymark.sources.truth import (
    check_pairing,
    name_in_file,
    open_truth,
    refuse_vector,
    suggest_correct,
    truth_column,
    truth_names,
    usual_or_only_column,
    with_truth,
)

_SHARD = re.compile(r"(part|shard)[-.]\d|data_\d+\.parq|0{3}\d{3}_\d|[\da-f]{32}-\d|.*\d{3}-of-\d")
"""How Spark, Dask, DuckDB, Hive, Arrow and Hugging Face name the parts of a table."""


class ModelOutputs(NamedTuple):
    """The columns that hold the models' predicted labels and scores.

    Attributes:
        predicted: The column of each model's labels, which is also its name.
        classes: The classes that have scores.
        scores: For each model that has scores, the column of each of those classes.
    """

    predicted: Sequence[str]
    classes: tuple[Label, ...] = ()
    scores: Mapping[str, Sequence[str]] = {}

    @classmethod
    def of(cls, options: Options) -> "ModelOutputs":
        given, predicted = options.scores, options.predicted
        if not isinstance(given, Mapping | None):
            raise InputError('scores maps a class to its column, as in scores={"spam": "p_spam"}.')
        if not given:
            return cls(predicted or ["predicted"])
        # Each class has a column for each model, keyed by the model's name or by its position.
        by_class: list[Mapping[Any, str]] = [
            columns if isinstance(columns, Mapping) else dict(enumerate(as_names(columns)))
            for columns in given.values()
        ]
        keys = list(by_class[0])
        if not keys or any(columns.keys() != set(keys) for columns in by_class):
            raise InputError(
                Option("scores"), " needs a column for each class, for the same models."
            )
        by_model = [[as_names(columns[key])[0] for columns in by_class] for key in keys]
        classes = as_labels(given, "scores")

        names: Sequence[str]
        if isinstance(keys[0], str):
            names = as_names(keys)
            if unknown := [name for name in names if predicted and name not in predicted]:
                problem = (
                    f" names the model {listed(unknown)}, but the models are {listed(predicted)}."
                )
                raise InputError(Option("scores"), problem)
        elif not predicted:
            names = [", ".join(columns) for columns in by_model]
        elif len(predicted) == len(keys):
            names = predicted
        else:
            example = Option("scores", {classes[0]: {predicted[-1]: by_model[0][0]}})
            raise InputError(
                Option("scores"),
                f" has {len(keys)} for each class, and there are {len(predicted)} models. Give one "
                "column for each model, or say whose the scores are, as in ",
                example,
                ".",
            )
        return cls(predicted, classes, dict(zip(names, by_model, strict=True)))

    @property
    def columns(self) -> list[str]:
        return [*self.predicted, *(name for names in self.scores.values() for name in names)]


class Predictions(NamedTuple):
    """The data of a `score` job, ready to be read.

    Attributes:
        own: Each model's columns as its own file names them, for the report's origin.
    """

    loop: Loop
    job: Job
    own: ModelOutputs


def open_predictions(data: Data, options: Options, stack: ExitStack) -> Predictions:
    """Open some data, and find the columns of its truth and of its models."""
    outputs = ModelOutputs.of(options)
    wanted: list[Sequence[str]] = [[name] for name in (*outputs.columns, *options.extras_and_id)]
    if options.correct:
        wanted[:1] = [[spec, spec.rpartition("=")[0] or spec] for spec in options.correct]
    elif not (options.truth_file and (options.predicted or options.scores or options.id)):
        # Otherwise the truth is in its own file, and is not looked for in these.
        wanted.insert(0, truth_names(options.truth))
    sources = open_sources(data, wanted, stack, options)
    options = options.for_columns(sources.first.has)
    marks = _correct_marks(options.correct, sources)
    if marks:
        outputs = ModelOutputs(list(marks))
    elif not (options.truth or options.truth_file or options.indicators):
        suggest_correct(sources.first)
    if options.indicators and not options.truth_file:
        problem = " takes the truth from a file with the same columns. Name it with "
        raise InputError(Option("indicators", True), problem, Option("truth_file"), ".")
    if options.errors:
        sources.need_second_reading("errors")
    if options.model_per_file:
        sources.need_files("model_per_file")
    _check_separator(sources, options)

    files = sources.files if options.model_per_file else sources.files[:1]
    outputs_by_file = [_outputs_in_file(outputs, file, options) for file in files] or [outputs]
    if options.model_per_file:
        sources, truth, outputs, in_files = _model_of_each_file(
            sources, outputs_by_file, options, stack
        )
    else:
        outputs = in_files = outputs_by_file[0]
        sources, truth = with_truth(sources, options, outputs.columns, stack)
    _check_outputs(sources, truth, outputs, options)
    if sources.labels:
        options = attrs.evolve(options, labels=sources.labels)

    labels: dict[Role, str] = {} if marks else {TRUTH: truth}
    labels |= {("predicted", name): name for name in outputs.predicted}
    taken = [*outputs.columns, *in_files.columns, *in_files.scores]
    if options.model_per_file:  # Leave out each file's copy of a column that they all must share.
        models = tuple(f"{model}: " for model in (*outputs.predicted, *outputs.scores))
        taken += [name for name in sources.first.columns() if name.startswith(models)]
    selection = sources.selection(options, labels, taken, scores=outputs.scores)
    names = name_in_file(truth), *outputs.predicted
    # Names such as 0 and 1 are labels too, so they say nothing where a header is sure or absent.
    numbered = all(map(str.isdigit, names)) and not any(
        file.guessed_header for file in sources.files
    )
    job = options.job(
        bool(sources.paths),
        scores=outputs.classes,
        from_scores=not outputs.predicted,
        exact=bool(options.exact or options.errors or options.clusters or sources.in_memory),
        names=names,
        header=bool(sources.paths) and not numbered,
        correct=tuple(marks.values()) * (len(outputs.predicted) // len(marks)) if marks else (),
    )
    loop = Loop(sources, selection, options.scheduler, options.progress)
    return Predictions(loop, job, in_files)


def _correct_marks(specs: Sequence[str], sources: Sources) -> dict[str, str]:
    """For each `COLUMN` or `COLUMN=VALUE` of `correct`, the column and the mark of a right row."""
    marks: dict[str, str] = {}
    for spec in specs:
        column, _, mark = spec.rpartition("=")
        if column and mark and not sources.first.has(spec):
            marks[column] = mark
        else:
            marks[spec] = "1"
    if len(marks) < len(specs):
        raise InputError(Option("correct"), " takes each column once, with one mark.")
    return marks


def _check_separator(sources: Sources, options: Options) -> None:
    """With no header, nothing shows whether a mark parts the columns or the labels of one."""
    separator = options.multilabel
    if not separator or options.layout.header is not False or options.layout.delimiter is not None:
        return
    for file in sources.files:
        if file.layout.delimiter == separator and len(file.header) > 1:
            raise file.error(
                f"{quoted(separator)} may part its columns, or the labels of its one column. Pass ",
                Option("delimiter", "none"),
                " for one column, or ",
                Option("delimiter", separator),
                ".",
            )


def _check_outputs(sources: Sources, truth: str, outputs: ModelOutputs, options: Options) -> None:
    scores = Option("scores")
    if options.threshold is not None and (len(outputs.classes) != 1 or outputs.predicted):
        use = " is a number that turns one ", scores, " column into predictions, in place of "
        raise InputError(Option("threshold"), use, Option("predicted"), ".")
    if options.logits is not None and not outputs.scores:
        raise InputError(
            Option("logits", options.logits), " says how to read ", scores, ". Pass some."
        )
    if options.correct:
        return
    for source in sources if sources.paths else [sources.first]:
        if source.find(truth) in map(source.find, outputs.columns):
            raise source.error(
                "the truth and a prediction name the same column, which would score perfectly."
            )


def _outputs_in_file(outputs: ModelOutputs, table: FileTable, options: Options) -> ModelOutputs:
    """The outputs in one file, in which an array of two dimensions is a score for each class."""
    if options.indicators:  # The column of sets is yet to be made.
        return outputs
    names = outputs.predicted
    if names and options.truth_file and not options.predicted:
        names = [usual_or_only_column(table, names[0], options.extras_and_id)]
    vectors = {table.vector(name) for name in names}
    vector = vectors.pop() if len(vectors) == 1 else None
    width, has_floats = vector or (0, False)
    if outputs.scores or not has_floats:
        for name in names:
            # Refuse a missing column now, before other files add to those that the message lists.
            table.find(name)
            refuse_vector(table, name)
        return outputs._replace(predicted=names)

    policy = options.policy
    labels = policy.order.labels if policy.order else tuple(range(width))
    if len(labels) != width:
        problem = f"{quoted(names[0])} has {width:,} scores in each row, but "
        raise table.error(problem, Option("labels"), f" lists {len(labels):,} classes.")
    if void := [label for label in labels if str(label) in map(str, policy.ignore)]:
        raise table.error(
            f"{quoted(names[0])} has a score for {listed(void)}, which ",
            Option("ignore"),
            " makes void. To leave those rows out, save the array's argmax(axis=1) and score "
            "that. To count them, but not in the averages, move the class to ",
            Option("without"),
            ".",
        )
    return ModelOutputs(
        [], labels, {name: [f"{name}[{i}]" for i in range(width)] for name in names}
    )


def _model_of_each_file(
    sources: Sources, outputs_by_file: Sequence[ModelOutputs], options: Options, stack: ExitStack
) -> tuple[Sources, str, ModelOutputs, ModelOutputs]:
    """Put the files side by side. Returns that table, its truth, its outputs, and the files' own.

    The rows are those of the truth file or, without one, of the first file. The truth of the other
    files must then be the same, which also shows that their rows pair up.
    """
    from tallymark.sources.combined import StackedTable

    check_pairing(options)
    first = outputs_by_file[0]
    shapes = {(len(outputs.predicted), outputs.classes) for outputs in outputs_by_file}
    if len(shapes) > 1 or max(len(first.predicted), len(first.scores)) > 1:
        problem = " takes one model from each file, and the same kind of columns from all."
        raise InputError(Option("model_per_file", True), problem)
    if options.truth_file:
        used = [name for outputs in outputs_by_file for name in outputs.columns]
        sources, table, truth = open_truth(sources, options, used, stack)
    paths, parts = zip(*_group_shards(sources.patterns, sources.paths), strict=True)
    opened = sources.files
    files = [
        StackedTable(path, [opened[i] for i in positions])
        if len(positions) > 1
        else opened[positions[0]]
        for path, positions in zip(paths, parts, strict=True)
    ]
    if not options.truth_file:
        table = files[0]
        truth = truth_column(table, options.truth)
        refuse_vector(table, truth)

    models = _model_names(paths, [truth, *options.extras_and_id])
    predicted: list[str] = []
    scores: dict[str, Sequence[str]] = {}
    for model, file, positions in zip(models, files, parts, strict=True):
        in_file = outputs_by_file[positions[0]]
        predicted += in_file.predicted
        names = {model: in_file.predicted[0]} if in_file.predicted else {}
        if in_file.scores:
            scores[model] = in_file.columns[len(in_file.predicted) :]
            names |= {f"{model}: {name}": name for name in scores[model]}
        table = _add_model_columns(table, file, model, names, truth, options)
    renamed = {model: [f"{model}: {name}" for name in columns] for model, columns in scores.items()}
    outputs = ModelOutputs(models if predicted else [], first.classes, renamed)
    sources = sources.with_files([table])
    return (
        sources,
        truth,
        outputs,
        ModelOutputs(list(dict.fromkeys(predicted)), first.classes, scores),
    )


def _group_shards(patterns: Sequence[str], paths: Sequence[str]) -> list[tuple[str, list[int]]]:
    """The tables that files make up: the path of each, and which of the files are its parts.

    Parts belong to their folder, or to the one above any unnamed partitions such as `day=1`.
    """
    named = {
        path for pattern in patterns for path in (PurePath(pattern), *PurePath(pattern).parents)
    }
    pattern_of = {
        name: pattern
        for pattern in patterns
        if pattern not in paths
        for name in expand([pattern])[0]
    }
    tables: dict[tuple[str, str | None], list[int]] = {}
    for i, name in enumerate(paths):
        path = PurePath(name)
        folders = (folder for folder in path.parents if "=" not in folder.name or folder in named)
        root = str(next(folders)) if _SHARD.match(path.name) else name
        tables.setdefault((root, pattern_of.get(name)), []).append(i)
    # If two tables share a folder, every table is called by its first file instead.
    distinct = len({root for root, _ in tables}) == len(tables)
    return [(root if distinct else paths[parts[0]], parts) for (root, _), parts in tables.items()]


def _add_model_columns(
    table: FileTable,
    file: FileTable,
    model: str,
    names: dict[str, str],
    truth: str,
    options: Options,
) -> FileTable:
    """Add columns of one model's file to the table. `names` maps each new name to the file's."""
    from tallymark.sources.joins import PairedByRow, join, refuse_differences

    shared = list(options.extras)  # These columns must be the same in both.
    if not (options.truth_file or options.correct) and file.has(truth):
        if file.find(truth) in map(file.find, names.values()):
            problem = "the truth and a prediction name the same column."
            raise file.error(problem, " If the truth is apart, pass ", Option("truth_file"), ".")
        shared.append(truth)
    if not (options.id or options.pair_by_row):
        shared += ["id", "doc_id", "target"] if options.correct else ["id"]
    shared = [name for name in shared if file is not table and file.has(name) and table.has(name)]
    names = names | {name: name for name in options.extras if not table.has(name)}
    names |= {f"{model}: {name}": name for name in shared}
    if options.id is None:
        table = PairedByRow(table, file, names)
    else:
        (table,) = join([table], file, options.id, names, options, of_truth=False)
    order = " If their orders differ, pass ", Option("id"), "."
    remedy = "Mend the one that is wrong.", "" if options.id else order
    for name in shared:
        both = table.find(name), table.find(f"{model}: {name}")
        refuse_differences(table, *both, name, file.name, options.id, remedy)
    return table


def _model_names(paths: Sequence[str], taken: Sequence[str]) -> list[str]:
    """The shortest names that tell the files apart: their own, their folders', or their paths."""
    absolute = [PurePath(os.path.abspath(path)) for path in paths]  # noqa: PTH100
    for names in (
        [PurePath(path.name.removesuffix(".gz")).stem for path in absolute],
        [path.name for path in absolute],
        [path.parent.name for path in absolute],
        list(paths),
    ):
        if len({*names} - {*taken, ""}) == len(paths):
            return names
    raise InputError(f"The files {listed(paths)} have the names of columns. Rename them.")
