"""`Result`: all that is known of one model."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import compress
from math import comb, isnan
from typing import Any, NoReturn, TypeVar, cast

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark.catalogue import HEADLINES, SCORE_HEADLINES, Metric, MetricError, ScoreMetric
from tallymark.catalogue.of_counts import codes_of_texts
from tallymark.counts.by_group import ByGroup, PerGroup
from tallymark.counts.display import detail_tables
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.multilabel import MULTILABEL_HEADLINES, Multilabel
from tallymark.counts.stricter import Counts, stricter, true_classes
from tallymark.errors import (
    InputError,
    TooFewRowsError,
    UnknownKeyError,
    check_choice,
    listed,
    quoted,
    spelled_for_report,
)
from tallymark.evidence.resolve import Group
from tallymark.inputs.values import Label
from tallymark.pipeline import schema
from tallymark.pipeline.settings import AnyMetric, Settings, metric_name, stored_name
from tallymark.pipeline.views import Part, Views
from tallymark.render.tables import Block, DisplayTable, Record, number
from tallymark.scores.curves import Curves
from tallymark.scores.labelled_scores import AnyCurves
from tallymark.scores.pooling import value_range
from tallymark.slices.conditions import Slice
from tallymark.uncertainty.bounds import Interval, Unseen
from tallymark.uncertainty.difference import Difference, holm
from tallymark.uncertainty.samples import surest_gap

V = TypeVar("V")
MOST_GROUPS_TESTED = 100
ABOVE_CHANCE = "mcc", "kappa"
"""These metrics mislead over groups that have labels of their own.

