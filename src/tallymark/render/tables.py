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

_WIDEST_CELL, _WIDEST_IN_PARTS, _NARROWEST_CELL, _WIDEST_LINE = 48, 30, 20, 100
_CLASSES = "tallymark tex2jax_ignore mathjax_ignore"
Line: TypeAlias = list[tuple[str, str]]
"""A line for a terminal, as pieces of text with their style."""


class Cell(NamedTuple):
    """Text on a background, whose `tone` is as `render.colours` has it."""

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

    HTML holds the names of rows whole. A terminal's lines are kept to its width: long names are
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
    """Names that a cut one must be told from, although the table may not hold them."""

    @property
    def _headed(self) -> bool:
        return bool(self.header and self.rows)

    def _columns(self) -> list[tuple[Cell, ...]]:
        """The cells, from the header's to the footer's."""
        rows = *[self.header] * self._headed, *self.rows, *self.footer
        return list(zip(*(map(_as_cell, row) for row in rows), strict=True))

    def lines(self, width: int = _WIDEST_LINE) -> Iterator[Line]:
        """Each line for a terminal of some width."""
        columns, height = self._columns(), self._headed + len(self.rows) + len(self.footer)
        prose = [printable(cell.text) for cell in columns.pop()] if self.prose and height else []
        room = width - (min(max(map(len, prose)), 2 * _NARROWEST_CELL) + 2 if prose else 0)
        texts = self._fitted(columns, room)
        widths = [text_width(column[0]) + 2 for column in texts]
        yield from _wrapped(self.title, width, "bold")
        for part, chosen in enumerate(self._parts(widths, math.inf if prose else width)):
            used = sum(widths[i] for i in chosen)
            if part:
                yield []
            for row in range(height):
                if part and not any(columns[i][row].text for i in chosen[self.labelled :]):
                    continue  # such as a model that has none of these figures
                if row == height - len(self.footer):
                    yield [(" " + "-" * (used - 2), "dim")]
                plain = "dim" if self._headed and not row else ""
                line = [(f" {texts[i][row]} ", _style(columns[i][row]) or plain) for i in chosen]
                rest = max(width - used - 1, _NARROWEST_CELL)
                first, *others = (prose and textwrap.wrap(prose[row], rest)) or [""]
                yield [*line, (f" {first}", plain)] if first else line
                yield from ([(" " * (used + 1) + text, plain)] for text in others)
        yield from _wrapped(self.note, width, "dim", " ")

    def _fitted(self, columns: Sequence[Sequence[Cell]], room: int) -> list[list[str]]:
        """The columns as padded text, with names cut no more than helps them to fit."""
        names, headed = [cell.text for column in columns for cell in column], self._headed
        shorter = range(self.widest - 2, _NARROWEST_CELL - 1, -2)
        longest = max(map(len, names), default=0)
        limits = [x for x in shorter if x < longest and self.widest <= _WIDEST_CELL]
        for limit in (self.widest, *limits, _WIDEST_IN_PARTS):
            others = map(str, self.among) if limit < longest else ()
            short = short_names([*names, *others], limit)
            lefts = [len(x) if i < self.labelled else self.across for i, x in enumerate(columns)]
            texts = [_padded(x, short, headed, n) for x, n in zip(columns, lefts, strict=True)]
            if not limits or sum(text_width(column[0]) + 2 for column in texts) <= room:
                break
        return texts

    def _parts(self, widths: Sequence[int], room: float) -> list[list[int]]:
        """The columns in runs that fit, each behind the names."""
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
        left = [
            i < self.labelled or (self.prose and x is columns[-1]) for i, x in enumerate(columns)
        ]
        sided = list(zip(columns, left, strict=True))
        names = (cell.text for column, whole in sided if not whole for cell in column)
        short = short_names(names, _WIDEST_IN_PARTS)
        texts = [_html_column(column, short, self._headed, whole) for column, whole in sided]
        rows = [f"<tr>{''.join(row)}</tr>" for row in zip(*texts, strict=True)]
        start, stop = int(self._headed), len(rows) - len(self.footer)
        head, middle, foot = map("".join, (rows[:start], rows[start:stop], rows[stop:]))
        return (
            f'<div class="{_CLASSES}">'
            + (f"<p><b>{escaped(self.title)}</b></p>" if self.title else "")
            + f'<div><table style="border-collapse:collapse"><thead>{head}</thead>'
            + f"<tbody>{middle}</tbody><tfoot>{foot}</tfoot></table></div>"
            + (f"<p><small>{escaped(self.note)}</small></p>" if self.note else "")
            + "</div>"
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
    """Shows in Jupyter as tables: by default one of its fields."""

    __slots__ = ()

    def _tables(self) -> Sequence[Block]:
        fields = getattr(self, "__struct_fields__", None) or getattr(self, "__match_args__", ())
        values = {name.replace("_", " "): getattr(self, name) for name in fields}
        rows = [
            [name, number(x) if isinstance(x, float) or type(x) is int else str(x)]
            for name, x in values.items()
            if x is not None and not name.startswith(" ")
        ]
        return [DisplayTable([], rows, title=type(self).__name__, prose=True)]

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self._tables())


