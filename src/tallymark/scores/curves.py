"""`curves`: everything about one column of scores, read off one sort."""

from collections.abc import Collection, Sequence
from functools import cached_property
from numbers import Real
from typing import Generic, NamedTuple

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Floats, Precision, ReadOnlyArrays
from tallymark._engine.ranking import Ranked, Steps, areas, rank_binary, sorted_order, steps
from tallymark._engine.rows import blocks
from tallymark.catalogue import Metric, find_count_metric
from tallymark.catalogue.forms import Form
from tallymark.catalogue.of_counts import find_rate
from tallymark.counts.display import row_notes
from tallymark.counts.matrix import ConfusionMatrix, matrix_of
from tallymark.errors import InputError, check_integer, listed, quoted
from tallymark.evidence.clusters import Clusters
from tallymark.evidence.columns import CodedColumn
from tallymark.evidence.count_table import PREDICTED, TRUTH, CountTable
from tallymark.inputs.column import LabelColumn, Order
from tallymark.inputs.containers import Column
from tallymark.inputs.distinct import Distinct
from tallymark.inputs.numbers import narrow_precision
from tallymark.inputs.policy import Ignore
from tallymark.inputs.values import L, Label, as_labels, codes_by_label, of_one_kind
from tallymark.metrics import formulas, losses
from tallymark.metrics.cells import Cells
from tallymark.metrics.formulas import Outcomes, share
from tallymark.render.tables import DisplayTable, Shown, amount, number
from tallymark.scores import calibration
from tallymark.scores.scored_rows import LeftOut, MissingScores, check_logits, read_scored

_THRESHOLDS_AT_ONCE = 1 << 13
_POINTS_SHOWN = 11
_TINY = np.finfo(np.float64).tiny  # a square that underflows must not lose its row
_SLACK = 1e-13  # 29 rows of 100 are a share of 0.29, although 0.29 * 100 is below 29


class RocCurve(NamedTuple):
    """The ROC curve, with a point for each threshold, from the origin to (1, 1).

    Attributes:
        false_positive_rate: The share of negative rows at or above each threshold.
        true_positive_rate: The share of positive rows at or above it, which is the recall.
        thresholds: Infinity, and then the distinct scores from high to low.

    >>> curves([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8]).roc.true_positive_rate.tolist()
    [0.0, 0.5, 0.5, 1.0, 1.0]
    """

    false_positive_rate: Floats
    true_positive_rate: Floats
    thresholds: Floats

    def _repr_html_(self) -> str:
        return _points_table(self, "ROC curve").html()


class PrecisionRecallCurve(NamedTuple):
    """The precision-recall curve, with a point for each distinct score.

    Attributes:
        precision: Of the rows at or above each threshold, the share that are positive.
        recall: The share of positive rows at or above it.
        thresholds: The distinct scores, from high to low.

    >>> curves([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8]).precision_recall.recall.tolist()
    [0.5, 0.5, 1.0, 1.0]
    """

    precision: Floats
    recall: Floats
    thresholds: Floats

    def _repr_html_(self) -> str:
        return _points_table(self, "Precision-recall curve").html()


def _points_table(curve: RocCurve | PrecisionRecallCurve, title: str) -> DisplayTable:
    """A curve's points or, of many, a few at even steps from the first to the last."""
    points = len(curve.thresholds)
    shown = np.linspace(0, points - 1, min(points, _POINTS_SHOWN)).round().astype(int)
    figures = np.column_stack([column[shown] for column in curve]).tolist()
    rows = [[f"{threshold:g}", *map(number, rates)] for *rates, threshold in figures]
    note = f"{len(shown)} of {points:,} points" if len(shown) < points else ""
    return DisplayTable(["threshold", *curve._fields[:2]], rows, title, note, labelled=0)


