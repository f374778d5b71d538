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
from tallymark.errors import Option, TooFewRowsError, plural, quoted, spelled_for_report
from tallymark.evidence.count_table import TRUTH, CountTable, Role
from tallymark.evidence.evidence import ResolvedEvidence
from tallymark.evidence.marks import RIGHT
from tallymark.evidence.resolve import Group
from tallymark.evidence.score_table import ScoreTable
from tallymark.inputs.column import Order
from tallymark.inputs.values import Label, of_one_kind
from tallymark.pipeline.settings import Settings
from tallymark.render.tables import number
from tallymark.scores.labelled_scores import AnyCurves, LabelledScores
from tallymark.scores.scored_rows import LeftOut
from tallymark.uncertainty.bounds import IntervalOptions
from tallymark.uncertainty.comparison import compare_rows, compare_scores, compare_table
from tallymark.uncertainty.difference import Difference

THRESHOLD_NOTE = "from a score of"
"""These words in a report's notes show that its matrix came from thresholding one score column."""


class Part(NamedTuple):
    """What a result has of one group, or of all the rows, beside its matrix.

    Attributes:
        true_classes: The classes that have true rows, if there are no counts to read them from.
        lost_classes: The true classes of rows that were dropped, or weigh nothing.
        marks: For rows that are only right or wrong, a matrix of one class and its misses.
    """

    scores: LabelledScores | None = None
    multilabel: Multilabel[Label] | None = None
    true_classes: Collection[Label] = ()
    lost_classes: Collection[Label] = ()
    marks: ConfusionMatrix[Label] | None = None

    def curves(self) -> AnyCurves | None:
        return self.scores.curves() if self.scores else None


