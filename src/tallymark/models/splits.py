"""Honest splits: stratified, disjoint, seeded, and with groups kept together."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import cast

import attrs
import numpy as np
from numpy.typing import NDArray

from tallymark._engine import inlined, kernel
from tallymark._engine.arrays import Array, Floats, ReadOnlyArrays
from tallymark._engine.counting import count_joint
from tallymark._engine.sums import sorted_with_order
from tallymark.errors import InputError, plural, quoted
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import Column, check_indexes, check_shapes
from tallymark.inputs.distinct import Distinct
from tallymark.inputs.labels import read_labels
from tallymark.inputs.numbers import seeded
from tallymark.inputs.values import Label
from tallymark.render.tables import DisplayTable, Record

UNUSED, TRAIN, TEST, VALIDATION = range(-1, 3)
_ATTEMPTS = 20


@attrs.frozen(unsafe_hash=False)
class Split(ReadOnlyArrays, Record):
    """Rising row numbers of three parts that share no row, as read-only arrays.

    Attributes:
        train: The rows to fit on.
        validation: The rows to choose among models on, which may be none.
        test: The rows to report on.

    >>> parts = split([0, 1] * 50, validation=0.1)
    >>> len(parts.train), len(parts.validation), len(parts.test)
    (70, 10, 20)
    """

    train: NDArray[np.intp] = attrs.field(eq=attrs.cmp_using(eq=np.array_equal))
    validation: NDArray[np.intp] = attrs.field(eq=attrs.cmp_using(eq=np.array_equal))
    test: NDArray[np.intp] = attrs.field(eq=attrs.cmp_using(eq=np.array_equal))

    def _tables(self) -> list[DisplayTable]:
        parts = attrs.asdict(self).items()
        return [DisplayTable(["part", "rows"], [[name, f"{len(rows):,}"] for name, rows in parts])]


def split(
    truth: Column | LabelColumn,
    test: float = 0.2,
    validation: float = 0.0,
    balance: bool = False,
    groups: Column | LabelColumn | None = None,
    seed: int = 0,
) -> Split:
    """Deal rows into training, validation and test parts, with every class in every part.

    Args:
        truth: The true labels. Each class is dealt in the same shares.
        test: The share of rows to test on.
        validation: The share of rows to choose among models on.
        balance: Give every class the same number of rows in each part, leaving the rest unused.
        groups: A value for each row, such as its artist. A group's rows stay in one part.
        seed: The same seed gives the same split.

    Returns:
        The row numbers of each part.

    >>> truth = np.array([0] * 90 + [1] * 10)
    >>> np.bincount(truth[split(truth).test]).tolist()
    [18, 2]
    """
    parts = deal(truth, split_shares(test, validation), groups, seed, balance=balance)
    return Split(*(np.flatnonzero(parts == part) for part in (TRAIN, VALIDATION, TEST)))


def split_shares(test: float, validation: float) -> list[float]:
    """The shares of the training part, the test part and, if there is one, the validation part."""
    numbers = isinstance(test, Real) and isinstance(validation, Real)
    if not (numbers and test > 0 and validation >= 0 and test + validation < 1):
        raise InputError(
            f"test ({test}) and validation ({validation}) are shares of the rows: test must be "
            "above 0, and together they must stay below 1."
        )
    train = 1 - test - validation
    return [train, test, validation] if validation else [train, test]


def deal(
    truth: Column | LabelColumn,
    shares: Sequence[float],
    groups: Column | LabelColumn | None,
    seed: int,
    *,
    balance: bool = False,
) -> Array:
    """The part that each row goes to, or `UNUSED`."""
    random = seeded(seed)
    check_indexes(truth=truth, groups=groups)
    column = read_labels(truth, "truth")
    if column.shape[0] != len(column.keys):
        raise InputError(f"A split needs one label for each row, not the shape {column.shape}.")
    labels, codes = _labels_and_codes(column)
    if not labels:
        raise InputError("There are no rows to split.")
    sizes = np.bincount(codes)
    _check_reach(labels, sizes, "row", len(shares))
    if groups is None:
        quotas = _quotas(sizes.min(keepdims=True) if balance else sizes, np.array(shares))
        return _draw(codes, np.broadcast_to(quotas, (len(sizes), len(shares))), random)
    group_column = read_labels(groups, "groups")
    check_shapes(truth=column.shape, groups=group_column.shape)
    parts = _deal_groups(
        labels, codes, _labels_and_codes(group_column)[1], np.array(shares), random
    )
    if balance:
        cells = codes * len(shares) + parts
        fewest = np.bincount(cells).reshape(len(labels), -1).min(axis=0)
        parts[_draw(cells, np.tile(fewest, len(labels))[:, None], random) == UNUSED] = UNUSED
    return parts


def _labels_and_codes(column: LabelColumn) -> tuple[list[Label], Array]:
    """Codes by sorted label, so that a split does not depend on the container."""
    distinct = Distinct.of(column).complete()
    labels = sorted(set(distinct.order().labels).intersection(distinct.labels))
    return labels, distinct.codes(labels)


def _quotas(sizes: Array, shares: Floats) -> Array:
    """How many rows of each class each part gets. Rounding errors carry on to the next class."""
    quotas = np.maximum(1, np.outer(sizes, shares) + 1e-9).astype(np.int64)
    owed = np.zeros(len(shares))
    for size, quota in zip(sizes, quotas, strict=True):
        owed += size * shares - quota
        while (spare := size - quota.sum()) != 0:
            rounded_up = quota > size * shares
            part = quota.argmax() if spare < 0 else np.where(rounded_up, -np.inf, owed).argmax()
            quota[part] += np.sign(spare)
            owed[part] -= np.sign(spare)
    return quotas


def _draw(codes: Array, quotas: Array, random: "np.random.Generator") -> Array:
    """Give each part its quota of each code's rows, at random."""
    parts = np.empty(len(codes), np.int32)
    left = np.column_stack((quotas, np.bincount(codes) - quotas.sum(axis=1)))
    _draw_without_replacement(codes, left, left.sum(axis=1), random.random(len(codes)), parts)
    parts[parts == quotas.shape[1]] = UNUSED
    return parts


