"""Ask a model about some rows, a batch at a time, and time it."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from tallymark._engine import expecting
from tallymark._engine.arrays import Array, Codes, Mask
from tallymark.errors import FILL_OR_DROP, Option, RowError, check_integer, quoted
from tallymark.inputs.column import MISSING_KEY, LabelColumn, decoder
from tallymark.inputs.policy import Missing
from tallymark.inputs.tables import missing_rows, read_only
from tallymark.inputs.values import Label
from tallymark.models.protocol import (
    Model,
    call_predict,
    call_scores,
    declared_features,
    describe,
    has_scores,
    inputs_of,
    name_of,
)

BATCH_OF_NUMBERS = 1 << 16
BATCH_OF_OTHERS = 1 << 10  # for a model that reads text, bytes or vectors
WARM_UP_ROWS = 256
Labels = NDArray[np.object_ | np.int64 | np.bool_]


class Answers(NamedTuple):
    """A model's label and scores for each row. A skipped row has no label, and NaN scores."""

    predicted: LabelColumn
    scores: Array | None = None

    def rows(self, chosen: Array | slice) -> "Answers":
        scores = None if self.scores is None else self.scores[chosen]
        return Answers(self.predicted.rows(chosen), scores)

    @property
    def arrays(self) -> list[Array]:
        """The codes and, if there are any, the scores."""
        return [self.predicted.keys] if self.scores is None else [self.predicted.keys, self.scores]

    def by_class(
        self, model_labels: Sequence[Label], classes: Sequence[Label]
    ) -> dict[Label, Array]:
        """The scores of each class, which are 0 where it is not among the `model_labels`."""
        if self.scores is None:
            return {}
        columns = dict(zip(model_labels, self.scores.T, strict=True))
        return {
            label: columns[label] if label in columns else self.scores[:, 0] * 0
            for label in classes
        }


@attrs.define
class Clock:
    """How fast a model predicts.

    A model may load during its first call, so that call counts only if there is no other.
    """

    first: tuple[int, float] | None = None
    rows: int = 0
    seconds: float = 0.0

    def add(self, rows: int, seconds: float) -> None:
        if self.first is None:
            self.first = rows, seconds
        else:
            self.rows += rows
            self.seconds += seconds

    def absorb(self, other: "Clock") -> None:
        self.first = self.first or other.first
        self.rows += other.rows
        self.seconds += other.seconds

    @property
    def rows_per_second(self) -> float | None:
        rows, seconds = (self.rows, self.seconds) if self.rows else self.first or (0, 0.0)
        return rows / seconds if rows and seconds else None


@attrs.frozen
class PredictOptions:
    """How models are asked.

    Attributes:
        scores: Whether a model that has probabilities is asked for them too.
        batch_size: The most rows in one call, in place of the model's own choice.
        progress: Called with the rows of each batch that is done.
        borrows: Whether the codes are used before the model runs again, and so need no copy.
    """

    scores: bool = False
    batch_size: int | None = attrs.field(default=None)
    progress: Callable[[int], None] | None = None
    borrows: bool = False

    @batch_size.validator
    def _check(self, _: object, size: int | None) -> None:
        check_integer(Option("batch_size"), 1 if size is None else size, 1)

    def reporting(
        self, progress: Callable[[int, int | None], None] | None, rows: int | None, models: int = 1
    ) -> "PredictOptions":
        """A copy that reports progress. A row is done when all the `models` have answered it."""
        if progress is None:
            return self
        answered = 0

        def advance(more: int) -> None:
            nonlocal answered
            before = answered // models
            answered += more
            progress(answered // models - before, rows)

        return attrs.evolve(self, progress=advance)

    def answers(
        self,
        model: Model,
        features: Mapping[str, Array],
        missing: Missing = "raise",
        void: Mask | None = None,
        clock: Clock | None = None,
    ) -> Answers:
        """A model's answers. `void` rows are skipped, as are incomplete ones unless they raise."""
        data = inputs_of(model, features)
        _, labels = describe(model)
        size = len(next(iter(data.values())))
        skipped = void
        if missing != "raise":
            skipped = ~complete_rows(data) | (False if void is None else void)
        asked = None if skipped is None or not skipped.any() else np.flatnonzero(~skipped)
        count = size if asked is None else len(asked)
        for name, feature in data.items():
            # With no vector to show their width, rows of NaN cannot be made.
            if count and feature.shape[1:] == (0,):
                raise RowError(f"{quoted(name)} is missing", count, 0, FILL_OR_DROP)

        starts = list(range(0, count, self.batch_size or largest_batch(model)))
        if clock and not clock.first and len(starts) == 1 and count > 2 * WARM_UP_ROWS:
            starts.append(WARM_UP_ROWS)  # a small first call lets the model load untimed
        codes: Array = np.empty(size, np.int8 if len(labels) < 128 else np.int32)
        if asked is not None:
            codes.fill(MISSING_KEY)
        scores = None
        if self.scores and has_scores(model):
            scores = np.full((size, len(labels)), np.nan, np.float32, "F")

        with expecting(count):
            for start, stop in zip(starts, [*starts[1:], count], strict=False):
                rows = slice(start, stop) if asked is None else asked[start:stop]
                batch = {name: read_only(feature[rows]) for name, feature in data.items()}
                try:
                    begun = time.perf_counter()
                    batch_codes = call_predict(model, batch)
                    if clock:
                        clock.add(stop - start, time.perf_counter() - begun)
                    if self.borrows and stop - start == size:
                        codes = batch_codes
                    else:
                        codes[rows] = batch_codes
                    if scores is not None:
                        batch_scores = call_scores(model, batch)
                        scores = scores.astype(np.result_type(scores, batch_scores), copy=False)
                        scores[rows] = batch_scores
                except RowError as error:
                    first = start + error.first
                    first = first if asked is None else int(asked[first])
                    raise error.at(first, more=stop < count) from None
                if self.progress:
                    self.progress(stop - start)
        if self.progress and count < size:
            self.progress(size - count)
        return Answers(LabelColumn("predicted", codes, codes.shape, decoder(labels)), scores)


def largest_batch(model: Model) -> int:
    """The most rows that a model gets in one call, unless the user says otherwise."""
    size = getattr(model, "batch_size", None)
    if size is not None:
        check_integer(f"{name_of(model)}'s batch_size", size, 1)
        return int(size)
    heavy = any(feature.type not in (None, "number") for feature in declared_features(model))
    return BATCH_OF_OTHERS if heavy else BATCH_OF_NUMBERS


def complete_rows(data: Mapping[str, Array]) -> Mask:
    """Which rows have every feature."""
    complete: Mask = ~np.logical_or.reduce([missing_rows(feature) for feature in data.values()])
    return complete


def as_labels_array(labels: Sequence[Label], codes: Codes) -> Labels:
    """The label of each code, and None for -1."""
    if any(isinstance(label, str) for label in labels) or (len(codes) and codes.min() < 0):
        return np.array([*labels, None], object).take(codes)
    return np.array(labels).take(codes)