class Views:
    """Reads each model's matrices, scores and comparisons off the evidence of one job."""

    def __init__(self, evidence: ResolvedEvidence) -> None:
        self.evidence = evidence
        self._counts = counts = evidence.counts
        self.by = tuple(name for _, name in counts.table.of_kind("group"))
        self._groups = (
            {group: code for code, group in enumerate(counts.groups.names)} if self.by else {}
        )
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
        """Whether the groups come from one column that declares an order, as ranges do."""
        columns = list(self._counts.table.of_kind("group").values())
        return len(columns) == 1 and any(order.declared for order in columns[0].orders)

    @cached_property
    def groups_have_own_labels(self) -> bool:
        """Whether the groups are like tasks, each with labels that mistakes stay within.

        A model that could not tell the groups apart would often predict another group's label.
        The groups count as tasks if such mistakes are expected at least ten times, and in at least
        a tenth of all mistakes, and yet under a tenth of the expected number were made.
        """
        counts = self._counts
        baseline = self.evidence.models[0]
        if len(self._groups) < 2 or counts.policy.sets or not self.predicts(baseline):
            return False
        table = counts.coded(("predicted", baseline), grouped=True)
        group, truth, predicted = (
            column.codes.astype(np.int64) for column in table.columns.values()
        )
        size = len(table.columns[TRUTH].values)
        shares = np.bincount(truth, table.rows, size) / (table.rows_in() or 1)
        true_pairs = np.unique(group * size + truth)  # Each is a group and one of its classes.
        foreign_share = 1 - np.bincount(true_pairs // size, shares[true_pairs % size])
        mistakes = ((truth != predicted) & (shares[predicted] > 0)) * np.asarray(table.rows)
        expected = mistakes @ foreign_share[group]
        observed = mistakes @ ~np.isin(group * size + predicted, true_pairs)
        return bool(expected >= max(10, mistakes.sum() / 10) and observed < expected / 10)

    def parts(self, model: str) -> dict[Group | None, Part]:
        """The `Part` of all the rows, and one for each group if the matrices are not enough."""
        groups: list[Group | None] = [None, *self._groups]
        if self.evidence.job.correct:
            return {group: Part(marks=matrix_of(self._table(group, model))) for group in groups}
        sets = self._counts.policy.sets
        true = {} if self.predicts(model) else self._true
        lost = self._lost
        if not (sets or model in self.evidence.scored_models or lost):
            groups = [None]
        parts = {}
        for group in groups:
            multilabel = SetRows.of(self._table(group, model)).result("1") if sets else None
            scores = self._scores(model, group)
            parts[group] = Part(scores, multilabel, true.get(group, ()), lost.get(group, ()))
        return parts

    def compare(
        self,
        baseline: str,
        model: str,
        metric: Metric | ScoreMetric,
        group: Group | None,
        options: IntervalOptions,
    ) -> Difference:
        """The paired test of a model against a baseline, in one group or on all the rows."""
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
        """A report's notes on the weights, on how predictions were made, and on stray labels."""
        job = self.evidence.job
        models = self.evidence.models
        kept = self._counts.kept
        sums = [column for column in (kept.weights, kept.squares) if column is not None]
        outweighs_rows = sums and sums[0].sum() > kept.rows_in()
        if outweighs_rows and not any((column % 1).any() for column in sums):
            yield (
                "The weights are whole numbers. If each is a number of rows, the intervals are too "
                "wide: pass them with --count, or counts= in Python."
            )
        for model, mark in zip(models, job.correct, strict=False):
            if kept.size and RIGHT not in kept.columns["predicted", model].values:
                yield f"{model}: no row has the mark {quoted(mark)}, so every row counts as wrong."
        if job.correct:
            return
        if job.from_scores and len(job.scores) > 1:
            yield "Predicted: the class with the highest score."
        elif job.from_scores:
            if any(map(self.predicts, models)):
                yield f"Predicted: {self.evidence.scored[0]} {THRESHOLD_NOTE} {job.cut:g} up."
            if not all(map(self.predicts, models)):
                yield (
                    "There is no confusion matrix without predicted labels, or a threshold for "
                    "two classes."
                )
        yield from self._stray_notes(settings)

    def _stray_notes(self, settings: Settings) -> Iterator[str]:
        """A note for each model that predicts labels which are not among the classes."""
        kept, policy = self._counts.kept, self._counts.policy
        if policy.sets:
            return
        known = {None, *policy.ignore, *self._counts.classes().labels}
        for (_, name), column in kept.of_kind("predicted").items():
            strays = set(column.values) - known
            if not strays:
                continue
            rows = kept.rows_in(column.holding(strays))
            if policy.unlisted == "wrong":
                yield f"{name}: {plural(rows, 'prediction')} outside the labels, counted as wrong."
                continue
            uses = zip(column.values, np.bincount(column.codes, kept.rows).tolist(), strict=True)
            _, commonest = min((-count, str(label)) for label, count in uses if label in strays)
            strict = matrix_of(with_strays_as_misses(self._table(None, name), self._classes))
            yield spelled_for_report(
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
        scored, counts = self.evidence.scored, self._counts
        table = self.evidence.scores.get(group, {}).get(model)
        table = table or ScoreTable(len(scored), bool(self.evidence.job.logits))
        if group is None:
            left_out = LeftOut(counts.kept.dropped, counts.kept.ignored)
        else:
            code = self._groups[group]
            left_out = LeftOut(int(counts.groups.dropped[code]), int(counts.groups.ignored[code]))
        if len(scored) > 1:
            return LabelledScores(table, scored, left_out=left_out)
        return LabelledScores(table, self._true_labels, scored[0], self._orders, left_out)

    @cached_property
    def _true_labels(self) -> tuple[Label, ...]:
        labels = self._counts.labels_in(self._counts.kept.columns[TRUTH])
        return tuple(dict.fromkeys(of_one_kind(labels)))

    @cached_property
    def _orders(self) -> frozenset[Order]:
        """The truth's categories. The rows may lack the positive class if `labels` lists it."""
        policy = self._counts.policy
        (positive,) = self.evidence.scored
        orders = [
            order._replace(
                labels=tuple(label for label in order.labels if label not in policy.ignore)
            )
            for order in self._counts.kept.columns[TRUTH].orders
        ]
        if positive in (policy.allowed or ()):
            orders.append(Order((positive,), False))
        return frozenset(orders)

    @cached_property
    def _classes(self) -> Collection[Label]:
        """The real classes, as against strays: the declared ones, or those that have true rows."""
        order = self._counts.classes()
        return set(order.labels) if order.declared else self._true.get(None, ())

    @cached_property
    def _true(self) -> dict[Group | None, set[Label]]:
        """The classes that have true rows, in each group and in all the rows."""
        counts = self._counts
        return counts.true_classes(~(self._weightless | counts.dropped | counts.ignored))

    @cached_property
    def _weightless(self) -> Mask:
        return np.asarray(self._counts.table.counts == 0)

    @cached_property
    def _lost(self) -> dict[Group | None, set[Label]]:
        """The true classes of rows that were dropped or weigh nothing, by group and overall."""
        lost = self._counts.dropped | (self._weightless & ~self._counts.ignored)
        return self._counts.true_classes(lost) if lost.any() else {}
