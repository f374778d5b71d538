"""Columns that lie in another file, paired with a file's rows by id or by row."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from math import isclose
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallymark._engine.arrays import Array, Mask, scrambled
from tallymark.errors import Option, Wording, plural, quoted
from tallymark.evidence.batch import Selection
from tallymark.evidence.marks import WhereFilter
from tallymark.files.byte_source import FileError
from tallymark.files.table import Batch, FileTable, blaming
from tallymark.files.text import holds_any, starts_and_octets
from tallymark.inputs.arrow import is_text, joined, true_rows
from tallymark.inputs.moments import normalize_iso_time
from tallymark.inputs.numbers import refusal
from tallymark.inputs.set_text import set_text
from tallymark.sources.combined import ExtendedTable, Feed, StackedTable, shared_layout
from tallymark.sources.file_columns import without_fractions
from tallymark.sources.options import Options
from tallymark.sources.source import FileSource

_ID_NAME = re.compile(
    r"(?i:(.*[-_ ])?(id|idx|index|key|[gu]uid|url|image|img|(file)?(name|path)|file))|.*[a-z]I[dD]"
)
_TIME = r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d{1,9})?)?"
_TIMES = {None: f"{_TIME}$", "UTC": _TIME + r"(Z|[-+]\d\d(:?\d\d)?)$"}
_MOST_STEPS = 8
_LOW_BYTES = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


class _Paired(ExtendedTable):
    """A file with some columns of another. `names` maps each new name to the name in the other."""

    def __init__(self, table: FileTable, other: FileTable, names: Mapping[str, str]) -> None:
        super().__init__(table, list(names))
        self._other = other
        self._other_columns = list(map(other.find, names.values()))
        self.layout = shared_layout([table, other])
        self.guessed_header |= other.guessed_header

    def batches(self, columns: Sequence[int], piece: range | None = None) -> Iterator[Batch]:
        return super().batches(columns)  # A paired table is one piece, however many the file has.


class PairedByRow(_Paired):
    """Row n goes with row n. Both files are read side by side, so neither is held."""

    def __init__(self, table: FileTable, other: FileTable, names: Mapping[str, str]) -> None:
        super().__init__(table, other, names)
        for file in (table, other):
            if isinstance(file, StackedTable):
                problem = f"{file.name} is several files, which have no sure order. Pair them by "
                raise FileError(problem, Option("id"), ".")
        for name in filter(_ID_NAME.fullmatch, other.header):
            if table.has(name) and other.find(name) not in self._other_columns[:1]:
                _refuse_other_order(table, other, name)

    def _feed(self, added: Sequence[int]) -> Feed:
        batches = self._other.batches([self._other_columns[i] for i in added or [0]])
        held: Batch = [()]  # These rows of the other file have been read, but not yet fed.

        def feed(rows: int) -> Batch:
            nonlocal held
            if rows < 0 and (len(held[0]) or any(len(batch[0]) for batch in batches)):
                raise self._unequal_lengths()
            parts = []
            while rows > 0:
                if not len(held[0]):
                    held = next(batches, [])
                    if not held:
                        raise self._unequal_lengths()
                parts.append([column[:rows] for column in held])
                held = [column[rows:] for column in held]
                rows -= len(parts[-1][0])
            if not (parts and added):
                return [pa.nulls(0)] * len(added)
            return list(map(_concatenated, zip(*parts, strict=True)))

        return feed

    def differ_in(self, name: str) -> bool:
        """Whether both files have a column whose first rows are not the same."""
        if not (self._table.has(name) and self._other.has(name)):
            return False

        def first_values(file: FileTable) -> Any:
            batch = next(file.batches([file.find(name)]), None)
            return _comparable_text(batch[0][:100]).to_pylist() if batch else []

        pairs = zip(first_values(self._table), first_values(self._other), strict=False)
        return any(ours != theirs for ours, theirs in pairs)

    def _unequal_lengths(self) -> FileError:
        ours, theirs = self._table.count_rows(), self._other.count_rows()
        return FileError(
            f"{self.name} has {plural(ours, 'row')} and {self._other.name} has {theirs:,}, so they "
            "do not pair up by row. Look for a blank line or a header in only one (",
            Option("truth_header", True),
            " and ",
            Option("truth_header", False),
            " say whether a truth file has one, and ",
            Option("header", False),
            " that neither has), or pair them by ",
            Option("id"),
            ".",
        )

    def place(self, row: int) -> str:
        return f"{self._table.place(row)} ({self._other.place(row)} of {self._other.name})"


def _refuse_other_order(table: FileTable, other: FileTable, id: str) -> None:
    """Refuse the same ids in two orders. Sums of their hashes show it, with no id held."""
    side_by_side = zip(*(file.batches([file.find(id)]) for file in (table, other)), strict=False)
    if all(ours.equals(theirs) for (ours,), (theirs,) in side_by_side):
        return
    # Each file gets one sum that ignores the order of its ids, and one that depends on it.
    sums = np.zeros((2, 2), np.uint64)
    for side, file in zip(sums, (table, other), strict=True):
        done = 0
        for (ids,) in file.batches([file.find(id)]):
            hashes = _hashed(_comparable_text(ids), 0)
            if not done and len(np.unique(hashes[:100])) < len(hashes[:100]):
                return  # The values repeat, so they are classes or groups, and not ids.
            places = np.arange(done, done + len(ids), dtype=np.uint64)
            side[:] += np.array([hashes.sum(), scrambled(hashes + places).sum()])
            done += len(ids)
    same_ids, same_order = sums[0] == sums[1]
    if same_ids and not same_order:
        raise FileError(
            f"{table.name} and {other.name} have the same {quoted(id)} values in another order. To "
            "pair equal ids, pass ",
            Option("id", id),
            " and not ",
            Option("pair_by_row", True),
            ". If row n does go with row n, remove or rename that column in one file.",
        )


class PairedById(_Paired):
    """A file paired by id with another, whose columns are held in memory.

    `positions` gives each row's partner in the other file, or -1. After the file's own rows come
    the `unanswered` rows of the other, which have only their id.
    """

    def __init__(
        self, table: FileTable, index: "_IdIndex", positions: Array, unanswered: Array
    ) -> None:
        super().__init__(table, index.table, index.names)
        self._index = index
        self._own_rows = len(positions)
        self._positions = np.append(positions, unanswered) if len(unanswered) else positions
        self.rows = len(self._positions)

    def any_column(self) -> int:
        return self._table.find(self._index.id)

    def _feed(self, added: Sequence[int]) -> Feed:
        done = 0

        def feed(rows: int) -> Batch:
            nonlocal done
            partners = self._positions[done : done + max(rows, 0)]
            done += rows
            return [
                self._index.columns[i].take(pa.array(partners, mask=partners < 0)) for i in added
            ]

        return feed

    def _inner_batches(
        self, read: Callable[[Sequence[int]], Iterator[Batch]], columns: Sequence[int]
    ) -> Iterator[Batch]:
        yield from read(columns)
        for ids in _ids_at(self._other, self._index.id, self._positions[self._own_rows :]):
            yield [ids if column == self.any_column() else pa.nulls(len(ids)) for column in columns]

    def place(self, row: int) -> str:
        if (position := int(self._positions[row])) < 0:
            return f"{self._table.place(row)} (its id is not in {self._other.name})"
        theirs = f"{self._other.place(position)} of {self._other.name}"
        if row >= self._own_rows:
            return f"{theirs} (whose id has no prediction)"
        ours = self._table.place(row)
        return ours if self._other is self._table else f"{ours} (its id is {theirs})"


class _IdIndex:
    """Some columns of a file, and its ids as sorted hashes: 8 bytes each, however long they are.

    If two ids share a hash, all are hashed again with another seed. Among rows with the same id,
    one that `where` has `kept` comes first.

    Attributes:
        first: Which rows count, and are the one that their id leads to.
        repeated: One row for each id that several rows that count have.
    """

    def __init__(
        self, table: FileTable, id: str, names: Mapping[str, str], kept: Mask | None
    ) -> None:
        self.table = table
        self.id = id
        self.names = names
        for self._seed in count():
            hashes, parts = [], []
            for ids, *batch in _with_ids(table, id, list(map(table.find, names.values()))):
                hashes.append(_hashed(ids, self._seed))
                parts.append(
                    [array.dictionary_encode() if is_text(array) else array for array in batch]
                )
            if not sum(map(len, hashes)):
                raise table.error("there are no rows below the header.")
            self.columns = list(map(_concatenated, zip(*parts, strict=True)))
            self._hashes = np.concatenate(hashes)
            del hashes, parts
            order = self._hashes.argsort() if kept is None else np.lexsort((~kept, self._hashes))
            self._rows = order.astype(np.min_scalar_type(-len(self._hashes) - 1))
            del order
            self._hashes.sort()
            # Equal hashes are a repeated id or a collision. The first such pair shows which.
            twins = np.flatnonzero(self._hashes[1:] == self._hashes[:-1])
            pair = np.sort(self._rows[twins[0] :][:2]) if len(twins) else twins
            if len({text for ids in _ids_at(table, id, pair) for text in ids.to_pylist()}) < 2:
                break
        self.first = np.ones(len(self._rows), bool) if kept is None else kept.copy()
        twins = twins[self.first[self._rows[twins + 1]]]
        self.first[self._rows[twins + 1]] = False
        self.repeated = self._rows[np.setdiff1d(twins, twins + 1)]

    def positions(self, table: FileTable) -> Array:
        """For each id of another file, the row that has it in this one, or -1."""
        # Hashes are spread evenly, so their top bits lead to within a few places of each.
        bits = max(len(self._hashes).bit_length() - 2, 1)
        sizes = np.bincount((self._hashes >> np.uint64(64 - bits)).view(np.int64), None, 1 << bits)
        starts = (sizes.cumsum() - sizes).astype(self._rows.dtype)
        del sizes
        parts = [self._rows[:0]]
        for (ids,) in _with_ids(table, self.id):
            hashes = _hashed(ids, self._seed)
            places = starts[(hashes >> np.uint64(64 - bits)).view(np.int64)].astype(np.intp)
            behind = np.arange(len(hashes))
            for _ in range(_MOST_STEPS):
                behind = behind[self._hashes.take(places[behind], mode="clip") < hashes[behind]]
                places[behind] += 1
            places[behind] = self._hashes.searchsorted(hashes[behind])
            found = self._hashes.take(places, mode="clip") == hashes
            parts.append(np.where(found, self._rows.take(places, mode="clip"), -1))
        return np.concatenate(parts)


def join(
    tables: Sequence[FileTable],
    other: FileTable,
    id: str,
    names: Mapping[str, str],
    options: Options,
    *,
    of_truth: bool = True,
) -> list[FileTable]:
    """The tables with the other file's columns, by their new names. Every id is in both, once.

    The other file has the truth and the tables the predictions or, unless `of_truth`, the reverse.
    Under `missing="wrong"`, an id may lack its prediction. A row that `where` leaves out needs no
    partner, and may repeat an id.
    """
    where = options.wanted
    index = _IdIndex(other, id, names, _kept_rows(other, where))
    positions, unpaired = [], []
    # A position of -1 lands on the extra last entry, which thus counts the ids with no partner.
    seen = np.zeros(len(index.first) + 1, np.int32)
    paired = np.zeros(len(seen), bool)
    for table in tables:
        partners = index.positions(table)
        kept = _kept_rows(table, where)
        if kept is not None and all(map(table.has, where)) and all(map(other.has, where)):
            # Both files must keep the id.
            partners = np.where(kept & index.first[partners], partners, -1)
        positions.append(partners)
        unpaired.append(np.flatnonzero((partners < 0) & (True if kept is None else kept)))
        np.add.at(seen, partners if kept is None else partners[kept], np.int32(1))
        paired[partners] = True
    absent = np.flatnonzero(~paired[:-1] & index.first)
    # Whether an id with no prediction would count shows only if the truth has the deciding columns.
    may_miss = all(map((other if of_truth else tables[0]).has, where))
    allows_gaps = options.missing == "wrong" and may_miss

    def describe(table: FileTable, rows: Array, what: str, total: int = 0) -> list[str]:
        """A phrase about the ids of some rows, with an example. It is empty if there are none."""
        examples = (quoted(ids[0].as_py()) for ids in _ids_at(table, id, rows[:1]))
        return [f"{plural(total or len(rows), 'id')} {what} (such as {text})" for text in examples]

    def only_in_tables(what: str) -> list[str]:
        for table, rows in zip(tables, unpaired, strict=True):
            if len(rows):
                return describe(table, rows, what, int(seen[-1]))
        return []

    twice_in_truth = index.repeated
    twice_in_predictions = np.flatnonzero(seen[:-1] > 1)
    only_in_truth: Callable[[str], list[str]] = partial(describe, other, absent)
    only_in_predictions: Callable[[str], list[str]] = only_in_tables
    if not of_truth:
        twice_in_truth, twice_in_predictions = twice_in_predictions, twice_in_truth
        only_in_truth, only_in_predictions = only_in_predictions, only_in_truth
    gaps = [] if allows_gaps else only_in_truth("missing from the predictions")
    faults = [
        *describe(other, twice_in_truth, "duplicated in the truth"),
        *describe(other, twice_in_predictions, "duplicated in the predictions"),
        *gaps,
        *only_in_predictions("surplus, with a prediction but no truth"),
    ]
    if faults:
        hint: Wording = ""
        if len(tables) > 1 and 2 * len(twice_in_predictions) > len(index.first):
            hint = " If each file is one model's, pass ", Option("model_per_file", True), "."
        elif faults == gaps and may_miss:
            hint = (
                " To count those as misses, pass ",
                Option("missing", "wrong"),
                ". Scores and sets of labels have no misses: for them, remove those ids.",
            )
        elif not of_truth and (len(twice_in_truth) or len(twice_in_predictions)):
            by_row = Option("pair_by_row", True), " and ", Option("clusters", id)
            hint = " If an id has several rows, in the same order in each file, pass ", by_row, "."
        elif not (of_truth or gaps or options.truth_file):
            hint = " The first file stands for the truth, so name one with every id first."
        sides = [other.name, "the predictions"] if of_truth else [tables[0].name, other.name]
        subject = "The models' files" if len(set(sides)) == 1 else " and ".join(sides)
        raise FileError(
            f"{subject} do not pair up by {quoted(id)}: {'; '.join(faults)}. "
            "Every id must be in both, once.",
            hint,
        )
    # The ids that have no prediction follow the rows of the last table.
    unanswered = [absent[:0]] * (len(tables) - 1) + [absent]
    return [
        PairedById(table, index, *rows)
        for table, *rows in zip(tables, positions, unanswered, strict=True)
    ]


def _kept_rows(table: FileTable, where: Mapping[str, WhereFilter]) -> Mask | None:
    """The rows that `where` keeps, as far as this file's own columns say."""
    conditions = {name: wanted for name, wanted in where.items() if table.has(name)}
    if not conditions:
        return None
    batches = FileSource(table).batches(Selection(where=conditions))
    with blaming(table.error):
        masks = [batch.as_read(np.ones(batch.rows, bool)) for batch in batches]
    return np.concatenate([np.zeros(0, bool), *masks])


