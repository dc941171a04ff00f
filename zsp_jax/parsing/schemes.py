"""The two kinds of gold tree: a treebank's phrases, and the yields of dependency subtrees."""

from collections.abc import Iterable
from typing import Literal

from zsp_jax.treebanks.tagsets import UNIVERSAL_TAGS
from zsp_jax.trees.tree import UNLABELLED, Tree

Scheme = Literal["constituency", "dependency"]


def scheme_of(trees: Iterable[Tree]) -> Scheme:
    """Say which kind a treebank's trees are.

    Yields that are read from CoNLL-U are labelled with their heads' tags. Those that a multilingual parser
    writes have phrase labels and Universal Dependencies' tags, but no VP and no phrase of one word.
    """
    from_heads = phrases = one_word_phrases = 0
    labels: set[str] = set()
    tags: set[str] = set()
    for tree in trees:
        labels.update(tree.labels)
        tags.update(tree.tags)
        for (start, end), label in zip(tree.spans, tree.labels, strict=False):
            from_heads += label != UNLABELLED and label in tree.tags[start:end]
            one_word_phrases += end - start == 1 < len(tree.words)
            phrases += 1
    is_flat = "S" in labels and len(labels) > 2 and "VP" not in labels and not one_word_phrases
    is_named_by_rule = is_flat and bool(tags) and tags <= UNIVERSAL_TAGS
    return "dependency" if from_heads > 0.8 * phrases or is_named_by_rule else "constituency"
