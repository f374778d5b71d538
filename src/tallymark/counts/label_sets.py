"""`multilabel`: read rows of several labels each, from indicators or from sets, and count them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any, Literal, NamedTuple, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from tallymark._engine.arrays import Array, Floats, Mask
from tallymark._engine.indicators import (
    Indicators,
    NotIndicatorsError,
    paired,
)
from tallymark._engine.sums import run_starts
from tallymark.counts.label_sums import ClusterSums, Counted
from tallymark.counts.multilabel import Multilabel
from tallymark.errors import InputError, Option, Wording, listed, plural, quoted
from tallymark.evidence.clusters import Clusters, read_clusters
from tallymark.evidence.count_table import CountTable
from tallymark.inputs.column import Order
from tallymark.inputs.containers import (
    Column,
    as_array_or_list,
    check_indexes,
    check_shapes,
    is_a,
    only_column,
)
from tallymark.inputs.distinct import Distinct
from tallymark.inputs.labels import read_labels
from tallymark.inputs.numbers import has_nan, read_numbers, read_weights, refusal, type_name
from tallymark.inputs.policy import Ignore, Lack, Policy
from tallymark.inputs.tables import Table, column_names, column_of
from tallymark.inputs.values import L, Label, as_labels, codes_by_label

LabelSets: TypeAlias = Column | Table
"""A matrix of 0 and 1 with a column for each label, or a set or list of labels for each row."""
MissingRows: TypeAlias = Literal["raise", "drop"]


class _Side(NamedTuple):
    """The truth or a prediction, as read: a dense matrix, or the row and column of each 1."""

    name: str
    rows: int
    columns: tuple[Label, ...]
    form: Literal["named", "numbered", "sets", "doubtful"]
    ones: Array | tuple[Array, Array]
    missing: Mask | None = None


class SetRows(NamedTuple):
    """Complete rows of the truth and of predictions, coded by one list of labels."""

    order: Order
    sides: dict[str, Array]
    """For each, a dense matrix or the flat positions of its ones."""
    shape: tuple[int, int]
    amounts: Floats | None
    rows: int
    dropped: int
    ignored: int
    clusters: Clusters | None
    kept: Mask | None = None
    from_sets: bool = True
    """Whether the truth came as sets, so that nothing gave its labels a position."""

    @classmethod
    def of(cls, table: CountTable) -> "SetRows":
        """From a coded table of sets. Its sides are `"truth"`, `"1"`, `"2"` and so on."""
        columns = list(table.columns.values())
        (order,) = columns[0].orders
        names = ["truth", *map(str, range(1, len(columns)))]
        sides = {
            name: column.values.take(column.codes).ones(order.labels)
            for name, column in zip(names, columns, strict=True)
        }
        sums = [table.counts] if table.squares is None else [table.counts, table.squares]
        shape, rows = (
            (table.size, len(order.labels)),
            (table.rows_in(), table.dropped, table.ignored),
        )
        return cls(order, sides, shape, np.array(sums, np.float64), *rows, table.clusters)

    def pair(self, name: str, against: str = "truth") -> Indicators:
        with self.checking():
            return paired(self.sides[against], self.sides[name], self.shape)

    def result(self, name: str) -> Multilabel[Label]:
        """The result of the prediction of this name."""
        (labels, declared), pair, by_cluster = self.order, self.pair(name), None
        with self.checking():
            counted = Counted.of(pair, labels, self.amounts)
        if self.clusters is not None:
            by_cluster = ClusterSums.of(pair, labels, self.amounts, self.clusters)
        return Multilabel(
            labels, counted, self.rows, declared, self.dropped, self.ignored, by_cluster
        )

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Dense values are checked as they are counted. Only a fault is worth a second look."""
        try:
            yield
        except NotIndicatorsError:
            for name, side in self.sides.items():
                if side.ndim == 2 and (stray := (side != 0) & (side != 1)).any():
                    rows = np.zeros(len(side) if self.kept is None else len(self.kept), bool)
                    rows[slice(None) if self.kept is None else self.kept] = stray.any(axis=1)
                    raise _not_indicators(name, side[stray][0], rows) from None
            raise


def _not_indicators(name: str, value: Any, rows: Mask) -> InputError:
    remedy: Wording = "Cut scores at a threshold, as in scores >= 0.5."
    if value in range(-1000, 0):
        void = " If it marks a row with an unknown label, pass ", Option("ignore", int(value)), "."
        remedy = f"If it means that the label is absent, pass {name} > 0.", void
    return refusal(
        rows,
        f"{name} holds a value other than 0 and 1 (such as {value!s})",
        (remedy, " If the values are labels, pass a set of them for each row."),
    )


