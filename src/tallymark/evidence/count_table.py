"""`CountTable`: how often each combination of values occurs. Counts are added nowhere else."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark._engine.clustered import count_by_cluster
from tallymark._engine.counting import Joint, count_joint
from tallymark._engine.dense import Weights
from tallymark._engine.sums import Sums, packed
from tallymark.errors import InputError, Option, listed
from tallymark.evidence.clusters import NO_ID, Clusters
from tallymark.evidence.columns import CodedColumn
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import is_elementwise

Kind: TypeAlias = Literal["truth", "predicted", "group", "scores", "mark"]
Role: TypeAlias = tuple[Kind, str]
"""What a column holds, and the name of its model or of its grouping. `where` reads marks."""

TRUTH: Role = "truth", ""
PREDICTED: Role = "predicted", ""
"""The predictions of a table that has one model, with no name."""
GROUP: Role = "group", ""
"""Several grouping columns, crossed."""
LACKING_SCORE: Role = "scores", ""
"""The name of the first score that a row lacks, or "" if it lacks none."""

MOST_ROWS = 1 << 62


class CountTable(NamedTuple):
    """An entry for each distinct combination of a cluster and of the columns' values.

    The entries are in the order of their codes, with the cluster's first. Nothing here asks what a
    value means: that is for `resolve`.

    Attributes:
        rows: How many rows each entry stands for. None where only their weights are known.
        weights: The sum of those rows' weights, if they have any.
        squares: The sum of the squared weights, if that is known.
        elementwise: Whether some rows were the elements of arrays of several dimensions.
        dropped: How many more rows were left out earlier for a missing value.
        ignored: How many more were left out earlier for a void label, or by `where`.
        lost_strays: Whether some predicted labels were counted as misses, because they are the
            truth of none of this table's rows.
    """

    columns: Mapping[Role, CodedColumn]
    rows: Array | None
    weights: Array | None = None
    squares: Array | None = None
    clusters: Clusters | None = None
    elementwise: bool = False
    dropped: int = 0
    ignored: int = 0
    lost_strays: bool = False

    @classmethod
    def of(
        cls,
        columns: Mapping[Role, LabelColumn],
        weights: Array | None = None,
        clusters: Clusters | None = None,
        *,
        repeats: Array | None = None,
        with_rows: bool = True,
    ) -> "CountTable":
        """Count some rows, each of which stands for as many as its `repeats` say.

        With weights, the number of rows takes another pass, which `with_rows=False` saves.
        """
        keys = [column.keys for column in columns.values()]
        if len(keys) == 1:  # the engine counts at least two columns
            keys *= 2

        def count(amounts: Weights) -> Joint:
            if clusters is None:
                return count_joint(keys, amounts)
            return count_by_cluster(keys, clusters.codes, clusters.each, amounts)

        def total(amounts: Weights) -> Array:
            return count(amounts).counts.real.copy()

        repeats = None if repeats is None else repeats.astype(np.float64)
        sums = squares = rows = None
        if weights is None:
            axes, rows = count(repeats)
        else:
            # One pass gives the weights as the real parts, and their squares as the imaginary.
            axes, moments = count(weights if repeats is None else repeats * weights)
            sums = moments.real.copy()
            squares = moments.imag.copy() if repeats is None else total(repeats * weights * weights)
            rows = total(repeats) if with_rows else None
        rows = None if rows is None else rows.real.astype(np.int64, copy=False)

        entry_clusters = None
        if clusters is not None:
            ids, axes = axes[0], axes[1:]
            codes = ids.keys.astype(np.int16).take(ids.positions)
            entry_clusters = clusters._replace(codes=codes, each=1)
        coded = {}
        for (role, column), axis in zip(columns.items(), axes, strict=False):
            orders = (column.order,) if column.order else ()
            coded[role] = CodedColumn(
                column.name, axis.positions, column.labels_of(axis.keys), orders
            )
        elementwise = is_elementwise(next(iter(columns.values())).shape)
        return cls(coded, rows, sums, squares, entry_clusters, elementwise)

    @classmethod
    def sum(cls, parts: Sequence["CountTable"]) -> "CountTable":
        """The table of all the parts' rows. Beside weighted parts, other rows weigh 1 each."""
        if len(parts) == 1:
            return parts[0]
        # A part with no rows says nothing of whether rows have weights or clusters.
        filled = [part for part in parts if part.size] or parts
        rows = _concatenated([part.rows for part in filled])
        if rows is not None and (total := rows.sum(dtype=float)) >= MOST_ROWS:
            raise InputError(f"The sum would have {int(total):,} rows, and the limit is 2**62.")
        weights = squares = None
        if any(part.weights is not None for part in filled):
            weights = _concatenated([part.counts for part in filled])
            squares = _concatenated(
                [part.rows if part.weights is None else part.squares for part in filled]
            )
        columns = {
            role: CodedColumn.joined([part.columns[role] for part in parts])
            for role in parts[0].columns
        }
        for part in parts:
            if not part.lost_strays:
                continue
            if lacking := set(columns[TRUTH].values).difference(part.columns[TRUTH].values):
                raise InputError(
                    f"One part has no true rows of {listed(sorted(lacking, key=str))}, so it "
                    "may have counted predictions of them as plain misses. Count each part again, "
                    "with all the classes as ",
                    Option("labels"),
                    ".",
                )
        return cls(
            columns,
            rows,
            weights,
            squares,
            Clusters.joined([part.clusters for part in filled]),
            any(part.elementwise for part in parts),
            sum(part.dropped for part in parts),
            sum(part.ignored for part in parts),
            any(part.lost_strays for part in parts),
        ).summed()

    @property
    def counts(self) -> Array:
        """How much each entry counts: its weight, or else its rows."""
        counts = self.rows if self.weights is None else self.weights
        assert counts is not None
        return counts

    @property
    def size(self) -> int:
        """The number of entries."""
        return len(self.counts)

    def rows_in(self, chosen: Mask | slice = slice(None)) -> int:
        """How many rows some entries stand for, or all of them."""
        assert self.rows is not None
        return int(self.rows[chosen].sum())

    def of_kind(self, *kinds: Kind) -> dict[Role, CodedColumn]:
        """The columns that hold, for instance, predictions."""
        return {role: column for role, column in self.columns.items() if role[0] in kinds}

    def take(self, chosen: Array | slice) -> "CountTable":
        """Some of the entries."""
        columns = {
            role: column._replace(codes=column.codes[chosen])
            for role, column in self.columns.items()
        }
        rows, weights, squares = (
            None if amount is None else amount[chosen] for amount in self._amounts
        )
        clusters = self.clusters and self.clusters.rows(chosen)
        return self._replace(
            columns=columns, rows=rows, weights=weights, squares=squares, clusters=clusters
        )

    def filled(self) -> "CountTable":
        """The entries that weigh anything."""
        return self if self.weights is None or self.weights.all() else self.take(self.weights > 0)

    def pruned(self) -> "CountTable":
        """The table without the values that no entry has."""
        return self._replace(
            columns={role: column.pruned() for role, column in self.columns.items()}
        )

    def only(self, *roles: Role) -> "CountTable":
        """The table of some of the columns."""
        return self._replace(columns={role: self.columns[role] for role in roles}).summed()

    def summed(self) -> "CountTable":
        """The table with its entries in order, and those that have the same codes made one."""
        codes = [column.codes for column in self.columns.values()]
        if self.clusters is not None:
            codes.insert(0, self.clusters.codes)
        sums = Sums(codes, [amount for amount in self._amounts if amount is not None]).summed()
        # The arrays come back in the order in which they went in.
        new_codes = iter(sums.codes)
        new_amounts = iter(sums.amounts)
        clusters = self.clusters and self.clusters._replace(codes=next(new_codes))
        columns = {
            role: column._replace(codes=next(new_codes)) for role, column in self.columns.items()
        }
        rows, weights, squares = (
            None if amount is None else next(new_amounts) for amount in self._amounts
        )
        return self._replace(
            columns=columns, rows=rows, weights=weights, squares=squares, clusters=clusters
        )

    def matches(self, columns: Mapping[Role, LabelColumn], clusters: Clusters | None) -> Mask:
        """Which rows of some columns have the values of one of the entries.

        Cluster ids are compared only by whether they are missing.
        """
        codes = [
            CodedColumn.joined([counted, CodedColumn.of(columns[role])]).codes
            for role, counted in self.columns.items()
            if role in columns
        ]
        if self.clusters and clusters:
            codes.append(np.append(self.clusters.row_keys(), clusters.row_keys()) == NO_ID)
        keys, _ = packed(codes)
        return np.isin(keys[self.size :], keys[: self.size])

    @property
    def _amounts(self) -> tuple[Array | None, Array | None, Array | None]:
        return self.rows, self.weights, self.squares


def _concatenated(parts: Sequence[Array | None]) -> Array | None:
    """One array of the parts, or None if any of them is not known."""
    known = [part for part in parts if part is not None]
    return np.concatenate(known) if len(known) == len(parts) else None
