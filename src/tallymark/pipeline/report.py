"""`Report`: what a job found."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import attrs
from msgspec.structs import replace

from tallymark.catalogue import Metric, ScoreMetric
from tallymark.counts.by_group import group_name
from tallymark.errors import (
    InputError,
    Option,
    RowError,
    UnknownKeyError,
    listed,
    plural,
    quoted,
    spelled_for_report,
)
from tallymark.evidence.evidence import Evidence, ResolvedEvidence
from tallymark.evidence.stored import need, read_evidence, refusing_damage, store_evidence
from tallymark.evidence.tidying import Spelling
from tallymark.files.atomic import write_text
from tallymark.inputs.documents import parse_json
from tallymark.inputs.values import Label
from tallymark.pipeline import format_1, schema, stored_figures
from tallymark.pipeline.origin import Origin, origin_of_sum
from tallymark.pipeline.requirements import Checks, Requirement
from tallymark.pipeline.results import Result, compare_with_baseline, rank, results_of
from tallymark.pipeline.schema import REPORT_FORMAT, SET_ASIDE, Check, Place, RowCounts, StoredPlace
from tallymark.pipeline.settings import Settings
from tallymark.pipeline.views import Views
from tallymark.render.tables import Block, Record, Shown
from tallymark.sources.options import Path
from tallymark.sources.sources import no_rows_error
from tallymark.uncertainty.bounds import check_level

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tallymark.models.folds import InMemoryRun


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
    _evidence: Evidence | None = None
    _trial: "InMemoryRun | None" = None
    _stored_ranking: tuple[Place, ...] = ()
    origin: Origin | None = None
    _caveats: tuple[str, ...] = ()
    """The notes that say how far to trust the figures, and so hold for a sum too."""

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
                `"delta(roc_auc)>=-0.01"`, `"gap(accuracy)<=0.1"`, `"mean(accuracy)>=0.8"` or
                `"new:mcc>0.5"`.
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
            tuple(outcome for rule in parsed for outcome in rule.checks(results, self._named)),
            self.rows,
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
        pairs: list[tuple[str, float]] = [
            (f"rows_{fate}", rows) for fate, rows in self.rows._known().items() if rows is not None
        ]
        for result in self.results.values():
            model = f"{result.name}/" if len(self.results) > 1 else ""
            pairs += [(model + name, value) for name, value in result.metrics.items()]
            for group, figures in stored_figures.group_figures(result).items():
                path = f"{model}{', '.join(result.by)}={group_name(group)}/"
                pairs += [(path + name, value) for name, value in figures.items()]
        repeated = [key for key, uses in Counter(key for key, _ in pairs).items() if uses > 1]
        if repeated:
            raise InputError(
                f"Two figures would have the key {quoted(repeated[0])}. Rename a model, a group or "
                "a metric in it."
            )
        return {prefix + name: float(value) for name, value in pairs}

    def to_json(self) -> str:
        """The matrices, every figure and the evidence that they were read off, as JSON.

        Returns:
            ASCII text that `from_json` and `merge` read.

        >>> report = score({"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0]})
        >>> report.to_json()
        '{"format": 2, "results": [{...}'
        """
        evidence = store_evidence(self._evidence) if self._evidence else None
        stored = self._stored(with_scores=evidence is None)
        return schema.report_text(replace(stored, origin=self.origin, evidence=evidence))

    def _stored(self, *, with_scores: bool = False) -> schema.StoredReport:
        baseline = next(iter(self.results))
        return schema.StoredReport(
            format=REPORT_FORMAT,
            results=tuple(
                stored_figures.store_result(result, baseline, with_scores)
                for result in self.results.values()
            ),
            notes=self.notes,
            title=self.title,
            metrics=tuple(self._settings.names),
            level=self.level,
            seed=self._settings.seed,
            unseen=self._settings.unseen,
            min_group=self._settings.min_group,
            without=self._settings.without,
            spelling=self._spelling,
            rows=self.rows,
            named_classes=self._named,
            ranking=tuple(map(StoredPlace.of, self.ranking if len(self.results) > 2 else ())),
            chosen=self.chosen,
            reported_rows=self.reported_rows,
            requirements=tuple(self.checks),
            passed=self.checks.passed if len(self.checks) else None,
            usual_metric=self._settings.usual,
            caveats=self._caveats,
        )

    @staticmethod
    def from_json(text: str | bytes) -> "Report":
        """The report that `to_json`, or the command, wrote.

        Args:
            text: The JSON itself, not a path.

        Returns:
            An equal report, which compares, checks and adds as the first did.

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

        It is the report that one call on all the rows would give, whether or not the parts were
        stored. Their rules are judged again, on the sum.

        Args:
            reports: Reports of the same models, scored with the same options.

        Returns:
            The report of all their rows.

        >>> report = score({"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0]})
        >>> Report.merged([report, report]).rows.counted
        8
        """
        parts = list(reports)
        if not parts or not all(isinstance(part, Report) for part in parts):
            raise InputError("Only reports can be merged, and there must be at least one.")
        by_name = {f"report {position}": part for position, part in enumerate(parts)}
        total = sum_reports(by_name, settings_of_sum(parts))
        return attrs.evolve(total, checks=recheck_rules(parts, total))

    def __add__(self, other: "Report") -> "Report":
        return self.merged([self, other]) if isinstance(other, Report) else NotImplemented

    def __radd__(self, other: int) -> "Report":
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Report):
            return NotImplemented
        ours, theirs = (
            schema.report_text(report._stored(with_scores=not report._evidence))
            for report in (self, other)
        )
        return ours == theirs

    def __hash__(self) -> int:
        return hash((self.title, self.rows))

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return Report.from_json, (self.to_json(),)

    def _need_rows(self) -> None:
        """Refuse a report that has no rows. A shard may have none, but is then of no use alone."""
        if self.rows.read == 0:
            raise no_rows_error(self.title, of_files=bool(self.origin and self.origin.files))
        if not self._has_rows:
            problem = "no rows are left to score: all were dropped, ignored or weightless."
            raise InputError(" ".join([problem, *self._caveats]))

    @property
    def _has_rows(self) -> bool:
        first = next(iter(self.results.values()))
        return bool(first.multilabel.total if first.multilabel else first._true_classes(None))

    def _tables(self) -> list[Block]:
        from tallymark.report.sections import report_blocks

        return report_blocks(self)


def report_of(
    raw: Evidence,
    resolved: ResolvedEvidence,
    settings: Settings,
    title: str,
    notes: Sequence[str] = (),
    set_aside: Mapping[str, int] = MappingProxyType({}),
    **fields: Any,
) -> Report:
    """The report of some evidence. Rows that a split `set_aside` were read, and are not in it."""
    views = Views(resolved)
    predictions = any(map(views.predicts, resolved.models))
    settings = settings.for_rows(sets=resolved.counts.policy.sets, predictions=predictions)
    settings = attrs.evolve(settings, classes=not raw.job.correct)
    results, refusals = compare_with_baseline(results_of(views, settings), settings.metrics[0])
    notes = (*notes, *views.notes(settings), *settings.notes, *refusals)
    read = raw.rows + sum(set_aside.values())
    kept = resolved.counts.kept
    rows = RowCounts(read, kept.rows_in(), kept.dropped, kept.ignored, **set_aside)
    fields |= {"named": resolved.named, "spelling": raw.job.spelling, "evidence": raw}
    return Report(title, results, rows, notes, settings=settings, **fields)


def rows_of(result: Result) -> RowCounts:
    """The row counts that one result implies. A weighted matrix does not know how many it has."""
    counts = result._counts_of(None) or result.curves
    dropped, ignored = (0, 0) if counts is None else (counts.dropped, counts.ignored)
    if result.multilabel is not None:
        counted = result.multilabel.rows
    elif result.matrix is not None and not result.matrix.weighted:
        counted = int(result.matrix.total)
    else:
        return RowCounts(None, None, dropped, ignored)
    return RowCounts(counted + dropped + ignored, counted, dropped, ignored)


def restored(document: object) -> Report:
    """The report in a JSON object."""
    stored = schema.read_report(document)
    first, last = stored.results[0], stored.results[-1]
    # A report that lists no `metrics` names its metric only in a comparison or a gap.
    compared_on = last.comparison or first.gap
    check_level(stored.level)
    settings = Settings(
        metrics=stored.metrics or [compared_on.metric if compared_on else "accuracy"],
        level=stored.level,
        seed=stored.seed,
        multilabel=first.multilabel is not None,
        without=stored.without,
        usual=stored.usual_metric,
        unseen=stored.unseen,
        min_group=stored.min_group,
        classes=not (stored.evidence and stored.evidence.job.correct),
    )

    notes = stored.notes or ()
    if stored.evidence is None:
        evidence = None
        results = format_1.read_results(stored, settings)
        caveats = format_1.caveats_in(notes)
    else:
        with refusing_damage("a saved result"):
            evidence = read_evidence(stored.evidence)
            results = results_of(Views(evidence.resolve()), settings)
            need([result.name for result in stored.results] == list(results), "the models")
        caveats = stored.caveats
    results = stored_figures.with_stored_figures(results, stored)
    rows = stored.rows or rows_of(results[first.name])
    return Report(
        stored.title,
        results,
        rows,
        notes,
        checks=Checks(stored.requirements, rows),
        chosen=stored.chosen,
        reported_rows=stored.reported_rows,
        settings=settings,
        named=stored.named_classes,
        spelling=stored.spelling,
        evidence=evidence,
        stored_ranking=tuple(place.place() for place in stored.ranking),
        origin=stored.origin,
        caveats=caveats,
    )


def settings_of_sum(parts: Sequence[Report], without: tuple[str, ...] = ()) -> Settings:
    """The settings for a sum, with the metrics of the first part whose user chose any.

    All the rules are judged again, so the sum takes the strictest level of any part.
    """
    all_settings = [part._settings for part in parts]
    first = all_settings[0]
    if not without and len({settings.without for settings in all_settings}) > 1:
        problem = "The reports leave different classes out of their averages. Give them one "
        raise InputError(problem, Option("without"), ".")
    chosen = next((settings for settings in all_settings if not settings.usual), first)
    known_metrics = []
    for metric in chosen.metrics:
        with suppress(UnknownKeyError):  # A saved report has only the name of a user's metric.
            chosen.find(metric)
            known_metrics.append(metric)
    return Settings(
        metrics=known_metrics or ["accuracy"],
        level=max(settings.level for settings in all_settings),
        seed=first.seed,
        multilabel=chosen.multilabel,
        without=without or first.without,
        usual=chosen.usual or not known_metrics,
        unseen=first.unseen if len({settings.unseen for settings in all_settings}) == 1 else None,
        min_group=min(settings.min_group for settings in all_settings),
    )


def sum_reports(
    parts: Mapping[str, Report], settings: Settings, spelling: Spelling | None = None
) -> Report:
    """The report of all the rows of some reports. Error messages call each part by its key."""
    reports = list(parts.values())
    first_name, first = next(iter(parts.items()))
    # A bare matrix is a report of one model with no name.
    models = list(next((part.results for part in reports if "" not in part.results), ["merged"]))
    shards: dict[str, list[Result]] = {model: [] for model in models}
    for name, part in parts.items():
        bare = "" in part.results and len(models) == 1
        if part.results.keys() != set(models) and not bare:
            problem = f"it has results for {listed(part.results)}, but another has {listed(models)}"
            raise InputError(f"{name}: {problem}.")
        both = *part.results.values(), *first.results.values()
        weighted = {
            result.matrix.weighted for result in both if result.matrix and result.matrix.total
        }
        if len({result.by for result in both}) > 1 or len(weighted) > 1:
            options = Option("by"), " and ", Option("weights")
            problem = (
                f"{name}: it was not grouped and weighted as {first_name} was. Give both the same "
            )
            raise InputError(problem, options, ".")
        for model in models:
            shards[model].append(part.results["" if bare else model])

    title = f"The sum of {plural(len(parts), 'result')}"
    origin = origin_of_sum((part.origin for part in reports), Origin())
    caveats = tuple(dict.fromkeys(note for part in reports for note in part._caveats))
    fields: dict[str, Any] = {"origin": origin, "caveats": caveats}
    evidence = [part._evidence for part in reports if part._evidence]
    if len(evidence) < len(reports):
        return _summed_without_evidence(reports, shards, settings, spelling, title, fields)
    total = Evidence.of_jobs(evidence, spelling)
    set_aside = {name: sum(getattr(part.rows, name) for part in reports) for name in SET_ASIDE}
    try:
        resolved = total.resolve()
    except RowError as error:
        rows = plural(total.counts.rows_in(error.rows), "row")
        raise InputError(
            f"Among all the parts, {error.problem} in {rows}. ", error.remedy
        ) from None
    notes = [*caveats, *origin._notes_on_renamed_columns()]
    if any(result.slices is not None for part in reports for result in part.results.values()):
        notes.append("Slices need the rows, so a sum has none. Score the parts in one call.")
    return report_of(total, resolved, settings, title, notes, set_aside, **fields)


def _summed_without_evidence(
    reports: Sequence[Report],
    shards: Mapping[str, Sequence[Result]],
    settings: Settings,
    spelling: Spelling | None,
    title: str,
    fields: dict[str, Any],
) -> Report:
    spelling = spelling or next((part._spelling for part in reports if part._spelling), None)
    named = [label for part in reports for label in part._named]
    notes = format_1.caveats_in(note for part in reports for note in part.notes)
    results, named_classes = format_1.summed_results(shards, named, notes, spelling, settings)
    first = next(iter(results.values()))
    sets = first.multilabel is not None
    predictions = first.matrix is not None
    settings = settings.for_rows(sets=sets, predictions=predictions)
    if not attrs.evolve(first, settings=settings).has(settings.metrics[0]):
        # The sum has lost what the chosen metric needs, so it falls back on the usual one.
        settings = attrs.evolve(settings, usual=True).for_rows(sets=sets, predictions=predictions)
    results = {name: attrs.evolve(result, settings=settings) for name, result in results.items()}
    notes = (*dict.fromkeys(notes), *settings.notes, *format_1.notes_on_losses(shards, results))
    columns = zip(*(attrs.astuple(part.rows) for part in reports), strict=True)
    rows: list[Any] = [None if None in column else sum(column) for column in columns]
    fields |= {"settings": settings, "named": named_classes, "spelling": spelling}
    return Report(title, results, RowCounts(*rows), notes, **fields)


def recheck_rules(parts: Iterable[Report], total: Report) -> Checks:
    """The outcomes of the parts' rules on their sum."""
    checks: list[Check] = []
    for rule in dict.fromkeys(check.rule for part in parts for check in part.checks):
        try:
            checks += total.check(rule)
        except InputError as reason:
            checks.append(Check(rule, "the sum", False, spelled_for_report(reason)))
    return Checks(tuple(checks), total.rows)
