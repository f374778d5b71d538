"""The bumpy model: the ratio model with thresholds that change with the painting's width."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from math import prod
from typing import ClassVar, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from tallymark._engine import kernel
from tallymark._engine.arrays import Array, Floats
from tallymark.errors import InputError, quoted
from tallymark.inputs.documents import Json
from tallymark.inputs.values import Label
from tallymark.models.protocol import Columns
from tallymark.paintings import geometry
from tallymark.paintings.geometry import (
    LANDSCAPE,
    OTHER,
    PORTRAIT,
    is_size,
    positive_number,
    shape_code,
    write_codes,
)

MOST_KNOTS = 256
_ROWS_PER_CALL = 1 << 15
_ROWS_PER_KNOT = 100
_RATIO_BINS = 256
_BINS_PER_LEVEL = 4  # a level is a value that fitting may give a threshold
_BLUR = 0.5
_SLICES = 8
"""Each stretch between two knots is cut into this many, and a boundary is level across each."""


def _positive_numbers(values: float | Iterable[float]) -> tuple[float, ...]:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return tuple(map(positive_number, values if several else [values]))  # type: ignore[arg-type]


@attrs.frozen
class BumpyModel:
    """Thresholds that are piecewise-linear in log width, and flat beyond the end knots.

    Attributes:
        t_land: The landscape threshold at each knot, or one for all.
        t_port: The portrait threshold at each knot, or one for all. Never below `t_land`.
        widths: The widths at which the knots stand, rising. Fitting chooses them.
        knots: The most knots that fitting uses. It takes fewer for few rows.
        smoothing: What a change of level must gain in fitting, in units of the gain's noise.
    """

    t_land: tuple[float, ...] = attrs.field(default=(0.8,), converter=_positive_numbers)
    t_port: tuple[float, ...] = attrs.field(default=(1.2,), converter=_positive_numbers)
    widths: tuple[float, ...] = attrs.field(default=(1.0,), converter=_positive_numbers)
    knots: int = 30
    smoothing: float = 0.5
    labels: tuple[Label, ...] = attrs.field(
        default=geometry.LABELS, converter=geometry.three_labels
    )
    features: ClassVar[tuple[str, ...]] = geometry.FEATURES
    feature_types: ClassVar[Mapping[str, str]] = geometry.FEATURE_TYPES
    batch_size: ClassVar[int] = geometry.BATCH_SIZE

    def __attrs_post_init__(self) -> None:
        if type(self.knots) is not int or not 1 <= self.knots <= MOST_KNOTS:
            raise InputError(
                f"knots must be a whole number from 1 to {MOST_KNOTS}, not {quoted(self.knots)}."
            )
        if not (isinstance(self.smoothing, int | float) and 0 <= self.smoothing < np.inf):
            raise InputError(f"smoothing must be a number from 0 up, not {quoted(self.smoothing)}.")
        rising = all(a < b for a, b in pairwise(np.log(self.widths)))
        if not (rising and 1 <= len(self.widths) <= MOST_KNOTS):
            raise InputError(f"widths must be 1 to {MOST_KNOTS} rising numbers.")
        if not {len(self.t_land), len(self.t_port)} <= {1, len(self.widths)}:
            raise InputError(
                "t_land and t_port must each be one number, or one for each of widths."
            )
        if np.greater(self.t_land, self.t_port).any():
            raise InputError("The thresholds cross: t_land must be at most t_port at every knot.")

    @property
    def parameters(self) -> dict[str, Json]:
        """What `load_model("bumpy", **parameters)` needs to rebuild this model."""
        fields = attrs.asdict(self)
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in fields.items()
        }

    def predict_codes(self, data: Columns) -> NDArray[np.int8]:
        """0 for landscape, 1 for portrait, 2 for other."""
        knots = self._knot_table()

        def classify(width: Array, height: Array, codes: Array) -> bool:
            proper = True
            for start in range(0, len(codes), _ROWS_PER_CALL):
                rows = slice(start, start + _ROWS_PER_CALL)
                with np.errstate(all="ignore"):  # NumPy's logarithm is vectorised; numba's is not
                    logs = np.log(np.ascontiguousarray(width[rows], np.float64))
                proper &= _classify(width[rows], height[rows], logs, knots, codes[rows])
            return proper

        return geometry.classify(data, classify)

    def _knot_table(self) -> Floats:
        """Six rows, with a column for each knot.

        They are its log width, the inverse of the distance to the next knot, its two thresholds,
        and how much each rises up to the next knot. Nothing rises beyond the last.
        """
        positions, *levels = np.broadcast_arrays(np.log(self.widths), self.t_land, self.t_port)
        scales = np.append(1 / np.diff(positions), 0.0)
        rises = [np.diff(level, append=level[-1]) for level in levels]
        return np.array([positions, scales, *levels, *rises])

    def fitted(self, data: Columns, truth_codes: NDArray[np.intp], *, weights: Floats) -> Self:
        """The boundaries that get the most weight right, less a penalty on their bends."""
        width, ratios = geometry.widths_and_ratios(data)
        if not weights.any():
            return attrs.evolve(self)
        log_widths = np.log(width, dtype=np.float64)
        knots, low, high = _fit_levels(
            log_widths, ratios, truth_codes, weights, self.knots, self.smoothing
        )
        return attrs.evolve(
            self, widths=np.exp(knots).tolist(), t_land=low.tolist(), t_port=high.tolist()
        )


def _classify_plainly(width: Array, height: Array, logs: Array, knots: Array, codes: Array) -> bool:
    """Write each row's code. `knots` is what `BumpyModel._knot_table` gives."""
    positions, scales, t_land, t_port, land_rises, port_rises = knots
    knot = positions[1:].searchsorted(logs, "right")
    with np.errstate(invalid="ignore"):  # the logarithm of an improper width
        along = np.maximum((logs - positions[knot]) * scales[knot], 0.0)
        low = t_land[knot] + land_rises[knot] * along
        high = t_port[knot] + port_rises[knot] * along
    return write_codes(low, high, width, height, codes)


