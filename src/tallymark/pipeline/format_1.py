"""Results that were stored without their evidence, as all of format 1 were.

Their values were interpreted before they were stored, so what adds up is each model's matrices,
scores and sets of labels, apart. Nothing pairs two models' rows, so a sum has no verdicts.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import attrs
import numpy as np

from tallymark.counts.by_group import ByGroup, GroupedTable, group_values
from tallymark.counts.matrix import AS_COUNTED, matrix_in, matrix_of, table_of
from tallymark.counts.multilabel import Multilabel, multilabel_in
from tallymark.errors import InputError, Option, for_any_reader, listed, quoted
from tallymark.evidence.checks import check_spellings
from tallymark.evidence.columns import CodedColumn
from tallymark.evidence.count_table import GROUP, PREDICTED, CountTable
from tallymark.evidence.resolve import Group, resolve
from tallymark.evidence.spelling import Spell, stored_speller
from tallymark.evidence.tidying import Spelling, is_number_or_boolean
from tallymark.inputs.column import Order
from tallymark.inputs.policy import Policy
from tallymark.inputs.values import Label
from tallymark.pipeline import schema
from tallymark.pipeline.results import Result
from tallymark.pipeline.settings import Settings
from tallymark.pipeline.stored_figures import Matrix, without_unused_labels
from tallymark.pipeline.views import ONE_SCORE, Part
from tallymark.scores.labelled_scores import LabelledScores
from tallymark.scores.tally import read_tally

_CAVEATS = "training score", "Predicted: ", "refitting"


def caveats_in(notes: Iterable[str]) -> tuple[str, ...]:
    """The notes that say how far to trust the figures, and so hold for a sum too."""
    return tuple(note for note in notes if any(words in note for words in _CAVEATS))


def read_results(report: schema.StoredReport, settings: Settings) -> dict[str, Result]:
    """The results of a report, from the matrices and tallies that were stored with its figures."""
    results = {}
    for kept in report.results:
        matrix, groups = None if kept.matrix is None else matrix_in(kept.matrix), None
        if matrix is not None and kept.by:
            tables = {x.key: [without_unused_labels(matrix_in(x.matrix))] for x in kept.groups}
            groups = _by_group(kept.by, tables, matrix)
        parts = {None: _read_part(kept)} | {group.key: _read_part(group) for group in kept.groups}
        results[kept.name] = _result(kept.name, matrix, groups, kept.by, parts, settings)
    return results


def summed_results(
    shards: Mapping[str, Sequence[Result]],
    named: Sequence[Label],
    notes: Iterable[str],
    spelling: Spelling | None,
    settings: Settings,
) -> tuple[dict[str, Result], tuple[Label, ...]]:
    """The sum of each model's results, and the classes that were named, as the sum spells them."""
    every = [result for own in shards.values() for result in own]
    # A sum of two orders would forget that its classes were named.
    named = [
        *named,
        *(x for y in every if y.matrix and y.matrix.declared_order for x in y.matrix.labels),
    ]
    labels = [*named, *(label for result in every for label in _classes(result))]
    respell = stored_speller(labels, spelling)
    if spelling == "ask":
        check_spellings(map(respell, labels))
    classes = {respell(x) for result in every if result.matrix for x in result.matrix.labels}
    if len(classes) > 2 and any(ONE_SCORE in note for note in notes):
        raise InputError(
            "One column of scores predicts one of two classes, but together the parts have "
            f"{listed(sorted(classes, key=str))}. Score each with all of those as ",
            Option("labels"),
            ".",
        )
    if spelling is not None:
        _refuse_lost_words(every)

    groups = [group_values(group) for result in every for group in result.group_names]
    spellers = [stored_speller(column, spelling) for column in zip(*groups, strict=True)]
    for spell, column in zip(spellers, zip(*groups, strict=True), strict=True):
        check_spellings(map(spell, column if spelling == "ask" else ()), of_groups=True)

    def regroup(group: Group) -> Any:
        values = tuple(spell(x) for spell, x in zip(spellers, group_values(group), strict=True))
        return values if values[1:] else values[0]

    results = {x: _summed(x, own, respell, regroup, settings) for x, own in shards.items()}
    return results, tuple(dict.fromkeys(map(respell, named)))


