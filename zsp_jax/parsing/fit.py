"""Few-shot supervision: one learned weight for each member, in a CRF over bracketings.

A span's score is the weighted sum of its members' scores. In the CRF each span of a binary tree is
either a phrase, worth that score, or a mere step of binarisation, worth nothing. So flat gold trees are
modelled as they are, and a span's marginal is the probability that a treebank would bracket it.
"""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from zsp_jax.data.packing import bucket
from zsp_jax.parsing.batching import WORD_BUCKETS, SentenceProgram
from zsp_jax.parsing.cky import Splits, cky, log_partition
from zsp_jax.parsing.f1 import gold_masks, tree_f1
from zsp_jax.parsing.members import MemberReader, Sentence, chart_lengths
from zsp_jax.parsing.span_sums import span_widths
from zsp_jax.progress import track
from zsp_jax.trees.tree import Tree

SCORES = (
    "root-inflow",
    "root-outflow",
    "cohesion",
    "contrast",
    "first-last",
    "first-after",
    "before-last",
    "before-after",
    "first-mass",
    "last-mass",
    "lookahead",
    "lookback",
)
# The precision of a Gaussian prior on the weights of standardised members. It does not grow with the
# treebank, so it holds a fit on 20 trees tightly and one on thousands loosely.
PRIOR = 100.0
EPOCHS = 6
MIN_STEPS = 200
BATCH = 8
LEARNING_RATE = 3e-3


def best_tree(
    scores: Float[Array, "words+1 words+1"], length: Int[Array, ""]
) -> tuple[Splits, Float[Array, "words+1 words+1"]]:
    """The binary tree with the most expected phrases, and each span's probability of being one."""
    probability = jax.grad(_log_bracketings)(scores, length)
    return cky(probability, length)[0], probability


def parse(
    reader: MemberReader, weights: np.ndarray, bias: float, length: Array, attention: Array
) -> tuple[Splits, Array]:
    scores, first = jnp.asarray(bias), 0
    for score, heads in reader.by_score(attention):
        charts = jax.vmap(reader.score_function(score), (0, None))(heads, length)
        scores += jnp.tensordot(weights[first : first + len(heads)], charts, 1)
        first += len(heads)
    return best_tree(scores, length)


def read_features(reader: MemberReader, sentences: Sequence[Sentence]) -> list[np.ndarray]:
    """Each sentence's [spans, members] scores. They lie in a temporary file, so that memory stays bounded."""

    def features(length: Array, attention: Array) -> Array:
        spans = _spans(attention.shape[1])
        return reader.all_charts(attention, length)[spans].astype(jnp.float16)

    program = SentenceProgram(features, len(reader.members))

    def read() -> Iterator[np.ndarray]:
        for window in reader.windows(sentences):
            lengths, attention = chart_lengths(window), reader.attention(window)
            for first in range(0, len(window), 64):
                part = slice(first, first + 64)
                for length, padded in zip(
                    lengths[part], program(lengths[part], attention[part]), strict=True
                ):
                    yield padded[: _span_count(length)]

    with tempfile.TemporaryFile() as file:
        for found in track(read(), "reading gold sentences", len(sentences)):
            file.write(found.tobytes())
        file.flush()
        stored = np.memmap(file, np.float16, "r").reshape(-1, len(reader.members))
    return np.split(stored, np.cumsum([_span_count(length) for length in chart_lengths(sentences)])[:-1])


