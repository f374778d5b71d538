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

_MOST_EXAMPLES = 3


@attrs.frozen(slots=False)
class Failures:
    """The failures of a finished job, whose evidence says which rows counted and were wrong."""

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
        """Deliver the report, with the slices of any `sample` and any file of `errors`."""
        if sample:
            report = self._with_slices(report, sample)
        copy = partial(self._write_errors, os.fspath(errors), answered) if errors else None
        return reporter.deliver(report, copy)

    def _with_slices(self, report: Report, sample: RowSample) -> Report:
        """The report with each model's slices and regressions, and a note on the search."""
        counts, raw = self.resolved.counts, self.evidence.counts
        roles = self._predicted_roles("slices")
        if rows := sample.whole():
            rows = rows.take(rows.among(raw.take(~(counts.dropped | counts.ignored))))
            if rows.weights is not None:
                rows = rows.take(rows.weights > 0)
        without_slices = {
            model: attrs.evolve(result, slices=(), regressions=())
            for model, result in report.results.items()
        }
        if not (rows and len(rows.positions)):
            return attrs.evolve(report, results=without_slices)
        tried = {
            name: conditions_on(name, column, named=sample.named)
            for name, column in rows.covariates.items()
        }
        notes = []
        if unusable := [name for name, conditions in tried.items() if not conditions]:
            notes.append(
                f"Passed over in the search for slices: {listed(unusable, 20)}. Ids, free text, "
                "constants, lists and durations make none."
            )
        if numbers_as_text := [
            name for name, column in rows.covariates.items() if column.looks_like_numbers_or_dates()
        ]:
            notes.append(
                f"Read as text, and so not cut into ranges: {listed(numbers_as_text, 20)}. For "
                "ranges, every cell must be a bare number, a date in the form 2026-01-31, or empty."
            )
        if len(unusable) == len(tried):
            notes.append("There is no column to make slices of.")
            return attrs.evolve(report, results=without_slices, notes=(*report.notes, *notes))
        if sample.one_in > 1:
            notes.append(f"Slices come from a random sample of one row in {sample.one_in:,}.")

        wrong = {role[1]: rows.among(raw.take(counts.wrong(role))) for role in roles}
        conditions = [condition for of_column in tried.values() for condition in of_column]
        options = report._settings.options
        halves = Halves(rows, conditions, wrong, options("row"), options("cluster"))
        place = partial(self._locate_row, cache(lambda file: file.count_rows()))

        def with_examples(slice_: Slice, errors: Mask, *models: str) -> Slice:
            """The slice with a few of its wrong rows, and its size scaled up from the sample."""
            wrong_rows = np.flatnonzero(errors & all_hold(slice_.conditions, rows.covariates))
            # A row that stands for several has copies in the sample, and is shown only once.
            examples = wrong_rows[run_starts(rows.positions[wrong_rows])[:_MOST_EXAMPLES]]
            names = dict.fromkeys((*slice_.columns, *(rows.covariates if sample.named else ())))
            texts = [rows.covariates[name].rows(examples).as_text() for name in names]
            label_columns: list[tuple[str, Role]] = []
            if not self.evidence.job.correct:  # Rows that are only right or wrong have no labels.
                label_columns.append(("truth", TRUTH))
                for model in models:
                    title = model if len(models) > 1 else "predicted"
                    label_columns.append((title, ("predicted", model)))
            columns = [
                list(map(place, rows.positions[examples].tolist())),
                *(self._label_texts(rows, role, examples) for _, role in label_columns),
                *([column.values[code] or "" for code in column.codes] for column in texts),
            ]
            return attrs.evolve(
                slice_,
                rows=slice_.rows * sample.one_in,
                example_columns=("where", *(title for title, _ in label_columns), *names),
                examples=tuple(zip(*columns, strict=True)),
            )

        results = dict(report.results)
        baseline = next(iter(results))
        for model, errors in wrong.items():
            slices = tuple(with_examples(weak, errors, model) for weak in halves.weak_slices(model))
            regressions: tuple[Slice, ...] = ()
            if model != baseline and baseline in wrong:
                new_errors = errors & ~wrong[baseline]
                regressions = tuple(
                    with_examples(worse, new_errors, baseline, model)
                    for worse in halves.regressions(baseline, model)
                )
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

        loop = self.loop
        roles = self._predicted_roles("errors")
        wrong_entries = self.evidence.counts.take(self.resolved.counts.wrong(*roles))

        def is_wrong(batch: RawBatch) -> Mask:
            columns = columns_to_count(batch, self.evidence.job)
            return batch.as_read(wrong_entries.matches(columns, batch.clusters))

        def chooser_for(table: FileTable) -> Callable[[Batch], tuple[Mask, Batch]]:
            read = batch_reader(table, loop.selection)
            return lambda arrays: (is_wrong(read(arrays)), [])

        choice = Choice(loop.selection.names, (), chooser_for)
        if answered:
            wrong = answered.take(answered.among(wrong_entries))
            _, first_copies = np.unique(wrong.positions, return_index=True)
            wrong = wrong.at(first_copies)
            answers = {}
            for role in roles:
                column = wrong.labels[role]
                answers[f"predicted by {role[1]}"] = pa.array(column.values).take(column.codes)
            choice = Choice.of_positions(loop.selection.names[0], wrong.positions, answers)
        elif not loop.sources.paths:
            positions = np.flatnonzero(np.concatenate(list(loop.each(is_wrong))))
            choice = Choice.of_positions(loop.selection.names[0], positions, {})
        tables = loop.sources.files or [
            MemoryTable(source.table)  # type: ignore[attr-defined]
            for source in loop.sources
        ]
        copied = copy_rows(files, name, tables, choice)
        note = f"Wrote {plural(copied, 'misclassified row')} to {name}."
        return attrs.evolve(report, notes=(*report.notes, note))

    def _predicted_roles(self, option: str) -> Mapping[Role, object]:
        if not (roles := self.resolved.counts.table.of_kind("predicted")):
            options = Option("predicted"), " or ", Option("threshold")
            raise InputError(Option(option), " needs predicted labels. Pass ", options, ".")
        return roles

    def _label_texts(self, rows: HeldRows, role: Role, chosen: Array) -> list[str]:
        """The labels of some rows as text, spelled as the report spells them."""
        written = self.evidence.counts.columns[role].values
        column = rows.labels[role]
        codes = np.array([written.index(column.values[code]) for code in column.codes[chosen]], int)
        labels = self.resolved.counts.table.columns[role].values
        cells = (
            labels.take(codes)
            if self.resolved.counts.policy.sets
            else ([labels[code]] for code in codes)
        )
        return [
            ", ".join(sorted({str(label) for label in cell or () if label is not None}))
            for cell in cells
        ]

    def _locate_row(self, count_rows: Callable[[FileTable], int], row: int) -> str:
        """Where a row is, in words.

        Finding its line takes a pass over the file, so a row far down gets its row number instead.
        """
        files = self.loop.sources.files
        if not files:
            return f"position {row:,}"
        for file in files:
            if file is files[-1] or row < count_rows(file):
                break
            row -= count_rows(file)
        place = file.place(row) if row < 2 * MOST_ROWS else FileTable.place(file, row)
        within_file = place.partition(" ")[2]
        return f"{within_file} of {file.name}" if len(files) > 1 else within_file
