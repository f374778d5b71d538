"""`score`: predictions that have been made already, in tables or files of any size."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Unpack

from tallymark._engine import thread_count
from tallymark.errors import InputError, Option, RowError
from tallymark.evidence.batch import RawBatch
from tallymark.evidence.evidence import Evidence
from tallymark.evidence.job import Job
from tallymark.evidence.strata import columns_to_count
from tallymark.evidence.tidying import Spelling
from tallymark.inputs.numbers import refusal
from tallymark.inputs.policy import Ignore, Missing, Unlisted
from tallymark.inputs.values import Label
from tallymark.pipeline.origin import origin_of, recorded
from tallymark.pipeline.report import Report, report_of
from tallymark.pipeline.reporter import Reporter, ReportOptions
from tallymark.sources.options import Data, Options, Path, Progress, ReadOptions, Where
from tallymark.sources.predictions import open_predictions


class ScoreOptions(ReportOptions, ReadOptions, total=False):
    """The keywords of `score` that other calls have too."""


@recorded
def score(
    data: Data,
    truth: str | None = None,
    predicted: str | Iterable[str] | None = None,
    *,
    correct: str | Iterable[str] | None = None,
    scores: Mapping[Any, str | Sequence[str] | Mapping[str, str]] | None = None,
    threshold: float | None = None,
    logits: bool | None = None,
    exact: bool = False,
    multilabel: str | None = None,
    indicators: bool = False,
    where: Where | None = None,
    counts: str | None = None,
    by: str | Iterable[str] | None = None,
    missing_group: Label | None = None,
    slices: str | Iterable[str] | bool = False,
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
    spelling: Spelling | None = None,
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
        correct: In place of `truth` and `predicted`, each model's column that says whether a row
            is right: booleans, 0 and 1, or `"COLUMN=VALUE"` for another mark of a right row. The
            only metric is then accuracy.
        scores: The column of scores of one class, or of every class. For several models, give each
            class a list with a column for each model, or a mapping such as `{"new": "p"}`.
        threshold: Without `predicted`, one class is predicted from this score up. The default is
            0.5 for probabilities, and 0 for logits.
        logits: Whether the scores are logits, or are to be ranked as they are.
        exact: Hold every score, whatever the memory. Otherwise files and iterators of over two
            million scores go into a `ScoreTally`, which pools them and bounds its error.
        multilabel: What stands between the labels of a cell that has several. Lists and sets
            need no option.
        indicators: The data and the `truth_file` have a column of 0 and 1 for each label.
        where: Only the rows with these values in these columns count, and the rest are ignored.
            A list stands for any of its values.
        counts: The column that says how many rows each row stands for, as after a `GROUP BY`.
        by: Columns to report each group of. Several are crossed. `"age:30,45,60"` cuts numbers
            at those edges, and `"day:week"` cuts times by day, week, month or year.
        missing_group: The group of the rows that have none, which then stay in the results.
        slices: Columns to search for slices in which a model is weak, or worse than the first.
            True means all but the truth, predictions, scores, weights and clusters.
        weights: The column of row weights.
        clusters: The column of ids of what rows belong to, such as a patient, for intervals and
            tests. With scores, every row is then held.
        labels: The classes, in order. Any other value is an error.
        missing: What a missing value does, as in `confusion`. A row that one model or score
            loses is lost to all.
        ignore: A void label, or several, whose rows are left out. To keep a class's rows and leave
            it out of the averages, pass `without`.
        unlisted: With `"wrong"`, a prediction outside `labels` is a miss, and no error. Without
            `labels`, the classes are then the true labels.
        truth_file: A file, glob or folder to take the truth from, paired by `id` or by row.
        id: The column that the files share. Under `missing="wrong"`, an id with no prediction is
            a miss.
        pair_by_row: Pair row n with row n, in place of `id`.
        model_per_file: Each file is one model, named after it, paired by `id` or else by row.
        errors: A file to copy the rows to that any model got wrong.
        spelling: For `Cat` beside `cat`: `"ask"` stops, and `"merge"` and `"keep"` do so. By
            default, files are read with `"ask"`, and a table's labels are taken as they are.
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
    given = Options.of(locals(), ScoreOptions)
    if scheduler and (truth_file or model_per_file or errors):
        needs = Option("truth_file"), ", ", Option("model_per_file"), " and ", Option("errors")
        raise InputError(needs, " need one machine, not ", Option("scheduler"), ".")
    reporter = Reporter(options, errors)
    sample = None

    with ExitStack() as stack:
        loop, job, model_columns = open_predictions(data, given, stack)
        sources = loop.sources
        reporter.check_outputs(sources.all_paths)
        check_each_batch = not (sources.repeatable or job.spelling)
        count_batch = partial(_checked_evidence if check_each_batch else Evidence.of, job=job)
        with sources.blamed():
            if given.slices:
                from tallymark.slices.sample import RowSample

                sample = RowSample(named=given.slices is not True)
                evidence = sample.total(loop, lambda batch: (count_batch(batch), batch), job)
            else:
                evidence = loop.total(count_batch, threads=1 if job.scores else thread_count())
        evidence = evidence or count_batch(RawBatch.empty(loop.selection))
        resolved = loop.resolved(evidence)

        score_columns = [
            (model, label, column)
            for model, names in model_columns.scores.items()
            for label, column in zip(resolved.scored, names, strict=True)
        ]
        origin = origin_of(
            sources.all_paths,
            score_columns,
            sources.truth_paths,
            truth=None if job.correct else job.names[0],
            predicted=None if job.correct else model_columns.predicted,
            correct=given.correct,
            where=list(given.wanted),
            counts=counts,
            by=given.by,
            weights=weights,
            clusters=clusters,
            id=id,
        )
        notes = (*sources.all_notes(), *loop.unmatched(evidence))
        report = report_of(
            evidence,
            resolved,
            reporter.settings,
            sources.title,
            notes,
            origin=origin,
            caveats=notes,
        )
        if not (given.slices or errors):
            return reporter.deliver(report)
        from tallymark.pipeline.failures import Failures

        return Failures(loop, evidence, resolved).deliver(reporter, report, sample, errors)


def _checked_evidence(batch: RawBatch, job: Job) -> Evidence:
    """The evidence of a batch that cannot be read again, so that a bad row must be found now."""
    evidence = Evidence.of(batch, job)
    try:
        evidence._replace(scores={}).resolve()
    except RowError as error:
        rows = evidence.counts.take(error.rows).matches(
            columns_to_count(batch, job), batch.clusters
        )
        raise refusal(rows, error.problem, error.remedy) from None
    except InputError:
        pass  # Any other problem can only be decided on all the rows.
    return evidence