def losses(shards: Mapping[str, Sequence[Result]], sums: Mapping[str, Result]) -> Iterator[str]:
    """Notes on what each model's shards had, and their sum has not."""
    every = [(shard, sums[name]) for name, some in shards.items() for shard in some]
    if any(shard.matrix for shard, _ in every) and not all(x.matrix for x in sums.values()):
        problem = "A part has no confusion matrix, so the sum has none."
        remedy = " If that part has a single class, list both in ", Option("labels"), "."
        yield for_any_reader((problem, remedy))
    if any(shard.comparison for shard, _ in every):
        yield "Some parts were stored without their evidence, so verdicts are left out."
    if lost := {x.name for shard, x in every if "roc_auc" in shard.metrics and x.curves is None}:
        if any(x.curves is not None for x in sums.values()):  # a rule would pass on those alone
            raise InputError(
                f"Only some parts have scores for {listed(sorted(lost))}. Score the shards alike."
            )
        yield "The scores of some parts were not kept, or not alike, and are left out."


def _summed(
    name: str, shards: Sequence[Result], respell: Spell, regroup: Spell, settings: Settings
) -> Result:
    members: dict[Group, list[tuple[Result, Group | None]]] = defaultdict(list)
    for shard in shards:
        for group in shard.group_names:
            members[regroup(group)].append((shard, group))
    order = sorted(
        members, key=lambda group: [(isinstance(x, str), x) for x in group_values(group)]
    )

    def respelled(table: CountTable) -> CountTable:
        columns = {role: column.mapped(respell) for role, column in table.columns.items()}
        return table._replace(columns=columns)

    matrix, groups, by = None, None, shards[0].by
    matrices = [shard.matrix for shard in shards if shard.matrix]
    if len(matrices) == len(shards):
        total = CountTable.sum([respelled(table_of(x)) for x in matrices])
        matrix = matrix_of(resolve(total, AS_COUNTED).coded(PREDICTED))
        tables = {
            key: [
                respelled(without_unused_labels(x.matrix_of(y) or matrix)) for x, y in members[key]
            ]
            for key in order
        }
        groups = _by_group(by, tables, matrix) if by else None
    overall = _summed_parts([(shard, None) for shard in shards], respell)
    if not (matrix or overall.scores or overall.multilabel):
        raise InputError(
            f"The result {quoted(name)} has no matrix, and nothing else that adds up. If one part "
            "has a single class, list both in ",
            Option("labels"),
            ".",
        )
    parts = {None: overall} | {key: _summed_parts(members[key], respell) for key in order}
    if overall.scores is None:
        parts = {key: part._replace(scores=None) for key, part in parts.items()}
    return _result(name, matrix, groups, by, parts, settings)


def _summed_parts(members: Sequence[tuple[Result, Group | None]], respell: Spell) -> Part:
    """Scores add only if every part has them, and for the same classes."""
    parts = [result._part(group) for result, group in members]
    scores, tags = None, None
    some = [_respelled_scores(part.scores, respell) for part in parts if part.scores]
    kinds = {
        (x.labels if x.positive is None else x.positive, x.table.logits, any(x.table.clusters))
        for x in some
        if x.table.rows
    }
    if len(some) == len(parts) and len(kinds) < 2:
        scores = reduce(LabelledScores.plus, some)
        scores = scores._replace(table=scores.table.settled())
    if all(part.multilabel for part in parts):
        tags = Multilabel.merged(
            _respelled_sets(x.multilabel, respell) for x in parts if x.multilabel
        )
    true = {respell(x) for result, group in members for x in result._true_classes(group)}
    return Part(scores, tags, true, {respell(x) for part in parts for x in part.lost_classes})


