"""What is kept of rows that have several labels each: sums, and a sample of the rows."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark._engine.indicators import (
    Indicators,
    Marks,
    distinct_columns,
    lowest_hashes,
)
from tallymark.evidence.clusters import Clusters
from tallymark.evidence.count_table import CountTable, Role
from tallymark.inputs.column import LabelColumn, decoder
from tallymark.inputs.values import Label
from tallymark.metrics.formulas import Outcomes

_SAMPLED = 256


class Counted(NamedTuple):
    """All that is kept of the rows. Its size depends on the labels, and not on how many rows.

    The first axis of each array of amounts holds the rows' weights and then, only if there are
    weights, their squares. So `[0]` and `[-1]` give both in either case.
    """

    by_label: Floats
    """The amounts of each label's TP, FP and FN."""
    kinds: Array
    """Each distinct (TP, FP, FN) of a row, as a column."""
    kind_amounts: Floats
    sample: Marks
    """Some distinct rows in full. They show which labels go wrong together."""
    sample_amounts: Floats

    @classmethod
    def of(cls, rows: Indicators, labels: tuple[Label, ...], amounts: Floats | None) -> "Counted":
        def count(part: Indicators, where: slice) -> Counted:
            some = None if amounts is None else amounts[:, where]
            by_label, by_row, hashes = part.scan(salts)
            by_label = by_label[None] if some is None else np.array([*map(part.by_label, some)])
            kinds, places = distinct_columns(by_row)
            sample = _sampled(part, hashes, strata_of(kinds)[places], some)
            return cls(by_label, kinds, _summed(places, some, kinds.shape[1]), *sample)

        salts = _salts(labels)
        return cls.merged(rows.in_parts(count), labels)

    @classmethod
    def merged(cls, parts: Sequence["Counted"], labels: tuple[Label, ...]) -> "Counted":
        """The sum of parts that have the same labels."""
        if len(parts) == 1:
            return parts[0]
        by_label = sum((part.by_label for part in parts[1:]), parts[0].by_label)

        def joined(amounts: Iterable[Floats]) -> Floats:
            return np.hstack([np.broadcast_to(x, (len(by_label), x.shape[1])) for x in amounts])

        kinds, places = distinct_columns(np.hstack([part.kinds for part in parts]))
        kind_amounts = _summed(places, joined(x.kind_amounts for x in parts), kinds.shape[1])
        rows = Marks.stacked([part.sample for part in parts])
        _, by_row, hashes = rows.scan(_salts(labels))
        amounts = joined(part.sample_amounts for part in parts)
        return cls(
            by_label, kinds, kind_amounts, *_sampled(rows, hashes, strata_of(by_row), amounts)
        )

    def moved(self, codes: Array, size: int) -> "Counted":
        """The same rows among `size` labels, where label i has the code `codes[i]`."""
        by_label, sample = np.zeros((len(self.by_label), 3, size)), self.sample
        by_label[..., codes] = self.by_label
        sample = sample._replace(label=codes[sample.label], shape=(sample.shape[0], size))
        return self._replace(by_label=by_label, sample=sample)


class ClusterSums(NamedTuple):
    """The sums of each cluster, from which a metric can be worked out without any one of them.

    Attributes:
        by_label: A table of a label and its outcome, which is 0, 1 or 2 for TP, FP or FN.
        by_kind: A table of a row's TP, FP and FN.
    """

    by_label: CountTable
    by_kind: CountTable

    @classmethod
    def of(
        cls, rows: Indicators, labels: tuple[Label, ...], amounts: Floats | None, clusters: Clusters
    ) -> "ClusterSums":
        marks = rows if isinstance(rows, Marks) else rows.take(slice(None))

        def table(columns: Sequence[LabelColumn], of_rows: Array | slice) -> CountTable:
            roles: dict[Role, LabelColumn] = {("group", x.name): x for x in columns}
            weights = None if amounts is None else amounts[0][of_rows]
            ids = clusters.rows(of_rows)
            return CountTable.of(roles, weights, ids, with_rows=False)._replace(squares=None)

        label = LabelColumn("label", marks.label, marks.label.shape, decoder(labels))
        outcome = LabelColumn("outcome", marks.outcome, marks.outcome.shape)
        sizes = zip(("tp", "fp", "fn"), marks.by_row(), strict=True)
        kinds = [LabelColumn(name, keys, keys.shape) for name, keys in sizes]
        return cls(table([label, outcome], marks.row), table(kinds, slice(None)))


def strata_of(by_row: Array) -> Array:
    """Number rows alike if their TP, FP and FN are each within the same power of two."""
    return distinct_columns(np.frexp(by_row)[1])[1]


def _sampled(
    rows: Indicators, hashes: Array, strata: Array, amounts: Floats | None
) -> tuple[Marks, Floats]:
    examples, alike, places = lowest_hashes(hashes, strata, _SAMPLED)
    some = None if amounts is None else amounts[:, alike]
    return rows.take(examples), _summed(places, some, len(examples))


def _summed(places: Array, amounts: Floats | None, size: int) -> Floats:
    each = [None] if amounts is None else list(amounts)
    return np.array([np.bincount(places, weights, size) for weights in each], np.float64)


@lru_cache(maxsize=8)
def _salts(labels: tuple[Label, ...]) -> Array:
    """Two words for each label that depend on it alone, and so are the same in every batch."""
    names = (ascii(label if isinstance(label, str) else int(label)) for label in labels)
    words = b"".join(blake2b(name.encode(), digest_size=16).digest() for name in names)
    return np.frombuffer(words, "<i8").reshape(-1, 2).T.astype(np.int64, order="C")


def with_true_negatives(sums: Array, total: float | Floats) -> Outcomes:
    """The four outcomes, from TP, FP and FN and what all four add up to."""
    sums = sums.astype(np.float64, copy=False)
    tp, fp, fn = sums[0], sums[1], sums[2]
    rest = total - tp - fp - fn
    # What fractional weights leave over in rounding must not turn 0 / 0 into a number.
    return Outcomes(tp, fp, fn, np.where(rest > total * 1e-13, rest, 0.0))
