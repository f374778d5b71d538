"""Marks an unfinished run in its JUnit file, so that an earlier run's pass does not stand."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from html import escape
from pathlib import Path

from tallymark.errors import InputError, printable
from tallymark.files.atomic import is_written_directly, write_text

_SUITE = (
    '<testsuites><testsuite tests="1" failures="0" errors="1" name="tallymark">'
    '<testcase classname="tallymark" name="run"><error message="{0}">{0}</error></testcase>'
    "</testsuite></testsuites>\n"
)


@contextmanager
def recording_errors(junit: object, spell: Callable[[BaseException], str] = str) -> Iterator[None]:
    """Record in a JUnit file that the block has not ended, and then any error that ends it.

    The first record is for a process that is killed. `junit` is the file's name, or None.
    """
    if not isinstance(junit, str | os.PathLike) or is_written_directly(junit):
        yield
        return
    if Path(junit).exists():
        _record(junit, "The run did not finish.")
    try:
        yield
    except BaseException as error:
        _record(junit, spell(error) or type(error).__name__)
        raise


def _record(name: str | os.PathLike[str], message: str) -> None:
    """Write an error as JUnit XML, unless the file holds something else.

    The error may be that the name is that of an input, which must not be overwritten.
    """
    with suppress(OSError, InputError):
        if Path(name).exists():
            with Path(name).open("rb") as file:
                start = file.read(200)
            if start and b"<testsuite" not in start:
                return
        write_text(name, _SUITE.format(escape(printable(message))))
