"""How a sample's rows were drawn: alone or in clusters, and with what weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import attrs
import numpy as np

from tallymark._engine.arrays import Array
from tallymark._engine.sums import ranks
from tallymark.catalogue.forms import Form, Summed
from tallymark.errors import InputError, Option, TooFewRowsError, plural
from tallymark.evidence.clusters import Clusters
from tallymark.inputs.numbers import seeded
from tallymark.metrics import formulas
from tallymark.metrics.formulas import Outcomes
from tallymark.uncertainty.bounds import FEWEST
from tallymark.uncertainty.rule import Units, kish

F = TypeVar("F", bound=Form)
RESAMPLES = 500
_FEWEST_ROWS_A_CLASS = 3
# How many classes of an average may hang on one row, as multiples of the square root of the number
# of classes. The second limit is for metrics that one row can make jump.
_MOST_LONE_ROWS = 3
_MOST_JUMPS = 0.5
_MOST_CLASSES_HELD = 3
_MOST_CLUSTERS_COPIED = 100
_LEAST_TOTAL_WEIGHT = 1e-100
_ALIKE = 1 + 1e-8  # numbers whose ratio is below this differ only by rounding


class SampledRows(NamedTuple):
    """Entries that each stand for some rows of one weight.

    Only the sums of an entry's weights and of their squares are kept. Its rows are taken to have
    the one weight that would give both.

    Attributes:
        counts: The rows of each entry, or their weight.
        row_weights: What one of an entry's rows weighs.
        repeats: How many rows an entry stands for.
        clusters: The cluster of each entry, with no gaps in the codes. It is None if there are no
            clusters, or if each has only one row.
    """

    counts: Array
    row_weights: Array
    repeats: Array
    clusters: Clusters | None

    @classmethod
    def of(cls, counts: Array, squares: Array | None, clusters: Clusters | None) -> "SampledRows":
        row_weights: Array
        if squares is None:
            row_weights = np.broadcast_to(1, len(counts))
            repeats = counts.astype(np.float64)
        else:
            if counts.sum() < _LEAST_TOTAL_WEIGHT:  # their squares underflow
                raise InputError(
                    f"Weights that add up to less than {_LEAST_TOTAL_WEIGHT:g} are too small for "
                    "an interval or a test. Multiply them all by one number."
                )
            row_weights = np.where(squares > 0, squares / counts, counts)
            repeats = (counts / row_weights).round(9)
        if clusters is not None:
            clusters = clusters.by_row()
            rows = np.bincount(clusters.codes, repeats, len(clusters.keys))
            used = rows > 0
            if not used.all():
                clusters = clusters._replace(
                    codes=ranks(used)[clusters.codes], keys=clusters.keys[used]
                )
            clusters = clusters if rows.max() > _ALIKE else None
        return cls(counts, row_weights, repeats, clusters)

    @property
    def is_plain(self) -> bool:
        """Whether these are independent rows of equal weight."""
        if self.clusters or self.row_weights.max() > self.row_weights.min() * _ALIKE:
            return False
        return self.counts.dtype.kind == "i" or np.allclose(
            self.repeats, self.repeats.round(), rtol=1e-9, atol=0
        )

    def units(self, denominators: Array | int = 1, fewest_rows: int = FEWEST) -> Units:
        """The rows, or else their clusters. For a rate, pass what each row adds to its total."""
        repeats = self.repeats
        sizes = np.multiply(self.row_weights, denominators, dtype=np.float64)
        effective_rows = kish(sizes, repeats)
        if self.clusters is None:
            count = round(repeats.sum())
            if count < fewest_rows:
                raise TooFewRowsError(f"it needs {fewest_rows} rows or more, and there are {count}")
            return Units(sizes, repeats, effective_rows)
        totals: Array = np.bincount(self.clusters.codes, repeats * sizes)
        bearing = np.count_nonzero(totals)
        if bearing < FEWEST:
            raise TooFewRowsError(
                f"it needs {FEWEST} clusters or more that bear on it, and there are {bearing}"
            )
        clusters = self.clusters._replace(codes=np.arange(len(totals)))
        return Units(totals, np.ones(len(totals)), effective_rows, clusters)

    def unseen_weights(self, truth: Array, classes: int) -> Array:
        """The weight of an unseen row of each class.

        It is that of the heaviest row, unless every row's weight follows from its true class.
        """
        weights = np.full(classes, float(self.row_weights.max()))
        if self.row_weights.min() < weights[0]:
            by_class = weights.copy()
            by_class[truth] = self.row_weights
            if np.allclose(by_class[truth], self.row_weights, rtol=_ALIKE - 1, atol=0):
                return by_class
        return weights

    def resampled(self, seed: int) -> Iterator[Array]:
        """The counts of each bootstrap resample of the units."""
        random = seeded(seed)
        repeats = self.repeats
        rows = round(repeats.sum())
        for _ in range(RESAMPLES):
            if self.clusters is None:
                yield random.multinomial(rows, repeats / repeats.sum()) * self.row_weights
            else:
                count = len(self.clusters.keys)
                times = np.bincount(random.integers(count, size=count), minlength=count)
                yield self.counts * times[self.clusters.codes]

    def with_copies(self) -> Iterator[Array]:
        """The counts with one cluster doubled. Each costs a call, so only the largest are tried."""
        if self.clusters is not None:
            codes = self.clusters.codes
            largest_first = np.argsort(-np.bincount(codes, self.counts), kind="stable")
            for code in largest_first[:_MOST_CLUSTERS_COPIED]:
                yield self.counts * (1 + (codes == code))


def sensitive_classes(weights: Array, *sizes: Array) -> Array:
    """The codes of the classes in which one more row matters most.

    Of many classes, these are the three smallest by each of the `sizes`, and the one whose unseen
    row has the largest of the `weights`.
    """
    if len(weights) <= 6:
        return np.arange(len(weights))
    # Rounding must not break a tie, or the order of the rows could.
    weights, *shares = ((values / (values.max() or 1)).round(9) for values in (weights, *sizes))
    codes: list[Array] = []
    for size, share in zip(sizes, shares, strict=True):
        codes.extend(np.where(size > 0, share, np.inf).argsort(kind="stable")[:3])
    if np.ptp(weights) > 0:
        codes.append((weights * (sizes[0] > 0)).argmax())
    return np.unique(codes)


def unseen_rows(
    weights: Array,
    support: Array,
    predicted_totals: Sequence[Array],
    costly: Sequence[int],
    for_one_class: bool,
) -> list[Array]:
    """The codes of the truth and of each model, in the rows that could move a metric furthest.

    `support` is the size of each true class, and `predicted_totals` how much each model predicted
    of it. A label that is never true is no row's truth, and no row adds a class to an average.
    """
    is_costly = np.isin(np.arange(len(support)), costly)
    sensitive = sensitive_classes(weights, support, *predicted_totals)
    tried = np.union1d(sensitive, is_costly.nonzero()[0])
    truths = tried[support[tried] > 0]
    predictions = [tried[(support + totals + is_costly)[tried] > 0] for totals in predicted_totals]

    def at_least_two(codes: Array) -> Array:
        """A lone code is joined by the code of no class, so that a row can be wrong."""
        return codes if len(codes) > 1 else np.append(codes, len(support))

    choices = at_least_two(truths) if for_one_class else truths, *map(at_least_two, predictions)
    return [codes.ravel() for codes in np.meshgrid(*choices)]


def for_class_sizes(form: F, rows: Outcomes) -> F:
    """The form in which to leave units out, given how many rows each class has.

    A few classes of one row are held fixed, since the unseen row allows for them. More drop out in
    turn, which measures their spread. Very many have a bias that the jackknife cannot find.
    """
    if not (isinstance(form, Summed) and (form.weighs_classes_equally or form.jumping)):
        return form
    support = formulas.support(rows)
    classes = int(np.count_nonzero(support))
    advice = "Add rows, or use a metric that counts every row alike, such as accuracy"
    if round(support.sum()) < _FEWEST_ROWS_A_CLASS * classes:
        raise TooFewRowsError(
            f"it needs {_FEWEST_ROWS_A_CLASS} true rows of a class on average, and there are "
            f"{support.sum():,.0f} of {plural(classes, 'class')}. {advice}"
        )
    if form.jumping:
        sizes, most = form.jumping(rows)[1], _MOST_JUMPS
    else:
        sizes, most = support, _MOST_LONE_ROWS
    # The biases of lone rows add up, while noise grows only as the root of the number of classes.
    lone = np.count_nonzero(sizes[support > 0].round() == 1)
    if lone > max(most * classes**0.5, 1):
        raise TooFewRowsError(f"in {lone:,} of {classes:,} classes it hangs on one row. {advice}")
    holds_classes = 0 < int(np.count_nonzero(support.round() == 1)) <= _MOST_CLASSES_HELD
    return attrs.evolve(form, holds_classes=holds_classes)


@contextmanager
def refusing(name: str, *estimates: float) -> Iterator[None]:
    """Name the metric in any refusal of a small sample, and refuse one that is undefined."""
    try:
        if not np.isfinite(estimates).all():
            raise TooFewRowsError("it is undefined on these rows")
        yield
    except TooFewRowsError as error:
        raise TooFewRowsError(f"{name} has no honest interval or test: {error}.") from None


def refuse_weights(weighted: bool) -> None:
    """Refuse sums of weights without their squares, which do not show how many rows there were."""
    if weighted:
        raise InputError(
            "These counts are weighted, and came without the weights' squares, so their "
            "uncertainty is unknown. For one label of a multilabel result, pass the result itself "
            "with a metric such as 'recall[label]'. Otherwise pass the rows to confusion or curves "
            "with ",
            Option("weights"),
            " or, if each weight is a number of identical rows, give whole numbers to "
            "ConfusionMatrix.from_counts.",
        )


def refuse_elements(elementwise: bool) -> None:
    """Refuse the elements of masks or sequences, since neighbours tend to go wrong together."""
    if elementwise:
        raise InputError(
            "This data was counted element by element, and the elements of one mask or sequence "
            "are not independent rows, so any uncertainty would come out far too small. Pass an id "
            "for each mask or sequence, as in clusters=range(len(truth)); for scores, that takes "
            "curves and no ScoreTally. If the elements really are independent, assert it by "
            "passing ravel() of each array."
        )
