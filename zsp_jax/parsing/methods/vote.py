"""Tree averaging (Shayegh et al. 2024): each member makes a tree, and CKY keeps the spans most of them hold.

Nothing is trained. Gold trees only choose the members.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Array, Float

from zsp_jax.parsing.charts.cky import Splits, average_trees, cky
from zsp_jax.parsing.charts.f1 import gold_masks, tree_f1
from zsp_jax.parsing.members import Ensemble, Features
from zsp_jax.parsing.methods.protocol import Decoder, Parse, Tuned, Tuning
from zsp_jax.parsing.pipeline.programs import SentenceProgram
from zsp_jax.parsing.preset import Preset
from zsp_jax.parsing.tuning.candidates import member_trees
from zsp_jax.trees.tree import Tree

SCORES = (
    "root-inflow",
    "root-outflow",
    "modularity",
    "cohesion",
    "contrast",
    "first-last",
    "before-last",
    "before-after",
    "first-mass",
    "last-mass",
)


def decoder(preset: Preset, ensemble: Ensemble) -> Decoder:
    def decode(_: None, length: Array, features: Features) -> Parse:
        own_trees, _totals = cky(ensemble.all_charts(length, features.attention), length)
        return Parse(*average_trees(own_trees, length))

    return Decoder(decode, len(ensemble.members))


def tune(tuning: Tuning) -> Tuned:
    folds = tuning.folds(bare_copies=True)
    gold = [sentence.tree for sentence in folds.sentences]
    trees = list(member_trees(tuning.reader, folds.sentences))
    by_fold = []
    for fold in np.unique(folds.fold):
        indices = np.flatnonzero(folds.fold == fold)
        by_fold.append(agreement([trees[index] for index in indices], [gold[index] for index in indices]))
    total = sum(by_fold[1:], by_fold[0])

    voters, held_out = [], []
    for fold, indices in folds.held_out():
        chosen = choose(total - by_fold[fold], tuning.top_k)
        voters += [trees[index][chosen] for index in indices]
        held_out += [gold[index] for index in indices]
    return Tuned(choose(total, tuning.top_k), vote_f1(voters, held_out).tolist() if voters else [])


def agreement(trees: Sequence[np.ndarray], gold: Sequence[Tree]) -> Float[np.ndarray, "columns columns"]:
    """The covariance, over spans, of which members hold them; the last row and column are gold's.

    Each sentence is weighted as sentence F1 weights its spans.
    """
    members = len(trees[0])
    total = np.zeros((members + 1, members + 1), np.float32)
    for first in range(0, len(trees), 32):
        rows = []
        for spans, mask in zip(trees[first : first + 32], gold_masks(gold[first : first + 32]), strict=True):
            length = spans.shape[1] + 1
            holds = np.zeros((length + 1, length + 1, members + 1), bool)
            holds[spans[..., 0], spans[..., 1], np.arange(members)[:, None]] = True
            holds[..., -1] = mask[0]
            starts, ends = np.triu_indices(length + 1, 2)
            table = holds[starts, ends][ends - starts < length].astype(np.float32)
            if len(table):
                table -= table.mean(0)
                table /= np.float32(np.sqrt(length - 2 + mask.sum()))
            rows.append(table)
        stacked = np.concatenate(rows)
        total += stacked.T @ stacked
    return total


def choose(covariance: Float[np.ndarray, "columns columns"], size: int) -> list[int]:
    """The members whose summed votes correlate best with gold: added greedily, then swapped.

    The correlation rewards members that are right and that err differently. It is far smoother than F1,
    so the search does not overfit, and it needs no parsing, so every candidate is weighed at every step.
    """
    with_gold, between = covariance[-1, :-1].astype(float), covariance[:-1, :-1]

    def best_addition(chosen: list[int]) -> int:
        rows = between[chosen].astype(float)
        variance = rows[:, chosen].sum() + 2 * rows.sum(0) + between.diagonal()
        correlation = (with_gold[chosen].sum() + with_gold) / np.sqrt(np.maximum(variance, 1e-12))
        correlation[chosen] = -np.inf
        return int(correlation.argmax())

    chosen: list[int] = []
    while len(chosen) < min(size, len(with_gold)):
        chosen.append(best_addition(chosen))
    for _ in range(2 * len(chosen)):
        chosen = [*chosen[1:], best_addition(chosen[1:])]
    return sorted(chosen)


def vote_f1(trees: Sequence[np.ndarray], gold: Sequence[Tree]) -> np.ndarray:
    """Each sentence's F1, from the [members, gaps, 2] spans of the members that vote on it."""

    def score(length: Array, starts: Array, ends: Array, gold: Array) -> Array:
        return tree_f1(average_trees(Splits(starts.T, ends.T), length)[0], gold[0], length)

    starts = [spans[..., 0].astype(np.int32) for spans in trees]
    ends = [spans[..., 1].astype(np.int32) for spans in trees]
    lengths = [len(tree.words) for tree in gold]
    return np.array(SentenceProgram(score, len(trees[0]))(lengths, starts, ends, gold_masks(gold)))