@attrs.frozen(slots=False, eq=False, repr=False)
class Curves(Shown, ReadOnlyArrays, Generic[L]):
    """The scores of the positive class and of the rest, sorted.

    A row is called positive when its score is at or above a threshold.

    Attributes:
        labels: The two classes of `at`'s matrices. Several other classes become `"not X"`, or
            `False` beside `True` if the labels are numbers.
        positive: The class that high scores stand for.
        positives: The sorted scores of that class's rows, with any weights.
        negatives: The sorted scores of the other rows.
        dropped: How many rows `missing="drop"` left out.
        ignored: How many rows `ignore=` left out.
        elementwise: Whether the rows are the elements of arrays of several dimensions.
        logits: Whether the scores are log-odds. Thresholds then are too, so 0 is an even chance.

    >>> found = curves([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8])
    >>> found.roc_auc, found.thresholds.tolist()
    (0.75, [0.8, 0.6, 0.3, 0.1])
    """

    labels: tuple[L, ...]
    positive: L
    positives: Ranked
    negatives: Ranked
    dropped: int = 0
    ignored: int = 0
    elementwise: bool = False
    logits: bool = False
    _precision: Precision | None = None
    _squares: Array | None = None
    """The sum of the squared weights of each sorted score's rows, with the positives first."""
    _clusters: Clusters | None = None
    """The cluster of each sorted score, with the positives first."""
    _stands_for: Label | None = None
    """The user's label of the positive class, if it is a number that `True` stands in for."""

    def __attrs_post_init__(self) -> None:
        for array in (*self.positives, *self.negatives):
            if array is not None:
                array.setflags(write=False)

    @property
    def weighted(self) -> bool:
        """Whether the rows have weights."""
        return self.positives.weighted

    @property
    def clusters(self) -> str:
        """How many clusters the rows are in, as for a matrix. Empty without `clusters=`."""
        return self._clusters.described() if self._clusters else ""

    @property
    def roc_auc(self) -> float:
        """The chance that a positive row outscores a negative one, with a tie as half."""
        roc_auc, _ = self._areas
        return roc_auc

    @property
    def roc_auc_error(self) -> float:
        """A bound on the error of `roc_auc` from pooling. It is 0.0 if no scores were pooled."""
        return 0.0

    @property
    def average_precision(self) -> float:
        """The mean, over positive rows, of the precision at their score. Never interpolated."""
        _, average_precision = self._areas
        return average_precision

    @property
    def thresholds(self) -> Floats:
        """The distinct scores, from high to low."""
        return self._steps.thresholds

    @property
    def roc(self) -> RocCurve:
        """The ROC curve."""
        thresholds, tp, fp = self._steps.from_origin()
        return RocCurve(share(fp, fp[-1]), share(tp, tp[-1]), thresholds)

    @property
    def precision_recall(self) -> PrecisionRecallCurve:
        """The precision-recall curve."""
        thresholds, tp, fp = self._steps
        outcomes = Outcomes(tp, fp, tp[-1:] - tp, fp)
        precision, recall = formulas.precision(outcomes), formulas.recall(outcomes)
        return PrecisionRecallCurve(share(*precision), share(*recall), thresholds)

    @property
    def log_loss(self) -> float:
        """The mean of -ln(probability given to the true class). Lower is better."""
        return losses.log_loss(self.positives, self.negatives, self.logits)

    @property
    def brier_score(self) -> float:
        """The mean squared difference between probability and outcome. Lower is better."""
        return losses.brier_score(self.positives, self.negatives, self.logits)

    def reliability(
        self, bins: int = 10, by: calibration.Binning = "width"
    ) -> calibration.Reliability:
        """How often rows are positive, in bins of their probability.

        Args:
            bins: How many bins there are, up to 10,000.
            by: Whether the bins have equal `"width"`, or equal numbers of `"rows"`.

        Returns:
            Each bin's rows, mean probability and observed share, with the calibration error.

        >>> found = curves([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8])
        >>> found.reliability(bins=2).observed
        (0.5, 0.5)
        """
        precision = None if self.logits else self._precision
        return calibration.reliability(*self._probabilities(), precision, bins, by)

    @property
    def expected_calibration_error(self) -> float:
        """The mean distance between probability and observed share, in ten bins of equal width."""
        return self.reliability().expected_calibration_error

    def recall_at_fpr(self, rate: float) -> float:
        """The best recall of any threshold whose false positive rate is at most `rate`.

        Args:
            rate: The highest false positive rate that is allowed, from 0 to 1.

        Returns:
            A recall from 0 to 1, never interpolated. It is NaN if the truth has one class.

        >>> found = curves([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8])
        >>> found.recall_at_fpr(0), found.recall_at_fpr(0.5)
        (0.5, 1.0)
        """
        _check_share("rate", rate)
        return self._best_recall(rate)[0]

    def precision_at_recall(self, recall: float) -> float:
        """The best precision of any threshold whose recall is at least `recall`.

        Args:
            recall: The lowest recall that is allowed, from 0 to 1.

        Returns:
            A precision from 0 to 1, never interpolated. It is NaN if no row is positive.

        >>> found = curves([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8])
        >>> round(found.precision_at_recall(1), 3)
        0.667
        """
        _check_share("recall", recall)
        return self._best_precision(recall)[0]

    def precision_at_k(self, k: int) -> float:
        """The share of the `k` highest-scoring rows that are positive.

        A tie across the cut earns what breaking it at random would. A row of weight 2 is two rows.

        Args:
            k: How many rows to take, from 1 up.

        Returns:
            A share from 0 to 1, or NaN if there are fewer than `k` rows.

        >>> found = curves([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8])
        >>> found.precision_at_k(2)
        0.5
        """
        check_integer("k", k, 1)
        return self._top_precision(k)[0]

    def at(self, threshold: float) -> ConfusionMatrix[L]:
        """Call each row positive if `score >= threshold`, and count the results.

        Args:
            threshold: A score, or log-odds if the scores are logits. It is compared in the scores'
                dtype, as NumPy does.

        Returns:
            The confusion matrix of two classes, which keeps any weights and clusters.

        >>> found = curves([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8])
        >>> found.at(0.3).counts.tolist()
        [[1, 1], [0, 2]]
        """
        if threshold != threshold:
            raise InputError("The threshold is NaN. Pass a number.")
        if self._precision is not None:
            threshold = float(self._precision.rounded(threshold))
        # The sorted scores are four runs: misses, hits, true negatives and false alarms.
        runs = []
        for side in (self.positives, self.negatives):
            with np.errstate(over="ignore"):
                cut = int(side.values.searchsorted(side.values.dtype.type(threshold)))
            runs += [side.rows(slice(cut)), side.rows(slice(cut, None))]
        sizes = [len(run.values) for run in runs]

        clusters, squares = self._clusters, self._squares
        if clusters is None:
            run_of_entry = np.arange(4)
            counts = np.array([run.total for run in runs])
            if squares is not None:
                squares = np.array([run.sum() for run in np.split(squares, np.cumsum(sizes[:3]))])
        else:  # each score keeps an entry of its own, since it has its own cluster
            run_of_entry = np.arange(4).repeat(sizes)
            score_counts = self._counts()
            counts = np.ones(len(run_of_entry), np.int64) if score_counts is None else score_counts

        positive = self._codes[self.positive]
        negative = 1 - positive
        truth = np.array([positive, positive, negative, negative])[run_of_entry]
        predicted = np.array([negative, positive, negative, positive])[run_of_entry]
        orders = (Order(self.labels, declared=False),)
        columns = {
            TRUTH: CodedColumn("truth", truth, self.labels, orders),
            PREDICTED: CodedColumn("predicted", predicted, self.labels, orders),
        }
        rows, weights = (None, counts) if self.weighted else (counts, None)
        table = CountTable(
            columns, rows, weights, squares, clusters, self.elementwise, self.dropped, self.ignored
        )
        return matrix_of(table.take(counts > 0).summed())

    def metric(self, name: str | Metric) -> Floats:
        """A metric of counts at every threshold.

        Args:
            name: A name or a `Metric`. A bare rate, like `"f1"`, is the positive class's.

        Returns:
            An array with a value for each of the `thresholds`.

        >>> found = curves([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8])
        >>> found.metric("accuracy").tolist()
        [0.75, 0.5, 0.75, 0.5]
        """
        form, _ = self._form(name)
        return self._metric_at(form, self._steps.tp, self._steps.fp)

    def best_threshold(
        self,
        metric: str | Metric | None = None,
        *,
        false_positive_cost: float | None = None,
        false_negative_cost: float | None = None,
    ) -> float:
        """The threshold with the best value of a metric, or the lowest total cost of errors.

        It is exact: every distinct score is tried, and infinity, which calls no row positive.
        Of equally good thresholds, the highest is returned. A cost that is not given is 1.

        Args:
            metric: The metric to make best. A bare rate, like `"f1"`, is the positive class's.
            false_positive_cost: What a false alarm costs. Pass costs or a metric, and not both.
            false_negative_cost: What a miss costs.

        Returns:
            One of the scores, or infinity.

        >>> found = curves([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8])
        >>> found.best_threshold("f1"), found.best_threshold(false_positive_cost=5)
        (0.3, 0.8)
        """
        costs = [
            1.0 if cost is None else cost for cost in (false_positive_cost, false_negative_cost)
        ]
        has_costs = false_positive_cost is not None or false_negative_cost is not None
        if has_costs == (metric is not None):
            raise InputError("Pass either a metric, such as 'f1', or the costs of the errors.")
        if not all(0 <= cost < np.inf for cost in costs):
            raise InputError(f"A cost must be a finite number from 0 up, not {listed(costs)}.")
        thresholds, tp, fp = self._steps
        if not len(thresholds):
            raise InputError("There are no rows to choose a threshold on.")
        if thresholds[0] < np.inf:
            thresholds, tp, fp = self._steps.from_origin()
        if metric is None:
            fp_cost, fn_cost = costs
            merit = -(fp_cost * fp + fn_cost * (tp[-1] - tp))
        else:
            form, metric = self._form(metric)
            merit = self._metric_at(form, tp, fp) * (1 if metric.higher_is_better else -1)
            if np.isnan(merit).all():
                reason = "" if tp[-1] and fp[-1] else ": the truth has one class"
                raise InputError(f"{metric.name} is undefined at every threshold{reason}.")
        # Values within rounding of the best are tied, and the first has the highest threshold.
        best = np.nanmax(merit)
        scale = abs(best) if metric is None else max(abs(best), 1)
        slack = _SLACK * scale if best < np.inf else 0
        return float(thresholds[np.argmax(merit >= best - slack)])

    @cached_property
    def _steps(self) -> Steps:
        """The `thresholds`, with the true and false positives at each."""
        table = steps(self.positives, self.negatives)
        for column in table:
            column.flags.writeable = False
        return table

    @cached_property
    def _areas(self) -> tuple[float, float]:
        return areas(self.positives, self.negatives)

    def _probabilities(self) -> tuple[Ranked, Ranked]:
        return losses.as_probabilities(self.positives, self.negatives, self.logits)

    @cached_property
    def _codes(self) -> dict[Label, int]:
        return codes_by_label(self.labels)

    def _best_recall(self, rate: float) -> tuple[float, float]:
        """`recall_at_fpr`, and the lowest threshold that is allowed."""
        thresholds, tp, fp = self._steps
        if not (len(tp) and tp[-1] and fp[-1]):
            return np.nan, np.nan
        last = int(fp.searchsorted(rate * fp[-1] * (1 + _SLACK), "right")) - 1
        return (float(tp[last] / tp[-1]), thresholds[last]) if last >= 0 else (0.0, np.inf)

    def _best_precision(self, recall: float) -> tuple[float, float]:
        """`precision_at_recall`, and the threshold that gives it."""
        thresholds, tp, fp = self._steps
        if not (len(tp) and tp[-1]):
            return np.nan, np.nan
        first = int(tp.searchsorted(recall * tp[-1] * (1 - _SLACK)))
        precisions = tp[first:] / (tp[first:] + fp[first:])
        best = int(precisions.argmax())
        return float(precisions[best]), thresholds[first + best]

    def _top_precision(self, rows: float) -> tuple[float, float]:
        """`precision_at_k`, and the score at the cut."""
        thresholds, tp, fp = self._steps
        flagged = tp + fp
        if not len(tp) or rows > flagged[-1] * (1 + _SLACK):
            return np.nan, np.nan
        cut = min(int(flagged.searchsorted(rows)), len(tp) - 1)
        # Rows that tie across the cut share their hits evenly.
        flagged_before, tp_before = (flagged[cut - 1], tp[cut - 1]) if cut else (0, 0)
        hits = np.interp(rows, (flagged_before, flagged[cut]), (tp_before, tp[cut]))
        return float(hits / rows), thresholds[cut]

    @property
    def _total(self) -> float:
        """The number of rows, or their whole weight."""
        return self.positives.total + self.negatives.total

    def _counts(self) -> Array | None:
        """The rows that each sorted score stands for, positives first. None if each is one."""
        positives, negatives = self.positives.weights, self.negatives.weights
        return None if positives is None or negatives is None else np.append(positives, negatives)

    @cached_property
    def _row_weights(self) -> tuple[float, float]:
        """The typical weight of a positive and of a negative row: sum of squares over sum."""
        if self._squares is None:
            return 1.0, 1.0

        def typical(squares: Array, side: Ranked) -> float:
            total = side.total or 1.0
            return float(squares.sum()) / total or total  # the squares of tiny weights underflow

        of_positives, of_negatives = np.split(self._squares, [len(self.positives.values)])
        return typical(of_positives, self.positives), typical(of_negatives, self.negatives)

    @property
    def _scored(self) -> Label:
        """The positive class as the user wrote it, even where `True` stands in for it."""
        return self.positive if self._stands_for is None else self._stands_for

    def _spelled(self, text: str) -> str:
        """Spell the class in a name such as `"recall[3]"` as one of the `labels`.

        Where `True` stands in for class 3, "3" becomes "True", and "1" must not pass for it.
        """
        if self._stands_for is None or not text.strip().lstrip("+-").isdecimal():
            return text
        if int(text) != self._stands_for:
            raise InputError(f"These are the scores of class {self._stands_for}, not of {text}.")
        return "True"

    def _form(self, name: str | Metric) -> tuple[Form, Metric]:
        """A metric's form for these two classes, and the metric. A bare rate is of the positive."""
        rate = find_rate(name) if isinstance(name, str) else None
        if rate:
            return rate.form(self._codes[self.positive]), rate.of_class(str(self.positive))
        metric = find_count_metric(name)
        if metric.label is not None:
            label = self._spelled(metric.label)
            if label != metric.label:
                metric = find_count_metric(f"{metric.name.partition('[')[0]}[{label}]")
        no_rows = ConfusionMatrix(self.labels, Cells(2, *np.zeros((3, 0), np.int32)))
        return metric._form(no_rows), metric

    def _metric_at(self, form: Form, tp: Floats, fp: Floats) -> Floats:
        """A metric's value at each threshold, from the true and false positives there."""
        values = np.empty(len(tp))
        positive_code = self._codes[self.positive]
        # The codes of the cells TP, FP, FN and TN, which are flipped if the positive class is 0.
        truth, predicted = np.array([[1, 0, 1, 0], [1, 1, 0, 0]], np.int32) ^ (1 - positive_code)
        needs_integers = form.recounts and not self.weighted
        for block in blocks(slice(0, len(tp)), _THRESHOLDS_AT_ONCE):
            positive = np.stack((tp[block], fp[block], tp[-1] - tp[block], fp[-1] - fp[block]))
            # The other class's TP, FP, FN and TN are those of the positive one in reverse.
            negative = positive[::-1]
            classes = (negative, positive) if positive_code else (positive, negative)
            outcomes = Outcomes(*np.stack((*classes, np.zeros_like(positive)), axis=1))
            counts = positive.T.astype(np.int64) if needs_integers else positive.T
            values[block] = form.of(Cells(2, truth, predicted, counts), outcomes)
        return values

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Curves):
            return NotImplemented
        mine, theirs = (
            (curves.labels, curves.positive, curves.dropped, curves.weighted, curves.logits)
            for curves in (self, other)
        )
        return mine == theirs and all(map(np.array_equal, self._steps, other._steps))

    def __hash__(self) -> int:
        return hash((self.labels, self.positive))

    def _tables(self) -> list[DisplayTable]:
        sizes = f"{amount(self.positives.total)} positive, {amount(self.negatives.total)} negative"
        rows = [
            ["roc_auc", number(self.roc_auc)],
            ["average_precision", number(self.average_precision)],
        ]
        if clusters := self.clusters:
            sizes += f" in {clusters}"
        notes = [sizes, *row_notes(self.dropped, self.ignored, self.elementwise)]
        kind = "Logits" if self.logits else "Scores"
        return [
            DisplayTable([], rows, title=f"{kind} for {quoted(self._scored)}: {', '.join(notes)}")
        ]


