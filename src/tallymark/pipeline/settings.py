"""The metrics, the level and the seed by which a report's results are judged."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import attrs

from tallymark.catalogue import Metric, ScoreMetric, find_metric
from tallymark.catalogue.metric import KnownMetric
from tallymark.catalogue.of_counts import leaving_out
from tallymark.counts.multilabel import MultilabelMetric, find_multilabel_metric
from tallymark.errors import InputError, Option, UnknownKeyError, listed, quoted
from tallymark.uncertainty.bounds import Interval, IntervalOptions, Unseen
from tallymark.uncertainty.intervals import interval

AnyMetric: TypeAlias = str | Metric | ScoreMetric
_OF_SETS = re.compile("exact_match$|hamming_loss$|samples_")


def metric_name(metric: AnyMetric) -> str:
    return metric if isinstance(metric, str) else metric.name


def stored_name(metric: AnyMetric) -> str:
    """The name of a metric's stored figures. A user's object has none: it may be another now."""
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
    """None gives intervals and rules `"cluster"`, and verdicts `"row"`."""
    min_group: int = 0
    """Groups of fewer rows are left out of gaps, means and rules."""
    classes: bool = True
    """Whether rows have classes, and are not just right or wrong."""

    def __attrs_post_init__(self) -> None:
        own = {x.name: x for x in self.metrics if not isinstance(x, str)}
        for metric in self.metrics:
            if not isinstance(metric, str) and own[metric.name] != metric:
                raise InputError(f"Two metrics are named {quoted(metric.name)}. Rename one.")

    @property
    def names(self) -> list[str]:
        return list(map(metric_name, self.metrics))

    def find(self, metric: AnyMetric) -> Metric | ScoreMetric:
        """A metric of the catalogue, or one of the user's own that was passed to the job."""
        own = {x.name: x for x in self.metrics if not isinstance(x, str)}
        metric = own.get(metric, metric) if isinstance(metric, str) else metric
        if self.multilabel is None and isinstance(metric, str) and _OF_SETS.match(metric):
            return find_multilabel_metric(metric)
        found = (find_multilabel_metric if self.multilabel else find_metric)(metric)
        if not self.classes and found.name != "accuracy":
            problem = f"{found.name} needs classes or scores, and "
            raise UnknownKeyError(problem, Option("correct"), " gives only accuracy.")
        if self.without and isinstance(found, KnownMetric):
            return leaving_out(found, self.without)
        return found

    def options(self, usual: Unseen) -> IntervalOptions:
        """For an interval or a test that by default allows for the `usual` unseen unit."""
        return IntervalOptions(self.level, self.seed, self.unseen or usual)

    def interval(self, result: Any, metric: Metric | ScoreMetric) -> Interval:
        """The interval of a matrix, of curves or of sets of labels."""
        level, seed, unseen = self.options("cluster")
        return interval(result, metric, level, seed, unseen=unseen)

    def for_rows(self, *, sets: bool, predictions: bool) -> "Settings":
        """The settings for rows that have several labels each, predicted labels, or only scores."""
        usual = "micro_f1" if sets else "accuracy" if predictions else "roc_auc"
        return attrs.evolve(self, metrics=[usual] if self.usual else self.metrics, multilabel=sets)

    @property
    def notes(self) -> list[str]:
        """What a report says of these settings."""
        said = f"The macro_, micro_ and weighted_ metrics leave out {listed(self.without)}"
        return [f"{said}, whose rows still count."] if self.without else []
