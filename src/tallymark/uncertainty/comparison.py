"""`compare` and `compare_auc`: is one model really better than another on the same rows?"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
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
from tallymark.counts.matrix import matrix_of
from tallymark.counts.per_class import PerClass
from tallymark.counts.stricter import (
    refuse_unlike_classes,
    same_value,
    true_classes,
    with_strays_as_misses,
)
from tallymark.errors import InputError, Option, TooFewRowsError
from tallymark.evidence.clusters import Clusters
from tallymark.evidence.count_table import TRUTH, CountTable, Role
from tallymark.evidence.resolve import count_and_resolve
from tallymark.evidence.score_table import ScoreRows, ScoreTable
from tallymark.inputs.column import LabelColumn, Order
from tallymark.inputs.containers import Column, SupportsArray, is_elementwise, reusable
from tallymark.inputs.labels import read_labels
from tallymark.inputs.numbers import narrow_precision, seeded
from tallymark.inputs.one_hot import OneHotRows
from tallymark.inputs.policy import Ignore, Missing, Policy, Unlisted
from tallymark.inputs.tables import Table, column_names
from tallymark.inputs.values import Label
from tallymark.metrics.cells import as_codes
from tallymark.scores.by_class import read_by_class
from tallymark.scores.curves import one_against_rest, positive_rows, sides_with_rows, squares_of
from tallymark.scores.labelled_scores import LabelledScores
from tallymark.scores.scored_rows import MissingScores, check_logits, read_scored
from tallymark.uncertainty.bounds import (
    Interval,
    Spread,
    check_level,
    refuse_elements,
)
from tallymark.uncertainty.clustered import cluster_spread, has_few_errors, of_rows
from tallymark.uncertainty.difference import Comparison, Difference, each_candidate
from tallymark.uncertainty.mcnemar import mcnemar
from tallymark.uncertainty.multilabel import compare_multilabel, implies_multilabel
from tallymark.uncertainty.resampling import Sample
from tallymark.uncertainty.score_rows import ModelScores
from tallymark.uncertainty.score_spread import paired_spread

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
        candidate: The same of the candidate, or a mapping by name of several candidates, each in
            the form of the baseline. Their p-values get Holm's correction.
        metric: A name, a `Metric` or a `ScoreMetric`.
        level: The confidence of the interval and of the verdict.
        seed: The same seed gives the same result.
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
    check_level(level)
    # These are read again for each candidate.
    truth, baseline, labels, ignore = map(reusable, (truth, baseline, labels, ignore))
    weights, clusters = reusable(weights), reusable(clusters)
    has_sets = multilabel or implies_multilabel(truth, metric)
    if unlisted != "raise" and (has_sets or isinstance(find_metric(metric), ScoreMetric)):
        raise InputError(Option("unlisted"), " is for one predicted label in each row.")
    if has_sets:
        if positive is not None or logits is not None:
            problem = " is not available for several labels a row. Leave it out."
            raise InputError(Option("logits" if positive is None else "positive"), problem)
        return compare_multilabel(
            truth, baseline, candidate, metric, level, labels, weights, missing, ignore, clusters
        )
    found, several = find_metric(metric), isinstance(candidate, Mapping)
    by_class = isinstance(found, ScoreMetric) and _has_class_columns(baseline, truth)
    if by_class and several:  # then a mapping of plain columns is one model's classes
        several = all(_has_class_columns(scores, truth) for scores in candidate.values())
    if positive is not None and (by_class or isinstance(found, Metric)):
        raise InputError(
            Option("positive"),
            " is for a metric of scores with one column for each model. Leave it out or, for one "
            "class's metric, name the class in brackets, as in 'recall[cat]' or 'roc_auc[cat]'.",
        )
    if logits and isinstance(found, Metric):
        raise InputError(Option("logits", True), f" is for scores, and {found.name} takes labels.")

    def against(name: str, other: Any) -> Difference:
        if isinstance(found, Metric):
            policy = Policy.of(labels, missing, ignore, unlisted)
            named = {"truth": truth, "baseline": baseline, name: other}
            columns, row_weights, ids = read_columns(weights, clusters, **named)
            OneHotRows.of(*columns, void=policy.ignore).refuse()
            roles = dict(zip((TRUTH, *_MODELS), columns, strict=True))
            resolved = count_and_resolve(roles, row_weights, policy, ids, with_squares=ids is None)
            return compare_table(resolved.coded(*_MODELS), found, level, seed)
        options = weights, cast(MissingScores, missing), logits, ignore, clusters
        if by_class:
            tables = {"The baseline's": baseline, f"The {name}'s": other}
            classes, rows, left_out = read_by_class(truth, tables, labels, *options)
            old, new = (
                LabelledScores(ScoreTable.of(x, logits), classes, left_out=left_out) for x in rows
            )
        else:
            old, new = _read_columns(truth, {"baseline": baseline, name: other}, positive, *options)
        return compare_scores(old, new, found, level, seed)

    return each_candidate(against, candidate) if several else against("candidate", candidate)


def _has_class_columns(scores: Any, truth: Truth) -> bool:
    """Whether a model's scores are a column for each class."""
    if (names := column_names(scores)) is not None:
        return len(names) > 1 or isinstance(scores, Mapping)
    listed = isinstance(scores, list | tuple) and len(scores)
    shape = (len(scores), *np.shape(scores[0])) if listed else getattr(scores, "shape", ())
    if len(shape) != 2 or shape[1] < 2:
        return False
    return not is_elementwise(read_labels(truth, "truth").shape)


