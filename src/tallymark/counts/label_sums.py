"""What is kept of rows that have several labels each: sums, and a sample of the rows."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark._engine.indicators import Indicators, Marks, distinct_columns, lowest_hashes
from tallymark.evidence.clusters import Clusters
from tallymark.evidence.count_table import CountTable, Role
from tallymark.inputs.column import LabelColumn, decoder
from tallymark.inputs.values import Label
from tallymark.metrics.formulas import Outcomes

_SAMPLED_PER_STRATUM = 256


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
    """The amount of the rows of each of those kinds."""
    sample: Marks
    """Some distinct rows in full. They show which labels go wrong together."""
    sample_amounts: Floats
    """The amount of the rows that equal each sampled row."""

    @classmethod
    def of(cls, rows: Indicators, labels: tuple[Label, ...], amounts: Floats | None) -> "Counted":
        """Count the rows part by part, and merge the parts."""
        salts = _salts(labels)

        def count(part: Indicators, where: slice) -> Counted:
            by_label, by_row, hashes = part.scan(salts)
            if amounts is None:
                part_amounts = None
                by_label = by_label[None]
            else:
                part_amounts = amounts[:, where]
                by_label = np.array([*map(part.by_label, part_amounts)])
            kinds, kind_of_row = distinct_columns(by_row)
            kind_amounts = _sum_by_code(kind_of_row, part_amounts, kinds.shape[1])
            sample = _sample_rows(part, hashes, strata_of(kinds)[kind_of_row], part_amounts)
            return cls(by_label, kinds, kind_amounts, *sample)

        return cls.merged(rows.in_parts(count), labels)

    @classmethod
    def merged(cls, parts: Sequence["Counted"], labels: tuple[Label, ...]) -> "Counted":
        """The sum of parts that have the same labels."""
        if len(parts) == 1:
            return parts[0]
        by_label = sum((part.by_label for part in parts[1:]), parts[0].by_label)

        def joined(amounts: Iterable[Floats]) -> Floats:
            """Join the parts' amounts. Without weights, counts serve as their own squares."""
            return np.hstack(
                [np.broadcast_to(part, (len(by_label), part.shape[1])) for part in amounts]
            )

        kinds, kind_codes = distinct_columns(np.hstack([part.kinds for part in parts]))
        kind_amounts = _sum_by_code(
            kind_codes, joined(part.kind_amounts for part in parts), kinds.shape[1]
        )
        rows = Marks.stacked([part.sample for part in parts])
        _, by_row, hashes = rows.scan(_salts(labels))
        amounts = joined(part.sample_amounts for part in parts)
        sample = _sample_rows(rows, hashes, strata_of(by_row), amounts)
        return cls(by_label, kinds, kind_amounts, *sample)

    def moved(self, codes: Array, size: int) -> "Counted":
        """The same rows among `size` labels, where label i has the code `codes[i]`."""
        by_label = np.zeros((len(self.by_label), 3, size))
        by_label[..., codes] = self.by_label
        sample = self.sample._replace(
            label=codes[self.sample.label], shape=(self.sample.shape[0], size)
        )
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
            roles: dict[Role, LabelColumn] = {("group", column.name): column for column in columns}
            weights = None if amounts is None else amounts[0][of_rows]
            ids = clusters.rows(of_rows)
            return CountTable.of(roles, weights, ids, with_rows=False)._replace(squares=None)

        label = LabelColumn("label", marks.label, marks.label.shape, decoder(labels))
        outcome = LabelColumn("outcome", marks.outcome, marks.outcome.shape)
        sizes = zip(("tp", "fp", "fn"), marks.by_row(), strict=True)
        kinds = [LabelColumn(name, keys, keys.shape) for name, keys in sizes]
        return cls(table([label, outcome], marks.row), table(kinds, slice(None)))


def strata_of(by_row: Array) -> Array:
    """Each row's stratum, shared by the rows whose TP, FP and FN have the same powers of two."""
    return distinct_columns(np.frexp(by_row)[1])[1]


def _sample_rows(
    rows: Indicators, hashes: Array, strata: Array, amounts: Floats | None
) -> tuple[Marks, Floats]:
    """Some distinct rows of each stratum, and the amount of the rows that equal each of them."""
    examples, copies, example_of_copy = lowest_hashes(hashes, strata, _SAMPLED_PER_STRATUM)
    copy_amounts = None if amounts is None else amounts[:, copies]
    return rows.take(examples), _sum_by_code(example_of_copy, copy_amounts, len(examples))


def _sum_by_code(codes: Array, amounts: Floats | None, size: int) -> Floats:
    """Sum each row of `amounts` by code or, without amounts, count the codes."""
    weightings = [None] if amounts is None else list(amounts)
    return np.array([np.bincount(codes, weights, size) for weights in weightings], np.float64)


@lru_cache(maxsize=8)
def _salts(labels: tuple[Label, ...]) -> Array:
    """Two 64-bit hash salts for each label. They depend on it alone, so all batches agree."""
    names = (ascii(label if isinstance(label, str) else int(label)) for label in labels)
    words = b"".join(blake2b(name.encode(), digest_size=16).digest() for name in names)
    return np.frombuffer(words, "<i8").reshape(-1, 2).T.astype(np.int64, order="C")


def with_true_negatives(sums: Array, total: float | Floats) -> Outcomes:
    """The four outcomes, from TP, FP and FN and what all four add up to."""
    sums = sums.astype(np.float64, copy=False)
    tp, fp, fn = sums[0], sums[1], sums[2]
    tn = total - tp - fp - fn
    # Fractional weights leave a rounding error here, which must not turn 0 / 0 into a number.
    return Outcomes(tp, fp, fn, np.where(tn > total * 1e-13, tn, 0.0))
