"""All that is kept of scores without their rows: pools of neighbours, and sums for calibration."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tallymark._engine import fan_out
from tallymark._engine.arrays import Floats, Precision
from tallymark._engine.pools import Pools
from tallymark._engine.ranking import Ranked
from tallymark._engine.rows import blocks
from tallymark.errors import InputError
from tallymark.metrics import losses
from tallymark.metrics.class_scores import ClassScores, standings

BINS = 300
"""Calibration is summed in this many bins, which make up 10, 15, 20, 25, 50 or 100 wider ones."""

_AT_ONCE = 1 << 16


class CalibrationSums(NamedTuple):
    """What calibration needs of the rows, summed before their scores are pooled.

    Attributes:
        losses: The totals of log loss and of squared error.
        bins: For each of the `BINS`: its positive rows, its others, and their total probability.
    """

    losses: Floats
    bins: Floats

    @classmethod
    def zero(cls) -> "CalibrationSums":
        return cls(np.zeros(2), np.zeros((3, BINS)))

    @classmethod
    def of(
        cls,
        means: Sequence[float],
        positives: Ranked,
        negatives: Ranked,
        precision: Precision | None,
    ) -> "CalibrationSums":
        """From the mean losses of some rows, and their sorted probabilities."""
        edges = np.arange(1, BINS) / BINS
        bins = np.zeros((3, BINS))
        cuts = edges if precision is None else precision.rounded(edges)
        for row, (values, weights) in enumerate((positives, negatives)):
            starts = np.append(0, values.searchsorted(cuts.astype(values.dtype), "right"))
            sizes = np.diff(starts, append=len(values))
            used = sizes > 0
            probabilities = values.clip(0, 1)
            if weights is not None:
                probabilities = probabilities * weights
            firsts = starts[used]
            bins[row, used] = sizes[used] if weights is None else np.add.reduceat(weights, firsts)
            bins[2, used] += np.add.reduceat(probabilities, firsts, dtype=np.float64)
        rows = bins[:2].sum()
        return cls(np.multiply(means, rows) if rows else np.zeros(2), bins)

    @classmethod
    def of_sides(
        cls, positives: Ranked, negatives: Ranked, logits: bool, precision: Precision | None
    ) -> "CalibrationSums":
        """From the sorted scores of one class, a block at a time."""
        total = cls.zero()
        longest = max(len(positives.values), len(negatives.values))
        for part in blocks(slice(0, longest), 4 * _AT_ONCE):
            sides = positives.rows(part), negatives.rows(part)
            try:
                means = losses.log_loss(*sides, logits), losses.brier_score(*sides, logits)
            except InputError:  # they are not probabilities, which `check_probabilities` reports
                return cls.zero()
            probabilities = losses.as_probabilities(*sides, logits)
            total = total.plus(cls.of(means, *probabilities, None if logits else precision))
        return total

    def plus(self, other: "CalibrationSums") -> "CalibrationSums":
        return CalibrationSums(self.losses + other.losses, self.bins + other.bins)

    def means(self) -> list[float]:
        """Log loss and the Brier score."""
        return [float(total / (self.bins[:2].sum() or np.nan)) for total in self.losses]


class Summary(NamedTuple):
    """All that is kept of one column of scores."""

    pools: Pools
    sums: CalibrationSums

    @classmethod
    def empty(cls) -> "Summary":
        return cls(Pools(np.zeros((4, 0))), CalibrationSums.zero())

    def including(
        self, sides: tuple[Ranked, Ranked], logits: bool, precision: Precision | None, most: int
    ) -> "Summary":
        """The summary with the sorted scores of some more positives and negatives added."""
        steps: list[Callable[[], Any]] = [
            lambda: self.pools.including(*sides, most),
            lambda: self.sums.plus(CalibrationSums.of_sides(*sides, logits, precision)),
        ]
        large = sum(len(side.values) for side in sides) > 1 << 17
        return Summary(*fan_out(lambda step: step(), steps, pays=large))

    def plus(self, other: "Summary", most: int) -> "Summary":
        return Summary(self.pools.plus(other.pools, most), self.sums.plus(other.sums))

    def sides(self, dtype: np.dtype[Any], weighted: bool, lean: int = 0) -> list[Ranked]:
        """The negatives and the positives, each at the lowest score of its pool.

        A `lean` of 1 puts the positives at the highest instead, and -1 the negatives.
        """
        low, high, positives, negatives = self.pools.table
        return [
            Ranked(
                (high if lean == lean_to_high else low)[amounts > 0].astype(dtype, copy=False),
                amounts[amounts > 0].astype(np.float64 if weighted else np.int64, copy=False),
            )
            for amounts, lean_to_high in ((negatives, -1), (positives, 1))
        ]

    def auc_error(self) -> float:
        """The most that pooling can have moved ROC AUC.

        A positive and a negative in one pool count as a half, and are truly worth 0 to 1.
        """
        low, high, positives, negatives = self.pools.table
        pairs = 2 * positives.sum() * negatives.sum()
        return float((positives * negatives)[low < high].sum() / pairs) if pairs else 0.0

    def areas(self, lean: int = 0) -> tuple[float, float]:
        """ROC AUC and average precision.

        The rows of a pool count as tied. A `lean` of 1 gives the upper bounds instead, and -1 the
        lower bounds.
        """
        table = self.pools.table[:, ::-1]
        tp = fp = pairs = precisions = 0.0
        for part in blocks(slice(0, table.shape[1]), _AT_ONCE):
            low, high, positives, negatives = table[:, part]
            tps = np.append(tp, positives).cumsum()
            fps = np.append(fp, negatives).cumsum()
            tp, fp = float(tps[-1]), float(fps[-1])
            doubtful = (low < high) & (positives > 0)
            negatives_ahead = np.where(doubtful, fps[:-1], fps[1:]) if lean > 0 else fps[1:]
            earned = positives * (tps[1:] / (tps[1:] + negatives_ahead))
            if lean < 0:  # at worst, the positives come one by one after all the negatives
                doubtful &= negatives_ahead > 0
                hits, alarms = positives[doubtful], negatives_ahead[doubtful]
                earned[doubtful] = hits - alarms * np.log1p(hits / (tps[:-1][doubtful] + alarms))
            pairs += float((negatives * (tps[:-1] + tps[1:])).sum())
            precisions += float(earned.sum())
        auc = pairs / (2 * tp * fp or np.nan)
        if lean:
            auc += lean * self.auc_error()
        return float(np.clip(auc, 0, 1)), float(np.clip(precisions / (tp or np.nan), 0, 1))

    def check_probabilities(self) -> None:
        if self.pools.table.size:
            losses.check_probabilities(self.pools.table[0, 0], self.pools.table[1, -1])


class ClassSums(NamedTuple):
    """The sums that need all of a row's scores together, when there are several classes.

    Attributes:
        top: The losses of the rows, and the bins of their top class.
        places: The weight of the rows whose true class ranked first, second, and so on.
        proper: Whether the scores of every row were probabilities that add up to 1.
    """

    top: CalibrationSums
    places: Floats
    proper: bool = True

    @classmethod
    def of(cls, scored: ClassScores, logits: bool, precision: Precision | None) -> "ClassSums":
        size = scored.scores.shape[1]
        above, tied, _ = standings(scored)
        shares = (1 if scored.weights is None else scored.weights) / tied
        places = np.bincount(above, shares, size).astype(np.float64)
        for step in range(1, tied.max(initial=0)):  # a tie shares its places equally
            above, shares, tied = (values[tied > step] for values in (above, shares, tied))
            places += np.bincount(above + step, shares, size)
        try:
            probabilities = scored.probabilities(logits)
        except InputError:
            return cls(CalibrationSums.zero(), places, proper=False)
        means = scored.log_loss(logits), probabilities.brier_score()
        return cls(CalibrationSums.of(means, *probabilities.top_class(), precision), places)

    def plus(self, other: "ClassSums") -> "ClassSums":
        proper = self.proper and other.proper
        return ClassSums(self.top.plus(other.top), self.places + other.places, proper)