def _read_columns(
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
    read = read_scored(truth, columns, weights, missing, ignore, clusters)
    labels, chosen, is_positive = positive_rows(read.truth, positive)
    orders, found = frozenset([Order(labels, declared=True)]), []
    for scores, container in zip(read.scores, columns.values(), strict=True):
        precisions = [narrow_precision(container)]
        rows = ScoreRows.of([scores], precisions, is_positive, read.weights, read.clusters, logits)
        found.append(
            LabelledScores(ScoreTable.of(rows, logits), labels, chosen, orders, read.left_out)
        )
    return found


def compare_scores(
    baseline: LabelledScores,
    candidate: LabelledScores,
    metric: ScoreMetric,
    level: float,
    seed: int,
) -> Difference:
    """`compare` for two models' scores of the same rows, which are all held."""
    models = [baseline, candidate]
    old, new = fan_out(_paired_model, models, pays=baseline.table.rows > 1 << 15)
    before, after, spread = paired_spread(metric, old, new, seed)
    tested = spread.tested(level, metric.high - metric.low)
    left_out = baseline.left_out.dropped, baseline.left_out.ignored
    return Difference(metric.name, before, after, *tested, metric.higher_is_better, *left_out)


def _paired_model(scores: LabelledScores) -> ModelScores:
    """A model's curves, in a form that says which of its rows are which of the other's."""
    if scores.table.columns > 1:
        return ModelScores(scores.curves())
    # Both models' rows are numbered by class, so that those of no weight have no number.
    rows = scores.table.held_rows()
    weighs = True if rows.weights is None else rows.weights > 0
    positives = np.flatnonzero((rows.codes != 0) & weighs)
    rows = rows.rows(np.append(positives, np.flatnonzero((rows.codes == 0) & weighs)))
    sides, order = sides_with_rows(rows.scores[0], rows.codes, rows.weights)
    reading = scores.left_out, scores.table.logits, rows.kind.precisions[0]
    ids = rows.clusters and rows.clusters.rows(order)
    labels, positive = scores.classes_and_positive()
    curves = one_against_rest(labels, positive, sides, *reading, squares_of(sides), ids)
    return ModelScores(curves, order)


def compare_table(
    table: CountTable,
    metric: Metric,
    level: float,
    seed: int,
    classes: Collection[Label] | None = None,
) -> Comparison:
    """`compare` for a coded table of the truth, the baseline and the candidate.

    For one group's table, `classes` are the true classes of all the rows.
    """
    refuse_elements(table.elementwise and table.clusters is None)
    table, models = table.filled(), table.of_kind("predicted")
    old, new = (matrix_of(table.only(TRUTH, model)) for model in models)
    form = metric._form(old)
    if not old.total:
        raise TooFewRowsError("There are no rows to compare the models on.")
    refuse_unlike_classes(old, new, metric, classes)
    values = metric(old), metric(new)
    truth, before, after = (column.codes for column in table.columns.values())

    def by_class(what: str, right: object, wrong: object) -> PerClass[Label]:
        changed, support = (truth == right) & (truth != wrong), old.support.array
        rows = np.bincount(truth[changed], table.counts[changed], len(support))
        return PerClass(
            what, old.labels, rows.astype(table.counts.dtype), support, np.sign(support)
        )

    won, lost = by_class("won", after, before), by_class("lost", before, after)

    # A label that is never true, and moves neither figure, is no class that a row could have.
    classes = true_classes(old) if classes is None else classes
    if len(classes) < len(old.labels):
        strict = with_strays_as_misses(table, set(classes))
        matrices = [matrix_of(strict.only(TRUTH, model)) for model in models]
        with suppress(InputError):
            if all(map(same_value, values, map(metric, matrices))):
                table, form = strict, metric._form(matrices[0])

    codes = [as_codes(column.codes) for column in table.columns.values()]
    squares = table.squares if table.clusters is None else None
    size = len(table.columns[TRUTH].values) - 1
    sample = Sample(metric.name, form, size, codes, table.counts, squares).unweighted()
    tested = _test_counts(sample, table.clusters, values[1] - values[0], metric, level, seed)
    direction, left_out = metric.higher_is_better, (old.dropped, old.ignored)
    return Comparison(metric.name, *values, *tested, direction, *left_out, won=won, lost=lost)


def _test_counts(
    sample: Sample,
    clusters: Clusters | None,
    change: float,
    metric: Metric,
    level: float,
    seed: int,
) -> tuple[Interval, float]:
    """The interval and the p-value of a `change`, by the test that suits the metric and rows."""
    (truth, before, after), rows = sample.codes, sample.counts
    gained = (truth == after).astype(int) - (truth == before)
    if clusters is not None:
        spread = _of_clusters(sample, clusters, change, metric, seed)
    elif sample.form.counts_right_rows and sample.squares is None:
        won, lost = int(rows[gained > 0].sum()), int(rows[gained < 0].sum())
        return mcnemar(won, lost, int(rows.sum()), level, seed)
    else:
        spread = sample.spread(seeded(seed), resample=False)
    if sample.form.counts_right_rows and not gained.any():
        # McNemar's interval would reach twice as far as half an unseen row does.
        spread = spread._replace(unseen=(2 * spread.unseen[0], 2 * spread.unseen[1]))
    return spread.tested(level, metric.high - metric.low)


def _of_clusters(
    sample: Sample, clusters: Clusters, change: float, metric: Metric, seed: int
) -> Spread:
    if not np.isfinite(change):
        raise TooFewRowsError(f"{metric.name} is undefined on these rows, so it has no test.")
    units = cluster_spread(sample, clusters, change, seeded(seed), (metric.low, metric.high))
    spread = units.of_difference(metric.high - metric.low)
    if has_few_errors(sample):  # an unseen row is no less likely for the clusters
        with suppress(TooFewRowsError):
            spread = spread.no_surer_than(of_rows(sample).spread(seeded(seed), resample=False))
    return spread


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

    Returns:
        Both areas, their difference with its interval, and a verdict.

    >>> found = compare_auc([0, 1] * 20, [0.2, 0.4, 0.6, 0.8] * 10, [0.1, 0.9] * 20)
    >>> found.baseline, found.candidate, found.verdict
    (0.75, 1.0, 'better')
    """
    check_level(level)
    columns = {"baseline": baseline, "candidate": candidate}
    old, new = _read_columns(truth, columns, positive, weights, missing, logits, ignore, clusters)
    return compare_scores(old, new, find_score_metric("roc_auc"), level, 0)
