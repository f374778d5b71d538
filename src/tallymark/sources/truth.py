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
_TRUTH_SUFFIX = " (truth)"
"""The suffix that tells a truth file's column from one of the same name in the data."""


def truth_names(truth: str | None) -> Sequence[str]:
    """The names by which the truth's column is looked for in a header."""
    return _USUAL_NAMES if truth is None else [truth]


def truth_column(source: Source | FileTable, truth: str | None, usual: str = "truth") -> str:
    """The column of true labels: the one named, else `truth` or `label`, the usual one first."""
    return next(filter(source.has, (usual, *_USUAL_NAMES)), usual) if truth is None else truth


def name_in_file(column: str) -> str:
    """What a column is called in its own file."""
    return column.removesuffix(_TRUTH_SUFFIX)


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
    from tallymark.sources.joins import PairedByRow, join, refuse_differences

    sources, truth_table, truth = open_truth(sources, options, used, stack)
    extras = options.extras
    name = truth + _TRUTH_SUFFIX if matches([*used, *extras], truth) else truth
    # These are the columns to take from the truth file, by the names that they will have.
    names = {name: truth}
    for column in extras:
        if truth_table.has(column) or not sources.first.has(column):
            names[column] = column
    if options.slices is True:
        for column in truth_table.readable():
            if truth_table.find(column) != truth_table.find(truth) and not sources.first.has(
                column
            ):
                names[column] = column
    tables: Sequence[FileTable]
    if options.id is not None:
        tables = join(sources.files, truth_table, options.id, names, options)
    elif len(sources.paths) == 1:
        paired = PairedByRow(sources.files[0], truth_table, names)
        tables = [paired]
        if paired.differ_in("id"):
            note = "The files were paired by row, although their 'id' columns differ."
            sources = attrs.evolve(sources, notes=[*sources.notes, note])
    else:
        raise InputError(
            Option("pair_by_row", True),
            " takes one file, since several have no sure order. Pair them by ",
            Option("id"),
            " or, if each is one model's, pass ",
            Option("model_per_file", True),
            ".",
        )
    # A column that both files have is taken from the truth file, and the other must agree.
    for file, table in zip(sources.files, tables, strict=True):
        for column in filter(file.has, names.keys() - {name}):
            both = file.find(column), table.find(column)
            remedy = "Remove or rename the one that is not meant."
            refuse_differences(table, *both, column, truth_table.name, options.id, remedy)
    return sources.with_files(tables), name


def suggest_correct(source: Source) -> None:
    """Refuse data that has no truth, if some column may say which rows are right."""
    if any(map(source.has, _USUAL_NAMES)):
        return
    columns = source.columns()
    names = list(filter(_RIGHT_OR_WRONG.search, columns))
    # Rows may also be marked with the letters C, I, N and P, of which C means correct.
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
    for name, value in options.truth_layout._asdict().items():
        if value is not None and not options.truth_file:
            raise InputError(Option(f"truth_{name}"), " needs ", Option("truth_file"), ".")


def open_truth(
    sources: Sources, options: Options, used: Sequence[str], stack: ExitStack
) -> tuple[Sources, FileTable, str]:
    """Open the truth file. Returns the sources with it noted, its table, and the truth's column.

    If the truth file is also the data, that column may not be one of those that are `used`.
    """
    from tallymark.sources.combined import StackedTable

    sources.need_files("truth_file")
    others = options.extras_and_id
    paths = as_paths(options.truth_file or ())
    data_layout, layout = options.layout, options.truth_layout
    layout = layout._replace(
        header=data_layout.header if layout.header is None else layout.header,
        delimiter=layout.delimiter or data_layout.delimiter,
        decimal=data_layout.decimal,
    )
    names = truth_names(options.truth)
    request = sources.request._replace(
        wanted=[names, *([name] for name in others)],
        layout=layout._replace(
            sheet=layout.sheet or data_layout.sheet, array=layout.array or data_layout.array
        ),
        prefix="truth_",
        other_encoding=data_layout.encoding or sources.request.other_encoding,
    )
    truths = None
    with suppress(NoSuchPartError):
        truths = open_files(paths, request, stack)
    if truths is None or (request.layout != layout and not any(map(truths.first.has, names))):
        # The sheet or array that was named belongs to the predictions alone.
        truths = open_files(paths, request._replace(layout=layout), stack)

    table = StackedTable(paths[0], truths.files) if len(truths.files) > 1 else truths.files[0]
    if options.indicators:
        from tallymark.sources.indicators import IndicatorFile, indicator_labels

        labels = indicator_labels([table, *sources.files], options)
        void = set(map(str, options.policy.ignore)).difference(labels)
        table = IndicatorFile(table, "truth", labels, void)
        files = [IndicatorFile(file, "predicted", labels, void) for file in sources.files]
        sources = attrs.evolve(sources.with_files(files), labels=labels)
    truth = options.truth or usual_or_only_column(table, truth_column(table, None), others)
    refuse_vector(table, truth)
    truth_identities = _identities(truths)
    for file, identity in zip(sources.files, _identities(sources), strict=True):
        if identity in truth_identities:
            if options.indicators:
                raise file.error("it is paired with itself, which would score perfectly.")
            if file.has(truth):
                _refuse_own_truth(file, truth, used)
    sources = attrs.evolve(
        sources,
        truth_paths=truths.paths,
        notes=[*sources.notes, *truths.notes],
        opened=[*sources.opened, *truths.opened],
    )
    return sources, table, truth


def _identities(sources: Sources) -> list[object]:
    """A key for each file's table. Keys are equal for the same table, whatever path named it."""
    stats = (os.stat(path) if os.path.isfile(path) else None for path in sources.paths)  # noqa: PTH113, PTH116
    return [
        (stat.st_dev, stat.st_ino, file.part) if stat else file
        for stat, file in zip(stats, sources.files, strict=True)
    ]


def _refuse_own_truth(file: FileTable, truth: str, used: Sequence[str]) -> None:
    if file.find(truth) in map(file.find, filter(file.has, used)):
        part = file.part.name if file.part else None
        raise file.error(
            f"{quoted(truth)} is paired with itself, which would score perfectly. Name ",
            (f"the truth's {part} with ", Option(f"truth_{part}"), ", or ") if part else "",
            "the file that has the truth with ",
            Option("truth_file"),
            ".",
        )


def usual_or_only_column(table: FileTable, usual: str, besides: Iterable[str]) -> str:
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
        width, has_floats = vector
        (rows,) = next(table.batches([table.find(name)]), [None])
        not_ranks = has_floats or not rows or {*rows[:100].flatten().to_pylist()} <= {0, 1}
        ranked = f" If each row ranks labels, best first, name {quoted(f'{name}[0]')}."
        raise table.error(
            f"{quoted(name)} has {width:,} values in each row, and not a label. If the rows "
            "are one-hot or scores, save the array's argmax(axis=1). If every value is a label, as "
            f"in a mask, save its ravel().{'' if not_ranks else ranked}"
        )
