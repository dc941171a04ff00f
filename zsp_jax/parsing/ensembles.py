"""Head ensembles: unlabelled binary trees from a frozen model's attention, by one of three methods.

A method is a pure function of one sentence. It gives a tree, every span's confidence, and log-odds if it
has them. `zsp_jax.tuning` chooses the members.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from zsp_jax.errors import ZspError
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.parsing.charts.cky import Splits, average_trees, cky, span_mask, top_down
from zsp_jax.parsing.charts.distances import neighbour_distances, safe_sqrt
from zsp_jax.parsing.charts.span_sums import real_spans, span_widths
from zsp_jax.parsing.charts.syntactic_distances import add_right_bias, chart_distances, coo_order
from zsp_jax.parsing.decoding import Decoding, Outputs, choose_phrases, constrain, likeliest_binary_trees
from zsp_jax.parsing.features import Features
from zsp_jax.parsing.members import TOP_DOWN, TOP_DOWN_HIDDEN, Ensemble
from zsp_jax.parsing.preset import Options, Preset

_LEAST_SHARE = 0.01  # of the votes that a span is taken to have, when its share is read as a probability


class Parse(NamedTuple):
    """One sentence's tree under an ensemble method, with its spans' confidence and any log-odds."""

    tree: Splits
    confidence: Float[Array, "fenceposts fenceposts"]  # of every span, from 0 to 1
    log_odds: Float[Array, "fenceposts fenceposts"] | None = None


@dataclass(frozen=True)
class HeadEnsemble:
    """Turns a sentence's attention into its tree, by the method `paper`, `vote` or `fit`."""

    method: str
    ensemble: Ensemble
    options: Options
    decoding: Decoding
    graded: bool = False  # voters grade every span instead of making a tree
    objectors: tuple[int, ...] = ()  # the members whose votes count against

    @classmethod
    def of(cls, preset: Preset, ensemble: Ensemble, decoding: Decoding) -> tuple["HeadEnsemble", Params]:
        """Build the ensemble's parser from a preset. Also returns its weights, which only `fit` has."""
        objectors, places = preset.settings.get("objectors", []), range(len(preset.members))
        if not isinstance(objectors, list) or not all(place in places for place in objectors):
            raise ZspError(
                f"{preset.name or 'the preset'} is damaged: its objectors are not among its members"
            )
        if decoding.n_best and preset.method == "paper":
            raise ZspError("the paper's method has no single chart, so it cannot give `n_best` trees")
        graded = bool(preset.settings.get("graded"))
        parser = cls(preset.method, ensemble, preset.options, decoding, graded, tuple(objectors))
        return parser, member_weights(preset)

    @property
    def charts(self) -> int:
        """About how many charts it holds at once for each sentence, by which memory is budgeted."""
        own = len(self.ensemble.heads if self.method == "fit" else self.ensemble.members)
        return own + self.decoding.n_best**2

    def __call__(
        self, params: Params, length: Int[Array, ""], features: Features, required: Array | None = None
    ) -> Outputs:
        """Parse one sentence. `required` is a mask of the spans that its tree must have."""
        tree, confidence, log_odds = METHODS[self.method](self, params, length, features)
        if self.decoding.n_best:
            chart = log_odds_of_shares(confidence) if log_odds is None else log_odds
            outputs = likeliest_binary_trees(chart, confidence, length, required, self.decoding.n_best)
        else:
            start, end = constrain(tree, confidence, length, required)
            outputs = Outputs(
                choose_phrases(start, end, confidence, length, required, self.decoding.min_confidence)
            )
        return outputs._replace(confidence=confidence, span_scores=log_odds)


def paper(parser: HeadEnsemble, _: Params, length: Array, features: Features) -> Parse:
    """Average the members' syntactic distances, and split top-down (Kim, Li and Lee, Algorithms 1 and 2).

    A span's confidence is the share of members whose own tree holds it.
    """
    distances = member_distances(parser.ensemble, length, features)
    own_trees = jax.vmap(distance_tree, (0, None, None), -1)(distances, length, parser.options)
    return Parse(distance_tree(distances.mean(0), length, parser.options), span_mask(own_trees).mean(-1))


