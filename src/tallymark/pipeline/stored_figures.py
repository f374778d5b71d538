"""Stores and restores a result's figures.

They are stored for readers of the JSON, and because some cannot be computed again.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import attrs
import msgspec
import numpy as np

from tallymark.counts.matrix import AS_COUNTED, ConfusionMatrix, document_of, matrix_of, table_of
from tallymark.counts.per_class import PerClass
from tallymark.errors import InputError
from tallymark.evidence.count_table import PREDICTED, CountTable
from tallymark.evidence.resolve import Group, resolve
from tallymark.evidence.stored import STORED_CAPACITY
from tallymark.inputs.values import Label
from tallymark.pipeline import schema
from tallymark.pipeline.results import ABOVE_CHANCE, Result
from tallymark.pipeline.schema import as_number
from tallymark.scores.by_class import CurvesByClass
from tallymark.scores.curves import Curves
from tallymark.scores.tally import tally_document
from tallymark.uncertainty.difference import Comparison, Difference

Matrix = ConfusionMatrix[Label]
_ALSO_STORED = "macro_precision", "macro_recall", "weighted_f1", "linear_kappa", "quadratic_kappa"
_FEW_CLASSES = 100


def store_result(result: Result, baseline: str, with_scores: bool) -> schema.StoredResult:
    """A result's figures. `with_scores` adds its scores, for a report that stores no evidence."""
    if result._stored is not None:
        return result._stored
    matrix, curves = result.matrix, result.curves
    metrics = dict(result.metrics)
    for name in _ALSO_STORED:
        if result._groups_have_own_labels and "kappa" in name:
            continue
        with suppress(InputError):  # There may be no matrix, or no order for the kappas.
            metrics[name] = result.value(name)
    return schema.StoredResult(
        **msgspec.structs.asdict(result.run),
        name=result.name,
        matrix=None if matrix is None else document_of(matrix),
        metrics={name: as_number(value) for name, value in metrics.items()},
        intervals=dict(result.intervals),
        classes=None if matrix is None else _columns(matrix.to_columns()),
        top_confusions=None if matrix is None else matrix.top_confusions(),
        **_store_part(result, None, with_scores),
        pooled=curves is not None and curves.roc_auc_error > 0,
        by=result.by,
        groups=_store_groups(result, with_scores),
        gap=_store_gap(result),
        positive=curves.positive if isinstance(curves, Curves) else None,
        scores=_columns(curves.to_columns()) if isinstance(curves, CurvesByClass) else None,
        comparison=_store_comparison(result, baseline),
        slices=result.slices,
        regressions=result.regressions,
    )


def _columns(columns: Mapping[str, Iterable[object]]) -> schema.Columns:
    return {name: list(map(as_number, values)) for name, values in columns.items()}


def group_figures(result: Result) -> dict[Group, dict[str, float]]:
    """The size and the figures of each group."""
    if not result.by:
        return {}
    names = list(result.metrics)
    if result._groups_have_own_labels:
        names += ABOVE_CHANCE  # These mislead over all the rows, but not within a group.
    columns: dict[str, Iterable[float]] = {}
    for name in names:
        with suppress(InputError):
            columns[name] = result.by_group(name).array.tolist()
    if columns:
        totals = result.by_group(next(iter(columns))).denominators.values()
        columns = {"total": totals, **columns}
    rows = zip(result.group_names, *columns.values(), strict=True)
    return {group: dict(zip(columns, values, strict=True)) for group, *values in rows}


def _store_groups(result: Result, with_scores: bool) -> tuple[schema.StoredGroup, ...]:
    return tuple(
        schema.StoredGroup(
            group,
            document_of(_with_used_classes(result.groups[group])) if result.groups else None,
            {name: as_number(value) for name, value in figures.items()},
            **_store_part(result, group, with_scores),
        )
        for group, figures in group_figures(result).items()
    )


def _store_part(result: Result, group: Group | None, with_scores: bool) -> dict[str, Any]:
    scores = result._part(group).scores
    multilabel = result.multilabel_of(group)
    tally = None
    if scores and with_scores:
        capacity = STORED_CAPACITY // (1 if group is None else min(len(result.group_names), 8))
        tally = tally_document(
            scores._replace(table=scores.table.within(capacity).settled(capacity))
        )
    # Rules need the true classes, so they are stored if there are no counts to read them from.
    true_classes = () if result.matrix or multilabel else result._true_classes(group)
    return {
        "true_classes": tuple(sorted(true_classes, key=str)),
        "lost_classes": result._lost_classes(group),
        "tally": tally,
        "multilabel": multilabel.__getstate__() if multilabel else None,
    }


