"""A result's figures as they are stored, for readers of the JSON and for what cannot be redone."""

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


def store(result: Result, baseline: str, with_scores: bool) -> schema.StoredResult:
    """A result's figures. Its scores go with them only if no evidence does."""
    if result._stored is not None:
        return result._stored
    matrix, curves, metrics = result.matrix, result.curves, dict(result.metrics)
    for name in (x for x in _ALSO_STORED if not (result._has_tasks and "kappa" in x)):
        with suppress(InputError):  # there may be no matrix, or no order for the kappas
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
    columns: dict[str, Iterable[float]] = {}
    for name in (*result.metrics, *ABOVE_CHANCE * result._has_tasks) if result.by else ():
        with suppress(InputError):
            columns[name] = result.by_group(name).array.tolist()
    if columns:
        columns = {"total": result.by_group(next(iter(columns))).denominators.values(), **columns}
    rows = zip(result.group_names, *columns.values(), strict=True)
    return {group: dict(zip(columns, values, strict=True)) for group, *values in rows}


def _store_groups(result: Result, with_scores: bool) -> tuple[schema.StoredGroup, ...]:
    return tuple(
        schema.StoredGroup(
            group,
            document_of(own_classes(result.groups[group])) if result.groups else None,
            {name: as_number(value) for name, value in figures.items()},
            **_store_part(result, group, with_scores),
        )
        for group, figures in group_figures(result).items()
    )


def _store_part(result: Result, group: Group | None, with_scores: bool) -> dict[str, Any]:
    scores, tags, tally = result._part(group).scores, result.multilabel_of(group), None
    if scores and with_scores:
        capacity = STORED_CAPACITY // (1 if group is None else min(len(result.group_names), 8))
        tally = tally_document(
            scores._replace(table=scores.table.within(capacity).settled(capacity))
        )
    # The gate needs to know the true classes, where there are no counts to say them.
    true = () if result.matrix or tags else result._true_classes(group)
    return {
        "true_classes": tuple(sorted(true, key=str)),
        "lost_classes": result._lost_classes(group),
        "tally": tally,
        "multilabel": tags and tags.__getstate__(),
    }


def own_classes(matrix: Matrix) -> Matrix:
    """Of many classes a group lists only those that it has, so that JSON grows with the cells."""
    if len(matrix.labels) <= _FEW_CLASSES:
        return matrix
    return matrix_of(resolve(without_unused_labels(matrix), AS_COUNTED).coded(PREDICTED))


def without_unused_labels(matrix: Matrix) -> CountTable:
    """The table of a matrix, which knows only the labels that some of its rows have."""
    table = table_of(matrix).pruned()._replace(lost_strays=False)
    return table._replace(
        columns={role: x._replace(orders=()) for role, x in table.columns.items()}
    )


def _store_gap(result: Result) -> schema.StoredGap | None:
    metric, span = result._settings.metrics[0], None
    if not (result.by and result.has(metric)):
        return None
    gap = result.by_group(metric).gap
    with suppress(InputError):
        span = result.gap_interval(metric)
    return schema.StoredGap(
        gap.metric, as_number(gap.value), gap.highest, gap.lowest, gap.undefined, span
    )


def _store_comparison(result: Result, baseline: str) -> schema.StoredComparison | None:
    found, alone = result.comparison, result._uncorrected
    if found is None or alone is None:
        return None
    kept = schema.StoredComparison(
        baseline,
        found.metric,
        found.difference,
        found.p_value,
        found.verdict,
        higher_is_better=found.higher_is_better,
        uncorrected_p_value=alone.p_value if found.family > 1 else None,
    )
    if not isinstance(found, Comparison):
        return kept
    won, lost = (list(rows.values()) for rows in (found.won, found.lost))
    changes = tuple(zip(found.won.labels, won, lost, strict=True))
    return msgspec.structs.replace(kept, won=sum(won), lost=sum(lost), changes=changes)


def with_stored_figures(
    results: Mapping[str, Result], report: schema.StoredReport
) -> dict[str, Result]:
    """The results with what was stored of them: their figures, their runs and their verdicts."""
    restored = {}
    for kept in report.results:
        run = schema.Run(**{name: getattr(kept, name) for name in schema.Run.__struct_fields__})
        restored[kept.name] = attrs.evolve(
            results[kept.name],
            run=run,
            slices=kept.slices,
            regressions=kept.regressions,
            stored=kept,
        )
    first = next(iter(restored.values()))
    tests = {kept.name: kept.comparison for kept in report.results if kept.comparison}
    for name, test in tests.items():
        found = _restore_comparison(test, first, restored[name], len(tests))
        p_value = test.uncorrected_p_value
        alone = found if p_value is None else attrs.evolve(found, p_value=p_value, family=1)
        restored[name] = attrs.evolve(restored[name], comparison=found, uncorrected=alone)
    return restored


def _restore_comparison(
    test: schema.StoredComparison, old: Result, new: Result, family: int
) -> Difference:
    values = old.value(test.metric), new.value(test.metric)
    # The first release stored no direction, but a verdict and a sign give it.
    rising = (test.verdict == "better") == (test.difference.estimate > 0)
    higher = test.higher_is_better if test.verdict == "inconclusive" else rising
    found = Difference(test.metric, *values, test.difference, test.p_value, higher, family=family)
    if not (test.changes and (matrix := new.matrix or new._part(None).marks)):
        return found
    labels, *changes = zip(*test.changes, strict=True)
    support = np.array([matrix.support.get(label, 0) for label in labels], float)
    won, lost = (
        PerClass(name, labels, np.array(rows), support, np.sign(support))
        for name, rows in zip(("won", "lost"), changes, strict=True)
    )
    return Comparison(**attrs.asdict(found, recurse=False), won=won, lost=lost)
