"""`multilabel`: read rows of several labels each, from indicators or from sets, and count them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any, Literal, NamedTuple, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from tallymark._engine.arrays import Array, Floats, Mask
from tallymark._engine.indicators import Indicators, NotIndicatorsError, paired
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
    """The truth or one model's predictions, as they were read.

    Attributes:
        form: `"named"` for a table with named columns, `"numbered"` for a matrix without names,
            `"sets"` for sets of labels, and `"ambiguous"` for lists of 0 and 1, which could be
            either indicators or labels.
        ones: A dense matrix, or the row and the column of each 1.
        missing: Which rows have a missing value, if any do.
    """

    name: str
    rows: int
    columns: tuple[Label, ...]
    form: Literal["named", "numbered", "sets", "ambiguous"]
    ones: Array | tuple[Array, Array]
    missing: Mask | None = None


class SetRows(NamedTuple):
    """Complete rows of the truth and of predictions, coded by one list of labels.

    Attributes:
        sides: For the truth and each prediction, a dense matrix or the flat positions of its ones.
        amounts: The rows' weights and then, if they are known, the squares of those weights.
        kept: Which of the original rows these are, if some may have been left out.
        from_sets: Whether the truth came as sets, so that nothing gave its labels a position.
    """

    order: Order
    sides: dict[str, Array]
    shape: tuple[int, int]
    amounts: Floats | None
    rows: int
    dropped: int
    ignored: int
    clusters: Clusters | None
    kept: Mask | None = None
    from_sets: bool = True

    @classmethod
    def of(cls, table: CountTable) -> "SetRows":
        """The rows of a coded table of sets, with sides named `"truth"`, `"1"`, `"2"` and so on."""
        columns = list(table.columns.values())
        (order,) = columns[0].orders
        names = ["truth", *map(str, range(1, len(columns)))]
        sides = {
            name: column.values.take(column.codes).ones(order.labels)
            for name, column in zip(names, columns, strict=True)
        }
        sums = [table.counts] if table.squares is None else [table.counts, table.squares]
        amounts = np.array(sums, np.float64)
        shape = table.size, len(order.labels)
        return cls(
            order,
            sides,
            shape,
            amounts,
            table.rows_in(),
            table.dropped,
            table.ignored,
            table.clusters,
        )

    def pair(self, name: str, against: str = "truth") -> Indicators:
        """The indicators of the side `name`, paired with those of the side `against`."""
        with self.checking():
            return paired(self.sides[against], self.sides[name], self.shape)

    def result(self, name: str) -> Multilabel[Label]:
        """Count the predictions of the side `name` against the truth."""
        labels, declared = self.order
        pair = self.pair(name)
        with self.checking():
            counted = Counted.of(pair, labels, self.amounts)
        by_cluster = None
        if self.clusters is not None:
            by_cluster = ClusterSums.of(pair, labels, self.amounts, self.clusters)
        return Multilabel(
            labels, counted, self.rows, declared, self.dropped, self.ignored, by_cluster
        )

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Turn a `NotIndicatorsError` into an error that names the side, the value and its rows.

        Dense values are checked as they are counted, so the bad ones are sought only on failure.
        """
        try:
            yield
        except NotIndicatorsError:
            for name, side in self.sides.items():
                if side.ndim != 2:
                    continue
                stray = (side != 0) & (side != 1)
                if stray.any():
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
    """Read the `"truth"` and any predictions. `lacks` marks the rows that miss a score."""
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
    sides = [_read_side(container, name) for name, container in containers.items()]
    sides = _resolve_ambiguous(sides)
    check_shapes(**{side.name: (side.rows,) for side in sides})
    rows = sides[0].rows
    for lack in lacks:
        check_shapes(truth=(rows,), scores=lack.rows.shape)
    row_weights = read_weights(weights, (rows,))
    amounts = None
    if row_weights is not None:
        amounts = np.array([row_weights, np.square(row_weights, dtype=np.float64)])
    ids = read_clusters(clusters, (rows,))

    gaps = [
        Lack(f"{side.name} is missing", side.missing) for side in sides if side.missing is not None
    ]
    gaps += lacks
    if ids:
        gaps += ids.lacks()
    kept = None
    dropped = ignored = 0
    if gaps or policy.ignore:
        void = _void_rows(sides[0], policy.ignore)
        kept = ~(void | policy.dropped(void, gaps))
        ignored = int(void.sum())
        dropped = rows - ignored - int(kept.sum())
        if amounts is not None:
            amounts = amounts[:, kept]
        if ids:
            ids = ids.rows(kept)

    order, sides = _match_labels(sides, policy, kept)
    coded = {side.name: _coded_ones(side, order.labels, kept) for side in sides}
    counted = rows - dropped - ignored
    shape = counted, len(order.labels)
    from_sets = sides[0].form == "sets"
    return SetRows(order, coded, shape, amounts, counted, dropped, ignored, ids, kept, from_sets)


