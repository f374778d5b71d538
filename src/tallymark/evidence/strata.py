"""A batch's scores, kept apart by all that may yet decide what becomes of their rows.

Pooled scores cannot be taken apart again. So rows are pooled only with others of the same group as
it was written, and with the same values that may turn out to be missing, such as `NA`.
"""

from collections.abc import Iterator, Mapping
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

BELOW, IMPROBABLE = 1, 2
"""The bits of what one column of scores says of a row, until the other class is known."""


class Stratum(NamedTuple):
    """Rows that share their fate. With a `group` of None, they are those of all the groups."""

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
    for model, scores in batch.scores.items() if job.from_scores else ():
        called = _highest(batch, model, job) if scores[1:] else _against_cut(scores[0], job)
        columns["predicted", model] = called
    names, lacking = [""], np.zeros(batch.rows, np.int16)
    for column in (column for scores in batch.scores.values() for column in scores):
        if has_nan(column.values):
            lacking[np.isnan(column.values) & (lacking == 0)] = len(names)
            names.append(column.name)
    gaps = LabelColumn("scores", lacking, lacking.shape, decoder(names))
    return {**columns, **batch.labels, LACKING_SCORE: gaps}


def strata_of(batch: RawBatch, job: Job, lacking: Mask) -> Strata:
    """The scores of a batch, but for those of rows that are sure to be left out or refused."""
    truth = CodedColumn.of(batch.labels[TRUTH])
    spell, classes = _scored_classes(truth, job)
    several, void = len(classes) > 1, set(map(spell, job.ignore))
    # One column has 1 for its own class and 0 for any other. Of several, every class has a column.
    position = {label: code + (not several) for code, label in enumerate(classes)}
    labels = map(spell, truth.values)
    own = [-1 if x in void else position.get(x, -1 if several else 0) for x in labels]
    codes: Array = np.array(own, np.int32 if several else np.int8).take(truth.codes)
    usable = (codes >= 0) & ~lacking
    for lack in batch.clusters.lacks() if batch.clusters else ():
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
    doubts = {
        role: column.mapped(lambda x: x if may_be_missing(x, job) else True)
        for role, column in coded.items()
        if job.missing == "drop" and any(may_be_missing(x, job) for x in column.values)
    }
    groups = [column for role, column in coded.items() if role[0] == "group"]
    if job.spelling:  # as text, True and 1 stay apart until the spelling is settled
        groups = [column.mapped(lambda x: x if x is None else str(x)) for column in groups]

    strata = {}
    for by in ([], groups) if groups else ([],):
        for values, chosen in _split([*doubts.values(), *by]):
            doubtful = frozenset(
                pair for pair in zip(doubts, values, strict=False) if pair[1] is not True
            )
            stratum = Stratum(doubtful, values[len(doubts) :] or None)
            strata[stratum] = {
                x: ScoreTable.of(own.rows(chosen), job.logits) for x, own in rows.items()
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
        codes.append(np.array([position[x] for x in column.values], np.int32).take(column.codes))
    keys, order = sorted_with_order(packed(codes)[0])
    for rows in np.split(order, run_starts(keys)[1:]) if len(order) else ():
        yield tuple(column.values[column.codes[rows[0]]] for column in columns), rows


def _scored_classes(truth: CodedColumn, job: Job) -> tuple[Spell, tuple[Label, ...]]:
    """What spells the true labels, and the class of each column of scores as it spells them."""
    spell = named_speller(truth, job)
    classes = tuple(map(spell, job.scores))
    if job.spelling or len(classes) == 1:
        return spell, classes
    return spell, matched_classes(
        classes, [x for x in truth.values if x not in (None, *job.ignore)]
    )


def _against_cut(column: ScoreColumn, job: Job) -> LabelColumn:
    """A threshold is met at the precision of the scores, which a sum of them would lose."""
    name, scores, precision = column
    cut = float(precision.rounded(job.cut)) if precision else job.cut
    with np.errstate(over="ignore"):
        bits = (scores < cut).view(np.int8)
    if job.threshold is None and not job.logits:
        bits[(scores < -ROUNDING) | (scores > 1 + ROUNDING)] |= IMPROBABLE
    return LabelColumn(quoted(name), bits, bits.shape)


def _highest(batch: RawBatch, model: str, job: Job) -> LabelColumn:
    """A tie goes to the first class in label order, however the columns were listed."""
    truth = CodedColumn.of(batch.labels[TRUTH])
    spell, classes = _scored_classes(truth, job)
    order = [*map(spell, job.labels or ())] or DEFAULTS.arrange(
        classes, truth.mapped(spell).orders
    ).labels
    rank = {label: position for position, label in enumerate(order)}
    columns = sorted(range(len(classes)), key=lambda i: rank.get(classes[i], len(rank)))
    codes = np.argmax([batch.scores[model][i].values for i in columns], axis=0)
    return LabelColumn(quoted(model), codes, codes.shape, decoder([classes[i] for i in columns]))
