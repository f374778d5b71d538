"""The ids of `clusters=`, as a bounded number of keys that are the same in every process.

An id's key is a hash of it. Past `MOST_CLUSTERS` ids, only the hash's lowest bits are kept, which
pools the ids at random. Pools of independent clusters are independent too, so intervals still hold.
A hash is never as small as a pool's number, so a key shows which of the two it is.
"""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tallymark._engine.arrays import Array, scrambled
from tallymark._engine.counting import count_joint
from tallymark.errors import InputError, Option
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import Column, check_shapes, only_column
from tallymark.inputs.distinct import Distinct
from tallymark.inputs.moments import in_utc, read_groups
from tallymark.inputs.policy import Lack
from tallymark.inputs.values import Label

MOST_CLUSTERS = 1 << 12
"""Up to this many clusters are kept apart and counted exactly. More share this many pools."""
NO_ID = 0
"""The key of a missing id. The pools are numbered from 1."""
LARGEST_KEY = (1 << 53) - 1  # which every reader of JSON holds exactly
UNNAMED = "cluster"
_FEWEST_EMPTY_POOLS = 32
"""With fewer empty pools, the number of ids cannot be estimated, but it is over `_SURELY_OVER`."""
_SURELY_OVER = 15_000
_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,18})(\.0*)?")


class Clusters(NamedTuple):
    """The cluster of each row, as a position in `keys`.

    Attributes:
        unit: What one cluster is, such as "artist".
        each: How many rows in a run share each of the `codes`, as the pixels of a mask do.
        numbered: Whether the ids were a `range` from 0, which may mean only "each is its own".
    """

    codes: Array
    keys: Array
    unit: str = UNNAMED
    each: int = 1
    numbered: bool = False

    @classmethod
    def of_keys(
        cls, keys: Array, unit: str = UNNAMED, numbered: bool = False, *, pooled: bool = False
    ) -> "Clusters":
        """From a key for each row. They are pooled if there are too many, or if some are pools."""
        distinct_keys, codes = np.unique(keys, return_inverse=True)
        if pooled or _must_pool(distinct_keys):
            distinct_keys, pools = np.unique(_pools(distinct_keys), return_inverse=True)
            codes = pools[codes]
        return cls(codes.astype(np.int16), distinct_keys, unit, 1, numbered)

    @classmethod
    def joined(
        cls, parts: Sequence["Clusters | None"], *, pooled: bool = False
    ) -> "Clusters | None":
        """The rows of one part after another. Either all parts have clusters, or none has."""
        known = [part for part in parts if part is not None]
        if not known:
            return None
        if len(known) < len(parts):
            raise InputError(
                "Rows with clusters cannot be added to rows without, since nothing says which of "
                "those belong together. Pass ",
                Option("clusters"),
                " for all of them, or for none.",
            )
        numbered = sum(part.numbered for part in known)
        if numbered > 1:
            raise InputError(
                "Two batches both have a range from 0 as their clusters, so the same id may or "
                "may not be the same cluster. If each batch has new ones, number on from the last "
                "batch, as in range(seen, seen + len(batch)). If they are the same ones again, "
                "pass the ids as a list."
            )
        unit, *other_units = {part.unit for part in known}
        keys = np.concatenate([part.used_keys() for part in known])
        combined = cls.of_keys(
            keys, UNNAMED if other_units else unit, bool(numbered), pooled=pooled
        )
        keys_by_part = [_pools(part.keys) if combined.pooled else part.keys for part in known]
        codes = [
            combined.keys.searchsorted(part_keys).astype(np.int16).take(part.by_row().codes)
            for part, part_keys in zip(known, keys_by_part, strict=True)
        ]
        return combined._replace(codes=np.concatenate(codes))

    @property
    def pooled(self) -> bool:
        """Whether the keys are those of pools."""
        return bool(len(self.keys)) and bool(NO_ID < self.keys[-1] <= MOST_CLUSTERS)

    def by_row(self) -> "Clusters":
        """The same, with a code for every row."""
        return self if self.each == 1 else self._replace(codes=self.codes.repeat(self.each), each=1)

    def rows(self, chosen: Array | slice) -> "Clusters":
        """Some of the rows."""
        return self._replace(codes=self.by_row().codes[chosen], each=1)

    def row_keys(self) -> Array:
        keys: Array = self.keys[self.by_row().codes]
        return keys

    def lacks(self) -> list[Lack]:
        """The rows that have no id, for the policy on missing values."""
        if not len(self.keys) or self.keys[0] != NO_ID:
            return []
        return [Lack(f"The {self.unit} is missing", self.by_row().codes == 0)]

    def used_keys(self) -> Array:
        """The keys that some row has, in order."""
        return self.keys[np.bincount(self.codes).nonzero()[0]]

    def count_ids(self) -> int:
        """How many clusters the rows have: roughly if they are pooled, or 0 if too many to tell."""
        count = len(self.used_keys())
        if not self.pooled:
            return count
        # Linear counting: the share of pools that stay empty falls off as exp(-ids / pools).
        empty = MOST_CLUSTERS - count
        if empty < _FEWEST_EMPTY_POOLS:
            return 0
        estimate = round(MOST_CLUSTERS * math.log(MOST_CLUSTERS / empty))
        return round(estimate, 2 - len(str(estimate)))  # two significant digits

    def described(self) -> str:
        """The number of clusters in words, such as "1,502 artists" or "about 9,000 clusters"."""
        count = self.count_ids()
        if not (self.pooled and len(self.codes)):
            return counted(count, self.unit)
        return f"{'about' if count else 'over'} {counted(count or _SURELY_OVER, self.unit)}"


