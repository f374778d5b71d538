"""The `tallymark` command."""

import atexit
import gc
import io
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module

from tallymark.cli.arguments import parser
from tallymark.errors import TallymarkError, needs_extra
from tallymark.render.tables import printable

BAD_INPUT = 2


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0, 1 for a failed requirement, or 2 for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if argv is None:  # the process ends with us, so it need not collect numba's objects (0.2 s)
        atexit.register(gc.freeze)
    options = parser().parse_args(argv)
    try:
        with needs_extra("cli"):
            command = import_module(f"tallymark.cli.{options.command}")
            status: int = command.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (TallymarkError, OSError, MemoryError) as error:
        print(f"tallymark: {printable(_message(error))}", file=sys.stderr)
        return BAD_INPUT
    return status


def _message(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return (
            "there is not enough memory for this. The docs page on large data says what "
            "costs memory."
        )
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    # The library names its options as Python spells them.
    return re.sub(r'missing="(\w+)"', r"--missing \1", str(error)).replace(
        " labels=.", " --labels."
    )
