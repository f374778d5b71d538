"""The arithmetic on a matrix of scores, with a column for each class."""

from typing import NamedTuple

import numpy as np

from tallymark._engine import fan_out, over_rows
from tallymark._engine.arrays import Array, Floats
from tallymark._engine.ranking import Ranked, areas, rank_by_class, ranked
from tallymark._engine.rows import blocks, row_standings
from tallymark._engine.sums import sorted_with_order
from tallymark.metrics.losses import (
    Loss,
    check_probabilities,
    check_sums,
    each_log_loss,
    sigmoid,
    squared_error_of_given,
    surprise,
    total_loss,
    total_surprise,
)

_AT_ONCE = 1 << 16


class ClassScores(NamedTuple):
    """Scores of shape (rows, classes), each row's true column, and the rows' weights."""

    scores: Array
    codes: Array
    weights: Array | None

    def support(self) -> Floats:
        return np.bincount(self.codes, self.weights, self.scores.shape[1]).astype(np.float64)

    def mean(self, values: Array) -> float:
        """The weighted mean of a value for each row."""
        total = len(values) if self.weights is None else self.weights.sum(dtype=np.float64)
        return float(np.average(values, weights=self.weights)) if total else np.nan

    def true_class_scores(self) -> Array:
        """Each row's score for its true class."""
        true_scores: Array = self.scores[np.arange(len(self.codes)), self.codes]
        return true_scores

    def sides(self, code: int) -> list[Ranked]:
        """One column's sorted scores: of the other classes' rows, and then of its own class's."""
        in_class = (self.codes == code).view(np.int8)
        return rank_by_class(self.scores[:, code], in_class, 2, self.weights)

    def probabilities(self, logits: bool) -> "ClassScores":
        """The rows as probabilities. Scores that are not logits are checked to be probabilities."""
        if logits:
            return self._replace(scores=sigmoid(self.scores))
        if self.scores.size:
            check_probabilities(self.scores.min(), self.scores.max())
            check_sums(self.scores)
        return self

    def log_loss(self, logits: bool) -> float:
        """The mean log loss of log-odds, or of probabilities that have been checked."""
        if logits:
            total = total_surprise(self.true_class_scores(), self.weights)
        else:
            total = total_log_loss(self)
        return self._per_row(total)

    def brier_score(self) -> float:
        """The mean squared error of probabilities, summed over the classes and halved for two."""
        return self._per_row(total_squared_error(self)) / self._brier_divisor

    def _per_row(self, total: float) -> float:
        """A total divided by the weight of all rows, or NaN if they have none."""
        return total / (float(self.support().sum()) or np.nan)

    @property
    def _brier_divisor(self) -> int:
        return 2 if self.scores.shape[1] == 2 else 1

    def each_log_loss(self, logits: bool) -> Floats:
        return each_log_loss(self.true_class_scores(), True, logits)

    def each_squared_error(self, logits: bool) -> Floats:
        rows = self.probabilities(logits)
        squares = np.einsum("ij,ij->i", rows.scores, rows.scores, dtype=np.float64)
        errors: Floats = (squares + 1 - 2 * rows.true_class_scores()) / self._brier_divisor
        return errors

    def top_k_hits(self, k: int) -> Floats:
        """For each row, the chance that its class is in the top `k`, with ties broken at random."""
        above, tied, _ = standings(self)
        hits: Floats = ((min(k, self.scores.shape[1]) - above) / tied).clip(0, 1)
        return hits

    def top_class(self) -> tuple[Ranked, Ranked]:
        """The top class's sorted scores: where it is right, and where it is wrong."""
        right = (self.scores.argmax(axis=1) == self.codes).view(np.int8)
        wrong_ones, right_ones = rank_by_class(self.scores.max(axis=1), right, 2, self.weights)
        return right_ones, wrong_ones


def one_vs_rest_areas(rows: ClassScores) -> Floats:
    """ROC AUC and average precision, in a row for each class."""
    classes = range(rows.scores.shape[1])
    large = rows.scores.size > 1 << 16
    return np.array(fan_out(lambda code: areas(*rows.sides(code)[::-1]), classes, pays=large))


def pairwise_auc(rows: ClassScores) -> Floats:
    """At [i, j], the AUC of column i for class i against class j. NaN without rows of both."""
    scores, codes, weights = rows
    classes = scores.shape[1]
    counted = np.arange(len(codes)) if weights is None else np.flatnonzero(weights)
    ordered, order = sorted_with_order(codes[counted].astype(np.int64))
    members = np.split(counted[order], ordered.searchsorted(np.arange(1, classes)))
    member_weights = [None if weights is None else weights[class_rows] for class_rows in members]

    def against_each(code: int) -> list[float]:
        sides = list(
            map(ranked, (scores[:, code][class_rows] for class_rows in members), member_weights)
        )
        return [np.nan if side is sides[code] else areas(sides[code], side)[0] for side in sides]

    return np.array(fan_out(against_each, range(classes), pays=len(codes) > 4096 * classes))


def total_log_loss(rows: ClassScores, loss: Loss = surprise) -> float:
    """The log loss, summed over the rows."""
    return total_loss(rows.true_class_scores(), rows.weights, True, loss)


def total_squared_error(rows: ClassScores) -> float:
    """The Brier score, summed over the rows and classes."""
    return sum(
        total_loss(column, rows.weights, rows.codes == code, squared_error_of_given)
        for code, column in enumerate(rows.scores.T)
    )


def standings(rows: ClassScores) -> Array:
    """For each row, how many scores are above its true class's, tied with it, and tied later."""
    out = np.empty((3, len(rows.codes)), np.int32)
    over_rows(
        lambda part: row_standings(rows.scores[part], rows.codes[part], *out[:, part]),
        len(rows.codes),
        max(1, (1 << 18) // rows.scores.shape[1]),
    )
    return out


def softmax_log_odds(logits: Array) -> Floats:
    """For rows of logits, the log-odds of each class's softmax probability against the rest."""
    out = np.empty(logits.shape, order="F")
    step = max(1, _AT_ONCE // logits.shape[1])

    def fill(rows: slice) -> None:
        for block in blocks(rows, step):
            out[block] = _log_odds(np.ascontiguousarray(logits[block], np.float64))

    over_rows(fill, len(logits), step)
    return out


def _log_odds(logits: Floats) -> Floats:
    # Summed in sorted order, rows that differ only in the order of their classes tie exactly.
    ordered = np.sort(logits, axis=1)
    top, second = ordered[:, -1:], ordered[:, -2:-1]
    lead = _difference(top, second)
    behind = _difference(logits, top)
    # The top class's rivals are summed apart: taken from the total, they would round to nothing.
    rivals = np.exp(_difference(ordered[:, :-1], second)).sum(axis=1, keepdims=True)
    others = 1 + rivals * np.exp(-lead) - np.exp(behind)
    odds: Floats = np.where(behind == 0, lead - np.log(rivals), behind - np.log(others.clip(1)))
    return odds


def _difference(first: Floats, second: Floats) -> Floats:
    """The difference, which is 0 between equal infinities."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(first == second, 0, first - second)
