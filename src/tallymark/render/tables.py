"""One small table, laid out for a terminal or as HTML. Users' text is escaped here, for both."""

import html
import math
import textwrap
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import attrs

from tallymark.errors import printable
from tallymark.render.colours import INK, as_hex, on_white, tints
from tallymark.render.names import isolated, short_names, text_width

_WIDEST_CELL = 48
_WIDEST_IN_PARTS = 30  # for a cell of a table that has to be split into parts
_NARROWEST_CELL = 20
_WIDEST_LINE = 100
_CLASSES = "tallymark tex2jax_ignore mathjax_ignore"
Line: TypeAlias = list[tuple[str, str]]
"""A line for a terminal, as pieces of text with their style."""


class Cell(NamedTuple):
    """Text on a coloured background. `render.colours` says what a `tone` means."""

    text: str
    tone: float | None = None
    aside: str = ""
    """A count or an interval, which follows in brackets."""
    more: str = ""
    """What a reader of HTML can unfold."""
    marked: bool = False
    """Whether it stands out from its neighbours, as a matrix's diagonal does."""


Row: TypeAlias = Sequence[str | Cell]


@attrs.frozen
class DisplayTable:
    """Rows of text. The first `labelled` columns are names, and the rest are figures.

    HTML shows the names of rows in full. A terminal's lines are kept to its width: long names are
    cut, and columns that still do not fit follow below.
    """

    header: Sequence[str]
    rows: Sequence[Row]
    title: str = ""
    note: str = ""
    footer: Sequence[Row] = ()
    labelled: int = 1
    widest: int = _WIDEST_CELL
    prose: bool = False
    """Whether the last column holds sentences, which are wrapped and never cut."""
    across: bool = False
    """Whether the header holds names, which a terminal sets at the left like other names."""
    among: Collection[object] = ()
    """Other names that a shortened name must not look like, even if they are not in the table."""

    @property
    def _headed(self) -> bool:
        return bool(self.header and self.rows)

    def _columns(self) -> list[tuple[Cell, ...]]:
        """The cells of each column, from the header down to the footer."""
        rows = [*self.rows, *self.footer]
        if self._headed:
            rows.insert(0, self.header)
        return list(zip(*(map(_as_cell, row) for row in rows), strict=True))

    def lines(self, width: int = _WIDEST_LINE) -> Iterator[Line]:
        """Each line for a terminal of some width."""
        columns = self._columns()
        height = self._headed + len(self.rows) + len(self.footer)
        prose: list[str] = []
        room = width
        if self.prose and height:
            prose = [printable(cell.text) for cell in columns.pop()]
            room -= min(max(map(len, prose)), 2 * _NARROWEST_CELL) + 2
        texts = self._fitted(columns, room)
        widths = [text_width(column[0]) + 2 for column in texts]
        yield from _wrapped(self.title, width, "bold")
        for part, part_columns in enumerate(self._parts(widths, math.inf if prose else width)):
            part_width = sum(widths[i] for i in part_columns)
            if part:
                yield []
            for row in range(height):
                if part and not any(columns[i][row].text for i in part_columns[self.labelled :]):
                    continue  # such as a model that has none of these figures
                if row == height - len(self.footer):
                    yield [(" " + "-" * (part_width - 2), "dim")]
                row_style = "dim" if self._headed and not row else ""
                line = [
                    (f" {texts[i][row]} ", _style(columns[i][row]) or row_style)
                    for i in part_columns
                ]
                prose_width = max(width - part_width - 1, _NARROWEST_CELL)
                prose_lines = textwrap.wrap(prose[row], prose_width) if prose else []
                if prose_lines:
                    line.append((f" {prose_lines[0]}", row_style))
                yield line
                for text in prose_lines[1:]:
                    yield [(" " * (part_width + 1) + text, row_style)]
        yield from _wrapped(self.note, width, "dim", " ")

    def _fitted(self, columns: Sequence[Sequence[Cell]], room: int) -> list[list[str]]:
        """The columns as padded text, with names cut no more than helps them to fit."""
        names = [cell.text for column in columns for cell in column]
        longest = max(map(len, names), default=0)
        limits = []
        if self.widest <= _WIDEST_CELL:
            shorter = range(self.widest - 2, _NARROWEST_CELL - 1, -2)
            limits = [limit for limit in shorter if limit < longest]
        # Names stand at the left: all of a column of names, and otherwise at most the header.
        lefts = [
            len(column) if i < self.labelled else self.across for i, column in enumerate(columns)
        ]
        for limit in (self.widest, *limits, _WIDEST_IN_PARTS):
            others = map(str, self.among) if limit < longest else ()
            short = short_names([*names, *others], limit)
            texts = [
                _padded(column, short, self._headed, left)
                for column, left in zip(columns, lefts, strict=True)
            ]
            if not limits or sum(text_width(column[0]) + 2 for column in texts) <= room:
                break
        return texts

    def _parts(self, widths: Sequence[int], room: float) -> list[list[int]]:
        """Split the columns into parts that fit the room. Each part repeats the names."""
        names = list(range(len(widths))[: self.labelled])
        parts = [names.copy()]
        for column in range(len(names), len(widths)):
            if parts[-1] != names and sum(widths[i] for i in (*parts[-1], column)) > room:
                parts.append(names.copy())
            parts[-1].append(column)
        return parts

    def html(self) -> str:
        """The table as HTML that needs no style sheet. The classes keep MathJax off users' text."""
        columns = self._columns()
        # Each column, and whether it holds names or prose, which stand at the left and are not cut.
        aligned = [
            (column, i < self.labelled or (self.prose and column is columns[-1]))
            for i, column in enumerate(columns)
        ]
        names = (cell.text for column, left in aligned if not left for cell in column)
        short = short_names(names, _WIDEST_IN_PARTS)
        texts = [_html_column(column, short, self._headed, left) for column, left in aligned]
        rows = [f"<tr>{''.join(row)}</tr>" for row in zip(*texts, strict=True)]
        start, stop = int(self._headed), len(rows) - len(self.footer)
        head, body, foot = map("".join, (rows[:start], rows[start:stop], rows[stop:]))
        title = f"<p><b>{escaped(self.title)}</b></p>" if self.title else ""
        note = f"<p><small>{escaped(self.note)}</small></p>" if self.note else ""
        return (
            f'<div class="{_CLASSES}">{title}'
            f'<div><table style="border-collapse:collapse"><thead>{head}</thead>'
            f"<tbody>{body}</tbody><tfoot>{foot}</tfoot></table></div>{note}</div>"
        )


