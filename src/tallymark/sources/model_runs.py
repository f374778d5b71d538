"""Models that are run on labelled rows. With their answers added, a batch is like any other."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

from tallymark._engine.arrays import Array
from tallymark._engine.rows import value_range
from tallymark.errors import InputError, ModelError, Option, listed, quoted
from tallymark.evidence.batch import RawBatch, ScoreColumn
from tallymark.evidence.checks import check_spellings
from tallymark.evidence.columns import CodedColumn
from tallymark.evidence.count_table import TRUTH, Role
from tallymark.evidence.evidence import Evidence
from tallymark.evidence.job import Job
from tallymark.evidence.resolve import count_and_resolve
from tallymark.evidence.spelling import Speller
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.policy import Policy, classes_of
from tallymark.inputs.tables import column_of
from tallymark.inputs.values import Label
from tallymark.models import saving
from tallymark.models.batches import Answers, Clock, PredictOptions
from tallymark.models.dataset import Dataset
from tallymark.models.protocol import describe, features_of
from tallymark.sources.loop import Loop
from tallymark.sources.model_set import ModelSet
from tallymark.sources.options import Data, Options, Progress
from tallymark.sources.sources import open_sources
from tallymark.sources.truth import truth_names, with_truth

_MOST_KEYS_TRIED = 100


class RunEvidence(NamedTuple):
    """The evidence of some rows, how fast each model answered them, and which rows they were."""

    evidence: Evidence
    clocks: Mapping[str, Clock]
    digests: Mapping[str, Sequence[Array]]

    @property
    def size(self) -> int:
        return self.evidence.size

    @property
    def rows(self) -> int:
        return self.evidence.rows

    @classmethod
    def sum(cls, parts: Sequence["RunEvidence"]) -> "RunEvidence":
        clocks = {name: Clock() for name in parts[0].clocks}
        digests: dict[str, list[Array]] = {}
        for part in parts:
            for name, clock in part.clocks.items():
                clocks[name].absorb(clock)
            for name, arrays in part.digests.items():
                digests.setdefault(name, []).extend(arrays)
        return cls(Evidence.sum([part.evidence for part in parts]), clocks, digests)


@attrs.define(slots=False)
class ModelRuns:
    """The models of a job, and how they are asked. Called with a batch, it gives a `RunEvidence`.

    Attributes:
        by: The groups to report on.
        training_rows: For each model that was saved after fitting, how many rows it had.
    """

    model_set: ModelSet
    job: Job
    of_files: bool = False
    asking: PredictOptions = attrs.Factory(PredictOptions)
    by: Sequence[str] = ()
    training_rows: Mapping[str, int] = attrs.Factory(dict)
    _first_calls: dict[str, tuple[int, float] | None] = attrs.field(init=False, factory=dict)
    _rows_seen: int = attrs.field(init=False, default=0)

    def __call__(self, batch: RawBatch) -> RunEvidence:
        return self.run(batch)[0]

    def run(self, batch: RawBatch) -> tuple[RunEvidence, RawBatch]:
        """The evidence of some rows, and those rows with the models' answers."""
        rows = self.dataset(batch)
        answers = {}
        clocks = {}
        with self.model_set.lock:
            for name, model in self.model_set.models.items():
                clocks[name] = clock = Clock(self._first_calls.get(name))
                with naming(name):
                    answers[name] = rows.answers(model, self.asking, clock)
                self._first_calls[name] = clock.first
            self._rows_seen += batch.rows
        answered = self.answered(batch, answers)
        return RunEvidence(Evidence.of(answered, self.job), clocks, self.digests(rows)), answered

    def digests(self, rows: Dataset) -> dict[str, list[Array]]:
        """A digest of each row, for each model whose training set this data could still be."""
        seen = max(self._rows_seen, len(rows))
        suspects = (name for name, size in self.training_rows.items() if len(rows) and seen <= size)
        return {name: [saving.row_digests(rows, self.model_set.models[name])] for name in suspects}

    def dataset(self, batch: RawBatch) -> Dataset:
        """The rows that the models see. Bad ones are refused before any time is spent on them."""
        truth = batch.labels[TRUTH]
        policy = self._listed_policy
        surely_known = self._surely_known(truth)
        if self.job.spelling and not surely_known:
            truth = spelled(TRUTH, truth._replace(order=None), self.job)
        labels = policy.order.labels if policy.order else ()
        rows = Dataset(
            dict(batch.features),
            truth,
            batch.weights,
            labels,
            policy.missing,
            None,
            batch.clusters,
            policy.ignore,
        )
        if not surely_known:
            rows.known_truth(*self.model_set.models.values())
        if self.by or batch.clusters or policy.unlisted == "wrong":
            groups = {
                role: column
                for role, column in batch.labels.items()
                if role[1] in self.by and role != TRUTH
            }
            if policy.unlisted != "wrong":
                policy = policy._replace(order=None, allowed=None)
            # Only its refusals are wanted here, and not the counts.
            count_and_resolve({TRUTH: truth, **groups}, None, policy, batch.clusters)
        return rows

    def answered(self, batch: RawBatch, answers: Mapping[str, Answers]) -> RawBatch:
        """Some rows, with the models' answers as their predictions and scores."""
        labels: dict[Role, LabelColumn] = {TRUTH: batch.labels[TRUTH]}
        scores = {}
        for name, answer in answers.items():
            labels["predicted", name] = answer.predicted._replace(name=quoted(name))
            if columns := answer.by_class(self._model_labels[name], self.job.scores):
                scores[name] = [ScoreColumn(f"{name}'s score", array) for array in columns.values()]
        labels |= {("group", name): batch.labels["group", name] for name in self.by}
        return batch._replace(labels=labels, scores=scores)

    def with_scored_classes(self, positive: Label | None, *, any_given: bool) -> "ModelRuns":
        """The same runs, with any scores judged too: one class's, or else every class's."""
        policy = Speller(self.job, {}).policy
        classes = (
            policy.order.labels if policy.order else classes_of(self.job.known, (), policy.ignore)
        )
        judged = any_given and policy.missing != "wrong"
        if positive is None:
            one_is_positive = set(classes) in ({0, 1}, {-1, 1})
            scored = tuple(label for label in classes if label == 1 or not one_is_positive)
        else:
            scored = tuple(label for label in classes if positive in (label, str(label)))[:1]
            if not (scored and judged):
                problem = (
                    f" needs a model that gives scores, and one of its classes: {listed(classes)}."
                )
                raise InputError(Option("positive"), problem)
        job = attrs.evolve(self.job, scores=scored if judged else ())
        return attrs.evolve(self, job=job, asking=attrs.evolve(self.asking, scores=judged))

    @cached_property
    def _listed_policy(self) -> Policy:
        """The policy, with only the labels that the user listed."""
        speller = Speller(self.job, {})
        listed_labels = self.job.labels and speller.named(self.job.labels)
        order = Policy.of(listed_labels, "raise", None)
        return speller.policy._replace(order=order.order, allowed=order.allowed)

    @cached_property
    def _model_labels(self) -> dict[str, tuple[Label, ...]]:
        return {name: describe(model)[1] for name, model in self.model_set.models.items()}

    def _surely_known(self, truth: LabelColumn) -> bool:
        """Whether a file's keys span only labels that every model has, spelled as it does.

        That spares a count of each batch, which for a quick model is a fifth of the whole job.
        """
        if not (self.of_files and len(truth.keys)):
            return False
        low, high = value_range(truth.keys)
        if high - low > _MOST_KEYS_TRIED:
            return False
        possible = set(truth.labels_of(np.arange(low, high + 1)))
        return all(map(possible.issubset, self._model_labels.values()))


