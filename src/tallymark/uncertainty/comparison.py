"""`compare` and `compare_auc`: is one model really better than another on the same rows?"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, TypeAlias, TypeVar, overload

import attrs
import numpy as np

from tallymark.counts.confusion import as_matrix
from tallymark.counts.entries import Entries, count_entries, read_columns
from tallymark.counts.per_class import PerClass
from tallymark.counts.rules import Ignore, Missing, Rules
from tallymark.errors import TooFewRowsError, quoted
from tallymark.inputs.column import Order
from tallymark.inputs.containers import Column, SupportsArray
from tallymark.inputs.seeds import seeded
from tallymark.inputs.values import Label
from tallymark.render.tables import Shown, Table, number
from tallymark.scores.curves import positive_rows
from tallymark.scores.reading import MissingScores, read_scored
from tallymark.uncertainty.bounds import Interval, check_level, two_sided_p, z_value
from tallymark.uncertainty.delong import paired_auc
from tallymark.uncertainty.resampling import Sample

Verdict: TypeAlias = Literal["better", "worse", "inconclusive"]
K = TypeVar("K")
_DRAWS = 20_000
_SHOWN = 10


@attrs.frozen(repr=False, unsafe_hash=False)
class Difference(Shown):
    """A candidate against a baseline.

    Attributes:
        metric: The metric's name.
        baseline: The baseline's value.
        candidate: The candidate's value.
        difference: The candidate's value less the baseline's, with its interval.
        p_value: The chance of a difference this large between equally good models. Among several
            candidates it has Holm's correction; the interval does not.
        higher_is_better: The metric's direction.
    """

    metric: str
    baseline: float
    candidate: float
    difference: Interval
    p_value: float
    higher_is_better: bool = True

    @property
    def verdict(self) -> Verdict:
        """What can be said of the candidate, at the interval's level."""
        if self.p_value >= 1 - self.difference.level:
            return "inconclusive"
        return "better" if (self.difference.estimate > 0) == self.higher_is_better else "worse"

    def _tables(self) -> list[Table]:
        rows = [
            ["baseline", number(self.baseline)],
            ["candidate", number(self.candidate)],
            ["difference", str(self.difference)],
            ["p-value", number(self.p_value)],
        ]
        return [Table([], rows, title=f"{self.metric}: {self.verdict}", labelled=2)]


@attrs.frozen(repr=False, unsafe_hash=False)
class Comparison(Difference):
    """A `Difference` between predicted labels, with the rows that changed.

    Attributes:
        won: By true class, the rows that only the candidate got right.
        lost: By true class, the rows that only the baseline got right.
    """

    won: PerClass[Label] = attrs.field(kw_only=True)
    lost: PerClass[Label] = attrs.field(kw_only=True)

    def _tables(self) -> list[Table]:
        won, lost = self.won.array.astype(int), self.lost.array.astype(int)
        top = np.sort(np.argsort(-abs(won - lost), kind="stable")[:_SHOWN])
        rows = [[str(self.won.labels[i]), f"{won[i]:,}", f"{lost[i]:,}"] for i in top]
        footer = [["all classes", f"{won.sum():,}", f"{lost.sum():,}"]]
        return [
            *Difference._tables(self),
            Table(["class", "rows won", "rows lost"], rows, footer=footer),
        ]


D = TypeVar("D", bound=Difference)


@overload
def compare(
    truth: Column,
    baseline: Column,
    candidate: Mapping[K, Column],
    metric: str = "accuracy",
    *,
    level: float = 0.95,
    seed: int = 0,
    labels: Iterable[object] | None = None,
    missing: Missing = "raise",
    ignore: Ignore = None,
) -> dict[K, Comparison]: ...
@overload
def compare(
    truth: Column,
    baseline: Column,
    candidate: Sequence[object] | Iterator[object] | SupportsArray,
    metric: str = "accuracy",
    *,
    level: float = 0.95,
    seed: int = 0,
    labels: Iterable[object] | None = None,
    missing: Missing = "raise",
    ignore: Ignore = None,
) -> Comparison: ...
def compare(
    truth: Column,
    baseline: Column,
    candidate: Column | Mapping[K, Column],
    metric: str = "accuracy",
    *,
    level: float = 0.95,
    seed: int = 0,
    labels: Iterable[object] | None = None,
    missing: Missing = "raise",
    ignore: Ignore = None,
) -> Comparison | dict[K, Comparison]:
    """Test a candidate's predictions against a baseline's, on any metric of the catalogue.

    Pass several candidates as a mapping by name, and get their comparisons by name, with Holm's
    correction. Accuracy gets the exact McNemar test. Under `missing="drop"`, a row that either
    model did not predict is left out for both.
    """
    check_level(level)
    rules = Rules.of(labels, missing, ignore)

    def against(name: str, predicted: Column) -> Comparison:
        columns, _ = read_columns(None, truth=truth, baseline=baseline, **{name: predicted})
        entries = count_entries(columns, None, rules)
        order = rules.arrange(entries.labels, [column.order for column in columns])
        return compare_entries(entries, order, metric, level, seed)

    if isinstance(candidate, Mapping):
        return holm({key: against(f"candidate {quoted(key)}", x) for key, x in candidate.items()})
    return against("candidate", candidate)


