"""A synthetic collection of paintings, for the demo, the notebook and benchmarks."""

import numpy as np

from tallymark.errors import check_integer
from tallymark.inputs.numbers import seeded
from tallymark.models.protocol import Columns
from tallymark.paintings.geometry import LABELS

MOST_ROWS = 200_000_000

_SHARES = 0.32, 0.22, 0.46  # of landscapes, portraits and others, as among Tate's paintings
_LOG_WIDTH = 6.75, 0.65  # the mean and standard deviation there of ln width (mm)

# A canvas is wide, tall or between. At each of these widths, the ratios where those shapes meet:
_WIDTHS = 300, 600, 1100, 2200
_WIDE_UP_TO = 0.97, 0.90, 0.69, 0.56
_TALL_FROM = 1.31, 1.23, 1.06, 1.13
_SPREAD = 0.31  # of ln ratio, outwards from a boundary
# How often each class takes a wide, a tall and a middling canvas. These were solved for, so that
# the default ratio model gives each class the shares that it gave on an art course's labels.
_SHAPES = np.array([[0.915, 0.050, 0.035], [0.010, 0.860, 0.130], [0.430, 0.314, 0.256]])


def sample_paintings(rows: int = 5000, seed: int = 0) -> Columns:
    """Synthetic paintings, whose classes part at ratios that vary with the width.

    So fitting the ratio model helps, and fitting the bumpy model helps more.

    Args:
        rows: How many paintings to make.
        seed: The same seed gives the same paintings.

    Returns:
        A table of `width` and `height` in whole millimetres, and `label`.

    >>> table = sample_paintings(100)
    >>> list(table), len(table["label"])
    (['width', 'height', 'label'], 100)
    """
    check_integer("rows", rows, 0, MOST_ROWS)
    random = seeded(seed)
    codes = random.choice(len(LABELS), rows, p=_SHARES)
    chance = random.random(rows)
    limits = _SHAPES.cumsum(axis=1).T
    log_width = random.normal(*_LOG_WIDTH, rows)
    low = np.interp(log_width, np.log(_WIDTHS), np.log(_WIDE_UP_TO))
    high = np.interp(log_width, np.log(_WIDTHS), np.log(_TALL_FROM))
    beyond = np.abs(random.normal(0, _SPREAD, rows))
    log_ratio = np.select(
        [chance < limits[0, codes], chance < limits[1, codes]],
        [low - beyond, high + beyond],
        random.uniform(low, high),
    )
    width = np.ceil(np.exp(log_width))
    return {
        "width": width,
        "height": np.ceil(width * np.exp(log_ratio)),
        "label": np.array(LABELS, object)[codes],
    }
