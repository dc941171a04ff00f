"""Binary trees that need no model, and the best binary tree that a parser could give."""

import random
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, get_args

from zsp_jax.errors import ZspError
from zsp_jax.trees.tree import Tree

Baseline = Literal["right", "left", "balanced", "random", "oracle"]
BASELINES = get_args(Baseline)


def baseline_trees(name: str, gold: Iterable[Tree], seed: int = 0) -> list[Tree]:
    """Give a tree for each gold tree.

    "random" draws each split uniformly, as random syntactic distances do.
    """
    if name not in BASELINES:
        raise ZspError(f"the baseline must be one of {', '.join(BASELINES)}, not {name!r}")
    if name == "oracle":
        return [best_binary_tree(tree) for tree in gold]
    draw = random.Random(seed).randrange
    rules: dict[str, Callable[[int, int], int]] = {
        "right": lambda start, end: start + 1,
        "left": lambda start, end: end - 1,
        "balanced": lambda start, end: (start + end) // 2,
        "random": lambda start, end: draw(start + 1, end),
    }
    return [_split_top_down(tree.words, rules[name]) for tree in gold]


def best_binary_tree(gold: Tree) -> Tree:
    """Give a binary tree that holds every gold span. All such trees have the same F1."""
    ends: list[list[int]] = [[] for _ in gold.words]
    for start, end in set(gold.spans):
        ends[start].append(end)
    return _split_top_down(
        gold.words, lambda start, end: max((inner for inner in ends[start] if inner < end), default=start + 1)
    )


def _split_top_down(words: Sequence[str], split: Callable[[int, int], int]) -> Tree:
    spans = [(0, len(words))]
    for start, end in spans:
        if end - start > 1:
            middle = split(start, end)
            spans += [span for span in ((start, middle), (middle, end)) if span[1] - span[0] > 1]
    return Tree.from_spans(words, spans)
