"""`Report`: what a job found."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING

import attrs

from tallymark.catalogue import Metric, ScoreMetric
from tallymark.counts.by_group import group_name
from tallymark.errors import InputError, quoted
from tallymark.files.atomic import write_text
from tallymark.files.spelling import Spelling
from tallymark.inputs.documents import FORMAT, parse_json
from tallymark.inputs.values import Label
from tallymark.pipeline import schema, storing
from tallymark.pipeline.origin import Origin
from tallymark.pipeline.ranking import rank
from tallymark.pipeline.requirements import Checks, Requirement
from tallymark.pipeline.results import Result
from tallymark.pipeline.rows import Rows
from tallymark.pipeline.schema import Place, RowCounts, StoredPlace
from tallymark.pipeline.settings import Settings
from tallymark.pipeline.sources import Path
from tallymark.render.tables import Block, Record, Shown
from tallymark.uncertainty.bounds import check_level

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tallymark.pipeline.benchmarking import Trial


class _Ranking(tuple[Place, ...], Record):
    """Places that show in Jupyter as one table."""

    metric: str

    def _tables(self) -> list[Block]:
        from tallymark.report.sections import ranking

        return [ranking(self, self.metric)]


def _read_only(results: Mapping[str, Result]) -> Mapping[str, Result]:
    return MappingProxyType(dict(results))


@attrs.frozen(slots=False, eq=False, repr=False)
class Report(Shown):
    """What `score` or `benchmark` found. It prints, shows in Jupyter, adds, and goes to JSON.

    Attributes:
        title: What was scored.
        results: Each model's `Result`, by name. The first is the baseline.
        rows: How many rows were read, counted, dropped and ignored.
        notes: What a reader should know of how the results came about.
        checks: The outcomes of the rules that were passed as `require`.
        chosen: The model that the validation rows chose, if there were any.
        reported_rows: The rows that fitted models were scored on, for up to a million rows.
        origin: The call, the files and the columns that it came from, where those are known.
            Two reports can be equal whatever their origins.

    >>> report = score({"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0]})
    >>> report.results["predicted"].metrics["accuracy"], report.rows.counted
    (0.75, 4)
    """

    title: str
    results: Mapping[str, Result] = attrs.field(converter=_read_only)
    rows: RowCounts
    notes: tuple[str, ...] = ()
    checks: Checks = attrs.Factory(Checks)
    chosen: str | None = None
    reported_rows: tuple[int, ...] | None = None
    _settings: Settings = attrs.Factory(Settings)
    _named: tuple[Label, ...] = ()
    _spelling: Spelling | None = None
    _data: Rows | None = None
    _trial: "Trial | None" = None
    _stored_ranking: tuple[Place, ...] = ()
    origin: Origin | None = None

    @property
    def metric(self) -> str:
        """The name of what models and groups are compared on.

        >>> report = score({"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0]})
        >>> report.metric
        'accuracy'
        """
        return self._settings.names[0]

    @property
    def level(self) -> float:
        """The confidence of the intervals.

        >>> report = score({"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0]})
        >>> report.level
        0.95
        """
        return self._settings.level

    @cached_property
    def ranking(self) -> tuple[Place, ...]:
        """The models from best to worst on `metric`, with those shown to be worse than the best.

        >>> import tallymark
        >>> truth = [0, 1] * 20
        >>> table = {"truth": truth, "a": [0] * 40, "b": truth, "c": [1, *truth[1:]]}
        >>> report = tallymark.score(table, predicted=["a", "b", "c"])
        >>> {place.name: place.worse for place in report.ranking}
        {'b': False, 'c': False, 'a': True}
        """
        results, metric = list(self.results.values()), self._settings.metrics[0]
        places = _Ranking(self._stored_ranking or rank(results, metric))
        places.metric = self.metric
        return places

    def check(self, *rules: str, metrics: Iterable[Metric | ScoreMetric] = ()) -> Checks:
        """Judge rules for each model, overall and by group. What cannot be shown to hold fails.

        Args:
            rules: Such as `"macro_f1>=0.7"`, `"interval(recall[cat])>=0.6"`,
                `"delta(roc_auc)>=-0.01"`, `"gap(accuracy)<=0.1"` or `"new:mcc>0.5"`.
            metrics: Metrics of your own that the rules name, if the job was not given them.

        Returns:
            The outcomes, which are true only if all passed.

        >>> import tallymark
        >>> report = tallymark.score({"truth": [0, 1, 1], "predicted": [0, 1, 0]})
        >>> report.check("accuracy>=0.6").passed, report.check("recall[1]>0.5").passed
        (True, False)
        """
        if not rules:
            raise InputError("There is no rule to check. Pass one, such as 'macro_f1>=0.7'.")
        settings = attrs.evolve(self._settings, metrics=[*self._settings.metrics, *metrics])
        parsed = [Requirement.parse(rule, settings) for rule in rules]
        parsed = list({rule.text: rule for rule in parsed}.values())
        results = list(self.results.values())
        return Checks(
            tuple(x for rule in parsed for x in rule.checks(results, self._named)), self.rows
        )

    def to_dict(self, prefix: str = "") -> dict[str, float]:
        """The figures as flat floats, for an experiment tracker.

        A key is the prefix, the model's name if there are several, the group if any, and a metric.

        Args:
            prefix: What each key starts with.

        Returns:
            The counts of rows, and each figure that the report shows.

        >>> import tallymark
        >>> tallymark.score({"truth": [0, 1], "predicted": [0, 1]}).to_dict("val/")["val/accuracy"]
        1.0
        """
        pairs = [(f"rows_{k}", v) for k, v in attrs.asdict(self.rows).items() if v is not None]
        for result in self.results.values():
            model = f"{result.name}/" if len(self.results) > 1 else ""
            pairs += [(model + name, value) for name, value in result.metrics.items()]
            for group, figures in storing.group_figures(result).items():
                path = f"{model}{', '.join(result.by)}={group_name(group)}/"
                pairs += [(path + name, value) for name, value in figures.items()]
        if twice := [name for name, uses in Counter(name for name, _ in pairs).items() if uses > 1]:
            raise InputError(
                f"Two figures would have the key {quoted(twice[0])}. Rename a model, a group or a "
                "metric in it."
            )
        return {prefix + name: float(value) for name, value in pairs}

    def to_json(self) -> str:
        """The matrices and every figure, and a tally of any scores, as JSON.

        Returns:
            ASCII text that `from_json` and `merge` read.

        >>> report = score({"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0]})
        >>> report.to_json()
        '{"format": 1, "results": [{...}'
        """
        return self._text(self.origin)

    def _text(self, origin: Origin | None) -> str:
        baseline = next(iter(self.results))
        stored = schema.Report(
            format=FORMAT,
            results=tuple(storing.store(result, baseline) for result in self.results.values()),
            notes=self.notes,
            title=self.title,
            metrics=tuple(self._settings.names),
            level=self.level,
            seed=self._settings.seed,
            without=self._settings.without,
            spelling=self._spelling,
            rows=self.rows,
            named_classes=self._named,
            ranking=tuple(map(StoredPlace.of, self.ranking if len(self.results) > 2 else ())),
            chosen=self.chosen,
            reported_rows=self.reported_rows,
            requirements=tuple(self.checks),
            passed=self.checks.passed if len(self.checks) else None,
            origin=origin,
        )
        return schema.report_text(stored)

    @staticmethod
    def from_json(text: str | bytes) -> "Report":
        """The report that `to_json`, or the command, wrote.

        Args:
            text: The JSON itself, not a path.

        Returns:
            An equal report. It lacks the rows, so it can make no new comparison.

        >>> report = score({"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0]})
        >>> Report.from_json(report.to_json()) == report
        True
        """
        return restored(parse_json(text))

    def to_html(self, path: Path | None = None) -> str:
        """One self-contained page, which is also written to `path` if there is one.

        Args:
            path: A file to replace with the page.

        Returns:
            The page's text.

        >>> report = score({"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0]})
        >>> "<html" in report.to_html()
        True
        """
        from tallymark.report.page import report_html

        page = report_html(self)
        if path is not None:
            write_text(path, page)
        return page

    def plot(self) -> "Figure":
        """A matplotlib figure of the models' boundaries, the curves or the matrices.

        Returns:
            The figure, to show or save.

        >>> report = score({"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0]})
        >>> report.plot().savefig("report.png")
        """
        from tallymark.plot.figures import report_figure

        return report_figure(self)

    @staticmethod
    def merged(reports: "Iterable[Report]") -> "Report":
        """The report of all the rows of some reports, which is what `+` gives for two.

        Reports that still have their rows add up whole. Of those that were stored, the
        verdicts do not. Their rules are judged again, on the sum.

        Args:
            reports: Reports of the same models, grouped and weighted alike.

        Returns:
            The report of all their rows.

        >>> report = score({"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0]})
        >>> Report.merged([report, report]).rows.counted
        8
        """
        from tallymark.pipeline.merging import added

        return added(reports)

    def __add__(self, other: "Report") -> "Report":
        return self.merged([self, other]) if isinstance(other, Report) else NotImplemented

    def __radd__(self, other: int) -> "Report":
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Report):
            return NotImplemented
        return self._text(None) == other._text(None)

    def __hash__(self) -> int:
        return hash((self.title, self.rows))

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return Report.from_json, (self.to_json(),)

    def _tables(self) -> list[Block]:
        from tallymark.report.sections import report_blocks

        return report_blocks(self)


def account(results: Iterable[Result], read: int | None) -> RowCounts:
    """The rows, which every matrix and all the curves must account for alike."""
    first, *others = results
    if (tags := first.multilabel) is not None:
        return RowCounts(tags.rows + tags.dropped, tags.rows, tags.dropped, 0)
    parts = [
        x for result in (first, *others) for x in (result.matrix, result.curves) if x is not None
    ]
    dropped, ignored, matrix = parts[0].dropped, parts[0].ignored, first.matrix
    counted = None if matrix is None or matrix.weighted else int(matrix.total)
    if read is None:
        return RowCounts(
            None if counted is None else counted + dropped + ignored, counted, dropped, ignored
        )
    rows = RowCounts(read, read - dropped - ignored, dropped, ignored)
    if counted not in (None, rows.counted) or len({(x.dropped, x.ignored) for x in parts}) > 1:
        raise RuntimeError(f"The results do not account for the rows that were read. {rows}.")
    return rows


def restored(document: object) -> Report:
    """The report in a JSON object."""
    stored = schema.read_report(document)
    first, last = stored.results[0], stored.results[-1]
    compared = last.comparison or first.gap  # the first release stored its metric only there
    check_level(stored.level)
    settings = Settings(
        stored.metrics or [compared.metric if compared else "accuracy"],
        stored.level,
        stored.seed,
        first.multilabel is not None,
        stored.without,
    )
    results = storing.restore(stored, settings)
    rows = stored.rows
    if rows is None:
        rows = (
            RowCounts(None, None, 0, 0) if first.matrix is None else account(results.values(), None)
        )
    checks = Checks(stored.requirements, rows)
    return Report(
        stored.title,
        results,
        rows,
        stored.notes or (),
        checks,
        stored.chosen,
        stored.reported_rows,
        settings,
        stored.named_classes,
        stored.spelling,
        stored_ranking=tuple(x.place() for x in stored.ranking),
        origin=stored.origin,
    )
