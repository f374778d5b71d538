"""Where a job's models fail: their weak slices, and a file of the rows that they got wrong."""

import os
from collections.abc import Callable, Mapping
from functools import cache, partial

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark._engine.sums import run_starts
from tallymark.errors import InputError, Option, listed, plural
from tallymark.evidence.batch import RawBatch
from tallymark.evidence.count_table import TRUTH, Role
from tallymark.evidence.evidence import Evidence, ResolvedEvidence
from tallymark.evidence.strata import columns_to_count
from tallymark.files.atomic import OutputFiles
from tallymark.files.table import Batch, FileTable
from tallymark.pipeline.report import Report
from tallymark.pipeline.reporter import Reporter
from tallymark.slices.conditions import Slice, all_hold, conditions_on
from tallymark.slices.halves import Halves
from tallymark.slices.sample import MOST_ROWS, HeldRows, RowSample
from tallymark.sources.loop import Loop
from tallymark.sources.options import Path

_EXAMPLES = 3


@attrs.frozen(slots=False)
class Failures:
    """A finished job, whose evidence says which rows counted and which were wrong."""

    loop: Loop
    evidence: Evidence
    resolved: ResolvedEvidence

    def deliver(
        self,
        reporter: Reporter,
        report: Report,
        sample: RowSample | None,
        errors: Path | None,
        answered: HeldRows | None = None,
    ) -> Report:
        """`Reporter.deliver`, with the slices of any `sample` and any file of `errors`."""
        if sample:
            report = self._with_slices(report, sample)
        copy = partial(self._write_errors, os.fspath(errors), answered) if errors else None
        return reporter.deliver(report, copy)

    def _with_slices(self, report: Report, sample: RowSample) -> Report:
        """The report with each model's slices and regressions, and a note on the search."""
        counts, raw = self.resolved.counts, self.evidence.counts
        roles = self._predictions("slices")
        if rows := sample.whole():
            rows = rows.take(rows.among(raw.take(~(counts.dropped | counts.ignored))))
            rows = rows if rows.weights is None else rows.take(rows.weights > 0)
        none = {x: attrs.evolve(y, slices=(), regressions=()) for x, y in report.results.items()}
        if not (rows and len(rows.positions)):
            return attrs.evolve(report, results=none)
        tried = {x: conditions_on(x, y, named=sample.named) for x, y in rows.covariates.items()}
        notes = []
        if idle := [name for name, conditions in tried.items() if not conditions]:
            notes.append(
                f"Passed over in the search for slices: {listed(idle, 20)}. Ids, free text, "
                "constants, lists and durations make none."
            )
        if unread := [name for name, column in rows.covariates.items() if column.looks_measured()]:
            notes.append(
                f"Read as text, and so not cut into ranges: {listed(unread, 20)}. For ranges, "
                "every cell must be a bare number, a date in the form 2026-01-31, or empty."
            )
        if len(idle) == len(tried):
            notes.append("There is no column to make slices of.")
            return attrs.evolve(report, results=none, notes=(*report.notes, *notes))
        if sample.one_in > 1:
            notes.append(f"Slices come from a random sample of one row in {sample.one_in:,}.")

        wrong = {role[1]: rows.among(raw.take(counts.wrong(role))) for role in roles}
        conditions = [condition for own in tried.values() for condition in own]
        options = report._settings.options
        halves = Halves(rows, conditions, wrong, options("row"), options("cluster"))
        place = partial(self._place, cache(lambda file: file.count_rows()))

        def shown(found: Slice, errors: Mask, *models: str) -> Slice:
            among = np.flatnonzero(errors & all_hold(found.conditions, rows.covariates))
            first = among[run_starts(rows.positions[among])[:_EXAMPLES]]  # no copy of a row twice
            names = dict.fromkeys((*found.columns, *(rows.covariates if sample.named else ())))
            texts = [rows.covariates[name].rows(first).as_text() for name in names]
            said: list[tuple[str, Role]] = [("truth", TRUTH)]
            said += [(x if models[1:] else "predicted", ("predicted", x)) for x in models]
            said = [] if self.evidence.job.correct else said  # such rows have no labels
            columns = [
                list(map(place, rows.positions[first].tolist())),
                *(self._labels(rows, role, first) for _, role in said),
                *([column.values[code] or "" for code in column.codes] for column in texts),
            ]
            return attrs.evolve(
                found,
                rows=found.rows * sample.one_in,
                example_columns=("where", *(title for title, _ in said), *names),
                examples=tuple(zip(*columns, strict=True)),
            )

        results = dict(report.results)
        baseline = next(iter(results))
        for model, errors in wrong.items():
            slices = tuple(shown(x, errors, model) for x in halves.weak_slices(model))
            regressions: tuple[Slice, ...] = ()
            if model != baseline and baseline in wrong:
                lost, found = errors & ~wrong[baseline], halves.regressions(baseline, model)
                regressions = tuple(shown(x, lost, baseline, model) for x in found)
            results[model] = attrs.evolve(results[model], slices=slices, regressions=regressions)
        return attrs.evolve(report, results=results, notes=(*report.notes, *notes))

    def _write_errors(
        self, name: str, answered: HeldRows | None, report: Report, files: OutputFiles
    ) -> Report:
        """Read the rows again, and copy out each that counted as an error of any model.

        Models that were run have `answered` some rows, and their answers are written too.
        """
        import pyarrow as pa

        from tallymark.files.copying import Choice, MemoryTable, copy_rows
        from tallymark.sources.file_columns import batch_reader

        loop, roles = self.loop, self._predictions("errors")
        entries = self.evidence.counts.take(self.resolved.counts.wrong(*roles))

        def find(batch: RawBatch) -> Mask:
            columns = columns_to_count(batch, self.evidence.job)
            return batch.as_read(entries.matches(columns, batch.clusters))

        def as_read(table: FileTable) -> Callable[[Batch], tuple[Mask, Batch]]:
            read = batch_reader(table, loop.selection)
            return lambda arrays: (find(read(arrays)), [])

        choice = Choice(loop.selection.names, (), as_read)
        if answered:
            wrong = answered.take(answered.among(entries))
            wrong = wrong.at(np.unique(wrong.positions, return_index=True)[1])  # each row once
            answers = {
                f"predicted by {role[1]}": pa.array(wrong.labels[role].values).take(
                    wrong.labels[role].codes
                )
                for role in roles
            }
            choice = Choice.of_positions(loop.selection.names[0], wrong.positions, answers)
        elif not loop.sources.paths:
            positions = np.flatnonzero(np.concatenate(list(loop.each(find))))
            choice = Choice.of_positions(loop.selection.names[0], positions, {})
        tables = loop.sources.files or [MemoryTable(x.table) for x in loop.sources]  # type: ignore[attr-defined]
        copied = copy_rows(files, name, tables, choice)
        said = f"Wrote {plural(copied, 'misclassified row')} to {name}."
        return attrs.evolve(report, notes=(*report.notes, said))

    def _predictions(self, option: str) -> Mapping[Role, object]:
        if not (roles := self.resolved.counts.table.of_kind("predicted")):
            options = Option("predicted"), " or ", Option("threshold")
            raise InputError(Option(option), " needs predicted labels. Pass ", options, ".")
        return roles

    def _labels(self, rows: HeldRows, role: Role, chosen: Array) -> list[str]:
        """The labels of some rows as text, spelled as the report spells them."""
        written, column = self.evidence.counts.columns[role].values, rows.labels[role]
        codes = np.array([written.index(column.values[code]) for code in column.codes[chosen]], int)
        labels = self.resolved.counts.table.columns[role].values
        cells = (
            labels.take(codes) if self.resolved.counts.policy.sets else ([labels[x]] for x in codes)
        )
        return [", ".join(sorted({str(x) for x in cell or () if x is not None})) for cell in cells]

    def _place(self, count_rows: Callable[[FileTable], int], row: int) -> str:
        """Where a row is. Finding a line takes a pass over the file, so far down it is a row."""
        files = self.loop.sources.files
        if not files:
            return f"position {row:,}"
        for file in files:
            if file is files[-1] or row < count_rows(file):
                break
            row -= count_rows(file)
        place = file.place(row) if row < 2 * MOST_ROWS else FileTable.place(file, row)
        return place.partition(" ")[2] + f" of {file.name}" * (len(files) > 1)
