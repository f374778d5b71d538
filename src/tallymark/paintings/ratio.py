"""The ratio model: two thresholds on height over width."""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar, NamedTuple, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from tallymark._engine import fan_out, kernel
from tallymark._engine.arrays import Array, Floats
from tallymark._engine.ranking import Ranked, rank_by_class, steps
from tallymark._engine.rows import blocks
from tallymark.errors import InputError
from tallymark.inputs.documents import Json
from tallymark.inputs.values import Label
from tallymark.models.protocol import Columns
from tallymark.paintings import geometry
from tallymark.paintings.geometry import is_size, positive_number, shape_code, write_codes


@attrs.frozen
class RatioModel:
    """With r = height / width: landscape if r <= `t_land`, else portrait if r >= `t_port`."""

    t_land: float = attrs.field(default=0.8, converter=positive_number)
    t_port: float = attrs.field(default=1.2, converter=positive_number)
    labels: tuple[Label, ...] = attrs.field(
        default=geometry.LABELS, converter=geometry.three_labels
    )
    features: ClassVar[tuple[str, ...]] = geometry.FEATURES
    feature_types: ClassVar[Mapping[str, str]] = geometry.FEATURE_TYPES
    batch_size: ClassVar[int] = geometry.BATCH_SIZE

    def __attrs_post_init__(self) -> None:
        if not self.t_land <= 1 <= self.t_port:
            raise InputError(
                f"The thresholds need 0 < t_land <= 1 <= t_port, but t_land is {self.t_land:g} "
                f"and t_port is {self.t_port:g}."
            )

    @property
    def parameters(self) -> dict[str, Json]:
        """What `load_model("ratio", **parameters)` needs to rebuild this model."""
        return {"t_land": self.t_land, "t_port": self.t_port, "labels": list(self.labels)}

    def predict_codes(self, data: Columns) -> NDArray[np.int8]:
        """0 for landscape, 1 for portrait, 2 for other."""
        return geometry.classify(data, partial(_classify, self.t_land, self.t_port))

    def fitted(self, data: Columns, truth_codes: NDArray[np.intp], *, weights: Floats) -> Self:
        """The model that gets the most weight right, exactly. Thresholds lie between ratios."""
        _, ratios = geometry.widths_and_ratios(data)
        classes = rank_by_class(ratios, truth_codes, len(geometry.LABELS), weights)
        landscapes, portraits, others = classes
        # Compared with calling every row "other", a threshold gains the rows of its own class that
        # it takes in, and loses the "other" rows. Negating the landscapes' ratios makes both
        # searches run from the top down.
        searches = [
            (_up_to_1(landscapes).negated(), _up_to_1(others).negated(), -1.0),
            (_from_1(portraits), _from_1(others), 1.0),
        ]
        wide, tall = fan_out(
            lambda search: _Gains.of(*search), searches, pays=len(ratios) > 1 << 16
        )
        # Square paintings are within reach of both thresholds, and only one can have them.
        (_, last_wide), (_, first_tall) = max(
            (wide.best(squares=False), tall.best(squares=True)),
            (wide.best(squares=True), tall.best(squares=False)),
            key=lambda pair: pair[0][0] + pair[1][0],
        )
        t_land = _just_above(0.0 if last_wide is None else -last_wide, classes)
        return attrs.evolve(self, t_land=t_land, t_port=_just_below(first_tall, classes))


def _classify_plainly(
    t_land: float, t_port: float, width: Array, height: Array, codes: Array
) -> bool:
    return all(
        write_codes(t_land, t_port, width[rows], height[rows], codes[rows])
        for rows in blocks(slice(0, len(codes)))
    )


@kernel(_classify_plainly, nanoseconds=3)
def _classify(t_land: float, t_port: float, width: Array, height: Array, codes: Array) -> bool:
    proper = True
    for i in range(len(codes)):  # no branch, so it is vectorised
        w, h = np.float64(width[i]), np.float64(height[i])
        proper &= is_size(w) & is_size(h)
        codes[i] = shape_code(h / w, t_land, t_port)
    return proper


class _Gains(NamedTuple):
    """What a threshold gains at each value, from the outermost in to the `square` value."""

    values: Floats
    gains: Floats
    square: float

    @classmethod
    def of(cls, gained: Ranked, lost: Ranked, square: float) -> "_Gains":
        values, won, given_up = steps(gained, lost)
        return cls(values, np.subtract(won, given_up, out=won), square)

    def best(self, *, squares: bool) -> tuple[float, float | None]:
        """The largest gain, and the innermost value that it takes in, if any."""
        reaches_square = len(self.values) and self.values[-1] == self.square
        gains = self.gains[:-1] if reaches_square and not squares else self.gains
        if not len(gains):
            return 0.0, None
        best = gains.argmax()
        if gains[best] <= 0:
            return 0.0, None
        return float(gains[best]), float(self.values[best])


def _up_to_1(rows: Ranked) -> Ranked:
    return rows.rows(slice(rows.values.searchsorted(1.0, "right")))


def _from_1(rows: Ranked) -> Ranked:
    return rows.rows(slice(rows.values.searchsorted(1.0), None))


def _just_above(ratio: float, classes: list[Ranked]) -> float:
    """Halfway from a ratio to the next one up, or to 1 if that comes first."""
    following = 1.0
    for values, _ in classes:
        place = values.searchsorted(ratio, "right")
        if place < len(values):
            following = min(following, values[place])
    middle = float(ratio + following) / 2
    return middle if middle < following else ratio


def _just_below(ratio: float | None, classes: list[Ranked]) -> float:
    """Halfway from a ratio to the next one down, or to 1. With no ratio, clear of them all."""
    if ratio is None:
        return 2 * float(max([1.0, *(values[-1] for values, _ in classes if len(values))]))
    previous = 1.0
    for values, _ in classes:
        place = values.searchsorted(ratio)
        if place > 0:
            previous = max(previous, values[place - 1])
    middle = float(ratio + previous) / 2
    return middle if middle > previous else ratio
