"""The members of an ensemble, which heads and layers they read, and their charts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from zsp_jax.errors import ZspError
from zsp_jax.parsing.charts.distances import ATTENTION_DISTANCES, HIDDEN_DISTANCES
from zsp_jax.parsing.charts.span_scores import SPAN_SCORES, Centred, LinearScore, SpanScore
from zsp_jax.parsing.charts.span_sums import centre_by_width, span_widths
from zsp_jax.parsing.preset import STATES, Member, names_code

MEAN_HEAD = 0
# The paper's top-down method has no chart, only a distance between neighbours' attention or states.
TOP_DOWN = {f"topdown-{name}": distance for name, distance in ATTENTION_DISTANCES.items()}
TOP_DOWN_HIDDEN = {f"topdown-{name}": distance for name, distance in HIDDEN_DISTANCES.items()}
# A member with one of these scores reads its layer's hidden states, not a head's attention.
STATE_SCORES = frozenset({STATES, *TOP_DOWN_HIDDEN})


class Head(NamedTuple):
    """An attention head. Both numbers count from 1, and head 0 is the mean of the layer's heads."""

    layer: int
    head: int


@dataclass(frozen=True)
class Ensemble:
    """Members, with the span scores that they name. A head is read once, however many members use it."""

    members: tuple[Member, ...]
    own_scores: tuple[tuple[str, SpanScore], ...] = ()  # the user's, by name

    @classmethod
    def of(cls, members: Sequence[Member], scores: Mapping[str, SpanScore] | None = None) -> "Ensemble":
        """Make an ensemble. An unknown score is refused now, not at the first sentence."""
        ensemble = cls(tuple(members), tuple((scores or {}).items()))
        for name in {member.score for member in members} - STATE_SCORES - TOP_DOWN.keys():
            ensemble._score(name)
        return ensemble

    @cached_property
    def heads(self) -> list[tuple[int, int, int]]:
        """The (model, layer, head) of each attention head that a member reads."""
        return sorted({member[:3] for member in self.members if member.score not in STATE_SCORES})

    @cached_property
    def layers(self) -> list[tuple[int, int]]:
        """The (model, layer) of each layer whose hidden states a member reads."""
        return sorted({member[:2] for member in self.members if member.score in STATE_SCORES})

    def by_score(self, attention: Array) -> Iterator[tuple[str, Float[Array, "members words words"]]]:
        """Yield each run of members that share a score, as that score's name and their heads' attention."""
        place = {head: index for index, head in enumerate(self.heads)}
        for score, members in groupby(self.members, key=lambda member: member.score):
            if score in STATE_SCORES:
                continue
            rows = [place[member.model, member.layer, member.head] for member in members]
            is_every_head = rows == list(range(len(attention)))
            yield score, attention if is_every_head else attention[np.array(rows)]

    def charts(
        self, score: str, heads: Float[Array, "members words words"], length: Int[Array, ""]
    ) -> Float[Array, "fenceposts fenceposts members"]:
        """Apply one span score to each of these heads."""
        return jax.vmap(self._score(score), (0, None), -1)(heads, length)

    def all_charts(
        self, length: Int[Array, ""], attention: Float[Array, "heads words words"]
    ) -> Float[Array, "fenceposts fenceposts members"]:
        """Compute every member's chart."""
        charts = [self.charts(score, heads, length) for score, heads in self.by_score(attention)]
        return jnp.concatenate(charts, -1)

    def log_odds(
        self, params: Mapping[str, Array], length: Int[Array, ""], attention: Array
    ) -> Float[Array, "fenceposts fenceposts"]:
        """Compute each span's log-odds of being a phrase, from the members' `weights` and a `bias`."""
        words = attention.shape[1]
        plain = uncentred = jnp.zeros((words + 1, words + 1))
        first = 0
        for name, heads in self.by_score(attention):
            score, weights = self._score(name), params["weights"][first : first + len(heads)]
            if isinstance(score, Centred):  # centring is linear, so it is done once, on the sum
                uncentred += _weighted_sum(score.raw, heads, weights, length)
            else:
                plain += _weighted_sum(score, heads, weights, length)
            first += len(heads)
        total = plain + centre_by_width(uncentred, length) + params["bias"]
        return with_width_prior(total, span_widths(words))

    def _score(self, name: str) -> SpanScore:
        known = SPAN_SCORES | dict(self.own_scores)
        if name not in known and names_code(name):
            raise ZspError(
                f"the score {name} is Python code, which a preset alone never runs. "
                "If you trust it, pass it in `scores`"
            )
        if name not in known:
            raise ZspError(
                f"unknown span score {name!r}: pass it in `scores`, or use one of {', '.join(known)}"
            )
        return known[name]


def with_width_prior(scores: Array, width: Array) -> Array:
    """Lower the log-odds of wide spans, fewer of which are phrases. Centred scores cannot say that."""
    return scores - jnp.log(jnp.maximum(width, 1))


def _weighted_sum(score: SpanScore, heads: Array, weights: Array, length: Array) -> Array:
    if isinstance(score, LinearScore):  # then one chart serves all the heads
        return score.chart(_weighted_sum(score.per_head, heads, weights, length), length)
    if heads.shape[1] <= 64:
        return jnp.tensordot(weights, jax.vmap(score, (0, None))(heads, length), 1)

    # A head at a time, or a long sentence's charts would take gigabytes.
    def add(total: Array, member: tuple[Array, Array]) -> tuple[Array, None]:
        attention, weight = member
        return total + weight * score(attention, length), None

    return jax.lax.scan(add, jnp.zeros_like(score(heads[0], length)), (heads, weights))[0]
