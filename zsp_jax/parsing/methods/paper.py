"""The paper's parser: every member gives syntactic distances, and the top K are averaged."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from zsp_jax.errors import ZspError
from zsp_jax.parsing.attention import EncoderAttention
from zsp_jax.parsing.batching import SentenceProgram
from zsp_jax.parsing.charts.cky import Splits, cky, span_mask, top_down
from zsp_jax.parsing.charts.distances import ATTENTION_DISTANCES, HIDDEN_DISTANCES, neighbour_distances
from zsp_jax.parsing.charts.f1 import gold_masks, tree_f1
from zsp_jax.parsing.charts.span_sums import real_spans
from zsp_jax.parsing.members import MemberReader, Sentence, chart_lengths, check_finite
from zsp_jax.parsing.preset import Options
from zsp_jax.trees.tree import Tree

SIZE = 20
TOP_DOWN = {f"topdown-{name}": distance for name, distance in ATTENTION_DISTANCES.items()}
TOP_DOWN_HIDDEN = {f"topdown-{name}": distance for name, distance in HIDDEN_DISTANCES.items()}


def chart_distances(
    scores: Float[Array, "words+1 words+1 members"], length: Int[Array, ""]
) -> Float[Array, "gaps members"]:
    """CKY and Algorithm 1: at each gap, the cost of the whole subtree that is split there."""
    # A parent must cost no less than its child. The paper's scores are never positive, and stay as they are.
    real = real_spans(len(scores) - 1, length)[..., None]
    return -cky(scores - scores.max((0, 1), where=real, initial=0), length)[1]


def add_right_bias(
    distances: Float[Array, " gaps"], length: Int[Array, ""], weight: float
) -> Float[Array, " gaps"]:
    """Kim et al. (2020): earlier gaps get more, up to `weight` times the mean distance."""
    gap = jnp.arange(len(distances))
    return distances + weight * distances.mean(where=gap < length - 1) * (
        1 - gap / jnp.maximum(length - 2, 1)
    )


def coo_order(distances: Float[Array, " gaps"], length: Int[Array, ""]) -> Float[Array, " gaps"]:
    """Distances under which each split is followed by one after the next word (Dyer et al. 2019)."""
    gap = jnp.arange(len(distances))

    def split(order: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        turn, chosen = step
        due = ((gap == chosen) | (gap == chosen + 1)) & jnp.isinf(order) & jnp.isinf(order[chosen])
        return jnp.where(due, 2 * turn + gap - chosen, order), None

    turns = jnp.argsort(jnp.where(gap < length - 1, -distances, jnp.inf))
    return -jax.lax.scan(split, jnp.full(len(gap), jnp.inf), (gap, turns))[0]


def distance_tree(distances: Float[Array, " gaps"], length: Int[Array, ""], options: Options) -> Splits:
    """Algorithm 2, with the two right-branching options if they are on."""
    if options.right_bias:
        distances = add_right_bias(distances, length, options.right_bias)
    return top_down(coo_order(distances, length) if options.coo else distances, length)


def ensemble(
    length: Int[Array, ""], distances: Float[Array, "members gaps"], options: Options
) -> tuple[Splits, Float[Array, "words+1 words+1"]]:
    """The tree of the mean distances, and the share of the members' own trees that hold each span."""
    trees = jax.vmap(distance_tree, (0, None, None), -1)(distances, length, options)
    return distance_tree(distances.mean(0), length, options), span_mask(trees).mean(-1)


def distance_reader(reader: MemberReader) -> Callable[[Sequence[Sentence]], list[np.ndarray]]:
    """A function from a window of sentences to each one's [members, gaps] syntactic distances."""
    scores = {member.score for member in reader.members}
    if hidden := scores.intersection(TOP_DOWN_HIDDEN):
        if len(scores) > 1:
            raise ZspError(f"{min(hidden)} reads hidden states, and cannot be mixed with other scores")
        return partial(_hidden_distances, reader)

    def distances(length: Array, attention: Array) -> Array:
        return jnp.concatenate(
            [
                jax.vmap(partial(neighbour_distances, distance=TOP_DOWN[score]))(heads)
                if score in TOP_DOWN
                else chart_distances(reader.charts(score, heads, length), length).T
                for score, heads in reader.by_score(attention)
            ]
        )

    program = SentenceProgram(distances, len(reader.members))

    def read(sentences: Sequence[Sentence]) -> list[np.ndarray]:
        lengths = chart_lengths(sentences)
        padded = program(lengths, reader.attention(sentences))
        return [found[:, : length - 1] for found, length in zip(padded, lengths, strict=True)]

    return read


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


def top_k(f1: np.ndarray, count: int) -> np.ndarray:
    """The indices of the members with the best mean F1, best first."""
    return np.argsort(-f1.mean(0), kind="stable")[:count]


def ensemble_program(members: int, options: Options) -> SentenceProgram:
    return SentenceProgram(partial(ensemble, options=options), members)


def _hidden_distances(reader: MemberReader, sentences: Sequence[Sentence]) -> list[np.ndarray]:
    words, in_chart = [s.words for s in sentences], [s.in_chart for s in sentences]
    found = [np.zeros((len(reader.members), length - 1), np.float32) for length in chart_lengths(sentences)]
    for model, source in enumerate(reader.sources):
        if not isinstance(source, EncoderAttention):
            raise ZspError("cos, l1 and l2 need hidden states, which this model adapter does not give")
        if rows := [row for row, member in enumerate(reader.members) if member.model == model]:
            layers = [reader.members[row].layer for row in rows]
            distance = TOP_DOWN_HIDDEN[reader.members[0].score]
            for whole, part in zip(
                found, source.hidden_distances(words, in_chart, layers, distance), strict=True
            ):
                whole[rows] = check_finite(part)
    return found
