"""The steps that every job takes around its work: its options, its rules and its files."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypedDict

import attrs

from tallymark.catalogue.of_counts import codes_of_texts
from tallymark.errors import (
    InputError,
    Option,
    TooFewRowsError,
    check_whole,
    for_any_reader,
    listed,
    quoted,
)
from tallymark.files.atomic import check_outputs, replacing
from tallymark.inputs.policy import Ignore, label_set
from tallymark.pipeline import schema
from tallymark.pipeline.origin import Origin
from tallymark.pipeline.report import Report, account
from tallymark.pipeline.requirements import Checks, Requirement, configured_rules
from tallymark.pipeline.results import Part, Result
from tallymark.pipeline.rows import Rows
from tallymark.pipeline.settings import AnyMetric, Settings
from tallymark.pipeline.sources import Path, refuse_keywords
from tallymark.uncertainty.bounds import check_level
from tallymark.uncertainty.difference import Difference, holm

_PICTURES = "png", "svg", "pdf", "jpg", "jpeg"
_NO_ROWS = "no rows are left to score: all were dropped, void or weightless."


class ReportOptions(TypedDict, total=False):
    """The keywords that `score`, `benchmark` and `merge` share.

    Attributes:
        metric: What models and groups are compared on: a name, or a metric of your own. Of
            several, all are shown and the first is compared on.
        without: A class, or several, that the `macro_`, `micro_` and `weighted_` averages of
            rates leave out. Unlike those of `ignore`, its rows still count against the others.
        level: The confidence of the intervals. The default is 0.95.
        seed: For splits and intervals. The default is 0.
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
    level: float
    seed: int
    title: str | None
    require: str | Iterable[str]
    config: Path | bool
    html: Path | None
    plot: Path | None
    junit: Path | None


class Reporter:
    """Checks the reporting options at the start of a job, and acts on them at its end."""

    def __init__(self, options: ReportOptions, outputs: Sequence[Path | None] = ()) -> None:
        refuse_keywords(options.keys() - ReportOptions.__annotations__.keys())
        self._options, metric = options, options.get("metric")
        several = isinstance(metric, Iterable) and not isinstance(metric, str)
        self._metrics: list[Any] = list(metric) if several else [] if metric is None else [metric]  # type: ignore[arg-type]
        for metric in self._metrics:
            Settings(multilabel=None).find(metric)
        self._without = tuple(sorted(map(str, label_set(options.get("without"), "without"))))
        check_level(options.get("level", 0.95))
        check_whole(Option("seed"), options.get("seed", 0), 0)
        self._outputs = [*outputs, options.get("html"), options.get("plot"), options.get("junit")]
        settings, required = self.settings("accuracy", None), options.get("require", ())
        self._rules = configured_rules(options.get("config", False))
        self._rules += [required] if isinstance(required, str) else required
        for rule in self._rules:
            Requirement.parse(rule, settings)
        if options.get("junit") and not self._rules:
            problem = " writes the requirements, and there are none. Pass "
            raise InputError(Option("junit"), problem, Option("require"), ".")
        if plot := options.get("plot"):
            if _ending(plot) not in _PICTURES:
                endings = listed([f".{x}" for x in _PICTURES])
                raise InputError(Option("plot"), f" needs a file ending in one of {endings}.")
            import tallymark.plot  # noqa: F401  (a missing extra is reported before the work)

    def settings(self, metric: str, multilabel: bool | None = False) -> Settings:
        """The user's settings, with a metric to compare on if they name none."""
        options = self._options
        return Settings(
            self._metrics or [metric],
            float(options.get("level", 0.95)),
            int(options.get("seed", 0)),
            multilabel,
            self._without,
        )

    def check_outputs(self, inputs: Iterable[Path | None]) -> None:
        """Refuse, before any work, a file that could not be written."""
        check_outputs(self._outputs, inputs)

    def finish(
        self,
        rows: Rows,
        title: str,
        notes: Sequence[str],
        origin: Origin,
        metric: str = "accuracy",
        runs: Mapping[str, schema.Run] | None = None,
        **fields: Any,
    ) -> Report:
        """The report of some rows. `origin` is what `origin_of` gives in a `recorded` call."""
        weights = rows.weights
        if not rows.counted()[slice(None) if weights is None else weights > 0].any():
            raise InputError(_NO_ROWS)
        tags = rows.tags is not None
        settings = self.settings(
            "micro_f1" if tags else metric if rows.predictions else "roc_auc", tags
        )
        if self._without and (tags or not rows.predictions):
            raise InputError(Option("without"), " needs one predicted label for each row.")
        results = results_of(rows, settings, runs)
        notes = [*notes, *settings.notes, *verdict_notes(results)]
        counts = account(results.values(), len(rows))
        fields |= {"origin": origin, "settings": settings, "data": rows}
        return self.deliver(Report(title, results, counts, tuple(notes), **fields))

    def deliver(self, report: Report) -> Report:
        """Judge the requirements, and write the files that were asked for."""
        options, first = self._options, next(iter(report.results.values()))
        if first.matrix is not None and not first.matrix.total:
            raise InputError(_NO_ROWS)
        self._check_without(report)
        for metric in self._metrics:
            first.value(metric)
        own = tuple(report.check(*self._rules)) if self._rules else ()
        judged = {check.rule for check in own}
        outcomes = (*own, *(check for check in report.checks if check.rule not in judged))
        checks = Checks(outcomes, report.rows) if outcomes else Checks()
        report = attrs.evolve(report, title=options.get("title") or report.title, checks=checks)
        self._write(report)
        return report

    def _check_without(self, report: Report) -> None:
        matrices = (x.matrix for x in report.results.values() if x.matrix and self._without)
        labels = {label: 0 for matrix in matrices for label in matrix.labels}
        for name in self._without:
            if not codes_of_texts([name], labels):
                raise InputError(
                    Option("without"),
                    f" names {quoted(name)}, but the labels are {listed(labels)}. Spell it as they "
                    "do, in double quotes if it has a comma or, if it has no rows, list it in ",
                    Option("labels"),
                    ".",
                )

    def _write(self, report: Report) -> None:
        with ExitStack() as files:  # no file is replaced unless all can be
            if path := self._options.get("plot"):
                from tallymark.plot.figures import save

                save(report.plot(), files.enter_context(replacing(path)), _ending(path))
            html, junit = self._options.get("html"), self._options.get("junit")
            for path, text in ((html, report.to_html), (junit, report.checks.to_junit)):
                if path:
                    file = files.enter_context(replacing(path))
                    file.write(text().encode(errors="backslashreplace"))


