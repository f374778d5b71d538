"""`curves_by_class`: a column of scores for each class, matched by name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Generic

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Floats, Precision
from tallymark._engine.ranking import Ranked
from tallymark.counts.display import row_notes
from tallymark.counts.per_class import PerClass, code_of
from tallymark.errors import InputError, check_integer, listed, quoted
from tallymark.evidence.clusters import Clusters
from tallymark.evidence.score_table import ScoreRows
from tallymark.evidence.spelling import scored_classes
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import Column
from tallymark.inputs.numbers import narrow_precision, read_numbers
from tallymark.inputs.policy import Ignore
from tallymark.inputs.tables import Table, column_names, column_of
from tallymark.inputs.values import L, Label, as_labels, codes_by_label
from tallymark.metrics import class_scores
from tallymark.metrics.class_scores import ClassScores
from tallymark.render.frames import DataFrameMixin, FrameColumns
from tallymark.render.tables import DisplayTable, Shown, amount, number
from tallymark.scores import calibration
from tallymark.scores.curves import Curves, one_against_rest, sides_with_rows, squares_of
from tallymark.scores.scored_rows import LeftOut, MissingScores, check_logits, read_scored

_CLASSES_SHOWN = 30


@attrs.frozen(slots=False, eq=False, repr=False)
class CurvesByClass(Mapping[L, Curves[Label]], Shown, DataFrameMixin, Generic[L]):
    """A read-only mapping from each class to its curves against all the others.

    Attributes:
        labels: The classes, in the order of their columns.
        dropped: How many rows `missing="drop"` left out.
        ignored: How many rows `ignore=` left out.
        elementwise: Whether the rows are the elements of arrays of several dimensions.
        logits: Whether the scores were logits. Each class's curves are then those of the log-odds
            of its softmax probability.

    >>> scores = {"cat": [0.9, 0.4, 0.3], "dog": [0.1, 0.6, 0.7]}
    >>> found = curves_by_class(["cat", "cat", "dog"], scores)
    >>> found.roc_auc.macro, found["dog"].best_threshold("f1")
    (1.0, 0.7)
    """

    labels: tuple[L, ...]
    _rows: ClassScores
    dropped: int = 0
    ignored: int = 0
    elementwise: bool = False
    logits: bool = False
    _precisions: tuple[Precision | None, ...] = ()
    _clusters: Clusters | None = None

    @property
    def weighted(self) -> bool:
        """Whether the rows have weights."""
        return self._rows.weights is not None

    @property
    def clusters(self) -> str:
        """How many clusters the rows are in, as for a matrix. Empty without `clusters=`."""
        if self._clusters is None:
            return ""
        weights = self._rows.weights
        clusters = self._clusters if weights is None else self._clusters.rows(weights > 0)
        return clusters.described()

    @property
    def roc_auc(self) -> PerClass[L]:
        """Each class's one-vs-rest AUC. The averages are NaN if the truth has only one class."""
        return self._per_class("roc_auc", self._areas[:, 0])

    @property
    def roc_auc_error(self) -> float:
        """A bound on the error of `roc_auc` from pooling. It is 0.0 if no scores were pooled."""
        return 0.0

    @property
    def average_precision(self) -> PerClass[L]:
        """Each class's average precision."""
        return self._per_class("average_precision", self._areas[:, 1])

    @cached_property
    def roc_auc_one_vs_one(self) -> float:
        """The mean AUC over all pairs of classes that have rows (Hand and Till's M)."""
        pairs = class_scores.pairwise_auc(self._rows)
        return np.nan if np.isnan(pairs).all() else float(np.nanmean(pairs))

    def top_k_accuracy(self, k: int) -> float:
        """Share of rows whose class is among the `k` highest scores.

        A tie across the cut earns what breaking it at random would, so no column order is favoured.

        Args:
            k: How many of a row's highest scores count, from 1 up.

        Returns:
            A share from 0 to 1. Higher is better.

        >>> scores = {"cat": [0.9, 0.4, 0.3], "dog": [0.1, 0.6, 0.7]}
        >>> found = curves_by_class(["cat", "cat", "dog"], scores)
        >>> round(found.top_k_accuracy(1), 3)
        0.667
        """
        check_integer("k", k, 1)
        return self._rows.mean(self._rows.top_k_hits(k))

    @property
    def log_loss(self) -> float:
        """The mean of -ln(probability given to the true class). Lower is better."""
        rows = self._rows if self.logits else self._probabilities
        return rows.log_loss(self.logits)

    @property
    def brier_score(self) -> float:
        """The mean squared error summed over classes, halved for two, as in `curves`."""
        return self._probabilities.brier_score()

    def reliability(
        self, bins: int = 10, by: calibration.Binning = "width"
    ) -> calibration.Reliability:
        """How often the top class is right, in bins of its probability.

        Args:
            bins: How many bins there are, up to 10,000.
            by: Whether the bins have equal `"width"`, or equal numbers of `"rows"`.

        Returns:
            Each bin's rows, mean probability and observed share, with the calibration error.

        >>> scores = {"cat": [0.9, 0.4, 0.3], "dog": [0.1, 0.6, 0.7]}
        >>> found = curves_by_class(["cat", "cat", "dog"], scores)
        >>> found.reliability(bins=4).observed[2:]
        (0.5, 1.0)
        """
        coarsest = max(filter(None, self._precisions), default=None)
        return calibration.reliability(*self._probabilities.top_class(), coarsest, bins, by)

    @property
    def expected_calibration_error(self) -> float:
        """The mean distance between the top class's probability and its accuracy, in ten bins."""
        return self.reliability().expected_calibration_error

    def to_columns(self) -> FrameColumns:
        """A row for each class, with its support, AUC and average precision."""
        columns = self.roc_auc.to_columns() | self.average_precision.to_columns()
        return columns | {"support": self._rows.support().tolist()}

    def _true_labels(self) -> list[L]:
        return [self.labels[code] for code in np.flatnonzero(self._rows.support())]

    @cached_property
    def _probabilities(self) -> ClassScores:
        return self._rows.probabilities(self.logits)

    @cached_property
    def _areas(self) -> Floats:
        """A row for each class, with its AUC and its average precision."""
        return class_scores.one_vs_rest_areas(self._rows)

    def _per_class(self, name: str, values: Floats) -> PerClass[L]:
        support = self._rows.support()
        if name == "roc_auc" and np.count_nonzero(support) < 2:
            support = np.zeros_like(support)  # which makes the averages NaN
        return PerClass(name, self.labels, values, support, np.sign(support))

    def __getitem__(self, label: object) -> Curves[Label]:
        code = code_of(label, self._codes)
        if self._clusters is not None:
            return self._with_rows(code)[0]
        sides = self._rows.sides(code)
        return self._against_rest(code, sides, squares_of(sides))

    def _with_rows(self, code: int) -> tuple[Curves[Label], Array]:
        """One class's curves, and the row of each of their sorted scores."""
        scores, codes, weights = self._rows
        sides, order = sides_with_rows(scores[:, code], codes == code, weights)
        clusters = self._clusters.rows(order) if self._clusters else None
        return self._against_rest(code, sides, squares_of(sides), clusters), order

    def _against_rest(
        self,
        code: int,
        sides: Sequence[Ranked],
        squares: Array | None = None,
        clusters: Clusters | None = None,
    ) -> Curves[Label]:
        return one_against_rest(
            self.labels,
            self.labels[code],
            sides,
            LeftOut.of(self),
            self.logits,
            self._precisions[code],
            squares,
            clusters,
        )

    @cached_property
    def _codes(self) -> dict[Label, int]:
        return codes_by_label(self.labels)

    def __iter__(self) -> Iterator[L]:
        return iter(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def _tables(self) -> list[DisplayTable]:
        notes = self.clusters, *row_notes(self.dropped, self.ignored, self.elementwise)
        return [
            areas_table("class", self.roc_auc, self.average_precision, self._rows.support(), notes)
        ]


def areas_table(
    unit: str,
    roc_auc: PerClass[L],
    average_precision: PerClass[L],
    support: Iterable[float],
    notes: Iterable[str],
) -> DisplayTable:
    """The areas of the first few classes or labels, which `unit` names, and the means of all."""
    shown = zip(
        roc_auc.labels[:_CLASSES_SHOWN],
        roc_auc.array,
        average_precision.array,
        support,
        strict=False,
    )
    rows = [[str(label), *map(number, areas), amount(size)] for label, *areas, size in shown]
    means = ["macro average", number(roc_auc.macro), number(average_precision.macro), ""]
    hidden = len(roc_auc) - _CLASSES_SHOWN
    units = "classes" if unit == "class" else "labels"
    note = f"and {hidden:,} more {units}" if hidden > 0 else ""
    header = [unit, "roc_auc", "average_precision", "support"]
    return DisplayTable(header, rows, ", ".join(filter(None, notes)), note, [means])


def curves_by_class(
    truth: Column | LabelColumn,
    scores: Table | Column,
    labels: Iterable[object] | None = None,
    weights: Column | None = None,
    missing: MissingScores = "raise",
    *,
    logits: bool | None = None,
    ignore: Ignore = None,
    clusters: Column | None = None,
) -> CurvesByClass[Label]:
    """Curves, AUC, top-k accuracy and calibration for several classes.

    Args:
        truth: The true labels.
        scores: A mapping or data frame with a column named after each class, or a 2-D array.
        labels: For a 2-D array, the class of each column. For a table, the columns to use.
        weights: How much each row counts.
        missing: Whether a missing label or NaN score is refused, or its row is left out.
        logits: True takes a softmax of each row first, and False ranks each column as it is.
            Scores outside 0 to 1 need one or the other.
        ignore: A void label, or several. Their rows are left out, and may have a NaN score.
        clusters: Which rows belong together, as for `confusion`.

    Returns:
        A mapping from each class to its `Curves` against the rest, with the metrics of all classes.

    >>> curves_by_class([0, 1], [[5, 4], [-3, -2]], labels=[0, 1], logits=True).roc_auc.macro
    1.0
    """
    classes, (rows,), left_out = read_by_class(
        truth, {"The": scores}, labels, weights, missing, logits, ignore, clusters
    )
    return by_class_of(classes, rows, left_out, bool(logits))


def by_class_of(
    classes: tuple[Label, ...], rows: ScoreRows, left_out: LeftOut, logits: bool
) -> CurvesByClass[Label]:
    """The curves of rows that have a column for each class."""
    return CurvesByClass(
        classes, rows.by_class(), *left_out, logits, rows.kind.precisions, rows.clusters
    )


def read_by_class(
    truth: Column | LabelColumn,
    models: Mapping[str, Table | Column],
    labels: Iterable[object] | None,
    weights: Column | None,
    missing: MissingScores,
    logits: bool | None,
    ignore: Ignore,
    clusters: Column | None = None,
) -> tuple[tuple[Label, ...], list[ScoreRows], LeftOut]:
    """The classes, and each model's scores of the rows that all of them scored.

    Each key of `models` is the word that starts an error's message, as in "The score of 'cat'".
    """
    check_logits(logits)
    if isinstance(labels, Iterator):  # it is read more than once
        labels = as_labels(labels)
    tables = {model: _score_columns(scores, labels) for model, scores in models.items()}
    names = list(next(iter(tables.values())))
    if any(table.keys() != set(names) for table in tables.values()):
        raise InputError(f"Each model needs scores for the same classes: {listed(names)}.")
    named = {
        f"{model} score of {quoted(name, 1000)}": table[name]
        for model, table in tables.items()
        for name in names
    }
    rows = read_scored(truth, named, weights, missing, ignore, clusters)
    classes = scored_classes(
        as_labels(names, "scores"), rows.truth.order().labels, rows.truth.labels
    )
    codes = rows.truth.codes(classes)
    remaining_columns = iter(rows.scores)
    by_model = []
    for model, scores in models.items():
        if column_names(scores) is None:
            precisions = [narrow_precision(scores)] * len(names)
        else:
            precisions = [narrow_precision(tables[model][name]) for name in names]
        columns = list(islice(remaining_columns, len(names)))
        by_model.append(
            ScoreRows.of(columns, precisions, codes, rows.weights, rows.clusters, logits)
        )
    return classes, by_model, rows.left_out


def _score_columns(scores: Any, labels: Iterable[object] | None) -> dict[object, Column]:
    """Each class's column, from a table by name or from the last axis of an array."""
    names = column_names(scores)
    if names is not None:
        columns = {name: column_of(scores, name) for name in (names if labels is None else labels)}
    elif labels is None:
        raise InputError(
            "Score columns are matched to classes by name, never by position. Pass a mapping from "
            "label to column, or name an array's columns with labels= (such as model.classes_)."
        )
    else:
        matrix: Array = read_numbers(scores, "scores")
        classes = as_labels(labels)
        if matrix.ndim < 2 or matrix.shape[-1] != len(classes):
            raise InputError(
                f"scores has shape {matrix.shape}, but there are {len(classes)} labels, and its "
                "last axis needs a score for each. If they lie along another, as in (N, C, H, W), "
                "move it there with moveaxis(scores, 1, -1)."
            )
        columns = dict(zip(classes, np.moveaxis(matrix, -1, 0).copy(), strict=True))
    if len(columns) < 2:
        raise InputError("curves_by_class needs two or more score columns. For one, use curves.")
    return columns
