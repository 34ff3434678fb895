"""How do charts and widgets draw? In SVG, which scales and holds any script. All text is escaped."""

import re
import unicodedata
from collections.abc import Iterable
from html import escape

from labkit.language import _
from labkit.serving.usage import Usage

# Okabe and Ito's palette, which survives colour blindness. The three also differ in lightness.
READ, WRITTEN, RECOMPUTED = "#0072B2", "#E69F00", "#C9C9C9"
ACCENT, INK, FAINT = "#D55E00", "#1A1A1A", "#5F5F5F"
WIDTH = 860
MONO_WIDTH = 0.602  # of the font size, for one Latin character

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Drawing:
    """A notebook shows it as an image, and a Panel puts it in a widget."""

    def __init__(self, height: float, description: str) -> None:
        self.height, self.description = height, description
        self._shapes: list[str] = []

    def rect(self, x: float, y: float, width: float, height: float, fill: str, stroke: str = "") -> None:
        if width > 0 and height > 0:
            outline = f' stroke="{stroke}" stroke-width="2"' if stroke else ""
            box = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
            self._shapes.append(f'<rect {box} fill="{fill}"{outline}/>')

    def line(
        self, points: list[tuple[float, float]], colour: str = INK, width: float = 1, dash: str = ""
    ) -> None:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        style = f'stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dash or "none"}"'
        self._shapes.append(f'<polyline points="{path}" fill="none" {style}/>')

    def text(
        self,
        x: float,
        y: float,
        text: str,
        size: int = 15,
        colour: str = INK,
        anchor: str = "start",
        bold: bool = False,
        mono: bool = False,
    ) -> None:
        style = f'font-size="{size}" fill="{colour}" text-anchor="{anchor}"'
        style += ' font-weight="bold"' if bold else ""
        style += ' font-family="monospace" style="white-space:pre"' if mono else ""
        self._shapes.append(f'<text x="{x:.1f}" y="{y:.1f}" {style}>{_safe(text)}</text>')

    def legend(self, x: float, y: float, entries: dict[str, str]) -> None:
        for label, colour in entries.items():
            self.rect(x, y - 13, 16, 16, colour)
            self.text(x + 22, y, label)
            x += 44 + text_width(label)

    def area(self, points: list[tuple[float, float]], colour: str) -> None:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        self._shapes.append(f'<polygon points="{path}" fill="{colour}" opacity="0.15"/>')

    def strip(self, x: float, y: float, height: float, usage: Usage, scale: float) -> None:
        shares = {
            READ: usage.cached_tokens,
            WRITTEN: usage.cache_write_tokens,
            RECOMPUTED: usage.recomputed_tokens,
        }
        for colour, tokens in shares.items():
            self.rect(x, y, (tokens or 0) * scale, height, colour)
            x += (tokens or 0) * scale

    def strip_legend(self, x: float, y: float, usages: Iterable[Usage]) -> None:
        written = {_("written to it"): WRITTEN} if any(usage.cache_write_tokens for usage in usages) else {}
        self.legend(x, y, {_("read from the cache"): READ, **written, _("recomputed"): RECOMPUTED})

    def _repr_svg_(self) -> str:
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {self.height:.0f}" '
            f'width="{WIDTH}" '
            f'style="max-width:100%;height:auto" font-family="Arial, Helvetica, sans-serif" role="img" '
            f'aria-label="{_safe(self.description)}"><rect width="100%" height="100%" fill="white"/>'
            f"{''.join(self._shapes)}</svg>"
        )

    def __repr__(self) -> str:
        return f"[figure] {self.description}"


def columns(text: str) -> int:
    """Width in a monospaced font, where a Chinese character takes two places."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def text_width(text: str) -> float:
    """Roughly, at the usual size."""
    return 7.5 * columns(text)


def _safe(text: str) -> str:
    return escape(_NOT_XML.sub("\ufffd", text))
