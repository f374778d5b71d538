"""What a paired test finds, and the correction for having made several."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias, TypeVar

import attrs
import numpy as np

from tallymark.counts.display import row_notes
from tallymark.counts.per_class import PerClass
from tallymark.errors import quoted
from tallymark.inputs.values import Label
from tallymark.render.tables import DisplayTable, Shown, amount, number
from tallymark.uncertainty.bounds import Interval

K = TypeVar("K")

Verdict: TypeAlias = Literal["better", "worse", "inconclusive"]
"""What a test shows of the candidate, against the baseline."""
_MOST_CLASSES_SHOWN = 10
UNCORRECTED = "Intervals are uncorrected, and the verdict follows the p-value."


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
        dropped: How many rows `missing="drop"` left out.
        ignored: How many rows `ignore=` left out.
        family: Among how many candidates the p-value has Holm's correction. With 1, it has none.

    >>> import tallymark
    >>> truth = [0, 1] * 20
    >>> found = tallymark.compare(truth, [0] * 40, truth)
    >>> found.baseline, found.candidate, found.difference.estimate
    (0.5, 1.0, 0.5)
    """

    metric: str
    baseline: float
    candidate: float
    difference: Interval
    p_value: float
    higher_is_better: bool = True
    dropped: int = 0
    ignored: int = attrs.field(default=0, eq=False)
    family: int = 1

    def __attrs_post_init__(self) -> None:
        named = self.difference._named(f"difference in {self.metric}")
        object.__setattr__(self, "difference", named)

    @property
    def verdict(self) -> Verdict:
        """What can be said of the candidate, at the interval's level.

        >>> import tallymark
        >>> truth = [0, 1] * 20
        >>> found = tallymark.compare(truth, [0] * 40, truth)
        >>> found.verdict
        'better'
        """
        if self.p_value >= 1 - self.difference.level:
            return "inconclusive"
        return "better" if (self.difference.estimate > 0) == self.higher_is_better else "worse"

    @property
    def clusters(self) -> str:
        """What was taken as independent, such as `"1,502 artists"`. Empty if it was the rows.

        >>> import tallymark
        >>> truth, ids = [0, 1] * 40, [i // 2 for i in range(80)]
        >>> tallymark.compare(truth, [0] * 80, truth, clusters=ids).clusters
        '40 clusters'
        """
        return self.difference.clusters

    def rows_needed(self, difference: float, power: float = 0.8) -> int:
        """How many rows like these would show a true difference of some size.

        The answer rests on how much these two models disagree here. It assumes the same level,
        and the same number of candidates.

        Args:
            difference: The smallest difference in the metric that matters, such as 0.01.
            power: The chance with which the verdict should find it.

        Returns:
            The rows in all or, if the sample has clusters, the number of clusters.

        >>> old, new = [1, 0, 1, 1, 1] * 40, [0, 1, 1, 1, 1] * 40
        >>> compare([1] * 200, old, new).rows_needed(0.05)
        1304
        """
        return self.difference.noise.units_needed(difference, self._tail, power)

    @property
    def _tail(self) -> float:
        return (1 - self.difference.level) / 2 / self.family

    def _sensitivity_note(self) -> str:
        """For an inconclusive verdict, what difference the sample could have shown."""
        noise = self.difference.noise
        if self.verdict != "inconclusive" or not noise.units:
            return ""
        detectable = noise.reach(noise.units, self._tail, 0.8)
        if detectable > max(1, abs(self.baseline)):
            return "This sample is too small to show a difference."
        smallest = number(detectable)
        return f"This sample would show a true difference of {smallest} or more, 4 times in 5."

    def _tables(self) -> list[DisplayTable]:
        rows = [
            ["baseline", number(self.baseline)],
            ["candidate", number(self.candidate)],
            ["difference", str(self.difference)],
            ["p-value", number(self.p_value)],
        ]
        notes = row_notes(self.dropped, self.ignored)
        if self.family > 1:
            notes.append(
                f"p-value with Holm's correction for {self.family:,} candidates. {UNCORRECTED}"
            )
        title = f"{self.metric}: {self.verdict}"
        note = "\n".join(filter(None, [", ".join(notes), self._sensitivity_note()]))
        return [DisplayTable([], rows, title=title, note=note, prose=True)]


@attrs.frozen(repr=False, unsafe_hash=False)
class Comparison(Difference):
    """A `Difference` between predicted labels, with the rows that changed.

    Attributes:
        won: By true class, the rows that only the candidate got right, or their weight.
        lost: By true class, the rows that only the baseline got right, or their weight. With
            several labels a row, both count each label's decisions, so a row may be under several.

    >>> import tallymark
    >>> truth = [0, 1] * 20
    >>> found = tallymark.compare(truth, [0] * 40, truth)
    >>> dict(found.won), dict(found.lost)
    ({0: 0, 1: 20}, {0: 0, 1: 0})
    """

    won: PerClass[Label] = attrs.field(kw_only=True)
    lost: PerClass[Label] = attrs.field(kw_only=True)
    _multilabel: bool = attrs.field(default=False, kw_only=True)

    def _tables(self) -> list[DisplayTable]:
        won, lost = self.won.array, self.lost.array
        top = np.sort(np.argsort(-abs(won - lost), kind="stable")[:_MOST_CLASSES_SHOWN])
        rows = [[str(self.won.labels[i]), amount(won[i]), amount(lost[i])] for i in top]
        # With several labels a row, a model decides on each, so the sum is not of rows.
        if self._multilabel:
            each, every, unit = "label", "labels", "decisions"
        else:
            each, every, unit = "class", "classes", "rows"
        if self.won._values.dtype.kind == "f":
            unit = "weight"
        footer = [[f"sum over {every}", amount(won.sum()), amount(lost.sum())]]
        changes = DisplayTable([each, f"{unit} won", f"{unit} lost"], rows, footer=footer)
        return [*Difference._tables(self), changes]


D = TypeVar("D", bound=Difference)


def holm(results: Mapping[K, D]) -> dict[K, D]:
    """The results, with Holm's correction of their p-values for how many were tested."""
    adjusted: dict[K, D] = {}
    floor = 0.0
    for rank, key in enumerate(sorted(results, key=lambda key: results[key].p_value)):
        floor = max(floor, min(1.0, results[key].p_value * (len(results) - rank)))
        adjusted[key] = attrs.evolve(results[key], p_value=floor, family=len(results))
    return {key: adjusted[key] for key in results}


def each_candidate(test: Callable[[str, Any], D], candidates: Mapping[K, Any]) -> dict[K, D]:
    """Test each candidate, and apply Holm's correction.

    `test` takes what an error should call a candidate, and then the candidate.
    """
    return holm({key: test(f"candidate {quoted(key)}", model) for key, model in candidates.items()})
