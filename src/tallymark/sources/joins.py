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
from tallymark.evidence.marks import Wanted
from tallymark.files.source import FileError
from tallymark.files.table import Batch, FileTable, blaming
from tallymark.files.text import holds_any, starts_and_octets
from tallymark.inputs.arrow import is_text, joined, true_rows
from tallymark.inputs.moments import one_spelling
from tallymark.inputs.numbers import refusal
from tallymark.inputs.set_text import set_text
from tallymark.sources.combined import Extended, Feed, Stacked, shared_layout
from tallymark.sources.file_columns import without_fractions
from tallymark.sources.options import Options
from tallymark.sources.source import FileSource

_ID = re.compile(
    r"(?i:(.*[-_ ])?(id|idx|index|key|[gu]uid|url|image|img|(file)?(name|path)|file))|.*[a-z]I[dD]"
)
_TIME = r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d{1,9})?)?"
_TIMES = {None: f"{_TIME}$", "UTC": _TIME + r"(Z|[-+]\d\d(:?\d\d)?)$"}
_LOW_BYTES = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


class _Paired(Extended):
    """A file with some columns of another, which `names` gives by their new names."""

    def __init__(self, table: FileTable, other: FileTable, names: Mapping[str, str]) -> None:
        super().__init__(table, list(names))
        self._other, self._theirs = other, list(map(other.find, names.values()))
        self.layout = shared_layout([table, other])
        self.guessed_header |= other.guessed_header

    def batches(self, columns: Sequence[int], piece: range | None = None) -> Iterator[Batch]:
        return super().batches(columns)  # it is all one piece, whatever the file has


class ByRow(_Paired):
    """Row n goes with row n. Both files are read side by side, so neither is held."""

    def __init__(self, table: FileTable, other: FileTable, names: Mapping[str, str]) -> None:
        super().__init__(table, other, names)
        for several in (x for x in (table, other) if isinstance(x, Stacked)):
            problem = f"{several.name} is several files, which have no sure order. Pair them by "
            raise FileError(problem, Option("id"), ".")
        for name in filter(_ID.fullmatch, other.header):
            if table.has(name) and other.find(name) not in self._theirs[:1]:
                _refuse_other_order(table, other, name)

    def _feed(self, added: Sequence[int]) -> Feed:
        batches = self._other.batches([self._theirs[i] for i in added or [0]])
        held: Batch = [()]

        def feed(rows: int) -> Batch:
            nonlocal held
            if rows < 0 and (len(held[0]) or any(len(batch[0]) for batch in batches)):
                raise self._unequal()
            parts = []
            while rows > 0:
                if not len(held[0]) and not (held := next(batches, [])):
                    raise self._unequal()
                parts.append([column[:rows] for column in held])
                held, rows = [column[rows:] for column in held], rows - len(parts[-1][0])
            if not (parts and added):
                return [pa.nulls(0)] * len(added)
            return list(map(_whole, zip(*parts, strict=True)))

        return feed

    def differ_in(self, name: str) -> bool:
        """Whether both files have a column whose first rows are not the same."""
        if not (self._table.has(name) and self._other.has(name)):
            return False
        batches = (next(x.batches([x.find(name)]), None) for x in (self._table, self._other))
        firsts: Iterator[list[str]] = (
            _as_text(batch[0][:100]).to_pylist() if batch else [] for batch in batches
        )
        return any(ours != theirs for ours, theirs in zip(*firsts, strict=False))

    def _unequal(self) -> FileError:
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
    sums = np.zeros((2, 2), np.uint64)
    for side, file in zip(sums, (table, other), strict=True):
        done = 0
        for (ids,) in file.batches([file.find(id)]):
            hashes = _hashed(_as_text(ids), 0)
            if not done and len(np.unique(hashes[:100])) < len(hashes[:100]):
                return  # they are classes or groups, which no rows can be paired by
            places = np.arange(done, done := done + len(ids), dtype=np.uint64)
            side[:] += np.array([hashes.sum(), scrambled(hashes + places).sum()])
    if (sums[0] == sums[1]).tolist() == [True, False]:
        raise FileError(
            f"{table.name} and {other.name} have the same {quoted(id)} values in another order. To "
            "pair equal ids, pass ",
            Option("id", id),
            " and not ",
            Option("pair_by_row", True),
            ". If row n does go with row n, remove or rename that column in one file.",
        )


