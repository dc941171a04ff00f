"""Draw trees as SVG. Each picture has its own white ground, so it reads on light and dark pages."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import NamedTuple

from zsp_jax.trees.drawing.layout import Node, build_nodes, columns, is_right_to_left, printable
from zsp_jax.trees.tree import Span, Tree

_FONT_SIZE = 15
_SMALL_SIZE = 11
_MARGIN = 14
_GAP = 14
_LEVEL = 24
_LABEL_ROOM = 16


class _Drawing(NamedTuple):
    width: float
    height: float
    elements: str


class Mark(NamedTuple):
    """CSS classes for one node, and what to write after its label."""

    classes: str
    suffix: str = ""


_UNMARKED = Mark("")


def draw_svg(
    tree: Tree, classes: Mapping[Span, str] | None = None, marks: Mapping[int, Mark] | None = None
) -> str:
    """Draw one tree. Doubtful phrases are paler.

    For a page to style, `classes` gives a CSS class by span, and `marks` by a node's number in preorder.
    """
    return _frame(_draw(tree, classes or {}, marks or {}))


def draw_svg_sheet(captioned_trees: Iterable[tuple[str, Tree]]) -> str:
    """Several trees in one picture, each under its caption."""
    parts, width, height = [], 0.0, 0.0
    for caption, tree in captioned_trees:
        if caption:
            height += _MARGIN + _SMALL_SIZE
            parts.append(_text(_MARGIN, height, caption, f' font-size="{_SMALL_SIZE}" text-anchor="start"'))
        drawing = _draw(tree, {}, {})
        parts.append(f'<g transform="translate(0 {height:.0f})">{drawing.elements}</g>\n')
        width = max(width, drawing.width, _text_width(caption, _SMALL_SIZE) + 2 * _MARGIN)
        height += drawing.height
    return _frame(_Drawing(width, height, "".join(parts)))


def _frame(drawing: _Drawing) -> str:
    width, height = round(drawing.width), round(drawing.height)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" font-size="{_FONT_SIZE}" '
        'text-anchor="middle" fill="#1f2328">'
        f'<rect width="100%" height="100%" rx="6" fill="#fff"/>{drawing.elements}</svg>'
    )


def _draw(tree: Tree, classes: Mapping[Span, str], marks: Mapping[int, Mark]) -> _Drawing:
    nodes = build_nodes(tree)
    if not nodes:
        return _Drawing(2 * _MARGIN, 2 * _MARGIN, "")
    for node in nodes:
        node.text += marks.get(node.number, _UNMARKED).suffix
    mirrored = is_right_to_left(tree.words)
    label_room = _LABEL_ROOM if tree.labels or tree.tags else 0
    level = _LEVEL + label_room
    floor = _MARGIN + 4 + nodes[-1].height * level  # where the branches meet the words
    x, width = _place(nodes, len(tree.words), mirrored)

    def top(node: Node) -> int:
        return floor - node.height * level

    parts = []
    for node in nodes:
        start, end = node.span
        marked = marks.get(node.number, _UNMARKED).classes
        if not node.children:
            direction = ' direction="rtl"' if mirrored else ""
            kind = f"word {marked}".strip()
            parts.append(_text(x[node], floor + _FONT_SIZE + 2, node.text, f' class="{kind}"{direction}'))
            continue
        # A branch slants for one level and then drops straight, so no two ever cross.
        fork = top(node) + (label_room if node.text else 0)
        path = "".join(
            f"M{x[node]:.0f} {fork}L{x[child]:.0f} {top(node) + level}V{top(child)}"
            for child in node.children
        )
        kind = f"phrase {classes.get(node.span, marked)}".strip()
        data, opacity, notes = f'data-start="{start}" data-end="{end}"', "", ""
        if node.text:
            notes += _text(x[node], fork - 4, node.text, f' font-size="{_SMALL_SIZE + 1}"')
        if node.confidence is not None and node is not nodes[-1]:
            data += f' data-confidence="{node.confidence:.3f}"'
            opacity = f' stroke-opacity="{0.3 + 0.7 * node.confidence:.2f}"'
            notes += f"<title>confidence {node.confidence:.2f}</title>"
        parts.append(
            f'<g class="{kind}" {data}><path d="{path}" fill="none" stroke="#0b5cad" stroke-width="1.6" '
            f'stroke-linejoin="round" stroke-linecap="round"{opacity}/>{notes}</g>'
        )
    return _Drawing(width, floor + _FONT_SIZE + 2 + _MARGIN, "".join(parts))


def _place(nodes: list[Node], length: int, mirrored: bool) -> tuple[dict[Node, float], float]:
    """The horizontal centre of each node, and the width of the picture."""
    rooms = [0.0] * length
    for node in nodes:
        start, end = node.span
        if end - start == 1:
            size = _SMALL_SIZE + 1 if node.children else _FONT_SIZE
            rooms[start] = max(rooms[start], _text_width(printable(node.text), size) + _GAP)
    width = sum(rooms) + 2 * _MARGIN
    x: dict[Node, float] = {}
    left: float = _MARGIN
    for node in nodes:
        if node.children:
            x[node] = (x[node.children[0]] + x[node.children[-1]]) / 2
        else:
            centre = left + rooms[node.span[0]] / 2
            x[node] = width - centre if mirrored else centre
            left += rooms[node.span[0]]
    return x, width


def _text_width(text: str, size: int) -> float:
    """A generous guess, since the viewer chooses the font."""

    def ems(char: str) -> float:
        if char in "MWmw@%—…" or columns(char) == 2:
            return 1.05
        if char in "fijlrt.,:;!'|() ":
            return 0.36
        return 0.76 if char.isupper() else 0.58 if char.isascii() else 0.68 * columns(char)

    return size * sum(map(ems, text))


def _text(x: float, y: float, text: str, attributes: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(printable(text))}</text>'
