"""Tune the paper's parser: rank the members by their own F1, and keep the top K."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from zsp_jax.parsing.batching.batcher import Batcher, SentenceFunction, map_arrays
from zsp_jax.parsing.charts.distances import HIDDEN_DISTANCES
from zsp_jax.parsing.charts.f1 import gold_masks, tree_f1
from zsp_jax.parsing.ensembles import distance_tree, member_distances
from zsp_jax.parsing.features import Features
from zsp_jax.parsing.inputs.sentences import HasChartWords, chart_lengths
from zsp_jax.parsing.members import Ensemble
from zsp_jax.parsing.preset import Options
from zsp_jax.progress import track
from zsp_jax.trees.tree import Tree
from zsp_jax.tuning.heads.protocol import Tuned, Tuning

SCORES = ("pair-hellinger",)
TOP_K = 20
TOP_K_CHOICES = (5, 10, 20, 30)  # among which the paper chooses on dev data


def tune(tuning: Tuning, sizes: Sequence[int] = (TOP_K,), rivals: Sequence[Sequence[str]] = ()) -> Tuned:
    """Keep the members that parse best alone.

    With several `sizes`, or several `rivals`, which are groups of scores that are never mixed, the size
    and the group are those whose ensemble does best on the tuning sentences, as in the paper.
    """
    folds, options = tuning.folds(), tuning.batcher.options
    gold = [sentence.tree for sentence in folds.sentences]
    distances = read_distances(tuning.batcher, folds.sentences)
    f1_alone = member_f1(distances, gold, options)

    scores = np.array([member.score for member in tuning.batcher.ensemble.members])
    groups = [np.flatnonzero(np.isin(scores, group)) for group in rivals or [scores.tolist()]]

    def choose(sentences: np.ndarray) -> np.ndarray:
        f1 = f1_alone[sentences]
        ensembles = [group[top_k([f1[:, group]], size)] for group in groups for size in sizes]
        if len(ensembles) == 1:
            return ensembles[0]
        means = [np.stack([distances[index][chosen].mean(0) for chosen in ensembles]) for index in sentences]
        return ensembles[member_f1(means, [gold[index] for index in sentences], options).mean(0).argmax()]

    averaged, held_out = [], []
    for fold, indices in folds.held_out():
        averaged += average(
            [distances[index] for index in indices], choose(np.flatnonzero(folds.fold != fold))
        )
        held_out += [gold[index] for index in indices]
    held_out_f1 = member_f1(averaged, held_out, options)[:, 0].tolist() if held_out else []
    return Tuned(sorted(choose(np.arange(len(gold)))), held_out_f1)


def by_distance(scores: Sequence[str]) -> list[list[str]]:
    """Group scores by their distance, since distances of different kinds are on different scales."""
    groups: dict[str, list[str]] = {}
    for score in dict.fromkeys(scores):
        distance = score.rpartition("-")[2]
        groups.setdefault(distance if distance in ("jsd", *HIDDEN_DISTANCES) else "hellinger", []).append(
            score
        )
    return list(groups.values())


def read_distances(
    batcher: Batcher, sentences: Sequence[HasChartWords]
) -> list[Float[np.ndarray, "members _points"]]:
    """Compute every member's syntactic distances in each sentence."""
    function = SentenceFunction(_MemberDistances(batcher.ensemble), len(batcher.ensemble.members))
    padded = track(batcher.map(function, sentences), "reading gold sentences", len(sentences))
    return [
        found[:, : length - 1].copy() for found, length in zip(padded, chart_lengths(sentences), strict=True)
    ]


def member_f1(
    distances: Sequence[np.ndarray], gold: Sequence[Tree], options: Options, penalise_ties: bool = True
) -> Float[np.ndarray, "sentences members"]:
    """Compute the F1 of each member alone, by which the top K are chosen.

    With `penalise_ties`, a member earns nothing for the share of its splits that were ties. Otherwise a
    dead head, whose distances are all equal, passes for a right-branching parser and is chosen for English.
    """
    function = SentenceFunction(_MemberF1(options, penalise_ties), len(distances[0]))
    return np.stack(map_arrays(function, [len(tree.words) for tree in gold], distances, gold_masks(gold)))


def top_k(f1_by_treebank: Sequence[np.ndarray], count: int) -> np.ndarray:
    """Rank the members by their mean F1 over the treebanks, and give the best ones' indices in order."""
    mean_f1 = np.mean([f1.mean(0) for f1 in f1_by_treebank], axis=0)
    return np.argsort(-mean_f1, kind="stable")[:count]


def average(
    distances: Sequence[np.ndarray], chosen: np.ndarray
) -> list[Float[np.ndarray, "1 _split_points"]]:
    """Average the chosen members' distances in each sentence, as if they were one member's."""
    return [members[chosen].mean(0, keepdims=True) for members in distances]


# These are classes, not closures, so that equal ones share their compiled programs.
@dataclass(frozen=True)
class _MemberDistances:
    ensemble: Ensemble

    def __call__(self, _: None, length: Array, features: Features) -> Array:
        return member_distances(self.ensemble, length, features)


@dataclass(frozen=True)
class _MemberF1:
    options: Options
    penalise_ties: bool

    def __call__(self, _: None, length: Array, distances: Array, gold: Array) -> Array:
        trees = jax.vmap(distance_tree, (0, None, None), -1)(distances, length, self.options)
        f1 = tree_f1(trees, gold[0], length)
        if not self.penalise_ties:
            return f1
        # A split was a tie if a later split point of its span has the same distance.
        point = jnp.arange(distances.shape[1])[:, None]
        is_later = (point[:, None] > point) & (point[:, None] < trees.end - 1)
        ties = (is_later & (distances.T[:, None] == distances.T)).any(0).sum(0)
        return f1 * (1 - ties / jnp.maximum(length - 2, 1))
