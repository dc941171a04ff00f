"""Tell punctuation by its characters, and return it to a tree that was built without it."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, compress

from zsp_jax.trees.tree import Span, Tree

# Unicode calls these punctuation, but they are read aloud and treebanks tag them as words.
_SPOKEN = frozenset("%‰&@§")
# Unicode calls these symbols, but treebanks treat them as punctuation.
_SILENT = frozenset("`´^~|<>")
# The marks that can close each opening mark.
_CLOSERS = {
    **{
        opener: (closer,)
        for opener, closer in zip("([{（「『【《〈«»“”‘¿¡", ")]}）」』】》〉»«””’?!", strict=True)
    },
    "„": ("“", "”"),
    '"': ('"',),
    "``": ("''",),
}


def is_punctuation(word: str) -> bool:
    return all(
        char in _SILENT or (char not in _SPOKEN and unicodedata.category(char)[0] == "P") for char in word
    )


def restore_punctuation(chart_tree: Tree, words: Sequence[str], in_chart: Sequence[bool]) -> Tree:
    """Put back the words that stayed out of the chart, without adding or losing a phrase.

    A mark hangs from the lowest phrase that holds both its neighbours, and from the root at either end
    of the sentence. Quotation marks and brackets go inside a phrase that holds all that they enclose.
    """
    if all(in_chart):
        return chart_tree
    whole = (0, len(words))
    places = list(compress(range(len(words)), in_chart))
    if not places:
        return Tree(tuple(words), (whole,), confidence=(1.0,), status=chart_tree.status)

    before = [0, *accumulate(map(int, in_chart))]
    openers, closers = defaultdict(list), defaultdict(list)
    for opener, closer in _find_pairs(words, in_chart):
        start, end = before[opener], before[closer]
        if start < end:
            openers[start].append((opener, end))
            closers[end].append((closer, start))

    def widen(start: int, end: int) -> Span:
        if (start, end) == (0, len(places)):
            return whole
        first = min([places[start], *(mark for mark, reach in openers[start] if reach <= end)])
        last = max([places[end - 1], *(mark for mark, reach in closers[end] if reach >= start)])
        return first, last + 1

    spans = tuple(widen(*span) for span in chart_tree.spans)
    return replace(chart_tree, words=tuple(words), spans=spans, tags=())


def _find_pairs(words: Sequence[str], in_chart: Sequence[bool]) -> Iterator[tuple[int, int]]:
    """The places of opening and closing marks that match. Pairs never cross."""
    waiting: list[int] = []
    for place, word in enumerate(words):
        if in_chart[place]:
            continue
        if waiting and word in _CLOSERS[words[waiting[-1]]]:
            yield waiting.pop(), place
        elif word in _CLOSERS:
            waiting.append(place)
