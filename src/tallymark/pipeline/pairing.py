"""Which columns of which files are the models of a `score` job."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import PurePath

import attrs

from tallymark.errors import InputError, Option, listed, quoted
from tallymark.files.formats import wholes
from tallymark.files.table import FileTable
from tallymark.inputs.values import Label
from tallymark.pipeline.job import Job
from tallymark.pipeline.sources import Sources
from tallymark.pipeline.truth import (
    Pairing,
    open_truth,
    refuse_truth_options,
    refuse_vector,
    truth_column,
    usual_or_only,
)


def with_own_columns(job: Job, table: FileTable, besides: Sequence[str] | None) -> Job:
    """The job for one file, in which an array of two dimensions is a score for each class.

    Unless `besides` is None, the user named no predictions, and the only other column has them.
    """
    names = job.predicted
    if names and besides is not None:
        names = [usual_or_only(table, names[0], besides)]
    vectors = {table.vector(name) for name in names}
    if job.scores or len(vectors) != 1 or not (vector := vectors.pop()) or not vector[1]:
        for name in names:
            table.find(name)  # before other files add to the columns that a message lists
            refuse_vector(table, name)
        return attrs.evolve(job, predicted=names)
    labels = job.rules.order.labels if job.rules.order else range(vector[0])
    if len(labels) != vector[0]:
        problem = f"{quoted(names[0])} has {vector[0]:,} scores in each row, but "
        raise table.error(problem, Option("labels"), f" lists {len(labels):,} classes.")
    if void := [x for x in labels if str(x) in map(str, job.rules.ignore)]:
        raise table.error(
            f"{quoted(names[0])} has a score for {listed(void)}, which ",
            Option("ignore"),
            " makes void. To leave those rows out, save the array's argmax(axis=1) and score "
            "that. To count them, but not in the averages, move the class to ",
            Option("without"),
            ".",
        )
    scores = {label: [f"{name}[{i}]" for name in names] for i, label in enumerate(labels)}
    return attrs.evolve(job, predicted=[], scores=scores, names=names)


def model_of_each_file(
    sources: Sources, jobs: Sequence[Job], truth: str | None, pairing: Pairing, stack: ExitStack
) -> tuple[Job, str]:
    """Put the files side by side, each with its job. Returns the whole job and the truth's name.

    The rows are those of the truth file or, without one, of the first file. The truth of the other
    files must then be the same, which also shows that their rows pair up.
    """
    from tallymark.files.extended import Stacked

    if pairing.id and pairing.by_row:
        pairing.check()
    files, shapes = sources.files, {(len(x.predicted), *x.scores) for x in jobs}
    if len(shapes) > 1 or max(map(len, [jobs[0].predicted, *jobs[0].scores.values()])) > 1:
        problem = " takes one model from each file, and the same kind of columns from all."
        raise InputError(Option("model_per_file", True), problem)
    sources.title  # noqa: B018  (it is of the files as they were named)
    used = [name for job in jobs for name in job.outputs]
    paths, parts = zip(*wholes(sources.patterns, sources.paths), strict=True)
    jobs = [jobs[some[0]] for some in parts]
    files = [
        Stacked(path, [files[i] for i in some]) if some[1:] else files[some[0]]
        for path, some in zip(paths, parts, strict=True)
    ]
    if pairing.truth_file:
        table, truth = open_truth(sources, pairing.truth_file, truth, pairing.columns, used, stack)
    else:
        refuse_truth_options(sources)
        table, truth = files[0], truth_column(files[0], truth)
    models = _model_names(paths, [truth, *pairing.columns])
    scores: dict[Label, list[str]] = {label: [] for label in jobs[0].scores}
    for model, file, job in zip(models, files, jobs, strict=True):
        table = _beside(table, file, model, job, truth, pairing)
        for label, (name,) in job.scores.items():
            scores[label].append(f"{model}: {name}")
    sources.replace([table])
    predicted = models if jobs[0].predicted else []
    return attrs.evolve(jobs[0], predicted=predicted, scores=scores, names=models), truth


def _beside(
    table: FileTable, file: FileTable, model: str, job: Job, truth: str, pairing: Pairing
) -> FileTable:
    """The table with the columns of one model's file, under that model's name."""
    from tallymark.files.joining import ByRow, join, refuse_differences

    names = {model: job.predicted[0]} if job.predicted else {}
    names |= {f"{model}: {name}": name for name in job.numbers}
    shared = []  # what must be the same in both, which shows that their rows pair up
    if not pairing.truth_file and file.has(truth):
        if file.find(truth) in map(file.find, names.values()):
            problem = "the truth and a prediction name the same column."
            raise file.error(problem, " If the truth is apart, pass ", Option("truth_file"), ".")
        shared.append(truth)
    if not (pairing.id or pairing.by_row) and file.has("id"):
        shared.append("id")
    shared = [name for name in shared if file is not table and table.has(name)]
    names |= {name: name for name in pairing.extras if not table.has(name)}
    names |= {f"{model}: {name}": name for name in shared}
    if pairing.id is None:
        table = ByRow(table, file, names)
    else:
        (table,) = join(
            [table], file, pairing.id, names, unanswered=pairing.unanswered, of_truth=False
        )
    remedy = "The files must have the same rows: if their orders differ, pass ", Option("id"), "."
    for name in shared:
        refuse_differences(table, name, f"{model}: {name}", remedy)
    return table


def _model_names(paths: Sequence[str], taken: Sequence[str]) -> list[str]:
    """The shortest names that tell the files apart: their own, their folders', or their paths."""
    whole = [PurePath(os.path.abspath(path)) for path in paths]  # noqa: PTH100
    for names in (
        [PurePath(path.name.removesuffix(".gz")).stem for path in whole],
        [path.name for path in whole],
        [path.parent.name for path in whole],
        list(paths),
    ):
        if len({*names} - {*taken, ""}) == len(paths):
            return names
    raise InputError(f"The files {listed(paths)} have the names of columns. Rename them.")
