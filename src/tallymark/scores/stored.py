"""The stored form of a `ScoreTally`, which its JSON and its pickle share.

Arrays are stored as their little-endian bytes, in base64 for JSON, which has no infinity and would
take several times the room and the time for a million numbers.
"""

import base64
from typing import Any

import numpy as np

from tallymark._engine.arrays import Array
from tallymark.inputs import documents
from tallymark.inputs.column import Order
from tallymark.inputs.values import as_labels
from tallymark.scores.reading import (
    Precision,
)
from tallymark.scores.summaries import BINS, ClassSums, Pools, Summary, Sums
from tallymark.scores.tally_state import (
    Batch,
    Facts,
    Kind,
    Options,
    State,
    Summed,
    joint_labels,
    one_of_each_kind,
)


def as_document(options: Options, state: State, *, as_text: bool) -> dict[str, object]:
    """For a state that holds all its rows or none, with arrays `as_text` or else as bytes."""

    def pack(array: Array, dtype: str = "<f8") -> str | bytes:
        raw = array.astype(dtype, copy=False).tobytes()
        return base64.b64encode(raw).decode() if as_text else raw

    def sums(of: Sums) -> dict[str, object]:
        return {"losses": pack(of.losses), "bins": pack(of.bins)}

    facts, summed = state.facts, None
    if state.summed is not None:
        columns, (top, places, proper) = state.summed
        summed = sums(top) | {
            "places": pack(places),
            "proper": proper,
            "columns": [
                sums(own) | {"pools": pack(pools.table), "level": pools.level}
                for pools, own in columns
            ],
        }
    orders, kinds = sorted(facts.orders, key=repr), sorted(facts.kinds, key=repr)
    held = [
        {
            "scores": pack(rows.scores, f"<f{rows.kind.size}"),
            "codes": pack(rows.codes, "<i4"),
            "weights": None if rows.weights is None else pack(rows.weights),
            "kind": kinds.index(rows.kind),
        }
        for rows in one_of_each_kind(state.joined + state.loose)
    ]
    return {
        "format": documents.FORMAT,
        "options": options._asdict(),
        "facts": facts._asdict() | {"orders": _plain(orders), "kinds": _plain(kinds)},
        "held": held,
        "summed": summed,
    }


def _plain(value: object) -> object:
    """With lists for named tuples, so that a pickle names none of our private classes."""
    return list(map(_plain, value)) if isinstance(value, tuple | list) else value


def _need(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} cannot be right")


def _unpacked(stored: str | bytes, *shape: int, dtype: str = "<f8") -> Array:
    raw = stored if isinstance(stored, bytes) else base64.b64decode(stored, validate=True)
    return np.frombuffer(raw, dtype).astype(dtype[1:]).reshape(shape)


def _amounts(stored: str | bytes, *shape: int) -> Array:
    amounts = _unpacked(stored, *shape)
    _need((amounts >= 0).all(), "a sum or a weight")
    return amounts


def _stored_sums(stored: Any) -> Sums:
    return Sums(_amounts(stored["losses"], 2), _amounts(stored["bins"], 3, BINS))


def _stored_facts(options: Options, stored: Any, kinds: list[Kind]) -> Facts:
    flags = stored["weighted"], stored["elementwise"]
    counts = stored["rows"], stored["dropped"], stored["ignored"]
    _need({*map(type, flags)} == {bool}, "a flag")
    _need(all(type(count) is int and count >= 0 for count in counts), "a number of rows")
    return Facts(
        joint_labels(options, (), as_labels(stored["labels"])),
        frozenset(Order(as_labels(labels), bool(meant)) for labels, meant in stored["orders"]),
        frozenset(kinds),
        *flags,
        *counts,
    )


def _stored_batch(stored: Any, kind: Kind, weighted: bool) -> Batch:
    columns, codes = len(kind.precisions), _unpacked(stored["codes"], -1, dtype="<i4")
    scores = _unpacked(stored["scores"], columns, len(codes), dtype=f"<f{kind.size}")
    weights = None if stored["weights"] is None else _amounts(stored["weights"], len(codes))
    _need(weights is None or (weighted and np.isfinite(weights).all()), "a weight")
    _need(0 <= codes.min() <= codes.max() < max(columns, 2), "a row's class")
    _need(not np.isnan(scores).any(), "a score")
    return Batch(scores, codes if columns > 1 else codes.astype(np.int8), weights, kind)


def _stored_summary(stored: Any, facts: Facts) -> Summary:
    pools = Pools(_unpacked(stored["pools"], 4, -1), stored["level"])
    _need(type(pools.level) is int and 0 <= pools.level <= 64 and pools.is_sound(), "a pool")
    _need(facts.weighted or pools.table[2:].sum() == facts.rows, "the number of rows")
    return Summary(pools, _stored_sums(stored))


def state_of(options: Options, document: dict[str, Any]) -> State:
    """The state in a document. A damaged one raises a KeyError, a TypeError or a ValueError."""
    columns = options.columns
    kinds = [
        Kind(size, tuple(None if x is None else Precision(*map(float, x)) for x in precisions))
        for size, precisions in document["facts"]["kinds"]
    ]
    _need(all(x.size in (4, 8) and len(x.precisions) == columns for x in kinds), "a kind of score")
    facts, numbered = _stored_facts(options, document["facts"], kinds), dict(enumerate(kinds))
    held = tuple(_stored_batch(x, numbered[x["kind"]], facts.weighted) for x in document["held"])
    if (summed := document["summed"]) is None:
        _need(sum(len(batch.codes) for batch in held) == facts.rows, "the number of rows")
        return State(facts, None, held, (), facts.rows * columns)
    _need(not held and len(summed["columns"]) == columns, "the number of columns")
    summaries = tuple(_stored_summary(column, facts) for column in summed["columns"])
    _need(type(summed["proper"]) is bool, "a flag")
    classes = ClassSums(_stored_sums(summed), _amounts(summed["places"], columns), summed["proper"])
    return State(facts, Summed(summaries, classes))
