"""`benchmark`: run models on labelled rows, after fitting them on others if asked to."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple, Unpack

import attrs
import msgspec

from tallymark._engine.arrays import Array, Mask
from tallymark.errors import InputError, Option, check_integer, listed, plural, quoted
from tallymark.evidence.batch import RawBatch
from tallymark.evidence.count_table import GROUP, TRUTH
from tallymark.evidence.evidence import Evidence
from tallymark.files.atomic import check_outputs
from tallymark.inputs.documents import to_json
from tallymark.inputs.policy import Unlisted
from tallymark.inputs.values import Label
from tallymark.models import saving
from tallymark.models.batches import Clock
from tallymark.models.dataset import Dataset, Objective, objective_of
from tallymark.models.folds import NO_REFITTING, UNFITTED, InMemoryRun, Plan, run_folds
from tallymark.models.protocol import Fittable, Model, check_fittable, has_scores
from tallymark.paintings.geometry import FEATURES
from tallymark.paintings.sample import sample_paintings
from tallymark.pipeline.failures import Failures
from tallymark.pipeline.origin import origin_of, recorded
from tallymark.pipeline.report import Report, report_of
from tallymark.pipeline.reporter import Reporter, ReportOptions
from tallymark.pipeline.results import results_of
from tallymark.pipeline.schema import RowCounts, Run
from tallymark.pipeline.settings import Settings
from tallymark.pipeline.views import Views
from tallymark.slices.sample import HeldRows, RowSample
from tallymark.sources.loop import Loop
from tallymark.sources.model_runs import (
    ModelRuns,
    naming,
    open_for_models,
    run_on_batches,
    spelled,
)
from tallymark.sources.model_set import Models, ModelSet
from tallymark.sources.options import Data, DataOptions, Options, Path, Progress, Where
from tallymark.sources.secrets import redact_parameters
from tallymark.sources.source import TableSource
from tallymark.sources.truth import name_in_file

_MOST_LISTED_ROWS = 1_000_000
_MOST_DRAWN_ROWS = 1 << 18
_LONGEST_PARAMETERS = 10_000


class BenchmarkOptions(ReportOptions, DataOptions, total=False):
    """The keywords of `benchmark` that other calls have too."""


class _Outcome(NamedTuple):
    """What running the models gave.

    Attributes:
        evidence: The evidence to report on.
        runs: What is known of each model's run.
        notes: Notes for the report. The first says which rows were used, and leads them all.
        caveats: The notes that say how far to trust the figures.
        fields: Further keywords for `report_of`.
        answered: The rows of the evidence, if they were held.
        repeats: How many rows each of those stands for.
    """

    evidence: Evidence
    runs: dict[str, Run]
    notes: list[str]
    caveats: list[str]
    fields: dict[str, Any]
    answered: HeldRows | None
    repeats: Array | None = None


@recorded
def benchmark(
    models: Models,
    data: Data,
    truth: str | None = None,
    *,
    fit: bool = False,
    folds: int | None = None,
    test: float | None = None,
    validation: float | None = None,
    balance: bool = False,
    groups: str | None = None,
    objective: Objective | None = None,
    training_score: bool = False,
    positive: Label | None = None,
    exact: bool = False,
    where: Where | None = None,
    counts: str | None = None,
    by: str | Iterable[str] | None = None,
    missing_group: Label | None = None,
    slices: str | Iterable[str] | bool = False,
    errors: Path | None = None,
    clusters: str | None = None,
    unlisted: Unlisted = "raise",
    batch_size: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[BenchmarkOptions],
) -> Report:
    """Score models on the same rows, after fitting them on others if asked to.

    The data is read once for all the models, chunk by chunk. Fitting holds the rows.

    Args:
        models: Models by name, a list, or one. Each is a `Model`, or what `load_model` takes.
        data: A table, an iterable of tables, or a path, glob or folder, or a list of those.
        truth: The column of true labels. By default `label`, or else `truth`.
        fit: Fit on some rows, and report on the others.
        folds: Cross-validate in so many folds, in place of one split.
        test: The share of rows to report on. The default is 0.2.
        validation: A share of rows to choose among the models on. The choice is `Report.chosen`.
        balance: Give every class the same number of rows in each part.
        groups: A column whose groups each stay on one side of the split.
        objective: What fitting makes as large as it can, and by default what is compared. Without
            it, that is balanced accuracy, unless all the models are scikit-learn's estimators,
            which are then fitted as they are. All the models are fitted for the same end.
        training_score: Allow the very table that a saved model was fitted on.
        positive: Judge only this class's scores, against the rest. The default is 1 where the
            classes are 0 and 1, -1 and 1 or booleans, and otherwise every class is judged.
        exact: Hold every score, whatever the memory, as in `score`.
        where: Only the rows with these values in these columns count, as in `score`.
        counts: The column that says how many rows each row stands for.
        by: Columns to report each group of, which may be cut as in `score`.
        missing_group: The group of the rows that have none, which then stay in the results.
        slices: Columns to search for slices in which a model is weak, or worse than the first.
            True means all but the truth, weights and clusters.
        errors: A file to copy the rows to that any model got wrong, with each model's answer.
            The features are then held in memory.
        clusters: The column of ids of what rows belong to, for intervals and tests. Where only one
            of `clusters` and `groups` is given, it serves as both.
        unlisted: With `"wrong"`, a prediction outside `labels`, or else the true labels, is a miss.
        batch_size: The most rows that a model is asked about in one call, in place of its own.
        scheduler: The address of a Dask scheduler whose workers are to run the models on files.
        progress: Called with each number of rows done, and the total if that is roughly known.
        **options: What to report and check, and which rows count, such as `weights`, `labels`,
            `missing` and `ignore`: see `ReportOptions` and `DataOptions`.

    Returns:
        A report with a result for each model, each compared with the first.

    >>> report = benchmark(["ratio", "bumpy"], sample_paintings(1000), folds=5)
    >>> list(report.results), report.rows.counted
    (['ratio', 'bumpy'], 1000)
    """
    given = Options.of(locals(), BenchmarkOptions)
    model_set = ModelSet.of(models)
    reporter = Reporter(options, errors)
    fitting = fit or folds is not None
    split_options_given = test is not None or validation is not None or balance or groups
    if errors and scheduler:
        raise InputError(Option("errors"), " needs one machine, not ", Option("scheduler"), ".")
    objective = _shared_objective(model_set, objective, scheduler) if fitting else None
    if split_options_given and not fitting:
        shaping = [(Option(name), ", ") for name in ("test", "validation", "balance")]
        raise InputError(
            *shaping, "and ", Option("groups"), " shape a split. Add ", Option("fit", True), "."
        )
    given = attrs.evolve(
        given, groups=groups or (clusters if fitting else None), clusters=clusters or groups
    )
    settings = attrs.evolve(reporter.settings, multilabel=False)
    if settings.usual and objective:
        settings = attrs.evolve(settings, metrics=[objective], usual=False)

    any_has_scores = any(map(has_scores, model_set.models.values()))
    sample = RowSample(named=given.slices is not True)
    with ExitStack() as stack:
        loop, runs = open_for_models(model_set, data, given, stack, batch_size)
        # Some estimators have scores only once they are fitted.
        runs = runs.with_scored_classes(positive, any_given=fitting or any_has_scores)
        runs = attrs.evolve(runs, training_rows=_training_rows(model_set))
        files = [*loop.sources.all_paths, *model_set.files]
        reporter.check_outputs(files)
        if fitting or errors or (not scheduler and _is_worth_holding(loop)):
            with loop.whole(written_out=fitting) as batch:
                rows = runs.dataset(batch)
                training_notes = _training_notes(
                    runs, runs.digests(rows), len(rows), training_score
                )
                if fitting:
                    row_groups = None
                    if given.groups:
                        row_groups = spelled(GROUP, batch.labels["group", given.groups], runs.job)
                    plan = Plan.of(
                        rows, folds, test, validation, row_groups, settings.seed, balance
                    )
                else:
                    plan = Plan.whole(rows)
                outcome = _run_on_held_rows(
                    runs, batch, rows, plan, objective, positive, settings, given
                )
        else:

            def total_with_sample(typed_loop: Loop, typed_runs: ModelRuns) -> Any:
                return sample.total(typed_loop, typed_runs.run, typed_runs.job)

            total = total_with_sample if given.slices else Loop.total
            evidence, clocks, digests = run_on_batches(runs, loop, progress, total)
            training_notes = _training_notes(runs, digests, evidence.rows, training_score)
            facts = {
                name: _describe_run(model_set.models[name], clock) for name, clock in clocks.items()
            }
            outcome = _Outcome(evidence, facts, [UNFITTED], [], {}, None)
        resolved = loop.resolved(outcome.evidence)

        origin = origin_of(
            files,
            truth_files=loop.sources.truth_paths,
            truth=name_in_file(loop.selection.labels[TRUTH]),
            features=dict.fromkeys(feature.name for feature in loop.selection.features),
            by=given.by,
            groups=groups,
            weights=given.weights,
            clusters=given.clusters,
            id=given.id,
        )
        caveats = [*loop.sources.all_notes(), *loop.unmatched(outcome.evidence), *training_notes]
        caveats += outcome.caveats
        if given.missing == "wrong" and any_has_scores:
            caveats.append(
                "Scores are not judged, since a row that counts as a miss would have none."
            )
        plan_note, *other_notes = outcome.notes
        notes = [plan_note, *caveats, *other_notes]
        fields: dict[str, Any] = outcome.fields | {"origin": origin, "caveats": tuple(caveats)}
        report = report_of(
            outcome.evidence, resolved, settings, loop.sources.title, notes, **fields
        )
        results = {
            name: attrs.evolve(result, run=outcome.runs[name])
            for name, result in report.results.items()
        }
        report = attrs.evolve(report, results=results)
        if given.slices and outcome.answered:
            sample.add(outcome.answered, outcome.repeats)
        searched = sample if given.slices else None
        failures = Failures(loop, outcome.evidence, resolved)
        return failures.deliver(reporter, report, searched, errors, outcome.answered)


def _shared_objective(
    model_set: ModelSet, asked: Objective | None, scheduler: str | None
) -> Objective | None:
    """The one objective that all the models are fitted for. Mixed objectives would mislead."""
    if scheduler:
        raise InputError(
            "Fitting holds the rows on one machine, so it takes no ",
            Option("scheduler"),
            ". Fit and save the model first, and then run the saved one on the cluster.",
        )
    fittable = [model for model in model_set.models.values() if isinstance(model, Fittable)]
    if not fittable:
        check_fittable(next(iter(model_set.models.values())))  # This raises, and says why.
    return next(filter(None, (objective_of(model, asked) for model in fittable)), None)


def _is_worth_holding(loop: Loop) -> bool:
    """Whether the rows are one table, or so few paintings that they are kept for their picture."""
    sources = loop.sources
    types = {feature.name: feature.type for feature in loop.selection.features}
    if sources.in_memory:
        return isinstance(sources.first, TableSource) and sources.first.number is None
    if not types.keys() >= set(FEATURES) or {"bytes", "vector"} & {*types.values()}:
        return False
    sizes = (
        os.path.getsize(path) if os.path.isfile(path) else math.inf  # noqa: PTH113, PTH202
        for path in sources.paths
    )
    return bool(sources.paths) and (sources.rows or sum(sizes)) <= _MOST_DRAWN_ROWS


def _run_on_held_rows(
    runs: ModelRuns,
    batch: RawBatch,
    rows: Dataset,
    plan: Plan,
    objective: Objective | None,
    positive: Label | None,
    settings: Settings,
    options: Options,
) -> _Outcome:
    """Fit and run each model on rows that are held in memory, in each turn of the plan."""
    models = runs.model_set.models
    one_turn = len(plan.turns) == 1
    rows_per_model = sum(int(held_out.sum()) for _, held_out in plan.turns)
    asking = runs.asking.reporting(options.progress, rows_per_model, len(models))
    turns, facts = {}, {}
    for name, model in models.items():
        clock = Clock()
        with naming(name):
            turns[name] = done = run_folds(model, rows, plan, objective, asking, clock)
        facts[name] = _describe_run(done.model if one_turn else None, clock, done.fit_seconds)
    if all(done.answers.scores is None for done in turns.values()):
        runs = runs.with_scored_classes(positive, any_given=False)
    if plan.dropped.any():
        batch = batch._replace(
            labels={**batch.labels, TRUTH: batch.labels[TRUTH].with_gaps(plan.dropped)}
        )

    def with_answers(chosen: Mask) -> RawBatch:
        index: Array | slice = slice(None) if chosen.all() else chosen  # A slice copies nothing.
        answers = {name: done.answers.rows(index) for name, done in turns.items()}
        return runs.answered(batch._replace(features={}).take(index), answers)

    void = rows.void()
    notes = [plan.note]
    caveats = []
    fields: dict[str, Any] = {
        "trial": InMemoryRun(rows, plan.reported & ~void, turns, len(plan.turns)),
        "set_aside": plan.set_aside(void),
    }
    training_rows, _ = plan.turns[0]
    if training_rows is not None:
        unfitted = (name for name, model in models.items() if not isinstance(model, Fittable))
        if objective:
            caveats.append(f"Fitted for {objective}.")
        caveats += [f"{name} cannot be fitted, and is scored as it is." for name in unfitted]
        caveats.append(NO_REFITTING)
        if one_turn and (plan.dropped | void).any():
            notes.append("Ignored rows, and those with no truth or group, are of the whole table.")
        if len(rows) <= _MOST_LISTED_ROWS:
            fields["reported_rows"] = tuple(batch.positions()[plan.reported].tolist())
    if plan.validation is not None:
        validation = Evidence.of(with_answers(plan.validation), runs.job)
        fields["chosen"] = chosen = _choose_model(validation, facts, settings)
        notes.append(f"Chosen on the validation rows, by {settings.names[0]}: {chosen}.")
    read = plan.reported | plan.dropped | void
    answered = with_answers(read)
    held = None
    if options.slices or options.errors:
        held = HeldRows.of(answered, runs.job)._replace(positions=batch.positions()[read])
    evidence = Evidence.of(answered, runs.job)
    return _Outcome(evidence, facts, notes, caveats, fields, held, answered.repeats)


@recorded
def demo(models: Models = ("ratio", "bumpy"), rows: int = 20_000, **options: Any) -> Report:
    """Fit and compare models on synthetic paintings, and find the shapes that they fail on.

    Args:
        models: As for `benchmark`. They may read only `width` and `height`.
        rows: How many paintings there are.
        **options: The keywords of `benchmark`.

    Returns:
        The report of the held-out paintings.

    >>> demo(rows=1000).rows.counted
    200
    """
    named = ModelSet.of(models).models
    for name, model in named.items():
        if unknown := [feature for feature in model.features if feature not in FEATURES]:
            raise InputError(
                f"{quoted(name)} reads {listed(unknown)}, and the sample has only width and height."
            )
    keywords: dict[str, Any] = {
        "fit": any(isinstance(model, Fittable) for model in named.values()),
        "slices": True,
        "title": f"A synthetic sample of {plural(rows, 'painting')}",
    } | options
    seed = keywords.get("seed", 0)
    check_integer(Option("seed"), seed, 0)
    table = sample_paintings(rows, seed)
    return benchmark(named, {**table, "ratio": table["height"] / table["width"]}, **keywords)


def save_fitted(
    model: Model | Path,
    data: Data,
    out: Path,
    truth: str | None = None,
    *,
    objective: Objective | None = None,
    **options: Unpack[DataOptions],
) -> RowCounts:
    """Fit a model on all the data, and save it with a fingerprint of those rows.

    `benchmark` then refuses to score the saved model on them.

    Args:
        model: A `Model`, or what `load_model` takes.
        data: A table, an iterable of tables, or a path, glob or folder, or a list of those.
        out: The JSON file to write.
        truth: The column of true labels. By default `label`, or else `truth`.
        objective: What fitting makes as large as it can, as for `benchmark`.
        **options: Which rows count, and how files are read: see `DataOptions`.

    Returns:
        How many rows were read, used, dropped and ignored.

    >>> save_fitted("ratio", sample_paintings(1000), "model.json").counted
    1000
    """
    given = Options.of(locals(), DataOptions)
    model_set = ModelSet.of(model)
    loaded = model_set.only
    check_fittable(loaded)
    saving.check_can_be_saved(loaded)
    with ExitStack() as stack:
        loop, runs = open_for_models(model_set, data, given, stack)
        check_outputs([out], loop.sources.all_paths)
        with loop.whole() as batch:
            rows = runs.dataset(batch)
            saving.write_model(rows.fit(loaded, objective), out, saving.entry_of(loaded), rows)
    dropped, ignored = rows.counts()
    return RowCounts(len(rows), len(rows) - dropped - ignored, dropped, ignored)


def _training_rows(model_set: ModelSet) -> dict[str, int]:
    """For each model that was saved after fitting, how many rows it had."""
    trainings = {name: saving.training_of(model) for name, model in model_set.models.items()}
    return {
        name: training.rows
        for name, training in trainings.items()
        if training and isinstance(training.rows, int)
    }


def _training_notes(
    runs: ModelRuns, digests: Mapping[str, Sequence[Array]], rows: int, allowed: bool
) -> list[str]:
    """Refuse a saved model that was fitted on these very rows or, if that is `allowed`, note it."""
    models = runs.model_set.models
    suspects = (name for name in digests if runs.training_rows[name] == rows)
    trained = [name for name in suspects if saving.was_fitted_on(models[name], list(digests[name]))]
    if trained and not allowed:
        raise InputError(
            f"{quoted(trained[0])} was fitted on this very table, so its score here would flatter "
            f"it. Use other rows, or {saving.entry_of(models[trained[0]])} with ",
            Option("fit", True),
            ", or pass ",
            Option("training_score", True),
            " to see it anyway.",
        )
    return [
        f"{name} was fitted on these rows: its score is a training score, and too high."
        for name in trained
    ]


def _describe_run(model: Model | None, clock: Clock, fit_seconds: float | None = None) -> Run:
    parameters = None
    with suppress(Exception):  # Parameters are optional, and may be anything.
        text = to_json(dict(model.parameters))  # type: ignore[union-attr]
        if len(text) < _LONGEST_PARAMETERS:
            parameters = redact_parameters(json.loads(text))
    return Run(
        parameters=parameters, rows_per_second=clock.rows_per_second, fit_seconds=fit_seconds
    )


def _choose_model(validation: Evidence, runs: dict[str, Run], settings: Settings) -> str:
    """The best model on the validation rows. Each model's score there is recorded in `runs`."""
    metric = settings.find(settings.metrics[0])
    merits = {}
    for name, result in results_of(Views(validation.resolve()), settings).items():
        value = result.value(metric)
        if not math.isnan(value):
            runs[name] = msgspec.structs.replace(runs[name], validation_score=value)
            strict = result._strict_counts(metric, None)
            value = value if strict is None else metric(strict)
            merits[name] = value if metric.higher_is_better else -value
    if not merits:
        raise InputError(
            f"{metric.name} is undefined on the validation rows, so no model can be chosen."
        )
    return max(merits, key=merits.__getitem__)
