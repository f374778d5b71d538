"""Output files appear whole and together, or not at all."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

from tallymark.errors import InputError


class OutputFiles:
    """Files that are written as drafts, and moved into place only if the `with` block succeeds.

    A pipe, a device, or a file that this process was started with, such as `/dev/stdout`, cannot
    be replaced, so it is written to directly.
    """

    def __enter__(self) -> Self:
        self._drafts: dict[Path, Path] = {}
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if not failure:
                for draft, target in self._drafts.items():
                    draft.replace(target)
        finally:
            for draft in self._drafts:
                draft.unlink(missing_ok=True)

    @contextmanager
    def open(self, name: str | os.PathLike[str]) -> Iterator[BinaryIO]:
        """Open a file for writing. Its content is synced to disk when this block ends."""
        if is_written_directly(name):
            descriptor = _descriptor(name)
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            with open(name if descriptor is None else os.dup(descriptor), "wb") as file:  # noqa: PTH123
                yield file
            return
        check_outputs([name], ())
        target = Path(name).resolve()
        draft = target.with_name(f".{os.urandom(6).hex()}{target.suffix}")
        self._drafts[draft] = target
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())

    def write(self, name: str | os.PathLike[str], text: str) -> None:
        with self.open(name) as file:
            file.write(text.encode(errors="backslashreplace"))


def is_written_directly(name: str | os.PathLike[str]) -> bool:
    """Whether an output is written to directly, so that a write cannot be taken back."""
    return _descriptor(name) is not None or (Path(name).exists() and not Path(name).is_file())


def _descriptor(name: str | os.PathLike[str]) -> int | None:
    """The open descriptor that a name stands for, if any."""
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", os.fspath(name))
    for descriptor in [int(numbered[1])] if numbered else [1, 2]:
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), Path(name).stat()):
                return descriptor
    return None


def write_text(name: str | os.PathLike[str], text: str) -> None:
    """Replace a file with some text."""
    with OutputFiles() as outputs:
        outputs.write(name, text)


def check_outputs(
    outputs: Iterable[str | os.PathLike[str] | None],
    inputs: Iterable[str | os.PathLike[str] | None],
) -> None:
    """Refuse, before any work, an output that cannot be written or would replace something."""
    taken = {Path(name).resolve(): "an input" for name in inputs if name}
    for name in filter(None, outputs):
        path = Path(name).resolve()
        if path in taken:
            raise InputError(f"{name} is also {taken[path]} of this command. Choose another name.")
        if path.is_dir():
            raise InputError(f"{name} is a folder. Name a file.")
        if is_written_directly(name):
            continue
        if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise InputError(f"{name} cannot be written: its folder is missing or read-only.")
        taken[path] = "another output"
