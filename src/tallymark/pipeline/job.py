"""Which column of a `score` job is what, and the way from those columns to labelled rows."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark.counts.coding import Distinct
from tallymark.errors import InputError, Option, listed, quoted
from tallymark.files.chunks import Chunk, Selection
from tallymark.inputs.column import LabelColumn, decoder
from tallymark.inputs.policy import Rules
from tallymark.inputs.values import Label
from tallymark.pipeline.labels import relabelled, values_of
from tallymark.pipeline.rows import Outputs, Rows
from tallymark.scores.calibration import ROUNDING
from tallymark.scores.reading import narrow_precision

_BELOW, _IMPROBABLE = 1, 2
"""The bits of what one column of scores says of a row, until the other class is known."""
FROM_ONE_SCORE = "from a score of"
"""What a report's notes say where its matrix came from cutting one column of scores."""
_NO_MATRIX = (
    "There is no confusion matrix without predicted labels, or a threshold for two classes."
)
Tidy = Callable[[Label | None], Label | None]


@attrs.frozen
class Job:
    """The options of `score` that give its columns their meaning.

    Attributes:
        names: The models' names, where they have no predicted column to be named after.
        tidies: For each label column of a file, or of sets, the label of each of its values.
        tags: With several labels a row, those that the user listed, which may be none.
    """

    predicted: list[str]
    scores: dict[Label, list[str]]
    by: list[str]
    rules: Rules
    logits: bool | None
    threshold: float | None
    missing_group: Label | None
    names: Sequence[str] = ()
    tidies: Sequence[Tidy | None] = ()
    tags: tuple[Label, ...] | None = None

    def __attrs_post_init__(self) -> None:
        scores, models = Option("scores"), {len(names) for names in self.scores.values()}
        too_many = self.predicted and max(models, default=0) > len(self.predicted)
        if len(models) > 1 or 0 in models or too_many:
            problem = " needs as many columns for each class, and at most one for each model."
            raise InputError(scores, problem)
        if (cut := self.threshold) is not None:
            if not (isinstance(cut, Real) and cut == cut):
                raise InputError(Option("threshold"), f" must be a number, not {quoted(cut)}.")
            if len(self.scores) != 1 or self.predicted:
                use = (
                    " is a number that turns one ",
                    scores,
                    " column into predictions, in place of ",
                )
                raise InputError(Option("threshold"), use, Option("predicted"), ".")
        if void := self.rules.ignore.intersection(self.scores):
            raise InputError(f"{listed(void)} is in both ", scores, " and ", Option("ignore"), ".")

    @property
    def numbers(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.scores.values() for name in names))

    @property
    def outputs(self) -> list[str]:
        """The columns of all that the models said."""
        return [*self.predicted, *self.numbers]

    @property
    def named(self) -> tuple[Label, ...]:
        """The classes that the user named."""
        labels = self.rules.order.labels if self.rules.order else ()
        return tuple(dict.fromkeys((*labels, *self.scores)))

    def selection(self, truth: str, weights: str | None, clusters: str | None) -> Selection:
        """The columns to read."""
        if self.logits is not None and not self.scores:  # by now, arrays have become scores
            problem = " says how to read ", Option("scores"), ". Pass some."
            raise InputError(Option("logits", self.logits), problem)
        reaches = None if self.threshold is None else partial(_reaches, self.threshold)
        labels = [truth, *self.predicted, *self.by]
        return Selection(
            labels, self.numbers, weights, (), 1 + len(self.predicted), reaches, clusters
        )

    def rows(self, chunk: Chunk, repeats: Array | None = None) -> Rows:
        """A chunk as rows under the policy. Predictions from one score still need `decided`."""
        tidies = self.tidies or [None] * len(chunk.labels)
        truth, *rest = (
            relabelled(x, tidy) if tidy else x for x, tidy in zip(chunk.labels, tidies, strict=True)
        )
        predictions, groups = rest[: len(self.predicted)], rest[len(self.predicted) :]
        numbers = dict(zip(self.numbers, chunk.numbers, strict=True))
        models = dict(zip(self.predicted, map(Outputs, predictions), strict=True))
        for i, columns in enumerate(zip(*self.scores.values(), strict=True)):
            name = given[i] if (given := self.predicted or self.names) else ", ".join(columns)
            scores = {label: numbers[x] for label, x in zip(self.scores, columns, strict=True)}
            models[name] = Outputs(predictions[i] if predictions else None, scores, columns)
        rows = Rows(
            truth,
            models,
            self.rules if self.tags is None else Rules(missing=self.rules.missing),
            dict(zip(self.by, groups, strict=True)),
            chunk.weights,
            repeats,
            self.logits,
            self.missing_group,
            self.tags,
            chunk.clusters,
            chunk.squares,
        ).screened()
        if self.predicted:
            return rows
        reached = dict(zip(self.numbers, chunk.reached, strict=False))
        for name, outputs in models.items():
            predicted = self._called(rows, name, reached.get(outputs.score_names[0]))
            models[name] = attrs.evolve(outputs, predicted=predicted)
        return attrs.evolve(rows, models=models)

    def _called(self, rows: Rows, name: str, reached: Mask | None) -> LabelColumn:
        scores = rows.models[name].scores
        if len(scores) > 1:
            # A tie goes to the first class in label order, however the columns were listed.
            ordered = self.rules.arrange(scores, [rows.truth.order]).labels
            labels = [x for x in dict.fromkeys((*ordered, *scores)) if x in scores]
            codes = np.argmax([scores[label] for label in labels], axis=0)
            return LabelColumn(quoted(name), codes, codes.shape, decoder(labels))
        (column,) = scores.values()
        codes = (column < self._cut if reached is None else ~reached).astype(np.int8)
        if reached is None and not self.logits:
            codes[((column < -ROUNDING) | (column > 1 + ROUNDING)) & rows.counted()] |= _IMPROBABLE
        return LabelColumn(quoted(name), codes, codes.shape)

    @property
    def _cut(self) -> float:
        return self.threshold if self.threshold is not None else 0.0 if self.logits else 0.5

    def decided(self, rows: Rows) -> tuple[Rows, list[str]]:
        """All the rows, with the labels that their scores predict, and notes on how."""
        if self.predicted:
            return rows, []
        if len(self.scores) > 1:
            return rows, ["Predicted: the class with the highest score."]
        (positive,) = self.scores
        true = {*Distinct.of(rows.truth).order().labels, *(self.rules.allowed or ())}
        others = list(true - self.rules.ignore - {positive})
        if len(others) != 1 and self.threshold is not None:
            problem = f" needs two classes, and the truth has {listed(true)}."
            raise InputError(Option("threshold"), problem)
        models, notes = {}, []
        for (name, outputs), column in zip(rows.models.items(), rows.predictions, strict=True):
            clear = {*values_of(column)} <= {0, _BELOW}
            models[name] = attrs.evolve(outputs, predicted=None, below=column if clear else None)
            said = f"Predicted: {positive} {FROM_ONE_SCORE} {self._cut:g} up."
            notes.append(said if clear and len(others) == 1 else _NO_MATRIX)
        return attrs.evolve(rows, models=models).called(true), list(dict.fromkeys(notes))


def _reaches(threshold: float, container: object, scores: Array) -> Mask:
    """Compare at the precision of the scores, which joining them to others would lose."""
    narrow = narrow_precision(container)
    return scores >= float(narrow.rounded(threshold) if narrow else threshold)
