"""Requirements for CI, such as `recall[portrait]>=0.6`. Whatever cannot be shown to hold, fails."""

import operator
import os
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from math import isnan
from pathlib import Path
from statistics import fmean

import attrs

from tallymark.catalogue import Metric, MetricError, ScoreMetric, code_of_text
from tallymark.catalogue.forms import WeightedKappa
from tallymark.catalogue.metric import KnownMetric
from tallymark.counts.by_group import group_name
from tallymark.counts.exact import exact_value
from tallymark.counts.stricter import stricter_reading_message
from tallymark.errors import InputError, Option, Wording, listed, quoted, spelled_for_report
from tallymark.evidence.resolve import Group
from tallymark.inputs.values import Label
from tallymark.pipeline.results import Result
from tallymark.pipeline.schema import Check, RowCounts
from tallymark.pipeline.settings import Settings
from tallymark.render.tables import Block, Shown
from tallymark.uncertainty.bounds import UNSEEN_CLUSTER, Interval

Number = float | Fraction
_NEAR_BOUND = 1e-9
"""Within this relative distance of a bound, a value is computed exactly if it can be."""
_ROUNDING = 1e-13
_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_FORMS_OVER_GROUPS = "gap", "mean"
_TINY_GROUP = 30
_RULE = re.compile(
    r"""\s* (?:(?P<model>[^\[(]+):)? \s* (?:(?P<form>interval|delta|gap|mean)\()?
    \s* (?P<metric>[\w.][\w./-]*(?:\[.*\])?) \s* (?(form)\))
    \s* (?P<operator>[<>]=?) \s* (?P<bound>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)
    (?P<percent>%?) \s*""",
    re.VERBOSE | re.DOTALL,
)


@attrs.frozen(repr=False)
class Checks(Shown):
    """The outcomes of rules, each a `Check`. It is true only if there are some, and all passed.

    >>> report = score({"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0]})
    >>> checks = report.check("accuracy>=0.7", "recall[1]>=0.9")
    >>> bool(checks), [check.passed for check in checks]
    (False, [True, False])
    """

    _outcomes: tuple[Check, ...] = ()
    _rows: RowCounts | None = None

    @property
    def passed(self) -> bool:
        """Whether there were checks, and every one passed.

        >>> report = score({"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0]})
        >>> report.check("accuracy>=0.7").passed
        True
        """
        return bool(self._outcomes) and not self.failures

    @property
    def failures(self) -> tuple[Check, ...]:
        """The checks that did not pass.

        >>> report = score({"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0]})
        >>> checks = report.check("accuracy>=0.7", "recall[1]>=0.9")
        >>> [check.rule for check in checks.failures]
        ['recall[1]>=0.9']
        """
        return tuple(check for check in self if not check.passed)

    def to_junit(self) -> str:
        """The checks as a JUnit test suite, which CI servers show.

        Returns:
            XML text, with a test case for each check.

        >>> report = score({"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0]})
        >>> "<failure" in report.check("accuracy>=0.9").to_junit()
        True
        """
        from tallymark.report.junit import junit_xml

        return junit_xml(self._outcomes, self._rows)

    def __iter__(self) -> Iterator[Check]:
        return iter(self._outcomes)

    def __len__(self) -> int:
        return len(self._outcomes)

    def __bool__(self) -> bool:
        return self.passed

    def _tables(self) -> list[Block]:
        from tallymark.report.sections import check_tables

        return [*check_tables(self)]