They would credit a model with telling the groups apart.
"""
_ONE_VS_ONE = "roc_auc_one_vs_one"  # With two classes, this only repeats the AUC.
_SCORE_METRICS = tuple(dict.fromkeys((*SCORE_HEADLINES[:2], _ONE_VS_ONE, *SCORE_HEADLINES)))


class _Figures(Mapping[str, V], Record):
    """A mapping that lists the figures a report shows, and computes any other on request."""

    def __init__(self, names: Sequence[str], compute: Callable[[str], V]) -> None:
        self._names = names
        self._of = compute
        self._known: dict[str, V] = {}

    def __getitem__(self, name: str) -> V:
        if name not in self._known:
            self._known[name] = self._of(name)
        return self._known[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(dict(self))

    def _tables(self) -> list[Block]:
        rows = [
            [name, number(value) if isinstance(value, float) else str(value or "-")]
            for name, value in self.items()
        ]
        return [DisplayTable([], rows, prose=True)]

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (dict(self),)


@attrs.frozen(slots=False, eq=False, repr=False)
class Result(Record):
    """One model's part of a `Report`. What does not apply is None.

    Attributes:
        name: The model's name, or its column.
        matrix: The confusion matrix of all the rows.
        groups: The confusion matrix of each group.
        curves: The curves of its scores.
        comparison: The test of it against the first model.
        run: What is known of a model that was run, such as its parameters and its speed.
        by: The names of the grouping columns.
        slices: Where it errs more than on the other rows, if `slices=` asked for a search.
        regressions: The slices in which it is worse than the first model.

    >>> table = {"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0], "site": [*"aabb"]}
    >>> result = score(table, by="site").results["predicted"]
    >>> result.matrix.accuracy, result.groups["b"].accuracy
    (0.75, 0.5)
    """

    name: str
    matrix: ConfusionMatrix[Label] | None
    groups: ByGroup[Label] | None = None
    curves: AnyCurves | None = None
    comparison: Difference | None = None
    run: schema.Run = attrs.Factory(schema.Run)
    by: tuple[str, ...] = attrs.Factory(
        lambda self: self.groups.by if self.groups else (), takes_self=True
    )
    slices: tuple[Slice, ...] | None = None
    regressions: tuple[Slice, ...] | None = None
    _settings: Settings = attrs.Factory(Settings)
    _parts: Mapping[Group | None, Part] = attrs.Factory(dict)
    _views: Views | None = None
    _stored: schema.StoredResult | None = None
    _uncorrected: Difference | None = None
    """The `comparison` before Holm's correction."""

    @cached_property
    def metrics(self) -> Mapping[str, float]:
        """The headline metrics by name, NaN where undefined. Any other name can be looked up too.

        >>> import tallymark
        >>> report = tallymark.score({"truth": [0, 1, 1], "predicted": [0, 1, 0]})
        >>> report.results["predicted"].metrics["recall[1]"]
        0.5
        """
        names: list[str] = []
        if self.matrix:
            names += HEADLINES
        elif self.multilabel:
            names += MULTILABEL_HEADLINES
        if not self._settings.classes:
            names.append("accuracy")
        if self._groups_have_own_labels:
            names = [name for name in names if name not in ABOVE_CHANCE]
        if self._settings.without:
            names.append("micro_f1")  # This is the figure that relation extraction reports.
        if self._stored is not None:
            names += [name for name in _SCORE_METRICS if name in self._stored.metrics]
        elif self.curves is not None:
            multiclass = len(self.curves.labels) > 2
            names += [name for name in _SCORE_METRICS if name != _ONE_VS_ONE or multiclass]
        names += filter(self.has, self._settings.names)

        def value_or_nan(name: str) -> float:
            try:
                return self.value(name)
            except InputError:  # A log loss, say, is refused if the scores are not probabilities.
                if name not in _SCORE_METRICS or name not in names:
                    raise
                return np.nan

        return _Figures(list(dict.fromkeys(names)), value_or_nan)

    @cached_property
    def intervals(self) -> Mapping[str, Interval | None]:
        """The intervals of the headline metrics, or of any. `interval` says why one is None.

        >>> table = {"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0], "site": [*"aabb"]}
        >>> result = score(table, by="site").results["predicted"]
        >>> result.intervals["accuracy"].span
        '0.301 to 0.954'
        """

        def interval_or_none(name: str) -> Interval | None:
            self.metrics[name]  # An unknown name must raise, and not pass for a missing interval.
            with suppress(InputError):
                return self.interval(name)
            return None

        cheap = (*HEADLINES, "micro_f1", *MULTILABEL_HEADLINES, "roc_auc", *self._settings.names)
        return _Figures([name for name in self.metrics if name in cheap], interval_or_none)

    @property
    def multilabel(self) -> Multilabel[Label] | None:
        """The counts that take the place of the matrix when each row has several labels.

        >>> table = {"truth": [["a", "b"], ["a"]], "predicted": [["a"], ["a"]], "site": [*"xy"]}
        >>> result = score(table, by="site").results["predicted"]
        >>> result.multilabel.exact_match
        0.5
        """
        return self.multilabel_of(None)

    @property
    def without(self) -> tuple[Label, ...]:
        """The classes of its matrix that `without=` leaves out of the averages.

        >>> table = {"truth": ["rel", "other"], "predicted": ["rel", "rel"]}
        >>> score(table, without="other").results["predicted"].without
        ('other',)
        """
        if self.matrix is None:
            return ()
        codes = codes_of_texts(self._settings.without, self.matrix._codes)
        return tuple(self.matrix.labels[code] for code in codes)

    @cached_property
    def group_names(self) -> tuple[Group, ...]:
        """The groups, in order.

        >>> table = {"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0], "site": [*"aabb"]}
        >>> result = score(table, by="site").results["predicted"]
        >>> result.group_names
        ('a', 'b')
        """
        if self.groups is not None:
            return self.groups.groups
        return tuple(group for group in self._parts if group is not None)

    def has(self, metric: AnyMetric) -> bool:
        """Whether the result has what a metric is read from: predicted labels, or scores.

        Args:
            metric: A metric's name, or a metric of your own.

        Returns:
            True if `value` has something to work from.

        >>> table = {"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0], "site": [*"aabb"]}
        >>> result = score(table, by="site").results["predicted"]
        >>> result.has("mcc"), result.has("roc_auc")
        (True, False)
        """
        if self._stored is not None and stored_name(metric) in self._stored.metrics:
            return True
        of_scores = isinstance(self._settings.find(metric), ScoreMetric)
        return (self.curves if of_scores else self._counts_of(None)) is not None

    def value(self, metric: AnyMetric, group: Group | None = None) -> float:
        """Any metric, of all the rows or of one group.

        Args:
            metric: A metric's name, or a metric of your own.
            group: One of the `group_names`, or None for all the rows.

        Returns:
            The value, or NaN where it is undefined.

        >>> table = {"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0], "site": [*"aabb"]}
        >>> result = score(table, by="site").results["predicted"]
        >>> result.value("accuracy", "b")
        0.5
        """
        stored = self._stored if group is None else self._stored_groups.get(group)
        if stored is not None and (name := stored_name(metric)) in stored.metrics:
            return schema.as_float(stored.metrics[name])
        metric = self._settings.find(metric)
        return metric(self._input_for(metric, group))

    def value_range(self, metric: AnyMetric, group: Group | None = None) -> tuple[float, float]:
        """The least and the most that a metric can be, which differ if scores were pooled.

        Args:
            metric: A metric's name, or a metric of your own.
            group: One of the `group_names`, or None for all the rows.

        Returns:
            The two ends, lowest first.

        >>> table = {"truth": [0, 1, 0, 1], "p": [0.2, 0.9, 0.6, 0.4], "site": [*"aabb"]}
        >>> result = score(table, scores={1: "p"}, by="site").results["p"]
        >>> result.value_range("roc_auc")
        (0.75, 0.75)
        """
        definition = self._settings.find(metric)
        stored = self._stored
        stored_exactly = stored and not stored.pooled and stored_name(metric) in stored.metrics
        if isinstance(definition, ScoreMetric) and not stored_exactly:
            return value_range(cast(AnyCurves, self._input_for(definition, group)), definition)
        value = self.value(metric, group)
        return value, value

    def interval(self, metric: AnyMetric, group: Group | None = None) -> Interval:
        """The interval of any metric, of all the rows or of one group.

        Args:
            metric: A metric's name, or a metric of your own.
            group: One of the `group_names`, or None for all the rows.

        Returns:
            The interval, at the report's level. Too few rows raise `TooFewRowsError`.

        >>> table = {"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0], "site": [*"aabb"]}
        >>> result = score(table, by="site").results["predicted"]
        >>> result.interval("accuracy").span
        '0.301 to 0.954'
        """
        stored = self._stored.intervals if self._stored and group is None else {}
        if interval := stored.get(stored_name(metric)):
            return interval._named(stored_name(metric))
        metric = self._settings.find(metric)
        interval = self._settings.interval(self._input_for(metric, group), metric)
        return interval._of_rows(self._views.rows_of(group)) if self._views else interval

    def by_group(self, metric: AnyMetric) -> PerGroup:
        """Any metric of each group, those of scores too, with their mean and the largest gap.

        Args:
            metric: A metric's name, or a metric of your own.

        Returns:
            A mapping from each group to its value.

        >>> import tallymark
        >>> table = {"truth": [0, 1, 0, 1], "p": [0.2, 0.9, 0.6, 0.4], "site": [*"aabb"]}
        >>> result = tallymark.score(table, scores={1: "p"}, by="site").results["p"]
        >>> dict(result.by_group("roc_auc"))
        {'a': 1.0, 'b': 0.0}
        """
        if not self.by:
            raise InputError("The rows were not grouped.")
        if self.groups is not None:
            with suppress(UnknownKeyError):  # A saved report has only the name of a user's metric.
                definition = self._settings.find(metric)
                if isinstance(definition, Metric):
                    return attrs.evolve(self.groups.metric(definition), small=self._small)
        values = np.array([self.value(metric, group) for group in self.group_names])
        name = metric_name(metric)
        return PerGroup(self.by, self.group_names, name, values, self._group_totals(), self._small)

    def differences_by_group(self, metric: AnyMetric) -> dict[Group, Difference]:
        """The test of this model against the first in each group, with Holm's correction.

        Args:
            metric: A metric's name, or a metric of your own.

        Returns:
            A `Comparison` for each group, or for scores a `Difference`. Groups below `min_group`
            are left out, as are those that have too few rows for a test.

        >>> table = {"truth": [1] * 40, "old": [0, 1] * 20, "new": [1] * 40, "site": [*"ab"] * 20}
        >>> result = score(table, predicted=["old", "new"], by="site").results["new"]
        >>> {site: x.verdict for site, x in result.differences_by_group("accuracy").items()}
        {'a': 'better', 'b': 'inconclusive'}
        """
        if not self.by:
            raise InputError("The rows were not grouped.")
        return self._differences_in(self._judged_groups, metric)

    def _differences_in(
        self, groups: Sequence[Group], metric: AnyMetric
    ) -> dict[Group, Difference]:
        tests = {}
        for group in groups:
            with suppress(TooFewRowsError):
                tests[group] = self.difference(metric, group)
        return holm(tests)

    def gap_interval(self, metric: AnyMetric) -> Interval:
        """The difference `between` the two groups that differ most surely, with its interval.

        Args:
            metric: A metric of predicted labels, or its name.

        Returns:
            The interval, which allows for the two groups having been picked from all.

        >>> table = {"truth": [1] * 40, "predicted": [1, 1, 1, 0] * 10, "site": [*"ab"] * 20}
        >>> result = score(table, by="site").results["predicted"]
        >>> result.gap_interval("accuracy").estimate
        0.5
        """
        gap = self._stored and self._stored.gap
        # A saved report may hold the interval of the largest gap instead, which names no pair.
        if gap and gap.interval and gap.interval.between and gap.metric == stored_name(metric):
            return gap.interval._named(f"gap in {gap.metric}")
        definition = self._settings.find(metric)
        if not ((self.groups or self._part(None).marks) and isinstance(definition, Metric)):
            raise InputError("A gap has an interval only for a metric of predicted labels.")
        groups: Any = self.groups
        if groups is None or self._small.any():
            groups = {group: self._counts_of(group) for group in self._judged_groups}
        return surest_gap(groups, definition, self._settings.options("cluster"))

    def difference(
        self, metric: AnyMetric, group: Group | None = None, against: str | None = None
    ) -> Difference:
        """The test of this model against the first, or another, with no correction.

        `comparison` is the same test with Holm's correction for the number of candidates.

        Args:
            metric: A metric's name, or a metric of your own.
            group: One of the `group_names`, or None for all the rows.
            against: The other model's name.

        Returns:
            This model's value less the other's, with its interval, p-value and verdict.

        >>> table = {"truth": [0, 1] * 10, "old": [0] * 20, "new": [0, 1] * 10}
        >>> result = score(table, predicted=["old", "new"]).results["new"]
        >>> result.difference("accuracy").verdict
        'better'
        """
        return self._difference(metric, group, against, "row")

    def _difference(
        self, metric: AnyMetric, group: Group | None, against: str | None, unseen: Unseen
    ) -> Difference:
        """Like `difference`, allowing for this `unseen` unit unless the report has chosen one."""
        saved = self._uncorrected
        if self._stored and saved and group is None and against is None:
            # The saved test allowed for an unseen row. One for an unseen cluster needs the rows.
            must_retest = unseen != "row" and saved.clusters and self._views
            if saved.metric == stored_name(metric) and not must_retest:
                return saved
        if self._views is None:
            raise InputError("A comparison needs the rows, which this saved result does not keep.")
        self._check_group(group)
        names = self._views.evidence.models
        if against is None:
            against = names[0]
        check_choice("against", against, names)
        return self._views.compare(
            against, self.name, self._settings.find(metric), group, self._settings.options(unseen)
        )

    def matrix_of(self, group: Group | None) -> ConfusionMatrix[Label] | None:
        """The matrix of one group, or of all the rows.

        Args:
            group: One of the `group_names`, or None for all the rows.

        Returns:
            The matrix, or None without one predicted label a row.

        >>> table = {"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0], "site": [*"aabb"]}
        >>> result = score(table, by="site").results["predicted"]
        >>> result.matrix_of("b").accuracy
        0.5
        """
        return self.matrix if group is None or self.groups is None else self.groups[group]

    def curves_of(self, group: Group | None) -> AnyCurves | None:
        """The curves of one group, or of all the rows.

        Args:
            group: One of the `group_names`, or None for all the rows.

        Returns:
            The curves, or None without scores.

        >>> table = {"truth": [0, 1, 0, 1], "p": [0.2, 0.9, 0.6, 0.4], "site": [*"aabb"]}
        >>> result = score(table, scores={1: "p"}, by="site").results["p"]
        >>> result.curves_of("a").roc_auc
        1.0
        """
        if group is None:
            return self.curves
        if group not in self._curves:
            self._curves[group] = self._part(group).curves()
        return self._curves[group]

    def multilabel_of(self, group: Group | None) -> Multilabel[Label] | None:
        """The result of one group, or of all the rows, where each row has several labels.

        Args:
            group: One of the `group_names`, or None for all the rows.

        Returns:
            The result, or None where rows have one label.

        >>> table = {"truth": [["a", "b"], ["a"]], "predicted": [["a"], ["a"]], "site": [*"xy"]}
        >>> result = score(table, by="site").results["predicted"]
        >>> result.multilabel_of("y").exact_match
        1.0
        """
        return self._part(group).multilabel

    def _part(self, group: Group | None) -> Part:
        return self._parts.get(group, Part())

    def _counts_of(self, group: Group | None) -> ConfusionMatrix[Label] | Multilabel[Label] | None:
        return self.matrix_of(group) or self.multilabel_of(group) or self._part(group).marks

    @property
    def _groups_have_own_labels(self) -> bool:
        """Whether the groups are like separate tasks, so that `ABOVE_CHANCE` metrics mislead."""
        return self._views is not None and self._views.groups_have_own_labels

    @cached_property
    def _curves(self) -> dict[Group, AnyCurves | None]:
        """The curves of the groups that have been asked for so far."""
        return {}

    @cached_property
    def _stored_groups(self) -> dict[Group, schema.StoredGroup]:
        return {group.key: group for group in self._stored.groups} if self._stored else {}

    def _input_for(
        self, metric: Metric | ScoreMetric, group: Group | None
    ) -> ConfusionMatrix[Label] | Multilabel[Label] | AnyCurves:
        """The counts or the curves that a metric is computed from."""
        self._check_group(group)
        if not isinstance(metric, ScoreMetric):
            if (counts := self._counts_of(group)) is None:
                raise UnknownKeyError(f"There are no predicted labels, which {metric.name} needs.")
            return counts
        if (curves := self.curves_of(group)) is None:
            lacking = "scores, which this saved result does not keep" if self._stored else "scores"
            raise UnknownKeyError(f"{metric.name} needs {lacking}.")
        return curves

    def _check_group(self, group: Group | None) -> None:
        if group is not None and group not in self._group_set:
            known = listed(self.group_names)
            raise UnknownKeyError(f"There is no group {quoted(group)}. The groups are {known}.")

    @cached_property
    def _group_set(self) -> frozenset[Group]:
        return frozenset(self.group_names)

    @cached_property
    def _group_rows(self) -> Array:
        """How many rows each group has. A result of format 1 knows only what they weigh."""
        if self._views is not None:
            return self._views.group_rows
        if self.groups is not None:
            return np.array(list(self.groups.metric("accuracy").denominators.values()))
        return self._group_totals()

    @cached_property
    def _compared_by_group(self) -> dict[Group, Difference]:
        """The tests that a report shows. Each takes time, so only the largest groups get one."""
        if not (self.by and self.comparison and self._views):
            return {}
        largest = np.argsort(-self._group_rows, kind="stable")[:MOST_GROUPS_TESTED]
        groups = [self.group_names[code] for code in largest if not self._small[code]]
        with suppress(InputError):  # A saved report has only the name of a user's metric.
            return self._differences_in(groups, self._settings.metrics[0])
        return {}

    @cached_property
    def _small(self) -> Mask:
        """Which groups have fewer rows than `min_group`."""
        return np.asarray(self._group_rows < self._settings.min_group)

    @cached_property
    def _judged_groups(self) -> list[Group]:
        """The groups that are large enough to count in gaps, means and rules."""
        return list(compress(self.group_names, ~self._small)) if self.by else []

    def _group_totals(self) -> Array:
        """The total weight of each group, for results that have no matrices to read it from."""
        return np.array([self._group_total(group) for group in self.group_names])

    def _group_total(self, group: Group) -> float:
        if (stored := self._stored_groups.get(group)) is not None:
            return schema.as_float(stored.metrics.get("total"))
        if (counts := self._counts_of(group)) is not None:
            return counts.total
        if isinstance(curves := self.curves_of(group), Curves):
            return curves.positives.total + curves.negatives.total
        return np.nan if curves is None else float(curves._rows.support().sum())

    def _lost_classes(self, group: Group | None) -> tuple[Label, ...]:
        """The classes whose true rows were all dropped, or weigh nothing."""
        lost = self._part(group).lost_classes
        if not lost:
            return ()
        return tuple(sorted(set(lost).difference(self._true_classes(group)), key=str))

    def _strict_counts(self, metric: Metric | ScoreMetric, group: Group | None) -> Counts | None:
        """The counts with stray labels and missing answers read strictly.

        This is None unless the usual reading of them flatters the metric.
        """
        counts = self._counts_of(group)
        if counts is None or not isinstance(metric, Metric):
            return None
        return stricter(counts, metric, self._classes)

    @cached_property
    def _classes(self) -> tuple[Label, ...]:
        counts = self._counts_of(None)
        return true_classes(counts) if counts else ()

    def _true_classes(self, group: Group | None) -> Collection[Label]:
        """The classes that have true rows."""
        if (matrix := self.matrix_of(group) or self._part(group).marks) is not None:
            return {matrix.labels[code] for code in set(matrix.cells.truth.tolist())}
        if (multilabel := self.multilabel_of(group)) is not None:
            return {label for label, rows in multilabel.support.items() if rows}
        return self._part(group).true_classes

    def _tables(self) -> list[Block]:
        intervals = dict(self.intervals)
        rows = [
            [name, str(intervals.get(name) or number(value))]
            for name, value in self.metrics.items()
        ]
        details = [] if self.matrix is None else detail_tables(self.matrix, self.without)
        return [DisplayTable([], rows, self.name, prose=True), *details]

    def __getstate__(self) -> NoReturn:
        raise InputError("A result cannot be pickled alone. Pickle its report, or its matrix.")

    def __repr__(self) -> str:
        return f"<Result {self.name!r}: {self.metrics!r}>"


def results_of(views: Views, settings: Settings) -> dict[str, Result]:
    """A result for each model, not yet compared with any other."""
    results = {}
    for name in views.evidence.models:
        parts = views.parts(name)
        matrix, groups = views.matrices(name)
        curves = parts[None].curves()
        results[name] = Result(
            name, matrix, groups, curves, by=views.by, settings=settings, parts=parts, views=views
        )
    return results


def compare_with_baseline(
    results: Mapping[str, Result], metric: AnyMetric
) -> tuple[dict[str, Result], list[str]]:
    """The results with their tests against the first, and notes on any that were refused."""
    tests: dict[str, Difference] = {}
    refused = defaultdict(list)
    for result in list(results.values())[1:]:
        try:
            tests[result.name] = result.difference(metric)
        except TooFewRowsError as reason:
            refused[spelled_for_report(reason)].append(result.name)
    corrected = holm(tests)
    tested = {
        name: attrs.evolve(result, comparison=corrected.get(name), uncorrected=tests.get(name))
        for name, result in results.items()
    }
    return tested, [
        f"There is no verdict on {listed(names)}. {reason}" for reason, names in refused.items()
    ]


def rank(results: Sequence[Result], metric: AnyMetric) -> tuple[schema.Place, ...]:
    """The models from best to worst, each tested against the best.

    The best was picked on these very rows, so any pair of models could have been the one that is
    tested. Each p-value is therefore multiplied by the number of pairs (Bonferroni).
    """
    settings = results[0]._settings
    metric = settings.find(metric)
    sign = -1 if metric.higher_is_better else 1
    values = {result: result.value(metric) for result in results if result.has(metric)}

    def sort_key(result: Result) -> tuple[bool, float]:
        """Undefined values go last, and stray labels earn a model no better place."""
        strict = result._strict_counts(metric, None)
        value = metric(strict) if strict else values[result]
        return isnan(value), sign * value

    order = sorted(values, key=sort_key)
    places = []
    for result in order:
        p_value = None
        try:
            if result is not order[0]:
                test = result.difference(metric, against=order[0].name)
                p_value = min(1.0, test.p_value * comb(len(order), 2))
        except MetricError:
            raise
        except InputError:  # No test is possible, so the place has no p-value.
            pass
        worse = p_value is not None and p_value < 1 - settings.level
        value = None if isnan(values[result]) else values[result]
        places.append(
            schema.Place(result.name, value, result.intervals[metric.name], p_value, worse)
        )
    return tuple(places)