@attrs.frozen
class Paragraphs:
    """A heading, and sentences below it."""

    title: str
    texts: Sequence[str] = ()

    def lines(self, width: int) -> Iterator[Line]:
        """Each line for a terminal of some width."""
        yield [(printable(self.title), "bold")]
        for text in self.texts:
            yield from _wrapped(text, width, "", " ")

    def html(self) -> str:
        """The text as HTML."""
        items = "".join(f"<li>{escaped(text)}</li>" for text in self.texts)
        return f'<div class="{_CLASSES}"><p><b>{escaped(self.title)}</b></p><ul>{items}</ul></div>'


Block: TypeAlias = DisplayTable | Paragraphs


class Record:
    """A result that shows in Jupyter as tables. By default, one table lists its fields."""

    __slots__ = ()

    def _tables(self) -> Sequence[Block]:
        fields = getattr(self, "__struct_fields__", None) or getattr(self, "__match_args__", ())
        values = {name.replace("_", " "): getattr(self, name) for name in fields}
        rows = [
            [name, number(value) if isinstance(value, float) or type(value) is int else str(value)]
            for name, value in values.items()
            if value is not None and not name.startswith(" ")
        ]
        return [DisplayTable([], rows, title=type(self).__name__, prose=True)]

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self._tables())


class Shown(Record):
    """A `Record` that also prints as its tables."""

    __slots__ = ()

    def __repr__(self) -> str:
        lines = [line for block in self._tables() for line in (*block.lines(_WIDEST_LINE), [])]
        return "\n".join("".join(text for text, _ in line).rstrip() for line in lines[:-1])


