"""The curves of a `ScoreTally` that no longer has its rows, and how far pooling leaves them off."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, Self

import attrs
import numpy as np

from tallymark._engine.arrays import Floats
from tallymark.catalogue import ScoreMetric, find_score_metric
from tallymark.catalogue.metric import KnownScoreMetric
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.per_class import code_of
from tallymark.errors import InputError, Option, TooFewRowsError, check_choice, check_integer
from tallymark.evidence.summaries import BINS, CalibrationSums, ClassSums, Summary
from tallymark.inputs.values import L, Label
from tallymark.render.tables import DisplayTable
from tallymark.scores import calibration
from tallymark.scores.by_class import CurvesByClass
from tallymark.scores.curves import Curves

_KEEP_ROWS_ADVICE = ("Pass ", Option("exact", True), " to keep every row.")


@attrs.frozen(slots=False, eq=False, repr=False, kw_only=True)
class PooledCurves(Curves[L]):
    """The curves of a `ScoreTally` that no longer has its rows.

    The thresholds are the lowest score of each pool, so every point of a curve is a point of the
    exact one, and `best_threshold` chooses among those. The areas and the operating points take a
    pool's scores as tied, and `value_range` bounds them. Calibration is exact.
    """

    _summary: Summary
    _lean: int = 0
    """How a pool's rows are ranked: tied (0), positives on top (1), or negatives on top (-1)."""

    @property
    def roc_auc_error(self) -> float:
        """The most by which `roc_auc` can differ from that of the rows."""
        return self._summary.auc_error()

    @property
    def log_loss(self) -> float:
        """The mean of -ln(probability given to the true class). Lower is better."""
        return self._sums.means()[0]

    @property
    def brier_score(self) -> float:
        """The mean squared difference between probability and outcome. Lower is better."""
        return self._sums.means()[1]

    def reliability(
        self, bins: int = 10, by: calibration.Binning = "width"
    ) -> calibration.Reliability:
        """How often rows are positive, in a number of bins of equal width that divides 300."""
        return _reliability(self._sums, bins, by)

    def at(self, threshold: float) -> ConfusionMatrix[L]:
        """The matrix of `scores >= threshold`. A threshold inside a pool is refused."""
        matrix = super().at(threshold)
        low, high, _, _ = self._summary.pools.table
        rounded = threshold if self._precision is None else self._precision.rounded(threshold)
        with np.errstate(over="ignore"):
            cut = float(self.positives.values.dtype.type(rounded))
        pool = int(high.searchsorted(cut))
        if pool < len(low) and low[pool] < cut:
            raise InputError(
                f"The scores from {low[pool]} to {high[pool]} were pooled, so the matrix at "
                f"{threshold} is not known. That at {low[pool]} is, as at any of the thresholds. ",
                *_KEEP_ROWS_ADVICE,
            )
        return matrix

    @cached_property
    def _areas(self) -> tuple[float, float]:
        return self._summary.areas(self._lean)

    @property
    def _sums(self) -> CalibrationSums:
        if not self.logits:
            self._summary.check_probabilities()
        return self._summary.sums

    @property
    def _is_pooled(self) -> bool:
        return self._summary.pools.level > 0

    def _with_lean(self, lean: int) -> Self:
        """The curves of the best order within every pool (1), or of the worst (-1)."""
        negatives, positives = self._summary.sides(self.positives.values.dtype, self.weighted, lean)
        return attrs.evolve(self, positives=positives, negatives=negatives, lean=lean)

    def __reduce__(self) -> tuple[Any, ...]:
        # The inherited way passes every field by position, and ours go by name.
        return partial(PooledCurves, **_fields(self)), ()

    def _tables(self) -> list[DisplayTable]:
        return _with_error_note(super()._tables(), self)


class _NoRows:
    """Stands where `CurvesByClass` has its rows, and knows only how many each class had."""

    weights = None

    def __init__(self, summaries: Sequence[Summary]) -> None:
        # The third row of a table of pools holds the positive rows of each pool.
        self._support = np.array([summary.pools.table[2].sum() for summary in summaries])

    def support(self) -> Floats:
        return self._support.copy()


