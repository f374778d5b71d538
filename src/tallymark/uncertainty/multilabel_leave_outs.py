"""The leave-outs of a metric of several labels a row. A unit is a whole row, or a cluster of rows.

One label's metric is that of its own matrix. A ratio of sums over rows, such as a micro average,
moves by an amount that follows from a row's TP, FP and FN, and a result keeps all of those. A macro
or weighted average moves by the sum of what each of the row's labels does to it. A result has only
a sample of its rows to show how labels go wrong together, and a paired test has them all.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark._engine.indicators import Indicators
from tallymark._engine.sums import distinct
from tallymark.catalogue.forms import Summed
from tallymark.catalogue.metric import KnownMetric
from tallymark.counts.label_sets import SetRows
from tallymark.counts.label_sums import strata_of, with_true_negatives
from tallymark.counts.multilabel import Multilabel, MultilabelMetric, RowFraction
from tallymark.evidence.clusters import Clusters
from tallymark.metrics.cells import Cells
from tallymark.metrics.formulas import Outcomes, share
from tallymark.uncertainty.bounds import ConfidenceCurve, Noise
from tallymark.uncertainty.classical import mcnemar, wilson
from tallymark.uncertainty.count_leave_outs import CountSample
from tallymark.uncertainty.rule import LeaveOuts, Units
from tallymark.uncertainty.sampling import SampledRows, for_class_sizes, unseen_rows

Result: TypeAlias = Multilabel[Any]
Moves: TypeAlias = tuple[Units, Floats, Floats, Floats]
"""The part of `LeaveOuts` that depends on the kind of metric."""


def multilabel_sample(
    metric: MultilabelMetric, results: Sequence[Result], rows: SetRows | None = None
) -> "CountSample | SetSample":
    """The sample of one result or, given their `rows`, of a baseline's and a candidate's."""
    pairs = [rows.pair(name) for name in list(rows.sides)[1:]] if rows else []
    first, clusters = results[0], None
    if first._clusters and len(first._clusters.used_keys()) < first.rows:
        clusters = rows.clusters if rows else first._clusters
    if rows:
        kinds = [pair.by_row() for pair in pairs]
        amounts = np.ones((1, rows.shape[0])) if rows.amounts is None else rows.amounts
    elif clusters and first._by_cluster:
        table = first._by_cluster.by_kind
        kinds = [np.array([np.take(x.values, x.codes) for x in table.columns.values()])]
        amounts = np.outer([1, _typical(first._counted.kind_amounts.sum(axis=1))], table.counts)
    else:
        kinds, amounts = [first._counted.kinds], first._counted.kind_amounts
    weighs = np.flatnonzero(amounts[0])
    sampled = SampledRows.of(
        amounts[0, weighs], amounts[-1, weighs], clusters and clusters.rows(weighs)
    )
    sample = SetSample(metric, results, pairs, weighs, [x[:, weighs] for x in kinds], sampled)
    return sample if metric.label is None else sample.of_label()


class SetSample(NamedTuple):
    """One or two results, and their rows.

    Attributes:
        pairs: For two models, the truth beside each one's predictions.
        weighs: The rows of those that weigh anything, which are the `rows`.
        kinds: For each model, the TP, FP and FN of each of the `rows`.
    """

    metric: MultilabelMetric
    results: Sequence[Result]
    pairs: Sequence[Indicators]
    weighs: Array
    kinds: Sequence[Array]
    rows: SampledRows

    def of_label(self) -> CountSample:
        """For one label's metric, the rows as those of a matrix in which that label is class 0."""
        first, (counts, each, _, clusters) = self.results[0], self.rows
        form, squares = self._form(first), counts * each
        if self.pairs:
            numbers = np.outer(np.arange(4.0), form.counted(len(first.labels)))
            outcomes = [x.summed_by_row(numbers)[self.weighs].astype(np.intp) for x in self.pairs]
        else:
            counts, squares = _label_amounts(first)[[0, -1], :, form.code]
            if clusters:
                owners, labels, own = _by_cluster(first, clusters)
                sums = [
                    np.bincount(owners, x * (labels == form.code), len(clusters.keys)) for x in own
                ]
                by_cluster = np.array(with_true_negatives(np.array(sums), self._sizes())).T
                counts, squares = (
                    by_cluster.ravel(),
                    (by_cluster * _typical(np.array([counts, squares]))).ravel(),
                )
                clusters = clusters._replace(codes=np.arange(len(counts)) // 4)
            filled = np.flatnonzero(counts)
            outcomes, counts, squares = [filled % 4], counts[filled], squares[filled]
            clusters = clusters and clusters.rows(filled)
        codes = [outcomes[0] % 2, *(x // 2 for x in outcomes)]
        return CountSample.of(attrs.evolve(form, code=0), 2, codes, counts, squares, clusters)

    def wilson(self, estimate: float) -> ConfidenceCurve | None:
        """For plain rows that are each wholly right or wholly wrong, a proportion's intervals."""
        if self._hits() is None:
            return None
        rows = round(self.rows.repeats.sum())
        return ConfidenceCurve(
            estimate,
            lambda tail: wilson(round(estimate * rows), rows, tail),
            "wilson",
            noise=Noise(rows),
        )

    def exact_test(self, difference: LeaveOuts) -> tuple[str, float] | None:
        """McNemar's, for such rows."""
        hits = self._hits()
        return hits and mcnemar(hits[1] - hits[0], self.rows.repeats)  # type: ignore[return-value]

    def leave_outs(self, limits: tuple[float, float], seed: int) -> list[LeaveOuts]:
        """Those of each model. An unseen row has as many labels as a typical one."""
        basis, first = self.metric.basis, self.results[0]
        support = first._presence[0]
        labels = max(1, round(support.sum() / first.total))
        weight = float(self.rows.each.max())
        if isinstance(basis, KnownMetric):
            called = [x.outcomes.tp + x.outcomes.fp for x in self.results]
            truth, *predictions = unseen_rows(np.ones(len(support)), support, called, (), True)
            weights = np.full(len(truth), weight * labels)
            new_rows = [Cells(len(support), truth, x, weights) for x in predictions]
            found = [self._of_average(model, x) for model, x in enumerate(new_rows)]
        else:
            right_and_wrong = labels * np.array([[1, 0], [0, 1], [0, 1]])
            choices = np.indices([2] * len(self.results)).reshape(len(self.results), -1)
            found = [
                self._of_ratio(basis, model, right_and_wrong[:, x], weight)
                for model, x in enumerate(choices)
            ]
        share_of_row = weight / (first.total + weight)
        return [
            LeaveOuts(self.metric(result), limits, *moves, share_of_row)
            for result, moves in zip(self.results, found, strict=True)
        ]

    def _form(self, result: Result) -> Summed:
        return result._form(self.metric.basis)  # type: ignore[arg-type]

    def _sizes(self) -> Floats:
        """The weight of each cluster."""
        assert self.rows.clusters is not None
        return np.bincount(self.rows.clusters.codes, self.rows.counts).astype(np.float64)

    def _hits(self) -> list[Array] | None:
        """For each model, 1 or 0 for each row, if the metric is the plain mean of those."""
        if isinstance(basis := self.metric.basis, KnownMetric) or not self.rows.is_plain:
            return None
        terms = np.array(
            [x._terms(basis, y) for x, y in zip(self.results, self.kinds, strict=True)]
        )
        hits = share(terms[:, 0], terms[:, 1])
        return list(hits) if np.isin(hits, (0, 1)).all() and not np.ptp(terms[:, 1]) else None

    def _of_ratio(
        self, fraction: RowFraction, model: int, new_kinds: Array, weight: float
    ) -> Moves:
        result, (counts, each, _, clusters) = self.results[model], self.rows
        terms, sums = (
            np.array(result._terms(fraction, self.kinds[model])),
            result._sums(fraction)[:, None],
        )
        own = (
            terms * each
            if clusters is None
            else np.array([np.bincount(clusters.codes, x * counts) for x in terms])
        )
        changes = -own, own, weight * np.array(result._terms(fraction, new_kinds))
        without, copied, unseen = (share(*(sums + x)) - share(*sums) for x in changes)
        return self.rows.units(terms[1]), without, copied, unseen

    def _of_average(self, model: int, new_rows: Cells) -> Moves:
        result, rows = self.results[model], self.rows
        form, outcomes, estimate = self._form(result), result._padded, self.metric(result)
        weights = _label_amounts(result)
        form = for_class_sizes(form, Outcomes(*np.nan_to_num(share(weights[0], _typical(weights)))))
        unseen = (
            form.with_units(new_rows, outcomes, new_rows, np.arange(len(new_rows.truth))) - estimate
        )
        if rows.clusters:
            owners, labels, own = _by_cluster(result, rows.clusters)
            without, copied = (
                form.with_outcomes(outcomes, owners, labels, sign * own, sign * self._sizes())
                - estimate
                for sign in (-1, 1)
            )
            return rows.units(), without, copied, unseen
        less, more = (_label_moves(result, form, sign) for sign in (-1, 1))
        if self.pairs:
            without, copied = (
                self.pairs[model].summed_by_row(x)[self.weighs] for x in (less, more)
            )
        else:
            rows, without, copied = _of_sampled_rows(result, less, more)
        return rows.units(), without * rows.each, copied * rows.each, unseen


def _typical(amounts: Floats) -> Floats:
    """The weight of one of the rows that were summed, which is 1 without weights."""
    typical: Floats = np.nan_to_num(share(amounts[-1], amounts[0]))
    return typical


def _label_amounts(result: Result) -> Floats:
    """The weights, and any squares, of each outcome of each label."""
    totals = result._counted.kind_amounts.sum(axis=1)
    return np.array([*map(with_true_negatives, result._counted.by_label, totals)])


def _by_cluster(result: Result, clusters: Clusters) -> tuple[Array, Array, Floats]:
    """Each pair of a cluster and a label that occurs, and its TP, FP and FN."""
    assert result._by_cluster is not None
    table, width = result._by_cluster.by_label.filled(), len(result.labels)
    label, outcome = table.columns.values()
    both = Clusters.joined([x._replace(numbered=False) for x in (clusters, table.clusters) if x])
    owners = both.codes[len(clusters.codes) :].astype(np.int64)  # type: ignore[union-attr]
    codes = np.array([result._codes[x] for x in label.values], np.intp)[label.codes]
    pairs, places = distinct(owners * width + codes, len(clusters.keys) * width)
    places = np.array(outcome.values, np.intp)[outcome.codes] * len(pairs) + places
    own = np.bincount(places, table.counts, 3 * len(pairs)).reshape(3, -1)
    return pairs // width, pairs % width, own.astype(np.float64)


def _label_moves(result: Result, form: Summed, sign: int) -> Floats:
    """What one row more or less of each outcome of each label does, for a unit of its weight."""
    outcomes, weights = result.outcomes, _typical(_label_amounts(result))
    sums, terms = np.array(form.sums(result._padded))[:, None], np.array(form.terms(outcomes))
    moves = []
    for steps in np.eye(4)[:, :, None] * sign * weights:
        changed = np.array(form.terms(form.stepped(outcomes, steps)))
        moves.append(form.finish(*(sums + changed - terms)) - form.finish(*sums))
    return np.array(moves) / np.where(weights > 0, weights, 1)


def _of_sampled_rows(
    result: Result, less: Floats, more: Floats
) -> tuple[SampledRows, Floats, Floats]:
    """The sample's moves, with the mean and the variances that the labels' full counts give."""
    _, kinds, kind_amounts, sample, sampled = result._counted
    strata = strata_of(np.hstack((kinds, sample.by_row())))
    of_kinds, of_sample = np.split(strata, [kinds.shape[1]])
    # Each stratum's sample stands for all of its rows.
    known, seen = np.bincount(of_kinds, kind_amounts[0]), np.bincount(of_sample, sampled[0])
    sampled = sampled * np.nan_to_num(share(known[of_sample], seen[of_sample]))

    amounts = _label_amounts(result)
    means = (less * amounts[0]).sum(axis=0) / result.total
    squares = (less - means) ** 2
    in_sample = sampled[-1] @ sample.summed_by_row(squares)
    scale = ((squares * amounts[-1]).sum() / in_sample) ** 0.5 if in_sample > 0 else 1.0
    without = sample.summed_by_row(less) * scale
    without += means.sum() - without @ sampled[0] / sampled[0].sum()
    weighs = sampled[0] > 0
    rows = SampledRows.of(sampled[0, weighs], sampled[-1, weighs], None)
    return rows, without[weighs], sample.summed_by_row(more)[weighs]
