"""`confusion_by` and its result: a matrix for each group, from one count."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import compress
from typing import Any, Generic, NamedTuple, TypeVar

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Floats, Mask
from tallymark._engine.sums import sorted_with_order
from tallymark.catalogue import HEADLINES, Metric, find_count_metric
from tallymark.catalogue.forms import Summed, group_numbers
from tallymark.counts.confusion import read_columns
from tallymark.counts.display import size_note
from tallymark.counts.matrix import ConfusionMatrix, matrix_of
from tallymark.errors import InputError, UnknownKeyError, listed, quoted
from tallymark.evidence.count_table import GROUP, PREDICTED, TRUTH, CountTable, Role
from tallymark.evidence.resolve import Group, Resolved, count_and_resolve
from tallymark.inputs.containers import Column, check_indexes, check_shapes
from tallymark.inputs.moments import as_group, read_groups
from tallymark.inputs.one_hot import OneHotRows
from tallymark.inputs.policy import Ignore, Missing, Policy, Unlisted
from tallymark.inputs.tables import column_names, column_of
from tallymark.inputs.values import L, Label, as_labels
from tallymark.metrics.cells import Cells, as_codes
from tallymark.render.frames import DataFrameMixin, FrameColumns
from tallymark.render.tables import DisplayTable, Record, Shown, amount, number

V = TypeVar("V")
_GROUPS_SHOWN = 30


def group_values(group: Group) -> tuple[Label, ...]:
    """A group's value in each of the grouping columns."""
    return group if isinstance(group, tuple) else (group,)


def group_name(group: Group | None) -> str:
    """A group as text."""
    return ", ".join(map(str, group)) if isinstance(group, tuple) else str(group)


@attrs.frozen(slots=False, eq=False, repr=False)
class _Grouped(Mapping[Group, V], Shown, DataFrameMixin):
    """A read-only mapping whose keys are groups: what `PerGroup` and `ByGroup` share."""

    by: tuple[str, ...]
    groups: tuple[Group, ...]

    @cached_property
    def _positions(self) -> dict[object, int]:
        return {group: position for position, group in enumerate(self.groups)}

    def _position(self, group: object) -> int:
        group = tuple(map(as_group, group)) if isinstance(group, tuple) else as_group(group)
        if group not in self._positions:
            known = listed(self.groups)
            raise UnknownKeyError(f"There is no group {quoted(group)}. The groups are {known}.")
        return self._positions[group]

    def _with_group_columns(self, figures: FrameColumns) -> FrameColumns:
        """Put the grouping columns before the figures, and rename any whose name is taken."""
        keys = list(map(group_values, self.groups))
        names = (f"{name} (group)" if name in figures else name for name in self.by)
        return {**{name: [key[i] for key in keys] for i, name in enumerate(names)}, **figures}

    def _table(self, columns: Mapping[str, list[str]], note: str = "") -> DisplayTable:
        rows = zip(map(group_name, self.groups[:_GROUPS_SHOWN]), *columns.values(), strict=False)
        more = (
            f"and {len(self) - _GROUPS_SHOWN:,} more groups. " if len(self) > _GROUPS_SHOWN else ""
        )
        return DisplayTable(
            [", ".join(self.by), *columns], list(rows), note=more + note, among=self.groups
        )

    def __iter__(self) -> Iterator[Group]:
        return iter(self.groups)

    def __len__(self) -> int:
        return len(self.groups)


@attrs.frozen
class Gap(Record):
    """The largest difference in a metric between two groups.

    Groups where the metric is `undefined` take no part. With fewer than two others, the value is
    NaN and there is no highest or lowest.

    Attributes:
        metric: The metric's name.
        value: The highest group's value less the lowest's.
        highest: The group with the highest value.
        lowest: The group with the lowest value.
        undefined: The groups in which the metric is undefined.

    >>> import tallymark
    >>> groups = tallymark.confusion_by([*"aabb"], [0, 1, 0, 1], [0, 1, 1, 1])
    >>> print(groups.gap("accuracy"))
    largest gap in accuracy: 0.500, between a and b
    """

    metric: str
    value: float
    highest: Group | None
    lowest: Group | None
    undefined: tuple[Group, ...]

    def __str__(self) -> str:
        if self.highest is None:
            return f"no gap in {self.metric}: it is defined in fewer than two groups"
        between = f"{group_name(self.highest)} and {group_name(self.lowest)}"
        return f"largest gap in {self.metric}: {number(self.value)}, between {between}"

    def _tables(self) -> list[DisplayTable]:
        ends = ("" if group is None else group_name(group) for group in (self.highest, self.lowest))
        header = ["metric", "highest group", "lowest group", "largest gap"]
        note = f"It is undefined in {listed(self.undefined)}." if self.undefined else ""
        return [
            DisplayTable(header, [[self.metric, *ends, number(self.value)]], note=note, labelled=3)
        ]