def curves(
    truth: Column | LabelColumn,
    scores: Column,
    positive: object = None,
    weights: Column | None = None,
    missing: MissingScores = "raise",
    *,
    logits: bool | None = None,
    ignore: Ignore = None,
    clusters: Column | None = None,
) -> Curves[Label]:
    """Sort the scores once, for the curves, areas, thresholds and calibration of one class.

    Args:
        truth: The true labels, in any container that `confusion` takes.
        scores: A number for each row, higher for the positive class. Any scale will do.
        positive: The positive class. It may be left out for booleans, 0 and 1, or -1 and 1.
        weights: How much each row counts.
        missing: Whether a missing label or NaN score is refused, or its row is left out.
        logits: If True, a sigmoid gives the probabilities for log loss and calibration. Ranks and
            thresholds stay on the scale of the scores.
        ignore: A void label, or several. Their rows are left out, and may have a NaN score.
        clusters: Which rows belong together, as for `confusion`.

    Returns:
        The sorted scores, with `roc_auc`, `at`, `best_threshold`, `log_loss` and more.

    >>> curves([0, 1, -100], [40.0, 50.0, float("nan")], logits=True, ignore=-100).log_loss
    20.0
    """
    check_logits(logits)
    rows = read_scored(truth, {"scores": scores}, weights, missing, ignore, clusters)
    labels, chosen, is_positive = positive_rows(rows.truth, positive)
    sides, squares, ids = sorted_sides(rows.scores[0], is_positive, rows.weights, rows.clusters)
    return one_against_rest(
        labels, chosen, sides, rows.left_out, bool(logits), narrow_precision(scores), squares, ids
    )


