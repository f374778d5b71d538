"""`Multilabel`: the result for rows that have any number of labels each, and its metrics."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any, Generic, TypeAlias, cast

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark._engine.indicators import Marks
from tallymark.catalogue import RATES, Metric, ScoreMetric, find_count_metric
from tallymark.catalogue.forms import Summed
from tallymark.catalogue.metric import KnownMetric
from tallymark.catalogue.of_counts import AVERAGES, UNAVERAGED, Rate, find_rate
from tallymark.counts.display import row_notes, worst_classes
from tallymark.counts.label_sums import ClusterSums, Counted, with_true_negatives
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.per_class import PerClass, PerClassRate, Rated, code_of
from tallymark.errors import InputError, UnknownKeyError, plural, quoted
from tallymark.evidence.clusters import Clusters, example_clusters
from tallymark.evidence.count_table import CountTable
from tallymark.inputs.column import Order
from tallymark.inputs.documents import parse_json, to_json
from tallymark.inputs.policy import DEFAULTS
from tallymark.inputs.values import L, L_co, Label, codes_by_label
from tallymark.metrics import formulas
from tallymark.metrics.cells import Cells
from tallymark.metrics.formulas import Outcomes, share
from tallymark.render.tables import DisplayTable, amount, number

RowFraction: TypeAlias = Callable[[Outcomes, int], formulas.Fraction]
"""What each row adds to a numerator and a denominator, from its outcomes and how many labels."""

MULTILABEL_HEADLINES = ("exact_match", "hamming_loss", "micro_f1", "macro_f1", "samples_f1")
"""The metrics of several labels a row that are shown by default."""
_LABELS_SHOWN = 30


@attrs.frozen(repr=False)
class MultilabelMetric(Metric):
    """A metric of a `Multilabel`."""

    function: Callable[[Any], float] = attrs.field(
        init=False, eq=False, default=attrs.Factory(lambda self: self._of, takes_self=True)
    )
    basis: KnownMetric | RowFraction = attrs.field(eq=False)
    """Either a metric of the catalogue, taken on the labels' outcomes, or a ratio of row sums."""

    @property
    def label(self) -> str | None:
        return self.basis.label if isinstance(self.basis, KnownMetric) else None

    def _of(self, matrix: "Multilabel[Label]") -> float:
        if isinstance(self.basis, KnownMetric):
            form = matrix._form(self.basis)
            return float(form.finish(*form.sums(matrix._padded)))
        return matrix._ratio_over_rows(self.basis)

    def __reduce__(self) -> tuple[Any, ...]:
        return find_multilabel_metric, (self.name,)


def _exact_match(outcomes: Outcomes, _: int) -> formulas.Fraction:
    return 1 - np.sign(outcomes.fp + outcomes.fn), np.ones_like(outcomes.tp)


def _hamming_loss(outcomes: Outcomes, labels: int) -> formulas.Fraction:
    return outcomes.fp + outcomes.fn, np.full_like(outcomes.tp, labels)


def _samples_average(rate: Rate, outcomes: Outcomes, _: int) -> formulas.Fraction:
    values = share(*rate.fraction(outcomes))
    # A row takes part if it has any label, true or predicted, or if its rate is defined anyway.
    takes_part = np.maximum(formulas.occurs(outcomes), values == values)
    return formulas.average(values, takes_part, rate.worst)


def _micro_average(rate: Rate, outcomes: Outcomes, _: int) -> formulas.Fraction:
    return rate.fraction(outcomes)


