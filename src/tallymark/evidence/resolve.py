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
    """The groups in order, each entry's position among them or -1, and what each group lost."""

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
        return self.policy.arrange(set(self.found(*models)), chain(*(x.orders for x in columns)))

    def found(self, *models: Role) -> tuple[Label, ...]:
        """The labels of the kept rows that make classes. A label may come more than once."""
        labels = self.labels_in(self.kept.columns[TRUTH])
        for role in models if self.policy.unlisted == "raise" else ():
            own = self.labels_in(self.kept.columns[role])
            if len(own) <= 2 or own != labels:  # only two labels can be booleans beside numbers
                labels += own
        return of_one_kind(labels)

    def coded(self, *models: Role, grouped: bool = False) -> CountTable:
        """The kept entries of the truth and some models, with every column coded by their classes.

        The code past the last class is a miss. With several labels a row, the codes stay those of
        the cells. If the table is `grouped`, its first column is the `GROUP`.
        """
        order, kept = self.classes(*models), self.kept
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
            if column.values != values[: len(new_codes)]:  # which spares a look at each of many
                position = position or codes_by_label(values)
                found = map(position.get, column.values, repeat(len(values) - 1))
                new_codes = np.fromiter(found, np.int32, len(new_codes))
            rising = not np.count_nonzero(new_codes[1:] <= new_codes[:-1])
            unchanged = rising and (not len(new_codes) or new_codes[-1] == len(new_codes) - 1)
            codes = column.codes if unchanged else new_codes.take(column.codes)
            columns[role] = CodedColumn(column.name, codes, values, (order,))
            in_order &= rising
        if grouped:
            of_kept = self.groups.codes[~(self.dropped | self.ignored)]
            columns = {GROUP: CodedColumn("group", of_kept, self.groups.names)} | columns
        table = kept._replace(columns=columns)
        if self.policy.unlisted == "wrong" and self.policy.order is None:
            called = (label for role in models for label in self.labels_in(kept.columns[role]))
            table = table._replace(lost_strays=not set(values).issuperset(called))
        return table if in_order else table.summed()

    @cached_property
    def groups(self) -> Groups:
        """A group whose rows were all dropped stays, empty. One with only void rows never was."""
        columns = [self._ordered(x) for x in self.table.of_kind("group").values()]
        keys, span = packed([column.codes for column in columns])
        crossed, codes = distinct(keys, span)
        examples = np.empty(len(crossed), np.intp)
        examples[codes] = np.arange(len(codes))
        values = ([column.values[x] for x in column.codes[examples].tolist()] for column in columns)
        names = list(zip(*values, strict=True))

        exists = np.bincount(codes[~self.ignored], minlength=len(names)) > 0
        exists &= np.array([None not in name for name in names], bool)
        rows = 0 if self.table.rows is None else self.table.rows
        dropped, ignored = (
            np.bincount(codes, rows * lost, len(names))[exists].astype(np.int64)
            for lost in (self.dropped, self.ignored)
        )
        existing = (names[code] for code in np.flatnonzero(exists).tolist())
        groups = tuple(name if name[1:] else name[0] for name in existing)
        return Groups(groups, np.where(exists, exists.cumsum() - 1, -1)[codes], dropped, ignored)

    def _ordered(self, column: CodedColumn) -> CodedColumn:
        """A grouping column with its values in order, and the group of the missing ones last."""
        present = DEFAULTS.arrange(set(column.values) - {None}, column.orders).labels
        position = codes_by_label(dict.fromkeys((*present, self.policy.missing_group)))
        named = [self.policy.missing_group if value is None else value for value in column.values]
        codes = np.array([position[value] for value in named], np.int32).take(column.codes)
        return CodedColumn(column.name, codes, list(position))

    def true_classes(self, chosen: Mask) -> dict[Group | None, set[Label]]:
        """The true classes of some entries, in each group that has any and, under None, in all."""
        truth, grouped = self.table.columns[TRUTH], bool(self.table.of_kind("group"))
        codes, labels = truth.codes[chosen], truth.values
        groups = self.groups.codes[chosen] + 1 if grouped else np.zeros(len(codes), int)
        if self.policy.sets:
            cells = truth.values.take(codes)
            codes, labels, groups = cells.codes, cells.items, groups[cells.owners]
        names = [None, *(self.groups.names if grouped else ())]
        pairs, _ = distinct(groups.astype(np.int64) * len(labels) + codes, len(names) * len(labels))
        group_of, code_of = np.divmod(pairs, len(labels) or 1)
        starts = run_starts(group_of)
        found: dict[Group | None, set[Label]] = {}
        for group, own in zip(group_of[starts], np.split(code_of, starts[1:]), strict=False):
            classes = set(map(labels.__getitem__, own.tolist())) - {None, *self.policy.ignore}
            for name in {None, names[group]}:
                found.setdefault(name, set()).update(classes)
        return found

    def wrong(self, *models: Role) -> Mask:
        """Which entries are kept, and wrong for any of some models."""
        truth, *answers = (self.table.columns[role] for role in (TRUTH, *models))
        wrong = np.zeros(self.table.size, bool)
        for answer in answers:
            if self.policy.sets:
                labels = list({*self.labels_in(truth), *self.labels_in(answer)})
                ones = (column.values.take(column.codes).ones(labels) for column in (truth, answer))
                wrong[np.setxor1d(next(ones), next(ones), True) // len(labels)] = True
            else:
                position = codes_by_label(dict.fromkeys([*truth.values, *answer.values]))
                true, said = (x.mapped(position.get) for x in (truth, answer))
                wrong |= np.take(true.values, true.codes) != np.take(said.values, said.codes)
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
    if (lacks or policy.ignore) and (lost := dropped | ignored).any():
        left_out = {
            "dropped": table.dropped + table.rows_in(dropped),
            "ignored": table.ignored + table.rows_in(ignored),
        }
        kept = table.take(~lost).pruned()._replace(**left_out)  # type: ignore[arg-type]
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
            problem, rows = f"{column.name} is missing", column.holding([None])
            written = raw.columns[role]._replace(codes=column.codes[rows]).pruned().values
            markers = {str(value or "").strip() for value in written} - {""}
            problem += f" (written {listed(sorted(markers))})" if markers else ""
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
    found = {
        role: set(resolved.labels_in(column))
        for role, column in resolved.kept.of_kind("truth", "predicted").items()
    }
    if policy.unlisted == "wrong" and classes is not None:
        # Any other answer is a miss, but "1" for the class 1 is a mistake of the job's.
        texts = set(map(str, classes))
        for role in found.keys() - {TRUTH}:
            found[role] = {label for label in found[role] if str(label) in texts}
    of_one_kind(set(policy.ignore).union(*found.values()))

    for role, labels in found.items():
        if strangers := labels.difference(labels if classes is None else classes):
            column = resolved.table.columns[role]
            rows = column.holding(strangers) & ~(resolved.dropped | resolved.ignored)
            known = listed(resolved.classes().labels)
            remedy: Wording = (
                f"The labels are {known}. Respell it, or list it in ",
                Option("labels"),
                ".",
            )
            if role != TRUTH and not policy.sets:
                remedy = remedy, " To count it as a miss, pass ", Option("unlisted", "wrong"), "."
            problem = (
                f"{column.name} holds an unlisted label ({listed(sorted(strangers, key=str))})"
            )
            raise refusal(rows, problem, remedy)