def refuse_differences(
    table: FileTable,
    one: int,
    other: int,
    name: str,
    other_file: str,
    id: str | None,
    remedy: Wording,
) -> None:
    """Refuse two columns called `name` that should agree, but differ where both have a value."""
    columns = [one, other, table.find(id)] if id else [one, other]
    done = 0
    for batch in table.batches(columns):
        if batch[0].equals(batch[1]):  # as is usual, and far quicker than spelling both
            done += len(batch[0])
            continue
        ours, theirs, *ids = map(_comparable_text, batch)
        differ = true_rows(pc.not_equal(ours, theirs)).copy()
        # Only the rows whose texts differ go through Python, for a more lenient comparison.
        rows = np.flatnonzero(differ)
        pairs = zip(ours.take(rows).to_pylist(), theirs.take(rows).to_pylist(), strict=True)
        differ[rows] = [not _mean_the_same(*pair) for pair in pairs]
        if differ.any():
            first = int(differ.argmax())
            values = f"{quoted(ours[first].as_py())} and {quoted(theirs[first].as_py())}"
            whose = f"the id {quoted(ids[0][first].as_py())} has " if ids else ""
            problem = f"{quoted(name)} differs from that of {other_file} ({whose}{values})"
            error = refusal(differ, problem, remedy)
            raise table.error(error.at(done + error.first, more=True))
        done += len(differ)


