"""`resolve`: the one place that decides which counted rows are missing, void or unlisted."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain, repeat
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark._engine.sums import distinct, packed, run_starts
from tallymark.errors import FILL_OR_DROP, Option, RowError, Wording, listed, quoted
from tallymark.evidence.clusters import Clusters
from tallymark.evidence.columns import CodedColumn
from tallymark.evidence.count_table import GROUP, LACKING_SCORE, TRUTH, CountTable, Role
from tallymark.inputs.column import LabelColumn, Order
from tallymark.inputs.numbers import refusal
from tallymark.inputs.policy import DEFAULTS, Lack, Policy
from tallymark.inputs.set_text import is_set_text
from tallymark.inputs.values import Label, codes_by_label, of_one_kind

Group: TypeAlias = Label | tuple[Label, ...]
"""What names a group: its value, or a value for each of several columns."""

_FILL_DROP_OR_MISS = (
    "Fill them in, or pass ",
    Option("missing", "drop"),
    " to leave those rows out or ",
    Option("missing", "wrong"),
    " to count them as misses.",
)
_FILL_OR_NAME = (
    "To keep those rows as a group of their own, name it with ",
    Option("missing_group"),
    ". To leave them out of all the results, pass ",
    Option("missing", "drop"),
    ".",
)
_IF_A_CLASS = " If that is a class, list the classes in ", Option("labels"), "."


class Groups(NamedTuple):
    """The groups of a resolved table.

    Attributes:
        names: The groups, in order.
        codes: Each entry's position among the `names`, or -1 if it is in no group.
        dropped: How many rows each group lost for a missing value.
        ignored: How many rows each group lost for a void label.
    """

    names: tuple[Group, ...]
    codes: Array
    dropped: Array
    ignored: Array


@attrs.frozen(slots=False, eq=False)
class Resolved:
    """A table whose values are labels, and what the policy makes of each of its entries.

    Attributes:
        dropped: Which entries are left out for a missing value.
        ignored: Which are left out for a void label.
        kept: The table of the others.
    """

    table: CountTable
    policy: Policy
    dropped: Mask
    ignored: Mask
    kept: CountTable

    def labels_in(self, column: CodedColumn) -> list[Label]:
        """The labels that a column holds, but for void ones. A label may come more than once."""
        void = self.policy.ignore
        values = list(column.used_values())
        if void or None in values:
            return [label for label in values if label is not None and label not in void]
        return values

    def classes(self, *models: Role) -> Order:
        """The classes of some models: the listed ones, or else the truth's and the models' own."""
        if self.policy.order is not None:
            return self.policy.order
        roles = (TRUTH,) if self.policy.unlisted == "wrong" else (TRUTH, *models)
        columns = [self.kept.columns[role] for role in roles]
        orders = chain(*(column.orders for column in columns))
        return self.policy.arrange(set(self.found(*models)), orders)

    def found(self, *models: Role) -> tuple[Label, ...]:
        """The labels of the kept rows that make classes. A label may come more than once."""
        labels = self.labels_in(self.kept.columns[TRUTH])
        if self.policy.unlisted == "raise":
            for role in models:
                predicted = self.labels_in(self.kept.columns[role])
                # Equal lists need no second look, unless they may be booleans beside 0 and 1.
                if len(predicted) <= 2 or predicted != labels:
                    labels += predicted
        return of_one_kind(labels)

    def coded(self, *models: Role, grouped: bool = False) -> CountTable:
        """The kept entries of the truth and some models, with every column coded by their classes.

        The code past the last class is a miss. With several labels a row, the codes stay those of
        the cells. If the table is `grouped`, its first column is the `GROUP`.
        """
        order = self.classes(*models)
        kept = self.kept
        columns = {role: kept.columns[role] for role in (TRUTH, *models)}
        if len(set(models)) < len(models):  # a model may be compared with itself
            columns["predicted", f"{models[-1][1]} again"] = columns[models[-1]]
        values: list[Any] = [*order.labels, None]
        position: dict[Any, int] = {}

        # The entries stay distinct and in order if no column is lost, and no codes swap or merge.
        in_order = list(columns) == list(kept.columns)
        for role, column in columns.items():
            if self.policy.sets:
                columns[role] = column._replace(orders=(order,))
                continue
            new_codes = np.arange(len(column.values), dtype=np.int32)
            # Values that are already in class order need no look-up, which is slow if many.
            if column.values != values[: len(new_codes)]:
                position = position or codes_by_label(values)
                looked_up = map(position.get, column.values, repeat(len(values) - 1))
                new_codes = np.fromiter(looked_up, np.int32, len(new_codes))
            rising = not np.count_nonzero(new_codes[1:] <= new_codes[:-1])
            unchanged = rising and (not len(new_codes) or new_codes[-1] == len(new_codes) - 1)
            codes = column.codes if unchanged else new_codes.take(column.codes)
            columns[role] = CodedColumn(column.name, codes, values, (order,))
            in_order &= rising
        if grouped:
            group_codes = self.groups.codes[~(self.dropped | self.ignored)]
            columns = {GROUP: CodedColumn("group", group_codes, self.groups.names)} | columns
        table = kept._replace(columns=columns)
        if self.policy.unlisted == "wrong" and self.policy.order is None:
            predicted = (label for role in models for label in self.labels_in(kept.columns[role]))
            table = table._replace(lost_strays=not set(values).issuperset(predicted))
        return table if in_order else table.summed()

    @cached_property
    def groups(self) -> Groups:
        """The combinations of the grouping columns' values that occur.

        A group whose rows were all dropped stays, empty. One with only void rows is left out.
        """
        columns = [self._ordered(column) for column in self.table.of_kind("group").values()]
        keys, span = packed([column.codes for column in columns])
        crossed, codes = distinct(keys, span)
        examples = np.empty(len(crossed), np.intp)  # one entry of each group
        examples[codes] = np.arange(len(codes))
        values = (
            [column.values[code] for code in column.codes[examples].tolist()] for column in columns
        )
        names = list(zip(*values, strict=True))

        exists = np.bincount(codes[~self.ignored], minlength=len(names)) > 0
        exists &= np.array([None not in name for name in names], bool)
        rows = 0 if self.table.rows is None else self.table.rows
        dropped, ignored = (
            np.bincount(codes, rows * lost, len(names))[exists].astype(np.int64)
            for lost in (self.dropped, self.ignored)
        )
        existing = (names[code] for code in np.flatnonzero(exists).tolist())
        groups = tuple(name if len(name) > 1 else name[0] for name in existing)
        new_codes = np.where(exists, exists.cumsum() - 1, -1)
        return Groups(groups, new_codes[codes], dropped, ignored)

    def _ordered(self, column: CodedColumn) -> CodedColumn:
        """A grouping column with its values in order, and the group of the missing ones last."""
        present = DEFAULTS.arrange(set(column.values) - {None}, column.orders).labels
        position = codes_by_label(dict.fromkeys((*present, self.policy.missing_group)))
        named = [self.policy.missing_group if value is None else value for value in column.values]
        codes = np.array([position[value] for value in named], np.int32).take(column.codes)
        return CodedColumn(column.name, codes, list(position))

    def true_classes(self, chosen: Mask) -> dict[Group | None, set[Label]]:
        """The true classes of some entries, in each group that has any and, under None, in all."""
        truth = self.table.columns[TRUTH]
        grouped = bool(self.table.of_kind("group"))
        codes = truth.codes[chosen]
        labels = truth.values
        # Group 0 is that of the entries that are in no group.
        groups = self.groups.codes[chosen] + 1 if grouped else np.zeros(len(codes), int)
        if self.policy.sets:
            cells = truth.values.take(codes)
            codes, labels = cells.codes, cells.items
            groups = groups[cells.owners]
        names = [None, *(self.groups.names if grouped else ())]
        pairs, _ = distinct(groups.astype(np.int64) * len(labels) + codes, len(names) * len(labels))
        group_of, code_of = np.divmod(pairs, len(labels) or 1)
        starts = run_starts(group_of)
        by_group: dict[Group | None, set[Label]] = {}
        no_classes = {None, *self.policy.ignore}
        codes_by_group = np.split(code_of, starts[1:])
        for group, class_codes in zip(group_of[starts], codes_by_group, strict=False):
            classes = set(map(labels.__getitem__, class_codes.tolist())) - no_classes
            for name in {None, names[group]}:
                by_group.setdefault(name, set()).update(classes)
        return by_group

    def wrong(self, *models: Role) -> Mask:
        """Which entries are kept, and wrong for any of some models."""
        truth, *predictions = (self.table.columns[role] for role in (TRUTH, *models))
        wrong = np.zeros(self.table.size, bool)
        for predicted in predictions:
            if self.policy.sets:
                labels = list({*self.labels_in(truth), *self.labels_in(predicted)})
                true_ones, predicted_ones = (
                    column.values.take(column.codes).ones(labels) for column in (truth, predicted)
                )
                differences = np.setxor1d(true_ones, predicted_ones, assume_unique=True)
                wrong[differences // len(labels)] = True
            else:
                position = codes_by_label(dict.fromkeys([*truth.values, *predicted.values]))
                true_codes, predicted_codes = (
                    np.take(column.mapped(position.get).values, column.codes)
                    for column in (truth, predicted)
                )
                wrong |= true_codes != predicted_codes
        return wrong & ~(self.dropped | self.ignored)


def resolve(
    raw: CountTable, policy: Policy, spelled: Mapping[Role, CodedColumn] | None = None
) -> Resolved:
    """Decide what becomes of each entry, or refuse those that the policy does not allow.

    Any `spelled` columns have the labels that the raw values stand for, and None for a missing one.
    A refusal is a `RowError` whose `rows` mark the entries. `CountTable.matches` finds their rows.
    """
    table = raw._replace(columns={**raw.columns, **spelled}) if spelled else raw
    ignored = dropped = np.zeros(table.size, bool)
    if policy.ignore:
        ignored = table.columns[TRUTH].holding(policy.ignore)
    if lacks := list(_lacks(raw, table, policy)):
        dropped = policy.dropped(ignored, lacks)

    kept = table
    if lacks or policy.ignore:
        lost = dropped | ignored
        if lost.any():
            kept = table.take(~lost).pruned()
            kept = kept._replace(
                dropped=table.dropped + table.rows_in(dropped),
                ignored=table.ignored + table.rows_in(ignored),
            )
    resolved = Resolved(table, policy, dropped, ignored, kept)
    if policy.order or policy.ignore or policy.unlisted == "wrong":
        _refuse_unlisted(resolved)
    return resolved


def count_and_resolve(
    columns: Mapping[Role, LabelColumn],
    weights: Array | None,
    policy: Policy,
    clusters: Clusters | None = None,
    *,
    with_rows: bool = False,
) -> Resolved:
    """`resolve` for rows that are at hand, so that a refusal names the first of them."""
    with_rows = with_rows or policy.missing == "drop" or bool(policy.ignore)
    table = CountTable.of(columns, weights, clusters, with_rows=with_rows)
    try:
        return resolve(table, policy)
    except RowError as error:
        rows = table.take(error.rows).matches(columns, clusters)
        raise refusal(rows, error.problem, error.remedy) from None


def _lacks(raw: CountTable, table: CountTable, policy: Policy) -> Iterator[Lack]:
    """The entries that lack a label, a group, a score or the id of their cluster."""
    for role, column in table.columns.items():
        kind = role[0]
        if role == LACKING_SCORE:
            for name in sorted(filter(None, column.values)):
                yield Lack(f"{quoted(name)} is missing", column.holding([name]))
        elif None in column.values and (kind != "group" or policy.missing_group is None):
            problem = f"{column.name} is missing"
            rows = column.holding([None])
            written = raw.columns[role]._replace(codes=column.codes[rows]).pruned().values
            markers = {str(value or "").strip() for value in written if not is_set_text(value)}
            markers.discard("")
            if markers:
                problem += f" (written {listed(sorted(markers))})"
            if kind == "group":
                yield Lack(problem, rows, _FILL_OR_NAME)
            else:  # a missing set of labels cannot count as a miss
                may_miss = kind == "predicted" and not policy.sets
                remedy = _FILL_DROP_OR_MISS if may_miss else FILL_OR_DROP
                yield Lack(problem, rows, (remedy, _IF_A_CLASS if markers else ""), may_miss)
    if table.clusters is not None:
        yield from table.clusters.lacks()


def _refuse_unlisted(resolved: Resolved) -> None:
    """Refuse a label that is no class, unless it is a prediction and may count as a miss."""
    policy = resolved.policy
    classes = resolved.classes().labels if policy.unlisted == "wrong" else policy.allowed
    labels_by_role = {
        role: set(resolved.labels_in(column))
        for role, column in resolved.kept.of_kind("truth", "predicted").items()
    }
    if policy.unlisted == "wrong" and classes is not None:
        # Any other answer is a miss, but "1" for the class 1 is a mistake of the job's.
        texts = set(map(str, classes))
        for role in labels_by_role.keys() - {TRUTH}:
            labels_by_role[role] = {label for label in labels_by_role[role] if str(label) in texts}
    of_one_kind(set(policy.ignore).union(*labels_by_role.values()))

    if classes is None:
        return
    for role, labels in labels_by_role.items():
        if unlisted := labels.difference(classes):
            column = resolved.table.columns[role]
            rows = column.holding(unlisted) & ~(resolved.dropped | resolved.ignored)
            known = listed(resolved.classes().labels)
            remedy: Wording = (
                f"The labels are {known}. Respell it, or list it in ",
                Option("labels"),
                ".",
            )
            if role != TRUTH and not policy.sets:
                remedy = remedy, " To count it as a miss, pass ", Option("unlisted", "wrong"), "."
            problem = f"{column.name} holds an unlisted label ({listed(sorted(unlisted, key=str))})"
            raise refusal(rows, problem, remedy)
