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
    first = results[0]
    clusters = None
    if first._clusters and len(first._clusters.used_keys()) < first.rows:
        clusters = rows.clusters if rows else first._clusters
    if rows:
        kinds = [pair.by_row() for pair in pairs]
        amounts = np.ones((1, rows.shape[0])) if rows.amounts is None else rows.amounts
    elif clusters and first._by_cluster:
        table = first._by_cluster.by_kind
        columns = table.columns.values()
        kinds = [np.array([np.take(column.values, column.codes) for column in columns])]
        row_weight = _typical_weight(first._counted.kind_amounts.sum(axis=1))
        amounts = np.outer([1, row_weight], table.counts)
    else:
        kinds = [first._counted.kinds]
        amounts = first._counted.kind_amounts
    # The first row of `amounts` has the weights, and the last their squares.
    kept = np.flatnonzero(amounts[0])
    if clusters:
        clusters = clusters.rows(kept)
    sampled = SampledRows.of(amounts[0, kept], amounts[-1, kept], clusters)
    kinds = [of_model[:, kept] for of_model in kinds]
    sample = SetSample(metric, results, pairs, kept, kinds, sampled)
    return sample if metric.label is None else sample.of_label()


class SetSample(NamedTuple):
    """One or two results, and their rows.

    Attributes:
        pairs: For two models, the truth beside each one's predictions.
        kept: The positions in the `pairs` of the `rows`, which are those with a weight above 0.
        kinds: For each model, the TP, FP and FN of each of the `rows`.
    """

    metric: MultilabelMetric
    results: Sequence[Result]
    pairs: Sequence[Indicators]
    kept: Array
    kinds: Sequence[Array]
    rows: SampledRows

    def of_label(self) -> CountSample:
        """For one label's metric, the rows as those of a matrix in which that label is class 0."""
        first = self.results[0]
        form = self._form(first)
        counts, row_weights, _, clusters = self.rows
        # An outcome is 0 for TP, 1 for FP, 2 for FN and 3 for TN: truth + 2 * predicted.
        if self.pairs:
            squares = counts * row_weights
            numbers = np.outer(np.arange(4.0), form.counted(len(first.labels)))
            outcomes = [
                pair.summed_by_row(numbers)[self.kept].astype(np.intp) for pair in self.pairs
            ]
        else:
            amounts = _label_amounts(first)[[0, -1], :, form.code]
            counts, squares = amounts
            if clusters:
                cluster_codes, label_codes, tp_fp_fn = _by_cluster(first, clusters)
                is_label = label_codes == form.code
                sums = [
                    np.bincount(cluster_codes, outcome * is_label, len(clusters.keys))
                    for outcome in tp_fp_fn
                ]
                by_cluster = np.array(
                    with_true_negatives(np.array(sums), self._cluster_weights())
                ).T
                counts = by_cluster.ravel()
                squares = (by_cluster * _typical_weight(amounts)).ravel()
                clusters = clusters._replace(codes=np.arange(len(counts)) // 4)
            filled = np.flatnonzero(counts)
            outcomes = [filled % 4]
            counts, squares = counts[filled], squares[filled]
            if clusters:
                clusters = clusters.rows(filled)
        codes = [outcomes[0] % 2, *(of_model // 2 for of_model in outcomes)]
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
        """McNemar's test, for plain rows that are each wholly right or wholly wrong."""
        hits = self._hits()
        return mcnemar(hits[1] - hits[0], self.rows.repeats) if hits else None

    def leave_outs(self, limits: tuple[float, float], seed: int) -> list[LeaveOuts]:
        """The leave-outs of each model. An unseen row has as many labels as a typical one."""
        basis = self.metric.basis
        first = self.results[0]
        support = first._presence[0]
        labels_per_row = max(1, round(support.sum() / first.total))
        weight = float(self.rows.row_weights.max())
        if isinstance(basis, KnownMetric):
            predicted_totals = [result.outcomes.tp + result.outcomes.fp for result in self.results]
            truth, *predictions = unseen_rows(
                np.ones(len(support)), support, predicted_totals, costly=(), for_one_class=True
            )
            weights = np.full(len(truth), weight * labels_per_row)
            by_model = [
                self._average_moves(model, Cells(len(support), truth, predicted, weights))
                for model, predicted in enumerate(predictions)
            ]
        else:
            # The TP, FP and FN of a wholly right and a wholly wrong row. A model may get either.
            right_and_wrong = labels_per_row * np.array([[1, 0], [0, 1], [0, 1]])
            choices = np.indices([2] * len(self.results)).reshape(len(self.results), -1)
            by_model = [
                self._ratio_moves(basis, model, right_and_wrong[:, choice], weight)
                for model, choice in enumerate(choices)
            ]
        share_of_row = weight / (first.total + weight)
        return [
            LeaveOuts(self.metric(result), limits, *moves, share_of_row)
            for result, moves in zip(self.results, by_model, strict=True)
        ]

    def _form(self, result: Result) -> Summed:
        return result._form(self.metric.basis)  # type: ignore[arg-type]

    def _cluster_weights(self) -> Floats:
        """The weight of each cluster."""
        assert self.rows.clusters is not None
        return np.bincount(self.rows.clusters.codes, self.rows.counts).astype(np.float64)

    def _hits(self) -> list[Array] | None:
        """For each model, 1 or 0 for each row, if the metric is the plain mean of those."""
        basis = self.metric.basis
        if isinstance(basis, KnownMetric) or not self.rows.is_plain:
            return None
        models = zip(self.results, self.kinds, strict=True)
        terms = np.array([result._terms(basis, kinds) for result, kinds in models])
        denominators = terms[:, 1]
        hits = share(terms[:, 0], denominators)
        return list(hits) if np.isin(hits, (0, 1)).all() and not np.ptp(denominators) else None

    def _ratio_moves(
        self, fraction: RowFraction, model: int, new_kinds: Array, weight: float
    ) -> Moves:
        """One model's moves, for a metric that is a ratio of two sums over the rows."""
        result = self.results[model]
        counts, row_weights, _, clusters = self.rows
        terms = np.array(result._terms(fraction, self.kinds[model]))
        sums = result._sums(fraction)[:, None]
        if clusters is None:
            by_unit = terms * row_weights
        else:
            by_unit = np.array([np.bincount(clusters.codes, term * counts) for term in terms])
        changes = -by_unit, by_unit, weight * np.array(result._terms(fraction, new_kinds))
        without, copied, unseen = (share(*(sums + change)) - share(*sums) for change in changes)
        return self.rows.units(terms[1]), without, copied, unseen

    def _average_moves(self, model: int, new_rows: Cells) -> Moves:
        """One model's moves, for an average over the labels."""
        result, rows = self.results[model], self.rows
        outcomes = result._padded
        estimate = self.metric(result)
        amounts = _label_amounts(result)
        in_rows = Outcomes(*np.nan_to_num(share(amounts[0], _typical_weight(amounts))))
        form = for_class_sizes(self._form(result), in_rows)
        new_units = np.arange(len(new_rows.truth))
        unseen = form.with_units(new_rows, outcomes, new_rows, new_units) - estimate
        if rows.clusters:
            cluster_codes, label_codes, tp_fp_fn = _by_cluster(result, rows.clusters)
            without, copied = (
                form.with_outcomes(
                    outcomes,
                    cluster_codes,
                    label_codes,
                    sign * tp_fp_fn,
                    sign * self._cluster_weights(),
                )
                - estimate
                for sign in (-1, 1)
            )
            return rows.units(), without, copied, unseen
        less, more = (_label_moves(result, form, sign) for sign in (-1, 1))
        if self.pairs:
            without, copied = (
                self.pairs[model].summed_by_row(moves)[self.kept] for moves in (less, more)
            )
        else:
            rows, without, copied = _sampled_row_moves(result, less, more)
        return rows.units(), without * rows.row_weights, copied * rows.row_weights, unseen


def _typical_weight(amounts: Floats) -> Floats:
    """The weight of one of the rows that were summed, which is 1 without weights."""
    typical: Floats = np.nan_to_num(share(amounts[-1], amounts[0]))
    return typical


def _label_amounts(result: Result) -> Floats:
    """The weights, and any squares, of each outcome of each label."""
    totals = result._counted.kind_amounts.sum(axis=1)
    return np.array([*map(with_true_negatives, result._counted.by_label, totals)])


def _by_cluster(result: Result, clusters: Clusters) -> tuple[Array, Array, Floats]:
    """For each cluster and label that occur together: their two codes, and the TP, FP and FN."""
    assert result._by_cluster is not None
    table = result._by_cluster.by_label.filled()
    width = len(result.labels)
    label, outcome = table.columns.values()
    both = Clusters.joined([x._replace(numbered=False) for x in (clusters, table.clusters) if x])
    cluster_codes = both.codes[len(clusters.codes) :].astype(np.int64)  # type: ignore[union-attr]
    label_codes = np.array([result._codes[value] for value in label.values], np.intp)[label.codes]
    pairs, places = distinct(cluster_codes * width + label_codes, len(clusters.keys) * width)
    places = np.array(outcome.values, np.intp)[outcome.codes] * len(pairs) + places
    tp_fp_fn = np.bincount(places, table.counts, 3 * len(pairs)).reshape(3, -1)
    return pairs // width, pairs % width, tp_fp_fn.astype(np.float64)


def _label_moves(result: Result, form: Summed, sign: int) -> Floats:
    """The move from one row more or less of each outcome of each label, per unit of weight."""
    outcomes = result.outcomes
    weights = _typical_weight(_label_amounts(result))
    sums = np.array(form.sums(result._padded))[:, None]
    terms = np.array(form.terms(outcomes))
    moves = []
    for steps in np.eye(4)[:, :, None] * sign * weights:
        changed = np.array(form.terms(form.stepped(outcomes, steps)))
        moves.append(form.finish(*(sums + changed - terms)) - form.finish(*sums))
    return np.array(moves) / np.where(weights > 0, weights, 1)


def _sampled_row_moves(
    result: Result, less: Floats, more: Floats
) -> tuple[SampledRows, Floats, Floats]:
    """A result's sample of rows, and the moves without each row and with a copy of it.

    The moves without a row are shifted and scaled to the mean and the variances that the labels'
    full counts give.
    """
    _, kinds, kind_amounts, sample, sample_amounts = result._counted
    strata = strata_of(np.hstack((kinds, sample.by_row())))
    kind_strata, sample_strata = np.split(strata, [kinds.shape[1]])
    # Each stratum's sample stands for all of its rows.
    stratum_totals = np.bincount(kind_strata, kind_amounts[0])
    sample_totals = np.bincount(sample_strata, sample_amounts[0])
    sample_amounts = sample_amounts * np.nan_to_num(
        share(stratum_totals[sample_strata], sample_totals[sample_strata])
    )

    amounts = _label_amounts(result)
    means = (less * amounts[0]).sum(axis=0) / result.total
    squares = (less - means) ** 2
    in_sample = sample_amounts[-1] @ sample.summed_by_row(squares)
    scale = ((squares * amounts[-1]).sum() / in_sample) ** 0.5 if in_sample > 0 else 1.0
    without = sample.summed_by_row(less) * scale
    without += means.sum() - without @ sample_amounts[0] / sample_amounts[0].sum()
    kept = sample_amounts[0] > 0
    rows = SampledRows.of(sample_amounts[0, kept], sample_amounts[-1, kept], None)
    return rows, without[kept], sample.summed_by_row(more)[kept]
