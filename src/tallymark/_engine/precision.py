"""Floats that are narrower than the arrays that hold them."""

from typing import NamedTuple

import numpy as np

from tallymark._engine.arrays import Array, Floats


class Precision(NamedTuple):
    """How finely scores were stored, which decides what meets a threshold and what adds up to 1.

    `eps` is the step just above 1, and `tiny` the least number that has all its digits.
    """

    eps: float
    tiny: float

    def rounded(self, values: Array | float) -> Floats:
        """The nearest numbers of this type, as float64."""
        floats = np.asarray(values, np.float64)
        step = np.ldexp(self.eps, np.frexp(np.maximum(np.abs(floats), self.tiny))[1] - 1)
        with np.errstate(over="ignore"):
            nearest: Floats = np.rint(floats / step) * step
        return nearest


BFLOAT16 = Precision(2.0**-7, 2.0**-126)
FLOAT16 = Precision(2.0**-10, 2.0**-14)
FLOAT32 = Precision(2.0**-23, 2.0**-126)
