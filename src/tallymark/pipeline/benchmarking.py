"""`benchmark`: run models on labelled rows, after fitting them on others if asked to."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Unpack

import attrs
import msgspec
import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark.errors import InputError, Option, check_whole, listed, plural, quoted
from tallymark.files.atomic import check_outputs
from tallymark.inputs.documents import to_json
from tallymark.inputs.policy import Unlisted
from tallymark.inputs.values import Label
from tallymark.models import saving
from tallymark.models.batches import Asking, Clock
from tallymark.models.dataset import Dataset, Objective, objective_of
from tallymark.models.folds import NO_REFITTING, UNFITTED, Plan, Turns, take_turns
from tallymark.models.protocol import Fittable, Model, check_fittable, has_scores
from tallymark.paintings.geometry import FEATURES
from tallymark.paintings.sample import sample_paintings
from tallymark.pipeline.in_memory import InMemory
from tallymark.pipeline.labelled import DataOptions, Labelled, Opened, open_labelled
from tallymark.pipeline.origin import hiding_secrets, origin_of, recorded
from tallymark.pipeline.panel import Models, Panel
from tallymark.pipeline.report import Report
from tallymark.pipeline.reporter import Reporter, ReportOptions, results_of
from tallymark.pipeline.rows import Rows
from tallymark.pipeline.schema import RowCounts, Run
from tallymark.pipeline.settings import Settings
from tallymark.pipeline.sources import Data, Path, Progress, as_names, take_options
from tallymark.pipeline.streaming import MOST_SCORES
from tallymark.pipeline.trials import Trials, naming
from tallymark.pipeline.truth import own_name

_MOST_LISTED_ROWS = 1_000_000
_MOST_DRAWN_ROWS = 1 << 18
_LONGEST_PARAMETERS = 10_000


class BenchmarkOptions(ReportOptions, DataOptions, total=False):
    """The keywords of `benchmark` that other calls have too."""


class Trial(NamedTuple):
    """What a picture of a benchmark is drawn from."""

    rows: Dataset
    reported: Mask
    turns: Mapping[str, Turns]
    folds: int


class _Split(NamedTuple):
    """The options that say which rows are fitted on."""

    folds: int | None
    test: float | None
    validation: float | None
    groups: str | None
    balance: bool


class _Found(NamedTuple):
    """The rows to report on, what is known of each model's run, and a report's other fields."""

    rows: Rows
    runs: dict[str, Run]
    notes: list[str]
    fields: dict[str, Any]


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
    by: str | Iterable[str] | None = None,
    missing_group: Label | None = None,
    clusters: str | None = None,
    unlisted: Unlisted = "raise",
    batch_size: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[BenchmarkOptions],
) -> Report:
    """Score models on the same rows, after fitting them on others if asked to.

    The data is read once for all the models, chunk by chunk. Only fitting holds the rows.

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
            it, that is balanced accuracy, but scikit-learn's estimators are fitted as they are.
        training_score: Allow the very table that a saved model was fitted on.
        positive: Judge only this class's scores, against the rest. The default is 1 where the
            classes are 0 and 1, -1 and 1 or booleans, and otherwise every class is judged.
        exact: Hold every score, whatever the memory, as in `score`.
        by: Columns to report each group of.
        missing_group: The group of the rows that have none, which then stay in the results.
        clusters: The column of ids of what rows belong to, for intervals and tests. Where only one
            of `clusters` and `groups` is given, it serves as both.
        unlisted: With `"wrong"`, a prediction outside `labels` is a miss, and no class.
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
    reading = take_options(options, DataOptions)
    reporter, panel, by = Reporter(options), Panel.of(models), as_names(by)
    fitting = fit or folds is not None
    split = _Split(folds, test, validation, groups or (clusters if fitting else None), balance)
    metric = _checked_metric(panel, split, fitting, objective, scheduler)
    clusters, settings = clusters or groups, reporter.settings(metric)
    columns = list(dict.fromkeys([*by, *as_names(split.groups)]))
    reading |= {"groups": columns, "clusters": clusters, "unlisted": unlisted}
    with open_labelled(panel.models.values(), data, truth, **reading) as opened:
        sources, selection, labelling = opened.sources, opened.reading.selection, opened.labelling
        reporter.check_outputs(files := [*sources.all_paths, *panel.files])
        misses = labelling.rules.missing == "wrong"
        room = math.inf if exact or clusters or opened.reading.at_hand else MOST_SCORES
        asking = Asking(not misses, batch_size)
        trained = _training_rows(panel)
        trials = Trials(panel, labelling, asking, tuple(by), missing_group, positive, room, trained)
        trials.scored  # noqa: B018  (a class that is not there is refused before the work)
        if fitting or (not scheduler and _is_small(opened)):
            with opened.whole() as read:
                notes = _training_notes(panel, _digests(trials, read.rows), training_score)
                plan = _plan(trials, read, split if fitting else None, settings.seed)
                found = _in_turns(trials, read, plan, objective, settings, progress)
        else:
            record = trials.streamed(opened, scheduler, progress)
            notes = _training_notes(panel, record.digests, training_score)
            runs = {x: _facts(panel.models[x], clock) for x, clock in record.clocks.items()}
            found = _Found(record.stream.result().screened(), runs, [UNFITTED], {})
    if misses and any(map(has_scores, panel.models.values())):
        notes.append("Scores are not judged, since a row that counts as a miss would have none.")
    origin = origin_of(
        files,
        truth=own_name(selection.labels[0]),
        features=dict.fromkeys(feature.name for feature in selection.features),
        by=by,
        groups=groups,
        weights=selection.weights,
        clusters=clusters,
        id=reading.get("id"),
    )
    notes = [found.notes[0], *sources.notes, *notes, *found.notes[1:], *found.rows.unlisted_notes()]
    fields = found.fields | {"spelling": labelling.spelling}
    return reporter.finish(found.rows, sources.title, notes, origin, metric, found.runs, **fields)