def number(value: float) -> str:
    """A metric to three decimals, a count in full, and `-` for an undefined value."""
    if isinstance(value, int):
        return f"{value:,}"
    if math.isnan(value):
        return "-"
    return f"{value:.3f}" if value == 0 or abs(value) >= 0.0005 else f"{value:.1e}"


def percent(share: float) -> str:
    """A share as a percentage."""
    return "-" if math.isnan(share) else f"{share:.1%}"


def amount(count: float) -> str:
    """A count of rows, or a sum of weights to four digits or the nearest whole number."""
    if count != count:
        return "-"
    as_integer = count == int(count) or count >= 1000
    return f"{round(count):,}" if as_integer and count < 1e19 else f"{count:,.4g}"


def _as_cell(content: str | Cell) -> Cell:
    return content if isinstance(content, Cell) else Cell(content)


def _asides(cells: Sequence[Cell], headed: bool) -> list[tuple[str, int]]:
    """Each cell's aside and its width. A figure with no aside keeps the width, to line up."""
    asides = [f"({cell.aside})" if cell.aside else "" for cell in cells]
    room = max(map(len, asides))
    longest = max((len(cell.text) for cell in cells if cell.aside), default=0)
    return [
        (aside, 0 if (headed and not row) or len(cell.text) > longest else room)
        for row, (cell, aside) in enumerate(zip(cells, asides, strict=True))
    ]


def _html_column(
    cells: Sequence[Cell], short: dict[str, str], headed: bool, left: bool
) -> list[str]:
    """The HTML of each cell in a column."""
    elements: list[str] = []
    asides = _asides(cells, headed)
    for (text, tone, _, more, marked), (aside, room) in zip(cells, asides, strict=True):
        tag = "th" if headed and not elements else "td"
        shown = text if left else short[text]
        styles = []
        if left:
            styles.append("text-align:left")
        if tag == "th" and any(cell.aside for cell in cells):
            styles.append("text-align:center")
        if tone:
            styles.append(f"background:{as_hex(tints(tone))}")
        if marked:
            styles.append("font-weight:600;box-shadow:inset 0 0 0 1px")
        attributes = f' style="{";".join(styles)}"' if styles else ""
        if shown != text:
            attributes += f' title="{html.escape(printable(text))}"'
        shown = escaped(shown)
        if room:
            box = f"display:inline-block;text-align:left;min-width:{room * 0.85:.0f}ch"
            shown += f' <small style="{box}">{escaped(aside)}</small>'
        if more:
            shown = f"<details><summary>{shown}</summary>{escaped(more)}</details>"
        elements.append(f"<{tag}{attributes}>{shown}</{tag}>")
    return elements


def _padded(cells: Sequence[Cell], short: dict[str, str], headed: bool, left: int) -> list[str]:
    """A column as texts of one width, of which the first `left` stand at the left."""
    texts = [
        short[cell.text] + (f" {aside:>{room}}" if room else "")
        for cell, (aside, room) in zip(cells, _asides(cells, headed), strict=True)
    ]
    width = max(map(text_width, texts))
    spaces = [" " * (width - text_width(text)) for text in texts]
    return [text + spaces[i] if i < left else spaces[i] + text for i, text in enumerate(texts)]


def _style(cell: Cell) -> str:
    colours = "" if cell.tone is None else f"{INK} on {as_hex(on_white(cell.tone))}"
    return f"bold {colours}" if cell.marked else colours


def _wrapped(text: str, width: int, style: str, indent: str = "") -> list[Line]:
    lines = textwrap.wrap(printable(text), width, initial_indent=indent, subsequent_indent="   ")
    return [[(line, style)] for line in lines]


def escaped(text: str) -> str:
    """Users' text as the content of an HTML element."""
    return isolated(html.escape(printable(text)), "<bdi>", "</bdi>")
