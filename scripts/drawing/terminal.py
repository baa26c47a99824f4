"""Turns coloured text on standard input into an SVG picture of a terminal with this command."""

import re
import sys
from dataclasses import dataclass, replace
from html import escape

WIDTH, HEIGHT, MARGIN = 7.8, 16, 14
PAPER, INK = "#1c1f25", "#dde1e7"
COLORS = ["#1c1f25", "#ff8f82", "#7cc79b", "#e6b45c", "#72b1ff", "#d5a3f5", "#6fd0dc", "#dde1e7"]
COLORS += ["#939cab", *COLORS[1:]]


@dataclass(frozen=True)
class Style:
    ink: str = INK
    paper: str = PAPER
    bold: bool = False
    faint: bool = False
    reverse: bool = False


def extended_color(codes: list[int]) -> str:
    """Takes the colour that follows a 38 or a 48 off the codes."""
    if codes.pop(0) == 2:
        return "#" + bytes(codes.pop(0) for _ in range(3)).hex()
    index = codes.pop(0)
    if index < 16:
        return COLORS[index]
    if index >= 232:
        return "#" + f"{8 + 10 * (index - 232):02x}" * 3
    levels = [(index - 16) // 36, (index - 16) // 6 % 6, (index - 16) % 6]
    return "#" + bytes(55 + 40 * level if level else 0 for level in levels).hex()


def restyled(style: Style, codes: list[int]) -> Style:
    while codes:
        match code := codes.pop(0):
            case 0:
                style = Style()
            case 1 | 2 | 22:
                style = replace(style, bold=code == 1, faint=code == 2)
            case 7 | 27:
                style = replace(style, reverse=code == 7)
            case 38 | 39:
                style = replace(style, ink=INK if code == 39 else extended_color(codes))
            case 48 | 49:
                style = replace(style, paper=PAPER if code == 49 else extended_color(codes))
            case _ if code // 10 in (3, 9):
                style = replace(style, ink=COLORS[code % 10 + 8 * (code >= 90)])
            case _ if code // 10 in (4, 10):
                style = replace(style, paper=COLORS[code % 10 + 8 * (code >= 100)])
    return style


def shapes(text: str, style: Style, column: int, row: int) -> list[str]:
    """Each run of words is placed and stretched, so that columns hold in any font."""
    ink, paper = (style.paper, style.ink) if style.reverse else (style.ink, style.paper)
    x, y = MARGIN + column * WIDTH, MARGIN + row * HEIGHT
    size = f'width="{len(text) * WIDTH + 0.5:.1f}" height="{HEIGHT}"'
    drawn = [f'<rect x="{x:.1f}" y="{y}" {size} fill="{paper}"/>'] if paper != PAPER else []
    look = f'fill="{ink}"' + ' font-weight="bold"' * style.bold + ' opacity=".6"' * style.faint
    for run in re.finditer(r"\S+( \S+)*", text):
        place = f'x="{x + run.start() * WIDTH:.1f}" y="{y + 12}"'
        length = f'textLength="{len(run[0]) * WIDTH:.1f}"'
        drawn.append(f"<text {place} {length} {look}>{escape(run[0])}</text>")
    return drawn


def main() -> None:
    lines = [f"\x1b[2m$\x1b[0m {sys.argv[1]}", *sys.stdin.read().rstrip("\n").split("\n")]
    drawn: list[str] = []
    style, columns = Style(), 0
    for row, line in enumerate(lines):
        column = 0
        for index, part in enumerate(re.split(r"\x1b\[([\d;]*)m", line)):
            if index % 2:
                style = restyled(style, [int(code or 0) for code in part.split(";")])
            elif part:
                drawn += shapes(part, style, column, row)
                column += len(part)
        columns = max(columns, column)
    width, height = round(columns * WIDTH) + 2 * MARGIN, len(lines) * HEIGHT + 2 * MARGIN
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" viewBox="0 0 {width} {height}" '
        'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13">',
        f'<rect width="100%" height="100%" rx="6" fill="{PAPER}"/>',
        *drawn,
        "</svg>",
        sep="\n",
    )


if __name__ == "__main__":
    main()
