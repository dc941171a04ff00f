"""Hypothesis strategies for awkward words and for trees over them."""

from hypothesis import settings
from hypothesis import strategies as st

from zsp_jax.trees.tree import Tree

quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)

_AWKWARD = [
    *"()[]{}\\\"'’.,-!?<&%_ \t\n\xa0\u200b\u200d\xad\u0301\ufffd\u202e\u2028\x1b\x1c😀",
    *("a", "The", "n't", "l'", "-t-il", "12", "http://", "@", "שלום", "東京", "へ", "กิน", "ﾞ", "\u3099"),
]
texts = st.lists(st.sampled_from(_AWKWARD) | st.characters(codec="utf-8"), max_size=25).map("".join)
words = st.lists(st.sampled_from(_AWKWARD) | st.characters(codec="utf-8"), min_size=1, max_size=3).map(
    "".join
)


@st.composite
def trees(draw, words=words):
    leaves = draw(st.lists(words, min_size=1, max_size=10))
    spans, waiting = [], [(0, len(leaves))]
    while waiting:
        start, end = waiting.pop()
        if end - start > 1:
            if draw(st.integers(0, 3)) < 3:
                spans.append((start, end))
            split = draw(st.integers(start + 1, end - 1))
            waiting += [(start, split), (split, end)]
    return Tree.from_spans(leaves, spans)
