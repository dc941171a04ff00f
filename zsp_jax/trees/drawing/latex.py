"""Write a tree for LaTeX's forest package."""

from zsp_jax.trees.drawing.layout import Node, build_nodes, is_right_to_left, printable
from zsp_jax.trees.tree import Tree

_ESCAPES = str.maketrans(
    {
        **{char: "\\" + char for char in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def draw_latex(tree: Tree) -> str:
    """Write a tree as a `forest` environment, with the words on one line."""
    growth = ", grow'=south" if is_right_to_left(tree.words) else ""
    style = f"for tree={{parent anchor=south, child anchor=north{growth}}}, "
    style += "where n children=0{tier=word, text height=1.7ex}{}"
    parts = []
    waiting: list[Node | None] = [*build_nodes(tree)[-1:]]  # None closes a bracket
    while waiting:
        node = waiting.pop()
        if node is None:
            parts.append("]")
            continue
        # The braces hide commas, equals signs and square brackets from forest.
        parts.append(f" [{{{printable(node.text).translate(_ESCAPES)}}}" if node.text else " [, coordinate")
        waiting += [None, *reversed(node.children)]
    return f"\\begin{{forest}}\n {style}\n{''.join(parts)}\n\\end{{forest}}"
