"""Output files appear whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tallymark.errors import InputError


@contextmanager
def replacing(name: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes the file's place only if the writing ends well."""
    if Path(name).exists() and not Path(name).is_file():  # a pipe or a device cannot be replaced
        yield Path(name)
        return
    target = Path(name).resolve()
    draft = target.with_name(f".{os.urandom(6).hex()}{target.suffix}")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_text(name: str | os.PathLike[str], text: str) -> None:
    """Replace a file with some text."""
    with replacing(name) as path:
        path.write_text(text, encoding="utf-8", errors="backslashreplace")


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace something."""
    taken = {Path(name).resolve(): "an input" for name in inputs if name}
    for name in filter(None, outputs):
        path = Path(name).resolve()
        if path in taken:
            raise InputError(f"{name} is also {taken[path]} of this command. Choose another name.")
        if path.is_dir():
            raise InputError(f"{name} is a folder. Name a file.")
        if not (Path(name).exists() and not path.is_file()) and not (
            path.parent.is_dir() and os.access(path.parent, os.W_OK)
        ):
            raise InputError(f"{name} cannot be written: its folder is missing or read-only.")
        taken[path] = "another output"