def _check_share(name: str, value: float) -> None:
    if not (isinstance(value, Real) and 0 <= value <= 1):
        raise InputError(f"{name} must be a share from 0 to 1, not {quoted(value)}.")


def positive_rows(truth: Distinct, positive: object) -> tuple[tuple[Label, ...], Label, Array]:
    """The classes, the positive one, and an array with 1 for its rows and 0 for the others."""
    labels, chosen = classes_and_positive(truth.order().labels, truth.labels, positive)
    is_positive = truth.spread(np.array([label == chosen for label in truth.labels], np.int8))
    return labels, chosen, is_positive


def classes_and_positive(
    labels: tuple[Label, ...], true: Collection[Label | None], positive: object
) -> tuple[tuple[Label, ...], Label]:
    """The classes, and the positive one, which is never guessed.

    Of more than two `labels`, those that a categorical only lists and no row has are left out.
    """
    if positive is None and not (set(labels) <= {0, 1} or set(labels) <= {-1, 1}):
        raise InputError(
            f"Say which label high scores stand for: pass positive= one of {listed(labels)}."
        )
    if positive is None:
        positive = True if labels and isinstance(labels[0], bool) else 1
    (chosen,) = as_labels([positive], "positive")
    of_one_kind([*labels[:1], chosen])
    if chosen not in labels and len(labels) > 1:
        raise InputError(
            f"positive is {quoted(chosen)}, but the labels are {listed(labels)}. Respell it or, if "
            "these rows only lack it, list it among the truth's categories or a job's labels."
        )
    if len(labels) > 2:
        used = {chosen, *true}
        labels = tuple(label for label in labels if label in used)
    return labels, chosen


