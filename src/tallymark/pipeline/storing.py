"""Results to and from their stored form."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import attrs
import msgspec
import numpy as np

from tallymark.counts import stored
from tallymark.counts.by_group import ByGroup, Group
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.multilabel import Multilabel
from tallymark.counts.per_class import PerClass
from tallymark.errors import InputError
from tallymark.inputs.values import Label
from tallymark.pipeline import schema
from tallymark.pipeline.results import Part, Result
from tallymark.pipeline.rows import STORED_POOLS, Tallies
from tallymark.pipeline.schema import as_number
from tallymark.pipeline.settings import Settings
from tallymark.scores.by_class import CurvesByClass
from tallymark.scores.curves import Curves
from tallymark.scores.tally import ScoreTally
from tallymark.uncertainty.difference import Comparison, Difference

Matrix = ConfusionMatrix[Label]
_ALSO_STORED = "macro_precision", "macro_recall", "weighted_f1", "linear_kappa", "quadratic_kappa"
_FEW_CLASSES = 100


def store(result: Result, baseline: str) -> schema.Result:
    """All that can be kept of a result without its rows."""
    if result._stored is not None:
        return result._stored
    matrix, curves, metrics = result.matrix, result.curves, dict(result.metrics)
    for name in _ALSO_STORED:
        with suppress(InputError):  # there may be no matrix, or no order for the kappas
            metrics[name] = result.value(name)
    tallies = tallies_of(result)
    return schema.Result(
        **msgspec.structs.asdict(result.run),
        name=result.name,
        matrix=None if matrix is None else stored.as_document(matrix),
        metrics={name: as_number(value) for name, value in metrics.items()},
        intervals=dict(result.intervals),
        classes=None if matrix is None else _columns(matrix.to_columns()),
        top_confusions=None if matrix is None else matrix.top_confusions(),
        **_store_part(result, None, tallies),
        pooled=curves is not None and curves.roc_auc_error > 0,
        by=result.by,
        groups=_store_groups(result, tallies),
        gap=_store_gap(result),
        positive=curves.positive if isinstance(curves, Curves) else None,
        scores=_columns(curves.to_columns()) if isinstance(curves, CurvesByClass) else None,
        comparison=_store_comparison(result, baseline),
    )


def _columns(columns: Mapping[str, Iterable[object]]) -> schema.Columns:
    return {name: list(map(as_number, values)) for name, values in columns.items()}


def group_figures(result: Result) -> dict[Group, dict[str, float]]:
    """The size and the figures of each group."""
    columns: dict[str, Iterable[float]] = {}
    for name in result.metrics if result.by else ():
        with suppress(InputError):
            columns[name] = result.by_group(name).array.tolist()
    if columns:
        columns = {"total": result.by_group(next(iter(columns))).denominators.values(), **columns}
    rows = zip(result.group_names, *columns.values(), strict=True)
    return {group: dict(zip(columns, values, strict=True)) for group, *values in rows}


def _store_groups(result: Result, tallies: Tallies) -> tuple[schema.Group, ...]:
    return tuple(
        schema.Group(
            group,
            stored.as_document(own_classes(result.groups[group])) if result.groups else None,
            {name: as_number(value) for name, value in figures.items()},
            **_store_part(result, group, tallies),
        )
        for group, figures in group_figures(result).items()
    )


def tallies_of(result: Result) -> Tallies:
    """A result's scores as they are stored, by which its curves add to those of others."""
    found = {group: part.tally for group, part in result._parts.items() if part.tally}
    if found:
        return found | {None: found[None]._narrowed(STORED_POOLS)}
    return {} if result._rows is None else result._rows.tallied(result.name, STORED_POOLS)


def _store_part(result: Result, group: Group | None, tallies: Tallies) -> dict[str, Any]:
    tally, tags = tallies.get(group), result.multilabel_of(group)
    # The gate needs to know the true classes, where there are no counts to say them.
    true = () if result.matrix or tags else result._true_classes(group)
    return {
        "true_classes": tuple(sorted((x for x in true if x is not None), key=str)),
        "lost_classes": result._lost_classes(group),
        "tally": tally and json.loads(tally.to_json()),
        "multilabel": tags and json.loads(tags.to_json()),
    }


