"""Which models, groups and columns a report names, in its text, its page and its figures alike."""

import re
from collections import defaultdict
from contextlib import suppress

import numpy as np

from tallymark._engine.arrays import Array
from tallymark.errors import InputError
from tallymark.evidence.resolve import Group
from tallymark.inputs.values import Label
from tallymark.pipeline.report import Report
from tallymark.pipeline.results import Result
from tallymark.uncertainty.bounds import z_value

FEW_MODELS = 3
_EDGES = re.compile(r":[-\d., ]+$")
_PERIOD = re.compile(r"\d{4}-?(\d\d-\d\d|W\d\d?$|Q\d$)|\d{4}-\d\d$")
_NAME_OF_A_PERIOD = re.compile(r"(?i)(\b|_)(hour|day|week|month|quarter|year)$")


def featured(report: Report) -> list[Result]:
    """The models to show in detail: all of a few, or else the best, and any that was chosen."""
    if len(report.results) <= FEW_MODELS:
        return list(report.results.values())
    ranked = [place.name for place in report.ranking] or list(report.results)
    names = dict.fromkeys([*ranked[:FEW_MODELS], report.chosen or ranked[0]])
    return [report.results[name] for name in names]


def score_columns(report: Report, model: str) -> dict[Label, str]:
    """The column that each class's scores came from, where that is known."""
    columns = defaultdict(list)
    for name, label, column in report.origin.scores if report.origin else ():
        if name == model:
            columns[label].append(column)
    return {label: " and ".join(names) for label, names in columns.items()}


def grouping(result: Result) -> str:
    """The grouping columns as a sentence names them, without the edges of any ranges."""
    return ", ".join(_EDGES.sub("", name) for name in result.by)


def known_groups(result: Result) -> list[Group]:
    """The groups that are judged, except the one that collects rows with no group."""
    missing = result._views.evidence.job.missing_group if result._views else None
    return [group for group in result._judged_groups if group != missing]


def has_ordered_groups(result: Result) -> bool:
    """Whether the groups are times or ranges, which are read in their order."""
    if len(result.by) != 1:
        return False
    names = known_groups(result)
    if len(names) < 2:
        return False
    if result._views is not None and result._views.groups_have_order:
        return True
    if _NAME_OF_A_PERIOD.search(result.by[0]) and {*map(type, names)} == {int}:
        return True
    return all(_PERIOD.match(str(name)) for name in names)


def direction(report: Report) -> int:
    """1 if a higher value of the report's metric is better, and otherwise -1."""
    with suppress(InputError):  # A saved report has only the name of a user's metric.
        return 1 if report._settings.find(report.metric).higher_is_better else -1
    return 1


def weakest_first(report: Report, result: Result) -> Array:
    """The positions of the groups, with the surely weak first and those below `min_group` last.

    A group ranks by the best value that it could plausibly have, so that 1 right of 27 comes
    before 0 of 1. That value is the upper Wilson bound, once the metric is scaled to run from 0 to
    1. For a metric that is not a proportion, it is only a guide.
    """
    values = result.by_group(report.metric)
    rows = result._group_rows
    merits = direction(report) * values.array
    with suppress(InputError):
        metric = report._settings.find(report.metric)
        span = metric.high - metric.low
        if np.isfinite(span):
            worst = metric.low if metric.higher_is_better else -metric.high
            share = ((merits - worst) / span).clip(0, 1)
            z_squared = z_value(0.025) ** 2
            size = np.fmin(rows, list(values.denominators.values()) if metric.label else rows)
            margin = np.sqrt(z_squared * (size * share * (1 - share) + z_squared / 4))
            merits = (size * share + z_squared / 2 + margin) / (size + z_squared)
    return np.lexsort((merits, result._small))
