"""Output files appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
