"""What raw text's punctuation says about its phrases, in any language and without a tree. No JAX.

A *fragment* is the words between two marks, or between a mark and the sentence's edge. Fragments are
often phrases (Spitkovsky, Alshawi and Jurafsky 2011), so the words at their edges show how phrases open
and close.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from jaxtyping import Float

from zsp_jax.treebanks.gold import GoldSentence
from zsp_jax.trees.punctuation import is_punctuation
from zsp_jax.trees.tree import Span

_HYPHEN = "-"  # it joins words, and ends no fragment
_CLEARLY_FEWER = 0.9  # as a ratio of two counts of distinct words
_SELDOM = 0.5  # as a share of how often chance would put a word at a fragment's edge
# In a chart of probabilities, these outweigh all else, and a fragment outweighs the words that lean.
_FRAGMENT, _LEANING = 50.0, -10.0


class PunctuationCues:
    """The way that a text's phrases branch, and the words that lean on a neighbour, such as "the" and "of".

    Function words are few. If fewer distinct words open fragments than close them, function words come
    first, and phrases branch to the right. The words that seldom close a fragment then lean on what follows,
    and end no phrase. In a language that branches to the left, all this is mirrored.
    """

    def __init__(self, text: Sequence[GoldSentence]) -> None:
        everywhere: Counter[str] = Counter()
        opening: Counter[str] = Counter()
        closing: Counter[str] = Counter()
        for sentence in text:
            words = _lower_case_words(sentence)
            everywhere.update(words)
            opening.update(words[start] for start, _ in fragments(sentence))
            closing.update(words[end - 1] for _, end in fragments(sentence))
        self.branching: str | None = None  # if the text does not tell
        self.leaning_words: set[str] = set()
        if len(opening) < _CLEARLY_FEWER * len(closing):
            self.branching, self.leaning_words = "right", _seldom_among(closing, everywhere)
        elif len(closing) < _CLEARLY_FEWER * len(opening):
            self.branching, self.leaning_words = "left", _seldom_among(opening, everywhere)

    def chart(self, sentence: GoldSentence) -> Float[np.ndarray, "fenceposts fenceposts"]:
        """Score the fragments far up, and far down the spans that would strand a leaning word."""
        leans = np.array([word in self.leaning_words for word in _lower_case_words(sentence)])
        chart = np.zeros((len(leans) + 1, len(leans) + 1), np.float32)
        if self.branching == "right":
            chart[:, 1:][:, leans] = _LEANING
        else:
            chart[:-1][leans] = _LEANING
        for span in fragments(sentence):
            chart[span] += _FRAGMENT
        return chart

    def branching_spans(self, sentence: GoldSentence) -> set[Span]:
        """Make the tree that branches the text's way within each fragment, and between them."""
        length, spans = len(sentence.tree.words), set[Span]()
        for start, end in fragments(sentence):
            if self.branching == "right":
                spans |= {(start, length), *((inner, end) for inner in range(start, end))}
            else:
                spans |= {(0, end), *((start, inner + 1) for inner in range(start, end))}
        return {(start, end) for start, end in spans if end - start > 1}


def fragments(sentence: GoldSentence) -> list[Span]:
    """Cut a sentence at its punctuation, into spans of its chart words."""
    cuts, position = {0, len(sentence.tree.words)}, 0
    for token, in_chart in zip(sentence.tokens, sentence.token_in_chart, strict=True):
        if is_punctuation(token) and token != _HYPHEN:
            cuts |= {position, position + in_chart}
        position += in_chart
    return list(pairwise(sorted(cuts)))


def _lower_case_words(sentence: GoldSentence) -> list[str]:
    return [word.lower() for word in sentence.tree.words]


def _seldom_among(at_edge: Counter[str], everywhere: Counter[str]) -> set[str]:
    chance = at_edge.total() / everywhere.total()
    # Adding one to each count keeps rare words out.
    return {word for word, count in everywhere.items() if at_edge[word] + 1 < _SELDOM * (chance * count + 1)}