@kernel(_classify_plainly, nanoseconds=30)
def _classify(width: Array, height: Array, logs: Array, knots: Array, codes: Array) -> bool:
    positions, scales = knots[0], knots[1]
    t_land, t_port = knots[2], knots[3]
    land_rises, port_rises = knots[4], knots[5]

    # A binary search for each row's knot. All rows take each step together, without a branch.
    found = np.zeros(len(codes), np.uint32)
    candidates = len(positions)
    while candidates > 1:
        half = np.uint32(candidates // 2)
        for i in range(len(codes)):
            found[i] += half * np.uint32(logs[i] >= positions[found[i] + half])
        candidates -= candidates // 2

    proper = True
    for i in range(len(codes)):
        knot = found[i]
        along = max((logs[i] - positions[knot]) * scales[knot], 0.0)
        low = t_land[knot] + land_rises[knot] * along
        high = t_port[knot] + port_rises[knot] * along
        w, h = np.float64(width[i]), np.float64(height[i])
        proper &= is_size(w) & is_size(h)
        codes[i] = shape_code(h / w, low, high)
    return proper


def _fit_levels(
    log_widths: Floats, ratios: Floats, codes: Array, weights: Floats, knots: int, smoothing: float
) -> tuple[Floats, Floats, Floats]:
    """The knots' log widths, and the landscape and portrait thresholds at each.

    The rows are binned once, and levels are then chosen knot by knot, by dynamic programming. Knots
    and levels are quantiles of the data, and the penalty is in units of noise, so nothing depends
    on the unit of length, the number of rows or the collection.
    """
    noise = float(np.sqrt(np.square(weights).sum()))
    effective_rows = (weights.sum() / noise) ** 2
    count = min(knots, max(2, int(effective_rows / _ROWS_PER_KNOT)))
    positions = _quantiles(np.sort(log_widths), np.linspace(0.02, 0.98, count))
    positions = positions[np.diff(positions, prepend=-np.inf) > 1e-9]
    edges = _edges(np.sort(ratios))
    stride = _BINS_PER_LEVEL if len(edges) > _RATIO_BINS // 4 else 1
    levels = np.append(edges[:-1:stride], edges[-1])

    # Slice 0 lies before the first knot, and the last slice beyond the last knot.
    along = np.interp(log_widths, positions, np.arange(len(positions)) * _SLICES + 1.0, left=0)
    slices = (len(positions) - 1) * _SLICES + 2
    shape = 3, slices, len(edges)
    bins = (codes * np.intp(slices) + along.astype(np.intp)) * len(edges)
    bins += edges[1:-1].searchsorted(ratios) + 1
    known = (codes >= 0) & (codes <= OTHER)
    binned: Array = np.bincount(bins * known, weights * known, prod(shape)).reshape(shape)
    below = _blurred(binned, _BLUR / np.cbrt(effective_rows)).cumsum(axis=2)
    gains = np.stack((below[LANDSCAPE] - below[OTHER], below[OTHER] - below[PORTRAIT]))

    shares = np.interp(levels, edges, below.sum(axis=(0, 1)) / weights.sum())
    penalty = smoothing * noise * np.abs(shares[:, None] - shares)
    low, high = _best_path(gains, edges, levels, penalty)
    moves = (np.diff(low) != 0) | (np.diff(high) != 0)
    # A knot is needed only if a boundary moves on one side of it. At least one is kept.
    needed = np.append(moves, False) | np.append(False, moves)
    needed[0] |= not needed.any()
    return positions[needed], levels[low[needed]], levels[high[needed]]


def _quantiles(ordered: Floats, shares: Floats) -> Floats:
    return ordered[(shares * (len(ordered) - 1)).round().astype(np.intp)]


def _edges(ordered: Floats) -> Floats:
    """Edges of bins of about equal rows, each halfway between two neighbouring ratios."""
    lower: Floats = np.unique(_quantiles(ordered, np.linspace(0, 1, _RATIO_BINS)))[:-1]
    upper = ordered[ordered.searchsorted(lower, "right")]
    edges: Floats = np.hstack((ordered[0] * 0.99, (lower + upper) / 2, ordered[-1] * 1.01))
    return edges


def _blurred(binned: Floats, reach: float) -> Floats:
    """Spread each bin's rows over its neighbours, by a share `reach` of all rows.

    The best threshold on a sample chases single rows, and wanders by about rows ** (-1 / 3).
    Blurring on that scale steadies it, and fades as rows are added.
    """
    totals = binned.sum(axis=(0, 1))
    middles = (totals.cumsum() - totals / 2) / totals.sum()
    spread = np.exp(-0.5 * ((middles[:, None] - middles) / reach) ** 2) * (totals > 0)
    blurred: Floats = binned @ (spread / np.maximum(spread.sum(axis=1, keepdims=True), 1e-300))
    return blurred


def _best_path(
    gains: Floats, edges: Floats, levels: Floats, penalty: Floats
) -> tuple[Array, Array]:
    """The level of each boundary at each knot. `gains` is by boundary, slice and edge."""

    def gain(slice_: int, thresholds: Floats) -> Floats:
        return np.array([np.interp(thresholds, edges, boundary[slice_]) for boundary in gains])

    def at_end(slice_: int) -> Floats:
        land, port = gain(slice_, levels)
        both: Floats = land[:, None] + port
        return both

    crossed = np.where(levels[:, None] > levels, -np.inf, 0.0)
    best = at_end(0) + crossed  # by landscape level, then portrait level
    choices = []
    for first in range(1, gains.shape[1] - 1, _SLICES):
        land, port = -penalty + sum(
            gain(first + i, levels[:, None] + (levels - levels[:, None]) * (i + 0.5) / _SLICES)
            for i in range(_SLICES)
        )
        # Moving one boundary at a time takes levels**3 steps, where both at once take levels**4.
        moved = best[:, None, :] + land[:, :, None]
        both = moved.max(axis=0)[:, :, None] + port
        choices.append((moved.argmax(axis=0), both.argmax(axis=1)))
        best = both.max(axis=1) + crossed
    path = [np.unravel_index((best + at_end(-1)).argmax(), best.shape)]
    for land_from, port_from in reversed(choices):
        low, high = path[-1]
        previous_high = port_from[low, high]
        path.append((land_from[low, previous_high], previous_high))
    lows, highs = np.array(path[::-1]).T
    return lows, highs