def learn(features: Sequence[np.ndarray], gold: Sequence[Tree]) -> tuple[np.ndarray, float]:
    """The members' weights and the bias that make the gold trees most probable, by Adam."""
    sample = features[:: 1 + len(features) // 128]
    squares = sum(np.square(found, dtype=np.float32).sum(0) for found in sample)
    # The constant keeps a member that never varies from being blown up to unit size.
    scale = 1 / (np.sqrt(squares / sum(map(len, sample))) + 1e-3)

    rng, masks = np.random.default_rng(0), gold_masks(gold)
    lengths = [len(tree.words) for tree in gold]
    per_epoch = len(_batches(range(len(gold)), lengths))
    plan = []
    for _ in range(max(EPOCHS, -(-MIN_STEPS // per_epoch))):
        batches = _batches(rng.permutation(len(gold)), lengths)
        plan += [batches[index] for index in rng.permutation(per_epoch)]

    params = {"weights": jnp.zeros(len(scale)), "bias": jnp.zeros(())}
    state = optax.scale_by_adam().init(params)
    for step, indices in enumerate(track(plan, "fitting", len(plan))):
        gradient = _gradient(params, scale, *_pad(indices, features, masks, lengths))
        rate = LEARNING_RATE * min((step + 1) / 20, 1 - step / len(plan))
        params, state = jax.block_until_ready(_update(params, state, gradient, rate, PRIOR / per_epoch))
    return np.asarray(params["weights"]) * scale, float(params["bias"]) * _BIAS_SCALE


def fit_f1(
    features: Iterable[np.ndarray], gold: Sequence[Tree], weights: np.ndarray, bias: float
) -> np.ndarray:
    """Each sentence's F1 under these weights."""
    lengths, charts = [len(tree.words) for tree in gold], []
    for found, length in zip(features, lengths, strict=True):
        charts.append(np.zeros((1, length + 1, length + 1), np.float32))
        charts[-1][0][_spans(length)] = found.astype(np.float32) @ weights + bias
    return np.array(_score_charts(lengths, charts, gold_masks(gold)))


# Adam moves every parameter about equally far, and the bias has much further to go than a weight.
_BIAS_SCALE = 10

_score_charts = SentenceProgram(
    lambda length, chart, gold: tree_f1(best_tree(chart[0], length)[0], gold[0], length), charts=32
)


def _log_bracketings(scores: Float[Array, "words+1 words+1 *charts"], length: Int[Array, "*charts"]) -> Array:
    words, expand = len(scores) - 1, (..., *(None,) * length.ndim)
    width, end = span_widths(words)[expand], jnp.arange(words + 1)[expand]
    free = (width > 1) & (width < length) & (end <= length)
    return log_partition(jnp.where(free, jax.nn.softplus(scores), 0), length).sum()


@jax.jit
@jax.grad
def _gradient(params: dict[str, Array], scale: Array, features: Array, gold: Array, lengths: Array) -> Array:
    """Of the negative log-likelihood. Gold's own binarisations add a constant, which is left out."""
    flat = features.astype(jnp.float32) @ (params["weights"] * scale) + params["bias"] * _BIAS_SCALE
    scores = jnp.zeros(gold.shape).at[_spans(len(gold) - 1)].set(flat.T)
    return _log_bracketings(scores, lengths) - (scores * gold).sum()


@jax.jit
def _update(
    params: dict[str, Array], state: Any, gradient: dict[str, Array], rate: float, prior: float
) -> Any:
    gradient = {**gradient, "weights": gradient["weights"] + prior * params["weights"]}
    direction, state = optax.scale_by_adam().update(gradient, state)
    return optax.tree.add_scale(params, -rate, direction), state


def _spans(words: int) -> tuple[np.ndarray, np.ndarray]:
    """Starts and ends, ordered by end: a shorter sentence's spans are then the first of a longer one's."""
    ends, starts = np.tril_indices(words + 1, -2)
    return starts, ends


def _span_count(words: int) -> int:
    return words * (words - 1) // 2


def _batches(order: Iterable[int], lengths: Sequence[int]) -> list[list[int]]:
    groups: dict[int, list[int]] = {}
    for index in order:
        groups.setdefault(bucket(lengths[index], WORD_BUCKETS), []).append(index)
    return [
        group[first : first + BATCH] for group in groups.values() for first in range(0, len(group), BATCH)
    ]


def _pad(
    indices: Sequence[int],
    features: Sequence[np.ndarray],
    masks: Sequence[np.ndarray],
    lengths: Sequence[int],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    words = bucket(lengths[indices[0]], WORD_BUCKETS)
    padded = np.zeros((BATCH, _span_count(words), features[0].shape[1]), np.float16)
    gold, sizes = np.zeros((words + 1, words + 1, BATCH), bool), np.ones(BATCH, np.int32)
    for row, index in enumerate(indices):
        sizes[row] = size = lengths[index]
        padded[row, : _span_count(size)] = features[index]
        gold[: size + 1, : size + 1, row] = masks[index][0]
    return padded, gold, sizes