def read_rows(
    containers: Mapping[str, LabelSets],
    labels: Iterable[object] | None,
    weights: Column | None,
    missing: MissingRows,
    ignore: Ignore = None,
    clusters: Column | None = None,
    lacks: Sequence[Lack] = (),
) -> SetRows:
    """Read the `"truth"` and any predictions. `lacks` are the gaps of any scores."""
    if missing not in ("raise", "drop"):
        raise InputError(
            "With several labels a row, pass ",
            Option("missing", "raise"),
            " or ",
            Option("missing", "drop"),
            f", not {quoted(missing)}. A row that was given no labels has an empty set.",
        )
    policy = Policy.of(labels, missing, ignore)
    check_indexes(weights=weights, clusters=clusters, **containers)
    sides = _settled([_read_side(x, name) for name, x in containers.items()])
    check_shapes(**{side.name: (side.rows,) for side in sides})
    for lack in lacks:
        check_shapes(truth=(sides[0].rows,), scores=lack.rows.shape)
    rows, amounts, kept = sides[0].rows, None, None
    if (each := read_weights(weights, (rows,))) is not None:
        amounts = np.array([each, np.square(each, dtype=np.float64)])
    ids = read_clusters(clusters, (rows,))

    gaps = [Lack(f"{x.name} is missing", x.missing) for x in sides if x.missing is not None]
    gaps += [*lacks, *(ids.lacks() if ids else ())]
    dropped = ignored = 0
    if gaps or policy.ignore:
        void = _void_rows(sides[0], policy.ignore)
        kept = ~(void | policy.dropped(void, gaps))
        ignored = int(void.sum())
        dropped = rows - ignored - int(kept.sum())
        amounts, ids = None if amounts is None else amounts[:, kept], ids and ids.rows(kept)

    order, sides = _arranged(sides, policy, kept)
    coded = {side.name: _coded(side, order.labels, kept) for side in sides}
    counted, from_sets = rows - dropped - ignored, sides[0].form == "sets"
    shape = counted, len(order.labels)
    return SetRows(order, coded, shape, amounts, counted, dropped, ignored, ids, kept, from_sets)


def _void_rows(truth: _Side, void: frozenset[Label]) -> Mask:
    """The rows that have a void label or, among indicators, a void value such as -100."""
    columns = [i for i, x in enumerate(truth.columns) if x in void and truth.form != "numbered"]
    if not isinstance(truth.ones, np.ndarray):
        row, column = truth.ones
        return _any_by_row(row, np.isin(column, columns), truth.rows)
    values = [x for x in void if not isinstance(x, str) and x not in (0, 1)]
    if truth.form == "numbered" and len(values) < len(void):
        raise InputError(
            "The columns of an array have no names, so ",
            Option("ignore"),
            " takes a value that marks a void row there, such as -100. Or pass sets of labels.",
        )
    return np.asarray(np.isin(truth.ones, values).any(1) | (truth.ones[:, columns] == 1).any(1))


def holds_sets(container: Any) -> bool:
    """Whether a container can only be meant as several labels a row."""
    if is_a(container, "scipy.sparse", "spmatrix", "sparray"):
        return True
    if isinstance(container, list | tuple):  # a list of lists could be a mask
        return any(isinstance(row, Set) for row in container[:1])
    kind = type_name(container)
    if kind.startswith("object") and len(container.shape) == 1:
        return any(map(_is_row, islice(container, 1)))
    return kind.startswith(("list", "large_list"))


def sparse_ones(matrix: Any, name: str) -> tuple[Array, Array, Mask | None]:
    """The row and column of each 1 of a SciPy matrix, in order, and the rows that hold a NaN."""
    if matrix.ndim != 2:
        raise InputError(f"{name} has shape {matrix.shape}, and needs a column for each label.")
    table = matrix.tocsr()
    if not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()
    row, values = np.arange(table.shape[0]).repeat(np.diff(table.indptr)), table.data
    ones, gaps = values == 1, values != values
    if (stray := ~ones & ~gaps & (values != 0)).any():
        raise _not_indicators(name, values[stray][0], _any_by_row(row, stray, table.shape[0]))
    missing = _any_by_row(row, gaps, table.shape[0]) if gaps.any() else None
    return row[ones], table.indices[ones], missing


