"""`score`: predictions that have been made already, in tables or files of any size."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Unpack

import attrs

from tallymark._engine import expecting
from tallymark._engine.arrays import Mask
from tallymark.errors import InputError, Option, RowError, check_choice, check_whole, plural, quoted
from tallymark.files.chunks import Chunk
from tallymark.files.formats import writer_of
from tallymark.files.spelling import SPELLINGS, Spelling
from tallymark.inputs.policy import Ignore, Missing, Rules, Unlisted
from tallymark.inputs.values import Label
from tallymark.pipeline.job import Job
from tallymark.pipeline.origin import Origin, origin_of, recorded
from tallymark.pipeline.pairing import model_of_each_file, with_own_columns
from tallymark.pipeline.reading import Reading
from tallymark.pipeline.report import Report
from tallymark.pipeline.reporter import Reporter, ReportOptions
from tallymark.pipeline.rows import Rows
from tallymark.pipeline.sources import (
    Data,
    Path,
    Progress,
    ReadOptions,
    Sources,
    as_names,
    open_sources,
    take_read_options,
)
from tallymark.pipeline.spelling import spelled
from tallymark.pipeline.streaming import MOST_SCORES, Stream
from tallymark.pipeline.truth import (
    Pairing,
    own_name,
    refuse_vector,
    take_truth,
    truth_column,
    truth_names,
)


class ScoreOptions(ReportOptions, ReadOptions, total=False):
    """The keywords of `score` that other calls have too."""


@recorded
def score(
    data: Data,
    truth: str | None = None,
    predicted: str | Iterable[str] | None = None,
    *,
    scores: Mapping[Label, str | Sequence[str]] | Mapping[str, str | Sequence[str]] | None = None,
    threshold: float | None = None,
    logits: bool | None = None,
    exact: bool = False,
    multilabel: str | None = None,
    by: str | Iterable[str] | None = None,
    missing_group: Label | None = None,
    weights: str | None = None,
    clusters: str | None = None,
    labels: Iterable[object] | None = None,
    missing: Missing = "raise",
    ignore: Ignore = None,
    unlisted: Unlisted = "raise",
    truth_file: Path | None = None,
    id: str | None = None,
    pair_by_row: bool = False,
    model_per_file: bool = False,
    errors: Path | None = None,
    spelling: Spelling = "ask",
    max_classes: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[ScoreOptions],
) -> Report:
    """Score one or several models' predictions, batch by batch.

    Args:
        data: A table, an iterable of tables, or a path, glob or folder, or a list of those.
        truth: The column of true labels. By default `truth`, or else `label`. In a file, a name
            such as `doc.gold` or `answers[0]` is a nested field.
        predicted: The column of each model's labels. Later models are compared with the first.
            Without `scores`, the default is `predicted` or, beside a `truth_file`, the only column.
            A file's array of two dimensions is a score for each of the `labels`, or for 0, 1, ...
        scores: The column of scores of one class, or of every class. Give a list of columns for
            several models: a class's nth column belongs to the nth model.
        threshold: Without `predicted`, one class is predicted from this score up. The default is
            0.5 for probabilities, and 0 for logits.
        logits: Whether the scores are logits, or are to be ranked as they are.
        exact: Hold every score, whatever the memory. Otherwise files and iterators of over two
            million scores go into a `ScoreTally`, which pools them and bounds its error.
        multilabel: What stands between the labels of a cell that has several. Lists and sets
            need no option.
        by: Columns to report each group of. Several are crossed.
        missing_group: The group of the rows that have none, which then stay in the results.
        weights: The column of row weights.
        clusters: The column of ids of what rows belong to, such as a patient, for intervals and
            tests. With scores, every row is then held.
        labels: The classes, in order. Any other value is an error.
        missing: What a missing value does, as in `confusion`. A row that one model or score
            loses is lost to all.
        ignore: A void label, or several, whose rows are left out. To keep a class's rows and leave
            it out of the averages, pass `without`.
        unlisted: With `"wrong"`, a prediction outside `labels` is a miss, and no error.
        truth_file: A file, glob or folder to take the truth from, paired by `id` or by row.
        id: The column that the files share. Under `missing="wrong"`, an id with no prediction is
            a miss.
        pair_by_row: Pair row n with row n, in place of `id`.
        model_per_file: Each file is one model, named after it, paired by `id` or else by row.
        errors: A file to copy the rows to that any model got wrong.
        spelling: For `Cat` beside `cat` in files: `"ask"` stops, and `"merge"` and `"keep"` do so.
        max_classes: Allow so many labels or groups in a file, even one for each row.
        scheduler: The address of a Dask scheduler whose workers are to count the files.
        progress: Called with each number of rows read, and the total if that is roughly known.
        **options: What to report and check, and how to read files: see `ReportOptions` and
            `ReadOptions`.

    Returns:
        A report with a result for each model.

    >>> table = {"truth": [1, 1, 0, 0], "old": [1, 0, 0, 1], "new": [1, 1, 0, 1]}
    >>> report = score(table, predicted=["old", "new"])
    >>> report.results["new"].metrics["accuracy"], report.check("new:recall[1]>=1").passed
    (0.75, True)
    """
    if not isinstance(scores, Mapping | None):
        raise InputError('scores maps a class to its column, as in scores={"spam": "p_spam"}.')
    columns = {label: as_names(names) for label, names in (scores or {}).items()}
    names = as_names(predicted) or ([] if columns else ["predicted"])
    rules = Rules.of(labels, missing, ignore, unlisted)
    job = Job(names, columns, as_names(by), rules, logits, threshold, missing_group)
    check_choice("spelling", spelling, SPELLINGS)
    how = take_read_options(options)
    check_whole(Option("max_classes"), 1 if max_classes is None else max_classes, 1)
    if multilabel is not None and not (isinstance(multilabel, str) and multilabel):
        raise InputError(Option("multilabel"), " is the text that stands between a cell's labels.")
    if scheduler and (truth_file or model_per_file or errors or (columns and clusters)):
        needs = Option("truth_file"), ", ", Option("model_per_file"), ", ", Option("errors")
        problem = " and ", Option("clusters"), " with scores need one machine, not "
        raise InputError(needs, problem, Option("scheduler"), ".")
    if wrong := errors and os.fspath(errors):
        writer_of(wrong)
    reporter = Reporter(options, [errors])
    extras = [*job.by, *as_names(weights), *as_names(clusters)]
    pairing = Pairing(truth_file, id, pair_by_row, extras, missing == "wrong")
    wanted: list[Sequence[str]] = [[x] for x in (*job.outputs, *pairing.columns)]
    if not (truth_file and (predicted or columns or id)):  # else the truth is not looked for there
        wanted.insert(0, truth_names(truth))
    with ExitStack() as stack:
        sources = open_sources(data, wanted, stack, how)
        of_files = {"errors": errors, "scheduler": scheduler, "model_per_file": model_per_file}
        for name in filter(of_files.get, of_files):
            sources.need_files(name)
        if multilabel:
            _check_separator(sources, multilabel)
            sources.keep_empty_rows()
        besides = pairing.columns if truth_file and not predicted else None
        files = sources.files if model_per_file else sources.files[:1]
        jobs = [with_own_columns(job, file, besides) for file in files] or [job]
        if model_per_file:
            job, truth = model_of_each_file(sources, jobs, truth, pairing, stack)
        else:
            job, truth = jobs[0], take_truth(sources, truth, pairing, jobs[0].outputs, stack)
        reporter.check_outputs(sources.all_paths)
        _check_truth(sources, job, truth := truth_column(sources.first, truth))
        # Until sets are told from labels, a table can only be checked for what both forbid.
        check = attrs.evolve(job, rules=Rules(missing=missing, ignore=rules.ignore)).rows
        most = max_classes or (sys.maxsize if multilabel or unlisted == "wrong" else None)
        reading = Reading(
            sources, job.selection(truth, weights, clusters), most, check, scheduler, progress
        )
        policy = spelling if sources.paths else None
        with expecting(sources.rows or 0):
            job, rows = _read(job, reading, policy, multilabel, exact or bool(errors or clusters))
        rows, notes = job.decided(rows)
        notes += rows.unlisted_notes()
        if wrong:
            copied = plural(_write_errors(wrong, job, reading, rows), "misclassified row")
            notes.append(f"Wrote {copied} to {wrong}.")
    origin = _origin(sources, jobs, rows, job, truth, weights=weights, clusters=clusters, id=id)
    notes = [*sources.notes, *notes]
    return reporter.finish(rows, sources.title, notes, origin, named=job.named, spelling=policy)


def _origin(
    sources: Sources, jobs: Sequence[Job], rows: Rows, job: Job, truth: str, **others: str | None
) -> Origin:
    """Where the rows came from. The `jobs` name the columns as their own files do."""
    of_models = (columns for own in jobs for columns in zip(*own.scores.values(), strict=True))
    scores = (
        (model, label, column)
        for model, columns in zip(rows.models, of_models, strict=False)
        for label, column in zip(job.scores, columns, strict=True)
    )
    truth = own_name(truth) if sources.truth_paths else truth
    predicted = dict.fromkeys(name for own in jobs for name in own.predicted)
    return origin_of(
        sources.all_paths, scores, truth=truth, predicted=predicted, by=job.by, **others
    )


def _check_separator(sources: Sources, separator: str) -> None:
    """With no header, nothing shows whether a mark parts the columns or the labels of one."""
    guessed = not sources.layout.header and sources.layout.delimiter is None
    for file in sources.files if guessed else ():
        if file.delimiter == separator and file.header[1:]:
            raise file.error(
                f"{quoted(separator)} may part its columns, or the labels of its one column. Pass ",
                Option("delimiter", "none"),
                " for one column, or ",
                Option("delimiter", separator),
                ".",
            )


def _check_truth(sources: Sources, job: Job, truth: str) -> None:
    for table in sources.files:
        refuse_vector(table, truth)
    for source in sources if sources.paths else [sources.first]:
        if source.find(truth) in map(source.find, job.outputs):
            raise source.error(
                "the truth and a prediction name the same column, which would score perfectly."
            )


def _read(
    job: Job, reading: Reading, policy: Spelling | None, separator: str | None, exact: bool
) -> tuple[Job, Rows]:
    """The rows: every one if there are a few scores, and else their counts and tallies."""
    read, repeats, whole = None, None, not job.scores
    if job.scores and not reading.scheduler:
        read, _, whole = reading.keep(None if exact else MOST_SCORES)
    if read is None:  # the labels come first, since their spellings settle what the scores are of
        read, repeats = reading.count()
    size = read.rows if repeats is None else int(repeats.sum())
    job = spelled(job, reading, read, size, policy, separator)
    try:
        if whole:
            return job, job.rows(read, repeats)
        begun = read if repeats is None else None  # what an iterator has given already
        return job, reading.gather(partial(_Tallied, job, exact), begun).stream.result()
    except RowError as error:  # which counts distinct rows, so the sources are read again
        reading.locate(job.rows)
        raise InputError(f"{error.problem} in some rows. ", error.remedy) from None


class _Tallied:
    """The chunks of a job, as counts and tallies."""

    def __init__(self, job: Job, exact: bool) -> None:
        self._job, self.stream = job, Stream(exact=exact)

    @property
    def rows(self) -> int:
        return self.stream.rows

    def add(self, chunk: Chunk) -> None:
        self.stream.add(self._job.rows(chunk))

    def absorb(self, other: "_Tallied") -> None:
        self.stream.absorb(other.stream)


def _write_errors(name: str, job: Job, reading: Reading, rows: Rows) -> int:
    """Read the files again, and copy out each row that counted as an error of any model."""
    from tallymark.files.columns import read_spellings
    from tallymark.files.copying import Choice, copy_rows

    if not rows.predictions:
        options = Option("predicted"), " or ", Option("threshold")
        raise InputError(Option("errors"), " needs predicted labels. Pass ", options, ".")
    if rows.repeats is None:
        known = rows.wrong()
        return copy_rows(name, reading.sources.files, Choice((), lambda _, some: known[some]))
    columns = reading.selection.labels

    def wrong(batch: Sequence[object], _: slice) -> Mask:
        return job.rows(Chunk([*map(read_spellings, batch, columns)], [], None, [])).wrong()

    return copy_rows(name, reading.sources.files, Choice(columns, wrong))
