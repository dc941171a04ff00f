"""Few-shot supervision: one learned weight for each member.

Logistic regression on the members' scores gives each span's probability of being a phrase.
"""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from zsp_jax.errors import ZspError
from zsp_jax.models.local_devices import exact_products
from zsp_jax.parsing.batching.batcher import Batcher, SentenceFunction, map_arrays
from zsp_jax.parsing.charts.f1 import gold_masks, span_masks, tree_f1
from zsp_jax.parsing.charts.span_sums import span_widths, spans_by_end
from zsp_jax.parsing.ensembles import most_expected_phrases
from zsp_jax.parsing.features import Features
from zsp_jax.parsing.inputs.sentences import chart_lengths
from zsp_jax.parsing.members import with_width_prior
from zsp_jax.parsing.preset import Member
from zsp_jax.progress import track
from zsp_jax.treebanks.gold import GoldSentence
from zsp_jax.trees.tree import Span
from zsp_jax.tuning.heads.protocol import Tuned, Tuning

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
PRIOR = 200.0
EPOCHS = 6
MIN_STEPS = 200
BATCH_SPANS = 1024
LEARNING_RATE = 3e-3
# Adam moves every parameter about equally far, and the bias has much further to go than a weight.
BIAS_SCALE = 10
ENOUGH_HELD_OUT = 200  # sentences settle the estimate, and each fold costs a whole fit


def tune(tuning: Tuning, partial: bool = False) -> Tuned:
    """Learn a weight for every member. `partial` trees mark only some of their phrases."""
    folds = tuning.folds(bare_copies=True)
    table = SpanTable(tuning.batcher, folds.sentences, partial)
    held_out_f1: list[float] = []
    for fold, indices in () if partial else folds.held_out():  # partial trees cannot score whole ones
        if len(held_out_f1) < ENOUGH_HELD_OUT:
            held_out_f1 += table.f1(indices, *table.learn(np.flatnonzero(folds.fold != fold)))
    weights, bias = table.learn(np.arange(len(folds.sentences)))
    rounded = tuple(float(f"{weight:.4g}") for weight in weights)
    return Tuned(range(len(weights)), held_out_f1, rounded, round(bias, 4))