def _any_by_row(row: Array, marked: Mask, rows: int) -> Mask:
    return np.bincount(row[marked], minlength=rows) > 0


def _read_side(container: Any, name: str) -> _Side:
    if is_a(container, "scipy.sparse", "spmatrix", "sparray"):
        row, column, missing = sparse_ones(container, name)
        rows, width = container.shape
        return _Side(name, rows, tuple(range(width)), "numbered", (row, column), missing)
    if (names := column_names(container)) is not None:
        columns = [column_of(container, column) for column in names]
        if len(names) == 1 and any(map(_is_row, _listed(only_column(columns[0], name), name))):
            return _read_sets(_listed(columns[0], name), name)
        arrays = {
            f"{name}[{quoted(x)}]": _numbers(y, name) for x, y in zip(names, columns, strict=True)
        }
        if not arrays:
            raise InputError(f"{name} has no columns, and needs one for each label.")
        check_shapes(**{column: array.shape for column, array in arrays.items()})
        side = _read_matrix(np.column_stack(list(arrays.values())), name)
        named = as_labels(names, f"{name}'s columns")
        return side if named == side.columns else side._replace(columns=named, form="named")
    if len(getattr(container, "shape", ())) > 1:
        if getattr(container.dtype, "kind", "") in ("U", "S", "T"):
            return _read_sets(container.tolist(), name)
        return _read_matrix(_numbers(container, name), name)
    rows = _listed(container, name)
    return _read_sure_indicators(rows, name) or _read_sets(rows, name)


def _read_sure_indicators(rows: list[Any], name: str) -> _Side | None:
    """The short way for rows of only 0 and 1 that are too long to be sets of those two labels."""
    with suppress(TypeError, ValueError, LookupError):  # the long way says what is wrong
        if rows and _is_row(rows[0]) and (width := len(rows[0])) > 2:
            found = Distinct.of(read_labels(rows, name)) if rows[0][0] in (0, 1) else None
            if found and found.column.shape == (len(rows), width) and {0, 1} >= {*found.labels}:
                bits = found.spread(np.array(found.labels, np.int8))
                return _read_matrix(bits.reshape(-1, width), name)
    return None


def _numbers(container: Any, name: str) -> Array:
    """An array that the kernels take, without a copy if it is one."""
    if not is_a(container, "numpy.ma", "MaskedArray"):
        array = np.asarray(as_array_or_list(container, name))
        if array.dtype.kind in "biu" and array.dtype.isnative:
            return array
    return read_numbers(container, name, apart=False)


def _read_matrix(matrix: Array, name: str) -> _Side:
    if matrix.ndim != 2:
        raise InputError(
            f"{name} has shape {matrix.shape}, and needs two dimensions: rows by labels. Move the "
            "labels to the last axis, and pass reshape(-1, the number of labels)."
        )
    gaps = matrix.dtype.kind == "f" and has_nan(matrix)
    missing = np.asarray(np.isnan(matrix).any(axis=1)) if gaps else None
    return _Side(name, len(matrix), tuple(range(matrix.shape[1])), "numbered", matrix, missing)


def _listed(container: Any, name: str) -> list[Any]:
    for method in ("to_pylist", "to_list"):
        if hasattr(container, method):
            return list(getattr(container, method)())
    return list(as_array_or_list(container, name))


def _is_row(item: object) -> bool:
    return isinstance(item, Set | list | tuple | range) or getattr(item, "ndim", 0) == 1


