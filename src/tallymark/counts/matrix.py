"""`ConfusionMatrix`: the counts, and everything that is read off them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple, cast, overload

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Counts, Floats
from tallymark._engine.sums import Total
from tallymark.catalogue import HEADLINES, Metric, find_count_metric
from tallymark.catalogue.of_counts import Rate
from tallymark.counts import display
from tallymark.counts.per_class import PerClass, PerClassRate, Rated
from tallymark.counts.squares import read_square
from tallymark.errors import InputError, check_choice, quoted
from tallymark.evidence.clusters import Clusters
from tallymark.evidence.columns import CodedColumn
from tallymark.evidence.count_table import PREDICTED, TRUTH, CountTable
from tallymark.evidence.resolve import resolve
from tallymark.inputs.column import Order
from tallymark.inputs.containers import Column
from tallymark.inputs.documents import parse_json, to_json
from tallymark.inputs.policy import Policy
from tallymark.inputs.values import L, L_co, Label
from tallymark.metrics import formulas
from tallymark.metrics.cells import Cells, as_codes
from tallymark.metrics.formulas import Outcomes
from tallymark.render.tables import DisplayTable

AS_COUNTED = Policy(missing="wrong")
"""The policy that leaves the table of a matrix as it is. A missing prediction there is a miss."""


class Sampling(NamedTuple):
    """What an interval needs to know of a matrix whose rows have weights or clusters.

    Attributes:
        cells: The cells, with an entry for each cluster if there are clusters.
        squares: The sum of the squared weights of each entry, if it is known.
        clusters: The cluster of each entry.
    """

    cells: Cells
    squares: Array | None
    clusters: Clusters | None


@attrs.frozen(slots=False, eq=False, repr=False)
class ConfusionMatrix(Rated[L_co, PerClassRate[L_co]], Generic[L_co]):
    """How often each true class (rows) was predicted as each class (columns).

    Get one from `confusion`, `evaluate`, `from_counts` or `from_json`. Only the non-empty cells
    are kept, so the number of classes is no limit. An undefined metric is NaN.

    Attributes:
        labels: The classes, in the order of the rows and columns.
        declared_order: Whether someone chose that order, as opposed to it being sorted.
        dropped: How many rows `missing="drop"` left out.
        ignored: How many rows `ignore=` left out.
        elementwise: Whether it counts the elements of arrays of several dimensions, such as masks.
            Those are not independent rows, so `interval` needs them counted with `clusters=`.

    >>> matrix = confusion(["cat", "cat", "dog"], ["cat", "dog", "dog"])
    >>> matrix.counts.tolist(), matrix.recall["cat"]
    ([[1, 1], [0, 1]], 0.5)
    """

    labels: tuple[L_co, ...]
    _cells: Cells
    declared_order: bool = False
    dropped: int = 0
    ignored: int = 0
    elementwise: bool = False
    _sampling: Sampling | None = None
    _lost_strays: bool = False

    @overload
    @staticmethod
    def from_counts(counts: Column, labels: Sequence[L]) -> "ConfusionMatrix[L]": ...
    @overload
    @staticmethod
    def from_counts(
        counts: Column, labels: Iterable[object] | None = None
    ) -> "ConfusionMatrix[Label]": ...
    @staticmethod
    def from_counts(
        counts: Column, labels: Iterable[object] | None = None
    ) -> "ConfusionMatrix[Label]":
        """A matrix from a square of counts, with the truth in rows.

        Labels default to 0, 1, and so on. A `pandas.crosstab` is read by its row and column names.

        Args:
            counts: A square of numbers from 0 up: nested lists, an array or a data frame.
            labels: The classes of its rows and columns, in order.

        Returns:
            The matrix.

        >>> ConfusionMatrix.from_counts([[3, 1], [2, 4]], ["ham", "spam"]).recall["ham"]
        0.75
        """
        return ConfusionMatrix(*read_square(counts, labels), labels is not None)

    @staticmethod
    def from_json(text: str | bytes) -> "ConfusionMatrix[Label]":
        """The matrix that `to_json` wrote.

        Args:
            text: The JSON itself, not a path.

        Returns:
            An equal matrix.

        >>> matrix = confusion([0, 1], [1, 1])
        >>> ConfusionMatrix.from_json(matrix.to_json()) == matrix
        True
        """
        return matrix_from_document(parse_json(text))

    def to_json(self) -> str:
        """All that the matrix knows, as JSON with a format number.

        Returns:
            ASCII text that `from_json` reads.

        >>> confusion([0, 1], [1, 1]).to_json()
        '{"format": 1, "labels": [0, 1], ...}'
        """
        return to_json(document_of(self))

    @staticmethod
    def merged(matrices: "Iterable[ConfusionMatrix[L]]") -> "ConfusionMatrix[L]":
        """The sum of any number of matrices. Classes are matched by label, not by position.

        Args:
            matrices: The matrices, in any iterable.

        Returns:
            The matrix of all their rows.

        >>> ConfusionMatrix.merged([confusion(["a"], ["a"]), confusion(["b"], ["a"])]).accuracy
        0.5
        """
        total = Total[CountTable]()
        for matrix in matrices:
            if not isinstance(matrix, ConfusionMatrix):
                raise InputError(f"Only confusion matrices can be merged, not {quoted(matrix)}.")
            total = total.plus(table_of(matrix))
        summed = resolve(CountTable.sum(total.parts or [_EMPTY_TABLE]), AS_COUNTED)
        return matrix_of(summed.coded(PREDICTED))

    def __add__(self: "ConfusionMatrix[L]", other: "ConfusionMatrix[L]") -> "ConfusionMatrix[L]":
        if not isinstance(other, ConfusionMatrix):
            return NotImplemented
        return self.merged((self, other))

    @cached_property
    def cells(self) -> Cells:
        """The non-empty cells, as read-only arrays of true codes, predicted codes and counts.

        A code is a position in `labels`, and the code past the last is a missing prediction.

        >>> confusion([0, 0, 1], [1, 1, 1]).cells.counts.tolist()
        [2, 1]
        """
        _, truth, predicted, counts = self._cells
        for array in (truth, predicted, counts):
            array.setflags(write=False)
        return self._cells

    @cached_property
    def outcomes(self) -> Outcomes:
        """Read-only arrays `tp`, `fp`, `fn` and `tn`, for a metric of your own.

        Each has an entry for each of the `labels`, and a last one for the missing prediction.

        >>> ConfusionMatrix.from_counts([[3, 1], [2, 4]]).outcomes.fp.tolist()
        [2.0, 1.0, 0.0]
        """
        return self.cells.outcomes()

    @cached_property
    def counts(self) -> Counts:
        """The square of counts, read-only, with the truth in rows.

        Missing predictions are not in it: see `missing_predictions`.

        >>> confusion([0, 0, 1], [1, 1, 1]).counts.tolist()
        [[0, 2], [0, 1]]
        """
        square = self.cells.square()
        square.flags.writeable = False
        return square

    @property
    def total(self) -> float:
        """The number of rows, or the sum of their weights.

        >>> confusion([0, 1], [1, 1], weights=[2, 0.5]).total
        2.5
        """
        return cast(float, self._cells.counts.sum().item())

    @property
    def weighted(self) -> bool:
        """Whether the counts are sums of weights, not numbers of rows.

        >>> confusion([0, 1], [1, 1], weights=[2, 0.5]).weighted
        True
        """
        return self._cells.counts.dtype.kind == "f"

    @property
    def clusters(self) -> str:
        """How many clusters the rows are in, such as `"1,502 artists"`. Empty without `clusters=`.

        The count is exact up to 4,096, and says "about" or "over" past that.

        >>> confusion([0, 1, 1], [0, 1, 0], clusters=["ann", "ann", "bo"]).clusters
        '2 clusters'
        """
        clusters = self._sampling.clusters if self._sampling else None
        return clusters.described() if clusters else ""

    def normalized(self, by: Literal["truth", "predicted", "all"] = "truth") -> Floats:
        """Each cell as a share of its true class, of its predicted class, or of all rows.

        Args:
            by: What sums to 1: each row (`"truth"`), each column (`"predicted"`) or `"all"`.

        Returns:
            A square with the truth in rows, and NaN where there is nothing to share.

        >>> ConfusionMatrix.from_counts([[3, 1], [2, 4]]).normalized("predicted").tolist()
        [[0.6, 0.2], [0.4, 0.8]]
        """
        check_choice("by", by, ("truth", "predicted", "all"))
        if by == "predicted":
            return formulas.share(self.counts.astype(np.float64), self.counts.sum(0, np.float64))
        rows = self.support.array[:, None] if by == "truth" else np.array(float(self.total))
        return formulas.share(self.counts.astype(np.float64), rows)

    def top_confusions(self, n: int = 10) -> list[tuple[L_co, L_co, float]]:
        """The `n` commonest errors as (truth, predicted, count), largest first.

        Args:
            n: How many to give at most.

        Returns:
            The errors. Missing predictions are not among them.

        >>> ConfusionMatrix.from_counts([[3, 1], [2, 4]]).top_confusions(1)
        [(1, 0, 2)]
        """
        if n < 0:
            raise InputError(f"n must be 0 or more, not {n}.")
        size, truth, predicted, counts = self.cells
        errors = np.flatnonzero((truth != predicted) & (predicted < size))
        if 0 < n < len(errors):
            errors = errors[counts[errors] >= np.partition(counts[errors], -n)[-n]]
        top = errors[np.argsort(-counts[errors], kind="stable")[:n]]
        return [(self.labels[truth[i]], self.labels[predicted[i]], counts[i].item()) for i in top]

    def metric(self, name: str | Metric) -> float:
        """Any metric, by a name such as `"mcc"` or `"recall[portrait]"`, or as a `Metric`.

        Args:
            name: The name of a metric of predicted labels, or a metric of your own.

        Returns:
            Its value, or NaN where it is undefined.

        >>> ConfusionMatrix.from_counts([[3, 1], [2, 4]]).metric("recall[0]")
        0.75
        """
        return find_count_metric(name)._of(self)

    def _with_cells(self, cells: Cells) -> "ConfusionMatrix[L_co]":
        """A matrix of the same classes with other counts."""
        return ConfusionMatrix(self.labels, cells, self.declared_order, 0, 0, self.elementwise)

    @property
    def accuracy(self) -> float:
        """Share of rows that were right. From 0 to 1.

        >>> round(ConfusionMatrix.from_counts([[3, 1], [2, 4]]).accuracy, 3)
        0.7
        """
        return self.metric("accuracy")

    @property
    def balanced_accuracy(self) -> float:
        """Mean recall of the classes that have true rows. From 0 to 1.

        >>> round(ConfusionMatrix.from_counts([[3, 1], [2, 4]]).balanced_accuracy, 3)
        0.708
        """
        return self.metric("balanced_accuracy")

    @property
    def geometric_mean(self) -> float:
        """Geometric mean of the recalls of the classes that have true rows. From 0 to 1.

        >>> round(ConfusionMatrix.from_counts([[3, 1], [2, 4]]).geometric_mean, 3)
        0.707
        """
        return self.metric("geometric_mean")

    @property
    def youden_j(self) -> float:
        """Balanced accuracy, rescaled so that 0 is chance: for two classes, both recalls less 1.

        >>> round(ConfusionMatrix.from_counts([[3, 1], [2, 4]]).youden_j, 3)
        0.417
        """
        return self.metric("youden_j")

    @property
    def mcc(self) -> float:
        """Matthews correlation of truth and prediction. From -1 to 1; 0 is chance.

        >>> round(ConfusionMatrix.from_counts([[3, 1], [2, 4]]).mcc, 3)
        0.408
        """
        return self.metric("mcc")

    @property
    def kappa(self) -> float:
        """Cohen's kappa: agreement beyond chance. From -1 to 1; 0 is chance.

        >>> round(ConfusionMatrix.from_counts([[3, 1], [2, 4]]).kappa, 3)
        0.4
        """
        return self.metric("kappa")

    @property
    def linear_kappa(self) -> float:
        """Kappa where an error costs its distance in the label order, which must be meant.

        >>> round(ConfusionMatrix.from_counts([[3, 1], [2, 4]]).linear_kappa, 3)
        0.4
        """
        return self.metric("linear_kappa")

    @property
    def quadratic_kappa(self) -> float:
        """Kappa where an error costs its squared distance in the label order.

        >>> round(ConfusionMatrix.from_counts([[3, 1], [2, 4]]).quadratic_kappa, 3)
        0.4
        """
        return self.metric("quadratic_kappa")

    @cached_property
    def missing_predictions(self) -> PerClass[L_co]:
        """The true rows of each class that had no prediction, and count as misses.

        >>> dict(confusion([0, 1], [0, None], missing="wrong").missing_predictions)
        {0: 0, 1: 1}
        """
        return self._sum_by_truth("missing_predictions", self.cells.predicted == self.cells.size)

    def to_dict(self, prefix: str = "") -> dict[str, float]:
        """The headline metrics as flat floats, for an experiment tracker.

        Args:
            prefix: What each key starts with.

        Returns:
            Each headline metric, and how many rows were dropped and ignored.

        >>> ConfusionMatrix.from_counts([[3, 1], [1, 3]]).to_dict("val/")["val/accuracy"]
        0.75
        """
        left_out = {"rows_dropped": self.dropped, "rows_ignored": self.ignored}
        flat = {name: self.metric(name) for name in HEADLINES} | left_out
        return {prefix + name: float(value) for name, value in flat.items()}

    def _support(self) -> PerClass[L_co]:
        return self._sum_by_truth("support", slice(None))

    def _sum_by_truth(self, name: str, chosen: Array | slice) -> PerClass[L_co]:
        """Sum the chosen cells by their true class."""
        size, truth, _, counts = self.cells
        sums = np.zeros(size, counts.dtype)
        np.add.at(sums, truth[chosen], counts[chosen])
        return PerClass(name, self.labels, sums, *self._presence)

    def _rate(self, rate: Rate) -> PerClassRate[L_co]:
        # The last entry of the outcomes is that of the missing prediction, which is not a class.
        numerators, denominators = (term[:-1] for term in rate.fraction(self.outcomes))
        values = formulas.share(numerators, denominators)
        return PerClassRate(
            rate.name,
            self.labels,
            values,
            *self._presence,
            rate.worst,
            numerators=numerators,
            denominators=denominators,
        )

    @cached_property
    def _presence(self) -> tuple[Floats, Floats]:
        """Each class's support, and whether it occurs at all. Averages are weighted by these."""
        return formulas.support(self.outcomes)[:-1], formulas.occurs(self.outcomes)[:-1]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ConfusionMatrix):
            return NotImplemented
        same_cells = map(np.array_equal, self._cells[1:], other._cells[1:])
        same_unit = self.weighted == other.weighted or not self.total  # zero is zero in any unit
        same_rows = (self.labels, self.dropped) == (other.labels, other.dropped)
        return same_rows and same_unit and all(same_cells)

    def __hash__(self) -> int:
        return hash((self.labels, self.dropped, len(self._cells.counts)))

    def __getstate__(self) -> dict[str, object]:
        return document_of(self, packed=True)

    def __setstate__(self, document: dict[str, object]) -> None:
        vars(self).update(vars(matrix_from_document(document)))

    def _tables(self) -> list[DisplayTable]:
        return display.matrix_tables(self)


