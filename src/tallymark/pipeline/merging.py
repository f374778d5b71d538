"""Reports added up: whole where they have their rows, and else by what they stored."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Unpack

import attrs

from tallymark.errors import InputError, Option, check_choice, for_any_reader, listed, plural
from tallymark.files.formats import expand, reading_json, skipped_note
from tallymark.files.spelling import NO_VALUE, SPELLINGS, Spelling, refuse_booleans_beside_bits
from tallymark.inputs.values import Label
from tallymark.pipeline.job import FROM_ONE_SCORE
from tallymark.pipeline.origin import Origin, origin_of, origin_of_sum, recorded
from tallymark.pipeline.report import Report, account, restored
from tallymark.pipeline.reporter import Reporter, ReportOptions, results_of, verdict_notes
from tallymark.pipeline.requirements import Checks
from tallymark.pipeline.results import Result
from tallymark.pipeline.rows import Rows
from tallymark.pipeline.schema import Check
from tallymark.pipeline.settings import Settings
from tallymark.pipeline.sources import Path, as_paths
from tallymark.pipeline.summing import group_speller, group_values, respeller, summed

_LASTING_NOTES = "training score", "Predicted: ", "refitting"
"""Notes with these words say how far to trust the figures, and so hold for a sum too."""


def added(reports: Iterable[Report]) -> Report:
    """`Report.merged`."""
    parts = list(reports)
    if not parts or not all(isinstance(part, Report) for part in parts):
        raise InputError("Only reports can be merged, and there must be at least one.")
    spelling = next((part._spelling for part in parts if part._spelling), None)
    settings = _settings_of(parts)
    total = _sum(parts, [f"report {i}" for i in range(len(parts))], spelling, settings)
    origin = origin_of_sum((part.origin for part in parts), Origin())
    return attrs.evolve(total, checks=_judged_again(parts, total), origin=origin)


def _settings_of(parts: Sequence[Report]) -> Settings:
    """The first part's settings, at the strictest level of any, as all rules are judged again."""
    level = max(part._settings.level for part in parts)
    return attrs.evolve(parts[0]._settings, level=level, without=())


def _judged_again(parts: Sequence[Report], total: Report) -> Checks:
    """The outcomes of the parts' rules on their sum."""
    checks: list[Check] = []
    for rule in dict.fromkeys(check.rule for part in parts for check in part.checks):
        try:
            checks += total.check(rule)
        except InputError as reason:
            checks.append(Check(rule, "the sum", False, for_any_reader(reason)))
    return Checks(tuple(checks), total.rows)


def _sum(
    parts: Sequence[Report], names: Sequence[str], spelling: Spelling | None, settings: Settings
) -> Report:
    models = list(next((part.results for part in parts if "" not in part.results), ["merged"]))
    shards = [
        _alike(part, name, parts[0], names[0], models)
        for part, name in zip(parts, names, strict=True)
    ]
    if not settings.without:
        if len(left_out := {part._settings.without for part in parts}) > 1:
            problem = "The reports leave different classes out of their averages. Give them one "
            raise InputError(problem, Option("without"), ".")
        settings = attrs.evolve(settings, without=left_out.pop())
    every = [result for shard in shards for result in shard]
    named = [label for part in parts for label in part._named]
    # A sum of two orders would forget that its classes were named.
    named += [x for y in every if y.matrix and y.matrix.declared_order for x in y.matrix.labels]
    labels = [*named, *(label for result in every for label in _classes(result))]
    respell = respeller(labels, spelling)
    if spelling == "ask":
        refuse_booleans_beside_bits(map(respell, labels))
    matrices = [result.matrix for result in every if result.matrix]
    _refuse_guessed_classes(parts, {respell(x) for y in matrices for x in y.labels})
    if spelling is not None:
        _refuse_word_or_gap(every, named)
    groups = [group for shard in shards for group in shard[0].group_names]
    regroup = group_speller(groups, spelling)
    notes = [x for part in parts for x in part.notes if any(mark in x for mark in _LASTING_NOTES)]
    notes, rows = [*dict.fromkeys(notes), *settings.notes], None
    whole = [part._data for part in parts if part._data is not None and part._data.whole]
    joinable = len(whole) == len(parts) and all(repr(respell(x)) == repr(x) for x in labels)
    joinable = joinable and all(repr(regroup(x)) == repr(x) for x in groups)
    if joinable and (rows := Rows.joined([part.called(labels) for part in whole])) is None:
        notes.append("The parts were read with different options, so only their counts add up.")
    if rows is not None:
        results = results_of(rows, settings)
        notes += verdict_notes(results)
    else:
        settings = attrs.evolve(settings, multilabel=all(x.multilabel for x in every))
        own = dict(zip(models, zip(*shards, strict=True), strict=True))
        results = {name: summed(name, own[name], respell, regroup, settings) for name in models}
        settings = _applicable(settings, results[models[0]])
        results = {name: attrs.evolve(x, settings=settings) for name, x in results.items()}
        notes += _losses(own, results)
    sizes = [part.rows.read for part in parts]
    counts = account(results.values(), None)
    if counts.read is None and None not in sizes:
        counts = account(results.values(), sum(filter(None, sizes)))
    noun = "result" if len(whole) == len(parts) else "saved result"
    return Report(
        f"The sum of {plural(len(parts), noun)}",
        results,
        counts,
        tuple(notes),
        settings=settings,
        named=tuple(dict.fromkeys(map(respell, named))),
        spelling=spelling,
        data=rows,
    )


