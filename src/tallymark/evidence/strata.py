"""A batch's scores, kept apart by all that may yet decide what becomes of their rows.

Pooled scores cannot be taken apart again. So rows are pooled only with others of the same group as
it was written, and with the same values that may turn out to be missing, such as `NA`.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark._engine.sums import packed, run_starts, sorted_with_order
from tallymark.errors import quoted
from tallymark.evidence.batch import RawBatch, ScoreColumn
from tallymark.evidence.columns import CodedColumn
from tallymark.evidence.count_table import LACKING_SCORE, TRUTH, Role
from tallymark.evidence.job import Job
from tallymark.evidence.marks import RIGHT
from tallymark.evidence.score_table import ScoreRows, ScoreTable
from tallymark.evidence.spelling import Spell, matched_classes, may_be_missing, named_speller
from tallymark.inputs.column import LabelColumn, decoder
from tallymark.inputs.numbers import has_nan
from tallymark.inputs.policy import DEFAULTS
from tallymark.inputs.values import Label, codes_by_label
from tallymark.metrics.losses import ROUNDING

# Until the other class is known, what one column of scores predicts is counted as these bits.
BELOW = 1
"""The score is below the threshold."""
IMPROBABLE = 2
"""The score is not a probability, so the default threshold does not apply."""


class Stratum(NamedTuple):
    """Rows that will be kept or left out together.

    Attributes:
        doubts: The values in these rows that may turn out to be missing, each with its column.
        group: Their group as it was written, or None for the rows of all the groups.
    """

    doubts: frozenset[tuple[Role, Label | None]]
    group: tuple[Label | None, ...] | None


Strata: TypeAlias = Mapping[Stratum, Mapping[str, ScoreTable]]
"""Each model's scores in each stratum."""


def columns_to_count(batch: RawBatch, job: Job) -> Mapping[Role, LabelColumn]:
    """A batch's labels, with what its scores predict and which of them each row lacks."""
    if job.correct:
        keys = np.zeros(batch.rows, np.int8)
        return {TRUTH: LabelColumn("truth", keys, keys.shape, decoder([RIGHT])), **batch.labels}
    if not batch.scores:
        return batch.labels
    columns = {TRUTH: batch.labels[TRUTH]}
    if job.from_scores:
        for model, scores in batch.scores.items():
            columns["predicted", model] = (
                _predict_highest(batch, model, job)
                if len(scores) > 1
                else _predict_by_threshold(scores[0], job)
            )
    names = [""]
    lacking = np.zeros(batch.rows, np.int16)
    for column in chain(*batch.scores.values()):
        if has_nan(column.values):
            lacking[np.isnan(column.values) & (lacking == 0)] = len(names)
            names.append(column.name)
    lacking_score = LabelColumn("scores", lacking, lacking.shape, decoder(names))
    return {**columns, **batch.labels, LACKING_SCORE: lacking_score}