def _void_rows(truth: _Side, void: frozenset[Label]) -> Mask:
    """The rows that have a void label or, among indicators, a void value such as -100."""
    numbered = truth.form == "numbered"
    void_columns = [i for i, label in enumerate(truth.columns) if label in void and not numbered]
    if not isinstance(truth.ones, np.ndarray):
        row, column = truth.ones
        return _any_by_row(row, np.isin(column, void_columns), truth.rows)
    void_values = [value for value in void if not isinstance(value, str) and value not in (0, 1)]
    if numbered and len(void_values) < len(void):
        raise InputError(
            "The columns of an array have no names, so ",
            Option("ignore"),
            " takes a value that marks a void row there, such as -100. Or pass sets of labels.",
        )
    has_void_value = np.isin(truth.ones, void_values).any(1)
    has_void_label = (truth.ones[:, void_columns] == 1).any(1)
    return np.asarray(has_void_value | has_void_label)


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


def _read_sparse(matrix: Any, name: str) -> _Side:
    """Read a SciPy matrix as the row and column of each 1. A row that holds a NaN is missing."""
    if matrix.ndim != 2:
        raise InputError(f"{name} has shape {matrix.shape}, and needs a column for each label.")
    table = matrix.tocsr()
    if not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()
    rows, values = table.shape[0], table.data
    row = np.arange(rows).repeat(np.diff(table.indptr))
    ones = values == 1
    nans = values != values
    stray = ~ones & ~nans & (values != 0)
    if stray.any():
        raise _not_indicators(name, values[stray][0], _any_by_row(row, stray, rows))
    missing = _any_by_row(row, nans, rows) if nans.any() else None
    ones_at = row[ones], table.indices[ones]
    return _Side(name, rows, tuple(range(table.shape[1])), "numbered", ones_at, missing)


def _any_by_row(row: Array, marked: Mask, rows: int) -> Mask:
    """Which of the `rows` have a marked entry, where entry i lies in the row `row[i]`."""
    return np.bincount(row[marked], minlength=rows) > 0