def _draw_plainly(codes: Array, left: Array, totals: Array, draws: Array, parts: Array) -> None:
    """The same draws as the kernel makes, a class at a time."""
    order = sorted_with_order(codes.astype(np.int64))[1]
    for rows, quotas in zip(np.split(order, totals.cumsum()[:-1]), left, strict=True):
        remaining = np.arange(len(rows), 0, -1)
        places = np.minimum((draws[rows] * remaining).astype(np.int64), remaining - 1)
        place_list = places.tolist()
        # A row's part is the number of boundaries between parts that its place lies beyond. A
        # boundary moves down by one for each row that lands before it.
        row_parts = np.zeros(len(rows), np.int32)
        for boundary in quotas.cumsum().tolist():
            if boundary < len(rows):
                boundaries = [boundary]
                boundaries += [boundary := boundary - (place < boundary) for place in place_list]
                row_parts += places >= np.fromiter(boundaries, np.int64, len(rows))
        parts[rows] = row_parts


@kernel(_draw_plainly, nanoseconds=120)
def _draw_without_replacement(
    codes: Array, left: Array, totals: Array, draws: Array, parts: Array
) -> None:
    """Draw each row's part from the places that are `left`, by code and part."""
    for row in range(len(codes)):
        code = codes[row]
        place, part = min(int(draws[row] * totals[code]), totals[code] - 1), 0
        while place >= left[code, part]:
            place -= left[code, part]
            part += 1
        parts[row] = part
        left[code, part] -= 1
        totals[code] -= 1


def _check_reach(labels: Sequence[Label], sizes: Array, unit: str, parts: int) -> None:
    """Refuse a class with too few rows or groups to be in every part."""
    if sizes.min() < parts:
        problem = f"has only {plural(sizes.min(), unit)}, too few"
        raise _out_of_reach(labels[int(sizes.argmin())], problem, parts)


def _out_of_reach(label: Label, problem: str, parts: int) -> InputError:
    return InputError(
        f"The class {quoted(label)} {problem} to reach all {parts} parts. Add more, merge it into "
        "another, or use fewer parts."
    )


def _deal_groups(
    labels: Sequence[Label],
    codes: Array,
    groups: Array,
    shares: Floats,
    random: "np.random.Generator",
) -> Array:
    """The part of each row, with each group kept whole and every class in every part."""
    (group_axis, class_axis), counts = count_joint([groups, codes], None)
    cell_groups, order = sorted_with_order(group_axis.keys[group_axis.positions])
    classes = class_axis.keys[class_axis.positions][order]
    counts = counts[order]
    starts = cell_groups.searchsorted(np.arange(cell_groups[-1] + 2))
    _check_reach(labels, np.bincount(classes), "group", len(shares))
    sizes = np.bincount(codes)
    targets = np.outer(sizes, shares)
    # Groups that hold much of some class go first, and small ones then even the parts out.
    largest_shares = np.maximum.reduceat(counts / sizes[classes], starts[:-1])
    for _ in range(_ATTEMPTS):
        group_order = np.argsort(-largest_shares * random.lognormal(0, 1, len(largest_shares)))
        dealt = np.zeros((len(sizes), len(shares)))
        parts = np.empty(len(largest_shares), np.int32)
        place = _place.tuned if _place.pays(len(classes) * len(shares)) else _place.plain
        place(group_order, starts, classes, counts, targets, np.bincount(classes), dealt, parts)
        if dealt.all():
            return parts[groups]
    raise _out_of_reach(labels[dealt.min(axis=1).argmin()], "lies in too few groups", len(shares))


def _place_groups(
    group_order: Array,
    starts: Array,
    classes: Array,
    counts: Array,
    targets: Array,
    groups_left: Array,
    dealt: Array,
    parts: Array,
) -> None:
    """Put each group in the part that is furthest from its target for the group's classes."""
    for group in group_order:
        best, lowest = 0, np.inf
        for part in range(len(targets[0])):
            cost = 0.0
            for cell in range(starts[group], starts[group + 1]):
                code, rows = classes[cell], counts[cell]
                target, so_far = targets[code], dealt[code]
                cost += rows / target[0] * (so_far[part] + rows / 2) / target[part]
                if so_far[part] == 0 and groups_left[code] <= _zeros_in(so_far):
                    cost -= 1e6  # the class's last chance to reach this part
            if cost < lowest:
                best, lowest = part, cost
        parts[group] = best
        for cell in range(starts[group], starts[group + 1]):
            dealt[classes[cell]][best] += counts[cell]
            groups_left[classes[cell]] -= 1


@inlined
def _zeros_in(values: Array) -> int:
    zeros = 0
    for value in values:
        zeros += value == 0
    return zeros


def _place_plainly(*arrays: Array) -> None:
    """Each choice follows from the last, so the same loop runs in Python, on lists."""
    lists = [array.tolist() for array in arrays]
    _place_groups(*lists)
    *_, dealt, parts = arrays
    dealt[:], parts[:] = lists[-2:]


_place = kernel(_place_plainly, nanoseconds=400)(cast(Callable[..., None], _place_groups))
