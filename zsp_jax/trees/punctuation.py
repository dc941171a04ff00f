"""Tell punctuation by its characters, and return it to a tree that was built without it."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, compress

from zsp_jax.trees.spelling import PENN_ESCAPES
from zsp_jax.trees.tree import Span, Tree, category, cross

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
    "-LRB-": ("-RRB-",),
    "-LSB-": ("-RSB-",),
    "-LCB-": ("-RCB-",),
}


@lru_cache(maxsize=2**16)
def is_punctuation(word: str) -> bool:
    """Say whether a word is made of marks alone, or is one of the Penn Treebank's escapes for them."""
    return word in PENN_ESCAPES or all(
        char in _SILENT or (char not in _SPOKEN and unicodedata.category(char)[0] == "P") for char in word
    )


def chart_span(span: Span, in_chart: Sequence[bool]) -> Span:
    """Renumber a span so that it counts only chart words."""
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
        return _over_all_words(chart_tree, words, spans)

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
        first, last = places[start], places[end - 1]
        for mark, reach in openers[start]:
            if reach <= end:
                first = min(first, mark)
        for mark, reach in closers[end]:
            if reach >= start:
                last = max(last, mark)
        return first, last + 1

    return _over_all_words(chart_tree, words, [widen(*span) for span in chart_tree.spans])


def with_required_spans(tree: Tree, required: Sequence[Span], in_chart: Sequence[bool]) -> Tree:
    """Give an unlabelled tree in which each required span has exactly the marks that it was given with."""
    confidence = dict(zip(tree.spans, tree.confidence, strict=True))
    by_chart_words = {chart_span(span, in_chart): span for span in tree.spans[1:]}
    for span in required:
        twin = by_chart_words.get(chart_span(span, in_chart))
        if span not in confidence:
            confidence[span] = confidence.get(twin or span, 1.0)
            if twin is not None and twin not in required:
                confidence.pop(twin, None)
    spans = [span for span in confidence if not any(cross(span, other) for other in required)]
    ordered = Tree.from_spans(tree.words, spans).spans
    return replace(tree, spans=ordered, confidence=tuple(confidence[span] for span in ordered))


def without_twins(tree: Tree, required: Sequence[Span] = ()) -> Tree:
    """Drop the less confident of two phrases with one label that differ only in a mark at an edge.

    A parser that cannot tell whether a comma is inside a phrase gives both about even odds.
    """
    before = [0, *accumulate(not is_punctuation(word) for word in tree.words)]
    best: dict[tuple[int, int, str], int] = {}
    kept = [True] * len(tree.spans)
    for index, (start, end) in enumerate(tree.spans):
        key = before[start], before[end], category(tree.labels[index])
        twin = best.setdefault(key, index)
        if twin != index and before[start] < before[end]:
            winner, loser = (index, twin) if tree.confidence[index] > tree.confidence[twin] else (twin, index)
            best[key], kept[loser] = winner, tree.spans[loser] in required
    if all(kept):
        return tree
    return replace(
        tree,
        spans=tuple(compress(tree.spans, kept)),
        labels=tuple(compress(tree.labels, kept)),
        confidence=tuple(compress(tree.confidence, kept)),
    )


def _over_all_words(tree: Tree, words: Sequence[str], spans: list[Span]) -> Tree:
    return Tree(tuple(words), tuple(spans), tree.labels, (), tree.confidence, tree.status)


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
