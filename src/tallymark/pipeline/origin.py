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
from tallymark.sources.secrets import redact_text

P = ParamSpec("P")
R = TypeVar("R")
_MOST_ITEMS = 20
_UNRECORDED_KEYWORDS = "scheduler", "progress"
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

    def _notes_on_renamed_columns(self) -> list[str]:
        """For a sum, a note on each role that the parts filled with different columns."""
        notes = []
        columns_of_parts = [
            (*part.columns, *(("scores", column) for *_, column in part.scores))
            for part in self.parts
        ]
        for role in dict.fromkeys(role for pairs in columns_of_parts for role, _ in pairs):
            choices = {
                frozenset(column for its_role, column in pairs if its_role == role)
                for pairs in columns_of_parts
            } - {frozenset()}
            if len(choices) > 1:
                columns = listed(sorted(frozenset().union(*choices)))
                notes.append(f"The parts took their {role} from different columns: {columns}.")
        return notes

    def _tables(self) -> list[DisplayTable]:
        rows = [["command" if self.call.startswith("tallymark ") else "call", self.call]]
        rows += [["a part", call] for call in dict.fromkeys(part.call for part in self.parts)]
        rows.append([plural(len(self.files), "file"), ", ".join(self.files)])
        for role in dict(self.columns):
            rows.append(
                [role, ", ".join(name for its_role, name in self.columns if its_role == role)]
            )
        for model in dict.fromkeys(name for name, _, _ in self.scores):
            pairs = (
                f"{column} for the class {label}"
                for its_model, label, column in self.scores
                if its_model == model
            )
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
    roles = (
        (role, [value] if isinstance(value, str) else value or ())
        for role, value in columns.items()
    )
    return Origin(
        call() if call else "",
        tuple(redact_text(os.fspath(name)) for name in files if name),
        tuple((role, name) for role, names in roles for name in names),
        tuple(scores),
        truth_files=tuple(map(redact_text, truth_files)),
    )


def origin_of_sum(origins: Iterable[Origin | None], base: Origin) -> Origin:
    """The origin of a sum: the call and files of `base`, and all that its parts have."""
    known = [origin for origin in origins if origin]
    # Equality ignores the digest, which must still tell two parts apart.
    parts = {
        (part, part.digest): part for origin in known for part in origin.parts or [origin]
    }.values()
    return attrs.evolve(
        base,
        files=tuple(dict.fromkeys(file for origin in (base, *known) for file in origin.files)),
        columns=tuple(dict.fromkeys(column for part in parts for column in part.columns)),
        scores=tuple(dict.fromkeys(column for part in parts for column in part.scores)),
        parts=tuple(parts),
    )


def recorded(job: Callable[P, R]) -> Callable[P, R]:
    """Record a public function's call for `origin_of`, and any error in its JUnit file."""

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
        redact_text(word)
        for before, word in zip(["", *words], words, strict=False)
        if "--scheduler" not in (before, word.partition("=")[0])
    )
    return shlex.join(["tallymark", *kept])


def _python_call(
    job: Callable[..., object], arguments: Iterable[object], keywords: Mapping[str, object]
) -> str:
    def safe(key: str, value: object) -> str:
        return _data_text(value) if key == "data" else _option_text(value)

    named = [
        f"{key}={safe(key, value)}"
        for key, value in keywords.items()
        if key not in _UNRECORDED_KEYWORDS
    ]
    texts = [*map(safe, job.__code__.co_varnames, arguments), *named]
    return f"tallymark.{job.__name__}({', '.join(texts)})"


def _data_text(data: object) -> str:
    """The `data` argument as text. Paths are written out, but rows never are."""
    items = data if isinstance(data, list | tuple) else [data]
    if all(isinstance(item, str | os.PathLike) for item in items):
        return _option_text(data)
    return "<table>" if isinstance(data, Mapping) else f"<{type(data).__name__}>"


def _option_text(value: object) -> str:
    """An option as it was written. A model or any other object shows only its type."""
    if isinstance(value, str | os.PathLike):
        return repr(redact_text(str(os.fspath(value))))
    if value is None or isinstance(value, Number):
        return str(value)
    if isinstance(value, Mapping):
        opening, closing = "{", "}"
        items = (f"{_option_text(key)}: {_option_text(item)}" for key, item in value.items())
    elif isinstance(value, list | tuple | set | frozenset):
        opening, closing = "[", "]"
        items = (_option_text(item) for item in value)
    else:
        return f"<{type(value).__name__}>"
    shown = list(islice(items, _MOST_ITEMS))
    if len(value) > len(shown):
        shown.append("...")
    return opening + ", ".join(shown) + closing