def compare_entries(
    entries: Entries, order: Order, name: str, level: float, seed: int
) -> Comparison:
    """`compare` for counted rows of truth, baseline and candidate."""
    entries = entries.in_order(order)
    old, new = as_matrix(entries, order, 1), as_matrix(entries, order, 2)
    metric = old.find_metric(name)
    kept = slice(None) if entries.kept is None else entries.kept
    (truth, before, after), counts = (codes[kept] for codes in entries.codes), entries.counts[kept]
    if not old.total:
        raise TooFewRowsError("There are no rows to compare the models on.")

    def by_class(what: str, right: object, wrong: object) -> PerClass[Label]:
        changed = (truth == right) & (truth != wrong)
        rows = np.bincount(truth[changed], counts[changed], len(order.labels)).astype(np.int64)
        return PerClass(what, order.labels, rows, old.support.array, np.sign(old.support.array))

    won, lost = by_class("won", after, before), by_class("lost", before, after)
    if name == "accuracy":
        difference, p = _mcnemar(
            int(won.array.sum()), int(lost.array.sum()), int(old.total), level, seed
        )
    else:
        spread = Sample(metric, len(order.labels), (truth, before, after), counts).spread(None)
        reach = metric.high - metric.low
        low, high = np.clip(spread.normal_ends(level), -reach, reach).tolist()
        difference, p = Interval(spread.estimate, low, high, spread.method, level), spread.p_value()
    values = old.metric(name), new.metric(name)
    return Comparison(name, *values, difference, p, metric.higher_is_better, won=won, lost=lost)


def _mcnemar(won: int, lost: int, rows: int, level: float, seed: int) -> tuple[Interval, float]:
    """The exact test, and an interval that rules out zero when the test does."""
    from scipy.special import betainc

    p = (
        1.0
        if won == lost
        else min(1.0, 2 * float(betainc(max(won, lost), min(won, lost) + 1, 0.5)))
    )
    # With one unseen row against each end, these draws pass zero with the test's own chance.
    wins, losses, ties, unseen = (
        seeded(seed).standard_gamma([won, lost, rows - won - lost, 1], (_DRAWS, 4)).T
    )
    total, tail = wins + losses + ties + unseen, (1 - level) / 2
    low = float(np.quantile((wins - losses - unseen) / total, tail))
    high = float(np.quantile((wins - losses + unseen) / total, 1 - tail))
    if (p < 1 - level) != (low > 0 or high < 0):  # the draws' own noise, in a borderline case
        nudge = 1e-12 if p < 1 - level else 0.0
        low, high = (nudge, high) if won > lost else (low, -nudge)
    return Interval((won - lost) / rows, low, high, "mcnemar", level), p


def holm(results: Mapping[K, D]) -> dict[K, D]:
    """The results, with p-values that allow for how many were tried."""
    adjusted: dict[K, D] = {}
    floor = 0.0
    for rank, key in enumerate(sorted(results, key=lambda key: results[key].p_value)):
        floor = max(floor, min(1.0, results[key].p_value * (len(results) - rank)))
        adjusted[key] = attrs.evolve(results[key], p_value=floor)
    return {key: adjusted[key] for key in results}


def compare_auc(
    truth: Column,
    baseline: Column,
    candidate: Column,
    positive: object = None,
    *,
    level: float = 0.95,
    missing: MissingScores = "raise",
) -> Difference:
    """DeLong's paired test of two models' scores on the same rows.

    `positive` is as for `curves`.
    """
    check_level(level)
    rows = read_scored(truth, {"baseline": baseline, "candidate": candidate}, None, missing)
    old, new, error = paired_auc(
        rows.scores[0], rows.scores[1], positive_rows(rows.truth, positive)[1]
    )
    change, reach = new - old, z_value(level) * error
    p = two_sided_p(abs(change) / error) if error else float(change == 0)
    span = Interval(change, max(change - reach, -1.0), min(change + reach, 1.0), "delong", level)
    return Difference("roc_auc", old, new, span, p)
