"""Names for the kinds of array that pass between modules, and how their words are hashed."""

from typing import Any, ClassVar, TypeAlias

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
    """For a frozen attrs class: the arrays in its fields are frozen too."""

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
    """SplitMix64's finaliser, after which each bit of some unsigned words depends on all."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits
