"""`merge`: add up reports that were stored."""

import os
from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import Unpack

import attrs

from tallymark.errors import InputError, check_choice
from tallymark.evidence.tidying import SPELLINGS, Spelling
from tallymark.files.formats import reading_json
from tallymark.files.paths import expand, skipped_note
from tallymark.pipeline.origin import origin_of, origin_of_sum, recorded
from tallymark.pipeline.report import Report, recheck_rules, restored, settings_of_sum, sum_reports
from tallymark.pipeline.reporter import Reporter, ReportOptions
from tallymark.pipeline.requirements import Checks
from tallymark.sources.options import Options, Path, as_paths


@recorded
def merge(
    paths: Path | Iterable[Path],
    *,
    spelling: Spelling | None = None,
    **options: Unpack[ReportOptions],
) -> Report:
    """Add up reports or matrices that were saved as JSON.

    Args:
        paths: Files, globs or folders.
        spelling: For `Cat` in one file and `cat` in another, as in `score`. By default, the
            parts' own.
        **options: What to report and check: see `ReportOptions`. The rules that the reports
            were saved with are judged again on the sum, unless `require` gives others. Their
            `metric`, `level` and `seed` hold too, unless others are given.

    Returns:
        The report that one call on all their rows would give.

    >>> from pathlib import Path
    >>> report = score({"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0]})
    >>> for day in ("monday", "tuesday"):
    ...     _ = Path(f"{day}.json").write_text(report.to_json())
    >>> merge("*day.json").rows.counted
    8
    """
    check_choice("spelling", spelling, (*SPELLINGS, None))
    names, skipped = expand(as_paths(paths))
    reporter = Reporter(options)
    Options.of({"options": reporter.others})  # This refuses any unknown keyword.
    reporter.check_outputs(names)
    parts = {}
    for name in names:
        with reading_json(name) as document:
            parts[name] = _with_digest(restored(document))
    if not parts:
        raise InputError("There is no file to merge.")
    _refuse_copies(parts)
    _refuse_one_truth_twice(parts)

    reports = list(parts.values())
    stored = settings_of_sum(reports, reporter.settings.without)
    report = sum_reports(parts, reporter.override(stored), spelling)
    origin = origin_of_sum((part.origin for part in reports), origin_of(names))
    notes = (*skipped_note(skipped), *report.notes)
    checks = Checks() if options.get("require") else recheck_rules(reports, report)
    return reporter.deliver(attrs.evolve(report, notes=notes, checks=checks, origin=origin))


def _with_digest(part: Report) -> Report:
    """The same report, with a hash of its counts in its origin if its rows came from files."""
    origin = part.origin
    if not (origin and origin.files and part.rows.read) or "-" in origin.files:
        return part
    results = part.results.values()
    counts = [(result.matrix and result.matrix.to_json(), result.metrics) for result in results]
    digest = blake2b(ascii((part.rows, counts)).encode(), digest_size=8).hexdigest()
    return attrs.evolve(part, origin=attrs.evolve(origin, digest=digest))


def _refuse_copies(parts: Mapping[str, Report]) -> None:
    """Refuse two results of the same files with the same counts, as a retried job leaves."""
    seen: dict[object, str] = {}
    for name, part in parts.items():
        if not part.origin:
            continue
        for origin in (part.origin, *part.origin.parts):
            if not origin.digest:
                continue
            files = frozenset(map(os.path.normpath, origin.files))
            first = seen.setdefault((files, origin.digest), name)
            if first != name:
                raise InputError(
                    f"{first} and {name} hold results of the same files with the same counts, so "
                    "those rows would count twice. Leave one out or, if the rows did differ, give "
                    "their files different names or add the reports with +."
                )


def _refuse_one_truth_twice(parts: Mapping[str, Report]) -> None:
    """Refuse shards of predictions that each counted the others' ids as unanswered."""
    seen: dict[object, tuple[str, tuple[str, ...]]] = {}
    for name, part in parts.items():
        origin, evidence = part.origin, part._evidence
        if not (origin and evidence and evidence.job.missing == "wrong"):
            continue
        if "id" not in dict(origin.columns):
            continue
        for truth_file in origin.truth_files:
            first, files = seen.setdefault((truth_file, part.rows.read), (name, origin.files))
            if files != origin.files:
                raise InputError(
                    f"{first} and {name} each count every id of {truth_file}, as a miss where it "
                    "has no prediction, so those rows would count twice. Score the shards in one "
                    "call, or give each its own part of the truth."
                )
