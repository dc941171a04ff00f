"""One HTML page of matches, each marked in its sentence and in its tree."""

from collections.abc import Iterable, Iterator
from html import escape

from zsp_jax.search.corpus import PROVENANCE, tree_name
from zsp_jax.trees.drawing.layout import is_right_to_left, printable
from zsp_jax.trees.drawing.report import figure, render_page
from zsp_jax.trees.drawing.svg import Mark, draw_svg
from zsp_jax.trees.patterns.pattern import Match

_MOST_WORDS_DRAWN = 500


def concordance_page(matches: Iterable[Match], pattern: str) -> Iterator[str]:
    """Give the page a piece at a time, so that it need not fit in memory."""
    return render_page(map(_section, matches), f"Matches of {pattern}", unit="matches")


def _section(match: Match) -> str:
    tree = match.tree
    direction = "rtl" if is_right_to_left(tree.words) else "ltr"
    notes = [f"{field}: {value}" for field, value in tree.fields.items() if field not in PROVENANCE]
    notes += [f"{name} = {node.text}" for name, node in match.named.items()]
    badges = "".join(f'<span class="badge">{_shown(note)}</span>' for note in notes)
    if len(tree.words) > _MOST_WORDS_DRAWN:
        picture = f'<p class="note">Trees are drawn for sentences of up to {_MOST_WORDS_DRAWN} words.</p>'
    else:
        picture = figure("", draw_svg(tree, marks=_marks(match)), direction)
    return (
        f'<section class="found"><h2>{_shown(tree_name(tree))}{badges}</h2>'
        f'<p class="sentence" dir="{direction}">{_marked_sentence(match)}</p>{picture}</section>\n'
    )


def _marks(match: Match) -> dict[int, Mark]:
    """The matched node and all below it are coloured, and named nodes carry their names."""
    marks = dict.fromkeys(match.node.subtree, Mark("within"))
    marks[match.node.number] = Mark("within match")
    for name, node in match.named.items():
        earlier = marks.get(node.number, Mark(""))
        marks[node.number] = Mark(f"{earlier.classes} named".strip(), f"{earlier.suffix}={name}")
    return marks


def _marked_sentence(match: Match) -> str:
    tree, start, end = match.tree, match.node.start, match.node.end
    first, last = max(start - _MOST_WORDS_DRAWN, 0), min(end + _MOST_WORDS_DRAWN, len(tree.words))
    # Cutting the longer texts keeps the gaps beside the match as they were in the input.
    before = tree.text(first, end).removesuffix(match.text)
    after = tree.text(start, last).removeprefix(match.text)
    return f"{_shown(before)}<mark>{_shown(match.text)}</mark>{_shown(after)}"


def _shown(text: str) -> str:
    return escape(printable(text))