class SpanTable:
    """Every member's score for every span of the gold sentences, in a temporary file to bound memory."""

    def __init__(self, batcher: Batcher, sentences: Sequence[GoldSentence], partial: bool = False) -> None:
        self._lengths = np.array(chart_lengths(sentences))
        members = len(batcher.ensemble.members)
        size = (self._lengths * (self._lengths - 1)).sum() * members  # two bytes for each span
        folder = tempfile.gettempdir()
        if size > shutil.disk_usage(folder).free:
            raise ZspError(f"this fit needs {size / 1e9:.1f} GB in {folder}: use fewer trees, or set TMPDIR")
        with tempfile.TemporaryFile() as file:
            for found in track(member_scores(batcher, sentences), "reading sentences", len(sentences)):
                file.write(found.tobytes())
            file.flush()
            self._scores = np.asarray(np.memmap(file, np.float16, "r")).reshape(-1, members)
        self._masks = gold_masks([sentence.tree for sentence in sentences])
        spans = [spans_by_end(length) for length in self._lengths.tolist()]
        self._sentence = np.repeat(np.arange(len(spans)), [len(starts) for starts, _ in spans])
        self._width = np.concatenate([ends - starts for starts, ends in spans])
        self._gold = np.concatenate([mask[0][found] for mask, found in zip(self._masks, spans, strict=True)])
        self._is_known = np.ones(len(self._gold), bool)
        # Of the spans that a partial tree lacks, only those that cross its own are known to be wrong.
        if partial:
            crossing = [_crosses_any(*found, mask[0]) for mask, found in zip(self._masks, spans, strict=True)]
            self._is_known = self._gold | np.concatenate(crossing)

    def by_sentence(self) -> list[Float[np.ndarray, "spans members"]]:
        """Give each sentence's scores, with its spans in the order of `spans_by_end`."""
        return np.split(self._scores, np.flatnonzero(np.diff(self._sentence)) + 1)

    def set_targets(self, phrases: Sequence[Iterable[Span]], disputed: Sequence[Iterable[Span]]) -> None:
        """From now on, learn each sentence's `phrases`, and nothing about its `disputed` spans."""
        self._gold, self._is_known = self._rows_of(phrases), ~self._rows_of(disputed)

    def _rows_of(self, spans: Sequence[Iterable[Span]]) -> np.ndarray:
        rows = []
        for own, length in zip(spans, self._lengths.tolist(), strict=True):
            rows.append(span_masks([list(own)], length)[0][spans_by_end(length)])
        return np.concatenate(rows)

    def best_heads(self, members: Sequence[Member], count: int) -> np.ndarray:
        """Choose about `count` members, by index: all those of the heads that a fit weighs most."""
        weights, _ = self.learn(np.arange(len(self._lengths)))
        influence = weights * self._root_mean_square(np.arange(len(self._gold)))
        _, head = np.unique([member[:3] for member in members], axis=0, return_inverse=True)
        ranked = np.argsort(-np.bincount(head, np.square(influence)), kind="stable")
        return np.flatnonzero(np.isin(head, ranked[: max(count * len(ranked) // len(members), 1)]))

    def learn(
        self, sentences: np.ndarray, members: np.ndarray | slice = slice(None)
    ) -> tuple[np.ndarray, float]:
        """Fit these members' weights and the bias, on the sentences with these indices."""
        length = self._lengths[self._sentence]
        rows = np.flatnonzero(np.isin(self._sentence, sentences) & (self._width < length) & self._is_known)
        if not len(rows):  # two words have only one tree
            return np.zeros(self._scores.shape[1])[members], 0.0
        # Sentence F1 counts a long sentence's spans for less. Half of that correction did best on dev data.
        importance = np.sqrt(25 / (length - 1))
        # The constant keeps a member that never varies from being blown up to unit size.
        scale = 1 / (self._root_mean_square(rows)[members] + 1e-3)

        params = {"weights": jnp.zeros(len(scale)), "bias": jnp.zeros(())}
        state, rng = optax.scale_by_adam().init(params), np.random.default_rng(0)
        steps = max(MIN_STEPS, EPOCHS * len(rows) // BATCH_SPANS)
        for step in track(range(steps), "fitting", steps):
            batch = np.sort(rng.choice(rows, BATCH_SPANS))
            columns = [
                self._scores[batch][:, members],
                self._width[batch],
                self._gold[batch],
                importance[batch],
            ]
            rate = LEARNING_RATE * min((step + 1) / 20, 1 - step / steps)
            jax.block_until_ready(params)  # or batches would pile up faster than they are used
            params, state = _step(params, state, rate, PRIOR / len(rows), scale, *columns)
        return np.asarray(params["weights"]) * scale, float(params["bias"]) * BIAS_SCALE

    def _root_mean_square(self, rows: np.ndarray) -> Float[np.ndarray, " members"]:
        sample = self._scores[rows[:: 1 + len(rows) // 8192]].astype(np.float32)
        return np.sqrt(np.square(sample).mean(0))

    def f1(self, sentences: np.ndarray, weights: np.ndarray, bias: float) -> list[float]:
        """Compute the F1 of each of these sentences under these weights."""
        lengths, charts = self._lengths[sentences].tolist(), []
        for index, length in zip(sentences, lengths, strict=True):
            rows = slice(*np.searchsorted(self._sentence, [index, index + 1]))
            charts.append(np.zeros((1, length + 1, length + 1), np.float32))
            charts[-1][0][spans_by_end(length)] = self._scores[rows].astype(np.float32) @ weights + bias
        return map_arrays(
            SentenceFunction(_chart_f1, 1), lengths, charts, [self._masks[index] for index in sentences]
        )


def _chart_f1(_: None, length: Array, chart: Array, gold: Array) -> Array:
    log_odds = with_width_prior(chart[0], span_widths(chart.shape[-1] - 1))
    return tree_f1(most_expected_phrases(log_odds, length).tree, gold[0], length)


@jax.jit
def _step(
    params: dict[str, Array],
    state: Any,
    rate: float,
    prior: float,
    scale: Float[Array, " members"],
    scores: Float[Array, "spans members"],
    width: Array,
    gold: Array,
    importance: Array,
) -> Any:
    def loss(params: dict[str, Array]) -> Array:
        summed = scores.astype(jnp.float32) @ (params["weights"] * scale) + params["bias"] * BIAS_SCALE
        errors = optax.sigmoid_binary_cross_entropy(with_width_prior(summed, width), gold)
        return (importance * errors).mean() + prior / 2 * jnp.square(params["weights"]).sum()

    with exact_products():
        gradients = jax.grad(loss)(params)
    direction, state = optax.scale_by_adam().update(gradients, state)
    return optax.tree.add_scale(params, -rate, direction), state


def member_scores(batcher: Batcher, sentences: Sequence[GoldSentence]) -> Iterator[np.ndarray]:
    """Compute every member's score for every span, as each sentence's [spans, members]."""

    def by_span(_: None, length: Array, features: Features) -> Array:
        charts = batcher.ensemble.all_charts(length, features.attention)
        return charts[spans_by_end(len(charts) - 1)].astype(jnp.float16)

    function = SentenceFunction(by_span, len(batcher.ensemble.members))
    for length, padded in zip(
        chart_lengths(sentences), batcher.map(function, sentences, at_once=128), strict=True
    ):
        yield padded[: length * (length - 1) // 2]


def _crosses_any(starts: np.ndarray, ends: np.ndarray, gold: np.ndarray) -> np.ndarray:
    first, last = np.nonzero(gold)
    starts, ends = starts[:, None], ends[:, None]
    from_left = (starts < first) & (first < ends) & (ends < last)
    from_right = (first < starts) & (starts < last) & (last < ends)
    return np.any(from_left | from_right, axis=1)