def sides_with_rows(
    scores: Array, is_positive: Array, weights: Array | None
) -> tuple[list[Ranked], Array]:
    """The sorted negatives and positives, and the row of each sorted score, positives first.

    Rows of no weight are left out.
    """
    sides, orders = [], []
    for in_side in (is_positive != 0, is_positive == 0):
        rows = np.flatnonzero(in_side if weights is None else in_side & (weights > 0))
        order, values = sorted_order(scores[rows])
        rows = rows[order]
        orders.append(rows)
        sides.append(Ranked(values, None if weights is None else weights[rows].astype(np.float64)))
    return sides[::-1], np.concatenate(orders)


def sorted_sides(
    scores: Array, is_positive: Array, weights: Array | None, clusters: Clusters | None
) -> tuple[list[Ranked], Array | None, Clusters | None]:
    """The sorted negatives and positives, and each sorted score's squared weights and cluster."""
    if clusters is not None:
        sides, order = sides_with_rows(scores, is_positive, weights)
        return sides, squares_of(sides), clusters.rows(order)
    sides = rank_binary(scores, is_positive, weights)
    if weights is None or sum(len(side.values) for side in sides) == np.count_nonzero(weights):
        return sides, squares_of(sides), None
    # Tied scores came back as one, so their squares are summed in the same way.
    squared = np.maximum(np.square(weights, dtype=np.float64), _TINY * (weights > 0))
    summed = [side.weights for side in rank_binary(scores, is_positive, squared)[::-1]]
    return sides, np.concatenate([part for part in summed if part is not None]), None