# A pickle then names only the public class, and outlives any move of this module.
ConfusionMatrix.__module__ = "tallymark"


def matrix_of(table: CountTable) -> ConfusionMatrix[Any]:
    """The matrix of a table of the truth and one model, both coded by their classes."""
    table = table.filled()
    truth, predicted = table.columns.values()
    labels, declared = truth.orders[0]
    cells = Cells(len(labels), as_codes(truth.codes), as_codes(predicted.codes), table.counts)
    sampling = None
    if table.clusters is not None or table.squares is not None:
        sampling = Sampling(cells, table.squares, table.clusters)
        cells = Cells.summed(*cells)
    return ConfusionMatrix(
        labels,
        cells,
        declared,
        table.dropped,
        table.ignored,
        table.elementwise,
        sampling,
        table.lost_strays,
    )


def table_of(matrix: ConfusionMatrix[Any]) -> CountTable:
    """The table that `matrix_of` makes this matrix from."""
    cells, squares, clusters = matrix._sampling or (matrix.cells, None, None)
    orders = (Order(matrix.labels, matrix.declared_order),) if matrix.labels else ()
    columns = {
        TRUTH: CodedColumn("truth", cells.truth, matrix.labels, orders),
        PREDICTED: CodedColumn("predicted", cells.predicted, [*matrix.labels, None], orders),
    }
    rows, weights = (None, cells.counts) if matrix.weighted else (cells.counts, None)
    return CountTable(
        columns,
        rows,
        weights,
        squares,
        clusters,
        matrix.elementwise,
        matrix.dropped,
        matrix.ignored,
        matrix._lost_strays,
    )


def document_of(matrix: ConfusionMatrix[Any], *, packed: bool = False) -> dict[str, Any]:
    """The JSON object of a matrix. For a pickle, its tables are `packed` as bytes."""
    from tallymark.counts import stored  # msgspec is slow to import

    order = Order(matrix.labels, matrix.declared_order)
    return stored.matrix_document(order, matrix.cells, table_of(matrix), packed=packed)


def matrix_from_document(document: object) -> ConfusionMatrix[Label]:
    """The matrix that `document_of` described."""
    from tallymark.counts import stored

    return matrix_of(stored.read_matrix(document))


_EMPTY_MATRIX = ConfusionMatrix((), Cells(0, *np.zeros((3, 0), np.int32)))
_EMPTY_TABLE = table_of(_EMPTY_MATRIX)._replace(rows=np.zeros(0, np.int64))