def _read_sets(rows: list[Any], name: str) -> _Side:
    missing, kinds = np.zeros(len(rows), bool), set(map(type, rows))
    if not kinds <= {set, frozenset, list, tuple}:
        if any(getattr(row, "ndim", 0) > 1 for row in rows):
            raise InputError(f"{name} is a list of batches. Join them first, as with np.vstack.")
        missing = np.array([not _is_row(row) for row in rows])
        strays = Distinct.of(read_labels([rows[i] for i in np.flatnonzero(missing)], name))
        if single := [label for label in strays.labels if label is not None]:
            bad = missing.copy()
            bad[missing] = strays.spread(np.array([x is not None for x in strays.labels]))
            raise refusal(
                bad,
                f"{name} holds a single value (such as {quoted(single[0])})",
                "Pass a set or list of labels for each row, or a matrix of 0 and 1. If every row "
                "has one label, use confusion.",
            )
        rows = [
            () if gap else x.tolist() if hasattr(x, "tolist") else x
            for x, gap in zip(rows, missing, strict=True)
        ]
    sizes = np.fromiter(map(len, rows), np.intp, len(rows))
    row, flat = np.arange(len(rows)).repeat(sizes), list(chain.from_iterable(rows))
    if flat and _is_row(flat[0]):
        raise InputError(f"{name} has lists within its rows. Pass one flat set of labels a row.")
    found = Distinct.of(read_labels(flat, name))
    columns = tuple(dict.fromkeys(label for label in found.labels if label is not None))
    codes = codes_by_label(columns)
    column = found.spread(np.array([-1 if x is None else codes[x] for x in found.labels], np.intp))
    widths = set(sizes[~missing].tolist())
    missing = missing | _any_by_row(row, column < 0, len(rows))
    ones = row[column >= 0], column[column >= 0]
    side = _Side(name, len(rows), columns, "sets", ones, missing if missing.any() else None)
    if codes.keys().isdisjoint((0, 1)) or any(issubclass(x, Set) for x in kinds):
        return side
    # No set of labels lists one twice, so a row that repeats 0 or 1 is meant as indicators.
    bits = [column == codes[bit] for bit in (0, 1) if bit in codes]
    certain = isinstance(flat[0], bool) or any(np.bincount(row[x]).max() > 1 for x in bits)
    if strangers := [label for label in columns if label not in (0, 1)]:
        # Beside 0 and 1, a negative number is a sign or a void mark, and no label.
        signed = all(isinstance(label, int) and label < 0 for label in strangers)
        if (certain or signed) and len(widths) == 1:
            stray = (column >= 0) & ~np.any(bits, axis=0)
            raise _not_indicators(name, strangers[0], _any_by_row(row, stray, len(rows)))
        return side
    if len(widths) > 1 and certain:
        raise InputError(f"The rows of {name} look like indicators, but differ in length.")
    if len(widths) > 1:
        return side
    return _as_indicators(side) if certain else side._replace(form="doubtful")


def _as_indicators(side: _Side) -> _Side:
    """Lists of 0 and 1, all of one length, read as a matrix."""
    row, column = side.ones
    width = int(np.bincount(row).max())
    place = np.arange(len(row)) - row.searchsorted(row)
    ones = np.array(side.columns, bool)[column]
    return side._replace(
        columns=tuple(range(width)), form="numbered", ones=(row[ones], place[ones])
    )


def _settled(sides: list[_Side]) -> list[_Side]:
    """Lists that could be indicators or labels are read as the other sides are, or refused."""
    forms = {side.form == "sets" for side in sides if side.form != "doubtful"}
    doubtful = [side.name for side in sides if side.form == "doubtful"]
    if doubtful and len(forms) != 1:
        raise InputError(
            f"The lists of 0 and 1 in {doubtful[0]} could be indicators, or the labels 0 and 1. "
            f"For indicators, pass np.array({doubtful[0]}); for labels, a set for each row."
        )
    return [
        x
        if x.form != "doubtful"
        else x._replace(form="sets")
        if True in forms
        else _as_indicators(x)
        for x in sides
    ]


def _arranged(sides: list[_Side], policy: Policy, kept: Mask | None) -> tuple[Order, list[_Side]]:
    """The labels of the result, and the sides with a label for each of their columns."""
    matrices = [side for side in sides if side.form != "sets"]
    named = [side for side in matrices if side.form == "named"]
    order = policy.order
    if order is None and named:
        order = Order(tuple(x for x in named[0].columns if x not in policy.ignore), True)
    if order is None and matrices:
        order = Order(matrices[0].columns, False)
    found: set[Label] = set()
    for side in sides:
        if side.form == "sets":
            row, column = side.ones
            counted = np.ones(len(row), bool) if kept is None else kept[row]
            used = [side.columns[i] for i in np.flatnonzero(np.bincount(column[counted]))]
            used = [label for label in used if label not in policy.ignore]
            found.update(used)
            if order and (strangers := set(used).difference(order.labels)):
                unlisted = np.array([x in strangers for x in side.columns])[column] & counted
                raise refusal(
                    _any_by_row(row, unlisted, side.rows),
                    f"{side.name} holds an unlisted label ({listed(sorted(strangers, key=str))})",
                    (
                        f"The labels are {listed(order.labels)}. Respell it, or list it in ",
                        Option("labels"),
                        ".",
                    ),
                )
    order = order or policy.arrange(found, [])
    for side in matrices:
        if side.form == "numbered" and len(side.columns) != len(order.labels):
            raise InputError(
                f"{side.name} has {plural(len(side.columns), 'column')}, but there are "
                f"{plural(len(order.labels), 'label')}. It needs one column for each."
            )
        odd = set(order.labels).difference(side.columns)
        odd |= set() if policy.order else set(side.columns).difference(order.labels, policy.ignore)
        if side.form == "named" and odd:
            raise InputError(
                f"Columns are matched to labels by name, and {side.name} differs in "
                f"{listed(sorted(odd, key=str))}. Rename them, or choose columns with ",
                Option("labels"),
                ".",
            )
    return order, [x._replace(columns=order.labels) if x.form == "numbered" else x for x in sides]