@attrs.frozen
class Requirement:
    """`[MODEL:]METRIC>=BOUND`, with the metric alone or in a form such as `interval()`."""

    text: str
    model: str | None
    form: str | None
    metric: Metric | ScoreMetric
    operator: str
    bound: Fraction

    @classmethod
    def parse(cls, text: str, settings: Settings) -> "Requirement":
        """Read a rule. A misspelt one is bad input, and is found before any work."""
        match = _RULE.fullmatch(text) if isinstance(text, str) else None
        if match is None:
            raise InputError(
                f"{quoted(text)} is not a requirement. Write one like 'macro_f1>=0.7', "
                "'interval(recall[cat])>=0.6', 'delta(accuracy)>=-0.01' or 'gap(accuracy)<=0.1', "
                "in quotes."
            )
        metric = settings.find(match["metric"])
        bound = Fraction(Decimal(match["bound"])) / (100 if match["percent"] else 1)
        if match["form"] in ("gap", "delta"):
            reach = metric.high - metric.low
        else:
            reach = max(metric.high, -metric.low)
        if abs(bound) > reach:
            raise InputError(
                f"{quoted(text)} would always hold or never, since {metric.name} runs from "
                f"{metric.low:g} to {metric.high:g}. For a percentage, add %."
            )
        model = match["model"].strip() if match["model"] else None
        return cls(text.strip(), model, match["form"], metric, match["operator"], bound)

    def checks(self, results: Sequence[Result], named: Sequence[Label]) -> Iterator[Check]:
        """The outcome for each model that the rule speaks of, overall and in each group."""
        for result in self._results_to_judge(results):
            groups = [None] if self.form in _FORMS_OVER_GROUPS else [None, *result._judged_groups]
            outcomes = (self._check(result, group, named) for group in groups)
            checks, shortfalls = zip(*outcomes, strict=True)
            overall = checks[0]
            worst = checks[shortfalls.index(max(shortfalls))] if overall.passed else overall
            for check in checks:
                needs_remark = check is worst and not check.passed and result.by
                yield self._with_remark(check, result, named) if needs_remark else check

    def _check(
        self, result: Result, group: Group | None, named: Sequence[Label]
    ) -> tuple[Check, float]:
        """An outcome, and how far it falls short of the bound, which is -1 if it passed."""
        subject = result.name if group is None else f"{result.name}, {group_name(group)}"
        shortfall = 0.0
        try:
            self._refuse_absent_classes(result, group, named)
            measured = self._measure(result, group, named)
            check = self._judge(subject, measured)
            if check.passed:
                self._refuse_flattered(result, group)
            else:
                if isinstance(measured, Interval):
                    measured = self._worse_end(measured.low, measured.high)
                shortfall = max(0.0, abs(float(measured) - self.bound))
        except MetricError:
            raise
        except InputError as reason:
            check = Check(self.text, subject, False, spelled_for_report(reason))
        return check, -1 if check.passed else shortfall

    def _with_remark(self, failure: Check, result: Result, named: Sequence[Label]) -> Check:
        """A rule's worst failure, which says so if only groups fail, or only tiny ones."""
        remarks = []
        over_groups = self.form in _FORMS_OVER_GROUPS
        if failure.subject != result.name:
            remarks.append("It holds on all the rows, but must hold in each group too.")
        settings = attrs.evolve(result._settings, min_group=_TINY_GROUP)
        without_tiny = attrs.evolve(result, settings=settings)
        if (over_groups or remarks) and 0 < len(without_tiny._judged_groups) < len(
            result._judged_groups
        ):
            groups: Sequence[Group | None] = [None] if over_groups else without_tiny._judged_groups
            if all(self._check(without_tiny, group, named)[0].passed for group in groups):
                remarks.append(
                    f"Only groups of under {_TINY_GROUP} rows fail it. To leave those out, pass "
                    f"--min-group {_TINY_GROUP}, or min_group={_TINY_GROUP} in Python."
                )
        return attrs.evolve(failure, remark=" ".join(remarks))

    def _results_to_judge(self, results: Sequence[Result]) -> list[Result]:
        possible = list(results[1:] if self.form == "delta" else results)
        needs: Wording = "a second model"
        if possible and isinstance(self.metric, ScoreMetric) and self.form != "delta":
            stored = possible[0]._views is None
            needs = "scores, which these saved results do not keep" if stored else Option("scores")
            possible = [result for result in possible if result.has(self.metric)]
        if chosen := [result for result in possible if self.model in (None, result.name)]:
            return chosen
        names = listed([result.name for result in possible])
        problem = f"it can speak of {names}" if possible else ("that needs ", needs)
        raise InputError(f"{quoted(self.text)} applies to no model here: ", problem, ".")

    def _judge(self, subject: str, measured: Number | Interval) -> Check:
        value: Number
        if isinstance(measured, Interval):
            value = self._worse_end(measured.low, measured.high)
            detail = str(measured)
        else:
            value = measured
            detail = "undefined" if isnan(measured) else f"{float(measured):.6g}"
            if detail == f"{float(self.bound):.6g}" and measured != self.bound:
                detail = (
                    f"{float(measured)!r}, just {'below' if measured < self.bound else 'above'} it"
                )
        passed = bool(_OPERATORS[self.operator](value, self.bound))
        if isinstance(measured, Interval) and measured.unseen_cluster and not passed:
            detail += f". {spelled_for_report(UNSEEN_CLUSTER)}"
        return Check(self.text, subject, passed, detail)

    def _measure(
        self, result: Result, group: Group | None, named: Sequence[Label]
    ) -> Number | Interval:
        if self.form in _FORMS_OVER_GROUPS:
            return self._over_groups(result, named)
        if self.form == "delta":
            return result._difference(self.metric, group, None, "cluster").difference
        if self.form == "interval":
            return result.interval(self.metric, group)
        # The two ends of the range differ only if the scores were pooled.
        value = self._worse_end(*result.value_range(self.metric, group))
        return self._allow_for_rounding(value, lambda: self._exact_value(result, group))

    def _worse_end(self, low: float, high: float) -> float:
        """The end of a range at which the rule would fail first."""
        return low if ">" in self.operator else high

    def _exact_value(self, result: Result, group: Group | None) -> Fraction | None:
        matrix = result.matrix_of(group)
        if matrix is None or not isinstance(self.metric, Metric):
            return None
        return exact_value(matrix, self.metric)

    def _allow_for_rounding(
        self, value: float, compute_exactly: Callable[[], Fraction | None] = lambda: None
    ) -> Number:
        """The value, corrected if rounding may have put it on the wrong side of the bound.

        Near the bound, a metric of whole counts is worked out in fractions. Any other metric has
        inputs that are themselves rounded, so it counts as on the bound if it is within rounding.
        """
        distance = abs(value - self.bound) / max(1.0, abs(value))
        if distance <= _NEAR_BOUND and (exact := compute_exactly()) is not None:
            return exact
        return self.bound if distance <= _ROUNDING else value

    def _over_groups(self, result: Result, named: Sequence[Label]) -> Number:
        """The gap between the groups, or their mean."""
        if not result.by:
            raise InputError(f"{self.form}() needs ", Option("by"), ".")
        per_group = result.by_group(self.metric)
        if undefined := per_group.gap.undefined:
            raise InputError(f"{self.metric.name} is undefined in {listed(undefined)}.")
        values = {group: per_group[group] for group in result._judged_groups}
        if not values:
            raise InputError("No group has as many rows as ", Option("min_group"), " asks for.")
        for group in values:
            try:
                self._refuse_absent_classes(result, group, named)
            except InputError as reason:
                raise InputError(f"In {quoted(group)}: ", reason) from None
        if self.form == "mean":
            worst = [self._worse_end(*result.value_range(self.metric, group)) for group in values]
            return self._allow_for_rounding(fmean(worst))
        if isinstance(self.metric, ScoreMetric):
            ranges = (result.value_range(self.metric, group) for group in values)
            lows, highs = zip(*ranges, strict=True)
            if lows != highs:  # the scores were pooled
                return self._worse_end(max(max(lows) - min(highs), 0), max(highs) - min(lows))

        def exact_gap() -> Fraction | None:
            # Only the groups near the lowest or the highest value can decide the gap.
            low = min(values.values()) + _NEAR_BOUND
            high = max(values.values()) - _NEAR_BOUND
            extremes = [group for group, value in values.items() if not low < value < high]
            attempts = (self._exact_value(result, group) for group in extremes)
            exact = [value for value in attempts if value is not None]
            return max(exact) - min(exact) if len(exact) == len(extremes) else None

        return self._allow_for_rounding(per_group.gap.value, exact_gap)

    def _refuse_flattered(self, result: Result, group: Group | None) -> None:
        """A rule that stray labels or missing answers flatter must hold on the stricter reading."""
        metric = self.metric
        if self.form == "delta" or not isinstance(metric, Metric):
            return  # A comparison makes this check by itself.
        groups = result._judged_groups if self.form in _FORMS_OVER_GROUPS else [group]
        readings = {key: counts for key in groups if (counts := result._strict_counts(metric, key))}
        if not readings:
            return
        flattered_group, strict = next(iter(readings.items()))
        measured: Number | Interval
        if self.form in _FORMS_OVER_GROUPS:
            usual = result.by_group(metric)
            values = [
                metric(readings[key]) if key in readings else usual[key]
                for key in result._judged_groups
            ]
            summary = max(values) - min(values) if self.form == "gap" else fmean(values)
            measured = self._allow_for_rounding(summary)
        elif self.form == "interval":
            measured = result._settings.interval(strict, metric)
        else:
            measured = self._allow_for_rounding(metric(strict))
        if not self._judge("", measured).passed:
            counts = result._counts_of(flattered_group) or strict
            raise InputError(stricter_reading_message(counts, strict, metric))

    def _refuse_absent_classes(
        self, result: Result, group: Group | None, named: Sequence[Label]
    ) -> None:
        """Fail if a named or lost class has no true rows, since a mean would silently skip it."""
        if isinstance(self.metric, KnownMetric) and not self.metric.reads_truth:
            return
        lost = result._lost_classes(group)
        needed = (*named, *lost)
        matrix = result.matrix_of(group)
        if matrix is not None:
            if matrix.declared_order:
                needed += matrix.labels
            if isinstance(self.metric, Metric) and type(self.metric._form(matrix)) is WeightedKappa:
                needed = lost  # An ordinal scale is listed for its steps, which need no rows.
        counts = matrix or result.multilabel_of(group)
        if counts is not None and self.metric.label is not None:
            needed = (counts.labels[code_of_text(self.metric.label, counts._codes)],)
        present = result._true_classes(group) if needed else ()
        if absent := [label for label in dict.fromkeys(needed) if label not in present]:
            was_lost = any(label in lost for label in absent)
            qualifier = " that were kept and weigh anything" if was_lost else ""
            raise InputError(f"The truth has no rows of {listed(absent)}{qualifier}.")


