"""The exceptions of tallymark, and the wording that their messages share."""

import importlib
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias, cast


class Option(NamedTuple):
    """An option that a message names, by its keyword, and the value to give it, if any."""

    name: str
    value: Any = None

    def __str__(self) -> str:
        if self.value is None:
            return f"{self.name}="
        if isinstance(self.value, str):
            return f'{self.name}="{self.value}"'
        return f"{self.name}={self.value}"


Wording: TypeAlias = "str | Option | BaseException | tuple[Wording, ...]"
"""A message in parts, so that each front door can spell the options in it as its users do."""
FILL_OR_DROP = "Fill them in, or pass ", Option("missing", "drop"), "."
FILL_OR_REMOVE = "Fill them in, or leave those rows out."


def spelled(wording: Wording, spell: Callable[[Option], str] = str) -> str:
    """A message as text. By default its options are spelled as Python keywords."""
    if isinstance(wording, TallymarkError):
        wording = wording.wording
    if isinstance(wording, Option):
        return spell(wording)
    if isinstance(wording, tuple):
        return "".join(spelled(part, spell) for part in cast("tuple[Wording, ...]", wording))
    return str(wording)


def spelled_for_report(wording: Wording) -> str:
    """A message for a report, with options named in words that suit both Python and the command."""

    def spell(option: Option) -> str:
        if option.value is None or option.value is True:
            return f"the option '{option.name}'"
        return f"the option '{option.name}' set to {option.value}"

    return spelled(wording, spell)


class TallymarkError(Exception):
    """The base of every error that tallymark raises on purpose.

    Its arguments are the parts of its message: text, the options that would mend the fault, and
    other errors.

    >>> try:
    ...     confusion([0, 1], [0, None])
    ... except TallymarkError as error:
    ...     print(error)
    predicted is missing in 1 row, first at row 1 (counting from 0). Fill them in, or pass ...
    """

    @property
    def wording(self) -> Wording:
        """The parts of the message.

        >>> TallymarkError("No rows. ", "Add some.").wording
        ('No rows. ', 'Add some.')
        """
        return self.args

    def __str__(self) -> str:
        return spelled(self)


class InputError(TallymarkError, ValueError):
    """Input that has no right answer. The message names the cause and the remedy.

    >>> try:
    ...     confusion([0, 1], [0])
    ... except InputError as error:
    ...     isinstance(error, ValueError)
    True
    """


class UnknownKeyError(InputError, KeyError):
    """A label, group or model name was looked up that is not there."""


class RowError(InputError):
    """Bad input in particular rows. It keeps its parts, so a file reader can name the line."""

    rows: Any = None
    """A mask of the bad rows, for code that has only counted them and must now find them."""

    def __init__(
        self, problem: str, count: int, first: int, remedy: Wording, more: bool = False
    ) -> None:
        super().__init__(problem, count, first, remedy, more)
        self.problem = problem
        self.count = count
        self.first = first
        self.remedy = remedy
        self.more = more

    def at(self, first: int, *, more: bool = False) -> "RowError":
        """The same error with another first row. Pass `more` if some rows are still unread."""
        return RowError(self.problem, self.count, first, self.remedy, more)

    def located(self, place: str) -> Wording:
        """The message, with `place` saying where the first bad row is."""
        rows = plural(self.count, "row")
        if self.more:
            rows += " or more"
        return f"{self.problem} in {rows}, first {place}. ", self.remedy

    @property
    def wording(self) -> Wording:
        return self.located(f"at row {self.first} (counting from 0)")


class ModelError(InputError):
    """A model could not be loaded, or broke the `Model` protocol.

    >>> try:
    ...     load_model("no-such-model")
    ... except ModelError as error:
    ...     "no-such-model" in str(error)
    True
    """


class TooFewRowsError(InputError):
    """The data cannot support the interval or guarantee that was asked for.

    >>> try:
    ...     interval(confusion([0, 1], [0, 1]), "mcc")
    ... except TooFewRowsError as error:
    ...     isinstance(error, InputError)
    True
    """


class MissingExtraError(TallymarkError, ImportError):
    """A feature needs an optional dependency that is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into one line that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed. It comes with tallymark's '{extra}' extra: "
            f'in the tallymark folder, run pip install ".[{extra}]"'
        ) from None


def line_of(error: BaseException) -> str:
    """Say where a user's code raised an error: the last line that ran in the file we called."""
    import traceback

    folders = (os.path.dirname(file) + os.sep for file in (__file__, importlib.__file__))  # noqa: PTH120
    not_the_users = "<frozen", *folders
    frames = traceback.extract_tb(error.__traceback__)
    user_frames = [frame for frame in frames if not frame.filename.startswith(not_the_users)]
    if not user_frames:
        return ""
    last = [frame for frame in user_frames if frame.filename == user_frames[0].filename][-1]
    source = f": {last.line}" if last.line else ""
    return f" (at line {last.lineno} of {last.filename}{source})"


def printable(text: str) -> str:
    """The text with its control characters spelled out, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(value: object, limit: int = 60) -> str:
    """A user's value as it goes in a message: escaped, and cut if long."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def listed(values: Collection[object], limit: int = 12) -> str:
    """The first few values, quoted, and how many more there are."""
    text = ", ".join(map(quoted, islice(values, limit))) or "none"
    return text if len(values) <= limit else f"{text} and {len(values) - limit:,} more"


def plural(count: int, noun: str) -> str:
    """A count with its noun: `1 row`, `1,200 rows`, `3 classes`."""
    if count != 1:
        noun += "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}"


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse an option's value that is not among its choices."""
    if value not in choices:
        raise InputError(f"{name} must be one of {listed(choices)}, not {quoted(value)}.")


def check_integer(name: str | Option, value: object, least: int, most: int | None = None) -> None:
    """Refuse an option's value that is not a whole number within its limits."""
    if not (isinstance(value, int | Integral) and least <= int(value) <= (most or int(value))):
        limits = f"from {least} up" if most is None else f"from {least} to {most:,}"
        raise InputError(name, f" must be a whole number {limits}, not {quoted(value)}.")
