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

    A character that no installed font has is spelled as its code point, since all such characters
    would be drawn as the same box.
    """
    texts = list(map(str, names))
    short = short_names(texts, limit)
    escaped = []
    for text in texts:
        spelled = "".join(
            f"<U+{ord(char):04X}>" if _family_of(char) is None else char for char in short[text]
        )
        if rcParams["svg.fonttype"] == "none":  # then the viewer lays the text out
            spelled = isolated(spelled, "\u2068", "\u2069")
        if spelled.startswith("_"):  # a legend would leave it out
            spelled = f" {spelled}"
        escaped.append(spelled.replace("$", r"\$"))
    return escaped


def literal(name: object, limit: int = 28) -> str:
    """`literals` for one name."""
    return literals([name], limit)[0]


def add_fonts(drawing: Axes | FigureBase) -> None:
    """Let each text fall back on installed fonts for the characters that its own font lacks."""
    for text in drawing.findobj(Text):
        families = set(filter(None, map(_family_of, text.get_text())))
        if families:
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *sorted(families)])))


def _family_of(character: str) -> str | None:
    """The font family that a character needs: `""` if the usual one has it, None if none does."""
    if character.isascii() or rcParams["svg.fonttype"] == "none":  # then the viewer picks fonts
        return ""
    usual = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    return "" if usual.get_char_index(ord(character)) else _installed_family(character)


@cache
def _installed_family(character: str) -> str | None:
    for path in list(_font_files()):
        with suppress(OSError, RuntimeError):  # such as a font of bitmaps
            font = FT2Font(path)
            draws_boxes = "lastresort" in font.family_name.lower().replace(" ", "")
            if font.scalable and font.get_char_index(ord(character)) and not draws_boxes:
                if font.family_name not in font_manager.get_font_names():  # its list may be stale
                    font_manager.fontManager.addfont(path)
                # Try this font first from now on, since it is likely to have the next character.
                _font_files().sort(key=path.__ne__)
                return font.family_name
    return None


@cache
def _font_files() -> list[str]:
    return sorted(font_manager.findSystemFonts())
