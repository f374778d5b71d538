"""Which models and columns a report names, in its text, its page and its figures alike."""

from collections import defaultdict

from tallymark.inputs.values import Label
from tallymark.pipeline.report import Report
from tallymark.pipeline.results import Result

FEW_MODELS = 3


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
