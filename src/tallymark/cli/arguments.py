"""The commands and their options. Each is stored under the library's keyword, and only if given."""

import argparse
import csv
import re
import shlex
from collections.abc import Sequence
from typing import Any

from tallymark import __version__
from tallymark.errors import Option

_FILE_HELP = (
    "text, JSON, Parquet, Arrow, NumPy or Excel; a glob or folder too, and - for standard input"
)
_MODEL_HELP = "NAME, NAME:key=value,key=value, or a saved FILE.json"
_OUTPUT_ENDINGS = ".csv, .tsv, .jsonl or .parquet"
_FLAGS = {f"{flag}s": flag for flag in ("score", "weight", "count", "model", "slice")}
"""The keywords that are plural in Python and singular as flags."""


def as_flag(option: Option) -> str:
    """An option of the library as the command spells it."""
    name = _FLAGS.get(option.name, option.name).replace("_", "-")
    if isinstance(option.value, dict):  # a class's column of scores, by model
        ((label, columns),) = option.value.items()
        ((model, column),) = columns.items()
        return f"--{name} {shlex.quote(f'{model}:{label}={column}')}"
    if type(option.value) in (str, int):
        return f"--{name} {shlex.quote(str(option.value))}"
    return f"--no-{name}" if option.value is False else f"--{name}"


def as_flags(words: Sequence[str]) -> list[str]:
    """The command line, with Python's spellings such as `--weights` replaced by the flags."""
    end = words.index("--") if "--" in words else len(words)

    def respelled(word: str) -> str:
        name, equals, value = word.partition("=")
        return as_flag(Option(name[2:])) + equals + value if name.startswith("--") else word

    return [*map(respelled, words[:end]), *words[end:]]


