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
_MOST_LONE_ROWS, _MOST_JUMPS = 3, 0.5
"""How many classes of an average may have one row, in roots of the number of classes."""
_MOST_CLASSES_HELD = 3
_LARGEST_COPIED = 100
_LIGHTEST = 1e-100
_ALIKE = 1 + 1e-8


class SampledRows(NamedTuple):
    """Entries that each stand for some rows of one weight.

    Only the sums of an entry's weights and of their squares are kept. Its rows are taken to have
    the one weight that would give both.

    Attributes:
        counts: The rows of each entry, or their weight.
        each: What one of its rows weighs.
        repeats: How many rows it stands for.
        clusters: Their codes leave no gaps. Clusters of one row each are just rows, and so None.
    """

    counts: Array
    each: Array
    repeats: Array
    clusters: Clusters | None

    @classmethod
    def of(cls, counts: Array, squares: Array | None, clusters: Clusters | None) -> "SampledRows":
        each: Array = np.broadcast_to(1, len(counts))
        if squares is not None:
            if counts.sum() < _LIGHTEST:  # their squares underflow
                raise InputError(
                    f"Weights that add up to less than {_LIGHTEST:g} are too small for an interval "
                    "or a test. Multiply them all by one number."
                )
            each = np.where(squares > 0, squares / counts, counts)
        repeats = counts.astype(np.float64) if squares is None else (counts / each).round(9)
        if clusters is not None:
            clusters = clusters.by_row()
            rows = np.bincount(clusters.codes, repeats, len(clusters.keys))
            if not (used := rows > 0).all():
                clusters = clusters._replace(
                    codes=ranks(used)[clusters.codes], keys=clusters.keys[used]
                )
            clusters = clusters if rows.max() > _ALIKE else None
        return cls(counts, each, repeats, clusters)

    @property
    def is_plain(self) -> bool:
        """Whether these are independent rows of equal weight."""
        if self.clusters or self.each.max() > self.each.min() * _ALIKE:
            return False
        return self.counts.dtype.kind == "i" or np.allclose(
            self.repeats, self.repeats.round(), 1e-9, 0
        )

    def units(self, rests_on: Array | int = 1, fewest_rows: int = FEWEST) -> Units:
        """The rows, or else their clusters. For a rate, `rests_on` is each row's denominator."""
        sizes, repeats = np.multiply(self.each, rests_on, dtype=np.float64), self.repeats
        rows = kish(sizes, repeats)
        if self.clusters is None:
            if (count := round(repeats.sum())) < fewest_rows:
                raise TooFewRowsError(f"it needs {fewest_rows} rows or more, and there are {count}")
            return Units(sizes, repeats, rows)
        totals: Array = np.bincount(self.clusters.codes, repeats * sizes)
        if (bearing := np.count_nonzero(totals)) < FEWEST:
            raise TooFewRowsError(
                f"it needs {FEWEST} clusters or more that bear on it, and there are {bearing}"
            )
        each_once = self.clusters._replace(codes=np.arange(len(totals)))
        return Units(totals, np.ones(len(totals)), rows, each_once)

    def unseen_weights(self, truth: Array, classes: int) -> Array:
        """For each class, an unseen row's weight: the heaviest, unless the class alone sets it."""
        weights = np.full(classes, float(self.each.max()))
        if self.each.min() < weights[0]:
            by_class = weights.copy()
            by_class[truth] = self.each
            if np.allclose(by_class[truth], self.each, _ALIKE - 1, 0):
                return by_class
        return weights

    def resampled(self, seed: int) -> Iterator[Array]:
        """The counts of each bootstrap resample of the units."""
        random, repeats = seeded(seed), self.repeats
        rows = round(repeats.sum())
        for _ in range(RESAMPLES):
            if self.clusters is None:
                yield random.multinomial(rows, repeats / repeats.sum()) * self.each
            else:
                count = len(self.clusters.keys)
                times = np.bincount(random.integers(count, size=count), minlength=count)
                yield self.counts * times[self.clusters.codes]

    def with_copies(self) -> Iterator[Array]:
        """The counts with a copy of each of the largest clusters, for metrics that cost a call."""
        if self.clusters is not None:
            codes = self.clusters.codes
            for code in np.argsort(-np.bincount(codes, self.counts), kind="stable")[
                :_LARGEST_COPIED
            ]:
                yield self.counts * (1 + (codes == code))


