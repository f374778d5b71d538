"""`compare` and `compare_auc`: is one model really better than another on the same rows?"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, cast, overload

import numpy as np

from tallymark._engine import fan_out
from tallymark.catalogue import (
    Metric,
    ScoreMetric,
    find_metric,
    find_score_metric,
)
from tallymark.counts.confusion import read_columns
from tallymark.counts.label_sets import SetRows, holds_sets, read_rows
from tallymark.counts.matrix import matrix_of
from tallymark.counts.multilabel import MultilabelMetric, find_multilabel_metric
from tallymark.counts.per_class import PerClass
from tallymark.counts.stricter import (
    refuse_unlike_classes,
)
from tallymark.errors import InputError, Option, TooFewRowsError
from tallymark.evidence.count_table import TRUTH, CountTable, Role
from tallymark.evidence.resolve import count_and_resolve
from tallymark.evidence.score_table import ScoreRows, ScoreTable
from tallymark.inputs.column import LabelColumn, Order
from tallymark.inputs.containers import Column, SupportsArray, is_elementwise, reusable
from tallymark.inputs.labels import read_labels
from tallymark.inputs.numbers import narrow_precision
from tallymark.inputs.one_hot import OneHotRows
from tallymark.inputs.policy import Ignore, Missing, Policy, Unlisted
from tallymark.inputs.tables import Table, column_names
from tallymark.inputs.values import Label, as_labels
from tallymark.metrics.cells import as_codes
from tallymark.scores.by_class import read_by_class
from tallymark.scores.curves import one_against_rest, positive_rows, sides_with_rows, squares_of
from tallymark.scores.labelled_scores import LabelledScores
from tallymark.scores.scored_rows import MissingScores, check_logits, read_scored
from tallymark.uncertainty.bounds import IntervalOptions, Unseen
from tallymark.uncertainty.count_leave_outs import CountSample
from tallymark.uncertainty.difference import Comparison, Difference, each_candidate
from tallymark.uncertainty.estimates import paired_test
from tallymark.uncertainty.multilabel_leave_outs import multilabel_sample
from tallymark.uncertainty.sampling import refuse_elements, refusing
from tallymark.uncertainty.score_leave_outs import ModelScores, ScoreSample

K = TypeVar("K")
_MODELS: tuple[Role, Role] = ("predicted", "baseline"), ("predicted", "candidate")
Truth: TypeAlias = Column | LabelColumn
OneColumn: TypeAlias = Sequence[object] | Iterator[object] | SupportsArray


@overload
def compare(
    truth: Truth,
    baseline: Column,
    candidate: Mapping[K, Column],
    metric: str | Metric = "accuracy",
    *,
    level: float = 0.95,
    seed: int = 0,
    unseen: Unseen = "row",
    labels: Iterable[object] | None = None,
    missing: Missing = "raise",
    ignore: Ignore = None,
    unlisted: Unlisted = "raise",
    weights: Column | None = None,
    clusters: Column | None = None,
    multilabel: bool = False,
) -> dict[K, Comparison]: ...
@overload
def compare(
    truth: Truth,
    baseline: Column,
    candidate: OneColumn,
    metric: str | Metric = "accuracy",
    *,
    level: float = 0.95,
    seed: int = 0,
    unseen: Unseen = "row",
    labels: Iterable[object] | None = None,
    missing: Missing = "raise",
    ignore: Ignore = None,
    unlisted: Unlisted = "raise",
    weights: Column | None = None,
    clusters: Column | None = None,
    multilabel: bool = False,
) -> Comparison: ...
@overload
def compare(
    truth: Truth,
    baseline: Column | Table,
    candidate: OneColumn,
    metric: str | ScoreMetric,
    *,
    level: float = 0.95,
    seed: int = 0,
    unseen: Unseen = "row",
    labels: Iterable[object] | None = None,
    missing: Missing = "raise",
    ignore: Ignore = None,
    unlisted: Unlisted = "raise",
    weights: Column | None = None,
    clusters: Column | None = None,
    positive: object = None,
    logits: bool | None = None,
) -> Difference: ...
@overload
def compare(
    truth: Truth,
    baseline: Column | Table,
    candidate: Table,
    metric: str | Metric | ScoreMetric,
    *,
    level: float = 0.95,
    seed: int = 0,
    unseen: Unseen = "row",
    labels: Iterable[object] | None = None,
    missing: Missing = "raise",
    ignore: Ignore = None,
    unlisted: Unlisted = "raise",
    weights: Column | None = None,
    clusters: Column | None = None,
    positive: object = None,
    logits: bool | None = None,
    multilabel: bool = False,
) -> Any: ...
def compare(
    truth: Truth,
    baseline: Any,
    candidate: Any,
    metric: str | Metric | ScoreMetric = "accuracy",
    *,
    level: float = 0.95,
    seed: int = 0,
    unseen: Unseen = "row",
    labels: Iterable[object] | None = None,
    missing: Missing = "raise",
    ignore: Ignore = None,
    unlisted: Unlisted = "raise",
    weights: Column | None = None,
    clusters: Column | None = None,
    positive: object = None,
    logits: bool | None = None,
    multilabel: bool = False,
) -> Any:
    """Test a candidate against a baseline on the same rows, by any metric.

    Args:
        truth: The true labels.
        baseline: Its predicted labels or, for a metric of scores, its scores: one column as for
            `curves`, or a column for each class as for `curves_by_class`.
        candidate: The candidate's labels or scores, or a mapping by name of several candidates,
            each in the form of the baseline. Their p-values get Holm's correction.
        metric: A name, a `Metric` or a `ScoreMetric`.
        level: The confidence of the interval and of the verdict.
        seed: For the resamples of a metric of your own.
        unseen: With clusters, the default asks which model is better on clusters like these.
            `"cluster"` also allows for a whole one that is unlike any of them.
        labels: The classes in order, which for a 2-D array of scores are those of its columns.
        missing: Under `"drop"`, a row that either model lacks is left out for both.
        ignore: A void label, or several, whose rows are left out.
        unlisted: With `"wrong"`, a predicted label that is no class is a miss, as for `confusion`.
        weights: How much each row counts, read as sampling weights.
        clusters: Which rows belong together, as for `confusion`.
        positive: For one column of scores, the class that high scores stand for.
        logits: Whether the scores are logits.
        multilabel: Whether a row has several labels, in a form that `multilabel` takes. Sets,
            sparse matrices and metrics such as `"samples_f1"` imply it. The default metric is then
            `"exact_match"`.

    Returns:
        A `Comparison` for labels and a `Difference` for scores, or a dict of them by candidate.

    >>> truth = [0, 1] * 20
    >>> compare(truth, [0] * 40, truth).verdict
    'better'
    >>> compare(truth, [0.5] * 40, [0.1, 0.9] * 20, "log_loss").verdict
    'better'
    """
    options = IntervalOptions(level, seed, unseen).checked()
    # These are read again for each candidate.
    truth, baseline, labels, ignore = map(reusable, (truth, baseline, labels, ignore))
    weights, clusters = reusable(weights), reusable(clusters)
    has_sets = multilabel or _implies_multilabel(truth, metric)
    if unlisted != "raise" and (has_sets or isinstance(find_metric(metric), ScoreMetric)):
        raise InputError(Option("unlisted"), " is for one predicted label in each row.")
    if has_sets:
        if positive is not None or logits is not None:
            problem = " is not available for several labels a row. Leave it out."
            raise InputError(Option("logits" if positive is None else "positive"), problem)
        set_metric = find_multilabel_metric("exact_match" if metric == "accuracy" else metric)
        order = None if labels is None else as_labels(labels)

        def against_sets(name: str, one_candidate: Any) -> Comparison:
            sides = {"truth": truth, "baseline": baseline, name: one_candidate}
            rows = read_rows(sides, order, weights, cast(MissingScores, missing), ignore, clusters)
            return compare_rows(rows, set_metric, options)

        several = isinstance(candidate, Mapping)
        if several and column_names(baseline) is not None:  # then it may be one model's columns
            several = all(column_names(table) is not None for table in candidate.values())
        if several:
            return each_candidate(against_sets, candidate)
        return against_sets("candidate", candidate)

    known_metric = find_metric(metric)
    several = isinstance(candidate, Mapping)
    by_class = isinstance(known_metric, ScoreMetric) and _has_class_columns(baseline, truth)
    if by_class and several:  # then a mapping of plain columns is one model's classes
        several = all(_has_class_columns(scores, truth) for scores in candidate.values())
    if positive is not None and (by_class or isinstance(known_metric, Metric)):
        raise InputError(
            Option("positive"),
            " is for a metric of scores with one column for each model. Leave it out or, for one "
            "class's metric, name the class in brackets, as in 'recall[cat]' or 'roc_auc[cat]'.",
        )
    if logits and isinstance(known_metric, Metric):
        raise InputError(
            Option("logits", True), f" is for scores, and {known_metric.name} takes labels."
        )

    def against(name: str, one_candidate: Any) -> Difference:
        if isinstance(known_metric, Metric):
            policy = Policy.of(labels, missing, ignore, unlisted)
            named = {"truth": truth, "baseline": baseline, name: one_candidate}
            columns, row_weights, ids = read_columns(weights, clusters, **named)
            OneHotRows.of(*columns, void=policy.ignore).refuse()
            roles = dict(zip((TRUTH, *_MODELS), columns, strict=True))
            resolved = count_and_resolve(roles, row_weights, policy, ids, with_rows=True)
            return compare_table(resolved.coded(*_MODELS), known_metric, options)
        reading = weights, cast(MissingScores, missing), logits, ignore, clusters
        if by_class:
            tables = {"The baseline's": baseline, f"The {name}'s": one_candidate}
            classes, rows, left_out = read_by_class(truth, tables, labels, *reading)
            old, new = (
                LabelledScores(ScoreTable.of(model_rows, logits), classes, left_out=left_out)
                for model_rows in rows
            )
        else:
            old, new = _read_score_columns(
                truth, {"baseline": baseline, name: one_candidate}, positive, *reading
            )
        return compare_scores(old, new, known_metric, options)

    return each_candidate(against, candidate) if several else against("candidate", candidate)


def _implies_multilabel(truth: object, metric: object) -> bool:
    """Whether the truth or the metric makes sense only with several labels a row."""
    if isinstance(metric, str) and metric.startswith(("exact_match", "hamming_loss", "samples_")):
        return True
    return isinstance(metric, MultilabelMetric) or holds_sets(truth)


def _has_class_columns(scores: Any, truth: Truth) -> bool:
    """Whether a model's scores are a column for each class."""
    names = column_names(scores)
    if names is not None:
        return len(names) > 1 or isinstance(scores, Mapping)
    if isinstance(scores, list | tuple) and len(scores):
        shape = len(scores), *np.shape(scores[0])
    else:
        shape = getattr(scores, "shape", ())
    if len(shape) != 2 or shape[1] < 2:
        return False
    return not is_elementwise(read_labels(truth, "truth").shape)


