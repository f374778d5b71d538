"""Results that were stored without their evidence, as all of format 1 were.

Their values were interpreted before they were stored, so each model's matrices, scores and sets of
labels are added separately. Nothing pairs two models' rows, so a sum has no verdicts.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import attrs
import numpy as np

from tallymark.counts.by_group import ByGroup, GroupedTable, group_values
from tallymark.counts.matrix import AS_COUNTED, matrix_from_document, matrix_of, table_of
from tallymark.counts.multilabel import Multilabel, multilabel_from_document
from tallymark.errors import InputError, Option, listed, quoted, spelled_for_report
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
from tallymark.pipeline.views import THRESHOLD_NOTE, Part
from tallymark.scores.labelled_scores import LabelledScores
from tallymark.scores.tally import read_tally

_CAVEATS = "training score", "Predicted: ", "refitting"


def caveats_in(notes: Iterable[str]) -> tuple[str, ...]:
    """The notes that say how far to trust the figures, and so hold for a sum too."""
    return tuple(note for note in notes if any(words in note for words in _CAVEATS))


def read_results(report: schema.StoredReport, settings: Settings) -> dict[str, Result]:
    """The results of a report, from the matrices and tallies that were stored with its figures."""
    results = {}
    for stored in report.results:
        matrix = None if stored.matrix is None else matrix_from_document(stored.matrix)
        groups = None
        if matrix is not None and stored.by:
            tables = {
                group.key: [without_unused_labels(matrix_from_document(group.matrix))]
                for group in stored.groups
            }
            groups = _by_group(stored.by, tables, matrix)
        parts = {None: _read_part(stored)} | {
            group.key: _read_part(group) for group in stored.groups
        }
        results[stored.name] = _result(stored.name, matrix, groups, stored.by, parts, settings)
    return results


def summed_results(
    shards: Mapping[str, Sequence[Result]],
    named: Sequence[Label],
    notes: Iterable[str],
    spelling: Spelling | None,
    settings: Settings,
) -> tuple[dict[str, Result], tuple[Label, ...]]:
    """The sum of each model's results, and the classes that were named, as the sum spells them."""
    all_shards = [result for model_shards in shards.values() for result in model_shards]
    matrices = [result.matrix for result in all_shards if result.matrix]
    # A declared order names its classes, and a sum of two different orders would forget that.
    declared = (label for matrix in matrices if matrix.declared_order for label in matrix.labels)
    named = [*named, *declared]
    labels = [*named, *(label for result in all_shards for label in _all_classes(result))]
    respell = stored_speller(labels, spelling)
    if spelling == "ask":
        check_spellings(map(respell, labels))
    classes = {respell(label) for matrix in matrices for label in matrix.labels}
    if len(classes) > 2 and any(THRESHOLD_NOTE in note for note in notes):
        raise InputError(
            "One column of scores predicts one of two classes, but together the parts have "
            f"{listed(sorted(classes, key=str))}. Score each with all of those as ",
            Option("labels"),
            ".",
        )
    if spelling is not None:
        _refuse_lost_words(all_shards)

    groups = [group_values(group) for result in all_shards for group in result.group_names]
    spellers = [stored_speller(column, spelling) for column in zip(*groups, strict=True)]
    if spelling == "ask":
        for spell, column in zip(spellers, zip(*groups, strict=True), strict=True):
            check_spellings(map(spell, column), of_groups=True)

    def regroup(group: Group) -> Any:
        pairs = zip(spellers, group_values(group), strict=True)
        values = tuple(spell(value) for spell, value in pairs)
        return values if len(values) > 1 else values[0]

    results = {
        name: _summed_result(name, model_shards, respell, regroup, settings)
        for name, model_shards in shards.items()
    }
    return results, tuple(dict.fromkeys(map(respell, named)))


def notes_on_losses(
    shards: Mapping[str, Sequence[Result]], sums: Mapping[str, Result]
) -> Iterator[str]:
    """Notes on what each model's shards had, and their sum lacks."""
    pairs = [(shard, sums[name]) for name, model_shards in shards.items() for shard in model_shards]
    if any(shard.matrix for shard, _ in pairs) and not all(total.matrix for total in sums.values()):
        problem = "A part has no confusion matrix, so the sum has none."
        remedy = " If that part has a single class, list both in ", Option("labels"), "."
        yield spelled_for_report((problem, remedy))
    if any(shard.comparison for shard, _ in pairs):
        yield "Some parts were stored without their evidence, so verdicts are left out."
    lost = {
        total.name for shard, total in pairs if "roc_auc" in shard.metrics and total.curves is None
    }
    if lost:
        # A rule on scores would judge only the models that kept theirs, and could pass on those.
        if any(total.curves is not None for total in sums.values()):
            raise InputError(
                f"Only some parts have scores for {listed(sorted(lost))}. Score the shards alike."
            )
        yield "The scores of some parts were not kept, or not alike, and are left out."