def _restore_part(kept: schema.Result | schema.Group) -> Part:
    tally = ScoreTally.from_json(json.dumps(kept.tally)) if kept.tally else None
    tags = Multilabel.from_json(json.dumps(kept.multilabel)) if kept.multilabel else None
    return Part(tally, tags, kept.true_classes, kept.lost_classes)


def own_classes(matrix: Matrix) -> Matrix:
    """Of many classes a group lists only those that it has, so that JSON grows with the cells."""
    size, truth, predicted, _ = matrix.cells
    if size <= _FEW_CLASSES:
        return matrix
    used = np.unique(np.concatenate((truth, predicted, [size])))
    labels = tuple(matrix.labels[code] for code in used[:-1].tolist())
    codes = used.searchsorted(np.arange(size)).tolist()
    return attrs.evolve(moved(matrix, codes, labels), declared_order=False)


def moved(matrix: Matrix, codes: list[int], labels: tuple[Label, ...]) -> Matrix:
    """The same counts under other labels, given the new code of each class."""
    cells = matrix.cells.moved(codes, len(labels))
    sampling = matrix._sampling and matrix._sampling.moved(codes, len(labels))
    return attrs.evolve(matrix, labels=labels, cells=cells, sampling=sampling)


def _store_gap(result: Result) -> schema.Gap | None:
    metric, span = result._settings.metrics[0], None
    if not (result.by and result.has(metric)):
        return None
    gap = result.by_group(metric).gap
    with suppress(InputError):
        span = result.gap_interval(metric)
    return schema.Gap(
        gap.metric, as_number(gap.value), gap.highest, gap.lowest, gap.undefined, span
    )


def _store_comparison(result: Result, baseline: str) -> schema.Comparison | None:
    found, alone = result.comparison, result._uncorrected
    if found is None or not isinstance(alone, Difference):
        return None
    kept = schema.Comparison(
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


def restore(report: schema.Report, settings: Settings) -> dict[str, Result]:
    """The results of a stored report."""
    results = {}
    for kept in report.results:
        matrix, groups = None if kept.matrix is None else _matrix(kept.matrix), None
        if matrix is not None and kept.groups:
            parts = {group.key: _matrix(group.matrix) for group in kept.groups}
            groups = ByGroup._from_matrices(kept.by, parts, matrix)
        run = schema.Run(**{name: getattr(kept, name) for name in schema.Run.__struct_fields__})
        pieces = {None: _restore_part(kept)} | {x.key: _restore_part(x) for x in kept.groups}
        curves = tally.curves if (tally := pieces[None].tally) else None
        results[kept.name] = Result(
            kept.name, matrix, groups, curves, None, run, kept.by, settings, pieces, None, kept
        )
    first = next(iter(results.values()))
    tests = {kept.name: kept.comparison for kept in report.results if kept.comparison}
    for name, test in tests.items():
        found = _restore_comparison(test, first, results[name], len(tests))
        p_value = test.uncorrected_p_value
        alone = found if p_value is None else attrs.evolve(found, p_value=p_value, family=1)
        results[name] = attrs.evolve(results[name], comparison=found, uncorrected=alone)
    return results


def _matrix(document: object) -> Matrix:
    return ConfusionMatrix(*stored.read_document(document))


def _restore_comparison(
    test: schema.Comparison, old: Result, new: Result, family: int
) -> Difference:
    values = old.value(test.metric), new.value(test.metric)
    # The first release stored no direction, but a verdict and a sign give it.
    rising = (test.verdict == "better") == (test.difference.estimate > 0)
    higher = test.higher_is_better if test.verdict == "inconclusive" else rising
    found = Difference(test.metric, *values, test.difference, test.p_value, higher, family=family)
    if not (test.changes and new.matrix):
        return found
    labels, *changes = zip(*test.changes, strict=True)
    support = np.array([new.matrix.support.get(label, 0) for label in labels], float)
    won, lost = (
        PerClass(name, labels, np.array(rows), support, np.sign(support))
        for name, rows in zip(("won", "lost"), changes, strict=True)
    )
    return Comparison(**attrs.asdict(found, recurse=False), won=won, lost=lost)