def _read_score_columns(
    truth: Truth,
    columns: Mapping[str, Column],
    positive: object,
    weights: Column | None,
    missing: MissingScores,
    logits: bool | None,
    ignore: Ignore,
    clusters: Column | None,
) -> list[LabelledScores]:
    """Each model's scores, of the rows that both scored."""
    check_logits(logits)
    scored = read_scored(truth, columns, weights, missing, ignore, clusters)
    labels, positive_class, is_positive = positive_rows(scored.truth, positive)
    orders = frozenset([Order(labels, declared=True)])
    models = []
    for scores, container in zip(scored.scores, columns.values(), strict=True):
        precisions = [narrow_precision(container)]
        rows = ScoreRows.of(
            [scores], precisions, is_positive, scored.weights, scored.clusters, logits
        )
        models.append(
            LabelledScores(
                ScoreTable.of(rows, logits), labels, positive_class, orders, scored.left_out
            )
        )
    return models


def compare_scores(
    baseline: LabelledScores,
    candidate: LabelledScores,
    metric: ScoreMetric,
    options: IntervalOptions,
) -> Difference:
    """`compare` for two models' scores of the same rows, all of which are in memory."""
    models = fan_out(_paired_model, [baseline, candidate], pays=baseline.table.rows > 1 << 15)
    before, after = (metric(model.scores) for model in models)
    with refusing(metric.name, before, after):
        tested = paired_test(ScoreSample.of(metric, models), metric, options, baseline.table.rows)
    left_out = baseline.left_out.dropped, baseline.left_out.ignored
    return Difference(metric.name, before, after, *tested, metric.higher_is_better, *left_out)