def _mean_the_same(one: str, other: str) -> bool:
    """Whether two texts are one time or one number, as different formats write them."""
    with suppress(ValueError):
        first, second = (float(text.replace(",", ".")) for text in (one, other))
        return first == second or (first % 1 > 0 and isclose(first, second, rel_tol=1e-6))
    return (
        not (one and other) or normalize_iso_time(one).lower() == normalize_iso_time(other).lower()
    )


def _concatenated(chunks: Sequence[Any]) -> Any:
    """One array of a column's batches, whose types can differ in JSON."""
    if len({chunk.type for chunk in chunks}) > 1:
        chunks = list(map(_spelled, chunks))
    return joined(pa.chunked_array(chunks))


def _spelled(column: Any) -> Any:
    """A column of any type as text."""
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        cells = column.to_pylist()
        column = pa.array(
            [set_text(cell) if type(cell) is list else cell and str(cell) for cell in cells]
        )
    try:
        return column.cast(pa.large_string())
    except pa.ArrowInvalid:  # The column has bytes that are not text.
        return pa.array([cell and cell.hex() for cell in column.to_pylist()], pa.large_string())


def _comparable_text(column: Any) -> Any:
    """Values as text in which `7`, `7.0` and ` 7` are the same, and so are the forms of a time."""
    text = pc.utf8_trim_whitespace(_spelled(without_fractions(column)))
    if true_rows(pc.ends_with(text, ".0")).any():
        text = pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")
    if not holds_any(starts_and_octets(text)[1], b":"):
        return text
    for zone, pattern in _TIMES.items():
        are_times = pc.match_substring_regex(text, pattern)
        with suppress(pa.ArrowInvalid):
            times = text.filter(are_times).cast(pa.timestamp("ns", zone)).cast(text.type)
            times = pc.replace_substring_regex(times, r" 00:00:00\.0{9}$|\.0{9}", "")
            text = pc.replace_with_mask(text, are_times, times)
    return text