class ById(_Paired):
    """Each row has its `position` in the other file, whose columns are held, or else -1.

    After the file's own rows come those of the other that are `unanswered`, with only their id.
    """

    def __init__(
        self, table: FileTable, index: "_Index", positions: Array, unanswered: Array
    ) -> None:
        super().__init__(table, index.table, index.names)
        self._index, self._own_rows = index, len(positions)
        self._positions = np.append(positions, unanswered) if len(unanswered) else positions
        self.rows = len(self._positions)

    def any_column(self) -> int:
        return self._table.find(self._index.id)

    def _feed(self, added: Sequence[int]) -> Feed:
        done = 0

        def feed(rows: int) -> Batch:
            nonlocal done
            some, done = self._positions[done : done + max(rows, 0)], done + rows
            return [self._index.columns[i].take(pa.array(some, mask=some < 0)) for i in added]

        return feed

    def _own(
        self, read: Callable[[Sequence[int]], Iterator[Batch]], columns: Sequence[int]
    ) -> Iterator[Batch]:
        yield from read(columns)
        for ids in _ids_at(self._other, self._index.id, self._positions[self._own_rows :]):
            yield [ids if x == self.any_column() else pa.nulls(len(ids)) for x in columns]

    def place(self, row: int) -> str:
        if (position := int(self._positions[row])) < 0:
            return f"{self._table.place(row)} (its id is not in {self._other.name})"
        theirs = f"{self._other.place(position)} of {self._other.name}"
        if row >= self._own_rows:
            return f"{theirs} (whose id has no prediction)"
        return self._table.place(row) + f" (its id is {theirs})" * (self._other is not self._table)


