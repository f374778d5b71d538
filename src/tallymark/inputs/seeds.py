"""Users' seeds."""

import numpy as np

from tallymark.errors import check_whole


def seeded(seed: int) -> "np.random.Generator":
    """A generator that the seed alone decides."""
    check_whole("seed", seed, 0)
    return np.random.default_rng(seed)
