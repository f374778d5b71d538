"""Blue is good and red is bad. A tone runs from -1, the deepest red, through 0 to 1."""

import numpy as np

from tallymark._engine.arrays import Array, Floats

# Both are see-through, so that they suit a light page and a dark one, and leave its text legible.
# Blue is the fainter, since a reader is looking for what is wrong.
_RED, _BLUE = np.array([226, 62, 48, 190]), np.array([48, 138, 218, 115])
_GRAVE_MISTAKE = 0.6  # the share of a row at which a mistake is the deepest red
FAIR_RECALL = 0.75
"""Where the diagonal turns from red to blue."""
INK = "#111111"
"""The colour of text on a tone that is laid on white."""


def cell_tones(shares: Array | float, on_diagonal: Array | bool) -> Floats:
    """The tones of a matrix's cells, from their shares of their rows.

    Every mistake is red, and a square root makes even a few percent visible. On the diagonal, a
    recall below `FAIR_RECALL` is as red as a mistake the size of the shortfall, and a higher one is
    blue. A cell with no mistake, or of a class with no rows, has no colour.
    """
    badness = np.where(on_diagonal, FAIR_RECALL - shares, shares)
    full_scale = np.where(badness < 0, 1 - FAIR_RECALL, _GRAVE_MISTAKE)
    tones = np.sqrt(np.minimum(abs(badness) / full_scale, 1))
    signed: Floats = np.nan_to_num(-np.sign(badness) * tones)
    return signed


def tints(tones: Array | float) -> Floats:
    """Red, green, blue and opacity from 0 to 1, along a new last axis."""
    colours: Floats = np.where(np.expand_dims(tones, -1) < 0, _RED, _BLUE) / 255
    colours[..., 3] *= np.abs(tones)
    return colours


def on_white(tones: Array | float) -> Floats:
    """Red, green and blue from 0 to 1 as seen on white, for media without transparency."""
    colours = tints(tones)
    return 1 - colours[..., 3:] * (1 - colours[..., :3])


def as_hex(channels: Floats) -> str:
    """One colour as `#rrggbb`, or as `#rrggbbaa`."""
    return "#" + bytes(round(255 * channel) for channel in channels.tolist()).hex()
