"""The `tallymark` command: options in, text out."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from tallymark.cli.arguments import as_flag, as_flags, junit_among, parser
from tallymark.errors import InputError, TallymarkError, needs_extra, printable, spelled

BAD_INPUT, UNFORESEEN = 2, 3
_BY_SIGNAL = 128
"""A shell reports a process that a signal ended as this plus the signal's number."""
_BROKEN_PIPE = 141


class _Stopped(KeyboardInterrupt):
    """A signal to end, raised so that temporary files are removed on the way out."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. Only a finished run gives 0 or 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if argv is None:  # the process ends with us, so it need not collect its garbage
        atexit.register(gc.freeze)
    words = as_flags(sys.argv[1:] if argv is None else argv)
    try:
        options = vars(parser(words).parse_args(words))
    except SystemExit as stop:
        with _recording_errors(junit_among(words) if stop.code else None):
            raise
    try:
        with _recording_errors(options.get("junit")), _stopping_cleanly(), needs_extra("cli"):
            if sys.stdout is None:
                raise InputError("standard output is closed. Send it to a file or to /dev/null.")
            from tallymark.cli import commands
            from tallymark.pipeline.origin import recorded_command

            with recorded_command(words):
                status: int = getattr(commands, options.pop("command"))(**options)
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except KeyboardInterrupt as stop:
        return _BY_SIGNAL + int(stop.args[0] if isinstance(stop, _Stopped) else signal.SIGINT)
    except (TallymarkError, OSError, MemoryError) as error:
        _print_error(printable(_message(error)))
        return BAD_INPUT
    except BaseException:  # This includes a plugin's sys.exit(0), which is not a verdict.
        _print_error(f"an unforeseen failure, so there is no result.\n{traceback.format_exc()}")
        return UNFORESEEN
    return status


def _recording_errors(junit: str | None) -> AbstractContextManager[None]:
    if junit is None:
        return nullcontext()
    from tallymark.pipeline.unfinished import recording_errors

    return recording_errors(junit, _message)


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into `_Stopped`, unless they already have a handler."""

    def stop(number: int, _: object) -> None:
        raise _Stopped(number)

    handled = []
    if threading.current_thread() is threading.main_thread():  # No other may set a handler.
        for name in ("SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)  # Windows has no SIGHUP.
            if number and signal.getsignal(number) == signal.SIG_DFL:
                handled.append(number)
    for number in handled:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)


def _print_error(message: str) -> None:
    with suppress(OSError, AttributeError, ValueError):  # the status must outlive a closed stream
        sys.stderr.write(f"tallymark: {message}\n")


def _message(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return "the command ended before its result. Its output says why."
    if isinstance(error, MemoryError):
        return (
            "there is not enough memory for this. The docs page on large data says what "
            "costs memory."
        )
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return spelled(error, as_flag)