def strata_of(batch: RawBatch, job: Job, lacking: Mask) -> Strata:
    """The scores of a batch, but for those of rows that are sure to be left out or refused."""
    truth = CodedColumn.of(batch.labels[TRUTH])
    spell, classes = _scored_classes(truth, job)
    several = len(classes) > 1
    void = set(map(spell, job.ignore))
    # One column has 1 for its own class and 0 for any other. Of several, every class has a column.
    # The code -1 marks a row that cannot be used.
    position = codes_by_label(classes) if several else dict.fromkeys(classes, 1)
    unscored = -1 if several else 0
    new_codes = [
        -1 if label in void else position.get(label, unscored) for label in map(spell, truth.values)
    ]
    codes: Array = np.array(new_codes, np.int32 if several else np.int8).take(truth.codes)
    usable = (codes >= 0) & ~lacking
    if batch.clusters:
        for lack in batch.clusters.lacks():
            usable &= ~lack.rows
    kept = slice(None) if usable.all() else usable

    rows = {}
    for model, scores in batch.scores.items():
        _, values, precisions = zip(*scores, strict=True)
        weights = None if batch.weights is None else batch.weights[kept]
        clusters = batch.clusters and batch.clusters.rows(kept)
        columns = [column[kept] for column in values]
        rows[model] = ScoreRows.of(columns, precisions, codes[kept], weights, clusters, job.logits)

    # Only under missing="drop" can a row with a missing value be left out. Else it is refused.
    needed = [role for role in batch.labels if role[0] == "group" or job.missing == "drop"]
    coded = {role: CodedColumn.of(batch.labels[role].rows(kept)) for role in needed}
    # Values that cannot be missing all become True, so that they do not split the rows.
    doubts = {
        role: column.mapped(lambda value: value if may_be_missing(value, job) else True)
        for role, column in coded.items()
        if job.missing == "drop" and any(may_be_missing(value, job) for value in column.values)
    }
    groups = [column for role, column in coded.items() if role[0] == "group"]
    if job.spelling:  # as text, True and 1 stay apart until the spelling is settled
        groups = [
            column.mapped(lambda value: value if value is None else str(value)) for column in groups
        ]

    strata = {}
    # The scores are kept once for all the rows, and once more by group.
    groupings = [[], groups] if groups else [[]]
    for grouping in groupings:
        for values, chosen in _split([*doubts.values(), *grouping]):
            pairs = zip(doubts, values, strict=False)
            doubtful = frozenset((role, value) for role, value in pairs if value is not True)
            stratum = Stratum(doubtful, values[len(doubts) :] or None)
            strata[stratum] = {
                model: ScoreTable.of(scored.rows(chosen), job.logits)
                for model, scored in rows.items()
            }
    return strata


def _split(columns: list[CodedColumn]) -> Iterator[tuple[tuple[Any, ...], Array | slice]]:
    """Each combination of the columns' values, and the rows that have it."""
    if not columns:
        yield (), slice(None)
        return
    codes = []
    for column in columns:  # equal values get one code
        position = codes_by_label(column.values)
        new_codes = np.array([position[value] for value in column.values], np.int32)
        codes.append(new_codes.take(column.codes))
    keys, order = sorted_with_order(packed(codes)[0])
    if not len(order):
        return
    for rows in np.split(order, run_starts(keys)[1:]):
        yield tuple(column.values[column.codes[rows[0]]] for column in columns), rows


def _scored_classes(truth: CodedColumn, job: Job) -> tuple[Spell, tuple[Label, ...]]:
    """The `Spell` of the true labels, and the class of each column of scores as it spells them."""
    spell = named_speller(truth, job)
    classes = tuple(map(spell, job.scores))
    if job.spelling or len(classes) == 1:
        return spell, classes
    true_labels = [value for value in truth.values if value not in (None, *job.ignore)]
    return spell, matched_classes(classes, true_labels)


def _predict_by_threshold(column: ScoreColumn, job: Job) -> LabelColumn:
    """Compare each score with the threshold, giving the bits `BELOW` and `IMPROBABLE`.

    This is done at the scores' own precision, which is lost once batches are added.
    """
    name, scores, precision = column
    cut = float(precision.rounded(job.cut)) if precision else job.cut
    with np.errstate(over="ignore"):
        bits = (scores < cut).view(np.int8)
    if job.threshold is None and not job.logits:
        bits[(scores < -ROUNDING) | (scores > 1 + ROUNDING)] |= IMPROBABLE
    return LabelColumn(quoted(name), bits, bits.shape)


def _predict_highest(batch: RawBatch, model: str, job: Job) -> LabelColumn:
    """Predict the class with the highest score.

    A tie goes to the first class in label order, however the columns were listed.
    """
    truth = CodedColumn.of(batch.labels[TRUTH])
    spell, classes = _scored_classes(truth, job)
    order: Sequence[Label]
    if job.labels:
        order = list(map(spell, job.labels))
    else:
        order = DEFAULTS.arrange(classes, truth.mapped(spell).orders).labels
    rank = {label: position for position, label in enumerate(order)}
    columns = sorted(range(len(classes)), key=lambda i: rank.get(classes[i], len(rank)))
    codes = np.argmax([batch.scores[model][i].values for i in columns], axis=0)
    return LabelColumn(quoted(model), codes, codes.shape, decoder([classes[i] for i in columns]))