def vote(parser: HeadEnsemble, _: Params, length: Array, features: Features) -> Parse:
    """Let each member make a tree, and keep the spans that most of them hold (Shayegh et al. 2024)."""
    charts = parser.ensemble.all_charts(length, features.attention)
    if not parser.graded and not parser.objectors:
        return Parse(*average_trees(cky(charts, length)[0], length))
    sides = np.ones(charts.shape[-1], np.float32)
    sides[list(parser.objectors)] = -1
    ballots = grades(charts, length) if parser.graded else span_mask(cky(charts, length)[0])
    votes = ballots @ sides
    # These votes are no share of anything, so a span's confidence is how far it stands out.
    return Parse(cky(votes, length)[0], jax.nn.sigmoid(2 * _standardised(votes, length) - 3))


def fit(parser: HeadEnsemble, params: Params, length: Array, features: Features) -> Parse:
    """Weigh the members' scores into each span's log-odds of being a phrase, by logistic regression."""
    return most_expected_phrases(parser.ensemble.log_odds(params, length, features.attention), length)


METHODS: dict[str, Callable[[HeadEnsemble, Params, Array, Features], Parse]] = {
    "paper": paper,
    "vote": vote,
    "fit": fit,
}


def member_weights(preset: Preset) -> Params:
    """Give a preset's weight for each member and its bias as arrays, or nothing if it has none."""
    if not preset.weights:
        return {}
    return {"weights": np.array(preset.weights, np.float32), "bias": np.array(preset.bias, np.float32)}


def log_odds_of_shares(shares: Array) -> Array:
    """Read each span's share of the votes as its probability of being a phrase, and give the log-odds."""
    return jax.scipy.special.logit(jnp.clip(shares, _LEAST_SHARE, 1 - _LEAST_SHARE))


def most_expected_phrases(log_odds: Float[Array, "fenceposts fenceposts"], length: Int[Array, ""]) -> Parse:
    """Find the binary tree with the most expected phrases, which is what F1 rewards."""
    # An overflow is no certainty.
    probability = jnp.where(jnp.isfinite(log_odds), jax.nn.sigmoid(log_odds), jnp.nan)
    probability = jnp.where(real_spans(len(log_odds) - 1, length), probability, 0)
    return Parse(cky(probability, length)[0], probability.at[0, length].set(1), log_odds)


def member_distances(
    ensemble: Ensemble, length: Int[Array, ""], features: Features
) -> Float[Array, "members split_points"]:
    """Compute every member's syntactic distances: from its chart, or directly for a top-down score."""
    states = dict(zip(ensemble.layers, features.states, strict=True))
    on_attention: list[Any] = []
    for score, heads in ensemble.by_score(features.attention):
        if score in TOP_DOWN:
            on_attention.append(jax.vmap(neighbour_distances, (0, None))(heads, TOP_DOWN[score]))
        else:
            on_attention.append(chart_distances(ensemble.charts(score, heads, length), length).T)
    on_states = []
    for model, layer, _, score in ensemble.members:
        if score in TOP_DOWN_HIDDEN:
            on_states.append(neighbour_distances(states[model, layer], TOP_DOWN_HIDDEN[score])[None])
    reads_states = [member.score in TOP_DOWN_HIDDEN for member in ensemble.members]
    in_members_order = np.argsort(np.argsort(reads_states, kind="stable"))
    return jnp.concatenate(on_attention + on_states)[in_members_order]


def distance_tree(
    distances: Float[Array, " split_points"], length: Int[Array, ""], options: Options
) -> Splits:
    """Split top-down at the largest distance, with the two right-branching options if they are on."""
    if options.right_bias:
        distances = add_right_bias(distances, length, options.right_bias)
    return top_down(coo_order(distances, length) if options.coo else distances, length)


def grades(
    charts: Float[Array, "fenceposts fenceposts members"], length: Int[Array, ""]
) -> Float[Array, "fenceposts fenceposts members"]:
    """Grade every span from 0 to 1. An average span has odds of one to its width."""
    widths = jnp.maximum(span_widths(len(charts) - 1), 1)
    return jax.nn.sigmoid(_standardised(charts, length) - jnp.log(widths)[..., None])


def _standardised(charts: Array, length: Array) -> Array:
    """With a mean of 0 and a variance of 1 over the sentence's spans."""
    real = real_spans(len(charts) - 1, length)
    real = real.reshape(*real.shape, *(1,) * (charts.ndim - 2))
    count = jnp.maximum(real.sum(), 1)
    centred = jnp.where(real, charts - jnp.where(real, charts, 0).sum((0, 1)) / count, 0)
    return centred / (safe_sqrt(jnp.square(centred).sum((0, 1)) / count) + 1e-4)