def squares_of(sides: Sequence[Ranked]) -> Array | None:
    """The squared weights, positives first, of sides in which each score is a single row."""
    negatives, positives = sides
    if negatives.weights is None or positives.weights is None or not positives.weighted:
        return None
    both: Array = np.concatenate((positives.weights, negatives.weights))
    return np.square(both, out=both)


def one_against_rest(
    labels: Sequence[Label],
    positive: Label,
    sides: Sequence[Ranked],
    left_out: LeftOut,
    logits: bool,
    precision: Precision | None,
    squares: Array | None = None,
    clusters: Clusters | None = None,
) -> Curves[Label]:
    """The curves of a class, from the sorted scores of the other rows and of its own."""
    pair: Sequence[Label] = [*labels] if positive in labels else sorted([*labels, positive])
    stands_for = None
    if len(pair) != 2:  # the rest is not one class, so it needs a name
        if isinstance(positive, str):
            pair = [f"not {positive}", positive]
        elif pair == [1]:
            pair, positive = [0, 1], 1
        else:
            stands_for = positive
            pair, positive = [False, True], True
    negatives, positives = sides
    return Curves(
        tuple(pair),
        positive,
        positives,
        negatives,
        *left_out,
        logits,
        precision,
        squares,
        clusters,
        stands_for,
    )