def _checked_metric(
    panel: Panel, split: _Split, fitting: bool, objective: Objective | None, scheduler: str | None
) -> str:
    """What models are compared on by default, if the options about fitting make sense."""
    if not fitting:
        if split.test is not None or split.validation is not None or split.balance or split.groups:
            shaping = [(Option(name), ", ") for name in ("test", "validation", "balance")]
            raise InputError(
                *shaping, "and ", Option("groups"), " shape a split. Add ", Option("fit", True), "."
            )
        return "accuracy"
    if scheduler:
        raise InputError(
            "Fitting holds the rows on one machine, so it takes no ",
            Option("scheduler"),
            ". Fit and save the model first, and then run the saved one on the cluster.",
        )
    if not (fittable := [x for x in panel.models.values() if isinstance(x, Fittable)]):
        check_fittable(next(iter(panel.models.values())))
    return next(filter(None, (objective_of(x, objective) for x in fittable)), "accuracy")


def _is_small(opened: Opened) -> bool:
    """Whether the rows are one table, or so few paintings that they are kept for their picture."""
    sources, types = opened.sources, {x.name: x.type for x in opened.reading.selection.features}
    if opened.reading.at_hand:
        return isinstance(sources.first, InMemory) and sources.first.number is None
    if not types.keys() >= set(FEATURES) or {"bytes", "vector"} & {*types.values()}:
        return False
    sizes = (os.path.getsize(x) if os.path.isfile(x) else math.inf for x in sources.paths)  # noqa: PTH113, PTH202
    return bool(sources.paths) and (sources.rows or sum(sizes)) <= _MOST_DRAWN_ROWS


def _plan(trials: Trials, read: Labelled, split: _Split | None, seed: int) -> Plan:
    trials.rows(read, {}).screened()  # bad groups are refused before the work
    if split is None:
        return Plan.whole(read.rows)
    together = read.groups[split.groups] if split.groups else None
    folds, test, validation, _, balance = split
    return Plan.of(read.rows, folds, test, validation, together, seed, balance)


def _in_turns(
    trials: Trials,
    read: Labelled,
    plan: Plan,
    objective: Objective | None,
    settings: Settings,
    progress: Progress | None,
) -> _Found:
    """Fit and run each model on rows that are held."""
    rows, models, turns, runs = read.rows, trials.panel.models, {}, {}
    asking = trials.asking.reporting(
        progress, sum(int(x.sum()) for _, x in plan.turns), len(models)
    )
    for name, model in models.items():
        with naming(name):
            turns[name] = done = take_turns(model, rows, plan, objective, asking, clock := Clock())
        runs[name] = _facts(done.model if len(plan.turns) == 1 else None, clock, done.fit_seconds)
    truth = rows.truth.with_gaps(plan.dropped) if plan.dropped.any() else rows.truth

    def scored(chosen: Mask) -> Rows:
        some: Array | slice = slice(None) if chosen.all() else chosen
        kept = attrs.evolve(rows, features={}, truth=truth).rows(some)
        groups = {name: column.rows(some) for name, column in read.groups.items()}
        answers = {name: done.answers.rows(some) for name, done in turns.items()}
        return trials.rows(Labelled(kept, groups), answers).screened()

    notes, chosen, listed_rows = [plan.note], None, None
    if plan.turns[0][0] is not None:
        unfitted = (name for name, model in models.items() if not isinstance(model, Fittable))
        notes += [f"{name} cannot be fitted, and is scored as it is." for name in unfitted]
        notes.append(NO_REFITTING)
        if len(plan.turns) == 1 and (plan.dropped | rows.void()).any():
            notes.append("Ignored rows, and those with no truth or group, are of the whole table.")
        if len(rows) <= _MOST_LISTED_ROWS:
            listed_rows = tuple(np.flatnonzero(plan.reported).tolist())
    if plan.validation is not None:
        chosen = _choose(scored(plan.validation), runs, settings)
        notes.append(f"Chosen on the validation rows, by {settings.names[0]}: {chosen}.")
    trial = Trial(rows, plan.reported & ~rows.void(), turns, len(plan.turns))
    fields = {"chosen": chosen, "reported_rows": listed_rows, "trial": trial}
    return _Found(scored(plan.reported | plan.dropped | rows.void()), runs, notes, fields)