def sensitive_classes(weights: Array, *sizes: Array) -> Array:
    """Where one more row matters most: of many classes, the smallest by each measure of size.

    The class whose unseen row `weights` the most is one of them too.
    """
    if len(weights) <= 6:
        return np.arange(len(weights))
    # Rounding must not break a tie, or the order of the rows could.
    weights, *shares = ((x / (x.max() or 1)).round(9) for x in (weights, *sizes))
    smallest = (
        np.where(size > 0, share, np.inf).argsort(kind="stable")[:3]
        for size, share in zip(sizes, shares, strict=True)
    )
    heaviest = [(weights * (sizes[0] > 0)).argmax()] * int(np.ptp(weights) > 0)
    return np.unique([*np.concatenate(list(smallest)), *heaviest])


def unseen_rows(
    weights: Array, true: Array, called: Sequence[Array], costly: Sequence[int], of_one: bool
) -> list[Array]:
    """The codes of the truth and of each model, in the rows that could move a metric furthest.

    The sizes of the classes are how much of each is `true`, and how much each model `called` so.
    A label that is never true is no row's truth, and no row brings a new class into an average.
    """
    is_costly = np.isin(np.arange(len(true)), costly)
    few = np.union1d(sensitive_classes(weights, true, *called), is_costly.nonzero()[0])
    truths = few[true[few] > 0]
    predictions = [few[(true + x + is_costly)[few] > 0] for x in called]

    def with_another(codes: Array) -> Array:
        return codes if len(codes) > 1 else np.append(codes, len(true))  # which is no class's code

    choices = with_another(truths) if of_one else truths, *map(with_another, predictions)
    return [codes.ravel() for codes in np.meshgrid(*choices)]


def for_class_sizes(form: F, rows: Outcomes) -> F:
    """The form in which to leave units out, given how many rows each class has.

    A few classes of one row are held fixed, since the unseen row allows for them. More drop out in
    turn, which measures their spread. Very many have a bias that the jackknife cannot find.
    """
    if not (isinstance(form, Summed) and (form.classes_count_alike or form.jumping)):
        return form
    true = formulas.support(rows)
    classes = int(np.count_nonzero(true))
    advice = "Add rows, or use a metric that counts every row alike, such as accuracy"
    if round(true.sum()) < _FEWEST_ROWS_A_CLASS * classes:
        raise TooFewRowsError(
            f"it needs {_FEWEST_ROWS_A_CLASS} true rows of a class on average, and there are "
            f"{true.sum():,.0f} of {plural(classes, 'class')}. {advice}"
        )
    # The biases of lone rows add up, and the noise of the classes only as the root of their number.
    sizes, most = (form.jumping(rows)[1], _MOST_JUMPS) if form.jumping else (true, _MOST_LONE_ROWS)
    if (lone := np.count_nonzero(sizes[true > 0].round() == 1)) > max(most * classes**0.5, 1):
        raise TooFewRowsError(f"in {lone:,} of {classes:,} classes it hangs on one row. {advice}")
    few = 0 < int(np.count_nonzero(true.round() == 1)) <= _MOST_CLASSES_HELD
    return attrs.evolve(form, holds_classes=few)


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
    """Sums of weights alone say nothing of how many rows there were."""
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
    """Neighbouring elements go wrong together, so they say far less than as many rows would."""
    if elementwise:
        raise InputError(
            "This data was counted element by element, and the elements of one mask or sequence "
            "are not independent rows, so any uncertainty would come out far too small. Pass an id "
            "for each mask or sequence, as in clusters=range(len(truth)); for scores, that takes "
            "curves and no ScoreTally. If the elements really are independent, assert it by "
            "passing ravel() of each array."
        )
