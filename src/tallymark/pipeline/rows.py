"""The rows behind a report, and what is worked out from them: matrices, curves and comparisons."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias, cast

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark.catalogue import Metric, ScoreMetric
from tallymark.counts.by_group import ByGroup, Group
from tallymark.counts.clusters import Clusters
from tallymark.counts.coding import Distinct
from tallymark.counts.confusion import as_matrix
from tallymark.counts.entries import Entries, count_entries
from tallymark.counts.groups import count_groups, with_missing_group
from tallymark.counts.label_sets import Repeats, read_rows
from tallymark.counts.label_sets import Rows as SetRows
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.multilabel import Multilabel
from tallymark.errors import Option, TooFewRowsError, plural, quoted
from tallymark.files.chunks import set_items
from tallymark.inputs.column import LabelColumn, Order
from tallymark.inputs.policy import Lack, Rules
from tallymark.inputs.values import Label, of_one_kind
from tallymark.pipeline.labels import Gathered, relabelled
from tallymark.scores.by_class import CurvesByClass, curves_by_class
from tallymark.scores.curves import Curves, curves
from tallymark.scores.tally import ScoreTally
from tallymark.uncertainty.comparison import compare, compare_entries
from tallymark.uncertainty.difference import Difference
from tallymark.uncertainty.multilabel import compare_rows

AnyCurves: TypeAlias = Curves[Label] | CurvesByClass[Label]
Tallies: TypeAlias = dict[Group | None, ScoreTally[Any]]
"""A model's scores: of each group, and under None of all the rows."""
STORED_POOLS, _POOLS, _POOLS_OF_A_GROUP = 1 << 17, 1 << 20, 1 << 14


@attrs.frozen(eq=False)
class Outputs:
    """What one model said of each row: a label, scores by class, or both."""

    predicted: LabelColumn | None
    scores: Mapping[Label, Array] = attrs.Factory(dict)
    score_names: Sequence[str] = ()
    tallies: Tallies = attrs.Factory(dict)
    """In place of the scores, where those were too many to hold."""
    below: LabelColumn | None = None
    """Which rows one column of scores does not call positive, until the other class is known."""

    def rows(self, chosen: Array) -> "Outputs":
        scores = {label: column[chosen] for label, column in self.scores.items()}
        predicted = self.predicted and self.predicted.rows(chosen)
        return attrs.evolve(self, predicted=predicted, scores=scores)

    @staticmethod
    def joined(parts: Sequence["Outputs"]) -> "Outputs":
        columns = [part.predicted for part in parts if part.predicted]
        scores = {x: np.concatenate([part.scores[x] for part in parts]) for x in parts[0].scores}
        cuts = [part.below for part in parts if part.below]
        predicted, below = (
            Gathered(x).column() if len(x) == len(parts) else None for x in (columns, cuts)
        )
        return Outputs(predicted, scores, parts[0].score_names, below=below)

    def called(self, classes: set[Label]) -> "Outputs":
        """With the labels that one column of scores predicts, if there is one other class."""
        if self.below is None or len(others := classes - {*self._scored}) != 1:
            return self
        (other,), (positive,) = others, self._scored
        predicted = relabelled(self.below, lambda below: other if below else positive)
        return attrs.evolve(self, predicted=predicted, below=None)

    @property
    def _scored(self) -> Iterable[Label]:
        return self.scores or [cast(Curves[Label], self.tallies[None].curves)._scored]