class _Once(argparse.Action):
    """Stores a value, or a switch with a `--no-` form, and refuses a second use that differs."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: object,
        value: object,
        flag: str | None = None,
    ) -> None:
        if self.nargs == 0:  # A switch is true unless its `--no-` form was used.
            value = flag == self.option_strings[0]
        if getattr(namespace, self.dest, self.default) not in (self.default, value):
            raise argparse.ArgumentError(self, "takes one value, and was given two. Keep one.")
        setattr(namespace, self.dest, value)


def _parse_labels(text: str) -> list[str]:
    return next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])


def _option(metavar: str | None, text: str, **more: Any) -> dict[str, Any]:
    """An option that takes a value called `metavar` or, without one, a switch."""
    return {"help": text, **({"metavar": metavar} if metavar else {"action": "store_true"}), **more}


def _labels_option(metavar: str, text: str) -> dict[str, Any]:
    return _option(metavar, text, type=_parse_labels, action="extend")


def _negatable(text: str) -> dict[str, Any]:
    """A switch that has a `--no-` form too."""
    return {"help": text, "nargs": 0}


def _choice(text: str, *choices: str, **more: Any) -> dict[str, Any]:
    return {"help": text, "choices": choices, **more}


_OPTIONS = {
    "truth": _option("COLUMN", "the true labels (default: the column truth or label)"),
    "predicted": _option(
        "COLUMN", "predicted labels (default predicted); repeat to compare", action="append"
    ),
    "correct": _option(
        "COLUMN[=VALUE]",
        "in place of labels, a column that marks each row right or wrong; repeat to compare",
        action="append",
    ),
    "where": _option(
        "COLUMN=VALUE", "count only such rows; repeat for more columns or values", action="append"
    ),
    "counts": _option("COLUMN", "how many rows each row stands for, as after a GROUP BY"),
    "indicators": _option(None, "both files have a column of 0 and 1 for each label"),
    "scores": _option(
        "[MODEL:]LABEL=COLUMN",
        "a class's scores: for one class or all, and again for each further model",
        action="append",
        default=[],
    ),
    "threshold": _option(
        "T",
        "predict the scored class from this score up (default 0.5 for probabilities)",
        type=float,
    ),
    "logits": _negatable("the scores are logits, or are ranked as they are"),
    "exact": _option(None, "never pool scores, whatever the memory"),
    "multilabel": _option("SEPARATOR", "a cell holds several labels, with this between them"),
    "weights": _option("COLUMN", "row weights"),
    "clusters": _option("COLUMN", "ids of what rows belong to, for intervals and tests"),
    "ignore": _labels_option("A,B", "void labels, whose rows are left out (--without keeps them)"),
    "without": _labels_option(
        "A,B", "classes that averages leave out, while their rows still count"
    ),
    "unlisted": _choice(
        "wrong: a prediction outside --labels, or else the true labels, is a miss", "raise", "wrong"
    ),
    "truth_file": _option("FILE", "take the truth from this file, by --id or --pair-by-row"),
    "id": _option("COLUMN", "the column that the files share"),
    "pair_by_row": _option(None, "row n of one file goes with row n of the other"),
    "model_per_file": _option(None, "each file is one model, paired by --id or by row"),
    "header": _negatable("the first line is a header, or a row of the columns 1, 2, ..."),
    "format": _choice(
        "csv for any delimited text, jsonl, json, parquet, arrow, numpy or workbook",
        *("csv", "jsonl", "json", "parquet", "arrow", "numpy", "workbook"),
        metavar="NAME",
    ),
    "encoding": _option("NAME", "of text that is not UTF-8, such as cp1251 or gbk"),
    "quoting": _choice("quotes enclose no cell, some cells, or all text", "none", "minimal", "all"),
    "skip_lines": _option("N", "so many lines of titles come before the table", type=int),
    "row_names": _negatable("each row starts with a name that the header has no cell for"),
    "delimiter": _option(
        "MARK", "between cells: a character, tab, space, or none for one label a line"
    ),
    "sheet": _option("NAME", "the sheet of a workbook"),
    "array": _option("KEYS", "the array of records in a JSON document, such as splits.test"),
    "errors": _option("FILE", f"write the misclassified rows here: {_OUTPUT_ENDINGS}"),
    "max_classes": _option(
        "N", "allow this many different labels or groups, even one a row", type=int
    ),
    "scheduler": _option("ADDRESS", "do the work on this Dask cluster"),
    "positive": _option("LABEL", "judge only this class's scores, against the rest"),
    "batch_size": _option("N", "the most rows that a model gets in one call", type=int),
    "with_scores": _option(None, "add a column of the model's scores for each class"),
    "by": _option(
        "COLUMN",
        "report for each group; repeat to cross columns; age:30,45,60 or day:week cuts one",
        action="append",
    ),
    "min_group": _option("N", "leave smaller groups out of gaps, means and rules", type=int),
    "slices": _option(
        "COLUMN", "search this column for weak slices; repeat for more", action="append"
    ),
    "all_slices": _option(None, "search every other column for weak slices"),
    "missing_group": _option("NAME", "put the rows that have no group in one of this name"),
    "models": _option("MODEL", f"{_MODEL_HELP}; repeat to compare", action="append"),
    "model": _option("MODEL", _MODEL_HELP),
    "rows": _option("N", "the sample's size (default 20000)", type=int),
    "out": _option("FILE", f"the file to write: JSON for a model, and {_OUTPUT_ENDINGS} for rows"),
    "column": _option("NAME", "the new column's name (default predicted)"),
    "training_score": _option(None, "allow a saved model's own training table"),
    "fit": _option(None, "fit on some rows, and report on the others"),
    "groups": _option("COLUMN", "keep each group on one side of the split"),
    "test": _option("SHARE", "the share of rows to report on (default 0.2)", type=float),
    "validation": _option("SHARE", "a share of rows to choose among the models on", type=float),
    "folds": _option("N", "cross-validate, in place of one split", type=int),
    "balance": _option(None, "give every class the same number of rows"),
    "objective": _choice(
        "what fitting maximises (default: the model's own choice)", "balanced_accuracy", "accuracy"
    ),
    "missing": _choice(
        "for an empty cell: stop (default), drop its row, or count no prediction as wrong",
        "raise",
        "drop",
        "wrong",
    ),
    "decimal": _choice(
        "the decimal mark, . or , where the file leaves it open", ".", ",", metavar="MARK"
    ),
    "labels": _labels_option("A,B,C", 'the classes, in order; one with a comma goes in "quotes"'),
    "spelling": _choice(
        "for Cat beside cat, or 01 beside 1: stop (default), merge them, or keep both",
        "ask",
        "merge",
        "keep",
    ),
    "json": _option(None, "print JSON", default=False),
    "html": _option("FILE", "write a self-contained report"),
    "plot": _option("FILE", "write a picture: .png, .svg or .pdf"),
    "title": _option("TEXT", "the report's title"),
    "require": _option(
        "RULE", "exit with 1 unless a rule such as 'macro_f1>=0.7' holds", action="append"
    ),
    "config": _option(
        "FILE",
        "take more rules from this file's [tool.tallymark] (default: the nearest pyproject.toml)",
        default=True,
    ),
    "junit": _option("FILE", "write the requirements as JUnit XML"),
    "metric": _option(
        "NAME",
        "what models and groups are compared on (default accuracy; micro_f1 for sets of labels; "
        "the objective when fitting); repeat to show more",
        action="append",
    ),
    "level": _option("SHARE", "the intervals' confidence (default 0.95)", type=float),
    "unseen": _option(
        "UNIT",
        "what a sample of clusters may lack: a whole cluster unlike any seen (the default of "
        "intervals and rules), or only a row (the default of verdicts)",
        choices=("row", "cluster"),
    ),
    "seed": _option("N", "for samples, splits and intervals (default 0)", type=int),
}
_FITTING = {"fitting": "test validation folds balance objective"}
_LAYOUT = "format encoding delimiter quoting skip_lines header row_names decimal sheet array"
_TRUTH_LAYOUT = {
    f"truth_{name}": _OPTIONS[name] | {"help": argparse.SUPPRESS}
    for name in _LAYOUT.split()
    if name != "decimal"
}
_OPTIONS |= _TRUTH_LAYOUT
_OPTIONS["truth_header"]["help"] = (
    "for the truth file alone, as are --truth-sheet, --truth-encoding and so on"
)
_READING = {"reading": f"missing labels spelling {_LAYOUT} {' '.join(_TRUTH_LAYOUT)}"}
_REPORTING = {
    "reporting": "json html plot title require config junit metric without min_group level unseen "
    "seed"
}
_SCORING = (
    "truth predicted correct scores threshold logits exact multilabel indicators where counts "
    "weights clusters ignore by missing_group slices all_slices unlisted truth_file id "
    "pair_by_row model_per_file errors"
)
# What each command does, and its options by group. A name with a star must be given.
_COMMANDS: dict[str, tuple[str, dict[str, str]]] = {
    "demo": (
        "fit and compare models on a synthetic sample of paintings",
        {"": "rows models"} | _FITTING | _REPORTING,
    ),
    "models": ("list the installed models", {"": "json"}),
    "evaluate": (
        "score models on a labelled table",
        {
            "": "data truth *models fit groups training_score where counts weights clusters "
            "ignore by missing_group slices all_slices errors positive exact unlisted truth_file "
            "id pair_by_row batch_size scheduler"
        }
        | _FITTING
        | _READING
        | _REPORTING,
    ),
    "fit": (
        "fit a model on a whole table, and save it",
        {"": "data truth *model *out objective weights ignore truth_file id pair_by_row"}
        | _READING,
    ),
    "predict": (
        "label the rows of a table",
        {
            "": "data *model *out column with_scores batch_size scheduler",
            "reading": f"missing {_LAYOUT}",
        },
    ),
    "score": (
        "score files of predictions, of any size",
        {"": f"data {_SCORING} max_classes scheduler"} | _READING | _REPORTING,
    ),
    "merge": ("add up results that were saved with --json", {"": "paths spelling"} | _REPORTING),
}
_POSITIONALS = {"data": _FILE_HELP, "paths": "saved results or matrices; globs too"}


def junit_among(words: Sequence[str]) -> str | None:
    """The JUnit file that a command line names, whatever else is wrong with it."""
    lenient = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    lenient.add_argument("--junit", nargs="?")
    junit: str | None = lenient.parse_known_args(words)[0].junit
    return junit


def parser(words: Sequence[str]) -> argparse.ArgumentParser:
    """The parser of a command line. Only the commands that are among its words get options."""
    main = argparse.ArgumentParser(prog="tallymark", description="How good is this classifier?")
    main.add_argument("--version", action="version", version=f"tallymark {__version__}")
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, groups) in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        # Before Python 3.14, a value such as -1,0,1 is taken for an option.
        command._negative_number_matcher = re.compile(r"-\.?\d")
        if name in words:
            for title, entries in groups.items():
                group = command.add_argument_group(title) if title else command
                for entry in entries.split():
                    _add_argument(group, entry)
    # A project's rules are not about the demo.
    commands.choices["demo"].set_defaults(config=False)
    return main


def _add_argument(group: argparse._ActionsContainer, entry: str) -> None:
    """Add one entry of `_COMMANDS`, which is a keyword with a star in front if it is required."""
    keyword = entry.lstrip("*")
    if keyword in _POSITIONALS:
        group.add_argument(keyword, nargs="+", metavar="FILE", help=_POSITIONALS[keyword])
        return
    settings: dict[str, Any] = {"action": _Once} | _OPTIONS[keyword]
    values = (True, False) if settings.get("nargs") == 0 else (None,)
    flags = (as_flag(Option(keyword, value)) for value in values)
    group.add_argument(*flags, dest=keyword, required=entry != keyword, **settings)
