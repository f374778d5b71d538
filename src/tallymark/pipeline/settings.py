"""The metrics, the level and the seed by which a report's results are judged."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import attrs

from tallymark.catalogue import Metric, ScoreMetric, find_metric
from tallymark.catalogue.metric import KnownMetric
from tallymark.catalogue.of_counts import excluding_classes
from tallymark.counts.multilabel import MultilabelMetric, find_multilabel_metric
from tallymark.errors import InputError, Option, UnknownKeyError, listed, quoted
from tallymark.uncertainty.bounds import Interval, IntervalOptions, Unseen
from tallymark.uncertainty.intervals import interval

AnyMetric: TypeAlias = str | Metric | ScoreMetric
_MULTILABEL_ONLY = re.compile("exact_match$|hamming_loss$|samples_")


def metric_name(metric: AnyMetric) -> str:
    return metric if isinstance(metric, str) else metric.name


def stored_name(metric: AnyMetric) -> str:
    """The name under which a metric's figures are stored.

    It is empty for a user's own metric, which may no longer be the one that had that name.
    """
    with suppress(UnknownKeyError):
        if isinstance(metric, str | MultilabelMetric) or find_metric(metric.name) == metric:
            return metric_name(metric)
    return ""


@attrs.frozen
class Settings:
    """How results are judged. Models and groups are compared on the first of the `metrics`."""

    metrics: Sequence[AnyMetric] = ("accuracy",)
    level: float = 0.95
    seed: int = 0
    multilabel: bool | None = False
    """Whether the rows have several labels each. None until they are read."""
    without: tuple[str, ...] = ()
    """The classes that averages leave out, as text."""
    usual: bool = False
    """Whether nobody chose the metric, so that it follows what the rows turn out to have."""
    unseen: Unseen | None = None
    """What a sample may lack. None means `"cluster"` for intervals and rules, else `"row"`."""
    min_group: int = 0
    """Groups of fewer rows are left out of gaps, means and rules."""
    classes: bool = True
    """Whether rows have classes, and are not just right or wrong."""

    def __attrs_post_init__(self) -> None:
        custom = self._custom_metrics()
        for metric in self.metrics:
            if not isinstance(metric, str) and custom[metric.name] != metric:
                raise InputError(f"Two metrics are named {quoted(metric.name)}. Rename one.")

    @property
    def names(self) -> list[str]:
        return list(map(metric_name, self.metrics))

    def _custom_metrics(self) -> dict[str, Metric | ScoreMetric]:
        """The metrics that were passed as objects, by name."""
        return {metric.name: metric for metric in self.metrics if not isinstance(metric, str)}

    def find(self, metric: AnyMetric) -> Metric | ScoreMetric:
        """A metric of the catalogue, or one of the user's own that was passed to the job."""
        if isinstance(metric, str):
            metric = self._custom_metrics().get(metric, metric)
        if self.multilabel is None and isinstance(metric, str) and _MULTILABEL_ONLY.match(metric):
            return find_multilabel_metric(metric)
        definition = (find_multilabel_metric if self.multilabel else find_metric)(metric)
        if not self.classes and definition.name != "accuracy":
            problem = f"{definition.name} needs classes or scores, and "
            raise UnknownKeyError(problem, Option("correct"), " gives only accuracy.")
        if self.without and isinstance(definition, KnownMetric):
            return excluding_classes(definition, self.without)
        return definition

    def options(self, usual: Unseen) -> IntervalOptions:
        """The options of an interval or a test. Its unit is `usual` unless the user chose one."""
        return IntervalOptions(self.level, self.seed, self.unseen or usual)

    def interval(self, result: Any, metric: Metric | ScoreMetric) -> Interval:
        """The interval of a matrix, of curves or of sets of labels."""
        level, seed, unseen = self.options("cluster")
        return interval(result, metric, level, seed, unseen=unseen)

    def for_rows(self, *, sets: bool, predictions: bool) -> "Settings":
        """The settings for rows that have several labels each, predicted labels, or only scores."""
        if sets:
            usual = "micro_f1"
        elif predictions:
            usual = "accuracy"
        else:
            usual = "roc_auc"
        return attrs.evolve(self, metrics=[usual] if self.usual else self.metrics, multilabel=sets)

    @property
    def notes(self) -> list[str]:
        """What a report says of these settings."""
        note = f"The macro_, micro_ and weighted_ metrics leave out {listed(self.without)}"
        return [f"{note}, whose rows still count."] if self.without else []