@attrs.frozen(slots=False, eq=False)
class Rows:
    """Rows that several models predicted. With `repeats`, each stands for so many."""

    truth: LabelColumn
    models: Mapping[str, Outputs]
    rules: Rules
    groups: Mapping[str, LabelColumn] = attrs.Factory(dict)
    weights: Array | None = None
    repeats: Array | None = None
    logits: bool | None = None
    missing_group: Label | None = None
    tags: tuple[Label, ...] | None = None
    """Where each value is the `set_text` of several labels, those that the user listed."""
    clusters: Clusters | None = None
    squares: Array | None = None
    lost: frozenset[tuple[Group | None, Label]] = frozenset()
    """The true classes of rows that were dropped or weigh nothing, by group and under None."""
    _all: "Rows | None" = None
    """For the rows of a group, those of all the groups."""

    def __len__(self) -> int:
        return len(self.truth.keys) if self.repeats is None else int(self.repeats.sum())

    @property
    def whole(self) -> bool:
        """Whether the rows can be joined to others without loss."""
        return not any(outputs.tallies for outputs in self.models.values())

    @property
    def predictions(self) -> list[LabelColumn]:
        return [outputs.predicted for outputs in self.models.values() if outputs.predicted]

    @cached_property
    def _by(self) -> list[LabelColumn]:
        return [with_missing_group(column, self.missing_group) for column in self.groups.values()]

    def screened(self) -> "Rows":
        """The rows under the policy, so that all the metrics come from the same ones."""
        lacks = list(map(Lack.of, self._by)) + [
            Lack(f"{quoted(name)} is missing", np.isnan(column))
            for outputs in self.models.values()
            for name, column in zip(outputs.score_names, outputs.scores.values(), strict=True)
        ]
        lacks += self.clusters.lacks() if self.clusters else []
        predictions = self.predictions
        if self.tags is not None:  # a missing set of labels cannot count as a miss
            lacks, predictions = [*map(Lack.of, predictions), *lacks], []
        truth = self.rules.screened(self.truth, predictions, lacks)
        if self.rules.allowed is not None:
            count_entries([truth, *(self.predictions or [truth])], None, self.rules)
        return attrs.evolve(self, truth=truth, lost=self.lost | self._lost(truth))

    def _lost(self, screened: LabelColumn) -> set[tuple[Group | None, Label]]:
        if screened is self.truth and (self.weights is None or self.weights.all()):
            return set()
        gone = screened.rows_with([None]) | (self.weights is not None and self.weights == 0)
        groups = {name: column.rows(gone) for name, column in self.groups.items()}
        rows = Rows(self.truth.rows(gone), {}, self.rules, groups, missing_group=self.missing_group)
        return {
            (group, label)
            for group in (None, *rows.members)
            for label in self._labels_in(rows.of_group(group).truth) - self.rules.ignore
        }

    def _labels_in(self, column: LabelColumn) -> set[Label]:
        values = {x for x in Distinct.of(column).labels if x is not None}
        return values if self.tags is None else {x for y in values for x in set_items(str(y))}

    def called(self, classes: Iterable[Label]) -> "Rows":
        """The rows with the predictions of one column of scores, now that the classes are known."""
        known = set(classes) - self.rules.ignore
        return attrs.evolve(self, models={x: y.called(known) for x, y in self.models.items()})

    def counted(self) -> Mask:
        """Which rows are neither dropped nor ignored, once they are screened."""
        return ~self.truth.rows_with({None, *self.rules.ignore})

    def wrong(self) -> Mask:
        """Which rows are counted, and wrong for some model."""
        truth = Distinct.of(self.truth)
        classes = truth.order().labels
        misses = (Distinct.of(x).codes(classes) != truth.codes(classes) for x in self.predictions)
        wrong: Mask = self.counted() & np.logical_or.reduce(list(misses))
        return wrong

    def unlisted_notes(self) -> list[str]:
        """What a report says of the predictions that are misses for being outside `labels`."""
        notes, known = [], {None, *self.rules.ignore, *(self.rules.allowed or ())}
        for name, outputs in self.models.items():
            if self.rules.unlisted == "wrong" and outputs.predicted:
                rows = self.counted() & ~outputs.predicted.rows_with(known)
                if count := int(rows.sum() if self.repeats is None else self.repeats[rows].sum()):
                    said = f"{plural(count, 'prediction')} outside the labels, counted as wrong."
                    notes.append(f"{name}: {said}")
        return notes

    def true_classes(self) -> set[Label | None]:
        """The true labels of the rows that weigh anything."""
        truth = self.truth if self.weights is None else self.truth.rows(self.weights > 0)
        return set(Distinct.of(truth).labels)

    def matrices(self, name: str) -> tuple[ConfusionMatrix[Label] | None, ByGroup[Label] | None]:
        """One model's matrix, and those of the groups."""
        if (predicted := self.models[name].predicted) is None or self.tags is not None:
            return None, None
        columns = [self.truth, predicted]
        if not self.groups:
            return as_matrix(*self._entries(columns)), None
        groups = count_groups(
            tuple(self.groups),
            self._by,
            columns,
            self.weights,
            self.rules,
            self.repeats,
            self.clusters,
            self.squares,
        )
        return groups.overall, groups

    def curves(self, name: str) -> AnyCurves | None:
        """One model's curves."""
        if not (scores := self.models[name].scores):
            return None
        options = self._score_options(weights=self.weights, clusters=self.clusters)
        if len(scores) > 1:
            return curves_by_class(self.truth, scores, **options)
        ((positive, column),) = scores.items()
        return curves(self._truth_with(positive), column, positive, **options)

    def tallied(self, name: str, capacity: int | None = None, exact: bool = False) -> Tallies:
        """One model's scores in tallies, which add. Tallies know no clusters, so those get none."""
        if self.clusters or not self.models[name].scores:
            return {}
        sizes = {None: capacity or _POOLS} | dict.fromkeys(self.members, _POOLS_OF_A_GROUP)
        return {x: self.of_group(x)._tally(name, size, exact) for x, size in sizes.items()}

    def _tally(self, name: str, capacity: int, exact: bool) -> ScoreTally[Any]:
        scores, truth = self.models[name].scores, self.truth
        options = self._score_options(capacity=capacity, exact=exact)
        tally: ScoreTally[Any]
        if len(scores) > 1:
            tally = ScoreTally(labels=scores, **options)
            tally.update(truth, scores, self.weights)
            return tally
        ((positive, column),) = scores.items()
        tally = ScoreTally(positive, **options)
        tally.update(self._truth_with(positive), column, self.weights)
        return tally

    def _truth_with(self, positive: Label) -> LabelColumn:
        """A group may lack the positive class, and so may all the rows if `labels` lists it."""
        listed = self.truth.order is None and positive in (self.rules.allowed or ())
        if self._all is None and not listed:
            return self.truth
        return self.truth._replace(order=Order((positive,), declared=False))

    def sets(self, *names: str) -> SetRows:
        """The truth and some models' predictions, where each is a set of labels."""

        def sets_of(column: LabelColumn) -> list[frozenset[Label] | None]:
            found = Distinct.of(column)
            sets = [None if x is None else frozenset(set_items(str(x))) for x in found.labels]
            return [sets[i] for i in found.spread(np.arange(len(sets))).tolist()]

        sides = {"truth": sets_of(self.truth)}
        sides |= {f"model {x}": sets_of(cast(LabelColumn, self.models[x].predicted)) for x in names}
        own = (self._all or self)._own_tags
        labels = self.tags or sorted(of_one_kind({x for name in names for x in own[name]}))
        amounts = Repeats(cast(Array, self.repeats), self.weights, self.squares)
        rows = read_rows(sides, labels or None, amounts, "drop")
        return rows._replace(order=Order(rows.order.labels, declared=bool(self.tags)))

    @cached_property
    def _own_tags(self) -> dict[str, set[Label]]:
        """The labels of the truth and of each model, which no other model may add to."""
        true, counted = self._labels_in(self.truth), self.counted()
        pairs = zip(self.models, self.predictions, strict=True)
        return {name: true | self._labels_in(column.rows(counted)) for name, column in pairs}

    def multilabel(self, name: str) -> Multilabel[Label]:
        """One model's result, where each row has several labels."""
        return self.sets(name).result(f"model {name}")

    def compare(
        self, baseline: str, name: str, metric: Metric | ScoreMetric, level: float, seed: int
    ) -> Difference:
        """One model against another."""
        if self.tags is not None:
            both = self.sets(baseline, name)
            return compare_rows(both, f"model {baseline}", f"model {name}", metric, level)
        old, new = self.models[baseline], self.models[name]
        if isinstance(metric, Metric) and old.predicted and new.predicted:
            entries = self._entries([self.truth, old.predicted, new.predicted])
            return compare_entries(*entries, metric, level, seed)
        if isinstance(metric, ScoreMetric) and old.tallies and new.tallies:
            problem = f"A comparison on {metric.name} needs the rows, and these were only tallied. "
            if old.tallies[None]._options.exact:  # so it was a cluster that tallied them
                raise TooFewRowsError(problem, "Leave out ", Option("scheduler"), ".")
            raise TooFewRowsError(problem, "Pass ", Option("exact", True), ", on one machine.")
        if isinstance(metric, Metric) or not (old.scores and new.scores):
            needs = "predicted labels" if isinstance(metric, Metric) else "scores"
            raise TooFewRowsError(f"A comparison on {metric.name} needs {needs} from both models.")
        options = self._score_options(weights=self.weights, clusters=self.clusters)
        options |= {"level": level, "seed": seed}
        sides: list[Any] = [old.scores, new.scores]
        if len(old.scores) == 1:
            (options["positive"],) = old.scores
            sides = [scores[options["positive"]] for scores in sides]
        return cast(Difference, compare(self.truth, sides[0], sides[1], metric, **options))

    def _score_options(self, **more: object) -> dict[str, Any]:
        return {"missing": "drop", "ignore": self.rules.ignore, "logits": self.logits, **more}

    def _entries(self, columns: Sequence[LabelColumn]) -> tuple[Entries, Order]:
        entries = count_entries(
            columns, self.weights, self.rules, (), self.repeats, self.clusters, self.squares
        )
        return entries, self.rules.arrange(entries.labels, [column.order for column in columns])

    @cached_property
    def members(self) -> dict[Group, Array]:
        """The row numbers of each group that has a row which is not void."""
        found = list(map(Distinct.of, self._by))
        labels = [distinct.order().labels for distinct in found]
        codes = np.array([distinct.codes(x) for distinct, x in zip(found, labels, strict=True)])
        if not found or not len(rows := np.flatnonzero((codes >= 0).all(axis=0))):
            return {}
        rows = rows[np.lexsort(codes[::-1, rows])]
        void = self.truth.rows_with(self.rules.ignore)
        members: dict[Group, Array] = {}
        for some in np.split(rows, np.flatnonzero(np.diff(codes[:, rows]).any(axis=0)) + 1):
            key = tuple(names[code] for names, code in zip(labels, codes[:, some[0]], strict=True))
            if not void[some].all():
                members[key if key[1:] else key[0]] = some
        return members

    def of_group(self, group: Group | None) -> "Rows":
        """One group's rows, or all of them."""
        if group is None:
            return self
        rows = self.members[group]
        truth = self.truth.rows(rows)
        if self.tags is None:
            truth = truth._replace(order=self._classes)  # a group may lack a class
        models = {name: outputs.rows(rows) for name, outputs in self.models.items()}
        amounts: dict[str, Any] = {name: x[rows] for name, x in self._amounts.items()}
        amounts["clusters"] = self.clusters and self.clusters.rows(rows)
        return attrs.evolve(
            self, truth=truth, models=models, groups={}, lost=frozenset(), all=self, **amounts
        )

    @property
    def _amounts(self) -> dict[str, Array]:
        """The fields that say how much each row counts, of those that there are."""
        fields = {"weights": self.weights, "repeats": self.repeats, "squares": self.squares}
        return {name: x for name, x in fields.items() if x is not None}

    @cached_property
    def _classes(self) -> Order:
        return Distinct.of(self.truth).order()

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows | None":
        """The rows of all the parts, or None if they were not read alike."""
        first = parts[0]
        if any(part._kind != first._kind for part in parts):
            return None
        amounts: dict[str, Any] = {
            name: np.concatenate([part._amounts[name] for part in parts]) for name in first._amounts
        }
        return attrs.evolve(
            first,
            truth=Gathered(part.truth for part in parts).column(),
            models={x: Outputs.joined([part.models[x] for part in parts]) for x in first.models},
            groups={x: Gathered(part.groups[x] for part in parts).column() for x in first.groups},
            clusters=first.clusters and Clusters.joined([x.clusters for x in parts if x.clusters]),
            lost=frozenset().union(*(part.lost for part in parts)),
            **amounts,
        )

    @property
    def _kind(self) -> object:
        outputs = [(name, x.predicted is None, list(x.scores)) for name, x in self.models.items()]
        options = self.rules, self.logits, self.missing_group, self.tags
        return outputs, list(self.groups), list(self._amounts), self.clusters is None, options
