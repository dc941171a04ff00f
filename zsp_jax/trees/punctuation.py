"""Tell punctuation by its characters, and return it to a tree that was built without it."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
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


@lru_cache(maxsize=2**16)
def is_punctuation(word: str) -> bool:
    return all(
        char in _SILENT or (char not in _SPOKEN and unicodedata.category(char)[0] == "P") for char in word
    )


def chart_span(span: Span, in_chart: Sequence[bool]) -> Span:
    """The same span, counted in chart words."""
    start, end = span
    return sum(in_chart[:start]), sum(in_chart[:end])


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

    if _CLOSERS.keys().isdisjoint(words):  # most sentences: no mark can move a phrase's edge
        spans = [(places[start], places[end - 1] + 1) for start, end in chart_tree.spans]
        roots = chart_tree.spans.count((0, len(places)))
        spans[:roots] = [whole] * roots
        return _over_all_words(chart_tree, words, in_chart, spans)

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

    return _over_all_words(chart_tree, words, in_chart, [widen(*span) for span in chart_tree.spans])


def _over_all_words(tree: Tree, words: Sequence[str], in_chart: Sequence[bool], spans: list[Span]) -> Tree:
    """A mark that stayed out of the chart is its own tag, as in the Penn Treebank."""
    own_tags = iter(tree.tags)
    tags = (
        [next(own_tags) if kept else word for word, kept in zip(words, in_chart, strict=True)]
        if tree.tags
        else []
    )
    return Tree(tuple(words), tuple(spans), tree.labels, tuple(tags), tree.confidence, tree.status)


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
