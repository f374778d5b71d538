"""`Origin`: where a report came from, with nothing in it that is unsafe to pass on."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from itertools import islice
from numbers import Number
from typing import ParamSpec, TypeVar

import attrs

from tallymark import __version__
from tallymark.errors import listed, plural
from tallymark.inputs.values import Label
from tallymark.pipeline.unfinished import recording_errors
from tallymark.render.tables import DisplayTable, Record
from tallymark.sources.secrets import without_secrets

"""Written here, since asking the installation for it would slow the start of every command."""
P = ParamSpec("P")
R = TypeVar("R")
_MOST_ITEMS = 20
_UNTOLD = "scheduler", "progress"
"""These change no result, and an address would tell strangers of a private network."""
_call: ContextVar[Callable[[], str] | None] = ContextVar("call", default=None)


@attrs.frozen
class Origin(Record):
    """Where a report came from. It holds no rows, no scheduler's address and no password.

    Attributes:
        call: The command line, or the Python call. It is empty for a sum made with `+`.
        files: Every file that was read, with globs and folders spelled out.
        columns: Each role, such as `"truth"`, `"predicted"` or `"by"`, with one of its columns.
        scores: Each model, with a class and the column of that class's scores.
        version: The version of tallymark.
        parts: For a sum, the origin of each report that was added.
        truth_files: Those of the files that are a `truth_file`.
        digest: For a part that went through `merge`, a hash of its counts to know it again by.

    >>> import tallymark
    >>> table = {"truth": [0, 1], "p": [0.2, 0.9]}
    >>> origin = tallymark.score(table, scores={1: "p"}).origin
    >>> origin.call, origin.scores
    ("tallymark.score(<table>, scores={1: 'p'})", (('p', 1, 'p'),))
    """

    call: str = ""
    files: tuple[str, ...] = ()
    columns: tuple[tuple[str, str], ...] = ()
    scores: tuple[tuple[str, Label, str], ...] = ()
    version: str = __version__
    parts: "tuple[Origin, ...]" = ()
    digest: str = attrs.field(default="", eq=False)
    truth_files: tuple[str, ...] = ()

    def _renamed(self) -> list[str]:
        """What a sum says of parts whose columns of one role had different names."""
        notes = []
        roles = [(*x.columns, *(("scores", name) for *_, name in x.scores)) for x in self.parts]
        for role in dict.fromkeys(own for pairs in roles for own, _ in pairs):
            names = {frozenset(name for own, name in pairs if own == role) for pairs in roles}
            if len(names := names - {frozenset()}) > 1:
                columns = listed(sorted(frozenset().union(*names)))
                notes.append(f"The parts took their {role} from different columns: {columns}.")
        return notes

    def _tables(self) -> list[DisplayTable]:
        rows = [["command" if self.call.startswith("tallymark ") else "call", self.call]]
        rows += [["a part", call] for call in dict.fromkeys(part.call for part in self.parts)]
        rows.append([plural(len(self.files), "file"), ", ".join(self.files)])
        for role in dict(self.columns):
            rows.append([role, ", ".join(name for own, name in self.columns if own == role)])
        for model in dict.fromkeys(name for name, _, _ in self.scores):
            pairs = (f"{column} for the class {x}" for of, x, column in self.scores if of == model)
            rows.append([f"scores of {model}", ", ".join(pairs)])
        versions = dict.fromkeys(origin.version for origin in (self, *self.parts))
        rows.append(["version", f"tallymark {', '.join(versions)}"])
        return [DisplayTable([], [row for row in rows if row[1]], prose=True)]


def origin_of(
    files: Iterable[str | os.PathLike[str] | None] = (),
    scores: Iterable[tuple[str, Label, str]] = (),
    truth_files: Iterable[str] = (),
    **columns: str | Iterable[str] | None,
) -> Origin:
    """The origin of the `recorded` call that is running. Each keyword is a role of columns."""
    call = _call.get()
    roles = ((role, [x] if isinstance(x, str) else x or ()) for role, x in columns.items())
    return Origin(
        call() if call else "",
        tuple(without_secrets(os.fspath(name)) for name in files if name),
        tuple((role, name) for role, names in roles for name in names),
        tuple(scores),
        truth_files=tuple(map(without_secrets, truth_files)),
    )


def origin_of_sum(origins: Iterable[Origin | None], own: Origin) -> Origin:
    """The origin of a sum: its own call and files, and all that its parts have."""
    whole = [origin for origin in origins if origin]
    parts = {(x, x.digest): x for origin in whole for x in origin.parts or [origin]}.values()
    return attrs.evolve(
        own,
        files=tuple(dict.fromkeys(x for origin in (own, *whole) for x in origin.files)),
        columns=tuple(dict.fromkeys(x for part in parts for x in part.columns)),
        scores=tuple(dict.fromkeys(x for part in parts for x in part.scores)),
        parts=tuple(parts),
    )


def recorded(job: Callable[P, R]) -> Callable[P, R]:
    """Let `origin_of` know how a public function was called, and its JUnit file how it ended."""

    @wraps(job)
    def run(*arguments: P.args, **keywords: P.kwargs) -> R:
        call = partial(_python_call, job, arguments, keywords)
        with _recording(call), recording_errors(keywords.get("junit")):
            return job(*arguments, **keywords)

    return run


def recorded_command(words: Sequence[str]) -> AbstractContextManager[None]:
    """Let `origin_of` know the command line, in place of the call that it leads to."""
    return _recording(lambda: _command_line(words))


@contextmanager
def _recording(call: Callable[[], str]) -> Iterator[None]:
    token = _call.set(_call.get() or call)  # the outermost call is the user's
    try:
        yield
    finally:
        _call.reset(token)


def _command_line(words: Sequence[str]) -> str:
    import shlex

    kept = (
        without_secrets(word)
        for before, word in zip(["", *words], words, strict=False)
        if "--scheduler" not in (before, word.partition("=")[0])
    )
    return shlex.join(["tallymark", *kept])


def _python_call(
    job: Callable[..., object], arguments: Iterable[object], keywords: Mapping[str, object]
) -> str:
    def safe(key: str, value: object) -> str:
        return _data(value) if key == "data" else _written(value)

    named = [f"{key}={safe(key, value)}" for key, value in keywords.items() if key not in _UNTOLD]
    listed = [*map(safe, job.__code__.co_varnames, arguments), *named]
    return f"tallymark.{job.__name__}({', '.join(listed)})"


def _data(data: object) -> str:
    """Paths are told, and rows never are."""
    several = data if isinstance(data, list | tuple) else [data]
    if all(isinstance(x, str | os.PathLike) for x in several):
        return _written(data)
    return "<table>" if isinstance(data, Mapping) else f"<{type(data).__name__}>"


def _written(value: object) -> str:
    """An option as it was written. Of models and other objects, only the kind is told."""
    if isinstance(value, str | os.PathLike):
        return repr(without_secrets(str(os.fspath(value))))
    if value is None or isinstance(value, Number):
        return str(value)
    if isinstance(value, Mapping):
        brackets, items = "{}", (f"{_written(k)}: {_written(v)}" for k, v in value.items())
    elif isinstance(value, list | tuple | set | frozenset):
        brackets, items = "[]", (_written(x) for x in value)
    else:
        return f"<{type(value).__name__}>"
    shown = list(islice(items, _MOST_ITEMS))
    return brackets[0] + ", ".join(shown + ["..."] * (len(value) > len(shown))) + brackets[1]
