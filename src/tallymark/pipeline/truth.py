"""Where a job's truth is: in a column of its data, or in another file that is paired with it."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from tallymark.errors import InputError, Option, quoted
from tallymark.files.table import FileTable, NoSuchPartError, matches
from tallymark.pipeline.sources import Path, Source, Sources, as_names, as_paths, open_files

_USUAL_NAMES = "truth", "label"
_APART = " (truth)"
"""What tells a truth file's column from one of the same name in the data."""


class Pairing(NamedTuple):
    """The options that pair the rows of files.

    Attributes:
        truth_file: The truth's file, glob or folder, if it is not in the data.
        id: The column that the files share. It should be among those wanted of the data.
        by_row: Whether row n goes with row n instead.
        extras: Columns, such as groups, to take from the other file if the data lacks them.
        unanswered: Whether an id with no row in the data gets one, of missing values.
    """

    truth_file: Path | None
    id: str | None
    by_row: bool
    extras: Sequence[str]
    unanswered: bool

    @property
    def columns(self) -> list[str]:
        """Those that are neither the truth nor a model's."""
        return [*self.extras, *as_names(self.id)]

    def check(self) -> None:
        """Refuse a truth file with no way to pair its rows, or two, or such a way without one."""
        if (self.id is not None) + bool(self.by_row) != (self.truth_file is not None):
            raise InputError(
                Option("truth_file"),
                " and ",
                Option("id"),
                " go together: name the other file, and the column that both have. If row n goes "
                "with row n, pass ",
                Option("pair_by_row", True),
                " in place of the column.",
            )


def truth_names(truth: str | None) -> Sequence[str]:
    """The names by which the truth's column is looked for in a header."""
    return _USUAL_NAMES if truth is None else as_names([truth])


def truth_column(source: Source, truth: str | None, usual: str = "truth") -> str:
    """The column of true labels: the one named, else `truth` or `label`, the usual one first."""
    if truth is not None:
        return as_names([truth])[0]
    return next(filter(source.has, (usual, *_USUAL_NAMES)), usual)


def own_name(column: str) -> str:
    """What a column is called in its own file."""
    return column.removesuffix(_APART)


def take_truth(
    sources: Sources, truth: str | None, pairing: Pairing, used: Sequence[str], stack: ExitStack
) -> str | None:
    """Give the files the truth of the truth file, if there is one, and return its name in them.

    `used` are the files' own columns that the job reads, whose names the truth may not take.
    """
    pairing.check()
    if pairing.truth_file is None:
        refuse_truth_options(sources)
        return truth
    from tallymark.files.joining import ByRow, join

    key, truth = open_truth(sources, pairing.truth_file, truth, pairing.columns, used, stack)
    extras, unanswered = pairing.extras, pairing.unanswered
    name = truth + _APART if matches([*used, *extras], truth) else truth
    lacking = (x for x in extras if not sources.first.has(x) or (unanswered and key.has(x)))
    names = {name: truth} | {x: x for x in lacking}
    if pairing.id is not None:
        sources.replace(join(sources.files, key, pairing.id, names, unanswered=unanswered))
    elif len(sources.paths) == 1:
        sources.replace([paired := ByRow(sources.files[0], key, names)])
        if paired.differ_in("id"):
            said = "The files were paired by row, although their 'id' columns differ."
            sources.notes = [*sources.notes, said]
    else:
        raise InputError(
            Option("pair_by_row", True),
            " takes one file, since several have no sure order. Pair them by ",
            Option("id"),
            " or, if each is one model's, pass ",
            Option("model_per_file", True),
            ".",
        )
    return name


def open_truth(
    sources: Sources,
    path: Path,
    truth: str | None,
    others: Sequence[str],
    used: Sequence[str],
    stack: ExitStack,
) -> tuple[FileTable, str]:
    """The table of a file, glob or folder that has the truth, and the truth's column there.

    That may not be one of the `used` columns of the data itself.
    """
    from tallymark.files.extended import Stacked

    sources.need_files("truth_file")
    wanted, paths = [truth_names(truth), *([name] for name in others)], as_paths(path)
    layout = sources.layout._replace(wanted=wanted, prefix="truth_", **sources.of_truth)
    key = None
    with suppress(NoSuchPartError):
        key = open_files(paths, layout, stack)
    if key is None or ((layout.sheet or layout.array) and not any(map(key.first.has, wanted[0]))):
        # The sheet or array that was named is that of the predictions.
        layout = layout._replace(sheet=None, array=None)._replace(**sources.of_truth)
        key = open_files(paths, layout, stack)
    if not layout.header:  # a column that is only numbered may hold its own name
        sources.layout = sources.layout._replace(header=False)
    sources.truth_paths, sources.notes = key.paths, [*sources.notes, *key.notes]
    table = Stacked(paths[0], key.files) if key.files[1:] else key.files[0]
    named = truth_column(table, truth)
    truth = named if truth else usual_or_only(table, named, others)
    refuse_vector(table, truth)
    theirs = _identities(key)
    for file, identity in zip(sources.files, _identities(sources), strict=True):
        if identity in theirs and file.has(truth):
            _refuse_own_truth(file, truth, used)
    return table, truth


def _identities(sources: Sources) -> list[object]:
    """What is the same for two tables if they are one, by whatever path they were named."""
    stats = (os.stat(x) if os.path.isfile(x) else None for x in sources.paths)  # noqa: PTH113, PTH116
    return [
        (x.st_dev, x.st_ino, file.part) if x else file
        for x, file in zip(stats, sources.files, strict=True)
    ]


def _refuse_own_truth(file: FileTable, truth: str, used: Sequence[str]) -> None:
    if file.find(truth) in map(file.find, filter(file.has, used)):
        part = file.part and file.part.name
        raise file.error(
            f"{quoted(truth)} is paired with itself, which would score perfectly. Name ",
            (f"the truth's {part} with ", Option(f"truth_{part}"), ", or ") if part else "",
            "the file that has the truth with ",
            Option("truth_file"),
            ".",
        )


def refuse_truth_options(sources: Sources) -> None:
    """Refuse the options of a truth file, where there is none."""
    for name in sources.of_truth:
        raise InputError(Option(f"truth_{name}"), " needs ", Option("truth_file"), ".")


def usual_or_only(table: FileTable, usual: str, besides: Iterable[str]) -> str:
    """The usual column or, in a file that lacks it, the only one `besides` those of other uses."""
    taken = {i for name in besides for i in matches(table.header, name)}
    rest = [name for i, name in enumerate(table.header) if i not in taken and name.strip()]
    rest = [name for name in rest if not matches([name], "id")] or rest
    if table.has(usual) or table.guessed_header or len(rest) != 1:
        return usual
    return rest[0]


def refuse_vector(table: FileTable, name: str) -> None:
    """Refuse an array of two dimensions as labels: it may be one-hot rows, a top five or a mask."""
    if vector := table.vector(name):
        (rows,) = next(table.batches([table.find(name)]), [None])
        marks = vector[1] or not rows or {*rows[:100].flatten().to_pylist()} <= {0, 1}
        ranked = f" If each row ranks labels, best first, name {quoted(f'{name}[0]')}."
        raise table.error(
            f"{quoted(name)} has {vector[0]:,} values in each row, and not a label. If the rows "
            "are one-hot or scores, save the array's argmax(axis=1). If every value is a label, as "
            f"in a mask, save its ravel().{'' if marks else ranked}"
        )