def _summed_result(
    name: str, shards: Sequence[Result], respell: Spell, regroup: Spell, settings: Settings
) -> Result:
    members: dict[Group, list[tuple[Result, Group | None]]] = defaultdict(list)
    for shard in shards:
        for group in shard.group_names:
            members[regroup(group)].append((shard, group))
    order = sorted(
        members,
        key=lambda group: [(isinstance(value, str), value) for value in group_values(group)],
    )

    def respelled(table: CountTable) -> CountTable:
        columns = {role: column.mapped(respell) for role, column in table.columns.items()}
        return table._replace(columns=columns)

    by = shards[0].by
    matrix = groups = None
    matrices = [shard.matrix for shard in shards if shard.matrix]
    if len(matrices) == len(shards):
        total = CountTable.sum([respelled(table_of(part)) for part in matrices])
        matrix = matrix_of(resolve(total, AS_COUNTED).coded(PREDICTED))
        tables = {
            key: [
                respelled(without_unused_labels(shard.matrix_of(group) or matrix))
                for shard, group in members[key]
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
    """The sum of some parts. Scores add only if every part has them, for the same classes."""
    parts = [result._part(group) for result, group in members]
    scores = multilabel = None
    addends = [_respelled_scores(part.scores, respell) for part in parts if part.scores]
    kinds = {_kind_of_scores(addend) for addend in addends if addend.table.rows}
    if len(addends) == len(parts) and len(kinds) < 2:
        scores = reduce(LabelledScores.plus, addends)
        scores = scores._replace(table=scores.table.settled())
    if all(part.multilabel for part in parts):
        multilabel = Multilabel.merged(
            _respelled_sets(part.multilabel, respell) for part in parts if part.multilabel
        )
    true = {respell(label) for result, group in members for label in result._true_classes(group)}
    lost = {respell(label) for part in parts for label in part.lost_classes}
    return Part(scores, multilabel, true, lost)


def _kind_of_scores(scores: LabelledScores) -> tuple[object, ...]:
    """What two parts' scores must agree on before they can be added."""
    scored = scores.labels if scores.positive is None else scores.positive
    return scored, scores.table.logits, any(scores.table.clusters)


def _respelled_scores(scores: LabelledScores, respell: Spell) -> LabelledScores:
    positive = None if scores.positive is None else respell(scores.positive)
    orders = frozenset(
        order._replace(labels=tuple(map(respell, order.labels))) for order in scores.orders
    )
    return scores._replace(
        labels=tuple(map(respell, scores.labels)), positive=positive, orders=orders
    )


def _respelled_sets(multilabel: Multilabel[Label], respell: Spell) -> Multilabel[Label]:
    labels = tuple(map(respell, multilabel.labels))
    if labels != multilabel.labels and (len(set(labels)) < len(labels) or multilabel.clusters):
        problem = "Two labels of one result can only be made one by scoring it again with "
        raise InputError(problem, Option("spelling", "merge"), ".")
    return attrs.evolve(multilabel, labels=labels)


def _by_group(
    by: tuple[str, ...], tables: Mapping[Group, Sequence[CountTable]], overall: Matrix
) -> ByGroup[Label]:
    """The matrices of groups, each the sum of that group's tables."""

    def in_group(table: CountTable, code: int) -> CountTable:
        column = CodedColumn("", np.zeros(table.size, np.int8), [code])
        return table._replace(columns={GROUP: column, **table.columns})

    # The sum starts from an empty table that has the columns of the overall matrix.
    numbered = [in_group(table_of(overall).take(slice(0)), 0)]
    left_out = np.zeros((2, len(tables)), np.int64)
    for code, addends in enumerate(tables.values()):
        numbered += [in_group(table, code) for table in addends]
        left_out[:, code] = np.sum([(table.dropped, table.ignored) for table in addends], axis=0)
    policy = Policy.of(overall.labels, "wrong", None)
    policy = policy._replace(order=Order(overall.labels, overall.declared_order))
    resolved = resolve(CountTable.sum(numbered), policy)
    table = GroupedTable.of(resolved, PREDICTED).table
    # A group whose rows were all dropped has no entry, and so was given no code.
    codes = np.array(resolved.groups.names, np.int32)[table.columns[GROUP].codes]
    table = table._replace(columns={**table.columns, GROUP: CodedColumn("", codes, tuple(tables))})
    return ByGroup(by, tuple(tables), overall, GroupedTable(table, *left_out))


def _refuse_lost_words(results: Sequence[Result]) -> None:
    """Refuse a sum in which one part may have dropped what another would keep as a label.

    Among numbers a file's `NA` is a missing value, but among words it is a label. Each part
    decided that without knowing the others.
    """
    matrices = [(result.matrix, result.group_names) for result in results if result.matrix]
    had_missing = [
        bool(matrix.dropped or matrix.missing_predictions.array.any()) for matrix, _ in matrices
    ]
    columns = {"class": [set(map(str, matrix.labels)) for matrix, _ in matrices]}
    for position, name in enumerate(results[0].by):
        columns[f"group of {quoted(name)}"] = [
            {str(group_values(group)[position]) for group in groups} for _, groups in matrices
        ]
    for what, parts in columns.items():
        words = [sorted(text for text in part if not is_number_or_boolean(text)) for part in parts]
        first_words = next(filter(None, words), None)
        missing_among_numbers = any(
            missing and values and not its_words
            for missing, values, its_words in zip(had_missing, parts, words, strict=True)
        )
        if first_words and missing_among_numbers:
            raise InputError(
                f"{listed(first_words)} is a {what} in one part. Another has only numbers, and may "
                "have taken a word such as NA for a missing value. Score the parts again."
            )


def _read_part(stored: schema.StoredResult | schema.StoredGroup) -> Part:
    scores = read_tally(stored.tally)[1] if stored.tally else None
    multilabel = multilabel_from_document(stored.multilabel) if stored.multilabel else None
    return Part(scores, multilabel, stored.true_classes, stored.lost_classes)


def _result(
    name: str,
    matrix: Matrix | None,
    groups: ByGroup[Label] | None,
    by: tuple[str, ...],
    parts: Mapping[Any, Part],
    settings: Settings,
) -> Result:
    curves = parts[None].curves()
    return Result(name, matrix, groups, curves, by=by, settings=settings, parts=parts)


def _all_classes(result: Result) -> list[Label]:
    counts, scores = result._counts_of(None), result._part(None).scores
    labels = [*(counts.labels if counts else ()), *(scores.labels if scores else ())]
    return [*labels, *result._true_classes(None), *result._part(None).lost_classes]
