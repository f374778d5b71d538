"""Users' seeds."""

import numpy as np

from tallymark.errors import InputError, quoted


def check_seed(seed: int) -> None:
    """Refuse anything that would not decide a generator by itself."""
    if not (isinstance(seed, int | np.integer) and seed >= 0):
        raise InputError(f"seed must be a whole number from 0 up, not {quoted(seed)}.")


def seeded(seed: int) -> "np.random.Generator":
    """A generator that the seed alone decides."""
    check_seed(seed)
    return np.random.default_rng(seed)