@attrs.frozen(slots=False, eq=False, repr=False, kw_only=True)
class PooledCurvesByClass(CurvesByClass[L]):
    """The curves of a `ScoreTally` of several classes that no longer has its rows.

    Top-k accuracy and calibration are exact.
    """

    _summaries: tuple[Summary, ...]
    _sums: ClassSums
    _dtype: np.dtype[Any]
    _weighted: bool
    _were_clustered: bool
    _lean: int = 0

    @classmethod
    def of(
        cls,
        like: CurvesByClass[L],
        summaries: tuple[Summary, ...],
        sums: ClassSums,
        clustered: bool,
    ) -> "PooledCurvesByClass[L]":
        """Pooled curves with the labels, the options and the kind of rows of `like`."""
        fields = _fields(like)
        fields["rows"] = _NoRows(summaries)
        return cls(
            **fields,
            summaries=summaries,
            sums=sums,
            dtype=like._rows.scores.dtype,
            weighted=like.weighted,
            were_clustered=clustered,
        )

    @property
    def weighted(self) -> bool:
        """Whether the rows have weights."""
        return self._weighted

    @property
    def roc_auc_error(self) -> float:
        """The most by which any class's AUC, and so any mean of them, can be off."""
        return max(summary.auc_error() for summary in self._summaries)

    @property
    def roc_auc_one_vs_one(self) -> float:
        """Refused for more than two classes, since it needs the rows."""
        if len(self) > 2:
            raise TooFewRowsError(
                "roc_auc_one_vs_one needs the rows, and the tally has summed them. ",
                *_KEEP_ROWS_ADVICE,
            )
        return self.roc_auc.macro

    def top_k_accuracy(self, k: int) -> float:
        """Share of rows whose class is among the `k` highest scores."""
        check_integer("k", k, 1)
        places = self._sums.places
        return min(float(places[:k].sum() / (places.sum() or np.nan)), 1.0)

    @property
    def log_loss(self) -> float:
        """The mean of -ln(probability given to the true class). Lower is better."""
        return self._calibration_sums.means()[0]

    @property
    def brier_score(self) -> float:
        """The mean squared error summed over classes, halved for two, as in `curves`."""
        return self._calibration_sums.means()[1]

    def reliability(
        self, bins: int = 10, by: calibration.Binning = "width"
    ) -> calibration.Reliability:
        """How often the top class is right, in a number of equal bins that divides 300."""
        return _reliability(self._calibration_sums, bins, by)

    @property
    def _calibration_sums(self) -> CalibrationSums:
        """The sums for calibration, which are refused unless the scores are probabilities."""
        if not self._sums.proper:
            for summary in self._summaries:
                summary.check_probabilities()
            raise InputError(
                "A row's scores do not add up to 1, so they are not the probabilities of the "
                "classes. Pass a column for every class, or divide each row by its sum."
            )
        return self._sums.top

    @cached_property
    def _areas(self) -> Floats:
        return np.array([summary.areas(self._lean) for summary in self._summaries])

    def __getitem__(self, label: object) -> Curves[Label]:
        code = code_of(label, self._codes)
        summary = self._summaries[code]
        plain = self._against_rest(code, summary.sides(self._dtype, self.weighted, self._lean))
        return with_summary(plain, summary, self._lean, self._were_clustered)

    @property
    def _is_pooled(self) -> bool:
        return any(summary.pools.level for summary in self._summaries)

    def _with_lean(self, lean: int) -> Self:
        return attrs.evolve(self, lean=lean)

    def _tables(self) -> list[DisplayTable]:
        return _with_error_note(super()._tables(), self)


def _reliability(
    sums: CalibrationSums, bins: int, by: calibration.Binning
) -> calibration.Reliability:
    check_choice("by", by, ("width", "rows"))
    check_integer("bins", bins, 1)
    if by == "rows" or BINS % bins:
        raise InputError(
            "The tally has summed its rows, so reliability takes only bins of equal width "
            f"whose number divides {BINS}, such as 10, 15, 20 or 100. ",
            *_KEEP_ROWS_ADVICE,
        )
    edges = np.arange(bins + 1) / bins
    merged_bins = sums.bins.reshape(3, bins, -1).sum(2)
    return calibration.reliability_of_bins(edges, *merged_bins)


def with_summary(plain: Curves[L], summary: Summary, lean: int, clustered: bool) -> Curves[L]:
    """Mark the curves of a summary's `sides` as pooled, if the summary lost anything.

    If no scores were pooled and the rows have no weights or clusters, a count of each score is as
    good as the rows, and the curves stay plain.
    """
    if not (summary.pools.level or plain.weighted or clustered):
        return plain
    return PooledCurves(**_fields(plain), summary=summary, lean=lean)


def _fields(curves: Curves[Any] | CurvesByClass[Any]) -> dict[str, Any]:
    """The arguments that would make these curves again."""
    return {field.alias: getattr(curves, field.name) for field in attrs.fields(type(curves))}


def _with_error_note(
    tables: list[DisplayTable], curves: PooledCurves[Any] | PooledCurvesByClass[Any]
) -> list[DisplayTable]:
    """Add to the first table's note how far pooling may have moved the AUC."""
    if not curves._is_pooled:
        return tables
    notes = tables[0].note, f"scores were pooled: roc_auc is within {curves.roc_auc_error:.1e}"
    return [attrs.evolve(tables[0], note="; ".join(filter(None, notes))), *tables[1:]]


def refuse_pooled(curves: Curves[Any] | CurvesByClass[Any]) -> None:
    """Refuse curves that no longer say how their rows vary."""
    if isinstance(curves, PooledCurves | PooledCurvesByClass):
        raise TooFewRowsError(
            "An interval or a safe threshold needs the rows, and the tally has summed them. ",
            *_KEEP_ROWS_ADVICE,
        )


def value_range(
    curves: Curves[Any] | CurvesByClass[Any], metric: str | ScoreMetric
) -> tuple[float, float]:
    """The least and the most that a metric can be on the rows behind some curves.

    This is the doubt that pooling leaves, and not that of sampling, for which there is `interval`.

    Args:
        curves: Curves of one class or of several, pooled or not.
        metric: A name or a `ScoreMetric`.

    Returns:
        Both ends, which are equal if the value is exact, and NaN if it is undefined.

    Raises:
        TooFewRowsError: If scores were pooled and no bound is known, as for a metric of your own.

    >>> value_range(curves([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4]), "roc_auc")
    (0.75, 0.75)
    """
    score_metric = find_score_metric(metric)
    if not (isinstance(curves, PooledCurves | PooledCurvesByClass) and curves._is_pooled):
        value = score_metric(curves)
        return value, value
    if not isinstance(score_metric, KnownScoreMetric):
        raise TooFewRowsError(
            f"The scores were pooled, and how far that moves {score_metric.name} is not known. ",
            *_KEEP_ROWS_ADVICE,
        )
    # Each of our metrics is either summed exactly, or can only gain when a positive row moves up.
    low, high = (score_metric(curves._with_lean(lean)) for lean in (-1, 1))
    return min(low, high), max(low, high)
