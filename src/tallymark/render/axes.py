"""What all plots share: their axes, and users' text in a form that can be read."""

import io
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from tallymark.render.names import isolated, short_names


class NotebookFigure(Figure):
    """A figure that shows in Jupyter by itself. A plain one shows only once pyplot has drawn."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (5.2, 4.4)) -> Axes:
    """The user's axes, or those of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained").add_subplot()


def literals(names: Iterable[object], limit: int = 28) -> list[str]:
    """Users' names, which matplotlib must not take for formulas or leave out of a legend.

    A character that no installed font has is spelled as its number, so that it is not a box like
    every other.
    """
    texts = list(map(str, names))
    short, found = short_names(texts, limit), []
    for text in texts:
        spelled = "".join(f"<U+{ord(x):04X}>" if _family_of(x) is None else x for x in short[text])
        if rcParams["svg.fonttype"] == "none":  # then the viewer lays the text out
            spelled = isolated(spelled, "\u2068", "\u2069")
        found.append(" " * spelled.startswith("_") + spelled.replace("$", r"\$"))
    return found


def literal(name: object, limit: int = 28) -> str:
    """`literals` for one name."""
    return literals([name], limit)[0]


def add_fonts(drawing: Axes | FigureBase) -> None:
    """Let each text fall back on installed fonts for the characters that its own font lacks."""
    for text in drawing.findobj(Text):
        if families := set(filter(None, map(_family_of, text.get_text()))):
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *sorted(families)])))


def _family_of(character: str) -> str | None:
    """The font that a character needs: none (`""`) beyond the usual, or None if there is none."""
    if character.isascii() or rcParams["svg.fonttype"] == "none":  # then the viewer picks fonts
        return ""
    usual = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    return "" if usual.get_char_index(ord(character)) else _installed_family(character)


@cache
def _installed_family(character: str) -> str | None:
    for path in list(_font_files()):
        with suppress(OSError, RuntimeError):  # such as a font of bitmaps
            font = FT2Font(path)
            boxes = "lastresort" in font.family_name.lower().replace(" ", "")
            if font.scalable and font.get_char_index(ord(character)) and not boxes:
                if font.family_name not in font_manager.get_font_names():  # its list may be stale
                    font_manager.fontManager.addfont(path)
                _font_files().sort(key=path.__ne__)  # it is likely to have the next one too
                return font.family_name
    return None


@cache
def _font_files() -> list[str]:
    return sorted(font_manager.findSystemFonts())