def find_multilabel_metric(spec: str | Metric | ScoreMetric) -> MultilabelMetric:
    """The metric of a name. It needs no data, so a wrong name is refused before any work."""
    if isinstance(spec, MultilabelMetric):
        return spec
    name = spec.name if isinstance(spec, KnownMetric) else spec
    if not isinstance(name, str):
        raise InputError(f"Name a metric of several labels a row, not {quoted(spec)}. {_CHOICES}")
    if name in ("exact_match", "hamming_loss"):
        higher = name == "exact_match"
        basis = _exact_match if higher else _hamming_loss
        return MultilabelMetric(name, basis, higher_is_better=higher, low=0, high=1)
    average, _, rest = name.partition("_")
    rate = None if rest in UNAVERAGED else find_rate(rest)
    if rate and average in ("samples", "micro"):
        by_row = partial(_samples_average if average == "samples" else _micro_average, rate)
        return MultilabelMetric(name, by_row, higher_is_better=rate.higher_is_better, low=0, high=1)
    base = name.partition("[")[0]
    if (rate and average in AVERAGES) or find_rate(base) or base == "support":
        known = cast(KnownMetric, find_count_metric(name))
        if name != "youden_j":  # without a label in brackets, it needs a confusion matrix
            return MultilabelMetric(
                name, known, higher_is_better=known.higher_is_better, low=known.low, high=known.high
            )
    raise UnknownKeyError(f"{quoted(name)} is no metric of several labels a row. {_CHOICES}")


_CHOICES = (
    "Choose exact_match (the share of rows that are wholly right), hamming_loss (the share of "
    "single decisions that are wrong), RATE[LABEL], or macro_RATE, micro_RATE, weighted_RATE or "
    f"samples_RATE, where RATE is {', '.join(RATES)}, or an F-beta such as f2."
)


@attrs.frozen(slots=False, eq=False, repr=False)
class MultilabelRate(PerClassRate[L]):
    """A rate for each label, with the averages of a `PerClassRate` and one over rows.

    >>> tags = multilabel([{"sky", "sea"}, {"sky"}], [{"sky"}, {"sky"}])
    >>> tags.recall.macro, tags.recall.samples
    (0.5, 0.75)
    """

    _samples: float | None = attrs.field(kw_only=True)

    @property
    def samples(self) -> float:
        """The mean over rows of the rate within each row.

        An undefined rate counts as the worst, unless the row has no true and no predicted label.
        Then the row is left out, as a label that occurs nowhere is left out of other averages.

        >>> tags = multilabel([{"sky", "sea"}, {"sky"}], [{"sky"}, {"sky"}])
        >>> tags.recall.samples
        0.75
        """
        if self._samples is None:
            raise InputError(
                "The samples average is over all the labels of a row, so none can be taken out "
                "afterwards. Leave those labels out of the rows, and count again."
            )
        return self._samples

    def without(self, *labels: object) -> "MultilabelRate[L]":
        """These values less those of some labels. They have no samples average.

        Args:
            *labels: The labels to leave out.

        Returns:
            The rate of the other labels, with their averages.

        >>> tags = multilabel([{"sky", "sea"}, {"sky"}], [{"sky"}, {"sky"}])
        >>> tags.recall.without("sea").macro
        1.0
        """
        return attrs.evolve(PerClassRate.without(self, *labels), samples=None)


