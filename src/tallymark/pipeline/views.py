"""`Views`: each model's matrices, curves and comparisons, read off resolved evidence."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark.catalogue import Metric, ScoreMetric
from tallymark.counts.by_group import ByGroup, GroupedTable, groups_of
from tallymark.counts.label_sets import SetRows
from tallymark.counts.matrix import ConfusionMatrix, matrix_of
from tallymark.counts.multilabel import Multilabel
from tallymark.counts.stricter import with_strays_as_misses
from tallymark.errors import Option, TooFewRowsError, for_any_reader, plural, quoted
from tallymark.evidence.count_table import TRUTH, CountTable, Role
from tallymark.evidence.evidence import ResolvedEvidence
from tallymark.evidence.marks import RIGHT
from tallymark.evidence.resolve import Group
from tallymark.evidence.score_table import ScoreTable
from tallymark.inputs.column import Order
from tallymark.inputs.values import Label, of_one_kind
from tallymark.pipeline.settings import Settings
from tallymark.render.tables import number
from tallymark.scores.labelled_scores import LabelledScores
from tallymark.scores.scored_rows import LeftOut
from tallymark.uncertainty.bounds import IntervalOptions
from tallymark.uncertainty.comparison import compare_rows, compare_scores, compare_table
from tallymark.uncertainty.difference import Difference

ONE_SCORE = "from a score of"
"""What a report's notes say where its matrix came from cutting one column of scores."""


class Part(NamedTuple):
    """What a result has of one group, or of all the rows, beside its matrix.

    Attributes:
        true_classes: The classes that have true rows, where there are no counts to say them.
        lost_classes: The true classes of rows that were dropped, or weigh nothing.
        marks: For rows that are only right or wrong, a matrix of one class and its misses.
    """

    scores: LabelledScores | None = None
    multilabel: Multilabel[Label] | None = None
    true_classes: Collection[Label] = ()
    lost_classes: Collection[Label] = ()
    marks: ConfusionMatrix[Label] | None = None


