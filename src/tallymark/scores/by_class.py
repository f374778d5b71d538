"""`curves_by_class`: a column of scores for each class, matched by name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Generic

import attrs
import numpy as np

from tallymark._engine import fan_out, over_rows
from tallymark._engine.arrays import Array, Floats
from tallymark._engine.ranking import Ranked, rank_by_class
from tallymark.catalogue import code_of_text
from tallymark.counts.clusters import Clusters
from tallymark.counts.display import row_notes
from tallymark.counts.per_class import PerClass, code_of
from tallymark.errors import InputError, Option, UnknownKeyError, check_whole, listed, quoted
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import Column
from tallymark.inputs.numbers import read_numbers
from tallymark.inputs.policy import Ignore
from tallymark.inputs.tables import Table as AnyTable
from tallymark.inputs.tables import column_names, column_of
from tallymark.inputs.values import L, Label, as_labels, codes_by_label
from tallymark.render.frames import FrameColumns, Framed
from tallymark.render.tables import Shown, Table, amount, number
from tallymark.scores import calibration, multiclass
from tallymark.scores.calibration import check_sums, sigmoid, surprises, total_surprise
from tallymark.scores.curves import Curves, one_against_rest, sides_with_rows, squares_of
from tallymark.scores.multiclass import ClassScores, softmax_log_odds
from tallymark.scores.reading import (
    FLOAT32,
    MissingScores,
    Origin,
    Precision,
    Scored,
    check_logits,
    narrow_precision,
    read_scored,
)

_SHOWN = 30


@attrs.frozen(slots=False, eq=False, repr=False)
class CurvesByClass(Mapping[L, Curves[Label]], Shown, Framed, Generic[L]):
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
    _precisions: Mapping[int, Precision] = attrs.field(factory=dict)  # of columns that were widened
    _clusters: Clusters | None = None

    @property
    def weighted(self) -> bool:
        """Whether the rows have weights."""
        return self._rows.weights is not None

    @property
    def clusters(self) -> str:
        """How many clusters the rows are in, as for a matrix. Empty without `clusters=`."""
        if (clusters := self._clusters) is None:
            return ""
        weights = self._rows.weights
        return (clusters if weights is None else clusters.rows(weights > 0)).described()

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
        pairs = multiclass.pairwise_auc(self._rows)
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
        check_whole("k", k, 1)
        return self._rows.mean(self._top_k_hits(k))

    @property
    def log_loss(self) -> float:
        """The mean of -ln(probability given to the true class). Lower is better."""
        if self.logits:
            return self._mean(total_surprise(self._rows.own_scores(), self._rows.weights))
        return self._mean(multiclass.total_log_loss(self._probabilities))

    @property
    def brier_score(self) -> float:
        """The mean squared error summed over classes, halved for two, as in `curves`."""
        halved = 2 if len(self) == 2 else 1
        return self._mean(multiclass.total_squared_error(self._probabilities)) / halved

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
        return calibration.reliability(*self._top_class(), bins, by)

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

    @property
    def _row_weight(self) -> float:
        """What a row weighs: the sum of the squared weights over that of the weights."""
        weights = self._rows.weights
        return 1.0 if weights is None else float(weights @ (weights / weights.sum()))

    def _top_class(self) -> tuple[Ranked, Ranked, Precision | None]:
        """The top class's probability where it is right and where not, and their precision."""
        scores, codes, weights = self._probabilities
        right = (scores.argmax(axis=1) == codes).view(np.int8)
        wrong_ones, right_ones = rank_by_class(scores.max(axis=1), right, 2, weights)
        return right_ones, wrong_ones, max(self._precisions.values(), default=None)

    def _top_k_hits(self, k: int) -> Floats:
        above, tied, _ = multiclass.standings(self._rows)
        hits: Floats = ((min(k, len(self)) - above) / tied).clip(0, 1)
        return hits

    def _surprises(self) -> calibration.Losses:
        scores = self._rows.scores
        own = np.append(self._rows.own_scores(), scores.min())
        losses = surprises(own) if self.logits else calibration.surprise(own.astype(float))
        rows = self._rows.support().sum() / self._row_weight
        return losses[:-1], self._rows.weights, calibration.likely_surprise(losses[-1], rows)

    def _squared_errors(self) -> calibration.Losses:
        rows, halved = self._probabilities, 2 if len(self) == 2 else 1
        squares = np.einsum("ij,ij->i", rows.scores, rows.scores, dtype=np.float64) + 1
        worst = float((squares - 2 * rows.scores.min(axis=1)).max())
        return (squares - 2 * rows.own_scores()) / halved, rows.weights, worst / halved

    def _mean(self, total: float) -> float:
        rows = float(self._rows.support().sum())
        return total / rows if rows else np.nan

    @cached_property
    def _probabilities(self) -> ClassScores:
        if self.logits:
            return self._rows._replace(scores=sigmoid(self._rows.scores))
        if self._rows.scores.size:
            calibration.check_probabilities(self._rows.scores.min(), self._rows.scores.max())
            check_sums(self._rows.scores)
        return self._rows

    @cached_property
    def _areas(self) -> Floats:
        return multiclass.one_vs_rest_areas(self._rows)

    def _per_class(self, name: str, values: Floats) -> PerClass[L]:
        support = self._rows.support()
        if name == "roc_auc" and np.count_nonzero(support) < 2:
            support = np.zeros_like(support)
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
        clusters = self._clusters and self._clusters.rows(order)
        return self._against_rest(code, sides, squares_of(sides), clusters), order

    def _against_rest(
        self,
        code: int,
        sides: Sequence[Ranked],
        squares: Array | None = None,
        clusters: Clusters | None = None,
    ) -> Curves[Label]:
        reading = Origin.of(self), self.logits, self._precisions.get(code)
        return one_against_rest(self.labels, self.labels[code], sides, *reading, squares, clusters)

    @cached_property
    def _codes(self) -> dict[Label, int]:
        return codes_by_label(self.labels)

    def __iter__(self) -> Iterator[L]:
        return iter(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def _tables(self) -> list[Table]:
        notes = self.clusters, *row_notes(self.dropped, self.ignored, self.elementwise)
        areas = self.roc_auc, self.average_precision
        return [areas_table("class", *areas, self._rows.support(), notes)]


def areas_table(
    unit: str,
    roc_auc: PerClass[L],
    average_precision: PerClass[L],
    support: Iterable[float],
    notes: Iterable[str],
) -> Table:
    """The areas of the first few classes or labels, which `unit` names, and the means of all."""
    shown = zip(
        roc_auc.labels[:_SHOWN], roc_auc.array, average_precision.array, support, strict=False
    )
    rows = [[str(label), *map(number, areas), amount(size)] for label, *areas, size in shown]
    means = ["macro average", number(roc_auc.macro), number(average_precision.macro), ""]
    hidden, units = len(roc_auc) - _SHOWN, "classes" if unit == "class" else "labels"
    note = f"and {hidden:,} more {units}" if hidden > 0 else ""
    header = [unit, "roc_auc", "average_precision", "support"]
    return Table(header, rows, ", ".join(filter(None, notes)), note, [means])


def curves_by_class(
    truth: Column | LabelColumn,
    scores: AnyTable | Column,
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
    options = labels, weights, missing, logits, ignore, clusters
    return paired_by_class(truth, {"The": scores}, *options)[0]


def paired_by_class(
    truth: Column | LabelColumn,
    models: Mapping[str, AnyTable | Column],
    labels: Iterable[object] | None,
    weights: Column | None,
    missing: MissingScores,
    logits: bool | None,
    ignore: Ignore,
    clusters: Column | None = None,
) -> list[CurvesByClass[Label]]:
    """Each model's curves, on the rows that all of them scored. A key begins an error's message."""
    check_logits(logits)
    labels = as_labels(labels) if isinstance(labels, Iterator) else labels
    tables = {model: _score_columns(scores, labels) for model, scores in models.items()}
    named = {
        f"{model} score of {quoted(label, 1000)}": column
        for model, columns in tables.items()
        for label, column in columns.items()
    }
    rows, found = read_scored(truth, named, weights, missing, ignore, clusters), []
    unread = iter(rows.scores)
    for scores, columns in zip(models.values(), tables.values(), strict=True):
        own = rows._replace(scores=list(islice(unread, len(columns))))
        found.append(_assembled(own, scores, columns, logits))
    return found


def _assembled(
    rows: Scored, scores: object, columns: Mapping[object, Column], logits: bool | None
) -> CurvesByClass[Label]:
    classes = _matched(as_labels(columns, "scores"), rows.truth.order().labels)
    if unscored := [label for label in rows.truth.labels if label not in classes]:
        raise InputError(
            f"The truth holds {listed(unscored)}, but there are scores only for {listed(classes)}. "
            "Pass a column for every class, named after it."
        )
    matrix = np.empty(
        (len(classes), len(rows.scores[0])), np.result_type(*{s.dtype for s in rows.scores})
    )
    fan_out(
        lambda i: np.copyto(matrix[i], rows.scores[i]),
        range(len(matrix)),
        pays=matrix.size > 1 << 18,
    )
    if logits is None and matrix.size:
        _refuse_unexplained(matrix.reshape(-1))
    kept_weights = None if rows.weights is None else rows.weights.astype(np.float64)
    labelled, by_row = tuple(classes), softmax_log_odds(matrix.T) if logits else matrix.T
    scored = ClassScores(by_row, rows.truth.codes(labelled), kept_weights)
    precisions = {} if logits else _widened(scores, columns.values(), rows.scores, matrix)
    return CurvesByClass(labelled, scored, *rows.origin, bool(logits), precisions, rows.clusters)


def _refuse_unexplained(scores: Array) -> None:
    ends = over_rows(lambda part: (scores[part].min(), scores[part].max()), len(scores))
    lows, highs = zip(*ends, strict=True)
    if (stray := calibration.outside_probabilities(min(lows), max(highs))) is not None:
        raise InputError(
            f"The scores reach {stray:g}, so they are not probabilities, and their curves depend "
            "on what they are. Pass ",
            Option("logits", True),
            " to take a softmax of each row first, or ",
            Option("logits", False),
            " to rank each column as it is.",
        )


def _widened(
    scores: object, columns: Iterable[Column], read: Iterable[Array], matrix: Array
) -> dict[int, Precision]:
    """The precision of each column that came in narrower floats than the matrix holds."""
    if column_names(scores) is None:
        shared = narrow_precision(scores)
        return dict.fromkeys(range(len(matrix)), shared) if shared else {}
    found = (
        narrow_precision(column) or (FLOAT32 if values.itemsize < matrix.itemsize else None)
        for column, values in zip(columns, read, strict=True)
    )
    return {code: precision for code, precision in enumerate(found) if precision}


def _score_columns(scores: Any, labels: Iterable[object] | None) -> dict[object, Column]:
    if (names := column_names(scores)) is not None:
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
                f"scores has shape {matrix.shape}, but there are {len(classes)} labels."
            )
        columns = dict(zip(classes, np.moveaxis(matrix, -1, 0).copy(), strict=True))
    if len(columns) < 2:
        raise InputError("curves_by_class needs two or more score columns. For one, use curves.")
    return columns


def _matched(names: tuple[Label, ...], found: tuple[Label, ...]) -> dict[Label, None]:
    """The columns' names as labels. A frame's `"0"` names the class 0."""
    if not (found and isinstance(names[0], str) and not isinstance(found[0], str)):
        return dict.fromkeys(names)
    codes = codes_by_label(found)

    def label_of(name: str) -> Label:
        try:
            return found[code_of_text(name, codes)]
        except UnknownKeyError:
            return int(name) if name.lstrip("-").isdecimal() else name

    return dict.fromkeys(as_labels([label_of(str(name)) for name in names], "scores"))
