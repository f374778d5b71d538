"""The stored forms of tables. msgspec describes them, and checks them on the way in.

Arrays are stored as their little-endian bytes, in base64 for JSON, which has no infinity and would
take several times the room and the time for a million numbers.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import msgspec
import numpy as np

from tallymark._engine.arrays import Array, Precision
from tallymark._engine.pools import Pools
from tallymark.errors import InputError
from tallymark.evidence.clusters import LARGEST_KEY, UNNAMED, Clusters
from tallymark.evidence.columns import CodedColumn
from tallymark.evidence.count_table import MOST_ROWS, TRUTH, CountTable, Kind
from tallymark.evidence.evidence import Evidence
from tallymark.evidence.job import Job
from tallymark.evidence.score_table import FloatKind, PooledScores, ScoreRows, ScoreTable, in_runs
from tallymark.evidence.strata import Stratum
from tallymark.evidence.summaries import BINS, CalibrationSums, ClassSums, Summary
from tallymark.inputs.column import Order
from tallymark.inputs.documents import checked_document
from tallymark.inputs.values import Label, as_labels

S = TypeVar("S")
RowCount: TypeAlias = Annotated[int, msgspec.Meta(ge=0, lt=MOST_ROWS)]

STORED_CAPACITY = 1 << 17
"""How many distinct scores are kept apart in stored evidence."""
_MOST_STORED_BYTES = 1 << 26


class StoredClusters(msgspec.Struct):
    """The hashes of the clusters, and which of them each entry is in."""

    unit: str
    numbered: bool
    keys: bytes
    codes: bytes


class StoredColumn(msgspec.Struct):
    """The distinct values of one column, as they were written."""

    role: tuple[Kind, str]
    name: str
    values: list[Label | None]
    orders: list[tuple[tuple[Label, ...], bool]]
    codes: bytes


class StoredTable(msgspec.Struct):
    """The stored form of a `CountTable`. Its arrays are packed as bytes."""

    columns: list[StoredColumn]
    rows: bytes | None
    weights: bytes | None
    squares: bytes | None
    clusters: StoredClusters | None
    elementwise: bool


class ScoreFacts(msgspec.Struct, omit_defaults=True):
    """What is known of some scores, whether they are held or pooled."""

    rows: RowCount
    kinds: list[tuple[Literal[4, 8], list[tuple[float, float] | None]]]
    weighted: bool
    clustered: bool = False


class _Held(msgspec.Struct, omit_defaults=True):
    scores: bytes
    codes: bytes
    weights: bytes | None
    kind: RowCount
    clusters: StoredClusters | None = None


class _PooledColumn(msgspec.Struct):
    losses: bytes
    bins: bytes
    pools: bytes
    level: Annotated[int, msgspec.Meta(ge=0, le=64)]


class _Pooled(msgspec.Struct):
    losses: bytes
    bins: bytes
    places: bytes
    proper: bool
    columns: list[_PooledColumn]


class StoredScores(msgspec.Struct):
    """The stored form of a `ScoreTable`."""

    facts: ScoreFacts
    held: list[_Held]
    summed: _Pooled | None


def builtins(stored: object, *, packed: bool = False) -> dict[str, Any]:
    """A stored form in plain types. For a pickle, its arrays stay `packed` as bytes."""
    kept = [bytes] if packed else []
    document: dict[str, Any] = msgspec.to_builtins(stored, builtin_types=kept, enc_hook=_plain)
    return document


def _plain(value: object) -> object:
    """Convert a NumPy scalar or a subclass of `str`, which users pass and msgspec refuses."""
    return value.item() if isinstance(value, np.generic) else str.__str__(value)


@contextmanager
def reading(document: object, form: type[S], what: str) -> Iterator[S]:
    """A document in its stored form. Whatever does not fit, here or in the block, is damage."""
    checked = checked_document(document, what)
    with refusing_damage(what):
        yield msgspec.convert(checked, form)


@contextmanager
def refusing_damage(what: str) -> Iterator[None]:
    """Turn the errors that a damaged document raises in the block into an `InputError`."""
    try:
        yield
    except (ValueError, LookupError, OverflowError, msgspec.ValidationError) as error:
        reason = re.sub(r"`\$\.(\w+)`", r'"\1"', str(error)).rstrip(".")
        raise InputError(f"This JSON is damaged, or is not {what}: {reason}.") from None


def need(holds: object, what: str) -> None:
    """Inside `reading`, refuse a part of a document that no release would have written."""
    if not holds:
        raise ValueError(f"{what} cannot be right")


def store_table(table: CountTable) -> StoredTable:
    columns = [
        StoredColumn(
            role,
            name,
            list(values),
            [(order.labels, order.declared) for order in orders],
            _packed(codes, _code_type(len(values))),
        )
        for role, (name, codes, values, orders) in table.columns.items()
    ]
    rows = None if table.rows is None else _packed(table.rows, "i8")
    weights, squares = (
        None if amounts is None else _packed(amounts) for amounts in (table.weights, table.squares)
    )
    clusters = table.clusters and _store_clusters(table.clusters)
    return StoredTable(columns, rows, weights, squares, clusters, table.elementwise)


def read_table(stored: StoredTable) -> CountTable:
    need(stored.columns and (stored.rows, stored.weights) != (None, None), "a table")
    size = len(stored.rows or stored.weights or b"") // 8
    columns = {}
    for column in stored.columns:
        codes = _unpacked(column.codes, size, dtype=_code_type(len(column.values)))
        need((codes < len(column.values)).all(), "a code")
        orders = tuple(Order(as_labels(labels), declared) for labels, declared in column.orders)
        columns[column.role] = CodedColumn(
            column.name, codes.astype(np.int32), column.values, orders
        )
    rows = None if stored.rows is None else _unpacked_amounts(stored.rows, size, dtype="i8")
    weights, squares = (
        None if packed is None else _unpacked_amounts(packed, size)
        for packed in (stored.weights, stored.squares)
    )
    clusters = _read_clusters(stored.clusters, size) if stored.clusters else None
    return CountTable(columns, rows, weights, squares, clusters, stored.elementwise).summed()


def store_scores(table: ScoreTable) -> StoredScores:
    """The stored form of a table that is settled, so that its rows are all held or all pooled."""
    kinds = sorted(table.kinds, key=repr)
    held = [
        _Held(
            _packed(rows.scores, f"f{rows.kind.size}"),
            _packed(rows.codes, "i4"),
            None if rows.weights is None else _packed(rows.weights),
            kinds.index(rows.kind),
            rows.clusters and _store_clusters(rows.clusters),
        )
        for rows in in_runs(table.joined + table.loose)
    ]
    pooled = None
    if table.pooled is not None:
        summaries, (top, places, proper) = table.pooled
        columns = [
            _PooledColumn(
                _packed(sums.losses), _packed(sums.bins), _packed(pools.table), pools.level
            )
            for pools, sums in summaries
        ]
        pooled = _Pooled(_packed(top.losses), _packed(top.bins), _packed(places), proper, columns)
    plain_kinds: Any = [
        [size, [None if precision is None else list(precision) for precision in precisions]]
        for size, precisions in kinds
    ]
    facts = ScoreFacts(table.rows, plain_kinds, table.weighted, any(table.clusters))
    return StoredScores(facts, held, pooled)


def read_scores(stored: StoredScores, columns: int, logits: bool) -> ScoreTable:
    facts, summed = stored.facts, stored.summed
    kinds = [
        FloatKind(
            size,
            tuple(None if precision is None else Precision(*precision) for precision in precisions),
        )
        for size, precisions in facts.kinds
    ]
    need(all(len(kind.precisions) == columns for kind in kinds), "a kind of score")
    table = ScoreTable(columns, logits, kinds=frozenset(kinds), weighted=facts.weighted)
    for held in stored.held:
        table = table.plus(ScoreTable.of(_read_held(held, kinds[held.kind]), logits))
    if summed is None:
        need((table.rows, table.weighted) == (facts.rows, facts.weighted), "the number of rows")
        return table

    need(not table.rows and len(summed.columns) == columns, "the number of columns")
    summaries = []
    for column in summed.columns:
        pools = Pools(_unpacked(column.pools, 4, -1), column.level)
        need(pools.is_valid(), "a pool")
        need(facts.weighted or pools.table[2:].sum() == facts.rows, "the number of rows")
        summaries.append(Summary(pools, _read_sums(column)))
    classes = ClassSums(
        _read_sums(summed), _unpacked_amounts(summed.places, columns), summed.proper
    )
    example = Clusters.of_keys(np.ones(1, np.int64), UNNAMED) if facts.clustered else None
    pooled = PooledScores(tuple(summaries), classes)
    return table._replace(rows=facts.rows, clusters=(example,), pooled=pooled)


def _read_held(stored: _Held, kind: FloatKind) -> ScoreRows:
    columns = len(kind.precisions)
    codes = _unpacked(stored.codes, -1, dtype="i4")
    scores = _unpacked(stored.scores, columns, len(codes), dtype=f"f{kind.size}")
    weights = None if stored.weights is None else _unpacked_amounts(stored.weights, len(codes))
    need(0 <= codes.min() <= codes.max() < max(columns, 2), "a row's class")
    need(not np.isnan(scores).any(), "a score")
    clusters = _read_clusters(stored.clusters, len(codes)) if stored.clusters else None
    return ScoreRows(
        scores, codes if columns > 1 else codes.astype(np.int8), weights, kind, clusters
    )


def _read_sums(stored: _Pooled | _PooledColumn) -> CalibrationSums:
    return CalibrationSums(
        _unpacked_amounts(stored.losses, 2), _unpacked_amounts(stored.bins, 3, BINS)
    )


def _store_clusters(clusters: Clusters) -> StoredClusters:
    used = Clusters.joined([clusters]) or clusters
    return StoredClusters(
        used.unit, used.numbered, _packed(used.keys, "i8"), _packed(used.codes, "u2")
    )


def _read_clusters(stored: StoredClusters, size: int) -> Clusters:
    keys = _unpacked_amounts(stored.keys, -1, dtype="i8")
    need((keys <= LARGEST_KEY).all() and stored.unit.isprintable(), "a cluster")
    of_rows = keys[_unpacked(stored.codes, size, dtype="u2")]
    return Clusters.of_keys(of_rows, stored.unit, stored.numbered)


def _code_type(values: int) -> str:
    """The narrowest unsigned type for the codes of so many values."""
    return f"u{np.min_scalar_type(values).itemsize}"


def _packed(array: Array, dtype: str = "f8") -> bytes:
    return array.astype(f"<{dtype}", copy=False).tobytes()


def _unpacked(stored: bytes, *shape: int, dtype: str = "f8") -> Array:
    return np.frombuffer(stored, f"<{dtype}").astype(dtype).reshape(shape)


def _unpacked_amounts(stored: bytes, *shape: int, dtype: str = "f8") -> Array:
    """Unpack numbers that must be finite and not negative."""
    amounts = _unpacked(stored, *shape, dtype=dtype)
    need(((amounts >= 0) & (amounts < np.inf)).all(), "a count or a weight")
    return amounts


class _StoredStratum(msgspec.Struct):
    doubts: list[tuple[tuple[Kind, str], Label | None]]
    group: tuple[Label | None, ...] | None
    scores: dict[str, StoredScores]


class StoredEvidence(msgspec.Struct):
    """The stored form of `Evidence`."""

    job: Job
    counts: StoredTable
    scored_models: tuple[str, ...]
    strata: list[_StoredStratum]
    ignored: int = 0


def store_evidence(evidence: Evidence) -> StoredEvidence | None:
    """The stored form, or None if it is too large, as that of many models on many rows can be."""
    job, counts, scored_models, scores = evidence.within(STORED_CAPACITY, settled=True)
    if counts.size * (2 * len(counts.columns) + 8) > _MOST_STORED_BYTES:
        return None
    strata = [
        _StoredStratum(
            sorted(doubts, key=repr),
            group,
            {model: store_scores(table) for model, table in tables.items()},
        )
        for (doubts, group), tables in scores.items()
    ]
    return StoredEvidence(job, store_table(counts), scored_models, strata, counts.ignored)


def read_evidence(stored: StoredEvidence) -> Evidence:
    """Rebuild evidence from its stored form. Call it inside `reading`, which reports damage."""
    job = stored.job
    counts = read_table(stored.counts)._replace(ignored=stored.ignored)
    need(counts.rows is not None and TRUTH in counts.columns, "the counts")
    strata = {
        Stratum(frozenset(stratum.doubts), stratum.group): {
            model: read_scores(stratum.scores[model], len(job.scores), bool(job.logits))
            for model in stored.scored_models
        }
        for stratum in stored.strata
    }
    return Evidence(job, counts, stored.scored_models, strata)
