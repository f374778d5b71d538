"""The stored form of a report. msgspec checks it on the way in, and spells it on the way out.

A key that a release adds has a default, so that what earlier releases stored still opens.
"""

import math
from typing import Any, Literal, TypeAlias

import attrs
import msgspec

from tallymark.errors import InputError, plural
from tallymark.evidence.stored import StoredEvidence, builtins
from tallymark.inputs.documents import FORMAT, checked_document, to_json
from tallymark.pipeline.origin import Origin
from tallymark.render.tables import Record
from tallymark.slices.conditions import Slice
from tallymark.uncertainty.bounds import Interval, Unseen

REPORT_FORMAT = 2
"""Format 1 has no `evidence`, and is otherwise the same."""

Label: TypeAlias = str | int | bool
Number: TypeAlias = float | Literal["inf", "-inf"] | None
"""JSON has no NaN and no infinity, so an undefined value is null, and an infinite one is text."""
Key: TypeAlias = Label | tuple[Label, ...]
Columns: TypeAlias = dict[str, list[Any]]


SET_ASIDE = "fitted", "validation", "unused"
"""The fields of `RowCounts` for rows that a split keeps out of the figures."""


@attrs.frozen
class RowCounts(Record):
    """What became of the rows: `read` is the sum of all the others.

    `read` and `counted` are None where only weights, and not the rows behind them, are known.

    Attributes:
        read: All the rows.
        counted: Those that the figures come from.
        dropped: Those that were left out for a missing value.
        ignored: Those that were left out for a void label.
        fitted: Those that models were fitted on, and so were not scored on.
        validation: Those that only chose among the models.
        unused: Those that a balanced split had no use for.

    >>> rows = score({"truth": [0, 1, None], "predicted": [0, 1, 1]}, missing="drop").rows
    >>> rows.read, rows.counted, rows.dropped, rows.ignored
    (3, 2, 1, 0)
    """

    read: int | None
    counted: int | None
    dropped: int
    ignored: int
    fitted: int = 0
    validation: int = 0
    unused: int = 0

    def _known(self) -> dict[str, int | None]:
        """The numbers by name, without those of a split if there was none."""
        counts = attrs.asdict(self)
        return {name: rows for name, rows in counts.items() if rows or name not in SET_ASIDE}

    def __str__(self) -> str:
        words = {"fitted": "fitted on", "validation": "for validation"}
        _, *parts = self._known().items()  # The first is `read`, which is the sum of the others.
        fates = ", ".join(f"{rows:,} {words.get(fate, fate)}" for fate, rows in parts if rows)
        read = "Rows" if self.read is None else f"{plural(self.read, 'row')} read"
        return f"{read}: {fates or 'none counted'}"