def example_clusters(parts: Sequence[Clusters | None]) -> tuple[Clusters | None, ...]:
    """Join one row of each part, and keep the first as an example of them all.

    That refuses parts that cannot be joined, and lets later parts be checked without the rows.
    """
    joined = Clusters.joined(
        [part and part._replace(codes=part.codes[:1], each=1) for part in parts]
    )
    return (joined and joined.rows(slice(1)),) if parts else ()


def read_clusters(
    ids: Column | LabelColumn | Clusters | None, shape: tuple[int, ...], name: object = None
) -> Clusters | None:
    """Read the ids for a truth of this shape: one for each row, or for each mask or sequence.

    `name` is the column's, for a container that does not know its own.
    """
    if ids is None or isinstance(ids, Clusters):
        return ids
    numbered = isinstance(ids, range) and ids.start == 0
    given = only_column(ids, "clusters")
    if isinstance(ids, range):
        given = np.arange(ids.start, ids.stop, ids.step)
    column = ids if isinstance(ids, LabelColumn) else read_groups(given, "clusters")
    each = rows_per_id(column.shape, shape)
    (axis, _), counts = count_joint([column.keys, column.keys], None)
    column_keys = axis.keys[axis.positions]
    are_integers = column.decode is None and not column.boolean
    keys = (
        _keys_of_integers(column_keys)
        if are_integers
        else _keys_of_labels(column.labels_of(column_keys))
    )
    clusters = Clusters.of_keys(keys, _unit(name or getattr(given, "name", None)), numbered)
    codes = Distinct(column, column_keys, [], counts).spread(clusters.codes)
    return clusters._replace(codes=codes, each=each)


def rows_per_id(ids: tuple[int, ...], truth: tuple[int, ...]) -> int:
    """For ids and truth of these shapes, how many rows each id is for."""
    leading = ids
    while len(leading) > 1 and leading[-1] == 1:
        leading = leading[:-1]
    if truth[: len(leading)] == leading:
        return math.prod(truth[len(leading) :])
    if len(ids) == 1 < len(truth) and ids[0] != math.prod(truth):
        raise InputError(
            f"truth has shape {truth} but clusters has {ids[0]:,} ids. Pass one for each of the "
            f"{truth[0]:,} masks or sequences, or an array of the truth's shape."
        )
    check_shapes(truth=truth, clusters=ids)
    return 1


def _keys_of_integers(numbers: Array) -> Array:
    """Hash integers with SplitMix64, and cut the hashes to the range of keys."""
    bits = numbers.astype(np.int64).view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    keys: Array = scrambled(bits).view(np.int64) & LARGEST_KEY | 1 << 52
    return keys


def _keys_of_labels(ids: Sequence[Label | None]) -> Array:
    """The key of each id. The text "7" gets the same key as the number 7."""
    from hashlib import blake2b  # Python's own hash of text differs from process to process

    def as_number(label: Label | None) -> int:
        text = in_utc(label) if isinstance(label, str) else str(int(label or 0))
        integer = _INTEGER.fullmatch(text)
        if integer and -(1 << 63) <= int(integer[1]) < 1 << 63:
            return int(integer[1])
        digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
        return int.from_bytes(digest, "little", signed=True)

    keys = _keys_of_integers(np.fromiter(map(as_number, ids), np.int64, len(ids)))
    return np.where([label is None for label in ids], NO_ID, keys)


def _must_pool(distinct: Array) -> bool:
    """Whether some sorted keys are too many, or mix the numbers of pools with hashes."""
    known = distinct[distinct != NO_ID]
    return len(known) > MOST_CLUSTERS or bool(len(known) and known[0] <= MOST_CLUSTERS < known[-1])


def _pools(keys: Array) -> Array:
    return np.where(keys <= MOST_CLUSTERS, keys, keys % MOST_CLUSTERS + 1)


def _unit(name: Any) -> str:
    """What a column of this name holds ids of: "patient" for "patient_id"."""
    words = re.sub(r"(?i:[ _.-]id)$|(?<=[a-z])I[Dd]$", "", name) if isinstance(name, str) else ""
    return words if re.fullmatch(r"[A-Za-z][A-Za-z _]{0,38}[A-Za-z]", words) else UNNAMED


def counted(count: int, unit: str) -> str:
    """A count of clusters, whose unit is a column's name and so may be plural already."""
    if count != 1 and re.search(r"(ss|us|x|ch|sh)$", unit):
        unit += "es"
    elif count != 1 and not unit.endswith("s"):
        unit = re.sub(r"(?<=[^aeiou])y$", "ie", unit) + "s"
    return f"{count:,} {unit}"
