"""The kinds of array that pass between modules, the precision of floats, and a hash of words."""

from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Codes: TypeAlias = NDArray[np.integer[Any]]
Counts: TypeAlias = NDArray[np.int64 | np.float64]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]
"""An array whose dtype is only known when the program runs. Never the type of a public result."""

MIX = -0x61C8864680B583EB
"""2**64 over the golden ratio: multiplying by it spreads a word's bits into the high ones."""


class ReadOnlyArrays:
    """A base for frozen attrs classes, which makes the arrays in their fields read-only too."""

    __slots__ = ()
    __attrs_attrs__: ClassVar[Any]

    def __attrs_post_init__(self) -> None:
        for value in self._values():
            if type(value) is np.ndarray:
                value.setflags(write=False)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), self._values()  # a copied array is writeable until the constructor runs

    def _values(self) -> tuple[object, ...]:
        return tuple(getattr(self, field.name) for field in self.__attrs_attrs__)


def scrambled(bits: Array) -> Array:
    """Hash unsigned words with SplitMix64's finaliser, so that each bit depends on all others."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits


class Precision(NamedTuple):
    """How finely scores were stored, which decides what meets a threshold and what adds up to 1.

    `eps` is the step just above 1, and `tiny` is the smallest normal number.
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
