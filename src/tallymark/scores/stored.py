"""The stored form of a `ScoreTally`, which its JSON and its pickle share."""

from typing import Any

from tallymark.evidence import stored
from tallymark.evidence.score_table import CAPACITY
from tallymark.inputs.column import Order
from tallymark.inputs.documents import FORMAT
from tallymark.inputs.values import Label, as_labels
from tallymark.scores.labelled_scores import LabelledScores, TallyOptions
from tallymark.scores.scored_rows import LeftOut

_WHAT = "a tally of scores"


class _Facts(stored.ScoreFacts, kw_only=True):
    labels: tuple[Label, ...]
    orders: list[tuple[tuple[Label, ...], bool]]
    elementwise: bool
    dropped: stored.RowCount
    ignored: stored.RowCount


class _StoredScoreTally(stored.StoredScores, kw_only=True):
    format: int
    options: TallyOptions
    facts: _Facts


def tally_document(
    scores: LabelledScores, options: TallyOptions | None = None, *, packed: bool = False
) -> dict[str, Any]:
    """The JSON object of a tally. For a pickle, its arrays stay `packed` as bytes."""
    several = scores.table.columns > 1
    labels = scores.labels if several else None
    usual = TallyOptions(scores.positive, labels, "drop", (), scores.table.logits, False, CAPACITY)
    table = stored.builtins(stored.store_scores(scores.table), packed=packed)
    orders = [[list(order.labels), order.declared] for order in sorted(scores.orders, key=repr)]
    table["facts"] |= {"labels": scores.labels, "orders": orders, **scores.left_out._asdict()}
    return {"format": FORMAT, "options": stored.builtins(options or usual), **table}


def read_tally(document: object) -> tuple[TallyOptions, LabelledScores]:
    """The options and the scores that `tally_document` described."""
    with stored.reading(document, _StoredScoreTally, _WHAT) as tally:
        options, facts = tally.options, tally.facts
        columns = len(options.labels or [None])
        table = stored.read_scores(tally, columns, bool(options.logits))
        labels = as_labels(facts.labels or options.labels or ())
        stored.need(columns == 1 or len(labels) == columns, "the classes")
        orders = frozenset(Order(as_labels(some), declared) for some, declared in facts.orders)
        left_out = LeftOut(facts.dropped, facts.ignored, facts.elementwise)
    scores = LabelledScores(table, labels, options.positive, orders, left_out)
    return options, scores