def _read_side(container: Any, name: str) -> _Side:
    """Read a sparse matrix, a table, an array, or a list with an item for each row."""
    if is_a(container, "scipy.sparse", "spmatrix", "sparray"):
        return _read_sparse(container, name)
    names = column_names(container)
    if names is not None:
        columns = [column_of(container, column) for column in names]
        if len(names) == 1 and any(map(_is_row, _as_list(only_column(columns[0], name), name))):
            return _read_sets(_as_list(columns[0], name), name)
        arrays = {
            f"{name}[{quoted(header)}]": _as_numbers(column, name)
            for header, column in zip(names, columns, strict=True)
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
        return _read_matrix(_as_numbers(container, name), name)
    rows = _as_list(container, name)
    return _read_indicator_lists(rows, name) or _read_sets(rows, name)


def _read_indicator_lists(rows: list[Any], name: str) -> _Side | None:
    """A fast path for rows of only 0 and 1 that are too long to be sets of those two labels.

    It returns None for anything else, and leaves `_read_sets` to say what is wrong.
    """
    with suppress(TypeError, ValueError, LookupError):
        if rows and _is_row(rows[0]) and len(rows[0]) > 2 and rows[0][0] in (0, 1):
            shape = len(rows), len(rows[0])
            distinct = Distinct.of(read_labels(rows, name))
            if distinct.column.shape == shape and set(distinct.labels) <= {0, 1}:
                bits = distinct.spread(np.array(distinct.labels, np.int8))
                return _read_matrix(bits.reshape(shape), name)
    return None


def _as_numbers(container: Any, name: str) -> Array:
    """The container as an array that the kernels take. One that already fits is not copied."""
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
    missing = None
    if matrix.dtype.kind == "f" and has_nan(matrix):
        missing = np.asarray(np.isnan(matrix).any(axis=1))
    return _Side(name, len(matrix), tuple(range(matrix.shape[1])), "numbered", matrix, missing)


def _as_list(container: Any, name: str) -> list[Any]:
    for method in ("to_pylist", "to_list"):
        if hasattr(container, method):
            return list(getattr(container, method)())
    return list(as_array_or_list(container, name))


def _is_row(item: object) -> bool:
    return isinstance(item, Set | list | tuple | range) or getattr(item, "ndim", 0) == 1


def _read_sets(rows: list[Any], name: str) -> _Side:
    """Read a collection of labels for each row. Lists of 0 and 1 may turn out to be indicators."""
    missing = np.zeros(len(rows), bool)
    row_types = set(map(type, rows))
    if not row_types <= {set, frozenset, list, tuple}:
        if any(getattr(row, "ndim", 0) > 1 for row in rows):
            raise InputError(f"{name} is a list of batches. Join them first, as with np.vstack.")
        missing = np.array([not _is_row(row) for row in rows])
        scalars = Distinct.of(read_labels([rows[i] for i in np.flatnonzero(missing)], name))
        lone_labels = [label for label in scalars.labels if label is not None]
        if lone_labels:
            is_lone = missing.copy()
            is_lone[missing] = scalars.spread(
                np.array([label is not None for label in scalars.labels])
            )
            raise refusal(
                is_lone,
                f"{name} holds a single value (such as {quoted(lone_labels[0])})",
                "Pass a set or list of labels for each row, or a matrix of 0 and 1. If every row "
                "has one label, use confusion.",
            )
        plain_rows: list[Any] = []
        for item, gap in zip(rows, missing, strict=True):
            if gap:
                plain_rows.append(())
            else:
                plain_rows.append(item.tolist() if hasattr(item, "tolist") else item)
        rows = plain_rows

    sizes = np.fromiter(map(len, rows), np.intp, len(rows))
    row = np.arange(len(rows)).repeat(sizes)
    flat = list(chain.from_iterable(rows))
    if flat and _is_row(flat[0]):
        raise InputError(f"{name} has lists within its rows. Pass one flat set of labels a row.")
    distinct = Distinct.of(read_labels(flat, name))
    columns = tuple(dict.fromkeys(label for label in distinct.labels if label is not None))
    codes = codes_by_label(columns)
    column = distinct.spread(
        np.array([-1 if label is None else codes[label] for label in distinct.labels], np.intp)
    )
    widths = set(sizes[~missing].tolist())
    missing = missing | _any_by_row(row, column < 0, len(rows))
    present = column >= 0
    ones = row[present], column[present]
    side = _Side(name, len(rows), columns, "sets", ones, missing if missing.any() else None)
    if codes.keys().isdisjoint((0, 1)) or any(issubclass(kind, Set) for kind in row_types):
        return side

    # No set of labels lists one twice, so a row that repeats 0 or 1 is meant as indicators.
    bit_masks = [column == codes[bit] for bit in (0, 1) if bit in codes]
    surely_indicators = isinstance(flat[0], bool) or any(
        np.bincount(row[mask]).max() > 1 for mask in bit_masks
    )
    others = [label for label in columns if label not in (0, 1)]
    if others:
        # Beside 0 and 1, a negative number means "absent" or marks a void row. It is not a label.
        all_negative = all(isinstance(label, int) and label < 0 for label in others)
        if (surely_indicators or all_negative) and len(widths) == 1:
            stray = present & ~np.any(bit_masks, axis=0)
            raise _not_indicators(name, others[0], _any_by_row(row, stray, len(rows)))
        return side
    if len(widths) > 1 and surely_indicators:
        raise InputError(f"The rows of {name} look like indicators, but differ in length.")
    if len(widths) > 1:
        return side
    return _as_indicators(side) if surely_indicators else side._replace(form="ambiguous")


def _as_indicators(side: _Side) -> _Side:
    """Lists of 0 and 1, all of one length, read as a matrix."""
    row, column = side.ones
    width = int(np.bincount(row).max())
    place = np.arange(len(row)) - row.searchsorted(row)
    ones = np.array(side.columns, bool)[column]
    return side._replace(
        columns=tuple(range(width)), form="numbered", ones=(row[ones], place[ones])
    )


def _resolve_ambiguous(sides: list[_Side]) -> list[_Side]:
    """Read lists that could be indicators or labels as the other sides are read, or refuse them."""
    are_sets = {side.form == "sets" for side in sides if side.form != "ambiguous"}
    ambiguous = [side.name for side in sides if side.form == "ambiguous"]
    if ambiguous and len(are_sets) != 1:
        raise InputError(
            f"The lists of 0 and 1 in {ambiguous[0]} could be indicators, or the labels 0 and 1. "
            f"For indicators, pass np.array({ambiguous[0]}); for labels, a set for each row."
        )
    if are_sets == {True}:
        return [side._replace(form="sets") for side in sides]
    return [_as_indicators(side) if side.form == "ambiguous" else side for side in sides]


def _match_labels(
    sides: list[_Side], policy: Policy, kept: Mask | None
) -> tuple[Order, list[_Side]]:
    """The labels of the result, and the sides with a label for each of their columns."""
    matrices = [side for side in sides if side.form != "sets"]
    named = [side for side in matrices if side.form == "named"]
    order = policy.order
    if order is None and named:
        order = Order(
            tuple(label for label in named[0].columns if label not in policy.ignore), declared=True
        )
    if order is None and matrices:
        order = Order(matrices[0].columns, declared=False)

    labels_in_sets: set[Label] = set()
    for side in sides:
        if side.form != "sets":
            continue
        row, column = side.ones
        counted = np.ones(len(row), bool) if kept is None else kept[row]
        used = {side.columns[i] for i in np.flatnonzero(np.bincount(column[counted]))}
        used -= policy.ignore
        labels_in_sets |= used
        if order and not used.issubset(order.labels):
            unlisted = used.difference(order.labels)
            is_unlisted = np.array([label in unlisted for label in side.columns])[column] & counted
            raise refusal(
                _any_by_row(row, is_unlisted, side.rows),
                f"{side.name} holds an unlisted label ({listed(sorted(unlisted, key=str))})",
                (
                    f"The labels are {listed(order.labels)}. Respell it, or list it in ",
                    Option("labels"),
                    ".",
                ),
            )
    order = order or policy.arrange(labels_in_sets, [])

    for side in matrices:
        if side.form == "numbered" and len(side.columns) != len(order.labels):
            raise InputError(
                f"{side.name} has {plural(len(side.columns), 'column')}, but there are "
                f"{plural(len(order.labels), 'label')}. It needs one column for each."
            )
        unmatched = set(order.labels).difference(side.columns)
        if not policy.order:
            unmatched |= set(side.columns).difference(order.labels, policy.ignore)
        if side.form == "named" and unmatched:
            raise InputError(
                f"Columns are matched to labels by name, and {side.name} differs in "
                f"{listed(sorted(unmatched, key=str))}. Rename them, or choose columns with ",
                Option("labels"),
                ".",
            )
    return order, [
        side._replace(columns=order.labels) if side.form == "numbered" else side for side in sides
    ]


def _coded_ones(side: _Side, labels: tuple[Label, ...], kept: Mask | None) -> Array:
    """The kept rows, with a column for each label: dense, or as the flat positions of the ones."""
    if isinstance(side.ones, np.ndarray):
        matrix = side.ones if kept is None else side.ones[kept]
        if side.columns == labels:
            return matrix
        places = codes_by_label(side.columns)
        return matrix.take(np.array([places[label] for label in labels], np.intp), axis=1)
    row, column = side.ones
    if kept is not None:
        in_kept_row = kept[row]
        new_row_numbers = kept.cumsum() - 1
        row, column = new_row_numbers[row[in_kept_row]], column[in_kept_row]
    if side.columns != labels:
        codes = codes_by_label(labels)
        column = np.array([codes.get(label, -1) for label in side.columns], np.intp)[column]
        row, column = row[column >= 0], column[column >= 0]  # a void prediction is no label
    flat: Array = row * len(labels) + column
    if side.form == "sets":  # a list may name a label twice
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
