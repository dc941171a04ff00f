"""Tree averaging (Shayegh et al. 2024): each member makes a tree, and CKY keeps the spans most of them hold.

Nothing is trained. Gold trees only choose the members.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from zsp_jax.parsing.batching import SentenceProgram
from zsp_jax.parsing.charts.cky import Splits, cky, span_mask
from zsp_jax.parsing.charts.f1 import gold_masks, tree_f1
from zsp_jax.parsing.members import MemberReader, Sentence, chart_lengths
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
SIZE = 40


def average_trees(trees: Splits, length: Int[Array, ""]) -> tuple[Splits, Float[Array, "words+1 words+1"]]:
    """The tree with the most votes from trees [gaps, members], and each span's share of the votes."""
    votes = span_mask(trees).sum(-1, dtype=jnp.float32)  # whole numbers, so that ties are exact
    return cky(votes, length)[0], votes / trees.start.shape[-1]


def parsing_program(reader: MemberReader) -> SentenceProgram:
    def vote(length: Array, charts: Array) -> tuple[Splits, Array]:
        return average_trees(cky(charts, length)[0], length)

    return SentenceProgram(reader.all_charts, len(reader.members), vote)


def tree_reader(reader: MemberReader) -> Callable[[Sequence[Sentence]], list[np.ndarray]]:
    """A function from a window of sentences to each one's [members, gaps, 2] spans, for all candidates."""

    def charts(length: Array, attention: Array) -> Array:
        return jnp.stack([reader.charts(*run, length) for run in reader.by_score(attention)])

    def trees(length: Array, charts: Array) -> Array:
        # A score at a time: its charts then fit the CPU's cache.
        found = jnp.stack(jax.lax.map(lambda chart: cky(chart, length)[0], charts), -1)
        return found.swapaxes(1, 2).reshape(-1, found.shape[1], 2).astype(jnp.uint8)

    program = SentenceProgram(charts, len(reader.members), trees)

    def read(sentences: Sequence[Sentence]) -> list[np.ndarray]:
        lengths = chart_lengths(sentences)
        padded = program(lengths, reader.attention(sentences))
        return [found[:, : length - 1].copy() for found, length in zip(padded, lengths, strict=True)]

    return read


def agreement(trees: Sequence[np.ndarray], gold: Sequence[Tree]) -> Float[np.ndarray, "members+1 members+1"]:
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


def choose(covariance: Float[np.ndarray, "members+1 members+1"], size: int) -> list[int]:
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

    starts, ends = ([spans[..., edge].astype(np.int32) for spans in trees] for edge in (0, 1))
    lengths = [len(tree.words) for tree in gold]
    return np.array(SentenceProgram(score, len(trees[0]))(lengths, starts, ends, gold_masks(gold)))