def _refuse_guessed_classes(parts: Sequence[Report], classes: set[Label]) -> None:
    """Below its threshold, one score predicts the other class. Each part knew only its own."""
    if len(classes) > 2 and any(FROM_ONE_SCORE in note for part in parts for note in part.notes):
        raise InputError(
            f"One column of scores predicts one of two classes, but together the parts have "
            f"{listed(sorted(classes, key=str))}. Score each with all of those as ",
            Option("labels"),
            ".",
        )


def _refuse_word_or_gap(results: Sequence[Result], named: Sequence[Label]) -> None:
    """Among numbers, a file's `NA` is missing. Among words it is a label, so parts can differ."""
    matrices = [(x.matrix, x.group_names) for x in results if x.matrix]
    gaps = [bool(x.dropped or x.missing_predictions.array.any()) for x, _ in matrices]
    classes = [set(x.labels) for x, _ in matrices]
    groups = [{x for group in names for x in group_values(group)} for _, names in matrices]
    for what, parts in (("class", classes), ("group", groups)):
        words = {x for part in parts for x in part if NO_VALUE.fullmatch(str(x))} - {*named}
        for part, has_gaps in zip(parts, gaps, strict=True):
            numbers = any(not isinstance(x, str) or x.isdigit() for x in part)
            if has_gaps and numbers and words - part:
                listing = (", or each with the classes as ", Option("labels")) * (what == "class")
                raise InputError(
                    f"{listed(sorted(words, key=str))} is a {what} in one part, and may have been "
                    "taken for a missing value in another. Score the files in one call",
                    listing,
                    ".",
                )


def _losses(shards: Mapping[str, Sequence[Result]], sums: Mapping[str, Result]) -> Iterator[str]:
    """Notes on what each model's shards had, and their sum has not."""
    every = [(shard, sums[name]) for name, some in shards.items() for shard in some]
    if any(shard.matrix for shard, _ in every) and not all(x.matrix for x in sums.values()):
        problem = "A part has no confusion matrix, so the sum has none."
        remedy = " If that part has a single class, list both in ", Option("labels"), "."
        yield for_any_reader((problem, remedy))
    if any(shard.comparison for shard, _ in every):
        yield "Verdicts need the rows themselves, and are left out."
    if lost := {x.name for shard, x in every if "roc_auc" in shard.metrics and x.curves is None}:
        if any(x.curves is not None for x in sums.values()):  # a rule would pass on those alone
            raise InputError(
                f"Only some parts have scores for {listed(sorted(lost))}. Score the shards alike."
            )
        yield "The scores of some parts were not kept, or not alike, and are left out."


def _classes(result: Result) -> list[Label]:
    counts = result._counts_of(None)
    own = counts.labels if counts else result._true_classes(None)
    lost = (x for group in (None, *result.group_names) for x in result._lost_classes(group))
    return [label for label in (*own, *lost) if label is not None]


def _applicable(settings: Settings, result: Result) -> Settings:
    """The settings, with only the metrics that a sum can give."""
    kept = []
    for metric in settings.metrics:
        with suppress(InputError):  # a user's own, of which only the name was stored
            kept += [metric] if result.has(metric) else []
    usual = "accuracy" if result.matrix else "micro_f1" if result.multilabel else "roc_auc"
    return attrs.evolve(settings, metrics=kept or [usual])


def _alike(
    part: Report, name: str, first: Report, first_name: str, models: Sequence[str]
) -> list[Result]:
    """A report's results in the order of the models, if they can be added to the first one's."""
    bare = "" in part.results and len(models) == 1
    if part.results.keys() != set(models) and not bare:
        raise InputError(
            f"{name}: it has results for {listed(part.results)}, but another has {listed(models)}."
        )
    both = *part.results.values(), *first.results.values()
    if len({x.by for x in both}) > 1 or len({x.matrix.weighted for x in both if x.matrix}) > 1:
        raise InputError(
            f"{name}: it was not grouped and weighted as {first_name} was. Score the shards alike."
        )
    return [part.results["" if bare else model] for model in models]


@recorded
def merge(
    paths: Path | Iterable[Path], *, spelling: Spelling = "ask", **options: Unpack[ReportOptions]
) -> Report:
    """Add up reports or matrices that were saved as JSON.

    Args:
        paths: Files, globs or folders.
        spelling: For `Cat` in one file and `cat` in another, as in `score`.
        **options: What to report and check: see `ReportOptions`. The rules that the reports
            were saved with are judged again on the sum, unless `require` gives others. Their
            `metric`, `level` and `seed` hold too, unless others are given.

    Returns:
        The report of all their rows, with its matrices, curves and groups.

    >>> from pathlib import Path
    >>> report = score({"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0]})
    >>> for day in ("monday", "tuesday"):
    ...     _ = Path(f"{day}.json").write_text(report.to_json())
    >>> merge("*day.json").rows.counted
    8
    """
    check_choice("spelling", spelling, SPELLINGS)
    (names, skipped), parts = expand(as_paths(paths)), []
    reporter = Reporter(options)
    reporter.check_outputs(names)
    for name in names:
        with reading_json(name) as document:
            parts.append(restored(document))
    if not parts:
        raise InputError("There is no file to merge.")
    stored, settings = _settings_of(parts), reporter.settings("accuracy")
    kept = {"metric": "metrics", "level": "level", "seed": "seed"}
    unset = {x: getattr(stored, x) for option, x in kept.items() if options.get(option) is None}
    report = _sum(parts, names, spelling, attrs.evolve(settings, **unset))
    origin = origin_of_sum((part.origin for part in parts), origin_of(names))
    notes = (*skipped_note(skipped), *report.notes)
    checks = Checks() if options.get("require") else _judged_again(parts, report)
    return reporter.deliver(attrs.evolve(report, notes=notes, checks=checks, origin=origin))