@attrs.frozen(slots=False, eq=False, repr=False)
class Multilabel(Rated[L_co, MultilabelRate[L_co]], Generic[L_co]):
    """How well each of several labels a row was predicted. Get one from `multilabel`.

    Results add by label, with `+` or `sum`, to what counting all their rows at once would give.

    Attributes:
        labels: The labels, in order.
        rows: How many rows were counted.
        declared_order: Whether someone chose the order of the labels.
        dropped: How many rows `missing="drop"` left out.
        ignored: How many rows `ignore=` left out.

    >>> tags = multilabel([{"sky", "sea"}, {"sky"}], [{"sky"}, {"sky"}])
    >>> tags.labels, (tags + tags).rows
    (('sea', 'sky'), 4)
    """

    labels: tuple[L_co, ...]
    _counted: Counted
    rows: int
    declared_order: bool = False
    dropped: int = 0
    ignored: int = 0
    _by_cluster: ClusterSums | None = None
    _strays: int = 0
    """How many of the labels are only ways to be wrong, and no decisions of their own."""

    @property
    def clusters(self) -> str:
        """How many clusters the rows are in, as for a matrix. Empty without `clusters=`."""
        return self._clusters.described() if self._clusters else ""

    @property
    def total(self) -> float:
        """The number of rows, or the sum of their weights.

        >>> tags = multilabel([{"sky", "sea"}, {"sky"}], [{"sky"}, {"sky"}])
        >>> tags.total
        2
        """
        return float(self._counted.kind_amounts[0].sum()) if self.weighted else self.rows

    @property
    def weighted(self) -> bool:
        """Whether the rows have weights.

        >>> tags = multilabel([{"sky", "sea"}, {"sky"}], [{"sky"}, {"sky"}])
        >>> tags.weighted
        False
        """
        return len(self._counted.by_label) > 1

    @cached_property
    def outcomes(self) -> Outcomes:
        """Read-only arrays `tp`, `fp`, `fn` and `tn`, with an entry for each of the `labels`.

        >>> tags = multilabel([{"sky", "sea"}, {"sky"}], [{"sky"}, {"sky"}])
        >>> tags.outcomes.fn.tolist()
        [1.0, 0.0]
        """
        outcomes = with_true_negatives(self._counted.by_label[0], self.total)
        for outcome in outcomes:
            outcome.setflags(write=False)
        return outcomes

    def metric(self, name: str | Metric) -> float:
        """A metric by a name such as `"macro_f1"`, `"samples_f2"` or `"recall[sky]"`.

        Args:
            name: The metric's name, or a metric of your own.

        Returns:
            Its value, or NaN where it is undefined.

        >>> tags = multilabel([{"sky", "sea"}, {"sky"}], [{"sky"}, {"sky"}])
        >>> tags.metric("micro_f1")
        0.8
        """
        return find_multilabel_metric(name)._of(self)

    @property
    def exact_match(self) -> float:
        """Share of rows whose labels were all right, with none too many. From 0 to 1.

        >>> tags = multilabel([{"sky", "sea"}, {"sky"}], [{"sky"}, {"sky"}])
        >>> tags.exact_match
        0.5
        """
        return self._ratio_over_rows(_exact_match)

    @property
    def hamming_loss(self) -> float:
        """Share of wrong decisions, with one for each row and label. Lower is better.

        >>> tags = multilabel([{"sky", "sea"}, {"sky"}], [{"sky"}, {"sky"}])
        >>> tags.hamming_loss
        0.25
        """
        return self._ratio_over_rows(_hamming_loss)

    def matrix(self, label: object) -> ConfusionMatrix[bool]:
        """One label's confusion matrix, whose classes are False and True.

        Args:
            label: One of the `labels`.

        Returns:
            The matrix of whether rows have the label against whether they were given it.

        >>> tags = multilabel([{"sky", "sea"}, {"sky"}], [{"sky"}, {"sky"}])
        >>> tags.matrix("sea").counts.tolist()
        [[1, 0], [1, 0]]
        """
        tp, fp, fn, tn = (outcome[code_of(label, self._codes)] for outcome in self.outcomes)
        truth, predicted = np.array([[0, 0, 1, 1], [0, 1, 0, 1]])
        cells = Cells.summed(2, truth, predicted, self._as_counts(np.array([tn, fp, fn, tp])))
        return ConfusionMatrix((False, True), cells, False, self.dropped, self.ignored)

    def to_dict(self, prefix: str = "") -> dict[str, float]:
        """The headline metrics as flat floats, for an experiment tracker.

        Args:
            prefix: What each key starts with.

        Returns:
            Each headline metric, and how many rows were dropped and, if any, ignored.

        >>> tags = multilabel([{"sky", "sea"}, {"sky"}], [{"sky"}, {"sky"}])
        >>> tags.to_dict("val/")["val/exact_match"]
        0.5
        """
        flat = {name: self.metric(name) for name in MULTILABEL_HEADLINES}
        flat["rows_dropped"] = self.dropped
        if self.ignored:
            flat["rows_ignored"] = self.ignored
        return {prefix + name: float(value) for name, value in flat.items()}

    def to_json(self) -> str:
        """All that the result knows, as JSON with a format number.

        Returns:
            ASCII text that `from_json` reads.

        >>> tags = multilabel([{"sky", "sea"}, {"sky"}], [{"sky"}, {"sky"}])
        >>> tags.to_json()
        '{"format": 1, "labels": ["sea", "sky"], ...}'
        """
        return to_json(self.__getstate__())

    @staticmethod
    def from_json(text: str | bytes) -> "Multilabel[Label]":
        """The result that `to_json` wrote.

        Args:
            text: The JSON itself, not a path.

        Returns:
            An equal result.

        >>> tags = multilabel([{"sky", "sea"}, {"sky"}], [{"sky"}, {"sky"}])
        >>> Multilabel.from_json(tags.to_json()) == tags
        True
        """
        return multilabel_from_document(parse_json(text))

    @staticmethod
    def merged(results: "Iterable[Multilabel[L]]") -> "Multilabel[L]":
        """The sum of any number of results. Labels are matched by name, not by position.

        Args:
            results: The results, in any iterable.

        Returns:
            The result of all their rows.

        >>> tags = multilabel([{"sky", "sea"}, {"sky"}], [{"sky"}, {"sky"}])
        >>> Multilabel.merged([tags, tags]).rows
        4
        """
        no_ones = np.zeros(0, np.int64)
        nothing = Counted.of(Marks.of(no_ones, no_ones, (0, 0)), (), None)
        return cast("Multilabel[L]", sum(results) or Multilabel((), nothing, 0))

    def __add__(self: "Multilabel[L]", other: "Multilabel[L]") -> "Multilabel[L]":
        if not isinstance(other, Multilabel):
            return NotImplemented
        both = self, other
        orders = [Order(result.labels, result.declared_order) for result in both if result.labels]
        labels, declared = DEFAULTS.arrange((), orders)
        codes = codes_by_label(labels)
        parts = []
        for result in both:
            new_codes = np.array([codes[label] for label in result.labels], np.intp)
            parts.append(result._counted.moved(new_codes, len(labels)))

        filled = [result for result in both if result.rows]
        example_clusters(
            [result._clusters for result in filled]
        )  # refuses clusters that cannot be added
        tables = [result._by_cluster for result in filled if result._by_cluster]
        by_cluster = None
        if tables:
            by_cluster = ClusterSums(*map(CountTable.sum, zip(*tables, strict=True)))
        total = Multilabel(
            labels,
            Counted.merged(parts, labels),
            self.rows + other.rows,
            declared,
            self.dropped + other.dropped,
            self.ignored + other.ignored,
            by_cluster,
        )
        return cast("Multilabel[L]", total)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Multilabel):
            return NotImplemented
        if (self.labels, self.rows, self.dropped) != (other.labels, other.rows, other.dropped):
            return False
        mine, theirs = self._counted, other._counted
        return (
            np.array_equal(mine.by_label, theirs.by_label)
            and np.array_equal(mine.kinds, theirs.kinds)
            and np.array_equal(mine.kind_amounts, theirs.kind_amounts)
        )

    def __hash__(self) -> int:
        return hash((self.labels, self.rows, self.dropped))

    def __getstate__(self) -> dict[str, object]:
        from tallymark.counts.stored import multilabel_document  # msgspec is slow to import

        order = Order(self.labels, self.declared_order)
        return multilabel_document(
            order, self._counted, self.rows, self.dropped, self.ignored, self._by_cluster
        )

    def __setstate__(self, document: dict[str, object]) -> None:
        vars(self).update(vars(multilabel_from_document(document)))

    @property
    def _clusters(self) -> Clusters | None:
        return self._by_cluster.by_kind.clusters if self._by_cluster else None

    @cached_property
    def _presence(self) -> tuple[Floats, Floats]:
        """Each label's support, and whether it occurs at all. Averages are weighted by these."""
        return formulas.support(self.outcomes), formulas.occurs(self.outcomes)

    @cached_property
    def _padded(self) -> Outcomes:
        """The outcomes as the catalogue takes them, with a last entry for missing predictions."""
        return Outcomes(*(np.append(outcome, 0) for outcome in self.outcomes))

    def _form(self, metric: KnownMetric) -> Summed:
        return cast(Summed, metric._form(self))

    def _terms(self, fraction: RowFraction, by_row: Array) -> formulas.Fraction:
        """What each row adds to a ratio. A label that occurs nowhere is not a true negative."""
        _, occurs = self._presence
        outcomes = with_true_negatives(by_row, occurs.sum())
        return fraction(outcomes, len(self.labels) - self._strays)

    def _sums(self, fraction: RowFraction) -> Floats:
        """The numerator and the denominator of a ratio, each summed over all the rows."""
        terms = self._terms(fraction, self._counted.kinds)
        sums: Floats = (terms * self._counted.kind_amounts[0]).sum(1)
        return sums

    def _ratio_over_rows(self, fraction: RowFraction) -> float:
        return float(share(*self._sums(fraction)))

    def _support(self) -> PerClass[L_co]:
        support, occurs = self._presence
        return PerClass("support", self.labels, self._as_counts(support), support, occurs)

    def _rate(self, rate: Rate) -> MultilabelRate[L_co]:
        numerators, denominators = rate.fraction(self.outcomes)
        return MultilabelRate(
            rate.name,
            self.labels,
            share(numerators, denominators),
            *self._presence,
            rate.worst,
            numerators=numerators,
            denominators=denominators,
            samples=self._ratio_over_rows(partial(_samples_average, rate)),
        )

    def _as_counts(self, amounts: Floats) -> Array:
        return amounts if self.weighted else amounts.astype(np.int64)

    def _size_note(self) -> str:
        """How many rows and labels there are, and what was left out."""
        weight = [f"total weight {amount(self.total)}"] if self.weighted else []
        rows = plural(self.rows, "row") + (f" in {self.clusters}" if self.clusters else "")
        sizes = [rows, *weight, plural(len(self.labels), "label")]
        return ", ".join(sizes + row_notes(self.dropped, self.ignored))

    def _label_table(self) -> DisplayTable:
        """Precision, recall and F1 of each label or, of many, of the worst, and their averages."""
        rates = self.precision, self.recall, self.f1
        values = np.column_stack([rate.array for rate in rates])
        support = self.support.array
        title = ""
        shown = list(range(len(support)))
        if len(shown) > _LABELS_SHOWN:
            shown = worst_classes(self, _LABELS_SHOWN)
            title = f"The {_LABELS_SHOWN} worst labels by F1"
        rows = [[str(self.labels[i]), *map(number, values[i]), amount(support[i])] for i in shown]
        footer = [
            [f"{average} average", *(number(getattr(rate, average)) for rate in rates), ""]
            for average in (*AVERAGES, "samples")
        ]
        return DisplayTable(
            ["label", "precision", "recall", "f1", "support"], rows, title, footer=footer
        )

    def _tables(self) -> list[DisplayTable]:
        headline = [[name, number(self.metric(name))] for name in MULTILABEL_HEADLINES]
        return [self._label_table(), DisplayTable([], headline, title=self._size_note())]


# A pickle then names only the public class, and outlives any move of this module.
Multilabel.__module__ = "tallymark"


def multilabel_from_document(document: object) -> Multilabel[Label]:
    """The result that a JSON object describes."""
    from tallymark.counts.stored import read_multilabel

    order, counted, rows, dropped, ignored, by_cluster = read_multilabel(document)
    return Multilabel(order.labels, counted, rows, order.declared, dropped, ignored, by_cluster)
