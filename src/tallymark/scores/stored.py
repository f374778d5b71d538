"""The stored form of a `ScoreTally`, which its JSON and its pickle share."""

from collections.abc import Mapping
from typing import Any

import msgspec

from tallymark.evidence import stored
from tallymark.inputs.column import Order
from tallymark.inputs.documents import FORMAT
from tallymark.inputs.values import Label, as_labels
from tallymark.scores.labelled import LabelledScores
from tallymark.scores.reading import LeftOut, MissingScores

_WHAT = "a tally of scores"


class _Options(msgspec.Struct):
    positive: Label | None
    labels: tuple[Label, ...] | None
    missing: MissingScores
    ignore: tuple[Label, ...]
    logits: bool | None
    exact: bool
    capacity: int


class _Facts(stored.ScoreFacts, kw_only=True):
    labels: tuple[Label, ...]
    orders: list[tuple[tuple[Label, ...], bool]]
    elementwise: bool
    dropped: stored.RowCount
    ignored: stored.RowCount


class _Tally(stored.StoredScores, kw_only=True):
    format: int
    options: _Options
    facts: _Facts


def tally_document(
    scores: LabelledScores, options: Mapping[str, Any] | None = None, *, packed: bool = False
) -> dict[str, Any]:
    """The JSON object of a tally. For a pickle, its arrays stay `packed` as bytes."""
    several = scores.table.columns > 1
    labels = scores.labels if several else None
    usual = _Options(scores.positive, labels, "drop", (), scores.table.logits, False, 1 << 20)
    table = stored.builtins(stored.store_scores(scores.table), packed=packed)
    orders = [[list(order.labels), order.declared] for order in sorted(scores.orders, key=repr)]
    table["facts"] |= {"labels": scores.labels, "orders": orders, **scores.left_out._asdict()}
    return {"format": FORMAT, "options": options or stored.builtins(usual), **table}


def read_tally(document: object) -> tuple[dict[str, Any], LabelledScores]:
    """The options and the scores that `tally_document` described."""
    with stored.reading(document, _Tally, _WHAT) as tally:
        options, facts = tally.options, tally.facts
        columns = len(options.labels or [None])
        table = stored.read_scores(tally, columns, bool(options.logits))
        labels = as_labels(facts.labels or options.labels or ())
        stored.need(columns == 1 or len(labels) == columns, "the classes")
        orders = frozenset(Order(as_labels(some), declared) for some, declared in facts.orders)
        left_out = LeftOut(facts.dropped, facts.ignored, facts.elementwise)
    scores = LabelledScores(table, labels, options.positive, orders, left_out)
    return msgspec.structs.asdict(options), scores
