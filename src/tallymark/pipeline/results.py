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
    for_any_reader,
    listed,
    quoted,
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
"""Over groups with their own labels, these credit a model with telling the groups apart."""
_OF_PAIRS = "roc_auc_one_vs_one"  # which for two classes only repeats the AUC
_OF_SCORES = tuple(dict.fromkeys((*SCORE_HEADLINES[:2], _OF_PAIRS, *SCORE_HEADLINES)))


class _Figures(Mapping[str, V], Record):
    """Lists the figures that a report shows, and works out any other that is asked for."""

    def __init__(self, names: Sequence[str], of: Callable[[str], V]) -> None:
        self._names, self._of = names, of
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
            [name, number(x) if isinstance(x, float) else str(x or "-")] for name, x in self.items()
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
        names = list(HEADLINES if self.matrix else MULTILABEL_HEADLINES if self.multilabel else ())
        names += ["accuracy"] * (not self._settings.classes)
        if self._has_tasks:
            names = [name for name in names if name not in ABOVE_CHANCE]
        names += ["micro_f1"] * bool(self._settings.without)  # as relation extraction reports it
        if self._stored is not None:
            names += [name for name in _OF_SCORES if name in self._stored.metrics]
        elif self.curves is not None:
            names += [x for x in _OF_SCORES if x != _OF_PAIRS or len(self.curves.labels) > 2]
        names += [name for name in self._settings.names if self.has(name)]

        def shown(name: str) -> float:
            try:
                return self.value(name)
            except InputError:  # such as a log loss of scores that are no probabilities
                if name not in _OF_SCORES or name not in names:
                    raise
                return np.nan

        return _Figures(list(dict.fromkeys(names)), shown)

    @cached_property
    def intervals(self) -> Mapping[str, Interval | None]:
        """The intervals of the headline metrics, or of any. `interval` says why one is None.

        >>> table = {"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0], "site": [*"aabb"]}
        >>> result = score(table, by="site").results["predicted"]
        >>> result.intervals["accuracy"].span
        '0.301 to 0.954'
        """

        def shown(name: str) -> Interval | None:
            self.metrics[name]  # an unknown name is an error, not a missing interval
            with suppress(InputError):
                return self.interval(name)
            return None

        cheap = (*HEADLINES, "micro_f1", *MULTILABEL_HEADLINES, "roc_auc", *self._settings.names)
        return _Figures([name for name in self.metrics if name in cheap], shown)

    @property
    def multilabel(self) -> Multilabel[Label] | None:
        """In place of the matrix, where each row has several labels.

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
        if (matrix := self.matrix) is None:
            return ()
        return tuple(
            matrix.labels[i] for i in codes_of_texts(self._settings.without, matrix._codes)
        )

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
        found = self._settings.find(metric)
        return found(self._subject(found, group))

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
        found, stored = self._settings.find(metric), self._stored
        figure = stored is not None and not stored.pooled and stored_name(metric) in stored.metrics
        if isinstance(found, ScoreMetric) and not figure:
            return value_range(cast(AnyCurves, self._subject(found, group)), found)
        return (self.value(metric, group),) * 2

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
        if known := stored.get(stored_name(metric)):
            return known._named(stored_name(metric))
        found = self._settings.find(metric)
        span = self._settings.interval(self._subject(found, group), found)
        return span._of_rows(self._views.rows_of(group)) if self._views else span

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
        with suppress(UnknownKeyError):  # a stored metric of the user's may not be at hand
            if self.groups is not None and isinstance(found := self._settings.find(metric), Metric):
                return attrs.evolve(self.groups.metric(found), small=self._small)
        values = np.array([self.value(metric, group) for group in self.group_names])
        name = metric_name(metric)
        return PerGroup(self.by, self.group_names, name, values, self._totals(), self._small)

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
        # An earlier release stored the interval of the largest gap, which names no pair.
        if gap and gap.interval and gap.interval.between and gap.metric == stored_name(metric):
            return gap.interval._named(f"gap in {gap.metric}")
        found = self._settings.find(metric)
        if not ((self.groups or self._part(None).marks) and isinstance(found, Metric)):
            raise InputError("A gap has an interval only for a metric of predicted labels.")
        groups: Any = self.groups
        if groups is None or self._small.any():
            groups = {group: self._counts_of(group) for group in self._judged_groups}
        return surest_gap(groups, found, self._settings.options("cluster"))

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
        """`difference`, which allows for this `unseen` unit unless the report has chosen one."""
        known, usual = self._uncorrected, group is None and against is None
        is_stored = usual and self._stored and known and known.metric == stored_name(metric)
        if known and is_stored and (unseen == "row" or not (known.clusters and self._views)):
            return known
        if self._views is None:
            raise InputError("A comparison needs the rows, which this saved result does not keep.")
        self._check_group(group)
        names = self._views.evidence.models
        check_choice("against", against := names[0] if against is None else against, names)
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
            scores = self._part(group).scores
            self._curves[group] = scores and scores.curves()
        return self._curves.get(group)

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
    def _has_tasks(self) -> bool:
        return self._views is not None and self._views.groups_have_own_labels

    @cached_property
    def _curves(self) -> dict[Group, AnyCurves | None]:
        return {}

    @cached_property
    def _stored_groups(self) -> dict[Group, schema.StoredGroup]:
        return {group.key: group for group in self._stored.groups} if self._stored else {}

    def _subject(
        self, metric: Metric | ScoreMetric, group: Group | None
    ) -> ConfusionMatrix[Label] | Multilabel[Label] | AnyCurves:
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
        return self._totals()

    @cached_property
    def _compared_by_group(self) -> dict[Group, Difference]:
        """The tests that a report shows. Each takes time, so they are of the largest groups."""
        if not (self.by and self.comparison and self._views):
            return {}
        largest = np.argsort(-self._group_rows, kind="stable")[:MOST_GROUPS_TESTED]
        groups = [self.group_names[i] for i in largest if not self._small[i]]
        with suppress(InputError):  # a stored metric of the user's may not be at hand
            return self._differences_in(groups, self._settings.metrics[0])
        return {}

    @cached_property
    def _small(self) -> Mask:
        return np.asarray(self._group_rows < self._settings.min_group)

    @cached_property
    def _judged_groups(self) -> list[Group]:
        """Those that gaps, means and rules speak of."""
        return list(compress(self.group_names, ~self._small)) if self.by else []

    def _totals(self) -> Array:
        """What each group weighs, where there are no matrices to say it."""
        return np.array([self._total(group) for group in self.group_names])

    def _total(self, group: Group) -> float:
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
        return tuple(sorted({*lost}.difference(self._true_classes(group)), key=str)) if lost else ()

    def _stricter(self, metric: Metric | ScoreMetric, group: Group | None) -> Counts | None:
        """The counts with stray labels and missing answers read strictly, if those flatter."""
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
        if (tags := self.multilabel_of(group)) is not None:
            return {label for label, rows in tags.support.items() if rows}
        return self._part(group).true_classes

    def _tables(self) -> list[Block]:
        spans = dict(self.intervals)
        rows = [[name, str(spans.get(name) or number(x))] for name, x in self.metrics.items()]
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
        curves = scores.curves() if (scores := parts[None].scores) else None
        rest = {"by": views.by, "settings": settings, "parts": parts, "views": views}
        results[name] = Result(name, *views.matrices(name), curves, **rest)  # type: ignore[arg-type]
    return results


def compared(
    results: Mapping[str, Result], metric: AnyMetric
) -> tuple[dict[str, Result], list[str]]:
    """The results with their tests against the first, and notes on any that were refused."""
    tests: dict[str, Difference] = {}
    refused = defaultdict(list)
    for result in list(results.values())[1:]:
        try:
            tests[result.name] = result.difference(metric)
        except TooFewRowsError as reason:
            refused[for_any_reader(reason)].append(result.name)
    corrected = holm(tests)
    tested = {
        name: attrs.evolve(result, comparison=corrected.get(name), uncorrected=tests.get(name))
        for name, result in results.items()
    }
    return tested, [
        f"There is no verdict on {listed(x)}. {reason}" for reason, x in refused.items()
    ]


def rank(results: Sequence[Result], metric: AnyMetric) -> tuple[schema.Place, ...]:
    """The models from best to worst, each tested against the best.

    The best was picked on these very rows, so any pair of models could have been the one that is
    tested. Each p-value is therefore multiplied by the number of pairs (Bonferroni).
    """
    found, level = results[0]._settings.find(metric), results[0]._settings.level
    sign = -1 if found.higher_is_better else 1
    values = {result: result.value(found) for result in results if result.has(found)}
    fair = {x: found(y) if (y := x._stricter(found, None)) else values[x] for x in values}
    order = sorted(fair, key=lambda x: (fair[x] != fair[x], sign * fair[x]))
    places = []
    for result in order:
        p_value = None
        try:
            if result is not order[0]:
                test = result.difference(found, against=order[0].name)
                p_value = min(1.0, test.p_value * comb(len(order), 2))
        except MetricError:
            raise
        except InputError:  # no test is possible, so nothing is shown
            pass
        worse = p_value is not None and p_value < 1 - level
        value = None if isnan(values[result]) else values[result]
        places.append(
            schema.Place(result.name, value, result.intervals[found.name], p_value, worse)
        )
    return tuple(places)