@attrs.frozen(getstate_setstate=False)
class Check(Record):
    """The outcome of one requirement for one model, overall or in one group.

    Attributes:
        rule: The rule as it was written.
        subject: The model, and the group if any.
        passed: Whether the rule was shown to hold.
        detail: The value or interval that was found, or why there is none.
        remark: On a rule's worst failure, what the figures of all the rows would not show.
        source: The file that the rule came from, if it was not passed to the job.

    >>> report = score({"truth": [0, 1, 1, 1], "predicted": [0, 1, 1, 0]})
    >>> (check,) = report.check("accuracy>=0.8")
    >>> check.subject, check.passed, check.detail
    ('predicted', False, '0.75')
    """

    rule: str
    subject: str
    passed: bool
    detail: str
    remark: str = ""
    source: str = ""

    def __getstate__(self) -> dict[str, Any]:
        return attrs.asdict(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may lack the attributes that later releases added."""
        Check.__init__(self, **state)


@attrs.frozen
class Place(Record):
    """One line of a ranking.

    Attributes:
        name: The model.
        value: Its value of the metric, or None if that is undefined.
        interval: That value's interval, if it has one.
        p_value: Of its test against the best, corrected for the best having been picked. None for
            the best, and where no test is possible.
        worse: Whether it is shown to be worse than the best.

    >>> table = {"truth": [0, 1], "a": [0, 0], "b": [0, 1]}
    >>> best = score(table, predicted=["a", "b"]).ranking[0]
    >>> best.name, best.value
    ('b', 1.0)
    """

    name: str
    value: float | None
    interval: Interval | None
    p_value: float | None
    worse: bool


class StoredPlace(msgspec.Struct, frozen=True):
    """One model's place in the ranking."""

    name: str
    value: Number
    interval: Interval | None
    p_value: float | None
    worse: bool

    @classmethod
    def of(cls, place: Place) -> "StoredPlace":
        return cls(place.name, as_number(place.value), place.interval, place.p_value, place.worse)

    def place(self) -> Place:
        value = None if self.value is None else float(self.value)
        return Place(self.name, value, self.interval, self.p_value, self.worse)


class Run(msgspec.Struct, Record, frozen=True, kw_only=True, omit_defaults=True):
    """What is known of a model that was run. Times leave out a warm-up on a few rows.

    Attributes:
        parameters: The model's parameters, if it tells them.
        rows_per_second: How quickly it predicted.
        fit_seconds: How long it took to fit, if it was fitted.
        validation_score: Its objective on the validation rows, if there were any.

    >>> report = benchmark({"ratio": load_model("ratio")}, sample_paintings(200))
    >>> report.results["ratio"].run.rows_per_second > 0
    True
    """

    parameters: dict[str, Any] | None = None
    rows_per_second: float | None = None
    fit_seconds: float | None = None
    validation_score: float | None = None


class StoredGroup(msgspec.Struct, frozen=True, omit_defaults=True):
    """One model's figures in one group."""

    group: Key
    matrix: dict[str, Any] | None
    metrics: dict[str, Number] = {}
    true_classes: tuple[Label, ...] = ()
    tally: dict[str, Any] | None = None
    multilabel: dict[str, Any] | None = None
    lost_classes: tuple[Label, ...] = ()

    @property
    def key(self) -> Key:
        group = self.group
        return group[0] if isinstance(group, tuple) and len(group) == 1 else group


class StoredGap(msgspec.Struct, frozen=True):
    """The largest gap between groups, and the interval of the surest."""

    metric: str
    value: Number
    highest: Key | None
    lowest: Key | None
    undefined: tuple[Key, ...]
    interval: Interval | None


class StoredComparison(msgspec.Struct, frozen=True, omit_defaults=True):
    """The test of a model against the first."""

    against: str
    metric: str
    difference: Interval
    p_value: float
    verdict: Literal["better", "worse", "inconclusive"]
    won: int | float | None = None
    lost: int | float | None = None
    higher_is_better: bool = True
    changes: tuple[tuple[Label, int | float, int | float], ...] = ()
    """Each class, with the rows that it won and lost."""
    uncorrected_p_value: float | None = None


class StoredResult(Run, frozen=True, kw_only=True, omit_defaults=True):
    """One model's part of a stored report."""

    name: str
    matrix: dict[str, Any] | None
    metrics: dict[str, Number] = {}
    true_classes: tuple[Label, ...] = ()
    tally: dict[str, Any] | None = None
    multilabel: dict[str, Any] | None = None
    intervals: dict[str, Interval | None] = {}
    classes: Columns | None = None
    top_confusions: list[tuple[Label, Label, Any]] | None = None
    by: tuple[str, ...] = ()
    groups: tuple[StoredGroup, ...] = ()
    gap: StoredGap | None = None
    positive: Label | None = None
    pooled: bool = False
    scores: Columns | None = None
    comparison: StoredComparison | None = None
    slices: tuple[Slice, ...] | None = None
    regressions: tuple[Slice, ...] | None = None
    lost_classes: tuple[Label, ...] = ()

    def __post_init__(self) -> None:
        keys = (stored.group for stored in self.groups)
        widths = {len(key) if isinstance(key, tuple) else 1 for key in keys}
        has_rows = bool(self.matrix and self.matrix.get("cells"))
        if widths - {len(self.by)} or (self.by and has_rows and not widths):
            raise ValueError('Each group must have a value for each column of "by"')


class StoredReport(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The top level of a stored report."""

    format: int
    results: tuple[StoredResult, ...]
    notes: tuple[str, ...] | None = None
    title: str = "Saved results"
    metrics: tuple[str, ...] = ()
    level: float = 0.95
    seed: int = 0
    unseen: Unseen | None = None
    min_group: int = 0
    without: tuple[str, ...] = ()
    spelling: Literal["ask", "merge", "keep"] | None = "ask"
    rows: RowCounts | None = None
    named_classes: tuple[Label, ...] = ()
    ranking: tuple[StoredPlace, ...] = ()
    chosen: str | None = None
    reported_rows: tuple[int, ...] | None = None
    requirements: tuple[Check, ...] = ()
    passed: bool | None = None
    origin: Origin | None = None
    usual_metric: bool = False
    caveats: tuple[str, ...] = ()
    evidence: StoredEvidence | None = None

    def __post_init__(self) -> None:
        if not self.results or len({result.name for result in self.results}) < len(self.results):
            raise ValueError('"results" must list each model once')


def read_report(parsed: object) -> StoredReport:
    """The report in a JSON object. A bare matrix is a report of one model with no name."""
    document = checked_document(parsed, "a saved result", newest=REPORT_FORMAT)
    if "results" not in document:
        document = {"format": FORMAT, "results": [{"name": "", "matrix": document}]}
    try:
        return msgspec.convert(document, StoredReport)
    except msgspec.ValidationError as error:
        raise InputError(f"This JSON is not a saved result: {error}.") from None


def report_text(report: StoredReport) -> str:
    """Strict JSON, in ASCII."""
    document = builtins(report) | {"spelling": report.spelling}
    if report.rows is not None:
        document["rows"] = report.rows._known()
    return to_json(document)


def as_number(value: Any) -> Any:
    """A value as JSON can hold it: NaN becomes None, and an infinity becomes text."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def as_float(value: Number) -> float:
    """The float that `as_number` stored."""
    return math.nan if value is None else float(value)
