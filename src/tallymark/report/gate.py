"""Requirements for CI, such as `recall[portrait]>=0.6`. Whatever cannot be shown to hold, fails."""

import operator
import re
from collections.abc import Callable, Iterator
from functools import partial

import attrs

from tallymark.counts.by_group import Group, group_name
from tallymark.counts.catalogue import find_metric
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.errors import InputError, listed, quoted
from tallymark.inputs.values import Label
from tallymark.report.analysis import Rows
from tallymark.report.results import SCORE_METRICS, Check, Report, Result, Scores, score_metric
from tallymark.scores.curves import Curves
from tallymark.uncertainty.bounds import Interval
from tallymark.uncertainty.intervals import interval

_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_RULE = re.compile(
    r"""\s* (?:(?P<model>[^\[(]+):)? \s* (?:(?P<form>interval|delta|gap)\()?
    \s* (?P<metric>[\w.]+(?:\[.*\])?) \s* (?(form)\))
    \s* (?P<operator>[<>]=?) \s* (?P<bound>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)
    (?P<percent>%?) \s*""",
    re.VERBOSE | re.DOTALL,
)


@attrs.frozen
class Requirement:
    """`[MODEL:]METRIC>=BOUND`, where the metric may stand in `interval()`, `delta()` or `gap()`."""

    text: str
    model: str | None
    form: str | None
    metric: str
    operator: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        match = _RULE.fullmatch(text)
        if match is None:
            raise InputError(
                f"{quoted(text)} is not a requirement. Write one like 'macro_f1>=0.7', "
                "'interval(recall[cat])>=0.6', 'delta(accuracy)>=-0.01' or 'gap(accuracy)<=0.1', "
                "in quotes."
            )
        name, bound = match["metric"], float(match["bound"]) / (100 if match["percent"] else 1)
        if name not in SCORE_METRICS:  # a misspelt name is bad input, and is found before any work
            find_metric(re.sub(r"\[.*\]", "[0]", name, flags=re.DOTALL), {0: 0})
        elif match["form"] and (match["form"], name) != ("interval", "roc_auc"):
            raise InputError(f"{quoted(text)}: {match['form']}() does not take {name}.")
        model = match["model"] and match["model"].strip()
        return cls(text.strip(), model, match["form"], name, match["operator"], bound)

    def checks(self, report: Report, rows: Rows | None) -> Iterator[Check]:
        """The outcome for each model that the rule speaks of, overall and in each group."""
        for result in self._results(report):
            groups = [] if self.form == "gap" else list(result.groups or result.scores_by_group)
            for group in (None, *groups):
                subject = result.name if group is None else f"{result.name}, {group_name(group)}"
                yield self._judge(subject, partial(self._measure, report, rows, result, group))

    def _results(self, report: Report) -> list[Result]:
        results = list(report.results[1:] if self.form == "delta" else report.results)
        if self.metric in SCORE_METRICS:
            results = [result for result in results if result.scores is not None]
        chosen = [result for result in results if self.model in (None, result.name)]
        if chosen:
            return chosen
        if results:
            problem = f"it can speak of {listed([result.name for result in results])}"
        else:
            problem = (
                "that needs --score"
                if self.metric in SCORE_METRICS
                else "that needs a second model"
            )
        raise InputError(f"{quoted(self.text)} applies to no model here: {problem}.")

    def _judge(self, subject: str, measure: Callable[[], float | Interval]) -> Check:
        try:
            found = measure()
        except InputError as reason:
            return Check(self.text, subject, False, str(reason))
        if isinstance(found, Interval):
            value, detail = found.low if ">" in self.operator else found.high, str(found)
        else:
            value, detail = found, f"{found:.6g}" if found == found else "undefined"
        return Check(self.text, subject, bool(_OPERATORS[self.operator](value, self.bound)), detail)

    def _measure(
        self, report: Report, rows: Rows | None, result: Result, group: Group | None
    ) -> float | Interval:
        if self.metric in SCORE_METRICS:
            return self._of_scores(
                report, result.scores if group is None else result.scores_by_group[group]
            )
        if result.matrix is None:
            raise InputError("There are no predicted labels. Pass --predicted or --threshold.")
        self._refuse_vanished(result.matrix)
        if self.form == "gap":
            return self._gap(result)
        if self.form == "delta":
            if rows is None:
                raise InputError("Saved results do not pair up the models' rows.")
            some = rows if group is None else rows.of_group(group)
            return some.compare(result.name, self.metric, report.level, report.seed).difference
        matrix = result.matrix if group is None or result.groups is None else result.groups[group]
        if self.form == "interval":
            return interval(matrix, self.metric, report.level, report.seed)
        return matrix.metric(self.metric)

    def _of_scores(self, report: Report, scores: Scores | None) -> float | Interval:
        if scores is None or (self.form and not isinstance(scores, Curves)):
            raise InputError("An interval for roc_auc needs one --score column.")
        if isinstance(scores, Curves):
            return (
                interval(scores, level=report.level)
                if self.form
                else score_metric(scores, self.metric)
            )
        if vanished := [label for label, area in scores.roc_auc.items() if area != area]:
            raise InputError(f"The AUC of {listed(vanished)} is undefined.")
        return score_metric(scores, self.metric)

    def _gap(self, result: Result) -> float:
        if result.groups is None:
            raise InputError("gap() needs --by.")
        gap = result.groups.gap(self.metric)
        if gap.undefined:
            raise InputError(f"{self.metric} is undefined in {listed(gap.undefined)}.")
        return gap.value

    def _refuse_vanished(self, matrix: ConfusionMatrix[Label]) -> None:
        """A class that was listed and has no rows would drop out of a mean, and flatter it."""
        metric = matrix.find_metric(self.metric)
        if metric.scope == "class":
            about = matrix.labels[metric.classes]
        else:
            about = matrix.labels if matrix.declared_order else ()
        if vanished := [label for label in about if not matrix.support[label]]:
            raise InputError(f"The truth has no rows of {listed(vanished)}.")
