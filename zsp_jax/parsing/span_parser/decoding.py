"""From a sentence's features to its labelled tree, by a span parser."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from zsp_jax.errors import ZspError
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.parsing.charts.cky import IMPOSSIBLE, Splits, cky
from zsp_jax.parsing.charts.span_sums import span_widths
from zsp_jax.parsing.charts.tree_distribution import flat_log_partition, k_best
from zsp_jax.parsing.decoding import (
    NO_LABEL,
    Decoding,
    Outputs,
    Phrases,
    choose_phrases,
    constrain,
    likeliest_binary_trees,
    tree_probabilities,
    with_required,
)
from zsp_jax.parsing.features import Features
from zsp_jax.parsing.members import Ensemble
from zsp_jax.parsing.span_parser.network import SpanConfig, SpanNetwork, WordInputs

# A phrase raises the expected F1 if its probability is above about half of that F1.
THRESHOLD = 0.4
PRIOR = "prior"  # the part of the weights that belongs to a head ensemble, if the parser has one

_LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class SpanParser:
    """Turns a sentence's features into its tree, with the trained network of a preset."""

    config: SpanConfig
    ensemble: Ensemble  # the layers that it reads, and the members of its prior
    scheme: int
    decoding: Decoding

    @property
    def charts(self) -> int:
        """About how many charts it holds at once for each sentence, by which memory is budgeted."""
        return (
            max(len(self.ensemble.heads), 4) + 2 * self.decoding.n_best**2 + 64 * bool(self.decoding.n_best)
        )

    def __call__(
        self, params: Params, length: Int[Array, ""], features: Features, required: Array | None = None
    ) -> Outputs:
        """Parse one sentence. `required` is a mask of the spans that its tree must have."""
        network: Any = SpanNetwork(self.config).bind({"params": params})
        states, prior = network_inputs(self.ensemble, params.get(PRIOR), length, features)
        if states.shape[-1] != len(params["mix"]["mean"]):
            raise ZspError(
                "the model's hidden states are not as wide as those that the parser was trained on"
            )
        words = len(states)
        segments = (jnp.arange(words) < length).astype(int)
        inputs = WordInputs(states, segments, jnp.full(words, self.scheme), prior)
        logits = network(jax.tree.map(lambda array: array[None], inputs))

        scores = as_chart(logits.phrases[0])
        log_odds, confidence = self._phrase_probabilities(scores, length)

        def classify(classifier: Any, start: Array, end: Array) -> Array:
            found = classifier(logits.vectors, start.reshape(1, -1), end.reshape(1, -1) - 1)
            return found.reshape(*start.shape, -1)

        if not self.config.labels:
            outputs = self._unlabelled(scores, confidence, length, required)
            return outputs._replace(confidence=confidence, span_scores=log_odds)

        label_scores = classify(network.labels, *jnp.indices(scores.shape))
        if self.decoding.n_best:
            outputs = _likeliest_trees(
                scores, label_scores, confidence, length, required, self.decoding.n_best
            )
        else:
            outputs = Outputs(
                self._best_phrases(confidence, partial(classify, network.labels), length, required)
            )
        phrases = outputs.phrases
        if self.decoding.function_tags:
            function = classify(network.functions, phrases.start, phrases.end).argmax(-1)
            phrases = phrases._replace(function=function.astype(jnp.int16))
        tags = logits.tags[0].argmax(-1).astype(jnp.int16)
        return Outputs(
            phrases, tags, outputs.probabilities, confidence, log_odds, label_scores, logits.tags[0]
        )

    def _phrase_probabilities(self, scores: Array, length: Array) -> tuple[Array, Array]:
        """Each span's log-odds of being a phrase, and the probability, which is 0 beyond the sentence."""
        words = len(scores) - 1
        if self.config.whole_trees:
            probability = jax.grad(flat_log_partition)(scores, length)
            log_odds = jax.scipy.special.logit(
                jnp.clip(probability, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
            )
        else:
            log_odds, probability = scores, jax.nn.sigmoid(scores)
        is_real = (span_widths(words) > 0) & (jnp.arange(words + 1) <= length)
        return log_odds, jnp.where(is_real, probability, 0).at[0, length].set(1)

    def _best_phrases(
        self,
        confidence: Array,
        label_logits: Callable[[Array, Array], Array],
        length: Array,
        required: Array | None,
    ) -> Phrases:
        """CKY maximises the phrases' probability above the threshold. Its other spans only fill the tree."""
        tree, _ = cky(jnp.maximum(confidence - THRESHOLD, 0) + 1e-3 * confidence, length)
        start, end = _with_single_words(constrain(tree, confidence, length, required), length)
        logits = label_logits(start, end)
        has_label = choose_phrases(start, end, confidence, length, required, THRESHOLD).end > 0
        if self.config.label_confidence:
            confidence = confidence.at[start, end].multiply(jax.nn.softmax(logits).max(-1))
        fills_the_tree = self.decoding.binary & (end - start > 1)
        end = jnp.where(has_label | fills_the_tree, end, 0)
        phrases = choose_phrases(start, end, confidence, length, required, self.decoding.min_confidence)
        return phrases._replace(label=jnp.where(has_label, logits.argmax(-1), NO_LABEL).astype(jnp.int16))

    def _unlabelled(self, scores: Array, confidence: Array, length: Array, required: Array | None) -> Outputs:
        if self.decoding.n_best:
            return likeliest_binary_trees(scores, confidence, length, required, self.decoding.n_best)
        start, end = constrain(cky(confidence, length)[0], confidence, length, required)
        return Outputs(choose_phrases(start, end, confidence, length, required, self.decoding.min_confidence))


def network_inputs(
    ensemble: Ensemble, prior: Params | None, length: Int[Array, ""], features: Features
) -> tuple[Float[Array, "words features"], Float[Array, "words words"] | None]:
    """Put the layers' states side by side, and compute the prior's log-odds by first and last word."""
    states = jnp.concatenate(features.states, axis=-1)
    if not prior:
        return states, None
    log_odds = ensemble.log_odds(prior, length, features.attention)
    return states, jnp.where(span_widths(len(states)) > 1, log_odds, 0)[:-1, 1:]


def as_chart(by_word: Float[Array, "words words"]) -> Float[Array, "fenceposts fenceposts"]:
    """Reindex an array from [first word, last word] to a chart's [start, end]."""
    return jnp.pad(by_word, ((0, 1), (1, 0)))


def _with_single_words(tree: Splits, length: Array) -> Splits:
    """With labels, one word can be a phrase."""
    word = jnp.arange(len(tree.start) + 1)
    return Splits(
        jnp.concatenate([tree.start, word]),
        jnp.concatenate([tree.end, jnp.where(word < length, word + 1, 0)]),
    )


def _likeliest_trees(
    scores: Array, label_scores: Array, confidence: Array, length: Array, required: Array | None, count: int
) -> Outputs:
    """The `count` likeliest trees are among the best labellings of as many best bracketings."""
    scores = with_required(scores, required).at[0, length].set(0)
    by_label = scores[..., None] + jax.nn.log_softmax(label_scores)
    bracketings, totals = k_best(by_label.max(-1), length, count, flat=True)

    def likeliest_labellings(tree: Splits, exists: Array) -> tuple[Array, ...]:
        start, end = _with_single_words(tree, length)
        is_root = (start == 0) & (end == length)
        may_be_no_phrase = (end - start <= 1) & ~is_root
        options = jnp.where(end[:, None] > 0, by_label[start, end], IMPOSSIBLE)
        no_phrase = jnp.where(may_be_no_phrase, 0, IMPOSSIBLE)[:, None]
        choices, own_totals = _best_choices(jnp.concatenate([no_phrase, options], -1), count)
        ends = jnp.where(choices > 0, end, 0)
        return (
            jnp.broadcast_to(start, ends.shape),
            ends,
            choices - 1,
            jnp.where(exists, own_totals, IMPOSSIBLE),
        )

    candidates = jax.vmap(likeliest_labellings, (1, 0))(bracketings, jnp.isfinite(totals))
    start, end, label, totals = (jax.lax.collapse(array, 0, 2) for array in candidates)
    totals, best = jax.lax.top_k(totals, count)
    phrases = choose_phrases(start[best], end[best], confidence, length, required, 0.0)
    log_total = flat_log_partition(scores.at[0, length].set(IMPOSSIBLE), length)  # the root is no choice
    return Outputs(
        phrases._replace(label=label[best].astype(jnp.int16)), None, tree_probabilities(totals, log_total)
    )


def _best_choices(options: Float[Array, "spans options"], count: int) -> tuple[Array, Array]:
    """The `count` best ways to choose one option for every span, as [count, spans], and their totals."""

    def extend(totals: Array, own: Array) -> tuple[Array, tuple[Array, Array]]:
        best, flat = jax.lax.top_k((totals[:, None] + own).ravel(), count)
        return best, jnp.divmod(flat, len(own))

    def trace_back(rank: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        earlier_rank, option = step
        return earlier_rank[rank], option[rank]

    rank = jnp.arange(count) + jnp.zeros_like(options[0, 0], int)
    totals, steps = jax.lax.scan(extend, jnp.where(rank == 0, 0, IMPOSSIBLE).astype(float), options)
    return jax.lax.scan(trace_back, rank, steps, reverse=True)[1].T, totals