@attrs.frozen(slots=False, eq=False, repr=False)
class PerGroup(_Grouped[float]):
    """A read-only mapping from each group to its value of one metric.

    Attributes:
        by: The names of the grouping columns.
        groups: The groups, in order.
        name: The metric's name.

    >>> import tallymark
    >>> groups = tallymark.confusion_by([*"aabb"], [0, 1, 0, 1], [0, 1, 1, 1])
    >>> dict(groups.metric("accuracy"))
    {'a': 1.0, 'b': 0.5}
    """

    name: str
    _values: Floats
    _denominators: Floats
    _small: Mask | bool = False
    """Which groups are too small to enter the gap and the mean. They are still shown."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may lack the attributes that later releases added."""
        vars(self).update({"_small": False} | state)

    @property
    def array(self) -> Floats:
        """The values, in the order of the groups.

        >>> import tallymark
        >>> groups = tallymark.confusion_by([*"aabb"], [0, 1, 0, 1], [0, 1, 1, 1])
        >>> groups.metric("accuracy").array.tolist()
        [1.0, 0.5]
        """
        return self._values.copy()

    @property
    def denominators(self) -> dict[Group, float]:
        """What each value is out of: its own denominator for one class's rate, else the rows.

        >>> import tallymark
        >>> groups = tallymark.confusion_by([*"aabb"], [0, 1, 0, 1], [0, 1, 1, 1])
        >>> groups.metric("precision[1]").denominators
        {'a': 1.0, 'b': 2.0}
        """
        return dict(zip(self.groups, self._denominators.tolist(), strict=True))

    @property
    def gap(self) -> Gap:
        """The largest difference between two groups.

        >>> import tallymark
        >>> groups = tallymark.confusion_by([*"aabb"], [0, 1, 0, 1], [0, 1, 1, 1])
        >>> groups.metric("accuracy").gap.lowest
        'b'
        """
        values = np.where(self._small, np.nan, self._values)
        is_undefined = np.isnan(values) != self._small  # NaN, but not for being small
        undefined = tuple(self.groups[i] for i in np.flatnonzero(is_undefined))
        if np.count_nonzero(values == values) < 2:
            return Gap(self.name, np.nan, None, None, undefined)
        # Take the first highest and the last lowest, so that a tie still names two groups.
        high = int(np.nanargmax(values))
        low = len(self) - 1 - int(np.nanargmin(values[::-1]))
        value = float(values[high]) - float(values[low])
        return Gap(self.name, value, self.groups[high], self.groups[low], undefined)

    @property
    def mean(self) -> float:
        """The mean over the groups, which all count alike. Any that is undefined takes no part.

        >>> import tallymark
        >>> groups = tallymark.confusion_by([*"aaab"], [0, 1, 0, 1], [0, 1, 0, 0])
        >>> groups.metric("accuracy").mean, groups.overall.accuracy
        (0.5, 0.75)
        """
        values = self._values[~(np.isnan(self._values) | self._small)]
        return float(values.mean()) if len(values) else np.nan

    def to_columns(self) -> FrameColumns:
        """A row for each group, with its value and denominator.

        Returns:
            A list for each column, by its name.

        >>> import tallymark
        >>> groups = tallymark.confusion_by([*"aabb"], [0, 1, 0, 1], [0, 1, 1, 1])
        >>> groups.metric("accuracy").to_columns()["accuracy"]
        [1.0, 0.5]
        """
        figures: FrameColumns = {
            self.name: self._values.tolist(),
            "denominator": self._denominators.tolist(),
        }
        return self._with_group_columns(figures)

    def __getitem__(self, group: object) -> float:
        return float(self._values[self._position(group)])

    def _tables(self) -> list[DisplayTable]:
        values, denominators = self._values[:_GROUPS_SHOWN], self._denominators[:_GROUPS_SHOWN]
        columns = {self.name: list(map(number, values)), "out of": list(map(amount, denominators))}
        small = list(compress(self.groups, np.broadcast_to(self._small, len(self))))
        left_out = f", without the small groups {listed(small)}" if small else ""
        return [self._table(columns, f"{self.gap}{left_out}")]


