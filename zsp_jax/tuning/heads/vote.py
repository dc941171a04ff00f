"""Tune a vote: choose the members whose summed votes follow the gold trees most closely.

Nothing is trained. Gold trees only choose the members, and with objectors, their sides.
"""

from collections.abc import Iterator, Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from zsp_jax.parsing.batching.batcher import Batcher, SentenceFunction, map_arrays
from zsp_jax.parsing.charts.cky import cky
from zsp_jax.parsing.charts.f1 import gold_masks, tree_f1
from zsp_jax.parsing.charts.span_sums import spans_by_end
from zsp_jax.parsing.ensembles import grades
from zsp_jax.parsing.features import Features
from zsp_jax.parsing.inputs.sentences import chart_lengths
from zsp_jax.progress import track
from zsp_jax.treebanks.gold import GoldSentence
from zsp_jax.trees.tree import Tree
from zsp_jax.tuning.heads.candidates import member_trees
from zsp_jax.tuning.heads.protocol import Tuned, Tuning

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
TOP_K = 40
_SENTENCES_AT_ONCE = 32

# One sentence's, in bytes: trees as [members, split_points, 2], or grades out of 255 as [members, spans].
Ballots = np.ndarray


def tune(tuning: Tuning, top_k: int = TOP_K, graded: bool = False, objectors: bool = False) -> Tuned:
    """Choose `top_k` members, which may be `graded`. The votes of any `objectors` count against."""
    folds = tuning.folds(bare_copies=True)
    gold = [sentence.tree for sentence in folds.sentences]
    read = _member_grades if graded else member_trees
    ballots = list(read(tuning.batcher, folds.sentences))
    by_fold = []
    for fold in np.unique(folds.fold):
        indices = np.flatnonzero(folds.fold == fold)
        by_fold.append(agreement([ballots[index] for index in indices], [gold[index] for index in indices]))
    total = sum(by_fold[1:], by_fold[0])

    votes, held_out = [], []
    for fold, indices in folds.held_out():
        sides = choose_sides(total - by_fold[fold], top_k, objectors)
        chosen = np.flatnonzero(sides)
        votes += [_by_span(ballots[index][chosen]) @ sides[chosen] for index in indices]
        held_out += [gold[index] for index in indices]

    sides = choose_sides(total, top_k, objectors)
    chosen = np.flatnonzero(sides)
    settings = {"graded": graded, "objectors": np.flatnonzero(sides[chosen] < 0).tolist()}
    settings = {name: value for name, value in settings.items() if value}
    return Tuned(chosen.tolist(), _vote_f1(votes, held_out), settings=settings)


def agreement(ballots: Sequence[Ballots], gold: Sequence[Tree]) -> Float[np.ndarray, "columns columns"]:
    """Compute the covariance of the members' votes over spans. The last row and column are gold's.

    Each sentence is weighted as sentence F1 weights its spans.
    """
    members = len(ballots[0])
    total = np.zeros((members + 1, members + 1), np.float32)
    for first in range(0, len(ballots), _SENTENCES_AT_ONCE):
        part, rows = slice(first, first + _SENTENCES_AT_ONCE), []
        for own, (mask,) in zip(ballots[part], gold_masks(gold[part]), strict=True):
            length = len(mask) - 1
            starts, ends = spans_by_end(length)
            table = np.column_stack([_by_span(own), mask[starts, ends]])[ends - starts < length]
            if len(table):
                table -= table.mean(0)
                table /= np.float32(np.sqrt(length - 2 + mask.sum()))
            rows.append(table)
        stacked = np.concatenate(rows)
        total += stacked.T @ stacked
    return total


def choose_sides(
    covariance: Float[np.ndarray, "columns columns"], size: int, objectors: bool = False
) -> Float[np.ndarray, " members"]:
    """Choose members greedily, then by swaps. Gives 1 for a voter, -1 for an objector and 0 otherwise.

    The aim is that the summed votes correlate with gold, which rewards members that are right and that
    err differently. That is far smoother than F1, so the search does not overfit, and it needs no parsing,
    so every candidate is weighed at every step.
    """
    with_gold, between = covariance[-1, :-1].astype(float), covariance[:-1, :-1]
    variances = between.diagonal().astype(float)
    options = np.array([[1], [-1]] if objectors else [[1]])
    sides = np.zeros(len(with_gold), np.float32)
    with_sum = np.zeros(len(with_gold))  # each candidate's covariance with the summed votes
    chosen: list[int] = []  # oldest first

    size = min(size, len(sides))
    for _ in range(3 * size):
        if len(chosen) == size:
            oldest = chosen.pop(0)
            with_sum -= sides[oldest] * between[oldest]
            sides[oldest] = 0
        variance = sides @ with_sum + 2 * options * with_sum + variances
        correlation = (sides @ with_gold + options * with_gold) / np.sqrt(np.maximum(variance, 1e-12))
        correlation[:, chosen] = -np.inf
        option, best = divmod(int(correlation.argmax()), len(sides))
        sides[best] = options[option, 0]
        with_sum += sides[best] * between[best]
        chosen.append(best)
    return sides


def _member_grades(
    batcher: Batcher, sentences: Sequence[GoldSentence]
) -> Iterator[UInt8[np.ndarray, "members spans"]]:
    def by_span(_: None, length: Array, features: Features) -> Array:
        found = grades(batcher.ensemble.all_charts(length, features.attention), length)
        return jnp.rint(255 * found[spans_by_end(len(found) - 1)]).astype(jnp.uint8)

    padded = batcher.map(SentenceFunction(by_span, len(batcher.ensemble.members)), sentences, at_once=256)
    padded = track(padded, "reading sentences", len(sentences))
    for length, found in zip(chart_lengths(sentences), padded, strict=True):
        yield found[: length * (length - 1) // 2].copy().T


def _by_span(ballots: Ballots) -> Float[np.ndarray, "spans members"]:
    if ballots.ndim == 2:
        return ballots.T / np.float32(255)
    members, points, _ = ballots.shape
    holds = np.zeros((points + 2, points + 2, members), bool)
    holds[ballots[..., 0], ballots[..., 1], np.arange(members)[:, None]] = True
    return holds[spans_by_end(points + 1)].astype(np.float32)


def _vote_f1(votes: Sequence[np.ndarray], gold: Sequence[Tree]) -> list[float]:
    """Each sentence's F1, from the sum of the votes for each of its spans."""
    lengths, charts = [len(tree.words) for tree in gold], []
    for length, own in zip(lengths, votes, strict=True):
        charts.append(np.zeros((1, length + 1, length + 1), np.float32))
        charts[-1][0][spans_by_end(length)] = own
    return map_arrays(SentenceFunction(_chart_f1, 1), lengths, charts, gold_masks(gold)) if gold else []


def _chart_f1(_: None, length: Array, chart: Array, gold: Array) -> Array:
    return tree_f1(cky(chart[0], length)[0], gold[0], length)