def _coded(side: _Side, labels: tuple[Label, ...], kept: Mask | None) -> Array:
    """The kept rows, with a column for each label: dense, or as the flat positions of the ones."""
    if isinstance(side.ones, np.ndarray):
        matrix = side.ones if kept is None else side.ones[kept]
        if side.columns == labels:
            return matrix
        places = codes_by_label(side.columns)
        return matrix.take(np.array([places[label] for label in labels], np.intp), axis=1)
    row, column = side.ones
    if kept is not None:
        row, column = (kept.cumsum() - 1)[row[kept[row]]], column[kept[row]]
    if side.columns != labels:
        codes = codes_by_label(labels)
        column = np.array([codes.get(label, -1) for label in side.columns], np.intp)[column]
        row, column = row[column >= 0], column[column >= 0]  # a void prediction is no label
    flat: Array = row * len(labels) + column
    if side.form == "sets":
        flat.sort()
        flat = flat[run_starts(flat)]
    return flat


@overload
def multilabel(
    truth: NDArray[np.number[Any] | np.bool_],
    predicted: NDArray[np.number[Any] | np.bool_],
    labels: None = None,
    weights: Column | None = None,
    missing: MissingRows = "raise",
    *,
    ignore: Ignore = None,
    clusters: Column | None = None,
) -> Multilabel[int]: ...
@overload
def multilabel(
    truth: Sequence[Set[L] | None],
    predicted: Sequence[Set[L] | None],
    labels: Iterable[L] | None = None,
    weights: Column | None = None,
    missing: MissingRows = "raise",
    *,
    ignore: Ignore = None,
    clusters: Column | None = None,
) -> Multilabel[L]: ...
@overload
def multilabel(
    truth: LabelSets,
    predicted: LabelSets,
    labels: Sequence[L],
    weights: Column | None = None,
    missing: MissingRows = "raise",
    *,
    ignore: Ignore = None,
    clusters: Column | None = None,
) -> Multilabel[L]: ...
@overload
def multilabel(
    truth: LabelSets,
    predicted: LabelSets,
    labels: Iterable[object] | None = None,
    weights: Column | None = None,
    missing: MissingRows = "raise",
    *,
    ignore: Ignore = None,
    clusters: Column | None = None,
) -> Multilabel[Label]: ...
def multilabel(
    truth: LabelSets,
    predicted: LabelSets,
    labels: Iterable[object] | None = None,
    weights: Column | None = None,
    missing: MissingRows = "raise",
    *,
    ignore: Ignore = None,
    clusters: Column | None = None,
) -> Multilabel[Label]:
    """Count predictions against the truth, where a row has any number of labels.

    Args:
        truth: A set or list of labels for each row, or a matrix of 0 and 1 with a column for each
            label: an array, a CPU tensor, a SciPy sparse matrix or a data frame.
        predicted: The predicted labels, in either form.
        labels: The labels, in order. They name the columns of an array and choose those of a data
            frame. In sets, any other label is an error.
        weights: How much each row counts.
        missing: What None or NaN does. `"raise"` refuses it, and `"drop"` leaves its row out. An
            empty set is not missing.
        ignore: A void label, or several. A row whose truth has one is left out, and a void
            prediction is no label. In a matrix of 0 and 1, it is a value such as -100.
        clusters: An id for each row that says which rows belong together, for intervals.

    Returns:
        Every rate for each label, their averages, exact match and Hamming loss.

    >>> tags = multilabel([{"sky", "sea"}, {"sky"}], [{"sky"}, {"sky"}])
    >>> tags.exact_match, tags.recall["sea"], tags.recall.samples
    (0.5, 0.0, 0.75)
    """
    rows = read_rows(
        {"truth": truth, "predicted": predicted}, labels, weights, missing, ignore, clusters
    )
    return rows.result("predicted")
