"""How good is this classifier? Count once, at memory speed; read everything else off the counts."""

import lazy_loader

__version__ = "0.3.0"

# The public names are listed in __init__.pyi, and each is imported when it is first used.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
_FRONT_DOORS = "dask", "notebook", "plot", "report", "sklearn", "testing"
__all__ = [name for name in _names if name not in _FRONT_DOORS]
