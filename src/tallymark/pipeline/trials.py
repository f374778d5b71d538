"""Run models on labelled rows, which are held or come chunk by chunk, and keep what they said."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial

import attrs
import numpy as np

from tallymark._engine.arrays import Array
from tallymark._engine.rows import value_range
from tallymark.errors import InputError, ModelError, Option, listed, quoted
from tallymark.files.chunks import Chunk
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.policy import Rules
from tallymark.inputs.values import Label
from tallymark.models import saving
from tallymark.models.batches import Answers, Asking, Clock
from tallymark.models.dataset import classes_of
from tallymark.models.protocol import describe, has_scores
from tallymark.pipeline.labelled import Labelled, Labelling, Opened, typed
from tallymark.pipeline.panel import Panel
from tallymark.pipeline.rows import Outputs, Rows
from tallymark.pipeline.sources import Progress
from tallymark.pipeline.streaming import Stream

_MOST_KEYS_TRIED = 100


@attrs.frozen(slots=False)
class Trials:
    """How the models of a job are run, and how their answers become rows to score.

    Attributes:
        by: The groups to report on.
        positive: The one class whose scores are kept. By default it is 1 where the classes are 0
            and 1, or the like, and otherwise every class's are.
        room: How many scores are held, before they go into tallies.
        training_rows: For each model that was saved after fitting, how many rows it had.
    """

    panel: Panel
    labelling: Labelling
    asking: Asking
    by: tuple[str, ...] = ()
    missing_group: Label | None = None
    positive: Label | None = None
    room: float = 0
    training_rows: Mapping[str, int] = attrs.Factory(dict)

    @cached_property
    def rules(self) -> Rules:
        if (given := self.labelling.rules).unlisted == "wrong":
            return given
        classes = classes_of(self.panel.models.values(), self.labelling.labels, given.ignore)
        return Rules.of(classes, given.missing, given.ignore or None)

    @cached_property
    def scored(self) -> tuple[Label, ...]:
        """The classes whose scores are kept."""
        classes = self.rules.order.labels if self.rules.order else ()
        if self.positive is None:
            usual = set(classes) in ({0, 1}, {-1, 1})
            return tuple(x for x in classes if x == 1 or not usual)
        named = [x for x in classes if x == self.positive or str(x) == self.positive]
        if not (named and self.asking.scores and any(map(has_scores, self.panel.models.values()))):
            raise InputError(
                Option("positive"),
                f" needs a model that gives scores, and one of its classes: {listed(classes)}.",
            )
        return (named[0],)

    @cached_property
    def _own_labels(self) -> dict[str, tuple[Label, ...]]:
        return {name: describe(model)[1] for name, model in self.panel.models.items()}

    def surely_known(self, truth: LabelColumn) -> bool:
        """Whether a file's keys span only labels that every model has.

        That spares a count of each chunk, which for a quick model is a fifth of the whole job.
        """
        if not self.labelling.spelling:
            return False
        low, high = value_range(truth.keys)
        if high - low > _MOST_KEYS_TRIED:
            return False
        possible = set(truth.labels_of(np.arange(low, high + 1)))
        return all(map(possible.issubset, self._own_labels.values()))

    def rows(self, read: Labelled, answers: Mapping[str, Answers]) -> Rows:
        """Some rows with each model's answers, not yet screened."""
        outputs = {}
        for name, found in answers.items():
            scores = found.by_class(self._own_labels[name], self.scored)
            predicted = found.predicted._replace(name=quoted(name))
            outputs[name] = Outputs(predicted, scores, [f"{name}'s score"] * len(scores))
        return Rows(
            read.rows.truth,
            outputs,
            self.rules,
            {name: read.groups[name] for name in self.by},
            read.rows.weights,
            missing_group=self.missing_group,
            clusters=read.rows.clusters,
        )

    def streamed(
        self, opened: Opened, scheduler: str | None, progress: Progress | None
    ) -> "Findings":
        """Read the data once, and run every model on each chunk."""
        elsewhere = bool(scheduler) or opened.reading.frame is not None
        if scheduler and opened.reading.frame is None:
            opened.sources.need_files("scheduler")
        if scheduler:
            self.panel.check_can_be_sent()
        opened = opened._replace(reading=attrs.evolve(opened.reading, scheduler=scheduler))
        here, models = None if elsewhere else progress, len(self.panel.models)
        asking = self.asking.reporting(here, opened.sources.rows, models)
        trials = attrs.evolve(self, labelling=opened.settled(), asking=asking)
        reading = attrs.evolve(opened.reading, progress=progress if elsewhere else None)
        return typed(reading, lambda x: x.gather(partial(Findings, trials)))


class Findings:
    """What the models said of the rows so far, how fast, and which rows those were."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self.stream = Stream(trials.room)
        self.clocks: dict[str, Clock] = {}
        self.digests: dict[str, list[Array]] = {name: [] for name in trials.training_rows}

    @property
    def rows(self) -> int:
        return self.stream.rows

    def add(self, chunk: Chunk) -> None:
        if not chunk.rows:
            return
        trials, models = self._trials, self._trials.panel.models
        read = trials.labelling.read(chunk)
        if not trials.surely_known(read.rows.truth):
            read.rows.known_truth(*models.values())
        # Bad groups, too, are refused before any model has spent time on the rows.
        if read.groups or chunk.clusters or trials.rules.unlisted == "wrong":
            trials.rows(read, {}).screened()
        answers = {}
        with trials.panel.lock:
            for name, model in models.items():
                with naming(name):
                    clock = self.clocks.setdefault(name, Clock())
                    answers[name] = read.rows.answers(model, trials.asking, clock)
        rows = trials.rows(read, answers)
        # Counts are screened when they are all in, at a cost that follows the cells.
        self.stream.add(rows.screened() if any(x.scores for x in rows.models.values()) else rows)
        self._keep({name: [saving.row_digests(read.rows, models[name])] for name in self._few})

    def absorb(self, other: "Findings") -> None:
        self.stream.absorb(other.stream)
        for name, clock in other.clocks.items():
            self.clocks.setdefault(name, Clock()).absorb(clock)
        self._keep(other.digests)

    def _keep(self, digests: Mapping[str, list[Array]]) -> None:
        self.digests = {name: self.digests[name] + digests[name] for name in self._few}

    @property
    def _few(self) -> list[str]:
        """The models whose training table these rows are few enough to be."""
        return [name for name, rows in self._trials.training_rows.items() if self.rows <= rows]

    def __getstate__(self) -> dict[str, object]:
        """What a worker sends back, which is without the models."""
        return {key: value for key, value in vars(self).items() if key != "_trials"}


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Name a model, as the user does, in errors about it."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{quoted(name)}: ", error) from error