def results_of(
    rows: Rows, settings: Settings, runs: Mapping[str, schema.Run] | None = None
) -> dict[str, Result]:
    """A result for each model, compared with the first where the rows allow it."""
    results, lost = {}, defaultdict(list)
    for group, label in rows.lost:
        lost[group].append(label)
    for name, outputs in rows.models.items():
        parts = {group: Part(tally) for group, tally in outputs.tallies.items()}
        for group in (None, *rows.members) if rows.tags is not None else ():
            parts[group] = Part(multilabel=rows.of_group(group).multilabel(name))
        parts |= {x: parts.get(x, Part())._replace(lost_classes=y) for x, y in lost.items()}
        curves = outputs.tallies[None].curves if outputs.tallies else rows.curves(name)
        run, by = (runs or {}).get(name, schema.Run()), tuple(rows.groups)
        results[name] = Result(
            name, *rows.matrices(name), curves, None, run, by, settings, parts, rows
        )
    tests: dict[str, Difference | str] = {}
    for result in list(results.values())[1:]:
        try:
            tests[result.name] = result.difference(settings.metrics[0])
        except TooFewRowsError as reason:
            tests[result.name] = for_any_reader(reason)
    corrected = holm({name: x for name, x in tests.items() if isinstance(x, Difference)})
    return {
        name: attrs.evolve(x, comparison=corrected.get(name), uncorrected=tests.get(name))
        for name, x in results.items()
    }


def verdict_notes(results: Mapping[str, Result]) -> list[str]:
    """What a report says of the comparisons that were refused."""
    names = defaultdict(list)
    for name, result in results.items():
        if isinstance(result._uncorrected, str):
            names[result._uncorrected].append(name)
    return [f"There is no verdict on {listed(some)}. {reason}" for reason, some in names.items()]


def _ending(path: Path) -> str:
    return str(path).rpartition(".")[2].lower()