def _respelled_scores(scores: LabelledScores, respell: Spell) -> LabelledScores:
    positive = None if scores.positive is None else respell(scores.positive)
    orders = frozenset(x._replace(labels=tuple(map(respell, x.labels))) for x in scores.orders)
    return scores._replace(
        labels=tuple(map(respell, scores.labels)), positive=positive, orders=orders
    )


def _respelled_sets(tags: Multilabel[Label], respell: Spell) -> Multilabel[Label]:
    labels = tuple(map(respell, tags.labels))
    if labels != tags.labels and (len(set(labels)) < len(labels) or tags.clusters):
        problem = "Two labels of one result can only be made one by scoring it again with "
        raise InputError(problem, Option("spelling", "merge"), ".")
    return attrs.evolve(tags, labels=labels)


def _by_group(
    by: tuple[str, ...], tables: Mapping[Group, Sequence[CountTable]], overall: Matrix
) -> ByGroup[Label]:
    """The matrices of groups, from some tables of each."""
    parts = [table_of(overall).take(slice(0))]
    left_out = np.zeros((2, len(tables)), np.int64)
    positions = [0]
    for position, own in enumerate(tables.values()):
        parts, positions = [*parts, *own], positions + [position] * len(own)
        left_out[:, position] = np.sum([(table.dropped, table.ignored) for table in own], axis=0)
    numbered = [
        table._replace(
            columns={GROUP: CodedColumn("", np.zeros(table.size, np.int8), [i]), **table.columns}
        )
        for table, i in zip(parts, positions, strict=True)
    ]
    policy = Policy.of(overall.labels, "wrong", None)
    policy = policy._replace(order=Order(overall.labels, overall.declared_order))
    resolved = resolve(CountTable.sum(numbered), policy)
    table = GroupedTable.of(resolved, PREDICTED).table
    # A group whose rows were all dropped has no entry, and so was given no code.
    codes = np.array(resolved.groups.names, np.int32)[table.columns[GROUP].codes]
    table = table._replace(columns={**table.columns, GROUP: CodedColumn("", codes, tuple(tables))})
    return ByGroup(by, tuple(tables), overall, GroupedTable(table, *left_out))


def _refuse_lost_words(results: Sequence[Result]) -> None:
    """Among numbers a file's `NA` is missing, and among words a label. No part knew the others."""
    matrices = [(result.matrix, result.group_names) for result in results if result.matrix]
    lost = [bool(x.dropped or x.missing_predictions.array.any()) for x, _ in matrices]
    columns = {"class": [set(map(str, x.labels)) for x, _ in matrices]}
    for i, name in enumerate(results[0].by):
        columns[f"group of {quoted(name)}"] = [
            {str(group_values(x)[i]) for x in own} for _, own in matrices
        ]
    for what, parts in columns.items():
        words = [sorted(x for x in part if not is_number_or_boolean(x)) for part in parts]
        found = next(filter(None, words), None)
        numbers_lost = any(
            gaps and part and not own for gaps, part, own in zip(lost, parts, words, strict=True)
        )
        if found and numbers_lost:
            raise InputError(
                f"{listed(found)} is a {what} in one part. Another has only numbers, and may have "
                "taken a word such as NA for a missing value. Score the parts again."
            )


def _read_part(kept: schema.StoredResult | schema.StoredGroup) -> Part:
    scores = read_tally(kept.tally)[1] if kept.tally else None
    tags = multilabel_in(kept.multilabel) if kept.multilabel else None
    return Part(scores, tags, kept.true_classes, kept.lost_classes)


def _result(
    name: str,
    matrix: Matrix | None,
    groups: ByGroup[Label] | None,
    by: tuple[str, ...],
    parts: Mapping[Any, Part],
    settings: Settings,
) -> Result:
    curves = scores.curves() if (scores := parts[None].scores) else None
    return Result(name, matrix, groups, curves, by=by, settings=settings, parts=parts)


def _classes(result: Result) -> list[Label]:
    counts, scores = result._counts_of(None), result._part(None).scores
    labels = [*(counts.labels if counts else ()), *(scores.labels if scores else ())]
    return [*labels, *result._true_classes(None), *result._part(None).lost_classes]
