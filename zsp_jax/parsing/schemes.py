"""The two kinds of gold tree: a treebank's phrases, and the yields of dependency subtrees."""

from collections.abc import Iterable
from typing import Literal

from zsp_jax.trees.tree import UNLABELLED, Tree

Scheme = Literal["constituency", "dependency"]


def scheme_of(trees: Iterable[Tree]) -> Scheme:
    """A dependency yield is labelled with its head's tag, so most labels are tags of their own words."""
    from_heads = phrases = 0
    for tree in trees:
        for (start, end), label in zip(tree.spans, tree.labels, strict=False):
            from_heads += label != UNLABELLED and label in tree.tags[start:end]
            phrases += 1
    return "dependency" if from_heads > 0.8 * phrases else "constituency"