def _with_used_classes(matrix: Matrix) -> Matrix:
    """A group's matrix. Of many classes it lists only those in use, to keep the JSON small."""
    if len(matrix.labels) <= _FEW_CLASSES:
        return matrix
    return matrix_of(resolve(without_unused_labels(matrix), AS_COUNTED).coded(PREDICTED))


def without_unused_labels(matrix: Matrix) -> CountTable:
    """The table of a matrix, which knows only the labels that some of its rows have."""
    table = table_of(matrix).pruned()._replace(lost_strays=False)
    return table._replace(
        columns={role: column._replace(orders=()) for role, column in table.columns.items()}
    )


def _store_gap(result: Result) -> schema.StoredGap | None:
    metric = result._settings.metrics[0]
    interval = None
    if not (result.by and result.has(metric)):
        return None
    gap = result.by_group(metric).gap
    with suppress(InputError):
        interval = result.gap_interval(metric)
    return schema.StoredGap(
        gap.metric, as_number(gap.value), gap.highest, gap.lowest, gap.undefined, interval
    )


def _store_comparison(result: Result, baseline: str) -> schema.StoredComparison | None:
    test, uncorrected = result.comparison, result._uncorrected
    if test is None or uncorrected is None:
        return None
    stored = schema.StoredComparison(
        baseline,
        test.metric,
        test.difference,
        test.p_value,
        test.verdict,
        higher_is_better=test.higher_is_better,
        uncorrected_p_value=uncorrected.p_value if test.family > 1 else None,
    )
    if not isinstance(test, Comparison):
        return stored
    won, lost = (list(rows.values()) for rows in (test.won, test.lost))
    changes = tuple(zip(test.won.labels, won, lost, strict=True))
    return msgspec.structs.replace(stored, won=sum(won), lost=sum(lost), changes=changes)


def with_stored_figures(
    results: Mapping[str, Result], report: schema.StoredReport
) -> dict[str, Result]:
    """The results with what was stored of them: their figures, their runs and their verdicts."""
    restored = {}
    for stored in report.results:
        run = schema.Run(**{name: getattr(stored, name) for name in schema.Run.__struct_fields__})
        restored[stored.name] = attrs.evolve(
            results[stored.name],
            run=run,
            slices=stored.slices,
            regressions=stored.regressions,
            stored=stored,
        )
    baseline = next(iter(restored.values()))
    tests = {stored.name: stored.comparison for stored in report.results if stored.comparison}
    for name, test in tests.items():
        corrected = _restore_comparison(test, baseline, restored[name], len(tests))
        p_value = test.uncorrected_p_value
        uncorrected = (
            corrected if p_value is None else attrs.evolve(corrected, p_value=p_value, family=1)
        )
        restored[name] = attrs.evolve(restored[name], comparison=corrected, uncorrected=uncorrected)
    return restored


def _restore_comparison(
    stored: schema.StoredComparison, baseline: Result, candidate: Result, family: int
) -> Difference:
    values = baseline.value(stored.metric), candidate.value(stored.metric)
    # Not every saved test has a direction, but a verdict and a sign together give it.
    rising = (stored.verdict == "better") == (stored.difference.estimate > 0)
    higher_is_better = stored.higher_is_better if stored.verdict == "inconclusive" else rising
    difference = Difference(
        stored.metric, *values, stored.difference, stored.p_value, higher_is_better, family=family
    )
    matrix = candidate.matrix or candidate._part(None).marks
    if not (stored.changes and matrix):
        return difference
    labels, *changes = zip(*stored.changes, strict=True)
    support = np.array([matrix.support.get(label, 0) for label in labels], float)
    won, lost = (
        PerClass(name, labels, np.array(rows), support, np.sign(support))
        for name, rows in zip(("won", "lost"), changes, strict=True)
    )
    return Comparison(**attrs.asdict(difference, recurse=False), won=won, lost=lost)
