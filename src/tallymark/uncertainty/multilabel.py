"""Intervals and paired tests for several labels a row, where a row's labels are one cluster.

Both leave out one row at a time. A ratio of sums over rows, such as a micro average, moves by an
amount that follows from the row's TP, FP and FN, and a result keeps all of those. A macro or
weighted average moves by the sum of what each of the row's labels does to it. The variance of that
sum is the labels' own variances, which their counts give, times a design effect for how they go
wrong together. A result's sample of distinct rows gives the design effect, exactly while the sample
holds every row. A paired test has all the rows at hand. `unit_spread` does the rest.

With clusters of rows, each cluster is left out in turn too, and the wider of the two results holds.
"""

from collections.abc import Collection, Iterable, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark._engine.indicators import Indicators
from tallymark._engine.rows import blocks
from tallymark.catalogue import Metric, ScoreMetric
from tallymark.catalogue.metric import KnownMetric
from tallymark.counts.label_sets import SetRows, holds_sets, read_rows
from tallymark.counts.label_sums import strata_of, with_true_negatives
from tallymark.counts.multilabel import (
    Multilabel,
    MultilabelMetric,
    RowFraction,
    find_multilabel_metric,
)
from tallymark.counts.per_class import PerClass
from tallymark.counts.stricter import refuse_unlike_classes
from tallymark.evidence.clusters import Clusters
from tallymark.inputs.policy import Ignore
from tallymark.inputs.tables import column_names
from tallymark.inputs.values import Label, as_labels
from tallymark.metrics.formulas import Outcomes, share
from tallymark.uncertainty.bounds import (
    Interval,
    Intervals,
    finite_moves,
    holding,
    wilson,
    wilson_interval,
)
from tallymark.uncertainty.difference import Comparison, each_candidate
from tallymark.uncertainty.resampling import check_enough
from tallymark.uncertainty.units import UnitSpread, unit_spread

_AT_ONCE = 1 << 16
# Pairs of outcomes that two models can have on one label of one row: both true, or both not.
_SAME_TRUTH = np.array([*product((0, 2), repeat=2), *product((1, 3), repeat=2)]).T


class Moves(NamedTuple):
    """How far leaving out one of each kind of row moves a value, for each unit of its weight."""

    per_weight: Floats
    amounts: Floats
    sizes: Floats | float = 1.0
    """How much of the value rests on such a row, for each unit of its weight."""

    def spread(self, name: str, estimate: float, unseen: Floats) -> UnitSpread:
        """A rare label's next row may move the value more than any seen one, hence `unseen`."""
        weight = _typical(self.amounts)
        repeats = self.amounts[0] / np.where(weight > 0, weight, 1)
        left_out = estimate + self.per_weight * weight
        units = unit_spread(name, estimate, left_out, self.sizes * weight, repeats=repeats)
        return units.allowing_for(unseen)


def multilabel_intervals(result: Multilabel[Label], name: str | Metric | ScoreMetric) -> Intervals:
    """A metric's interval at any level."""
    metric = find_multilabel_metric(name)
    of_rows = _intervals_of_rows(result, metric)
    if not result.clusters:
        return of_rows
    left_out, sizes = _without_each_cluster(result, metric)
    units = unit_spread(metric.name, metric(result), left_out, sizes, result.clusters)
    return holding(lambda level: units.interval(level, metric.low, metric.high), of_rows)