@attrs.frozen(slots=False, eq=False, repr=False)
class ByGroup(_Grouped[ConfusionMatrix[L]], Generic[L]):
    """A read-only mapping from each group to its confusion matrix.

    Attributes:
        by: The names of the grouping columns.
        overall: The matrix of all the rows.

    >>> import tallymark
    >>> groups = tallymark.confusion_by([*"aabb"], [0, 1, 0, 1], [0, 1, 1, 1])
    >>> groups["b"].accuracy, groups.overall.accuracy
    (0.5, 0.75)
    """

    overall: ConfusionMatrix[L]
    _counts: "GroupedTable"

    def metric(self, name: str | Metric) -> PerGroup:
        """Any metric, by name or as a `Metric`, for each group, beside its denominator.

        Args:
            name: A name such as `"recall[cat]"`, or a `Metric`.

        Returns:
            A mapping from each group to its value.

        >>> import tallymark
        >>> groups = tallymark.confusion_by([*"aabb"], [0, 1, 0, 1], [0, 1, 1, 1])
        >>> groups.metric("recall[0]")["b"]
        0.0
        """
        metric = find_count_metric(name)
        cells, starts = self._stacked
        form = metric._form(self.overall)
        if isinstance(form, Summed) and form.out_of is not None:
            denominators = attrs.evolve(form, terms=form.out_of).group_sums(cells, starts)[1]
        else:
            denominators = np.bincount(group_numbers(starts), cells.counts, len(self)).astype(
                np.float64
            )
        values = form.of_groups(cells, starts)
        return PerGroup(self.by, self.groups, metric.name, values, denominators)

    def gap(self, name: str | Metric) -> Gap:
        """The largest difference in a metric between two groups.

        Args:
            name: A name such as `"recall[cat]"`, or a `Metric`.

        Returns:
            The gap, and the two groups that it lies between.

        >>> import tallymark
        >>> groups = tallymark.confusion_by([*"aabb"], [0, 1, 0, 1], [0, 1, 1, 1])
        >>> groups.gap("accuracy").value
        0.5
        """
        return self.metric(name).gap

    def to_columns(self) -> FrameColumns:
        """A row for each group, with its size and headline metrics.

        Returns:
            A list for each column, by its name.

        >>> import tallymark
        >>> groups = tallymark.confusion_by([*"aabb"], [0, 1, 0, 1], [0, 1, 1, 1])
        >>> groups.to_columns()["total"]
        [2.0, 2.0]
        """
        return self._with_group_columns(dict(self._headlines()))

    def _headlines(self) -> dict[str, list[float]]:
        """Each group's total and headline metrics, in the order of the groups."""
        metrics = {name: self.metric(name) for name in HEADLINES}
        totals = list(metrics["accuracy"].denominators.values())
        return {"total": totals} | {name: values.array.tolist() for name, values in metrics.items()}

    @cached_property
    def _stacked(self) -> tuple[Cells, Array]:
        """The cells of one group after another, and where each group's begin."""
        table = self._counts.table.filled()
        if table.clusters is not None:
            table = table._replace(clusters=None).summed()
        groups, truth, predicted = (as_codes(column.codes) for column in table.columns.values())
        cells = Cells(len(self.overall.labels), truth, predicted, table.counts)
        return cells, groups.searchsorted(np.arange(len(self) + 1))

    def __getitem__(self, group: object) -> ConfusionMatrix[L]:
        return matrix_of(self._counts.of_group(self._position(group)))

    def _tables(self) -> list[DisplayTable]:
        columns = {
            name: list(map(amount if name == "total" else number, values[:_GROUPS_SHOWN]))
            for name, values in self._headlines().items()
        }
        overall = self.overall
        for name, rows in (("dropped", self._counts.dropped), ("ignored", self._counts.ignored)):
            if rows.any():
                columns[name] = list(map(amount, rows[:_GROUPS_SHOWN].tolist()))
        table = self._table(columns, str(self.gap("accuracy")))
        # Rows that have no group, or whose group is all void, show only in the overall numbers.
        noted = overall.dropped or overall.ignored or overall.elementwise or overall.clusters
        return [attrs.evolve(table, title=size_note(overall)) if noted else table]