def _with_ids(table: FileTable, id: str, columns: Sequence[int] = ()) -> Iterator[Batch]:
    """Batches of the ids as text, and of some more columns."""

    def checked(batch: Batch) -> Batch:
        ids = _comparable_text(batch[0])
        empty = ~true_rows(pc.binary_length(ids).cast(pa.bool_()))
        if empty.any():
            raise refusal(empty, f"{quoted(id)} is empty", "Every row needs an id.")
        return [ids, *batch[1:]]

    with blaming(table.error):
        yield from table.mapped(checked, table.batches([table.find(id), *columns]))


def _ids_at(table: FileTable, id: str, rows: Array) -> Iterator[Any]:
    """The ids of some rows, which must be sorted. The file is read again to find them."""
    if not len(rows):
        return
    done = 0
    for (ids,) in _with_ids(table, id):
        in_batch = rows[(done <= rows) & (rows < done + len(ids))]
        if len(in_batch):
            yield ids.take(in_batch.astype(np.int64) - done)
        done += len(ids)
        if done > rows[-1]:
            return


def _hashed(ids: Any, seed: int) -> Array:
    """64 bits for each text, mixed eight bytes at a time by the finaliser of SplitMix64."""
    starts, octets = starts_and_octets(ids)
    padded = np.append(octets, np.zeros(8, np.uint8))
    # This view has the eight bytes that start at each offset as one integer.
    words: Array = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    left = np.diff(starts)
    starts = starts[:-1]
    rows = np.arange(len(ids))
    hashes = scrambled(left.astype(np.uint64) + np.uint64(seed << 32))
    while len(rows):
        hashes[rows] = scrambled(hashes[rows] ^ (words[starts] & _LOW_BYTES[np.minimum(left, 8)]))
        longer = left > 8
        starts, left, rows = starts[longer] + 8, left[longer] - 8, rows[longer]
    return hashes
