"""Draw a tree with box characters."""

from zsp_jax.trees.drawing.layout import Node, build_nodes, columns, is_right_to_left, printable
from zsp_jax.trees.tree import Tree

_GAP = 2
# Between the words, this stops a terminal that knows Hebrew or Arabic from swapping their columns.
_LEFT_TO_RIGHT_MARK = "\u200e"
_JOINED_UPWARDS = {"─": "┴", "┬": "┼", "│": "│"}


def draw_text(tree: Tree, width: int = 160) -> str:
    """Draw a tree above its words; or as an outline, if that would need over `width` columns."""
    nodes = build_nodes(tree)
    if not nodes:
        return ""
    texts = {node: printable(node.text) for node in nodes}
    # A word's column is as wide as the word and the labels over it alone.
    widths = [1] * len(tree.words)
    for node in nodes:
        start, end = node.span
        if end - start == 1:
            widths[start] = max(widths[start], columns(texts[node]))
    if sum(widths) + _GAP * (len(widths) - 1) > width:
        return _draw_outline(nodes[-1], texts)
    return _draw_upright(nodes, texts, widths, is_right_to_left(tree.words))


def _draw_upright(nodes: list[Node], texts: dict[Node, str], widths: list[int], mirrored: bool) -> str:
    words = [node for node in nodes if not node.children]
    x: dict[Node, int] = {}
    cells, left = [], 0
    for word in reversed(words) if mirrored else words:
        room = widths[word.span[0]]
        spare = room - columns(texts[word])
        cells.append(" " * (spare // 2) + texts[word] + " " * (spare - spare // 2))
        x[word] = left + (room - 1) // 2
        left += room + _GAP

    labelled = any(node.text for node in nodes if node.children)
    rows_a_level = 2 if labelled else 1
    # Rows count upwards from the words. A level has a row of branches, and above it one of labels.
    grid = [[" "] * left for _ in range(nodes[-1].height * rows_a_level)]
    for node in nodes:
        if not node.children:
            continue
        bar = (node.height - 1) * rows_a_level
        places = sorted(x[child] for child in node.children)
        first, last = places[0], places[-1]
        x[node] = (first + last) // 2
        grid[bar][first : last + 1] = "│" if first == last else "┌" + "─" * (last - first - 1) + "┐"
        for place in places[1:-1]:
            grid[bar][place] = "┬"
        for child in node.children:
            for row in range(child.height * rows_a_level, bar):
                grid[row][x[child]] = "│"
        if labelled or node is not nodes[-1]:
            grid[bar][x[node]] = _JOINED_UPWARDS[grid[bar][x[node]]]
        if labelled:
            label = texts[node] or "│"
            size = max(columns(label), 1)
            start = max(x[node] - (size - 1) // 2, 0)
            grid[bar + 1][start : start + size] = [label] + [""] * (size - 1)

    mark = _LEFT_TO_RIGHT_MARK if any(is_right_to_left([word.text]) for word in words) else ""
    sentence = mark + (mark + " " * _GAP + mark).join(cells)
    return "\n".join(line.rstrip() for line in [*map("".join, reversed(grid)), sentence])


def _draw_outline(root: Node, texts: dict[Node, str]) -> str:
    lines = []
    # Each entry: a node, what precedes it on its first line, and what precedes its later lines.
    waiting = [(root, "", "")]
    while waiting:
        node, lead, indent = waiting.pop()
        if not node.children:
            lines.append(f"{lead} {texts[node]}")
            continue
        label = f" {texts[node]} " if node.text else ""
        lead, indent = lead + label, indent + " " * columns(label)
        last = len(node.children) - 1
        for index in range(last, -1, -1):
            if index == 0:
                start = lead + ("┬─" if last else "──")
            else:
                start = indent + ("└─" if index == last else "├─")
            waiting.append((node.children[index], start, indent + ("  " if index == last else "│ ")))
    return "\n".join(lines)