def _without_each_cluster(
    result: Multilabel[Label], metric: MultilabelMetric
) -> tuple[Floats, Floats]:
    """The metric without each cluster in turn, and how much of it rests on each."""
    assert result._by_cluster is not None
    by_label, by_kind = result._by_cluster
    clusters = Clusters.joined(
        [by_kind.clusters, by_label.clusters and by_label.clusters._replace(numbered=False)]
    )
    assert clusters is not None
    of_kinds, of_labels = np.split(clusters.codes, [by_kind.size])
    if not isinstance(metric.basis, KnownMetric):
        kinds = np.array([np.take(x.values, x.codes) for x in by_kind.columns.values()])
        terms = result._terms(metric.basis, kinds)
        part, whole = (np.bincount(of_kinds, term * by_kind.counts) for term in terms)
        return share(part.sum() - part, whole.sum() - whole), whole.astype(np.float64)

    label, outcome = by_label.columns.values()
    width, form = len(result.labels), result._form(metric.basis)
    codes = np.array([result._codes[x] for x in label.values], np.intp)[label.codes]
    cells = np.array(outcome.values, np.intp)[outcome.codes] * width + codes
    sizes = np.bincount(of_kinds, by_kind.counts).astype(np.float64)
    everything, values = result._counted.by_label[0][..., None], np.empty(len(sizes))
    for some in blocks(slice(0, len(sizes)), _AT_ONCE // width + 1):
        count, inside = some.stop - some.start, (some.start <= of_labels) & (of_labels < some.stop)
        places = cells[inside] * count + of_labels[inside] - some.start
        own = np.bincount(places, by_label.counts[inside], 3 * width * count)
        rest = everything - own.reshape(3, width, count)
        rest[rest < everything * 1e-12] = 0  # what rounding leaves must not keep a label alive
        remaining = result.total - sizes[some]
        outcomes = np.array(with_true_negatives(rest, remaining)) * share(
            np.array(result.total, float), remaining
        )
        values[some] = form.finish(
            *form.sums(Outcomes(*np.pad(outcomes, [(0, 0), (0, 1), (0, 0)])))
        )
    if form.code is not None and form.out_of is not None:  # one label's rate rests on its own rows
        own_label = codes == form.code
        sums = np.zeros((3, len(sizes)))
        np.add.at(
            sums, (cells[own_label] // width, of_labels[own_label]), by_label.counts[own_label]
        )
        sizes = form.out_of(with_true_negatives(sums, sizes))[1]
    return values, sizes


def _intervals_of_rows(result: Multilabel[Label], metric: MultilabelMetric) -> Intervals:
    estimate, basis, counted = metric._of(result), metric.basis, result._counted

    def from_proportions(level: float) -> Interval:
        return wilson_interval(estimate, _wilson_ends(result, metric, level) or (), level)

    if estimate == estimate and _wilson_ends(result, metric, 0.5):  # at any level, or at none
        return from_proportions
    _check(result, metric)
    if isinstance(basis, KnownMetric):
        moves = _over_labels(result, basis)
    else:
        moves = _over_rows(result, basis, counted.kinds, counted.kind_amounts)
    unseen = _unseen(result, metric)
    spread = moves.spread(metric.name, estimate, unseen).beyond(unseen, metric.low, metric.high)
    return lambda level: spread.interval(level, metric.low, metric.high)


def implies_multilabel(truth: object, metric: object) -> bool:
    """Whether the truth or the metric makes sense only with several labels a row."""
    if isinstance(metric, str) and metric.startswith(("exact_match", "hamming_loss", "samples_")):
        return True
    return isinstance(metric, MultilabelMetric) or holds_sets(truth)


def compare_multilabel(
    truth: Any,
    baseline: Any,
    candidate: Any,
    metric: str | Metric | ScoreMetric,
    level: float,
    labels: Iterable[object] | None,
    weights: Any,
    missing: Any,
    ignore: Ignore,
    clusters: Any,
) -> Comparison | dict[Any, Comparison]:
    """`compare` for several labels a row."""
    found = find_multilabel_metric("exact_match" if metric == "accuracy" else metric)
    order = None if labels is None else as_labels(labels)

    def against(name: str, other: Any) -> Comparison:
        sides = {"truth": truth, "baseline": baseline, name: other}
        return compare_rows(
            read_rows(sides, order, weights, missing, ignore, clusters),
            "baseline",
            name,
            found,
            level,
        )

    several = isinstance(candidate, Mapping)
    if several and column_names(baseline) is not None:  # then it may be one model's columns
        several = all(column_names(x) is not None for x in candidate.values())
    return each_candidate(against, candidate) if several else against("candidate", candidate)


def compare_rows(
    rows: SetRows,
    baseline: str,
    candidate: str,
    name: str | Metric | ScoreMetric,
    level: float,
    classes: Collection[Label] | None = None,
) -> Comparison:
    """`compare` for two of the predictions that `read_rows` read."""
    metric = find_multilabel_metric(name)
    old, new = rows.result(baseline), rows.result(candidate)
    refuse_unlike_classes(old, new, metric, classes)
    amounts = np.ones((1, rows.shape[0])) if rows.amounts is None else rows.amounts

    def moves(result: Multilabel[Label], pair: Indicators) -> Moves:
        _check(result, metric)
        if isinstance(metric.basis, KnownMetric):
            return Moves(pair.summed_by_row(_label_moves(result, metric.basis)[0]), amounts)
        return _over_rows(result, metric.basis, pair.by_row(), amounts)

    before, after, reach = metric._of(old), metric._of(new), metric.high - metric.low
    first, second = moves(old, rows.pair(baseline)), moves(new, rows.pair(candidate))
    both = Moves(second.per_weight - first.per_weight, amounts, first.sizes + second.sizes)
    shared = old._presence[1] * new._presence[1] > 0  # a model may have labels of its own
    unseen = _unseen(new, metric, shared)[_SAME_TRUTH[0]]
    unseen = unseen - _unseen(old, metric, shared)[_SAME_TRUTH[1]]
    spread = both.spread(metric.name, after - before, unseen).of_difference(reach)
    if new.clusters:
        (without_old, sizes), (without_new, more) = (
            _without_each_cluster(x, metric) for x in (old, new)
        )
        units = unit_spread(
            metric.name, after - before, without_new - without_old, sizes + more, new.clusters
        )
        spread = units.of_difference(reach).no_surer_than(spread)
    # Where the models disagree on a label, just one of them is right.
    differ = rows.pair(candidate, baseline).by_label(amounts[0])[1:].sum(axis=0)
    gain = old.outcomes.fp + old.outcomes.fn - new.outcomes.fp - new.outcomes.fn
    won, lost = (
        PerClass(what, old.labels, old._as_counts((total / 2).clip(0)), *old._presence)
        for what, total in (("won", differ + gain), ("lost", differ - gain))
    )
    found = (
        before,
        after,
        *spread.tested(level, reach),
        metric.higher_is_better,
        old.dropped,
        old.ignored,
    )
    return Comparison(metric.name, *found, won=won, lost=lost, multilabel=True)


def _wilson_ends(
    result: Multilabel[Label], metric: MultilabelMetric, level: float
) -> tuple[float, float] | None:
    """The ends for a share of rows: one label's rate, or a mean of values that are 0 or 1."""
    if result.weighted:
        return None
    if not isinstance(metric.basis, KnownMetric):
        hits = round(metric._of(result) * result.rows)
        return wilson(hits, result.rows, level) if metric.share_of_rows else None
    form = result._form(metric.basis)
    if form.code is None:
        return None
    return form.ends(result._padded, lambda part, whole: wilson(part, whole, level))


def _check(result: Multilabel[Label], metric: MultilabelMetric) -> None:
    basis, (support, occurs) = metric.basis, result._presence
    alike = isinstance(basis, KnownMetric) and result._form(basis).classes_count_alike
    if result.weighted:
        squares = result._counted.by_label[-1]
        support = np.nan_to_num(share(support**2, squares[0] + squares[2]))
    true_rows = support[occurs > 0] if alike else None
    check_enough(metric.name, metric._of(result), round(_effective_rows(result)), true_rows)


def _effective_rows(result: Multilabel[Label]) -> float:
    """As many rows of equal weight as would say as much."""
    sums = result._counted.kind_amounts.sum(axis=1)
    return float(sums[0] ** 2 / sums[-1]) if sums[-1] else 0.0


def _typical(amounts: Floats) -> Floats:
    """The weight of one of the rows that were summed, which is 1 without weights."""
    typical: Floats = np.nan_to_num(share(amounts[-1], amounts[0]))
    return typical


def _ratio_moves(
    result: Multilabel[Label], fraction: RowFraction, by_row: Array, step: Floats
) -> Floats:
    """How far a row moves a ratio for each unit of weight, if `step` of it is added or left out."""
    part, whole = result._terms(fraction, by_row)
    above, below = result._sums(fraction)
    return np.sign(step) * share(part - above / below * whole, below + step * whole)


def _over_rows(
    result: Multilabel[Label], fraction: RowFraction, by_row: Array, amounts: Floats
) -> Moves:
    moves = _ratio_moves(result, fraction, by_row, -_typical(amounts))
    return Moves(moves, amounts, result._terms(fraction, by_row)[1])


def _stepped(result: Multilabel[Label], metric: KnownMetric, steps: Floats) -> Floats:
    """How far the value moves if `steps[outcome, label]` is added to that one count."""
    form, counts = result._form(metric), np.array(result._padded)
    terms, counted = np.array(form.terms(result._padded)), np.zeros(counts.shape[1])
    counted[form.classes] = 1
    sums, moves = np.array(form.sums(result._padded))[:, None], []
    for outcome, step in enumerate(steps):
        changed = counts.copy()
        changed[outcome, :-1] += step
        changed[changed < counts * 1e-9] = 0  # what rounding leaves of a label's only row
        if form.code is not None:  # a label's support is a total, so keep the sample's size
            changed[:, :-1] *= result.total / (result.total + step)
        change = (np.array(form.terms(Outcomes(*changed))) - terms) * counted
        moves.append(form.finish(*(sums + change))[:-1] - form.finish(*sums))
    return np.array(moves)


def _label_moves(result: Multilabel[Label], metric: KnownMetric) -> tuple[Floats, Floats]:
    """What leaving out each outcome of each label does for a unit of weight, and their amounts."""
    totals = result._counted.kind_amounts.sum(axis=1)
    amounts = np.array([*map(with_true_negatives, result._counted.by_label, totals)])
    steps = _typical(amounts)
    return _stepped(result, metric, -steps) / np.where(steps > 0, steps, 1), amounts


def _over_labels(result: Multilabel[Label], metric: KnownMetric) -> Moves:
    """The sample's moves, with the mean and the variances that the labels' full counts give."""
    (moves, amounts), form = _label_moves(result, metric), result._form(metric)
    if form.code is not None:
        sizes = form.out_of(Outcomes(*np.eye(4)))[1] if form.out_of else 1.0
        return Moves(moves[:, form.code], amounts[..., form.code], sizes)
    means = (moves * amounts[0]).sum(axis=0) / result.total
    _, kinds, kind_amounts, sample, sampled = result._counted
    strata = strata_of(np.hstack((kinds, sample.by_row())))
    of_kinds, of_sample = np.split(strata, [kinds.shape[1]])
    # Each stratum's sample stands for all of its rows.
    known, seen = np.bincount(of_kinds, kind_amounts[0]), np.bincount(of_sample, sampled[0])
    sampled = sampled * np.nan_to_num(share(known[of_sample], seen[of_sample]))
    squares = (moves - means) ** 2
    in_sample = sampled[-1] @ sample.summed_by_row(squares)
    scale = ((squares * amounts[-1]).sum() / in_sample) ** 0.5 if in_sample > 0 else 1.0
    by_row = sample.summed_by_row(moves) * scale
    return Moves(by_row - by_row @ sampled[0] / sampled[0].sum() + means.sum(), sampled)


def _unseen(
    result: Multilabel[Label], metric: MultilabelMetric, among: Array | None = None
) -> Floats:
    """How far one more row could move the value, by its outcome, for each of some such rows."""
    weight = _typical(result._counted.kind_amounts.sum(axis=1))
    support, occurs = result._presence
    if isinstance(metric.basis, KnownMetric):
        moves = _stepped(result, metric.basis, np.full((4, len(support)), weight))
        moves = (
            moves if metric.label is not None else moves[:, occurs > 0 if among is None else among]
        )
    else:
        labels = max(1, round(support.sum() / result.total))  # as many as a typical row has
        rows = labels * np.eye(3, 4)
        moves = weight * _ratio_moves(result, metric.basis, rows, np.full(4, weight))[:, None]
    return finite_moves(moves)
