"""The paper's parser: every member gives syntactic distances, and the top K are averaged."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from zsp_jax.errors import ZspError
from zsp_jax.parsing.charts.cky import Splits, span_mask, top_down
from zsp_jax.parsing.charts.distances import ATTENTION_DISTANCES, HIDDEN_DISTANCES, neighbour_distances
from zsp_jax.parsing.charts.f1 import gold_masks, tree_f1
from zsp_jax.parsing.charts.syntactic_distances import add_right_bias, chart_distances, coo_order
from zsp_jax.parsing.marked import HasChartWords, chart_lengths
from zsp_jax.parsing.members import Ensemble, Features
from zsp_jax.parsing.methods.protocol import Decoder, Parse, Tuned, Tuning
from zsp_jax.parsing.pipeline.programs import SentenceProgram
from zsp_jax.parsing.pipeline.reader import FeatureReader
from zsp_jax.parsing.preset import Options, Preset
from zsp_jax.progress import track
from zsp_jax.trees.tree import Tree

SCORES = ("pair-hellinger",)
TOP_DOWN = {f"topdown-{name}": distance for name, distance in ATTENTION_DISTANCES.items()}
TOP_DOWN_HIDDEN = {f"topdown-{name}": distance for name, distance in HIDDEN_DISTANCES.items()}


def decoder(preset: Preset, ensemble: Ensemble) -> Decoder:
    """The tree of the mean distances. A span's confidence is the share of members whose own tree holds it."""
    _check_unmixed(ensemble)

    def decode(_: None, length: Array, features: Features) -> Parse:
        distances = member_distances(ensemble, length, features)
        own_trees = jax.vmap(distance_tree, (0, None, None), -1)(distances, length, preset.options)
        return Parse(distance_tree(distances.mean(0), length, preset.options), span_mask(own_trees).mean(-1))

    return Decoder(decode, len(ensemble.members))


def tune(tuning: Tuning) -> Tuned:
    folds = tuning.folds()
    gold = [sentence.tree for sentence in folds.sentences]
    distances = DistanceReader(tuning.reader).read(folds.sentences)
    f1_alone = member_f1(distances, gold, tuning.options)

    averaged, held_out = [], []
    for fold, indices in folds.held_out():
        chosen = top_k([f1_alone[folds.fold != fold]], tuning.top_k)
        averaged += average([distances[index] for index in indices], chosen)
        held_out += [gold[index] for index in indices]
    held_out_f1 = member_f1(averaged, held_out, tuning.options)[:, 0].tolist() if held_out else []
    return Tuned(sorted(top_k([f1_alone], tuning.top_k)), held_out_f1)


def member_distances(
    ensemble: Ensemble, length: Int[Array, ""], features: Features
) -> Float[Array, "members gaps"]:
    if ensemble.layers:
        states = dict(zip(ensemble.layers, features.states, strict=True))
        distance = TOP_DOWN_HIDDEN[ensemble.members[0].score]
        return jnp.stack(
            [neighbour_distances(states[model, layer], distance) for model, layer, _, _ in ensemble.members]
        )
    found = []
    for score, heads in ensemble.by_score(features.attention):
        if score in TOP_DOWN:
            found.append(jax.vmap(neighbour_distances, (0, None))(heads, TOP_DOWN[score]))
        else:
            found.append(chart_distances(ensemble.charts(score, heads, length), length).T)
    return jnp.concatenate(found)


def distance_tree(distances: Float[Array, " gaps"], length: Int[Array, ""], options: Options) -> Splits:
    """Algorithm 2, with the two right-branching options if they are on."""
    if options.right_bias:
        distances = add_right_bias(distances, length, options.right_bias)
    return top_down(coo_order(distances, length) if options.coo else distances, length)


class DistanceReader:
    """Every member's syntactic distances, for choosing among them. It keeps its compiled programs."""

    def __init__(self, reader: FeatureReader) -> None:
        ensemble = reader.ensemble
        _check_unmixed(ensemble)
        self._reader = reader
        self._program = SentenceProgram(
            lambda length, features: member_distances(ensemble, length, features), len(ensemble.members)
        )

    def read(self, sentences: Sequence[HasChartWords]) -> list[Float[np.ndarray, "members _gaps"]]:
        padded = track(self._reader.map(self._program, sentences), "reading gold sentences", len(sentences))
        return [
            found[:, : length - 1].copy()
            for found, length in zip(padded, chart_lengths(sentences), strict=True)
        ]


def member_f1(distances: Sequence[np.ndarray], gold: Sequence[Tree], options: Options) -> np.ndarray:
    """[sentences, members]: the F1 of each member alone, by which the top K are chosen.

    A member earns nothing for the share of its splits that were ties. Otherwise a dead head, whose
    distances are all equal, would pass for a right-branching parser and be chosen for English.
    """

    def score(length: Array, distances: Array, gold: Array) -> Array:
        trees = jax.vmap(distance_tree, (0, None, None), -1)(distances, length, options)
        f1 = tree_f1(trees, gold[0], length)
        # A split was a tie if a later gap of its span has the same distance.
        gap = jnp.arange(distances.shape[1])[:, None]
        rivals = (gap[:, None] > gap) & (gap[:, None] < trees.end - 1) & (distances.T[:, None] == distances.T)
        return f1 * (1 - rivals.any(0).sum(0) / jnp.maximum(length - 2, 1))

    lengths = [len(tree.words) for tree in gold]
    return np.stack(SentenceProgram(score, len(distances[0]))(lengths, distances, gold_masks(gold)))


def top_k(f1_by_treebank: Sequence[np.ndarray], count: int) -> np.ndarray:
    """From `member_f1` of each treebank, which count equally: the indices of the best members, best first."""
    mean_f1 = np.mean([f1.mean(0) for f1 in f1_by_treebank], axis=0)
    return np.argsort(-mean_f1, kind="stable")[:count]


def average(distances: Sequence[np.ndarray], chosen: np.ndarray) -> list[Float[np.ndarray, "1 _gaps"]]:
    """For each sentence, the ensemble of the chosen members, as if it were one member."""
    return [members[chosen].mean(0, keepdims=True) for members in distances]


def _check_unmixed(ensemble: Ensemble) -> None:
    scores = {member.score for member in ensemble.members}
    if (hidden := scores.intersection(TOP_DOWN_HIDDEN)) and len(scores) > 1:
        raise ZspError(f"{min(hidden)} reads hidden states, and cannot be mixed with other scores")
