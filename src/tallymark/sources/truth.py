"""Where a job's truth is: in a column of its data, or in another file that is paired with it."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress

import attrs

from tallymark.errors import InputError, Option, listed, quoted
from tallymark.files.table import FileTable, NoSuchPartError
from tallymark.inputs.tables import matches
from tallymark.sources.options import Options, as_paths
from tallymark.sources.source import Source, columns_of_bits
from tallymark.sources.sources import Sources, open_files

_USUAL_NAMES = "truth", "label"
_RIGHT_OR_WRONG = re.compile(r"(?i)acc|correct|match|right|pass|score|success|(\b|_)(ok|em)(\b|_)")
_APART = " (truth)"
"""What tells a truth file's column from one of the same name in the data."""


def truth_names(truth: str | None) -> Sequence[str]:
    """The names by which the truth's column is looked for in a header."""
    return _USUAL_NAMES if truth is None else [truth]


def truth_column(source: Source | FileTable, truth: str | None, usual: str = "truth") -> str:
    """The column of true labels: the one named, else `truth` or `label`, the usual one first."""
    return next(filter(source.has, (usual, *_USUAL_NAMES)), usual) if truth is None else truth


def own_name(column: str) -> str:
    """What a column is called in its own file."""
    return column.removesuffix(_APART)


def with_truth(
    sources: Sources, options: Options, used: Sequence[str], stack: ExitStack, usual: str = "truth"
) -> tuple[Sources, str]:
    """The sources with the truth of any truth file, and the name of the truth's column in them.

    `used` are the files' own columns that the job reads, whose names the truth may not take.
    """
    check_pairing(options)
    if options.truth_file is None:
        truth = truth_column(sources.first, options.truth, usual)
        for table in sources.files:
            refuse_vector(table, truth)
        return sources, truth
    from tallymark.sources.joins import ByRow, join, refuse_differences

    sources, key, truth = open_truth(sources, options, used, stack)
    extras = options.extras
    name = truth + _APART if matches([*used, *extras], truth) else truth
    names = {name: truth} | {x: x for x in extras if key.has(x) or not sources.first.has(x)}
    if options.slices is True:
        others = (x for x in key.readable() if key.find(x) != key.find(truth))
        names |= {x: x for x in others if not sources.first.has(x)}
    # A column that both files have is the truth file's, and the other must say the same.
    tables: Sequence[FileTable]
    if options.id is not None:
        tables = join(sources.files, key, options.id, names, options)
    elif len(sources.paths) == 1:
        tables = [paired := ByRow(sources.files[0], key, names)]
        if paired.differ_in("id"):
            said = "The files were paired by row, although their 'id' columns differ."
            sources = attrs.evolve(sources, notes=[*sources.notes, said])
    else:
        raise InputError(
            Option("pair_by_row", True),
            " takes one file, since several have no sure order. Pair them by ",
            Option("id"),
            " or, if each is one model's, pass ",
            Option("model_per_file", True),
            ".",
        )
    for file, table in zip(sources.files, tables, strict=True):
        for column in filter(file.has, names.keys() - {name}):
            both = file.find(column), table.find(column)
            remedy = "Remove or rename the one that is not meant."
            refuse_differences(table, *both, column, key.name, options.id, remedy)
    return sources.with_files(tables), name


def offer_correct(source: Source) -> None:
    """Refuse data that has no truth, if some column may say which rows are right."""
    if any(map(source.has, _USUAL_NAMES)):
        return
    names = list(filter(_RIGHT_OR_WRONG.search, columns := source.columns()))
    lettered = (f"{name}=C" for name in columns_of_bits(source, names, {*"cinp"}))
    if likely := [*columns_of_bits(source, names), *lettered]:
        raise source.error(
            f"there is no column 'truth' or 'label'. The columns are {listed(columns, 40)}. Name "
            "the true labels with ",
            Option("truth"),
            " or, if each row is just marked right or wrong, pass ",
            Option("correct", likely[0]),
            ".",
        )


def check_pairing(options: Options) -> None:
    """Refuse a truth file with no way to pair its rows, or two, or its options without one."""
    ways = (options.id is not None) + bool(options.pair_by_row)
    if ways > 1 or (ways != (options.truth_file is not None) and not options.model_per_file):
        raise InputError(
            Option("truth_file"),
            " and ",
            Option("id"),
            " go together: name the other file, and the column that both have. If row n goes "
            "with row n, pass ",
            Option("pair_by_row", True),
            " in place of the column.",
        )
    for name, value in options.truth_layout._asdict().items() if not options.truth_file else ():
        if value is not None:
            raise InputError(Option(f"truth_{name}"), " needs ", Option("truth_file"), ".")


def open_truth(
    sources: Sources, options: Options, used: Sequence[str], stack: ExitStack
) -> tuple[Sources, FileTable, str]:
    """The sources with the truth file noted, that file's table, and the truth's column there.

    That may not be one of the `used` columns of the data itself.
    """
    from tallymark.sources.combined import Stacked

    sources.need_files("truth_file")
    others, paths = options.extras_and_id, as_paths(options.truth_file or ())
    data, own = options.layout, options.truth_layout
    own = own._replace(
        header=data.header if own.header is None else own.header,
        delimiter=own.delimiter or data.delimiter,
        decimal=data.decimal,
    )
    request = sources.request._replace(
        wanted=[truth_names(options.truth), *([name] for name in others)],
        layout=own._replace(sheet=own.sheet or data.sheet, array=own.array or data.array),
        prefix="truth_",
        other_encoding=data.encoding or sources.request.other_encoding,
    )
    key = None
    with suppress(NoSuchPartError):
        key = open_files(paths, request, stack)
    if key is None or (request.layout != own and not any(map(key.first.has, request.wanted[0]))):
        # The sheet or array that was named is the predictions' alone.
        key = open_files(paths, request._replace(layout=own), stack)

    table = Stacked(paths[0], key.files) if key.files[1:] else key.files[0]
    if options.indicators:
        from tallymark.sources.indicators import IndicatorFile, indicator_labels

        labels = indicator_labels([table, *sources.files], options)
        void = set(map(str, options.policy.ignore)).difference(labels)
        table = IndicatorFile(table, "truth", labels, void)
        files = [IndicatorFile(file, "predicted", labels, void) for file in sources.files]
        sources = attrs.evolve(sources.with_files(files), labels=labels)
    truth = options.truth or usual_or_only(table, truth_column(table, None), others)
    refuse_vector(table, truth)
    theirs = _identities(key)
    for file, identity in zip(sources.files, _identities(sources), strict=True):
        if identity in theirs and options.indicators:
            raise file.error("it is paired with itself, which would score perfectly.")
        if identity in theirs and file.has(truth):
            _refuse_own_truth(file, truth, used)
    notes, opened = [*sources.notes, *key.notes], [*sources.opened, *key.opened]
    return attrs.evolve(sources, truth_paths=key.paths, notes=notes, opened=opened), table, truth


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