class _Index:
    """Some columns of a file, and its ids as sorted hashes: 8 bytes each, however long they are.

    Should two of its ids share a hash, all are hashed anew with another seed. Of rows with one id,
    one that `where` has `kept` comes first.
    """

    def __init__(
        self, table: FileTable, id: str, names: Mapping[str, str], kept: Mask | None
    ) -> None:
        self.table, self.id, self.names = table, id, names
        for self._seed in count():
            hashes, parts = [], []
            for ids, *batch in _with_ids(table, id, list(map(table.find, names.values()))):
                hashes.append(_hashed(ids, self._seed))
                parts.append([x.dictionary_encode() if is_text(x) else x for x in batch])
            if not sum(map(len, hashes)):
                raise table.error("there are no rows below the header.")
            self.columns = list(map(_whole, zip(*parts, strict=True)))
            self._hashes = np.concatenate(hashes)
            del hashes, parts
            order = self._hashes.argsort() if kept is None else np.lexsort((~kept, self._hashes))
            self._rows = order.astype(np.min_scalar_type(-len(self._hashes) - 1))
            del order
            self._hashes.sort()
            twins = np.flatnonzero(self._hashes[1:] == self._hashes[:-1])
            pair = np.sort(self._rows[twins[0] :][:2]) if len(twins) else twins
            if len({x for ids in _ids_at(table, id, pair) for x in ids.to_pylist()}) < 2:
                break
        self.first = np.ones(len(self._rows), bool) if kept is None else kept.copy()
        """Which rows count, and are the one that their id leads to."""
        twins = twins[self.first[self._rows[twins + 1]]]
        self.first[self._rows[twins + 1]] = False
        self.repeated = self._rows[np.setdiff1d(twins, twins + 1)]

    def positions(self, table: FileTable) -> Array:
        """The row here of each id of another file, or -1."""
        found = [self._rows[:0]]
        for (ids,) in _with_ids(table, self.id):
            order = (hashes := _hashed(ids, self._seed)).argsort()  # a sorted search stays in cache
            places = np.empty_like(order)
            places[order] = self._hashes.searchsorted(hashes[order]).clip(max=len(self._rows) - 1)
            found.append(np.where(self._hashes[places] == hashes, self._rows[places], -1))
        return np.concatenate(found)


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
    index = _Index(other, id, names, _kept_rows(other, where))
    positions, unpaired = [], []
    seen = np.zeros(len(index.first) + 1, np.int32)  # the last counts the ids that are not there
    paired = np.zeros(len(seen), bool)
    for table in tables:
        some, kept = index.positions(table), _kept_rows(table, where)
        if kept is not None and all(map(table.has, where)) and all(map(other.has, where)):
            some = np.where(kept & index.first[some], some, -1)  # both must keep the id
        positions.append(some)
        unpaired.append(np.flatnonzero((some < 0) & (True if kept is None else kept)))
        np.add.at(seen, some if kept is None else some[kept], np.int32(1))
        paired[some] = True
    absent = np.flatnonzero(~paired[:-1] & index.first)
    # Whether an id with no prediction would count shows only if the truth has the deciding columns.
    may_miss = all(map((other if of_truth else tables[0]).has, where))
    unanswered = options.missing == "wrong" and may_miss

    def counted(table: FileTable, rows: Array, what: str, total: int = 0) -> list[str]:
        examples = (quoted(ids[0].as_py()) for ids in _ids_at(table, id, rows[:1]))
        return [f"{plural(total or len(rows), 'id')} {what} (such as {x})" for x in examples]

    def strangers(what: str) -> list[str]:
        pairs = zip(tables, unpaired, strict=True)
        return next((counted(x, rows, what, int(seen[-1])) for x, rows in pairs if len(rows)), [])

    # Each pair is for the truth, and then for the predictions.
    twice = [index.repeated, np.flatnonzero(seen[:-1] > 1)]
    only_in: list[Callable[[str], list[str]]] = [partial(counted, other, absent), strangers]
    if not of_truth:
        twice.reverse()
        only_in.reverse()
    gaps = [] if unanswered else only_in[0]("missing from the predictions")
    if faults := [
        *counted(other, twice[0], "duplicated in the truth"),
        *counted(other, twice[1], "duplicated in the predictions"),
        *gaps,
        *only_in[1]("surplus, with a prediction but no truth"),
    ]:
        hint: Wording = ""
        if len(tables) > 1 and 2 * len(twice[1]) > len(seen) - 1:
            hint = " If each file is one model's, pass ", Option("model_per_file", True), "."
        elif faults == gaps and may_miss:
            hint = (
                " To count those as misses, pass ",
                Option("missing", "wrong"),
                ". Scores and sets of labels have no misses: for them, remove those ids.",
            )
        elif not of_truth and (len(twice[0]) or len(twice[1])):
            by_row = Option("pair_by_row", True), " and ", Option("clusters", id)
            hint = " If an id has several rows, in the same order in each file, pass ", by_row, "."
        elif not (of_truth or gaps or options.truth_file):
            hint = " The first file stands for the truth, so name one with every id first."
        sides: Sequence[str] = (
            (other.name, "the predictions") if of_truth else (tables[0].name, other.name)
        )
        sides = ("The models' files",) if len(set(sides)) == 1 else sides
        raise FileError(
            f"{' and '.join(sides)} do not pair up by {quoted(id)}: {'; '.join(faults)}. "
            "Every id must be in both, once.",
            hint,
        )
    rests = [absent[:0]] * (len(tables) - 1) + [absent]
    return [ById(x, index, *rows) for x, *rows in zip(tables, positions, rests, strict=True)]


def _kept_rows(table: FileTable, where: Mapping[str, Wanted]) -> Mask | None:
    """The rows that `where` keeps, as far as this file's own columns say."""
    if not (own := {name: wanted for name, wanted in where.items() if table.has(name)}):
        return None
    batches = FileSource(table).batches(Selection(where=own))
    with blaming(table.error):
        masks = [batch.as_read(np.ones(batch.rows, bool)) for batch in batches]
    return np.concatenate([np.zeros(0, bool), *masks])