class GroupedTable(NamedTuple):
    """A coded table with the entries of one group after another, and what each group lost."""

    table: CountTable
    dropped: Array
    ignored: Array

    @classmethod
    def of(cls, resolved: Resolved, *models: Role) -> "GroupedTable":
        table = resolved.coded(*models, grouped=True)
        if table.clusters is not None:  # the entries are then sorted by cluster, not by group
            _, by_group = sorted_with_order(table.columns[GROUP].codes.astype(np.int64))
            table = table.take(by_group)
        return cls(table, resolved.groups.dropped, resolved.groups.ignored)

    def of_group(self, position: int) -> CountTable:
        """One group's table."""
        codes = self.table.columns[GROUP].codes
        start, stop = codes.searchsorted(np.array([position, position + 1], codes.dtype))
        table = self.table.take(slice(start, stop))
        # The groups share their cluster ids, so no group has a numbering of its own.
        clusters = table.clusters._replace(numbered=False) if table.clusters else None
        return table._replace(
            columns=table.of_kind("truth", "predicted"),
            clusters=clusters,
            dropped=int(self.dropped[position]),
            ignored=int(self.ignored[position]),
        )


def groups_of(resolved: Resolved, model: Role) -> ByGroup[Label]:
    """One model's matrix in each group."""
    by = tuple(name for _, name in resolved.table.of_kind("group"))
    overall = matrix_of(resolved.coded(model))
    return ByGroup(by, resolved.groups.names, overall, GroupedTable.of(resolved, model))


def confusion_by(
    groups: Column | DisplayTable,
    truth: Column,
    predicted: Column,
    labels: Iterable[object] | None = None,
    weights: Column | None = None,
    missing: Missing = "raise",
    *,
    ignore: Ignore = None,
    unlisted: Unlisted = "raise",
    missing_group: Label | None = None,
    clusters: Column | None = None,
) -> ByGroup[Label]:
    """A confusion matrix for each group of rows, all with the same labels.

    Args:
        groups: One column, or several as a table or a list of columns, whose groups are then
            tuples. Dates, times and periods become text such as `"2026-01-31"`.
        truth: The true labels.
        predicted: The predicted labels.
        labels: The classes, in order, as for `confusion`.
        weights: How much each row counts.
        missing: What a missing value does, as for `confusion`.
        ignore: A void label, or several, whose rows are left out.
        unlisted: With `"wrong"`, a prediction outside `labels` is a miss.
        clusters: An id for each row that says which rows belong together.
        missing_group: The group of the rows that have none. Without it they are refused or, under
            `missing="drop"`, left out of the overall figures too.

    Returns:
        A mapping from each group to its matrix, with the overall matrix and the gaps.

    >>> groups = confusion_by(["a", None, "a"], [1, 1, 0], [1, 0, 0], missing_group="unknown")
    >>> dict(groups.metric("accuracy"))
    {'a': 1.0, 'unknown': 0.0}
    """
    policy = Policy.of(labels, missing, ignore, unlisted)
    if missing_group is not None:
        policy = policy._replace(missing_group=as_labels([missing_group], "missing_group")[0])
    labelled, row_weights, ids = read_columns(weights, clusters, truth=truth, predicted=predicted)
    OneHotRows.of(*labelled, void=policy.ignore).refuse()
    shape = labelled[0].shape

    named = _grouping_columns(groups, shape)
    check_indexes(truth=truth, **{f"groups[{name!r}]": column for name, column in named.items()})
    columns = dict(zip((TRUTH, PREDICTED), labelled, strict=True))
    for name, column in named.items():
        grouping = read_groups(column, f"The group column {quoted(name)}")
        check_shapes(**{"truth": shape, grouping.name: grouping.shape})
        columns["group", name] = grouping
    resolved = count_and_resolve(columns, row_weights, policy, ids)
    return groups_of(resolved, PREDICTED)


def _grouping_columns(groups: Any, shape: tuple[int, ...]) -> dict[str, Column]:
    """The columns in `groups` by name, where `shape` is that of the truth."""
    names = column_names(groups)
    if names is not None:
        if not names:
            raise InputError("groups has no columns.")
        return {str(name): column_of(groups, name) for name in names}
    several = None
    if len(shape) == 1 and isinstance(groups, np.ndarray) and groups.ndim == 2:
        several = list(groups.T)
    elif len(shape) == 1 and isinstance(groups, list | tuple) and groups:
        if isinstance(groups[0], tuple) and len(groups) == shape[0]:
            several = list(np.array(groups, object).T)
        elif _is_column(groups[0]):
            several = list(groups)
    if several is None:
        return {"group": groups}
    return {f"group_{i + 1}": column for i, column in enumerate(several)}


def _is_column(item: object) -> bool:
    """Whether an item holds several values. A scalar tensor has a `__len__` too, which fails."""
    sized = hasattr(item, "__len__") and not isinstance(item, str | bytes)
    return sized and getattr(item, "shape", None) != ()