@recorded
def demo(models: Models = ("ratio", "bumpy"), rows: int = 5000, **options: Any) -> Report:
    """Fit and compare models on synthetic paintings.

    Args:
        models: As for `benchmark`. They may read only `width` and `height`.
        rows: How many paintings there are.
        **options: The keywords of `benchmark`.

    Returns:
        The report of the held-out paintings.

    >>> demo(rows=1000).rows.counted
    200
    """
    named = Panel.of(models).models
    for name, model in named.items():
        if extra := [feature for feature in model.features if feature not in FEATURES]:
            raise InputError(
                f"{quoted(name)} reads {listed(extra)}, and the sample has only width and height."
            )
    given: dict[str, Any] = {
        "fit": any(isinstance(model, Fittable) for model in named.values()),
        "title": f"A synthetic sample of {plural(rows, 'painting')}",
    } | options
    check_whole(Option("seed"), seed := given.get("seed", 0), 0)
    return benchmark(named, sample_paintings(rows, seed), **given)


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
    panel = Panel.of(model)
    check_fittable(loaded := panel.only)
    saving.check_can_be_saved(loaded)
    with open_labelled([loaded], data, truth, **options) as opened:
        check_outputs([out], opened.sources.all_paths)
        with opened.whole() as (rows, _):
            saving.write_model(rows.fit(loaded, objective), out, saving.entry_of(loaded), rows)
    dropped, ignored = rows.counts()
    return RowCounts(len(rows), len(rows) - dropped - ignored, dropped, ignored)


def _training_rows(panel: Panel) -> dict[str, int]:
    """For each model that was saved after fitting, how many rows it had."""
    trainings = {name: saving.training_of(model) for name, model in panel.models.items()}
    return {name: x.rows for name, x in trainings.items() if x and isinstance(x.rows, int)}


def _digests(trials: Trials, rows: Dataset) -> dict[str, list[Array]]:
    """The digests of the rows, for each model that was fitted on as many."""
    names = (name for name, size in trials.training_rows.items() if size == len(rows))
    return {name: [saving.row_digests(rows, trials.panel.models[name])] for name in names}


def _training_notes(panel: Panel, digests: Mapping[str, list[Array]], allowed: bool) -> list[str]:
    models = panel.models
    trained = [name for name, rows in digests.items() if saving.was_fitted_on(models[name], rows)]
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
        f"{x} was fitted on these rows: its score is a training score, and too high."
        for x in trained
    ]


def _facts(model: Model | None, clock: Clock, fit_seconds: float | None = None) -> Run:
    parameters = None
    with suppress(Exception):  # parameters are optional, and may be anything
        if len(text := to_json(dict(model.parameters))) < _LONGEST_PARAMETERS:  # type: ignore[union-attr]
            parameters = hiding_secrets(json.loads(text))
    return Run(
        parameters=parameters, rows_per_second=clock.rows_per_second, fit_seconds=fit_seconds
    )


def _choose(validation: Rows, runs: dict[str, Run], settings: Settings) -> str:
    """The best model on the validation rows. Each run is told its score there."""
    metric, merits = settings.find(settings.metrics[0]), {}
    for name, result in results_of(validation, settings).items():
        if (value := result.value(metric)) == value:
            runs[name] = msgspec.structs.replace(runs[name], validation_score=value)
            merits[name] = value if metric.higher_is_better else -value
    if not merits:
        raise InputError(
            f"{metric.name} is undefined on the validation rows, so no model can be chosen."
        )
    return max(merits, key=merits.__getitem__)