def configured_rules(config: str | os.PathLike[str] | bool | None) -> tuple[str, list[str]]:
    """The name of a configuration file, and the rules in its `[tool.tallymark]` table.

    True means the nearest `pyproject.toml` that has the table. Unknown settings are refused.
    """
    if not config:
        return "", []
    if config is not True:
        return os.fspath(config), _rules_in(Path(config), needed=True) or []
    in_project = False
    for folder in (Path.cwd(), *Path.cwd().parents):
        path = folder / "pyproject.toml"
        if path.is_file():
            in_project = True
            if (rules := _rules_in(path, needed=False)) is not None:
                return os.path.relpath(path), rules
        if in_project and (folder / ".git").exists():
            break
    return "", []


def _rules_in(path: Path, *, needed: bool) -> list[str] | None:
    """The rules of one file, or None if it lacks the table."""
    import tomllib

    try:
        tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {})
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    if isinstance(tools, dict) and "tallymark" not in tools and not needed:
        return None
    settings = tools.get("tallymark", {}) if isinstance(tools, dict) else None
    rules = None
    if isinstance(settings, dict) and settings.keys() <= {"require"}:
        rules = settings.get("require", None if needed else [])
    if not (isinstance(rules, list) and all(isinstance(rule, str) for rule in rules)):
        raise InputError(
            f'{path}: [tool.tallymark] takes one setting, such as require = ["macro_f1>=0.7"].'
        )
    return rules
