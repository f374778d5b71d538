"""`multilabel_curves`: a column of scores for each label, where a row has any number of labels."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Generic

import attrs
import numpy as np

from tallymark._engine import fan_out
from tallymark._engine.arrays import Array, Precision
from tallymark._engine.indicators import positions
from tallymark.catalogue import Metric
from tallymark.counts.display import row_notes
from tallymark.counts.label_sets import LabelSets, MissingRows, read_rows
from tallymark.counts.per_class import PerClass, code_of
from tallymark.errors import InputError, Option, plural, quoted
from tallymark.inputs.containers import Column, check_indexes, check_shapes
from tallymark.inputs.numbers import has_nan, narrow_precision, read_numbers
from tallymark.inputs.policy import Ignore, Lack
from tallymark.inputs.tables import Table, column_names, column_of
from tallymark.inputs.values import L, Label, as_labels, codes_by_label
from tallymark.render.frames import DataFrameMixin, FrameColumns
from tallymark.render.tables import DisplayTable, Shown
from tallymark.scores.by_class import areas_table
from tallymark.scores.curves import Curves, one_against_rest, sorted_sides
from tallymark.scores.scored_rows import LeftOut, check_logits


@attrs.frozen(slots=False, eq=False, repr=False)
class MultilabelCurves(Mapping[L, Curves[Label]], Shown, DataFrameMixin, Generic[L]):
    """A read-only mapping from each label to its curves, whose classes are False and True.

    Attributes:
        labels: The labels, in the order of their columns.
        dropped: How many rows `missing="drop"` left out.
        ignored: How many rows `ignore=` left out.

    >>> scores = {"sea": [0.6, 0.2, 0.7], "sky": [0.9, 0.4, 0.3]}
    >>> found = multilabel_curves([{"sky", "sea"}, {"sky"}, set()], scores)
    >>> dict(found.roc_auc), found["sky"].at(0.4).accuracy
    ({'sea': 0.5, 'sky': 1.0}, 1.0)
    """

    labels: tuple[L, ...]
    _curves: tuple[Curves[Label], ...]
    dropped: int = 0
    ignored: int = 0

    @property
    def roc_auc(self) -> PerClass[L]:
        """Each label's AUC. It is NaN, and not averaged, if no row or every row has the label."""
        return self._per_label("roc_auc", [curves.roc_auc for curves in self._curves])

    @property
    def average_precision(self) -> PerClass[L]:
        """Each label's average precision. Its `macro` average is known as mAP."""
        return self._per_label(
            "average_precision", [curves.average_precision for curves in self._curves]
        )

    def best_thresholds(
        self,
        metric: str | Metric | None = None,
        *,
        false_positive_cost: float | None = None,
        false_negative_cost: float | None = None,
    ) -> PerClass[L]:
        """Each label's best threshold, as `Curves.best_threshold` finds it.

        A label that no row has gets infinity, so it is never predicted.

        Args:
            metric: The metric to make best. A bare rate, like `"f1"`, is that of the label.
            false_positive_cost: What a false alarm costs. Pass costs or a metric, and not both.
            false_negative_cost: What a miss costs.

        Returns:
            A mapping from label to threshold. `scores >= thresholds.array` applies them all.

        >>> scores = {"sea": [0.6, 0.2, 0.7], "sky": [0.9, 0.4, 0.3]}
        >>> found = multilabel_curves([{"sky", "sea"}, {"sky"}, set()], scores)
        >>> dict(found.best_thresholds("f1"))
        {'sea': 0.6, 'sky': 0.4}
        """

        def best(label: Label, curves: Curves[Label]) -> float:
            if not curves.positives.total:
                return np.inf
            try:
                return curves.best_threshold(
                    metric,
                    false_positive_cost=false_positive_cost,
                    false_negative_cost=false_negative_cost,
                )
            except InputError as error:
                raise InputError(f"For the label {quoted(label)}: ", error) from None

        return self._per_label("threshold", list(map(best, self.labels, self._curves)))

    def to_columns(self) -> FrameColumns:
        """A row for each label, with its AUC, average precision and support."""
        columns = self.roc_auc.to_columns() | self.average_precision.to_columns()
        return columns | {"support": self._support}

    @property
    def _support(self) -> list[float]:
        return [curves.positives.total for curves in self._curves]

    def _per_label(self, name: str, values: list[float]) -> PerClass[L]:
        """A value for each label. One that is NaN gets no support, and so is not averaged."""
        array = np.array(values, np.float64)
        support = np.array(self._support, np.float64) * ~np.isnan(array)
        return PerClass(name, self.labels, array, support, np.sign(support))

    @cached_property
    def _codes(self) -> dict[Label, int]:
        return codes_by_label(self.labels)

    def __getitem__(self, label: object) -> Curves[Label]:
        return self._curves[code_of(label, self._codes)]

    def __iter__(self) -> Iterator[L]:
        return iter(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def _tables(self) -> list[DisplayTable]:
        notes = row_notes(self.dropped, self.ignored)
        return [areas_table("label", self.roc_auc, self.average_precision, self._support, notes)]


def multilabel_curves(
    truth: LabelSets,
    scores: Table | Column,
    labels: Iterable[object] | None = None,
    weights: Column | None = None,
    missing: MissingRows = "raise",
    *,
    logits: bool | None = None,
    ignore: Ignore = None,
    clusters: Column | None = None,
) -> MultilabelCurves[Label]:
    """Curves, areas and a best threshold for each label, where a row has any number of labels.

    Args:
        truth: The true labels, in any form that `multilabel` takes.
        scores: A 2-D array, or a mapping or data frame with a column named after each label.
        labels: The label of each column of an array, which sets of labels need. For a table, the
            columns to use.
        weights: How much each row counts.
        missing: Whether a row with a missing truth or a NaN score is refused, or is left out.
        logits: If True, a sigmoid gives the probabilities for log loss and calibration. Ranks and
            thresholds stay on the scale of the scores.
        ignore: A void label, or several, as for `multilabel`.
        clusters: An id for each row that says which rows belong together, for intervals.

    Returns:
        A mapping from each label to its `Curves`, with the averages of their areas.

    >>> scores = {"sea": [0.6, 0.2, 0.1], "sky": [0.9, 0.4, 0.3]}
    >>> dict(multilabel_curves([{"sky", "sea"}, {"sky"}, set()], scores).best_thresholds("f1"))
    {'sea': 0.6, 'sky': 0.4}
    """
    check_logits(logits)
    check_indexes(truth=truth, scores=scores)
    columns, precisions, order = _score_columns(scores, labels)
    gaps = [np.isnan(column) for column in columns if has_nan(column)]
    lacks = [Lack("scores is missing (NaN)", np.any(gaps, axis=0))] if gaps else []
    rows = read_rows({"truth": truth}, order, weights, missing, ignore, clusters, lacks)
    height, width = rows.shape
    if order is None and rows.from_sets:
        raise InputError(
            "The columns of scores have no names to match with the sets of labels. Give the label "
            "of each column with ",
            Option("labels"),
            ".",
        )
    check_shapes(truth=(height + rows.dropped + rows.ignored,), scores=columns[0].shape)
    if len(columns) != width:
        raise InputError(
            f"scores has {plural(len(columns), 'column')}, but there are {plural(width, 'label')}."
        )
    with rows.checking():
        row, column = np.divmod(positions(rows.sides["truth"]), width)
    is_true = np.zeros((width, height), np.int8)
    is_true[column, row] = 1
    left_out = LeftOut(rows.dropped, rows.ignored)
    row_weights = None if rows.amounts is None else rows.amounts[0]

    def curves(code: int) -> Curves[Label]:
        kept: Array = columns[code] if rows.kept is None else columns[code][rows.kept]
        sides, squares, ids = sorted_sides(kept, is_true[code], row_weights, rows.clusters)
        return one_against_rest(
            (False, True), True, sides, left_out, bool(logits), precisions[code], squares, ids
        )

    by_label = fan_out(curves, range(width), pays=is_true.size > 1 << 18)
    return MultilabelCurves(rows.order.labels, tuple(by_label), rows.dropped, rows.ignored)


def _score_columns(
    scores: Any, labels: Iterable[object] | None
) -> tuple[list[Array], list[Precision | None], tuple[Label, ...] | None]:
    """The columns, the precision that each came in, and their labels if those are known."""
    order = None if labels is None else as_labels(labels)
    names = column_names(scores)
    if names is not None:
        numbered = names == list(range(len(names)))
        chosen = names if order is None or numbered else order
        given = [column_of(scores, name) for name in chosen]
        order = order or as_labels(names, "scores")
        columns = [read_numbers(column, "scores").reshape(-1) for column in given]
        precisions = list(map(narrow_precision, given))
    else:
        matrix = read_numbers(scores, "scores")
        if matrix.ndim != 2:
            raise InputError(f"scores has shape {matrix.shape}, and needs a column for each label.")
        columns = list(np.ascontiguousarray(matrix.T))
        precisions = [narrow_precision(scores)] * len(columns)
    if len(set(map(len, columns))) != 1:
        raise InputError("scores needs a column for each label, and all of one length.")
    return columns, precisions, order
