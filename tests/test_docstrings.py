"""Each public name has a docstring, whose example prints what it says."""

import doctest
import inspect
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from typing import get_origin

import matplotlib.pyplot as plt
import numpy as np
import pytest

import tallymark

pytestmark = pytest.mark.compiled


def public_names(module) -> dict[str, object]:
    own = (x for x, y in vars(module).items() if getattr(y, "__module__", "") == module.__name__)
    names = getattr(module, "__all__", None) or [name for name in own if name[0] != "_"]
    return {name: getattr(module, name) for name in names}


def members(cls: type) -> Iterator[tuple[str, object]]:
    """The public methods and properties that tallymark wrote, each under the class that has it."""
    for owner in (base for base in cls.__mro__ if base.__module__.startswith("tallymark")):
        for name, member in vars(owner).items():
            member = getattr(member, "__func__", member)
            written = inspect.isfunction(member) or isinstance(member, property | cached_property)
            if written and name[0] != "_":
                yield f"{owner.__name__}.{name}", member


def everything_public() -> Iterator[tuple[str, tuple[object, dict[str, object]]]]:
    """Each name, its object, and the names that the reference says its example may assume."""
    top = public_names(tallymark)
    doors = [import_module(f"tallymark.{name}") for name in ("metrics", *tallymark._FRONT_DOORS)]
    for module in (tallymark, *doors):
        names = public_names(module)
        assumed = top | names | {"tallymark": tallymark, "np": np}
        for name, found in names.items():
            if get_origin(found) is not None:  # a type alias has no docstring at run time
                continue
            yield f"{module.__name__}.{name}".removeprefix("tallymark."), (found, assumed)
            for title, member in members(found) if inspect.isclass(found) else ():
                yield title, (member, assumed)


PUBLIC = dict(everything_public())


@pytest.mark.parametrize("name", [x for x in PUBLIC if ">>>" in (PUBLIC[x][0].__doc__ or "")])
def test_the_example_prints_what_it_says(name, paintings_file):
    found, assumed = PUBLIC[name]
    examples = doctest.DocTestParser().get_doctest(found.__doc__, assumed, name, name, 0)
    failed = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples).failed
    plt.close("all")
    assert failed == 0


def test_every_public_name_has_a_docstring():
    """The linter judges their form, but cannot tell which names are public."""
    assert [name for name, (found, _) in PUBLIC.items() if not found.__doc__] == []
