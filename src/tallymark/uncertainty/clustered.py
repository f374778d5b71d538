"""The uncertainty of a metric of counts, or of its difference, where rows come in clusters."""

from math import inf, prod
from typing import NamedTuple

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark._engine.rows import blocks
from tallymark._engine.sums import distinct, run_starts, sorted_with_order
from tallymark.catalogue.forms import Form, Summed, group_numbers
from tallymark.evidence.clusters import Clusters
from tallymark.metrics import formulas
from tallymark.metrics.cells import Cells, as_codes
from tallymark.metrics.formulas import Outcomes
from tallymark.uncertainty.bounds import contrast, finite_moves
from tallymark.uncertainty.resampling import Sample, check_scarce
from tallymark.uncertainty.units import ClassShares, UnitSpread, resampled_units, unit_spread

_AT_ONCE = 1 << 16
_FEW_ERRORS = 5
_ROUNDING = 1e-12


class _Ordered(NamedTuple):
    """A sample in the order of its clusters, which are numbered from 0 and begin at `starts`."""

    sample: Sample
    owners: Array
    starts: Array

    @classmethod
    def of(cls, sample: Sample, clusters: Clusters) -> "_Ordered":
        owners = clusters.codes
        if (owners[1:] < owners[:-1]).any():
            owners, order = sorted_with_order(owners.astype(np.int64))
            codes = [column[order] for column in sample.codes]
            sample = sample._replace(codes=codes, counts=sample.counts[order])
        starts = np.append(run_starts(owners), len(owners))
        return cls(sample, group_numbers(starts), starts)

    def sums(self, amounts: Array) -> Floats:
        sums: Floats = np.add.reduceat(amounts, self.starts[:-1]).astype(np.float64)
        return sums


def cluster_spread(
    sample: Sample,
    clusters: Clusters,
    estimate: float,
    random: "np.random.Generator",
    limits: tuple[float, float] = (-inf, inf),
) -> UnitSpread:
    """For a sample each of whose entries is of one of the `clusters`, and a metric's `limits`."""
    ordered = _Ordered.of(sample.against_rest(), clusters)
    units = _of_seen(ordered, clusters, estimate, random)
    if limits[1] - limits[0] < inf:
        return units
    whole = ordered.sample._replace(squares=None).summed()
    moves = np.concatenate([_unlike(whole.form, x, units.equal_units) for x in whole.matrices()])
    if len(whole.codes) > 2:  # either model may be the one that it befalls
        moves, limits = np.append(moves, -moves), (-inf, inf)
    # Clusters that differ only in their mix of classes say nothing of what an error would do.
    judged = units._replace(pulling=(0, 0)) if whole.is_flawless() else units
    return units._replace(unlike=judged.beyond(moves, *limits).unlike)


def _unlike(form: Form, cells: Cells, clusters: float) -> Floats:
    """What one more cluster does if it is all right or all wrong, beside one like the rest."""
    size, truth, predicted, counts = cells
    more = counts / clusters
    more = more if counts.dtype.kind == "f" else np.ceil(more).astype(counts.dtype)

    def with_cluster(called: Array) -> float:
        codes = np.append(truth, truth), np.append(predicted, as_codes(called))
        grown = Cells.summed(size, *codes, np.append(counts, more))
        return float(form.of(grown, grown.outcomes()))

    wrong = [(truth + step) % max(size, 2) for step in (1, -1)]
    costly = [np.full_like(truth, code) for code in form.costly_classes() if form.code is None]
    moves = np.array([*map(with_cluster, (truth, *wrong, *costly))]) - with_cluster(predicted)
    return finite_moves(moves)


def has_few_errors(sample: Sample) -> bool:
    """Whether some class has so few errors in a clustered sample that an unseen row matters."""
    truth, *predictions = sample.codes
    true = np.bincount(truth) > 0
    errors = (np.bincount(truth[truth != x], minlength=len(true))[true] for x in predictions)
    return any(some.min() < _FEW_ERRORS for some in errors)


