"""How far to trust a count: a pattern's matches in a parser's trees, scored against those in gold trees."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zsp_jax.errors import ZspError
from zsp_jax.search.suitability import require_penn_labels
from zsp_jax.treebanks.forests import TreeBatch, batches_of, numbered
from zsp_jax.trees.forest import Forest, Indices
from zsp_jax.trees.labels import category, function_tags
from zsp_jax.trees.patterns.matching import Matcher
from zsp_jax.trees.patterns.named import NAMED_PATTERNS
from zsp_jax.trees.patterns.pattern import Pattern
from zsp_jax.trees.punctuation import is_punctuation
from zsp_jax.trees.spelling import comparable
from zsp_jax.trees.tree import Tree

ALL_NAMED = "named"  # stands for every named pattern


class PatternScore(NamedTuple):
    """How the nodes that match a pattern's first node agree. Scores are in percent, or None for 0 out of 0.

    Attributes:
        gold, predicted: How many nodes match in each set of trees.
        precision, recall, f1: A node is right if gold has one over the same words, edge punctuation aside.
        head_f1: A node is also right if gold has one with the same head word, wherever the two end.
    """

    gold: int
    predicted: int
    precision: float | None
    recall: float | None
    f1: float | None
    head_f1: float | None


def score_patterns(
    patterns: str | Sequence[str], gold: Iterable[Tree], predicted: Iterable[Tree]
) -> dict[str, PatternScore]:
    """Score each pattern's matches in predicted trees against its matches in gold trees of the same words.

    Args:
        patterns: Patterns or their names. "named" stands for all the named ones.
        gold: A labelled tree for each sentence, with its punctuation.
        predicted: A parser's trees of the same sentences, in the same order.

    Returns:
        The scores under each pattern's name, or else under its text.
    """
    compiled = _compiled(patterns)
    gold, predicted = _without_wrappers(gold), _without_wrappers(predicted)
    _check_in_step(gold, predicted)
    # NP in a parser's trees without function tags means NP-SBJ too.
    plain_gold = gold if _has_function_tags(predicted) else list(map(_without_function_tags, gold))
    gold_batches, plain_batches = _batches("gold", gold), _batches("gold", plain_gold)
    predicted_batches = _batches("predicted", predicted)
    scores = {}
    for pattern in compiled:
        if pattern.uses_named_patterns:
            for batches in (gold_batches, predicted_batches):
                require_penn_labels(batches[0], "named patterns need")
        # A pattern such as NP-SBJ finds nothing in plain gold, and must not pass for right.
        wanted = [] if pattern.uses_named_patterns else _found(pattern, plain_batches)
        wanted = wanted or _found(pattern, gold_batches)
        scores[pattern.name or pattern.text] = _score(_found(pattern, predicted_batches), wanted)
    return scores


def check_gold(patterns: str | Sequence[str], gold: Iterable[Tree]) -> None:
    """Refuse a wrong pattern, or a named one for gold trees that lack the Penn Treebank's labels."""
    if any(pattern.uses_named_patterns for pattern in _compiled(patterns)):
        require_penn_labels(next(batches_of("gold", enumerate(gold, 1))), "named patterns need")


def _compiled(patterns: str | Sequence[str]) -> list[Pattern]:
    """Compile one pattern or several, with "named" spelt out."""
    given = [patterns] if isinstance(patterns, str) else patterns
    return [Pattern(one) for text in given for one in (NAMED_PATTERNS if text == ALL_NAMED else [text])]


class _Found(NamedTuple):
    tree: int
    words: tuple[int, int]  # without punctuation at its edges, unless that is all it has
    head: int


def _found(pattern: Pattern, batches: list[TreeBatch]) -> list[_Found]:
    found = []
    for batch in batches:
        forest = pattern.view(batch.forest)
        nodes = pattern.first_nodes(Matcher(forest))
        starts, ends = _without_edge_marks(forest, forest.start[nodes], forest.end[nodes])
        trees = forest.tree_of[nodes]
        heads = forest.start[forest.head_word[nodes]]
        places = np.stack([starts, ends, heads]) - forest.start[forest.tree_bounds[trees]]
        for tree, (start, end, head) in zip(trees.tolist(), places.T.tolist(), strict=True):
            found.append(_Found(batch.first + tree, (start, end), head))
    return found


def _without_edge_marks(forest: Forest, starts: Indices, ends: Indices) -> tuple[Indices, Indices]:
    real = forest.start[forest.has_label(lambda word: not is_punctuation(word), forest.is_word)]
    first, stop = np.searchsorted(real, starts), np.searchsorted(real, ends)
    has_words = first < stop
    starts[has_words], ends[has_words] = real[first[has_words]], real[stop[has_words] - 1] + 1
    return starts, ends


def _score(predicted: list[_Found], gold: list[_Found]) -> PatternScore:
    extra, missed = _unpaired(predicted, gold, "words"), _unpaired(gold, predicted, "words")
    right = len(predicted) - len(extra)
    right_by_head = len(predicted) - len(_unpaired(extra, missed, "head"))
    return PatternScore(
        gold=len(gold),
        predicted=len(predicted),
        precision=_percent(right, len(predicted)),
        recall=_percent(right, len(gold)),
        f1=_percent(2 * right, len(predicted) + len(gold)),
        head_f1=_percent(2 * right_by_head, len(predicted) + len(gold)),
    )


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None


def _unpaired(nodes: list[_Found], others: list[_Found], part: str) -> list[_Found]:
    """The nodes that are left when each of the others has taken one that agrees with it in this part."""
    partners = Counter((other.tree, getattr(other, part)) for other in others)
    left = []
    for node in nodes:
        key = node.tree, getattr(node, part)
        partners[key] -= 1
        if partners[key] < 0:
            left.append(node)
    return left


def _check_in_step(gold: list[Tree], predicted: list[Tree]) -> None:
    if not gold or len(gold) != len(predicted):
        raise ZspError(f"there are {len(gold):,} gold trees and {len(predicted):,} predicted ones to compare")
    for number, (wanted, tree) in enumerate(zip(gold, predicted, strict=True), 1):
        if wanted.words != tree.words and comparable(wanted.words) != comparable(tree.words):
            raise ZspError(f"tree {number} has other words than its gold tree: {tree.text()[:200]!r}")


def _batches(name: str, trees: list[Tree]) -> list[TreeBatch]:
    return list(numbered(batches_of(name, enumerate(trees, 1))))


def _without_wrappers(trees: Iterable[Tree]) -> list[Tree]:
    return [replace(tree, wrappers=()) for tree in trees]


def _has_function_tags(trees: list[Tree]) -> bool:
    return any(map(function_tags, {label for tree in trees for label in tree.labels}))


def _without_function_tags(tree: Tree) -> Tree:
    return replace(tree, labels=tuple(map(category, tree.labels)))
