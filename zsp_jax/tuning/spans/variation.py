"""Vary the case and punctuation of training sentences, so that the parser suits text as people type it."""

import numpy as np

from zsp_jax.trees.punctuation import is_punctuation
from zsp_jax.tuning.spans.examples import Example

_QUOTATION_MARKS = ('"', "``", "''", "“", "”")
_SQUARE = {"(": "[", ")": "]", "-LRB-": "[", "-RRB-": "]"}


def varied(example: Example, rng: np.random.Generator, strength: float) -> Example:
    """Change an example at random. Most stay as they are; `strength` scales how many do not."""
    case, marks, quotes, brackets = rng.random(4) / max(strength, 1e-9)
    words = example.words
    if case < 0.06:  # text in capitals is shown to the model like this too
        words = tuple(map(str.lower, words))
    elif case < 0.07:
        words = tuple(word[:1].upper() + word[1:] for word in words)
    if quotes < 0.1:
        words = tuple("'" if word in _QUOTATION_MARKS else word for word in words)
    if brackets < 0.1:
        words = tuple(_SQUARE.get(word, word) for word in words)
    example = example.respelt(words)
    # A parser that only reads punctuation, and has none in its trees, is often run without any.
    bare = 0.03 if all(example.in_chart) else 0.5
    if marks < bare:
        return without_punctuation(example)
    if marks < bare + 0.05 and len(words) > 2 and words[-1] in (".", "?", "!", "。"):
        return example.restricted_to([True] * (len(words) - 1) + [False])
    return example


def without_punctuation(example: Example) -> Example:
    """Drop an example's punctuation, if two words are then left."""
    keep = [not is_punctuation(word) for word in example.words]
    return example.restricted_to(keep) if sum(keep) > 1 else example