def spelled(role: Role, column: LabelColumn, job: Job) -> LabelColumn:
    """Decide how one column's labels are spelled, from its own values and the models' labels."""
    coded = CodedColumn.of(column)
    speller = Speller(job, {role: coded})
    if speller.sets:
        raise InputError(f"{column.name} holds lists, and a model predicts one label for each row.")
    if not job.spelling:
        return column
    coded = speller.spelled[role]
    if role[0] == "group" and job.spelling == "ask":
        check_spellings(coded.values, of_groups=True)
    return coded.as_labels()


def open_for_models(
    model_set: ModelSet,
    data: Data,
    options: Options,
    stack: ExitStack,
    batch_size: int | None = None,
) -> tuple[Loop, ModelRuns]:
    """Open some data, and find the columns that the models and the options need."""
    features = features_of(model_set.models.values())
    used = [feature.name for feature in features]
    wanted: list[Sequence[str]] = [] if options.truth_file else [truth_names(options.truth)]
    wanted += [[name] for name in (*used, *options.extras_and_id)]
    sources = open_sources(data, wanted, stack, options)
    options = options.for_columns(sources.first.has)
    if options.errors:
        sources.need_second_reading("errors")
    sources, truth = with_truth(sources, options, used, stack, "label")
    if sources.frame is not None:
        for name in (truth, *used, *options.extras):
            column_of(sources.frame._meta, name)  # This refuses a column that the frame lacks.
    if sources.first.find(truth) in map(sources.first.find, used):
        raise sources.first.error(
            f"{quoted(truth)} is both the truth and a feature: the model could copy it."
        )

    selection = sources.selection(options, {TRUTH: truth}, features=features)
    known = dict.fromkeys(
        label for model in model_set.models.values() for label in describe(model)[1]
    )
    exact = bool(options.exact or options.clusters or sources.in_memory)
    job = options.job(bool(sources.paths), known=tuple(known), exact=exact)
    runs = ModelRuns(
        model_set, job, bool(sources.paths), PredictOptions(False, batch_size), options.by
    )
    return Loop(sources, selection, options.scheduler), runs


def run_on_batches(
    runs: ModelRuns,
    loop: Loop,
    progress: Progress | None,
    total: Callable[[Loop, ModelRuns], RunEvidence | None] = Loop.total,
) -> RunEvidence:
    """Read the data once, and run every model on each batch. `total` goes through the batches."""
    if loop.scheduler:
        runs.model_set.check_can_be_sent()
    if loop.elsewhere:
        loop = attrs.evolve(loop, progress=progress)
    else:  # A slow model shows its progress after each call.
        asking = runs.asking.reporting(progress, loop.sources.rows, len(runs.model_set.models))
        runs = attrs.evolve(runs, asking=asking)
    # Each attempt gets a fresh copy of the runs, since a feature's type may start the job again.
    evidence = loop.with_feature_types(lambda typed: total(typed, attrs.evolve(runs)))
    return evidence or runs(RawBatch.empty(loop.selection))


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Name a model, as the user does, in errors about it."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{quoted(name)}: ", error) from error