def refuse_differences(
    table: FileTable, one: int, other: int, name: str, where: str, id: str | None, remedy: Wording
) -> None:
    """Refuse two columns of a `name` that should say the same, and do not where both have a value.

    The other is from the file `where`.
    """
    done = 0
    for batch in table.batches([one, other, *([table.find(id)] if id else [])]):
        ours, theirs, *ids = map(_as_text, batch)
        rows = true_rows(pc.not_equal(ours, theirs)).copy()
        differing = np.flatnonzero(rows)
        pairs = zip(*(x.take(differing).to_pylist() for x in (ours, theirs)), strict=True)
        rows[differing] = [not _say_the_same(*pair) for pair in pairs]
        if rows.any():
            ours, theirs, *ids = (
                quoted(x[int(rows.argmax())].as_py()) for x in (ours, theirs, *ids)
            )
            whose = "".join(f"the id {x} has " for x in ids)
            problem = f"{quoted(name)} differs from that of {where} ({whose}{ours} and {theirs})"
            error = refusal(rows, problem, remedy)
            raise table.error(error.at(done + error.first, more=True))
        done += len(rows)


def _say_the_same(one: str, other: str) -> bool:
    """Whether two texts are one time or one number, as different formats write them."""
    with suppress(ValueError):
        first, second = (float(text.replace(",", ".")) for text in (one, other))
        return first == second or (first % 1 > 0 and isclose(first, second, rel_tol=1e-6))
    return not (one and other) or one_spelling(one).lower() == one_spelling(other).lower()


def _whole(chunks: Sequence[Any]) -> Any:
    """One array of a column's batches, whose types can differ in JSON."""
    if len({chunk.type for chunk in chunks}) > 1:
        chunks = list(map(_spelled, chunks))
    return joined(pa.chunked_array(chunks))


def _spelled(column: Any) -> Any:
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        cells = column.to_pylist()
        column = pa.array([set_text(x) if type(x) is list else x and str(x) for x in cells])
    try:
        return column.cast(pa.large_string())
    except pa.ArrowInvalid:  # bytes that are no text
        return pa.array([x and x.hex() for x in column.to_pylist()], pa.large_string())


def _as_text(column: Any) -> Any:
    """Values as text in which `7`, `7.0` and ` 7` are the same, and so are the forms of a time."""
    text = pc.utf8_trim_whitespace(_spelled(without_fractions(column)))
    if true_rows(pc.ends_with(text, ".0")).any():
        text = pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")
    for zone, pattern in _TIMES.items() if holds_any(starts_and_octets(text)[1], b":") else ():
        are_times = pc.match_substring_regex(text, pattern)
        with suppress(pa.ArrowInvalid):
            times = text.filter(are_times).cast(pa.timestamp("ns", zone)).cast(text.type)
            times = pc.replace_substring_regex(times, r" 00:00:00\.0{9}$|\.0{9}", "")
            text = pc.replace_with_mask(text, are_times, times)
    return text


def _with_ids(table: FileTable, id: str, columns: Sequence[int] = ()) -> Iterator[Batch]:
    """Batches of the ids as text, and of some more columns."""

    def checked(batch: Batch) -> Batch:
        ids = _as_text(batch[0])
        if (empty := ~true_rows(pc.binary_length(ids).cast(pa.bool_()))).any():
            raise refusal(empty, f"{quoted(id)} is empty", "Every row needs an id.")
        return [ids, *batch[1:]]

    with blaming(table.error):
        yield from table.mapped(checked, table.batches([table.find(id), *columns]))


def _ids_at(table: FileTable, id: str, rows: Array) -> Iterator[Any]:
    """The ids of some rows, which are in order, by reading the file again."""
    done = 0
    for (ids,) in _with_ids(table, id) if len(rows) else ():
        if len(some := rows[(done <= rows) & (rows < done + len(ids))]):
            yield ids.take(some.astype(np.int64) - done)
        if (done := done + len(ids)) > rows[-1]:
            return


def _hashed(ids: Any, seed: int) -> Array:
    """64 bits for each text, mixed eight bytes at a time by the finaliser of SplitMix64."""
    starts, octets = starts_and_octets(ids)
    padded = np.append(octets, np.zeros(8, np.uint8))
    words: Array = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    starts, left, rows = starts[:-1], np.diff(starts), np.arange(len(ids))
    hashes = scrambled(left.astype(np.uint64) + np.uint64(seed << 32))
    while len(rows):
        hashes[rows] = scrambled(hashes[rows] ^ (words[starts] & _LOW_BYTES[np.minimum(left, 8)]))
        longer = left > 8
        starts, left, rows = starts[longer] + 8, left[longer] - 8, rows[longer]
    return hashes
