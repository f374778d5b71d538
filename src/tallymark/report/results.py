"""What a command found: a result for each model, and what is said about them all."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import attrs

from tallymark.counts.by_group import ByGroup, Group
from tallymark.counts.catalogue import HEADLINES
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.errors import InputError
from tallymark.inputs.values import Label
from tallymark.scores.by_class import CurvesByClass
from tallymark.scores.curves import Curves
from tallymark.uncertainty.bounds import Interval
from tallymark.uncertainty.difference import Comparison
from tallymark.uncertainty.intervals import interval

Scores: TypeAlias = Curves[Label] | CurvesByClass[Label]
SCORE_METRICS = (
    "roc_auc",
    "average_precision",
    "roc_auc_one_vs_one",
    "log_loss",
    "brier_score",
    "expected_calibration_error",
)


def score_metric(scores: Scores, name: str) -> float:
    """One of `SCORE_METRICS`. With several classes, the areas are macro averages."""
    value = getattr(scores, "roc_auc" if isinstance(scores, Curves) and "one_vs" in name else name)
    return float(getattr(value, "macro", value))


def score_metrics(scores: Scores) -> dict[str, float]:
    """All that apply. Those that need probabilities are NaN for other scores."""
    found = {}
    for name in SCORE_METRICS:
        try:
            if "one_vs" not in name or len(scores.labels) > 2:
                found[name] = score_metric(scores, name)
        except InputError:
            found[name] = float("nan")
    return found


@attrs.frozen(slots=False, eq=False)
class Result:
    """One model's results. Parts that do not apply are None."""

    name: str
    matrix: ConfusionMatrix[Label] | None
    groups: ByGroup[Label] | None = None
    scores: Scores | None = None
    scores_by_group: Mapping[Group, Scores] = attrs.Factory(dict)
    comparison: Comparison | None = None
    """Against the first result."""
    model: Mapping[str, object] = attrs.Factory(dict)
    """Facts about the model and its run, as JSON values."""

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The headline metrics, and those of the scores that make sense for them."""
        found = (
            {} if self.matrix is None else {name: self.matrix.metric(name) for name in HEADLINES}
        )
        return found if self.scores is None else found | score_metrics(self.scores)


@attrs.frozen
class Check:
    """The outcome of one requirement for one model, overall or in one group."""

    rule: str
    subject: str
    passed: bool
    detail: str


@attrs.frozen(slots=False, eq=False)
class Report:
    """Everything that a command has to say."""

    title: str
    results: Sequence[Result]
    notes: Sequence[str] = ()
    checks: Sequence[Check] = ()
    facts: Mapping[str, object] = attrs.Factory(dict)
    """More for the JSON, such as which rows were held out."""
    metric: str = "accuracy"
    """What models and groups are compared on."""
    level: float = 0.95
    seed: int = 0

    def interval(
        self, subject: ConfusionMatrix[Label] | Curves[Label] | ByGroup[Label], name: str
    ) -> Interval | InputError:
        """An interval, or the reason that there is none."""
        try:
            return interval(subject, name, self.level, self.seed)
        except InputError as refusal:
            return refusal

    @cached_property
    def intervals(self) -> list[dict[str, Interval | InputError]]:
        """For each result, the intervals of its headline metrics and of its AUC."""
        found = []
        for result in self.results:
            matrix, scores = result.matrix, result.scores
            own = (
                {} if matrix is None else {name: self.interval(matrix, name) for name in HEADLINES}
            )
            auc = (
                {"roc_auc": self.interval(scores, "roc_auc")} if isinstance(scores, Curves) else {}
            )
            found.append(own | auc)
        return found
