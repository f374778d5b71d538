"""The steps that every job takes around its work: its options, its rules and its files."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypedDict

import attrs

from tallymark.catalogue.of_counts import codes_of_texts
from tallymark.errors import (
    InputError,
    Option,
    check_integer,
    listed,
    quoted,
)
from tallymark.files.atomic import OutputFiles, check_outputs
from tallymark.files.formats import writer_of
from tallymark.inputs.policy import Ignore, label_set
from tallymark.pipeline.report import Report
from tallymark.pipeline.requirements import Checks, Requirement, configured_rules
from tallymark.pipeline.settings import AnyMetric, Settings
from tallymark.sources.options import Path
from tallymark.uncertainty.bounds import IntervalOptions, Unseen

_PICTURE_ENDINGS = "png", "svg", "pdf", "jpg", "jpeg"


class ReportOptions(TypedDict, total=False):
    """The keywords that `score`, `benchmark` and `merge` share.

    Attributes:
        metric: What models and groups are compared on: a name, or a metric of your own. Of
            several, all are shown and the first is compared on.
        without: A class, or several, that the `macro_`, `micro_` and `weighted_` averages of
            rates leave out. Unlike those of `ignore`, its rows still count against the others.
        min_group: Groups of fewer rows are shown, and left out of gaps, means and rules.
        level: The confidence of the intervals. The default is 0.95.
        seed: For splits and intervals. The default is 0.
        unseen: What a sample of clusters may lack. By default, intervals and rules allow for a
            whole `"cluster"` that is unlike any seen, and verdicts only for a `"row"`.
        title: The report's title.
        require: Rules such as `"macro_f1>=0.7"`, whose outcomes go in `Report.checks`.
        config: A TOML file with more rules, or True for the nearest `pyproject.toml`.
        html: A file to write the HTML report to.
        plot: A file to write a picture to.
        junit: A file to write the outcomes of the rules to, as JUnit XML.

    >>> table = {"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0]}
    >>> score(table, without=0, require="macro_f1>=0.8").checks.passed
    True
    """

    metric: AnyMetric | Sequence[AnyMetric] | None
    without: Ignore
    min_group: int
    level: float
    seed: int
    unseen: Unseen | None
    title: str | None
    require: str | Iterable[str]
    config: Path | bool
    html: Path | None
    plot: Path | None
    junit: Path | None


class Reporter:
    """Checks the reporting options at the start of a job, and acts on them at its end.

    Attributes:
        settings: How the user wants results judged.
        others: The call's keywords that are no `ReportOptions`.
    """

    def __init__(self, keywords: Mapping[str, Any], errors: Path | None = None) -> None:
        if errors:
            writer_of(os.fspath(errors))
        known = ReportOptions.__annotations__
        self.others = {name: value for name, value in keywords.items() if name not in known}
        self._options = options = keywords
        self.settings = _checked_settings(options)

        self._outputs = [errors, options.get("html"), options.get("plot"), options.get("junit")]
        required = options.get("require", ())
        self._config_file, self._rules = configured_rules(options.get("config", False))
        self._rules_from_config = [rule.strip() for rule in self._rules]
        self._rules.extend([required] if isinstance(required, str) else required)
        for rule in self._rules:
            Requirement.parse(rule, self.settings)
        if options.get("junit") and not self._rules:
            problem = " writes the requirements, and there are none. Pass "
            raise InputError(Option("junit"), problem, Option("require"), ".")
        if plot := options.get("plot"):
            if _ending(plot) not in _PICTURE_ENDINGS:
                endings = listed([f".{ending}" for ending in _PICTURE_ENDINGS])
                raise InputError(Option("plot"), f" needs a file ending in one of {endings}.")
            import tallymark.plot  # noqa: F401  (a missing extra is reported before the work)

    def override(self, stored: Settings) -> Settings:
        """Stored settings, with any that the user has given in their place."""
        given = {
            name: getattr(self.settings, name)
            for name in ("level", "seed", "unseen", "min_group")
            if name in self._options
        }
        if not self.settings.usual:
            given |= {"metrics": self.settings.metrics, "usual": False}
        return attrs.evolve(stored, **given)

    def check_outputs(self, inputs: Iterable[Path | None]) -> None:
        """Refuse, before any work, a file that could not be written."""
        check_outputs(self._outputs, inputs)

    def deliver(
        self, report: Report, write_first: Callable[[Report, OutputFiles], Report] | None = None
    ) -> Report:
        """Judge the requirements, and write the files that were asked for: all of them, or none.

        `write_first` writes any file of the job's own, and returns the report with a note on it.
        """
        if self._rules or any(self._outputs):
            report._need_rows()
        if report._has_rows:  # An empty shard is of use only in a sum, so it is not checked.
            self._check_without(report)
            if not self.settings.usual:
                baseline = next(iter(report.results.values()))
                for metric in self.settings.metrics:
                    baseline.value(metric)  # This refuses a metric that the rows cannot give.
        outcomes = list(report.check(*self._rules)) if self._rules else []
        outcomes = [
            attrs.evolve(check, source=self._config_file)
            if check.rule in self._rules_from_config
            else check
            for check in outcomes
        ]
        judged = {check.rule for check in outcomes}
        outcomes += [check for check in report.checks if check.rule not in judged]
        checks = Checks(tuple(outcomes), report.rows) if outcomes else Checks()
        title = self._options.get("title") or report.title
        report = attrs.evolve(report, title=title, checks=checks)
        with OutputFiles() as files:
            report = write_first(report, files) if write_first else report
            self._write(report, files)
        return report

    def _check_without(self, report: Report) -> None:
        without = self.settings.without
        if not without:
            return
        matrices = [result.matrix for result in report.results.values() if result.matrix]
        if not matrices:
            raise InputError(Option("without"), " needs one predicted label for each row.")
        labels = {label: 0 for matrix in matrices for label in matrix.labels}
        for name in without:
            if not codes_of_texts([name], labels):
                raise InputError(
                    Option("without"),
                    f" names {quoted(name)}, but the labels are {listed(labels)}. Spell it as they "
                    "do, in double quotes if it has a comma or, if it has no rows, list it in ",
                    Option("labels"),
                    ".",
                )

    def _write(self, report: Report, files: OutputFiles) -> None:
        if path := self._options.get("plot"):
            from tallymark.plot.figures import save

            with files.open(path) as file:
                save(report.plot(), file, _ending(path))
        if path := self._options.get("html"):
            files.write(path, report.to_html())
        if path := self._options.get("junit"):
            files.write(path, report.checks.to_junit())


def _checked_settings(options: Mapping[str, Any]) -> Settings:
    """The settings that a call's keywords ask for. Bad ones are refused before any work."""
    asked = options.get("metric")
    metrics: list[Any]
    if isinstance(asked, Iterable) and not isinstance(asked, str):
        metrics = list(asked or ())
    else:
        metrics = [] if asked is None else [asked]
    for metric in metrics:
        Settings(multilabel=None).find(metric)
    level = options.get("level", 0.95)
    seed = options.get("seed", 0)
    unseen = options.get("unseen")
    min_group = options.get("min_group", 0)
    IntervalOptions(level, seed, unseen or "row").checked()
    check_integer(Option("seed"), seed, 0)
    check_integer(Option("min_group"), min_group, 0)
    return Settings(
        metrics=metrics or ["accuracy"],
        level=float(level),
        seed=int(seed),
        multilabel=None,
        without=tuple(sorted(map(str, label_set(options.get("without"), "without")))),
        usual=not metrics,
        unseen=unseen,
        min_group=int(min_group),
    )


def _ending(path: Path) -> str:
    return str(path).rpartition(".")[2].lower()