def of_rows(sample: Sample) -> Sample:
    """A clustered sample as independent rows.

    Weights came summed by cluster, so a row's own is inferred. It is the average sum of its class's
    lightest cell, which is one row wherever that cell is rare. Where a cell's sums are multiples
    of a heavier one, as a stratum's are, it is that.
    """
    if sample.counts.dtype.kind != "f":
        return sample._replace(squares=None).summed()
    shape = (sample.size + 1,) * len(sample.codes)
    keys, cell = distinct(np.ravel_multi_index(tuple(sample.codes), shape), prod(shape))
    codes = [as_codes(column) for column in np.unravel_index(keys, shape)]
    sums, clusters = np.bincount(cell, sample.counts), np.bincount(cell)
    least, of_class = np.full(len(sums), inf), np.full(sample.size, inf)
    np.minimum.at(least, cell, sample.counts)
    np.minimum.at(of_class, codes[0], sums / clusters)
    multiples = sample.counts / least[cell]
    uneven = np.bincount(cell, abs(multiples - multiples.round()) > 1e-9) > 0
    each = np.maximum(of_class[codes[0]], np.where(uneven | (clusters < _FEW_ERRORS), 0, least))
    return sample._replace(codes=codes, counts=sums, squares=sums * each)


def _of_seen(
    ordered: _Ordered, clusters: Clusters, estimate: float, random: "np.random.Generator"
) -> UnitSpread:
    (name, form, *_), sizes = ordered.sample, _sizes(ordered)
    if form.recounts:

        def value(times: Array) -> float:
            counts = ordered.sample.counts * times[ordered.owners]
            return float(ordered.sample._replace(counts=counts).value())

        return resampled_units(name, estimate, value, sizes, clusters.described(), random)
    left_out = [_without_each(form, cells, ordered) for cells in ordered.sample.matrices()]
    return unit_spread(name, estimate, contrast(left_out), sizes, clusters.described())


def _sizes(ordered: _Ordered) -> Floats:
    """How much of the metric rests on each cluster."""
    sample, owners, starts = ordered
    form = sample.form
    if isinstance(form, Summed) and form.out_of is not None:
        fraction = attrs.evolve(form, terms=form.out_of)
        wholes: Floats = np.sum([fraction.group_sums(x, starts)[1] for x in sample.matrices()], 0)
        return wholes
    if not (form.classes_count_alike or form.code is not None):
        return ordered.sums(sample.counts)
    found = ClassShares.of(owners, len(starts) - 1, sample.codes[0], sample.counts)
    if form.classes_count_alike and np.count_nonzero(found.sizes) > 2:
        check_scarce(sample.name, found.clusters[found.clusters > 0], "clusters")
    return found.sizes


def _without_each(form: Form, cells: Cells, ordered: _Ordered) -> Floats:
    """The metric without each cluster in turn, scaled back up to the whole sample's size."""
    if not isinstance(form, Summed):
        return _without_each_by_cell(form, cells, ordered)
    starts, values = ordered.starts, np.empty(len(ordered.starts) - 1)
    sizes, step = ordered.sums(cells.counts), _AT_ONCE // (cells.size + 1) + 1
    scales = formulas.share(np.array(sizes.sum()), sizes.sum() - sizes)
    whole = np.array(cells.outcomes())[:, :, None] if step < len(values) else None
    for some in blocks(slice(0, len(values)), step):
        own = np.array(cells.outcomes(starts[some.start : some.stop + 1]))
        rest = _less(own.sum(axis=2, keepdims=True) if whole is None else whole, own)
        values[some] = form.of(cells, Outcomes(*(rest * scales[some])))
    return values


def _without_each_by_cell(form: Form, cells: Cells, ordered: _Ordered) -> Floats:
    width, values = cells.size + 1, np.empty(len(ordered.starts) - 1)
    keys, places = distinct(cells.truth.astype(np.int64) * width + cells.predicted, width**2)
    truth, predicted = map(as_codes, np.divmod(keys, width))
    whole = np.bincount(places, cells.counts)
    for some in blocks(slice(0, len(values)), _AT_ONCE // max(len(keys), width) + 1):
        rows = slice(ordered.starts[some.start], ordered.starts[some.stop])
        bins = (ordered.owners[rows] - some.start) * len(keys) + places[rows]
        own = np.bincount(bins, cells.counts[rows], (some.stop - some.start) * len(keys))
        rest = Cells(cells.size, truth, predicted, _less(whole, own.reshape(-1, len(keys))))
        values[some] = form.of(rest, rest.outcomes())
    return values


def _less(whole: Array, part: Array) -> Floats:
    """What weights leave over in rounding must not keep a class alive."""
    rest = whole - part
    return np.where(rest > whole * _ROUNDING, rest, 0.0)