def _paired_model(scores: LabelledScores) -> ModelScores:
    """A model's curves, with the row of each score, so that two models can be paired by row."""
    if scores.table.columns > 1:
        return ModelScores(scores.curves())
    rows = scores.table.held_rows()
    if rows.weights is not None:
        rows = rows.rows(np.flatnonzero(rows.weights))
    sides, order = sides_with_rows(rows.scores[0], rows.codes, rows.weights)
    reading = scores.left_out, scores.table.logits, rows.kind.precisions[0]
    ids = rows.clusters.rows(order) if rows.clusters else None
    labels, positive = scores.classes_and_positive()
    curves = one_against_rest(labels, positive, sides, *reading, squares_of(sides), ids)
    return ModelScores(curves, order)


def compare_table(
    table: CountTable,
    metric: Metric,
    options: IntervalOptions,
    classes: Collection[Label] | None = None,
) -> Comparison:
    """`compare` for a coded table of the truth, the baseline and the candidate.

    For one group's table, `classes` are the true classes of all the rows.
    """
    refuse_elements(table.elementwise and table.clusters is None)
    rows = table.rows_in()
    models = table.of_kind("predicted")
    table = table.filled()
    old, new = (matrix_of(table.only(TRUTH, model)) for model in models)
    form = metric._form(old)
    if not old.total:
        raise TooFewRowsError("There are no rows to compare the models on.")
    refuse_unlike_classes(old, new, metric, classes)
    values = metric(old), metric(new)
    truth, old_codes, new_codes = (column.codes for column in table.columns.values())

    def by_class(what: str, right: object, wrong: object) -> PerClass[Label]:
        support = old.support.array
        changed = (truth == right) & (truth != wrong)
        counts = np.bincount(truth[changed], table.counts[changed], len(support))
        return PerClass(
            what, old.labels, counts.astype(table.counts.dtype), support, np.sign(support)
        )

    won, lost = by_class("won", new_codes, old_codes), by_class("lost", old_codes, new_codes)

    codes = [as_codes(column_codes) for column_codes in (truth, old_codes, new_codes)]
    with refusing(metric.name, *values):
        sample = CountSample.of(
            form, len(old.labels), codes, table.counts, table.squares, table.clusters
        )
        tested = paired_test(sample, metric, options, rows)
    left_out = old.dropped, old.ignored
    return Comparison(
        metric.name, *values, *tested, metric.higher_is_better, *left_out, won=won, lost=lost
    )