class Shown(Record):
    """Prints as its tables, too."""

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
    whole = count == int(count) or count >= 1000
    return f"{round(count):,}" if whole and count < 1e19 else f"{count:,.4g}"


def _as_cell(content: str | Cell) -> Cell:
    return content if isinstance(content, Cell) else Cell(content)


def _asides(cells: Sequence[Cell], headed: bool) -> list[tuple[str, int]]:
    """Each aside of a column and its room. Figures that lack one keep the room, to line up."""
    asides = [f"({cell.aside})" if cell.aside else "" for cell in cells]
    room, longest = max(map(len, asides)), max((len(x.text) for x in cells if x.aside), default=0)
    return [
        (aside, 0 if (headed and not row) or len(cell.text) > longest else room)
        for row, (cell, aside) in enumerate(zip(cells, asides, strict=True))
    ]


def _html_column(
    cells: Sequence[Cell], short: dict[str, str], headed: bool, left: bool
) -> list[str]:
    found: list[str] = []
    asides = _asides(cells, headed)
    for (text, tone, _, more, marked), (aside, room) in zip(cells, asides, strict=True):
        tag, shown = "th" if headed and not found else "td", text if left else short[text]
        styles = ["text-align:left"] if left else []
        styles += ["text-align:center"] if tag == "th" and any(x for x, _ in asides) else []
        styles += [f"background:{as_hex(tints(tone))}"] if tone else []
        styles += ["font-weight:600;box-shadow:inset 0 0 0 1px"] if marked else []
        settings = f' style="{";".join(styles)}"' if styles else ""
        settings += f' title="{html.escape(printable(text))}"' if shown != text else ""
        shown = escaped(shown)
        if room:
            box = f"display:inline-block;text-align:left;min-width:{room * 0.85:.0f}ch"
            shown += f' <small style="{box}">{escaped(aside)}</small>'
        if more:
            shown = f"<details><summary>{shown}</summary>{escaped(more)}</details>"
        found.append(f"<{tag}{settings}>{shown}</{tag}>")
    return found


def _padded(cells: Sequence[Cell], short: dict[str, str], headed: bool, left: int) -> list[str]:
    """A column as texts of one width, of which the first `left` stand at the left."""
    texts = [
        short[cell.text] + (f" {aside:>{room}}" if room else "")
        for cell, (aside, room) in zip(cells, _asides(cells, headed), strict=True)
    ]
    width = max(map(text_width, texts))
    spaces = [" " * (width - text_width(text)) for text in texts]
    return [x + spaces[i] if i < left else spaces[i] + x for i, x in enumerate(texts)]


def _style(cell: Cell) -> str:
    colours = "" if cell.tone is None else f"{INK} on {as_hex(on_white(cell.tone))}"
    return "bold " * cell.marked + colours


def _wrapped(text: str, width: int, style: str, indent: str = "") -> list[Line]:
    lines = textwrap.wrap(printable(text), width, initial_indent=indent, subsequent_indent="   ")
    return [[(line, style)] for line in lines]


def escaped(text: str) -> str:
    """Users' text as the content of an HTML element."""
    return isolated(html.escape(printable(text)), "<bdi>", "</bdi>")
