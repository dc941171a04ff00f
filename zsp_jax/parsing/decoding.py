"""What every kind of parser gives for a sentence, and the last steps on the device that they share."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from zsp_jax.errors import ZspError
from zsp_jax.parsing.charts.cky import Splits, cky, span_mask
from zsp_jax.parsing.charts.f1 import span_counts
from zsp_jax.parsing.charts.tree_distribution import k_best, log_partition

MAX_N_BEST = 32  # CKY weighs the square of this many pairs at every split
NO_LABEL = -1

_CERTAIN = 50.0  # log-odds that no other span outweighs


@dataclass(frozen=True)
class Decoding:
    """The arguments of `Parser.load` that say how a chart becomes trees."""

    min_confidence: float = 0.0
    binary: bool = False
    function_tags: bool = False
    n_best: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.min_confidence <= 1:
            raise ZspError(f"the minimum confidence must lie between 0 and 1, not {self.min_confidence}")
        if not 0 <= self.n_best <= MAX_N_BEST:
            raise ZspError(f"`n_best` must be from 1 to {MAX_N_BEST}, not {self.n_best}")
        if self.n_best and (self.min_confidence or self.binary):
            raise ZspError(
                "`n_best` gives whole trees, so it goes with neither `min_confidence` nor `binary`"
            )


class Phrases(NamedTuple):
    """A tree's phrases, in any order. Unused places have an end of 0."""

    start: Int[Any, "*trees spans"]
    end: Int[Any, "*trees spans"]
    confidence: Float[Any, "*trees spans"]
    label: Int[Any, "*trees spans"] | None = None  # indices into `Parser.labels`, or `NO_LABEL`
    function: Int[Any, "*trees spans"] | None = None  # indices into the parser's function tags


class Outputs(NamedTuple):
    """The arrays that `Parser.apply` returns. Charts are [start, end], and valid within `real_spans`."""

    phrases: Phrases  # with `n_best`, an axis of trees comes before that of spans, likeliest first
    tags: Int[Any, "*sentences words"] | None = None  # indices into `Parser.tags`
    probabilities: Float[Any, "*sentences trees"] | None = None  # with `n_best`; NaN where trees run out
    confidence: Float[Any, "*sentences fenceposts fenceposts"] | None = None  # of every span, from 0 to 1
    span_scores: Float[Any, "*sentences fenceposts fenceposts"] | None = None  # log-odds of being a phrase
    label_scores: Float[Any, "*sentences fenceposts fenceposts labels"] | None = None  # logits, if a phrase
    tag_scores: Float[Any, "*sentences words tags"] | None = None  # logits
    counts: Int[Any, "*sentences 3"] | None = None  # with gold trees: matched, predicted and gold spans
    is_finite: Bool[Any, " *sentences"] | None = None  # False where the model gave NaN or infinite values

    def without_charts(self) -> "Outputs":
        """Keep only the phrases, tags and probabilities. Under `jit`, the rest is then never computed."""
        return Outputs(self.phrases, self.tags, self.probabilities)


def constrain(
    tree: Splits,
    confidence: Float[Array, "fenceposts fenceposts"],
    length: Int[Array, ""],
    required: Bool[Array, "fenceposts fenceposts"] | None,
) -> Splits:
    """Find the tree that has the required spans, and as much of `tree` as fits around them."""
    if required is None:
        return tree
    # Required spans outweigh all others. Then come the tree's own, and then the next best.
    preferred = 4.0 * (len(confidence) - 1) * required + 2.0 * span_mask(tree) + confidence
    return jax.tree.map(lambda new, old: jnp.where(required.any(), new, old), cky(preferred, length)[0], tree)


def choose_phrases(
    start: Int[Array, " *spans"],
    end: Int[Array, " *spans"],
    confidence: Float[Array, "fenceposts fenceposts"],
    length: Int[Array, ""],
    required: Bool[Array, "fenceposts fenceposts"] | None,
    least: Any,
) -> Phrases:
    """Keep the root, the required spans, and the other spans whose confidence is at least `least`."""
    is_root = (start == 0) & (end == length)
    own = jnp.where(is_root, 1, jnp.minimum(confidence[start, end], 1))
    stays = is_root | (own >= least) | (False if required is None else required[start, end])
    return Phrases(start.astype(jnp.int16), jnp.where(stays, end, 0).astype(jnp.int16), own)


def count_matches_on_device(
    phrases: Phrases, gold: Bool[Array, "fenceposts fenceposts"], is_scored: Bool[Array, " words"]
) -> Int[Array, " 3"]:
    """Count the best tree's matched, predicted and gold spans, over the words that are scored."""
    start, end = (side.reshape(-1, side.shape[-1])[0] for side in (phrases.start, phrases.end))
    scored_before = jnp.pad(jnp.cumsum(is_scored), (1, 0))
    moves = (scored_before[:, None] == jnp.arange(len(gold))).astype(float)
    gold = moves.T @ gold.astype(float) @ moves > 0
    return span_counts(scored_before[start], scored_before[end], gold, scored_before[-1])


def likeliest_binary_trees(
    log_odds: Float[Array, "fenceposts fenceposts"],
    confidence: Float[Array, "fenceposts fenceposts"],
    length: Int[Array, ""],
    required: Bool[Array, "fenceposts fenceposts"] | None,
    count: int,
) -> Outputs:
    """Find the `count` likeliest binary trees, where each is as likely as the product of its spans' odds."""
    chart = with_required(log_odds, required)
    trees, totals = k_best(chart, length, count)
    phrases = choose_phrases(trees.start.T, trees.end.T, confidence, length, required, 0.0)
    return Outputs(phrases, probabilities=tree_probabilities(totals, log_partition(chart, length)))


def with_required(log_odds: Array, required: Array | None) -> Array:
    """Raise the log-odds of the required spans until they are all but certain."""
    return log_odds if required is None else jnp.where(required, _CERTAIN, log_odds)


def tree_probabilities(totals: Float[Array, " trees"], log_total: Float[Array, ""]) -> Float[Array, " trees"]:
    """Normalise trees' total log-odds. Where there is no further tree, or it lacks a required span: NaN."""
    exists = totals > totals[0] - 0.8 * _CERTAIN
    return jnp.where(exists, jnp.exp(jnp.minimum(totals - log_total, 0)), jnp.nan)
