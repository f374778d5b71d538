"""A public name's docstring is enough to use it, and its example prints what it says."""

import ast
import dataclasses
import doctest
import inspect
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import get_origin

import attrs
import matplotlib.pyplot as plt
import numpy as np
import pytest
from typing_extensions import is_protocol, is_typeddict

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


def section(text: str, title: str) -> str:
    found = re.search(rf"(?m)^{title}:\n((?: .*\n?|\n)+)", text)
    return found[1] if found else ""


def unexplained(names: Iterable[str], text: str, *titles: str) -> list[str]:
    entries = "".join(section(text, title) for title in titles)
    return [name for name in names if not re.search(rf"(?m)^    \**{name}:", entries)]


def arguments(function) -> list[str]:
    return [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]


def gaps_of_function(function, text: str) -> list[str]:
    gaps = [f"argument {name}" for name in unexplained(arguments(function), text, "Args")]
    gives = inspect.signature(function).return_annotation not in (None, "None")
    gaps += ["Returns"] * (gives and not section(text, "Returns"))
    return gaps + ["example"] * (">>>" not in text)


def gaps_of_class(cls: type, text: str) -> list[str]:
    """Errors and protocols are not called by users, and options are shown by what takes them."""
    if issubclass(cls, Exception) or is_protocol(cls):
        return []
    constructor = vars(cls).get("__init__")
    written = constructor is not None and not attrs.has(cls) and not dataclasses.is_dataclass(cls)
    fields = arguments(constructor) if written else inspect.get_annotations(cls)
    inherited = () if cls is tallymark.ReadOptions else tallymark.ReadOptions.__annotations__
    public = [name for name in fields if name[0] != "_"]
    public = [name for name in public if not (is_typeddict(cls) and name in inherited)]
    text += "\n" + (inspect.cleandoc(constructor.__doc__ or "") if written else "")
    scope = next(
        x
        for x in definitions(cls.__name__, cls.__module__)
        if getattr(x, "name", "") == cls.__name__
    )
    lacking = set(unexplained(public, text, "Args", "Attributes")) - noted(scope.body)
    example = ">>>" in text or is_typeddict(cls)
    return [f"field {name}" for name in sorted(lacking)] + ["example"] * (not example)


def definitions(name: str, module: str) -> list[ast.stmt]:
    """The source of the module that defines a name. For a name of `tallymark`, its stub tells."""
    if module == "tallymark":
        stub = Path(tallymark.__file__).with_suffix(".pyi").read_text(encoding="utf-8")
        imports = (line for line in ast.parse(stub).body if isinstance(line, ast.ImportFrom))
        module += "." + next(x.module for x in imports if name in (y.name for y in x.names))
    return ast.parse(inspect.getsource(import_module(module))).body


def noted(body: list[ast.stmt]) -> set[str]:
    """The fields or type aliases whose definition is followed by a string that explains them."""
    return {
        ast.unparse(first.target)
        for first, second in pairwise(body)
        if isinstance(first, ast.AnnAssign) and isinstance(second, ast.Expr)
    }


def gaps(name: str, found: object) -> list[str]:
    if get_origin(found) is not None:  # a type alias, which has no docstring at run time
        return [] if name in noted(definitions(name, "tallymark")) else ["docstring"]
    if not (text := inspect.cleandoc(found.__doc__ or "")):
        return ["docstring"]
    if inspect.isclass(found):
        return gaps_of_class(found, text)
    if not callable(found):
        return []
    # A method without arguments is like a property: its first line says what it gives.
    if list(inspect.signature(found).parameters) in (["self"], ["cls"]):
        return []
    if is_protocol(PUBLIC.get(name.rpartition(".")[0], [None])[0]):
        return [gap for gap in gaps_of_function(found, text) if gap != "example"]
    return gaps_of_function(found, text)


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_gives_the_arguments_the_result_and_an_example(name):
    assert gaps(name, PUBLIC[name][0]) == []


def test_each_kind_of_gap_is_found():
    def function(given: int, forgotten: int) -> int:
        """Do something with `forgotten`.

        Args:
            given: Explained.
        """

    assert gaps("function", function) == ["argument forgotten", "Returns", "example"]
    assert gaps("function", lambda: None) == ["docstring"]
