"""`Options`: a call's keywords about what to read and which rows count, checked once."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias, TypedDict, get_args

import attrs
import numpy as np

from tallymark.errors import InputError, Option, check_choice, check_integer, listed, quoted
from tallymark.evidence.covariates import Cut
from tallymark.evidence.job import Job
from tallymark.evidence.marks import WhereFilter
from tallymark.evidence.tidying import SPELLINGS, Spelling
from tallymark.files.layout import FileFormat, Layout, Quoting
from tallymark.inputs.containers import reusable
from tallymark.inputs.policy import Ignore, Missing, Policy, Unlisted
from tallymark.inputs.tables import Table, column_names
from tallymark.inputs.values import Label, as_labels

Path: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = Table | Path | Iterable[Table] | Iterable[Path]
"""A table, an iterable of tables, or a path, glob or folder, or a list of them."""
Where: TypeAlias = Mapping[str, object]
"""For some columns, the value of the rows to keep, or a list of such values."""
Progress: TypeAlias = Callable[[int, int | None], None]
"""Called with each number of rows that has been read, and with the total if it is roughly known."""

_DELIMITER = re.compile(r'tab|\\t|space|none|[^"\r\n\0\x80-\U0010ffff]')
_INCOMPATIBLE = {
    "correct": "truth predicted scores threshold multilabel indicators labels ignore truth_file",
    "indicators": "truth predicted scores multilabel",
}
_CHOICES: dict[str, tuple[object, ...]] = {
    "format": get_args(FileFormat),
    "quoting": get_args(Quoting),
    "header": (True, False),
    "row_names": (True, False),
    "decimal": (".", ","),
}


class ReadOptions(TypedDict, total=False):
    r"""How files are to be read. What is left out is sniffed.

    `header`, `delimiter`, `decimal`, `sheet` and `array` hold for a `truth_file` too, and so does
    `encoding` unless that file is UTF-8 or UTF-16.

    Attributes:
        format: `"csv"` for text with any delimiter, `"jsonl"`, `"json"`, `"parquet"`, `"arrow"`,
            `"numpy"` or `"workbook"`.
        encoding: The encoding of text, by any name that Python knows, such as `"gbk"`.
        delimiter: What stands between cells: one character, `"tab"`, `"space"` for any run of
            spaces, or `"none"` for one label a line.
        quoting: `"none"` if quotes are characters like any other, `"minimal"` if they may enclose
            a cell, or `"all"` if they enclose all text, so that a bare `NA` is missing.
        skip_lines: How many lines of titles come before the table.
        header: False for text or a sheet whose first line is a row. Its columns are then named
            `"1"`, `"2"` and so on. True for a header that could be a row, such as pandas' `0`.
        row_names: Whether each row starts with a name that the header has no cell for.
        decimal: The decimal mark, `"."` or `","`.
        sheet: The sheet of a workbook, if several have the columns.
        array: The keys that lead to the records in a JSON document, such as `"splits.test"`, if
            several arrays have the columns.
        truth_format: `format` for the `truth_file` alone.
        truth_encoding: `encoding` for the `truth_file` alone.
        truth_delimiter: `delimiter` for the `truth_file` alone.
        truth_quoting: `quoting` for the `truth_file` alone.
        truth_skip_lines: `skip_lines` for the `truth_file` alone.
        truth_header: `header` for the `truth_file` alone.
        truth_row_names: `row_names` for the `truth_file` alone.
        truth_sheet: `sheet` for the `truth_file` alone.
        truth_array: `array` for the `truth_file` alone.

    >>> from pathlib import Path
    >>> _ = Path("labels.txt").write_text("cat cat\ndog cat\n")
    >>> score("labels.txt", "1", "2", header=False).rows.counted
    2
    """

    format: FileFormat | None
    encoding: str | None
    delimiter: str | None
    quoting: Quoting | None
    skip_lines: int | None
    header: bool
    row_names: bool
    decimal: str | None
    sheet: str | None
    array: str | None
    truth_format: FileFormat | None
    truth_encoding: str | None
    truth_delimiter: str | None
    truth_quoting: Quoting | None
    truth_skip_lines: int | None
    truth_header: bool
    truth_row_names: bool
    truth_sheet: str | None
    truth_array: str | None


class FileOptions(ReadOptions, total=False):
    """Those of the `DataOptions` that only files have."""

    truth_file: Path | None
    id: str | None
    pair_by_row: bool
    spelling: Spelling | None


class DataOptions(FileOptions, total=False):
    """The keywords that say which rows count, for every call that gives models labelled rows.

    They include the `ReadOptions`.

    Attributes:
        weights: The column of row weights.
        labels: The classes in order, with any that the truth may hold although a model lacks them.
        missing: With `"drop"`, a row that lacks its truth or any model's feature is left out for
            all. With `"wrong"`, a row that lacks a feature is a miss, and scores are not judged.
        ignore: A void label, or several. No model sees their rows.
        truth_file: A file, glob or folder to take the truth from, paired by `id` or by row.
        id: The column that the files share.
        pair_by_row: Pair row n with row n, in place of `id`.
        spelling: For `Cat` beside `cat`, as in `score`.

    >>> import tallymark
    >>> table = {"width": [2, 1], "height": [1, 1], "label": ["landscape", "lost"]}
    >>> tallymark.benchmark("ratio", table, ignore="lost").rows.ignored
    1
    """

    weights: str | None
    labels: Iterable[object] | None
    missing: Missing
    ignore: Ignore


def as_paths(paths: Path | Iterable[Path]) -> list[str]:
    """One path or several, as text."""
    several = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    for path in several:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"Expected paths only, not a {type(path).__name__} among them.")
    return [os.fspath(path) for path in several]


def as_names(names: str | Iterable[str] | None) -> list[str]:
    """The name of one column, or of several."""
    if isinstance(names, set | frozenset | dict):
        raise InputError(f"Columns go in a list, in their order, not in {quoted(names)}.")
    if names is None:
        return []
    several = [names] if isinstance(names, str) else list(names)
    for name in several:
        if not isinstance(name, str):
            raise InputError(f"A column is named by text, not by {quoted(name)}.")
    if len(set(several)) < len(several):
        raise InputError(f"The same column is given twice in {quoted(several)}.")
    return list(map(str, several))


def _as_values(wanted: Any) -> list[object]:
    """One value of `where`, or any collection of them."""
    if callable(wanted):
        raise InputError(Option("where"), " takes a value or a list of values, not a function.")
    values = wanted.tolist() if hasattr(wanted, "tolist") and np.ndim(wanted) else wanted
    is_one = isinstance(values, str | bytes) or not isinstance(values, Collection)
    return [values] if is_one else list(values)


def _as_names_or_all(names: str | Iterable[str] | bool | None) -> list[str] | bool:
    return names if isinstance(names, bool) else as_names(names)


def _layout(keywords: Mapping[str, Any], prefix: str) -> Layout:
    """The layout that the keywords with a prefix give, checked."""
    layout = Layout(*(keywords.get(prefix + name) for name in Layout._fields))
    for name, value in layout._asdict().items():
        option = Option(prefix + name)
        if value is None:
            continue
        if name in _CHOICES:
            check_choice(option.name, value, _CHOICES[name])
        elif name == "skip_lines":
            check_integer(option, value, 0)
        elif not isinstance(value, str):
            raise InputError(option, f" takes text, not {quoted(value)}.")
        elif name == "delimiter" and not _DELIMITER.fullmatch(value):
            problem = f" is one ASCII character, or tab, space or none, not {quoted(value)}."
            raise InputError(option, problem)
        elif name == "encoding":
            try:
                "a".encode(value)
            except (LookupError, ValueError):
                problem = f" takes a name such as utf-8, cp1251 or gbk, not {quoted(value)}."
                raise InputError(option, problem) from None
    return layout


@attrs.frozen(kw_only=True)
class Options:
    """The keywords of `score` and of the calls that run models, under their own names."""

    truth: str | None = None
    predicted: list[str] = attrs.field(default=None, converter=as_names)
    correct: list[str] = attrs.field(default=None, converter=as_names)
    scores: Mapping[Label, str | Sequence[str] | Mapping[str, str]] | None = None
    threshold: float | None = None
    logits: bool | None = None
    exact: bool = False
    multilabel: str | None = None
    indicators: bool = False
    where: Where | None = None
    counts: str | None = None
    by: list[str] = attrs.field(default=None, converter=as_names)
    cuts: Mapping[str, Cut] = attrs.Factory(
        lambda self: {name: cut for name in self.by if (cut := Cut.parse(name))}, takes_self=True
    )
    slices: list[str] | bool = attrs.field(default=None, converter=_as_names_or_all)
    groups: str | None = None
    missing_group: Label | None = None
    weights: str | None = None
    clusters: str | None = None
    labels: Iterable[object] | None = attrs.field(default=None, converter=reusable)
    missing: Missing = "raise"
    ignore: Ignore = attrs.field(default=None, converter=reusable)
    unlisted: Unlisted = "raise"
    spelling: Spelling | None = None
    max_classes: int | None = None
    truth_file: Path | None = None
    id: str | None = None
    pair_by_row: bool = False
    model_per_file: bool = False
    errors: Path | None = None
    scheduler: str | None = None
    progress: Progress | None = None
    layout: Layout = attrs.Factory(Layout)
    truth_layout: Layout = attrs.Factory(Layout)
    policy: Policy = attrs.field(
        init=False,
        default=attrs.Factory(
            lambda self: Policy.of(self.labels, self.missing, self.ignore, self.unlisted),
            takes_self=True,
        ),
    )

    @classmethod
    def of(cls, arguments: Mapping[str, Any], *kinds: type) -> "Options":
        """From a call's `locals()`, whose `**options` may be the keys of these `TypedDict`s."""
        keywords = arguments.get("options", {})
        if unknown := set(keywords).difference(*(kind.__annotations__ for kind in kinds)):
            raise TypeError(f"There is no keyword {listed(sorted(unknown))}.")
        fields = attrs.fields_dict(cls)
        given = {name: value for name, value in {**arguments, **keywords}.items() if name in fields}
        return cls(**given, layout=_layout(keywords, ""), truth_layout=_layout(keywords, "truth_"))

    def __attrs_post_init__(self) -> None:
        for name in ("truth", "weights", "counts", "clusters", "groups", "id"):
            if not isinstance(getattr(self, name), str | None):
                raise InputError(f"With files or several tables, {name} must be a column's name.")
        if column_names(self.truth_file) is not None:
            raise InputError(Option("truth_file"), " is a path. Join tables in memory yourself.")
        if not isinstance(self.where, Mapping | None):
            raise InputError('where maps a column to a value, as in where={"split": "test"}.')
        for name, rivals in _INCOMPATIBLE.items():
            for rival in rivals.split():
                if getattr(self, name) and getattr(self, rival):
                    raise InputError(Option(name), " does not go with ", Option(rival), ".")
        check_choice("logits", self.logits, (True, False, None))
        check_choice("spelling", self.spelling, (*SPELLINGS, None))
        check_integer(Option("max_classes"), 1 if self.max_classes is None else self.max_classes, 1)
        if not isinstance(self.multilabel, str | None) or self.multilabel == "":
            raise InputError(
                Option("multilabel"), " is the text that stands between a cell's labels."
            )
        threshold = self.threshold
        if threshold is not None and not (isinstance(threshold, Real) and threshold == threshold):
            raise InputError(Option("threshold"), f" must be a number, not {quoted(threshold)}.")

    @property
    def wanted(self) -> dict[str, WhereFilter]:
        """What `where` keeps of each of its columns."""
        spelling: Spelling = "keep" if self.spelling == "keep" else "merge"
        where = self.where or {}
        return {name: WhereFilter(_as_values(values), spelling) for name, values in where.items()}

    @property
    def extras(self) -> list[str]:
        """The columns that say something of a row, but are neither its truth nor a model's."""
        grouping = (self.cuts[name].column if name in self.cuts else name for name in self.by)
        slices = self.slices if isinstance(self.slices, list) else ()
        named = *grouping, self.groups, self.weights, self.counts, self.clusters, *slices
        named += tuple(self.wanted)
        return list(dict.fromkeys(filter(None, named)))

    @property
    def extras_and_id(self) -> list[str]:
        return [*self.extras, *as_names(self.id)]

    def for_columns(self, has: Callable[[str], bool]) -> "Options":
        """The options for data that `has` these columns. One really called `score:1` is no cut."""
        cuts = {name: cut for name, cut in self.cuts.items() if not has(name)}
        return self if cuts == self.cuts else attrs.evolve(self, cuts=cuts)

    def job(self, of_files: bool, **more: Any) -> Job:
        """The options that give counted values their meaning. Only files are tidied by default."""
        group = self.missing_group
        return Job(
            labels=self.policy.order.labels if self.policy.order else None,
            missing=self.missing,
            ignore=tuple(sorted(self.policy.ignore, key=str)),
            unlisted=self.unlisted,
            missing_group=None if group is None else as_labels([group], "missing_group")[0],
            threshold=None if self.threshold is None else repr(float(self.threshold)),
            logits=None if self.logits is None else bool(self.logits),
            multilabel=self.multilabel,
            spelling=self.spelling or ("ask" if of_files else None),
            max_classes=None if self.max_classes is None else int(self.max_classes),
            **more,
        )