class Views:
    """What the models of one job have to show."""

    def __init__(self, evidence: ResolvedEvidence) -> None:
        self.evidence = evidence
        self._counts = counts = evidence.counts
        self.by = tuple(name for _, name in counts.table.of_kind("group"))
        self._groups = {x: i for i, x in enumerate(counts.groups.names)} if self.by else {}
        self._grouped: dict[tuple[Role, ...], GroupedTable] = {}

    def predicts(self, model: str) -> bool:
        """Whether a model has predicted labels, or sets of them."""
        return ("predicted", model) in self._counts.table.columns

    def matrices(self, model: str) -> tuple[ConfusionMatrix[Label] | None, ByGroup[Label] | None]:
        """One model's matrix, and those of the groups."""
        if self._counts.policy.sets or self.evidence.job.correct or not self.predicts(model):
            return None, None
        if not self.by:
            return matrix_of(self._table(None, model)), None
        groups = groups_of(self._counts, ("predicted", model))
        return groups.overall, groups

    @cached_property
    def group_rows(self) -> Array:
        """How many rows of each group were counted, whatever they weigh."""
        counts = self._counts
        kept = counts.groups.codes[~(counts.dropped | counts.ignored)]
        return np.bincount(kept, counts.kept.rows, len(self._groups))

    def rows_of(self, group: Group | None) -> int:
        """How many rows were counted, in one group or in all."""
        if group is None:
            return self._counts.kept.rows_in()
        return int(self.group_rows[self._groups[group]])

    @property
    def groups_have_order(self) -> bool:
        """Whether the groups are one column's, and that declares an order, as ranges do."""
        columns = list(self._counts.table.of_kind("group").values())
        return len(columns) == 1 and any(order.declared for order in columns[0].orders)

    @cached_property
    def groups_have_own_labels(self) -> bool:
        """Whether the groups are like tasks, each with labels that mistakes stay within.

        A model that could not tell the groups apart would often give a label of another. If ten
        such mistakes or more are due, and over a tenth of all, hardly any may have been made.
        """
        counts = self._counts
        if (
            len(self._groups) < 2
            or counts.policy.sets
            or not self.predicts(self.evidence.models[0])
        ):
            return False
        table = counts.coded(("predicted", self.evidence.models[0]), grouped=True)
        group, truth, said = (x.codes.astype(np.int64) for x in table.columns.values())
        size, rows = len(table.columns[TRUTH].values), table.rows_in() or 1
        shares = np.bincount(truth, table.rows, size) / rows
        own = np.unique(group * size + truth)
        foreign_share = 1 - np.bincount(own // size, shares[own % size])
        mistakes = ((truth != said) & (shares[said] > 0)) * np.asarray(table.rows)
        due = mistakes @ foreign_share[group]
        made = mistakes @ ~np.isin(group * size + said, own)
        return bool(due >= max(10, mistakes.sum() / 10) and made < due / 10)

    def parts(self, model: str) -> dict[Group | None, Part]:
        """The part of all the rows and, where the matrices do not say it all, of each group."""
        counts, parts = self._counts, {}
        if self.evidence.job.correct:
            return {x: Part(marks=matrix_of(self._table(x, model))) for x in (None, *self._groups)}
        sets = counts.policy.sets
        true = {} if self.predicts(model) else self._true
        needed = sets or model in self.evidence.scored_models or self._lost
        for group in (None, *(self._groups if needed else ())):
            tags = SetRows.of(self._table(group, model)).result("1") if sets else None
            classes = true.get(group, ()), self._lost.get(group, ())
            parts[group] = Part(self._scores(model, group), tags, *classes)
        return parts

    def compare(
        self,
        baseline: str,
        model: str,
        metric: Metric | ScoreMetric,
        group: Group | None,
        options: IntervalOptions,
    ) -> Difference:
        """One model against another."""
        if isinstance(metric, ScoreMetric):
            old, new = (self._scores(name, group) for name in (baseline, model))
            if not (old and new):
                raise TooFewRowsError(
                    f"A comparison on {metric.name} needs scores from both models."
                )
            if old.table.pooled or new.table.pooled:
                problem = f"A comparison on {metric.name} needs the rows, and these were pooled. "
                raise TooFewRowsError(
                    problem, "Score them in one call, with ", Option("exact", True), "."
                )
            return compare_scores(old, new, metric, options)
        if not (self.predicts(baseline) and self.predicts(model)):
            raise TooFewRowsError(
                f"A comparison on {metric.name} needs predicted labels from both models."
            )
        table = self._table(group, baseline, model)
        if self._counts.policy.sets:
            return compare_rows(SetRows.of(table), metric, options, self._classes)
        return compare_table(table, metric, options, self._classes)

    def notes(self, settings: Settings) -> Iterator[str]:
        """What a report says of how the predictions were made, and of those that are no class."""
        job, models, counts = self.evidence.job, self.evidence.models, self._counts
        sums = [x for x in (counts.kept.weights, counts.kept.squares) if x is not None]
        if sums and sums[0].sum() > counts.kept.rows_in() and not any((x % 1).any() for x in sums):
            yield (
                "The weights are whole numbers. If each is a number of rows, the intervals are too "
                "wide: pass them with --count, or counts= in Python."
            )
        for model, mark in zip(models, job.correct, strict=False):
            if counts.kept.size and RIGHT not in counts.kept.columns["predicted", model].values:
                yield f"{model}: no row has the mark {quoted(mark)}, so every row counts as wrong."
        if job.correct:
            return
        if job.from_scores and len(job.scores) > 1:
            yield "Predicted: the class with the highest score."
        elif job.from_scores:
            if any(map(self.predicts, models)):
                yield f"Predicted: {self.evidence.scored[0]} {ONE_SCORE} {job.cut:g} up."
            if not all(map(self.predicts, models)):
                yield (
                    "There is no confusion matrix without predicted labels, or a threshold for "
                    "two classes."
                )
        known = {None, *counts.policy.ignore, *counts.classes().labels}
        for (_, name), column in counts.kept.of_kind("predicted").items():
            if counts.policy.sets or not (strays := set(column.values) - known):
                continue
            rows = counts.kept.rows_in(column.holding(strays))
            if counts.policy.unlisted == "wrong":
                yield f"{name}: {plural(rows, 'prediction')} outside the labels, counted as wrong."
                continue
            each = np.bincount(column.codes, counts.kept.rows).tolist()
            _, commonest = min(
                (-n, str(x)) for n, x in zip(each, column.values, strict=True) if x in strays
            )
            strict = matrix_of(with_strays_as_misses(self._table(None, name), self._classes))
            yield for_any_reader(
                (
                    f"{name}: {plural(rows, 'prediction')} of a label that is never true, most "
                    f"often {quoted(commonest)}. Each such label counts as a class. As misses, "
                    "with ",
                    Option("unlisted", "wrong"),
                    f", they give macro_f1 {number(settings.find('macro_f1')(strict))}.",
                )
            )

    def _table(self, group: Group | None, *models: str) -> CountTable:
        """The coded table of the truth and some models, of one group or of all the rows."""
        roles: tuple[Role, ...] = tuple(("predicted", name) for name in models)
        if group is None:
            return self._counts.coded(*roles)
        if roles not in self._grouped:
            self._grouped[roles] = GroupedTable.of(self._counts, *roles)
        return self._grouped[roles].of_group(self._groups[group])

    def _scores(self, model: str, group: Group | None) -> LabelledScores | None:
        if model not in self.evidence.scored_models:
            return None
        scored, counts, logits = self.evidence.scored, self._counts, bool(self.evidence.job.logits)
        table = self.evidence.scores.get(group, {}).get(model) or ScoreTable(len(scored), logits)
        left_out = LeftOut(counts.kept.dropped, counts.kept.ignored)
        if group is not None:
            position = self._groups[group]
            left_out = LeftOut(
                int(counts.groups.dropped[position]), int(counts.groups.ignored[position])
            )
        if len(scored) > 1:
            return LabelledScores(table, scored, left_out=left_out)
        return LabelledScores(table, self._true_labels, scored[0], self._orders, left_out)

    @cached_property
    def _true_labels(self) -> tuple[Label, ...]:
        return tuple(
            dict.fromkeys(of_one_kind(self._counts.labels_in(self._counts.kept.columns[TRUTH])))
        )

    @cached_property
    def _orders(self) -> frozenset[Order]:
        """The truth's categories. The rows may lack the positive class if `labels` lists it."""
        policy, (positive,) = self._counts.policy, self.evidence.scored
        orders = [
            order._replace(labels=tuple(x for x in order.labels if x not in policy.ignore))
            for order in self._counts.kept.columns[TRUTH].orders
        ]
        return frozenset(
            orders + [Order((positive,), False)] * (positive in (policy.allowed or ()))
        )

    @cached_property
    def _classes(self) -> Collection[Label]:
        """The classes that are no strays: the declared ones, or those that have true rows."""
        order = self._counts.classes()
        return set(order.labels) if order.declared else self._true.get(None, ())

    @cached_property
    def _true(self) -> dict[Group | None, set[Label]]:
        counts = self._counts
        return counts.true_classes(~(self._weightless | counts.dropped | counts.ignored))

    @cached_property
    def _weightless(self) -> Mask:
        return np.asarray(self._counts.table.counts == 0)

    @cached_property
    def _lost(self) -> dict[Group | None, set[Label]]:
        lost = self._counts.dropped | (self._weightless & ~self._counts.ignored)
        return self._counts.true_classes(lost) if lost.any() else {}
