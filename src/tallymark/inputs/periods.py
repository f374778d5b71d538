"""The names of pandas' periods, which a file holds as numbers, without pandas."""

import numpy as np

_UNITS = {"Y": "Y", "A": "Y", "M": "M", "D": "D", "ms": "ms", "us": "us", "ns": "ns"}
_DAYS = "SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"


def period_name(number: int, frequency: str) -> str:
    """A period by its number since 1970 and its frequency, such as `M` or `W-SUN`."""
    unit, _, last = frequency.lstrip("0123456789").partition("-")
    if unit == "Q":
        return f"{1970 + number // 4}Q{number % 4 + 1}"
    if unit == "W":
        end = np.datetime64(7 * number - 4 + _DAYS.index(last), "D")
        return f"{end - 6}/{end}"
    if unit == "B":
        return str(np.busday_offset(np.datetime64("1970-01-01"), number))
    seconds = {"h": 3600, "H": 3600, "min": 60, "T": 60}.get(unit, 1)
    return str(np.datetime64(number * seconds, _UNITS.get(unit, "s")))  # type: ignore[call-overload]