def compare_rows(
    rows: SetRows,
    name: str | Metric | ScoreMetric,
    options: IntervalOptions,
    classes: Collection[Label] | None = None,
) -> Comparison:
    """`compare` for rows that have sets of labels: the truth, a baseline's and a candidate's."""
    metric = find_multilabel_metric(name)
    _, baseline, candidate = rows.sides
    old, new = rows.result(baseline), rows.result(candidate)
    refuse_unlike_classes(old, new, metric, classes)
    values = metric(old), metric(new)
    with refusing(metric.name, *values):
        sample = multilabel_sample(metric, [old, new], rows)
        tested = paired_test(sample, metric, options, rows.rows)
    # Where the models disagree on a label, just one of them is right.
    weights = None if rows.amounts is None else rows.amounts[0]
    disagreements = rows.pair(candidate, baseline).by_label(weights)[1:].sum(axis=0)
    gain = old.outcomes.fp + old.outcomes.fn - new.outcomes.fp - new.outcomes.fn
    won, lost = (
        PerClass(what, old.labels, old._as_counts((total / 2).clip(0)), *old._presence)
        for what, total in (("won", disagreements + gain), ("lost", disagreements - gain))
    )
    left_out = old.dropped, old.ignored
    return Comparison(
        metric.name,
        *values,
        *tested,
        metric.higher_is_better,
        *left_out,
        won=won,
        lost=lost,
        multilabel=True,
    )


def compare_auc(
    truth: Column,
    baseline: Column,
    candidate: Column,
    positive: object = None,
    *,
    level: float = 0.95,
    missing: MissingScores = "raise",
    logits: bool | None = None,
    ignore: Ignore = None,
    weights: Column | None = None,
    clusters: Column | None = None,
    unseen: Unseen = "row",
) -> Difference:
    """DeLong's paired test of two columns of scores, which is `compare` by `"roc_auc"`.

    Args:
        truth: The true labels.
        baseline: Its scores, in one column as for `curves`.
        candidate: The candidate's scores of the same rows.
        positive: The class that high scores stand for.
        level: The confidence of the interval and of the verdict.
        missing: Under `"drop"`, a row that either model lacks is left out for both.
        logits: Whether the scores are logits. A sigmoid keeps their order, and so the result.
        ignore: A void label, or several, whose rows are left out.
        weights: How much each row counts, read as sampling weights.
        clusters: Which rows belong together, as for `confusion`.
        unseen: What a sample of clusters may lack, as for `compare`.

    Returns:
        Both areas, their difference with its interval, and a verdict.

    >>> found = compare_auc([0, 1] * 20, [0.2, 0.4, 0.6, 0.8] * 10, [0.1, 0.9] * 20)
    >>> found.baseline, found.candidate, found.verdict
    (0.75, 1.0, 'better')
    """
    options = IntervalOptions(level, 0, unseen).checked()
    columns = {"baseline": baseline, "candidate": candidate}
    old, new = _read_score_columns(
        truth, columns, positive, weights, missing, logits, ignore, clusters
    )
    return compare_scores(old, new, find_score_metric("roc_auc"), options)
